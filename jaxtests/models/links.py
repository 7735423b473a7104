"""Links between a mean and a linear predictor, in logs that stay accurate far into the tails."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from jaxtests.base.elementary import Function, exp, log, log1p, logistic
from jaxtests.base.runtime import Array
from jaxtests.base.special import softplus


class Link(NamedTuple):
    """`predictor` takes a mean, on the host. The other functions take the linear predictor."""

    name: str
    predictor: Callable[[np.ndarray], np.ndarray]
    mean: Function
    log_mean: Function
    #: log(1 - mean), for a probability.
    log_complement: Function | None = None

    @property
    def is_symmetric(self) -> bool:
        return self.name in ("logit", "probit")


def _probit(mean: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(mean)


def _log_cloglog(eta: Array) -> Array:
    """log(1 - exp(-exp(eta))). Each form is given only arguments where it is finite."""
    rate = exp(jnp.clip(eta, -40.0, 6.5))
    middle = jnp.where(rate < 0.5, log(-jnp.expm1(-rate)), log1p(-exp(-jnp.maximum(rate, 0.25))))
    return jnp.where(eta < -20, eta - rate / 2, middle)


LINKS = {
    link.name: link
    for link in (
        Link(
            "logit",
            lambda mean: np.log(mean / (1 - mean)),
            logistic,
            lambda eta: -softplus(-eta),
            lambda eta: -softplus(eta),
        ),
        Link(
            "probit",
            _probit,
            jax.scipy.special.ndtr,
            jax.scipy.special.log_ndtr,
            lambda eta: jax.scipy.special.log_ndtr(-eta),
        ),
        Link(
            "cloglog",
            lambda mean: np.log(-np.log1p(-mean)),
            lambda eta: -jnp.expm1(-exp(eta)),
            _log_cloglog,
            lambda eta: -exp(jnp.minimum(eta, 300.0)),
        ),
        Link("log", np.log, exp, lambda eta: eta),
        Link("identity", lambda mean: mean, lambda eta: eta, log),
        Link("inverse", lambda mean: 1 / mean, lambda eta: 1 / eta, lambda eta: -log(eta)),
    )
}

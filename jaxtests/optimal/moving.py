"""Two models whose support moves with the parameter: they have exact tests, not chi-square ones."""

import jax.numpy as jnp
import numpy as np

from jaxtests import samplers
from jaxtests.base.model import Model, Support
from jaxtests.base.parameters import positive, real
from jaxtests.models.family import Family


def uniform() -> Model:
    """Uniform from 0 to `upper`."""
    return _UNIFORM.model()


_UNIFORM = Family(
    "uniform",
    {"upper": positive()},
    Support(0.0, np.inf),
    logpdf=lambda y, upper: jnp.where(y <= upper, -jnp.log(upper), -np.inf),
    draw=lambda key, shape, upper: upper * samplers.uniform(key, shape),
)


def shifted_exponential(*, rate: float = 1.0) -> Model:
    """`shift` plus an exponential wait with mean `1 / rate`."""
    return _SHIFTED_EXPONENTIAL.model(rate=rate)


_SHIFTED_EXPONENTIAL = Family(
    "shifted_exponential",
    {"shift": real(), "rate": positive()},
    Support(),
    logpdf=lambda y, shift, rate: jnp.where(
        y >= shift, jnp.log(rate) - rate * (y - shift), -np.inf
    ),
    draw=lambda key, shape, shift, rate: shift - jnp.log(samplers.uniform(key, shape)) / rate,
)

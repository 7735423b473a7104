"""Stopping when a Bayes factor is large enough, for the alternative or for the null."""

import math
import re
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from jaxtests.base.model import Support
from jaxtests.base.rule import Rule, Totals
from jaxtests.base.runtime import Array, Tree, namespace
from jaxtests.inference.cauchy_mixture import log_two_sided
from jaxtests.sequential.mixtures import ProportionMixture, StudentMixture, msprt
from jaxtests.sequential.recipes import finite, recorded, schedule, size
from jaxtests.support.errors import InputError, probability

# Enough for any t up to 10,000, with any scale from the least.
_NODES, _LEAST_SCALE = 128, 1e-3


class CauchyMixture(StudentMixture):
    """The one-sample JZS factor. `prior` is the Cauchy scale to the power -2."""

    def statistic(self, state: Tree, n: Array) -> Array:
        _, mean, squares = state
        # One value, or several that are all the same, say nothing about an effect in sds.
        varies, df = squares > 0, jnp.maximum(n - 1, 1)
        t = (mean - self.mean) * jnp.sqrt(n * df / jnp.where(varies, squares, 1.0))
        return jnp.where(varies, log_two_sided(t, df, n / self.prior, _NODES, jnp), 0.0)

    @property
    def title(self) -> str:
        return f"mixture SPRT of mean = {self.mean:g}, sd unknown, Cauchy prior"


class FactorRule(Rule):
    """The statistic is the log Bayes factor that the `mixture` computes; see `bayes_factor`."""

    mixture: Rule
    log_accept: float
    log_reject: float
    max_n: float

    is_evidence: ClassVar[bool] = True

    def init(self) -> Tree:
        return self.mixture.init()

    def step(self, state: Tree, y: Tree, *x: Tree) -> Tree:
        return self.mixture.step(state, y)

    def absorb(self, state: Tree, totals: Totals) -> Tree:
        return self.mixture.absorb(state, totals)

    def statistic(self, state: Tree, n: Array) -> Array:
        return self.mixture.statistic(state, n)

    def bounds(self, n: Array) -> tuple[Array, Array]:
        lower = namespace(n, self.max_n).where(n >= self.max_n, self.log_reject, self.log_accept)
        return lower, self.log_reject

    def estimate(self, state: Tree, n: float) -> Any:
        return self.mixture.estimate(state, n)

    @property
    def alpha(self) -> float:
        """The chance of ever rejecting a true null is at most this."""
        return math.exp(-self.log_reject)

    @property
    def horizon(self) -> float:
        return self.max_n

    @property
    def support(self) -> Support | None:
        return self.mixture.support

    @property
    def title(self) -> str:
        return re.sub(
            "mixture SPRT of (\\w+) [<>]?=", r"Bayes factor against \1 =", self.mixture.title
        )

    @property
    def measure(self) -> str:
        return "log Bayes factor"


@recorded
def bayes_factor(
    *,
    scale: float = 2**-0.5,
    sd: float | None = None,
    mean: float = 0.0,
    p: float | None = None,
    reject: float = 10.0,
    accept: float = 0.1,
    alternative: str = "two-sided",
    every: int = 1,
    start: int = 1,
    max_n: int | None = None,
) -> FactorRule:
    """Stop when BF10 reaches `reject` or falls to `accept`.

    A true null is rejected with a probability of at most 1 / `reject`, however often one looks.

    Args:
        scale: of the alternative's prior, in sds of one observation.
        sd: the known sd of normal data, which makes the prior normal. Without it or `p`, the prior
            is Cauchy and the factor is that of the JZS t test.
        mean: the null value of the mean.
        p: instead, the null rate of observations of 0 or 1. The prior is then a beta with that
            mean, and the weight of 1 / `scale`**2 observations.
        accept: 0 never accepts.
        alternative: with a known `sd`, also "less" or "greater".
        max_n: accept here, if neither threshold was reached.
    """
    scale, reject = finite("scale", scale, positive=True), finite("reject", reject)
    if not 0 <= finite("accept", accept) < 1 < reject:
        raise InputError(
            f"the thresholds are Bayes factors with 0 <= accept < 1 < reject, such as 0.1 and 10; "
            f"got {accept!r} and {reject!r}."
        )
    if scale < _LEAST_SCALE:
        raise InputError(f"scale is in sds, and must be at least {_LEAST_SCALE}; got {scale:g}.")
    if p is not None and (sd is not None or mean):
        raise InputError("give p for a proportion, or mean and sd for a normal mean; not both.")
    mixture: Rule
    if sd is not None:
        tau = scale * finite("sd", sd, positive=True)
        mixture = msprt(sd=sd, tau=tau, mean=mean, alternative=alternative)
    elif alternative != "two-sided":
        raise InputError("without a known sd the rule is two-sided; give sd for one side.")
    elif p is not None:
        mixture = ProportionMixture(1 / reject, probability("p", p, 0.1), scale**-2)
    else:
        mixture = CauchyMixture(1 / reject, finite("mean", mean), scale**-2)
    horizon = np.inf if max_n is None else size("max_n", max_n)
    lower = math.log(accept) if accept else -np.inf
    return FactorRule(mixture, lower, math.log(reject), horizon, **schedule(every, start))

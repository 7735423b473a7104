"""Always-valid tests of one mean or one proportion: mixture SPRTs, with confidence sequences."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from jaxtests.base.model import Support
from jaxtests.base.rule import Rule, Totals, evidence_bounds
from jaxtests.base.runtime import Array, Tree
from jaxtests.models.discrete import ZERO_OR_ONE
from jaxtests.sequential.evidence import Counts, Moments, with_one, with_totals
from jaxtests.sequential.recipes import finite, recorded, schedule, size
from jaxtests.sequential.ztests import OnMean, on_mean
from jaxtests.support.errors import InputError, probability


class AlwaysValid(Rule):
    """The statistic is the log of an e-process for the whole null."""

    alpha: float

    is_evidence: ClassVar[bool] = True

    def bounds(self, n: Array) -> tuple[Array, Array]:
        return evidence_bounds(self.alpha)

    @property
    def measure(self) -> str:
        return "log evidence"


class NormalMixture(AlwaysValid, OnMean):
    """Robbins' (1970) normal mixture; see `msprt`."""

    tau: float

    def statistic(self, state: Array, n: Array) -> Array:
        return self._log_evidence(state, n, jnp, jax.scipy.special)

    def _log_evidence(self, total: Array, n: Array, xp: Any, special: Any) -> Array:
        prior = (self.sd / self.tau) ** 2
        evidence = total * total * (0.5 / (n + prior)) - xp.log1p(n / prior) / 2
        if self.alternative == "two-sided":
            return evidence
        return evidence + math.log(2) + special.log_ndtr(self.directed(total) / xp.sqrt(n + prior))

    def interval(self, state: Array, n: float) -> tuple[float, float]:
        prior, level = (self.sd / self.tau) ** 2, -math.log(self.alpha)
        total = math.sqrt((n + prior) * (2 * level + math.log1p(n / prior)))
        if self.alternative != "two-sided":
            from scipy import optimize, special

            def excess(total: float) -> float:
                return self._log_evidence(self.directed(total), n, np, special) - level

            total = optimize.brentq(excess, 0.0, total, xtol=1e-14 * total)
        centre, reach = self.estimate(state, n), self.sd * total / n
        return (
            -np.inf if self.alternative == "less" else centre - reach,
            np.inf if self.alternative == "greater" else centre + reach,
        )

    @property
    def title(self) -> str:
        sign = {"two-sided": "=", "greater": "<=", "less": ">="}[self.alternative]
        return f"mixture SPRT of mean {sign} {self.mean:g}, sd {self.sd:g}"


class StudentMixture(AlwaysValid):
    """The mixture for a normal mean with unknown variance; see `msprt`."""

    mean: float
    prior: float

    def init(self) -> Tree:
        return 0.0, 0.0, 0.0

    def step(self, state: Tree, y: Array, *x: Array) -> Tree:
        return with_one(state, y, 1.0)

    def statistic(self, state: Tree, n: Array) -> Array:
        return Moments(n, state[1], state[2], self.prior).log_evidence(self.mean)

    def absorb(self, state: Tree, totals: Totals) -> Tree:
        return with_totals(state, totals)

    def estimate(self, state: Tree, n: float) -> float:
        return float(state[1])

    def interval(self, state: Tree, n: float) -> tuple[float, float]:
        return _both_limits(Moments(n, state[1], state[2], self.prior), self.alpha)

    @property
    def title(self) -> str:
        return f"mixture SPRT of mean = {self.mean:g}, sd unknown"


@recorded
def msprt(
    *,
    sd: float | None = None,
    tau: float,
    alpha: float = 0.05,
    mean: float = 0.0,
    alternative: str = "two-sided",
    every: int = 1,
) -> AlwaysValid:
    """An always-valid test of a normal mean, which may be looked at as often as one likes.

    Args:
        sd: the known standard deviation. Without it the test is exact for any variance.
        tau: the sd of the mixture over alternatives; see `mixing_scale`. It affects only power.
            Without `sd` it is in standard deviations of the data.
        alpha: the chance of ever rejecting a true null is at most this.
        mean: the null value.
        alternative: with a known `sd`, also "less" or "greater".
        every: look only at multiples of this.
    """
    tau, alpha = finite("tau", tau, positive=True), probability("alpha", alpha, 0.05)
    if sd is not None:
        null, sd, side = on_mean(mean, sd, alternative)
        return NormalMixture(
            mean=null, sd=sd, alternative=side, alpha=alpha, tau=tau, **schedule(every)
        )
    if alternative != "two-sided":
        raise InputError("with an unknown sd the test is two-sided; give sd for a one-sided test.")
    return StudentMixture(alpha, finite("mean", mean), tau**-2, **schedule(every))


class ProportionMixture(AlwaysValid):
    """The beta-binomial mixture; see `msprt_proportion`."""

    p: float
    prior: float

    def step(self, state: Array, y: Array, *x: Array) -> Array:
        return state + y

    def statistic(self, state: Array, n: Array) -> Array:
        return Counts(n, state, self.prior).log_evidence(self.p)

    def estimate(self, state: Array, n: float) -> float:
        return float(state / n)

    def interval(self, state: Array, n: float) -> tuple[float, float]:
        return _both_limits(Counts(n, float(state), self.prior), self.alpha)

    @property
    def support(self) -> Support:
        return ZERO_OR_ONE

    @property
    def title(self) -> str:
        return f"mixture SPRT of p = {self.p:g}"


@recorded
def msprt_proportion(
    *, p: float, tau: float, alpha: float = 0.05, every: int = 1
) -> ProportionMixture:
    """An always-valid two-sided test that observations of 0 or 1 have the mean `p`.

    `tau` is about the sd of the beta mixture over alternatives; see `mixing_scale`.
    """
    p, tau = probability("p", p, 0.1), probability("tau", tau, 0.02)
    alpha = probability("alpha", alpha, 0.05)
    return ProportionMixture(alpha, p, p * (1 - p) / tau**2, **schedule(every))


def _both_limits(stream: Counts | Moments, alpha: float) -> tuple[float, float]:
    low, high = (float(stream.limits(side, -np.log([alpha]))[0]) for side in (-1, 1))
    return low, high


def best_ratio(level: float) -> float:
    """The n over the prior's weight at which a normal mixture reaches `level` with the least z.

    It solves r - log(1 + r) = 2 level, and z squared is then 1 + r.
    """
    ratio = 2 * level + 2
    for _ in range(30):
        ratio -= (ratio - math.log1p(ratio) - 2 * level) * (1 + ratio) / ratio
    return ratio


def mixing_scale(
    *,
    effect: float | None = None,
    horizon: int | None = None,
    sd: float = 1.0,
    alpha: float = 0.05,
) -> float:
    """The `tau` that detects `effect` soonest, or gives the narrowest interval at `horizon`.

    For a proportion p, `sd` is the root of p (1 - p). With an unknown sd, give `effect` in sds.

    >>> round(mixing_scale(horizon=10_000), 4)
    0.0287
    """
    if (effect is None) == (horizon is None):
        raise InputError("give either the effect or the horizon of interest, not both.")
    ratio = best_ratio(-math.log(probability("alpha", alpha, 0.05)))
    if horizon is None:
        return finite("effect", effect, positive=True) * math.sqrt(ratio / (1 + ratio))
    return finite("sd", sd, positive=True) * math.sqrt(ratio / size("horizon", horizon))

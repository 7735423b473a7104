"""A/B tests of conversions and of means, for any order of arrivals and any number of arms.

Each arm has an e-process against its own parameter. Their product is a martingale at the true pair,
so its least value over the pairs that are equal is an e-process for the whole null (Howard and
Ramdas, 2022). Each arm after the first is compared with the first, at an equal share of alpha.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base import elementary
from jaxtests.base.model import Support
from jaxtests.base.rule import Totals, evidence_bounds
from jaxtests.base.runtime import Array, Tree, any_lane, namespace
from jaxtests.models.discrete import ZERO_OR_ONE
from jaxtests.sequential.evidence import (
    WIDEST_LOGIT,
    Counts,
    Moments,
    difference_limits,
    rise_pull,
    with_one,
    with_totals,
)
from jaxtests.sequential.mixtures import AlwaysValid, best_ratio
from jaxtests.sequential.recipes import finite, one_of, recorded, schedule
from jaxtests.support.errors import InputError, listing, probability

MOST_ARMS = 64

# Without a baseline, the effect of interest is taken to be a tenth of it.
_BASELINE_PER_EFFECT = 10
_MISMATCH_LEVEL, _MISMATCH_PRIOR = 0.001, 1000.0
_MOST_ITERATIONS = 500
_FEWEST_ASYMPTOTIC = 100


class AbTest(AlwaysValid):
    """The state is each arm's count, mean and sum of squares; see `ab_test`."""

    shares: Array
    #: The weight of each mixture, in observations: a row for the control, and one for the others.
    priors: Array
    arms: tuple[str, ...] = eqx.field(static=True)
    metric: str = eqx.field(static=True)

    def init(self) -> Tree:
        return (np.zeros(len(self.arms)),) * 3

    def step(self, state: Tree, y: Tree, *x: Tree) -> Tree:
        return with_one(state, y["value"], 1.0 * (y["arm"] == np.arange(len(self.arms))))

    def absorb(self, state: Tree, totals: Totals) -> Tree:
        return with_totals(state, totals)

    def bounds(self, n: Array) -> tuple[Array, Array]:
        return evidence_bounds(self.alpha / (len(self.arms) - 1))

    def sides(self, state: Tree) -> tuple[Moments, Moments]:
        """The control and the other arm, with an entry for each comparison."""
        xp, others = namespace(state), len(self.arms) - 1
        control = [xp.broadcast_to(a[:1], (others,)) for a in state]
        rest = [a[1:] for a in state]
        return Moments._make([*control, self.priors[0]]), Moments._make([*rest, self.priors[1]])

    def statistic(self, state: Tree, n: Array) -> Array:
        sides = self.sides(state)
        if self.metric == "conversion":
            return _equal_rates(*map(_counts, sides))
        return _equal_means(*sides)

    def estimate(self, state: Tree, n: float) -> np.ndarray:
        control, other = self.sides(state)
        return np.where(control.n * other.n > 0, other.mean - control.mean, np.nan)

    def interval(self, state: Tree, n: float) -> np.ndarray:
        sides = self.sides(state)
        kind, level = (_counts if self.metric == "conversion" else Moments._make), self.bounds(n)[1]
        pairs = zip(*(zip(*side, strict=True) for side in sides), strict=True)
        return np.array([difference_limits(kind(one), kind(other), level) for one, other in pairs])

    def mismatch(self, state: Tree) -> list[str]:
        """The arms whose share of the units is off plan, by an always-valid test at 0.1%."""
        counts = state[0]
        evidence = Counts(counts.sum(), counts, _MISMATCH_PRIOR).log_evidence(self.shares)
        level = math.log((len(self.arms) if len(self.arms) > 2 else 1) / _MISMATCH_LEVEL)
        return [arm for arm, found in zip(self.arms, evidence, strict=True) if found > level]

    @property
    def support(self) -> Support | None:
        return ZERO_OR_ONE if self.metric == "conversion" else None

    @property
    def title(self) -> str:
        what = "conversion rates" if self.metric == "conversion" else "means"
        return f"A/B test of {what}: {listing(self.arms[1:])} against {self.arms[0]}"


def _counts(arm: Any) -> Counts:
    n, mean, _, prior = arm
    return Counts(n, (n * mean).round(), prior)


def _equal_rates(first: Counts, second: Counts) -> Array:
    """The least evidence against a common rate.

    At the least, the odds equal the ratio of the pulls of the successes and the failures. In logs,
    that equation's slope is always between 1 and 2, so a few secant steps solve it.
    """
    successes = first.successes, second.successes
    failures = first.n - first.successes, second.n - second.successes

    def log_pull(counts: tuple[Array, Array], logit: Array) -> Array:
        p = elementary.logistic(logit)
        pull = rise_pull(counts[0], first.prior * p) + rise_pull(counts[1], second.prior * p)
        return elementary.log(jnp.maximum(pull, 1e-30))

    def secant(_: Array, points: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        before, was, logit = points
        now = logit - log_pull(successes, logit) + log_pull(failures, -logit)
        slope = (now - was) / (logit - before)
        return logit, now, logit - now / jnp.where(slope > 1, jnp.minimum(slope, 2.0), 1.0)

    start = elementary.log((sum(successes) + 0.5) / (sum(failures) + 0.5))
    logit = lax.fori_loop(0, 4, secant, (start, start * np.nan, start))[2]
    # With one success or none in each arm, the least is at a rate of 0; likewise for failures.
    logit = jnp.where(jnp.maximum(*failures) <= 1, WIDEST_LOGIT, logit)
    logit = jnp.where(jnp.maximum(*successes) <= 1, -WIDEST_LOGIT, logit)
    return first.on_logits(logit) + second.on_logits(logit)


def _equal_means(first: Moments, second: Moments) -> Array:
    """The least evidence against a common mean. It can have a local minimum near each arm's."""
    is_known, gap = (first.squares > 0) & (second.squares > 0), second.mean - first.mean
    first, second = first._replace(mean=0.0), second._replace(mean=gap)

    def reweighted(share: Array) -> Array:
        pulls = first.pull(share * gap), second.pull(share * gap)
        return jnp.where(is_known, pulls[1] / sum(pulls), 0.0)

    def advance(carried: Tree) -> Tree:
        count, _, shares = carried
        return count + 1, shares, tuple(map(reweighted, shares))

    def moving(carried: Tree) -> Array:
        count, before, now = carried
        moved = abs(now[0] - before[0]) + abs(now[1] - before[1])
        return (count < _MOST_ITERATIONS) & any_lane((moved > 1e-6).any())

    ends = 0 * gap, 0 * gap + 1
    shares = lax.while_loop(moving, advance, (0, ends[::-1], ends))[2]
    evidence = jnp.minimum(
        *(first.log_evidence(share * gap) + second.log_evidence(share * gap) for share in shares)
    )
    return jnp.where(is_known, evidence, 0.0)


class AsymptoticAbTest(AbTest):
    """A normal mixture on the difference, with its variance plugged in; see `ab_test`."""

    tau: float

    is_asymptotic: ClassVar[bool] = True

    def _variance(self, state: Tree) -> tuple[Array, Array]:
        """Of the difference, and whether both arms have enough data to tell."""
        xp, variance, is_known = namespace(state), 0.0, True
        for arm in self.sides(state):
            variance += arm.squares / xp.maximum(arm.n * (arm.n - 1), 1)
            is_known &= (arm.n >= _FEWEST_ASYMPTOTIC) & (arm.squares > 0)
        return xp.where(is_known, variance, 1.0), is_known

    def statistic(self, state: Tree, n: Array) -> Array:
        (control, other), (variance, is_known) = self.sides(state), self._variance(state)
        ratio, square = self.tau**2 / variance, (other.mean - control.mean) ** 2 / variance
        return jnp.where(is_known, (square * ratio / (1 + ratio) - elementary.log1p(ratio)) / 2, 0)

    def interval(self, state: Tree, n: float) -> np.ndarray:
        variance, is_known = self._variance(state)
        ratio = self.tau**2 / variance
        square = variance * (1 + 1 / ratio) * (2 * self.bounds(n)[1] + np.log1p(ratio))
        reach = np.where(is_known, np.sqrt(square), np.inf)
        return np.nan_to_num(self.estimate(state, n))[:, None] + reach[:, None] * [-1, 1]

    @property
    def title(self) -> str:
        return f"asymptotic {super().title}"


@recorded
def ab_test(
    *,
    metric: str,
    effect: float,
    alpha: float = 0.05,
    arms: Sequence[str] = ("a", "b"),
    shares: Mapping[str, float] | Sequence[float] | None = None,
    baseline: float | None = None,
    sd: float | None = None,
    asymptotic: bool = False,
    every: int = 1,
) -> AbTest:
    """An always-valid two-sided test that arms have the same conversion rate, or the same mean.

    `effect`, `shares`, `baseline` and `sd` tune the mixture. A poor guess costs power, never level.

    Args:
        metric: "conversion" for values of 0 or 1; "mean" for normal ones, with any variances.
        effect: the difference of interest, such as 0.002 for 10.0% against 10.2%.
        alpha: the chance of ever finding any difference that is not there.
        arms: their names, the control first.
        shares: each arm's planned share of the units; equal by default.
        baseline: about the control's conversion rate; by default ten times `effect`.
        sd: about the standard deviation of a value. Without it, `effect` is in sds.
        asymptotic: plug in the variances. That needs about a fifth fewer units, but holds its
            level only approximately, and not with rare events.
        every: look only at multiples of this many units.
    """
    metric, alpha = (
        one_of("metric", metric, ("conversion", "mean")),
        probability("alpha", alpha, 0.05),
    )
    names = () if isinstance(arms, str) or not hasattr(arms, "__iter__") else tuple(map(str, arms))
    if not 2 <= len(set(names)) == len(names) <= MOST_ARMS:
        raise InputError(f"arms must be 2 to {MOST_ARMS} different names; got {arms!r}.")
    planned = as_shares([1] * len(names) if shares is None else shares, names)
    if (sd if metric == "conversion" else baseline) is not None:
        raise InputError("baseline is for metric='conversion', and sd for metric='mean'.")
    if metric == "conversion":
        effect = probability("effect", effect, 0.002)
        guess = min(_BASELINE_PER_EFFECT * effect, 0.5)
        rate = guess if baseline is None else probability("baseline", baseline, 0.1)
        variance = (rate + effect / 2) * (1 - rate)
    else:
        effect = finite("effect", effect, positive=True)
        variance = 1.0 if sd is None else finite("sd", sd, positive=True) ** 2
        if asymptotic and sd is None:
            raise InputError("the asymptotic test needs effect in the data's units; give sd too.")
    level = math.log((len(names) - 1) / alpha)
    # Two mixtures share the level, and the effect is found when z squared is 2 (1 + ratio).
    ratio, pair = best_ratio(level / 2), np.array(np.broadcast_arrays(planned[0], planned[1:]))
    priors = pair * (1 / pair).sum(0) * 2 * (1 + ratio) / ratio * variance / effect**2
    if asymptotic:
        return AsymptoticAbTest(alpha, planned, priors, names, metric, effect, **schedule(every))
    return AbTest(alpha, planned, priors, names, metric, **schedule(every))


def as_shares(given: Any, arms: tuple[str, ...]) -> np.ndarray:
    if isinstance(given, Mapping) and set(map(str, given)) == set(arms):
        given = [{str(arm): share for arm, share in given.items()}[arm] for arm in arms]
    is_flat = np.asarray(given, object).ndim == 1 and not any(map(np.ndim, given))
    shares = np.asarray(given if is_flat else None)
    is_numbers = shares.dtype.kind in "fiu" and shares.shape == (len(arms),)
    if not (is_numbers and np.all((shares > 0) & (shares < np.inf))):
        raise InputError(f"shares must be a positive number for each of {listing(arms)}.")
    return shares / shares.sum()

"""A/B tests of conversions and of means, for any order of arrivals and any number of arms.

Each arm has an e-process against its own parameter. Their product is a martingale at the true pair,
so its least value over the pairs that are equal is an e-process for the whole null (Howard and
Ramdas, 2022). Each arm after the first is compared with the first, at an equal share of alpha.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base import elementary
from jaxtests.base.model import Support
from jaxtests.base.rule import Totals, evidence_bounds
from jaxtests.base.runtime import Array, Tree, any_lane, namespace
from jaxtests.models.discrete import ZERO_OR_ONE
from jaxtests.sequential.evidence import (
    Counts,
    Moments,
    difference_limits,
    log_rise,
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
    #: The weight of each arm's mixture, in observations: a row for the first arm, one for the other.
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

    def pairs(self, state: Tree) -> Moments:
        """The first arm above each of the others, a column for each comparison."""
        columns = np.array([[0] * (len(self.arms) - 1), range(1, len(self.arms))])
        xp = namespace(state)
        return Moments(
            *(xp.array([[a[j] for j in row] for row in columns]) for a in state), self.priors
        )

    def statistic(self, state: Tree, n: Array) -> Array:
        pairs = self.pairs(state)
        return _equal_rates(_counts(pairs)) if self.metric == "conversion" else _equal_means(pairs)

    def estimate(self, state: Tree, n: float) -> np.ndarray:
        pairs = self.pairs(state)
        return np.where(pairs.n.all(0), pairs.mean[1] - pairs.mean[0], np.nan)

    def interval(self, state: Tree, n: float) -> np.ndarray:
        pairs = self.pairs(state)
        streams = _counts(pairs) if self.metric == "conversion" else pairs
        first, second = (type(streams)(*parts) for parts in zip(*streams, strict=True))
        limits = np.transpose(difference_limits(first, second, self.bounds(n)[1]))
        is_known = pairs.squares.all(0) | (self.metric == "conversion")
        return np.where(is_known[:, None], limits, [-np.inf, np.inf])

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


def _counts(pairs: Moments) -> Counts:
    return Counts(pairs.n, (pairs.n * pairs.mean).round(), pairs.prior)


def _equal_rates(pairs: Counts) -> Array:
    """The least evidence against a common rate.

    At the least, the odds equal the ratio of the pulls of the successes and the failures. In logs,
    that equation's slope is always between 1 and 2, so a few secant steps solve it.
    """
    counts = jnp.stack([pairs.successes, pairs.n - pairs.successes])

    def weights(logit: Array) -> Array:
        return elementary.logistic(jnp.stack([logit, -logit]))[:, None] * pairs.prior

    def excess(logit: Array) -> Array:
        at = weights(logit)
        slopes = jax.jvp(lambda a: log_rise(counts, a), (at,), (-at,))[1]
        pulls = elementary.log(jnp.maximum(slopes.sum(1), 1e-30))
        return logit - pulls[0] + pulls[1]

    def secant(_: Array, points: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        before, was, logit = points
        now = excess(logit)
        slope = jnp.nan_to_num((now - was) / (logit - before), nan=1.0)
        return logit, now, logit - now / jnp.clip(slope, 1.0, 2.0)

    pooled = elementary.log(counts.sum(1) + 0.5)
    start = pooled[0] - pooled[1]
    logit = lax.fori_loop(0, 4, secant, (start, start * np.nan, start))[2]
    # With one success or none in each arm, the least is at a rate of 0; likewise for failures.
    few = counts.max(1) <= 1
    logit = jnp.where(few[0], -60.0, jnp.where(few[1], 60.0, logit))
    return (log_rise(counts, weights(logit)).sum(0) - log_rise(pairs.n, pairs.prior)).sum(0)


def _equal_means(pairs: Moments) -> Array:
    """The least evidence against a common mean. It can have a local minimum near each arm's."""
    is_known = (pairs.squares > 0).all(0)
    gap = pairs.mean[1] - pairs.mean[0]
    centred = pairs._replace(
        mean=jnp.stack([0 * gap, gap]), squares=jnp.where(is_known, pairs.squares, 1.0)
    )

    def reweighted(carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, _, shares = carried
        pulls = centred.pull(shares[:, None] * gap)
        return count + 1, shares, jnp.where(is_known, pulls[:, 1] / pulls.sum(1), 0.0)

    def moving(carried: tuple[Array, Array, Array]) -> Array:
        count, before, shares = carried
        return (count < _MOST_ITERATIONS) & any_lane((abs(shares - before) > 1e-7).any())

    ends = jnp.array([[0.0], [1.0]]) + 0 * gap
    shares = lax.while_loop(moving, reweighted, (0, 1 - ends, ends))[2]
    evidence = centred.log_evidence(shares[:, None] * gap).sum(1).min(0)
    # An arm without any spread so far is not normal data, and is no evidence.
    return jnp.where(is_known, evidence, jnp.minimum(evidence, 0.0))


class AsymptoticAbTest(AbTest):
    """A normal mixture on the difference, with its variance plugged in; see `ab_test`."""

    tau: float

    is_asymptotic: ClassVar[bool] = True

    def _variance(self, pairs: Moments) -> tuple[Array, Array]:
        xp = namespace(pairs)
        is_known = ((pairs.n >= _FEWEST_ASYMPTOTIC) & (pairs.squares > 0)).all(0)
        variance = (pairs.squares / xp.maximum(pairs.n * (pairs.n - 1), 1)).sum(0)
        return xp.where(is_known, variance, 1.0), is_known

    def statistic(self, state: Tree, n: Array) -> Array:
        pairs = self.pairs(state)
        variance, is_known = self._variance(pairs)
        ratio, gap = self.tau**2 / variance, pairs.mean[1] - pairs.mean[0]
        evidence = (gap**2 / variance * ratio / (1 + ratio) - elementary.log1p(ratio)) / 2
        return jnp.where(is_known, evidence, 0.0)

    def interval(self, state: Tree, n: float) -> np.ndarray:
        variance, is_known = self._variance(self.pairs(state))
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
    shares = np.asarray(given)
    is_numbers = shares.dtype.kind in "fiu" and shares.shape == (len(arms),)
    if not (is_numbers and np.all((shares > 0) & (shares < np.inf))):
        raise InputError(f"shares must be a positive number for each of {listing(arms)}.")
    return shares / shares.sum()

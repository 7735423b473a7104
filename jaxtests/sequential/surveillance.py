"""The Poisson MaxSPRT of Kulldorff et al. (2011), for watching for an excess of events.

Time is measured in events expected under the null.
"""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxtests.base.model import Support
from jaxtests.base.rule import Decision, Rule, Totals, with_ties
from jaxtests.base.runtime import Array, Tree
from jaxtests.models.discrete import COUNTS
from jaxtests.sequential.recipes import finite, recorded
from jaxtests.sequential.stops import Stops
from jaxtests.support.errors import InputError, probability, whole_number

MOST_EXPECTED = 20_000

_NEGLIGIBLE = 1e-40
_ON_TIME = 1e-9


class Performance(NamedTuple):
    """Times are in events expected under the null."""

    power: float
    time_to_signal: float
    surveillance_time: float


class MaxSprt(Rule):
    """The state is the events seen and the events expected; see `maxsprt`."""

    threshold: float
    expected: float
    min_events: float
    per_period: float | None

    def init(self) -> Tree:
        return 0.0, 0.0

    def step(self, state: Tree, y: Array, *x: Array) -> Tree:
        if self.per_period is None:
            return state[0] + 1, state[1] + y
        return state[0] + y, state[1] + self.per_period

    def statistic(self, state: Tree, n: Array) -> Array:
        events, time = state
        ratio = time - events + events * jnp.log(events / time)
        ratio = jnp.where((events > time) & (events >= self.min_events), ratio, 0.0)
        signals = ratio >= with_ties(*self.limits(n))[1]
        is_over = time >= self.expected * jnp.where(signals, 1 + _ON_TIME, 1 - _ON_TIME)
        return jnp.where(is_over, -np.inf, ratio)

    def bounds(self, n: Array) -> tuple[Array, Array]:
        return -np.inf, self.threshold

    def absorb(self, state: Tree, totals: Totals) -> Tree:
        return state[0] + totals.total, state[1] + totals.n

    def estimate(self, state: Tree, n: float) -> float:
        """The relative risk."""
        return float(state[0] / state[1]) if state[1] else np.inf

    def performance(self, relative_risk: float) -> Performance:
        """The exact power and mean times when every event is looked at as it comes."""
        stops, time = self.stops(finite("relative_risk", relative_risk, positive=True))
        power = stops.mass(Decision.REJECT)
        return Performance(power, time / power, time + (1 - power) * self.expected)

    def has_level_for(self, times: list[float], events: float) -> bool:
        """Whether a signal with so many events, at a last look past the end, keeps the level.

        Looks at the earlier `times` spend less than looks at every event would have.
        """
        from scipy import special, stats

        level = self.stops(1.0)[0].mass(Decision.REJECT)
        spent, mass = 0.0, np.ones(1)
        for time, gap in zip(times[:-1], np.diff(times, prepend=0.0), strict=False):
            mass = np.convolve(mass, stats.poisson.pmf(np.arange(_most_events(gap)), gap))
            counts = np.arange(len(mass))
            signals = (counts > time) & (counts >= self.min_events)
            signals &= time - counts + special.xlogy(counts, counts / time) >= self.upper
            spent, mass = spent + mass[signals].sum(), mass[~signals]
        needed = events - np.arange(len(mass))
        last = stats.poisson.sf(needed - 1, np.diff(times, prepend=0.0)[-1])
        return bool(spent + mass @ last <= level)

    def stops(self, relative_risk: float, max_n: float = np.inf) -> tuple[Stops, float]:
        return _continuous(self.upper, self.expected, int(self.min_events), relative_risk, max_n)

    @property
    def support(self) -> Support:
        return Support(0.0, np.inf) if self.per_period is None else COUNTS

    @property
    def title(self) -> str:
        return f"Poisson MaxSPRT up to {self.expected:g} expected events"

    @property
    def measure(self) -> str:
        return "log likelihood ratio"


@recorded
def maxsprt(
    *, expected: float, alpha: float = 0.05, min_events: int = 1, per_period: float | None = None
) -> MaxSprt:
    """Signal when the likelihood ratio of a raised Poisson rate, at its maximum, is large.

    Args:
        expected: surveillance ends, accepting, when this many events are expected under the null.
        alpha: the exact level when every event is looked at. Looks by period are conservative.
        min_events: the fewest events that can signal.
        per_period: with it, an observation is the count in a period that expects this many, and
            `expected` is rounded up to whole periods.
            Without it, an observation is an event: the number expected since the last one.

    >>> round(maxsprt(expected=10).upper, 6)
    3.467952
    """
    expected = finite("expected", expected, positive=True)
    period = None if per_period is None else finite("per_period", per_period, positive=True)
    if period is not None:
        expected = period * math.ceil(expected / period * (1 - _ON_TIME))
    if expected > MOST_EXPECTED:
        raise InputError(
            f"expected must be at most {MOST_EXPECTED:,}. For so many events, use a "
            "group-sequential design or a mixture SPRT."
        )
    fewest = whole_number("min_events", min_events, 1, MOST_EXPECTED)
    threshold = _threshold(expected, probability("alpha", alpha, 0.05), fewest)
    return MaxSprt(threshold, expected, float(fewest), period)


@functools.lru_cache(maxsize=64)
def _threshold(expected: float, alpha: float, fewest: int) -> float:
    from scipy import optimize

    def excess(threshold: float) -> float:
        size = _continuous(threshold, expected, fewest, 1.0, np.inf)[0].mass(Decision.REJECT)
        return float(np.log(max(size, 1e-300) / alpha))

    if excess(1e-3) < 0:
        raise InputError(
            f"with {expected:g} events expected, no threshold rejects as often as {alpha:g}. "
            "Watch for longer, or lower min_events."
        )
    return float(optimize.brentq(excess, 1e-3, 10 - 2 * np.log(alpha), xtol=1e-10))


def _most_events(mean: float) -> float:
    """A Poisson count is below this but for a negligible chance."""
    return (mean + 14 * np.sqrt(mean) + 40) // 1


def _continuous(
    threshold: float, end: float, fewest: int, rate: float, max_n: float
) -> tuple[Stops, float]:
    """The exact law of the stop, and the mean of the time to a signal with 0 for none.

    Event j signals if it comes by a deadline that grows with j. So the law of the count is carried
    from one deadline to the next.
    """
    from scipy import special

    events = np.arange(fewest, fewest + end + 4 * np.sqrt(end * threshold) + 2 * threshold + 9)
    deadlines = -events * special.lambertw(-np.exp(-1 - threshold / events)).real
    deadlines = np.minimum(deadlines[: np.searchsorted(deadlines, end) + 1], end)
    signals, times = np.zeros(len(deadlines)), np.zeros(len(deadlines))
    # The chance of each count, from the highest that has not signalled downward.
    before, mass = 0.0, np.append(np.zeros(fewest - 1), 1.0)
    for j, deadline in enumerate(deadlines):
        mean = rate * (deadline - before)
        gaps = np.arange(min(_most_events(mean), len(mass) + 1.0))
        arrivals = np.exp(special.xlogy(gaps, mean) - mean - special.gammaln(gaps + 1))
        needed = gaps[: len(mass)] + 1
        near = mass[: len(needed)]
        signals[j] = near @ special.gammainc(needed, mean)
        times[j] = before * signals[j] + near @ (needed / rate * special.gammainc(needed + 1, mean))
        mass = np.append(0.0, np.convolve(mass, arrivals[::-1])[len(arrivals) - 1 :])
        before, mass = deadline, mass[: max(np.flatnonzero(mass > _NEGLIGIBLE), default=0) + 1]
    # A path without a signal accepts at its first event after the end.
    n = np.append(events[: len(signals)], events[len(signals) - 1] + 1 - np.arange(len(mass)))
    decision = np.repeat([Decision.REJECT, Decision.ACCEPT], [len(signals), len(mass)])
    table, stops = np.zeros((len(n), len(Decision))), Stops()
    table[np.arange(len(n)), np.where(n > max_n, Decision.CONTINUE, decision)] = [*signals, *mass]
    stops.add(np.minimum(n, max_n), table)
    stops.overshoots[0] = np.nan
    return stops, float(times.sum())

"""The exact laws of counts, one value at a time, with tails in logs."""

import math
from typing import Any

import numpy as np
from scipy import optimize, special

from jaxtests.base.tails import f_logsf
from jaxtests.optimal.lemma import ROUNDING, top_up
from jaxtests.optimal.logs import (
    SMALLEST_DIRECT,
    gamma_log_tail,
    log,
    log1mexp,
    log_add,
    log_subtract,
)
from jaxtests.optimal.sampling import Cutoff, SamplingLaw, first_true

#: Beyond this mean, one count's probability is lost in the rounding of the tails.
LARGEST_COUNT = 10**12


class CountLaw(SamplingLaw):
    """A law on the whole numbers from `low` to `high`, in a one-parameter exponential family."""

    discrete = True

    def __init__(self, mean: float, variance: float, low: float, high: float) -> None:
        self.mean, self.sd = mean, math.sqrt(variance)
        self.possible = low, high
        self.low: float = low if variance else round(mean)
        self.high: float = high if variance else round(mean)
        self._known: dict[tuple[float, bool], float] = {}

    def _log_tail(self, t: float, upper: bool) -> float:
        """`log_tail`, where it is neither 0 nor 1."""
        raise NotImplementedError

    def _moment_factor(self, t: float) -> float:
        """`E[T - mean; T > t] / P(T = t)`, which has a closed form, up to a constant factor."""
        raise NotImplementedError

    def log_tail(self, t: float, upper: bool) -> float:
        if t <= self.low if upper else t >= self.high:
            return 0.0
        if not self.low <= t <= self.high or math.isinf(t):
            return -math.inf
        # Searches come back to the same few counts again and again.
        if (t, upper) not in self._known:
            self._known[t, upper] = self._log_tail(t, upper)
        return self._known[t, upper]

    def log_pmf(self, t: float) -> float:
        upper = t > self.mean
        return log_subtract(self.log_tail(t, upper), self.log_tail(t + _outward(upper), upper))

    def cutoff(self, level: float, upper: bool) -> Cutoff:
        level = max(float(level), SMALLEST_DIRECT)
        sign, limit = _outward(upper), log(level) + ROUNDING
        guess = sign * self.mean - self.sd * special.ndtri(level)
        critical = sign * first_true(
            lambda t: self.log_tail(sign * (t + 1), upper) <= limit,
            round(guess),
            *sorted([sign * self.low, sign * self.high]),
        )
        spent = math.exp(self.log_tail(critical + sign, upper))
        return Cutoff(critical, top_up(level, spent, math.exp(self.log_pmf(critical))))

    def beyond(self, cutoff: Cutoff, upper: bool) -> float:
        critical, gamma = cutoff
        without, within = (self.log_tail(t, upper) for t in (critical + _outward(upper), critical))
        return (1 - gamma) * math.exp(without) + gamma * math.exp(within)

    def two_sided(self, alpha: float) -> tuple[Cutoff, Cutoff]:
        """Unbiased: the level is shared so that the two tails' moments about the mean cancel."""

        def tails(log_odds: float) -> tuple[Cutoff, Cutoff]:
            lower, upper = (alpha * special.expit(z) for z in (log_odds, -log_odds))
            return self.cutoff(lower, False), self.cutoff(upper, True)

        def imbalance(log_odds: float) -> float:
            lower, upper = tails(log_odds)
            return self._moment(upper, True) - self._moment(lower, False)

        for reach in 2.0 ** np.arange(10) if self.sd else ():
            if imbalance(-reach) >= 0 >= imbalance(reach):
                return tails(optimize.brentq(imbalance, -reach, reach, xtol=1e-14))
        # The count is certain, or so nearly that it makes no difference how the level is shared.
        return tails(0.0)

    def log_two_sided(self, t: float) -> float:
        if abs(t - self.mean) <= ROUNDING * self.mean:
            return 0.0
        upper = t > self.mean
        own, moment = self.log_tail(t, upper), self._log_moment(t, upper)
        if own == -math.inf:
            return own
        # Find the other tail with the same moment: all counts past `last`, and a share of it.
        sign, other = -_outward(upper), not upper
        last = sign * first_true(
            lambda c: self._log_moment(sign * (c + 1), other) <= moment,
            round(sign * (2 * self.mean - t)),
            math.floor(sign * self.mean) + 1,
            self.high if other else -self.low,
        )
        rest = log_subtract(moment, self._log_moment(last + sign, other))
        share = rest - log_subtract(*(self._log_moment(c, other) for c in (last, last + sign)))
        opposite = log_add(self.log_tail(last + sign, other), min(share, 0) + self.log_pmf(last))
        return min(log_add(own, opposite), 0.0)

    def _log_moment(self, t: float, upper: bool) -> float:
        """The log of `|E[T - mean; T in the tail from t on]|`."""
        below = t - 1 if upper else t
        return log(self._moment_factor(below)) + self.log_pmf(below)

    def _moment(self, cutoff: Cutoff, upper: bool) -> float:
        critical, gamma = cutoff
        ends = critical + _outward(upper), critical
        without, within = (math.exp(self._log_moment(t, upper)) for t in ends)
        return (1 - gamma) * without + gamma * within


def _outward(upper: bool) -> int:
    return 1 if upper else -1


class Poisson(CountLaw):
    def __init__(self, mean: float) -> None:
        super().__init__(mean, mean, 0, math.inf)

    def _log_tail(self, t: float, upper: bool) -> float:
        return gamma_log_tail(t if upper else t + 1, self.mean, not upper)

    def _moment_factor(self, t: float) -> float:
        return 1.0


class Binomial(CountLaw):
    def __init__(self, trials: float, p: float) -> None:
        super().__init__(trials * p, trials * p * (1 - p), 0, trials)
        self.trials, self.p = trials, p

    def _log_tail(self, t: float, upper: bool) -> float:
        p, successes = self.p, t if upper else t + 1
        failures = self.trials - successes + 1
        tail = (special.betainc if upper else special.betaincc)(successes, failures, p)
        if tail > SMALLEST_DIRECT:
            return math.log(tail)
        a, b, odds = (
            (successes, failures, (1 - p) / p) if upper else (failures, successes, p / (1 - p))
        )
        return float(f_logsf(2 * a * odds, 2 * b, 2 * a))

    def _moment_factor(self, t: float) -> float:
        return self.trials - t


class Hypergeometric(CountLaw):
    """The successes among the `first` trials, given `total` in those and the `second` together."""

    def __init__(self, first: float, second: float, total: float) -> None:
        both = first + second
        variance = first * second * total * (both - total) / (both**2 * (both - 1))
        super().__init__(first * total / both, variance, max(total - second, 0), min(first, total))
        self.first, self.second, self.total = first, second, total
        self._binomials = [Binomial(trials, total / both) for trials in (first, second, both)]

    def log_pmf(self, t: float) -> float:
        first, second, both = self._binomials
        return first.log_pmf(t) + second.log_pmf(self.total - t) - both.log_pmf(self.total)

    def _log_tail(self, t: float, upper: bool) -> float:
        if (t > self.mean) != upper and t != self.mean:
            return log1mexp(self.log_tail(t - _outward(upper), not upper))
        # Each probability over the one before, outward until the rest is below rounding.
        steps = np.arange(min(self.high - t if upper else t - self.low, 9 * self.sd + 40))
        below = t + steps if upper else t - 1 - steps
        rising = self._moment_factor(below) / ((below + 1) * (self.second - self.total + below + 1))
        return self.log_pmf(t) + math.log1p(np.cumprod(rising if upper else 1 / rising).sum())

    def _moment_factor(self, t: Any) -> Any:
        return (self.first - t) * (self.total - t)

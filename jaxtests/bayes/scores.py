"""Score tests and intervals for proportions, which stay sound at zero counts.

For two, the statistic is Pearson's at the likeliest pair of rates that has the effect in question.
Inverting it gives the intervals of Mee (1984), Koopman (1984) and Cornfield (1956).
"""

import math
from typing import NamedTuple

from scipy.special import ndtri

# Rates are sought within these logits, and ratios within these logs.
_WIDEST_LOGIT, _WIDEST_LOG = 200.0, 100.0


def wilson(successes: float, trials: float, level: float) -> tuple[float, float]:
    square = ndtri((1 - level) / 2) ** 2

    def lower(k: float) -> float:
        return (
            k * k / trials / (k + square / 2 + (square * (k - k * k / trials + square / 4)) ** 0.5)
        )

    return lower(successes), 1 - lower(trials - successes)


def _with_complement(logit: float) -> tuple[float, float]:
    return 1 / (1 + math.exp(-logit)), 1 / (1 + math.exp(logit))


class Comparison(NamedTuple):
    """The first proportion against the second, by "difference", "ratio" or "odds_ratio"."""

    successes: tuple[float, float]
    trials: tuple[float, float]
    measure: str

    @property
    def estimate(self) -> float:
        (k1, k2), (n1, n2) = self.successes, self.trials
        if self.measure == "difference":
            return k1 / n1 - k2 / n2
        ratio = self.measure == "ratio"
        above, below = k1 * (n2 if ratio else n2 - k2), k2 * (n1 if ratio else n1 - k1)
        return above / below if below else math.inf if above else math.nan

    def z(self, effect: float) -> float:
        """The signed statistic against this value of the measure."""
        return self._z(effect if self.measure == "difference" else math.log(effect))

    def interval(self, level: float) -> tuple[float, float]:
        from scipy.optimize import brentq

        critical, is_ratio = -ndtri((1 - level) / 2), self.measure != "difference"
        reach = _WIDEST_LOG if is_ratio else 1 - 2.0**-53

        def limit(side: int) -> float:
            def excess(effect: float) -> float:
                return -side * self._z(effect) - critical

            if excess(side * reach) <= 0:
                return side * math.inf if is_ratio else float(side)
            return brentq(excess, -reach, reach, xtol=1e-14 if is_ratio else 1e-25, maxiter=500)

        low, high = limit(-1), limit(1)
        return (math.exp(low), math.exp(high)) if is_ratio else (low, high)

    def _rates(self, logit: float, effect: float) -> list[tuple[float, float]]:
        """Every pair with this effect, as `logit` varies; each rate with its complement."""
        (p, q), size = _with_complement(logit), abs(effect)
        if self.measure == "difference":
            p, q = p * (1 - size), q * (1 - size)
            pair = [(p + size, q), (p, q + size)]
        elif self.measure == "ratio":
            pair = [(p, q), (p * math.exp(-size), q * math.exp(-size) - math.expm1(-size))]
        else:
            pair = [(p, q), _with_complement(logit - size)]
        return pair if effect >= 0 else pair[::-1]

    def _z(self, effect: float) -> float:
        from scipy.optimize import brentq

        (k1, k2), (n1, n2), measure = self

        def cells(logit: float) -> list[tuple[float, float, float, float]]:
            (p1, q1), (p2, q2) = self._rates(logit, effect)
            return [(k1 * q1 - (n1 - k1) * p1, n1, p1, q1), (k2 * q2 - (n2 - k2) * p2, n2, p2, q2)]

        def slope(logit: float) -> float:
            (first, _, p1, q1), (second, _, p2, q2) = cells(logit)
            if measure == "difference":
                return first / (p1 * q1) + second / (p2 * q2)
            return first / q1 + second / q2 if measure == "ratio" else first + second

        if slope(-_WIDEST_LOGIT) <= 0 or slope(_WIDEST_LOGIT) >= 0:
            best = cells(math.copysign(_WIDEST_LOGIT, slope(0.0)))
        else:
            best = cells(brentq(slope, -_WIDEST_LOGIT, _WIDEST_LOGIT, xtol=1e-14, maxiter=500))
        first, second = (residual / math.sqrt(n * p * q) for residual, n, p, q in best)
        return math.copysign(math.hypot(first, second), first - second)

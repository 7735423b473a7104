"""The two e-processes for one stream whose null has a nuisance or is discrete, and their inverses.

Each mixes over alternatives centred on the null value, with the weight of `prior` observations.
They work on NumPy and on JAX arrays.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base import elementary
from jaxtests.base.rule import Totals
from jaxtests.base.runtime import Array, namespace
from jaxtests.base.special import STIRLING_SERIES

# Stirling's series holds to 1e-13 from here.
_LIFT = 6
_ZOOMS, _ZOOM = 6, np.linspace(0, 1, 257)
_SPLITS = np.linspace(0, 1, 1025)
WIDEST_LOGIT = 60.0


def _logs(*arrays: Array) -> Any:
    return np if namespace(*arrays) is np else elementary


def log_rise(count: Array, a: Array) -> Array:
    """The sum of log(1 + i / a) for i below `count`: log Gamma(a + count) / Gamma(a) / a**count."""
    logs, z = _logs(count, a), a + _LIFT
    above, below = a + count, a
    for j in range(1, _LIFT):
        above, below = above * (a + count + j), below * (a + j)

    def series(u: Array) -> Array:
        return u * elementary.polynomial(STIRLING_SERIES, u * u)

    stirling = (z + count - 0.5) * logs.log1p(count / z) - count + count * logs.log1p(_LIFT / a)
    return stirling + series(1 / (z + count)) - series(1 / z) - logs.log(above / below)


def rise_pull(count: Array, a: Array) -> Array:
    """The sum of i / (a + i) for i below `count`, to about 1e-4: it only locates a minimum."""

    def rest(x: Array) -> Array:
        """digamma(x) less log(x + 3/2)."""
        u = 1 / (x + 1.5) ** 2
        return u * (1 / 24 - 7 / 960 * u) - (2 * x + 1) / (x * (x + 1))

    return count - a * (elementary.log1p(count / (a + 1.5)) + rest(a + count) - rest(a))


class Counts(NamedTuple):
    """Robbins' (1970) beta-binomial mixture, centred as by Howard et al. (2021)."""

    n: Array
    successes: Array
    prior: Array

    def log_evidence(self, p: Array) -> Array:
        """Against the rate `p`. It is convex in `p`."""
        n, k, prior = self
        return log_rise(k, prior * p) + log_rise(n - k, prior * (1 - p)) - log_rise(n, prior)

    def on_logits(self, logit: Array) -> Array:
        n, k, prior = self
        both = log_rise(k, prior * _expit(logit)) + log_rise(n - k, prior * _expit(-logit))
        return both - log_rise(n, prior)

    def least(self) -> Array:
        return self.on_logits(_centre(self))

    def limits(self, side: int, levels: np.ndarray) -> np.ndarray:
        """The rates on one side at which the evidence reaches these levels."""
        centre, least, top = _centre(self), self.least(), levels.max()
        end = _lowest(lambda logit: abs(self.on_logits(logit) - top), centre, side * WIDEST_LOGIT)
        # The root of the excess over the least is nearly linear in the rate.
        logits = centre + (end - centre) * _SPLITS
        if abs(end - centre) > 1:
            rates = _expit(centre) + (_expit(end) - _expit(centre)) * _SPLITS[1:-1]
            with np.errstate(divide="ignore"):
                between = np.clip(np.log(rates / (1 - rates)), -WIDEST_LOGIT, WIDEST_LOGIT)
            logits = np.unique([*logits, *between])[::side]
        roots = np.sqrt(np.maximum.accumulate(np.maximum(self.on_logits(logits) - least, 0.0)))
        rates = np.interp(np.sqrt(np.maximum(levels - least, 0.0)), roots, _expit(logits))
        # With one success or none the evidence stays finite as the rate falls; so with failures.
        fewest = self.successes if side < 0 else self.n - self.successes
        return np.where(fewest <= 1, max(side, 0.0), rates)


@functools.lru_cache(maxsize=8)
def _centre(counts: Counts) -> float:
    return _lowest(counts.on_logits, -WIDEST_LOGIT, WIDEST_LOGIT)


def _lowest(function: Callable[[Array], Array], start: float, end: float) -> float:
    """Where a function with one minimum is least, by ever finer grids; a tie goes to the `end`."""
    for _ in range(_ZOOMS):
        grid = end + (start - end) * _ZOOM
        best = int(function(grid).argmin())
        end, start = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(grid[best])


def _expit(logit: Array) -> Array:
    return 1 / (1 + _logs(logit).exp(-logit))


class Moments(NamedTuple):
    """Lai's (1976) scale-invariant mixture, in the form of Wang and Ramdas (2025).

    It is a martingale whatever the variance, so no estimate of that is plugged in.
    """

    n: Array
    mean: Array
    squares: Array
    prior: Array

    @property
    def shrinkage(self) -> Array:
        return self.prior / (self.n + self.prior)

    def log_evidence(self, mean: Array) -> Array:
        """Against this mean. Values that are all the same are not normal, and give none."""
        xp, logs = namespace(self, mean), _logs(self, mean)
        explained = self.n * (self.mean - mean) ** 2
        left = xp.where(self.squares > 0, self.squares + self.shrinkage * explained, np.inf)
        share = (1 - self.shrinkage) * explained / left
        return self.least() + self.n / 2 * logs.log1p(share)

    def pull(self, mean: Array) -> Array:
        """The slope of the evidence in the squared distance to `mean`, in which it is concave."""
        explained, shrinkage = self.n * (self.mean - mean) ** 2, self.shrinkage
        spread = (self.squares + explained) * (1 + shrinkage * explained / self.squares)
        return self.n**2 * (1 - shrinkage) / spread

    def least(self) -> Array:
        return -_logs(self).log1p(self.n / self.prior) / 2

    @np.errstate(all="ignore")
    def limits(self, side: int, levels: np.ndarray) -> np.ndarray:
        """The means on one side at which the evidence reaches these levels."""
        growth = np.expm1(2 * np.maximum(levels - self.least(), 0.0) / self.n)
        room = 1 - self.shrinkage * (1 + growth)
        reach = np.sqrt(self.squares * growth / (room * self.n))
        return self.mean + side * np.where((room > 0) & (self.squares > 0), reach, np.inf)


def with_one(moments: tuple[Array, Array, Array], y: Array, weight: Array) -> tuple[Array, ...]:
    """Welford's update of a count, a mean and a sum of squares. `weight` is 1 or 0."""
    n, mean, squares = moments
    gap, n = weight * (y - mean), n + weight
    mean += gap / (n + (n == 0))
    return n, mean, squares + gap * (y - mean)


def with_totals(moments: tuple[Array, Array, Array], totals: Totals) -> tuple[Array, ...]:
    n, mean, squares = moments
    gap = np.where(totals.n > 0, totals.total / np.maximum(totals.n, 1) - mean, 0.0)
    share = totals.n / np.maximum(n + totals.n, 1)
    return n + totals.n, mean + share * gap, squares + totals.squares + n * share * gap**2


def difference_limits(first: Any, second: Any, level: float) -> tuple[float, float]:
    """The range of `second - first` over the pairs whose two evidences add up to below `level`."""
    low, high = first.least(), level - second.least()
    own = low + (high - low) * np.sin(np.pi / 2 * _SPLITS) ** 2
    below, above = (second.limits(side, level - own) - first.limits(-side, own) for side in (-1, 1))
    return float(below.min()), float(above.max())

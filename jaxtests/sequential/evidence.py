"""The two e-processes for one stream whose null has a nuisance or is discrete, and their inverses.

Each mixes over alternatives centred on the null value, with the weight of `prior` observations.
They work on NumPy and on JAX arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base import elementary
from jaxtests.base.rule import Totals
from jaxtests.base.runtime import Array, namespace
from jaxtests.base.special import STIRLING_SERIES

# Stirling's series holds to 1e-13 from here.
_LIFT = 6
_ZOOMS, _ZOOM_POINTS = 9, 33
_WIDEST_LOGIT = 60.0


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


class Counts(NamedTuple):
    """Robbins' (1970) beta-binomial mixture, centred as by Howard et al. (2021)."""

    n: Array
    successes: Array
    prior: Array

    def log_evidence(self, p: Array) -> Array:
        """Against the rate `p`. It is convex in `p`."""
        n, k, prior = self
        return log_rise(k, prior * p) + log_rise(n - k, prior * (1 - p)) - log_rise(n, prior)

    def _on_logits(self, logit: Array) -> Array:
        n, k, prior = self
        both = log_rise(k, prior * _expit(logit)) + log_rise(n - k, prior * _expit(-logit))
        return both - log_rise(n, prior)

    def _centre(self) -> np.ndarray:
        return lowest(self._on_logits, -_WIDEST_LOGIT, _WIDEST_LOGIT)[0]

    def least(self) -> Array:
        return self._on_logits(self._centre())

    def limit(self, side: int) -> Callable[[Array], Array]:
        """The function from a level of evidence to the rate on that side which reaches it."""
        centre = self._centre()

        def at(level: Array) -> Array:
            inside, outside = centre + 0 * level, side * _WIDEST_LOGIT + 0 * level
            for _ in range(46):
                middle = (inside + outside) / 2
                is_inside = self._on_logits(middle) < level
                inside = np.where(is_inside, middle, inside)
                outside = np.where(is_inside, outside, middle)
            return _expit(outside) * (outside > -_WIDEST_LOGIT)

        return at


def _expit(logit: Array) -> Array:
    return 1 / (1 + np.exp(-logit))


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
        """Against this mean."""
        xp, logs = namespace(self, mean), _logs(self, mean)
        explained = self.n * (self.mean - mean) ** 2
        left = self.squares + self.shrinkage * explained
        share = (1 - self.shrinkage) * explained / xp.where(left > 0, left, 1.0)
        return self.least() + self.n / 2 * logs.log1p(share)

    def pull(self, mean: Array) -> Array:
        """The slope of the evidence in the squared distance to `mean`, in which it is concave."""
        explained, shrinkage = self.n * (self.mean - mean) ** 2, self.shrinkage
        spread = (self.squares + explained) * (1 + shrinkage * explained / self.squares)
        return self.n**2 * (1 - shrinkage) / spread

    def least(self) -> Array:
        return -_logs(self).log1p(self.n / self.prior) / 2

    def limit(self, side: int) -> Callable[[Array], Array]:
        """The function from a level of evidence to the mean on that side which reaches it."""

        @np.errstate(all="ignore")
        def at(level: Array) -> Array:
            growth = np.expm1(2 * np.maximum(level - self.least(), 0.0) / self.n)
            room = 1 - self.shrinkage * (1 + growth)
            reach = np.sqrt(self.squares * growth / (room * self.n))
            return self.mean + side * np.where(room > 0, reach, np.inf)

        return at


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


def lowest(function: Callable[[Array], Array], low: Array, high: Array, zooms: int = _ZOOMS) -> Any:
    """Where a function is least and its value there, by ever finer grids along a first axis."""
    shape = np.shape(function(np.asarray((low + high) / 2)))
    steps = np.linspace(0, 1, _ZOOM_POINTS).reshape(-1, *[1] * len(shape))
    low, high = np.broadcast_to(low, shape), np.broadcast_to(high, shape)
    for _ in range(zooms):
        grid = low + (high - low) * steps
        values = function(grid)
        best = values.argmin(0)[None]
        low, at, high = (
            np.take_along_axis(grid, np.clip(best + j, 0, _ZOOM_POINTS - 1), 0)[0]
            for j in (-1, 0, 1)
        )
    return at, values.min(0)


def difference_limits(first: Any, second: Any, level: Array) -> tuple[Array, Array]:
    """The range of `second - first` over the pairs whose two evidences add up to below `level`."""

    def end(side: int) -> Array:
        of_first, of_second = first.limit(-side), second.limit(side)

        def shortfall(own: Array) -> Array:
            return -side * (of_second(level - own) - of_first(own))

        return -side * lowest(shortfall, first.least(), level - second.least(), zooms=3)[1]

    return end(-1), end(1)

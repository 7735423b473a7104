"""A grid of sums, and what a rule decides at its points.

For whole numbers the grid is exact. A normal sum has a smooth density, so a few points to a
standard deviation determine it, and a bound that falls between points gives those near it
fractional weights.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxtests.base.data import pad
from jaxtests.base.engine import on_each
from jaxtests.base.rule import Decision, with_ties
from jaxtests.base.runtime import Array, Tree, host_device
from jaxtests.sequential.laws import Lattice, Normal, quadrature
from jaxtests.sequential.steppers import Stepper

TILE_LOOKS, _POINTS = 64, 128
_REACH = 12
# The weights near a bound come from a sinc in a Gaussian window of this many points' sd.
_WINDOW = 4
NEAR = np.arange(-7 * _WINDOW + 1, 7 * _WINDOW + 1)


class Line(NamedTuple):
    """An observation y adds `at_centre + slope * (y - centre)` to the state."""

    stepper: Stepper
    centre: Array
    at_centre: Tree
    slope: Tree


def line_of(stepper: Stepper, law: Lattice | Normal) -> Line | None:
    if not stepper.is_additive:
        return None
    values, weights = quadrature(law)
    increments = on_each(Partial(Stepper.increment, stepper), (values, None))
    centre, span = values @ weights, values[-1] - values[0] or 1.0
    with np.errstate(all="ignore"):
        slope = jax.tree.map(lambda a: (a[-1] - a[0]) / span, increments)
        at_centre = jax.tree.map(lambda a: np.tensordot(weights, a, 1), increments)
        for a, b, c in zip(*map(jax.tree.leaves, (increments, slope, at_centre)), strict=True):
            if not np.all(
                abs(a - c - np.multiply.outer(values - centre, b)) <= 1e-9 * abs(a).max(0)
            ):
                return None
    return Line(stepper, centre, at_centre, slope)


@jax.jit
def _tile(line: Line, rows: Array) -> tuple[Array, Array]:
    """Each row gives n, and the first and the spacing of some sums less n times the centre."""
    stepper = line.stepper

    def statistic(n: Array, deviation: Array) -> Array:
        parts = stepper.start, line.at_centre, line.slope
        return stepper.statistic(jax.tree.map(lambda a, b, c: a + n * b + deviation * c, *parts), n)

    n, first, spacing = rows
    deviations = first[:, None] + spacing[:, None] * jnp.arange(_POINTS)
    limits = jnp.array(jax.vmap(stepper.limits)(n), float)
    return jax.vmap(jax.vmap(statistic, (None, 0)))(n, deviations), limits


def statistics_at(
    line: Line, n: Array, first: Array, spacing: Array, count: int
) -> tuple[Any, Any]:
    """The statistic at `count` evenly spaced sums for each n, and the limits there."""
    starts = first[:, None] + np.multiply.outer(spacing + 0 * n, np.arange(0, count, _POINTS))
    rows = np.array(np.broadcast_arrays(n[:, None], starts, np.reshape(spacing, (-1, 1))))
    rows = rows.reshape(3, -1)
    with jax.default_device(host_device()):
        tiles = [
            _tile(line, pad(rows[:, i : i + TILE_LOOKS], TILE_LOOKS, 1))
            for i in range(0, rows.shape[1], TILE_LOOKS)
        ]
    values = np.concatenate([np.asarray(tile[0]) for tile in tiles])[: starts.size]
    limits = np.concatenate([np.asarray(tile[1]) for tile in tiles], axis=1)
    return values.reshape(len(n), -1)[:, :count], limits[:, : starts.size : starts.shape[1]]


class Grid(NamedTuple):
    """After n observations, point j is the sum that is `deviation(n, j)` more than n centres."""

    law: Lattice | Normal
    centre: float
    spacing: float
    #: For a normal law: how far the grid moves with each observation, so as to follow the bounds.
    drift: float = 0.0

    def origin(self, n: Array) -> Array:
        """The whole number that point 0 stands for."""
        return np.floor(n * self.centre).astype(np.int64) * isinstance(self.law, Lattice)

    def deviation(self, n: Array, point: int) -> Array:
        if isinstance(self.law, Normal):
            return point * self.spacing + n * self.drift
        return self.origin(n) + point - n * self.centre

    def move(self, gap: int) -> Lattice:
        if isinstance(self.law, Lattice):
            return self.law.summed(gap)
        sd, mean = self.law.sd * math.sqrt(gap) / self.spacing, -gap * self.drift / self.spacing
        points = round(mean) + np.arange(-(reach := int(_REACH * sd)), reach + 1)
        mass = np.exp(-0.5 * ((points - mean) / sd) ** 2)
        return Lattice(int(points[0]), mass / mass.sum())


def fates_of(line: Line, grid: Grid, looks: Array, first: int, count: int) -> tuple[Array, Array]:
    """For each look and point: the share that meets each decision, and that times the overshoot."""
    n, deviations = looks.astype(float), grid.deviation(looks, first)
    statistic, (is_look, *bounds) = statistics_at(line, n, deviations, grid.spacing, count)
    lower, upper = with_ties(*bounds) if isinstance(grid.law, Lattice) else bounds
    shares, excesses = np.zeros((len(Decision), len(n), count)), np.zeros((2, len(n), count))
    _, rejected, accepted, failed = shares
    for share, bound, past in [
        (rejected, upper, np.greater_equal),
        (accepted, lower, np.less_equal),
    ]:
        share[...] = is_past = past(statistic, bound[:, None])
        if isinstance(grid.law, Normal):
            rows, points = np.divmod(np.flatnonzero(is_past[:, 1:] != is_past[:, :-1]), count - 1)
            starts = deviations[rows] + points * grid.spacing
            places = _crossings(line, n[rows], starts, grid.spacing, bound[rows], past)
            weights = _share_beyond()(NEAR - places[:, None]) - (NEAR > 0)
            weights *= np.where(is_past[rows, points], -1, 1)[:, None]
            near = np.clip(points[:, None] + NEAR, 0, count - 1)
            np.add.at(share, (rows[:, None], near), weights)
    meet = lower >= upper
    accepted[meet] = (1 - rejected[meet]) * ~np.isnan(statistic[meet])
    failed[...] = np.isnan(statistic)
    shares[:, is_look == 0] = 0.0
    np.subtract(1, shares[1:].sum(0), shares[Decision.CONTINUE])
    for excess, share, bound, sign in zip(
        excesses, shares[1:], bounds[::-1], (1, -1), strict=False
    ):
        cells = np.flatnonzero(share != 0)
        with np.errstate(invalid="ignore"):
            distance = sign * (statistic.ravel()[cells] - bound[cells // count])
        excess.ravel()[cells] = share.ravel()[cells] * np.nan_to_num(distance, posinf=0, neginf=0)
    return shares, excesses


def _crossings(line: Line, n: Array, starts: Array, width: float, bound: Array, past: Any) -> Array:
    """Where between two points the statistic crosses its bound, as a share of the way."""
    places, share, rows = np.zeros(len(n)), 1.0, np.arange(len(n))
    for _ in range(3 if len(n) else 0):
        share /= _POINTS - 1
        values = statistics_at(line, n, starts + places * width, share * width, _POINTS)[0]
        is_past = past(values, bound[:, None])
        changes = is_past[:, 1:] != is_past[:, :1]
        before = np.where(changes.any(1), changes.argmax(1), _POINTS - 2)
        places += before * share
        low, high = values[rows, before], values[rows, before + 1]
    if not len(n):
        return places
    with np.errstate(all="ignore"):
        return places + share * np.clip(np.nan_to_num((bound - low) / (high - low), nan=0.5), 0, 1)


@functools.cache
def _share_beyond() -> Any:
    """The weight of a point that lies so many points past a bound."""
    from scipy.interpolate import CubicSpline

    u = np.linspace(NEAR[0] - 2, NEAR[-1] + 1, 128 * len(NEAR))
    return CubicSpline(u, np.sinc(u) * np.exp(-0.5 * (u / _WINDOW) ** 2)).antiderivative()

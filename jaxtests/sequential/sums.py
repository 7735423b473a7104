"""The exact recursion for a rule that depends on its data only through their sum.

The law of the sum is carried from look to look on a grid. For whole numbers that is exact. A normal
sum has a smooth density, so a few points to a standard deviation determine it, and a bound that
falls between points gives those near it fractional weights.
"""

import functools
import math
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxtests.base.data import pad
from jaxtests.base.engine import on_each
from jaxtests.base.rule import Decision, Rule, with_ties
from jaxtests.base.runtime import Array, Tree, host_device
from jaxtests.sequential import repetition
from jaxtests.sequential.laws import Lattice, Normal, convolve, quadrature
from jaxtests.sequential.steppers import Stepper

_LOOKS, _POINTS = 64, 128
_POINTS_PER_SD, _REACH = 4, 12
# The weights near a bound come from a sinc in a Gaussian window of this many points' sd.
_WINDOW = 4
_NEAR = np.arange(-7 * _WINDOW + 1, 7 * _WINDOW + 1)
_MOST_CELLS = 2**22
# So many leaps cost about as much as finding one of twice the length.
_LEAPS = 64
_STRETCH = 1024


class Stretch(NamedTuple):
    """What stops at some consecutive looks."""

    n: np.ndarray
    #: A column for each `Decision`.
    mass: np.ndarray
    #: Probability times overshoot, for rejections and acceptances.
    overshoots: np.ndarray
    #: The probability that goes on.
    left: float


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


def _statistics(line: Line, n: Array, first: Array, spacing: Array, count: int) -> tuple[Any, Any]:
    """The statistic at `count` evenly spaced sums for each n, and the limits there."""
    starts = first[:, None] + np.multiply.outer(spacing + 0 * n, np.arange(0, count, _POINTS))
    rows = np.array(np.broadcast_arrays(n[:, None], starts, np.reshape(spacing, (-1, 1))))
    rows = rows.reshape(3, -1)
    with jax.default_device(host_device()):
        tiles = [
            _tile(line, pad(rows[:, i : i + _LOOKS], _LOOKS, 1))
            for i in range(0, rows.shape[1], _LOOKS)
        ]
    values = np.concatenate([np.asarray(tile[0]) for tile in tiles])[: starts.size]
    limits = np.concatenate([np.asarray(tile[1]) for tile in tiles], axis=1)
    return values.reshape(len(n), -1)[:, :count], limits[:, : starts.size : starts.shape[1]]


class _Grid(NamedTuple):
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


def through_sums(rule: Rule, line: Line, law: Lattice | Normal, max_n: int) -> Iterator[Stretch]:
    spacing, drift = 1.0, None
    if isinstance(law, Normal):
        spacing = law.sd * math.sqrt(_shortest_gap(rule, max_n)) / _POINTS_PER_SD
        drift = _steadying_drift(rule, line, law)
    grid = _Grid(law, float(line.centre), spacing, drift or 0.0)
    line = jax.device_put(line, host_device())
    move = functools.lru_cache(256)(grid.move)
    now, going, one_by_one = 0, Lattice(0, np.ones(1)), 0
    while now < max_n:
        looks = _looks(rule, now, _LOOKS, max_n)
        while True:
            whole = move(int(looks[-1]) - now)
            shift = whole.first - int(grid.origin(looks[-1]) - grid.origin(np.int64(now)))
            reach = max(-shift, shift + len(whole.mass)) + 2
            first, count = going.first - reach, len(going.mass) + 2 * reach
            # The margins grow with the number of looks, and are mostly waste.
            if len(looks) == 1 or (count + 64 * reach) * len(looks) <= _MOST_CELLS:
                break
            looks = looks[: len(looks) // 2]
        shares, excesses = _fates(line, grid, looks, first, count)
        arrived = np.zeros((len(looks), count))
        n = np.append(now, looks)
        gaps, slips = np.diff(n).tolist(), np.diff(grid.origin(n)).tolist()
        stays = shares[Decision.CONTINUE] != 0
        edges = zip(stays.argmax(1).tolist(), stays[:, ::-1].argmax(1).tolist(), strict=True)
        mass, at = going.mass, reach
        for row, kept, gap, slip, (left, right) in zip(
            arrived, shares[Decision.CONTINUE], gaps, slips, edges, strict=True
        ):
            step = move(gap)
            mass, at = convolve(mass, step.mass), at + step.first - slip
            low, high = max(at, 0), min(at + len(mass), count)
            row[low:high] = mass[low - at : high - at]
            at = min(max(low, left), count - 1)
            high = max(min(high, count - right), at + 1)
            mass = row[at:high] * kept[at:high]
        now, going = int(looks[-1]), Lattice(first + at, mass).trimmed()
        stopped = np.einsum("dlp,lp->ld", shares, arrived)
        stopped[: None if now < max_n else -1, Decision.CONTINUE] = 0.0
        overshoots = np.einsum("dlp,lp->ld", excesses, arrived)
        yield Stretch(looks, stopped, overshoots, float(mass.sum()))
        one_by_one += len(looks)
        if drift is not None and now < max_n and repetition.pays(len(going.mass), one_by_one):
            fates = np.concatenate([shares[:, -1], excesses[:, -1]])
            look = repetition.Look.of(first, fates, move(int(rule.every)))
            if look is not None:
                now, going = yield from _repeated(rule, line, look, now, going, max_n)
                one_by_one = 0


def _steadying_drift(rule: Rule, line: Line, law: Normal) -> float | None:
    """The drift that keeps each point's statistic the same; None if there is none, or no need."""
    if type(rule).statistic is not Rule.statistic or not line.slope:
        return None
    drift = -float(line.at_centre / line.slope)
    # With more, paths soon stop.
    return drift if abs(drift) * math.sqrt(rule.every) <= law.sd else None


def _repeated(
    rule: Rule, line: Line, look: repetition.Look, now: int, going: Lattice, max_n: int
) -> Generator[Stretch, None, tuple[int, Lattice]]:
    """Repeat the look at `now` while the bounds stay. Returns the last look, and what goes on."""
    mass, gap = look.placed(going), int(rule.every)
    for leap in look.leaps():
        n = now + gap * np.arange(min(_LEAPS * leap.looks, (max_n - 1 - now) // gap) + 1)
        limits = _statistics(line, n.astype(float), np.zeros(len(n)), 0.0, 1)[1]
        is_alike = (limits == limits[:, :1]).all(0) & (limits[0] != 0) & (n < rule.horizon)
        count = (np.append(is_alike, False).argmin() - 1) // leap.looks
        if count > 0:
            mass, ended = leap.taken(mass, count)
            now, going = int(n[len(ended)]), Lattice(look.first, mass)
            lefts, ended[:, Decision.CONTINUE] = ended[:, Decision.CONTINUE].copy(), 0.0
            # In parts, so that the reader can stop soon after nothing is left.
            for first in range(0, len(ended), _STRETCH):
                end = min(first + _STRETCH, len(ended))
                stopped, overshoots = np.hsplit(ended[first:end], [len(Decision)])
                yield Stretch(n[first + 1 : end + 1], stopped, overshoots, float(lefts[end - 1]))
        if count < _LEAPS:
            break
    return now, going


def _looks(rule: Rule, after: int, count: int, max_n: int) -> np.ndarray:
    """The next looks. The end is among them even if the rule does not look there."""
    looks = rule.looks(after, count)
    return np.unique(np.minimum(looks, max_n)) if len(looks) else np.array([max_n])


def _shortest_gap(rule: Rule, max_n: int) -> int:
    """Between looks; after the first few they are regular, but for the last."""
    early, end = _looks(rule, 0, 1024, max_n), int(min(rule.horizon, max_n))
    last = (end - early[-1] - 1) % int(rule.every) + 1 if early[-1] < end else end
    return int(min(np.diff(early, prepend=0).min(), last))


def _fates(line: Line, grid: _Grid, looks: Array, first: int, count: int) -> tuple[Array, Array]:
    """For each look and point: the share that meets each decision, and that times the overshoot."""
    n, deviations = looks.astype(float), grid.deviation(looks, first)
    statistic, (is_look, *bounds) = _statistics(line, n, deviations, grid.spacing, count)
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
            weights = _share_beyond()(_NEAR - places[:, None]) - (_NEAR > 0)
            weights *= np.where(is_past[rows, points], -1, 1)[:, None]
            near = np.clip(points[:, None] + _NEAR, 0, count - 1)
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
        values = _statistics(line, n, starts + places * width, share * width, _POINTS)[0]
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

    u = np.linspace(_NEAR[0] - 2, _NEAR[-1] + 1, 128 * len(_NEAR))
    return CubicSpline(u, np.sinc(u) * np.exp(-0.5 * (u / _WINDOW) ** 2)).antiderivative()

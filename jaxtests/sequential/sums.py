"""The exact recursion for a rule that depends on its data only through their sum.

The law of the sum is carried from look to look on a grid, a block of looks at a time.
"""

import functools
import math
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import jax
import numpy as np

from jaxtests.base.rule import Decision, Rule
from jaxtests.base.runtime import Array, host_device
from jaxtests.sequential import repetition
from jaxtests.sequential.grids import NEAR, TILE_LOOKS, Grid, Line, fates_of, statistics_at
from jaxtests.sequential.laws import MOST_DIRECT_PRODUCTS, Lattice, Normal, convolve

_POINTS_PER_SD = 4
_MOST_CELLS, _CACHED_CELLS, _MOST_LOOKS = 2**22, 2**15, 256
# So many leaps cost about as much as finding one of twice the length.
_LEAPS = 64
_STRETCH = 1024

#: The law of the sum of so many observations, on the grid.
Move = Callable[[int], Lattice]


class Stretch(NamedTuple):
    """What stops at some consecutive looks."""

    n: np.ndarray
    #: A column for each `Decision`.
    mass: np.ndarray
    #: Probability times overshoot, for rejections and acceptances.
    overshoots: np.ndarray
    #: The probability that goes on.
    left: float


def through_sums(rule: Rule, line: Line, law: Lattice | Normal, max_n: int) -> Iterator[Stretch]:
    spacing, drift = 1.0, None
    if isinstance(law, Normal):
        spacing = law.sd * math.sqrt(_shortest_gap(rule, max_n)) / _POINTS_PER_SD
        drift = _steadying_drift(rule, line, law)
    grid = Grid(law, float(line.centre), spacing, drift or 0.0)
    line = jax.device_put(line, host_device())
    move = functools.lru_cache(256)(grid.move)
    now, going, one_by_one, block = 0, Lattice(0, np.ones(1)), 0, None
    while now < max_n:
        block = block and _between_bounds(rule, line, grid, move, block, max_n)
        block = block or _within_reach(rule, line, grid, move, now, going, max_n)
        looks, first, shares, excesses = block[:4]
        arrived, going = _carried(block, going)
        now = int(looks[-1])
        stopped = np.einsum("dlp,lp->ld", shares, arrived)
        stopped[: None if now < max_n else -1, Decision.CONTINUE] = 0.0
        overshoots = np.einsum("dlp,lp->ld", excesses, arrived)
        yield Stretch(looks, stopped, overshoots, float(going.mass.sum()))
        one_by_one += len(looks)
        if drift is not None and now < max_n and repetition.pays(len(going.mass), one_by_one):
            fates = np.concatenate([shares[:, -1], excesses[:, -1]])
            look = repetition.Look.of(first, fates, move(int(rule.every)))
            if look is not None:
                now, going = yield from _repeated(rule, line, look, now, going, max_n)
                one_by_one, block = 0, None


class _Block(NamedTuple):
    """Some looks, and what they do at the points from `first` on."""

    looks: np.ndarray
    first: int
    #: As from `fates_of`.
    shares: np.ndarray
    excesses: np.ndarray
    #: Each look's step, how far its first entry moves on the grid, and the most that any does.
    steps: list[Lattice]
    shifts: np.ndarray
    margin: int
    #: For each look, the first point at which a path can go on, and the one after the last.
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def of(
        line: Line, grid: Grid, move: Move, now: int, looks: Array, first: int, count: int
    ) -> "_Block":
        n, (shares, excesses) = np.append(now, looks), fates_of(line, grid, looks, first, count)
        steps = list(map(move, np.diff(n).tolist()))
        shifts = [step.first for step in steps] - np.diff(grid.origin(n))
        margin = int(max(-shifts.min(), np.add(shifts, [len(step.mass) for step in steps]).max()))
        stays = shares[Decision.CONTINUE] != 0
        low, high = stays.argmax(1), count - stays[:, ::-1].argmax(1)
        return _Block(looks, first, shares, excesses, steps, shifts, margin, low, high)

    @property
    def room(self) -> int:
        """The points to spare, on the nearer side, beyond all that a path can step to."""
        return int(min(self.low.min(), self.shares.shape[2] - self.high.max()) - self.margin)


def _within_reach(
    rule: Rule, line: Line, grid: Grid, move: Move, now: int, going: Lattice, max_n: int
) -> _Block:
    """The next looks, at every point that a path could reach if none stopped."""
    looks = _looks(rule, now, TILE_LOOKS, max_n)
    while True:
        whole = move(int(looks[-1]) - now)
        shift = whole.first - int(grid.origin(looks[-1]) - grid.origin(np.int64(now)))
        reach = max(-shift, shift + len(whole.mass)) + 2
        first, count = going.first - reach, len(going.mass) + 2 * reach
        # The margins grow with the number of looks, and are mostly waste.
        if len(looks) == 1 or (count + 64 * reach) * len(looks) <= _MOST_CELLS:
            return _Block.of(line, grid, move, now, looks, first, count)
        looks = looks[: len(looks) // 2]


def _between_bounds(
    rule: Rule, line: Line, grid: Grid, move: Move, last: _Block, max_n: int
) -> _Block | None:
    """The next looks, at fewer points, if bounds enclose the paths and move as they did."""
    spare = len(NEAR) // 2 * isinstance(grid.law, Normal)
    if last.room < spare:
        return None
    now, low, high = int(last.looks[-1]), int(last.low[-1]), int(last.high[-1])
    most = (
        np.clip(_CACHED_CELLS // last.shares.shape[2], TILE_LOOKS, _MOST_LOOKS)
        // TILE_LOOKS
        * TILE_LOOKS
    )
    looks = _looks(rule, now, min(2 * len(last.looks), most), max_n)
    if len(looks) < TILE_LOOKS:
        return None
    wander = max(np.ptp(last.low), np.ptp(last.high)) * len(looks) / len(last.looks)
    reach = last.margin + spare + int(1.25 * wander) + 3
    count = high - low + 2 * reach
    if count * len(looks) > _MOST_CELLS:
        return None
    block = _Block.of(line, grid, move, now, looks, last.first + low - reach, count)
    return block if block.room >= spare and block.margin <= reach else None


def _carried(block: _Block, going: Lattice) -> tuple[np.ndarray, Lattice]:
    """The mass that arrives at each look and point, and what goes on after the last."""
    kept, margin = block.shares[Decision.CONTINUE], block.margin
    padded = np.zeros((len(kept), kept.shape[1] + 2 * margin))
    arrived, mass, at = padded[:, margin:-margin], going.mass, going.first - block.first
    is_direct = 2 * margin * kept.shape[1] <= MOST_DIRECT_PRODUCTS
    places = block.shifts.tolist(), block.low.tolist(), block.high.tolist()
    for row, keep, step, shift, low, high in zip(padded, kept, block.steps, *places, strict=True):
        # A look takes microseconds, so this spares every call that it can.
        mass = (
            np.correlate(mass, step.mass[::-1], "full") if is_direct else convolve(mass, step.mass)
        )
        start = at + shift
        end = start + len(mass)
        row[start + margin : end + margin] = mass
        at, end = start if start > low else low, end if end < high else high
        if at >= end:
            return arrived, Lattice(block.first, np.zeros(1))
        mass = row[at + margin : end + margin] * keep[at:end]
    return arrived, Lattice(block.first + at, mass).trimmed()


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
        limits = statistics_at(line, n.astype(float), np.zeros(len(n)), 0.0, 1)[1]
        is_alike = (limits == limits[:, :1]).all(0) & (limits[0] != 0) & (n < rule.horizon)
        count = (int(np.append(is_alike, False).argmin()) - 1) // leap.looks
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

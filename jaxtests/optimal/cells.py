"""The line cut into cells, which makes a problem about laws a finite one.

Each cell has its exact probability under every law. Only cells that the test's boundary may cross
are cut further, so the work does not depend on how wide the laws are.
"""

from typing import NamedTuple

import numpy as np

from jaxtests.optimal.laws import MOST_SUMMED, Law
from jaxtests.support.errors import InputError, listing

_MOST_CELLS = 2**18
_LARGEST = 1e300
# Distances from the median in interquartile ranges: even at first, then growing by a quarter.
_STEPS = np.sinh(np.arange(1, 200) / 4.5)
_SHARES = 8.0 ** -np.arange(1, 60)


class Cells(NamedTuple):
    """The intervals `(left, right]`, in order. The last law is the alternative."""

    laws: list[Law]
    left: np.ndarray
    right: np.ndarray
    #: By law and cell.
    mass: np.ndarray
    #: By law, point and cell: the log-density at three points, of which the first ranks the cell.
    probes: np.ndarray

    @property
    def discrete(self) -> bool:
        return self.laws[0].discrete

    @property
    def divisible(self) -> np.ndarray:
        if self.discrete:
            return self.right - self.left > 1
        return np.nextafter(self.left, np.inf) < self.right

    def split(self, chosen: np.ndarray, pieces: int) -> "Cells":
        """Cut each chosen cell into `pieces`: equal ones, or growing ones if it has no end."""
        left, right = self.left[chosen, None], self.right[chosen, None]
        steps = np.arange(1, pieces)
        outward = np.where(
            left == -np.inf, _beyond(right, -(2.0**steps)), _beyond(left, 2.0**steps)
        )
        inner = np.where(np.isinf(right - left), outward, left + (right - left) * (steps / pieces))
        inner = _usable(self.laws, inner).clip(left, right)
        edges = np.sort(np.hstack([left, inner, right]))
        is_real = edges[:, :-1] < edges[:, 1:]
        if np.any(is_real.sum(1) < 2) or len(self.left) + is_real.sum() > _MOST_CELLS:
            raise InputError(
                "the test's boundary cannot be located: the laws are too wide, or their likelihood "
                f"ratio too irregular (a law with only a pmf is summed over {MOST_SUMMED:,} "
                "outcomes). Group the outcomes, and pass vectors of probabilities."
            )
        new = _measure(self.laws, edges[:, :-1][is_real], edges[:, 1:][is_real])
        joined = [
            np.concatenate([old[..., ~chosen], added], axis=-1)
            for old, added in zip(self[1:], new[1:], strict=True)
        ]
        order = np.argsort(joined[0], kind="stable")
        return _checked(Cells(self.laws, *(array[..., order] for array in joined)))

    def log_ratios(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's log ratio against a weighted sum of the nulls, and the range it may span."""
        used = np.flatnonzero(weights)
        mixed = np.logaddexp.reduce(self.probes[used] + np.log(weights[used, None, None]), axis=0)
        points, null = self.probes[-1] - mixed, weights @ self.mass[:-1]
        average = np.log(self.mass[-1]) - np.log(null)
        low, high = np.fmin.reduce(points), np.fmax.reduce(points)
        # An average outside the points' range betrays a peak or a dip between them.
        is_odd = (np.abs(average - average.clip(low, high)) > 1e-4) & (self.mass[-1] + null > 1e-6)
        is_odd &= (np.minimum(self.mass[-1], null) > 1e-9) | np.isinf(points).all(0)
        low, high = np.where(is_odd, [np.fmin(low, average), np.fmax(high, average)], [low, high])
        # A smooth ratio can overshoot its three points, but by less than their spread.
        spread = np.nan_to_num(high - low, posinf=0.0)
        is_lost = np.isnan(points[0]) | ((points[0] == np.inf) & (null > 0))
        return np.where(is_lost, average, points[0]), low - spread, high + spread


def partition(laws: list[Law], negligible: float, heaviest: float, most_seeds: int) -> Cells:
    """Cells of probability `heaviest` at most, out to where the tails are `negligible`."""
    seeds = np.unique(np.concatenate([_seeds(law, negligible) for law in laws]))
    atoms = np.concatenate([law.atoms for law in laws])
    inner = np.concatenate([seeds[:: -(-len(seeds) // most_seeds)], seeds[-1:], atoms - 1, atoms])
    ends = np.array([(law.low - law.discrete, law.high) for law in laws]).ravel()
    inner = np.append(inner, ends[np.isfinite(ends)]).clip(ends.min(), ends.max())
    edges = np.unique(np.append(_usable(laws, inner), [ends.min(), ends.max()]))
    cells = _checked(_measure(laws, edges[:-1], edges[1:]))
    while (heavy := (cells.mass.max(0) > heaviest) & cells.divisible).any():
        cells = cells.split(heavy, 4)
    return cells


def _checked(cells: Cells) -> Cells:
    totals = cells.mass.sum(1)
    if not np.all(np.abs(totals - 1) < 1e-6):
        raise InputError(
            f"the laws' cdf and sf give total probabilities of {listing(totals.round(7))}, so one "
            "is unreliable. If the law is your own, check that its density totals 1, and give it "
            "_cdf and _sf methods; or pass the probabilities of narrow bins as vectors."
        )
    return cells


def _seeds(law: Law, negligible: float) -> np.ndarray:
    """Points that spread out from the median, and crowd towards each end of the support."""
    first, median, third = law.quartiles
    steps = max(third - first, law.discrete, np.spacing(abs(median))) * _STEPS
    runs = [(median, -steps), (median, steps)]
    runs += [(end, (median - end) * _SHARES) for end in (law.low, law.high) if np.isfinite(end)]
    points = _usable([law], np.concatenate([start + offsets for start, offsets in runs]))
    log_density, seeds = law.log_density(points), [law.quartiles]
    for _, offsets in runs:
        # The density times the distance is about the probability that lies further on.
        counts = np.log(np.abs(offsets)) + log_density[: len(offsets)] > np.log(negligible)
        seeds.append(points[: min(np.flatnonzero(counts).max(initial=-1) + 2, len(offsets))])
        points, log_density = points[len(offsets) :], log_density[len(offsets) :]
    return np.concatenate(seeds)


def _usable(laws: list[Law], points: np.ndarray) -> np.ndarray:
    reach = min(2.0**52 if laws[0].discrete else _LARGEST, *(law.reach for law in laws))
    return (np.floor(points) if laws[0].discrete else points).clip(-reach, reach)


def _beyond(edge: np.ndarray, factor: np.ndarray | float) -> np.ndarray:
    return edge + (np.abs(edge) + 1) * factor


def _measure(laws: list[Law], left: np.ndarray, right: np.ndarray) -> Cells:
    if laws[0].discrete:
        first, middle, last = left + 1, np.ceil((left + right) / 2), right
    else:
        first, middle, last = (
            np.nextafter(left, right),
            (left + right) / 2,
            np.nextafter(right, left),
        )
    points = np.select(
        [left == -np.inf, right == np.inf],
        [
            np.stack([last, _beyond(last, -1), _beyond(last, -1024)]),
            np.stack([first, _beyond(first, 1), _beyond(first, 1024)]),
        ],
        np.stack([middle, first, last]),
    )
    distinct, back = np.unique(points.ravel(), return_inverse=True)
    probes = np.stack([law.log_density(distinct)[back].reshape(points.shape) for law in laws])
    return Cells(laws, left, right, np.stack([law.mass(left, right) for law in laws]), probes)

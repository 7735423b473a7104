"""Many looks at once, where each does the same to the law of a sum: powers of one matrix."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxtests.base.rule import Decision
from jaxtests.sequential.laws import Lattice

_MOST_POINTS = 3000
_MOST_LOOKS = 512
# A look taken by itself costs about as much as this many multiplications in a matrix product.
_LOOK_COST = 10**6
# Products of smaller numbers underflow, which is slow.
_TINY = 1e-100


def pays(points: int, looks: int) -> bool:
    """Whether so many looks, one by one, have cost as much as the first few powers would."""
    return points <= _MOST_POINTS and looks * _LOOK_COST >= points**3


class Leap(NamedTuple):
    """Some looks in a row. Both matrices have a row for each point at which mass starts."""

    looks: int
    moves: np.ndarray
    #: For each look in turn, a column for each of its fates.
    fates: np.ndarray

    def taken(self, mass: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The mass after `count` leaps, and a row of fates for each look in them."""
        starts = np.empty((count, len(mass)))
        for start in starts:
            start[:], mass = mass, mass @ self.moves
        return mass, (starts @ self.fates).reshape(count * self.looks, -1)

    def twice(self) -> "Leap":
        moves, later = (_flushed(self.moves @ part) for part in (self.moves, self.fates))
        return Leap(2 * self.looks, moves, np.hstack([self.fates, later]))


class Look(NamedTuple):
    """One step and one look, for the points from `first` at which a path can go on."""

    first: int
    once: Leap

    @staticmethod
    def of(first: int, fates: np.ndarray, step: Lattice) -> "Look | None":
        """`fates` has a column for each point from `first`. None unless bounds enclose the sum."""
        from scipy import linalg

        going = np.flatnonzero(fates[Decision.CONTINUE])
        margin = max(-step.first, step.first + len(step.mass))
        if not len(going) or going[0] < margin or going[-1] + margin >= fates.shape[1]:
            return None
        low, size = int(going[0]), int(going[-1] - going[0]) + 1
        if size > _MOST_POINTS:
            return None
        spread = np.zeros(2 * margin + 1)
        spread[margin + step.first :][: len(step.mass)] = step.mass
        arrivals = linalg.convolution_matrix(spread, size).T
        fates = fates[:, low - margin : low + size + margin]
        moves = (arrivals * fates[Decision.CONTINUE])[:, margin:-margin].copy()
        return Look(first + low, Leap(1, moves, arrivals @ fates.T))

    def placed(self, going: Lattice) -> np.ndarray:
        mass = np.zeros(len(self.once.moves))
        mass[going.first - self.first :][: len(going.mass)] = going.mass
        return mass

    def leaps(self) -> Iterator[Leap]:
        """Ever longer ones, each computed when it is asked for."""
        leap = self.once
        while True:
            yield leap
            leap = leap.twice() if leap.looks < _MOST_LOOKS else leap


def _flushed(matrix: np.ndarray) -> np.ndarray:
    matrix[abs(matrix) < _TINY] = 0.0
    return matrix

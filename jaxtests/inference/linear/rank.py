"""Which columns of a design are aliased, and an orthogonal basis for the rest.

X'WX alone cannot tell a column that earlier ones nearly explain from one that they explain
exactly. So what is left of such a column is computed row by row, and measured in a further pass.
"""

from typing import NamedTuple

import numpy as np

from jaxtests.base.linalg import invert
from jaxtests.base.matrix import Matrix

#: A column is aliased when earlier ones explain all but this share of its length, as in R's glm.
ALIASED = 1e-11
#: Results lose about as many digits as the smallest pivot has zeros.
ACCURATE_PIVOT = 1e-5

_MOST_ROUNDS = 12


class Basis(NamedTuple):
    """The coefficients are `matrix @ phi`, where `phi` multiplies the columns to work with."""

    #: None where the columns that are not aliased will do as they are.
    matrix: np.ndarray | None
    aliased: np.ndarray
    #: For each aliased column, coefficients that give every row a predictor of 0.
    null_space: np.ndarray
    #: How much larger than each working column the numbers were that it was computed from.
    inflation: np.ndarray

    @staticmethod
    def plain(width: int) -> "Basis":
        return Basis(None, np.zeros(width, bool), np.zeros((width, 0)), np.ones(width))

    def columns(self, design: Matrix) -> Matrix:
        if self.matrix is None:
            return design.pick(np.flatnonzero(~self.aliased))
        return design.times(self.matrix)

    def push(self, phi: np.ndarray) -> np.ndarray:
        """From the working columns' coefficients, along the first axis, to the design's."""
        if self.matrix is not None:
            return self.matrix @ phi
        theta = np.zeros((len(self.aliased), *phi.shape[1:]))
        theta[~self.aliased] = phi
        return theta


def smallest_pivot(gram: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(invert(gram, np.ones(len(gram), bool)).pivots.min())


def find_basis(design: Matrix, weights: np.ndarray, inflation: np.ndarray | float = 1.0) -> Basis:
    """Gram-Schmidt in the columns' order, so the first k working columns span the first k kept."""
    raw = gram = design.gram(weights)
    if smallest_pivot(raw) > ACCURATE_PIVOT:
        return Basis.plain(design.width)
    lengths, transform = np.sqrt(raw.diagonal()) * inflation, np.eye(design.width)
    for _ in range(_MOST_ROUNDS):
        step, aliased, unsettled = _sweep(gram, (ALIASED * lengths @ abs(transform)) ** 2)
        transform = transform @ step
        if not unsettled.any():
            break
        gram = design.times(transform).gram(weights)
    aliased |= unsettled
    null_space, kept = transform[:, aliased], transform[:, ~aliased]
    # What is left of a column that takes no part is rounding error.
    sizes = abs(null_space) * lengths[:, None]
    null_space[(sizes < 10 * ALIASED * sizes.max(0, initial=0))] = 0.0
    if smallest_pivot(raw[np.ix_(~aliased, ~aliased)]) > ACCURATE_PIVOT:
        return Basis(None, aliased, null_space, np.ones(kept.shape[1]))
    return Basis(kept, aliased, null_space, lengths @ abs(kept))


def _sweep(gram: np.ndarray, floors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's residual on the settled ones before it, normalised if it is settled too."""
    width = len(gram)
    residuals, settled = np.eye(width), np.zeros((width, width))
    aliased, unsettled = np.zeros((2, width), bool)
    for k in range(width):
        shares = settled[:k, :k] @ gram[k, :k]
        left = gram[k, k] - shares @ shares
        residuals[k, :k] = -shares @ settled[:k, :k]
        if max(left, 1e-7 * gram[k, k]) <= floors[k]:
            aliased[k] = True
        elif left < 1e-7 * gram[k, k]:
            unsettled[k] = True
        else:
            settled[k] = residuals[k] = residuals[k] / np.sqrt(left)
    return residuals.T, aliased, unsettled

"""Many rows' Mahalanobis distances from every class at once, with less arithmetic.

Each class's whitening is made triangular. A band of rows from all the triangles then needs only
some of the columns, and is one matrix product.
"""

import itertools
from typing import NamedTuple

import numpy as np

_BAND_ROWS = 16
# Measuring from a shared centre this many standard deviations away costs three digits.
_FARTHEST = 1e3


class Bands(NamedTuple):
    centre: np.ndarray
    #: Each is (classes, its rows, the columns from its first on). A last column takes off the mean.
    parts: list[np.ndarray]

    @staticmethod
    def of(means: np.ndarray, roots: list[np.ndarray]) -> "Bands | None":
        """None if some class is too far from the rest to share a centre with them."""
        centre, width = means.mean(0), means.shape[1]
        uppers = np.asarray(np.linalg.qr(np.array(roots).mT, mode="r"))
        gaps = (centre - means)[:, :, None]
        if not (abs(uppers) @ abs(gaps)).max() <= _FARTHEST:
            return None
        whole = np.concatenate([uppers, uppers @ gaps], axis=2)
        edges = [0, *range(width % _BAND_ROWS + _BAND_ROWS, width, _BAND_ROWS), width]
        return Bands(centre, [whole[:, a:b, a:].copy() for a, b in itertools.pairwise(edges)])

    def squared_distances(self, block: np.ndarray) -> np.ndarray:
        """As (classes, rows)."""
        rows = np.empty_like(block, shape=(len(block), block.shape[1] + 1))
        np.subtract(block, self.centre, out=rows[:, :-1])
        rows[:, -1] = 1.0
        squares = np.zeros((len(self.parts[0]), len(block)))
        # Fresh memory for each band would cost more in page faults than its product does.
        room = np.empty(self.parts[0][:, :, 0].size * len(block))
        for part in self.parts:
            classes, height, width = part.shape
            flat = room[: classes * height * len(block)].reshape(classes * height, -1)
            np.matmul(part.reshape(-1, width), rows[:, -width:].T, out=flat)
            whitened = flat.reshape(classes, height, -1)
            squares += np.einsum("kji,kji->ki", whitened, whitened)
        return squares

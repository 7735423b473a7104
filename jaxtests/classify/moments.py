"""Each class's mean, and the scatter around it, from one pass over the rows."""

from typing import Any, NamedTuple

import numpy as np

from jaxtests.classify.features import Features, Groups, block_rows
from jaxtests.decision.arguments import numeric_array
from jaxtests.support.errors import InputError

#: In all covariance matrices together: 800 MB.
MOST_COVARIANCES = 10**8
# Smaller squares have lost digits to underflow.
_SMALLEST_SQUARE = 1e-290


class Moments(NamedTuple):
    counts: np.ndarray
    means: np.ndarray
    #: Sums of products of deviations: one entry if pooled, else one for each class. An entry is a
    #: matrix, or only its diagonal.
    scatter: np.ndarray

    @property
    def df(self) -> np.ndarray:
        """What each entry of `scatter` is divided by for an unbiased covariance."""
        each = self.counts - 1
        return each if len(self.scatter) > 1 else each.sum(keepdims=True)

    @property
    def squares(self) -> np.ndarray:
        """Each column's sum of squares within all the classes."""
        return diagonals(self.scatter).sum(0)

    def pick(self, columns: slice | np.ndarray) -> "Moments":
        return Moments(self.counts, self.means[:, columns], submatrices(self.scatter, columns))

    def covariances(self, shrinkage: float) -> np.ndarray:
        """Unbiased covariances, moved towards the pooled variances with no correlations."""
        shrunk = (self.scatter.T * ((1 - shrinkage) / self.df)).T
        diagonals(shrunk)[...] += shrinkage * self.squares / self.df.sum()
        return shrunk

    def best_shrinkage(self) -> float:
        """The shrinkage of least estimated squared error, in units of the pooled variances.

        It is the entries' sampling variance under normality, (s_ij^2 + s_ii s_jj) / df, over their
        squared distance from the target. Classes count by their df.
        """
        pooled, noise, distance = self.squares / self.df.sum(), 0.0, 0.0
        varies = pooled > 0
        scale = np.sqrt(pooled[varies])
        for scatter, df in zip(self.pick(varies).scatter, self.df, strict=True):
            unit = scatter / df / scale / (scale[:, None] if scatter.ndim == 2 else scale)
            own = diagonals(unit[None])[0]
            if unit.ndim == 2:
                products = (unit**2).sum() - own @ own
                noise += products + own.sum() ** 2 - own @ own
                distance += df * products
            if len(self.df) > 1:
                noise += 2 * own @ own
                distance += df * (own - 1) @ (own - 1)
        return float(noise / distance) if noise < distance else 1.0


def diagonals(stack: np.ndarray) -> np.ndarray:
    """A writable view of the diagonals in a stack of matrices, or of diagonals."""
    return np.einsum("kjj->kj", stack) if stack.ndim == 3 else stack


def submatrices(stack: np.ndarray, columns: slice | np.ndarray) -> np.ndarray:
    return stack[:, columns][:, :, columns] if stack.ndim == 3 else stack[:, columns]


class _Sums(dict[int, np.ndarray]):
    """Column sums for only the classes that some rows hold."""

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self | {code: self.get(code, 0) + sums for code, sums in other.items()})


def measure(features: Features, groups: Groups, *, pooled: bool, diagonal: bool) -> Moments:
    width, parts = features.width, [groups] if pooled else map(groups.only, range(len(groups)))
    if not diagonal and (1 if pooled else len(groups)) * width**2 > MOST_COVARIANCES:
        raise InputError(
            f"covariance matrices for {width:,} columns would pass the limit of "
            f"{MOST_COVARIANCES:,} entries. Pass diagonal=True, or use fewer columns."
        )
    # Deviations from one of a class's own rows keep their digits however far from 0 the data lie,
    # and are exactly 0 in a constant column.
    origins = features.read(groups.order[groups.edges[:-1]], slice(None))

    def products(rows: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", rows, rows) if diagonal else np.dot(rows.T, rows)

    def work(code: int, rows: np.ndarray) -> tuple:
        block = features.read(rows, slice(None))
        block -= origins[code]
        return _Sums({code: np.ones(len(rows)) @ block}), products(block)

    size = block_rows(width) if diagonal else max(block_rows(width, products=True), width)
    sums, scatter = np.zeros_like(origins), []
    with np.errstate(all="ignore"):
        for part in parts:
            pieces, total = part.total(work, size, 1 if diagonal else width)
            for code, piece in pieces.items():
                sums[code] += piece
            present = part.counts > 0
            total -= products(sums[present] / np.sqrt(part.counts[present, None]))
            scatter.append(total)
        moments = Moments(groups.counts, origins + sums / groups.counts[:, None], np.array(scatter))
    squares = moments.squares
    if not np.isfinite(squares).all() or (sums.any(0) & (squares < _SMALLEST_SQUARE)).any():
        raise features.refuse_extremes()
    return moments


def read_known_moments(
    means: Any, covariance: Any, *, pooled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Means as (classes, columns), and a stack of covariance matrices."""
    means = numeric_array(means, "means").astype(np.float64)
    given = numeric_array(covariance, "covariance").astype(np.float64)
    if means.ndim == 1:
        means, given = means[:, None], given[..., None, None] if given.ndim < 2 else given
    if means.ndim != 2 or len(means) < 2 or not means.size or not np.isfinite(means).all():
        raise InputError("means must have a row of finite numbers for each of two or more classes.")
    shape = (len(means),) * (not pooled) + (means.shape[1],) * 2
    if given.shape != shape:
        raise InputError(f"covariance must have the shape {shape}; got {given.shape}.")
    stack = given[None] if pooled else given
    with np.errstate(all="ignore"):
        scale = np.sqrt(diagonals(stack))
        unit = stack / scale[:, None] / scale[:, :, None]
    if not np.allclose(unit, unit.mT, atol=1e-6) or np.linalg.eigvalsh(unit).min() <= 0:
        raise InputError("covariance must be finite, symmetric and positive definite.")
    return means, (stack + stack.mT) / 2

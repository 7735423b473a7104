"""Each row's likelihoods under the fit that leaves it out, from the fit to all rows.

Without a row that lies d from its class's mean, that mean is `lift` d from the row, where lift is
n / (n - 1), and the scatter loses `lift` d d'. Sherman and Morrison's formula gives the rest.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from jaxtests.base.engine import sum_over_blocks
from jaxtests.classify.features import Features, Groups, block_rows
from jaxtests.classify.moments import Moments, diagonals
from jaxtests.classify.normals import Normals

# Subtracting a row that holds all but this share of some variance would lose too many digits.
_LEAST_LEFT = 1e-5
_SERIES_TOLERANCE, _MANY_TERMS = 1e-13, 44

#: Minus twice the log-likelihoods, and the least share of a variance that each row leaves behind.
Update = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class HeldOut:
    normals: Normals
    #: Of the columns that `normals` uses.
    moments: Moments
    shrinkage: float

    def log_likelihoods(self, features: Features, groups: Groups, codes: np.ndarray) -> np.ndarray:
        """As (classes, rows). A row on which some variance depends almost alone gets NaN."""
        if not (self.normals.is_pooled or self.normals.is_diagonal or self.shrinkage):
            return self._separate(features, codes)
        normals, result = self.normals, np.empty((len(groups), len(features)))
        update, size = self._plan()

        def work(code: int, rows: np.ndarray) -> tuple:
            deviations = features.read(rows, normals.columns)
            deviations -= normals.means[code]
            deviances, left = update(code, deviations)
            deviances[:, ~(left > _LEAST_LEFT)] = np.nan
            for whole, part in zip(result, deviances / -2, strict=True):
                whole[rows] = part
            return ()

        groups.total(work, size, 1 if normals.is_diagonal else features.width)
        return result

    def _plan(self) -> tuple[Callable[[int, np.ndarray], Update], int]:
        """The update for this kind of covariance, and how many rows to give it at once."""
        classes, width = self.normals.means.shape
        if self.normals.is_diagonal:
            update = self._pooled_diagonal if self.normals.is_pooled else self._separate_afresh
            return update, block_rows(max(2 * width, classes))
        if self.normals.is_pooled and self.shrinkage:
            return self._pooled_shrunk, max(block_rows(width, products=True) // classes, 1)
        if self.shrinkage:
            return self._separate_afresh, block_rows(width**2)
        return self._pooled, block_rows(max(width, classes), products=True)

    @functools.cached_property
    def _lifts(self) -> np.ndarray:
        return self.moments.counts / (self.moments.counts - 1)

    @functools.cached_property
    def _squares(self) -> np.ndarray:
        return self.moments.squares

    def _pooled(self, code: int, deviations: np.ndarray) -> Update:
        whitened = self.normals.shapes[0].whiten(deviations)
        gaps = self.normals.whitened_means[code] - self.normals.whitened_means
        own, along = np.einsum("ij,ij->i", whitened, whitened), gaps @ whitened.T
        return self._less_rank_one(code, own + 2 * along + (gaps**2).sum(1)[:, None], own + along)

    def _pooled_shrunk(self, code: int, deviations: np.ndarray) -> Update:
        """The target's variances fall too, by a diagonal E: (A - E)^-1 is a series in A^-1 E."""
        fall = self._lifts[code] * deviations**2
        # The terms fall as fast as powers of a row's largest share of a column's variance. The
        # more columns there are, the more terms it takes to cost as much as a refit.
        slowest = _SERIES_TOLERANCE ** (1 / max(_MANY_TERMS, deviations.shape[1] / 4))
        is_slow = (fall > slowest * self._squares).any(1)
        fall *= np.where(is_slow, 0.0, self.shrinkage / self.moments.df[0])[:, None]
        offsets = deviations + (self.normals.means[code] - self.normals.means)[:, None]
        term, squares, products = offsets, np.zeros(offsets.shape[:2]), 0.0
        while True:
            term = (term.reshape(-1, term.shape[-1]) @ self._precision).reshape(term.shape)
            squares += (gain := np.einsum("kij,kij->ki", term, offsets))
            products += np.einsum("kij,ij->ki", term, deviations)
            if not (gain > _SERIES_TOLERANCE * squares).any():
                deviances, left = self._less_rank_one(code, squares, np.asarray(products))
                return deviances, left * ~is_slow
            term *= fall

    @functools.cached_property
    def _precision(self) -> np.ndarray:
        return self.normals.shapes[0].coefficients(self.normals.shapes[0].root)

    def _less_rank_one(self, code: int, squares: np.ndarray, products: np.ndarray) -> Update:
        """From v'Pv and v'Pd, where v runs from each mean to the row and P is the precision."""
        lift, df = self._lifts[code], self.moments.df[0]
        weight = (1 - self.shrinkage) * lift / df
        left = 1 - weight * squares[code]
        deviances = (squares + products**2 * (weight / left)) * ((df - 1) / df)
        deviances[code] *= lift**2
        return deviances, left

    def _pooled_diagonal(self, code: int, deviations: np.ndarray) -> Update:
        lift, df = self._lifts[code], self.moments.df[0]
        gaps, squares = self.normals.means[code] - self.normals.means, deviations**2
        rest = squares * -lift
        rest += self._squares
        left = _least_left(rest, self._squares)
        precisions = np.divide(df - 1, rest, out=rest)
        deviations *= precisions
        own = np.einsum("ij,ij->i", squares, precisions)
        deviances = own + 2 * gaps @ deviations.T + gaps**2 @ precisions.T
        deviances[code] *= lift**2
        return deviances, left

    def _separate(self, features: Features, codes: np.ndarray) -> np.ndarray:
        """Only a row's own class changes. So the rows are read in order, as for a prediction."""
        normals, df, lifts = self.normals, self.moments.df, self._lifts
        classes, width = normals.means.shape
        determinants = np.array([[shape.log_determinant] for shape in normals.shapes])
        rescaling, result = width * np.log(df / (df - 1)), np.empty((classes, len(features)))

        def work(rows: slice) -> tuple:
            squares = normals.squared_distances(features.read(rows, normals.columns))
            code = codes[rows].astype(np.intp)
            own = code * len(code) + np.arange(len(code))
            share = squares.take(own) * (lifts / df)[code]
            left = 1 - share
            squares.put(
                own, ((df - 1) * lifts)[code] * share / left + np.log(left) + rescaling[code]
            )
            squares[:, ~(left > _LEAST_LEFT)] = np.nan
            squares += determinants
            np.multiply(squares, -0.5, out=result[:, rows])
            return ()

        size = block_rows(max(width, classes), products=True)
        sum_over_blocks(work, len(features), size, features.width)
        return result

    def _separate_afresh(self, code: int, deviations: np.ndarray) -> Update:
        """Each row gets its own covariances. With shrinkage all change, through the target."""
        moments, lift, shrinkage = self.moments, self._lifts[code], self.shrinkage
        fall = lift * deviations**2
        # Without shrinkage, the variances of the row's own class must hold up by themselves.
        needed = self._squares if shrinkage else diagonals(moments.scatter)[code]
        left = _least_left(needed - fall, needed)
        target = (self._squares - fall) * (shrinkage / (moments.df.sum() - 1))
        deviances = np.empty((len(moments.counts), len(deviations)))
        for other, (scatter, df) in enumerate(zip(moments.scatter, moments.df, strict=True)):
            offsets = deviations + (moments.means[code] - moments.means[other])
            if other != code and not shrinkage:
                unchanged = self.normals.shapes[other]
                deviances[other] = unchanged.squares(offsets) + unchanged.log_determinant
                continue
            if other == code:
                lost = fall if scatter.ndim == 1 else lift * offsets[:, None] * offsets[:, :, None]
                scatter, df, offsets = scatter - lost, df - 1, lift * offsets
            shape = (len(offsets), *moments.scatter.shape[1:])
            covariances = np.multiply(scatter, (1 - shrinkage) / df, out=np.empty(shape))
            diagonals(covariances)[...] += target
            deviances[other] = _deviances(offsets, covariances, left > _LEAST_LEFT)
        return deviances, left


def _least_left(rest: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Each row's least share of `whole`; or, much faster, a bound for all if that is enough."""
    bound = (rest.min(0) / whole).min()
    return np.full(len(rest), bound) if bound > _LEAST_LEFT else (rest / whole).min(1)


def _deviances(offsets: np.ndarray, covariances: np.ndarray, is_sound: np.ndarray) -> np.ndarray:
    """v'S^-1 v + log det S for each row, which has its own v and S."""
    if covariances.ndim == 2:
        return (offsets**2 / covariances + np.log(covariances)).sum(1)
    covariances[~is_sound] = np.eye(offsets.shape[1])
    lower, whitened = np.linalg.cholesky(covariances), np.empty_like(offsets)
    for j, row in enumerate(lower.transpose(1, 0, 2)):
        explained = np.einsum("ik,ik->i", row[:, :j], whitened[:, :j])
        whitened[:, j] = (offsets[:, j] - explained) / row[:, j]
    return (whitened**2 + 2 * np.log(diagonals(lower))).sum(1)

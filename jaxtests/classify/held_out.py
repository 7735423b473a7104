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
from jaxtests.classify.normals import Normals, factor

# Subtracting a row that holds all but this share of some variance would lose too many digits.
_LEAST_LEFT = 1e-5
_SERIES_TOLERANCE, _MANY_TERMS = 1e-13, 44
_DETERMINANT_TOLERANCE = 1e-11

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
            update = self._pooled_diagonal if self.normals.is_pooled else self._separate_diagonal
            return update, block_rows(max(4 * width, classes))
        if self.normals.is_pooled and self.shrinkage:
            return self._pooled_shrunk, max(block_rows(2 * width, products=True) // classes, 1)
        if self.shrinkage:
            return self._separate_shrunk, block_rows(4 * width, products=True)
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
        fall, shares = self._target_fall(code, deviations, self.moments.df[0])
        gaps = self.normals.means[code] - self.normals.means
        pulls, gap_pulls = deviations @ self._precision, gaps @ self._precision
        along = gap_pulls @ deviations.T
        products = _dots(pulls, deviations) + along
        squares = products + along + _dots(gap_pulls, gaps)[:, None]
        pulls = pulls + gap_pulls[:, None]
        _add_series(squares, products, self._precision, pulls, fall, shares.max(), code)
        deviances, left = self._less_rank_one(code, squares, products)
        return deviances, left * (shares > 0)

    def _target_fall(
        self, code: int, deviations: np.ndarray, df: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """What each row takes from the target's variances, and its largest share of one.

        The series falls as fast as that share's powers. The more columns there are, the more
        terms it takes to cost as much as a refit; for a row that needs more, both are 0.
        """
        fall = np.square(deviations)
        shares = (fall / self._squares).max(1) * self._lifts[code] + 1e-300
        slowest = _SERIES_TOLERANCE ** (1 / max(_MANY_TERMS, deviations.shape[1] / 4))
        shares[shares > slowest] = 0.0
        fall *= ((shares > 0) * (self._lifts[code] * self.shrinkage / df))[:, None]
        return fall, shares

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

    def _separate_diagonal(self, code: int, deviations: np.ndarray) -> Update:
        if self.shrinkage:
            return self._separate_afresh(code, deviations)
        normals, lift, df = self.normals, self._lifts[code], self.moments.df[code]
        deviances = np.array([[shape.log_determinant] for shape in normals.shapes]).repeat(
            len(deviations), 1
        )
        for other in np.delete(np.arange(len(deviances)), code):
            offsets = deviations + (normals.means[code] - normals.means[other])
            deviances[other] += np.square(offsets, offsets) @ normals.shapes[other].root ** 2
        shares = np.square(deviations, deviations)
        shares *= lift / self.moments.scatter[code]
        rest, ones = 1 - shares, np.ones(deviations.shape[1])
        left = np.full(len(rest), least) if (least := rest.min()) > _LEAST_LEFT else rest.min(1)
        deviances[code] += np.divide(shares, rest, shares) @ ones * ((df - 1) * lift)
        deviances[code] += np.log(rest, rest) @ ones + len(ones) * np.log(df / (df - 1))
        return deviances, left

    def _separate_shrunk(self, code: int, deviations: np.ndarray) -> Update:
        """By series, for the rows that barely move the target. Among many, that is nearly all."""
        moments, lift = self.moments, self._lifts[code]
        fall, shares = self._target_fall(code, deviations, moments.df.sum() - 1)
        deviances, is_rough = np.empty((len(moments.counts), len(fall))), shares == 0
        for other, mean in enumerate(moments.means):
            precision, squared, determinant = self._unmoved[other == code][other]
            offsets = deviations + (moments.means[code] - mean)
            pulls = offsets @ precision
            squares = _dots(pulls, offsets)[None]
            _add_series(squares, None, precision, pulls[None], fall, shares.max())
            # The log-determinant falls by the traces of the powers of PE, over their orders.
            second = _dots(fall @ squared, fall)
            is_rough |= second * np.minimum(shares, second**0.5) > _DETERMINANT_TOLERANCE
            deviances[other] = determinant - fall @ precision.diagonal() - second / 2
            if other == code:
                left = 1 - squares[0] * ((1 - self.shrinkage) * lift / (moments.df[code] - 1))
                deviances[other] += lift**2 * squares[0] / left + np.log(left)
            else:
                deviances[other] += squares[0]
        rough = np.flatnonzero(is_rough | ~(left > _LEAST_LEFT) | np.isnan(deviances).any(0))
        for first in range(0, len(rough), size := block_rows(deviations.shape[1] ** 2)):
            rows = rough[first : first + size]
            deviances[:, rows], left[rows] = self._separate_afresh(code, deviations[rows])
        return deviances, left

    @functools.cached_property
    def _unmoved(self) -> list[list[tuple[np.ndarray, np.ndarray, float]]]:
        """Each class's precision, its entries squared, and its log-determinant, with the df that
        are left without a row of another class; then, without one of its own."""
        moments, shrinkage = self.moments, self.shrinkage
        target = np.diag(self._squares * (shrinkage / (moments.df.sum() - 1)))

        def parts(scatter: np.ndarray, df: float) -> tuple[np.ndarray, np.ndarray, float]:
            shape, is_free = factor(scatter * ((1 - shrinkage) / df) + target)
            precision = shape.coefficients(shape.root)
            return precision, precision**2, shape.log_determinant if is_free.all() else np.nan

        return [list(map(parts, moments.scatter, moments.df - lost)) for lost in (0, 1)]

    def _separate_afresh(self, code: int, deviations: np.ndarray) -> Update:
        """Each row gets its own covariances. With shrinkage all change, through the target."""
        moments, lift, shrinkage = self.moments, self._lifts[code], self.shrinkage
        fall = lift * deviations**2
        left = _least_left(self._squares - fall, self._squares)
        target = (self._squares - fall) * (shrinkage / (moments.df.sum() - 1))
        deviances = np.empty((len(moments.counts), len(deviations)))
        for other, (scatter, df) in enumerate(zip(moments.scatter, moments.df, strict=True)):
            offsets = deviations + (moments.means[code] - moments.means[other])
            if other == code:
                lost = fall if scatter.ndim == 1 else lift * offsets[:, None] * offsets[:, :, None]
                scatter, df, offsets = scatter - lost, df - 1, lift * offsets
            shape = (len(offsets), *moments.scatter.shape[1:])
            covariances = np.multiply(scatter, (1 - shrinkage) / df, out=np.empty(shape))
            diagonals(covariances)[...] += target
            deviances[other] = _deviances(offsets, covariances, left > _LEAST_LEFT)
        return deviances, left


def _dots(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.einsum("...j,...j->...", some, others)


def _add_series(
    squares: np.ndarray,
    products: np.ndarray | None,
    precision: np.ndarray,
    pulls: np.ndarray,
    fall: np.ndarray,
    ratio: float,
    own: int = 0,
) -> None:
    """Move v'Pv and v'P v[own], in place, to the precision without a diagonal E, each row's `fall`.

    That precision is a series in PE, whose terms fall by `ratio` or faster. `pulls` holds Pv, for
    several v. By symmetry, each product with P gives two more terms.
    """

    def add(weighted: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        squares[...] += (gain := _dots(weighted, pulls))
        if products is not None:
            products[...] += _dots(weighted, pulls[own])
        return gain

    while (add(weighted := pulls * fall, pulls) * ratio > _SERIES_TOLERANCE * squares).any():
        pulls = (weighted.reshape(-1, len(precision)) @ precision).reshape(pulls.shape)
        add(weighted, pulls)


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

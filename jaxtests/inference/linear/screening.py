"""Upper bounds on score statistics U'V^-1 U, so that only contenders need the exact test.

They are computed in float32, and allow for its rounding. V is a weighted residual sum of squares,
so leaving rows out can only shrink it: V from an eighth of the rows gives a looser, cheaper bound.
"""

import numpy as np

from jaxtests.base.blocks import block_gram, block_product, block_sum, weighted_rows
from jaxtests.base.linalg import invert
from jaxtests.base.matrix import Matrix
from jaxtests.inference.linear.estimate import Estimate
from jaxtests.inference.linear.scores import Moments, assemble, spans_of

_FEWEST_ROWS, _FEWEST_COLUMNS, _FEWEST_NUMBERS = 2**11, 48, 48 * 2**14
_MOST_BYTES = 2**32
# Far above the error of a blocked float32 dot product, relative to the lengths of its vectors.
_ROUNDING = 1e-4
# Sums of squares outside this range may have overflowed or lost terms to underflow.
_SAFE_SQUARES = (1e-20, 1e30)


class Screen:
    """Candidates whose columns come in groups of `widths`.

    In a group that is marked in `dummies`, a row has at most one 1 and otherwise zeros.
    """

    def __init__(self, candidates: Matrix, widths: np.ndarray, dummies: np.ndarray) -> None:
        self._widths, self._dummies = widths, dummies
        self._is_single = ((widths == 1) & ~dummies).repeat(widths)
        self._rough = rough = np.empty((candidates.width, candidates.count), np.float32)
        self._squares = np.empty((self._is_single.sum(), candidates.count), np.float32)

        def fill(rows: slice) -> tuple:
            block = candidates.read(rows, rough[:, rows], rounded=True)
            for square, column in zip(self._squares, np.flatnonzero(self._is_single), strict=True):
                np.square(block[column], square[rows])
            return (np.vecdot(block, block).astype(np.float64),)

        self._lengths = np.sqrt(candidates.over_rows(fill)[0])

    @staticmethod
    def pays_for(candidates: Matrix) -> bool:
        is_large = candidates.count >= _FEWEST_ROWS and candidates.width >= _FEWEST_COLUMNS
        is_large &= candidates.count * candidates.width >= _FEWEST_NUMBERS
        fits = 4 * candidates.count * candidates.width <= _MOST_BYTES
        return is_large and fits and not candidates.is_sparse

    @np.errstate(all="ignore")
    def bounds(self, fit: Estimate, wanted: np.ndarray, looseness: int = 1) -> np.ndarray:
        """For each `wanted` group, a bound on its statistic at unit dispersion; or infinity.

        V comes from one row in `looseness`, so the bound is about that many times the statistic.
        """
        # Copying out a few columns is cheaper than reading them all.
        is_few = self._widths[wanted].sum() < self._widths.sum() / 3
        read = wanted if is_few else np.ones_like(wanted)
        widths, scores = self._widths[read], fit.score_terms.score
        moments, information = self._moments(fit, read, wanted[read], looseness)
        # Rounding moves an entry of U by under `slack`, and one of V by under a product of `reach`.
        lengths, length = self._lengths[read.repeat(self._widths)], np.sqrt(np.square(scores).sum())
        reach = np.sqrt(moments.squares) + moments.lengths @ abs(moments.regression)
        slack, lost = _ROUNDING * length * lengths, _ROUNDING * reach**2
        is_safe = _in_range(moments.squares) & _in_range(lengths**2)
        is_safe &= _in_range(np.append(moments.lengths[moments.lengths > 0], length) ** 2).all()
        roots = (abs(moments.score) + slack) / np.sqrt(moments.variance - lost)
        roots = np.where(is_safe, roots, np.inf)[widths.cumsum() - 1]
        explained = information @ moments.regression
        for group, span in spans_of(widths, wanted[read]).items():
            block = moments.blocks.get(group)
            if block is None:
                block = (
                    np.diag(moments.squares[span])
                    - explained[:, span].T @ moments.regression[:, span]
                )
            least = block - np.diag(widths[group] * lost[span])
            inverse, pivots = invert(least, np.ones(len(least), bool))
            root = np.sqrt(moments.score[span] @ inverse @ moments.score[span])
            is_sound = pivots.min() > 0 and is_safe[span].all()
            roots[group] = root + slack[span] @ np.sqrt(inverse.diagonal()) if is_sound else np.inf
        bounds = np.full(len(wanted), np.inf)
        bounds[read] = np.nan_to_num(roots**2, nan=np.inf, posinf=np.inf)
        return bounds

    def _moments(
        self, fit: Estimate, read: np.ndarray, wanted: np.ndarray, looseness: int
    ) -> tuple[Moments, np.ndarray]:
        """The moments of the groups in `read`, and the X'WX behind them."""
        (_, scores, weights), is_read = fit.score_terms, read.repeat(self._widths)
        columns, squared = (
            slice(None) if m.all() else m for m in (is_read, is_read[self._is_single])
        )
        spans = spans_of(self._widths[read], wanted & ~self._dummies[read])

        def sums(rows: slice) -> tuple:
            part = slice(rows.start, rows.start + -(-(rows.stop - rows.start) // looseness))
            x, z, weight = (
                fit.matrix.block(part),
                self._rough[columns, part],
                weights[part].astype(np.float32),
            )
            cross = block_product(weighted_rows(x, weights[part], scores[part], np.float32), z)
            squares = np.zeros(len(z)) + (
                block_sum(z, weight) if self._dummies[read].any() else 0.0
            )
            squares[self._is_single[columns]] = block_sum(self._squares[squared, part], weight)
            own: np.ndarray | float = 0.0
            if looseness > 1:
                cross[-1] = block_sum(self._rough[columns, rows], scores[rows].astype(np.float32))
                own = block_gram(x, weights[part])
            grams = (block_gram(z[span], weight) for span in spans.values())
            return own, cross.astype(np.float64), squares, *grams

        own, cross, squares, *grams = Matrix((self._rough,), len(scores)).over_rows(sums)
        information = own if looseness > 1 else fit.score_sums[1]
        # At the maximum X'r is 0, to far less than the allowance for rounding.
        return assemble(
            np.zeros(len(information)), information, cross, squares, spans, grams
        ), information


def _in_range(squares: np.ndarray) -> np.ndarray:
    return (squares > _SAFE_SQUARES[0]) & (squares < _SAFE_SQUARES[1])

"""Upper bounds on score statistics, from float32, so that only contenders need the exact test."""

import numpy as np

from jaxtests.base.blocks import block_gram, block_product, block_sum
from jaxtests.base.linalg import invert
from jaxtests.base.matrix import Matrix
from jaxtests.inference.linear.estimate import Estimate
from jaxtests.inference.linear.rows import Expected
from jaxtests.inference.linear.scores import Groups, moments_of

_FEWEST_ROWS, _FEWEST_COLUMNS = 2**14, 48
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
        self._singles = (widths.cumsum() - 1)[(widths == 1) & ~dummies]
        self._rough = rough = np.empty((candidates.width, candidates.count), np.float32)
        self._squares = np.empty((len(self._singles), candidates.count), np.float32)

        def fill(rows: slice) -> tuple:
            candidates.read(rows, rough[:, rows], rounded=True)
            for square, column in zip(self._squares, self._singles, strict=True):
                np.square(rough[column, rows], square[rows])
            return ()

        candidates.over_rows(fill)

    @staticmethod
    def pays_for(candidates: Matrix) -> bool:
        is_large = candidates.count >= _FEWEST_ROWS and candidates.width >= _FEWEST_COLUMNS
        return (
            is_large
            and not candidates.is_sparse
            and 4 * candidates.count * candidates.width <= _MOST_BYTES
        )

    @np.errstate(all="ignore")
    def bounds(self, fit: Estimate, wanted: np.ndarray) -> np.ndarray:
        """For each `wanted` group, a bound on its statistic at unit dispersion; or infinity."""
        groups, (_, scores, weights) = (
            Groups(self._widths, wanted & ~self._dummies),
            fit.score_terms,
        )
        pearsons: dict[int, float] = {}

        def products(weighted: np.ndarray, rows: slice) -> tuple:
            pearsons[rows.start] = Expected(None, scores[rows], weights[rows]).pearson.sum()
            z, weight = self._rough[:, rows], weights[rows].astype(np.float32)
            squares = np.zeros(len(z)) + (block_sum(z, weight) if self._dummies.any() else 0.0)
            squares[self._singles] = block_sum(self._squares[:, rows], weight)
            grams = (block_gram(z[span], weight) for span in groups.spans.values())
            return block_product(weighted, z).astype(np.float64), squares, *grams

        moments = moments_of(fit, Matrix((self._rough,), len(scores)), groups, products, np.float32)
        # Rounding moves an entry of U by under `slack`, and one of V by under a product of `reach`.
        reach = np.sqrt(moments.squares) + moments.lengths @ abs(moments.regression)
        pearson = sum(pearsons.values())
        slack, lost = _ROUNDING * reach * np.sqrt(pearson), _ROUNDING * reach**2
        low, high = _SAFE_SQUARES
        sizes = np.append(moments.lengths**2, pearson)
        is_safe = (
            (moments.squares > low)
            & (moments.squares < high)
            & np.all((sizes > low) & (sizes < high))
        )
        roots = (abs(moments.score) + slack) / np.sqrt(moments.variance - lost)
        roots = np.where(is_safe, roots, np.inf)[self._widths.cumsum() - 1]
        explained = fit.score_sums[1] @ moments.regression
        for group, span in Groups(self._widths, wanted).spans.items():
            block = moments.blocks.get(group)
            if block is None:
                block = (
                    np.diag(moments.squares[span])
                    - explained[:, span].T @ moments.regression[:, span]
                )
            least = block - np.diag(self._widths[group] * lost[span])
            inverse, pivots = invert(least, np.ones(len(least), bool))
            root = np.sqrt(moments.score[span] @ inverse @ moments.score[span])
            is_sound = pivots.min() > 0 and is_safe[span].all()
            roots[group] = root + slack[span] @ np.sqrt(inverse.diagonal()) if is_sound else np.inf
        return np.nan_to_num(roots**2, nan=np.inf, posinf=np.inf)

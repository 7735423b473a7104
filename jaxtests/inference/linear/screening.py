"""Upper bounds on score statistics, so that only the contenders need the exact test.

V is a weighted residual sum of squares, so leaving rows out can only shrink it. U from every row
and V from an eighth of them therefore bound U'V^-1 U, at a fraction of its cost. U is summed in
float32, and the bound allows for that.
"""

import numpy as np

from jaxtests.base.linalg import invert
from jaxtests.base.matrix import Matrix, block_sum, spaced_rows
from jaxtests.inference.linear.estimate import Estimate
from jaxtests.inference.linear.rank import ACCURATE_PIVOT
from jaxtests.inference.linear.scores import moments_of

#: V comes from one row in this many, so a bound is about this many times its statistic.
LOOSENESS = 8

_FEWEST_ROWS, _FEWEST_COLUMNS = 2**14, 48
_MOST_BYTES = 2**31
# Far above the error of a float32 dot product, relative to the lengths of its vectors.
_ROUNDING = 2e-5


class Screen:
    """Candidates whose columns come in groups of `widths`."""

    def __init__(self, candidates: Matrix, widths: np.ndarray) -> None:
        self._widths, self._rows = widths, spaced_rows(candidates.count, LOOSENESS)
        self._sample = candidates.on(self._rows).stored()
        self._rough = np.empty((candidates.width, candidates.count), np.float32)

        def fill(rows: slice) -> tuple:
            block = candidates.read(rows, self._rough[:, rows], rounded=True)
            return (np.vecdot(block, block).astype(np.float64),)

        # A column whose squares underflow gets a length that is too large, never too small.
        self._lengths = np.sqrt(candidates.over_rows(fill)[0] + 1e-37 * candidates.count)

    @staticmethod
    def pays_for(candidates: Matrix) -> bool:
        is_large = candidates.count >= _FEWEST_ROWS and candidates.width >= _FEWEST_COLUMNS
        return is_large and 4 * candidates.count * candidates.width <= _MOST_BYTES

    @np.errstate(all="ignore")
    def bounds(self, fit: Estimate, wanted: np.ndarray) -> np.ndarray:
        """For each `wanted` group, a bound on its statistic at unit dispersion; infinite if none."""
        (_, score, weight), widths = fit.score_terms, self._widths
        length = np.sqrt(np.einsum("i,i", score, score))
        unit = (score / length).astype(np.float32)
        (products,) = Matrix((self._rough,), len(unit)).over_rows(
            lambda rows: (block_sum(self._rough[:, rows], unit[rows]).astype(np.float64),)
        )
        rows = self._rows
        sample = moments_of(
            fit.matrix.on(rows), score[rows], weight[rows], self._sample, widths, wanted
        )
        products, errors = length * products, length * _ROUNDING * self._lengths
        ends = widths.cumsum()
        is_accurate = sample.variance > ACCURATE_PIVOT * sample.squares
        roots = np.where(is_accurate, (abs(products) + errors) / np.sqrt(sample.variance), np.inf)
        roots = roots[ends - 1]
        for group, block in sample.blocks.items():
            span = slice(ends[group] - widths[group], ends[group])
            inverse, pivots = invert(block, np.ones(len(block), bool))
            root = np.sqrt(products[span] @ inverse @ products[span])
            is_sound = np.all(pivots * block.diagonal() > ACCURATE_PIVOT * sample.squares[span])
            roots[group] = root + errors[span] @ np.sqrt(inverse.diagonal()) if is_sound else np.inf
        return np.nan_to_num(roots**2, nan=np.inf, posinf=np.inf)

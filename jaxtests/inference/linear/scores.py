"""Score tests for adding columns to a fit, adjusted for the columns already in it.

For columns Z beside X, with row scores r and expected weights W, the statistic is U'V^-1 U, where
U = Z'r and V = Z'WZ - Z'WX (X'WX)^-1 X'WZ. One pass over the rows serves every candidate.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxtests.base.blocks import block_gram, block_product, block_squares, block_sum, weighted_rows
from jaxtests.base.linalg import invert
from jaxtests.base.matrix import Computed, Index, Matrix
from jaxtests.inference.linear.estimate import Estimate, inverse_of, meat
from jaxtests.inference.linear.rank import ACCURATE_PIVOT, ALIASED, find_basis

_WIDE = 256


class Scores(NamedTuple):
    """`statistic`, at unit dispersion, and `df` have an entry for each group of columns."""

    statistic: np.ndarray
    df: np.ndarray
    #: Each column's first Newton step, should its group enter; 0 where that is not known.
    step: np.ndarray
    moments: "Moments"


class Moments(NamedTuple):
    """U and V, less what X explains. `blocks` holds V for each group of several columns."""

    score: np.ndarray
    variance: np.ndarray
    blocks: dict[int, np.ndarray]
    #: Each column's regression on the fit's working columns.
    regression: np.ndarray
    #: The weighted squared lengths of Z's columns, and the lengths of X's.
    squares: np.ndarray
    lengths: np.ndarray


@np.errstate(all="ignore")
def score_tests(
    fit: Estimate,
    candidates: Matrix,
    widths: Sequence[int] | np.ndarray,
    wanted: np.ndarray | None = None,
) -> Scores:
    """Test each `wanted` group of `candidates`, whose columns come in runs of `widths`."""
    widths = np.asarray(widths, int)
    wanted = np.ones(len(widths), bool) if wanted is None else wanted
    first = _moments(fit, candidates, widths, wanted)
    statistic, df, step, unsure = _statistics(first, widths, wanted & (widths > 0))
    if not unsure.any():
        return Scores(statistic, df, step, first)

    # X explains nearly all of these, so V cancelled. Their residuals are formed row by row.
    columns = np.flatnonzero(unsure.repeat(widths))
    chosen, regression = candidates.pick(columns), first.regression[:, columns]

    def fill(out: np.ndarray, rows: Index) -> None:
        np.subtract(chosen.read(rows), regression.T @ fit.matrix.read(rows), out)

    residuals = Matrix((Computed(len(columns), fill),), candidates.count)
    everything = np.ones(np.count_nonzero(unsure), bool)
    second = _moments(fit, residuals, widths[unsure], everything)
    sizes = np.sqrt(first.squares[columns]) + (first.lengths * fit.basis.inflation) @ abs(
        regression
    )
    aliased = second.variance <= (ALIASED * sizes) ** 2
    groups = np.flatnonzero(unsure)
    statistic[groups], df[groups], _, tangled = _statistics(
        second, widths[unsure], everything, aliased
    )
    ends = widths.cumsum()
    for group in groups[tangled]:
        own = candidates.pick(range(ends[group] - widths[group], ends[group]))
        statistic[group], df[group] = _orthogonalised(fit, own)
    return Scores(statistic, df, step, first)


def _moments(fit: Estimate, candidates: Matrix, widths: np.ndarray, wanted: np.ndarray) -> Moments:
    spans, (_, scores, weights) = spans_of(widths, wanted), fit.score_terms
    has_singles = np.any(wanted & (widths == 1))

    def sums(rows: slice) -> tuple:
        z, weight = candidates.block(rows), weights[rows]
        x = fit.matrix.block(rows)
        if candidates.width < fit.matrix.width:
            cross = np.vstack([block_product(x, z * weight), block_sum(z, scores[rows])])
        else:
            cross = block_product(weighted_rows(x, weight, scores[rows]), z)
        squares = block_squares(z, weight) if has_singles else np.zeros(candidates.width)
        return cross, squares, *(block_gram(z[span], weight) for span in spans.values())

    is_wide = fit.matrix.width > _WIDE and not fit.matrix.is_sparse
    cross, squares, *grams = (fit.matrix if is_wide else candidates).over_rows(sums, wide=is_wide)
    return assemble(*fit.score_sums, cross, squares, spans, grams)


def assemble(
    gradient: np.ndarray,
    information: np.ndarray,
    cross: np.ndarray,
    squares: np.ndarray,
    spans: dict[int, slice],
    grams: Sequence[np.ndarray],
) -> Moments:
    """From X'r, X'WX, [WX r]'Z, the diagonal of Z'WZ, and its block for each of `spans`."""
    regression, blocks = inverse_of(information) @ cross[:-1], {}
    for (group, span), gram in zip(spans.items(), grams, strict=True):
        squares[span] = gram.diagonal()
        blocks[group] = gram - cross[:-1, span].T @ regression[:, span]
    variance = squares - (cross[:-1] * regression).sum(0)
    score = cross[-1] - gradient @ regression
    return Moments(score, variance, blocks, regression, squares, np.sqrt(information.diagonal()))


def spans_of(widths: np.ndarray, wanted: np.ndarray) -> dict[int, slice]:
    """The columns of each `wanted` group that has several, among runs of `widths`."""
    ends, several = widths.cumsum(), np.flatnonzero(wanted & (widths > 1)).tolist()
    return {group: slice(ends[group] - widths[group], ends[group]) for group in several}


def _statistics(
    moments: Moments, widths: np.ndarray, wanted: np.ndarray, aliased: np.ndarray | None = None
) -> tuple[np.ndarray, ...]:
    """Each group's statistic and df, each column's step, and the groups whose V is inaccurate."""
    live = wanted.repeat(widths) & (moments.squares > 0 if aliased is None else ~aliased)
    accurate = live & (moments.variance > ACCURATE_PIVOT * moments.squares)
    step = np.divide(moments.score, moments.variance, np.zeros(len(live)), where=accurate)
    owner, ends = np.arange(len(widths)).repeat(widths), widths.cumsum()
    unsure = np.bincount(owner, live & ~accurate, len(widths)) > 0
    for group, block in moments.blocks.items():
        span = slice(ends[group] - widths[group], ends[group])
        inverse, pivots = invert(block, accurate[span])
        left = pivots * moments.variance[span]
        unsure[group] |= np.any(accurate[span] & (left <= ACCURATE_PIVOT * moments.squares[span]))
        step[span] = 0.0 if unsure[group] else inverse @ moments.score[span]
    df = np.bincount(owner, live, len(widths)).astype(int)
    statistic = np.where(df > 0, np.bincount(owner, step * moments.score, len(widths)), np.nan)
    return statistic, df, step, unsure


def _orthogonalised(fit: Estimate, columns: Matrix) -> tuple[float, int]:
    """The test of columns that nearly depend on one another, from an orthogonal basis for them."""
    both, width = fit.matrix.beside(columns), fit.matrix.width
    inflation = np.append(fit.basis.inflation, np.ones(columns.width))
    basis = find_basis(both, fit.terms.weight, inflation)
    df = np.count_nonzero(~basis.aliased[width:])
    if df == 0:
        return np.nan, 0
    working = basis.columns(both)
    added = working.pick(range(working.width - df, working.width))
    moments = _moments(fit, added, np.array([df]), np.ones(1, bool))
    inverse = inverse_of(moments.blocks.get(0, moments.variance[None]))
    return float(moments.score @ inverse @ moments.score), int(df)


def robust_score(fit: Estimate, candidates: Matrix, extras: Mapping[str, np.ndarray]) -> float:
    """The joint score test of some columns, with the sandwich's variance (Boos, 1992)."""
    _, score, weight = fit.terms
    both = fit.matrix.beside(candidates)
    basis = find_basis(both, weight)
    both = basis.columns(both)
    tested = np.flatnonzero(~basis.aliased) >= fit.matrix.width
    (total,) = both.total(lambda block, rows: (block_sum(block, score[rows]),))
    bread = inverse_of(both.gram(weight))[tested]
    step = bread @ total
    precision = invert(bread @ meat(both, score, extras) @ bread.T, np.ones(len(step), bool))
    return float(step @ precision.matrix @ step) if precision.definite else np.nan

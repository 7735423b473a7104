"""Profile-likelihood intervals and curves for the coefficients of a GLM."""

import dataclasses

import numpy as np

from jaxtests.inference.curves import Profile, curve_values
from jaxtests.inference.ends import End, cutoff, find_ends, report
from jaxtests.inference.linear.profiles import profile_ends
from jaxtests.regression.analysis import Analysis
from jaxtests.regression.equations import Equation
from jaxtests.support.errors import FitError


def coefficient_intervals(
    analysis: Analysis, equation: Equation, columns: np.ndarray, level: float, alternative: str
) -> np.ndarray:
    """A row of the low and the high end for each of these columns."""
    cut, sides = cutoff(level, alternative, analysis.reference_df)
    limits = np.where(equation.aliased[columns, None], np.nan, [-np.inf, np.inf])
    places = np.array([(i, s) for i in np.flatnonzero(~equation.aliased[columns]) for s in sides])
    if not len(places) or np.isnan(analysis.dispersion):
        return limits * np.nan
    wanted, found = columns[places[:, 0]], np.full(len(places), np.nan)
    if analysis.study.settings.dispersion != "mle":
        found = profile_ends(
            analysis.estimate, wanted, places[:, 1], cut**2 * analysis.dispersion / 2
        )
    left = np.flatnonzero(np.isnan(found))
    ends = [
        End(equation.estimates[j], _scale(analysis, equation, j), side, side * np.inf)
        for j, side in zip(wanted[left], places[left, 1], strict=True)
    ]

    def roots(which: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.sqrt(list(map(_statistic, [analysis] * len(which), wanted[left][which], values)))

    found[left] = find_ends(ends, roots, cut)
    report([equation.names[j] for j in wanted[left]], ends, found[left])
    limits[places[:, 0], (places[:, 1] + 1) // 2] = found
    return limits


def curve(
    analysis: Analysis, equation: Equation, column: int, given: object, level: float
) -> Profile:
    def interval(level: float) -> np.ndarray:
        return coefficient_intervals(analysis, equation, np.array([column]), level, "two-sided")[0]

    estimate, (low, high) = equation.estimates[column], interval(level)
    scale = _scale(analysis, equation, column)
    values = curve_values(given, lambda: interval(1 - (1 - level) / 12), estimate, scale)
    statistic = np.array([_statistic(analysis, column, value) for value in values])
    cut, se = equation.reach(level) ** 2, equation.errors[column]
    return Profile(equation.names[column], values, statistic, estimate, se, level, cut, (low, high))


def _column(analysis: Analysis, column: int) -> np.ndarray:
    matrix = analysis.study.matrix
    return matrix.pick([column]).read(slice(0, matrix.count))[0]


def _scale(analysis: Analysis, equation: Equation, column: int) -> float:
    se = equation.errors[column]
    return float(se if se > 0 else 1 / abs(_column(analysis, column)).max())


def _statistic(analysis: Analysis, column: int, value: float) -> float:
    """The scaled LR statistic for one value: the column is dropped, and joins the offset."""
    study, aliased = analysis.study, analysis.estimate.aliased
    shift = value * _column(analysis, column)
    offset = shift if study.response.offset is None else shift + study.response.offset
    moved = dataclasses.replace(study, response=study.response.replace(offset=offset))
    try:
        if study.settings.firth:
            kept = np.flatnonzero(~aliased)
            moved = dataclasses.replace(moved, matrix=study.matrix.pick(kept))
            return (
                Analysis(moved, analysis.estimate).lr_of(np.flatnonzero(kept == column)).statistic
            )
        dropped = np.union1d(np.flatnonzero(aliased), [column])
        theta = analysis.estimate.phi
        if analysis.estimate.basis.matrix is None and not aliased.any():
            theta = theta - value * (np.arange(len(theta)) == column)
        smaller = Analysis(moved, dataclasses.replace(analysis.estimate, phi=theta)).without(
            dropped
        )
    except FitError:
        return np.nan
    return analysis.scaled_gain(smaller)

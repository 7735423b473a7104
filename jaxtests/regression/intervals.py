"""Profile-likelihood intervals and curves for the coefficients of a GLM."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from jaxtests.inference.curves import Profile, curve_values
from jaxtests.inference.ends import End, cutoff, find_ends, report
from jaxtests.inference.linear.firth import penalised_profile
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

    profile = functools.cache(functools.partial(_profile, analysis))

    def roots(which: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.sqrt([profile(j)(v) for j, v in zip(wanted[left][which], values, strict=True)])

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
    statistic = np.array(list(map(_profile(analysis, column), values)))
    cut, se = equation.reach(level) ** 2, equation.errors[column]
    return Profile(equation.names[column], values, statistic, estimate, se, level, cut, (low, high))


def _column(analysis: Analysis, column: int) -> np.ndarray:
    matrix = analysis.study.matrix
    return matrix.pick([column]).read(slice(0, matrix.count))[0]


def _scale(analysis: Analysis, equation: Equation, column: int) -> float:
    se = equation.errors[column]
    return float(se if se > 0 else 1 / abs(_column(analysis, column)).max())


def _profile(analysis: Analysis, column: int) -> Callable[[float], float]:
    """A function from a coefficient's value to its scaled LR statistic; NaN if the refit fails."""
    study, estimate = analysis.study, analysis.estimate
    values, dropped = (
        _column(analysis, column),
        np.union1d(np.flatnonzero(estimate.aliased), [column]),
    )
    penalised = penalised_profile(estimate, column) if study.settings.firth else None

    def statistic(value: float) -> float:
        if penalised is not None:
            return penalised(value) / analysis.dispersion
        # The column joins the offset, and its coefficient is then tested at 0.
        offset = value * values + (0 if study.response.offset is None else study.response.offset)
        moved = dataclasses.replace(study, response=study.response.replace(offset=offset))
        phi = estimate.phi
        if estimate.basis.matrix is None and not estimate.aliased.any():
            phi = phi - value * (np.arange(len(phi)) == column)
        shifted = Analysis(moved, dataclasses.replace(estimate, phi=phi))
        return analysis.scaled_gain(shifted.without(dropped))

    def or_nan(value: float) -> float:
        try:
            return statistic(value)
        except FitError:
            return np.nan

    return or_nan

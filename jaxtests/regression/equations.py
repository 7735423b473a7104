"""A fitted equation: all that is needed to score new rows, and nothing of the data."""

import dataclasses
import functools
import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.matrix import Matrix
from jaxtests.base.tails import t_critical
from jaxtests.inference.linear.separation import limits
from jaxtests.models.responses import GlmFamily
from jaxtests.regression.analysis import Analysis
from jaxtests.regression.formulas import terms as building
from jaxtests.regression.formulas.frames import Frame
from jaxtests.regression.formulas.terms import Found, Term
from jaxtests.regression.responses import numbers_of, per_row
from jaxtests.regression.study import Study, Target
from jaxtests.support.errors import InputError, JaxtestsWarning, listing, probability


class NewRows(NamedTuple):
    """New data as a design. `rows` are the complete ones, which `matrix` and `offset` hold."""

    frame: Frame
    found: Found
    rows: np.ndarray
    matrix: Matrix
    offset: np.ndarray

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for every row of the frame; NaN where a row is incomplete."""
        whole = np.full(self.frame.count, np.nan)
        whole[self.rows] = values
        return whole


@dataclasses.dataclass(frozen=True, eq=False)
class Equation:
    family: GlmFamily
    target: Target
    terms: tuple[Term, ...]
    #: Finite coefficients that give the fitted means: 0 where aliased, very large where infinite.
    theta: np.ndarray
    #: As reported: NaN where aliased; under separation, infinite, or NaN if the sign is open.
    estimates: np.ndarray
    #: The covariance is `root @ root.T`.
    root: np.ndarray
    aliased: np.ndarray
    #: Changes of the coefficients that no row felt, and those that only separated rows felt.
    null_space: np.ndarray
    free: np.ndarray
    dispersion: float
    #: The df of t; infinite for the normal.
    reference_df: float

    @staticmethod
    def of(analysis: Analysis) -> "Equation":
        study, estimate, asymptote = analysis.study, analysis.estimate, analysis.estimate.asymptote
        estimates, free = (
            np.where(estimate.aliased, np.nan, estimate.theta),
            estimate.null_space[:, :0],
        )
        if asymptote is not None:
            free = asymptote.free
            estimates += limits(study.matrix, study.response, asymptote.rows, free, asymptote.step)
        return Equation(
            study.settings.family,
            study.target,
            study.terms,
            estimate.theta,
            estimates,
            analysis.root,
            estimate.aliased,
            estimate.null_space,
            free,
            analysis.dispersion,
            analysis.reference_df,
        )

    @functools.cached_property
    def names(self) -> list[str]:
        return list(itertools.chain.from_iterable(term.columns for term in self.terms))

    @property
    def infinite(self) -> np.ndarray:
        return np.asarray(self.free.any(1))

    @functools.cached_property
    def errors(self) -> np.ndarray:
        return np.where(self.aliased | self.infinite, np.nan, np.sqrt(np.square(self.root).sum(1)))

    def reach(self, level: float) -> float:
        """The half-width of an interval, in standard errors."""
        return t_critical(probability("level", level, 0.95), self.reference_df)

    def read(self, data: Any, offset: Any = None) -> NewRows:
        frame, target = Frame(data), self.target
        if frame.array is not None and frame.array.shape[1] != target.array_width:
            fitted = (
                "a data frame" if target.array_width is None else f"{target.array_width} columns"
            )
            raise InputError(
                f"the new rows have shape {frame.array.shape}, but the fit had {fitted}."
            )
        if target.loose_offset and offset is None:
            raise InputError("the fit's offset was an array, so pass the new rows' as offset=.")
        found = building.evaluate_again(self.terms, frame)
        total = np.zeros(frame.count)
        if offset is not None:
            total += per_row(offset, "offset", frame)
        if offset is None or target.loose_offset:
            for expression in target.offsets:
                expression.require_rowwise()
                total += numbers_of(expression, expression.name, frame)
        missing = building.missing_rows(found.values())
        rows = np.flatnonzero(~np.isnan(total) & (True if missing is None else ~missing))
        matrix = building.build_matrix(
            self.terms, found, frame, None if len(rows) == frame.count else rows
        )
        return NewRows(frame, found, rows, matrix, total[rows])

    def precisions(self, frame: Frame, given: Any) -> np.ndarray | float:
        """The variance weights of new rows."""
        given = self.target.var_weights if given is None else given
        if isinstance(given, str) and given not in frame:
            raise InputError(
                "the fit has variance weights, so a prediction interval needs "
                "those of the rows: pass var_weights=."
            )
        return 1.0 if given is None else per_row(given, "var_weights", frame)

    @staticmethod
    def own_rows(study: Study, offset: Any) -> NewRows:
        if offset is not None:
            raise InputError("offset= is for new rows; pass the data too.")
        own = study.response.offset
        return NewRows(
            study.frame, {}, study.positions, study.matrix, np.zeros(1) if own is None else own
        )

    def predictor(self, matrix: Matrix, *, with_errors: bool) -> tuple[np.ndarray, np.ndarray]:
        """x'beta and its standard error, which is NaN where the data leave x'beta open."""
        linear, errors = np.full((2, matrix.count), np.nan)

        def work(block: np.ndarray, rows: slice) -> tuple:
            linear[rows] = self.theta @ block
            guessed = _felt(self.null_space, block)
            if with_errors:
                spread = np.sqrt(np.square(self.root.T @ block).sum(0))
                errors[rows] = np.where(guessed | _felt(self.free, block), np.nan, spread)
            return (np.count_nonzero(guessed),)

        if matrix.count and (
            count := matrix.total(work, wide=with_errors or self.aliased.sum() > 64)[0]
        ):
            aliased = listing(itertools.compress(self.names, self.aliased), 5)
            warnings.warn(
                f"{count:,} rows have a combination of values that the fit never saw. Their "
                f"predictions take the aliased coefficients ({aliased}) as 0.",
                JaxtestsWarning,
                stacklevel=4,
            )
        return linear, errors


def _felt(directions: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Whether each row's predictor changes along any of `directions`, beyond rounding."""
    if not directions.size:
        return np.zeros(block.shape[1], bool)
    return (abs(directions.T @ block) > 1e-8 * (abs(directions.T) @ abs(block))).any(0)

"""A logistic fit as a table of points."""

import math
import numbers
from typing import Any

import numpy as np

from jaxtests.regression.equations import Equation
from jaxtests.regression.formulas.coding import Factor, weights_of_evidence
from jaxtests.regression.formulas.terms import Term, spans
from jaxtests.regression.summaries import separated_terms
from jaxtests.support.errors import InputError, SeparationError, listing, whole_number
from jaxtests.support.tables import Table, Tabular


class Scorecard(Tabular):
    """A row's score is the base plus its points in each term. Higher means the event is rarer.

    Each factor's points are centred on its average row, so they do not depend on its coding.
    """

    def __init__(
        self, equation: Equation, points: float, odds: float, pdo: float, decimals: int | None
    ) -> None:
        if (
            equation.family.link.name != "logit"
            or equation.target.offsets
            or equation.target.loose_offset
        ):
            raise InputError("a scorecard needs a binomial fit with the logit link and no offset.")
        if equation.infinite.any():
            raise SeparationError(
                f"{listing(separated_terms(equation))} would have infinite points. Merge the bins "
                "that have only one outcome, or fit with firth=True."
            )
        given = (points, odds, pdo)
        if (
            not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in given)
            or min(odds, pdo) <= 0
        ):
            raise InputError(f"points must be a number, and odds and pdo positive; got {given}.")
        self._equation, self._scaling = equation, given
        self._decimals = None if decimals is None else whole_number("decimals", decimals, 0, 15)
        per_log_odds = pdo / math.log(2)
        base = points - per_log_odds * math.log(odds)
        #: The points for a unit of each column that is not a factor's own.
        self._slopes = -per_log_odds * equation.theta
        self._points: dict[Factor, np.ndarray] = {}
        for term, span in zip(equation.terms, spans(equation.terms), strict=True):
            if not term.factors:
                base += self._slopes[span[0]]
            elif _is_plain_factor(term):
                (factor,), by_level = term.factors, self._slopes[span] @ term.codings[0]
                average = np.average(by_level, weights=factor.counts)
                self._points[factor], base = self._rounded(by_level - average), base + average
            else:
                continue
            self._slopes[span] = 0.0
        self.base = float(self._rounded(base))

    def score(self, data: Any) -> np.ndarray:
        """Each row's total; NaN where a value that has no level of its own is missing."""
        new = self._equation.read(data)
        total = np.full(len(new.rows), self.base)
        if self._slopes.any() and len(new.rows):
            total += new.matrix.dot(self._slopes)
        for factor, points in self._points.items():
            total += points[
                factor.values(new.found[factor.expression], new.frame, new.rows)[new.rows]
            ]
        return new.spread(total)

    def table(self) -> Table:
        blank = (np.nan,) * 3
        records: list[tuple] = [("base", "", *blank, self.base)]
        for term, span in zip(self._equation.terms, spans(self._equation.terms), strict=True):
            if _is_plain_factor(term):
                (factor,) = term.factors
                counts, events = np.asarray(factor.counts), np.asarray(factor.events)
                figures = (
                    counts,
                    events / counts,
                    weights_of_evidence(counts, events),
                    self._points[factor],
                )
                name = (
                    factor.expression.columns[0]
                    if len(factor.expression.columns) == 1
                    else term.name
                )
                records += [
                    (name, str(level), *row)
                    for level, *row in zip(factor.levels or (), *figures, strict=True)
                ]
            elif term.factors:
                records += [
                    (name, "per unit", *blank, slope)
                    for name, slope in zip(term.columns, self._slopes[span], strict=True)
                ]
        names = ("term", "level", "count", "event_rate", "woe", "points")
        points, odds, pdo = self._scaling
        title = (
            f"Scorecard: {points:g} points at odds of {odds:g} to 1 against the event, "
            f"{pdo:g} more to double them"
        )
        return Table(title, dict(zip(names, map(list, zip(*records, strict=True)), strict=True)))

    def __repr__(self) -> str:
        return self.table().text(most=None)

    def _rounded(self, points: Any) -> Any:
        return points if self._decimals is None else np.round(points, self._decimals) + 0.0


def _is_plain_factor(term: Term) -> bool:
    return len(term.factors) == 1 and term.factors[0].levels is not None

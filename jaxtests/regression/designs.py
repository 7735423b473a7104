"""`design`: a formula's columns as a labelled `x` for any model."""

from typing import Any

import numpy as np

from jaxtests.base.data import Labelled
from jaxtests.regression.formulas import terms as building
from jaxtests.regression.formulas.coding import Choices, Tally
from jaxtests.regression.formulas.frames import Frame
from jaxtests.regression.formulas.parsing import callers_variables, parse_formula
from jaxtests.regression.formulas.terms import Term
from jaxtests.regression.study import require_fittable
from jaxtests.support.errors import InputError, unknown
from jaxtests.support.tables import Table, Tabular

_MOST_BYTES = 2**34


class Design(Labelled, Tabular):
    """A matrix with a row for each observation. Pass it as `x`, and it labels the coefficients."""

    def __init__(self, terms: list[Term], found: building.Found, frame: Frame) -> None:
        for expression, evaluated in found.items():
            if (missing := building.missing_rows([evaluated])) is not None:
                raise InputError(
                    f"{expression.name} is missing in {frame.place(int(missing.argmax()))}. Drop "
                    "such rows from the frame first, so that y loses them too."
                )
        matrix = building.build_matrix(terms, found, frame, None)
        if 8 * matrix.count * matrix.width > _MOST_BYTES:
            widest = max(terms, key=lambda term: term.width)
            raise InputError(
                f"the design would take more than {_MOST_BYTES >> 30} GB. Its widest term is "
                f"{widest.name}, with {widest.width:,} columns: group its levels, or use jt.glm."
            )
        values = np.empty((matrix.count, matrix.width))

        def fill(rows: slice) -> tuple:
            values[rows] = matrix.read(rows).T
            return ()

        if matrix.count:
            matrix.over_rows(fill)
        super().__init__(values, [name for term in terms for name in term.columns])
        self._terms = terms

    @property
    def terms(self) -> dict[str, list[str]]:
        """Each term's labels."""
        return {term.name: term.columns for term in self._terms}

    def zero(self, *terms: str) -> dict[str, float]:
        """The entries of a null that drops these terms: `null={"beta": x.zero("C(site)")}`."""
        for name in set(terms) - self.terms.keys():
            raise InputError(unknown("term", name, self.terms))
        return {label: 0.0 for name in terms for label in self.terms[name]}

    def transform(self, data: Any) -> "Design":
        """The same columns for new rows."""
        frame = Frame(data)
        return Design(self._terms, building.evaluate_again(self._terms, frame), frame)

    def table(self) -> Table:
        title = f"design: {len(self.values):,} rows, {len(self.labels):,} columns"
        return Table(title, dict(zip(self.labels, self.values.T, strict=True)))


def design(formula: str, data: Any) -> Design:
    """The columns of a one-sided formula, for `jt.fit`, the tests and `power` to take as `x`.

    Each `jt.real` vector that is as long as a row takes the columns' names as its labels.

    >>> import jaxtests as jt
    >>> jt.design("~ arm", {"arm": ["a", "b", "a"]}).labels
    ['Intercept', 'arm[T.b]']
    """
    frame = Frame(data)
    if not isinstance(formula, str) or frame.count == 0:
        raise InputError("design takes a formula such as '~ arm + C(site)', and data with rows.")
    parsed = parse_formula(formula, frame, callers_variables())
    if parsed.response is not None or parsed.offsets:
        raise InputError("design takes no response and no offset; write '~ arm + C(site)'.")
    found = building.evaluate(parsed.terms, frame)
    missing = building.missing_rows(found.values())
    tally = Tally(slice(None) if missing is None else ~missing)
    terms = building.learn_terms(parsed.terms, found, tally, Choices())
    require_fittable(terms)
    return Design(terms, found, frame)

"""The response, weights and offset of each row, checked against the family."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtests.models.responses import GlmFamily
from jaxtests.regression.formulas.expressions import Expression, Numeric, interpret
from jaxtests.regression.formulas.frames import Frame, as_numbers
from jaxtests.regression.formulas.levels import C, Categorical, Level, key_of, positions_of
from jaxtests.support.errors import InputError, listing, unknown


class Outcome(NamedTuple):
    """A number for every row of the frame, NaN where it is missing."""

    name: str
    values: np.ndarray
    #: For a binary response, the level that counts as 1.
    event: Level | None = None


def numbers_of(given: Expression | pd.Series, name: str, frame: Frame) -> np.ndarray:
    """One number for each row, as a copy."""
    if isinstance(given, Expression):
        found = given.evaluate(frame, is_factor=False)
    else:
        found = interpret(name, given, frame, is_factor=False)
    if not isinstance(found, Numeric) or len(found.values) != 1:
        raise InputError(f"{name} must be one number for each row.")
    return found.values[0].astype(np.float64)


def read_extras(
    given: Mapping[str, Any], offsets: Sequence[Expression], frame: Frame
) -> dict[str, np.ndarray]:
    """The trials, weights and offset that were given, with the formula's offsets added in."""
    extras = {name: per_row(value, name, frame) for name, value in given.items()}
    for offset in offsets:
        extras["offset"] = extras.get("offset", 0.0) + numbers_of(offset, offset.name, frame)
    return extras


def per_row(given: Any, role: str, frame: Frame) -> np.ndarray:
    """From a column's name, an array or one number."""
    if isinstance(given, int | float | np.number) and np.isfinite(given):
        return np.full(frame.count, float(given))
    return numbers_of(frame.vector(given, role), role, frame)


def read_outcome(
    given: Expression | pd.Series,
    frame: Frame,
    family: GlmFamily,
    event: Level | None,
    grouped: bool,
) -> Outcome:
    name = given.name if isinstance(given, Expression) else str(given.name or "y")
    if family.name != "binomial" or grouped:
        if event is not None:
            raise InputError("with trials=, the response counts the events; leave event= out.")
        return Outcome(name, numbers_of(given, name, frame))
    if isinstance(given, Expression) and given.is_column:
        given = frame.column(given.name)
    numbers = as_numbers(given) if isinstance(given, pd.Series) else None
    found = given.evaluate(frame) if isinstance(given, Expression) else None
    if isinstance(found, Numeric):
        numbers = numbers_of(given, name, frame)
    # The command line gives the event as text.
    flag = {"0": 0, "false": 0, "1": 1, "true": 1, "none": 1}.get(key_of(event).lower())
    if numbers is not None and flag is not None:
        values = numbers.astype(np.float64)
        if not np.any((values != 0) & (values != 1) & ~np.isnan(values)):
            event = (bool if numbers.dtype == bool else int)(flag)
            return Outcome(name, values if event else 1 - values, event)
    factor = found if isinstance(found, Categorical) else C(given if found is None else numbers)
    return _binary(name, factor, frame, event)


def _binary(name: str, factor: Categorical, frame: Frame, event: Level | None) -> Outcome:
    levels = factor.levels
    if len(levels) > 2:
        rarest = int(np.argmin(np.bincount(factor.codes[factor.codes >= 0])))
        raise InputError(
            f"the binomial response {name} has {len(levels):,} values "
            f"({listing(map(repr, levels), 6)}), "
            f"such as {levels[rarest]!r} in {frame.place(int(np.argmax(factor.codes == rarest)))}. "
            "Recode it to two, pass trials= if it counts events, or choose another family."
        )
    if event is None and all(level in (0, 1) for level in levels):
        return Outcome(name, np.append(levels, np.nan)[factor.codes], 1)
    if event is None:
        raise InputError(
            f"the response {name} has the values {listing(map(repr, levels))}. Say which is the "
            f"event to model, as in event={levels[-1]!r}."
        )
    (position,) = positions_of([event], levels)
    if position < 0:
        raise InputError(f"the response {name} has an {unknown('event', event, levels)}")
    return Outcome(
        name, np.where(factor.codes < 0, np.nan, factor.codes == position), levels[position]
    )


def require_in_range(
    outcome: Outcome, extras: Mapping[str, np.ndarray], family: GlmFamily, frame: Frame
) -> None:
    def require(bad: np.ndarray, values: np.ndarray, name: str, remedy: str) -> None:
        if bad.any():
            rows = np.flatnonzero(bad)
            others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
            raise InputError(
                f"{name} is {values[rows[0]]:g} in {frame.place(rows[0])}{others}. {remedy}"
            )

    for name, values in extras.items():
        if name != "offset":
            require(values < 0, values, name, "It must be 0 or more.")
    y, support = outcome.values, family.distribution.support
    if outcome.event is None and family.name != "gaussian":
        advice = "For a rate, model the count with an offset. " * (family.name == "poisson")
        remedy = f"The {family.name} family takes {support}. {advice}"
        remedy += "Correct the data or choose another family."
        require(~support.contains(y) & ~np.isnan(y), y, outcome.name, remedy)
    if (trials := extras.get("trials")) is not None:
        require(trials % 1 > 0, trials, "trials", "It must be a whole number.")
        require(y > trials, y, outcome.name, "It counts events, so it cannot exceed trials.")

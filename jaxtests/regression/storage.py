"""A fit as versioned JSON. Loading one evaluates only arithmetic and the formula functions."""

import dataclasses
import json
from typing import Any, Literal

import numpy as np
import pydantic

import jaxtests
from jaxtests.models.responses import GlmFamily
from jaxtests.regression.equations import Equation
from jaxtests.regression.formulas.coding import Factor
from jaxtests.regression.formulas.expressions import Expression
from jaxtests.regression.formulas.terms import Term
from jaxtests.regression.study import Target
from jaxtests.regression.summaries import Checks, Measures, Overall
from jaxtests.support.errors import InputError

FORMAT = "jaxtests.glm"
FORMAT_VERSION = 1

_Level = str | bool | int | float
_Rows = list[list[float]]


class _Record(pydantic.BaseModel, extra="forbid", ser_json_inf_nan="strings"):
    pass


class _Expression(_Record):
    name: str
    source: str
    columns: list[str]
    state: dict[int, dict[str, Any]]


class _Factor(_Record):
    expression: _Expression
    suffixes: list[str]
    levels: list[_Level] | None
    coding: _Rows | None
    is_woe: bool
    counts: list[float] | None
    events: list[float] | None


class _Term(_Record):
    factors: list[int]
    full: list[bool]


class _Fit(_Record):
    format: Literal["jaxtests.glm"]
    format_version: Literal[1]
    jaxtests: str
    family: str
    link: str
    response: str
    event: _Level | None
    offsets: list[_Expression]
    loose_offset: bool
    var_weights: str | None
    array_width: int | None
    factors: list[_Factor]
    terms: list[_Term]
    names: list[str]
    estimates: list[float]
    theta: list[float]
    root: _Rows
    aliased: list[bool]
    null_space: _Rows
    free: _Rows
    dispersion: float
    reference_df: float
    notes: list[str]
    measures: Measures
    checks: Checks
    overall: Overall


_ARRAYS = ("theta", "estimates", "root", "aliased", "null_space", "free")


def as_json(
    equation: Equation,
    notes: list[str],
    measures: Measures,
    checks: Checks,
    overall: Overall,
) -> bytes:
    factors = list(dict.fromkeys(factor for term in equation.terms for factor in term.factors))
    numbers, target = {factor: at for at, factor in enumerate(factors)}, equation.target
    record = _Fit.model_validate(
        {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "jaxtests": jaxtests.__version__,
            "family": equation.family.name,
            "link": equation.family.link.name,
            "response": target.name,
            "event": target.event,
            "offsets": [_written(offset) for offset in target.offsets],
            "loose_offset": target.loose_offset,
            "var_weights": target.var_weights,
            "array_width": target.array_width,
            "factors": [
                _plain(_fields(f)) | {"expression": _written(f.expression)} for f in factors
            ],
            "terms": [
                {"factors": [numbers[f] for f in t.factors], "full": t.full} for t in equation.terms
            ],
            "names": equation.names,
            **{name: getattr(equation, name).tolist() for name in _ARRAYS},
            "dispersion": equation.dispersion,
            "reference_df": equation.reference_df,
            "notes": notes,
            "measures": _plain(_fields(measures)),
            "checks": _fields(checks),
            "overall": _fields(overall),
        }
    )
    return record.model_dump_json().encode() + b"\n"


def from_json(text: bytes, path: object) -> tuple[Equation, list[str], Measures, Checks, Overall]:
    try:
        content = json.loads(text)
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ValueError(f"it lacks the mark {FORMAT!r}")
        if content.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {content['format_version']}, and this jaxtests reads "
                f"up to {FORMAT_VERSION}. Upgrade jaxtests."
            )
        record = _Fit.model_validate(content)
        return _equation(record), record.notes, record.measures, record.checks, record.overall
    except InputError:
        raise
    except (ValueError, TypeError, IndexError, SyntaxError, RecursionError) as error:
        detail = " ".join(str(error).splitlines()[:3])[:200]
        raise InputError(
            f"{path} is not a whole saved fit ({detail}). Save the fit again."
        ) from error


def _equation(record: _Fit) -> Equation:
    factors = [
        Factor(
            _read(f.expression),
            tuple(f.suffixes),
            None if f.levels is None else tuple(f.levels),
            None
            if f.coding is None
            else np.reshape(f.coding, (len(f.suffixes), len(f.levels or ()))),
            f.is_woe,
            *(None if values is None else np.array(values) for values in (f.counts, f.events)),
        )
        for f in record.factors
    ]
    offsets = tuple(map(_read, record.offsets))
    equation = Equation(
        GlmFamily.named(record.family, record.link),
        Target(
            record.response,
            record.event,
            offsets,
            record.loose_offset,
            record.var_weights,
            record.array_width,
        ),
        tuple(Term(tuple(factors[at] for at in t.factors), tuple(t.full)) for t in record.terms),
        **{name: np.array(getattr(record, name)) for name in _ARRAYS},
        dispersion=record.dispersion,
        reference_df=record.reference_df,
    )
    if equation.names != record.names or {len(getattr(record, n)) for n in _ARRAYS} != {
        len(record.names)
    }:
        raise ValueError("its coefficients do not match its terms")
    if not np.array_equal(
        equation.theta[np.isfinite(equation.estimates)],
        equation.estimates[np.isfinite(equation.estimates)],
    ):
        raise ValueError("its 'estimates' and 'theta' differ")
    return equation


def _written(expression: Expression) -> dict[str, Any]:
    if part := expression.unsafe_part():
        raise InputError(
            f"the term {expression.name} uses {part}, and a saved fit may hold only arithmetic, "
            "NumPy's elementwise functions and the formula functions. Compute it as a column."
        )
    fields = {name: getattr(expression, name) for name in _Expression.model_fields}
    return _plain(fields)


def _read(record: _Expression) -> Expression:
    def restored(value: Any) -> Any:
        """JSON made the keys of `poly`'s tables text, and a spline's constraints a list."""
        if isinstance(value, dict):
            return {int(key): entry for key, entry in value.items()}
        return np.array(value) if np.ndim(value) == 2 else value

    state = {
        call: {k: restored(v) for k, v in learned.items()} for call, learned in record.state.items()
    }
    expression = Expression(record.name, record.source, tuple(record.columns), {}, state)
    if part := expression.unsafe_part():
        raise ValueError(f"the term {record.name!r} uses {part}, which a saved fit may not")
    return expression


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

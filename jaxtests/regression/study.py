"""From the arguments of `glm` or `stepwise` to terms, a design and a response on complete rows."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxtests.base.matrix import Matrix
from jaxtests.base.problem import MOST_PARAMETERS
from jaxtests.base.runtime import is_tracing, require_float64
from jaxtests.inference.linear.rows import Response
from jaxtests.inference.robustness import cluster_codes
from jaxtests.regression.formulas import terms as building
from jaxtests.regression.formulas.coding import Tally
from jaxtests.regression.formulas.expressions import Expression
from jaxtests.regression.formulas.frames import Frame, as_numbers
from jaxtests.regression.formulas.levels import Level
from jaxtests.regression.formulas.parsing import Formula, parse_formula
from jaxtests.regression.formulas.terms import Term
from jaxtests.regression.options import Errors, GlmOptions, Settings
from jaxtests.regression.responses import Outcome, read_extras, read_outcome, require_in_range
from jaxtests.support.errors import InputError, listing, unknown

_PER_ROW = ("trials", "offset", "freq_weights", "var_weights")


@dataclasses.dataclass(frozen=True)
class Target:
    """What is modelled, and how to find the offset of new rows."""

    name: str
    event: Level | None
    offsets: tuple[Expression, ...]
    #: Whether part of the offset was given as an array, as it must then be for new rows.
    loose_offset: bool
    #: The column of variance weights; empty if they were an array, and None if there were none.
    var_weights: str | None
    #: The number of columns, if the covariates were given as a matrix.
    array_width: int | None


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """A model and its data. Every array has an entry for each row that is used."""

    settings: Settings
    target: Target
    frame: Frame
    #: The positions in the frame of the rows that are used; None for all.
    rows: np.ndarray | None
    terms: tuple[Term, ...]
    matrix: Matrix
    response: Response
    #: Those of "trials", "freq_weights", "var_weights" and "clusters" that were given.
    extras: Mapping[str, np.ndarray]
    #: The positions of the rows in which each term, or other input, is missing.
    missing: Mapping[str, np.ndarray]

    @functools.cached_property
    def spans(self) -> list[np.ndarray]:
        return building.spans(self.terms)

    @functools.cached_property
    def nobs(self) -> float:
        frequencies = self.extras.get("freq_weights")
        total = self.matrix.count if frequencies is None else float(frequencies.sum())
        return int(total) if total % 1 == 0 else total

    @functools.cached_property
    def dropped(self) -> int:
        return len(np.unique(np.concatenate([np.zeros(0, int), *self.missing.values()])))

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.frame.count) if self.rows is None else self.rows

    @functools.cached_property
    def constant(self) -> list[int]:
        """The position of the intercept among the terms, if there is one."""
        own = [at for at, term in enumerate(self.terms) if not term.factors]
        return own or _constant_term(self)

    def tally(self) -> Tally:
        return _tally(self.positions, self.response, self.extras)

    def columns(self, terms: Sequence[int]) -> np.ndarray:
        return np.concatenate([np.zeros(0, int), *(self.spans[at] for at in terms)])

    def with_terms(self, terms: Sequence[int]) -> "Study":
        matrix = self.matrix.pick(self.columns(terms))
        return dataclasses.replace(self, terms=tuple(self.terms[at] for at in terms), matrix=matrix)

    def with_errors(self, errors: Errors, clusters: Any) -> "Study":
        extras = {name: values for name, values in self.extras.items() if name != "clusters"}
        if clusters is not None:
            if not str(errors).startswith("sandwich"):
                raise InputError("clusters go with sandwich errors only.")
            extras["clusters"] = self.clusters(clusters)
        settings = dataclasses.replace(self.settings, errors=errors)
        return dataclasses.replace(self, settings=settings, extras=extras)

    def clusters(self, given: Any) -> np.ndarray:
        """The cluster of each row that is used, from a column's name or from labels."""
        labels = np.asarray(self.frame.column(given) if isinstance(given, str) else given)
        is_whole = labels.shape == (self.frame.count,)
        return cluster_codes(labels[self.positions] if is_whole else labels, self.matrix.count)

    def on(self, kept: np.ndarray) -> "Study":
        """Only the rows at these positions among the present ones."""
        return dataclasses.replace(
            self,
            rows=self.positions[kept],
            matrix=self.matrix.on(kept),
            response=self.response.on(kept),
            extras={name: values[kept] for name, values in self.extras.items()},
        )


def prepare(first: Any, data: Any, options: GlmOptions, scope: Mapping[str, Any]) -> Study:
    """`first` is a formula, or the response when `data` holds only covariates."""
    require_float64()
    if is_tracing():
        raise InputError(
            "glm and stepwise cannot run inside jit, vmap or grad. Use jt.fit with "
            "jt.models.logistic() or a Model of your own there."
        )
    settings, frame = Settings.of(options), Frame(data, "data" if isinstance(first, str) else "x")
    if frame.count == 0:
        raise InputError("the data have no rows.")
    given: dict[str, Any] = {
        name: value for name in _PER_ROW if (value := options.get(name)) is not None
    }
    formula = _formula(
        first, frame, options, scope, [v for v in given.values() if isinstance(v, str)]
    )
    modelled = formula.response or frame.vector(first, "y")
    outcome = read_outcome(
        modelled, frame, settings.family, options.get("event"), "trials" in given
    )
    extras = read_extras(given, formula.offsets, frame)
    require_in_range(outcome, extras, settings.family, frame)

    found = building.evaluate(formula.terms, frame)
    missing = _missing({outcome.name: outcome.values, **extras}, formula, found)
    offset = extras.pop("offset", None)
    weights = functools.reduce(np.multiply, extras.values()) if extras else np.ones(frame.count)
    rows = _usable_rows(weights, missing)
    kept = slice(None) if rows is None else rows
    extras = {name: values[kept] for name, values in extras.items()}
    y = outcome.values[kept] / extras["trials"] if "trials" in extras else outcome.values[kept]
    family = settings.family if outcome.event is None else settings.family.for_binary()
    response = Response(
        family, y, weights[kept], None if offset is None else offset[kept], settings.alpha
    )

    terms = building.learn_terms(
        formula.terms, found, _tally(kept, response, extras), settings.choices
    )
    _check_references(settings, terms)
    matrix, target = (
        building.build_matrix(terms, found, frame, rows),
        _target(outcome, formula, given, frame),
    )
    return Study(settings, target, frame, rows, tuple(terms), matrix, response, extras, missing)


def _formula(
    first: Any, frame: Frame, options: GlmOptions, scope: Mapping[str, Any], reserved: list[str]
) -> Formula:
    if isinstance(first, Formula):
        return first
    if not isinstance(first, str):
        return _every_column(frame, reserved, intercept=options.get("intercept", True))
    if "intercept" in options:
        raise InputError("with a formula, write '0 +' for no intercept instead of intercept=.")
    formula = parse_formula(first, frame, scope, reserved)
    if formula.response is None:
        raise InputError("the formula needs a response, as in 'bad ~ age + C(grade)'.")
    return formula


def _missing(
    numbers: Mapping[str, np.ndarray], formula: Formula, found: building.Found
) -> dict[str, np.ndarray]:
    masks = {name: np.isnan(values) for name, values in numbers.items()}
    for product in formula.terms:
        mask = building.missing_rows(found[expression] for expression in product)
        if mask is not None:
            masks[":".join(expression.name for expression in product)] = mask
    return {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}


def _target(outcome: Outcome, formula: Formula, given: Mapping[str, Any], frame: Frame) -> Target:
    columns = {name: value if isinstance(value, str) else "" for name, value in given.items()}
    offsets = [Expression.of_column(name) for name in [columns.get("offset")] if name]
    return Target(
        outcome.name,
        outcome.event,
        (*formula.offsets, *offsets),
        loose_offset=columns.get("offset") == "",
        var_weights=columns.get("var_weights"),
        array_width=None if frame.array is None else frame.array.shape[1],
    )


def require_fittable(terms: Sequence[Term]) -> None:
    width = sum(term.width for term in terms)
    if width > MOST_PARAMETERS:
        widest = max(terms, key=lambda term: term.width)
        raise InputError(
            f"the model would have {width:,} columns, and at most {MOST_PARAMETERS:,} can be "
            f"fitted. The widest term is {widest.name}, with {widest.width:,}. Leave terms out, or "
            "group levels; score_scan and forward selection can screen any number of columns."
        )
    counts = collections.Counter(itertools.chain.from_iterable(term.columns for term in terms))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"two coefficients would be named {listing(repeated)}; rename a column.")


def _every_column(frame: Frame, reserved: list[str], *, intercept: bool) -> Formula:
    names = [name for name in frame.names if name not in reserved]
    columns = (
        (as_numbers(frame.column(name)) for name in names) if frame.array is None else frame.array.T
    )
    intercept = intercept and not any(map(_is_constant, columns))
    return Formula(None, [()] * intercept + [(Expression.of_column(name),) for name in names], [])


def _is_constant(values: np.ndarray | None) -> bool:
    if values is None or values[0] == 0 or values[0] != values[-1]:
        return False
    return all(np.all(part == values[0]) for part in (values[:64], values))


def _constant_term(study: Study) -> list[int]:
    """A column that the user supplied as the intercept."""
    first = study.matrix.read(slice(0, min(study.matrix.count, 64)))
    for at, span in enumerate(study.spans):
        looks_constant = len(span) == 1 and _is_constant(first[span[0]])
        if looks_constant and _is_constant(study.matrix.pick(span).dot(np.ones(1))):
            return [at]
    return []


def _usable_rows(weights: np.ndarray, missing: Mapping[str, np.ndarray]) -> np.ndarray | None:
    usable = weights > 0
    for rows in missing.values():
        usable[rows] = False
    if not usable.any():
        worst = sorted(missing, key=lambda name: -len(missing[name]))
        counts = listing((f"{name} ({len(missing[name]):,})" for name in worst), 5)
        cause = (
            f"Missing values: {counts}. Leave out or fill in those columns."
            if missing
            else "Every weight is 0."
        )
        raise InputError(f"none of the {len(usable):,} rows can be used. {cause}")
    return None if usable.all() else np.flatnonzero(usable)


def _tally(rows: np.ndarray | slice, response: Response, extras: Mapping[str, np.ndarray]) -> Tally:
    counts = response.weights if extras else None
    is_binomial = response.family.name == "binomial"
    return Tally(
        rows,
        counts,
        (response.y * response.weights if extras else response.y) if is_binomial else None,
    )


def _check_references(settings: Settings, terms: Sequence[Term]) -> None:
    factors = [factor for term in terms for factor in term.factors if factor.levels is not None]
    names = dict.fromkeys(name for f in factors for name in (*f.expression.columns, f.name))
    for name in settings.choices.ref_levels.keys() - names.keys():
        raise InputError(f"ref_levels names an {unknown('factor', name, names)}")

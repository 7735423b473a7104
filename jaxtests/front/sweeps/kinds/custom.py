"""The user's own JAX function of one replicate, over a grid of its arguments."""

import functools
import inspect
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxtests.base.engine import Call, Engine, replicate_key, stream
from jaxtests.base.problem import key_shape
from jaxtests.base.runtime import Array
from jaxtests.base.tracing import Traced, trace
from jaxtests.front.loading import Loader
from jaxtests.front.sweeps import estimators, grid, keys, rejections
from jaxtests.front.sweeps.budgets import Budget, worst_rate_error
from jaxtests.front.sweeps.kinds import Cell, Kind, Plan, Row, Tally
from jaxtests.front.sweeps.kinds.custom_report import present
from jaxtests.front.sweeps.outlines import is_plain
from jaxtests.front.sweeps.replays import Replay
from jaxtests.front.sweeps.schema import Config, Listed, Named, Section
from jaxtests.inference.studies import TIE, as_levels
from jaxtests.support.errors import InputError, ModelError, listing, unknown
from jaxtests.support.moments import pooled

_MOST_OUTPUTS = 200
# An argument with one of these names has a column that starts with "args.".
_TAKEN = (
    *("cell", "output", "measure", "alpha", "value", "se", "failed", "high", "reps", "status"),
    *("null_true", "size_flag", "first_failed", "line", "nominal"),
)
_RATES = ("rate", "rejection", "coverage")


class FunctionSection(Section):
    name: Any
    file: Path | None = None


class CustomConfig(Config):
    function: Annotated[FunctionSection, Named]
    alpha: Annotated[list[float], Listed] = [0.05]
    #: The arguments' values at which the outputs' null hypothesis is true.
    null: dict[str, Any] = {}
    #: What an output estimates: a number, or the name of an argument.
    targets: dict[str, Any] = {}


class Output(NamedTuple):
    """One number that the function returns, or one interval."""

    name: str
    key: str
    entry: tuple[int, ...]
    #: "event", "pvalue", "interval" or "number".
    form: str


def _plan(config: CustomConfig, loader: Loader) -> Plan:
    budget, alpha = Budget.of(config, 10_000), as_levels(config.alpha)
    section = config.function
    function = loader.find("function.file", "function.name", section.file, section.name)
    _check_arguments(function, config)
    axes = [_axis(name, given, config) for name, given in config.grid.items()]
    traces: dict[keys.Hashed, tuple[Traced, list[Output], int]] = {}

    def build(place: grid.Place) -> Cell:
        given = config.settings | {axis.key: v for axis, v in zip(axes, place, strict=True)}
        # Floats are data, so a grid over them compiles once. The rest may decide shapes.
        floats = {name: np.array(v, float) for name, v in given.items() if _is_floats(v)}
        static = {name: value for name, value in given.items() if name not in floats}
        # No hash tells two functions apart, or two models of the user's own.
        objects = [id(value) for value in static.values() if not is_plain(value)]
        if (which := keys.hashed(static, jax.tree.map(np.shape, floats), objects)) not in traces:
            traces[which] = _traced(function, static, floats)
        traced, outputs, footprint = traces[which]
        targets = _targets(config.targets, given, outputs)
        values = keys.hashed({name: _by_value(value) for name, value in given.items()})
        root = stream(config.seed, list(bytes.fromhex(values.text)))
        about: dict[str, Any] = {"alpha": alpha.tolist()}
        about["outputs"] = {each.name: [each.form, targets[each.name]] for each in outputs}
        identity = traced, root, floats, about.copy()
        if config.null:
            about["null_true"] = all(given[name] == value for name, value in config.null.items())

        def tally(part: range) -> Tally:
            def work(call: Call) -> dict[str, Any]:
                return call.run(_replicate, (traced, root, floats), call.indices)

            with Engine(budget.likely_most, footprint, False) as engine:
                tallies = (
                    _tallied(engine.map(work, indices), indices, outputs, targets, alpha)
                    for indices in engine.rounds(part)
                )
                return functools.reduce(_merge, tallies)

        def replay(index: int) -> Replay:
            # Not compiled, so that the user's prints and breakpoints work.
            key = replicate_key(root, np.int64(index), 0)
            found = function(key, **static, **jax.tree.map(jnp.asarray, floats))
            return Replay(jax.tree.map(lambda a: np.asarray(a)[()], dict(found)), key=key)

        return Cell(identity, about, tally, replay, footprint, which)

    return Plan(axes, grid.places(axes, config), build, budget, {})


def _check_arguments(function: Any, config: CustomConfig) -> None:
    if not callable(function):
        raise InputError("function.name must be a function of a key and the grid's values.")
    signature, given = inspect.signature(function), [*config.settings, *config.grid]
    if all(each.kind != each.VAR_KEYWORD for each in signature.parameters.values()):
        accepted = list(signature.parameters)[1:]
        for name in (name for name in given if name not in accepted):
            table = "grid" if name in config.grid else "settings"
            raise InputError(f"{table}.{name}: {unknown('argument', name, accepted)}")
    try:
        signature.bind("key", **dict.fromkeys(given))
    except TypeError as error:
        raise InputError(
            f"function: it gets a key, then [grid] and [settings] by name: {error}."
        ) from None
    for name in config.null.keys() - given:
        raise InputError(f"null.{name}: {unknown('key of the grid or settings', name, given)}")


def _axis(name: str, given: Any, config: CustomConfig) -> grid.Axis:
    grid.refuse_if_fixed(name, f"settings.{name}", name in config.settings)
    return grid.Axis(f"args.{name}" if name in _TAKEN else name, name, grid.listed(name, given))


def _by_value(given: Any) -> Any:
    """So that 1 and 1.0 have the same draws."""
    if isinstance(given, list):
        return list(map(_by_value, given))
    return given + 0.0 if type(given) in (int, float) else given


def _is_floats(value: Any) -> bool:
    entries = np.array(value, object).ravel() if isinstance(value, list) else [value]
    return float in (types := set(map(type, entries))) and types <= {int, float}


def _traced(
    function: Any, static: dict[str, Any], floats: dict[str, Array]
) -> tuple[Traced, list[Output], int]:
    # Tracing sorts a dict's keys.
    order: list[str] = []

    def one(key: Array, floats: dict[str, Array]) -> dict[str, Any]:
        returned = function(key, **static, **floats)
        order.extend(returned if isinstance(returned, dict) else ())
        return returned

    traced = trace(one, key_shape(), floats, role="the function")
    outputs = [each for key in order for each in _outputs(key, traced.program.result[key])]
    if not 0 < len(outputs) <= _MOST_OUTPUTS:
        raise ModelError(
            f"the function must return a dict of 1 to {_MOST_OUTPUTS} numbers in all, such as "
            '{"pvalue": p, "estimate": mean}.'
        )
    return traced, outputs, 4 * _largest_array(traced.program.equations) + len(outputs)


def _outputs(key: str, shapes: Any) -> Iterator[Output]:
    is_pair = isinstance(shapes, tuple) and len(shapes) == 2
    ends = shapes if is_pair else [shapes]
    are_real = all(getattr(getattr(end, "dtype", None), "kind", "-") in "biuf" for end in ends)
    if not (isinstance(key, str) and are_real and ends[0].shape == ends[-1].shape):
        raise ModelError(
            f"the function's output {key!r} must have a name, and be a real number, a truth value, "
            "an array of them, or an interval as a pair (low, high)."
        )
    form = "event" if ends[0].dtype == bool else "pvalue" if "pvalue" in key else "number"
    form = "interval" if is_pair else "number" if "log_pvalue" in key else form
    for index in itertools.islice(np.ndindex(ends[0].shape), _MOST_OUTPUTS + 1):
        yield Output(key + "".join(f"[{i}]" for i in index), key, index, form)


def _largest_array(equations: Any) -> int:
    sizes = [1]
    for equation in equations:
        sizes += [math.prod(getattr(var.aval, "shape", ())) for var in equation.outvars]
        for inner in jax.tree.leaves(dict(equation.params)):
            if isinstance(inner, core.ClosedJaxpr | core.Jaxpr):
                sizes.append(_largest_array(inner.eqns))
    return max(sizes)


def _targets(
    stated: dict[str, Any], given: dict[str, Any], outputs: list[Output]
) -> dict[str, float]:
    estimating = {each.key: each for each in outputs if each.form in ("number", "interval")}
    found = dict.fromkeys((each.name for each in outputs), math.nan)
    for key, target in stated.items():
        if key not in estimating:
            raise InputError(f"targets.{key}: {unknown('estimate or interval', key, estimating)}")
        if isinstance(target, str) and target not in given:
            raise InputError(f"targets.{key}: {unknown('argument', target, given)}")
        shape = tuple(last + 1 for last in estimating[key].entry)
        try:
            values = np.array(given[target] if isinstance(target, str) else target, float)
            values = np.broadcast_to(values, shape)
        except (TypeError, ValueError):
            raise InputError(f"targets.{key} must be a number, or one for each entry.") from None
        found |= {each.name: float(values[each.entry]) for each in outputs if each.key == key}
    if lacking := [e.name for e in outputs if e.form == "interval" and math.isnan(found[e.name])]:
        raise InputError(f"targets: say what the interval {listing(lacking)} should cover.")
    return found


def _replicate(shared: tuple[Traced, Array, dict[str, Array]], index: Array) -> dict[str, Any]:
    traced, root, floats = shared
    return traced(replicate_key(root, index, 0), floats)


def _tallied(
    results: dict[str, Any],
    indices: np.ndarray,
    outputs: list[Output],
    targets: dict[str, float],
    alpha: np.ndarray,
) -> Tally:
    tally = {}
    for name, key, entry, form in outputs:
        values = np.asarray(results[key], float)[..., *entry]  # type: ignore[arg-type]
        hits, errors, failed = values.sum(keepdims=True), None, np.isnan(values)
        if form == "pvalue":
            if np.any(outside := (values < 0) | (values > 1 + TIE)):
                raise ModelError(
                    f"{name} is {values[outside][0]:g} in replicate {indices[outside][0]}, which "
                    "is no p-value. Return NaN for a failure, or give the output another name."
                )
            hits = (values[:, None] <= alpha * (1 + TIE)).sum(0)
        elif form == "interval":
            (low, high), failed = values, failed.any(0)
            hits = ((low <= targets[name]) & (targets[name] <= high)).sum(keepdims=True)
            with np.errstate(invalid="ignore"):
                errors = estimators.errors_of(high - low, math.nan)
        elif form == "number":
            hits, failed = np.zeros(0), ~np.isfinite(values)
            errors = estimators.errors_of(values, targets[name])
        first = indices[failed][:1].tolist()
        tally[name] = {"hits": hits, "errors": errors, "failed": int(failed.sum()), "first": first}
    return tally


def _merge(some: Tally, later: Tally) -> Tally:
    def added(one: Tally, other: Tally) -> Tally:
        errors = [np.array(each["errors"]) for each in (one, other) if each["errors"] is not None]
        return {
            "hits": np.add(one["hits"], other["hits"]),
            "errors": pooled(*errors) if errors else None,
            "failed": one["failed"] + other["failed"],
            "first": one["first"] or other["first"],
        }

    return {name: added(each, later[name]) for name, each in some.items()}


def _rows(about: dict[str, Any], tally: Tally, reps: int) -> list[Row]:
    """One for each output and each figure of it."""
    rows, known = [], {"null_true": about["null_true"]} if "null_true" in about else {}
    for name, (form, target) in about["outputs"].items():
        hits, errors, failed, first = (
            tally[name][k] for k in ("hits", "errors", "failed", "first")
        )
        found: list[Row] = []
        for count, level in zip(hits, about["alpha"], strict=False):
            rate, high, is_test = count / reps, (count + failed) / reps, form == "pvalue"
            is_size = is_test and about.get("null_true")
            found.append(
                {
                    "measure": {"event": "rate", "pvalue": "rejection"}.get(form, "coverage"),
                    "alpha": level if is_test else math.nan,
                    "value": rate,
                    "se": math.sqrt(rate * (1 - rate) / reps),
                    "high": high,
                    "size_flag": rejections.size_flag(rate, high, level, reps) if is_size else None,
                }
            )
        if errors is not None:
            figures = estimators.figures(errors, math.nan if form == "interval" else target)
            if form == "interval":
                # Only an infinite end leaves a width out without being a failure.
                is_bounded = errors[0][0] + failed == reps
                figures = {"width": figures["mean"] if is_bounded else (math.inf, math.nan)}
            found += [{"measure": m, "value": v, "se": se} for m, (v, se) in figures.items()]
        blank = dict.fromkeys(("measure", "alpha", "value", "se", "high"), math.nan)
        last = {"failed": failed, "first_failed": [*first, math.nan][0], "reps": reps}
        rows += [
            known | {"output": name} | blank | {"size_flag": None} | row | last for row in found
        ]
    return rows


def _error(rows: list[Row]) -> float:
    """Of the rates; or without any, of the means."""
    if rates := [row["value"] for row in rows if row["measure"] in _RATES]:
        return worst_rate_error(rates, rows[0]["reps"])
    return np.max([row["se"] for row in rows if row["measure"] == "mean"])


KIND = Kind(CustomConfig, _plan, _merge, _rows, _error, present)

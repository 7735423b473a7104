"""A config's grid: its axes, and the values of each cell."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.parameters import Parameter
from jaxtests.front.sweeps.schema import Config, ModelConfig
from jaxtests.inference.null import as_value, entry_index
from jaxtests.inference.replicates import MOST_ROWS
from jaxtests.support.errors import InputError, listing, unknown, whole_number

MOST_CELLS = 10_000

_RANGE_KEYS = ("from", "to", "step", "count", "log")

#: A cell's value on each axis.
Place = tuple[Any, ...]


class Axis(NamedTuple):
    """One dimension of the grid."""

    #: Its column in the results: `n`, `truth.shape`, `truth.beta[1]` or `settings.dropout`.
    column: str
    #: As the grid writes it: `n`, `shape`, `beta.1` or `settings.dropout`.
    key: str
    values: list[Any]
    section: str = ""
    name: str = ""
    #: The entry of an array parameter that varies; empty for the whole.
    index: Any = ()


def sizes_axis(config: Config) -> Axis:
    if "n" not in config.grid:
        raise InputError(
            "grid.n: this key is required: the sample sizes, such as n = [10, 20, 50]."
        )
    sizes = listed("n", config.grid["n"])
    return Axis("n", "n", [whole_number("grid.n", n, 1, MOST_ROWS) for n in sizes])


def model_axes(
    config: ModelConfig,
    parameters: Mapping[str, Parameter],
    takes_settings: bool,
    own: tuple[str, ...] = (),
) -> Iterator[Axis]:
    """The axes of true values and settings. `own` are the keys that the kind reads itself."""
    for name, given in config.grid.items():
        if name in own:
            continue
        if name == "settings" and takes_settings and isinstance(given, dict):
            for setting, values in given.items():
                key = f"settings.{setting}"
                refuse_if_fixed(key, key, setting in config.settings)
                yield Axis(key, key, listed(key, values), "settings", setting)
        elif name not in parameters:
            choices = [*own, *parameters, *["settings"] * takes_settings]
            raise InputError(f"grid.{name}: {unknown('key', name, choices)}")
        elif not isinstance(given, dict) or _is_range(given) or not parameters[name].start.ndim:
            refuse_if_fixed(name, f"truth.{name}", name in config.truth)
            yield Axis(f"truth.{name}", name, listed(name, given), "truth", name)
        elif name not in config.truth:
            raise InputError(f"grid.{name}: to vary one entry, give all of {name} under [truth].")
        else:
            for entry, values in by_entry(given).items():
                key, role = f"{name}.{entry}", f"grid.{name}"
                index = entry_index(name, parameters[name], entry, role)
                numbers = [float(as_value(name, v, (), role)) for v in listed(key, values)]
                yield Axis(f"truth.{name}[{entry}]", key, numbers, "truth", name, index)


def refuse_if_fixed(key: str, fixed_by: str, is_fixed: bool) -> None:
    if is_fixed:
        raise InputError(f"grid.{key}: {fixed_by} fixes it too; give it in only one place.")


def groups(axes: list[Axis], config: Config) -> list[list[Axis]]:
    """The axes in groups that vary together, ordered by their first."""
    by_key = {axis.key: axis for axis in axes}
    for key, times in collections.Counter(itertools.chain(*config.zip)).items():
        if key not in by_key:
            raise InputError(f"zip: {unknown('key of the grid', key, by_key)}")
        if times > 1:
            raise InputError(f"zip: {key} is named twice; put all that vary with it in one list.")
    found: dict[str, list[Axis]] = {}
    for axis in axes:
        first = next((keys[0] for keys in config.zip if axis.key in keys), axis.key)
        found.setdefault(first, []).append(axis)
    for group in found.values():
        if len({len(axis.values) for axis in group}) > 1:
            lengths = listing(f"{axis.key} has {len(axis.values)}" for axis in group)
            raise InputError(f"zip: lists that vary together must be equally long; {lengths}.")
    return list(found.values())


def places(axes: list[Axis], config: Config) -> list[Place]:
    """Every combination of the groups' values."""
    grouped = groups(axes, config)
    _refuse_past_limit("grid: it has", math.prod(len(group[0].values) for group in grouped))
    choices = [list(zip(*(axis.values for axis in group), strict=True)) for group in grouped]
    for group, values in zip(grouped, choices, strict=True):
        shown = (", ".join(map(repr, each)) for each in values)
        for value, times in collections.Counter(shown).most_common(1):
            if times > 1:
                raise InputError(f"grid.{group[0].key}: {value} is listed twice; list it once.")
    keys = [axis.key for group in grouped for axis in group]
    order = [keys.index(axis.key) for axis in axes]
    flat = (sum(combination, ()) for combination in itertools.product(*choices))
    return [tuple(values[i] for i in order) for values in flat]


def truth_and_settings(
    axes: list[Axis], place: Place, config: ModelConfig, parameters: Mapping[str, Parameter]
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    sections = {"truth": dict(config.truth), "settings": dict(config.settings)}
    for axis, value in zip(axes, place, strict=True):
        if axis.index != ():
            shape, given = parameters[axis.name].start.shape, sections["truth"][axis.name]
            whole = np.array(as_value(axis.name, given, shape, "truth"))
            whole[axis.index] = value
            value = whole
        sections.get(axis.section, {})[axis.name] = value
    return sections["truth"], sections["settings"] or None


def listed(key: str, given: Any) -> list[Any]:
    """The values of a list, of a range, or one."""
    if isinstance(given, dict):
        values = _spread(f"grid.{key}", given)
        # Sample sizes that are evenly spread need rounding, after which some may coincide.
        return list(dict.fromkeys(map(round, values))) if key == "n" else values
    if given == []:
        raise InputError(f"grid.{key}: the list is empty; give at least one value.")
    return given if isinstance(given, list) else [given]


def _is_range(given: dict[str, Any]) -> bool:
    return "from" in given and "to" in given


def _spread(key: str, given: dict[str, Any]) -> list[Any]:
    for other in given.keys() - _RANGE_KEYS:
        raise InputError(f"{key}: a range has an {unknown('key', other, _RANGE_KEYS)}")
    numbers = {name: value for name, value in given.items() if name != "log"}
    are_finite = all(type(v) in (int, float) and math.isfinite(v) for v in numbers.values())
    if not (_is_range(given) and len(numbers) == 3 and are_finite):
        raise InputError(
            f"{key}: write a range as {{ from = 0, to = 1, step = 0.1 }}, or with count = 11 in "
            "place of step."
        )
    first, last, is_log = given["from"], given["to"], given.get("log", False)
    if is_log is not False and not (is_log is True and "count" in given and min(first, last) > 0):
        raise InputError(f"{key}: log = true needs a count, and both ends above 0.")
    # In decimals, so that a value is the very number that a list would give.
    start, span = Decimal(repr(first)), Decimal(repr(last)) - Decimal(repr(first))
    if "step" in given:
        step = Decimal(repr(given["step"]))
        if not step or span / step < 0:
            raise InputError(f"{key}: steps of {step} never lead from {first} to {last}.")
        count = int(span / step) + 1
        span = step * (count - 1)
    else:
        count = whole_number(f"{key}.count", given["count"], 2, 2**63)
    _refuse_past_limit(f"{key}: the range alone has", count)
    if is_log:
        values = [float(f"{value:.12g}") for value in np.geomspace(first, last, count)]
    else:
        values = [float(start + span * i / max(count - 1, 1)) for i in range(count)]
    are_whole = all(type(v) is int for v in numbers.values()) and all(v % 1 == 0 for v in values)
    return list(map(int, values)) if are_whole else values


def _refuse_past_limit(subject: str, count: int) -> None:
    if count > MOST_CELLS:
        raise InputError(
            f"{subject} {count:,} cells and the limit is {MOST_CELLS:,}; split the study."
        )


def by_entry(given: Any) -> Any:
    """TOML's keys are text, so read those that are numbers as indices."""
    if not isinstance(given, dict):
        return given
    return {
        int(key) if str(key).removeprefix("-").isdecimal() else key: value
        for key, value in given.items()
    }

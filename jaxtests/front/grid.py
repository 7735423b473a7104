"""A config's grid: its axes, and the truth and settings of each cell."""

import collections
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.model import Model
from jaxtests.base.parameters import Parameter
from jaxtests.front.config import Config
from jaxtests.inference.null import as_value, entry_index
from jaxtests.support.errors import InputError, unknown

MOST_CELLS = 10_000


class Axis(NamedTuple):
    """One dimension of the grid."""

    #: Its column in the results: `n`, `truth.shape`, `truth.beta[1]` or `settings.dropout`.
    column: str
    values: list[Any]
    section: str
    name: str
    #: The entry of an array parameter that varies; empty for the whole.
    index: Any = ()


class Cell(NamedTuple):
    #: One for each axis.
    values: tuple[Any, ...]
    truth: dict[str, Any]
    settings: dict[str, Any] | None


def model_axes(
    model: Model, config: Config, parameters: Mapping[str, Parameter], own: tuple[str, ...] = ()
) -> Iterator[Axis]:
    """The axes of true values and settings. `own` are the keys that the kind reads itself."""
    for name, given in config.grid.items():
        key = f"grid.{name}"
        if name in own:
            continue
        if name == "settings" and model.takes_settings and isinstance(given, dict):
            for setting, values in given.items():
                yield Axis(
                    f"settings.{setting}", listed(f"{key}.{setting}", values), "settings", setting
                )
        elif name not in parameters:
            choices = [*own, *parameters, *["settings"] * model.takes_settings]
            raise InputError(f"{key}: {unknown('key', name, choices)}")
        elif not isinstance(given, dict):
            yield Axis(f"truth.{name}", listed(key, given), "truth", name)
        elif name not in config.truth:
            raise InputError(f"{key}: to vary one entry, give all of {name} under [truth].")
        else:
            for entry, values in by_entry(given).items():
                index = entry_index(name, parameters[name], entry, key)
                numbers = [
                    float(as_value(name, value, (), key))
                    for value in listed(f"{key}.{entry}", values)
                ]
                yield Axis(f"truth.{name}[{entry}]", numbers, "truth", name, index)


def cells(axes: list[Axis], config: Config, parameters: Mapping[str, Parameter]) -> Iterator[Cell]:
    """Every combination of the axes' values."""
    if (count := math.prod(len(axis.values) for axis in axes)) > MOST_CELLS:
        raise InputError(
            f"grid: it has {count:,} cells and the limit is {MOST_CELLS:,}; split the study."
        )
    for values in itertools.product(*(axis.values for axis in axes)):
        sections = {"truth": dict(config.truth), "settings": dict(config.settings)}
        for axis, value in zip(axes, values, strict=True):
            if axis.index != ():
                shape, given = parameters[axis.name].start.shape, sections["truth"][axis.name]
                whole = np.array(as_value(axis.name, given, shape, "truth"))
                whole[axis.index] = value
                value = whole
            sections.get(axis.section, {})[axis.name] = value
        yield Cell(values, sections["truth"], sections["settings"] or None)


def listed(key: str, given: Any) -> list[Any]:
    values = given if isinstance(given, list) else [given]
    if not values:
        raise InputError(f"{key}: the list is empty; give at least one value.")
    if repeated := [
        value for value, times in collections.Counter(map(repr, values)).items() if times > 1
    ]:
        raise InputError(f"{key}: {repeated[0]} is listed twice; list each value once.")
    return values


def by_entry(given: Any) -> Any:
    """TOML's keys are text, so read those that are numbers as indices."""
    if not isinstance(given, dict):
        return given
    return {
        int(key) if key.removeprefix("-").isdecimal() else key: value
        for key, value in given.items()
    }

"""A config's grid as checked power studies, and their running."""

import collections
import functools
import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from jaxtests.base.model import Model
from jaxtests.base.parameters import Parameter
from jaxtests.front import config as configs
from jaxtests.front.loading import Loader
from jaxtests.inference.jobs import Question
from jaxtests.inference.null import as_value, entry_index
from jaxtests.inference.rates import Study
from jaxtests.inference.replicates import MOST_ROWS, bind_covariates
from jaxtests.inference.statistics import TESTS
from jaxtests.support.errors import InputError, JaxtestsError, unknown, whole_number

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


class Sweep(NamedTuple):
    title: str
    #: The text of the config and of each Python file that it names.
    sources: dict[str, str]
    config: configs.Config
    axes: list[Axis]
    #: The axes that vary something which the null fixes.
    tested: list[str]
    cells: list[tuple[tuple[Any, ...], Study]]


def plan(path: Path) -> Sweep:
    """Read a config and check every cell of its grid, computing nothing."""
    try:
        return _plan(path)
    except JaxtestsError as error:
        raise InputError(f"{path}: {error}") from error


def _plan(path: Path) -> Sweep:
    config, text = configs.read(path)
    loader = Loader(config, path.parent)
    model, covariates = loader.model(), functools.cache(loader.covariates())
    if "n" not in config.grid:
        raise InputError(
            "grid.n: this key is required: the sample sizes, such as n = [10, 20, 50]."
        )
    sizes = [whole_number("grid.n", n, 1, MOST_ROWS) for n in _values("grid.n", config.grid["n"])]
    parameters = bind_covariates(model, sizes[0], covariates(sizes[0])).bound.parameters
    axes = [Axis("n", sizes, "n", "n"), *_axes(model, config, parameters)]
    if (count := math.prod(len(axis.values) for axis in axes)) > MOST_CELLS:
        raise InputError(
            f"grid: it has {count:,} cells and the limit is {MOST_CELLS:,}; split the study."
        )

    null = {name: _by_entry(given) for name, given in config.null.items()}
    cells = []
    for cell in itertools.product(*(axis.values for axis in axes)):
        truth, settings = dict(config.truth), dict(config.settings)
        for axis, value in zip(axes[1:], cell[1:], strict=True):
            if axis.index != ():
                shape = parameters[axis.name].start.shape
                whole = np.array(as_value(axis.name, truth[axis.name], shape, "truth"))
                whole[axis.index] = value
                value = whole
            (truth if axis.section == "truth" else settings)[axis.name] = value
        question = Question(TESTS, null, config.information, settings or None)  # type: ignore[arg-type]
        study = Study.of(
            model,
            truth,
            cell[0],
            covariates(cell[0]),
            question,
            config.reps,
            config.alpha,
            config.seed,
        )
        cells.append((cell, study))
    fixed = study.subject.layout.unflatten(study.job.null.fixed)
    tested = [
        axis.column
        for axis in axes
        if axis.section == "truth" and np.any(fixed[axis.name][axis.index])
    ]
    return Sweep(
        config.title or path.stem,
        {path.name: text, **loader.sources()},
        config,
        axes,
        tested,
        cells,
    )


def _axes(
    model: Model, config: configs.Config, parameters: Mapping[str, Parameter]
) -> Iterator[Axis]:
    for name, given in config.grid.items():
        key = f"grid.{name}"
        if name == "n":
            continue
        if name == "settings" and model.takes_settings and isinstance(given, dict):
            for setting, values in given.items():
                yield Axis(
                    f"settings.{setting}", _values(f"{key}.{setting}", values), "settings", setting
                )
        elif name not in parameters:
            choices = ["n", *parameters, *["settings"] * model.takes_settings]
            raise InputError(f"{key}: {unknown('key', name, choices)}")
        elif not isinstance(given, dict):
            yield Axis(f"truth.{name}", _values(key, given), "truth", name)
        elif name not in config.truth:
            raise InputError(f"{key}: to vary one entry, give all of {name} under [truth].")
        else:
            for entry, values in _by_entry(given).items():
                index = entry_index(name, parameters[name], entry, key)
                numbers = [
                    float(as_value(name, value, (), key))
                    for value in _values(f"{key}.{entry}", values)
                ]
                yield Axis(f"truth.{name}[{entry}]", numbers, "truth", name, index)


def _values(key: str, given: Any) -> list[Any]:
    values = given if isinstance(given, list) else [given]
    if not values:
        raise InputError(f"{key}: the list is empty; give at least one value.")
    if repeated := [
        value for value, times in collections.Counter(map(repr, values)).items() if times > 1
    ]:
        raise InputError(f"{key}: {repeated[0]} is listed twice; list each value once.")
    return values


def _by_entry(given: Any) -> Any:
    """TOML's keys are text, so read those that are numbers as indices."""
    if not isinstance(given, dict):
        return given
    return {
        int(key) if key.removeprefix("-").isdecimal() else key: value
        for key, value in given.items()
    }


def run(sweep: Sweep) -> pd.DataFrame:
    """One row for each cell, level and test."""
    frames = []
    console, quiet = Console(stderr=True), not sys.stderr.isatty()
    for cell, study in track(sweep.cells, "cells", console=console, transient=True, disable=quiet):
        result = study.run()
        labels = {
            axis.column: str(value) if np.ndim(value) else value
            for axis, value in zip(sweep.axes, cell, strict=True)
        }
        columns = {**labels, "null_true": result.is_size, **result.columns()}
        frames.append(
            pd.DataFrame({**columns, "reps": study.reps, "score_information": result.information})
        )
    return pd.concat(frames, ignore_index=True)

"""The power envelope over a grid, with some tests' power against it."""

import functools
from pathlib import Path
from typing import Any

import pandas as pd

from jaxtests.front import grid, rejections, report
from jaxtests.front.config import Config
from jaxtests.front.grid import Axis
from jaxtests.front.kinds import Kind, Plan
from jaxtests.front.kinds.power import sample_sizes
from jaxtests.front.loading import Loader
from jaxtests.front.report import Section
from jaxtests.inference.statistics import TESTS
from jaxtests.optimal import drawing
from jaxtests.optimal.envelopes import ENVELOPE, EXACT_TESTS, Comparison, exceeds
from jaxtests.optimal.points import Grid
from jaxtests.optimal.simple import Method
from jaxtests.optimal.simulation import Experiment
from jaxtests.support.errors import InputError, listing
from jaxtests.support.tables import Table, cell


class EnvelopeConfig(Config):
    reps: Any = 100_000
    alpha: float = 0.05
    method: Method = None
    tests: list[str] = list(TESTS)
    #: Where the tests that are not built in are. By default, the model's file.
    tests_file: Path | None = None
    null: dict[str, Any]


def _plan(config: EnvelopeConfig, loader: Loader) -> Plan:
    model, covariates = loader.model(), functools.cache(loader.covariates())
    sizes = sample_sizes(config)

    def experiment(n: int, settings: Any) -> Experiment:
        return Experiment(model, n, covariates(n), settings, config.seed, None)

    parameters = experiment(sizes[0], None).parameters()
    axes = [Axis("n", sizes, "n", "n"), *grid.model_axes(model, config, parameters, ("n",))]
    null = {name: grid.by_entry(value) for name, value in config.null.items()}
    tested = Grid.of(model, null, "null")
    along = next((axis for axis in axes if axis.column == f"truth.{tested.label}"), None)
    if along is None:
        raise InputError(f"grid: list the alternatives for {tested.label}, which the null fixes.")
    varied = {along.name: along.values if tested.entry is None else {tested.entry: along.values}}
    values = Grid.of(model, varied).around(model, null)[0].values.tolist()
    axes = [*(axis for axis in axes if axis is not along), along._replace(values=values)]
    tests = {name: _test(name, config, loader) for name in config.tests}
    options = config.alpha, config.method, config.reps
    cells: list[Any] = []
    for number, (place, truth, settings) in enumerate(grid.cells(axes, config, parameters)):
        # The tested parameter is the last axis, so one comparison serves a run of cells.
        if (index := number % len(values)) == 0:
            if missing := [name for name in parameters if name not in truth]:
                raise InputError(
                    f"truth must give every other parameter; it lacks {listing(missing)}."
                )
            design = experiment(place[0], settings)
            comparison = Comparison.of(design, null, varied, tests, truth, *options)
        cells.append((place, functools.partial(_columns, comparison, index)))
    return Plan(axes, cells, functools.partial(_summary, axes), functools.partial(_sections, axes))


def _test(name: str, config: EnvelopeConfig, loader: Loader) -> Any:
    file = config.tests_file or config.model.file
    if file is None or name in (*TESTS, *EXACT_TESTS):
        return name
    return loader.find("tests_file", "tests", file, name)


def _columns(comparison: Comparison, index: int) -> dict[str, Any]:
    """One row for the envelope, and one for each test."""
    columns = comparison.run(slice(index, index + 1)).columns()
    del columns["value"]
    about = {"alpha": comparison.alpha, "reps": comparison.reps}
    return {"null_true": index == comparison.origin, **columns, **about}


def _summary(axes: list[Axis], title: str, results: pd.DataFrame) -> Table:
    """One row for each cell, with the tests side by side."""
    by_test = dict(iter(results.groupby("test", sort=False)))
    first = by_test[ENVELOPE]
    columns = rejections.places(axes, first) | rejections.side_by_side(by_test, "power")
    alpha, sizes = first["alpha"].iloc[0], results[results["null_true"]]
    notes = [f"The envelope is the most power that any test of level {alpha:g} can have."]
    if results["se"].any():
        notes.append(f"Simulated figures are from {first['reps'].iloc[0]:,} replicates a cell.")
    for test, rows in sizes[exceeds(sizes["power"], sizes["se"], alpha)].groupby(
        "test", sort=False
    ):
        notes.append(
            f"{test} exceeds the level at n = {listing(rows['n'].unique())}, so the envelope does "
            "not bound its power there."
        )
    return Table(title, columns, notes)


def _sections(axes: list[Axis], results: pd.DataFrame) -> list[Section]:
    along = axes[-1].column

    def draw(ax: Any, panel: pd.DataFrame) -> None:
        curves: Any = panel.assign(value=panel[along])
        drawing.envelope(ax, curves, report.axis_name(along), panel["alpha"].iloc[0])
        # The figure has one legend for all its panels.
        if legend := ax.get_legend():
            legend.remove()

    text = "The best power at each alternative, and how near each test comes."
    for test, rows in results[results["test"] != ENVELOPE].groupby("test", sort=False):
        worst = rows.iloc[int(rows["shortfall"].argmax())]
        text += (
            f" {test} is short by up to {max(worst['shortfall'], 0):.3f}, at n = {worst['n']:,} "
            f"and {report.axis_name(along)} = {cell(worst[along])}."
        )
    facets = [axis.column for axis in axes[:-1] if len(axis.values) > 1]
    return [report.faceted("Power envelope", text, results, facets, draw)]


KIND = Kind(EnvelopeConfig, _plan)

"""The power envelope over a grid, with some tests' power against it."""

import functools
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

from jaxtests.front.loading import Loader
from jaxtests.front.sweeps import grid, keys, rejections
from jaxtests.front.sweeps.budgets import Budget
from jaxtests.front.sweeps.kinds import Cell, Kind, Plan, Row, Tally
from jaxtests.front.sweeps.kinds.power import fitted
from jaxtests.front.sweeps.outlines import axis_name
from jaxtests.front.sweeps.replays import Replay
from jaxtests.front.sweeps.results import Findings, Presentation, Section
from jaxtests.front.sweeps.schema import Listed, ModelConfig
from jaxtests.inference.jobs import Question
from jaxtests.inference.replicates import Setup
from jaxtests.inference.statistics import TESTS
from jaxtests.optimal import drawing
from jaxtests.optimal.envelopes import ENVELOPE, EXACT_TESTS, Comparison
from jaxtests.optimal.points import Grid
from jaxtests.optimal.simple import Method
from jaxtests.optimal.simulated import fewest_replicates
from jaxtests.optimal.simulation import Experiment
from jaxtests.support.errors import InputError, listing, probability
from jaxtests.support.tables import Table, cell


class EnvelopeConfig(ModelConfig):
    alpha: float = 0.05
    method: Method = None
    tests: Annotated[list[Any], Listed] = list(TESTS)
    #: Where the tests that are not built in are. By default, the model's file.
    tests_file: Path | None = None
    null: dict[str, Any]


def _plan(config: EnvelopeConfig, loader: Loader) -> Plan:
    model, covariates = config.model.load(loader), functools.cache(config.load_covariates(loader))
    alpha, sizes = probability("alpha", config.alpha, 0.05), grid.sizes_axis(config)
    # The envelope's threshold is a quantile of all the replicates, so a cell is one piece.
    budget = Budget.of(config, 100_000, fewest=fewest_replicates(alpha), splits=False)

    def experiment(n: int, settings: Any) -> Experiment:
        return Experiment(model, n, covariates(n), settings, config.seed, False)

    parameters = experiment(sizes.values[0], None).parameters()
    axes = [sizes, *grid.model_axes(config, parameters, model.takes_settings, ("n",))]
    null = {name: grid.by_entry(value) for name, value in config.null.items()}
    tested = Grid.of(model, null, "null")
    along = next((axis for axis in axes if axis.column == f"truth.{tested.label}"), None)
    if along is None:
        raise InputError(f"grid: list the alternatives for {tested.label}, which the null fixes.")
    if any(along.key in group for group in config.zip):
        raise InputError(f"zip: the envelope runs along {along.key}, so that must vary by itself.")

    varied = {along.name: along.values if tested.entry is None else {tested.entry: along.values}}
    values = Grid.of(model, varied).around(model, null)[0].values.tolist()
    axes = [*(axis for axis in axes if axis is not along), along._replace(values=values)]
    tests = dict(_test(given, config, loader) for given in config.tests)
    if len(tests) < len(config.tests):
        raise InputError("tests: two have the same name. List each once, with a name of its own.")
    # No trace shows what a function does, so the key takes in the source of each.
    named = [
        (label, test if isinstance(test, str) else keys.OPAQUE) for label, test in tests.items()
    ]
    comparisons: dict[keys.Hashed, tuple[Comparison, Any]] = {}

    def setup(design: Experiment) -> Setup:
        return Setup.of(model, design.n, design.x, Question(settings=design.settings), config.seed)

    def compare(place: grid.Place) -> tuple[Comparison, Any]:
        truth, settings = grid.truth_and_settings(axes, place, config, parameters)
        if missing := [name for name in parameters if name not in truth]:
            raise InputError(f"truth must give every other parameter; it lacks {listing(missing)}.")
        design, options = experiment(place[0], settings), (alpha, config.method, budget.checks[-1])
        comparison = Comparison.of(design, null, varied, tests, truth, *options)
        # An exact envelope takes an n that is too large to simulate.
        source = (
            (model, place[0], config.seed) if comparison.exact else keys.of_setup(setup(design))
        )
        origin = comparison.points[comparison.origin]
        return comparison, keys.hashed(source, settings, origin, null, named, alpha)

    def build(place: grid.Place) -> Cell:
        if (others := keys.hashed(place[:-1])) not in comparisons:
            comparisons[others] = compare(place)
        (comparison, shared), index = comparisons[others], values.index(place[-1])
        point = comparison.points[index]

        def tally(part: range) -> Tally:
            found = comparison._replace(reps=len(part)).run(slice(index, index + 1))
            return {name: curve[0] for name, curve in found.curves.items()}

        def replay(replicate: int) -> Replay:
            y, x = setup(comparison.experiment).simulator(point).replicate(replicate)
            return fitted(model, y, x, {})

        about = {"null_true": index == comparison.origin, "alpha": alpha}
        return Cell((shared, point), about, tally, replay, place[0], place[0])

    return Plan(axes, grid.places(axes, config), build, budget, {})


def _test(given: Any, config: EnvelopeConfig, loader: Loader) -> tuple[str, Any]:
    file = config.tests_file or config.model.file
    if not isinstance(given, str):
        return getattr(given, "__name__", str(given)), given
    if file is None or given in (*TESTS, *EXACT_TESTS):
        return given, given
    return given, loader.find("tests_file", "tests", file, given)


def _merge(_: Tally, later: Tally) -> Tally:
    return later


def _rows(about: dict[str, Any], tally: Tally, reps: int) -> list[Row]:
    """One for the envelope, and one for each test."""
    rows = []
    for test, (power, se, failed) in tally.items():
        high, is_simulated = power + failed / reps, se > 0 or power in (0, 1)
        flag = rejections.size_flag(power, high, about["alpha"], reps * is_simulated)
        rows.append(
            {
                "null_true": about["null_true"],
                "test": test,
                "power": power,
                "se": se,
                "failed": int(failed),
                "power_high": high,
                "shortfall": tally[ENVELOPE][0] - power,
                "size_flag": flag if about["null_true"] else None,
                "alpha": about["alpha"],
                "reps": reps,
            }
        )
    return rows


def _error(rows: list[Row]) -> float:
    return max(row["se"] for row in rows)


def _present(findings: Findings) -> Presentation:
    return Presentation([_table(findings)], [_section(findings)])


def _table(findings: Findings) -> Table:
    """One row for each cell, with the tests side by side."""
    rows = findings.rows
    by_test = dict(iter(rows.groupby("test", sort=False)))
    first = by_test[ENVELOPE]
    columns = rejections.places(findings, first) | rejections.measures(first)
    alpha = first["alpha"].iloc[0]
    notes = [f"The envelope is the most power that any test of level {alpha:g} can have."]
    if rows["se"].any():
        notes.append(f"Simulated figures are from {findings.replicates()} replicates a cell.")
    notes.append(rejections.FLAG_NOTE)
    for test, liberal in rows[rows["size_flag"].isin(["high"])].groupby("test", sort=False):
        notes.append(
            f"{test} exceeds the level at n = {listing(liberal['n'].unique())}, so the envelope "
            "does not bound its power there."
        )
    return Table("Size and power", columns | rejections.side_by_side(by_test, "power"), notes)


def _section(findings: Findings) -> Section:
    rows, along = findings.rows, findings.outline.columns[-1]

    def draw(ax: Any, panel: pd.DataFrame) -> None:
        curves: Any = panel.assign(value=panel[along])
        drawing.envelope(ax, curves, axis_name(along), panel["alpha"].iloc[0])
        rejections.ring_flagged(ax, panel, along, "power")
        # The figure has one legend for all its panels.
        if legend := ax.get_legend():
            legend.remove()

    text = "The best power at each alternative, and how near each test comes."
    for test, own in rows[rows["test"] != ENVELOPE].groupby("test", sort=False):
        worst = own.iloc[int(own["shortfall"].argmax())]
        text += (
            f" {test} is short by up to {max(worst['shortfall'], 0):.3f}, at n = {worst['n']:,} "
            f"and {axis_name(along)} = {cell(worst[along])}."
        )
    facets = findings.with_zipped([column for column in findings.varied() if column != along])
    return Section("Power envelope", text, rows, facets, draw)


KIND = Kind(EnvelopeConfig, _plan, _merge, _rows, _error, _present)

"""The error rates and sample sizes of some stopping rules over a grid of true values."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import pandas as pd

from jaxtests.base.engine import MOST_REPLICATES
from jaxtests.base.model import Model
from jaxtests.base.rule import Rule
from jaxtests.front import grid, report
from jaxtests.front.config import Config
from jaxtests.front.grid import Axis
from jaxtests.front.kinds import Kind, Plan
from jaxtests.front.loading import Loader
from jaxtests.front.report import Section
from jaxtests.front.rules import rule_from
from jaxtests.sequential import drawing, exact, simulate, tune_thresholds
from jaxtests.sequential.evaluation import last_step
from jaxtests.sequential.sources import World
from jaxtests.sequential.steppers import bind_rule
from jaxtests.support import plots
from jaxtests.support.errors import InputError, JaxtestsError, whole_number
from jaxtests.support.tables import Table

_FIGURES = {
    "oc": ("Operating characteristic", "How often each rule rejects."),
    "asn": ("Mean sample size", "How many observations each rule takes, on average."),
}


class SequentialConfig(Config):
    method: Literal["simulate", "exact"] = "simulate"
    max_n: Any = None
    rules: dict[str, dict[str, Any]]
    grid: dict[str, Any] = {}


def _plan(config: SequentialConfig, loader: Loader) -> Plan:
    if not config.rules:
        raise InputError("rules: give at least one, as a table such as [rules.wald].")
    if config.covariates is not None and config.covariates.design is not None:
        raise InputError("covariates: paths have no fixed length, so give a sampler, not a design.")
    model, x = loader.model(), loader.covariates()(1)
    reps = whole_number("reps", config.reps, 1, MOST_REPLICATES)
    rules = {name: _rule(name, table, loader, model) for name, table in config.rules.items()}
    parameters = World.without_truth(next(iter(rules.values()))[0], model, x).parameters
    axes = [Axis("rule", list(rules), "rule", "rule"), *grid.model_axes(model, config, parameters)]
    cells: list[Any] = []
    for values, truth, settings in grid.cells(axes, config, parameters):
        rule, final = rules[values[0]]
        world = World.of(rule, model, truth, x, settings)
        if world.is_grid:
            raise InputError("truth: a list of values to compare belongs under [grid].")
        bind_rule(rule, world.row())
        options = {"truth": truth, "max_n": last_step(rule, config.max_n)}
        if config.method == "simulate":
            options |= {"reps": reps, "seed": config.seed, "x": x, "settings": settings}
        cells.append((values, functools.partial(_columns, final, model, options)))
    return Plan(axes, cells, functools.partial(_summary, axes), functools.partial(_sections, axes))


def _rule(
    name: str, table: dict[str, Any], loader: Loader, model: Model
) -> tuple[Rule, Callable[[], Rule]]:
    """The rule as declared, and a function that gives it after any tuning."""
    arguments = dict(table)
    tune = arguments.pop("tune", False)
    try:
        rule = rule_from(arguments, loader, model)
        if not isinstance(tune, bool) or (tune and not hasattr(rule, "beta")):
            raise InputError("tune = true is for an SPRT, whose alpha and beta are the targets.")
    except JaxtestsError as error:
        raise InputError(f"rules.{name}: {error}") from error
    return rule, functools.cache(lambda: tune_thresholds(rule).rule if tune else rule)


def _columns(rule: Callable[[], Rule], model: Model, options: dict[str, Any]) -> dict[str, Any]:
    found = (simulate if "reps" in options else exact)(rule(), model, **options)
    figures = {key: v for key, v in found.columns().items() if not key.startswith("truth.")}
    return figures | {"max_n": found.max_n, "reps": found.reps or 0}


def _summary(axes: list[Axis], title: str, results: pd.DataFrame) -> Table:
    reps = int(results["reps"].iloc[0])
    shown = ["reject_rate", "reject_se", "undecided_rate", "asn", "asn_se", "median_n", "q90_n"]
    shown += ["failed_rate"] * bool(results["failed_rate"].any())
    names = [axis.column for axis in axes] + [n for n in shown if reps or not n.endswith("_se")]
    notes = [f"The same {reps:,} paths under each rule." if reps else "The figures are exact."]
    if ends := sorted(set(results["max_n"][results["undecided_rate"] > 1e-9])):
        counted = " or ".join(f"{end:,}" for end in ends)
        notes.append(f"Undecided paths count as {counted} observations in asn.")
    return Table(title, {name: results[name].tolist() for name in names}, notes)


def _sections(axes: list[Axis], results: pd.DataFrame) -> list[Section]:
    varied = [axis.column for axis in axes[1:] if len(axis.values) > 1]
    along = next((c for c in varied if pd.api.types.is_numeric_dtype(results[c])), None)
    if along is None:
        return []

    def draw(kind: str, ax: Any, panel: pd.DataFrame) -> None:
        drawing.curves(ax, dict(iter(panel.groupby("rule", sort=False))), along, kind)  # type: ignore[arg-type]
        plots.finish(ax, legend=False)

    facets = [column for column in varied if column != along]
    return [
        report.faceted(heading, text, results, facets, functools.partial(draw, kind))
        for kind, (heading, text) in _FIGURES.items()
    ]


KIND = Kind(SequentialConfig, _plan)

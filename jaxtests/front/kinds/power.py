"""The size and power of the three tests over a grid."""

import functools
from typing import Annotated, Any, get_args

import numpy as np
import pandas as pd
import pydantic

from jaxtests.front import grid, rejections, report
from jaxtests.front.config import Config, as_list
from jaxtests.front.grid import Axis
from jaxtests.front.kinds import Kind, Plan
from jaxtests.front.loading import Loader
from jaxtests.front.report import Section
from jaxtests.inference.jobs import InformationKind, Question
from jaxtests.inference.rates import power
from jaxtests.inference.replicates import MOST_ROWS, Setup, bind_covariates
from jaxtests.inference.statistics import TESTS
from jaxtests.inference.studies import Study
from jaxtests.support import plots
from jaxtests.support.errors import InputError, unknown, whole_number
from jaxtests.support.tables import Table

_MOST_TICKS = 8


class PowerConfig(Config):
    alpha: Annotated[list[float], pydantic.BeforeValidator(as_list)] = [0.05]
    information: str | None = None
    null: dict[str, Any]


def sample_sizes(config: Config) -> list[int]:
    if "n" not in config.grid:
        raise InputError(
            "grid.n: this key is required: the sample sizes, such as n = [10, 20, 50]."
        )
    return [
        whole_number("grid.n", n, 1, MOST_ROWS) for n in grid.listed("grid.n", config.grid["n"])
    ]


def _plan(config: PowerConfig, loader: Loader) -> Plan:
    if config.information not in (None, *get_args(InformationKind)):
        raise InputError(
            f"information: {unknown('kind', config.information, get_args(InformationKind))}"
        )
    model, covariates = loader.model(), functools.cache(loader.covariates())
    sizes = sample_sizes(config)
    parameters = bind_covariates(model, sizes[0], covariates(sizes[0])).bound.parameters
    axes = [Axis("n", sizes, "n", "n"), *grid.model_axes(model, config, parameters, ("n",))]
    null = {name: grid.by_entry(given) for name, given in config.null.items()}
    cells: list[Any] = []
    for values, truth, settings in grid.cells(axes, config, parameters):
        question = Question(TESTS, null, config.information, settings)  # type: ignore[arg-type]
        n, x = values[0], covariates(values[0])
        study = Study.of(
            Setup.of(model, n, x, question, config.seed), truth, config.reps, config.alpha
        )
        run = functools.partial(
            power,
            model,
            truth=truth,
            null=null,
            n=n,
            x=x,
            reps=config.reps,
            alpha=config.alpha,
            seed=config.seed,
            settings=settings,
            information=question.information,
        )
        cells.append((values, functools.partial(_columns, run)))
    fixed = study.simulator.layout.unflatten(study.job.null.fixed)
    tested = [
        axis.column
        for axis in axes
        if axis.section == "truth" and np.any(fixed[axis.name][axis.index])
    ]
    return Plan(
        axes, cells, functools.partial(_summary, axes), functools.partial(_sections, axes, tested)
    )


def _columns(run: Any) -> dict[str, Any]:
    """One row for each level and test."""
    result = run()
    about = {"reps": result.lr.reps, "score_information": result.information}
    return {"null_true": result.is_size, **result.columns(), **about}


def _summary(axes: list[Axis], title: str, results: pd.DataFrame) -> Table:
    """One row for each cell and level, with the tests side by side."""
    by_test = {test: results[results["test"] == test] for test in TESTS}
    first = by_test[TESTS[0]]
    columns = rejections.places(axes, first) | {"alpha": first["alpha"].tolist()}
    columns |= rejections.side_by_side(by_test, "rate")
    notes = [
        f"Rejection rates over {first['reps'].iloc[0]:,} replicates a cell, "
        "with critical values from chi-square.",
        f"Score test information: {'; '.join(results['score_information'].unique())}.",
    ]
    if results["failed"].any():
        notes.append(
            "Where replicates gave no statistic, the range runs from none of them rejecting to all."
        )
    return Table(title, columns, notes)


def _sections(axes: list[Axis], tested: list[str], results: pd.DataFrame) -> list[Section]:
    """`tested` are the axes that vary something which the null fixes."""
    varied = [axis.column for axis in axes if len(axis.values) > 1]
    curves = [column for column in varied if pd.api.types.is_numeric_dtype(results[column])]
    sizes, sections = results[results["null_true"]], []
    if len(sizes):
        along = next((column for column in curves if column not in tested), "n")
        facets = [column for column in varied if column not in tested]
        sections.append(_section("size", _worst_size(sizes), sizes, along, facets))
    if len(sizes) < len(results):
        effects = [column for column in curves if column in tested]
        rates = results if effects else results[~results["null_true"]]
        text = (
            "How often each test rejects a false null. A test that rejects true nulls too often "
            "gains power unfairly."
        )
        sections.append(_section("power", text, rates, [*effects, *curves, "n"][0], varied))
    return sections


def _worst_size(sizes: pd.DataFrame) -> str:
    worst = sizes.iloc[int((sizes["rate"] / sizes["alpha"] - 1).abs().argmax())]
    return (
        f"How often each test rejects a true null. Furthest from its level is the "
        f"{plots.label(worst['test'])} test at n = {worst['n']:,}: {worst['rate']:.2%} "
        f"(standard error {worst['se']:.2%}) against a nominal {100 * worst['alpha']:g}%."
    )


def _section(
    measure: str, text: str, rates: pd.DataFrame, along: str, varied: list[str]
) -> Section:
    def draw(ax: Any, panel: pd.DataFrame) -> None:
        plots.rate_curves(ax, panel, along, nominal=float(panel["alpha"].iloc[0]))
        ax.set(xlabel=report.axis_name(along), ylabel=measure)
        if measure == "power":
            ax.set_ylim(0, 1.02)
        if along == "n":
            ticks = sorted(panel["n"].unique())
            ticks = ticks[:: -(-len(ticks) // _MOST_TICKS)]
            ax.set_xscale("log")
            ax.set_xticks(ticks, [f"{n:,}" for n in ticks])
            ax.minorticks_off()

    facets = [*(column for column in varied if column != along), "alpha"]
    return report.faceted(measure.capitalize(), text, rates, facets, draw)


KIND = Kind(PowerConfig, _plan)

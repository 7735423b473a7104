"""The self-contained HTML report of a sweep."""

import base64
import io
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from jaxtests import __version__
from jaxtests.front.sweep import Sweep
from jaxtests.support import plots
from jaxtests.support.tables import Table, cell

_MOST_PANELS = 24
_MOST_TICKS = 8
_PANEL_INCHES = 4.3, 3.0


class Section(NamedTuple):
    heading: str
    text: str
    #: An SVG image in base64.
    image: str


def render(sweep: Sweep, results: pd.DataFrame, table: Table) -> str:
    varied = [axis.column for axis in sweep.axes if len(axis.values) > 1]
    curves = [column for column in varied if pd.api.types.is_numeric_dtype(results[column])]
    sizes, sections = results[results["null_true"]], []
    if len(sizes):
        along = next((column for column in curves if column not in sweep.tested), "n")
        facets = [column for column in varied if column not in sweep.tested]
        sections.append(_section("size", _worst_size(sizes), sizes, along, facets))
    if len(sizes) < len(results):
        effects = [column for column in curves if column in sweep.tested]
        rates = results if effects else results[~results["null_true"]]
        text = (
            "How often each test rejects a false null. A test that rejects true nulls too often "
            "gains power unfairly."
        )
        sections.append(_section("power", text, rates, [*effects, *curves, "n"][0], varied))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxtests", "front"), autoescape=True
    )
    return environment.get_template("report.html").render(
        sweep=sweep,
        sections=sections,
        table=table,
        rows=zip(*(map(cell, values) for values in table.columns.values()), strict=True),
        version=__version__,
    )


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
    """One panel for each level and each combination of the axes that are not `along`."""
    facets = [*(column for column in varied if column != along), "alpha"]
    panels = list(rates.groupby(facets, sort=False))
    if len(panels) > _MOST_PANELS:
        text += (
            f" The first {_MOST_PANELS} of {len(panels)} panels are shown; the table has them all."
        )
        panels = panels[:_MOST_PANELS]
    across = min(len(panels), 3 if len(panels) % 3 == 0 else 2)
    down = -(-len(panels) // across)
    # Users' names are text, never mathematics.
    with mpl.rc_context({"text.parse_math": False, "font.size": 9}):
        width, height = (6.5, 3.6) if len(panels) == 1 else _PANEL_INCHES
        figure = Figure(figsize=(width * across, height * down + 0.4), layout="constrained")
        legend: dict[str, Any] = {}
        for number, (values, panel) in enumerate(panels, start=1):
            ax = figure.add_subplot(down, across, number)
            plots.rate_curves(ax, panel, along, nominal=float(panel["alpha"].iloc[0]))
            title = ", ".join(
                f"{_name(facet)} = {cell(value)}"
                for facet, value in zip(facets, values, strict=True)
            )
            ax.set(title=title, xlabel=_name(along), ylabel=measure)
            if measure == "power":
                ax.set_ylim(0, 1.02)
            if along == "n":
                ticks = sorted(panel["n"].unique())
                ticks = ticks[:: -(-len(ticks) // _MOST_TICKS)]
                ax.set_xscale("log")
                ax.set_xticks(ticks, [f"{n:,}" for n in ticks])
                ax.minorticks_off()
            legend.update(zip(*reversed(ax.get_legend_handles_labels()), strict=True))
        figure.legend(handles=legend.values(), loc="outside upper center", ncols=7, frameon=False)
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None})
    return Section(measure.capitalize(), text, base64.b64encode(image.getvalue()).decode())


def _name(column: str) -> str:
    return column.replace("truth.", "true ", 1).removeprefix("settings.")

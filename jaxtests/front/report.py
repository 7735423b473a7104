"""The self-contained HTML report of a sweep."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from jaxtests import __version__
from jaxtests.support.tables import Table, cell

_MOST_PANELS = 24
_PANEL_INCHES = 4.3, 3.0


class Section(NamedTuple):
    heading: str
    text: str
    #: An SVG image in base64.
    image: str


def render(table: Table, sections: list[Section], sources: Mapping[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxtests", "front"), autoescape=True
    )
    return environment.get_template("report.html").render(
        sources=sources,
        sections=sections,
        table=table,
        rows=zip(*(map(cell, values) for values in table.columns.values()), strict=True),
        version=__version__,
    )


def faceted(
    heading: str,
    text: str,
    results: pd.DataFrame,
    facets: list[str],
    draw: Callable[[Any, pd.DataFrame], None],
) -> Section:
    """`draw(ax, rows)` fills one panel for each combination of the `facets`."""
    panels = list(results.groupby(facets, sort=False)) if facets else [((), results)]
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
            draw(ax, panel)
            pairs = zip(facets, values, strict=True)
            ax.set_title(", ".join(f"{axis_name(facet)} = {cell(value)}" for facet, value in pairs))
            legend.update(zip(*reversed(ax.get_legend_handles_labels()), strict=True))
        across = max(int(figure.get_figwidth() * 13 / (max(map(len, legend), default=0) + 8)), 1)
        figure.legend(
            handles=legend.values(), loc="outside upper center", ncols=across, frameon=False
        )
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None})
    return Section(heading, text, base64.b64encode(image.getvalue()).decode())


def axis_name(column: str) -> str:
    return column.replace("truth.", "true ", 1).removeprefix("settings.")

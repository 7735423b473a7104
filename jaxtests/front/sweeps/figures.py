"""The faceted figures of a report."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd

from jaxtests.front.sweeps.outlines import axis_name
from jaxtests.front.sweeps.rejections import ring_flagged
from jaxtests.front.sweeps.results import Findings, Section
from jaxtests.support import plots
from jaxtests.support.tables import cell

MOST_PANELS = 24
_PANEL_INCHES = 3.7, 2.9
_MOST_TICKS = 7


def image(section: Section) -> tuple[str, int]:
    """An SVG image in base64, and how many panels there are in all."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    facets, rows = section.facets, section.rows
    panels = list(rows.groupby(facets, sort=False)) if facets else [((), rows)]
    shown = panels[:MOST_PANELS]
    across = min(len(shown), 2 if len(shown) == 4 else 3)
    down = -(-len(shown) // across)
    # Users' names are text, never mathematics.
    with mpl.rc_context({"text.parse_math": False, "font.size": 9, "axes.titlesize": 9}):
        width, height = (6.5, 3.6) if len(shown) == 1 else _PANEL_INCHES
        figure, legend = Figure(), dict[str, Any]()
        for number, (values, panel) in enumerate(shown, start=1):
            ax = figure.add_subplot(down, across, number)
            section.draw(ax, panel)
            names = [f"{axis_name(f)} = {cell(v)}" for f, v in zip(facets, values, strict=True)]
            lines = "\n".join(", ".join(names[i : i + 2]) for i in range(0, len(names), 2))
            # At a given height, matplotlib need not lay out the whole panel to place it.
            ax.set_title(lines, y=1.0)
            legend |= dict(zip(*reversed(ax.get_legend_handles_labels()), strict=True))
        # In characters of the legend's font.
        room, labels = width * across * 13, [len(label) + 8 for label in legend]
        columns = max(len(labels) if sum(labels) <= room else int(room / max(labels)), 1)
        figure.legend(handles=legend.values(), loc="upper center", ncols=columns, frameon=False)
        # Margins in inches, as a layout engine would take longer than many a study.
        above, title = 0.2 * -(-len(legend) // columns) + 0.15, 0.15 * -(-len(facets) // 2) + 0.1
        total = width * across, height * down + above
        figure.set_size_inches(total)
        figure.subplots_adjust(
            left=0.75 / total[0],
            right=1 - 0.15 / total[0],
            bottom=0.5 / total[1],
            top=1 - (above + title) / total[1],
            wspace=0.9 / (width - 0.9),
            hspace=(0.5 + title) / max(height - 0.5 - title, 1),
        )
        drawn = io.BytesIO()
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    return base64.b64encode(drawn.getvalue()).decode(), len(panels)


def label_axes(ax: Any, rows: pd.DataFrame, along: str, measure: str) -> None:
    ax.set(xlabel=axis_name(along), ylabel=measure)
    if along == "cell":
        ax.set_xticks(rows["cell"].unique())
    elif along == "n" and rows["n"].dtype.kind == "i" and rows["n"].min() > 0:
        sizes = np.unique(rows["n"])
        wanted = np.geomspace(sizes[0], sizes[-1], _MOST_TICKS)
        near = sizes[abs(np.log(sizes[:, None] / wanted)).argmin(0)]
        ticks = sizes if len(sizes) <= _MOST_TICKS else np.unique(near)
        ax.set_xscale("log")
        ax.set_xticks(ticks, [f"{n:,}" for n in ticks])
        ax.minorticks_off()


def curves(
    findings: Findings,
    heading: str,
    text: str,
    rows: pd.DataFrame,
    measure: str,
    facets: tuple[str, ...] = (),
) -> Section:
    """From the columns `line`, `value` and `se`, and any `nominal`, `high` or `size_flag`."""
    varied = findings.varied()
    varied = [c for c in varied if rows[c].nunique() > 1]
    along = [*findings.numeric(varied), *varied, "cell"][0]

    def draw(ax: Any, panel: pd.DataFrame) -> None:
        names = list(rows["line"].unique())
        for name, line in panel.groupby("line", sort=False):
            line = line.sort_values(along) if findings.numeric([along]) else line
            x, y, se = (line[column].to_numpy() for column in (along, "value", "se"))
            colour, label = plots.colour(names.index(name)), plots.plain(name)
            plots.banded(ax, x, y, se, np.inf, colour, label, "o", least=-np.inf)
            if "high" in line and (line["high"] > line["value"]).any():
                ax.plot(x, line["high"], ":", color=colour, label=f"{label}, with failures")
        if "nominal" in panel:
            ax.axhline(panel["nominal"].iloc[0], color="0.35", linestyle="--", linewidth=0.9)
        ring_flagged(ax, panel, along, "value")
        label_axes(ax, panel, along, measure)
        plots.finish(ax, legend=False)

    others = findings.with_zipped([column for column in varied if column != along])
    return Section(heading, text + findings.hidden_by(along), rows, [*others, *facets], draw)

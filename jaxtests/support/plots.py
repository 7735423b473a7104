"""Plots. matplotlib is imported only when one is drawn."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxtests.support.tables import printable

if TYPE_CHECKING:
    import pandas as pd

# Okabe and Ito's colour-blind-safe set.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Label, colour and marker.
_STYLES = {
    "lr": ("LR", _COLOURS[0], "o"),
    "score": ("score", _COLOURS[1], "s"),
    "wald": ("Wald", _COLOURS[2], "^"),
}
_Z = 1.959964
_LEGEND_ROWS = 12


def label(test: str) -> str:
    return _STYLES[test][0]


def colour_of(test: str) -> str:
    return _STYLES[test][1]


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def new_axes(across: int = 1) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(1, across, figsize=(1 + 4.5 * across, 4), layout="constrained")[1]


def finish(ax: Any, *, legend: bool = True) -> Any:
    """Give axes the common look. Labels in the legend are text, never mathematics."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    if legend:
        for text in ax.legend(frameon=False, fontsize="small").get_texts():
            text.set_parse_math(False)
    return ax


def plain(label: object) -> str:
    """A user's label. matplotlib would leave one that starts with an underscore out of a legend."""
    text = printable(str(label))
    return f" {text}" if text.startswith("_") else text


def titled(ax: Any, xlabel: str, ylabel: str, **legend: Any) -> Any:
    """`finish`, with titles on the axes, and a legend with these options unless it is too long."""
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    if 0 < len(ax.get_legend_handles_labels()[0]) <= _LEGEND_ROWS * legend.get("ncols", 1):
        for text in ax.legend(fontsize="small", edgecolor="none", **legend).get_texts():
            text.set_parse_math(False)
    return finish(ax, legend=False)


def banded(
    ax: Any,
    x: Any,
    y: Any,
    se: Any,
    most: float,
    colour: str,
    name: str,
    marker: str | None,
    least: float = 0,
) -> None:
    """A curve that lies between `least` and `most`, with its 95% Monte Carlo band."""
    ax.plot(x, y, color=colour, marker=marker, markersize=4, linewidth=1.4, label=name)
    if len(x) > 1:
        low, high = np.maximum(y - _Z * se, least), np.minimum(y + _Z * se, most)
        ax.fill_between(x, low, high, color=colour, alpha=0.22, linewidth=0)
    else:
        ax.errorbar(x, y, _Z * se, color=colour, capsize=3)


def rate_curves(
    ax: Any, rates: "pd.DataFrame", along: str, nominal: float | Literal["diagonal"] | None
) -> None:
    """Each test's rejection rate against the column `along`, with its 95% Monte Carlo band.

    Where replicates failed, a dotted line shows the rate if they had all rejected.
    """
    for test, rows in rates.sort_values(along, kind="stable").groupby("test"):
        name, colour, marker = _STYLES[str(test)]
        x, rate, se = (rows[column].to_numpy() for column in (along, "rate", "se"))
        banded(ax, x, rate, se, 1, colour, name, marker)
        if rows["failed"].any():
            ax.plot(
                x,
                rows["rate_high"],
                ":",
                color=colour,
                marker="_",
                label=f"{name}, failures rejecting",
            )
    line = {
        "color": "0.35",
        "linestyle": "--",
        "linewidth": 0.9,
        "label": "nominal level",
        "zorder": 1,
    }
    if nominal == "diagonal":
        ax.axline((0, 0), slope=1, **line)
    elif nominal is not None:
        ax.axhline(nominal, **line)
    ax.set_ylim(bottom=0)
    finish(ax, legend=False)

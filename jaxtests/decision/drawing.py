"""What the plots of rules and classifiers share."""

from typing import Any

from jaxtests.support.tables import printable

# Okabe and Ito's colour-blind-safe set.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
_MOST_IN_LEGEND = 12


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def plain(label: object) -> str:
    """A user's label, which matplotlib must neither typeset nor leave out of a legend."""
    text = printable(str(label)).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def finish(ax: Any, legend: str = "best", **titles: Any) -> Any:
    ax.set(**titles)
    ax.spines[["top", "right"]].set_visible(False)
    if 0 < len(ax.get_legend_handles_labels()[0]) <= _MOST_IN_LEGEND:
        ax.legend(loc=legend, fontsize="small", edgecolor="none")
    return ax

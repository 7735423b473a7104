"""Plots. matplotlib is imported only when one is drawn."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

# Label, colour (from Okabe and Ito's colour-blind-safe set) and marker.
_STYLES = {
    "lr": ("LR", "#0072B2", "o"),
    "score": ("score", "#D55E00", "s"),
    "wald": ("Wald", "#009E73", "^"),
}
_Z = 1.959964


def label(test: str) -> str:
    return _STYLES[test][0]


def new_axes() -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(5.5, 4), layout="constrained")[1]


def rate_curves(
    ax: Any, rates: "pd.DataFrame", along: str, nominal: float | Literal["diagonal"] | None
) -> None:
    """Each test's rejection rate against the column `along`, with its 95% Monte Carlo band.

    Where replicates failed, a dotted line shows the rate if they had all rejected.
    """
    for test, rows in rates.sort_values(along, kind="stable").groupby("test"):
        name, colour, marker = _STYLES[str(test)]
        x, rate, reach = rows[along].to_numpy(), rows["rate"].to_numpy(), _Z * rows["se"].to_numpy()
        ax.plot(x, rate, color=colour, marker=marker, markersize=4, linewidth=1.4, label=name)
        if len(x) > 1:
            ax.fill_between(
                x,
                np.maximum(rate - reach, 0),
                np.minimum(rate + reach, 1),
                color=colour,
                alpha=0.22,
                linewidth=0,
            )
        else:
            ax.errorbar(x, rate, reach, color=colour, capsize=3)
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
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)

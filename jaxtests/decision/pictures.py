"""The picture of a decision rule."""

from typing import Any

import numpy as np

from jaxtests.decision.drawing import colour, finish, plain
from jaxtests.decision.losses import Loss
from jaxtests.decision.problems import Line, Listed, Pieces, Problem
from jaxtests.support import plots

_POINTS, _MOST_MARKERS, _MOST_TICKS = 600, 60, 12


def draw(ax: Any, problem: Problem, loss: Loss, pieces: Pieces) -> Any:
    """Each action's shading is as high as its chance."""
    ax = plots.new_axes() if ax is None else ax
    if isinstance(problem, Listed):
        x, heights = pieces.edges[1:], problem.finite.mass
        step = -(-len(x) // _MOST_TICKS)
        ax.set_xticks(x[::step], map(plain, problem.outcomes[::step]))
    else:
        x = _span(problem, pieces.edges[1:-1])
        heights = np.exp(problem.observe(x)[1])
        ax.locator_params(axis="x", integer=not problem.is_continuous)
    has_markers = not problem.is_continuous and len(x) <= _MOST_MARKERS
    for code, (state, curve) in enumerate(zip(loss.states, heights, strict=True)):
        style = "o:" if has_markers else "-"
        ax.plot(x, curve, style, color=colour(code), markersize=4, label=f"state {plain(state)}")
    pieces, half = pieces.merged(), 0.0 if problem.is_continuous else 0.5
    edges, floor = (pieces.edges + half).clip(x[0] - half, x[-1] + half), 0.0
    for code, chances in enumerate(np.pad(pieces.values, ((0, 1), (0, 0))).T):
        if chances.any():
            look = {"color": colour(code), "alpha": 0.14, "linewidth": 0, "step": "post"}
            look["label"] = f"choose {plain(loss.actions[code])}"
            ax.fill_between(
                edges, floor, floor + chances, transform=ax.get_xaxis_transform(), **look
            )
            floor = floor + chances
    ax.set(xlim=edges[[0, -1]], ylim=(0, 1.3 * ax.get_ylim()[1]))
    return finish(
        ax,
        "upper right",
        xlabel="outcome",
        ylabel="density" if problem.is_continuous else "probability",
    )


def _span(problem: Line, cuts: np.ndarray) -> np.ndarray:
    """Points over the bulk of the laws, and the cuts that are near it."""
    first, median, third = np.array([law.quartiles for law in problem.laws]).T
    reach = 2.5 * np.maximum(third - first, not problem.is_continuous)
    near = cuts[abs(cuts[:, None] - median).min(1) < 4 * reach.max()]
    ends = np.r_[median - reach, median + reach, near - reach.min() / 4, near + reach.min() / 4]
    ends = ends.clip(min(law.low for law in problem.laws), max(law.high for law in problem.laws))
    x = np.linspace(ends.min(), ends.max(), _POINTS)
    return x if problem.is_continuous else np.unique(x.round())

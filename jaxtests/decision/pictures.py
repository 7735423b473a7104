"""The picture of a decision rule."""

from typing import Any

import numpy as np

from jaxtests.decision.losses import Loss
from jaxtests.decision.problems import Listed, Pieces, Problem
from jaxtests.optimal import densities
from jaxtests.support import plots


def draw(ax: Any, problem: Problem, loss: Loss, pieces: Pieces) -> Any:
    """Each action's shading is as high as its chance."""
    ax = plots.new_axes() if ax is None else ax
    if isinstance(problem, Listed):
        x, heights = pieces.edges[1:], problem.finite.mass
        densities.name_outcomes(ax, problem.outcomes)
    else:
        x = densities.span(problem.laws, pieces.edges[1:-1])
        heights = densities.heights(problem.laws, x)
        ax.locator_params(axis="x", integer=not problem.is_continuous)
    curves = [(f"state {plots.plain(s)}", row) for s, row in zip(loss.states, heights, strict=True)]
    top = densities.draw(ax, x, curves, discrete=not problem.is_continuous)
    pieces, half = pieces.merged(), 0.0 if problem.is_continuous else 0.5
    edges, floor = (pieces.edges + half).clip(x[0] - half, x[-1] + half), 0.0
    for code, chances in enumerate(np.pad(pieces.values, ((0, 1), (0, 0))).T):
        if chances.any():
            look = {"color": plots.colour(code), "alpha": 0.14, "linewidth": 0, "step": "post"}
            look["label"] = f"choose {plots.plain(loss.actions[code])}"
            ax.fill_between(
                edges, floor, floor + chances, transform=ax.get_xaxis_transform(), **look
            )
            floor = floor + chances
    # The legend goes in the room left above the curves.
    ax.set(xlim=edges[[0, -1]], ylim=(0, top * (1.1 + 0.08 * min(len(loss.actions), 6))))
    ylabel = "density" if problem.is_continuous else "probability"
    return plots.titled(ax, "outcome", ylabel, loc="upper right", ncols=2)

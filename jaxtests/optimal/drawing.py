"""The pictures of optimal tests. Each function draws on `ax`, or on new axes, and returns them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtests.optimal import densities
from jaxtests.optimal.rules import LineRule, ListedRule
from jaxtests.support import plots

_DASHES = "-", "--", "-.", (0, (5, 1, 1, 1, 1, 1))
# Above the axes, a legend can hide no curve.
_ABOVE = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3}


def hypotheses(ax: Any, rule: ListedRule | LineRule, weights: np.ndarray, null: str) -> Any:
    """A mixture of the nulls and the alternative, over a shading as high as `phi`."""
    ax = plots.new_axes() if ax is None else ax
    ax.locator_params("x", nbins=6, integer=isinstance(rule, ListedRule) or rule.laws[0].discrete)
    shown = np.flatnonzero([*weights, 1])
    if isinstance(rule, ListedRule):
        outcomes, heights, discrete = rule.problem.outcomes, rule.problem.mass[shown], True
        x = np.arange(len(outcomes))
        edges = np.append(x, len(x)) - 0.5
        if not isinstance(outcomes, range):
            densities.name_outcomes(ax, outcomes)
    else:
        laws = [rule.laws[at] for at in shown]
        x, discrete = densities.span(laws, rule.left[1:]), laws[0].discrete
        heights = densities.heights(laws, x)
        edges = np.append(rule.left, rule.right[-1]).clip(x[0] - discrete, x[-1]) + discrete / 2
    shading = {"color": "0.85", "linewidth": 0, "label": "chance of rejecting"}
    ax.fill_between(
        edges, np.append(rule.phi, 0), step="post", transform=ax.get_xaxis_transform(), **shading
    )
    curves = [(null, weights[shown[:-1]] @ heights[:-1]), ("alternative", heights[-1])]
    ax.set_ylim(0, 1.05 * densities.draw(ax, x, curves, discrete=discrete))
    return plots.titled(ax, "outcome", "probability" if discrete else "density", **_ABOVE)


def power_functions(
    ax: Any, parameter: str, values: np.ndarray, curves: Mapping[str, Any], alpha: float
) -> Any:
    ax = plots.new_axes() if ax is None else ax
    for number, (name, powers) in enumerate(curves.items()):
        ax.plot(values, powers, color=plots.colour(number), linestyle=_DASHES[number], label=name)
    return _finish_power(ax, parameter, alpha)


def envelope(ax: Any, columns: Mapping[str, Any], parameter: str, alpha: float) -> Any:
    """The first test in `columns` is the envelope. Dotted lines count failures as rejections."""
    ax = plots.new_axes() if ax is None else ax
    tests = np.asarray(columns["test"])
    for number, name in enumerate(dict.fromkeys(map(str, tests)), start=-1):
        keys = "value", "power", "se", "power_high"
        x, power, se, high = (np.asarray(columns[key])[tests == name] for key in keys)
        colour = "0.72" if number < 0 else plots.colour(number)
        label = plots.plain(name)
        plots.banded(ax, x, power, se, 1, colour, label, None)
        ax.lines[-1].set(**{"linewidth": 4.5} if number < 0 else {"linestyle": _DASHES[number % 4]})
        if np.any(high - power > 1e-3):
            ax.plot(x, high, ":", color=colour, label=f"{label}, failures rejecting")
    return _finish_power(ax, parameter, alpha)


def frontier(ax: Any, sizes: np.ndarray, powers: np.ndarray, test: tuple[float, float]) -> Any:
    ax = plots.new_axes() if ax is None else ax
    ax.plot(sizes, powers, color=plots.colour(0), label="most powerful tests")
    ax.plot(*test, "o", color=plots.colour(1), label="this test")
    ax.plot([0, 1], [0, 1], "--", color="0.35", linewidth=0.9, label="ignoring the data")
    return plots.titled(ax, "size", "power", **_ABOVE)


def ratios(ax: Any, label: str, statistic: np.ndarray, curves: Mapping[str, np.ndarray]) -> Any:
    ax = plots.new_axes() if ax is None else ax
    # The far tails of a statistic would squeeze the rest into a line.
    low, high = np.quantile(statistic, [0.02, 0.98])
    shown = (statistic >= low) & (statistic <= high)
    for number, (name, curve) in enumerate(curves.items()):
        colour = plots.colour(number)
        ax.plot(statistic[shown], curve[shown], ".", ms=2.5, color=colour, label=name)
    return plots.titled(ax, label, "log-likelihood ratio", **_ABOVE)


def _finish_power(ax: Any, parameter: str, alpha: float) -> Any:
    ax.axhline(alpha, color="0.35", linestyle="--", linewidth=0.9, label="level", zorder=1)
    ax.set_ylim(0, 1.02)
    return plots.titled(ax, parameter, "power", **_ABOVE)

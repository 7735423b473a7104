"""The pictures of optimal tests. Each function draws on `ax`, or on new axes, and returns them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtests.optimal.rules import LineRule, ListedRule
from jaxtests.support import plots

_DASHES = "-", "--", "-.", (0, (5, 1, 1, 1, 1, 1))
_POINTS = 600
_MOST_MARKERS = 60


def hypotheses(ax: Any, rule: ListedRule | LineRule, weights: np.ndarray, null: str) -> Any:
    """A mixture of the nulls and the alternative, over a shading as high as `phi`."""
    ax = plots.new_axes() if ax is None else ax
    ax.locator_params("x", nbins=6, integer=isinstance(rule, ListedRule) or rule.laws[0].discrete)
    if isinstance(rule, ListedRule):
        outcomes, heights, discrete = rule.problem.outcomes, rule.problem.mass, True
        x = np.arange(len(outcomes))
        edges, phi = np.append(x, len(x)) - 0.5, rule.phi
        if not isinstance(outcomes, range):
            step = -(-len(x) // 12)
            ax.set_xticks(x[::step], list(map(str, outcomes[::step])), parse_math=False)
    else:
        x, discrete = _span(rule, weights), rule.laws[0].discrete
        with np.errstate(all="ignore"):
            heights = np.exp([law.log_density(x) for law in rule.laws])
        edges = np.append(rule.left, rule.right[-1]).clip(x[0] - discrete, x[-1]) + discrete / 2
        phi = rule.phi
    shading = {"color": "0.85", "linewidth": 0, "label": "chance of rejecting"}
    ax.fill_between(
        edges, np.append(phi, 0), step="post", transform=ax.get_xaxis_transform(), **shading
    )
    marker = "o" if discrete and len(x) <= _MOST_MARKERS else ""
    curves = {null: weights @ np.nan_to_num(heights[:-1]), "alternative": heights[-1]}
    for number, (name, curve) in enumerate(curves.items()):
        colour = plots.colour(number)
        ax.plot(x, curve, ":" if marker else "-", marker=marker, ms=4, color=colour, label=name)
    ax.set_ylim(bottom=0)
    return _finish(ax, "outcome", "probability" if discrete else "density")


def _span(rule: LineRule, weights: np.ndarray) -> np.ndarray:
    """Points over the bulk of the laws and every finite end of the region."""
    shown = [law for law, weight in zip(rule.laws, [*weights, 1], strict=True) if weight]
    first, median, third = np.array([law.quartiles for law in shown]).T
    reach = 3 * np.maximum(third - first, shown[0].discrete)
    ends = rule.left[1:][np.abs(rule.left[1:, None] - median).min(1) < 10 * reach.max()]
    low = max(min([*(median - reach), *(ends - reach.min() / 3)]), min(law.low for law in shown))
    high = min(max([*(median + reach), *(ends + reach.min() / 3)]), max(law.high for law in shown))
    x = np.linspace(low, high, _POINTS)
    return np.unique(x.round()) if shown[0].discrete else x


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
        # matplotlib leaves a label that starts with an underscore out of the legend.
        label = f" {name}" if name.startswith("_") else name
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
    return _finish(ax, "size", "power")


def ratios(ax: Any, label: str, statistic: np.ndarray, curves: Mapping[str, np.ndarray]) -> Any:
    ax = plots.new_axes() if ax is None else ax
    # The far tails of a statistic would squeeze the rest into a line.
    low, high = np.quantile(statistic, [0.02, 0.98])
    shown = (statistic >= low) & (statistic <= high)
    for number, (name, curve) in enumerate(curves.items()):
        colour = plots.colour(number)
        ax.plot(statistic[shown], curve[shown], ".", ms=2.5, color=colour, label=name)
    return _finish(ax, label, "log-likelihood ratio")


def _finish_power(ax: Any, parameter: str, alpha: float) -> Any:
    ax.axhline(alpha, color="0.35", linestyle="--", linewidth=0.9, label="level", zorder=1)
    ax.set_ylim(0, 1.02)
    return _finish(ax, parameter, "power")


def _finish(ax: Any, xlabel: str, ylabel: str) -> Any:
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel)
    # Above the axes it can hide no curve.
    above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3}
    for text in ax.legend(frameon=False, fontsize="small", **above).get_texts():
        text.set_parse_math(False)
    return plots.finish(ax, legend=False)

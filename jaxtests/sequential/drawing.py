"""Plots of paths, operating characteristics, designs and confidence sequences."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtests.base.rule import Decision
from jaxtests.sequential import reports
from jaxtests.support import plots
from jaxtests.support.errors import InputError, unknown

if TYPE_CHECKING:
    from jaxtests.sequential.characteristics import Characteristics
    from jaxtests.sequential.designs import GroupSequential
    from jaxtests.sequential.monitoring import Monitor
    from jaxtests.sequential.replays import KeptPaths

_DECISIONS = {"reject": "#D55E00", "accept": "#0072B2", "continue": "0.55", "failed": "#CC79A7"}
_CURVES = {
    "oc": ("reject_rate", "reject_se", "chance of rejecting"),
    "asn": ("asn", "asn_se", "mean sample size"),
}
_MOST_PATHS, _MOST_INTERVALS = 50, 400
_BOUND = {"color": "0.15", "linewidth": 1.2, "linestyle": "--"}


def characteristics(results: Mapping[str, "Characteristics"], kind: str | None, ax: Any) -> Any:
    first = next(iter(results.values()))
    if kind is None and first.is_grid and ax is None:
        axes = plots.new_axes(2)
        for each, own in zip(_CURVES, axes, strict=True):
            characteristics(results, each, own)
        return axes
    kind = kind or ("oc" if first.is_grid else "paths" if first.paths else "sizes")
    if kind not in (*_CURVES, "sizes", "paths"):
        raise InputError(unknown("kind of plot", kind, [*_CURVES, "sizes", "paths"]))
    if kind == "paths":
        if first.paths is None or isinstance(first.paths, list) or len(results) > 1:
            raise InputError("paths are drawn for one rule and truth, simulated with keep=50.")
        return paths(first.paths, ax)
    ax = plots.new_axes() if ax is None else ax
    if kind == "sizes":
        _sizes(results, ax)
    else:
        along = next((k for k, v in first.truth_columns().items() if len(set(v)) > 1), None)
        if along is None:
            raise InputError("this plot needs a grid, as in truth={'p': [0.05, 0.1, 0.15]}.")
        curves(ax, {name: found.columns() for name, found in results.items()}, along, kind)
    return plots.finish(ax, legend=len(ax.get_legend_handles_labels()[1]) > 1)


def curves(ax: Any, rules: Mapping[str, Mapping[str, Any]], along: str, kind: str) -> None:
    """Each rule's rejection rate or mean sample size against the column `along`."""
    value, error, label = _CURVES[kind]
    for number, (name, columns) in enumerate(rules.items()):
        order = np.argsort(np.asarray(columns[along]), kind="stable")
        x, y, se = (np.asarray(columns[key])[order] for key in (along, value, error))
        marker = "o" if len(x) <= 15 else None
        plots.banded(
            ax, x, y, se, 1 if kind == "oc" else np.inf, plots.colour(number), name, marker
        )
    ax.set_xlabel(along.replace("truth.", "true ", 1), parse_math=False)
    ax.set(ylabel=label, ylim=(0, 1.02 if kind == "oc" else None))


def _sizes(results: Mapping[str, "Characteristics"], ax: Any) -> None:
    lines = [(name, found, i) for name, found in results.items() for i in range(len(found.stops))]
    ends = []
    for number, (name, found, i) in enumerate(lines):
        decisions, n, mass = found.stops[i].entries()
        stopped = np.where(decisions == Decision.CONTINUE, 0.0, mass).cumsum() / mass.sum()
        truth = [f"{k[6:]} = {v[i]:g}" for k, v in found.truth_columns().items() if len(set(v)) > 1]
        label = ", ".join([name] * (len(results) > 1) + truth)
        ax.step([0, *n], [0, *stopped], where="post", color=plots.colour(number), label=label)
        ends.append(np.atleast_1d(found.quantile(0.995))[i])
    ax.set(
        xlabel="observations", ylabel="share decided", xlim=(0, 1.02 * max(ends)), ylim=(0, 1.02)
    )


def paths(kept: "KeptPaths", ax: Any) -> Any:
    ax = plots.new_axes() if ax is None else ax
    count, labelled = min(len(kept), _MOST_PATHS), set()
    for index in range(count):
        (n, statistic, *bounds), decision = kept.trajectory(index), kept.decision[index]
        name, colour = "undecided" if decision == "continue" else decision, _DECISIONS[decision]
        ax.plot(n, statistic, color=colour, linewidth=0.7, alpha=0.6)
        label = None if name in labelled else name
        ax.plot(n[-1:], statistic[-1:], "o", color=colour, markersize=3.5, label=label)
        labelled.add(name)
        if index == kept.n[:count].argmax():
            _bounds(ax, n, *bounds)
    ax.set(xlabel="observations", ylabel=kept.rule.measure, xlim=(0, None))
    ax.set_title(kept.rule.title, parse_math=False, fontsize="medium", wrap=True)
    return plots.finish(ax)


def _bounds(ax: Any, n: Any, lower: Any, upper: Any) -> None:
    for bound, label in ((upper, "bounds"), (lower, None)):
        shown = np.where(np.isfinite(bound), bound, np.nan)
        ax.plot(n, shown, label=label, marker="_" if len(n) <= 20 else None, zorder=3, **_BOUND)


def design(plan: "GroupSequential", ax: Any) -> Any:
    ax = plots.new_axes() if ax is None else ax
    names = {"two-sided": ("reject", "reject"), "greater": ("reject", "accept")}
    sides = names.get(plan.plan.alternative, ("accept", "reject"))
    for bound, name in zip((plan.upper, plan.lower), sides, strict=True):
        if (shown := np.isfinite(bound)).any():
            label = None if name in ax.get_legend_handles_labels()[1] else name
            ax.plot(plan.looks[shown], bound[shown], "o-", color=_DECISIONS[name], label=label)
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.set(xlabel="share of the planned information", ylabel="z", xlim=(0, None))
    ax.set_title(plan.title, fontsize="medium", wrap=True)
    return plots.finish(ax)


def monitor(watched: "Monitor", kind: str | None, ax: Any) -> Any:
    # Each interval takes milliseconds, and a picture cannot show thousands.
    history = reports.history(watched, _MOST_INTERVALS if watched.rule.is_evidence else None)
    if history.empty:
        raise InputError("there is nothing to plot before the first update.")
    kinds = ["interval"] * ("low" in history) + ["statistic"]
    if (kind := kind or kinds[0]) not in kinds:
        raise InputError(unknown("kind of plot for this rule", kind, kinds))
    ax = plots.new_axes() if ax is None else ax
    groups = history.groupby("arm", sort=False) if "arm" in history else [("estimate", history)]
    for number, (arm, rows) in enumerate(groups):
        colour, n = plots.colour(number), rows["n"]
        line = {"color": colour, "marker": "." if len(rows) <= 40 else None}
        if kind == "interval":
            low, high = (np.clip(rows[end], -1e300, 1e300) for end in ("low", "high"))
            ax.plot(n, rows["effect"], label=arm, **line)
            ax.fill_between(n, low, high, color=colour, alpha=0.2, linewidth=0)
        else:
            ax.plot(n, rows["statistic"], label=arm if "arm" in history else None, **line)
    if kind == "interval":
        _frame_intervals(
            ax, history, getattr(watched.rule, "mean", getattr(watched.rule, "p", 0.0))
        )
    else:
        _bounds(ax, n, rows["lower"], rows["upper"])
        ax.set_ylabel(watched.rule.measure)
    if watched.decision != "continue":
        ax.axvline(
            watched.n, color=_DECISIONS[watched.decision], linewidth=1, label=watched.decision
        )
    ax.set(xlabel="observations", xlim=(0, None))
    ax.set_title(watched.rule.title, parse_math=False, fontsize="medium", wrap=True)
    return plots.finish(ax)


def _frame_intervals(ax: Any, history: Any, null: float) -> None:
    """The first intervals are vast, so the later ones set the scale."""
    later = history[history["n"] >= history["n"].max() / 12][["low", "effect", "high"]].to_numpy()
    values = np.append(later[np.isfinite(later)], null)
    margin = 0.15 * np.ptp(values) or 1.0
    ax.axhline(null, label="null", **_BOUND)
    ax.set(ylim=(values.min() - margin, values.max() + margin), ylabel="effect, with its interval")

"""Laws and listed outcomes along a plot's horizontal axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxtests.optimal.laws import Law
from jaxtests.support import plots

_POINTS, _POINTS_EACH, _MOST_MARKERS, _MOST_TICKS = 600, 150, 60, 12


def span(laws: Sequence[Law], marks: np.ndarray) -> np.ndarray:
    """Points over the bulk of the laws, and the `marks` that are near it."""
    first, median, third = np.array([law.quartiles for law in laws]).T
    reach = 2.5 * np.maximum(third - first, laws[0].discrete)
    near = marks[abs(marks[:, None] - median).min(1) < 10 * reach.max()]
    ends = np.r_[median - reach, median + reach, near - reach.min() / 3, near + reach.min() / 3]
    # Even steps alone could pass over a narrow law.
    own = np.linspace(median - reach, median + reach, _POINTS_EACH).ravel()
    low, high = min(law.low for law in laws), max(law.high for law in laws)
    ends = ends.clip(low, high)
    x = np.r_[np.linspace(ends.min(), ends.max(), _POINTS), own.clip(low, high)]
    return np.unique(x.round() if laws[0].discrete else x)


def heights(laws: Sequence[Law], x: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.exp([law.log_density(x) for law in laws])


def name_outcomes(ax: Any, outcomes: Sequence[Any]) -> None:
    step = -(-len(outcomes) // _MOST_TICKS)
    labels = map(plots.plain, outcomes[::step])
    ax.set_xticks(range(0, len(outcomes), step), labels, parse_math=False)


def draw(ax: Any, x: np.ndarray, curves: list[tuple[str, Any]], *, discrete: bool) -> float:
    """Draw each curve. Returns the height that shows them, but for spikes that have no top."""
    style, tops = "o:" if discrete and len(x) <= _MOST_MARKERS else "-", []
    for number, (name, curve) in enumerate(curves):
        is_finite = np.isfinite(curve)
        shown = np.where(is_finite, curve, np.nan)
        ax.plot(x, shown, style, color=plots.colour(number), markersize=4, label=name)
        evenly = np.interp(np.linspace(x[0], x[-1], _POINTS), x[is_finite], curve[is_finite])
        tops.append(np.nanmax(shown) if is_finite.all() else 1.5 * np.quantile(evenly, 0.98))
    return float(max(tops))

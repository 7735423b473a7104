"""What intervals return: one for a function of the parameters, and a profile likelihood's curve."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtests.support import plots
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table, Tabular

_POINTS, _MOST_POINTS = 61, 10_000


@dataclasses.dataclass(frozen=True, repr=False)
class Interval(Tabular):
    """It unpacks as `low, high`. `se` is by the delta method."""

    estimate: float
    se: float
    low: float
    high: float
    level: float
    method: str

    def __iter__(self) -> Any:
        return iter((self.low, self.high))

    def table(self) -> Table:
        columns = {name: [getattr(self, name)] for name in ("estimate", "se", "low", "high")}
        return Table(f"{100 * self.level:g}% interval, by the {self.method} method", columns)


@dataclasses.dataclass(frozen=True, repr=False)
class Profile(Tabular):
    """The LR statistic for each value of one parameter, with the others refitted."""

    name: str
    values: np.ndarray
    #: NaN where the refit failed.
    statistic: np.ndarray
    estimate: float
    se: float
    level: float
    #: The statistic at which the interval ends, and those ends.
    cutoff: float
    interval: tuple[float, float]

    def table(self) -> Table:
        low, high = self.interval
        title = f"Profile of {self.name}: {100 * self.level:g}% interval {low:.6g} to {high:.6g}"
        return Table(title, {"value": self.values, "statistic": self.statistic})

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve beside Wald's parabola. Returns the matplotlib axes."""
        ax = plots.new_axes() if ax is None else ax
        ax.plot(self.values, self.statistic, color=plots.colour_of("lr"), label="profile")
        if np.isfinite(self.se):
            parabola = ((self.values - self.estimate) / self.se) ** 2
            ax.plot(self.values, parabola, ":", color=plots.colour_of("wald"), label="Wald")
        label = f"{100 * self.level:g}% cut-off"
        ax.axhline(self.cutoff, color="0.35", linestyle="--", linewidth=0.9, label=label)
        ax.set_xlabel(self.name, parse_math=False)
        ax.set(ylabel="twice the fall in log-likelihood", ylim=(0, 2.2 * self.cutoff))
        return plots.finish(ax)


def curve_values(given: Any, reach: Callable[[], Any], estimate: float, scale: float) -> np.ndarray:
    """The user's values; or a grid between the ends that `reach` finds, cut short if infinite."""
    if given is not None:
        values = np.atleast_1d(given)
        is_numbers = values.dtype.kind in "fiu" and values.ndim == 1
        if not (is_numbers and 0 < len(values) <= _MOST_POINTS and np.isfinite(values).all()):
            raise InputError(f"values must be a list of 1 to {_MOST_POINTS:,} finite numbers.")
        return values.astype(float)
    ends = np.array(reach())
    known = [value for value in (*ends, estimate) if np.isfinite(value)] or [0.0]
    span = 4 * np.ptp(known) or 10 * max(scale, abs(known[0]))
    low, high = np.where(np.isfinite(ends), ends, [min(known) - span, max(known) + span])
    return np.linspace(low, high, _POINTS)

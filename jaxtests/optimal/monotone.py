"""A numerical check that a model's likelihood ratio is monotone in one statistic."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtests.base.model import Model
from jaxtests.inference.jobs import Settings
from jaxtests.optimal import drawing
from jaxtests.optimal.points import Grid, Point
from jaxtests.optimal.simulation import Experiment, per_data_set
from jaxtests.support.errors import InputError, whole_number
from jaxtests.support.tables import Table, Tabular, cell

# Every data set is kept, with its log-likelihood at every point.
_MOST_VALUES = 2 * 10**7
# A fall below this share of the log-likelihood may be rounding.
_ROUNDING = 1e-11


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class MonotoneRatio(Tabular):
    """Whether the likelihood ratio of each pair of neighbouring values moves one way."""

    title: str
    parameter: str
    values: np.ndarray
    #: Each data set's statistic, in the order in which the ratios should rise.
    statistic: np.ndarray
    #: By data set and pair; NaN where the data are impossible under both.
    log_ratios: np.ndarray
    #: For each pair, the furthest that its log ratio falls back, beyond rounding.
    reversals: np.ndarray
    #: "increasing" or "decreasing" in the statistic; `None` if no statistic was given.
    direction: str | None

    @property
    def ok(self) -> bool:
        """False proves that the ratio is not monotone. True holds for the data sets tried."""
        return not self.reversals.any()

    def table(self) -> Table:
        within = "the statistic" if self.direction else "any statistic"
        if not self.ok:
            verdict = f"The likelihood ratio is not monotone in {within}."
        elif self.direction:
            verdict = f"The ratio is {self.direction} in it: a one-sided test on it is UMP."
        else:
            verdict = "All pairs rank the data alike: a one-sided Neyman-Pearson test is UMP."
        columns = {"low": self.values[:-1], "high": self.values[1:], "reversal": self.reversals}
        tried = f"Checked on {len(self.statistic):,} data sets drawn along the grid."
        return Table(self.title, columns, [verdict, tried])

    def plot(self, ax: Any = None) -> Any:
        """Draw the log ratios of up to six pairs, the worst among them, against the statistic."""
        evenly = np.linspace(0, len(self.reversals) - 1, 5).astype(int)
        names = [cell(value) for value in self.values]
        curves = {
            f"{self.parameter} {names[i + 1]} over {names[i]}": self.log_ratios[:, i]
            for i in np.union1d(evenly, self.reversals.argmax())
        }
        label = "statistic" if self.direction else "data sets, ranked by their ratios"
        return drawing.ratios(ax, label, self.statistic, curves)


def monotone_ratio(
    model: Model,
    *,
    grid: Point,
    n: int | None = None,
    statistic: Callable[..., Any] | None = None,
    known: Point | None = None,
    x: Any = None,
    reps: int = 1000,
    seed: int = 0,
    settings: Settings = None,
) -> MonotoneRatio:
    """Look for data that break the monotone likelihood ratio, which one-sided UMP tests rest on.

    Args:
        model: a `Model` with a sampler.
        grid: one parameter and its values.
        n: the observations in a data set. The answer can differ between 1 and more.
        statistic: a function from a batch of data sets, `y` or `y, x`, to a number for each.
            Without it, the check is whether any statistic would do.
        known: the value of every other parameter.
        reps: the data sets drawn at each value.
        x, seed, settings: as for `jt.power`.

    >>> import jaxtests as jt
    >>> monotone_ratio(jt.models.cauchy(scale=1.0), grid={"loc": [0, 1, 2]}, n=1).ok
    False
    """
    experiment = Experiment(model, n, x, settings, seed, progress=False)
    parameters, along = experiment.parameters(), Grid.of(model, grid)
    count = len(along.values)
    if count < (fewest := 3 if statistic is None else 2):
        raise InputError(f"grid needs {fewest} or more different values; it has {count}.")
    if not (statistic is None or callable(statistic)):
        raise InputError("statistic must be a function, such as lambda y: y.sum(axis=1).")
    reps = whole_number(f"reps, for a grid of {count},", reps, 2, _MOST_VALUES // count**2)
    points = along.points(parameters, known)
    sources = [experiment.at(truth, points) for truth in points]
    logliks = np.concatenate([part for source in sources for part in source.logliks(reps)])
    with np.errstate(invalid="ignore"):
        ratios = np.diff(logliks, axis=1)
    noise = _ROUNDING * (1 + np.abs(np.nan_to_num(logliks, neginf=0.0)))
    noise = noise[:, 1:] + noise[:, :-1]
    # If any order suits all pairs this one does: by the values that the data allow, then by ratio.
    allowed = np.where(logliks > -np.inf, np.arange(count), np.nan)
    keys = [np.where(np.isfinite(ratios), ratios, 0).sum(1), np.nanmean(allowed, axis=1)]
    orders: dict[str | None, np.ndarray]
    if statistic is None:
        shown, orders = None, {None: np.lexsort(keys)}
    else:
        batches = (batch for source in sources for batch in source.batches(reps))
        shown = np.concatenate([per_data_set("statistic", statistic(*b), m) for m, b in batches])
        if np.isnan(shown).any():
            raise InputError("statistic returned NaN; it must give every data set a number.")
        # Among equal statistics the ratios are put in falling order, so that any difference shows.
        orders = {
            name: np.lexsort([-keys[0], -keys[1], sign * shown])
            for name, sign in [("increasing", 1), ("decreasing", -1)]
        }
    found = {name: _reversals(ratios[order], noise[order]) for name, order in orders.items()}
    direction = min(found, key=lambda name: found[name].sum())
    order = orders[direction]
    return MonotoneRatio(
        f"{model.name}: monotone likelihood ratio in {along.label}, n = {sources[0].n:,}",
        along.label,
        along.values,
        np.arange(len(order)) if shown is None else shown[order],
        ratios[order],
        found[direction],
        direction,
    )


def _reversals(ratios: np.ndarray, noise: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        falls = np.fmax.accumulate(ratios - noise) - (ratios + noise)
    return np.fmax.reduce(falls, initial=0.0)

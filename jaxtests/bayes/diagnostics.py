"""What a diagnostic test's result means, given how common the condition is."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit, xlog1py, xlogy

from jaxtests.bayes.arguments import chances, counts, inner_chance, single
from jaxtests.bayes.beliefs import belief
from jaxtests.bayes.scores import Comparison, wilson
from jaxtests.decision.losses import log_of
from jaxtests.support import plots
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table, Tabular

_FIGURES = "sensitivity", "specificity", "lr_positive", "lr_negative", "ppv", "npv", "break_even"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Diagnostic(Tabular):
    """A figure is NaN where it describes a result that cannot happen."""

    prevalence: Any
    sensitivity: float
    specificity: float
    #: From counts: `(low, high)` for each figure, at this `level`. The prevalence counts as known.
    intervals: Mapping[str, tuple[Any, Any]] | None = None
    level: float | None = None

    @property
    @np.errstate(all="ignore")
    def lr_positive(self) -> float:
        """What a positive result multiplies the odds of the condition by."""
        return np.divide(self.sensitivity, 1 - self.specificity)

    @property
    @np.errstate(all="ignore")
    def lr_negative(self) -> float:
        return np.divide(1 - self.sensitivity, self.specificity)

    @property
    def ppv(self) -> Any:
        """The probability of the condition after a positive result."""
        return expit(_log_odds(self.prevalence, self.lr_positive))

    @property
    def npv(self) -> Any:
        """The probability of being free of it after a negative result."""
        return expit(-_log_odds(self.prevalence, self.lr_negative))

    @property
    def break_even(self) -> float:
        """The prevalence above which a positive result is more likely true than false."""
        return 1 / (1 + self.lr_positive)

    def after(self, *, positives: int = 0, negatives: int = 0) -> Any:
        """The probability of the condition after repeated tests, in any order.

        The results are taken as independent given the condition. A test whose errors repeat for
        the same person gives less evidence than this.
        """
        up = single("positives", counts("positives", positives))
        down = single("negatives", counts("negatives", negatives))
        with_it = xlogy(up, self.sensitivity) + xlog1py(down, -self.sensitivity)
        without = xlog1py(up, -self.specificity) + xlogy(down, self.specificity)
        prior = belief(np.stack([self.prevalence, 1 - self.prevalence], -1))
        return prior.update(log_likelihood=[with_it, without])[0]

    def frequencies(self, people: int = 100_000) -> str:
        """The figures as natural frequencies."""
        total = single("people", counts("people", people, 1))
        ill = total * single("for frequencies, prevalence", np.asarray(self.prevalence))
        hits, alarms = ill * self.sensitivity, (total - ill) * (1 - self.specificity)
        ill_, hits_, well, alarms_, flagged = (
            f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
            for count in (ill, hits, total - ill, alarms, hits + alarms)
        )
        return (
            f"Of {total:,.0f} people, {ill_} have the condition, and {hits_} of them test positive."
            f" Of the other {well}, {alarms_} test positive too. So {hits_} of the {flagged}"
            " positives have it."
        )

    def table(self) -> Table:
        notes = ["after() takes repeated tests as independent, given the condition."]
        if self.intervals:
            notes.append(f"Score intervals at {self.level:g}; the prevalence is taken as known.")
        if np.ndim(self.prevalence):
            columns = {"prevalence": self.prevalence}
            for name in ("ppv", "npv"):
                columns[name] = getattr(self, name)
                if self.intervals:
                    columns[f"{name}_low"], columns[f"{name}_high"] = self.intervals[name]
            title = f"Sensitivity {self.sensitivity:g}, specificity {self.specificity:g}"
            return Table(title, {name: np.ravel(v) for name, v in columns.items()}, notes)
        columns = {"figure": list(_FIGURES), "value": [getattr(self, name) for name in _FIGURES]}
        if self.intervals:
            columns["low"], columns["high"] = zip(*map(self.intervals.get, _FIGURES), strict=True)
        title = f"Diagnostic test at a prevalence of {self.prevalence:g}"
        return Table(title, columns, [*self.frequencies().replace(". ", ".\n").split("\n"), *notes])

    def plot(self, ax: Any = None) -> Any:
        """The probability of the condition after each result, against the prevalence."""
        ax = plots.new_axes() if ax is None else ax
        marked = np.ravel(self.prevalence)
        grid = np.geomspace(marked[marked > 0].min(initial=1e-3) / 10, 1 - 1e-9, 600)
        for number, result in enumerate(("positive", "negative")):
            ratio, colour = getattr(self, f"lr_{result}"), plots.colour(number)
            ax.plot(grid, expit(_log_odds(grid, ratio)), color=colour, label=f"after a {result}")
            ax.plot(marked, expit(_log_odds(marked, ratio)), "o", color=colour)
            if self.intervals:
                band = (expit(_log_odds(grid, end)) for end in self.intervals[f"lr_{result}"])
                ax.fill_between(grid, *band, color=colour, alpha=0.2, linewidth=0)
        ax.plot(grid, grid, ":", color="0.35", label="untested")
        ax.axvline(self.break_even, color="0.35", linestyle="--", linewidth=0.9, label="break-even")
        ax.set(xscale="log", xlabel="prevalence", ylabel="probability of the condition")
        return plots.finish(ax)


@np.errstate(invalid="ignore")
def _log_odds(prevalence: Any, ratio: Any) -> Any:
    return logit(prevalence) + log_of(ratio)


def diagnostic(*, prevalence: Any, sensitivity: float, specificity: float) -> Diagnostic:
    """Predictive values and likelihood ratios. `prevalence` may be an array.

    >>> round(float(diagnostic(prevalence=0.001, sensitivity=0.99, specificity=0.95).ppv), 6)
    0.019435
    """
    return Diagnostic(
        chances("prevalence", prevalence)[()],
        single("sensitivity", chances("sensitivity", sensitivity)),
        single("specificity", chances("specificity", specificity)),
    )


def diagnostic_from_counts(
    *,
    prevalence: Any,
    true_positives: int,
    false_negatives: int,
    true_negatives: int,
    false_positives: int,
    level: float = 0.95,
) -> Diagnostic:
    """The same from a study of the test, with `intervals`.

    `prevalence` is that of the people to be tested, which is seldom the study's own.
    """
    level = inner_chance("level", level)
    hits = single("true_positives", counts("true_positives", true_positives))
    misses = single("false_negatives", counts("false_negatives", false_negatives))
    clears = single("true_negatives", counts("true_negatives", true_negatives))
    alarms = single("false_positives", counts("false_positives", false_positives))
    sizes = hits + misses, clears + alarms
    if not all(sizes):
        raise InputError("the study needs people with the condition and people without it.")
    test = diagnostic(
        prevalence=prevalence, sensitivity=hits / sizes[0], specificity=clears / sizes[1]
    )
    up = Comparison((hits, alarms), sizes, "ratio").interval(level)
    down = Comparison((misses, clears), sizes, "ratio").interval(level)
    intervals: dict[str, Any] = {
        "sensitivity": wilson(hits, sizes[0], level),
        "specificity": wilson(clears, sizes[1], level),
        "lr_positive": up,
        "lr_negative": down,
        "ppv": tuple(expit(_log_odds(test.prevalence, end)) for end in up),
        "npv": tuple(expit(-_log_odds(test.prevalence, end)) for end in down[::-1]),
        "break_even": tuple(1 / (1 + end) for end in up[::-1]),
    }
    return dataclasses.replace(test, intervals=intervals, level=level)

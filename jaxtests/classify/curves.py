"""The ROC curve of one score: its area, its thresholds and its precision."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.tails import chi2_critical
from jaxtests.classify.tallies import Tally
from jaxtests.decision.losses import ratio_threshold
from jaxtests.support import plots
from jaxtests.support.errors import FitError, probability
from jaxtests.support.tables import Table, Tabular

_DRAWN_STEPS = 2000
_TIE = 1e-12
NO_VARIANCE = "DeLong's variance needs at least two events and two non-events."


class Source(NamedTuple):
    """Where a curve comes from."""

    words: str
    prevalence: float
    #: The numbers of events and of non-events; None for known laws.
    sizes: tuple[int, int] | None


@dataclasses.dataclass(frozen=True, repr=False)
class OperatingPoint(Tabular):
    """What follows from flagging the rows that score `threshold` or more."""

    threshold: float
    fpr: float
    tpr: float
    precision: float
    prevalence: float
    title: str

    def table(self) -> Table:
        figures = {name: [value] for name, value in vars(self).items() if name != "title"}
        return Table(self.title, figures, ["Flag the scores at or above the threshold."])


@dataclasses.dataclass(frozen=True, repr=False)
class CheapestPoint(OperatingPoint):
    #: Expected, for each row.
    cost: float
    #: The likelihood ratio at which flagging starts to pay: the curve's slope here.
    ratio: float


@dataclasses.dataclass(frozen=True, repr=False)
class FixedSizePoint(OperatingPoint):
    #: Flagging the next lower score with this probability makes the size exact.
    gamma: float
    randomised_tpr: float


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class PrecisionRecall(Tabular):
    """Precision and recall at each distinct score, from the highest down."""

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    prevalence: float

    @property
    def average_precision(self) -> float:
        """Precision averaged over the events, without interpolation."""
        gains = np.diff(self.recall, prepend=0)
        return float(gains[gains > 0] @ self.precision[gains > 0])

    def columns(self) -> dict[str, Any]:
        return {"threshold": self.thresholds, "precision": self.precision, "recall": self.recall}

    def table(self) -> Table:
        figures = {"prevalence": [self.prevalence], "average_precision": [self.average_precision]}
        return Table(f"Precision and recall at {len(self.recall):,} thresholds", figures)

    def plot(self, ax: Any = None, *, label: object = None) -> Any:
        """Draw precision against recall. Returns the matplotlib axes."""
        ax = plots.new_axes() if ax is None else ax
        shown = _thinned(self.recall + np.linspace(0, 1, len(self.recall)))
        x, y = np.r_[0, self.recall[shown]], np.r_[self.precision[0], self.precision[shown]]
        name = _legend(label, f"average precision {self.average_precision:.3f}")
        ax.step(x, y, where="pre", linewidth=1.4, label=name)
        ax.axhline(self.prevalence, color="0.6", linestyle="--", linewidth=0.9)
        ax.set_ylim(0, 1.02)
        return plots.titled(ax, "recall", "precision")


class Roc(Tabular):
    """Every test of the form "flag a score of t or more": its size `fpr` and its power `tpr`."""

    def __init__(self, tally: Tally, variance: float, source: Source) -> None:
        self._tally, self._source = tally, source
        #: The chance that an event outscores a non-event. Below a half, the score is reversed.
        self.auc = tally.auc
        #: DeLong's; NaN if a class has one row.
        self.variance = variance
        self.se, self.gini, self.prevalence = (
            math.sqrt(variance),
            2 * self.auc - 1,
            source.prevalence,
        )

    @functools.cached_property
    def thresholds(self) -> np.ndarray:
        """Each distinct score, from the highest down, after one that flags nothing."""
        scores = self._tally.scores[::-1]
        is_long = scores.dtype.kind in "iu" and max(-int(scores[-1]), int(scores[0])) > 2**53
        # Nothing compares as at least NaN.
        beyond = np.array(
            [np.nan if scores[0] == np.inf else np.inf], np.longdouble if is_long else float
        )
        return np.concatenate([beyond, scores])

    @functools.cached_property
    def fpr(self) -> np.ndarray:
        return _share_flagged(self._tally.others)

    @functools.cached_property
    def tpr(self) -> np.ndarray:
        return _share_flagged(self._tally.events)

    @functools.cached_property
    def _widest(self) -> int:
        return 1 + int(abs(self.tpr - self.fpr)[1:].argmax())

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the classes' distributions."""
        return float(abs(self.tpr[self._widest] - self.fpr[self._widest]))

    @property
    def ks_threshold(self) -> float:
        return self.thresholds[self._widest].item()

    def confint(self, level: float = 0.95) -> tuple[float, float]:
        """DeLong's interval for the AUC, cut off at 0 and 1."""
        tail = 1 - probability("level", level, 0.95)
        if math.isnan(self.variance):
            raise FitError(NO_VARIANCE)
        if self._is_degenerate and self._source.sizes:
            # Every pair came out alike. Disjoint pairs are independent, which bounds that chance.
            least = (tail / 2) ** (1 / min(self._source.sizes))
            return self.auc * least, 1 - (1 - self.auc) * least
        reach = math.sqrt(chi2_critical(tail, 1) * self.variance)
        return max(self.auc - reach, 0.0), min(self.auc + reach, 1.0)

    @property
    def _is_degenerate(self) -> bool:
        return self._source.sizes is not None and self.se < _TIE

    def precision_recall(self, prevalence: float | None = None) -> PrecisionRecall:
        """The curve where this share of the rows are events; by default, as in the data."""
        share = self._share(prevalence)
        precision = _precision(self.fpr[1:], self.tpr[1:], share)
        return PrecisionRecall(self.thresholds[1:], precision, self.tpr[1:], share)

    def best_threshold(
        self, *, miss: float = 1.0, false_alarm: float = 1.0, prevalence: float | None = None
    ) -> CheapestPoint:
        """The threshold of least expected cost; the highest, if several tie.

        It is where the curve's slope, which is the score's likelihood ratio, falls through the
        Bayes rule's threshold.
        """
        share = self._share(prevalence)
        ratio = ratio_threshold(share, miss=miss, false_alarm=false_alarm)
        # In units of the cost of missing every event.
        costs = 1 - self.tpr + ratio * self.fpr if ratio < math.inf else self.fpr
        at = int(np.argmax(costs <= costs.min() * (1 + _TIE)))
        cost = share * miss * (1 - self.tpr[at]) + (1 - share) * false_alarm * self.fpr[at]
        title = f"Cheapest threshold when a miss costs {miss:g} and a false alarm {false_alarm:g}"
        return CheapestPoint(*self._point(at, share), title, float(cost), ratio)

    def threshold_at(self, size: float, *, prevalence: float | None = None) -> FixedSizePoint:
        """The most powerful threshold whose false-positive rate is at most `size`."""
        size, fpr, tpr = probability("size", size, 0.05, closed=True), self.fpr, self.tpr
        last = int(fpr.searchsorted(size * (1 + _TIE), "right")) - 1
        gamma, power = 0.0, tpr[last]
        if last + 1 < len(fpr) and tpr[last + 1] > power:
            gamma = max(size - fpr[last], 0) / (fpr[last + 1] - fpr[last])
            power += gamma * (tpr[last + 1] - power)
        # A higher threshold with the same power raises fewer false alarms.
        at = last if gamma else int(tpr.searchsorted(tpr[last]))
        point = self._point(at, self._share(prevalence))
        return FixedSizePoint(
            *point, f"Threshold of size at most {size:g}", float(gamma), float(power)
        )

    def _share(self, prevalence: float | None) -> float:
        return (
            self.prevalence if prevalence is None else probability("prevalence", prevalence, 0.01)
        )

    def _point(self, at: int, share: float) -> tuple[float, float, float, float, float]:
        fpr, tpr = self.fpr[at], self.tpr[at]
        precision = float(_precision(fpr, tpr, share))
        return self.thresholds[at].item(), float(fpr), float(tpr), precision, share

    def columns(self) -> dict[str, Any]:
        precision = _precision(self.fpr, self.tpr, self.prevalence)
        return {
            "threshold": self.thresholds,
            "fpr": self.fpr,
            "tpr": self.tpr,
            "precision": precision,
        }

    def table(self) -> Table:
        figures, notes = {"auc": self.auc}, []
        if math.isnan(self.variance):
            figures |= dict.fromkeys(["se", "low", "high"], math.nan)
            notes = [NO_VARIANCE]
        elif self._source.sizes:
            figures |= dict(zip(["se", "low", "high"], [self.se, *self.confint()], strict=True))
            notes = ["95% interval: normal, with DeLong's variance."]
        if self._is_degenerate:
            notes = [
                "All pairs came out alike, so DeLong's variance is 0; the 95% interval is a bound."
            ]
        if self.auc < 0.5 - _TIE:
            notes.append("An AUC below 0.5 means that events tend to score lower.")
        columns = {name: [x] for name, x in (figures | {"gini": self.gini, "ks": self.ks}).items()}
        return Table(f"ROC curve: {self._source.words}", columns, notes)

    def plot(self, ax: Any = None, *, label: object = None) -> Any:
        """Draw the curve. Returns the matplotlib axes."""
        ax = plots.new_axes() if ax is None else ax
        shown, name = _thinned(self.fpr + self.tpr), _legend(label, f"AUC {self.auc:.3f}")
        ax.plot(self.fpr[shown], self.tpr[shown], linewidth=1.4, label=name)
        ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=0.9, zorder=1)
        ax.set_aspect("equal")
        titles = "false-positive rate (size)", "true-positive rate (power)"
        return plots.titled(ax, *titles, loc="lower right")


def _share_flagged(counts: np.ndarray) -> np.ndarray:
    flagged = np.r_[0, np.cumsum(counts[::-1])]
    return flagged / flagged[-1]


def _precision(fpr: Any, tpr: Any, prevalence: float) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return prevalence * tpr / (prevalence * tpr + (1 - prevalence) * fpr)


def _thinned(length: np.ndarray) -> np.ndarray:
    """The points on both sides of evenly spaced marks along a curve, which keeps its corners."""
    after = length.searchsorted(np.linspace(length[0], length[-1], _DRAWN_STEPS))
    return np.unique(np.r_[after - 1, after, len(length) - 1].clip(0, len(length) - 1))


def _legend(label: object, figure: str) -> str:
    return figure if label is None else f"{plots.plain(label)} ({figure})"

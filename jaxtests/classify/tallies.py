"""Events and non-events counted at each distinct score: all that a ROC curve is made from."""

import dataclasses
import functools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxtests.classify.labels import read_events, require_same_order, require_same_rows
from jaxtests.decision.arguments import numeric_array
from jaxtests.support.errors import InputError

_MOST_REPEATS = 1e18


@dataclasses.dataclass(frozen=True, eq=False)
class Tally:
    """Unweighted counts are int64, so they and their products are exact."""

    #: Distinct and rising, in the dtype that they came in.
    scores: np.ndarray
    events: np.ndarray
    others: np.ndarray

    @functools.cached_property
    def totals(self) -> tuple[float, float]:
        return self.events.sum().item(), self.others.sum().item()

    @functools.cached_property
    def auc(self) -> float:
        """The chance that an event outscores a non-event, with a tie counted as a half."""
        wins = np.einsum("i,i", self.events, _twice_below(self.others)).item()
        return min(wins / (2 * self.totals[0] * self.totals[1]), 1.0)

    def placements(self) -> Iterator[np.ndarray]:
        """At each score, the AUC of one event against all non-events, less `auc`; then the reverse.

        These are DeLong's components. The variances of their two means add up to that of the AUC.
        """
        yield _twice_below(self.others) / (2 * self.totals[1]) - self.auc
        yield (1 - self.auc) - _twice_below(self.events) / (2 * self.totals[0])

    def occupied(self) -> "Tally":
        """Without the scores that have no weight."""
        has_weight = (self.events > 0) | (self.others > 0)
        return Tally(self.scores[has_weight], self.events[has_weight], self.others[has_weight])


def _twice_below(counts: np.ndarray) -> np.ndarray:
    below = np.cumsum(counts)
    below *= 2
    below -= counts
    return below


class Sample(NamedTuple):
    """The labels and weights that any number of scores share."""

    is_event: np.ndarray
    event: Hashable
    weights: np.ndarray | None
    #: Whether the weights are sampling weights, as opposed to counts of repeated rows.
    is_sampled: bool
    #: The number of events and of non-events.
    sizes: tuple[int, int]
    #: The events' share of the weight.
    prevalence: float

    def read_scores(self, given: Any, name: str) -> np.ndarray:
        scores = numeric_array(given, name)
        if scores.ndim != 1:
            raise InputError(f"{name} must have one number a row; got the shape {scores.shape}.")
        require_same_rows(name, len(scores), len(self.is_event))
        if np.isnan(scores.min()):
            rows = np.flatnonzero(np.isnan(scores))
            raise InputError(
                f"{name} is NaN in row {rows[0]:,} ({len(rows):,} in all). A missing score has no "
                "rank: leave those rows out, or give them a score."
            )
        return scores

    def summarise(self, scores: np.ndarray) -> tuple[Tally, float]:
        """The tally, and DeLong's variance of its AUC."""
        if self.weights is None:
            tally = spread = self._tally(scores)
        else:
            order, distinct, cells = self._sort(scores)
            weights = self.weights[order]
            tally = _gather(distinct, cells, weights)
            spread = _gather(distinct, cells, weights**2) if self.is_sampled else tally
        pairs = zip((spread.events, spread.others), tally.placements(), strict=True)
        variance = self._per_pair @ [np.einsum("i,i,i", count, p, p) for count, p in pairs]
        return tally if self.weights is None or self.weights.all() else tally.occupied(), float(
            variance
        )

    def by_row(self, scores: np.ndarray) -> tuple[Tally, np.ndarray]:
        """The tally and each row's influence. Two scores' influences multiply to a covariance."""
        order, distinct, cells = self._sort(scores)
        tally = _gather(distinct, cells, None if self.weights is None else self.weights[order])
        by_cell = np.stack(list(tally.placements())) * np.sqrt(self._per_pair)[:, None]
        influences = np.empty(len(scores))
        influences[order] = by_cell.ravel()[cells]
        if self.weights is not None:
            influences *= self.weights if self.is_sampled else np.sqrt(self.weights)
        return tally, influences

    def _sort(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' order, the distinct scores, and each sorted row's cell in a table of counts."""
        order = np.argsort(scores)
        ordered = scores[order]
        is_first = _is_first(ordered)
        distinct = ordered if is_first.all() else ordered[is_first]
        return order, distinct, np.cumsum(is_first) - 1 + len(distinct) * ~self.is_event[order]

    @property
    def _per_pair(self) -> np.ndarray:
        return np.array([1 / (size * (size - 1)) if size > 1 else np.nan for size in self.sizes])

    def _tally(self, scores: np.ndarray) -> Tally:
        # Two plain sorts take a third of the time of one that tracks the rows.
        ordered = np.sort(scores)
        is_first = _is_first(ordered)
        distinct, counts = ordered, np.ones(1, int)
        if not is_first.all():
            starts = np.flatnonzero(is_first)
            distinct, counts = ordered[starts], np.diff(starts, append=len(ordered))
        is_rare = self.sizes[0] <= self.sizes[1]
        fewer = scores.compress(self.is_event == is_rare)
        fewer.sort()
        rare = np.bincount(distinct.searchsorted(fewer), minlength=len(distinct))
        common = counts - rare
        return Tally(distinct, rare, common) if is_rare else Tally(distinct, common, rare)


def _gather(distinct: np.ndarray, cells: np.ndarray, weights: np.ndarray | None) -> Tally:
    return Tally(distinct, *np.bincount(cells, weights, 2 * len(distinct)).reshape(2, -1))


def _is_first(ordered: np.ndarray) -> np.ndarray:
    return np.r_[True, ordered[1:] != ordered[:-1]]


def read_sample(
    labels: Any, event: Hashable | None, counted: Any, sampled: Any, vague: Any, **scores: Any
) -> Sample:
    if vague is not None:
        raise InputError(
            "say which kind the weights are, since the variance depends on it: freq_weights= if "
            "each counts repeated rows, or sampling_weights= if each row stands for that many of "
            "the population."
        )
    require_same_order(labels=labels, freq_weights=counted, sampling_weights=sampled, **scores)
    is_event, event = read_events(labels, event)
    if counted is None and sampled is None:
        events = int(np.count_nonzero(is_event))
        sizes = events, len(is_event) - events
        return Sample(is_event, event, None, False, sizes, events / len(is_event))
    if counted is not None and sampled is not None:
        raise InputError("pass freq_weights or sampling_weights, not both.")
    name = "freq_weights" if sampled is None else "sampling_weights"
    weights = numeric_array(counted if sampled is None else sampled, name).astype(np.float64)
    if weights.shape != is_event.shape:
        raise InputError(f"{name} must have the shape {is_event.shape}; got {weights.shape}.")
    for row in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
        raise InputError(f"{name} is {weights[row]} in row {row:,}; it must be finite, 0 or more.")
    if sampled is None and (weights != np.floor(weights)).any():
        raise InputError(
            "freq_weights counts repeated rows, so it must hold whole numbers. For other weights, "
            "pass sampling_weights."
        )
    if sampled is not None and weights.any():
        # Any scale is allowed, so it must not overflow.
        weights /= weights.max()
    totals = np.bincount(is_event, weights)
    if totals.sum() > _MOST_REPEATS:
        raise InputError(
            f"freq_weights counts {totals.sum():.3g} rows, and the limit is {_MOST_REPEATS:.0e}. "
            "For weights on another scale, pass sampling_weights."
        )
    if not totals.all():
        raise InputError(f"only one class has rows with {name} above 0; both are needed.")
    counts = totals if sampled is None else np.bincount(is_event, weights > 0)
    if sampled is not None:
        # With a mean of 1 in each class, the same formulas serve as for counts.
        weights = weights / np.where(is_event, *totals[::-1]) * np.where(is_event, *counts[::-1])
    sizes, prevalence = (int(counts[1]), int(counts[0])), float(totals[1] / totals.sum())
    return Sample(is_event, event, weights, sampled is not None, sizes, prevalence)

"""`roc`, for one score or many."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxtests.base.engine import sum_over_blocks
from jaxtests.classify.comparisons import paired
from jaxtests.classify.curves import NO_VARIANCE, Roc, Source
from jaxtests.classify.tallies import Sample, read_sample
from jaxtests.decision.arguments import named_columns, numeric_array
from jaxtests.support import plots
from jaxtests.support.errors import FitError, InputError, unknown
from jaxtests.support.tables import Table, Tabular

_MOST_COMPARED = 200
_MOST_DRAWN = 10


def roc(
    labels: Any,
    scores: Any,
    *,
    event: Hashable | None = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    weights: None = None,
) -> Any:
    """The `Roc` of a score on which higher points to the event; for several scores, a `RocSet`.

    Args:
        labels: two classes.
        scores: a number for each row; or several, as the columns of an array, frame or dict.
        event: the label that high scores point to. Only 0/1 and False/True need none.
        freq_weights: how many times each row is repeated.
        sampling_weights: how many of the population each row stands for, on any scale.
        weights: refused, as it could mean either.

    >>> roc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).auc
    0.75
    """
    sample = read_sample(labels, event, freq_weights, sampling_weights, weights, scores=scores)
    if (names := named_columns(scores)) is None:
        scores = numeric_array(scores, "scores")
        if scores.ndim != 2:
            return _curve(sample, sample.read_scores(scores, "scores"))
        if len(scores) != len(sample.is_event):
            raise InputError(
                f"scores has the shape {scores.shape}, but labels has {len(sample.is_event):,} "
                "rows. Give each score a column, or pass a dict of them."
            )
        names, scores = tuple(range(scores.shape[1])), scores.T
    if not names:
        raise InputError("scores has no columns.")
    # Curves are made again on demand, so later changes to the user's arrays must not reach them.
    return RocSet(sample, {n: sample.read_scores(scores[n], f"score {n!r}").copy() for n in names})


def _curve(sample: Sample, scores: np.ndarray) -> Roc:
    words = f"{sample.sizes[0]:,} events ({sample.event!r}) and {sample.sizes[1]:,} non-events"
    source = Source(words + ", weighted" * sample.is_sampled, sample.prevalence, sample.sizes)
    return Roc(*sample.summarise(scores), source)


class _Listing(Tabular):
    def __init__(self, table: Table) -> None:
        self._table = table

    def table(self) -> Table:
        return self._table


class RocSet(Tabular):
    """Several scores of the same rows. Figures are arrays in the order of `names`.

    `curves[name]` is one score's `Roc`.
    """

    def __init__(self, sample: Sample, scores: dict[Hashable, np.ndarray]) -> None:
        self._sample, self._scores, self.names = sample, scores, list(scores)
        tables: dict[Hashable, Table] = {}

        def work(part: slice) -> tuple:
            tables.update((name, self[name].table()) for name in self.names[part])
            return ()

        sum_over_blocks(work, len(self), 1, 1)
        self._table = _stacked([tables[name] for name in self.names], score=self.names)
        self.auc, self.se, self.gini, self.ks = (
            np.array(self._table.columns[name]) for name in ("auc", "se", "gini", "ks")
        )
        self.variance = self.se**2

    def __getitem__(self, name: Hashable) -> Roc:
        if name not in self._scores:
            raise InputError(unknown("score", name, self.names))
        return _curve(self._sample, self._scores[name])

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.names)

    def confint(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([self[name].confint(level) for name in self]).T
        return low, high

    @functools.cached_property
    def _influences(self) -> np.ndarray:
        rows = (self._sample.by_row(scores)[1] for scores in self._scores.values())
        return np.fromiter(rows, (float, len(self._sample.is_event)), len(self))

    @property
    def covariance(self) -> np.ndarray:
        """DeLong's covariance matrix of the AUCs."""
        return self._influences @ self._influences.T

    def compare(self, against: Hashable | None = None) -> Tabular:
        """DeLong's paired test of every two scores, or of each score against one."""
        if against is not None and against not in self._scores:
            raise InputError(unknown("score", against, self.names))
        if len(self) < 2 or (against is None and len(self) > _MOST_COMPARED):
            raise InputError(
                f"all pairs can be compared among 2 to {_MOST_COMPARED} scores, and there are "
                f"{len(self):,}. With more, pass against= the name of one."
            )
        if min(self._sample.sizes) < 2:
            raise FitError(NO_VARIANCE)
        if against is None:
            pairs = list(itertools.combinations(range(len(self)), 2))
        else:
            base = self.names.index(against)
            pairs = [(other, base) for other in range(len(self)) if other != base]
        tests = [
            paired(self.auc[a], self.auc[b], self._influences[a], self._influences[b]).table()
            for a, b in pairs
        ]
        first, second = ([self.names[at] for at in side] for side in zip(*pairs, strict=True))
        table = _stacked(tests, a=first, b=second)
        notes = [*table.notes, "The p-values are not adjusted for the number of pairs."]
        return _Listing(table._replace(notes=notes))

    def table(self) -> Table:
        return self._table

    def plot(self, ax: Any = None) -> Any:
        """Draw the curves; of more than ten, those furthest from chance. Returns the axes."""
        ax = plots.new_axes() if ax is None else ax
        for at in np.sort(np.argsort(-abs(self.gini), kind="stable")[:_MOST_DRAWN]):
            self[self.names[at]].plot(ax, label=self.names[at])
        if len(self) > _MOST_DRAWN:
            ax.set_title(f"The strongest {_MOST_DRAWN} of {len(self):,} scores")
        return ax


def _stacked(tables: Sequence[Table], **names: list[Hashable]) -> Table:
    """One table from tables of one row."""
    columns = {name: [t.columns[name][0] for t in tables] for name in tables[0].columns}
    notes = dict.fromkeys(note for table in tables for note in table.notes)
    return Table(tables[0].title, names | columns, list(notes))

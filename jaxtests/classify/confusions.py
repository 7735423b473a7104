"""Tables of true against predicted classes: counted, left out one at a time, or predicted."""

import functools
from typing import Any

import numpy as np

from jaxtests.base.engine import sum_over_blocks
from jaxtests.classify.features import block_rows
from jaxtests.decision.losses import Loss, log_posterior
from jaxtests.support import plots
from jaxtests.support.tables import Table, Tabular

_MOST_ANNOTATED = 15


class _ByClass(Tabular):
    """`cells[true, predicted]`, as counts or probabilities."""

    def __init__(self, cells: np.ndarray, loss: Loss) -> None:
        self._cells, self._loss, self.classes = cells, loss, loss.labels

    def _table(self, title: str, cost: float, notes: list[str]) -> Table:
        columns: dict[str, Any] = {"class": [str(label) for label in self.classes]}
        columns |= {f"as {label}": c for label, c in zip(self.classes, self._cells.T, strict=True)}
        totals = self._cells.sum(1)
        columns["error_rate"] = (totals - self._cells.diagonal()) / np.where(totals, totals, np.nan)
        if not np.array_equal(self._loss.matrix, 1 - np.eye(len(totals))):
            notes = [f"Mean cost {cost:.6g}.", *notes]
        return Table(title, columns, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the table, shaded by the share of each true class. Returns the matplotlib axes."""
        ax = plots.new_axes() if ax is None else ax
        totals = self._cells.sum(1, keepdims=True)
        shares = self._cells / np.where(totals, totals, 1)
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        if len(shares) <= _MOST_ANNOTATED:
            for set_ticks in (ax.set_xticks, ax.set_yticks):
                set_ticks(range(len(shares)), map(plots.plain, self.classes), parse_math=False)
            for (row, column), value in np.ndenumerate(self._cells):
                text = f"{value:.3f}" if isinstance(value, float) else f"{value:,}"
                ink = "white" if shares[row, column] > 0.6 else "black"
                ax.text(column, row, text, ha="center", va="center", color=ink)
        ax.set(xlabel="predicted class", ylabel="true class")
        return ax


class Confusion(_ByClass):
    """How many rows of each true class were assigned to each class."""

    _TITLE = "Confusion table"

    def __init__(self, truth: np.ndarray, chosen: np.ndarray, loss: Loss) -> None:
        count = len(loss.states)
        cells = chosen + count * truth.astype(np.min_scalar_type(count**2))
        #: `counts[true, predicted]`.
        self.counts = np.bincount(cells, minlength=count**2).reshape(count, count)
        super().__init__(self.counts, loss)
        self._chosen, self._notes = chosen, list[str]()
        #: The positions of the rows that were misclassified.
        self.error_rows = np.flatnonzero(chosen != truth)
        self.errors = len(self.error_rows)
        self.error_rate = self.errors / len(truth)
        self.cost = float((self.counts * loss.matrix).sum() / len(truth))

    @property
    def predicted(self) -> np.ndarray:
        return self.classes[self._chosen]

    def table(self) -> Table:
        tally = f"{self.errors:,} of {len(self._chosen):,} misclassified ({self.error_rate:.2%})"
        return self._table(f"{self._TITLE}: {tally}", self.cost, self._notes)


class LeaveOneOut(Confusion):
    """The confusion table when each row is classified by a fit to all the others."""

    _TITLE = "Leaving one out"

    def __init__(self, truth: np.ndarray, log_weights: np.ndarray, loss: Loss, kept: str) -> None:
        chosen = np.empty(len(truth), np.min_scalar_type(len(log_weights)))

        def work(rows: slice) -> tuple:
            chosen[rows] = loss.best(log_weights[:, rows])
            return ()

        sum_over_blocks(work, len(truth), block_rows(len(log_weights)), 1)
        super().__init__(truth, chosen, loss)
        self._log_weights = log_weights
        self._notes = [f"Kept from the fit to all rows: {kept}."] if kept else []

    @functools.cached_property
    def posterior(self) -> np.ndarray:
        """Each row's probabilities of the classes, from the fit without it."""
        return np.exp(log_posterior(self._log_weights)).T


class PredictedError(_ByClass):
    """How a classifier would do if its normal laws and priors were the truth."""

    def __init__(
        self, probabilities: np.ndarray, priors: np.ndarray, loss: Loss, reps: int | None
    ) -> None:
        super().__init__(probabilities, loss)
        #: `probabilities[true, predicted]`; each row sums to 1.
        self.probabilities, self.reps = probabilities, reps

        def mean_and_error(values: np.ndarray) -> tuple[float, float]:
            means = (probabilities * values).sum(1)
            variances = (probabilities * (values - means[:, None]) ** 2).sum(1)
            return float(priors @ means), float(
                priors**2 @ variances / reps
            ) ** 0.5 if reps else 0.0

        self.error_rate, self.se = mean_and_error(1 - np.eye(len(priors)))
        self.cost, self.cost_se = mean_and_error(loss.matrix)

    def __float__(self) -> float:
        return self.error_rate

    def table(self) -> Table:
        how = (
            f"Standard error {self.se:.2g}, from {self.reps:,} draws of each class."
            if self.reps
            else "Exact."
        )
        notes = [f"{how} It takes the fitted laws as true, so it is optimistic in small samples."]
        return self._table(f"Predicted error rate {self.error_rate:.6g}", self.cost, notes)

"""The most powerful test between two points of any model, by simulation."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from jaxtests.base.engine import MOST_REPLICATES
from jaxtests.optimal import drawing
from jaxtests.optimal.lemma import spend
from jaxtests.optimal.points import Point
from jaxtests.optimal.simulation import Experiment, Source
from jaxtests.support.errors import InputError, whole_number
from jaxtests.support.tables import Table, Tabular, cell

# The first null replicates fix the bins in which all are counted, so memory does not grow.
_BINNING_REPLICATES = 2**18
# A sum over many rows is rounded more than one ratio is.
_TIE = 1e-9
_FEWEST_IN_TAIL = 20


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Simulated(Tabular):
    """Rejects where the log-likelihood ratio is above `log_threshold`."""

    alpha: float
    reps: int
    #: The chance of rejecting at the threshold.
    gamma: float
    source: Source
    #: Bin `i` holds the log ratios from `edges[i - 1]` to `edges[i]`.
    edges: np.ndarray
    #: The share of replicates in each bin: under the null, and under the alternative.
    shares: np.ndarray
    #: The bin at the threshold.
    last: int

    reference = "simulation"

    @property
    def n(self) -> int:
        return self.source.n

    @property
    def log_threshold(self) -> float:
        return self._middle(self.last)

    @property
    def threshold(self) -> float:
        return math.exp(self.log_threshold)

    @property
    def log_threshold_se(self) -> float:
        """Half the distance between the thresholds for one standard error more and less size."""
        error = math.sqrt(self.alpha * (1 - self.alpha) / self.reps)
        low, high = (_spend(self.alpha + step, self.shares[0])[0] for step in (error, -error))
        return 0.0 if low == high else (self._middle(high) - self._middle(low)) / 2

    @property
    def size(self) -> float:
        return self._moments(0)[0]

    @property
    def size_se(self) -> float:
        """How far the true size is likely to be from `size`."""
        return math.sqrt(self._moments(0)[1])

    @property
    def power(self) -> float:
        return self._moments(1)[0]

    @property
    def power_se(self) -> float:
        """The error of `power` as an estimate of the optimum, the threshold's error included."""
        # The threshold is the slope of power against size.
        return math.sqrt(self._moments(1)[1] + self.threshold**2 * self._moments(0)[1])

    @property
    def nonrandomised(self) -> Self:
        """The same test, accepting wherever this one would draw lots."""
        return dataclasses.replace(self, gamma=0.0)

    def log_ratio(self, y: Any, x: Any = None) -> Any:
        """The log-likelihood ratio of a data set, or of each along a leading axis."""
        ratio = _ratio(self.source.score(y, x))
        if np.isnan(ratio).any():
            raise InputError("the data are impossible under both hypotheses, or logpdf gave NaN.")
        return ratio

    def phi(self, y: Any, x: Any = None) -> Any:
        """The chance of rejecting a data set, or each along a leading axis."""
        bins = np.searchsorted(self.edges, self.log_ratio(y, x))
        return (bins > self.last) + self.gamma * (bins == self.last)

    def table(self) -> Table:
        is_lumpy = self.gamma * self.shares[0, self.last] * self.reps > 1
        tests = [self, self.nonrandomised] if is_lumpy else [self]
        columns = {
            name: [getattr(test, name) for test in tests]
            for name in ("size", "size_se", "power", "power_se")
        }
        rule = (
            f"Rejects if the log-likelihood ratio > {cell(self.log_threshold)} "
            f"(standard error {self.log_threshold_se:.2g})"
        ) + (f"; at it, with probability {cell(self.gamma)}." if is_lumpy else ".")
        return Table(
            f"{self.source.experiment.model.name}: most powerful test of level {self.alpha:g}, "
            f"n = {self.n:,}",
            {"test": ["randomised", "non-randomised"][-len(tests) :], **columns},
            [rule, f"By simulation: {self.reps:,} replicates under each hypothesis."],
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw the best power at every size, and mark this test. Returns the matplotlib axes."""
        sizes, powers = np.cumsum(np.pad(self.shares[:, ::-1], [(0, 0), (1, 0)]), axis=1)
        return drawing.frontier(ax, sizes, powers, (self.size, self.power))

    def _middle(self, index: int) -> float:
        return float(self.edges[index - 1 : index + 1].mean()) if index else -math.inf

    def _moments(self, hypothesis: int) -> tuple[float, float]:
        """The rejection rate, and its Monte Carlo variance."""
        shares = self.shares[hypothesis]
        above, at = float(shares[self.last + 1 :].sum()), float(shares[self.last])
        rate = min(above + self.gamma * at, 1.0)
        return rate, max(above + self.gamma**2 * at - rate**2, 0.0) / self.reps


def replicates_for(alpha: float, reps: int) -> int:
    reps = whole_number("reps", reps, 1, MOST_REPLICATES)
    tail = min(alpha, 1 - alpha)
    needed = math.ceil(_FEWEST_IN_TAIL / tail * (1 - 1e-12))
    if needed > MOST_REPLICATES:
        raise InputError(f"alpha = {alpha:g} is too far out to simulate; use an exact test.")
    if reps < needed:
        raise InputError(f"alpha = {alpha:g} needs reps of {needed:,} or more; got {reps:,}.")
    return reps


def simulate_best(
    experiment: Experiment, h0: Point, h1: Point, alpha: float, reps: int
) -> Simulated:
    null, alternative = (experiment.at(truth, [h0, h1]) for truth in (h0, h1))
    rounds = map(_ratio, null.logliks(reps))
    if alpha * _BINNING_REPLICATES >= _FEWEST_IN_TAIL:
        first = _leading(rounds)
        edges = _edges(first[:_BINNING_REPLICATES])
    else:
        # The first replicates would not reach so far into the tail, so a pass finds the largest.
        first, edges = np.empty(0), _edges(_largest(map(_ratio, null.logliks(reps))))
    null_counts = _count(edges, itertools.chain([first], rounds))
    shares = np.stack([null_counts, _count(edges, map(_ratio, alternative.logliks(reps)))]) / reps
    last, gamma = _spend(alpha, shares[0])
    return Simulated(alpha, reps, gamma, null, edges, shares, last)


def _ratio(logliks: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return logliks[..., 1] - logliks[..., 0]


def _leading(rounds: Iterator[np.ndarray]) -> np.ndarray:
    ratios = np.empty(0)
    while len(ratios) < _BINNING_REPLICATES and (more := next(rounds, None)) is not None:
        ratios = np.append(ratios, more)
    return ratios


def _largest(rounds: Iterable[np.ndarray]) -> np.ndarray:
    ratios = np.empty(0)
    for more in rounds:
        ratios = np.sort(np.append(ratios, more))[-2 * _BINNING_REPLICATES :]
    return ratios


def _edges(ratios: np.ndarray) -> np.ndarray:
    """A bin for -inf, a narrow one around each run of tied ratios, and one for each gap."""
    values = np.unique(ratios[np.isfinite(ratios)])
    margin = _TIE * np.maximum(np.abs(values), 1.0)
    lows, highs = values - margin, values + margin
    is_apart = lows[1:] > highs[:-1]
    inner = [lows[:1], highs[:-1][is_apart], lows[1:][is_apart], highs[-1:]]
    return np.sort(np.concatenate([[-np.inf], *inner]))


def _count(edges: np.ndarray, rounds: Iterable[np.ndarray]) -> np.ndarray:
    counts = np.zeros(len(edges) + 1, np.int64)
    for ratios in rounds:
        # Sorted keys make the search several times as fast.
        counts += np.bincount(np.searchsorted(edges, np.sort(ratios)), minlength=len(counts))
    return counts


def _spend(alpha: float, null: np.ndarray) -> tuple[int, float]:
    """The bin at the threshold and its gamma. A bin's number ranks it as its ratio would."""
    ranks = np.arange(len(null), dtype=float)
    ranks[0] = -np.inf
    rank, gamma = spend(alpha, ranks, null)
    return int(max(rank, 0)), gamma

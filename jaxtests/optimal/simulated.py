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
    #: The share of replicates in each bin, with a row for each null and then the alternative.
    shares: np.ndarray
    #: The ratio's denominator mixes the nulls with these weights.
    weights: np.ndarray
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
        low, high = (spend_bins(self.alpha + step, self.shares[:-1])[0] for step in (error, -error))
        return 0.0 if low == high else (self._middle(high) - self._middle(low)) / 2

    @property
    def size(self) -> float:
        """The rejection rate under the null; the largest, if there are several."""
        return float(self._moments()[0][:-1].max())

    @property
    def size_se(self) -> float:
        """How far the true size is likely to be from `size`."""
        rates, variances = self._moments()
        return math.sqrt(variances[rates[:-1].argmax()])

    @property
    def power(self) -> float:
        return float(self._moments()[0][-1])

    @property
    def power_se(self) -> float:
        """The error of `power` as an estimate of the optimum, the threshold's error included."""
        # The threshold is the slope of power against size.
        return math.sqrt(self._moments()[1][-1] + (self.threshold * self.size_se) ** 2)

    @property
    def nonrandomised(self) -> Self:
        """The same test, accepting wherever this one would draw lots."""
        return dataclasses.replace(self, gamma=0.0)

    def log_ratio(self, y: Any, x: Any = None) -> Any:
        """The log-likelihood ratio of a data set, or of each along a leading axis."""
        logliks = self.source.score(y, x)
        if not np.all(logliks < np.inf):
            raise InputError("logpdf gives these data NaN or inf; check them against its support.")
        return _ratio(logliks, self.weights)

    def phi(self, y: Any, x: Any = None) -> Any:
        """The chance of rejecting a data set, or each along a leading axis."""
        bins = np.searchsorted(self.edges, self.log_ratio(y, x))
        return (bins > self.last) + self.gamma * (bins == self.last)

    def pvalue(self, y: Any, x: Any = None) -> Any:
        """The null's chance of a ratio as large, counting the data set itself as a replicate."""
        bins = np.searchsorted(self.edges, self.log_ratio(y, x))
        tails = np.cumsum(self.shares[:-1, ::-1], axis=1).max(0)[::-1]
        return np.minimum((tails[bins] * self.reps + 1) / (self.reps + 1), 1.0)

    def table(self) -> Table:
        is_lumpy = self.gamma * self.shares[:-1, self.last].max() > max(
            self.size_se / 10, 1 / self.reps
        )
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
        rates = np.cumsum(np.pad(self.shares[:, ::-1], [(0, 0), (1, 0)]), axis=1)
        return drawing.frontier(ax, rates[:-1].max(0), rates[-1], (self.size, self.power))

    def _middle(self, index: int) -> float:
        return float(self.edges[index - 1 : index + 1].mean()) if index else -math.inf

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The rejection rate under each hypothesis, and its Monte Carlo variance."""
        above, at = self.shares[:, self.last + 1 :].sum(1), self.shares[:, self.last]
        rates = np.minimum(above + self.gamma * at, 1.0)
        return rates, np.maximum(above + self.gamma**2 * at - rates**2, 0.0) / self.reps


def fewest_replicates(alpha: float) -> int:
    return math.ceil(_FEWEST_IN_TAIL / min(alpha, 1 - alpha) * (1 - 1e-12))


def replicates_for(alpha: float, reps: int) -> int:
    reps = whole_number("reps", reps, 1, MOST_REPLICATES)
    needed = fewest_replicates(alpha)
    if needed > MOST_REPLICATES:
        raise InputError(f"alpha = {alpha:g} is too far out to simulate; use an exact test.")
    if reps < needed:
        raise InputError(f"alpha = {alpha:g} needs reps of {needed:,} or more; got {reps:,}.")
    return reps


def simulate_best(
    experiment: Experiment, points: list[Point], weights: np.ndarray, alpha: float, reps: int
) -> Simulated:
    """Test the last of `points` against a mixture of the rest, holding the level under each."""
    scored = list(itertools.compress(points, [*weights, 1]))
    sources = [experiment.at(truth, scored) for truth in points]

    def ratios(index: int) -> Iterator[np.ndarray]:
        return (_ratio(logliks, weights) for logliks in sources[index].logliks(reps))

    rounds = [ratios(index) for index in range(len(points))]
    main, count = int(weights.argmax()), _BINNING_REPLICATES // len(weights)
    if alpha * count >= _FEWEST_IN_TAIL:
        first = _leading(rounds[main], count)
        edges, rounds[main] = _edges(first[:count]), itertools.chain([first], rounds[main])
    else:
        # The first replicates would not reach so far into the tail, so a pass finds the largest.
        edges = _edges(_largest(ratios(main), math.ceil(2 * alpha * reps)))
    shares = np.stack([_count(edges, each) for each in rounds]) / reps
    last, gamma = spend_bins(alpha, shares[:-1])
    return Simulated(alpha, reps, gamma, sources[main], edges, shares, weights, last)


def _ratio(logliks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        null = np.logaddexp.reduce(logliks[..., :-1] + np.log(weights[weights > 0]), axis=-1)
        # Data that the alternative rules out are no evidence for it, whatever the null says.
        return np.where(logliks[..., -1] > -np.inf, logliks[..., -1] - null, -np.inf)[()]


def _leading(rounds: Iterator[np.ndarray], count: int) -> np.ndarray:
    ratios = np.empty(0)
    while len(ratios) < count and (more := next(rounds, None)) is not None:
        ratios = np.append(ratios, more)
    return ratios


def _largest(rounds: Iterable[np.ndarray], count: int) -> np.ndarray:
    ratios = np.empty(0)
    for more in rounds:
        ratios = np.sort(np.append(ratios, more))[-count:]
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


def spend_bins(alpha: float, nulls: np.ndarray) -> tuple[int, float]:
    """The bin at the threshold and its gamma, for the strictest of the rows of `nulls`."""
    # A bin's number ranks it as its ratio would.
    ranks = np.append(-np.inf, np.arange(1, nulls.shape[1]))
    cuts = (spend(alpha, ranks, null) for null in nulls)
    rank, gamma, _ = max(cuts, key=lambda cut: (cut.log_threshold, -cut.gamma))
    return int(max(rank, 0)), gamma

"""The most powerful test of a null made of several hypotheses, and its least favourable mixture."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from jaxtests.inference.jobs import Settings
from jaxtests.optimal import drawing, programs
from jaxtests.optimal.cells import Cells, partition
from jaxtests.optimal.exact import NEGLIGIBLE, ExactTest
from jaxtests.optimal.laws import Finite, Law, read_hypotheses
from jaxtests.optimal.lemma import ROUNDING, spend
from jaxtests.optimal.points import Point, whole_point
from jaxtests.optimal.rules import LineRule, ListedRule, in_words
from jaxtests.optimal.simple import is_model_form
from jaxtests.optimal.simulated import Simulated, replicates_for, simulate_best, spend_bins
from jaxtests.optimal.simulation import Experiment
from jaxtests.support.errors import InputError, probability, whole_number
from jaxtests.support.tables import Table, cell

MOST_NULLS = 500
MOST_SIMULATED_NULLS = 100
_PILOT_DATA_SETS = 40_000
_PILOT_ENTRIES = 10**6
_ROUNDS = 12
_SPLIT_AT_ONCE = 32
# A cell is left whole when the best cut through it could add no more than this share of the power.
_SMALLEST_GAIN = 1e-9


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class LeastFavourable(ExactTest):
    """The Neyman-Pearson test against the mixture of nulls that is hardest to reject."""

    #: What each null is called: its key, or its position.
    nulls: list[Any]
    #: The least favourable distribution over the nulls.
    weights: np.ndarray
    #: It rejects where the alternative is this many times as likely as the mixture.
    threshold: float

    @property
    def sizes(self) -> np.ndarray:
        """The chance of rejecting under each null."""
        return self._rates[:-1]

    def columns(self) -> dict[str, Any]:
        return {"null": self.nulls, "weight": self.weights, "size": self.sizes}

    def table(self) -> Table:
        title = f"Most powerful test of level {self.alpha:g} for {len(self.nulls):,} nulls, exact"
        return Table(title, self._versions(), in_words(self.rule), [_mixture(self.columns())])

    def plot(self, ax: Any = None) -> Any:
        """Draw the mixture and the alternative, and shade where the test rejects."""
        return drawing.hypotheses(ax, self.rule, self.weights, "least favourable null")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SimulatedLeastFavourable(Simulated):
    """The test against an estimate of that mixture, with its level held under every null."""

    nulls: list[Point]

    @property
    def sizes(self) -> np.ndarray:
        return self._moments()[0][:-1]

    @property
    def bound(self) -> float:
        """The best power against the mixture alone, which no test of all the nulls can exceed."""
        last, gamma = spend_bins(self.alpha, (self.weights @ self.shares[:-1])[None])
        return dataclasses.replace(self, last=last, gamma=gamma).power

    def columns(self) -> dict[str, Any]:
        return {
            "null": [", ".join(f"{k} = {cell(v)}" for k, v in null.items()) for null in self.nulls],
            "weight": self.weights,
            "size": self.sizes,
            "size_se": np.sqrt(self._moments()[1][:-1]),
        }

    def table(self) -> Table:
        table = super().table()
        bound = f"No test has more power than {cell(self.bound)}, to within about power_se."
        return table._replace(notes=[*table.notes, bound], following=[_mixture(self.columns())])


def _mixture(columns: dict[str, Any]) -> Table:
    held = np.flatnonzero(columns["weight"])
    return Table(
        "Least favourable distribution",
        {name: [column[i] for i in held] for name, column in columns.items()},
        ["Nulls with no weight are in to_frame()."] * (len(held) < len(columns["null"])),
    )


def least_favourable(
    nulls: Any,
    f1: Any = None,
    *,
    alpha: float = 0.05,
    h0: Sequence[Point] | None = None,
    h1: Point | None = None,
    n: int | None = None,
    x: Any = None,
    reps: int = 100_000,
    seed: int = 0,
    settings: Settings = None,
    progress: bool | None = None,
) -> LeastFavourable | SimulatedLeastFavourable:
    """The most powerful test against one alternative whose level holds under every null of a grid.

    Args:
        nulls: a list of hypotheses, or a dict of them keyed by parameter value. Or a `Model`.
        f1: the alternative. All are probability vectors, or all frozen SciPy distributions.
        alpha: the level.
        h0, h1: for a model, a list of points and one point. The test is found by simulation.
        n, x, reps, seed, settings, progress: as for `neyman_pearson`.

    >>> from scipy import stats
    >>> nulls = {p: stats.binom(20, p) for p in (0.1, 0.2, 0.3)}
    >>> least_favourable(nulls, stats.binom(20, 0.5)).weights
    array([0., 0., 1.])
    """
    alpha = probability("alpha", alpha, 0.05)
    experiment = Experiment(nulls, n, x, settings, seed, progress)
    if is_model_form(experiment, f1, h0, h1):
        return _simulate(experiment, h0, h1, alpha, replicates_for(alpha, reps))
    if not isinstance(nulls, Mapping):
        is_list = np.iterable(nulls) and not hasattr(nulls, "columns")
        nulls = dict(enumerate(nulls)) if is_list else {}
    if not 0 < len(nulls) <= MOST_NULLS:
        raise InputError(f"nulls must be a list or a dict of 1 to {MOST_NULLS} hypotheses.")
    problem = read_hypotheses({f"nulls[{key!r}]": law for key, law in nulls.items()} | {"f1": f1})
    rule: ListedRule | LineRule
    with np.errstate(all="ignore"):
        if isinstance(problem, Finite):
            mass, solution = problem.mass, programs.solve(problem.mass, alpha)
            log_ratio = np.log(mass[-1]) - np.log(solution.weights @ mass[:-1])
            rule = ListedRule(problem, _plainest(solution, log_ratio, mass, alpha))
        else:
            cells, solution = _locate(problem, alpha)
            mass, log_ratio = cells.mass, cells.log_ratios(solution.weights)[0]
            rule = LineRule.of(cells, _plainest(solution, log_ratio, mass, alpha), alpha)
    threshold = float(solution.prices.sum())
    return LeastFavourable(alpha, rule, mass, list(nulls), solution.weights, threshold)


def _plainest(
    solution: programs.Solution, log_ratio: np.ndarray, mass: np.ndarray, alpha: float
) -> np.ndarray:
    """The lemma's test against the mixture if it holds every level, as it treats ties alike."""
    phi = spend(alpha, log_ratio, solution.weights @ mass[:-1]).phi(log_ratio)
    return phi if np.all(mass[:-1] @ phi <= alpha * (1 + ROUNDING)) else solution.phi


def _simulate(
    experiment: Experiment, h0: Any, h1: Any, alpha: float, reps: int
) -> SimulatedLeastFavourable:
    if not isinstance(h0, Sequence) or not 0 < len(h0) <= MOST_SIMULATED_NULLS:
        raise InputError(
            f"h0 must be a list of 1 to {MOST_SIMULATED_NULLS} points, as in "
            "[{'mean': 0.0, 'sd': sd} for sd in grid]."
        )
    parameters = experiment.parameters()
    points: list[Point] = [whole_point(parameters, null, "h0") for null in h0]
    points.append(whole_point(parameters, h1, "h1"))
    # The weights come from data sets of their own, so that choosing them cannot bias the size.
    pilot = experiment._replace(seed=~whole_number("seed", experiment.seed, -(2**53), 2**53))
    each = min(_PILOT_DATA_SETS, _PILOT_ENTRIES // len(points)) // len(points)
    logliks = np.concatenate([part for at in points for part in pilot.at(at, points).logliks(each)])
    # Importance weights turn the pooled data sets into the outcomes of a finite problem.
    mass = special.softmax(logliks, axis=1).T
    weights = programs.solve(mass / mass.sum(1, keepdims=True), alpha).weights
    test = simulate_best(experiment, points, weights, alpha, reps)
    return SimulatedLeastFavourable(**vars(test), nulls=list(h0))


def _locate(laws: list[Law], alpha: float) -> tuple[Cells, programs.Solution]:
    """Solve the program on cells, cutting up those in which the best decision may change."""
    cells = partition(laws, NEGLIGIBLE * alpha, 1 / 64, most_seeds=256)
    solution = programs.solve(cells.mass, alpha)
    for _ in range(_ROUNDS):
        _, low, high = cells.log_ratios(solution.prices)
        crossed = (low <= 0) & (high >= 0) & cells.divisible
        stake = np.maximum(cells.mass[-1], solution.prices @ cells.mass[:-1])
        gain = np.where(crossed, stake * np.fmin(high - low, 1.0), 0.0)
        chosen = gain > _SMALLEST_GAIN * (cells.mass[-1] @ solution.phi)
        chosen[np.argsort(gain)[:-_SPLIT_AT_ONCE]] = False
        if not chosen.any():
            break
        cells = cells.split(chosen, 16)
        solution = programs.solve(cells.mass, alpha)
    # Cells whose probabilities are lost to rounding follow their nearest neighbours.
    seen = np.flatnonzero(cells.mass.max(0) > NEGLIGIBLE * alpha)
    nearest = np.interp(np.arange(len(cells.left)), seen, np.arange(len(seen))).round()
    return cells, solution._replace(phi=solution.phi[seen[nearest.astype(int)]])

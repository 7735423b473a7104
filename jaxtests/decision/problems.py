"""What is observed in each state, and the Bayes rule's choice at every outcome.

All outcomes lie along a line, listed ones at their positions. So any rule is constant on each of
some pieces `(edges[i], edges[i + 1]]`.
"""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxtests.decision.arguments import is_labelled
from jaxtests.decision.losses import Loss, log_of
from jaxtests.optimal.cells import Cells, partition
from jaxtests.optimal.laws import Finite, Law, read_hypotheses
from jaxtests.optimal.lemma import TIE
from jaxtests.optimal.rules import ListedRule, numbers
from jaxtests.support.errors import InputError

MOST_LAWS = 100
NEGLIGIBLE = 1e-17
# A cell's probabilities are differences, which hold this many digits only above this size.
_ROUGH_TIE, _MEASURABLE = 1e-4, 1e-9
_UNDERFLOW = -700.0


class Pieces(NamedTuple):
    """A value, or a row of values, for each piece of the line."""

    edges: np.ndarray
    values: np.ndarray

    def at(self, positions: np.ndarray) -> np.ndarray:
        return self.values[self.edges[1:-1].searchsorted(positions)]

    def merged(self) -> "Pieces":
        changes = (self.values[1:] != self.values[:-1]).any(tuple(range(1, self.values.ndim)))
        starts = np.flatnonzero(np.r_[True, changes])
        return Pieces(np.append(self.edges[starts], self.edges[-1]), self.values[starts])

    def beside(self, other: "Pieces") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges of both, and the values of each between them."""
        if other.edges is self.edges:
            return self.edges, self.values, other.values
        edges = np.union1d(self.edges, other.edges)
        return edges, self.at(edges[1:]), other.at(edges[1:])


def _best_or_tied(
    log_likelihoods: np.ndarray, log_prior: np.ndarray, loss: Loss, tie: float = TIE
) -> np.ndarray:
    """For each action and outcome, whether no other has a lower expected loss beyond rounding."""
    with np.errstate(invalid="ignore"):
        logs = log_likelihoods + log_prior[:, None]
        # Only states that the prior rules out can give such an outcome, so let them decide.
        logs = np.where(logs.max(0) == -np.inf, log_likelihoods, logs)
        top = logs.max(0)
        expected = loss.regret.T @ np.exp(logs - top)
        return ~(expected > expected.min(0) * (1 + tie + 1e-14 * abs(top)))


class Listed:
    """Finitely many outcomes."""

    is_continuous = False

    def __init__(self, finite: Finite) -> None:
        self.finite, self.outcomes = finite, finite.outcomes
        self.edges, self.log_mass = np.arange(-1.0, len(self.outcomes)), log_of(finite.mass)

    def mass(self, edges: np.ndarray) -> np.ndarray:
        """By state and piece. Here every outcome is always a piece of its own."""
        return self.finite.mass

    def observe(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """The positions of outcomes, and their log-likelihoods by state."""
        positions = ListedRule(self.finite, np.arange(len(self.outcomes))).at(x)
        return positions, self.log_mass[:, np.ravel(positions).astype(int)]

    def choose(self, log_prior: np.ndarray, loss: Loss) -> Pieces:
        """The first action of least expected loss."""
        return Pieces(self.edges, _best_or_tied(self.log_mass, log_prior, loss).argmax(0))


class Line:
    """Laws on the real line, or on the whole numbers."""

    def __init__(self, laws: list[Law]) -> None:
        self.laws, self.is_continuous = laws, not laws[0].discrete

    @functools.cached_property
    def cells(self) -> Cells:
        with np.errstate(all="ignore"):
            return partition(self.laws, NEGLIGIBLE, 1 / 64, most_seeds=1024)

    def mass(self, edges: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array([law.mass(edges[:-1], edges[1:]) for law in self.laws])

    def observe(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        x = numbers(x, whole=not self.is_continuous)
        with np.errstate(all="ignore"):
            log_likelihoods = np.array([law.log_density(x.ravel()) for law in self.laws])
        # The point where a law begins belongs with what follows it.
        begins = np.isin(x, [law.low for law in self.laws]) & self.is_continuous
        return np.where(begins, np.nextafter(x, np.inf), x), log_likelihoods

    def choose(self, log_prior: np.ndarray, loss: Loss) -> Pieces:
        """Cut up the cells in which no one action is best throughout, until there are none."""
        cells = self.cells
        with np.errstate(all="ignore"):
            while True:
                at_middle, throughout = self._best_in(cells, log_prior, loss)
                is_settled = throughout.any(0)
                if not (crossed := ~is_settled & cells.divisible).any():
                    break
                cells = cells.split(crossed, 16)
        actions = np.where(is_settled, throughout, at_middle).argmax(0)
        # Through a tie that holds next to no probability, as in a far tail, the rule carries on.
        is_firm = (throughout.sum(0) <= 1) | (cells.mass.max(0) > _MEASURABLE)
        at = np.arange(len(actions))
        before = actions[np.maximum.accumulate(np.where(is_firm, at, is_firm.argmax()))]
        actions = np.where(throughout[before, at], before, actions)
        pieces = Pieces(np.append(cells.left, cells.right[-1]), actions).merged()
        return self._tidied(pieces, log_prior, loss)

    def _best_in(
        self, cells: Cells, log_prior: np.ndarray, loss: Loss
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which actions are best at each cell's middle, and which all over it."""
        low, high = np.array([(law.low, law.high) for law in self.laws]).T[:, :, None]
        # Far out, a log-density of -inf inside the support is an underflow, which says nothing.
        is_lost = (cells.probes == -np.inf) & ((low <= cells.left) & (cells.right <= high))[:, None]
        probes = np.where(is_lost & (cells.probes.max(0) < _UNDERFLOW), np.nan, cells.probes)
        middle, first, last = probes.transpose(1, 0, 2)
        # A smooth ratio can peak between the points, but not by as much as these go beyond them.
        beyond = [middle + (middle - end) / 4 for end in (first, last)]
        is_bounded = np.isfinite(cells.right - cells.left) & np.isfinite(probes).all((0, 1))
        points = [middle, first, last, *np.where(is_bounded, beyond, np.nan)]
        best = [_best_or_tied(point, log_prior, loss) for point in points]
        # The cell's probabilities betray any narrow peak that all the points miss.
        average = np.where(np.exp(log_prior) @ cells.mass > _MEASURABLE, np.log(cells.mass), np.nan)
        best.append(_best_or_tied(average, log_prior, loss, _ROUGH_TIE))
        return best[0], np.all(best, axis=0)

    def _tidied(self, pieces: Pieces, log_prior: np.ndarray, loss: Loss) -> Pieces:
        """Move a cut to a round number such as 0 if the actions on its two sides tie there."""
        if not self.is_continuous or len(pieces.values) == 1:
            return pieces
        spread = min(law.quartiles[2] - law.quartiles[0] for law in self.laws)
        cuts, actions = pieces.edges[1:-1], pieces.values
        rounded = np.round(cuts, 6 - int(np.log10(max(spread, 1e-100)))) + 0.0
        best, at = _best_or_tied(self.observe(rounded)[1], log_prior, loss), np.arange(len(cuts))
        edges = pieces.edges.copy()
        edges[1:-1] = np.where(best[actions[:-1], at] & best[actions[1:], at], rounded, cuts)
        is_harmless = (np.diff(edges) > 0).all() and np.allclose(
            self.mass(edges), self.mass(pieces.edges), rtol=1e-8, atol=0
        )
        return Pieces(edges, actions) if is_harmless else pieces


Problem = Listed | Line


def read_problem(laws: Any) -> tuple[Problem, Sequence[Hashable]]:
    """The problem, and its states' labels."""
    if hasattr(laws, "iterrows"):
        laws = dict(laws.iterrows())
    if not is_labelled(laws) and np.iterable(laws):
        laws = dict(enumerate(laws))
    if not isinstance(laws, Mapping) or len(laws) < 2:
        raise InputError(
            "laws must be a list or dict with an entry for each of two or more states, such as "
            "[stats.norm(0), stats.norm(1)] or [[0.9, 0.1], [0.2, 0.8]]."
        )
    if len(laws) > MOST_LAWS and any(hasattr(law, "cdf") for law in laws.values()):
        raise InputError(
            f"there are {len(laws):,} SciPy distributions, and the limit is {MOST_LAWS}. Group "
            "the outcomes, and pass vectors of probabilities."
        )
    found = read_hypotheses({f"laws[{state!r}]": law for state, law in laws.items()})
    return Listed(found) if isinstance(found, Finite) else Line(found), list(laws)

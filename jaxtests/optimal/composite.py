"""The most powerful test of a null made of several hypotheses, and its least favourable mixture."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtests.optimal import drawing, programs
from jaxtests.optimal.cells import Cells, partition
from jaxtests.optimal.exact import NEGLIGIBLE, ExactTest
from jaxtests.optimal.laws import Finite, Law, read_hypotheses
from jaxtests.optimal.rules import LineRule, ListedRule, in_words
from jaxtests.support.errors import InputError, probability
from jaxtests.support.tables import Table

MOST_NULLS = 500
_ROUNDS = 12
_SPLIT_AT_ONCE = 32
# A cell is left whole when the best cut through it could add no more power than this.
_SMALLEST_GAIN = 1e-11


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
        held = np.flatnonzero(self.weights)
        mixture = Table(
            "Least favourable distribution",
            {name: [column[i] for i in held] for name, column in self.columns().items()},
            ["Nulls with no weight are in to_frame()."] * (len(held) < len(self.nulls)),
        )
        title = f"Most powerful test of level {self.alpha:g} for {len(self.nulls):,} nulls, exact"
        return Table(title, self._versions(), in_words(self.rule), [mixture])

    def plot(self, ax: Any = None) -> Any:
        """Draw the mixture and the alternative, and shade where the test rejects."""
        return drawing.hypotheses(ax, self.rule, self.weights, "least favourable null")


def least_favourable(nulls: Any, f1: Any, *, alpha: float = 0.05) -> LeastFavourable:
    """The most powerful test against `f1` whose size is at most `alpha` under every null.

    Args:
        nulls: the null's grid: a list of hypotheses, or a dict of them keyed by parameter value.
        f1: the alternative. All are probability vectors, or all frozen SciPy distributions.
        alpha: the level.

    >>> from scipy import stats
    >>> nulls = {p: stats.binom(20, p) for p in (0.1, 0.2, 0.3)}
    >>> least_favourable(nulls, stats.binom(20, 0.5)).weights
    array([0., 0., 1.])
    """
    alpha = probability("alpha", alpha, 0.05)
    if not isinstance(nulls, Mapping):
        is_list = np.iterable(nulls) and not hasattr(nulls, "columns")
        nulls = dict(enumerate(nulls)) if is_list else {}
    if not 0 < len(nulls) <= MOST_NULLS:
        raise InputError(f"nulls must be a list or a dict of 1 to {MOST_NULLS} hypotheses.")
    problem = read_hypotheses({f"nulls[{key!r}]": law for key, law in nulls.items()} | {"f1": f1})
    rule: ListedRule | LineRule
    with np.errstate(all="ignore"):
        if isinstance(problem, Finite):
            mass, (phi, prices) = problem.mass, programs.solve(problem.mass, alpha)
            rule = ListedRule(problem, phi)
        else:
            cells, (phi, prices) = _locate(problem, alpha)
            mass, rule = cells.mass, LineRule.of(cells, phi, alpha)
    # Where the level does not bind, the power is 1 and every mixture is as bad as any other.
    weights = prices / prices.sum() if prices.any() else np.full(len(nulls), 1 / len(nulls))
    return LeastFavourable(alpha, rule, mass, list(nulls), weights, float(prices.sum()))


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
    # Far out, where the probabilities are lost to rounding, the ratio still knows its side.
    is_remote = cells.mass.max(0) < NEGLIGIBLE * alpha
    beyond = cells.log_ratios(solution.prices)[0] > 0
    return cells, solution._replace(phi=np.where(is_remote, beyond, solution.phi))

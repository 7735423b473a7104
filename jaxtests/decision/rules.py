"""A decision rule and its risks."""

import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from jaxtests.decision import pictures
from jaxtests.decision.losses import Loss, log_of, log_posterior
from jaxtests.decision.problems import Listed, Pieces, Problem
from jaxtests.optimal.rules import exact
from jaxtests.support.errors import InputError, listing, whole_number
from jaxtests.support.tables import Table, Tabular, cell

_MOST_SHOWN = 8


class DecisionRule(Tabular):
    """A chance of each action at each outcome. Figures are in the order of `states`."""

    def __init__(
        self, title: str, problem: Problem, loss: Loss, pieces: Pieces, prior: np.ndarray | None
    ) -> None:
        """`pieces` holds an action's position, or a row of every action's chance."""
        if pieces.values.ndim == 1:
            chances = pieces.values[:, None] == np.arange(len(loss.actions))
            pieces = Pieces(pieces.edges, chances.astype(float))
        self._title, self._problem, self._loss = title, problem, loss
        self.pieces = pieces if isinstance(problem, Listed) else pieces.merged()
        self.states, self.actions = list(loss.states), list(loss.actions)
        #: `loss[state, action]`.
        self.loss = loss.matrix
        #: For a minimax rule, the least favourable prior.
        self.prior = prior
        #: `probabilities[state, action]`.
        self.probabilities = problem.mass(self.pieces.edges) @ self.pieces.values
        #: The expected loss in each state.
        self.risk = (self.probabilities * self.loss).sum(1)
        self.max_risk = float(self.risk.max())

    @property
    def bayes_risk(self) -> float:
        """The risk averaged over the prior."""
        return float(self._known_prior @ self.risk)

    @property
    def randomised(self) -> bool:
        return bool((self.pieces.values.max(1) < 1).any())

    @property
    def threshold(self) -> float:
        """With two states and two actions, the likelihood ratio at which the Bayes rule turns.

        It is the ratio of the second state to the first.
        """
        if self.loss.shape != (2, 2):
            raise InputError("a threshold needs two states and two actions; see regions.")
        against, towards = self._known_prior * self._loss.regret.max(1)
        if self._loss.regret.sum(0).min() == 0:
            raise InputError("one action is best in both states, so there is no threshold.")
        return float(against / towards) if towards else math.inf

    @property
    def cuts(self) -> list[float]:
        """The points after which the action changes."""
        if isinstance(self._problem, Listed):
            raise InputError("listed outcomes have no cuts; see regions.")
        return self.pieces.edges[1:-1].tolist()

    @functools.cached_property
    def regions(self) -> dict[Hashable, list[Any]]:
        """Where each action is certain: intervals `(low, high)` for laws, else outcomes."""
        is_certain = (self.pieces.values == 1).T
        return dict(zip(self.actions, map(self._where, is_certain), strict=True))

    def phi(self, x: Any) -> np.ndarray:
        """The chance of each action, along the last axis, at an outcome or at each of several."""
        return self.pieces.at(self._observe(x)[0])

    def decide(self, x: Any, *, seed: int | None = None) -> Any:
        """The action at an outcome, or at each of several. Drawing lots needs a `seed`."""
        chances = self.phi(x)
        chosen = chances.argmax(-1)
        if (chances.max(-1) < 1).any():
            if seed is None:
                raise InputError(
                    "the rule draws lots here. Pass seed= to draw them; phi gives the chances."
                )
            rng = np.random.default_rng(whole_number("seed", seed, 0, 2**53))
            chosen = rng.multinomial(1, chances).argmax(-1)
        return self._loss.labels[chosen] if chosen.ndim else self.actions[chosen]

    def posterior(self, x: Any) -> np.ndarray:
        """The probability of each state, along the last axis, after one observation."""
        positions, log_likelihoods = self._observe(x)
        with np.errstate(invalid="ignore"):
            found = np.exp(log_posterior(log_likelihoods + log_of(self._known_prior)[:, None]))
        if np.isnan(found).any():
            raise InputError(
                "x has no posterior: it is impossible in every state that the prior allows, or a "
                "density is infinite there."
            )
        return found.T.reshape(*np.shape(positions), len(self.states))

    def plot(self, ax: Any = None) -> Any:
        """Draw the states' laws over the actions' regions. Returns the matplotlib axes."""
        return pictures.draw(ax, self._problem, self._loss, self.pieces)

    def columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"state": [str(state) for state in self.states]}
        columns |= {} if self.prior is None else {"prior": self.prior}
        chances = zip(self.actions, self.probabilities.T, strict=True)
        return columns | {"risk": self.risk} | {f"P({action})": p for action, p in chances}

    def table(self) -> Table:
        columns = dict(list(self.columns().items())[: _MOST_SHOWN + 3])
        risks = "" if self.prior is None else f"Bayes risk {cell(self.bayes_risk)}, "
        values = self.pieces.values
        kinds = np.unique(values[values.max(1) < 1], axis=0)[::-1]
        lines = [
            f"Choose {action} at {self._describe(is_certain)}."
            for action, is_certain in zip(self.actions, (values == 1).T, strict=True)
            if is_certain.any()
        ]
        for chances in kinds[:_MOST_SHOWN]:
            lots = (
                f"{self.actions[a]} with chance {cell(chances[a])}" for a in chances.nonzero()[0]
            )
            lines.append(f"Choose {listing(lots)} at {self._describe((values == chances).all(1))}.")
        if max(len(self.actions), len(kinds)) > _MOST_SHOWN:
            lines = [*lines[:_MOST_SHOWN], "For all of it, see regions, phi(x) and to_frame()."]
        return Table(f"{self._title}: {risks}largest risk {cell(self.max_risk)}", columns, lines)

    @property
    def _known_prior(self) -> np.ndarray:
        if self.prior is None:
            raise InputError("this needs a prior; pass prior= to evaluate.")
        return self.prior

    def _observe(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        positions, log_likelihoods = self._problem.observe(x)
        if (is_impossible := log_likelihoods.max(0) == -np.inf).any():
            where = f"x[{is_impossible.argmax()}]" if np.ndim(positions) else f"x = {x!r}"
            raise InputError(f"{where} is impossible in every state. Check it, and the laws.")
        return positions, log_likelihoods

    def _where(self, is_chosen: np.ndarray) -> list[Any]:
        at, edges = np.flatnonzero(is_chosen), self.pieces.edges
        if isinstance(self._problem, Listed):
            return [self._problem.outcomes[position] for position in at]
        first = edges[at] + (not self._problem.is_continuous)
        return list(zip(first.tolist(), edges[at + 1].tolist(), strict=True))

    def _describe(self, is_chosen: np.ndarray) -> str:
        places = self._where(is_chosen)
        if not isinstance(self._problem, Listed):
            places = [exact(a) if a == b else f"{exact(a)} to {exact(b)}" for a, b in places]
        return listing(places)

"""The minimax rule: a Bayes rule, or a mixture of those, for the least favourable prior.

No rule's largest risk is below any prior's Bayes risk. Each search ends when the two meet.
"""

import functools
from typing import Any

import numpy as np
from scipy import optimize, special

from jaxtests.decision.losses import Loss, log_of, read_loss
from jaxtests.decision.mixing import improve
from jaxtests.decision.problems import Listed, Pieces, Problem, read_problem
from jaxtests.decision.rules import DecisionRule
from jaxtests.support.errors import FitError, InputError

#: With three states or more: states x actions, or else that times the listed outcomes.
MOST_PAIRS, MOST_COEFFICIENTS = 250, 2_000_000
# Gaps, as shares of the risk: the one aimed at, and the widest accepted.
_CLOSED, _ACCEPTED = 1e-9, 1e-6
_LOG_ODDS = (1.0, 4.0, 16.0, 64.0, 256.0, 700.0)
_MOST_ROUNDS = 200
_LOG_TRACE = -40.0
_TITLE = "Minimax rule, with its least favourable prior"


def minimax_rule(laws: Any, loss: Any = None, *, dont_know: float | None = None) -> DecisionRule:
    """The rule whose largest risk is least, randomised where that helps.

    Its `prior` is the least favourable one. The arguments are those of `bayes_rule`.

    >>> rule = minimax_rule([[0.9, 0.1], [0.4, 0.6]])
    >>> round(rule.max_risk, 6), rule.phi(0).round(6).tolist()
    (0.307692, [0.769231, 0.230769])
    """
    problem, states = read_problem(laws)
    search = _Search(problem, read_loss(loss, states, dont_know))
    return search.two_states() if len(states) == 2 else search.many_states()


class _Search:
    def __init__(self, problem: Problem, loss: Loss) -> None:
        self.problem, self.loss = problem, loss
        # Risks are measured from the least loss, so that tolerances can be relative.
        self.excess = loss.matrix - loss.matrix.min()

    def bayes(self, log_weights: np.ndarray) -> DecisionRule:
        log_prior = special.log_softmax(log_weights)
        return self.rule(self.problem.choose(log_prior, self.loss), np.exp(log_prior))

    def rule(self, pieces: Pieces, prior: np.ndarray | None) -> DecisionRule:
        return DecisionRule(_TITLE, self.problem, self.loss, pieces, prior)

    def risks(self, rule: DecisionRule) -> np.ndarray:
        return (rule.probabilities * self.excess).sum(1)

    def bound(self, bayes: DecisionRule) -> float:
        return float(self.risks(bayes) @ np.asarray(bayes.prior))

    def is_minimax(self, rule: DecisionRule, bayes: DecisionRule, share: float = _CLOSED) -> bool:
        return bool(self.risks(rule).max() * (1 - share) <= self.bound(bayes))

    def two_states(self) -> DecisionRule:
        """As the second state's prior grows, its risk falls and the first's rises, to meet it."""
        leads: dict[float, float] = {}

        @functools.lru_cache(3)
        def rule_at(log_odds: float) -> DecisionRule:
            return self.bayes(np.array([0.0, log_odds]))

        def lead(log_odds: float) -> float:
            first, second = self.risks(rule_at(log_odds))
            is_level = abs(first - second) <= 1e-2 * _CLOSED * first
            leads[log_odds] = 0.0 if is_level else (first - second) / (first + second)
            return leads[log_odds]

        if not (side := -np.sign(lead(0.0))):
            return rule_at(0.0)
        far = next((side * odds for odds in _LOG_ODDS if lead(side * odds) * side >= 0), None)
        if far is None:
            # One state is the worse whatever is done. Its ties may have to go the other's way.
            alone = self.bayes(log_of(np.array([side < 0, side > 0], float)))
            nearly = self.rule(rule_at(side * _LOG_ODDS[-1]).pieces, alone.prior)
            return alone if self.is_minimax(alone, alone) else nearly
        turn = optimize.brentq(lead, 0.0, far, xtol=1e-12, maxiter=500)
        if abs(lead(turn)) <= _CLOSED / 2:
            return rule_at(turn)
        # The risks jump at the turn: some outcomes tie there. Mix the rules on its two sides.
        below = rule_at(max(odds for odds in leads if leads[odds] < 0))
        above = rule_at(min(odds for odds in leads if leads[odds] > 0))
        gaps = np.diff([self.risks(below), self.risks(above)]).ravel()
        edges, low, high = below.pieces.beside(above.pieces)
        mixed = (gaps[0] * high - gaps[1] * low) / (gaps[0] - gaps[1])
        return self.rule(Pieces(edges, mixed), rule_at(turn).prior)

    def many_states(self) -> DecisionRule:
        self._require_small()
        start = self.bayes(np.zeros(len(self.excess)))
        if self.is_minimax(start, start):
            return start
        if self.problem.is_continuous:
            # Usually every state has a share of the prior, and Newton's method is enough.
            return self._equalise(start) or self._equalise(rule := self._program(start)) or rule
        return self._program(start)

    def _program(self, start: DecisionRule) -> DecisionRule:
        """Solve the linear program on groups of outcomes, and split them as Bayes rules do."""
        first = Pieces(start.pieces.edges, start.pieces.values.argmax(1))
        groups = Pieces(first.edges, np.unique(first.values, return_inverse=True)[1])
        best, centre = start, np.asarray(start.prior)
        for _ in range(_MOST_ROUNDS):
            pieces, prior = improve(self.problem, self.excess, first, groups)
            # The program's priors swing between extremes, whose rules alone may split nothing.
            centre, count = (centre + prior) / 2, groups.values.max()
            rule = self.rule(pieces, prior)
            rivals = [self.bayes(log_of(prior)), self.bayes(log_of(centre))]
            if self.is_minimax(rule, rivals[0]):
                return rule
            for rival in rivals:
                edges, old, new = groups.beside(rival.pieces)
                pairs = old * len(self.loss.actions) + new.argmax(1)
                groups = Pieces(edges, np.unique(pairs, return_inverse=True)[1])
            best = max([*rivals, best], key=self.bound)
            if self.is_minimax(rule, best, _CLOSED if groups.values.max() > count else _ACCEPTED):
                break
        if not self.is_minimax(rule, best, _ACCEPTED):
            raise FitError(
                f"the minimax risk lies between {best.bayes_risk:.8g} and {rule.max_risk:.8g}, "
                "but the linear program cannot close that gap. Use fewer states or actions."
            )
        return self.rule(pieces, best.prior)

    def _equalise(self, near: DecisionRule) -> DecisionRule | None:
        """A nearby prior whose own Bayes rule is minimax, so that no lots need be drawn."""
        prior = np.asarray(near.prior)
        first, *others = np.flatnonzero(prior > _CLOSED)

        @functools.cache
        def rule_at(*log_odds: float) -> DecisionRule:
            # The other states keep a trace of the prior, so that the rule still serves them.
            log_weights = np.full(len(prior), _LOG_TRACE)
            log_weights[[first, *others]] = 0.0, *log_odds
            return self.bayes(log_weights)

        def gaps(log_odds: np.ndarray) -> np.ndarray:
            risks = self.risks(rule_at(*log_odds))
            gaps = (risks[others] - risks[first]) / (risks.max() or 1.0)
            # Only exact zeros stop the solver before it reaches rounding.
            return gaps * (abs(gaps).max() > 1e-2 * _CLOSED)

        found = np.log(prior[others] / prior[first])
        if others:
            # The solver's differences are relative to its variables, so those start at 1.
            options = {"eps": 1e-10, "xtol": 1e-12, "factor": 1.0, "maxfev": 3 * len(others) + 25}
            start = found - 1
            answer = optimize.root(lambda z: gaps(start + z), np.ones(len(others)), options=options)
            found = start + answer.x
        rule = rule_at(*found)
        return rule if self.is_minimax(rule, rule) else None

    def _require_small(self) -> None:
        pairs = self.excess.size
        if isinstance(self.problem, Listed):
            if pairs > MOST_PAIRS and pairs * len(self.problem.outcomes) > MOST_COEFFICIENTS:
                raise InputError(
                    f"states x actions is {pairs:,}. Above {MOST_PAIRS}, that times the number of "
                    f"outcomes is limited to {MOST_COEFFICIENTS:,}. Group some of them."
                )
        elif pairs > MOST_PAIRS:
            raise InputError(
                f"states x actions is {pairs:,}, and the limit for SciPy distributions is "
                f"{MOST_PAIRS}. Group the outcomes, and pass vectors of probabilities."
            )

"""The Bayes rule, and the risks of any other rule to hold against it."""

from typing import Any

import numpy as np

from jaxtests.decision.arguments import in_order, numeric_array, probabilities, read_prior
from jaxtests.decision.losses import Loss, log_of, read_loss
from jaxtests.decision.problems import Line, Listed, Pieces, Problem, read_problem
from jaxtests.decision.rules import DecisionRule
from jaxtests.support.errors import InputError, unknown


def bayes_rule(
    laws: Any, prior: Any, loss: Any = None, *, dont_know: float | None = None
) -> DecisionRule:
    """The rule of least Bayes risk: at each outcome, the first action of least expected loss.

    Args:
        laws: the law of the observation in each state, as a list, or a dict by state. A law is a
            vector or dict of probabilities, or a frozen SciPy distribution.
        prior: the states' probabilities, in order or by label, or "equal".
        loss: a matrix of `loss[state, action]`; a dict from each action to its loss in each state;
            or the cost of mistaking each state for another. By default every mistake costs 1.
        dont_know: adds the action "don't know", which has this loss in every state.

    >>> from scipy import stats
    >>> rule = bayes_rule([stats.norm(0), stats.norm(2)], [0.8, 0.2], [1, 5])
    >>> round(rule.cuts[0], 6), round(rule.bayes_risk, 6)
    (0.888428, 0.282885)
    """
    problem, states = read_problem(laws)
    shares, table = read_prior(prior, states), read_loss(loss, states, dont_know)
    return DecisionRule("Bayes rule", problem, table, problem.choose(log_of(shares), table), shares)


def evaluate(
    rule: Any,
    laws: Any,
    prior: Any = None,
    loss: Any = None,
    *,
    cuts: Any = None,
    dont_know: float | None = None,
) -> DecisionRule:
    """The risks of a rule of your own. The other arguments are those of `bayes_rule`.

    Args:
        rule: an action for each listed outcome, or for each piece of the line that `cuts` makes;
            or for each a row of the actions' chances.
        cuts: for SciPy distributions, the rising points after which the action changes.

    >>> evaluate([0, 1, 1], [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]).risk.round(6).tolist()
    [0.3, 0.1]
    """
    problem, states = read_problem(laws)
    table, edges = read_loss(loss, states, dont_know), _read_edges(problem, cuts)
    if isinstance(problem, Listed):
        rule = in_order(rule, problem.outcomes, "rule")
    shares = None if prior is None else read_prior(prior, states)
    pieces = Pieces(edges, _read_actions(rule, len(edges) - 1, table))
    return DecisionRule("Given rule", problem, table, pieces, shares)


def _read_edges(problem: Problem, cuts: Any) -> np.ndarray:
    if isinstance(problem, Line) == (cuts is None):
        raise InputError("give cuts= with SciPy distributions, and only with them.")
    if isinstance(problem, Listed):
        return problem.edges
    inner = numeric_array(cuts, "cuts").astype(np.float64).ravel()
    if not np.isfinite(inner).all() or (np.diff(inner) <= 0).any():
        raise InputError(f"cuts must be finite and rising; got {inner}.")
    return np.r_[-np.inf, inner if problem.is_continuous else np.floor(inner), np.inf]


def _read_actions(rule: Any, count: int, loss: Loss) -> np.ndarray:
    entries = list(rule) if np.iterable(rule) and not isinstance(rule, str) else []
    if len(entries) != count:
        raise InputError(
            f"rule must list an action for each of the {count:,} outcomes, or pieces between cuts."
        )
    if np.ndim(entries[0]) and not (isinstance(entries[0], tuple) and entries[0] in loss.actions):
        chances = numeric_array(entries, "rule")
        if chances.shape != (count, len(loss.actions)):
            raise InputError(
                f"each row of rule must have the chances of {len(loss.actions)} actions."
            )
        return probabilities(chances, "rule")
    positions = {action: position for position, action in enumerate(loss.actions)}
    for entry in entries:
        if np.ndim(entry) > isinstance(entry, tuple) or entry not in positions:
            raise InputError(f"rule has an {unknown('action', entry, map(repr, positions))}")
    return np.array([positions[entry] for entry in entries])

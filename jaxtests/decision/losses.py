"""Losses, and the action of least expected loss: the Bayes rule, which every classifier uses."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxtests.decision.arguments import (
    host_array,
    in_order,
    is_labelled,
    named_columns,
    numeric_array,
    per_state,
    probabilities,
)
from jaxtests.support.errors import InputError, probability

DONT_KNOW = "don't know"
_FEW_ACTIONS = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Loss:
    """`matrix[state, action]`, and the labels of both."""

    matrix: np.ndarray
    states: tuple[Hashable, ...]
    actions: tuple[Hashable, ...]

    @functools.cached_property
    def regret(self) -> np.ndarray:
        """The loss beyond each state's least. It has the same Bayes rules."""
        return self.matrix - self.matrix.min(1, keepdims=True)

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """The actions as an array, in which numbers beside text stay numbers."""
        if len(set(map(type, self.actions))) == 1 and np.isscalar(self.actions[0]):
            return np.array(self.actions)
        return np.fromiter(self.actions, object)

    @functools.cached_property
    def _log_costs(self) -> np.ndarray | None:
        """Where the actions name the states and a state's mistakes all cost the same: that cost."""
        costs = self.regret.max(1, keepdims=True)
        if not np.array_equal(self.regret, costs * (1 - np.eye(len(costs)))):
            return None
        with np.errstate(divide="ignore"):
            return np.log(costs)

    def best(self, log_weights: np.ndarray) -> np.ndarray:
        """For each column of log(prior x likelihood), the first action of least expected loss."""
        if self._log_costs is not None:
            return _first_largest(log_weights + self._log_costs)
        return _first_largest(-self.regret.T @ np.exp(log_weights - log_weights.max(0)))


def _first_largest(values: np.ndarray) -> np.ndarray:
    """`values.argmax(0)`, which NumPy does five times as slowly for a few long rows."""
    if len(values) > _FEW_ACTIONS:
        return values.argmax(0)
    top, is_later = values.max(0), np.ones(values.shape[1], bool)
    positions = np.zeros(values.shape[1], np.uint8)
    for row in values[:-1]:
        is_later &= row != top
        positions += is_later
    return positions


def log_of(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_posterior(log_weights: np.ndarray) -> np.ndarray:
    """Bayes' theorem, for each column of log(prior x likelihood)."""
    shifted = log_weights - log_weights.max(0)
    return shifted - np.log(np.exp(shifted).sum(0))


def read_loss(
    given: Any, states: Sequence[Hashable], dont_know: float | None = None, name: str = "loss"
) -> Loss:
    """From the forms that `bayes_rule` lists."""
    states = tuple(states)
    count, actions = len(states), states
    given = np.ones(count) if given is None else given
    if is_labelled(given) and any(is_labelled(v) or np.ndim(v) for _, v in given.items()):
        actions = tuple(given.keys())
        if set(actions) == set(states):
            if isinstance(given, Mapping):
                raise InputError(
                    f"the keys of {name} could be the true states or the actions. Pass a matrix "
                    "or a frame, with a row for each true state."
                )
            actions = states
        columns = [per_state(given[action], states, f"{name}[{action!r}]") for action in actions]
        matrix = np.column_stack(columns)
    elif (array := numeric_array(in_order(given, states, name), name)).ndim < 2:
        costs = per_state(array, states, name)
        if (costs < 0).any():
            raise InputError(f"the costs of mistakes in {name} cannot be negative; got {costs}.")
        matrix = costs[:, None] * (1 - np.eye(count))
    elif array.ndim > 2 or len(array) != count or not array.size:
        raise InputError(
            f"{name} must have a row for each of the {count} true states and a column for each "
            f"action; got the shape {array.shape}."
        )
    elif not np.isfinite(array).all():
        raise InputError(f"{name} must be finite. To rule an action out, give it a large loss.")
    else:
        matrix = array.astype(np.float64)
        actions = states if array.shape[1] == count else tuple(range(array.shape[1]))
    if dont_know is not None:
        if DONT_KNOW in actions:
            raise InputError(f"{name} already has the action {DONT_KNOW!r}; leave dont_know out.")
        matrix = np.c_[matrix, np.full(count, _cost("dont_know", dont_know))]
        actions = (*actions, DONT_KNOW)
    return Loss(matrix, states, actions)


def bayes_action(posterior: Any, loss: Any = None, *, dont_know: float | None = None) -> Any:
    """The action of least expected loss for each row of probabilities, such as `predict_proba`'s.

    A frame's columns, or a dict's keys, name the states. `loss` is as for `bayes_rule`.

    >>> bayes_action([[0.95, 0.05], [0.6, 0.4], [0.1, 0.9]], dont_know=0.2).tolist()
    [0, "don't know", 1]
    """
    if names := list(posterior.keys()) if is_labelled(posterior) else named_columns(posterior):
        posterior = host_array([posterior[name] for name in names], "posterior").T
    rows = numeric_array(posterior, "posterior")
    if rows.ndim not in (1, 2) or rows.shape[-1] < 2:
        raise InputError(
            f"posterior must have a column for each of two or more states; got the shape "
            f"{rows.shape}. For one probability p a row, pass np.c_[1 - p, p]."
        )
    table = read_loss(loss, names or range(rows.shape[-1]), dont_know)
    chosen = table.labels[table.best(log_of(probabilities(np.atleast_2d(rows), "posterior")).T)]
    return chosen if rows.ndim == 2 else chosen.tolist()[0]


def ratio_threshold(prevalence: float, *, miss: float = 1.0, false_alarm: float = 1.0) -> float:
    """The likelihood ratio above which it pays to raise the alarm.

    That is (1 - prevalence) false_alarm / (prevalence miss), where each cost is counted beyond
    that of the right action.

    >>> round(ratio_threshold(0.01, miss=50), 6)
    1.98
    """
    share = probability("prevalence", prevalence, 0.01, closed=True)
    against, towards = (1 - share) * _cost("false_alarm", false_alarm), share * _cost("miss", miss)
    if against == towards == 0:
        raise InputError("no mistake that can happen has a cost, so every threshold is as good.")
    return against / towards if towards else math.inf


def _cost(name: str, given: object) -> float:
    if isinstance(given, numbers.Real) and 0 <= float(given) < math.inf:
        return float(given)
    raise InputError(f"{name} must be a finite cost of 0 or more; got {given!r}.")

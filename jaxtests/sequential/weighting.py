"""Rare decisions by importance sampling: paths drawn where they are common, and weighted back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.tree_util import Partial

from jaxtests.base.model import Function
from jaxtests.base.problem import covariates
from jaxtests.base.rule import Decision, Rule
from jaxtests.base.runtime import Array
from jaxtests.base.space import Params
from jaxtests.sequential.characteristics import Weighted
from jaxtests.sequential.ratios import Sprt
from jaxtests.sequential.sources import World
from jaxtests.sequential.steppers import Observation
from jaxtests.sequential.stops import Stops
from jaxtests.sequential.walking import Endings, Walk, run_paths
from jaxtests.support.errors import FitError, InputError

Importance = bool | Mapping[str, Any]

_FEWEST_EFFECTIVE = 100
_SIDES = (Decision.REJECT, Decision.ACCEPT)


def weighted_rate(
    rule: Rule,
    world: World,
    walk: Walk,
    plain: Stops,
    importance: Importance,
    reps: int,
    seed: int,
    progress: bool | None,
) -> Weighted:
    """The rate of the decision that was the rarer among the `plain` paths."""
    if world.shares is not None:
        raise InputError("importance sampling is for one stream of observations, not A/B tests.")
    rare = min(_SIDES, key=plain.mass)
    if importance is True:
        if not (isinstance(rule, Sprt) and rule.model.names == world.model.names):
            raise InputError(
                "importance=True is for an SPRT of this model. Otherwise give the point to draw "
                "at, where the rare decision is common, as in importance={'mean': 0.5}."
            )
        importance = rule.h1 if rare == Decision.REJECT else rule.h0
    proposal = world.point(importance, "importance")  # type: ignore[arg-type]
    summand = Partial(_log_weight, world.logpdf(world.row()), walk.source.params, proposal)
    (source,) = world.sources(seed, [proposal])
    tilted = Walk.of(rule, walk.stepper, source, int(walk.max_n), summand)
    found = run_paths(tilted, reps, progress, summarise=_weights)
    if not found.stops.mass(Decision.ACCEPT):
        rare = Decision.REJECT
    total, squares = found.figures[_SIDES.index(rare)]
    effective = total**2 / squares if squares else 0.0
    if not effective >= _FEWEST_EFFECTIVE:
        raise FitError(
            f"the weighted paths that {rare} are worth only {effective:.0f} equal ones, too few to "
            "trust. Raise reps, or pass as importance= a point that mirrors the truth about the "
            "value at which the rule is undecided."
        )
    rate = total / reps
    return Weighted(rare, rate, math.sqrt(max(squares / reps - rate**2, 0.0) / reps))


def _log_weight(logpdf: Function, truth: Params, proposal: Params, drawn: Observation) -> Array:
    y, x = drawn
    return logpdf(truth, y, *covariates(x)) - logpdf(proposal, y, *covariates(x))


def _weights(endings: Endings) -> np.ndarray:
    weights = [np.exp(endings.total[endings.decision == side]) for side in _SIDES]
    return np.array([[part.sum(), part @ part] for part in weights])

"""The ROC curve of a score under known laws. No score's lies above the likelihood ratio's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtests.classify.curves import Roc, Source
from jaxtests.classify.tallies import Tally
from jaxtests.decision.arguments import numeric_array
from jaxtests.support.errors import InputError, probability

_HEAVIEST_CELL = 2**-14


def population_roc(
    f0: Any, f1: Any, score: Callable[[Any], Any] | None = None, *, prevalence: float = 0.5
) -> Roc:
    """The curve of a score whose argument follows `f0` in non-events and `f1` in events.

    Args:
        f0, f1: vectors or dicts of probabilities, or frozen SciPy distributions.
        score: a function of an outcome, or of an array of them. By default, the likelihood ratio.
        prevalence: the events' share, for precision and costs.

    >>> from scipy import stats
    >>> round(population_roc(stats.norm(0, 1), stats.norm(1, 2)).auc, 5)
    0.74408
    """
    # These need scipy.stats, which is slow to import.
    from jaxtests.optimal.cells import partition
    from jaxtests.optimal.laws import Finite, read_hypotheses
    from jaxtests.optimal.lemma import TIE

    if score is not None and not callable(score):
        raise InputError(f"score must be a function, such as lambda x: x; got {score!r:.60}.")
    share = probability("prevalence", prevalence, 0.01)
    laws = read_hypotheses({"f0": f0, "f1": f1})
    with np.errstate(all="ignore"):
        if isinstance(laws, Finite):
            outcomes, mass = np.array(laws.outcomes), laws.mass
            logs = np.log(mass)
        else:
            cells = partition(laws, 1e-17, _HEAVIEST_CELL, most_seeds=1024)
            ends = np.array([cells.left, cells.right])
            middles = np.where(np.isinf(ends), ends[::-1], ends).mean(0)
            outcomes = np.ceil(middles) if cells.discrete else middles
            mass, logs = cells.mass, cells.probes[:, 0]
            logs = np.where(np.isnan(logs[1] - logs[0]), np.log(mass), logs)
        is_possible = mass.any(0)
        if score is None:
            values = np.exp(logs[1] - logs[0])[is_possible]
        else:
            values = _scored(score, outcomes[is_possible])
    if values.shape != (is_possible.sum(),) or np.isnan(values).any():
        raise InputError("score must give one number, not NaN, for each outcome.")
    order = np.argsort(values)
    values = values[order]
    # Likelihood ratios that are equal but for rounding tie.
    starts = np.flatnonzero(np.r_[True, values[1:] > values[:-1] * (1 + TIE * (score is None))])
    others, events = np.add.reduceat(mass[:, is_possible][:, order], starts, axis=1)
    words = "the likelihood ratio" if score is None else "a score"
    source = Source(f"{words} of known laws", share, None)
    return Roc(Tally(values[starts], events, others), 0.0, source)


def _scored(score: Callable[[Any], Any], outcomes: np.ndarray) -> np.ndarray:
    try:
        values = score(outcomes)
    except (TypeError, ValueError):
        values = [score(outcome) for outcome in outcomes.tolist()]
    return numeric_array(values, "the score").astype(np.float64)

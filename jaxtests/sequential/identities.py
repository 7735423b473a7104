"""Wald's identity: the mean of a stopped sum is the mean sample size times the mean term."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jaxtests.base.model import Function
from jaxtests.base.runtime import Array
from jaxtests.sequential.laws import sampled
from jaxtests.sequential.steppers import Observation, Stepper
from jaxtests.sequential.walking import Endings, Walk
from jaxtests.support.errors import InputError

_DRAWS = 2**22
_FAILS_BEYOND = 4.0


class Identity(NamedTuple):
    """The two sides of the identity, and the standard error of their difference."""

    mean_sum: float
    predicted: float
    se: float

    @property
    def holds(self) -> bool:
        rounding = 1e-9 * abs(self.predicted)
        return abs(self.mean_sum - self.predicted) <= _FAILS_BEYOND * self.se + rounding

    def __str__(self) -> str:
        return (
            f"Wald's identity {'holds' if self.holds else 'FAILS'}: the mean stopped sum is "
            f"{self.mean_sum:.6g} against {self.predicted:.6g} (standard error {self.se:.2g})."
        )


def wald_identity(sums: Sequence[float], n: Sequence[float], mean: float) -> Identity:
    """Check the identity on paths of your own: each one's stopped sum and its number of terms.

    `mean` is the true mean of a term. It fails for a rule that looks ahead.
    """
    totals, counts = np.asarray(sums, float), np.asarray(n, float)
    if totals.ndim != 1 or totals.shape != counts.shape or len(totals) < 2:
        raise InputError("sums and n must be flat arrays with an entry for each of several paths.")
    return _compared(identity_sums(Endings(counts, None, None, totals)), len(totals), mean, 0.0)


def identity_summand(stepper: Stepper) -> Function:
    """The rule's own increment if its state is a plain sum; otherwise the observation."""
    if stepper.is_additive and jax.tree.map(np.shape, stepper.start) == ():
        return Partial(Stepper.increment, stepper)
    if jax.tree.map(np.shape, stepper.stepping.program.arguments[2][0]) != ():
        raise InputError("Wald's identity needs a sum: a rule that adds up, or y as one number.")
    return Partial(_value)


def _value(observation: Observation) -> Array:
    return observation[0]


def identity_sums(endings: Endings) -> np.ndarray:
    columns = np.array([np.ones(len(endings.n)), endings.total, endings.n])
    return columns @ columns.T


def check_identity(walk: Walk, sums: np.ndarray, reps: int) -> Identity:
    assert walk.summand is not None
    terms = sampled(walk.summand, walk.source, _DRAWS)
    return _compared(sums, reps, terms.mean(), terms.var() / len(terms))


def _compared(sums: np.ndarray, count: int, mean: float, variance_of_mean: float) -> Identity:
    (_, total, n), contrast = sums[0] / count, np.array([0.0, 1.0, -mean])
    variance = max(contrast @ sums @ contrast / count - (total - mean * n) ** 2, 0.0)
    se = math.sqrt(variance / count + n**2 * variance_of_mean)
    return Identity(float(total), float(mean * n), se)

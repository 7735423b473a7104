"""Built-in models with a linear predictor."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests import samplers
from jaxtests.base.model import Model
from jaxtests.base.parameters import real
from jaxtests.base.runtime import Array
from jaxtests.base.space import Params
from jaxtests.base.special import softplus
from jaxtests.models.discrete import ZERO_OR_ONE
from jaxtests.models.family import Family


@functools.cache
def logistic() -> Model:
    """Logistic regression: the log-odds that `y` is 1 are `x @ beta`.

    `beta` is as long as a row of `x`, and takes its labels from a data frame's columns. No
    intercept is added.
    """
    return _LOGISTIC.model()


def _intercept_only(y: Array, x: Array, weights: Array) -> Params:
    """The log-odds of the event, on the first column that looks constant; zero elsewhere."""
    rows = x[:: -(-len(x) // 16)]
    constant = jnp.all(rows == x[0], axis=0) & (x[0] != 0)
    intercept = constant & (np.arange(len(constant)) == constant.argmax())
    return {"beta": jnp.where(intercept, jax.scipy.special.logit(y @ weights) / x[0], 0.0)}


_LOGISTIC = Family(
    "logistic",
    {"beta": real()},
    ZERO_OR_ONE,
    # The sign goes inside, so that a well-predicted row keeps its tiny score instead of 1 - 1.
    logpdf=lambda y, x, beta: -softplus((1 - 2 * y) * (x * beta).sum()),
    draw=lambda key, shape, x, beta: samplers.uniform(key, shape) < lax.logistic(x @ beta),
    start=_intercept_only,
    linear="beta",
    canonical=True,
)

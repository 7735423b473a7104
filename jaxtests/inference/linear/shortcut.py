"""`jt.fit` of the built-in logistic model on one large data set, on every core."""

from typing import Any

import numpy as np

from jaxtests.base.data import as_columns
from jaxtests.base.matrix import Matrix
from jaxtests.base.runtime import is_tracing, require_float64
from jaxtests.inference.linear.estimate import Estimate
from jaxtests.inference.linear.rows import Response
from jaxtests.inference.linear.solving import solve
from jaxtests.models.responses import GlmFamily
from jaxtests.support.errors import FitError

#: Below this, the one compiled kernel that fits any model is faster once it is warm.
FEWEST_NUMBERS = 2**18


def large_logistic_fit(y: Any, x: np.ndarray) -> Estimate | None:
    """The estimate if all is regular. Bad input and hard cases are left to the general path."""
    if is_tracing():
        return None
    require_float64()
    y = as_columns(y, "y")
    if np.shape(y) != x.shape[:1] or not np.all((y == 0) | (y == 1)):
        return None
    design = Matrix((np.asarray(x).T,), len(x)).stored()
    if not np.isfinite(design.total(lambda block, _: (block.sum(),))[0]):
        return None
    family = GlmFamily.named("binomial", "logit").for_binary()
    try:
        estimate = solve(design, Response(family, np.asarray(y, np.float64), np.ones(len(x))))
    except FitError:
        return None
    return estimate if estimate.asymptote is None and estimate.rank else None

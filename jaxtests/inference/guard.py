"""The check that autodiff agrees with finite differences where a result is reported.

Autodiff is silently wrong at some special points, such as `betaln` at a == b or a hand-written
softplus at 0, and a null value is just such a point.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.likelihood import likelihood_of
from jaxtests.base.linalg import diagonal
from jaxtests.base.runtime import Array
from jaxtests.inference.estimation import Job, Lane, localised, rows_of

_MOST_ROWS = 2048
# Steps in standard errors. The long one rides over rounding, the short one slips between kinks.
_STEPS = np.array([[1e-2, -1e-2], [1e-4, -1e-4]])
_TOLERANCE = 3e-3


def derivatives_agree(job: Job, checked: tuple[Lane, Array]) -> Array:
    """Check each stage of the plan at its estimate. Infinite and failed estimates pass."""
    lane, thetas = checked
    job = localised(job, lane)
    space, rows = job.problem.space, rows_of(job, lane)
    stride = -(-len(rows.weights) // _MOST_ROWS)
    likelihood = likelihood_of(job.problem, jax.tree.map(lambda a: a[::stride], rows))
    # Only the score test uses derivatives in the entries that the null fixes.
    unused = [[stage == "null" and "score" not in job.plan.tests] for stage in job.plan.stages]

    def agree(stage: tuple[Array, Array]) -> Array:
        # On an edge itself, many formulas are only rounding error.
        theta = space._replace(inset=1e-4).confine(stage[0])
        skipped = stage[1] | (theta != stage[0])
        centre = likelihood.at(theta)
        curvature = abs(diagonal(centre.information))
        error = jnp.where(curvature > 0, lax.rsqrt(curvature), 0.01 * jnp.maximum(abs(theta), 1))
        room = jnp.minimum(theta - space.low, space.high - theta)
        unit = jnp.where(skipped, 0.0, jnp.minimum(error, room))
        direction = unit * (1 + np.cos(2.4 * np.arange(len(theta))) / 2) / np.sqrt(len(theta))
        # The steps that floating point really takes.
        moves = (theta + _STEPS[..., None] * direction) - theta
        values, gradients = lax.map(likelihood.value_and_gradient, (theta + moves).reshape(4, -1))
        span, length = moves[:, 0] - moves[:, 1], 2 * _STEPS[:, 0]

        def close(difference: Array, predicted: Array, rounding: Array) -> Array:
            return ~(
                abs(difference - predicted)
                > _TOLERANCE * (length + abs(predicted)) + 1e-14 * abs(rounding)
            )

        gradient = jnp.where(unit > 0, centre.gradient, 0.0)
        first = close(values[::2] - values[1::2], span @ gradient, centre.value)
        bend = unit * (gradients[::2] - gradients[1::2])
        second = close(bend.T, -(unit * (span @ centre.information)).T, (unit * gradient)[:, None])
        return first.any() & second.all(0).any()

    return lax.map(agree, (thetas, job.null.fixed & np.array(unused))).all()

"""Parameters that a null leaves without effect, such as the place of a signal of strength 0.

The LR statistic is then not chi-square (Davies, 1977), and the likelihood has many maxima.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.data import Rows, merge
from jaxtests.base.engine import run_one
from jaxtests.base.likelihood import likelihood_of
from jaxtests.base.problem import Problem
from jaxtests.base.runtime import Array, Tree
from jaxtests.inference.estimation import Job
from jaxtests.inference.null import Null
from jaxtests.inference.restarts import parse_starts

_STARTS = 25
_MOST_ROWS = 256


def noting_idle(job: Job, y: Tree, x: Tree) -> Job:
    """The job, marked with any such parameters. `y` and `x` are one data set's own."""
    problem, null = job.problem, job.null
    if problem.traits.trusted or job.plan.traced or null.fixed.all() or not null.fixed.any():
        return job
    count = min(len(jax.tree.leaves(y)[0]), _MOST_ROWS)
    rows = jax.tree.map(lambda a: np.asarray(a)[:count], Rows(y, merge(x, job.x), job.weights))
    bare = problem._replace(start=None, information=None, draw=None, bounds=None)
    idle = np.asarray(run_one(_idle_entries, (bare, null), rows))
    if not idle.any():
        return job
    restarts = job.restarts or parse_starts(_STARTS, {}, problem.space)
    return job._replace(null=null._replace(idle=idle), restarts=restarts)


def _idle_entries(shared: tuple[Problem, Null], rows: Rows) -> Array:
    """Those with no slope at the null, but some just beside it, wherever the others are."""
    problem, null = shared
    space, index = problem.space, np.arange(len(null.fixed))
    # Unequal weights, so that the rows' slopes cannot cancel.
    weights = rows.weights * (2 + np.cos(np.arange(len(rows.weights))))
    slopes = jax.grad(likelihood_of(problem, rows._replace(weights=weights)).value)
    inward = jnp.where(null.values == space.high, -1e-3, 1e-3)
    beside = null.values + inward * jnp.where(null.values == 0, 1.0, abs(null.values))
    others = [space.scattered(np.cos(2.4 * index + phase)) for phase in (1, 3)]
    points = [
        space.pin(o, null.fixed, space.confine(v)) for v in (null.values, beside) for o in others
    ]
    at_null, near = abs(jax.lax.map(slopes, jnp.stack(points))).reshape(2, 2, -1)
    return ~null.fixed & (at_null <= 1e-11 * near).all(0) & ((near > 0) & (near < np.inf)).any(0)

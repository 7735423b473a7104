"""Jeffreys' prior for any model, from the expected information that the score test uses."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.likelihood import MOST_FORWARD, likelihood_of
from jaxtests.base.linalg import invert
from jaxtests.base.newton import nowhere
from jaxtests.base.runtime import Array, Tree
from jaxtests.inference.estimation import Job, Lane, rows_of
from jaxtests.inference.expectation import Method, Request, information_by
from jaxtests.inference.linear.firth import log_jeffreys

_LEAST_LOG_DENSITY = -700.0


@jax.custom_jvp
def _finite_slopes(value: Array) -> Array:
    """`value`, with 0 for any derivative that overflows, as at a quadrature's farthest nodes."""
    return value


@_finite_slopes.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (value,), (slope,) = primals, tangents
    return _finite_slopes(value), _finite_slopes(jnp.where(jnp.isfinite(slope), slope, 0.0))


def jeffreys_at(job: Job, lane: Lane, theta: Array) -> Array:
    """The log of the prior, up to a constant; NaN if the information cannot be found."""

    def logpdf(*arguments: Tree) -> Array:
        value = job.problem.logpdf(*arguments)
        value = jnp.where(value > _LEAST_LOG_DENSITY, value, -np.inf)
        # With more parameters, scores come from reverse mode, which cannot drop a slope.
        return _finite_slopes(value) if len(theta) <= MOST_FORWARD else value

    is_exact = job.plan.information[0] == Method.EXACT
    problem = job.problem if is_exact else job.problem._replace(logpdf=logpdf)
    rows, size = rows_of(job, lane), len(theta)
    # Only a canonical model's expected information is read from the point.
    point = likelihood_of(problem, rows).at(theta) if problem.traits.canonical else nowhere(theta)
    request = Request(problem, rows, point, jnp.ones(size, bool), lane.seed, job.draws)
    information, method = information_by(dataclasses.replace(job.plan, traced=False), request)
    # The last entry of each simplex follows from the others.
    moves = np.eye(size)
    for members in problem.space.layout.simplices:
        moves[np.flatnonzero(members)[-1]] -= members
    moves = moves[:, moves.any(0)]
    information = moves.T @ information @ moves
    pivots = invert(information, np.ones(len(information), bool)).pivots
    return jnp.where(method >= 0, log_jeffreys(information, pivots), np.nan)

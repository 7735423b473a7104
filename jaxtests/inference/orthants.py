"""The lasso, by running the solver within one orthant after another."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.likelihood import Point
from jaxtests.base.linalg import diagonal
from jaxtests.base.newton import first_that_holds, maximise, nowhere
from jaxtests.base.runtime import Array
from jaxtests.base.status import Status
from jaxtests.inference.conclusions import Estimate, Flag, conclude
from jaxtests.inference.estimation import Job

Evaluate = Callable[[Array], Point]

# An entry leaves its kink if it would move by this many standard errors.
_LEAST_PULL = 1e-6


def tilted(evaluate: Evaluate, slopes: Array, origin: Array) -> Evaluate:
    def with_slopes(theta: Array) -> Point:
        point = evaluate(theta)
        value = point.value + slopes @ (theta - origin)
        return point._replace(value=value, gradient=point.gradient + slopes)

    return with_slopes


class _Orthant(NamedTuple):
    #: The side of its kink that each entry keeps to; 0 holds it there.
    sides: Array
    theta: Array
    found: Estimate
    rounds: Array
    is_over: Array


def lasso(job: Job, evaluate: Evaluate, start: Array, places: Array, rates: Array) -> Estimate:
    """On one side of each kink the penalty is linear, and the kink is one of the solver's bounds.

    Each round frees the entries that are pulled off their kinks hardest, so the posterior rises.
    """
    space, size = job.problem.space, len(start)
    kinked = (rates > 0) & (places > space.low) & (places < space.high)
    # A kink outside the range leaves the whole range on one side of it.
    outer = jnp.where(kinked, 0.0, jnp.where(places <= space.low, 1.0, -1.0))

    def climb(last: _Orthant) -> _Orthant:
        sides, held = last.sides, kinked & (last.sides == 0)
        within = space._replace(
            low=jnp.where(kinked & (sides > 0), places, space.low),
            high=jnp.where(kinked & (sides < 0), places, space.high),
        )
        begin, linear = (
            within.pin(last.theta, held, places),
            tilted(evaluate, -rates * sides, places),
        )
        solution = maximise(linear, within, begin, held, job.stopping)
        found = conclude(within, solution, held, None)
        resting, pull = kinked & (found.theta == places), found.point.gradient + rates * sides
        excess = (abs(pull) - rates) * lax.rsqrt(abs(diagonal(found.point.information)))
        excess = jnp.where(resting & (excess > _LEAST_PULL), excess, 0.0)
        # More free entries than rows would leave the information singular.
        free = size - resting.sum()
        room = jnp.minimum(free, (job.weights.sum().astype(int) - free) // 4).clip(1, size)
        freed = (excess > 0) & (jnp.argsort(jnp.argsort(-excess)) < room)
        sides = jnp.where(resting, jnp.sign(pull) * freed, sides)
        # If it is singular, the posterior rises along a ray, as far as the first kink on it.
        theta, step = solution.point.theta, solution.direction.step
        lengths = jnp.where(kinked & (sides * step < 0), (places - theta) / step, np.inf)
        slides = (found.status == Status.SINGULAR) & (lengths.min() < 1)
        return _Orthant(
            jnp.where(slides & (lengths == lengths.min()), 0.0, sides),
            jnp.where(slides, theta + lengths.min() * step, found.theta),
            found,
            last.rounds + 1,
            ~slides & (~freed.any() | (found.status > Status.EDGE)),
        )

    zeros, point = jnp.zeros(size, int), nowhere(start)
    blank = Estimate(point, point.information, point.value, start, zeros, jnp.array(0), None)
    _, _, found, _, is_over = lax.while_loop(
        lambda last: ~last.is_over & (last.rounds < 10 * size + 10),
        climb,
        _Orthant(outer, start, blank, jnp.array(0), jnp.array(False)),
    )
    flags = jnp.where(kinked & (found.theta == places), Flag.NONE, found.flags)
    endings = {
        Status.NOT_CONVERGED: ~is_over,
        Status.OK: (found.status == Status.EDGE) & jnp.all(flags == Flag.NONE),
    }
    status = first_that_holds(endings, found.status)
    return found._replace(flags=flags, status=status)

"""The kernel that finds a posterior mode: the one solver, on the log-likelihood plus a penalty."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.data import Rows
from jaxtests.base.likelihood import Point, likelihood_of
from jaxtests.base.linalg import diagonal, invert
from jaxtests.base.model import Function
from jaxtests.base.newton import first_that_holds, maximise, newton_direction, nowhere
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Space
from jaxtests.base.status import Status
from jaxtests.inference.analysis import Analysis
from jaxtests.inference.estimation import Estimate, Flag, Job, Lane, _conclude, rows_of
from jaxtests.inference.expectation import Request, information_by
from jaxtests.inference.linear.firth import log_jeffreys
from jaxtests.inference.penalties import Penalty, log_stretch

Evaluate = Callable[[Array], Point]

# An entry leaves its kink if it would move by this many standard errors.
_LEAST_PULL = 1e-6


class Carrier(eqx.Module):
    """A model's `logpdf`, unchanged, which takes the penalty along to the kernels here."""

    logpdf: Function
    penalty: Penalty

    def __call__(self, *arguments: Tree) -> Array:
        return self.logpdf(*arguments)


def with_penalty(analysis: Analysis, penalty: Penalty) -> Analysis:
    problem = analysis.job.problem
    problem = problem._replace(logpdf=Carrier(problem.logpdf, penalty), space=penalty.space)
    return analysis._replace(job=analysis.job._replace(problem=problem))


def penalty_of(job: Job) -> Penalty:
    assert isinstance(job.problem.logpdf, Carrier)
    return job.problem.logpdf.penalty


class Mode(NamedTuple):
    """What the kernel returns. `theta` and `status` have an axis for the one stage."""

    theta: Array
    status: Array
    cov: Array
    loglik: Array
    log_prior: Array
    flags: Array
    #: The entries that a Laplace prior holds at its centre.
    shrunk: Array


def find_mode(job: Job, lane: Lane) -> Mode:
    """The mode over the entries that `job.null` leaves free."""
    problem, rows, penalty = job.problem, rows_of(job, lane), penalty_of(job)
    found, sides, shrunk = _search(*lax.stop_gradient((job, lane)))
    theta, cov, reached = found.theta, found.covariance, found.point.theta
    regular = (found.flags == Flag.NONE) & ~shrunk
    if job.plan.traced:
        places, rates = penalty.kinks()
        evaluate = _tilted(_smooth_part(job, lane), -rates * sides, places)
        reached = jnp.where(shrunk, places, reached)
        reached, cov = _step_again(evaluate, problem.space, reached, ~regular)
        theta = jnp.where((found.flags == Flag.NONE) & jnp.isfinite(theta), reached, theta)
    invalid = ~rows.valid(problem.support) | problem.misindexed(found.point.theta, rows).any()
    status = jnp.where(invalid, int(Status.INVALID_DATA), found.status)
    if penalty.is_jeffreys:
        log_prior = _jeffreys(job, lane, rows, reached)
    else:
        log_prior = penalty.log_density(reached, job.null.fixed)
    cov = jnp.where(regular[:, None] & regular, cov, np.nan)
    loglik = likelihood_of(problem, rows).value(reached)
    return Mode(theta[None], status[None], cov, loglik, log_prior, found.flags, shrunk)


def _search(job: Job, lane: Lane) -> tuple[Estimate, Array, Array]:
    """The mode; each entry's side of its Laplace prior's kink; and which lie on their kinks."""
    space, fixed, penalty = job.problem.space, job.null.fixed, penalty_of(job)
    start = lane.starts[0]
    start = jnp.where(jnp.isnan(start), job.problem.first_guess(rows_of(job, lane)), start)
    # The likelihood's own start may lie on an edge at which the prior is 0.
    inside = (start > space.low) & (start < space.high)
    start = jnp.where(inside, start, space._replace(inset=0.01).confine(start))
    start, evaluate = space.pin(start, fixed, job.null.values), _smooth_part(job, lane)
    if penalty.lasso and not penalty.on_line:
        return _lasso(job, evaluate, start)
    found = _conclude(space, maximise(evaluate, space, start, fixed, job.stopping), fixed, None)
    return found, jnp.zeros(len(start)), jnp.zeros(len(start), bool)


def _smooth_part(job: Job, lane: Lane) -> Evaluate:
    """The log-posterior and its derivatives, without the kinks of Laplace priors."""
    rows, penalty, fixed = rows_of(job, lane), penalty_of(job), job.null.fixed
    likelihood = likelihood_of(job.problem, rows)

    def log_prior(theta: Array) -> tuple[Array, Array]:
        if penalty.is_jeffreys:
            return (_jeffreys(job, lane, rows, theta),) * 2
        value = penalty.log_density(theta, fixed, kinks=False)
        if penalty.on_line:
            # This mode only centres a proposal, which needs curvature: round the kinks off.
            places, rates = penalty.kinks()
            value -= (jnp.sqrt(1 + ((theta - places) * rates) ** 2) - 1) @ (1.0 - fixed)
            value += log_stretch(penalty.space, theta, fixed)
        return value, value

    def slope(theta: Array) -> tuple[Array, tuple[Array, Array]]:
        # Reverse mode cannot pass through the loops that find an expected information.
        derivative = jax.jacfwd if penalty.is_jeffreys else jax.grad
        gradient, value = derivative(log_prior, has_aux=True)(theta)
        return gradient, (value, gradient)

    def evaluate(theta: Array) -> Point:
        point = likelihood.at(theta)
        hessian, (value, gradient) = jax.jacfwd(slope, has_aux=True)(theta)
        return Point(
            theta, point.value + value, point.gradient + gradient, point.information - hessian
        )

    return evaluate


def _jeffreys(job: Job, lane: Lane, rows: Rows, theta: Array) -> Array:
    problem, size = job.problem, len(theta)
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


def _tilted(evaluate: Evaluate, slopes: Array, origin: Array) -> Evaluate:
    def tilted(theta: Array) -> Point:
        point = evaluate(theta)
        value = point.value + slopes @ (theta - origin)
        return point._replace(value=value, gradient=point.gradient + slopes)

    return tilted


class _Orthant(NamedTuple):
    #: The side of its kink that each entry keeps to; 0 holds it there.
    sides: Array
    theta: Array
    found: Estimate
    rounds: Array
    is_over: Array


def _lasso(job: Job, evaluate: Evaluate, start: Array) -> tuple[Estimate, Array, Array]:
    """On one side of each kink the penalty is linear, and the kink is one of the solver's bounds.

    Each round frees the entries that are pulled off their kinks hardest, so the posterior rises.
    """
    space, size = job.problem.space, len(start)
    places, rates = penalty_of(job).kinks()
    kinked = (rates > 0) & (places > space.low) & (places < space.high)
    # A kink outside the range leaves the whole range on one side of it.
    outer = jnp.where(kinked, 0.0, jnp.where(places <= space.low, 1.0, -1.0))

    def climb(last: _Orthant) -> _Orthant:
        sides, held = last.sides, kinked & (last.sides == 0)
        within = space._replace(
            low=jnp.where(kinked & (sides > 0), places, space.low),
            high=jnp.where(kinked & (sides < 0), places, space.high),
        )
        begin, tilted = (
            within.pin(last.theta, held, places),
            _tilted(evaluate, -rates * sides, places),
        )
        solution = maximise(tilted, within, begin, held, job.stopping)
        found = _conclude(within, solution, held, None)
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
    sides, _, found, _, is_over = lax.while_loop(
        lambda last: ~last.is_over & (last.rounds < 10 * size + 10),
        climb,
        _Orthant(outer, start, blank, jnp.array(0), jnp.array(False)),
    )
    shrunk = kinked & (found.theta == places)
    flags = jnp.where(shrunk, Flag.NONE, found.flags)
    endings = {
        Status.NOT_CONVERGED: ~is_over,
        Status.OK: (found.status == Status.EDGE) & jnp.all(flags == Flag.NONE),
    }
    status = first_that_holds(endings, found.status)
    return found._replace(flags=flags, status=status), sides, shrunk


def _step_again(evaluate: Evaluate, space: Space, theta: Array, held: Array) -> tuple[Array, Array]:
    """The mode and its covariance after one more Newton step, whose derivatives are theirs."""
    chart = space.chart(theta, held)
    theta += chart.push(newton_direction(space, chart, evaluate(theta), held).step)
    chart = space.chart(theta, held)
    return theta, chart.push_matrix(newton_direction(space, chart, evaluate(theta), held).inverse)

"""The kernel that finds a posterior mode: the one solver, on the log-likelihood plus a penalty."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.likelihood import Point, likelihood_of
from jaxtests.base.linalg import diagonal
from jaxtests.base.model import Function
from jaxtests.base.newton import maximise, nowhere, step_again
from jaxtests.base.problem import Problem, Traits
from jaxtests.base.runtime import Array, Tree, select
from jaxtests.base.space import Space
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.analysis import Analysis
from jaxtests.inference.basis import maximise_rebased, own_covariance
from jaxtests.inference.conclusions import Estimate, Flag, conclude
from jaxtests.inference.estimation import Job, Lane, best_start, localised, rows_of, stage_starts
from jaxtests.inference.jeffreys import jeffreys_at
from jaxtests.inference.orthants import Evaluate, lasso, tilted
from jaxtests.inference.penalties import Penalty, log_stretch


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
    """What the kernel returns: the fields of `Fitted`, and two more."""

    theta: Array
    status: Array
    cov: Array
    loglik: Array
    flags: Array
    log_prior: Array
    #: The entries that a Laplace prior holds at its centre.
    shrunk: Array


def find_mode(job: Job, lane: Lane) -> Mode:
    """The mode over the entries that are not pinned."""
    job = localised(job, lane)
    problem, rows, penalty = job.problem, rows_of(job, lane), penalty_of(job)
    found, (places, rates) = _search(*lax.stop_gradient((job, lane))), penalty.kinks()
    theta, cov, reached = found.theta, own_covariance(found.basis, found.covariance), found.reached
    ordinary = found.flags == Flag.NONE
    shrunk = ordinary & (rates > 0) & (theta == places) & (not penalty.on_line)
    regular = ordinary & ~shrunk
    if job.plan.traced:
        evaluate = tilted(_smooth_part(job, lane), -rates * jnp.sign(reached - places), places)
        reached = jnp.where(shrunk, places, reached)
        point, cov = step_again(evaluate, problem.space, reached, ~regular)
        reached = point.theta
        theta = jnp.where(ordinary & jnp.isfinite(theta), reached, theta)
    invalid = ~rows.valid(problem.support)
    invalid |= problem.misindexed(lax.stop_gradient(reached), rows).any()
    status = jnp.where(invalid, int(Status.INVALID_DATA), found.status)
    if penalty.is_jeffreys:
        log_prior = jeffreys_at(job, lane, reached)
    else:
        log_prior = penalty.log_density(reached, job.null.fixed)
    cov = jnp.where(regular[:, None] & regular, cov, np.nan)
    loglik = likelihood_of(problem, rows).value(reached)
    return Mode(theta[None], status[None], cov, loglik, found.flags, log_prior, shrunk)


def _search(job: Job, lane: Lane) -> Estimate:
    space, penalty = job.problem.space, penalty_of(job)
    (start,), (fixed,) = stage_starts(job, lane)
    # The likelihood's own start may lie on an edge at which the prior is 0.
    low, high = space.walls()
    inside = (start > low) & (start < high)
    start = space.pin(
        jnp.where(inside, start, space._replace(inset=0.01).confine(start)), fixed, start
    )

    def climb(start: Array) -> Estimate:
        if penalty.lasso and not penalty.on_line:
            return lasso(job, _smooth_part(job, lane), start, *penalty.kinks())
        if job.plan.rebased and not penalty.is_jeffreys:
            given = _shared_out(job, lane), rows_of(job, lane), start, fixed, job.null, job.stopping
            solution, basis = maximise_rebased(*given)
            return conclude(space, solution, fixed, basis)
        solution = maximise(_smooth_part(job, lane), space, start, fixed, job.stopping)
        return conclude(space, solution, fixed, None)

    def one_fit(rival: Point, start: Array, _: Array) -> tuple[Point, Estimate]:
        if penalty.cauchy and not penalty.on_line:
            return rival, _across_dips(climb, space, start, *penalty.peaks(penalty.cauchy))
        return rival, climb(start)

    if job.restarts is None:
        return one_fit(nowhere(start), start, fixed)[1]
    return best_start(job, one_fit, nowhere(start), start, fixed)[1]


def _across_dips(
    climb: Callable[[Array], Estimate], space: Space, start: Array, places: Array, rates: Array
) -> Estimate:
    """A narrow Cauchy prior gives an entry two modes: at its centre, and where the data put it.

    Each such entry in turn is moved to its other one, until no move leads higher.
    """
    size = len(start)

    def moves(best: Estimate) -> tuple[Array, Array]:
        cov = own_covariance(best.basis, jnp.nan_to_num(best.covariance, posinf=0.0, neginf=0.0))
        u, variance = (best.theta - places) * rates, diagonal(cov)
        # What the rest of the posterior says of each entry, without that entry's own prior.
        precision = 1 / variance - 2 * rates**2 * (1 - u * u) / (1 + u * u) ** 2
        outward = 2 * rates * u / (1 + u * u) / precision
        steps = jnp.where(abs(u) > 1, places - best.theta, outward)
        starts = jnp.nan_to_num(best.theta) + (steps / variance)[:, None] * cov
        # If the rest is normal, a dip needs a precision below a quarter of this.
        return starts, (rates > 0) & (precision < rates**2) & jnp.isfinite(starts).all(1)

    def attempt(state: tuple[Estimate, Array, Array, Array]) -> Tree:
        best, begin, tried, rounds = state
        found = climb(begin)
        rises = (found.status < FIRST_FAILURE) & (found.loglik > best.loglik + 1e-7)
        is_better = (rounds == 0) | rises
        best = select(is_better, found, best)
        starts, doubtful = moves(best)
        tried &= ~is_better
        waiting = doubtful & ~tried & (best.status < FIRST_FAILURE)
        entry = waiting.argmax()
        rounds = jnp.where(waiting.any() & (rounds < 10 * size), rounds + 1, -1)
        return best, space.confine(starts[entry]), tried.at[entry].set(True), rounds

    blank = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), jax.eval_shape(climb, start))
    state = blank, start, jnp.zeros(size, bool), jnp.array(0)
    return lax.while_loop(lambda state: state[-1] >= 0, attempt, state)[0]


def _smooth_prior(job: Job, lane: Lane, theta: Array) -> Array:
    """The log of the prior, without the kinks of Laplace's."""
    penalty, fixed = penalty_of(job), job.null.fixed
    if penalty.is_jeffreys:
        return jeffreys_at(job, lane, theta)
    value = penalty.log_density(theta, fixed, kinks=False)
    if not penalty.on_line:
        return value
    # This mode only centres a proposal, which needs curvature: round the kinks off.
    places, rates = penalty.kinks()
    value -= (jnp.sqrt(1 + ((theta - places) * rates) ** 2) - 1) @ (1.0 - fixed)
    return value + log_stretch(job.problem.space, theta, fixed)


def _smooth_part(job: Job, lane: Lane) -> Evaluate:
    """The log-likelihood plus that, and the derivatives of their sum."""
    likelihood = likelihood_of(job.problem, rows_of(job, lane))
    # Reverse mode cannot pass through the loops that find an expected information.
    derivative = jax.jacfwd if penalty_of(job).is_jeffreys else jax.grad

    def slope(theta: Array) -> tuple[Array, tuple[Array, Array]]:
        both = derivative(lambda at: (_smooth_prior(job, lane, at),) * 2, has_aux=True)
        gradient, value = both(theta)
        return gradient, (value, gradient)

    def evaluate(theta: Array) -> Point:
        point = likelihood.at(theta)
        hessian, (value, gradient) = jax.jacfwd(slope, has_aux=True)(theta)
        return Point(
            theta, point.value + value, point.gradient + gradient, point.information - hessian
        )

    return evaluate


def _shared_out(job: Job, lane: Lane) -> Problem:
    """A model in which each row bears a share of the prior, for the orthogonal-basis rescue."""
    problem = job.problem

    def logpdf(params: Tree, *row: Tree) -> Array:
        log_prior = _smooth_prior(job, lane, problem.space.layout.flatten(params))
        return problem.logpdf(params, *row) + log_prior / job.weights.sum()

    return problem._replace(logpdf=logpdf, traits=Traits())

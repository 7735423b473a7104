"""The null and full fits of one data set, as every kernel computes them."""

import dataclasses
import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.data import Rows, merge
from jaxtests.base.likelihood import Likelihood, Point, likelihood_of
from jaxtests.base.linalg import diagonal
from jaxtests.base.newton import (
    Solution,
    Stopping,
    first_that_holds,
    maximise,
    newton_direction,
    nowhere,
)
from jaxtests.base.problem import Problem
from jaxtests.base.runtime import Array, Tree, only_if, select
from jaxtests.base.space import Space
from jaxtests.base.starts import lbfgs
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.basis import MOST_REBASED, Basis, maximise_rebased, rebase
from jaxtests.inference.null import Null

Stage = Literal["null", "full"]

#: With more parameters than this, L-BFGS does the climbing and Newton's method only finishes.
MANY_PARAMETERS = 200

# Results lose about as many digits as the smallest pivot has zeros. Below the first bound an
# orthogonal basis is worth a second pass; below the second there is no answer.
_ACCURATE_PIVOT = 1e-8
_USABLE_PIVOT = 1e-11


class Flag:
    """What is special about one entry of an estimate."""

    NONE, EDGE, INFINITE, ALIASED, FLAT = range(5)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Plan:
    """The choices that a kernel is compiled for."""

    #: Some of "lr", "score" and "wald"; none for a plain fit.
    tests: tuple[str, ...] = ()
    #: The kinds of information that the score test tries, in turn.
    information: tuple[int, ...] = ()
    rebased: bool = False
    #: Inside the caller's own transformation, where results must be differentiable.
    traced: bool = False

    @property
    def stages(self) -> tuple[Stage, ...]:
        if self.tests == ("score",):
            return ("null",)
        return ("full",) if self.tests in ((), ("wald",)) else ("null", "full")


class Job(NamedTuple):
    """What all the data sets of one call share."""

    plan: Plan
    problem: Problem
    null: Null
    stopping: Stopping
    #: Start the full fit from its own start even if the null fit is higher.
    afresh: Array
    weights: Array
    #: The covariates that are the same for every data set.
    x: Tree
    #: How many draws estimate the expected information, if it comes to that.
    draws: Array


class Lane(NamedTuple):
    """One data set."""

    y: Tree
    x: Tree
    #: One start for each stage; NaN asks for the model's own.
    starts: Array
    #: Key data for the draws that estimate the expected information.
    seed: Array


class Estimate(NamedTuple):
    """One maximised likelihood. With a `basis`, `point` and `covariance` are in that basis."""

    point: Point
    covariance: Array
    #: The maximum, or the supremum.
    loglik: Array
    #: On the parameters' own scale: an exact edge, infinite where so, NaN where aliased or failed.
    theta: Array
    flags: Array
    status: Array
    basis: Basis | None


def rows_of(job: Job, lane: Lane) -> Rows:
    return Rows(lane.y, merge(lane.x, job.x), job.weights)


def stage_starts(job: Job, lane: Lane) -> tuple[Array, Array]:
    """Each stage's start, and the entries that it holds fixed."""
    problem = job.problem
    fixed = job.null.fixed & np.array([[stage == "null"] for stage in job.plan.stages])
    starts = jnp.where(jnp.isnan(lane.starts), problem.first_guess(rows_of(job, lane)), lane.starts)
    return jax.vmap(problem.space.pin, (0, 0, None))(starts, fixed, job.null.values), fixed


def estimate(job: Job, lane: Lane) -> dict[Stage, Estimate]:
    """Fit each stage of the plan."""
    fits = (_differentiable_fits if job.plan.traced else _fits)(job, lane)
    return {
        stage: jax.tree.map(lambda a, i=i: a[i], fits) for i, stage in enumerate(job.plan.stages)
    }


def _fits(job: Job, lane: Lane) -> Estimate:
    problem, rows = job.problem, rows_of(job, lane)
    space, likelihood = problem.space, likelihood_of(problem, rows)
    chained = len(job.plan.stages) > 1

    def one_stage(rival: Point, stage: tuple[Array, Array]) -> tuple[Point, Estimate]:
        start, fixed = stage
        basis = None
        if job.plan.rebased:
            start = jnp.where(rival.value > likelihood.value(start), rival.theta, start)
            solution, basis = maximise_rebased(problem, rows, start, fixed, job.null, job.stopping)
        else:
            solution = _maximise(likelihood, start, fixed, job.stopping, rival if chained else None)
        point = solution.point
        if basis is not None:
            point = point._replace(theta=basis.matrix @ point.theta)
        rival = select((solution.status == Status.OK) & ~job.afresh, point, nowhere(start))
        return rival, _conclude(space, solution, fixed, basis)

    starts, fixed = stage_starts(job, lane)
    fits = lax.scan(one_stage, nowhere(starts[0]), (starts, fixed))[1]
    valid = rows._replace(x=None).valid(problem.support)
    reached = (
        fits.point.theta[-1] if fits.basis is None else fits.basis.matrix[-1] @ fits.point.theta[-1]
    )
    valid &= ~problem.misindexed(lax.stop_gradient(reached), rows).any()
    # NaN or infinity in a linear predictor always fails the fit, so only then is the design read.
    suspect = jnp.any(fits.status >= FIRST_FAILURE) | (problem.traits.linear is None)
    invalid = ~only_if(suspect, lambda: valid & rows._replace(y=None).valid(None), valid)
    return fits._replace(status=jnp.where(invalid, int(Status.INVALID_DATA), fits.status))


def _maximise(
    likelihood: Likelihood, start: Array, fixed: Array, stopping: Stopping, rival: Point | None
) -> Solution:
    problem = likelihood.problem
    if rival is not None and problem.traits.canonical:
        known = rival.value > -np.inf
        start, rival = (
            jnp.where(known, rival.theta, start),
            rival._replace(value=jnp.where(known, 0.0, -np.inf)),
        )
    if len(start) > MANY_PARAMETERS:
        start = lbfgs(likelihood, start, fixed)
    if not problem.traits.canonical:
        return maximise(likelihood.at, problem.space, start, fixed, stopping, rival)

    def slopes_only(theta: Array) -> Point:
        return likelihood.at(theta)._replace(value=jnp.zeros(()))

    solution = maximise(slopes_only, problem.space, start, fixed, stopping, rival)
    return solution._replace(
        point=solution.point._replace(value=likelihood.value(solution.point.theta))
    )


def _conclude(space: Space, solution: Solution, fixed: Array, basis: Basis | None) -> Estimate:
    """Read the solver's last state: which entries are on an edge, infinite, aliased or flat."""
    point, direction, layout = solution.point, solution.direction, space.layout
    chart, logged = space.chart(point.theta, fixed), layout.mask("positive")
    covariance = chart.push_matrix(direction.inverse)
    # The last step is too small to change the information, so it is taken without evaluating.
    step = direction.step
    last = jnp.where(solution.status == Status.OK, chart.push(step), 0.0)
    point = point._replace(theta=point.theta + last)
    theta = point.theta
    inverses = direction.inverse, solution.earlier_inverse
    if basis is not None:
        theta, step = basis.matrix @ theta, basis.matrix @ step
        inverses = tuple(basis.matrix @ inverse @ basis.matrix.T for inverse in inverses)

    asymptote = solution.status == Status.SEPARATED
    growing = asymptote & (diagonal(inverses[0]) > 1.1 * diagonal(inverses[1]))
    outward = jnp.where(logged, abs(step) > 0.01, step * theta > 3e-3 * theta**2)
    limit = jnp.where(logged, jnp.where(step > 0, np.inf, 0.0), jnp.sign(theta) * np.inf)
    theta = jnp.where(growing, jnp.where(outward, limit, np.nan), theta)
    flags = jnp.where(growing, jnp.where(logged, Flag.EDGE, Flag.INFINITE), Flag.NONE)
    # The gain still to come: half the decrement under a parabola, all of it along an exponential.
    gain = direction.decrement * jnp.where(asymptote, 1.0, 0.5)
    if layout.has("bounded", "simplex"):
        near = 1e-7 * jnp.sqrt(abs(diagonal(covariance)))
        for edge, wall in zip((space.low, space.high), space.walls(), strict=True):
            there = (
                layout.mask("bounded", "simplex")
                & ~fixed
                & (abs(theta - edge) <= near + 4 * abs(wall - edge))
            )
            gain += jnp.where(there, chart.pull(point.gradient) * (edge - theta), 0.0).sum()
            theta, flags = jnp.where(there, edge, theta), jnp.where(there, Flag.EDGE, flags)
    if basis is not None:
        theta, flags = (
            jnp.where(basis.aliased, np.nan, theta),
            jnp.where(basis.aliased, Flag.ALIASED, flags),
        )

    improvable = basis is None and layout.mask("real").sum() > 1 and layout.size <= MOST_REBASED
    separated = jnp.any(flags == Flag.INFINITE)
    least = jnp.where(separated, 1e-13, _ACCURATE_PIVOT if improvable else _USABLE_PIVOT)
    flat = direction.pivots < least
    # Variances also grow on the way to a maximum that is finite but has no curvature.
    finite_flat = asymptote & ~jnp.any(growing & outward)
    status = first_that_holds(
        {
            Status.NOT_FINITE: (solution.status == Status.NOT_FINITE) | ~jnp.isfinite(point.value),
            Status.SINGULAR: (solution.status == Status.SINGULAR) | flat.any() | finite_flat,
            Status.NOT_CONVERGED: (solution.status == Status.NOT_CONVERGED) | (gain > 1e-2),
            Status.SEPARATED: separated,
            Status.EDGE: jnp.any(flags == Flag.EDGE),
        },
        int(Status.OK),
    )
    flags = jnp.where(
        status >= FIRST_FAILURE, jnp.where(flat | growing, Flag.FLAT, Flag.NONE), flags
    )
    theta = jnp.where(status >= FIRST_FAILURE, np.nan, theta)
    return Estimate(point, covariance, point.value + gain, theta, flags, status, basis)


@jax.custom_jvp
def _differentiable_fits(job: Job, lane: Lane) -> Estimate:
    return _fits(job, lane)


@_differentiable_fits.defjvp
def _implicit_derivative(
    primals: tuple[Job, Lane], tangents: tuple[Job, Lane]
) -> tuple[Estimate, Estimate]:
    """At the maximum, the derivative of one more Newton step is the derivative of the maximum."""
    fits = _differentiable_fits(*primals)

    def restep(job: Job, lane: Lane) -> Estimate:
        fixed = stage_starts(job, lane)[1]
        return jax.vmap(functools.partial(_step_again, job, rows_of(job, lane)))(fits, fixed)

    return fits, jax.jvp(restep, primals, tangents)[1]


def _step_again(job: Job, rows: Rows, fit: Estimate, fixed: Array) -> Estimate:
    space, evaluate = job.problem.space, likelihood_of(*rebase(job.problem, rows, fit.basis)).at
    held = fixed | (fit.flags == Flag.EDGE)
    theta = space.pin(fit.point.theta, fixed, job.null.values)
    chart = space.chart(theta, held)
    point = evaluate(theta + chart.push(newton_direction(space, chart, evaluate(theta), held).step))
    chart = space.chart(point.theta, held)
    covariance = chart.push_matrix(newton_direction(space, chart, point, held).inverse)
    return fit._replace(point=point, covariance=covariance, loglik=point.value, theta=point.theta)

"""The null and full fits of one data set, as every kernel computes them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.data import Rows, merge
from jaxtests.base.likelihood import Likelihood, Point, likelihood_of
from jaxtests.base.linalg import diagonal
from jaxtests.base.newton import Solution, Stopping, maximise, nowhere, step_again
from jaxtests.base.problem import Problem
from jaxtests.base.runtime import Array, Tree, only_if, select
from jaxtests.base.starts import lbfgs
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.basis import maximise_rebased, own_point, rebase
from jaxtests.inference.conclusions import Estimate, Flag, conclude
from jaxtests.inference.null import Null
from jaxtests.inference.restarts import Restarts
from jaxtests.inference.restrictions import maximise_restricted
from jaxtests.inference.robustness import Clusters

Stage = Literal["null", "full"]

#: With more parameters than this, L-BFGS does the climbing and Newton's method only finishes.
MANY_PARAMETERS = 200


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
    #: The null is a function, so its fit starts from the full one, and shows if it is singular.
    restricted: bool = False
    #: Give each statistic's sign, and the point that the null fit reached.
    detailed: bool = False

    @property
    def stages(self) -> tuple[Stage, ...]:
        if self.restricted:
            return "null", "full"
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
    restarts: Restarts | None = None
    #: For sandwich variances.
    clusters: Clusters | None = None


class Lane(NamedTuple):
    """One data set."""

    y: Tree
    x: Tree
    #: One start for each stage; NaN asks for the model's own.
    starts: Array
    #: Key data for the draws that estimate the expected information.
    seed: Array
    #: Values that a plain fit is to hold, for a profile; NaN for the entries that are free.
    pinned: Array | None = None


def rows_of(job: Job, lane: Lane) -> Rows:
    return Rows(lane.y, merge(lane.x, job.x), job.weights)


def localised(job: Job, lane: Lane) -> Job:
    """The job with this data set's own ranges and pinned entries. Applying it twice is harmless."""
    problem, null = job.problem.allowed_by(rows_of(job, lane)), job.null
    if lane.pinned is not None:
        null = null._replace(fixed=~jnp.isnan(lane.pinned), values=jnp.nan_to_num(lane.pinned))
    return job._replace(problem=problem, null=null)


def stage_starts(job: Job, lane: Lane) -> tuple[Array, Array]:
    """Each stage's start, and the entries that it holds fixed."""
    job = localised(job, lane)
    problem, null, space = job.problem, job.null, job.problem.space
    is_held = np.array([[stage == "null" or lane.pinned is not None] for stage in job.plan.stages])
    starts = jnp.where(jnp.isnan(lane.starts), problem.first_guess(rows_of(job, lane)), lane.starts)
    fixed, values = null.fixed, null.values
    if null.inward is not None or lane.pinned is not None:
        on_edge = (values == space.low) | (values == space.high)
        values = jnp.where(on_edge, space.confine(values), values)
    if null.idle is not None:
        fixed, values = fixed | null.idle, jnp.where(null.idle, space.confine(space.start), values)
    return jax.vmap(space.pin, (0, 0, None))(starts, fixed & is_held, values), fixed & is_held


def estimate(job: Job, lane: Lane) -> dict[Stage, Estimate]:
    """Fit each stage of the plan."""
    job = localised(job, lane)
    if job.plan.restricted:
        alone = job._replace(plan=dataclasses.replace(job.plan, tests=(), restricted=False))
        full = estimate(alone, lane._replace(starts=lane.starts[1:]))["full"]
        return {"null": _restricted_fit(job, lane, full), "full": full}
    together = (_differentiable_fits if job.plan.traced else _fits)(job, lane)
    fits = {
        stage: jax.tree.map(lambda a, i=i: a[i], together)
        for i, stage in enumerate(job.plan.stages)
    }
    if job.null.idle is not None and len(fits) > 1:
        null = fits["null"]._replace(theta=jnp.where(job.null.idle, np.nan, fits["null"].theta))
        # When no start beats the null, the idle entries are as flat in the full fit.
        is_null = (fits["full"].loglik <= null.loglik + 1e-6) & (fits["full"].loglik > -np.inf)
        fits = {"null": null, "full": select(is_null, null, fits["full"])}
    return fits


def _fits(job: Job, lane: Lane) -> Estimate:
    problem, rows = job.problem, rows_of(job, lane)
    space, likelihood = problem.space, likelihood_of(problem, rows)
    chained = len(job.plan.stages) > 1
    may_touch_edge = job.null.inward is not None or lane.pinned is not None

    def one_fit(rival: Point, start: Array, fixed: Array) -> tuple[Point, Estimate]:
        basis = None
        if job.plan.rebased:
            start = jnp.where(rival.value > likelihood.value(start), rival.theta, start)
            solution, basis = maximise_rebased(problem, rows, start, fixed, job.null, job.stopping)
        else:
            solution = _maximise(likelihood, start, fixed, job.stopping, rival if chained else None)
        point = solution.point._replace(theta=own_point(basis, solution.point.theta))
        if may_touch_edge and space.layout.has("bounded") and not problem.traits.trusted:
            broken = _breaks_at_edge(likelihood, start, fixed)
            solution = solution._replace(
                status=jnp.where(broken, int(Status.NOT_CONVERGED), solution.status),
                point=solution.point._replace(value=jnp.where(broken, -1e300, point.value)),
            )
        rival = select((solution.status == Status.OK) & ~job.afresh, point, nowhere(start))
        return rival, conclude(space, solution, fixed, basis)

    def one_stage(rival: Point, stage: tuple[Array, Array]) -> tuple[Point, Estimate]:
        if job.restarts is None:
            return one_fit(rival, *stage)
        return best_start(job, one_fit, rival, *stage)

    starts, fixed = stage_starts(job, lane)
    fits = lax.scan(one_stage, nowhere(starts[0]), (starts, fixed))[1]
    valid = rows._replace(x=None).valid(problem.support)
    reached = jax.tree.map(lambda a: a[-1], fits).reached
    valid &= ~problem.misindexed(lax.stop_gradient(reached), rows).any()
    # NaN or infinity in a linear predictor always fails the fit, so only then is the design read.
    suspect = jnp.any(fits.status >= FIRST_FAILURE) | (problem.traits.linear is None)
    invalid = ~only_if(suspect, lambda: valid & rows._replace(y=None).valid(None), valid)
    return fits._replace(status=jnp.where(invalid, int(Status.INVALID_DATA), fits.status))


def _breaks_at_edge(likelihood: Likelihood, theta: Array, fixed: Array) -> Array:
    """Whether a formula is only rounding error where an entry is held on its edge.

    That shows as a value off the line through two nearby ones, which agree with each other.
    """
    space = likelihood.problem.space
    low, high = space.walls()
    held = fixed & ((theta == low) | (theta == high)) & (space.inset == 0)

    def broken() -> Array:
        def value(inset: Array) -> Array:
            return likelihood.value(
                jnp.where(held, space._replace(inset=inset).confine(theta), theta)
            )

        at_edge, near, further = lax.map(value, np.array([0.0, 1e-6, 2e-6]))
        return (abs(near - further) < 0.05) & ~(abs(at_edge - 2 * near + further) < 1e-3)

    return only_if(held.any(), broken, jnp.array(False))


def best_start(
    job: Job,
    one_fit: Callable[..., tuple[Point, Estimate]],
    rival: Point,
    start: Array,
    fixed: Array,
) -> tuple[Point, Estimate]:
    """Fit from every start. The first fit gives the centre and the spread of the others."""
    space, restarts = job.problem.space, job.restarts
    assert restarts is not None

    def from_one(around: tuple[Array, Array], index: Array) -> Tree:
        other = space.pin(restarts.start(index, space, *around), fixed, start)
        point, fit = one_fit(*select(index == 0, (rival, start), (nowhere(start), other)), fixed)
        # The spread of one observation, not of the estimate.
        spread = jnp.sqrt(job.weights.sum() * abs(diagonal(fit.covariance)))
        centre = jnp.where(jnp.isfinite(fit.theta), fit.theta, start)
        is_known = (fit.status < FIRST_FAILURE) & (spread > 0) & (spread < 1e30)
        spread = jnp.where(is_known, 2 * spread, jnp.maximum(abs(centre), 1.0))
        return select(index == 0, (centre, spread), around), (point, fit)

    points, fits = lax.scan(from_one, (start, start), np.arange(len(restarts.points)))[1]
    heights, found = jnp.fmax(fits.loglik, -np.inf), fits.status < FIRST_FAILURE
    heights = jnp.where(found | ~found.any(), heights, -np.inf)
    return jax.tree.map(lambda a: a[(heights >= heights.max() - 1e-7).argmax()], (points, fits))


def _restricted_fit(job: Job, lane: Lane, full: Estimate) -> Estimate:
    """The fit under a null that is a function, in the full fit's basis."""
    space, basis, restriction = job.problem.space, full.basis, job.null.restriction
    assert restriction is not None
    likelihood = likelihood_of(*rebase(job.problem, rows_of(job, lane), basis))
    others = jnp.stack([stage_starts(job, lane)[0][0], space.confine(space.start)])
    others = others if basis is None else others @ basis.inverse.T
    starts = jnp.concatenate(
        [jnp.stack([full.point.theta, (full.point.theta + others[1]) / 2]), others]
    )
    held = full.flags == Flag.ALIASED
    to_theta = functools.partial(own_point, basis)
    solution, surface, is_regular = maximise_restricted(
        likelihood, restriction, to_theta, starts * ~held, full.covariance, held, job.stopping
    )
    null = conclude(surface.space, solution, surface.fixed, basis)
    point = likelihood.at(surface.project(null.point.theta))
    theta = jnp.where(
        (null.flags == Flag.NONE) & ~jnp.isnan(null.theta), to_theta(point.theta), null.theta
    )
    status = jnp.where(is_regular(point.theta), null.status, int(Status.SINGULAR_NULL))
    status = jnp.where(full.status >= FIRST_FAILURE, full.status, status)
    return null._replace(point=point, theta=theta, status=status)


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
    theta = space.pin(fit.point.theta, fixed, space.confine(job.null.values))
    point, covariance = step_again(evaluate, space, theta, held)
    return fit._replace(point=point, covariance=covariance, loglik=point.value, theta=point.theta)

"""The LR, score and Wald statistics of one data set."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.linalg import diagonal, invert
from jaxtests.base.newton import first_that_holds
from jaxtests.base.runtime import Array, Tree, select
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.basis import own_point, rebase
from jaxtests.inference.conclusions import Estimate, Flag
from jaxtests.inference.estimation import Job, Lane, estimate, rows_of
from jaxtests.inference.expectation import Request, information_by
from jaxtests.inference.robustness import sandwich

TESTS = ("lr", "score", "wald")

_PROJECTION_SWEEPS = 200


class Outcome(NamedTuple):
    """What the test kernel returns. The first axis is the plan's tests, or its stages."""

    statistic: Array
    status: Array
    df: Array
    #: The `Method` behind the score test's information.
    method: Array
    theta: Array
    loglik: Array
    flags: Array
    #: Only in a detailed plan: which side of a 1-df null each test points to, and where the null
    #: fit stopped, which is finite even if its estimate is not.
    sign: Array
    null_point: Array


def applicable(job: Job) -> tuple[str, ...]:
    """The tests that exist. The LR has no robust form; the others need a regular model."""
    is_irregular = job.null.idle is not None or job.problem.bounds is not None
    absent = ["lr"] * (job.clusters is not None) + ["score", "wald"] * is_irregular
    return tuple(test for test in TESTS if test not in absent)


def run_tests(job: Job, lane: Lane) -> Outcome:
    fits, null, space = estimate(job, lane), job.null, job.problem.space
    last, wanted = fits[job.plan.stages[-1]], set(job.plan.tests) & set(applicable(job))
    tested = null.independent & (last.flags != Flag.ALIASED)
    df = tested.sum() if null.restriction is None else jnp.array(null.df)
    absent = jnp.array(np.nan), jnp.array(int(Status.NOT_APPLICABLE)), jnp.zeros(())
    results, method = dict.fromkeys(job.plan.tests, absent), jnp.array(-1)
    if "lr" in wanted:
        results["lr"] = *_lr(fits["null"], fits["full"]), _distance(job, last, tested).sum()
        if job.problem.bounds is not None:
            allowed = job.problem.allowed_by(rows_of(job, lane)).space
            impossible = (
                null.fixed & ((null.values < allowed.low) | (null.values > allowed.high))
            ).any()
            certain = jnp.array(np.inf), last.status, results["lr"][2]
            results["lr"] = select(impossible, certain, results["lr"])
    if "score" in wanted:
        statistic, status, lean, method = _score(job, lane, fits["null"], tested)
        separated = (status < FIRST_FAILURE) & (last.status == Status.SEPARATED)
        results["score"] = statistic, jnp.where(separated, int(Status.SEPARATED), status), lean
    if "wald" in wanted:
        results["wald"] = _wald(job, lane, fits["full"], tested)

    statistic, status, leans = (jnp.stack(part) for part in zip(*results.values(), strict=True))
    nothing_left = df == 0
    if "null" in fits:
        nothing_left |= (fits["null"].status == Status.SEPARATED) & (
            abs(fits["null"].loglik) < 1e-6
        )
    inside = (null.values > space.low) & (null.values < space.high)
    inside |= False if null.inward is None else null.inward != 0
    faults = {
        Status.INVALID_NULL: jnp.any(null.fixed & ~inside),
        Status.SINGULAR_NULL: fits[job.plan.stages[0]].status == Status.SINGULAR_NULL,
        Status.NOTHING_TO_TEST: nothing_left,
    }
    status = first_that_holds(faults, status)
    statistic = jnp.where(status < FIRST_FAILURE, statistic, np.nan)
    by_stage = [
        (fit.theta, jnp.where(fit.status < FIRST_FAILURE, fit.loglik, np.nan), fit.flags)
        for fit in fits.values()
    ]
    theta, loglik, flags = map(jnp.stack, zip(*by_stage, strict=True))
    sign = point = None
    if job.plan.detailed:
        first = fits[job.plan.stages[0]]
        is_exact = space.layout.is_start(first.theta)
        sign, point = jnp.sign(leans), jnp.where(is_exact, first.theta, first.reached)
    return Outcome(statistic, status, df, method, theta, loglik, flags, sign, point)


def _distance(job: Job, fit: Estimate, tested: Array) -> Array:
    """How far a fit is from the null, in the tested entries or in the null's equations."""
    if job.null.restriction is not None:
        return job.null.restriction.equations(fit.reached)
    null = job.null.values if fit.basis is None else fit.basis.inverse @ job.null.values
    return jnp.where(tested, fit.point.theta - null, 0.0)


def _slopes(job: Job, fit: Estimate) -> Array:
    restriction = job.null.restriction
    assert restriction is not None
    return jax.jacfwd(lambda at: restriction.equations(own_point(fit.basis, at)))(fit.point.theta)


def _squared(job: Job, fit: Estimate, distance: Array, covariance: Array, tested: Array) -> Tree:
    """d' V^-1 d for the tested part of a covariance matrix, and whether that is definite."""
    if job.null.restriction is not None:
        slopes = _slopes(job, fit)
        covariance, tested = slopes @ covariance @ slopes.T, np.ones(len(slopes), bool)
    precision = invert(covariance, tested)
    return distance @ precision.matrix @ distance, precision.definite


def _lr(null: Estimate, full: Estimate) -> tuple[Array, Array]:
    """Twice the gain in log-likelihood from freeing the tested parameters."""
    statistic = 2 * (full.loglik - null.loglik)
    status = jnp.maximum(null.status, full.status)
    below = (status < FIRST_FAILURE) & (statistic < -1e-6 - 1e-13 * abs(null.loglik))
    return jnp.maximum(statistic, 0.0), jnp.where(below, int(Status.BELOW_NULL), status)


def _score(job: Job, lane: Lane, null: Estimate, tested: Array) -> tuple[Array, ...]:
    """U' I^-1 U at the null fit. Inverting over all parameters adjusts for the nuisance ones."""
    problem, rows = rebase(job.problem, rows_of(job, lane), null.basis)
    held = (null.flags == Flag.EDGE) | (null.flags == Flag.ALIASED)

    request = Request(problem, rows, null.point, ~held, lane.seed, job.draws)
    information, method = information_by(job.plan, request)

    chart = problem.space.chart(null.point.theta, held)
    free = ~held & ~chart.dependent
    inverse = invert(chart.pull_matrix(jnp.where(held[:, None] | held, 0.0, information)), free)
    score = jnp.where(free, chart.pull(null.point.gradient), 0.0)
    statistic, pivot = score @ inverse.matrix @ score, inverse.pivots.min()

    # One Newton step from the null, and its covariance, stand in for the full fit.
    step, covariance = chart.push(inverse.matrix @ score), chart.push_matrix(inverse.matrix)
    distance = (
        jnp.where(tested, step, 0.0) if job.null.restriction is None else _slopes(job, null) @ step
    )
    if job.clusters is not None:
        covariance = sandwich(problem, rows, null.point, covariance, job.clusters)
        statistic, definite = _squared(job, null, distance, covariance, tested)
        pivot = jnp.where(definite, pivot, -1.0)
    if job.null.inward is not None:
        statistic = jnp.maximum(statistic - _outward_part(step, covariance, job.null.inward), 0.0)

    # A near-singular matrix may be the covariates' doing, which an orthogonal basis cures.
    improvable = (
        null.basis is None and not job.plan.traced and problem.space.layout.mask("real").sum() > 1
    )
    least = jnp.where(null.status == Status.SEPARATED, 1e-13, 1e-8 if improvable else 1e-11)
    status = first_that_holds(
        {
            Status.NO_INFORMATION: method < 0,
            Status.SINGULAR: (abs(pivot) < least) | (improvable & (pivot < 0) & (pivot > -1e-6)),
            Status.INDEFINITE: ~(pivot > 0) | ~jnp.isfinite(statistic),
        },
        null.status,
    )
    status = jnp.where(null.status >= FIRST_FAILURE, null.status, status)
    return statistic, status, distance.sum(), method


def _outward_part(step: Array, covariance: Array, inward: Array) -> Array:
    """The squared distance from a step to the nearest one that stays in range."""
    step, block = inward * step, inward[:, None] * covariance * inward
    order, count = jnp.argsort(inward == 0), jnp.count_nonzero(inward)

    def improve(index: Array, pushes: Array) -> Array:
        j = order[index % count]
        moved = pushes[j] - (step[j] + block[j] @ pushes) / diagonal(block)[j]
        return pushes.at[j].set(jnp.where(moved > 0, moved, 0.0))

    sweeps = jnp.where(count > 1, _PROJECTION_SWEEPS * count, 1)
    pushes = lax.fori_loop(0, sweeps, improve, jnp.zeros(len(step)))
    return pushes @ block @ pushes


def _wald(job: Job, lane: Lane, full: Estimate, tested: Array) -> tuple[Array, Array, Array]:
    """d' V^-1 d, for d the estimate less the null and V their block of the covariance matrix."""
    null, covariance = job.null, full.covariance
    involved = null.fixed
    if null.restriction is not None:
        slopes = jax.jacfwd(null.restriction.residuals)(full.reached)
        involved = jnp.any(slopes != 0, axis=0)
    if null.inward is not None:
        # An estimate on the null's own edge is at no distance from it.
        involved &= (null.inward == 0) | (full.theta != null.values)
        tested &= involved
    if job.clusters is not None:
        problem, rows = rebase(job.problem, rows_of(job, lane), full.basis)
        covariance = sandwich(problem, rows, full.point, covariance, job.clusters)
        covariance *= job.clusters.correction
    distance = _distance(job, full, tested)
    statistic, definite = _squared(job, full, distance, covariance, tested)
    has_none = jnp.any(involved & ((full.flags == Flag.EDGE) | (full.flags == Flag.INFINITE)))
    singular = (full.status < FIRST_FAILURE) & ~has_none & ~definite
    status = jnp.where(singular, int(Status.SINGULAR), full.status)
    return jnp.where(has_none, np.nan, statistic), status, distance.sum()

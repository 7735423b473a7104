"""The LR, score and Wald statistics of one data set."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxtests.base.linalg import invert
from jaxtests.base.newton import first_that_holds
from jaxtests.base.runtime import Array
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.basis import rebase
from jaxtests.inference.estimation import Estimate, Flag, Job, Lane, estimate, rows_of
from jaxtests.inference.expectation import Request, information_by

TESTS = ("lr", "score", "wald")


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


def run_tests(job: Job, lane: Lane) -> Outcome:
    fits, null, space = estimate(job, lane), job.null, job.problem.space
    last = fits[job.plan.stages[-1]]
    tested = null.independent & (last.flags != Flag.ALIASED)
    results, method = {}, jnp.array(-1)
    if "lr" in job.plan.tests:
        results["lr"] = _lr(fits["null"], fits["full"])
    if "score" in job.plan.tests:
        statistic, status, method = _score(job, lane, fits["null"])
        separated = (status < FIRST_FAILURE) & (last.status == Status.SEPARATED)
        results["score"] = statistic, jnp.where(separated, int(Status.SEPARATED), status)
    if "wald" in job.plan.tests:
        results["wald"] = _wald(job, fits["full"], tested)

    statistic, status = (jnp.stack(part) for part in zip(*results.values(), strict=True))
    nothing_left = ~tested.any()
    if "null" in fits:
        nothing_left |= (fits["null"].status == Status.SEPARATED) & (
            abs(fits["null"].loglik) < 1e-6
        )
    inside = (null.values > space.low) & (null.values < space.high)
    status = first_that_holds(
        {Status.INVALID_NULL: jnp.any(null.fixed & ~inside), Status.NOTHING_TO_TEST: nothing_left},
        status,
    )
    statistic = jnp.where(status < FIRST_FAILURE, statistic, np.nan)
    by_stage = [
        (fit.theta, jnp.where(fit.status < FIRST_FAILURE, fit.loglik, np.nan), fit.flags)
        for fit in fits.values()
    ]
    return Outcome(
        statistic, status, tested.sum(), method, *map(jnp.stack, zip(*by_stage, strict=True))
    )


def _lr(null: Estimate, full: Estimate) -> tuple[Array, Array]:
    """Twice the gain in log-likelihood from freeing the tested parameters."""
    statistic = 2 * (full.loglik - null.loglik)
    status = jnp.maximum(null.status, full.status)
    below = (status < FIRST_FAILURE) & (statistic < -1e-6 - 1e-13 * abs(null.loglik))
    return jnp.maximum(statistic, 0.0), jnp.where(below, int(Status.BELOW_NULL), status)


def _score(job: Job, lane: Lane, null: Estimate) -> tuple[Array, Array, Array]:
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
    return statistic, jnp.where(null.status >= FIRST_FAILURE, null.status, status), method


def _wald(job: Job, full: Estimate, tested: Array) -> tuple[Array, Array]:
    """d' V^-1 d, for d the estimate less the null and V their block of the covariance matrix."""
    null = job.null.values if full.basis is None else full.basis.inverse @ job.null.values
    distance = jnp.where(tested, full.point.theta - null, 0.0)
    precision = invert(full.covariance, tested)
    on_edge = jnp.any(job.null.fixed & (full.flags == Flag.EDGE))
    infinite = jnp.any(job.null.fixed & (full.flags == Flag.INFINITE))
    statistic = jnp.where(on_edge | infinite, np.nan, distance @ precision.matrix @ distance)
    singular = (full.status < FIRST_FAILURE) & ~on_edge & ~infinite & ~precision.definite
    return statistic, jnp.where(singular, int(Status.SINGULAR), full.status)

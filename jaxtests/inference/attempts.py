"""The hot kernel first, then slower attempts on the data sets that it could not finish."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import numpy as np
from jax import lax

from jaxtests.base.data import numbers_per_row
from jaxtests.base.engine import FEW, Call, Engine, Kernel, run_one
from jaxtests.base.likelihood import likelihood_of
from jaxtests.base.runtime import Array, Tree, namespace
from jaxtests.base.starts import lbfgs, search_decades
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.basis import MOST_REBASED
from jaxtests.inference.estimation import Job, Lane, Plan, rows_of, stage_starts
from jaxtests.inference.expectation import working_rows
from jaxtests.inference.guard import derivatives_agree

#: `run(kernel, shared, lanes)`, on one data set or on one call of the engine.
Runner = Callable[[Kernel, Tree, Tree], Tree]

#: Evaluations allowed for one fit. Lanes of a tile wait for each other, so they get fewer at first.
PATIENT_PASSES = 200
_QUICK_PASSES = 20


class Attempt(NamedTuple):
    """One way to run a kernel. Each new combination is compiled when first needed."""

    treats: tuple[Status, ...]
    passes: int = PATIENT_PASSES
    starts: Literal["own", "searched", "shaken"] = "own"
    rebased: bool = False
    every_information: bool = False
    #: Stop short of an edge, and extrapolate to it. Formulas such as the negative binomial's in
    #: 1 / dispersion are only rounding error there.
    short_of_edges: bool = False


_STUCK = (Status.NOT_CONVERGED, Status.NOT_FINITE, Status.SINGULAR, Status.BELOW_NULL)
_QUICK = Attempt((), _QUICK_PASSES)
_PATIENT = Attempt((Status.NOT_CONVERGED, Status.SINGULAR))
_RESCUES = (
    Attempt((Status.NOT_CONVERGED, Status.SINGULAR), short_of_edges=True),
    Attempt(_STUCK, starts="searched"),
    Attempt((Status.NO_INFORMATION,), every_information=True),
    Attempt(
        (*_STUCK, Status.NO_INFORMATION), starts="searched", rebased=True, every_information=True
    ),
    Attempt(_STUCK, starts="shaken", rebased=True, every_information=True),
)


def run_single(kernel: Kernel, job: Job, lane: Lane) -> Tree:
    """Run a kernel on one data set until it has an answer or every attempt has failed."""
    alone = functools.partial(run_one, work=_work_alone(job, lane))

    def run(attempt: Attempt, _: np.ndarray, known: np.ndarray | None) -> Tree:
        results = _try(
            attempt, alone, alone, kernel, job, lane, None if known is None else known[0]
        )
        return jax.tree.map(lambda a: np.array(a)[None], results)

    results = _escalate(run, (_PATIENT, *_RESCUES), np.zeros(1, int))
    return _guarded(job, lane, jax.tree.map(lambda a: a[0], results))


def _work_alone(job: Job, lane: Lane) -> int:
    """About how much work one data set is outside a tile, in the engine's units."""
    # One observation may be a whole series.
    rows = max(working_rows(job, rows_of(job, lane).x), numbers_per_row(lane.y, 0))
    return rows * (8 + job.problem.space.layout.size // 4) * _cost_of_starts(job)


def _cost_of_starts(job: Job) -> int:
    """A scattered start takes several times the passes of the usual one."""
    return 1 if job.restarts is None else 4 * len(job.restarts.points)


def run_traced(kernel: Kernel, job: Job, lane: Lane) -> Tree:
    """Inside the caller's own transformation there is no host to gather failures: one attempt."""
    return _guarded(job, lane, run_one(kernel, job, lane))


def _guarded(job: Job, lane: Lane, results: Tree) -> Tree:
    if job.problem.traits.trusted:
        return results
    checked = job, (lane, results.theta)
    return _mark(
        results,
        run_one(derivatives_agree, *(lax.stop_gradient(checked) if job.plan.traced else checked)),
    )


def _mark(results: Tree, agree: Array) -> Tree:
    xp = namespace(results, agree)
    trusted = xp.asarray(agree)[..., None] | (results.status >= FIRST_FAILURE)
    return results._replace(status=xp.where(trusted, results.status, int(Status.BAD_DERIVATIVES)))


def run_round(
    engine: Engine, kernel: Kernel, job: Job, lanes: Callable[[Call], Lane], indices: np.ndarray
) -> Tree:
    """Likewise for the replicates in `indices`, whose data `lanes` fetches or simulates."""

    def run(attempt: Attempt, chosen: np.ndarray, known: np.ndarray | None) -> Tree:
        def work(call: Call) -> Tree:
            theirs = None if known is None else known[np.searchsorted(chosen, call.indices)]
            hot = call.run_aside if attempt.rebased or attempt.every_information else call.run
            return _try(attempt, hot, call.run_aside, kernel, job, lanes(call), theirs)

        return engine.map(work, chosen, _cost_of_starts(job) * attempt.passes // _QUICK_PASSES)

    def check(call: Call) -> Array:
        theirs = results.theta[np.searchsorted(indices, call.indices)]
        return call.run_aside(derivatives_agree, job, (lanes(call), theirs))

    results = _escalate(run, (_QUICK, _PATIENT, *_RESCUES), indices)
    # Faults of autodiff sit at special values, such as the null's, which every data set shares.
    spot = indices[results.status.min(1) < FIRST_FAILURE][:FEW]
    if job.problem.traits.trusted or not spot.size or engine.map(check, spot).all():
        return results
    return _mark(results, engine.map(check, indices))


def _escalate(
    run: Callable[[Attempt, np.ndarray, np.ndarray | None], Tree],
    attempts: tuple[Attempt, ...],
    indices: np.ndarray,
) -> Tree:
    results = run(attempts[0], indices, None)
    for attempt in attempts[1:]:
        if results.status.max() < FIRST_FAILURE:
            break
        again = np.flatnonzero(np.isin(results.status, attempt.treats).any(1))
        if again.size:
            # A stage that has succeeded starts from its estimate, unless it is known to be local.
            local = (results.status[again] == Status.BELOW_NULL).any(1)
            known = np.where(local[:, None, None], np.nan, results.theta[again])
            retried = run(attempt, indices[again], known)
            no_worse = _failures(retried.status) <= _failures(results.status[again])
            for old, new in zip(jax.tree.leaves(results), jax.tree.leaves(retried), strict=True):
                old[again[no_worse]] = new[no_worse]
    return results


def _failures(status: np.ndarray) -> np.ndarray:
    """How bad each result is. A start that is not even finite says least about what is wrong."""
    return (status >= FIRST_FAILURE).sum(1) + (status == Status.NOT_FINITE).any(1) / 2


def _try(
    attempt: Attempt,
    run: Runner,
    search: Runner,
    kernel: Kernel,
    job: Job,
    lane: Lane,
    known: Array | None,
) -> Tree:
    problem, plan = job.problem, job.plan
    # A concave likelihood needs no better start.
    if attempt.starts != "own" and not problem.traits.canonical:
        improve = searched_starts if attempt.starts == "searched" else shaken_starts
        lane = lane._replace(starts=search(improve, job, lane))
    if known is not None:
        possible = problem.space.layout.is_start(known).all(-1, keepdims=True)
        lane = lane._replace(starts=np.where(possible, known, lane.starts))
    rebased = attempt.rebased and problem.space.layout.size <= MOST_REBASED
    plan = _replanned(plan, rebased, attempt.every_information)
    stopping = job.stopping._replace(passes=np.int64(attempt.passes))
    if attempt.short_of_edges:
        stopping = stopping._replace(early=np.True_)
        job = job._replace(
            problem=problem._replace(space=problem.space._replace(inset=np.float64(1e-6)))
        )
    return run(
        kernel,
        job._replace(plan=plan, stopping=stopping, afresh=np.bool_(attempt.starts == "shaken")),
        lane,
    )


@functools.cache
def _replanned(plan: Plan, rebased: bool, every_information: bool) -> Plan:
    information = plan.information if every_information else plan.information[:1]
    return dataclasses.replace(plan, rebased=rebased, information=information)


def searched_starts(job: Job, lane: Lane) -> Array:
    likelihood = likelihood_of(job.problem, rows_of(job, lane))
    return lax.map(lambda stage: search_decades(likelihood, *stage), stage_starts(job, lane))


def shaken_starts(job: Job, lane: Lane) -> Array:
    likelihood = likelihood_of(job.problem, rows_of(job, lane))
    stages = searched_starts(job, lane), stage_starts(job, lane)[1]
    return lax.map(lambda stage: lbfgs(likelihood, *stage, shake=True), stages)

"""Statuses and flags put into words: notes under a table, and the errors of single calls."""

from typing import NoReturn

import numpy as np

from jaxtests.base.engine import run_one
from jaxtests.base.likelihood import likelihood_of
from jaxtests.base.runtime import Array, is_concrete
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.analysis import Analysis
from jaxtests.inference.conclusions import Flag
from jaxtests.inference.estimation import Job, Lane, rows_of, stage_starts
from jaxtests.inference.jobs import Subject
from jaxtests.support.errors import FitError, InputError, SeparationError, listing

_CAUSES = {
    Status.SEPARATED: (
        "the data are separated: the likelihood keeps rising as {infinite} grow without limit, so "
        "there is no finite estimate and no Wald test for them. lr_test and score_test apply. "
        "Drop or merge those terms, or use Firth's penalty: jt.glm has it as firth=True."
    ),
    Status.EDGE: (
        "the estimate of {edge} lies on the edge of its range, where there is no Wald test. Use "
        "lr_test or score_test."
    ),
    Status.NOT_CONVERGED: (
        "no maximum was found. The likelihood may be unbounded (constant data, or too few rows), "
        "not smooth at its peak, or highest at a limit that no declared range states, such as "
        "p + d = 0 (reparametrise so that one does). Check these, or give a closer start."
    ),
    Status.NOT_FINITE: (
        "the log-likelihood or its derivatives are not finite at any start that was tried. Check "
        "the declared ranges and the start, and guard the arguments of log, sqrt and / in logpdf: "
        "it must be finite at the null's values too."
    ),
    Status.SINGULAR: (
        "the likelihood has no strict maximum in {flat}: it is flat, unbounded or kinked there, so "
        "these data do not determine a value. Remove or fix a redundant parameter, check for "
        "constant data, or give a closer start."
    ),
    Status.BELOW_NULL: (
        "the full fit ended below the null fit, so it is only a local maximum. Pass starts=20."
    ),
    Status.NO_INFORMATION: (
        "the expected information could not be computed: exp(logpdf) does not total 1 over y, and "
        "there is no sample function that agrees with it. Include the normalising constants, "
        "declare support=, or ask for 'observed' information. A formula in 1 / parameter has no "
        "score test at 0: use the LR test."
    ),
    Status.INDEFINITE: (
        "the information at the null fit is not positive definite, so there is no score statistic. "
        "Give the model a sample function, so that the expected information can be used, or use "
        "lr_test."
    ),
    Status.NOTHING_TO_TEST: (
        "there is nothing to test: the tested parameters are aliased with others, or the null "
        "model already separates the data completely. Remove the terms that do so."
    ),
    Status.INVALID_DATA: (
        "the data hold NaN, infinity, a value outside the model's support, or an index that is "
        "outside its array. Codes used as indices must run from 0."
    ),
    Status.BAD_DERIVATIVES: (
        "automatic derivatives of logpdf disagree with finite differences. Known causes: "
        "betaln, and so beta.logpdf and betabinom.logpmf, at a == b (write three gammaln terms); "
        "maximum or abs at 0, as in a hand-written softplus (use jax.nn.softplus or log_sigmoid); "
        "stop_gradient; a wrong custom_jvp."
    ),
    Status.INVALID_NULL: (
        "the null lies outside its range, or on its edge, which cannot be tested under jit."
    ),
    Status.SINGULAR_NULL: (
        "no point was found that satisfies the null, or its Jacobian loses rank there, where the "
        "tests are not chi-square. Write each equation in its simplest form: a - b and not "
        "(a - b) ** 2, and two separate tests in place of a * b. Check that they can all hold."
    ),
    Status.NOT_APPLICABLE: (
        "the LR test has no robust form; and the score and Wald tests do not exist where the "
        "support moves with a parameter, or the null leaves one without effect. Use another test."
    ),
    Status.UNDEFINED: (
        "the information is not finite at these parameters. Move them off the edge of their range, "
        "and check that every row is possible under them."
    ),
}
_FLAG_NOTES = {
    Flag.EDGE: "On the edge of the range, with no standard error or Wald test: {}.",
    Flag.INFINITE: (
        "Separated data, so the tests are approximate. Infinite, with no Wald test: {}."
    ),
    Flag.ALIASED: "Aliased with earlier terms and left out: {}.",
}


def as_status(code: Array) -> Status | Array:
    """A `Status` for one concrete code; arrays and tracers stay as they are."""
    return Status(int(code)) if np.ndim(code) == 0 and is_concrete(code) else code


def status_names(codes: Array) -> np.ndarray:
    return np.array([str(status) for status in Status])[codes]


def flagged(subject: Subject, flags: Array, flag: int) -> list[str]:
    """The entries that carry `flag` in any stage."""
    marked = (np.atleast_2d(flags) == flag).any(0)
    return [name for name, mark in zip(subject.entries, marked, strict=True) if mark]


def cause(status: int, subject: Subject, flags: Array) -> str:
    named = {"edge": Flag.EDGE, "infinite": Flag.INFINITE, "flat": Flag.FLAT}
    names = {
        key: listing(flagged(subject, flags, flag)) or "the parameters"
        for key, flag in named.items()
    }
    return _CAUSES[Status(status)].format(**names)


def notes(subject: Subject, statuses: Array, flags: Array) -> list[str]:
    """What a reader of one data set's result must know."""
    lines = [
        note.format(listing(names))
        for flag, note in _FLAG_NOTES.items()
        if (names := flagged(subject, flags, flag))
    ]
    failures = sorted({int(status) for status in np.ravel(statuses) if status >= FIRST_FAILURE})
    return lines + [f"{Status(status)}: {cause(status, subject, flags)}" for status in failures]


def tally(counts: Array) -> str:
    """Counts by status code, in words."""
    return ", ".join(f"{count:,} {Status(code)}" for code, count in enumerate(counts) if count)


def refuse(analysis: Analysis, status: int, flags: Array) -> NoReturn:
    """Raise the error of a single call that has no answer."""
    if status == Status.NOT_FINITE:
        _blame_rows(analysis)
    if status == Status.INVALID_DATA:
        _blame_indices(analysis)
    message = cause(status, analysis.subject, flags)
    error = SeparationError if status == Status.SEPARATED else FitError
    raise error(f"{message} (throw=False returns the status instead of raising.)")


def _blame_rows(analysis: Analysis) -> None:
    """If only some rows make the log-likelihood infinite, the fault is in those rows."""
    values, count = np.asarray(run_one(_by_row, analysis.job, analysis.lane)), analysis.subject.nobs
    (bad,) = np.nonzero(~np.isfinite(values[:count]))
    if 0 < len(bad) < count:
        raise InputError(
            f"logpdf is {values[bad[0]]} in row {listing(bad, 5)}, at every start tried. "
            "Those values are probably outside the model's support: correct or drop them."
        )


def _blame_indices(analysis: Analysis) -> None:
    at_fault = run_one(_misindexed, analysis.job, analysis.lane)
    if (bad := np.flatnonzero(np.asarray(at_fault)[: analysis.subject.nobs])).size:
        raise InputError(
            f"in row {listing(bad, 5)}, logpdf indexes outside an array with the data. "
            "Codes must run from 0 to its length less 1: recode them, or lengthen the array."
        )


def _by_row(job: Job, lane: Lane) -> Array:
    return likelihood_of(job.problem, rows_of(job, lane)).by_row(stage_starts(job, lane)[0][-1])


def _misindexed(job: Job, lane: Lane) -> Array:
    return job.problem.misindexed(stage_starts(job, lane)[0][-1], rows_of(job, lane))

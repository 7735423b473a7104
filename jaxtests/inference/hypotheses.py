"""The likelihood-ratio, score and Wald tests."""

from typing import Any, TypedDict, Unpack

import jax
import numpy as np

from jaxtests.base import data
from jaxtests.base.model import Model
from jaxtests.base.runtime import namespace
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference import diagnosis
from jaxtests.inference.analysis import Analysis, prepare
from jaxtests.inference.identification import noting_idle
from jaxtests.inference.jobs import InformationKind, Question, Settings
from jaxtests.inference.null import NullSpec
from jaxtests.inference.references import Alternative, Reference, reference_for
from jaxtests.inference.replicates import INFORMATION_DRAWS
from jaxtests.inference.resampling import Bootstrap, Refitter, Simulated, chosen_bootstrap
from jaxtests.inference.restarts import Starts
from jaxtests.inference.statistics import TESTS, Outcome, applicable, run_tests
from jaxtests.inference.tilting import calibrate_by_weights
from jaxtests.inference.verdicts import Fits, HypothesisTest, Trinity
from jaxtests.support.errors import InputError, unknown

_DEFAULT_REFITS = 1999

# Found only after the fits, which then look complete but mean nothing.
_WRONG_FITS = np.array([Status.INVALID_DATA, Status.BAD_DERIVATIVES, Status.INVALID_NULL])


class Options(TypedDict, total=False):
    """The options that the four test functions share; `trinity` describes them."""

    alternative: Alternative
    calibration: Bootstrap | None
    starts: Starts
    robust: bool
    clusters: Any
    batched: bool
    information: InformationKind | None
    settings: Settings
    throw: bool
    progress: bool | None


def trinity(
    model: Model, y: Any, x: Any = None, *, null: NullSpec, **options: Unpack[Options]
) -> Trinity:
    """The likelihood-ratio, score and Wald tests of `null`.

    P-values come from chi-square; from its mixture for a null on an edge; and from a bootstrap
    where neither applies.

    Args:
        model: a `Model`.
        y: what is random: an array, a dict of arrays or a data frame, one row per observation.
        x: what is conditioned on, likewise.
        null: the values that the null fixes, as in `{"shape": 1.0}` or `{"beta": {4: 0.0}}`; or a
            function of the parameters that is zero under the null.
        alternative: for a null with 1 df, also "less" or "greater".
        calibration: a `Bootstrap`, for p-values from refits.
        starts: how many starts to fit from, or a list of further ones.
        robust: sandwich variances, for score and Wald tests that hold if the model is wrong.
        clusters: each row's cluster, for robust tests that allow dependence within one.
        batched: `y` has a leading axis of data sets; `x` has it too, or is shared.
        information: what the score test uses. By default the expected information, or the observed
            where that cannot be had.
        settings: for a `sample` that takes them, when draws estimate the expected information.
        throw: raise if a single call has no answer. Batched and traced calls give a status instead.
        progress: show a bar on long batches; by default, in a terminal or a notebook.

    >>> import jaxtests as jt
    >>> tests = jt.trinity(jt.models.poisson(), [2, 0, 3, 1], null={"rate": 1.0})
    >>> round(float(tests.score.statistic), 6)
    1.0
    """
    return Trinity(*_run(TESTS, model, y, x, null, options))


def lr_test(
    model: Model, y: Any, x: Any = None, *, null: NullSpec, **options: Unpack[Options]
) -> HypothesisTest:
    """The likelihood-ratio test, 2 (l(full) - l(null)). The arguments are those of `trinity`."""
    return _run(("lr",), model, y, x, null, options)[0]


def score_test(
    model: Model, y: Any, x: Any = None, *, null: NullSpec, **options: Unpack[Options]
) -> HypothesisTest:
    """Rao's score test, U' I^-1 U, from the null fit alone. Arguments as for `trinity`."""
    return _run(("score",), model, y, x, null, options)[0]


def wald_test(
    model: Model, y: Any, x: Any = None, *, null: NullSpec, **options: Unpack[Options]
) -> HypothesisTest:
    """The Wald test, from the full fit alone. The arguments are those of `trinity`."""
    return _run(("wald",), model, y, x, null, options)[0]


def _run(
    tests: tuple[str, ...], model: Model, y: Any, x: Any, null: NullSpec, options: Options
) -> list[HypothesisTest]:
    for option in options.keys() - Options.__annotations__:
        raise InputError(unknown("option", option, Options.__annotations__))
    if "score" not in tests and options.get("information") is not None:
        raise InputError("information= applies to the score test only; leave it out.")
    throw, alternative = options.get("throw", True), options.get("alternative", "two-sided")
    asked = {name: options[name] for name in Question._fields if name in options}  # type: ignore[literal-required]
    question = Question(tests, null, detailed=alternative != "two-sided", **asked)
    analysis = prepare(model, y, x, question, batched=options.get("batched", False), throw=throw)
    job = analysis.job if analysis.job.plan.traced else noting_idle(analysis.job, *analysis.first())
    analysis = analysis._replace(job=job)
    reference = reference_for(job, alternative, analysis.subject.entries)
    bootstrap = chosen_bootstrap(options.get("calibration"), reference, model, _DEFAULT_REFITS)
    # With a first test in hand, `trinity` has an answer; its table says why another is missing.
    lead = next((i for i, test in enumerate(tests) if test in applicable(job)), None)
    if lead is None:
        raise InputError(
            diagnosis.cause(Status.NOT_APPLICABLE, analysis.subject, job.null.values * 0)
        )
    simulated = None
    if bootstrap is None:
        outcome = analysis.run(run_tests, options.get("progress"))
    else:
        outcome, simulated = _calibrated(
            model, y, x, question, analysis, reference, bootstrap, options
        )
    xp = namespace(outcome)
    statistic = xp.where(outcome.status < FIRST_FAILURE, outcome.statistic, np.nan)
    if throw and analysis.is_single and np.isnan(statistic[lead]):
        diagnosis.refuse(analysis, outcome.status[lead], outcome.flags)
    unusable = xp.isin(outcome.status[..., lead, None, None], _WRONG_FITS)
    fits = Fits(
        xp.where(unusable, np.nan, outcome.theta),
        outcome.loglik,
        outcome.flags,
        job.plan.stages if bootstrap is None else ("null", "full"),
        analysis.subject,
        bootstrap.title if bootstrap else None,
        job.clusters is not None,
    )
    return [
        HypothesisTest(
            statistic[..., i][()],
            outcome.df,
            0 if outcome.sign is None else outcome.sign[..., i][()],
            outcome.status[..., i][()],
            outcome.method,
            fits,
            jax.tree.map(lambda a, i=i: a[..., i][()], simulated),
            name,
            reference.for_test(name, job),
        )
        for i, name in enumerate(tests)
    ]


def _calibrated(
    model: Model,
    y: Any,
    x: Any,
    question: Question,
    analysis: Analysis,
    reference: Reference,
    bootstrap: Bootstrap,
    options: Options,
) -> tuple[Outcome, Simulated]:
    """The observed data go through the refits' own kernel, as a batch."""
    if analysis.job.plan.traced:
        raise InputError("a bootstrap cannot run inside jax.jit, vmap or grad; call it outside.")
    tests, progress = question.tests, options.get("progress")
    question = question._replace(tests=tests + ("lr",) * ("lr" not in tests), detailed=True)
    batch = prepare(
        model, y, x, question, batched=analysis.batch is not None, throw=False, alike=True
    )
    job = batch.job._replace(null=analysis.job.null, restarts=analysis.job.restarts)
    batch = batch._replace(job=job._replace(draws=np.int64(INFORMATION_DRAWS)))
    refitter = Refitter.of(
        model, batch.job, batch.dtypes, batch.parameters, question.settings, reference, bootstrap
    )
    observed = batch.run(run_tests, progress)
    own_x = data.cast(data.pad(batch.lane.x, len(job.weights), axis=1), batch.dtypes[1])
    if bootstrap.importance and not np.isnan(refitter.values(observed)).all():
        simulated = calibrate_by_weights(refitter, observed, own_x, progress)
    else:
        simulated = refitter.calibrate(observed, own_x, progress=progress)
    both = observed, simulated
    return both if analysis.batch is not None else jax.tree.map(lambda a: a[0], both)

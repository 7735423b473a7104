"""The likelihood-ratio, score and Wald tests."""

from typing import Any, TypedDict, Unpack

import equinox as eqx
import numpy as np

from jaxtests.base.model import Model
from jaxtests.base.runtime import Array, namespace
from jaxtests.base.space import Params
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.base.tails import chi2_logsf, chi2_sf
from jaxtests.inference import diagnosis
from jaxtests.inference.analysis import prepare
from jaxtests.inference.expectation import Method
from jaxtests.inference.jobs import InformationKind, Question, Settings, Subject
from jaxtests.inference.null import NullSpec
from jaxtests.inference.statistics import TESTS, run_tests
from jaxtests.support.errors import InputError, unknown
from jaxtests.support.tables import Result, Table

# Found only after the fits, which then look complete but mean nothing.
_WRONG_FITS = np.array([Status.INVALID_DATA, Status.BAD_DERIVATIVES, Status.INVALID_NULL])


class Options(TypedDict, total=False):
    """The options that the four test functions share; `trinity` describes them."""

    batched: bool
    information: InformationKind | None
    settings: Settings
    throw: bool
    progress: bool | None


class Fits(eqx.Module):
    """The fits behind a test. After any batch axis, each array has one for `stages`."""

    theta: Array
    loglik: Array
    flags: Array
    stages: tuple[str, ...] = eqx.field(static=True)
    subject: Subject = eqx.field(static=True)

    def params(self, stage: str) -> Params | None:
        if stage not in self.stages:
            return None
        return self.subject.layout.unflatten(self.theta[..., self.stages.index(stage), :])


class ChiSquareTest(Result):
    """One test. With `batched=True`, every figure gains a leading axis."""

    #: NaN where there is none; `status` says why.
    statistic: Array
    df: Array
    code: Array
    method: Array
    fits: Fits
    name: str = eqx.field(static=True)

    @property
    def reference(self) -> str:
        """The distribution that the p-value comes from."""
        return "chi-square"

    @property
    def pvalue(self) -> Array:
        return chi2_sf(self.statistic, self.df)

    @property
    def log_pvalue(self) -> Array:
        """The natural log of the p-value, finite where that underflows."""
        return chi2_logsf(self.statistic, self.df)

    @property
    def status(self) -> Status | Array:
        return diagnosis.as_status(self.code)

    @property
    def ok(self) -> Array:
        """Whether there is a statistic."""
        return ~namespace(self.statistic).isnan(self.statistic)

    @property
    def information(self) -> Any:
        """The information matrix that the test used, in words."""
        if self.name != "score":
            return "observed" if self.name == "wald" else None
        words = np.array([*map(str, Method), "none"], dtype=object)
        return words[np.asarray(self.method)]

    @property
    def params(self) -> Params | None:
        """The estimates, if this test needed the full fit."""
        return self.fits.params("full")

    @property
    def null_params(self) -> Params | None:
        """The estimates under the null, if this test needed them."""
        return self.fits.params("null")

    def columns(self) -> dict[str, Any]:
        return _columns([self])

    def table(self) -> Table:
        return _table([self])


class Trinity(Result):
    """The three tests of one null, from two shared fits."""

    lr: ChiSquareTest
    score: ChiSquareTest
    wald: ChiSquareTest

    @property
    def params(self) -> Params | None:
        return self.lr.params

    @property
    def null_params(self) -> Params | None:
        return self.lr.null_params

    def columns(self) -> dict[str, Any]:
        return _columns([self.lr, self.score, self.wald])

    def table(self) -> Table:
        return _table([self.lr, self.score, self.wald])


def trinity(
    model: Model, y: Any, x: Any = None, *, null: NullSpec, **options: Unpack[Options]
) -> Trinity:
    """The likelihood-ratio, score and Wald tests of `null`, against chi-square.

    Args:
        model: a `Model`.
        y: what is random: an array, a dict of arrays or a data frame, one row per observation.
        x: what is conditioned on, likewise.
        null: the values that the null fixes, as in `{"shape": 1.0}` or `{"beta": {4: 0.0}}`.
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
) -> ChiSquareTest:
    """The likelihood-ratio test, 2 (l(full) - l(null)). The arguments are those of `trinity`."""
    return _run(("lr",), model, y, x, null, options)[0]


def score_test(
    model: Model, y: Any, x: Any = None, *, null: NullSpec, **options: Unpack[Options]
) -> ChiSquareTest:
    """Rao's score test, U' I^-1 U, from the null fit alone. Arguments as for `trinity`."""
    return _run(("score",), model, y, x, null, options)[0]


def wald_test(
    model: Model, y: Any, x: Any = None, *, null: NullSpec, **options: Unpack[Options]
) -> ChiSquareTest:
    """The Wald test, from the full fit alone. The arguments are those of `trinity`."""
    return _run(("wald",), model, y, x, null, options)[0]


def _run(
    tests: tuple[str, ...], model: Model, y: Any, x: Any, null: NullSpec, options: Options
) -> list[ChiSquareTest]:
    for option in options.keys() - Options.__annotations__:
        raise InputError(unknown("option", option, Options.__annotations__))
    if "score" not in tests and options.get("information") is not None:
        raise InputError("information= applies to the score test only; leave it out.")
    throw = options.get("throw", True)
    question = Question(tests, null, options.get("information"), options.get("settings"))
    analysis = prepare(model, y, x, question, batched=options.get("batched", False), throw=throw)
    outcome = analysis.run(run_tests, options.get("progress"))
    xp = namespace(outcome)
    statistic = xp.where(outcome.status < FIRST_FAILURE, outcome.statistic, np.nan)
    # With an LR test in hand, `trinity` has an answer; its table says why another test is missing.
    if throw and analysis.is_single and np.isnan(statistic[0]):
        diagnosis.refuse(analysis, outcome.status[0], outcome.flags)
    unusable = xp.isin(outcome.status[..., :1, None], _WRONG_FITS)
    fits = Fits(
        xp.where(unusable, np.nan, outcome.theta),
        outcome.loglik,
        outcome.flags,
        analysis.job.plan.stages,
        analysis.subject,
    )
    return [
        ChiSquareTest(
            statistic[..., i][()],
            outcome.df,
            outcome.status[..., i][()],
            outcome.method,
            fits,
            name,
        )
        for i, name in enumerate(tests)
    ]


def _columns(tests: list[ChiSquareTest]) -> dict[str, Any]:
    def gathered(field: str) -> np.ndarray:
        return np.stack([getattr(test, field) for test in tests], axis=-1).ravel()

    count = np.size(tests[0].code)
    columns = {
        "test": [test.name for test in tests] * count,
        **{field: gathered(field) for field in ("statistic", "df", "pvalue", "log_pvalue")},
        "status": diagnosis.status_names(gathered("code")),
    }
    return (
        {"dataset": np.arange(count).repeat(len(tests)), **columns}
        if np.ndim(tests[0].code)
        else columns
    )


def _table(tests: list[ChiSquareTest]) -> Table:
    fits = tests[0].fits
    notes = [
        f"Score test information: {', '.join(sorted(set(np.ravel(test.information))))}."
        for test in tests
        if test.name == "score"
    ]
    if np.ndim(tests[0].code):
        notes += [
            f"{test.name}: {diagnosis.tally(np.bincount(np.ravel(test.code)))}." for test in tests
        ]
    else:
        notes += diagnosis.notes(fits.subject, [test.code for test in tests], fits.flags)
    title = f"{fits.subject.model}: n = {fits.subject.nobs:,}, p-values from {tests[0].reference}"
    return Table(title, _columns(tests), notes)

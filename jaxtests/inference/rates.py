"""The true size and power of the three tests, by simulation."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import equinox as eqx
import jax
import numpy as np

from jaxtests.base.engine import MOST_REPLICATES, Engine, run_one
from jaxtests.base.model import Model
from jaxtests.base.problem import parameters_for
from jaxtests.base.runtime import Array, Tree, is_tracing, require_float64
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.base.tails import chi2_critical
from jaxtests.inference import diagnosis
from jaxtests.inference.attempts import run_round
from jaxtests.inference.estimation import Job
from jaxtests.inference.expectation import Method
from jaxtests.inference.identification import noting_idle
from jaxtests.inference.jobs import (
    InformationKind,
    Question,
    Settings,
    Subject,
    footprint,
    suit_rule_to,
)
from jaxtests.inference.null import NullSpec
from jaxtests.inference.references import Alternative, Reference, reference_for
from jaxtests.inference.replicates import Simulator, plan_study
from jaxtests.inference.resampling import Bootstrap, Refitter, chosen_bootstrap
from jaxtests.inference.restarts import Starts
from jaxtests.inference.restrictions import with_jacobian
from jaxtests.inference.statistics import TESTS, Outcome, run_tests
from jaxtests.support import plots
from jaxtests.support.errors import InputError, unknown, whole_number
from jaxtests.support.tables import Result, Table

_KEPT_FAILURES = 100
_DEFAULT_REFITS = 199
# A statistic this close to the critical value is a tie, and ties reject.
_TIE = 1e-9


class Rate(Result):
    """How often one test rejected. With several levels, the rates are arrays in their order."""

    alpha: Array
    rejections: Array
    reps: int
    #: How many replicates gave no statistic, by `Status` code.
    failed_by_status: Array
    #: The first 100 of them, for `Power.replicate`.
    failed_indices: Array
    name: str = eqx.field(static=True)

    @property
    def rate(self) -> Array:
        """Rejections over all replicates, the failed ones included."""
        return self.rejections / self.reps

    @property
    def se(self) -> Array:
        """The Monte Carlo standard error of `rate`."""
        return np.sqrt(self.rate * (1 - self.rate) / self.reps)

    @property
    def failed(self) -> int:
        return int(self.failed_by_status.sum())

    @property
    def rate_bounds(self) -> tuple[Array, Array]:
        """The rate if no failed replicate rejects, and if all do."""
        return self.rate, (self.rejections + self.failed) / self.reps

    def columns(self) -> dict[str, Any]:
        return _columns([self])

    def table(self) -> Table:
        return _table(f"{self.reps:,} replicates", [self])


class Power(Result):
    """The rejection rates of the three tests on the same simulated data sets."""

    lr: Rate
    score: Rate
    wald: Rate
    #: Whether the truth satisfies the null, so that the rates are sizes.
    is_size: bool
    simulator: Simulator
    subject: Subject = eqx.field(static=True)
    #: The kinds of information that the score test used.
    information: str = eqx.field(static=True)
    #: The distribution that the critical values come from.
    reference: str = eqx.field(static=True)

    def replicate(self, index: int) -> tuple[Tree, Tree]:
        """The `(y, x)` of one replicate, such as one of `lr.failed_indices`."""
        return self.simulator.replicate(whole_number("index", index, 0, self.lr.reps - 1))

    def columns(self) -> dict[str, Any]:
        return _columns([self.lr, self.score, self.wald])

    def table(self) -> Table:
        what = "size" if self.is_size else "power"
        model, n = self.subject.model, self.subject.nobs
        title = f"{model}: {what} at n = {n:,}, {self.lr.reps:,} replicates"
        method = (
            f"Critical values from {self.reference}. Score test information: {self.information}."
        )
        return _table(title, [self.lr, self.score, self.wald], method)

    def plot(self, ax: Any = None) -> Any:
        """Draw each test's rate against the nominal level. Returns the matplotlib axes."""
        ax = plots.new_axes() if ax is None else ax
        plots.rate_curves(
            ax, self.to_frame(), "alpha", nominal="diagonal" if self.is_size else None
        )
        ax.set(xlabel="nominal level", ylabel="size" if self.is_size else "power")
        ax.legend(frameon=False)
        return ax


class PowerOptions(TypedDict, total=False):
    """`power` describes them."""

    seed: int
    settings: Settings
    information: InformationKind | None
    alternative: Alternative
    calibration: Bootstrap | None
    starts: Starts
    robust: bool
    progress: bool | None


def power(
    model: Model,
    *,
    truth: Mapping[str, Any],
    null: NullSpec,
    n: int | None = None,
    x: Any = None,
    reps: int = 10_000,
    alpha: float | Sequence[float] = 0.05,
    **options: Unpack[PowerOptions],
) -> Power:
    """Simulate data at `truth`, and count how often each of the three tests rejects `null`.

    Args:
        model: a `Model` with a sampler.
        truth: the value of every parameter.
        null: the values that the null fixes, as for `trinity`.
        n: the rows in each data set. A fixed design gives it.
        x: a fixed design, or a function from a key to one row of covariates.
        reps: the number of data sets. Memory does not grow with it.
        alpha: one nominal level, or several.
        seed: with `n`, `truth` and `settings`, it determines every draw.
        settings: what only `sample` needs, such as a censoring rate.
        information: as for `trinity`, like `alternative`, `starts` and `robust`.
        calibration: a `Bootstrap` to run on every data set, to verify the calibrated tests.
        progress: show a bar on long work; by default, in a terminal or a notebook.

    >>> import jaxtests as jt
    >>> study = jt.power(jt.models.poisson(), truth={"rate": 2.0}, null={"rate": 1.0}, n=20)
    >>> bool(study.score.rate > 0.9)
    True
    """
    for option in options.keys() - PowerOptions.__annotations__:
        raise InputError(unknown("option", option, PowerOptions.__annotations__))
    asked = {name: options[name] for name in Question._fields if name in options}  # type: ignore[literal-required]
    study = Study.of(
        model,
        truth,
        n,
        x,
        Question(TESTS, null, **asked),
        reps,
        alpha,
        options.get("seed", 0),
        options.get("alternative", "two-sided"),
        options.get("calibration"),
    )
    return study.run(options.get("progress"))


class Study(NamedTuple):
    """A power study with its arguments checked, ready to run."""

    simulator: Simulator
    job: Job
    subject: Subject
    row: tuple[Tree, Tree]
    reps: int
    alpha: np.ndarray
    model: Model
    settings: Settings
    alternative: str
    calibration: Bootstrap | None

    @staticmethod
    def of(
        model: Model,
        truth: Mapping[str, Any],
        n: int | None,
        x: Any,
        question: Question,
        reps: int,
        alpha: Any,
        seed: int,
        alternative: str = "two-sided",
        calibration: Bootstrap | None = None,
    ) -> "Study":
        require_float64()
        if is_tracing():
            raise InputError("power cannot run inside jax.jit, vmap or grad; call it outside them.")
        levels = np.asarray(alpha)
        if (
            levels.dtype.kind != "f"
            or levels.ndim > 1
            or not levels.size
            or not np.all((levels > 0) & (levels < 1))
        ):
            raise InputError(
                f"alpha must be one or more levels between 0 and 1, such as 0.05; got {alpha!r}."
            )
        count = whole_number("reps", reps, 1, MOST_REPLICATES)
        simulator, job, subject, row = plan_study(model, truth, n, x, question, seed)
        options = model, question.settings, alternative, calibration
        return Study(simulator, job, subject, row, count, levels.astype(float), *options)

    def run(self, progress: bool | None = None) -> Power:
        job, simulator = self.job, self.simulator
        rejections = np.zeros((len(TESTS), self.alpha.size), np.int64)
        failures = np.zeros((len(TESTS), len(Status)), np.int64)
        kept: list[list[int]] = [[] for _ in TESTS]
        methods: set[int] = set()
        with Engine(self.reps, footprint(job, self.row), progress) as engine:
            first = jax.tree.map(lambda a: a[0], engine.map(simulator.lanes, np.arange(1)))
            job = noting_idle(suit_rule_to(job, first.y), first.y, first.x)
            reference = reference_for(job, self.alternative, self.subject.entries)
            bootstrap = chosen_bootstrap(self.calibration, reference, self.model, _DEFAULT_REFITS)
            detailed = bootstrap is not None or bool(reference.side)
            job = job._replace(plan=dataclasses.replace(job.plan, detailed=detailed))
            if job.restarts is not None:
                simulator = simulator._replace(starts=simulator.starts * np.nan)
            refitter = self._refitter(job, reference, bootstrap) if bootstrap else None
            for indices in engine.rounds():
                outcome = run_round(engine, run_tests, job, simulator.lanes, indices)
                missing = np.isnan(outcome.statistic) | (outcome.status >= FIRST_FAILURE)
                if refitter is not None:
                    x = simulator.draw_x and engine.map(lambda c: simulator.lanes(c).x, indices)
                    pvalues = refitter.calibrate(outcome, x, int(indices[0]), False).pvalue
                    rejections += self._count_below(pvalues, missing)
                elif not reference.is_plain:
                    sign = 0 if outcome.sign is None else outcome.sign
                    pvalues = reference.pvalue(outcome.statistic, outcome.df[:, None], sign)
                    rejections += self._count_below(pvalues, missing)
                else:
                    rejections += self._count_rejections(outcome, missing)
                methods.update(np.unique(outcome.method[~missing[:, TESTS.index("score")]]))
                for i, failed in enumerate(missing.T):
                    failures[i] += np.bincount(outcome.status[failed, i], minlength=len(Status))
                    kept[i].extend(indices[failed][: _KEPT_FAILURES - len(kept[i])])
        rates = [
            Rate(
                self.alpha[()],
                rejections[i].reshape(self.alpha.shape)[()],
                self.reps,
                failures[i],
                np.array(kept[i], int),
                name,
            )
            for i, name in enumerate(TESTS)
        ]
        used = ", ".join(str(Method(method)) for method in sorted(methods)) or "none"
        law = str(reference) if bootstrap is None else bootstrap.title
        return Power(
            rates[0], rates[1], rates[2], self._is_size(), simulator, self.subject, used, law
        )

    def _is_size(self) -> bool:
        null, truth = self.job.null, self.simulator.truth
        if null.restriction is None:
            return np.allclose(truth[null.fixed], null.values[null.fixed], rtol=1e-12, atol=0)
        distance, slopes = run_one(with_jacobian, null.restriction, truth)
        return bool(np.all(abs(distance) <= 1e-12 * abs(slopes) @ abs(truth)))

    def _refitter(self, job: Job, reference: Reference, bootstrap: Bootstrap) -> Refitter:
        if bootstrap.importance or (bootstrap.reps + 1) * self.alpha.min() < 1 - _TIE:
            raise InputError(
                f"to reject at {self.alpha.min():g}, pass calibration=jt.Bootstrap(reps) with at "
                f"least {1 / self.alpha.min() - 1:,.0f} plain refits."
            )
        parameters = parameters_for(self.model, self.row[1], None)
        given = self.model, job, self.row, parameters, self.settings, reference, bootstrap
        return Refitter.of(*given, self.simulator.root)

    def _count_below(self, pvalues: np.ndarray, missing: np.ndarray) -> np.ndarray:
        below = pvalues[..., None] <= self.alpha.ravel() * (1 + _TIE)
        return np.sum(below & ~missing[..., None], axis=0)

    def _count_rejections(self, outcome: Outcome, missing: np.ndarray) -> np.ndarray:
        # Aliasing can lower a replicate's df, so each has its own critical values.
        dfs, which = np.unique(outcome.df, return_inverse=True)
        critical = chi2_critical(self.alpha.reshape(-1, 1), dfs) * (1 - _TIE)
        statistic = np.where(missing, -np.inf, outcome.statistic).T
        return np.stack([(statistic >= level[which]).sum(1) for level in critical], axis=1)


def _columns(rates: list[Rate]) -> dict[str, Any]:
    rows = [
        {
            "test": r.name,
            "alpha": r.alpha,
            "rate": r.rate,
            "se": r.se,
            "failed": r.failed,
            "rate_low": r.rate_bounds[0],
            "rate_high": r.rate_bounds[1],
        }
        for r in rates
    ]
    levels = np.size(rates[0].alpha)
    return {
        name: np.concatenate([np.broadcast_to(row[name], levels) for row in rows])
        for name in rows[0]
    }


def _table(title: str, rates: list[Rate], *notes: str) -> Table:
    columns = _columns(rates)
    failures = [
        f"{rate.name} has no statistic in: {diagnosis.tally(rate.failed_by_status)}."
        for rate in rates
        if rate.failed
    ]
    if not failures:
        del columns["rate_low"], columns["rate_high"]
    return Table(title, columns, [*notes, *failures])

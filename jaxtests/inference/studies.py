"""A simulation study of the three tests: its verdicts on any run of its replicates."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtests.base.engine import MOST_REPLICATES, Engine, run_one
from jaxtests.base.runtime import Array
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.base.tails import chi2_critical
from jaxtests.inference.attempts import run_round
from jaxtests.inference.estimation import Job
from jaxtests.inference.expectation import Method
from jaxtests.inference.identification import noting_idle
from jaxtests.inference.jobs import footprint, suit_rule_to
from jaxtests.inference.null import NullSpec, parse_null
from jaxtests.inference.references import Reference, reference_for
from jaxtests.inference.replicates import Setup, Simulator
from jaxtests.inference.resampling import Bootstrap, Refitter, chosen_bootstrap
from jaxtests.inference.restrictions import with_jacobian
from jaxtests.inference.statistics import TESTS, Outcome, run_tests
from jaxtests.support.errors import InputError, whole_number

KEPT_FAILURES = 100
#: A statistic this close to the critical value is a tie, and ties reject.
TIE = 1e-9

_DEFAULT_REFITS = 199
# Every round leads with these, so that the derivative guard's spot check is of the same replicates
# however a study is cut up.
_LEADING = 16


class Verdicts(NamedTuple):
    """A round of replicates, which are the first axis. The tests are the second."""

    indices: np.ndarray
    outcome: Outcome
    missing: np.ndarray
    #: With a last axis of levels.
    rejected: np.ndarray
    #: The distribution that the critical values come from.
    reference: str


class Counts(NamedTuple):
    """What some replicates come to, for each test."""

    #: At each level.
    rejections: np.ndarray
    #: The replicates with no statistic, by `Status` code, and the first of them.
    failures: np.ndarray
    failed_indices: list[list[int]]
    #: How often the score test used each `Method`.
    methods: np.ndarray
    reference: str

    @staticmethod
    def of(verdicts: Verdicts) -> "Counts":
        indices, outcome, missing, rejected, reference = verdicts
        by_test = zip(outcome.status.T, missing.T, strict=True)
        used = outcome.method[~missing[:, TESTS.index("score")]]
        return Counts(
            rejected.sum(0),
            np.array([np.bincount(status[has], minlength=len(Status)) for status, has in by_test]),
            [indices[has][:KEPT_FAILURES].tolist() for has in missing.T],
            np.bincount(used, minlength=max(Method) + 1),
            reference,
        )

    def then(self, later: "Counts") -> "Counts":
        pairs = zip(self.failed_indices, later.failed_indices, strict=True)
        return Counts(
            np.add(self.rejections, later.rejections),
            np.add(self.failures, later.failures),
            [(some + more)[:KEPT_FAILURES] for some, more in pairs],
            np.add(self.methods, later.methods),
            self.reference,
        )

    @property
    def information(self) -> str:
        return ", ".join(str(method) for method in Method if self.methods[method]) or "none"


class Study(NamedTuple):
    """A study with its arguments checked, ready to run."""

    setup: Setup
    simulator: Simulator
    job: Job
    reps: int
    alpha: np.ndarray
    alternative: str
    calibration: Bootstrap | None

    @staticmethod
    def of(
        setup: Setup,
        truth: Mapping[str, Any],
        reps: int,
        alpha: Any,
        alternative: str = "two-sided",
        calibration: Bootstrap | None = None,
    ) -> "Study":
        count = whole_number("reps", reps, 1, MOST_REPLICATES)
        options = count, as_levels(alpha), alternative, calibration
        return Study(setup, setup.simulator(truth), setup.job, *options)

    def testing(self, null: NullSpec) -> "Study":
        """The two-sided tests of another null, on the same data sets."""
        bound = self.setup.bound
        job = self.job._replace(null=parse_null(null, bound.parameters, bound.space.layout))
        plan = dataclasses.replace(job.plan, restricted=callable(null))
        return self._replace(job=job._replace(plan=plan), alternative="two-sided")

    def satisfies_null(self, theta: Array) -> bool:
        null = self.job.null
        if null.restriction is None:
            return np.allclose(theta[null.fixed], null.values[null.fixed], rtol=1e-12, atol=0)
        distance, slopes = run_one(with_jacobian, null.restriction, theta)
        return bool(np.all(abs(distance) <= 1e-12 * abs(slopes) @ abs(theta)))

    def verdicts(self, part: range, progress: bool | None) -> Iterator[Verdicts]:
        simulator, setup = self.simulator, self.setup
        with Engine(self.reps, footprint(self.job, setup.row), progress) as engine:
            job = self._suited(engine)
            reference, bootstrap = self.judged_by(job)
            detailed = bootstrap is not None or bool(reference.side)
            job = job._replace(plan=dataclasses.replace(job.plan, detailed=detailed))
            if job.restarts is not None:
                simulator = simulator._replace(starts=simulator.starts * np.nan)
            if bootstrap is not None:
                given = setup.model, job, setup.row, setup.bound.parameters, setup.model_settings
                refitter = Refitter.of(*given, reference, bootstrap, simulator.root)
            for indices in engine.rounds(part):
                lead = 0 if job.problem.traits.trusted else min(indices[0], _LEADING)
                outcome = run_round(
                    engine, run_tests, job, simulator.lanes, np.r_[np.arange(lead), indices]
                )
                outcome = jax.tree.map(lambda column, lead=lead: column[lead:], outcome)
                missing = np.isnan(outcome.statistic) | (outcome.status >= FIRST_FAILURE)
                if bootstrap is not None:
                    x = simulator.draw_x and engine.map(lambda c: simulator.lanes(c).x, indices)
                    found = refitter.calibrate(outcome, x, int(indices[0]), False)
                    rejected = self._below(found.pvalue)
                elif reference.is_plain:
                    rejected = self._beyond_critical(outcome)
                else:
                    sign = 0 if outcome.sign is None else outcome.sign
                    rejected = self._below(
                        reference.pvalue(outcome.statistic, outcome.df[:, None], sign)
                    )
                law = str(reference) if bootstrap is None else bootstrap.title
                yield Verdicts(indices, outcome, missing, rejected & ~missing[..., None], law)

    def judged_by(self, job: Job) -> tuple[Reference, Bootstrap | None]:
        reference = reference_for(job, self.alternative, self.setup.bound.subject.entries)
        chosen = chosen_bootstrap(self.calibration, reference, self.setup.model, _DEFAULT_REFITS)
        if chosen and (chosen.importance or (chosen.reps + 1) * self.alpha.min() < 1 - TIE):
            raise InputError(
                f"to reject at {self.alpha.min():g}, pass calibration=jt.Bootstrap(reps) with at "
                f"least {1 / self.alpha.min() - 1:,.0f} plain refits."
            )
        return reference, chosen

    def _suited(self, engine: Engine) -> Job:
        """The job, fitted to what the first data set is like."""
        job = self.job
        if job.problem.traits.trusted and len(job.plan.information) == 1:
            return job
        first = jax.tree.map(lambda a: a[0], engine.map(self.simulator.lanes, np.arange(1)))
        real = jax.tree.map(lambda column: column[: self.setup.bound.subject.nobs], first.y)
        return noting_idle(suit_rule_to(job, real), first.y, first.x)

    def _below(self, pvalues: np.ndarray) -> np.ndarray:
        return pvalues[..., None] <= self.alpha.ravel() * (1 + TIE)

    def _beyond_critical(self, outcome: Outcome) -> np.ndarray:
        # Aliasing can lower a replicate's df, so each has its own critical values.
        dfs, which = np.unique(outcome.df, return_inverse=True)
        critical = chi2_critical(self.alpha.ravel(), dfs[:, None]) * (1 - TIE)
        return outcome.statistic[..., None] >= critical[which, None]


def as_levels(alpha: Any) -> np.ndarray:
    levels = np.asarray(alpha)
    is_list = levels.dtype.kind == "f" and levels.ndim <= 1 and levels.size
    if not (is_list and np.all((levels > 0) & (levels < 1))):
        raise InputError(
            f"alpha must be one or more levels between 0 and 1, such as 0.05; got {alpha!r}."
        )
    return levels.astype(float)

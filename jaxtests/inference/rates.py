"""The true size and power of the three tests, by simulation."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import equinox as eqx
import numpy as np

from jaxtests.base.model import Model
from jaxtests.base.runtime import Array, Tree, is_tracing, require_float64
from jaxtests.inference import diagnosis
from jaxtests.inference.jobs import InformationKind, Question, Settings, Subject
from jaxtests.inference.null import NullSpec
from jaxtests.inference.references import Alternative
from jaxtests.inference.replicates import Setup, Simulator
from jaxtests.inference.resampling import Bootstrap
from jaxtests.inference.restarts import Starts
from jaxtests.inference.statistics import TESTS
from jaxtests.inference.studies import Counts, Study
from jaxtests.support import plots
from jaxtests.support.errors import InputError, unknown, whole_number
from jaxtests.support.tables import Result, Table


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
    require_float64()
    if is_tracing():
        raise InputError("power cannot run inside jax.jit, vmap or grad; call it outside them.")
    setup = Setup.of(model, n, x, Question(TESTS, null, **asked), options.get("seed", 0))
    alternative = options.get("alternative", "two-sided")
    study = Study.of(setup, truth, reps, alpha, alternative, options.get("calibration"))
    rounds = study.verdicts(range(study.reps), options.get("progress"))
    counts = functools.reduce(Counts.then, map(Counts.of, rounds))
    lr, score, wald = rates_of(counts, study.alpha, study.reps)
    is_size, about = study.satisfies_null(study.simulator.truth), setup.bound.subject
    return Power(
        lr, score, wald, is_size, study.simulator, about, counts.information, counts.reference
    )


def rates_of(counts: Counts, alpha: np.ndarray, reps: int) -> list[Rate]:
    rejections = np.reshape(counts.rejections, (-1, *alpha.shape))
    return [
        Rate(alpha[()], rejections[i], reps, np.array(failures), np.array(first, int), TESTS[i])
        for i, (failures, first) in enumerate(zip(*counts[1:3], strict=True))
    ]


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

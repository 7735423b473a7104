"""The parametric bootstrap: each data set's statistics against those of refits under its null."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtests.base.engine import MOST_REPLICATES, Call, Engine, stream
from jaxtests.base.model import Model
from jaxtests.base.parameters import Parameter
from jaxtests.base.problem import bind_sampler
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.attempts import run_round
from jaxtests.inference.estimation import Job, Lane
from jaxtests.inference.jobs import Settings, footprint
from jaxtests.inference.null import parse_point
from jaxtests.inference.references import Reference
from jaxtests.inference.replicates import Simulator, simulate_at
from jaxtests.inference.statistics import Outcome, run_tests
from jaxtests.support.errors import InputError, ModelError, whole_number

MOST_KEPT = 100_000

# Statistics this close, relatively, are tied.
_TIE = 1e-7


@dataclasses.dataclass(frozen=True)
class Bootstrap:
    """P-values from refitting data sets drawn under the null.

    Args:
        reps: the number of refits. With one less than a round number, such as 999, a test at a
            round level is exact for a pivotal statistic.
        seed: with the number of rows, it determines every draw.
        at: the values to draw at, in place of the null fit's.
        importance: reach tiny p-values by drawing where they are decided, and weighting back. It is
            for one data set and a regular null with 1 df.
    """

    reps: int = 9999
    _: dataclasses.KW_ONLY
    seed: int = 0
    at: Mapping[str, Any] | None = None
    importance: bool = False

    def __post_init__(self) -> None:
        fewest = 1000 if self.importance else 1
        object.__setattr__(self, "reps", whole_number("reps", self.reps, fewest, MOST_REPLICATES))

    @property
    def title(self) -> str:
        return f"a bootstrap of {self.reps:,} {'weighted ' * self.importance}refits"


def chosen_bootstrap(
    calibration: Any, reference: Reference, model: Model, default: int
) -> Bootstrap | None:
    """The user's; or where no formula applies, one with the `default` number of refits."""
    if calibration is not None and not isinstance(calibration, Bootstrap):
        raise InputError(f"calibration must be a jt.Bootstrap(...); got {calibration!r}.")
    if calibration is None and reference.obstacle is not None:
        if model.sample is None:
            raise ModelError(
                f"{reference.obstacle}, so the statistic is not chi-square and its p-value must be "
                "simulated. Pass sample= to jt.Model: a function sample(key, params) for one y."
            )
        return Bootstrap(default)
    return calibration


class Simulated(NamedTuple):
    """What the refits say. After any axis of data sets, the last axis is the tests."""

    #: With the refits that gave no statistic counted as exceeding, and as not.
    pvalue: Array
    lowest: Array
    se: Array
    failed: Array
    #: The statistic's mean under the null, and its standard error.
    mean: Array
    mean_se: Array
    #: For one data set, the first refits' statistics and their weights.
    statistics: Array
    weights: Array


class Refitter(NamedTuple):
    """Draws data sets like the observed ones, and tests them in the same way."""

    job: Job
    simulator: Simulator
    footprint: int
    reference: Reference
    bootstrap: Bootstrap
    #: NaN where the null fit gives the value to draw at.
    chosen: np.ndarray

    @staticmethod
    def of(
        model: Model,
        job: Job,
        row: tuple[Tree, Tree],
        parameters: Mapping[str, Parameter],
        settings: Settings,
        reference: Reference,
        bootstrap: Bootstrap,
        cell: Tree = (),
    ) -> "Refitter":
        space = job.problem.space
        draw, drawn = bind_sampler(model, space, row[1], settings)
        if jax.tree.map(np.shape, drawn) != jax.tree.map(np.shape, row[0]):
            raise ModelError(
                f"sample returns {jax.tree.map(np.shape, drawn)}, but one observation is "
                f"{jax.tree.map(np.shape, row[0])}. It must return the same fields and shapes."
            )
        if job.clusters is not None and job.clusters.codes is not None:
            raise InputError("the bootstrap draws independent rows, so it cannot go with clusters.")
        chosen = np.full(space.layout.size, np.nan)
        if (at := bootstrap.at) is not None:
            declared = space.layout.unflatten(space.start)
            whole = parse_point(declared | dict(at), parameters, space.layout, "at")
            given = {k: np.full(np.shape(v), k in at) for k, v in declared.items()}
            chosen = np.where(space.layout.flatten(given), whole, np.nan)
        # A replicate starts at the truth, unless the start is part of how the statistic is defined.
        starts_afresh = model.start is not None or job.restarts is not None
        starts = np.full((len(job.plan.stages), len(chosen)), np.nan if starts_afresh else 0.0)
        empty = jax.tree.map(lambda like: np.empty(0, like.dtype), row)
        root = stream(bootstrap.seed, -1, job.weights.sum(), cell)
        simulator = Simulator(
            root, space.layout, chosen, draw, None, job.x, job.weights, starts, empty
        )
        return Refitter(job, simulator, footprint(job, row), reference, bootstrap, chosen)

    def truths(self, observed: Outcome) -> np.ndarray:
        return np.where(np.isnan(self.chosen), observed.null_point, self.chosen)

    def refits(
        self, count: int, given: Callable[[np.ndarray], Tree], progress: bool | None
    ) -> Iterator[tuple[np.ndarray, Outcome, Callable[..., Tree]]]:
        """Rounds of refits. `given(indices)` has their keys' numbers, truths and own covariates.

        Each comes with a function that runs another kernel on the same data sets.
        """

        def lanes(call: Call) -> Lane:
            return call.run(simulate_at, self.simulator, given(call.indices))

        with Engine(count, self.footprint, progress) as engine:
            for indices in engine.rounds():

                def again(kernel: Any, shared: Tree, indices: np.ndarray = indices) -> Tree:
                    return engine.map(lambda call: call.run(kernel, shared, lanes(call)), indices)

                yield indices, run_round(engine, run_tests, self.job, lanes, indices), again

    def values(self, outcome: Outcome) -> np.ndarray:
        """The statistics that are compared, and NaN for none."""
        statistic = np.where(outcome.status < FIRST_FAILURE, outcome.statistic, np.nan)
        return self.reference.directed(statistic, outcome.sign)

    def exceeds(self, refits: Outcome, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each refit reaches the observed value, and its own value."""
        # Data that leave nothing to test are no evidence against the null.
        values = np.where(refits.status == Status.NOTHING_TO_TEST, 0.0, self.values(refits))
        return values >= observed * (1 - _TIE * np.sign(observed)) - 1e-10, values

    def calibrate(
        self, observed: Outcome, x: Tree, first: int = 0, progress: bool | None = None
    ) -> Simulated:
        """For a batch of data sets, of which the first has the index `first`."""
        values, truths, reps = self.values(observed), self.truths(observed), self.bootstrap.reps
        if (first + len(values)) * reps > MOST_REPLICATES:
            raise InputError(f"that is over {MOST_REPLICATES:,} refits in all; lower reps.")
        usable = np.flatnonzero(~np.isnan(values).all(1) & np.isfinite(truths).all(1))
        sums, kept = np.zeros((4, *values.shape)), []

        def given(indices: np.ndarray) -> Tree:
            owners = usable[indices // reps]
            own_x = jax.tree.map(lambda column: column[owners], x)
            return (first + owners) * reps + indices % reps, truths[owners], own_x

        for indices, outcome, _ in self.refits(len(usable) * reps, given, progress):
            owners = usable[indices // reps]
            exceeds, drawn = self.exceeds(outcome, values[owners])
            sizes = abs(np.nan_to_num(drawn))
            starts = np.flatnonzero(np.diff(owners, prepend=-1))
            parts = np.array([exceeds, np.isnan(drawn), sizes, sizes**2])
            sums[:, owners[starts]] += np.add.reduceat(parts, starts, axis=1)
            if len(values) == 1 and indices[0] < MOST_KEPT:
                kept.append(drawn[: MOST_KEPT - indices[0]])
        exceeding, failed, total, squares = sums
        has_none = np.isnan(values) | ~np.isin(np.arange(len(values)), usable)[:, None]
        lowest, pvalue = (
            np.where(has_none, np.nan, (1 + count) / (1 + reps))
            for count in (exceeding, exceeding + failed)
        )
        with np.errstate(all="ignore"):
            mean = np.where(has_none, np.nan, total / (reps - failed))
            mean_se = np.sqrt((squares / (reps - failed) - mean**2) / (reps - failed))
        statistics = (
            np.concatenate(kept)[None] if kept else np.zeros((len(values), 0, mean.shape[1]))
        )
        return Simulated(
            pvalue,
            lowest,
            np.sqrt(pvalue * (1 - pvalue) / reps),
            (failed * ~has_none).astype(np.int64),
            mean,
            mean_se,
            statistics,
            np.full_like(statistics, 1 / max(statistics.shape[1], 1)),
        )


def tail_of(simulated: Simulated, at: np.ndarray) -> np.ndarray:
    """One test's simulated chance of reaching each value, from the refits that were kept."""
    order = np.argsort(np.nan_to_num(simulated.statistics, nan=-math.inf))
    beyond = np.append(simulated.weights[order][::-1].cumsum()[::-1], 0.0)
    return beyond[np.searchsorted(np.nan_to_num(simulated.statistics, nan=-math.inf)[order], at)]

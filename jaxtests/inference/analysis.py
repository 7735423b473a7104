"""From a public call's arguments to a kernel's results, for one data set, many, or traced ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base import data
from jaxtests.base.engine import Call, Engine, Kernel, join
from jaxtests.base.model import Builtin, Model
from jaxtests.base.parameters import Parameter
from jaxtests.base.runtime import Tree, is_concrete, is_tracing, require_float64
from jaxtests.inference.attempts import run_round, run_single, run_traced
from jaxtests.inference.estimation import Job, Lane
from jaxtests.inference.jobs import Bound, Question, Subject, footprint, make_job, suit_rule_to
from jaxtests.support.errors import InputError


def covariate_columns(model: Model, x: Any) -> tuple[Tree, list[str] | None]:
    """`x` as arrays. For a linear predictor, named columns become one matrix and its labels."""
    if isinstance(x, data.Labelled):
        return x.values, x.labels
    x = data.as_columns(x, "x")
    if not (isinstance(x, dict) and isinstance(model, Builtin) and model.linear):
        return x, None
    if len({column.shape for column in x.values()}) > 1:
        raise InputError(
            "the columns of x must all have one shape; write an intercept as np.ones(n)."
        )
    return (np if is_concrete(x) else jnp).stack(list(x.values()), axis=-1), list(x)


class Analysis(NamedTuple):
    """A public call's checked arguments, ready to run."""

    job: Job
    #: The data; with `batch`, unpadded and with a leading axis of data sets.
    lane: Lane
    dtypes: tuple[Tree, Tree]
    batch: int | None
    subject: Subject
    parameters: dict[str, Parameter]
    #: Pass the data as simulated ones are passed, so that both run on one compiled kernel.
    alike: bool = False

    @property
    def is_single(self) -> bool:
        """One concrete data set: the only kind of call that raises when it has no answer."""
        return self.batch is None and not self.job.plan.traced

    def run(self, kernel: Kernel, progress: bool | None = None) -> Tree:
        job = self.job
        if job.plan.traced:
            if self.batch is None:
                return run_traced(kernel, job, self.lane)
            return jax.vmap(lambda lane: run_traced(kernel, job, lane))(self._padded(self.lane))
        if self.batch is None:
            return run_single(kernel, job, self.lane)
        return self.run_many(kernel, self.batch, self.fetch, progress)

    def run_many(
        self, kernel: Kernel, count: int, fetch: Callable[[Call], Lane], progress: bool | None
    ) -> Tree:
        with Engine(count, footprint(self.job, self.dtypes), progress) as engine:
            return join([run_round(engine, kernel, self.job, fetch, at) for at in engine.rounds()])

    def first(self) -> tuple[Tree, Tree]:
        """One data set's own y and x."""
        own = self.lane.y, self.lane.x
        return own if self.batch is None else jax.tree.map(lambda a: a[0], own)

    def fetch(self, call: Call) -> Lane:
        lanes = self._padded(call.take(self.lane))
        return jax.device_put(lanes) if self.alike else lanes

    def _padded(self, lanes: Lane) -> Lane:
        y, x = data.pad((lanes.y, lanes.x), len(self.job.weights), axis=1)
        return lanes._replace(y=data.cast(y, self.dtypes[0]), x=data.cast(x, self.dtypes[1]))


def prepare(
    model: Model,
    y: Any,
    x: Any,
    question: Question,
    *,
    batched: bool,
    throw: bool,
    alike: bool = False,
) -> Analysis:
    """With `alike`, one data set becomes a batch of one, padded as simulated ones are."""
    require_float64()
    if y is None:
        raise InputError("y is None; pass the observations.")
    y, (x, columns) = data.as_columns(y, "y"), covariate_columns(model, x)
    axes = 2 if batched else 1
    *batch, nobs = data.common_shape(data.named(y, "y"), axes)
    own_x, shared_x = _split_covariates(x, batch[0], nobs) if batched else (None, x)
    if not batched:
        data.common_shape(data.named(y, "y") + data.named(x, "x"), 1)
    x_row = data.merge(data.one_row(own_x, 2), data.one_row(shared_x))
    bound, row = Bound.of(model, x_row, columns, nobs), (data.one_row(y, axes), x_row)

    if alike and not batched:
        y, batch, batched = jax.tree.map(lambda column: column[None], y), [1], True
    size = data.bucket(nobs) if batched or is_tracing() else data.single_bucket(nobs, (y, x))
    job, dtypes = make_job(model, bound, question, row, size)
    job = suit_rule_to(job, jax.tree.map(lambda column: column[0], y) if batched else y)
    if throw and not batched and not is_tracing():
        data.require_valid(y, x, model.support)
    job = job._replace(x=data.cast(data.pad(shared_x, size), dtypes[1]))

    starts = np.full((len(job.plan.stages), bound.space.layout.size), np.nan)
    seed = np.zeros(2, np.uint32)
    if batched:
        starts, seed = (np.broadcast_to(one, (*batch, *one.shape)) for one in (starts, seed))
    lane = Lane(y if batched else data.cast(data.pad(y, size), dtypes[0]), own_x, starts, seed)
    if not batched and not job.plan.traced and not (question.tests or question.wants_information):
        # Profiles then run on the fit's own compiled kernel.
        lane = lane._replace(pinned=np.full(bound.space.layout.size, np.nan))
    return Analysis(
        job, lane, dtypes, batch[0] if batch else None, bound.subject, bound.parameters, alike
    )


def _split_covariates(x: Tree, batch: int, nobs: int) -> tuple[Tree, Tree]:
    """The covariates that each data set has of its own, and those that all share."""
    for name, column in data.named(x, "x"):
        if column.shape[:2] != (batch, nobs) and column.shape[:1] != (nobs,):
            raise InputError(
                f"{name} has shape {column.shape}. With {batch} data sets of {nobs} rows it must "
                f"start with ({batch}, {nobs}), or with ({nobs},) if they share it."
            )
    if not isinstance(x, dict):
        return (x, None) if x is None or x.shape[:2] == (batch, nobs) else (None, x)
    own = {name: column for name, column in x.items() if column.shape[:2] == (batch, nobs)}
    return own or None, {name: column for name, column in x.items() if name not in own} or None

"""Simulated data sets: a model at a true point, with a fixed design or a covariate sampler."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base import data
from jaxtests.base.engine import Call, replicate_key, run_one, stream
from jaxtests.base.model import Function, Model
from jaxtests.base.problem import at_random, bind_sampler, covariates, key_shape
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Layout
from jaxtests.base.streams import Streams
from jaxtests.base.tracing import trace
from jaxtests.inference.analysis import covariate_columns
from jaxtests.inference.estimation import Job, Lane
from jaxtests.inference.jobs import Bound, Question, Settings, make_job
from jaxtests.inference.null import parse_point
from jaxtests.support.errors import InputError, whole_number

#: One data set of this many rows already takes 800 MB a column.
MOST_ROWS = 10**8

# Each replicate has its own draws for the expected information, so their error averages out.
INFORMATION_DRAWS = 1024
_Y_BLOCK, _X_BLOCK, _INFORMATION_BLOCK = range(3)


class Simulator(NamedTuple):
    """Everything that determines a study's data sets."""

    root: Array
    layout: Layout
    truth: Array
    draw: Function
    draw_x: Function | None
    #: The fixed design, padded.
    x: Tree
    weights: Array
    #: Where each stage's fit starts; NaN for the model's own start from the data.
    starts: Array
    #: Empty arrays with the dtypes that the model wants for y and for drawn covariates.
    dtypes: tuple[Tree, Tree]

    def lanes(self, call: Call) -> Lane:
        return call.run(simulate, self, call.indices)

    def replicate(self, index: int) -> tuple[Tree, Tree]:
        lane, count = run_one(simulate, self, np.int64(index)), int(self.weights.sum())
        return jax.tree.map(lambda a: np.array(a)[:count], (lane.y, data.merge(lane.x, self.x)))


def simulate(simulator: Simulator, index: Array) -> Lane:
    """Each pair of rows has a stream of its own, so no draw depends on the padded size."""
    size, x = len(simulator.weights), None
    shape = 2, -(-size // 2)

    def key_data(block: int) -> Array:
        return jax.random.key_data(replicate_key(simulator.root, index, block))

    def in_pairs(column: Array) -> Array:
        return column.reshape(*shape[::-1], *column.shape[1:]).swapaxes(0, 1)

    def as_rows(drawn: Tree, dtypes: Tree) -> Tree:
        rows = jax.tree.map(lambda a: a.swapaxes(0, 1).reshape(-1, *a.shape[2:])[:size], drawn)
        return _padded(data.cast(rows, dtypes), simulator.weights)

    for_y, for_x = (Streams.of(key_data(b), np.arange(shape[1])) for b in (_Y_BLOCK, _X_BLOCK))
    if (draw_x := simulator.draw_x) is not None:
        x = as_rows(at_random(lambda key, _: draw_x(key), for_x, shape), simulator.dtypes[1])
    given = jax.tree.map(in_pairs, data.pad(data.merge(x, simulator.x), 2 * shape[1]))
    params = simulator.layout.unflatten(simulator.truth)
    y = as_rows(simulator.draw(for_y, params, shape, *covariates(given)), simulator.dtypes[0])
    return Lane(y, x, simulator.starts, key_data(_INFORMATION_BLOCK))


def simulate_at(simulator: Simulator, given: tuple[Array, Array, Tree]) -> Lane:
    """A replicate with its own index, truth and covariates. `starts` is added to the truth."""
    index, truth, x = given
    own = simulator._replace(truth=truth, x=data.merge(x, simulator.x))
    return simulate(own, index)._replace(x=x, starts=simulator.starts + truth)


def _padded(rows: Tree, weights: Array) -> Tree:
    """Make the padding repeat a real row, so that a replicate replays as it ran."""
    return jax.tree.map(
        lambda a: jnp.where(jnp.expand_dims(weights > 0, range(1, a.ndim)), a, a[:1]), rows
    )


class Covariates(NamedTuple):
    """A fixed design or a covariate sampler, the shape of one row, and the model sized to it."""

    design: Tree
    sampler: Function | None
    row: Tree
    bound: Bound
    columns: list[str] | None


def bind_covariates(model: Model, n: int | None, x: Any) -> Covariates:
    design = sampler = columns = None
    if callable(x):

        def draw(key: Array) -> Tree:
            nonlocal columns
            drawn, columns = covariate_columns(model, x(key))
            return drawn

        sampler = trace(draw, key_shape(), role="the covariate sampler")
        row = sampler.program.result
    else:
        design, columns = covariate_columns(model, x)
        row = data.one_row(design)
    if design is not None:
        (rows,) = data.common_shape(data.named(design, "x"), 1)
        data.require_valid(None, design, None)
        if n not in (None, rows):
            raise InputError(f"n is {n} but the design x has {rows} rows; they must agree.")
        n = rows
    bound = Bound.of(model, row, columns, whole_number("n", n, 1, MOST_ROWS))
    return Covariates(design, sampler, row, bound, columns)


class Setup(NamedTuple):
    """All of a study but its truth."""

    model: Model
    bound: Bound
    job: Job
    #: The shapes of one row of y and x.
    row: tuple[Tree, Tree]
    seed: int
    settings: Settings
    #: The parameters of the model that the data come from, and its sampler, without a truth.
    source: Bound
    blank: Simulator

    @staticmethod
    def of(
        model: Model,
        n: int | None,
        x: Any,
        question: Question,
        seed: int,
        generator: Model | None = None,
        size: int | None = None,
    ) -> "Setup":
        """The data come from `generator`, if not from `model`, and are padded to `size` rows."""
        design, draw_x, x_row, bound, columns = bind_covariates(model, n, x)
        count, source, settings = bound.subject.nobs, bound, question.settings
        size = size or data.bucket(count)
        if generator is not None:
            source = Bound.of(generator, x_row, columns, count)
            if model.takes_settings != generator.takes_settings:
                question = question._replace(settings=_for_sampler_of(model, settings))
        wanted = _for_sampler_of(generator, settings) if model.takes_settings else settings
        draw, y_row = bind_sampler(generator or model, source.space, x_row, wanted)
        job, row = make_job(model, bound, question, (y_row, x_row), size)
        job = job._replace(
            x=data.cast(data.pad(design, size), row[1]), draws=np.int64(INFORMATION_DRAWS)
        )
        # Without a start from the data, the truth is the best start there is, in any units.
        own_start = model.start is not None or job.restarts is not None or generator is not None
        starts = np.full(
            (len(job.plan.stages), bound.space.layout.size), np.nan if own_start else 0
        )
        empty = jax.tree.map(lambda like: np.empty(0, like.dtype), row)
        blank = Simulator(
            None, source.space.layout, None, draw, draw_x, job.x, job.weights, starts, empty
        )
        return Setup(model, bound, job, row, seed, settings, source, blank)

    @property
    def model_settings(self) -> Settings:
        return _for_sampler_of(self.model, self.settings)

    def simulator(self, truth: Mapping[str, Any]) -> Simulator:
        blank = self.blank
        theta = parse_point(truth, self.source.parameters, blank.layout, "truth")
        root = stream(self.seed, self.bound.subject.nobs, theta, self.settings)
        starts = blank.starts + theta if self.source is self.bound else blank.starts
        return blank._replace(root=root, truth=theta, starts=starts)


def _for_sampler_of(model: Model | None, settings: Settings) -> Settings:
    return settings if model is None or model.takes_settings else None

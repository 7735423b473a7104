"""Simulated data sets: a model at a true point, with a fixed design or a covariate sampler."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base import data
from jaxtests.base.engine import Call, replicate_key, run_one, stream
from jaxtests.base.model import Function, Model
from jaxtests.base.problem import bind_sampler, covariates, key_shape
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Layout
from jaxtests.base.tracing import trace
from jaxtests.inference.analysis import covariate_columns
from jaxtests.inference.estimation import Job, Lane
from jaxtests.inference.jobs import Bound, Question, Subject, make_job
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
    size, x = len(simulator.weights), None
    if simulator.draw_x is not None:
        keys = jax.random.split(replicate_key(simulator.root, index, _X_BLOCK), size)
        x = _padded(
            data.cast(jax.vmap(simulator.draw_x)(keys), simulator.dtypes[1]), simulator.weights
        )
    params, key = (
        simulator.layout.unflatten(simulator.truth),
        replicate_key(simulator.root, index, _Y_BLOCK),
    )
    y = simulator.draw(key, params, (size,), *covariates(data.merge(x, simulator.x)))
    seed = jax.random.key_data(replicate_key(simulator.root, index, _INFORMATION_BLOCK))
    return Lane(
        _padded(data.cast(y, simulator.dtypes[0]), simulator.weights), x, simulator.starts, seed
    )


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
    return Covariates(
        design, sampler, row, Bound.of(model, row, columns, whole_number("n", n, 1, MOST_ROWS))
    )


def plan_study(
    model: Model, truth: Mapping[str, Any], n: int | None, x: Any, question: Question, seed: int
) -> tuple[Simulator, Job, Subject, tuple[Tree, Tree]]:
    """Check a study's arguments. Also returns the shapes of one row of y and x."""
    design, draw_x, x_row, bound = bind_covariates(model, n, x)
    count, size = bound.subject.nobs, data.bucket(bound.subject.nobs)
    layout = bound.space.layout
    theta = parse_point(truth, bound.parameters, layout, "truth")
    draw, y_row = bind_sampler(model, bound.space, x_row, question.settings)
    root = stream(seed, count, theta, question.settings)
    job, dtypes = make_job(model, bound, question, (y_row, x_row), size)
    job = job._replace(
        x=data.cast(data.pad(design, size), dtypes[1]), draws=np.int64(INFORMATION_DRAWS)
    )
    # Without a start from the data, the truth is the best start there is, in any units.
    own_start = model.start is not None or job.restarts is not None
    starts = np.tile(np.full_like(theta, np.nan) if own_start else theta, (len(job.plan.stages), 1))
    empty = jax.tree.map(lambda like: np.empty(0, like.dtype), dtypes)
    return (
        Simulator(root, layout, theta, draw, draw_x, job.x, job.weights, starts, empty),
        job,
        bound.subject,
        dtypes,
    )

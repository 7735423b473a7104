"""Log-likelihoods of a model's data sets at several points, for simulated or given data."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base import data
from jaxtests.base.engine import Call, Engine
from jaxtests.base.model import Model
from jaxtests.base.parameters import Parameter
from jaxtests.base.problem import Problem, covariates, parameters_for
from jaxtests.base.runtime import Array, Tree, require_float64
from jaxtests.inference.analysis import covariate_columns
from jaxtests.inference.jobs import Question, Settings
from jaxtests.inference.replicates import Setup, Simulator, bind_covariates, simulate
from jaxtests.optimal.points import Point, require_model
from jaxtests.support.errors import InputError, ModelError

# Data sets are handed to a user's function in batches of about this many numbers.
_BATCH_NUMBERS = 2**22


class Scorer(NamedTuple):
    """What a data set's log-likelihoods depend on, besides its own rows."""

    problem: Problem
    #: One flat parameter vector a row.
    thetas: Array
    weights: Array
    x: Tree


def given_logliks(scorer: Scorer, rows: tuple[Tree, Tree]) -> Array:
    problem, row_data = scorer.problem, (rows[0], data.merge(rows[1], scorer.x))

    def loglik(theta: Array) -> Array:
        by_row = jax.vmap(problem.density, (None, 0))(problem.params(theta), row_data)
        # Padding repeats a real row, and its weight of 0 would turn -inf into NaN.
        return jnp.where(scorer.weights > 0, by_row, 0.0) @ scorer.weights

    return jax.vmap(loglik)(scorer.thetas)


def drawn_logliks(shared: tuple[Simulator, Scorer], index: Array) -> Array:
    lane = simulate(shared[0], index)
    return given_logliks(shared[1], (lane.y, lane.x))


class Experiment(NamedTuple):
    """A model, and how its data are collected."""

    model: Model
    n: int | None
    x: Any
    settings: Settings
    seed: int
    progress: bool | None

    def parameters(self) -> dict[str, Parameter]:
        require_model(self.model)
        require_float64()
        if self.x is None:
            # An exact test takes an n that is too large to simulate.
            return parameters_for(self.model, None, None)
        return bind_covariates(self.model, self.n, self.x).bound.parameters

    def at(self, truth: Point, points: Sequence[Point] = ()) -> "Source":
        """Data sets drawn at `truth`, the same ones that `jt.power` draws, scored at `points`."""
        setup = Setup.of(self.model, self.n, self.x, Question(settings=self.settings), self.seed)
        simulator, job, subject = setup.simulator(truth), setup.job, setup.bound.subject
        thetas = np.array([subject.layout.flatten(point) for point in points])
        scorer = Scorer(job.problem, thetas, job.weights, job.x)
        return Source(self, simulator, scorer, setup.row, subject.nobs)


class Source(NamedTuple):
    """An experiment at one true point."""

    experiment: Experiment
    simulator: Simulator
    scorer: Scorer
    row: tuple[Tree, Tree]
    n: int

    def logliks(self, reps: int) -> Iterator[np.ndarray]:
        """Rounds of replicates: a row for each, with its log-likelihood at every point."""

        def work(call: Call) -> Array:
            return call.run(drawn_logliks, (self.simulator, self.scorer), call.indices)

        own = np.all(self.scorer.thetas == self.simulator.truth, axis=1)
        with self._engine(reps) as engine:
            for indices in engine.rounds():
                values = engine.map(work, indices)
                is_sound = (values < np.inf).all(1) & (values[:, own] > -np.inf).all(1)
                if not is_sound.all():
                    truth = self.simulator.layout.unflatten(self.simulator.truth)
                    raise ModelError(
                        f"data drawn at {jax.tree.map(lambda a: a.tolist(), truth)} have the "
                        f"log-likelihoods {values[~is_sound][0]}. Check that sample and logpdf "
                        "agree, and that logpdf gives -inf, never NaN, outside its support."
                    )
                yield values

    def batches(self, reps: int) -> Iterator[tuple[int, tuple[Tree, ...]]]:
        """The same data sets on the host: how many, and the arguments `(y,)` or `(y, x)`."""
        count = max(_BATCH_NUMBERS // (self.n * data.numbers_per_row(self.row, 0)), 1)
        design = jax.tree.map(lambda column: column[: self.n], self.scorer.x)
        with self._engine(reps) as engine:
            for first in range(0, reps, count):
                lanes = engine.map(self.simulator.lanes, np.arange(first, min(first + count, reps)))
                y, x = jax.tree.map(lambda column: column[:, : self.n], (lanes.y, lanes.x))
                yield len(lanes.seed), (y, *covariates(data.merge(x, design)))

    def score(self, y: Any, x: Any) -> np.ndarray:
        """The log-likelihoods of one given data set, or of a batch."""
        rows = data.as_columns(y, "y"), self._own_covariates(x)
        row = self.row[0], self.row[1] if callable(self.experiment.x) else None
        wanted = jax.tree.map(lambda leaf: (self.n, *leaf.shape), row)
        is_single = jax.tree.map(np.shape, rows) == wanted
        given = rows
        if is_single:
            rows = jax.tree.map(lambda column: column[None], rows)
        counts = {np.shape(column)[:1] for column in jax.tree.leaves(rows)}
        if jax.tree.map(lambda column: column.shape[1:], rows) != wanted or len(counts) > 1:
            raise InputError(
                f"the test needs (y, x) of shapes {wanted}, with or without a leading axis of data "
                f"sets; got {jax.tree.map(np.shape, given)}."
            )
        data.require_valid(*given, self.experiment.model.support)

        def work(call: Call) -> Array:
            padded = data.pad(call.take(rows), len(self.scorer.weights), axis=1)
            return call.run(given_logliks, self.scorer, tuple(map(data.cast, padded, row)))

        (count, _) = data.common_shape(data.named(rows[0], "y"), 2)
        with self._engine(count) as engine:
            values = engine.map(work, np.arange(count))
        return values[0] if is_single else values

    def _own_covariates(self, x: Any) -> Tree:
        x, _ = covariate_columns(self.experiment.model, x)
        if x is None or self.scorer.x is None:
            return x
        design = jax.tree.map(lambda column: column[: self.n], self.scorer.x)
        pairs = zip(jax.tree.leaves(x), jax.tree.leaves(design), strict=False)
        if not all(np.array_equal(*pair) for pair in pairs):
            raise InputError("the test holds only for the design x that it was made with.")
        return None

    def _engine(self, count: int) -> Engine:
        width = data.numbers_per_row(self.row, 0) + len(self.scorer.thetas)
        return Engine(count, len(self.scorer.weights) * width, self.experiment.progress)


def per_data_set(name: str, returned: Any, count: int) -> np.ndarray:
    """What a user's function returned for a batch of `count` data sets, as floats."""
    values = np.asarray(returned)
    if values.shape != (count,) or values.dtype.kind not in "fiub":
        raise InputError(
            f"{name} gets {count:,} data sets at once, one a row, and must return a number for "
            f"each, as y.mean(axis=1) does; it returned {values.dtype} of shape {values.shape}."
        )
    return values.astype(np.float64)

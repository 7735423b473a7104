"""A model at some points, with observations to try it on and its derivatives there."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from jaxtests.base import data
from jaxtests.base.engine import on_each, replicate_key, run_one, stream
from jaxtests.base.model import Function, Model
from jaxtests.base.problem import Problem, bind, bind_sampler, covariates
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Params
from jaxtests.inference.analysis import covariate_columns
from jaxtests.inference.null import parse_point
from jaxtests.inference.replicates import bind_covariates
from jaxtests.support.errors import InputError

#: Observations drawn at a time.
DRAWS = 2**15

_TRIAL_VALUES = np.array([1, 2, 0, 3, 7, 0.3, 0.85, 1.7, 4.2, -0.6, -2.3, 21.0])
_SAMPLED_ROWS = 512


class Derivatives(NamedTuple):
    """For each row: the log-density, its gradient and its Hessian."""

    value: Array
    score: Array
    hessian: Array


def _derivatives(problem: Problem, theta: Array, y: Tree, x: Tree) -> Derivatives:
    def value(at: Array) -> Array:
        return problem.density(problem.params(at), (y, x))

    return Derivatives(value(theta), jax.jacfwd(value)(theta), jax.hessian(value)(theta))


def _drawn(draw: Function, given: tuple[Array, Params, Tree]) -> Tree:
    root, params, x = given
    return draw(replicate_key(root, 0, 0), params, (DRAWS,), *covariates(x))


class Probe:
    def __init__(
        self, model: Model, y: Any, x: Any, at: Any, count: int, settings: Tree, seed: int
    ) -> None:
        self.model, self.seed, self.y = model, seed, data.as_columns(y, "y")
        _, sampler, x_row, bound, _ = bind_covariates(
            model, _SAMPLED_ROWS if x is None or callable(x) else None, x
        )
        self.x = None if callable(x) else covariate_columns(model, x)[0]
        if sampler is not None:
            keys = jax.random.split(replicate_key(stream(seed), 0, 1), _SAMPLED_ROWS)
            self.x = jax.tree.map(np.asarray, jax.vmap(sampler)(keys))
        self.space, self.names, self.draw = bound.space, bound.subject.entries, None
        y_row: Tree = jax.ShapeDtypeStruct((), np.float64)
        if model.sample is not None:
            self.draw, y_row = bind_sampler(model, self.space, x_row, settings)
        if self.y is not None:
            data.common_shape(data.named(self.y, "y") + data.named(self.x, "x"), 1)
            data.require_valid(self.y, self.x, model.support)
            y_row = data.one_row(self.y)
        self.problem, self.dtypes = bind(model, self.space, (y_row, x_row), _SAMPLED_ROWS)
        self.is_scalar = not isinstance(y_row, dict) and not y_row.shape
        if at is None:
            amounts = np.random.default_rng(stream(seed)).uniform(-1, 1, (count, len(self.names)))
            amounts = amounts if self.x is None else amounts * self._shrinkage()
            # Where the start is 0 or 1, many wrong formulas are right, so no point is the start.
            self.points = [np.asarray(self.space.scattered(each)) for each in amounts]
        elif isinstance(at, Mapping) or (isinstance(at, Sequence) and at):
            given = [at] if isinstance(at, Mapping) else at
            self.points = [parse_point(p, bound.parameters, self.space.layout, "at") for p in given]
        else:
            raise InputError("at must be a dict of parameter values, or a list of them.")

    def _shrinkage(self) -> np.ndarray:
        """A coefficient of a large covariate must move little, or the mean would overflow."""
        start = np.asarray(self.space.confine(self.space.start))
        y, rows = self.observations(start, _SAMPLED_ROWS)
        if not len(rows):
            return np.ones(len(start))
        bend = abs(self.derivatives(start, y, rows).hessian.diagonal(axis1=1, axis2=2)).mean(0)
        move = abs(np.asarray(self.space.scattered(np.ones(len(start)))) - start)
        return 1 / np.maximum(np.nan_to_num(2 * move * np.sqrt(bend), posinf=0), 1)

    def params(self, theta: Array) -> Params:
        return self.space.layout.unflatten(theta)

    def describe(self, theta: Array) -> str:
        pairs = [f"{name} = {value:.4g}" for name, value in zip(self.names, theta, strict=True)]
        return ", ".join(pairs[:6]) + ", ..." * (len(pairs) > 6)

    def covariates(self, rows: Array) -> Tree:
        """Those of these rows, going round again past the last."""
        return jax.tree.map(lambda column: column[rows % len(column)], self.x)

    def sample(self, theta: Array, rows: Array) -> Tree:
        """`DRAWS` observations, at the covariates of `rows`."""
        x = data.cast(self.covariates(rows + np.zeros(DRAWS, int)), self.dtypes[1])
        given = stream(self.seed, theta, rows), self.params(theta), x
        return jax.tree.map(np.asarray, run_one(_drawn, self.draw, given, work=DRAWS))

    def derivatives(self, theta: Array, y: Tree, rows: Array) -> Derivatives:
        x = self.covariates(rows + np.zeros(len(jax.tree.leaves(y)[0]), int))
        function = Partial(_derivatives, self.problem, theta)
        return Derivatives(*on_each(function, *map(data.cast, (y, x), self.dtypes)))

    def observations(self, theta: Array, count: int) -> tuple[Tree, Array]:
        """Some `y` that are possible at `theta`, and the rows whose covariates they go with."""
        if self.y is not None:
            rows = np.arange(len(jax.tree.leaves(self.y)[0]))[:DRAWS]
            y = jax.tree.map(lambda column: column[rows], self.y)
        elif self.draw is not None:
            y = self.sample(theta, rows := np.arange(DRAWS))
        else:
            support = self.model.support
            y = _TRIAL_VALUES if support is None else _TRIAL_VALUES[support.contains(_TRIAL_VALUES)]
            rows = np.arange(len(y))
        y, rows = jax.tree.map(lambda a: a[: max(count, 1024)], (y, rows))
        kept = np.flatnonzero(np.isfinite(self.derivatives(theta, y, rows).value))[:count]
        return jax.tree.map(lambda a: a[kept], (y, rows))

    @functools.cached_property
    def free(self) -> tuple[np.ndarray, list[str]]:
        """The directions that parameters can move in, and their names. A simplex has one fewer."""
        size = len(self.names)
        chart = self.space.chart(self.points[0], np.zeros(size, bool))._replace(scale=None)
        kept = np.flatnonzero(~np.asarray(chart.dependent))
        return np.asarray(chart.push(np.eye(size)))[kept], [self.names[j] for j in kept]

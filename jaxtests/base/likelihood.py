"""The log-likelihood of one data set, with its gradient and observed information by autodiff."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.data import Rows, one_row
from jaxtests.base.linalg import gram, symmetric
from jaxtests.base.problem import Problem, param_shapes
from jaxtests.base.runtime import Array, Tree, on_cpu
from jaxtests.base.staging import stage

# Up to this many parameters, each derivative is its own forward pass with no multiplying by zero.
_MOST_SEPARATE = 4
# Up to this many columns, X'WX is fastest from stored products of the columns.
_MOST_PRODUCTS = 8
# Hessian columns computed at once, which bounds memory when there are thousands.
_HESSIAN_COLUMNS = 64
MOST_FORWARD = 8


class Point(NamedTuple):
    """The log-likelihood at `theta`, its gradient, and minus its Hessian."""

    theta: Array
    value: Array
    gradient: Array
    information: Array


def likelihood_of(problem: Problem, rows: Rows) -> "Likelihood":
    return (LinearLikelihood if problem.traits.linear else Likelihood)(problem, rows)


def row_summer(tree: Tree, size: int) -> Callable[[Callable[[Tree], Tree]], Tree]:
    """Return a function that sums `term(block)` over blocks of rows small enough for the cache."""
    most = 2048 if on_cpu() else 2**20
    count = next(k for k in itertools.count(-(-size // most)) if size % k == 0)
    if count == 1:
        return lambda term: term(tree)
    blocks = jax.tree.map(lambda a: a.reshape(count, size // count, *a.shape[1:]), tree)

    def total(term: Callable[[Tree], Tree]) -> Tree:
        term = jax.jit(term)
        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, one_row(blocks)))
        return lax.scan(
            lambda s, block: (jax.tree.map(jnp.add, s, term(block)), None), zero, blocks
        )[0]

    return total


def row_scorer(
    problem: Problem, rows: Rows, point: Point, needed: Array
) -> Callable[[Tree, Tree], tuple[Array, Array]]:
    """A function from one row's `y` and `x` to its log-density and its score."""
    staged = stage(problem.density, param_shapes(problem.space), one_row((rows.y, rows.x)))

    def scored(y: Tree, x: Tree) -> tuple[Array, Array]:
        prepared = staged.prepare((y, x))

        def density(theta: Array) -> tuple[Array, Array]:
            return (staged.finish(problem.params(theta), prepared),) * 2

        derivative = jax.jacfwd if len(point.theta) <= MOST_FORWARD else jax.grad
        score, value = derivative(density, has_aux=True)(point.theta)
        return value, jnp.where(needed, score, 0.0)

    return scored


class Likelihood:
    """Any model's log-likelihood. Build it inside a kernel, outside the solver's loop."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        self.problem, self.rows = problem, rows
        data = rows.y, rows.x
        self._staged = stage(problem.density, param_shapes(problem.space), one_row(data))
        prepared = jax.vmap(self._staged.prepare)(data)
        self._all: Tree = prepared, rows.weights
        self._sum = row_summer(self._all, len(rows.weights))

    def by_row(self, theta: Array) -> Array:
        return self._row_values(theta, self._all)

    def value(self, theta: Array) -> Array:
        return self._sum(lambda block: self._block_value(theta, block))

    def value_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        if len(theta) <= _MOST_SEPARATE:
            return self.at(theta)[1:3]
        return self._sum(lambda block: jax.value_and_grad(self._block_value)(theta, block))

    def at(self, theta: Array) -> Point:
        derivatives = self._separately if len(theta) <= _MOST_SEPARATE else self._together
        value, gradient, hessian = self._sum(lambda block: derivatives(theta, block))
        return Point(theta, value, gradient, -hessian)

    def _row_values(self, theta: Array | list[Array], block: Tree) -> Array:
        prepared, weights = block
        finish = functools.partial(self._staged.finish, self.problem.params(theta))
        return jax.vmap(finish, axis_size=len(weights))(prepared)

    def _block_value(self, theta: Array, block: Tree) -> Array:
        # A product with the weights is also XLA's fastest sum on CPU.
        return self._row_values(theta, block) @ block[1]

    def _separately(self, theta: Array, block: Tree) -> tuple[Array, Array, Array]:
        def along(
            function: Callable[[list[Array]], Array], j: int
        ) -> Callable[[list[Array]], Array]:
            return lambda at: slope(lambda t: function([*at[:j], t, *at[j + 1 :]]), at[j])

        values: Callable[[list[Array]], Array] = functools.partial(self._row_values, block=block)
        first = [along(values, j) for j in range(len(theta))]
        second = [along(first[j], k) for j in range(len(theta)) for k in range(j + 1)]
        entries = list(theta)
        sums = jnp.stack([term(entries) @ block[1] for term in (values, *first, *second)])
        return sums[0], sums[1 : len(theta) + 1], symmetric(sums[len(theta) + 1 :], len(theta))

    def _together(self, theta: Array, block: Tree) -> tuple[Array, Array, Array]:
        both = jax.value_and_grad(functools.partial(self._block_value, block=block))
        (value, gradient), linear = jax.linearize(both, theta)
        hessian = lax.map(
            lambda unit: linear(unit)[1], jnp.eye(len(theta)), batch_size=_HESSIAN_COLUMNS
        )
        return value, gradient, (hessian + hessian.T) / 2


class LinearLikelihood(Likelihood):
    """A model with a linear predictor: autodiff on that scalar, and the information as X'WX."""

    def __init__(self, problem: Problem, rows: Rows) -> None:
        self.problem, self.rows = problem, rows

        def density(predictor: Array, y: Array) -> Array:
            return problem.logpdf({problem.traits.linear: predictor[None]}, y, np.ones(1))

        self._staged = stage(density, np.zeros(()), one_row(rows.y))
        prepared = jax.vmap(self._staged.prepare)(rows.y)
        size, width = rows.x.shape
        self._all = prepared, rows.weights, rows.x
        self._sum = row_summer(self._all, size)
        self._columns = self._products = None
        if width <= _MOST_PRODUCTS and size <= 2048:
            # The branch is always taken. It makes XLA store the transpose instead of fusing it
            # into the products, where its strided reads would not vectorise.
            columns = lax.cond(
                rows.weights[0] > 0, lambda: rows.x.T, lambda: jnp.zeros((width, size))
            )
            self._columns = columns
            self._products = jnp.concatenate([columns[: j + 1] * columns[j] for j in range(width)])

    def at(self, theta: Array) -> Point:
        def derivatives(block: Tree) -> tuple[Array, Array, Array]:
            prepared, weights, x = block
            columns = x.T if self._columns is None else self._columns
            predictor = theta @ columns
            values = functools.partial(self._by_predictor, prepared=prepared)
            first, second = jax.jvp(
                functools.partial(slope, values), (predictor,), (jnp.ones_like(predictor),)
            )
            if self._products is None:
                information = gram(columns, -second * weights)
            else:
                information = symmetric(self._products @ (-second * weights), len(theta))
            return values(predictor) @ weights, columns @ (first * weights), information

        return Point(theta, *self._sum(derivatives))

    def _by_predictor(self, predictor: Array, prepared: Tree) -> Array:
        return jax.vmap(self._staged.finish)(predictor, prepared)

    def _row_values(self, theta: Array | list[Array], block: Tree) -> Array:
        prepared, _, x = block
        return self._by_predictor(
            theta @ (x.T if self._columns is None else self._columns), prepared
        )


def slope(function: Callable[[Array], Array], at: Array) -> Array:
    """The derivative of a function of one scalar, or of one applied entry by entry."""
    return jax.jvp(function, (at,), (jnp.ones_like(at),))[1]

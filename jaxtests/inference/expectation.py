"""The information matrix of one data set, by each of the methods that a kernel can use."""

import enum
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.data import Rows
from jaxtests.base.likelihood import Point, likelihood_of, row_scorer, row_summer
from jaxtests.base.linalg import diagonal, gram
from jaxtests.base.problem import Problem, covariates
from jaxtests.base.runtime import Array, Tree, forward_differentiable, only_if
from jaxtests.inference import quadrature
from jaxtests.inference.estimation import Job, Plan

_DRAW_BLOCK = 1024


class Method(enum.IntEnum):
    """Where an information matrix came from."""

    EXACT = 0
    SUMMATION = 1
    QUADRATURE = 2
    DRAWS = 3
    OBSERVED = 4
    OUTER_PRODUCT = 5

    def __str__(self) -> str:
        name = self.name.lower()
        return f"expected ({name})" if self <= Method.DRAWS else name


class Request(NamedTuple):
    """The information of `rows` at `point`, of which only the `needed` entries must be right."""

    problem: Problem
    rows: Rows
    point: Point
    needed: Array
    seed: Array
    draws: Array


def working_rows(job: Job, x: Tree) -> int:
    """How many rows the hot kernel evaluates at once: the data's, or its first method's."""
    size = len(job.weights)
    copies = 1 if x is None else size
    for_information: dict[int, int] = {
        Method.SUMMATION: 16 * copies,
        Method.QUADRATURE: 64 * copies,
        Method.DRAWS: _DRAW_BLOCK,
    }
    return max([size, *(for_information.get(method, 0) for method in job.plan.information[:1])])


def information_by(plan: Plan, request: Request) -> tuple[Array, Array]:
    """The matrix from the plan's first method that works, and that method; -1 if none does."""

    def first_working(request: Request) -> tuple[Array, Array]:
        def attempt(method: int) -> tuple[Array, Array]:
            matrix, worked = _METHODS[Method(method)](request)
            return matrix, jnp.where(worked, np.int64(method), -1)

        result = attempt(plan.information[0])
        for method in plan.information[1:]:
            result = only_if(result[1] < 0, functools.partial(attempt, method), result)
        return result

    adaptive = Method.SUMMATION <= plan.information[0] <= Method.DRAWS
    return (
        forward_differentiable(first_working)(request)
        if plan.traced and adaptive
        else first_working(request)
    )


def _exact(request: Request) -> tuple[Array, bool]:
    problem, rows, point = request[:3]
    if problem.traits.canonical:
        return point.information, True
    hook, params = problem.information, problem.params(point.theta)
    assert hook is not None
    if rows.x is None:
        matrix = hook(params) * rows.weights.sum()
    else:
        total = row_summer((rows.x, rows.weights), len(rows.weights))
        matrix = total(
            lambda block: jnp.tensordot(block[1], jax.vmap(hook, (None, 0))(params, block[0]), 1)
        )
    return matrix if problem.basis is None else problem.basis.T @ matrix @ problem.basis, True


def _outer_product(request: Request) -> tuple[Array, bool]:
    rows, scored = request.rows, jax.vmap(row_scorer(*request[:4]))

    def products(block: Rows) -> Array:
        return gram(scored(block.y, block.x)[1].T, block.weights)

    return row_summer(rows, len(rows.weights))(products), True


def _over_y(rule: quadrature.Rule) -> Callable[[Request], tuple[Array, Array]]:
    def information(request: Request) -> tuple[Array, Array]:
        rows, scored = request.rows, row_scorer(*request[:4])
        (y,), structure = jax.tree.flatten(rows.y)

        def at(value: Array, x: Tree) -> tuple[Array, Array]:
            return scored(jax.tree.unflatten(structure, [value.astype(y.dtype)]), x)

        size = len(request.needed)
        flat = rows._replace(y=lax.stop_gradient(y.astype(float)))
        mean, variance, totals_one = quadrature.score_moments(
            rule, at, flat, request.problem.support, size
        )
        return variance, totals_one & _is_centred(
            request, mean, variance, 1e-11 * rows.weights.sum()
        )

    return information


def _is_centred(request: Request, score: Array, variance: Array, most: Array) -> Array:
    """Whether each squared z of the score is at most `most`, in the possible directions."""
    needed = request.needed
    chart = request.problem.space.chart(request.point.theta, ~needed)
    variances = diagonal(chart.pull_matrix(jnp.where(needed[:, None] & needed, variance, 0.0)))
    return jnp.all(~needed | (chart.pull(jnp.where(needed, score, 0.0)) ** 2 <= most * variances))


def _from_draws(request: Request) -> tuple[Array, Array]:
    """The mean observed information of simulated rows, which varies less than their scores do."""
    problem, rows, point = request[:3]
    draw, params = problem.draw, problem.params(point.theta)
    assert draw is not None
    count = rows.weights.sum().astype(int)
    copies = -(-request.draws // count)
    wanted = request.draws if rows.x is None else copies * count
    key = jax.random.wrap_key_data(request.seed, impl="threefry2x32")

    def add_block(block: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        index = block * _DRAW_BLOCK + np.arange(_DRAW_BLOCK)
        x = jax.tree.map(lambda column: column[index % count], rows.x)
        y = draw(jax.random.fold_in(key, block), params, (_DRAW_BLOCK,), *covariates(x))
        y = jax.tree.map(lambda drawn, like: drawn.astype(like.dtype), y, rows.y)
        drawn = likelihood_of(problem, Rows(y, x, (index < wanted).astype(float))).at(point.theta)
        return sums[0] + drawn.gradient, sums[1] + drawn.information

    zeros = jnp.zeros_like(point.gradient), jnp.zeros_like(point.information)
    score, information = lax.fori_loop(0, -(-wanted // _DRAW_BLOCK), add_block, zeros)
    # A mean score seven standard errors from zero: `sample` does not draw from `logpdf`.
    return information * (count / wanted), _is_centred(request, score, information, 7**2)


_METHODS: dict[Method, Callable[[Request], tuple[Array, Array]]] = {
    Method.EXACT: _exact,
    Method.SUMMATION: _over_y(quadrature.SUMMATION),
    Method.QUADRATURE: _over_y(quadrature.INTEGRATION),
    Method.DRAWS: _from_draws,
    Method.OBSERVED: lambda request: (request.point.information, True),
    Method.OUTER_PRODUCT: _outer_product,
}

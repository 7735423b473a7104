"""Nulls given as a function of the parameters that is zero, and the maximum under one.

As many entries as there are equations become pivots, solved for from the others. The solver holds
them fixed, and climbs the likelihood along the surface.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.engine import run_one
from jaxtests.base.likelihood import Likelihood, Point
from jaxtests.base.linalg import diagonal
from jaxtests.base.newton import Solution, Stopping, maximise
from jaxtests.base.problem import param_shapes
from jaxtests.base.runtime import Array, any_lane, is_tracing
from jaxtests.base.space import Layout, Space
from jaxtests.base.tracing import Traced, trace
from jaxtests.support.errors import InputError

MOST_EQUATIONS = 64

_PROJECTION_STEPS = 80
# In standard errors: where a projection stops, and how far off a fitted null may be.
_ON_SURFACE, _NEAR_SURFACE = 1e-12, 1e-6
_FLATTEST = 1e-5


class Restriction(NamedTuple):
    layout: Layout
    function: Traced
    #: The equations that the others follow from. Their number is the df.
    rows: Array
    #: What each equation equals.
    target: Array

    def residuals(self, theta: Array) -> Array:
        return self.function(self.layout.unflatten(theta)) - self.target

    def equations(self, theta: Array) -> Array:
        return self.residuals(theta)[self.rows]


def with_jacobian(restriction: Restriction, theta: Array) -> tuple[Array, Array]:
    return restriction.equations(theta), jax.jacfwd(restriction.equations)(theta)


def parse_restriction(null: Callable[..., Any], space: Space) -> Restriction:
    from scipy import linalg

    if is_tracing():
        raise InputError("a null given as a function cannot be used inside jax.jit, vmap or grad.")

    def flat(params: Any) -> Array:
        parts = [jnp.ravel(jnp.asarray(part, float)) for part in jax.tree.leaves(null(params))]
        return jnp.concatenate(parts)

    function = trace(flat, param_shapes(space), role="the null")
    count = function.program.result.size
    restriction = Restriction(space.layout, function, np.arange(count), np.zeros(count))
    slopes = np.nan_to_num(run_one(_generic_slopes, restriction, space), posinf=0, neginf=0)
    for axis in (0, 1):
        slopes = slopes / np.maximum(abs(slopes).max(axis, keepdims=True), 1e-300)
    triangle, order = linalg.qr(slopes.T, mode="r", pivoting=True)
    rank = int(np.count_nonzero(abs(triangle.diagonal()) > 1e-9))
    if rank == 0:
        raise InputError(
            "the null does not change with the parameters. Return a difference that is 0 under the "
            "null, such as p['a'] - p['b'], and not a comparison."
        )
    if rank > MOST_EQUATIONS:
        raise InputError(
            f"the null has {rank} independent equations, and the limit is {MOST_EQUATIONS}. "
            "Write the model so that the null fixes parameters by name."
        )
    return restriction._replace(rows=np.sort(order[:rank]).astype(np.int64))


def _generic_slopes(restriction: Restriction, space: Space) -> Array:
    theta = space.scattered(np.cos(2.4 * np.arange(space.layout.size) + 1))
    chart = space.chart(theta, np.zeros(len(theta), bool))
    return chart.pull(jax.jacfwd(restriction.equations)(theta))


class Surface(NamedTuple):
    """The points that satisfy a null. `unit` is about each equation's standard error."""

    space: Space
    equations: Callable[[Array], Array]
    pivots: Array
    fixed: Array
    unit: Array

    def _directions(self, theta: Array) -> tuple[Array, Array, Array]:
        """How each pivot moves the parameters, the equations' slopes, and those along the moves."""
        moves = self.space.chart(theta, self.fixed).push(jax.nn.one_hot(self.pivots, len(theta)))
        slopes = jax.jacfwd(self.equations)(theta) / self.unit[:, None]
        return moves, slopes, slopes @ moves.T

    def project(self, theta: Array) -> Array:
        """Newton's method in the pivots. It gives NaN if it does not arrive."""

        def distance(theta: Array) -> Array:
            return abs(self.equations(theta) / self.unit).max()

        def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            count, theta, length = state
            step = -_solve(self._directions(theta)[2], self.equations(theta) / self.unit)
            chart = self.space.chart(theta, self.fixed)
            step = (length * step) @ jax.nn.one_hot(self.pivots, len(theta))
            moved = chart.move(self.space, theta, jnp.where(chart.logged, step.clip(-3, 3), step))
            # At rounding, the distance no longer falls.
            before, closer = distance(theta), distance(moved) < distance(theta)
            is_over = (before < _ON_SURFACE) | (~closer & (before < _NEAR_SURFACE))
            count = jnp.where(is_over | jnp.isnan(before), _PROJECTION_STEPS, count + 1)
            return count, jnp.where(closer, moved, theta), jnp.where(closer, 1.0, length / 4)

        opening = jnp.array(0), theta, jnp.ones(())
        theta = lax.while_loop(lambda s: any_lane(s[0] < _PROJECTION_STEPS), advance, opening)[1]
        return jnp.where(distance(theta) < _NEAR_SURFACE, theta, np.nan)

    def along(self, point: Point) -> Point:
        """The derivatives when the pivots follow the other entries."""
        moves, slopes, square = self._directions(point.theta)
        multipliers = _solve(square.T, moves @ point.gradient) / self.unit
        bend = jax.jacfwd(jax.grad(lambda at: multipliers @ self.equations(at)))(point.theta)
        tangents = jnp.eye(len(point.theta)) - moves.T @ _solve(square, slopes)
        information = tangents.T @ (point.information + bend) @ tangents
        return point._replace(gradient=point.gradient @ tangents, information=information)


def _solve(matrix: Array, right: Array) -> Array:
    return right / matrix[0, 0] if len(matrix) == 1 else jnp.linalg.solve(matrix, right)


def _eliminated(slopes: Array) -> tuple[Array, Array]:
    """For each equation in turn, the entry that moves it most, and how much of it that leaves."""

    def eliminate(slopes: Array, row: Array) -> tuple[Array, tuple[Array, Array]]:
        own = slopes[row]
        pivot = abs(own).argmax()
        return slopes - (slopes[:, pivot] / own[pivot])[:, None] * own, (pivot, abs(own[pivot]))

    return lax.scan(eliminate, slopes, jnp.arange(len(slopes)))[1]


def maximise_restricted(
    likelihood: Likelihood,
    restriction: Restriction,
    to_theta: Callable[[Array], Array],
    starts: Array,
    covariance: Array,
    held: Array,
    stopping: Stopping,
) -> tuple[Solution, Surface, Callable[[Array], Array]]:
    """Climb from the best of `starts`, of which the first is the full fit with this `covariance`.

    Also returns a test of whether the null holds at a point, with a Jacobian of full rank.
    """
    space, full = likelihood.problem.space, starts[0]
    # A simplex's sum is one more equation, so that its entries can all be pivots or free.
    sums, space = space.layout.simplices, space._replace(layout=space.layout.unsummed())
    rows = jnp.concatenate([jnp.arange(len(sums)), len(sums) + restriction.rows])
    scale = jnp.sqrt(jnp.nan_to_num(abs(diagonal(covariance)), posinf=0.0))
    scale = jnp.where(held, 0.0, scale + 1e-6 * abs(full) + 1e-30)

    def residuals(theta: Array) -> Array:
        return jnp.concatenate([1.0 * sums @ theta - 1, restriction.residuals(to_theta(theta))])

    units = abs(jax.jacfwd(residuals)(full) * scale).max(1) + 1e-300

    def eliminated(theta: Array) -> tuple[Array, Array]:
        return _eliminated((jax.jacfwd(residuals)(theta) * scale / units[:, None])[rows])

    pivots, sizes = eliminated(full)
    fixed = jnp.asarray(held).at[pivots].set(True)
    surface = Surface(space, lambda at: residuals(at)[rows], pivots, fixed, units[rows])

    def evaluate(theta: Array) -> Point:
        return surface.along(likelihood.at(surface.project(theta)))

    def is_regular(theta: Array) -> Array:
        holds = abs(residuals(theta)) <= 100 * _NEAR_SURFACE * units
        return holds.all() & (eliminated(theta)[1].min() > _FLATTEST * sizes.min())

    def height(start: Array) -> tuple[Array, Array]:
        start = surface.project(start)
        return start, jnp.fmax(likelihood.value(start), -np.inf)

    # Moving only the pivots can land far from the maximum; this start shares the move out.
    slopes = jax.jacfwd(surface.equations)(full) * ~held
    nearest = space.confine(full - _solve(slopes @ slopes.T, surface.equations(full)) @ slopes)
    projected, heights = lax.map(height, jnp.concatenate([starts, nearest[None]]))
    start = projected[heights.argmax()]
    return maximise(evaluate, space, start, fixed, stopping), surface, is_regular

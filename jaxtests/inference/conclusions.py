"""What the solver's last state says: the estimate, and what is special about its entries."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxtests.base.likelihood import Point
from jaxtests.base.linalg import diagonal
from jaxtests.base.newton import Solution, first_that_holds
from jaxtests.base.runtime import Array
from jaxtests.base.space import Space
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.basis import MOST_REBASED, Basis, own_covariance, own_point

# Results lose about as many digits as the smallest pivot has zeros. Below the first bound an
# orthogonal basis is worth a second pass; below the second there is no answer.
_ACCURATE_PIVOT = 1e-8
_USABLE_PIVOT = 1e-11


class Flag:
    """What is special about one entry of an estimate."""

    NONE, EDGE, INFINITE, ALIASED, FLAT = range(5)


class Estimate(NamedTuple):
    """One maximised likelihood. With a `basis`, `point` and `covariance` are in that basis."""

    point: Point
    covariance: Array
    #: The maximum, or the supremum.
    loglik: Array
    #: On the parameters' own scale: an exact edge, infinite where so, NaN where aliased or failed.
    theta: Array
    flags: Array
    status: Array
    basis: Basis | None

    @property
    def reached(self) -> Array:
        """Where the solver stopped, on the parameters' own scale. It is finite, unlike `theta`."""
        return own_point(self.basis, self.point.theta)


def conclude(space: Space, solution: Solution, fixed: Array, basis: Basis | None) -> Estimate:
    """Read the solver's last state: which entries are on an edge, infinite, aliased or flat."""
    point, direction, layout = solution.point, solution.direction, space.layout
    chart, logged = space.chart(point.theta, fixed), layout.mask("positive")
    covariance = chart.push_matrix(direction.inverse)
    # The last step is too small to change the information, so it is taken without evaluating.
    step = direction.step
    last = jnp.where(solution.status == Status.OK, chart.push(step), 0.0)
    point = point._replace(theta=point.theta + last)
    theta, step = own_point(basis, point.theta), own_point(basis, step)
    inverses = [
        own_covariance(basis, each) for each in (direction.inverse, solution.earlier_inverse)
    ]

    asymptote = solution.status == Status.SEPARATED
    growing = asymptote & (diagonal(inverses[0]) > 1.1 * diagonal(inverses[1]))
    outward = jnp.where(logged, abs(step) > 0.01, step * theta > 3e-3 * theta**2)
    limit = jnp.where(logged, jnp.where(step > 0, np.inf, 0.0), jnp.sign(theta) * np.inf)
    theta = jnp.where(growing, jnp.where(outward, limit, np.nan), theta)
    flags = jnp.where(growing, jnp.where(logged, Flag.EDGE, Flag.INFINITE), Flag.NONE)
    # The gain still to come: half the decrement under a parabola, all of it along an exponential.
    gain = direction.decrement * jnp.where(asymptote, 1.0, 0.5)
    if layout.has("bounded", "simplex"):
        near = 1e-7 * jnp.sqrt(abs(diagonal(covariance)))
        for edge, wall in zip((space.low, space.high), space.walls(), strict=True):
            is_near = abs(theta - edge) <= near + 4 * abs(wall - edge)
            there = layout.mask("bounded", "simplex") & jnp.where(fixed, theta == wall, is_near)
            gain += jnp.where(there, chart.pull(point.gradient) * (edge - theta), 0.0).sum()
            theta, flags = (
                jnp.where(there, edge, theta),
                jnp.where(there & ~fixed, Flag.EDGE, flags),
            )
    if basis is not None:
        theta, flags = (
            jnp.where(basis.aliased, np.nan, theta),
            jnp.where(basis.aliased, Flag.ALIASED, flags),
        )

    improvable = basis is None and layout.mask("real").sum() > 1 and layout.size <= MOST_REBASED
    separated = jnp.any(flags == Flag.INFINITE)
    least = jnp.where(separated, 1e-13, _ACCURATE_PIVOT if improvable else _USABLE_PIVOT)
    flat = direction.pivots < least
    # Variances also grow on the way to a maximum that is finite but has no curvature.
    finite_flat = asymptote & ~jnp.any(growing & outward)
    status = first_that_holds(
        {
            Status.NOT_FINITE: (solution.status == Status.NOT_FINITE) | ~jnp.isfinite(point.value),
            Status.SINGULAR: (solution.status == Status.SINGULAR) | flat.any() | finite_flat,
            Status.NOT_CONVERGED: (solution.status == Status.NOT_CONVERGED) | (gain > 1e-2),
            Status.SEPARATED: separated,
            Status.EDGE: jnp.any(flags == Flag.EDGE),
        },
        int(Status.OK),
    )
    flags = jnp.where(
        status >= FIRST_FAILURE, jnp.where(flat | growing, Flag.FLAT, Flag.NONE), flags
    )
    theta = jnp.where(status >= FIRST_FAILURE, np.nan, theta)
    return Estimate(point, covariance, point.value + gain, theta, flags, status, basis)

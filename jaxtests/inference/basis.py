"""Fitting in an orthogonal basis, for covariates that are far from zero, or aliased.

A covariate near 1e9 beside an intercept makes the information singular to rounding. Derivatives
taken along orthogonalised directions keep their accuracy, and a direction that is still flat is an
aliased coefficient. Only `real` parameters are mixed, and nuisance parameters come first, so a
null in the old coordinates is a null in the new ones and every test is unchanged.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.data import Rows
from jaxtests.base.likelihood import Point, likelihood_of
from jaxtests.base.linalg import diagonal
from jaxtests.base.newton import Direction, Solution, Stopping, maximise, nowhere
from jaxtests.base.problem import Problem
from jaxtests.base.runtime import Array
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference.null import Null

#: Orthogonalising takes the cube of the parameter count in elementwise work.
MOST_REBASED = 500

# A column is aliased when the earlier ones explain all but 1e-11 of its length, as in R's glm.
_ALIASED = 1e-22
# The first rounds only look at the start: one to find the basis, one to find what is flat in it.
_LOOKS = 2
_ROUNDS = 5


class Basis(NamedTuple):
    """`theta = matrix @ phi`, and `phi = inverse @ theta`."""

    matrix: Array
    inverse: Array
    aliased: Array


def own_point(basis: Basis | None, phi: Array) -> Array:
    """A point or a step on the parameters' own scale."""
    return phi if basis is None else basis.matrix @ phi


def own_covariance(basis: Basis | None, covariance: Array) -> Array:
    return covariance if basis is None else basis.matrix @ covariance @ basis.matrix.T


def rebase(problem: Problem, rows: Rows, basis: Basis | None) -> tuple[Problem, Rows]:
    """The same likelihood as a function of `phi`."""
    if basis is None:
        return problem, rows
    if problem.traits.linear:
        return problem, rows._replace(x=rows.x @ basis.matrix)
    return problem._replace(basis=basis.matrix), rows


def maximise_rebased(
    problem: Problem, rows: Rows, start: Array, fixed: Array, null: Null, stopping: Stopping
) -> tuple[Solution, Basis]:
    """Alternate orthogonalising and Newton's method. The solution is in the returned basis."""
    space, size = problem.space, len(start)
    mixable = space.layout.mask("real")
    # Without covariates, a flat direction is a fault in the model rather than in the design.
    droppable = mixable & (rows.x is not None)

    class Round(NamedTuple):
        number: Array
        solution: Solution
        basis: Basis
        next_phi: Array
        next_basis: Basis

    def climb(last: Round) -> Round:
        basis = last.next_basis
        likelihood = likelihood_of(*rebase(problem, rows, basis))
        phi = jnp.where(basis.aliased & ~fixed, 0.0, last.next_phi)
        passes = jnp.where(last.number < _LOOKS, 1, stopping.passes)
        held = fixed | basis.aliased
        solution = maximise(likelihood.at, space, phi, held, stopping._replace(passes=passes))
        phi, refined = _orthogonalise(solution.point, basis, mixable, null.fixed)
        # A direction that has curvature anywhere is not aliased, however flat it is elsewhere.
        flat = refined.aliased & droppable
        aliased = (last.number >= _LOOKS - 1) & flat & (basis.aliased | (last.number < _LOOKS))
        trusted = jnp.all(aliased == basis.aliased)
        status = jnp.where(trusted, solution.status, int(Status.SINGULAR))
        return Round(
            last.number + 1,
            solution._replace(status=status),
            basis,
            phi,
            refined._replace(aliased=aliased),
        )

    def unfinished(last: Round) -> Array:
        failed = last.solution.status >= FIRST_FAILURE
        return (last.number <= _LOOKS) | (failed & (last.number < _ROUNDS))

    plain, point = Basis(jnp.eye(size), jnp.eye(size), jnp.zeros(size, bool)), nowhere(start)
    blank = Direction(point.gradient, point.value, point.information, point.gradient)
    unsolved = Solution(point, blank, point.information, jnp.array(0))
    last = lax.while_loop(unfinished, climb, Round(jnp.array(0), unsolved, plain, start, plain))
    solution, basis = last.solution, last.basis
    curved = _curvature_is_real(
        *rebase(problem, rows, basis), solution.point, mixable & ~fixed & ~basis.aliased
    )
    false_maximum = (solution.status == Status.OK) & ~curved.all()
    direction = solution.direction._replace(
        pivots=jnp.where(false_maximum & ~curved, 0.0, solution.direction.pivots)
    )
    status = jnp.where(false_maximum, int(Status.SINGULAR), solution.status)
    return solution._replace(status=status, direction=direction), basis


def _orthogonalise(
    point: Point, basis: Basis, mixable: Array, tested: Array
) -> tuple[Array, Basis]:
    """Gram-Schmidt in the metric of the information. Returns the point in the new basis."""
    size = len(mixable)
    rank = np.arange(size) + size * tested
    lengths = jnp.sqrt(abs(diagonal(basis.inverse.T @ point.information @ basis.inverse)))
    slopes = abs(point.gradient @ basis.inverse)

    def project_out(state: tuple[Array, ...], k: Array) -> tuple[tuple[Array, ...], None]:
        information, gradient, phi, matrix, inverse, aliased = state
        pivot, weights = information[k, k], abs(matrix[:, k])
        flat = (abs(pivot) <= _ALIASED * (weights @ lengths) ** 2) & (
            abs(gradient[k]) <= 1e-9 * weights @ (lengths + slopes)
        )
        usable = (
            jnp.asarray(mixable)[k] & ~flat & (abs(pivot) > 1e-13 * abs(point.information[k, k]))
        )
        share = jnp.where(usable & mixable & (rank > rank[k]), information[k] / pivot, 0.0)
        information -= information[:, k, None] * share
        information -= share[:, None] * information[k]
        return (
            information,
            gradient - gradient[k] * share,
            phi.at[k].add(share @ phi),
            matrix - matrix[:, k, None] * share,
            inverse.at[k].add(share @ inverse),
            aliased.at[k].set(flat),
        ), None

    state = (point.information, point.gradient, point.theta, *basis)
    _, _, phi, *refined = lax.scan(project_out, state, jnp.argsort(rank))[0]
    return phi, Basis(*refined)


def _curvature_is_real(problem: Problem, rows: Rows, point: Point, checked: Array) -> Array:
    """Whether the log-likelihood falls as its Hessian says. On a bent ridge it does not."""
    if problem.traits.canonical:
        return jnp.ones_like(checked)
    value, reach = likelihood_of(problem, rows).value, 0.1
    steps = jnp.diag(jnp.where(checked, reach * lax.rsqrt(diagonal(point.information)), 0.0))
    sides = lax.map(jax.vmap(value), point.theta + jnp.stack([steps, -steps], axis=1))
    ratio = (2 * point.value - sides.sum(1)) / reach**2
    return ~checked | ((ratio > 0.5) & (ratio < 2))

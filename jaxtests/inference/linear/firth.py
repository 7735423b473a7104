"""Firth's penalised likelihood, l + log|I| / 2, whose maximum is finite even under separation.

With a canonical link it removes the first-order bias of the estimates (Firth, 1993). The weights'
derivatives come from autodiff; the chain rule through the determinant gives the leverages.
"""

import functools
from collections.abc import Callable

import numpy as np

from jaxtests.base.blocks import block_gram
from jaxtests.base.likelihood import Point
from jaxtests.base.linalg import diagonal, invert, root_of
from jaxtests.base.matrix import Matrix
from jaxtests.base.newton import Solution, nowhere
from jaxtests.base.runtime import Array, module_of
from jaxtests.base.status import Status
from jaxtests.inference.linear.estimate import Estimate
from jaxtests.inference.linear.objective import Objective, final_theta
from jaxtests.inference.linear.rank import Basis, find_basis
from jaxtests.inference.linear.rows import Response, weight_slopes
from jaxtests.inference.linear.starts import first_guess
from jaxtests.support.errors import FitError

# The penalty's Hessian has a term for every pair of rows. It is exact among this many rows of
# highest leverage; for the others it is approximated, which changes only the path to the maximum.
_EXACT_ROWS = 256
_PASSES = 500


def log_jeffreys(information: Array, pivots: Array) -> Array:
    """Jeffreys' prior, log|I| / 2, from the pivots that `invert` gives; on the host or traced."""
    xp = module_of(information)
    return (xp.log(pivots).sum() + xp.log(diagonal(information)).sum()) / 2


def solve_penalised(design: Matrix, response: Response) -> Estimate:
    basis, objective, start = _prepare(design, response)
    solution = _maximum(objective, [start], np.zeros(len(start), bool))
    phi = final_theta(solution)
    plain = objective.at(phi).value * objective.scale
    value = _height(objective, solution)
    if basis.matrix is not None:
        # The determinant is that of the design's own columns. The basis is triangular.
        value -= np.log(abs(basis.matrix[~basis.aliased].diagonal())).sum()
    inverse = solution.direction.inverse / objective.scale
    return Estimate(
        design,
        basis,
        objective.matrix,
        response,
        phi,
        0.0,
        value,
        inverse,
        objective.scale,
        basis.aliased,
        basis.null_space,
        penalty=value - plain,
    )


def penalised_lr(design: Matrix, response: Response, tested: np.ndarray) -> tuple[float, int]:
    """The statistic and df for the `tested` columns. The null keeps the full model's penalty."""
    order = np.argsort(tested, kind="stable")
    basis, objective, start = _prepare(design.pick(order), response)
    held = tested[order][~basis.aliased]
    if not held.any():
        return np.nan, 0
    full = _maximum(objective, [start], np.zeros_like(held))
    # Under separation the null's penalised likelihood can have several maxima.
    null = _maximum(objective, [start * ~held, full.point.theta * ~held], held)
    if _height(objective, null) > _height(objective, full):
        full = _maximum(objective, [null.point.theta], np.zeros_like(held))
    return max(2 * (_height(objective, full) - _height(objective, null)), 0.0), int(held.sum())


def penalised_profile(fit: Estimate, column: int) -> Callable[[float], float]:
    """A function from one coefficient's value to its penalised LR statistic."""
    order = [*np.flatnonzero(~fit.aliased & (np.arange(len(fit.aliased)) != column)), column]
    basis, objective, start = _prepare(fit.design.pick(order), fit.response)
    # The basis is triangular, so the last coefficient is a multiple of the last of `phi`.
    held, unit = np.arange(len(start)) == len(start) - 1, basis.push(np.eye(len(start)))[-1, -1]
    full = _maximum(objective, [start], np.zeros_like(held))
    known = [full.point.theta]

    @np.errstate(all="ignore")
    def statistic(value: float) -> float:
        # Under separation there can be several maxima; the highest usually lies along a ray.
        last, nearest = value / unit, min(known, key=lambda phi: abs(phi[-1] - value / unit))
        rays = [phi * np.clip(last / phi[-1], 0, 10) for phi in (nearest, known[0])]
        starts = [np.where(held, last, phi) for phi in (nearest, *np.nan_to_num(rays), start)]
        best = _maximum(objective, starts, held)
        known.append(best.point.theta)
        return max(2 * (_height(objective, full) - _height(objective, best)), 0.0)

    return statistic


def _prepare(design: Matrix, response: Response) -> tuple[Basis, Objective, np.ndarray]:
    basis = find_basis(design, response.weights)
    if basis.aliased.all():
        raise FitError("the model has no columns to penalise; add a term, or leave out firth.")
    guess = first_guess(basis.columns(design).stored(), response)
    return basis, guess.objective, guess.starts[-1]


def _height(objective: Objective, solution: Solution) -> float:
    return float(solution.point.value + solution.direction.decrement / 2) * objective.scale


def _maximum(objective: Objective, starts: list[np.ndarray], held: np.ndarray) -> Solution:
    evaluate = functools.partial(_penalised, objective)
    solutions = [
        objective.climb(evaluate(start), _PASSES, evaluate=evaluate, fixed=held) for start in starts
    ]
    converged = [solution for solution in solutions if solution.status == Status.OK]
    if not converged:
        raise FitError(
            "no maximum of the penalised likelihood was found. Look for extreme values in the "
            "columns, the weights and the offset."
        )
    return max(converged, key=lambda solution: solution.point.value)


@np.errstate(all="ignore")
def _penalised(objective: Objective, theta: np.ndarray) -> Point:
    matrix, scale, plain = objective.matrix, objective.scale, objective.at(theta)
    weight, first, second = objective.response.terms(weight_slopes, matrix.dot(theta), 0.0)
    canonical = objective.response.family.is_canonical
    information = plain.information * scale if canonical else matrix.gram(weight)
    inverse, pivots = invert(information, np.ones(len(theta), bool))
    if not pivots.min() > 0 or not np.isfinite(inverse).all():
        return nowhere(theta)
    whiten, spread = root_of(inverse).T, np.empty(matrix.count)

    def slope(block: np.ndarray, rows: slice) -> tuple:
        spread[rows] = np.square(whiten @ block).sum(0)
        return (block @ (first[rows] * spread[rows]),)

    (gradient,) = matrix.total(slope, wide=True)
    leverage = weight * spread
    top = np.argpartition(-leverage, min(_EXACT_ROWS, matrix.count) - 1)[:_EXACT_ROWS]
    # Elsewhere the penalty acts like extra trials in proportion to the leverage.
    curvature = leverage * weight / np.maximum(objective.response.weights, 1e-300)
    curvature[top] = -second[top] * spread[top] / 2
    rows = matrix.read(top)
    whitened, sloped = whiten @ rows, rows * first[top]
    pairs = sloped @ np.square(whitened.T @ whitened) @ sloped.T / 2
    (single,) = matrix.total(lambda block, rows: (block_gram(block, curvature[rows]),))
    return Point(
        theta,
        plain.value + log_jeffreys(information, pivots) / scale,
        plain.gradient + gradient / 2 / scale,
        plain.information + (single + pairs) / scale,
    )

"""Maximum likelihood for any design: aliased, ill conditioned, separated or very long."""

import dataclasses
import warnings

import numpy as np

from jaxtests.base.blocks import block_sum
from jaxtests.base.likelihood import Point
from jaxtests.base.matrix import Matrix
from jaxtests.base.newton import Solution
from jaxtests.base.status import Status
from jaxtests.inference.linear.estimate import Asymptote, Estimate, inverse_of
from jaxtests.inference.linear.neighbours import Warm
from jaxtests.inference.linear.objective import Objective, final_theta
from jaxtests.inference.linear.rank import ACCURATE_PIVOT, Basis, find_basis
from jaxtests.inference.linear.rows import Response
from jaxtests.inference.linear.separation import Separation, find_separation
from jaxtests.inference.linear.starts import Guess, approach, first_guess
from jaxtests.inference.linear.tabulation import held
from jaxtests.support.errors import FitError, JaxtestsWarning

# Separation is looked for after each of these numbers of passes. Healthy data need fewer.
_PASSES = (12, 24, 200)
# From this size, passes without X'WX save time; at any width, if an X'WX is at hand.
_REUSE_FROM_WIDTH, _REUSE_FROM_ROWS = 24, 8192
_USABLE_PIVOT = 1e-8
_PERFECT_PREDICTOR = 40.0


def solve(design: Matrix, response: Response, warm: Warm | None = None) -> Estimate:
    """The maximum of the likelihood, or its supremum."""
    matrix, basis = held(design), Basis.plain(design.width)
    if warm is not None and design.width and warm.neighbour.asymptote is None:
        objective = Objective(matrix, response, warm.neighbour.scale)
        start = np.append(warm.beta, [warm.neighbour.alpha] * response.estimates_alpha)
        nearby = None
        if warm.information is not None and not response.estimates_alpha:
            nearby = warm.information / objective.scale
        solution = _climb(objective, start, _PASSES[0], nearby)
        if solution.status == Status.OK and solution.direction.pivots.min() > ACCURATE_PIVOT:
            return _estimate(design, basis, objective, solution)
        del objective
    guess = first_guess(matrix, response) if design.width and response.weights.any() else None
    if guess is None or not guess.conditioned:
        basis = find_basis(matrix, response.weights) if design.width else basis
        if basis.matrix is not None or basis.aliased.any() or guess is None:
            # Only one copy of the design is alive at a time.
            del matrix, guess
            return _solve_in(basis, design, response)
    return _solve_from(guess, basis, design)


def gain(larger: Estimate, smaller: Estimate) -> float:
    """How much higher the larger model's maximum is. Under some links its fit may be only local."""
    rounding = 1e-6 * larger.scale + 1e-9 * abs(larger.value)
    if larger.value >= smaller.value - rounding:
        return larger.value - smaller.value
    matrix, response = larger.matrix, larger.response
    target = response.weights * smaller.linear
    (moments,) = matrix.total(lambda block, rows: (block_sum(block, target[rows]),))
    start = inverse_of(matrix.gram(response.weights)) @ moments
    higher = solve(matrix, response, Warm(start, smaller))
    if higher.value < smaller.value - rounding:
        raise FitError(
            "the larger model's fit is below the smaller's, so it is only a local maximum. "
            "Choose another link."
        )
    warnings.warn(
        "the fit is only a local maximum. The LR test uses a higher one, found from the smaller "
        "model's fit; do not rely on the estimates.",
        JaxtestsWarning,
        stacklevel=2,
    )
    return higher.value - smaller.value


def _solve_in(basis: Basis, design: Matrix, response: Response) -> Estimate:
    matrix = held(basis.columns(design))
    if response.weights.any() and (matrix.width or response.estimates_alpha):
        return _solve_from(first_guess(matrix, response), basis, design)
    phi, inverse = np.zeros(0), np.zeros((0, 0))
    response = response.replace(alpha=response.alpha or 0.0)
    value = Objective(matrix, response).at(phi).value
    return Estimate(
        design,
        basis,
        matrix,
        response,
        phi,
        response.alpha or 0.0,
        value,
        inverse,
        1.0,
        *basis[1:3],
    )


def _solve_from(guess: Guess, basis: Basis, design: Matrix) -> Estimate:
    objective = guess.objective
    matrix, response = objective.matrix, objective.response
    solution = _climb(objective, guess.starts[-1], _PASSES[0], guess.information)
    if solution.status == Status.NOT_FINITE:
        solution = _climb(objective, guess.starts[0], _PASSES[0])
    for passes in (*_PASSES[1:], None):
        point, width = solution.point, matrix.width
        if solution.status == Status.OK and solution.direction.pivots.min() > _USABLE_PIVOT:
            return _estimate(design, basis, objective, solution)
        beta, step = point.theta[:width], solution.direction.step[:width]
        separation = find_separation(matrix, response, beta, step, objective.alpha(point.theta))
        if separation is not None:
            return _in_the_limit(separation, design, basis, matrix, response)
        if np.isfinite(point.value) and solution.direction.pivots.min() <= _USABLE_PIVOT:
            basis, objective, point = _reweighted(design, basis, objective, point)
            matrix = objective.matrix
        if passes is None or solution.status == Status.NOT_FINITE:
            break
        solution = objective.climb(point, passes)
    raise FitError(_no_maximum(response))


def _climb(
    objective: Objective, start: np.ndarray, passes: int, nearby: np.ndarray | None = None
) -> Solution:
    """Newton's method, after cheaper steps towards the maximum if the problem is large."""
    matrix, settled = objective.matrix, False
    if (
        nearby is not None or matrix.width >= _REUSE_FROM_WIDTH
    ) and matrix.count >= _REUSE_FROM_ROWS:
        start, settled = approach(objective, start, nearby)
    return objective.climb(objective.at(start), passes, settled=settled)


def _estimate(design: Matrix, basis: Basis, objective: Objective, solution: Solution) -> Estimate:
    theta, scale, point = final_theta(solution), objective.scale, solution.point
    terms = sums = None
    if objective.response.family.is_canonical and objective.last and objective.last[0][0] is point:
        terms = [part for _, part in sorted(objective.last[0][1].items())]
        sums = point.gradient * scale, point.information * scale
    return Estimate(
        design,
        basis,
        objective.matrix,
        objective.response,
        theta[: objective.matrix.width],
        # The solver keeps just inside the edge at 0.
        0.0 if (alpha := objective.alpha(theta)) < 1e-90 else alpha,
        (solution.point.value + solution.direction.decrement / 2) * scale,
        solution.direction.inverse / scale,
        scale,
        basis.aliased,
        basis.null_space,
        known_terms=terms,
        known_sums=sums,
    )


def _in_the_limit(
    separation: Separation, design: Matrix, basis: Basis, matrix: Matrix, response: Response
) -> Estimate:
    """The separated rows add nothing at the supremum, so it is the maximum for the others."""
    rows = separation.rows
    rest = solve(design, response.replace(weights=np.where(rows, 0.0, response.weights)))
    eta = design.on(np.flatnonzero(rows)).dot(rest.theta)
    eta = eta if response.offset is None else eta + response.offset[rows]
    rates = matrix.dot(separation.direction)[rows]
    length = ((_PERFECT_PREDICTOR * np.sign(rates) - eta) / rates).max()
    free = rest.basis.null_space[:, ~basis.aliased[rest.basis.aliased]]
    step = basis.push(max(length, 1 / abs(rates).max()) * separation.direction) * free.any(1)
    if rest.asymptote is not None:
        rows, step = rows | rest.asymptote.rows, step + rest.asymptote.step
    return dataclasses.replace(
        rest,
        aliased=basis.aliased,
        null_space=basis.null_space,
        asymptote=Asymptote(rows, step, free),
    )


def _reweighted(
    design: Matrix, basis: Basis, objective: Objective, point: Point
) -> tuple[Basis, Objective, Point]:
    """Orthogonalise again in the fitted weights, which can differ vastly from the prior ones."""
    response, width = objective.response, objective.matrix.width
    linear = objective.matrix.dot(point.theta[:width])
    weights = response.expected(linear, objective.alpha(point.theta)).weight
    kept = np.flatnonzero(~basis.aliased)
    inner = find_basis(design.pick(kept), weights)
    if inner.aliased.any():
        return basis, objective, point
    within = np.eye(width) if inner.matrix is None else inner.matrix
    phi = np.linalg.solve(within, basis.push(point.theta[:width])[kept])
    basis = basis._replace(
        matrix=basis._replace(matrix=None).push(within), inflation=inner.inflation
    )
    objective = dataclasses.replace(objective, matrix=basis.columns(design).stored())
    return basis, objective, objective.at(np.append(phi, point.theta[width:]))


def _no_maximum(response: Response) -> str:
    link = response.family.link.name
    if link in ("identity", "inverse") and response.family.name != "gaussian":
        return (
            f"no maximum was found: with the {link} link some fitted means reach 0 or turn "
            "negative. Use link='log', which keeps them positive."
        )
    return (
        "no maximum was found. Look for extreme values in the columns, the weights and the offset, "
        "such as a code of 999999999 for 'missing', or choose another link."
    )

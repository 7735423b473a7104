"""Where a fit starts: at the mean response, and for many rows at the fit to a sample of them."""

from typing import NamedTuple

import numpy as np

from jaxtests.base.blocks import block_sum
from jaxtests.base.linalg import diagonal, invert
from jaxtests.base.matrix import Matrix, spaced_rows
from jaxtests.base.status import Status
from jaxtests.inference.linear.estimate import inverse_of
from jaxtests.inference.linear.objective import Objective, final_theta
from jaxtests.inference.linear.rank import ACCURATE_PIVOT
from jaxtests.inference.linear.rows import Response, mean_and_slope
from jaxtests.inference.linear.tabulation import total_with_gram
from jaxtests.support.errors import FitError

_SAMPLED_SHARE = 16
_WIDE = 128
_MOST_CHEAP_PASSES = 50
_FEWEST_SAMPLED = 4096
_SAMPLED_PER_COLUMN = 40


class Guess(NamedTuple):
    objective: Objective
    #: The safest start comes first, and the closest last.
    starts: list[np.ndarray]
    #: Whether the columns are plainly well conditioned.
    conditioned: bool
    #: An estimate of the information at the closest start.
    information: np.ndarray | None = None


def first_guess(matrix: Matrix, response: Response) -> Guess:
    fewest = max(_FEWEST_SAMPLED, _SAMPLED_PER_COLUMN * matrix.width)
    stride = min(matrix.count // fewest, _SAMPLED_SHARE)
    # A sparse pass costs less than the algebra that follows it, which a sample would not shrink.
    if stride < 4 or matrix.is_sparse:
        return _from_mean(matrix, response)
    rows = spaced_rows(matrix.count, stride)
    if np.ptp(response.y[rows]) == 0 or not response.weights[rows].any():
        return _from_mean(matrix, response)
    sample, (start, *nearer), conditioned, _ = first_guess(
        matrix.on(rows).stored(), response.on(rows)
    )
    solution = sample.climb(sample.at(nearer[-1] if nearer else start), 12, tolerance=1.0)
    # A level that is rare in the sample may be separated there. It is left at its start.
    growing = ~(diagonal(solution.direction.inverse) < 2 * diagonal(solution.earlier_inverse))
    reached = np.where(growing, start, final_theta(solution))
    is_typical = conditioned and solution.status == Status.OK and not growing.any()
    information = solution.point.information * (matrix.count / len(rows)) if is_typical else None
    return Guess(
        Objective(matrix, response, sample.scale), [start, reached], conditioned, information
    )


@np.errstate(all="ignore")
def approach(
    objective: Objective, start: np.ndarray, information: np.ndarray | None
) -> tuple[np.ndarray, bool]:
    """Take quasi-Newton steps, which need no X'WX, while they gain more than full passes would.

    Also returns whether they converged, which they are too slow to do on an asymptote.
    """
    if information is None:
        _, _, gradient, information = objective.at(start)
    else:
        gradient = objective.gradient(start)
    theta, inverse = start, inverse_of(information)
    slowest, last = np.clip(objective.matrix.width / 1000, 0.1, 0.4), np.inf
    for _ in range(_MOST_CHEAP_PASSES):
        step = inverse @ gradient
        decrement = step @ gradient
        if not 0 <= decrement < last or objective.alpha(theta + step) < 0:
            break
        if decrement > slowest * last:
            return theta, False
        # What the step will leave, if it gains as much as the last one did.
        if last < np.inf and decrement**2 <= objective.tolerance * last / 4:
            return theta + step, True
        start, theta, last = theta, theta + step, decrement
        change = gradient - (gradient := objective.gradient(theta))
        if not step @ change > 0:
            break
        # The BFGS update of the inverse.
        moved, share = inverse @ change, step / (step @ change)
        half = np.outer(share, (step + share * (change @ moved)) / 2 - moved)
        inverse += half + half.T
    return start, False


def _from_mean(matrix: Matrix, response: Response) -> Guess:
    """The coefficients whose predictor is nearest to that of the mean response."""
    family, weights = response.family, response.weights
    total, counted = weights.sum(), max(int(np.count_nonzero(weights)), 1)
    mean = weights @ response.y / total
    if family.distribution.support.integer:
        half = 0.5 / (counted + 1)
        mean = mean or half
        mean = 1 - half if mean == 1 and family.link.log_complement else mean
    with np.errstate(all="ignore"):
        level = family.link.predictor(mean)
    if not np.isfinite(level):
        raise FitError(
            f"the mean response is {mean:g}, which the {family.link.name} link cannot give. "
            "Choose another link."
        )
    target = weights * (level if response.offset is None else level - response.offset)
    gram, moments = total_with_gram(
        matrix, lambda block, rows: (weights[rows], block_sum(block, target[rows]))
    )
    with np.errstate(all="ignore"):
        inverse, pivots = invert(gram, np.ones(len(gram), bool))
    start, scale = inverse @ moments, min(total / counted, 1.0)
    if family.distribution.has_dispersion:
        terms = response.expected(matrix.dot(start), 0.0)
        # A perfect fit leaves only rounding error, which must not look large.
        floor = 1e-16 * (weights @ response.y**2 if family.name == "gaussian" else total)
        scale = np.nan_to_num(max(terms.deviance.sum(), floor) / counted, nan=1.0) or 1.0
    objective, conditioned = Objective(matrix, response, scale), pivots.min() > ACCURATE_PIVOT
    if response.estimates_alpha:
        # Far from the maximum the likelihood is not concave in alpha, so it is held at first.
        held = np.arange(len(start) + 1) == len(start)
        opening = objective.at(_with_alpha(objective, start))
        nearer = objective.climb(opening, 8, tolerance=1.0, fixed=held).point.theta
        start = _with_alpha(objective, nearer[:-1])
    elif conditioned and matrix.width > _WIDE:
        # The predictor is about constant at the start, so the information is nearly this.
        curvature = (
            response.expected(matrix.dot(start), objective.alpha(start)).weight.sum() / total
        )
        return Guess(objective, [start], conditioned, gram * curvature / scale)
    return Guess(objective, [start], conditioned)


def _with_alpha(objective: Objective, beta: np.ndarray) -> np.ndarray:
    """`beta`, and the alpha that matches the variance about it."""
    response, linear = objective.response, objective.matrix.dot(beta)
    eta = linear if response.offset is None else linear + response.offset
    mean, _ = mean_and_slope(response.family, eta)
    excess = response.weights @ ((response.y - mean) ** 2 - mean) / (response.weights @ mean**2)
    return np.append(beta, np.clip(excess, 1e-8, 10.0))

"""The ends of a GLM's profile-likelihood intervals, all in the same passes over the rows."""

import numpy as np

from jaxtests.base.blocks import Block, block_product
from jaxtests.inference.linear.estimate import Estimate
from jaxtests.inference.linear.rows import slopes_and_values

_MOST_PASSES = 30
_AT_ONCE = 2**16


@np.errstate(all="ignore")
def profile_ends(fit: Estimate, columns: np.ndarray, sides: np.ndarray, fall: float) -> np.ndarray:
    """Where each column's profile log-likelihood has fallen by `fall`; NaN if that is not found.

    At an end the gradient lies along the coefficient, and the likelihood has its target. Newton's
    method solves both at once (Venzon and Moolgavkar, 1988). It uses the estimate's own covariance
    throughout, so a pass needs no X'WX, and it converges quickly unless the sample is small.
    """
    found, response = np.full(len(columns), np.nan), fit.response
    if fit.asymptote is not None or fit.penalty is not None or response.estimates_alpha:
        return found
    picks = fit.basis.push(np.eye(len(fit.phi)))[columns]
    moves = picks @ fit.inverse
    variances = (moves * picks).sum(1)
    points = fit.phi + (sides * np.sqrt(2 * fall / variances))[:, None] * moves
    run = max(_AT_ONCE // len(points), 1)

    def sums(block: Block, rows: slice) -> tuple:
        values, gradients = 0.0, 0.0
        for first in range(0, block.shape[1], run):
            part = block[:, first : first + run]
            places = np.tile(np.arange(part.shape[1]) + rows.start + first, len(points))
            terms = response.on(places).terms(
                slopes_and_values, (points @ part).ravel(), fit.alpha, slice(None)
            )
            value, score = terms.reshape(2, len(points), -1)
            values, gradients = values + value.sum(1), gradients + block_product(score, part)
        return values, gradients

    target, before = -fit.deviance / 2 - fall, np.full(len(points), np.inf)
    for _ in range(_MOST_PASSES):
        values, gradients = fit.matrix.total(sums)
        steps = gradients @ fit.inverse
        squares = ((steps * gradients).sum(1) + 2 * (values - target)) / variances
        pulls = (sides * np.sqrt(squares))[:, None]
        steps += pulls * moves
        lengths = (steps * (gradients + pulls * picks)).sum(1) / fall
        points, is_going = points + steps, np.isnan(found) & (lengths < before / 2)
        # The end's error is the square of the others', but for a share of its own last move.
        own = abs((steps * picks).sum(1)) / np.sqrt(fall * variances)
        arrived = (
            np.isnan(found) & (abs(lengths) < 1e-9) & (own < 1e-8 + 1e-15 * abs(target / fall))
        )
        found[arrived] = (points * picks).sum(1)[arrived]
        if not np.any(is_going & ~arrived):
            break
        before = np.where(is_going, lengths, -np.inf)
    return found

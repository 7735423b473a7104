"""Proof that a likelihood has no maximum: a direction that fits some rows better and none worse.

It is sought only after the solver has failed to settle, so healthy data pay nothing.
"""

from typing import NamedTuple

import numpy as np

from jaxtests.base.matrix import Matrix
from jaxtests.inference.linear.rank import find_basis
from jaxtests.inference.linear.rows import Response

# A sign is checked by a linear program for up to this many coefficients, on the nearest rows.
_MOST_CHECKED = 64
_NEAREST_ROWS = 1024


class Separation(NamedTuple):
    """Along `direction`, the fitted means of `rows` tend to their responses."""

    direction: np.ndarray
    rows: np.ndarray


def find_separation(
    matrix: Matrix, response: Response, beta: np.ndarray, step: np.ndarray, alpha: float
) -> Separation | None:
    """Guess the separated rows from the solver's last point and step, and verify the guess."""
    signs = response.family.attraction(response.y) * (response.weights > 0)
    if not signs.any() or not np.isfinite(step).all():
        return None
    linear, moves = matrix.dot(np.stack([beta, step]))
    fitted = abs(response.observed(linear, alpha).score) < 1e-8 * response.weights
    suspects = (signs * moves > 0.01) | (fitted & (signs != 0))
    rest = find_basis(matrix, np.where(suspects, 0.0, response.weights))
    if not rest.aliased.any():
        return None
    for guess in (beta, step):
        direction = rest.null_space @ guess[rest.aliased]
        margins = signs * matrix.dot(direction) * suspects
        noise = 1e-9 * abs(margins).max()
        if margins.min() >= -noise and noise > 0:
            return Separation(direction, margins > 1e3 * noise)
    return None


def limits(
    design: Matrix,
    response: Response,
    separated: np.ndarray,
    free: np.ndarray,
    direction: np.ndarray,
) -> np.ndarray:
    """Where each coefficient goes: infinity with a sign, NaN if either sign serves, or 0 if finite.

    `free` spans the changes of coefficients that only the `separated` rows feel.
    """
    involved = free.any(1)
    ends = np.where(involved, np.where(direction == 0, np.nan, np.copysign(np.inf, direction)), 0.0)
    if free.shape[1] == 1 or involved.sum() > _MOST_CHECKED:
        return ends
    from scipy.optimize import linprog

    rows = np.flatnonzero(separated)
    margins = abs(design.on(rows).dot(direction))
    # Rows with one margin are nearly always copies, and the farthest rows seldom bind.
    order = np.unique(margins, return_index=True)[1] if len(rows) > _NEAREST_ROWS else slice(None)
    rows = rows[order][:_NEAREST_ROWS]
    cone = (free.T @ design.read(rows) * response.family.attraction(response.y[rows])).T
    units = np.maximum(abs(cone).max(0), 1e-300)
    for j in np.flatnonzero(np.isinf(ends)):
        gain = np.sign(ends[j]) * free[j] / units
        reverse = linprog(
            gain / abs(gain).max(), -cone / units, np.zeros(len(rows)), bounds=(-1, 1)
        )
        if (reverse.fun or 0.0) < -1e-6:
            ends[j] = np.nan
    return ends

"""The check of a vector of probabilities, or of rows of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxtests.support.errors import InputError

#: Wide enough for probabilities computed in float32.
ROUGH_SUM = 1e-6


def checked_totals(
    values: np.ndarray, name: str, tolerance: float, outcomes: Sequence[Any] | None = None
) -> np.ndarray:
    """The sum of each row, if no entry is negative and each sum is within `tolerance` of 1."""
    rows = np.atleast_2d(values)

    def whose(row: int) -> str:
        return f"row {row:,} of {name}" if values.ndim == 2 else name

    if not (rows >= 0).all():
        row, at = divmod(int((rows >= 0).argmin()), rows.shape[1])
        raise InputError(
            f"{whose(row)} gives outcome {outcomes[at] if outcomes else at!r} the probability "
            f"{rows[row, at]:g}; probabilities cannot be negative or NaN."
        )
    totals = rows.sum(1, dtype=np.float64)
    if (is_off := abs(totals - 1) > tolerance).any():
        row = int(is_off.argmax())
        raise InputError(
            f"{whose(row)} sums to {totals[row]:.10g}; probabilities must sum to 1. "
            "Divide by the sum, or add an entry for everything that is left out."
        )
    return totals.reshape(*values.shape[:-1], 1)

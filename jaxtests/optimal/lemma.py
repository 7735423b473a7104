"""The Neyman-Pearson lemma: spend the level on the outcomes with the largest likelihood ratios."""

from typing import NamedTuple

import numpy as np

#: Log ratios this close are equal but for rounding.
TIE = 1e-11
#: A size above the level by no more than this share is the level itself, rounded.
ROUNDING = 1e-12


class Cut(NamedTuple):
    """Reject where the log ratio is above `log_threshold`; at it, with probability `gamma`."""

    log_threshold: float
    gamma: float

    def phi(self, log_ratio: np.ndarray) -> np.ndarray:
        if self.log_threshold == -np.inf:
            return (log_ratio > -np.inf).astype(float)
        gap, tie = log_ratio - self.log_threshold, tie_width(self.log_threshold)
        return np.where(gap > tie, 1.0, np.where(gap >= -tie, self.gamma, 0.0))


def tie_width(log_ratio: float) -> float:
    return TIE * max(1.0, abs(log_ratio))


def spend(alpha: float, log_ratio: np.ndarray, null: np.ndarray) -> Cut:
    """The cut of size `alpha`, for outcomes whose probabilities under the null are `null`."""
    possible = np.flatnonzero(null > 0)
    order = possible[np.argsort(-log_ratio[possible])]
    affordable = np.searchsorted(np.cumsum(null[order]), alpha * (1 + ROUNDING), side="right")
    threshold = float(log_ratio[order[min(int(affordable), len(order) - 1)]])
    if threshold == -np.inf:
        # The power is 1 already, so the rest of the level would buy nothing.
        return Cut(threshold, 0.0)
    above = Cut(threshold, 0.0).phi(log_ratio)
    tied = Cut(threshold, 1.0).phi(log_ratio) - above
    return Cut(threshold, top_up(alpha, float(null @ above), float(null @ tied)))


def top_up(alpha: float, spent: float, boundary: float) -> float:
    """The chance of rejecting on a boundary of that probability which makes the size `alpha`."""
    left = alpha - spent
    return min(left / boundary, 1.0) if left > alpha * ROUNDING else 0.0

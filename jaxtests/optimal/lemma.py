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
    #: A log ratio this near the threshold is at it.
    tie: float

    @staticmethod
    def at(log_threshold: float, noise: float = 0.0) -> "Cut":
        size = abs(log_threshold) if np.isfinite(log_threshold) else 0.0
        return Cut(log_threshold, 0.0, max(TIE, TIE * size, noise))

    def phi(self, log_ratio: np.ndarray) -> np.ndarray:
        if self.log_threshold == -np.inf:
            return (log_ratio > -np.inf).astype(float)
        gap = log_ratio - self.log_threshold
        return np.where(gap > self.tie, 1.0, np.where(gap >= -self.tie, self.gamma, 0.0))

    def tied(self, log_ratio: np.ndarray) -> np.ndarray:
        return np.abs(log_ratio - self.log_threshold) <= self.tie


def spend(alpha: float, log_ratio: np.ndarray, null: np.ndarray, noise: float = 0.0) -> Cut:
    """The cut of size `alpha`, for outcomes whose probabilities under the null are `null`."""
    possible = np.flatnonzero(null > 0)
    order = possible[np.argsort(-log_ratio[possible])]
    affordable = np.searchsorted(np.cumsum(null[order]), alpha * (1 + ROUNDING), side="right")
    threshold = float(log_ratio[order[min(int(affordable), len(order) - 1)]])
    if threshold == -np.inf:
        # The power is 1 already, so the rest of the level would buy nothing.
        return Cut(threshold, 0.0, 0.0)
    cut = Cut.at(threshold, noise)
    spent, boundary = null @ cut.phi(log_ratio), null @ cut.tied(log_ratio)
    return cut._replace(gamma=top_up(alpha, float(spent), float(boundary)))


def top_up(alpha: float, spent: float, boundary: float) -> float:
    """The chance of rejecting on a boundary of that probability which makes the size `alpha`."""
    left = alpha - spent
    return min(left / boundary, 1.0) if left > alpha * ROUNDING else 0.0

"""Counts, means and variances that are gathered in parts. The first axis holds the three."""

import numpy as np


def moments(values: np.ndarray) -> np.ndarray:
    """Over the first axis, the finite values' count, mean and sum of squares about it."""
    finite = np.isfinite(values)
    count = finite.sum(0)
    with np.errstate(all="ignore"):
        mean = np.where(finite, values, 0.0).sum(0) / np.maximum(count, 1)
        return np.array([count, mean, (np.where(finite, values - mean, 0.0) ** 2).sum(0)])


def pooled(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The moments of both parts together, without cancellation (Chan, Golub and LeVeque)."""
    count, gap = some[0] + others[0], others[1] - some[1]
    share = others[0] / np.maximum(count, 1)
    with np.errstate(all="ignore"):
        between = np.where(some[0] * share > 0, gap**2 * some[0] * share, 0.0)
        return np.array([count, some[1] + gap * share, some[2] + others[2] + between])


def mean_and_sd(gathered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NaN where there are too few values."""
    count, mean, squares = gathered
    variance = np.where(count > 1, squares / np.maximum(count - 1, 1), np.nan)
    return np.where(count > 0, mean, np.nan), np.sqrt(variance)

"""Unbounded coordinates for the entries that a null leaves free: logs, logits and log-ratios."""

import numpy as np
from scipy.special import log_expit, logsumexp

from jaxtests.base.space import Space


class Line:
    """Maps between the parameters and R^`size`. Points are rows."""

    def __init__(self, space: Space, fixed: np.ndarray, values: np.ndarray) -> None:
        self._values, plain = values, ~fixed & ~space.layout.mask("simplex")
        self._plain, self._low, self._high = plain, space.low[plain], space.high[plain]
        self._simplices = [np.flatnonzero(m) for m in space.layout.simplices if not fixed[m].all()]
        self.size = int(plain.sum()) + sum(len(members) - 1 for members in self._simplices)

    @np.errstate(all="ignore")
    def of(self, theta: np.ndarray) -> np.ndarray:
        own, low, high = theta[..., self._plain], self._low, self._high
        below = np.where(low > -np.inf, np.log(own - low), 0.0)
        above = np.where(high < np.inf, np.log(high - own), 0.0)
        parts = [np.where(np.isinf(low) & np.isinf(high), own, below - above)]
        parts += [np.log(theta[..., at[:-1]] / theta[..., at[-1:]]) for at in self._simplices]
        return np.concatenate(parts, -1)

    @np.errstate(all="ignore")
    def slopes(self, theta: np.ndarray) -> np.ndarray:
        """The derivatives of `of` at one point."""
        own = theta[self._plain]
        slopes = 1 / (own - self._low) + 1 / (self._high - own)
        rows = [np.eye(len(theta))[self._plain] * np.where(slopes > 0, slopes, 1.0)[:, None]]
        for at in self._simplices:
            each = np.eye(len(theta))[at] / theta[at, None]
            rows.append(each[:-1] - each[-1])
        return np.concatenate(rows)

    @np.errstate(all="ignore")
    def back(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters at these points, and the log of the Jacobian there."""
        low, high, first = self._low, self._high, len(self._low)
        theta, u, width = np.tile(self._values, (len(points), 1)), points[:, :first], high - low
        kinds = [np.isfinite(width), low > -np.inf, high < np.inf]
        up, down = log_expit(u), log_expit(-u)
        between = np.where(u < 0, low + width * np.exp(up), high - width * np.exp(down))
        theta[:, self._plain] = np.select(kinds, [between, low + np.exp(u), high - np.exp(-u)], u)
        stretch = np.select(kinds, [np.log(width) + up + down, u, -u], 0.0).sum(1)
        for at in self._simplices:
            logs = np.pad(points[:, first : first + len(at) - 1], ((0, 0), (0, 1)))
            logs -= logsumexp(logs, 1, keepdims=True)
            theta[:, at], stretch, first = np.exp(logs), stretch + logs.sum(1), first + len(at) - 1
        return theta, stretch

"""The JZS Bayes factor (Rouder, Speckman, Sun, Morey and Iverson, 2009) by the trapezoid rule.

A Cauchy effect size is normal given a precision x, which is chi-square on 1 df. With `spread` the
effective sample size times the squared scale, and w = x / (x + spread), the factor is the mean of

    sqrt(w) * ((1 + t^2 / df) / (1 + w t^2 / df)) ** ((df + 1) / 2).

In log x the integrand is smooth and its peaks are about 1 wide, wherever they lie. Nodes start
below the first, and thin out doubly exponentially towards 0. The log is right to about 1e-11.
"""

import functools
from typing import Any

import numpy as np

from jaxtests.base import elementary
from jaxtests.base.runtime import Array
from jaxtests.base.special import HALF_LOG_TWO_PI
from jaxtests.base.tails import f_logsf

_STEP, _FIRST_NODE = 0.3, -3.3
# The chi-square density is negligible beyond this.
_LAST_PRECISION = 64.0


@functools.lru_cache(maxsize=64)
def _rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    v = _FIRST_NODE + _STEP * np.arange(count)
    nodes = np.exp(v - np.exp(-v))
    return nodes, _STEP * nodes * (1 + np.exp(-v))


def _unit(t: Array, df: Array, spread: Array) -> Array:
    """A precision below which the integrand is nearly constant."""
    return 0.5 * spread / (spread + 1 + t * t * (1 + 1 / df))


def node_count(t: Array, df: Array, spread: Array) -> int:
    """How many nodes the most demanding of these tests needs."""
    return int((np.log(_LAST_PRECISION / _unit(t, df, spread).min()) - _FIRST_NODE) / _STEP) + 2


def log_two_sided(t: Array, df: Array, spread: Array, count: int, xp: Any = np) -> Array:
    """For numbers, or flat arrays of one length. `xp` is NumPy or `jax.numpy`."""
    logs, (nodes, weights) = np if xp is np else elementary, _rule(count)
    unit, ratio, power = _unit(t, df, spread), t * t / df, (df + 1) / 2
    x = (nodes[:, None] if np.ndim(unit) else nodes) * unit
    inverse = 1 / (x + spread)
    heights = logs.exp(-power * logs.log1p(ratio * x * inverse) - x / 2) * xp.sqrt(inverse)
    return power * logs.log1p(ratio) + logs.log(unit * (weights @ heights)) - HALF_LOG_TWO_PI


def log_opposed(t: Array, df: Array, spread: Array, count: int) -> Array:
    """The one-sided factor for effects of the other sign than t, on the host.

    Given x the effect's posterior is Student's, so each node gains twice a tail probability. That
    tail is as small as the two-sided integrand is large, and the two are multiplied in logs.
    """
    nodes, weights = _rule(count)
    unit, ratio = _unit(t, df, spread), t * t / df
    x = (nodes[:, None] if np.ndim(unit) else nodes) * unit
    gain = ratio * spread / (spread + x * (1 + ratio))
    logs = f_logsf(gain * (df + 1), 1, df + 1) + (df + 1) / 2 * np.log1p(gain) - x / 2
    return np.log(unit * (weights @ (np.exp(logs) / np.sqrt(x + spread)))) - HALF_LOG_TWO_PI

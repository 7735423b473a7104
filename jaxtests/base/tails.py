"""Tail probabilities, computed as tails, on the host or inside a trace."""

from typing import Any

import jax.scipy.special
import numpy as np

from jaxtests.base.runtime import Array, namespace

_SMALLEST_DIRECT = 1e-280
_FRACTION_TERMS = 12


def _special(xp: Any) -> Any:
    if xp is not np:
        return jax.scipy.special
    import scipy.special

    return scipy.special


def chi2_sf(statistic: Array, df: Array) -> Array:
    """The upper tail of the chi-square distribution."""
    xp = namespace(statistic, df)
    if xp is np and np.all(df == 1):
        # Thirty times as fast as the incomplete gamma function, and the usual case.
        return _special(xp).erfc(np.sqrt(statistic / 2))
    return _special(xp).gammaincc(df / 2, statistic / 2)


def chi2_logsf(statistic: Array, df: Array) -> Array:
    """The log of the upper tail, finite where the tail itself underflows."""
    xp = namespace(statistic, df)
    tail = chi2_sf(statistic, df)
    far = (tail < _SMALLEST_DIRECT) & (statistic < np.inf)
    if xp is np and not np.any(tail < _SMALLEST_DIRECT):
        return np.log(tail)
    a = xp.where(far, df / 2, 1.0)
    x = xp.where(far, statistic / 2, 1e3)
    # Legendre's continued fraction for the upper incomplete gamma function, from the bottom up.
    fraction = x + 2 * _FRACTION_TERMS + 1 - a
    for k in range(_FRACTION_TERMS, 0, -1):
        fraction = x + 2 * k - 1 - a - k * (k - a) / fraction
    distant = a * xp.log(x) - x - _special(xp).gammaln(a) - xp.log(fraction)
    with np.errstate(divide="ignore"):
        return xp.where(far, distant, xp.log(xp.where(far, 1.0, tail)))[()]


def chi2_critical(alpha: Array, df: Array) -> Array:
    """The value that a chi-square variable exceeds with probability `alpha`."""
    return _special(np).chdtri(df, alpha)


def f_logsf(statistic: Array, df: Array, df_resid: Array) -> Array:
    """The log of the upper tail of `statistic / df` under F, on the host.

    With infinite `df_resid` it is that of `statistic` under chi-square.
    """
    statistic, df = np.asarray(statistic, np.float64), np.asarray(df, np.float64)
    if np.all(df_resid == np.inf):
        return chi2_logsf(statistic, df)
    special, a, b = _special(np), np.where(df_resid > 0, df_resid / 2, np.nan), df / 2
    with np.errstate(all="ignore"):
        tail, x = special.fdtrc(df, 2 * a, statistic / df), 2 * a / (2 * a + statistic)
        # The continued fraction for the incomplete beta function, from the bottom up.
        fraction = 1.0
        for m in range(_FRACTION_TERMS, -1, -1):
            even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
            odd = (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
            fraction = 1 - odd / (1 + even / fraction)
        distant = b * np.log1p(-x) - a * np.log1p(statistic / (2 * a)) - special.betaln(a, b)
        return np.where(tail < _SMALLEST_DIRECT, distant - np.log(a * fraction), np.log(tail))[()]


def t_critical(level: float, df_resid: float) -> float:
    """The half-width of a two-sided interval in standard errors; the normal's at infinite df."""
    return float(-_special(np).stdtrit(df_resid, (1 - level) / 2))

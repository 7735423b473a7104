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

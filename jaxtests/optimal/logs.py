"""Arithmetic on single log-probabilities, and the gamma law's tails in logs."""

import math

import numpy as np
from scipy import special

from jaxtests.base.tails import chi2_logsf

#: A smaller tail is about to underflow, so its log comes from a continued fraction.
SMALLEST_DIRECT = 1e-280
#: From this shape on, SciPy's lower tail of the gamma law is inaccurate beyond 4.5 sd.
LARGE_SHAPE = 1e5
_FRACTION_TERMS = 40


def gamma_log_tail(shape: float, x: float, upper: bool) -> float:
    """The log of a tail of the gamma law with scale 1."""
    if 0 < x < shape - 4 * math.sqrt(shape):
        below = _far_below(shape, x)
        return log1mexp(below) if upper else below
    tail = (special.gammaincc if upper else special.gammainc)(shape, x)
    if tail > SMALLEST_DIRECT or not 0 < x < math.inf:
        return log(tail)
    return float(chi2_logsf(np.float64(2 * x), 2 * shape)) if upper else _far_below(shape, x)


def _far_below(a: float, x: float) -> float:
    # SciPy cuts its series short here: five sd below a shape of 1e8 it is a third too small.
    fraction = a + 2 * _FRACTION_TERMS
    for k in range(_FRACTION_TERMS, 0, -1):
        fraction = a + 2 * k - 2 - (a + k - 1) * x / (a + 2 * k - 1 + k * x / fraction)
    if a < 1e4 or x < a / 2:
        return a * math.log(x) - x - math.lgamma(a) - math.log(fraction)
    # Stirling's series, so that no large terms cancel.
    gap = (x - a) / a
    front = a * (math.log1p(gap) - gap) + math.log(a / (2 * math.pi)) / 2 - 1 / (12 * a)
    return front - math.log(fraction)


def log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def log1mexp(value: float) -> float:
    """`log(1 - exp(value))`."""
    return math.log1p(-math.exp(value)) if value < -1 else log(-math.expm1(value))


def log_add(one: float, other: float) -> float:
    return float(np.logaddexp(one, other))


def log_subtract(larger: float, smaller: float) -> float:
    return larger + log1mexp(smaller - larger) if larger > smaller else -math.inf

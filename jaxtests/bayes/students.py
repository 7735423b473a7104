"""JZS t tests: a Cauchy prior on the effect size, and Jeffreys' on the variance."""

import dataclasses
from typing import Any

import numpy as np

from jaxtests.base.engine import cores, in_threads
from jaxtests.bayes.arguments import (
    counts,
    finite,
    floats,
    pooled,
    require,
    samples,
    sign_of,
    single,
    together,
    welch,
)
from jaxtests.bayes.factors import BayesFactor, factor_from, shown
from jaxtests.inference.cauchy_mixture import log_opposed, log_two_sided, node_count
from jaxtests.support.errors import InputError

# A block's nodes stay in the cache, and a share is long enough to be worth a thread.
_BLOCK, _SHARE = 1024, 8192


def jzs(
    t: Any, n1: Any, n2: Any = None, scale: Any = 2**-0.5, alternative: str = "two-sided"
) -> BayesFactor:
    """The Bayes factor from a t statistic. Arrays give many factors at once.

    Args:
        t: Student's statistic; for two samples, with the pooled variance.
        n1: the size of the sample, or the number of pairs.
        n2: the size of the second sample, if there is one.
        scale: of the Cauchy prior on the effect, in standard deviations.
        alternative: "greater" and "less" keep only that half of the prior.

    >>> round(float(jzs(2.0, 20).log_bf10), 6)
    0.187121
    """
    size = counts("n1", n1, 2 if n2 is None else 1)
    df = size - 1
    if n2 is not None:
        first, second = together(n1=size, n2=counts("n2", n2, 1))
        size, df = first * second / (first + second), first + second - 2
        if not df.all():
            raise InputError("two samples need 3 or more observations between them.")
    return _from_t(t, df, size, scale, alternative)


def _from_t(t: Any, df: Any, size: Any, scale: Any, alternative: str) -> BayesFactor:
    """For a t whose noncentrality is the effect times the root of `size`."""
    sign, t, scale = sign_of(alternative), floats("t", t), floats("scale", scale)
    require("t", t, abs(t) <= 1e100, "finite, and at most 1e100 in size")
    require("scale", scale, (scale >= 1e-20) & (scale <= 1e20), "from 1e-20 to 1e20")
    t, df, size, width = together(t=t, n1=df, n2=size, scale=scale)

    def widened(factor: float) -> np.ndarray:
        spread = size * (factor * width) ** 2
        if not t.ndim:
            return _log_factors(t[()], df[()], spread, sign)
        flat = [a.ravel() for a in (t, df, spread)]
        logs = np.empty(t.size)

        def fill(first: int) -> None:
            for start in range(first, min(first + _SHARE, t.size), _BLOCK):
                at = slice(start, start + _BLOCK)
                logs[at] = _log_factors(flat[0][at], flat[1][at], flat[2][at], sign)

        list(in_threads(fill, range(0, t.size, _SHARE), cores()))
        return logs.reshape(t.shape)

    return factor_from(f"JZS t test, {alternative}; Cauchy prior, scale {shown(scale)}", widened)


def _log_factors(t: Any, df: Any, spread: Any, sign: int) -> np.ndarray:
    count = node_count(t, df, spread)
    both = log_two_sided(t, df, spread, count)
    if not sign:
        return both
    # The two sides average to the two-sided factor, and the opposed one is the smaller.
    opposed = log_opposed(t, df, spread, count)
    return np.where(sign * t < 0, opposed, both + np.log(2 - np.exp(opposed - both)))


def jzs_from_data(
    x: Any,
    y: Any = None,
    *,
    paired: bool = False,
    equal_var: bool = True,
    null: float = 0.0,
    scale: Any = 2**-0.5,
    alternative: str = "two-sided",
) -> BayesFactor:
    """The same from data: whether the mean of `x`, less that of `y` if given, is `null`.

    Without `equal_var` it is the factor of Welch's t, taken as Student's on Satterthwaite's df.
    The effect is then in units of the root of the two variances' mean.
    """
    groups = samples(x, y, paired)
    gap, sd, size, df = pooled(groups)
    gap -= single("null", finite("null", null))
    if equal_var or len(groups) == 1:
        return _from_t(gap / sd * size**0.5, df, size, scale, alternative)
    se, freedom = welch(groups)
    size = sum((group.sd / se) ** 2 for group in groups) / 2
    factor = _from_t(gap / se, freedom, size, scale, alternative)
    return dataclasses.replace(factor, title=f"{factor.title}; from Welch's t")

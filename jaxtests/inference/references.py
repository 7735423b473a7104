"""The distribution that a statistic is judged against."""

import dataclasses
from typing import Literal

import jax.scipy.special
import numpy as np

from jaxtests.base.runtime import Array, namespace
from jaxtests.base.tails import chi2_logsf, chi2_sf, f_logsf
from jaxtests.inference.estimation import Job
from jaxtests.support.errors import InputError, unknown

Alternative = Literal["two-sided", "less", "greater"]
SIDES = {"two-sided": 0, "less": -1, "greater": 1}

# An edge statistic below this is 0 but for rounding.
_ZERO = 1e-9


@dataclasses.dataclass(frozen=True)
class Reference:
    """Chi-square unless a field says otherwise."""

    #: 1 or -1 for a one-sided test, which uses the statistic's signed root.
    side: int = 0
    #: One parameter's null is on an edge, so half the time it adds nothing (Self and Liang, 1987).
    is_mixture: bool = False
    #: A uniform's end counts twice.
    df_factor: int = 1
    #: Finite for t and F.
    df_resid: float = np.inf
    #: Why no formula applies, if none does.
    obstacle: str | None = None

    @property
    def is_plain(self) -> bool:
        return self == Reference()

    def for_test(self, name: str, job: Job) -> "Reference":
        """With few clusters the Wald statistic has heavy tails, so it takes t and F."""
        if name != "wald" or job.clusters is None:
            return self
        return dataclasses.replace(self, df_resid=job.clusters.df_resid)

    def log_pvalue(self, statistic: Array, df: Array, sign: Array) -> Array:
        xp = namespace(statistic, df)
        tail = self._log_tail(statistic, df * self.df_factor)
        if self.is_mixture:
            fewer = xp.where(df > 1, self._log_tail(statistic, xp.maximum(df - 1, 1)), -np.inf)
            with np.errstate(invalid="ignore"):
                mixed = xp.logaddexp(tail, fewer) - np.log(2)
            return xp.where(statistic < _ZERO, 0.0, mixed)[()]
        if not self.side:
            return tail
        half = tail - np.log(2)
        return xp.where(sign * self.side > 0, half, xp.log1p(-xp.exp(half)))[()]

    def pvalue(self, statistic: Array, df: Array, sign: Array) -> Array:
        if self.is_plain:
            return chi2_sf(statistic, df)
        return namespace(statistic, df).exp(self.log_pvalue(statistic, df, sign))

    def _log_tail(self, statistic: Array, df: Array) -> Array:
        if self.df_resid == np.inf:
            return chi2_logsf(statistic, df)
        return f_logsf(statistic, df, self.df_resid)

    def directed(self, statistic: Array, sign: Array) -> Array:
        """The statistic, negative where a one-sided test's data point the other way."""
        return statistic * np.where(sign * self.side < 0, -1, 1)

    def mean(self, df: Array) -> Array:
        return df * self.df_factor - self.is_mixture / 2

    def __str__(self) -> str:
        is_estimated = self.df_resid < np.inf
        if self.is_mixture:
            return "chi-bar-square"
        if self.side:
            return f"{'t' if is_estimated else 'the normal'}, one-sided"
        return "F" if is_estimated else "chi-square" + " on 2 df" * (self.df_factor == 2)


def parse_side(alternative: str) -> int:
    if not isinstance(alternative, str) or alternative not in SIDES:
        raise InputError(unknown("alternative", alternative, SIDES))
    return SIDES[alternative]


def reference_for(job: Job, alternative: str, entries: list[str]) -> Reference:
    """The asymptotic law of this job's statistics."""
    null, side = job.null, parse_side(alternative)
    if side and null.df != 1:
        raise InputError(
            f"a one-sided test is of one number, and this null has {null.df} df. "
            "Leave alternative out."
        )
    edges = np.zeros(0) if null.inward is None else null.inward[null.inward != 0]
    if side and len(edges) and edges[0] != side:
        raise InputError(f"the null is on the edge of its range, so nothing is {alternative}.")
    reference = Reference(side * (not len(edges)), is_mixture=len(edges) == 1)
    obstacle = None
    if null.idle is not None:
        names = ", ".join(np.array(entries)[null.idle])
        obstacle = f"the null leaves {names} without effect"
    elif len(edges) > 1:
        obstacle = "the null is on the edge of several parameters' ranges"
    elif job.problem.bounds is not None:
        if job.problem.traits.trusted and not side:
            return Reference(df_factor=2)
        obstacle = "the support moves with the parameters"
    return dataclasses.replace(reference, obstacle=obstacle)


def sigmas(log_pvalue: Array) -> Array:
    """The normal deviate with this upper tail, or 0 from a p-value of one half up."""
    xp = namespace(log_pvalue)
    if xp is not np:
        return xp.maximum(-jax.scipy.special.ndtri(xp.exp(log_pvalue)), 0.0)
    from scipy import special

    return np.maximum(-special.ndtri_exp(log_pvalue), 0.0)

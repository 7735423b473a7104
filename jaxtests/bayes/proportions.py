"""Bayes factors for one proportion and for two, with beta priors."""

from typing import Any

import numpy as np
from scipy.special import betaln, log_expit, logsumexp

from jaxtests.base.tails import f_logsf
from jaxtests.bayes.arguments import inner_chance, sign_of, successes_in
from jaxtests.bayes.factors import BayesFactor, factor_from
from jaxtests.inference.priors import Beta
from jaxtests.support.errors import InputError

# The trapezoid rule in v, for a logit that is sinh(v) standard errors from the centre.
_V = np.linspace(-12, 12, 1201)


def _read_beta(prior: Beta | None) -> Beta:
    if prior is not None and not (isinstance(prior, Beta) and np.ndim(prior.a + prior.b) == 0):
        raise InputError(f"prior must be one jt.bayes.Beta(a, b); got {type(prior).__name__}.")
    return prior or Beta()


def _log_above(a: Any, b: Any, odds: Any) -> Any:
    """The log of the chance that a Beta(a, b) rate has higher odds than these."""
    return f_logsf(2 * b * odds, 2 * a, 2 * b)


def proportion_factor(
    successes: Any,
    trials: Any,
    *,
    p: float = 0.5,
    prior: Beta | None = None,
    alternative: str = "two-sided",
) -> BayesFactor:
    """The rate `p` against a beta prior, by default uniform. Arrays give many factors at once.

    One-sided, the prior is cut at `p`.

    >>> round(float(proportion_factor(9, 10).bf10), 4)
    9.3091
    """
    (k, n), p = successes_in(successes, trials), inner_chance("p", p)
    sign, beta = sign_of(alternative), _read_beta(prior)

    def log_mass(a: Any, b: Any) -> Any:
        if not sign:
            return betaln(a, b)
        side = _log_above(a, b, p / (1 - p)) if sign > 0 else _log_above(b, a, (1 - p) / p)
        return betaln(a, b) + side

    def widened(factor: float) -> Any:
        a, b = beta.widened(factor).numbers.values()
        null = k * np.log(p) + (n - k) * np.log1p(-p)
        return log_mass(a + k, b + (n - k)) - log_mass(a, b) - null

    return factor_from(f"Bayes factor against p = {p:g}, {alternative}; {beta.title}", widened)


def two_proportion_factor(
    successes: Any, trials: Any, *, prior: Beta | None = None, alternative: str = "two-sided"
) -> BayesFactor:
    """One common rate against two independent ones, each with a beta prior, by default uniform.

    The two groups are the last axis. "greater" means that the first rate is the larger.
    """
    (k, n), sign, beta = successes_in(successes, trials), sign_of(alternative), _read_beta(prior)
    if k.shape[-1:] != (2,):
        raise InputError("successes and trials must each be a pair, such as [12, 7] and [90, 85].")

    def widened(factor: float) -> Any:
        a, b = beta.widened(factor).numbers.values()
        wins, losses = a + k, b + (n - k)
        common = betaln(a + k.sum(-1), b + (n - k).sum(-1)) + betaln(a, b)
        both = betaln(wins, losses).sum(-1) - common
        if not sign:
            return both
        ordered = np.vectorize(_log_first_larger, [float], signature="(2),(2)->()")
        return both + np.log(2) + ordered(wins[..., ::sign], losses[..., ::sign])

    return factor_from(f"Bayes factor of two proportions, {alternative}; {beta.title}", widened)


def _log_first_larger(a: np.ndarray, b: np.ndarray) -> float:
    """Of two beta rates. The less likely order is integrated, where the two rates meet."""
    if a[0] * b[1] > a[1] * b[0]:
        return np.log1p(-np.exp(_log_first_larger(a[::-1], b[::-1])))
    unit = min(np.sqrt(1 / a.sum() + 1 / b.sum()), 1.0)
    logit = np.log(a.sum() / b.sum()) + unit * np.sinh(_V)
    density = a[1] * log_expit(logit) + b[1] * log_expit(-logit) - betaln(a[1], b[1])
    # Where the odds would overflow, each tail of a beta is a power of them.
    near = logit.clip(-600, 600)
    above = _log_above(a[0], b[0], np.exp(near))
    below = -np.expm1(above) * np.exp(a[0] * np.minimum(logit - near, 0))
    with np.errstate(divide="ignore"):
        above = np.where(logit < near, np.log1p(-below), above - b[0] * (logit - near))
    return logsumexp(density + above, b=unit * np.cosh(_V) * (_V[1] - _V[0]))

"""The response distributions of generalised linear models.

A row's log-density is `saturated - deviance / 2` at unit weight and dispersion. Every derivative,
and the variance function too, comes from the deviance by autodiff. A binomial `y` is a proportion.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxtests.base import special
from jaxtests.base.elementary import exp, log, log1p
from jaxtests.base.model import Support
from jaxtests.base.runtime import Array
from jaxtests.models.discrete import COUNTS
from jaxtests.models.links import LINKS, Link
from jaxtests.support.errors import InputError, unknown


class Distribution(NamedTuple):
    name: str
    support: Support
    #: The first is the default, as in R.
    links: tuple[str, ...]
    canonical: str | None
    #: `deviance(link, eta, y, alpha)`. Only the negative binomial reads `alpha`.
    deviance: Callable[[Link, Array, Array, Array], Array]
    #: `saturated(y, size)`: the log-density where the mean is `y`. `size` is the number of trials,
    #: the row's dispersion, or alpha.
    saturated: Callable[[Array, Array], Array]
    has_dispersion: bool = False
    has_alpha: bool = False


class GlmFamily(NamedTuple):
    """A distribution with its link."""

    distribution: Distribution
    link: Link
    #: Every `y` is 0 or 1 and the link is symmetric, which halves the work.
    is_signed: bool = False

    @staticmethod
    def named(family: str, link: str | None) -> "GlmFamily":
        if not isinstance(family, str) or family not in DISTRIBUTIONS:
            raise InputError(unknown("family", family, DISTRIBUTIONS))
        distribution = DISTRIBUTIONS[family]
        if link is not None and link not in distribution.links:
            raise InputError(
                f"for the {family} family, {unknown('link', link, distribution.links)}"
            )
        return GlmFamily(distribution, LINKS[link or distribution.links[0]])

    @property
    def name(self) -> str:
        return self.distribution.name

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information equals the expected."""
        return self.link.name == self.distribution.canonical

    def deviance(self, eta: Array, y: Array, alpha: Array) -> Array:
        if self.is_signed:
            return -2 * self.link.log_mean((2 * y - 1) * eta)
        return self.distribution.deviance(self.link, eta, y, alpha)

    def for_binary(self) -> "GlmFamily":
        return self._replace(is_signed=self.link.is_symmetric)

    def attraction(self, y: np.ndarray) -> np.ndarray:
        """1 or -1 for a row whose likelihood rises for ever with or against `eta`; else 0."""
        if self.link.log_complement is not None:
            return (y == 1) * 1.0 - (y == 0)
        return -1.0 * ((y == 0) & (self.link.name == "log") & self.distribution.support.integer)


def _log_or_zero(y: Array) -> Array:
    return log(jnp.where(y > 0, y, 1.0))


def _binomial(link: Link, eta: Array, y: Array, _: Array) -> Array:
    assert link.log_complement is not None
    events = y * (_log_or_zero(y) - link.log_mean(eta))
    return 2 * (events + (1 - y) * (_log_or_zero(1 - y) - link.log_complement(eta)))


def _poisson(link: Link, eta: Array, y: Array, _: Array) -> Array:
    # In the ratio of the mean to y, nothing large cancels however large the count.
    log_ratio = link.log_mean(eta) - _log_or_zero(y)
    return 2 * (jnp.where(y > 0, y, 1.0) * exp(log_ratio) - y * (1 + log_ratio))


def _gamma(link: Link, eta: Array, y: Array, _: Array) -> Array:
    log_ratio = log(y) - link.log_mean(eta)
    return 2 * (jnp.expm1(log_ratio) - log_ratio)


def _mixed(mean: Array, alpha: Array) -> Array:
    """log(1 + alpha mean) / alpha, smooth through alpha = 0, where it is the mean."""
    return mean * special.log1p_ratio(alpha * mean)


def _negative_binomial(_: Link, eta: Array, y: Array, alpha: Array) -> Array:
    """For the log link. The term in y is in 1 / mean, so that its slopes survive a huge mean."""
    bounded = jnp.maximum(eta, -300.0)
    fitted, seen = exp(-bounded), 1 / jnp.where(y > 0, y, 1.0)
    gap = (fitted - seen) / (seen + alpha)
    is_near = abs(gap) < 0.5
    log_ratio = jnp.where(is_near, log1p(gap * is_near), log((fitted + alpha) / (seen + alpha)))
    return 2 * (y * (log_ratio + (bounded - eta)) + _mixed(exp(eta), alpha) - _mixed(y, alpha))


def _saturated_negative_binomial(y: Array, alpha: Array) -> Array:
    spread = 1 + alpha * y
    remainders = special.stirling_remainder(alpha / spread) - special.stirling_remainder(alpha)
    return special.poisson_logpmf(y, y) - log1p(alpha * y) / 2 + remainders


def _saturated_gaussian(_: Array, dispersion: Array) -> Array:
    return -0.5 * log(dispersion) - special.HALF_LOG_TWO_PI


DISTRIBUTIONS = {
    distribution.name: distribution
    for distribution in (
        Distribution(
            "binomial",
            COUNTS,
            ("logit", "probit", "cloglog"),
            "logit",
            _binomial,
            lambda y, trials: special.binomial_logpmf(jnp.round(y * trials), trials, y),
        ),
        Distribution(
            "poisson",
            COUNTS,
            ("log", "identity"),
            "log",
            _poisson,
            lambda y, _: special.poisson_logpmf(y, y),
        ),
        Distribution(
            "gaussian",
            Support(),
            ("identity", "log", "inverse"),
            "identity",
            lambda link, eta, y, _: (y - link.mean(eta)) ** 2,
            _saturated_gaussian,
            has_dispersion=True,
        ),
        Distribution(
            "gamma",
            Support(0.0, closed=False),
            ("inverse", "log", "identity"),
            "inverse",
            _gamma,
            lambda y, dispersion: (
                _saturated_gaussian(y, dispersion) - log(y) - special.stirling_remainder(dispersion)
            ),
            has_dispersion=True,
        ),
        Distribution(
            "negative_binomial",
            COUNTS,
            ("log",),
            None,
            _negative_binomial,
            _saturated_negative_binomial,
            has_alpha=True,
        ),
    )
}

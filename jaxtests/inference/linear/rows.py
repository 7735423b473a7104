"""What autodiff gives for each row: derivatives of its log-density in the linear predictor."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.blocks import SHORT_BLOCK
from jaxtests.base.data import bucket
from jaxtests.base.effort import Tiered
from jaxtests.base.engine import sum_over_blocks
from jaxtests.base.likelihood import slope
from jaxtests.base.matrix import Index, block_rows
from jaxtests.base.runtime import Array, host_device
from jaxtests.base.windows import aligned
from jaxtests.models.responses import GlmFamily

#: `terms(family, eta, y, alpha)`: some arrays with an entry for each row, at unit weight.
Terms = Callable[[GlmFamily, Array, Array, Array], tuple]


@dataclasses.dataclass(frozen=True, eq=False)
class Response:
    """Everything about the rows but their covariates."""

    family: GlmFamily
    y: np.ndarray
    #: Frequencies, variance weights and trials multiplied together. A row with 0 is ignored.
    weights: np.ndarray
    offset: np.ndarray | None = None
    #: The negative binomial's alpha where it is known; None asks for it to be estimated.
    alpha: float | None = None

    @property
    def estimates_alpha(self) -> bool:
        return self.family.distribution.has_alpha and self.alpha is None

    def replace(self, **changes: Any) -> "Response":
        return dataclasses.replace(self, **changes)

    def on(self, rows: Index) -> "Response":
        offset = None if self.offset is None else self.offset[rows]
        return self.replace(y=self.y[rows], weights=self.weights[rows], offset=offset)

    def terms(
        self, terms: Terms, linear: np.ndarray, alpha: float, rows: slice | None = None
    ) -> np.ndarray:
        """The weighted `terms` of a block of `rows`, or of all, whose x'beta is `linear`."""
        if rows is not None:
            eta = linear if self.offset is None else linear + self.offset[rows]
            return _block(terms, self.family, eta, self.y[rows], self.weights[rows], alpha)
        count, parts = len(self.y), {}

        def work(rows: slice) -> tuple:
            parts[rows.start] = self.terms(terms, linear[rows], alpha, rows)
            return ()

        sum_over_blocks(work, count, block_rows(count, 1), 1)
        return np.concatenate([parts[first] for first in sorted(parts)], axis=1)

    def observed(self, linear: np.ndarray, alpha: float, rows: slice | None = None) -> "Observed":
        return Observed(*self.terms(_observed, linear, alpha, rows))

    def expected(self, linear: np.ndarray, alpha: float, rows: slice | None = None) -> "Expected":
        if not self.family.is_canonical:
            return Expected(*self.terms(_expected, linear, alpha, rows))
        value, score, weight = self.terms(_observed, linear, alpha, rows)
        return Expected(-2 * value, score, weight)


class Observed(NamedTuple):
    """The log-likelihood up to a constant, its slope, and minus its second derivative."""

    value: Array
    score: Array
    weight: Array
    #: Likewise in the negative binomial's alpha.
    alpha_score: Array = None
    alpha_weight: Array = None
    cross_weight: Array = None


class Expected(NamedTuple):
    deviance: Array
    score: Array
    weight: Array

    @property
    def pearson(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.where(self.score == 0, 0.0, self.score**2 / self.weight)


def _observed(family: GlmFamily, eta: Array, y: Array, alpha: Array) -> tuple:
    def value(eta: Array, alpha: Array) -> Array:
        return -family.deviance(eta, y, alpha) / 2

    def in_eta(alpha: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda at: value(at, alpha), (eta,), (jnp.ones_like(eta),))

    weight = -slope(functools.partial(slope, lambda at: value(at, alpha)), eta)
    if not family.distribution.has_alpha:
        return *in_eta(alpha), weight

    def whole(alpha: Array) -> Array:
        return value(eta, alpha) + family.distribution.saturated(y, alpha)

    alpha_score, curvature = jax.jvp(functools.partial(slope, whole), (alpha,), (np.float64(1),))
    score, cross = jax.jvp(lambda at: in_eta(at)[1], (alpha,), (np.float64(1),))
    return whole(alpha), score, weight, alpha_score, -curvature, -cross


def scores(family: GlmFamily, eta: Array, y: Array, alpha: Array) -> tuple:
    """The slopes alone, in eta and any alpha, which take a third of the time."""
    return _observed(family, eta, y, alpha)[1:4:2]


def slopes_and_values(family: GlmFamily, eta: Array, y: Array, alpha: Array) -> tuple:
    """Minus half the deviance, and its slope."""
    return jax.jvp(lambda at: -family.deviance(at, y, alpha) / 2, (eta,), (jnp.ones_like(eta),))


def expected_weight(family: GlmFamily, eta: Array, alpha: Array) -> Array:
    """The second derivative is linear in y, so its expectation is its value at the mean."""
    mean, deviance = family.link.mean(eta), family._replace(is_signed=False).deviance
    return slope(functools.partial(slope, lambda at: deviance(at, mean, alpha) / 2), eta)


def _expected(family: GlmFamily, eta: Array, y: Array, alpha: Array) -> tuple:
    deviance, rise = jax.jvp(lambda at: family.deviance(at, y, alpha), (eta,), (eta * 0 + 1,))
    return deviance, -rise / 2, jnp.maximum(expected_weight(family, eta, alpha), 0.0)


def weight_slopes(family: GlmFamily, eta: Array, y: Array, alpha: Array) -> tuple:
    """The expected weight, and its first and second derivatives."""

    def weight(eta: Array) -> Array:
        if family.is_canonical:
            return _observed(family, eta, y, alpha)[2]
        return expected_weight(family, eta, alpha)

    first = functools.partial(slope, weight)
    return weight(eta), first(eta), slope(first, eta)


def saturated(family: GlmFamily, size: Array, y: Array, _: Array) -> tuple:
    """The saturated log-density and its slope in log `size`, which takes the place of `eta`."""
    return jax.jvp(functools.partial(family.distribution.saturated, y), (size,), (size,))


def _mean(family: GlmFamily, eta: Array, *_: Array) -> tuple:
    return jax.jvp(family.link.mean, (eta,), (jnp.ones_like(eta),))


def mean_and_slope(family: GlmFamily, eta: np.ndarray) -> np.ndarray:
    rows = Response(family, eta, np.ones(len(eta)))
    return rows.terms(_mean, eta, 0.0) if len(eta) else np.zeros((2, 0))


def _weighted(terms: Terms, family: GlmFamily, packed: Array) -> Array:
    """One array goes in and one comes out, because each costs as much as a thousand rows."""
    (eta, y, weights), alpha = packed[:-1].reshape(3, -1), packed[-1]
    return jnp.stack(
        [jnp.where(weights > 0, weights * t, 0.0) for t in terms(family, eta, y, alpha)]
    )


_WEIGHTED = Tiered(_weighted, static=2)


def _block(
    terms: Terms, family: GlmFamily, eta: Array, y: Array, weights: Array, alpha: float
) -> np.ndarray:
    count = len(eta)
    size = SHORT_BLOCK if count <= SHORT_BLOCK else bucket(max(count, 4 * SHORT_BLOCK))
    packed = aligned(3 * size + 1)
    vectors, packed[-1] = packed[:-1].reshape(3, size), alpha
    vectors[0, :count], vectors[1, :count], vectors[2, :count] = eta, y, weights
    vectors[:, count:] = 0.0
    with jax.default_device(host_device()):
        # Long blocks mean many rows, which repay the optimiser at once.
        run = _WEIGHTED.suited_to(size if size == SHORT_BLOCK else np.inf, terms, family, packed)
        return np.asarray(run(terms, family, packed))[:, :count]

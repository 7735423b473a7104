"""What autodiff gives for each row: derivatives of its log-density in the linear predictor."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.engine import sum_over_blocks
from jaxtests.base.likelihood import slope
from jaxtests.base.matrix import BLOCK_ROWS, Index
from jaxtests.base.runtime import Array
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

    def block(self, terms: Terms, linear: np.ndarray, rows: slice, alpha: float) -> Any:
        """The weighted `terms` of one block of rows, where x'beta is `linear`."""
        eta = linear if self.offset is None else linear + self.offset[rows]
        return _block(terms, self.family, eta, self.y[rows], self.weights[rows], alpha)

    def by_row(self, terms: Terms, linear: np.ndarray, alpha: float) -> Any:
        """The weighted `terms` of every row."""
        count, parts = len(self.y), {}

        def work(rows: slice) -> tuple:
            parts[rows.start] = self.block(terms, linear[rows], rows, alpha)
            return ()

        sum_over_blocks(work, count, BLOCK_ROWS[count >= 3 * BLOCK_ROWS[1]], 1)
        ordered = [parts[first] for first in sorted(parts)]
        return _like(ordered[0], map(np.concatenate, zip(*ordered, strict=True)))


class Observed(NamedTuple):
    """The log-likelihood up to a constant, its slope, and minus its second derivative."""

    value: Array
    score: Array
    weight: Array


class ObservedWithAlpha(NamedTuple):
    value: Array
    score: Array
    weight: Array
    alpha_score: Array
    alpha_weight: Array
    cross_weight: Array


class Expected(NamedTuple):
    score: Array
    weight: Array
    deviance: Array
    pearson: Array


def observed(family: GlmFamily, eta: Array, y: Array, alpha: Array) -> tuple:
    def value(eta: Array, alpha: Array) -> Array:
        kernel = -family.deviance(eta, y, alpha) / 2
        distribution = family.distribution
        return kernel + distribution.saturated(y, alpha) if distribution.has_alpha else kernel

    def score(eta: Array, alpha: Array) -> Array:
        return slope(lambda at: value(at, alpha), eta)

    def alpha_score(alpha: Array) -> Array:
        return slope(lambda at: value(eta, at), alpha)

    terms = Observed(value(eta, alpha), score(eta, alpha), -slope(lambda at: score(at, alpha), eta))
    if not family.distribution.has_alpha:
        return terms
    cross = -slope(lambda at: score(eta, at), alpha)
    return ObservedWithAlpha(*terms, alpha_score(alpha), -slope(alpha_score, alpha), cross)


def _expected_weight(family: GlmFamily, eta: Array, alpha: Array) -> Array:
    """The second derivative is linear in y, so its expectation is its value at the mean."""
    mean = family.link.mean(eta)
    return slope(functools.partial(slope, lambda at: family.deviance(at, mean, alpha) / 2), eta)


def expected(family: GlmFamily, eta: Array, y: Array, alpha: Array) -> Expected:
    deviance, gradient = jax.jvp(lambda at: family.deviance(at, y, alpha), (eta,), (eta * 0 + 1,))
    weight = jnp.maximum(_expected_weight(family, eta, alpha), 0.0)
    pearson = jnp.where(gradient == 0, 0.0, (gradient / 2) ** 2 / weight)
    return Expected(-gradient / 2, weight, deviance, pearson)


def weight_slopes(family: GlmFamily, eta: Array, _: Array, alpha: Array) -> tuple:
    """The expected weight, and its first and second derivatives."""
    weight = functools.partial(_expected_weight, family, alpha=alpha)
    first = functools.partial(slope, weight)
    return weight(eta), first(eta), slope(first, eta)


def saturated(family: GlmFamily, size: Array, y: Array, _: Array) -> tuple:
    """The saturated log-density and its slope in log `size`, which takes the place of `eta`."""
    return jax.jvp(functools.partial(family.distribution.saturated, y), (size,), (size,))


def _mean(family: GlmFamily, eta: Array, *_: Array) -> tuple:
    return jax.jvp(family.link.mean, (eta,), (jnp.ones_like(eta),))


def mean_and_slope(family: GlmFamily, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (
        Response(family, eta, np.ones(len(eta))).by_row(_mean, eta, 0.0) if len(eta) else (eta, eta)
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
def _weighted(
    terms: Terms, family: GlmFamily, eta: Array, y: Array, weights: Array, alpha: Array
) -> tuple:
    return jax.tree.map(
        lambda term: jnp.where(weights > 0, weights * term, 0.0), terms(family, eta, y, alpha)
    )


def _block(
    terms: Terms, family: GlmFamily, eta: Array, y: Array, weights: Array, alpha: float
) -> Any:
    count, vectors = len(eta), (eta, y, weights)
    size = BLOCK_ROWS[count > BLOCK_ROWS[0]]
    if count < size:
        padded = np.zeros((3, size))
        padded[:, :count] = vectors
        vectors = tuple(padded)
    with jax.default_device(_host_device()):
        results = _weighted(terms, family, *vectors, np.float64(alpha))
    return _like(results, (np.asarray(result)[:count] for result in results))


def _like(model: tuple, values: Any) -> Any:
    return getattr(type(model), "_make", tuple)(values)


@functools.cache
def _host_device() -> Any:
    """The CPU, as the rows are in its memory; unless JAX was told to use only other platforms."""
    platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
    return jax.devices("cpu" if not platforms or "cpu" in platforms else None)[0]

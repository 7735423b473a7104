"""Inverses of information matrices, on any subset of the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.runtime import Array

#: A pivot below this share of its diagonal entry is rounding error.
SINGULAR_PIVOT = 1e-14
# Up to this size a loop of fused array operations beats one LAPACK call per matrix.
_LARGEST_SWEEP = 24
# Up to this many columns, one dot product per entry beats a matrix product.
_LARGEST_UNROLLED = 3


class Inverse(NamedTuple):
    """A positive semi-definite inverse, zero outside the chosen rows and columns.

    `pivots` are the share of each diagonal entry that the earlier ones leave unexplained, so they
    do not depend on units. If one is not positive, `matrix` inverts a definite matrix nearby.
    """

    matrix: Array
    pivots: Array

    @property
    def definite(self) -> Array:
        return self.pivots.min() > SINGULAR_PIVOT


def invert(matrix: Array, chosen: Array) -> Inverse:
    """Invert the block of a symmetric matrix in the `chosen` rows and columns."""
    block = chosen[:, None] & chosen
    padded = jnp.where(block, matrix, np.eye(len(chosen)))
    inverse, pivots = _sweep(padded) if len(chosen) <= _LARGEST_SWEEP else _cholesky(padded)
    return Inverse(jnp.where(block, inverse, 0.0), pivots)


def diagonal(matrix: Array) -> Array:
    return matrix.reshape(-1)[:: len(matrix) + 1]


def symmetric(triangle: Array, size: int) -> Array:
    """The symmetric matrix whose lower triangle, row by row, is `triangle`."""
    index = np.arange(size)
    high, low = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return triangle[high * (high + 1) // 2 + low]


def gram(columns: Array, weights: Array) -> Array:
    """X'WX, given X' and the diagonal of W."""
    if len(columns) > _LARGEST_UNROLLED:
        return (columns * weights) @ columns.T
    pairs = zip(*np.tril_indices(len(columns)), strict=True)
    return symmetric(
        jnp.stack([(columns[j] * columns[k]) @ weights for j, k in pairs]), len(columns)
    )


def _sweep(matrix: Array) -> tuple[Array, Array]:
    """Gauss-Jordan elimination that keeps the matrix symmetric: the sweep operator."""
    size = abs(diagonal(matrix))
    index = np.arange(len(matrix))

    def sweep_one(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        swept, pivots = state
        row = lax.dynamic_index_in_dim(swept, k, keepdims=False)
        pivot = lax.dynamic_index_in_dim(row, k, keepdims=False)
        floor = SINGULAR_PIVOT * lax.dynamic_index_in_dim(size, k, keepdims=False)
        reciprocal = jnp.where(floor > 0, 1 / jnp.maximum(abs(pivot), floor), 0.0)
        at = index == k
        row = jnp.where(at, -1.0, row)
        swept = jnp.where(at[:, None] | at, 0.0, swept) - (row * reciprocal)[:, None] * row
        return swept, jnp.where(at, pivot, pivots)

    swept, pivots = lax.fori_loop(0, len(matrix), sweep_one, (matrix, size))
    return -swept, jnp.where(SINGULAR_PIVOT * size > 0, pivots / size, 0.0)


def _cholesky(matrix: Array) -> tuple[Array, Array]:
    size = abs(diagonal(matrix))
    scale = lax.rsqrt(jnp.where(size > 0, size, 1.0))
    unit = matrix * scale[:, None] * scale
    identity = jnp.eye(len(matrix))

    def fails(ridge: Array) -> Array:
        factor = jnp.linalg.cholesky(lax.stop_gradient(unit) + ridge * identity)
        return jnp.isnan(factor[-1, -1]) & (ridge < 1e6)

    ridge = lax.while_loop(fails, lambda ridge: jnp.maximum(ridge * 1e3, 1e-12), jnp.zeros(()))
    factor = jnp.linalg.cholesky(unit + ridge * identity)
    root = jax.scipy.linalg.solve_triangular(factor, identity, lower=True) * scale
    pivots = diagonal(factor) ** 2
    # With a ridge, the entries that needed it most are the ones to report as singular.
    return root.T @ root, jnp.where((ridge > 0) & (pivots <= 10 * pivots.min()), 0.0, pivots)

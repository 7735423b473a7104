"""Inverses of information matrices, on any subset of the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.runtime import Array, module_of

#: A pivot below this share of its diagonal entry is rounding error.
SINGULAR_PIVOT = 1e-14
# Up to this size a loop of fused array operations beats one LAPACK call per matrix.
_LARGEST_SWEEP = 24
# Up to this many columns, one dot product per entry beats a matrix product.
_LARGEST_UNROLLED = 3
_RIDGES = (0.0, 1e-12, 1e-9, 1e-6, 1e-3, 1.0, 1e3, 1e6)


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
    if not len(chosen):
        return Inverse(matrix, np.ones(1))
    xp, block = module_of(matrix), chosen[:, None] & chosen
    padded = xp.where(block, matrix, np.eye(len(chosen)))
    small = xp is not np and len(chosen) <= _LARGEST_SWEEP
    inverse, pivots = _sweep(padded) if small else _cholesky(padded)
    return Inverse(xp.where(block, inverse, 0.0), pivots)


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
    xp, size = module_of(matrix), abs(diagonal(matrix))
    scale = 1 / xp.sqrt(xp.where(size > 0, size, 1.0))
    unit = matrix * scale[:, None] * scale
    ridge, factor, inverse = (_host_factor if xp is np else _kernel_factor)(unit)
    root, pivots = inverse * scale, diagonal(factor) ** 2
    # With a ridge, the entries that needed it most are the ones to report as singular.
    return root.T @ root, xp.where((ridge > 0) & (pivots <= 10 * pivots.min()), 0.0, pivots)


def _kernel_factor(unit: Array) -> tuple[Array, Array, Array]:
    """The first ridge that makes `unit` definite, the Cholesky factor then, and its inverse."""
    identity = jnp.eye(len(unit))

    def fails(ridge: Array) -> Array:
        factor = jnp.linalg.cholesky(lax.stop_gradient(unit) + ridge * identity)
        return jnp.isnan(factor[-1, -1]) & (ridge < _RIDGES[-1])

    ridge = lax.while_loop(fails, lambda ridge: jnp.maximum(ridge * 1e3, _RIDGES[1]), jnp.zeros(()))
    factor = jnp.linalg.cholesky(unit + ridge * identity)
    return ridge, factor, jax.scipy.linalg.solve_triangular(factor, identity, lower=True)


def _host_factor(unit: np.ndarray) -> tuple[Array, Array, Array]:
    from scipy.linalg import lapack

    ridges = list(_RIDGES[:4])
    for ridge in ridges:
        factor, failed = lapack.dpotrf(unit + ridge * np.eye(len(unit)) if ridge else unit, True)
        if not failed:
            return ridge, factor, lapack.dtrtri(factor, True)[0]
        if len(ridges) == 4 and ridge == ridges[-1] and np.isfinite(unit).all():
            # Truly indefinite. This ridge turns the most negative curvature over.
            ridges.append(-2 * np.linalg.eigvalsh(unit)[0])
    return ridge, np.zeros_like(unit), np.full_like(unit, np.nan)


def root_of(covariance: np.ndarray) -> np.ndarray:
    """A square matrix R with R R' equal to a positive semi-definite matrix on the host."""
    scale = np.sqrt(np.where(diagonal(covariance) > 0, diagonal(covariance), 1.0))
    unit = covariance / scale[:, None] / scale
    try:
        return scale[:, None] * np.linalg.cholesky(unit)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(unit)
        return scale[:, None] * vectors * np.sqrt(values.clip(0))

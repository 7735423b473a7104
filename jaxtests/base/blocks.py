"""Products of one block of a design, which is columns-first: a NumPy or a SciPy sparse array."""

from typing import Any

import numpy as np

Block = Any

#: Blocks have up to this many rows when there are few rows or very many columns.
SHORT_BLOCK = 2048

_CACHE_NUMBERS = 2**16
_FEWEST_RELEASING = 500


def cache_runs(block: np.ndarray) -> list[slice]:
    """Runs of a block's rows that are short enough for a temporary copy to stay in the cache."""
    size = max(_CACHE_NUMBERS // max(len(block), 1), 4 * len(block), 256)
    return [slice(first, first + size) for first in range(0, block.shape[1], size)]


def block_product(left: Block, right: Block) -> np.ndarray:
    """`left @ right.T`. NumPy keeps the GIL for a small result, so such a one is made in parts."""
    if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
        product = left @ right.T
        return product if isinstance(product, np.ndarray) else product.toarray()
    count, size = left.shape[1], len(left) * len(right)
    parts = 1 << (_FEWEST_RELEASING // max(size, 1)).bit_length()
    if count <= SHORT_BLOCK or parts == 1 or not size:
        return left @ right.T
    even = count - count % parts
    stacked = left[:, :even].reshape(len(left), parts, -1).transpose(1, 0, 2)
    products = stacked @ right[:, :even].reshape(len(right), parts, -1).transpose(1, 2, 0)
    return products.sum(0) + left[:, even:] @ right[:, even:].T


def block_sum(block: Block, weights: np.ndarray) -> np.ndarray:
    """X'w for one block."""
    return block_product(block, weights[None])[:, 0]


def block_gram(block: Block, weights: np.ndarray) -> np.ndarray:
    """X'WX for one block. A matrix times its own transpose takes BLAS half the work."""
    if not isinstance(block, np.ndarray):
        return block_product(block * weights, block)
    is_signed = weights.min() < 0
    roots, total = np.sqrt(abs(weights) if is_signed else weights), np.zeros((len(block),) * 2)
    for run in cache_runs(block):
        scaled = block[:, run] * roots[run]
        total += np.dot(scaled, scaled.T)
    if is_signed:
        scaled = block[:, weights < 0] * roots[weights < 0]
        total -= 2 * np.dot(scaled, scaled.T)
    return total


def block_squares(block: Block, weights: np.ndarray) -> np.ndarray:
    """The diagonal of X'WX."""
    if not isinstance(block, np.ndarray):
        return (block * block) @ weights
    return np.einsum("jm,jm,m->j", block, block, weights)


def weighted_rows(
    block: Block, weights: np.ndarray, last: np.ndarray, dtype: Any = np.float64
) -> Block:
    """WX with one more column, so that one product serves both."""
    if not isinstance(block, np.ndarray):
        from scipy import sparse

        parts: Any = [block * weights, last[None]]
        return sparse.vstack(parts, "csr", dtype)
    weighted: np.ndarray = np.empty((len(block) + 1, len(last)), dtype)
    np.multiply(block, weights, weighted[:-1])
    weighted[-1] = last
    return weighted

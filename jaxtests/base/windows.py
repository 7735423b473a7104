"""Handing large host arrays to XLA without a copy.

XLA reads an array in place only if it starts on a 64-byte boundary, and NumPy's rarely do. Its copy
goes to fresh pages and costs a tenth of a call. So a part of an array is passed as a slightly
larger aligned window on the whole, with the part's offset.
"""

import dataclasses
import math
import threading

import jax
import numpy as np
from jax import lax

from jaxtests.base.runtime import Array, Tree

_ALIGNMENT = 64
_WINDOWED_BYTES = range(2**17, 2**24)
_THREAD = threading.local()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Window:
    """An array of `shape` that starts at `offset` in `flat`."""

    flat: Array
    offset: Array
    shape: tuple[int, ...] = dataclasses.field(metadata={"static": True})


def is_window(node: Tree) -> bool:
    return isinstance(node, Window)


def windowed(slot: int, array: Array) -> Array | Window:
    """A window on `array`. It may use this thread's buffer for `slot`, until the next call."""
    if not isinstance(array, np.ndarray) or array.nbytes not in _WINDOWED_BYTES:
        return array
    size, whole = array.size + _ALIGNMENT // array.itemsize, array.base
    if isinstance(whole, np.ndarray) and _lie_flat(array, whole):
        offset = array.ctypes.data % _ALIGNMENT // array.itemsize
        start = (array.ctypes.data - whole.ctypes.data) // array.itemsize - offset
        if 0 <= start <= whole.size - size:
            return Window(
                np.asarray(whole).ravel()[start : start + size], np.int64(offset), array.shape
            )
    buffers, needed = vars(_THREAD), array.nbytes + 2 * _ALIGNMENT
    if len(buffers.get(str(slot), ())) < needed:
        buffers[str(slot)] = np.zeros(needed, np.uint8)
    buffer = buffers[str(slot)]
    flat = np.ndarray(size, array.dtype, buffer, -buffer.ctypes.data % _ALIGNMENT)
    flat[: array.size].reshape(array.shape)[...] = array
    return Window(flat, np.int64(0), array.shape)


def aligned(size: int) -> np.ndarray:
    """An empty float64 vector that XLA will read in place."""
    buffer = np.empty(8 * size + _ALIGNMENT, np.uint8)
    return np.ndarray(size, np.float64, buffer, -buffer.ctypes.data % _ALIGNMENT)


def _lie_flat(part: np.ndarray, whole: np.ndarray) -> bool:
    in_step = (part.ctypes.data - whole.ctypes.data) % part.itemsize == 0
    return (
        part.flags.c_contiguous
        and whole.flags.c_contiguous
        and part.dtype == whole.dtype
        and in_step
    )


def cut(array: Array | Window, first: Array, count: int) -> Array:
    """`array[first : first + count]`, inside a kernel."""
    if not isinstance(array, Window):
        return lax.dynamic_slice_in_dim(array, first, count)
    each = math.prod(array.shape[1:])
    part = lax.dynamic_slice_in_dim(array.flat, array.offset + first * each, count * each)
    return part.reshape(count, *array.shape[1:])

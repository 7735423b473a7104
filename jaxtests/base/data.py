"""Users' arrays, dicts and data frames as checked, padded rows."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.model import Support
from jaxtests.base.runtime import Array, Tree, is_concrete, namespace
from jaxtests.support.errors import InputError

# Row counts are rounded up to these times a power of ten: round sizes fit exactly, and padding is
# at most 22% of the rows.
_BUCKETS = (10, 12.5, 16, 20, 25, 32, 40, 50, 64, 80, 100)
# One small data set is padded up to this many rows, which costs microseconds and saves compiles.
_SMALL_ROWS = 256
_SMALL_NUMBERS = 16_384


#: `shaped(shape, dtype)`. Cached, since a small fit needs several and each takes microseconds.
shaped = functools.lru_cache(maxsize=256)(jax.ShapeDtypeStruct)


class Rows(NamedTuple):
    """One data set. Padding repeats a real row, with weight 0: a zero row could give NaN."""

    y: Tree
    x: Tree
    weights: Array

    def valid(self, support: Support | None) -> Array:
        """Whether every value is finite and every `y` is in the support."""
        floats = [a for a in jax.tree.leaves((self.y, self.x)) if a.dtype == np.float64]
        checks = [jnp.isfinite(a).all() for a in floats]
        if support is not None:
            checks += [support.contains(a.astype(float)).all() for a in jax.tree.leaves(self.y)]
        return jnp.all(jnp.array(checks))


class Labelled:
    """A matrix with a label for each column, which the coefficients that multiply it inherit."""

    def __init__(self, values: np.ndarray, labels: list[str]) -> None:
        self.values, self.labels = values, labels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.values, dtype, copy=copy)


def as_columns(data: Any, name: str) -> Tree:
    """An array or a dict of arrays, in 64-bit or boolean dtypes. `None` stays `None`."""
    if data is None:
        return None
    if isinstance(data, Labelled):
        return data.values
    if hasattr(data, "columns"):
        if len(set(data.columns)) < len(data.columns):
            raise InputError(f"{name} has two columns with one name; rename or drop one.")
        data = {column: data[column] for column in data.columns}
    if not isinstance(data, Mapping):
        return _as_array(data, name)
    if not data:
        raise InputError(f"{name} has no columns.")
    return {str(key): _as_array(column, f"{name}[{key!r}]") for key, column in data.items()}


def _as_array(data: Any, name: str) -> Array:
    try:
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        array = np.asarray(data) if isinstance(data, np.ndarray) else namespace(data).asarray(data)
        if array.dtype == object and not any(isinstance(item, str) for item in array.flat):
            array = np.asarray(data, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be numbers, in rows of one length and with none missing ({error})."
        ) from error
    kind = "f" if jnp.issubdtype(array.dtype, jnp.floating) else array.dtype.kind
    if kind not in "fiub":
        raise InputError(
            f"{name} holds {array.dtype} values, not real numbers. Code text or dates as numbers "
            "yourself, for example (y == 'bad') for the event."
        )
    return array.astype({"f": np.float64, "b": np.bool_}.get(kind, np.int64), copy=False)


def named(data: Tree, name: str) -> list[tuple[str, Array]]:
    """Each array in `data`, with what a message should call it."""
    if isinstance(data, dict):
        return [(f"{name}[{key!r}]", column) for key, column in data.items()]
    return [] if data is None else [(name, data)]


def common_shape(arrays: list[tuple[str, Array]], axes: int) -> tuple[int, ...]:
    """The leading `axes` that all the arrays share: (rows,), or (data sets, rows)."""
    first, shape = arrays[0][0], arrays[0][1].shape[:axes]
    meaning = "observations" if axes == 1 else "data sets and a second axis of observations"
    for name, array in arrays:
        if array.ndim < axes:
            raise InputError(f"{name} has shape {array.shape}; it needs a first axis of {meaning}.")
        if array.shape[:axes] != shape:
            raise InputError(
                f"{name} has shape {array.shape} but {first} has {arrays[0][1].shape}; they must "
                f"agree in a first axis of {meaning}."
            )
    if 0 in shape:
        raise InputError(f"{first} has no rows (its shape is {arrays[0][1].shape}).")
    return tuple(shape)


def require_valid(y: Tree, x: Tree, support: Support | None) -> None:
    """Raise an error that names the first row which is not finite or not in the support."""
    for name, array in named(y, "y") + named(x, "x"):
        _require(np.isfinite(array), array, name, "Drop or fill in such rows first.")
    if support is not None:
        for name, array in named(y, "y"):
            remedy = f"The model takes {support}; correct the data or choose another model."
            _require(support.contains(np.asarray(array, np.float64)), array, name, remedy)


def _require(good: Array, array: Array, name: str, remedy: str) -> None:
    if not good.all():
        at = np.unravel_index(np.argmin(good), good.shape)
        column = f", column {at[1]}" if len(at) == 2 else ""
        rows = np.count_nonzero(~good.reshape(len(good), -1).all(1))
        others = f" (and {rows - 1:,} more)" if rows > 1 else ""
        raise InputError(f"{name} is {array[at]} in row {at[0]}{column}{others}. {remedy}")


def bucket(count: int) -> int:
    """The padded size for `count` rows, so that nearby sizes share compiled code."""
    if count <= 8:
        return count
    decade = 10 ** (len(str(count)) - 2) if count >= 10 else 1
    return next(size for size in (math.ceil(step * decade) for step in _BUCKETS) if size >= count)


def single_bucket(count: int, data: Tree) -> int:
    """The padded size for a data set that is analysed on its own."""
    light = numbers_per_row(data) * _SMALL_ROWS <= _SMALL_NUMBERS
    return _SMALL_ROWS if light and count <= _SMALL_ROWS else bucket(count)


def numbers_per_row(data: Tree, axes: int = 1) -> int:
    return sum(math.prod(leaf.shape[axes:]) for leaf in jax.tree.leaves(data))


def pad(data: Tree, size: int, axis: int = 0) -> Tree:
    """Lengthen `axis` to `size` by repeating the last entry."""

    def lengthen(array: Array) -> Array:
        count = array.shape[axis]
        if count == size:
            return array
        array = np.asarray(array) if is_concrete(array) else array
        return array.take(np.minimum(np.arange(size), count - 1), axis=axis)

    return jax.tree.map(lengthen, data)


def row_weights(count: int, size: int) -> np.ndarray:
    return (np.arange(size) < count).astype(np.float64)


def one_row(data: Tree, axes: int = 1) -> Tree:
    """The shape of one row of `data`."""
    return jax.tree.map(lambda leaf: shaped(leaf.shape[axes:], leaf.dtype), data)


def cast(data: Tree, like: Tree) -> Tree:
    """`data`, which may be only some of the columns of `like`, in its dtypes."""
    if isinstance(data, dict):
        return {name: cast(column, like[name]) for name, column in data.items()}
    return None if data is None else data.astype(like.dtype, copy=False)


def merge(some: Tree, others: Tree) -> Tree:
    """Join two sets of columns, either of which may be `None`."""
    return others if some is None else some if others is None else some | others

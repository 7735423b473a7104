"""The rows that a classifier reads, in blocks that fit the cache and on every core."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxtests.base.engine import sum_over_blocks
from jaxtests.classify.labels import require_same_order
from jaxtests.decision.arguments import named_columns, numeric_array
from jaxtests.support.errors import InputError, listing

_CACHE_NUMBERS = 2**17
_SHORTEST_PRODUCT = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """The user's array of rows and columns, in its own dtype and layout."""

    values: np.ndarray
    #: The columns' names, if they came with any.
    names: tuple[Hashable, ...] | None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def read(self, rows: slice | np.ndarray, columns: slice | np.ndarray) -> np.ndarray:
        """A float64 block. It is the caller's own to change if `rows` is an array."""
        values = self.values
        if isinstance(rows, np.ndarray) and values.flags.c_contiguous:
            block = values.take(rows, 0)
        elif isinstance(rows, np.ndarray) and values.flags.f_contiguous:
            block = values.T.take(rows, 1).T
        else:
            block = values[rows]
        return block[:, columns].astype(np.float64, copy=False)

    def refuse_extremes(self) -> InputError:
        """The error for a result that was not finite."""
        names = column_names(self.names, self.width)
        for first in range(0, len(self), size := block_rows(self.width)):
            for row, column in np.argwhere(~np.isfinite(self.values[first : first + size]))[:1]:
                return InputError(
                    f"X is {self.values[first + row, column]} in row {first + row:,}, column "
                    f"{names[column]}. Leave out or impute rows with NaN or infinite values."
                )
        return InputError("X has values too large or too small to square. Rescale its columns.")


def column_names(names: Sequence[Hashable] | None, width: int) -> list[str]:
    return [f"x{j}" for j in range(width)] if names is None else [str(name) for name in names]


def read_features(given: Any, wanted: Sequence[Hashable] | None = None) -> Features:
    """From an array, a frame or a dict of columns. Named columns are matched to `wanted`."""
    names = named_columns(given)
    if names is not None and wanted is not None:
        if missing := set(wanted).difference(names):
            absent = listing(name for name in wanted if name in missing)
            raise InputError(f"X lacks columns that the fit used: {absent}.")
        is_whole, names = names == tuple(wanted), tuple(wanted)
    else:
        is_whole = True
    if isinstance(given, Mapping):
        require_same_order(X=given)
    if names and not (is_whole and _is_one_array(given)):
        values = numeric_array([numeric_array(given[n], f"column {n} of X") for n in names], "X").T
    else:
        values = numeric_array(given, "X")
    if values.ndim != 2 or not values.size:
        raise InputError(
            f"X must have rows and columns; got the shape {values.shape}. "
            "For one column, pass X.reshape(-1, 1); for one row, [X]."
        )
    return Features(values, names)


def _is_one_array(frame: Any) -> bool:
    """Whether a pandas frame converts to numbers at once, which may need no copy."""
    dtypes = getattr(frame, "dtypes", [None])
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)


def block_rows(numbers: int, *, products: bool = False) -> int:
    """How many rows of this many numbers fit the cache. Products with wide matrices need more."""
    return max(_CACHE_NUMBERS // numbers, _SHORTEST_PRODUCT if products else 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Groups:
    """The rows' positions, class by class."""

    order: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(codes: np.ndarray) -> "Groups":
        return Groups(np.argsort(codes, kind="stable"), np.bincount(codes))

    @functools.cached_property
    def edges(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.counts)]

    def without(self, row: int, code: int) -> "Groups":
        return Groups(self.order[self.order != row], self.counts - (np.arange(len(self)) == code))

    def only(self, code: int) -> "Groups":
        rows = self.order[self.edges[code] : self.edges[code + 1]]
        return Groups(rows, self.counts * (np.arange(len(self)) == code))

    def __len__(self) -> int:
        return len(self.counts)

    def total(self, work: Callable[[int, np.ndarray], tuple], size: int, width: int) -> tuple:
        """Add up `work(code, rows)` over runs of at most `size` rows, each from one class."""
        edges = self.edges

        def run(span: slice) -> tuple:
            first, last = np.searchsorted(edges, [span.start, span.stop - 1], "right") - 1
            parts = (
                work(code, self.order[start : min(start + size, end)])
                for code in range(first, last + 1)
                for end in [min(span.stop, edges[code + 1])]
                for start in range(max(span.start, edges[code]), end, size)
            )
            return functools.reduce(lambda a, b: tuple(map(operator.add, a, b)), parts)

        return sum_over_blocks(run, len(self.order), 8 * size, width)

"""A design matrix on the host that is read in blocks of rows, and need never exist whole.

Blocks are columns-first: `read` gives an array of (columns, rows).
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxtests.base.blocks import SHORT_BLOCK, Block, block_gram, cache_runs
from jaxtests.base.engine import sum_over_blocks

#: A run of rows, or their positions.
Index = slice | np.ndarray

#: A larger matrix is built afresh, a block at a time, in every pass over it.
_MOST_STORED_BYTES = 2**31
_LONGEST_BLOCK, _BLOCK_NUMBERS = 64_000, 2**23
# Sparse products win where a row has at most one entry in this many columns.
_SPARSENESS = 16


class Computed(NamedTuple):
    """Columns that `fill(out, rows)` writes on demand."""

    width: int
    fill: Callable[[np.ndarray, Index], object]
    #: For columns like dummies, with one entry in a row: that entry's column and its value.
    entry: Callable[[Index], tuple[np.ndarray, np.ndarray]] | None = None


#: An array piece is columns-first, of any numeric dtype and layout, and may be memory-mapped.
Piece = np.ndarray | Computed


@dataclasses.dataclass(frozen=True, eq=False)
class Matrix:
    """`pieces` side by side, on `count` rows: all of theirs, or those in `index`."""

    pieces: tuple[Piece, ...]
    count: int
    index: np.ndarray | None = None
    #: Whether its one piece is a float64 copy that nothing else can change.
    is_stored: bool = False

    @functools.cached_property
    def edges(self) -> list[int]:
        return [0, *itertools.accumulate(map(_width, self.pieces))]

    @property
    def width(self) -> int:
        return self.edges[-1]

    def read(
        self, rows: Index, out: np.ndarray | None = None, *, rounded: bool = False
    ) -> np.ndarray:
        """Some rows, in `out` if that is given, which is float64 unless `rounded`.

        The result may be a view: do not write to it.
        """
        rows = rows if self.index is None else self.index[rows]
        if out is None:
            if len(self.pieces) == 1 and isinstance(self.pieces[0], np.ndarray):
                return np.asarray(self.pieces[0][:, rows], np.float64)
            length = len(range(self.count)[rows] if isinstance(rows, slice) else rows)
            out = np.empty((self.width, length))
        for piece, (first, end) in zip(self.pieces, itertools.pairwise(self.edges), strict=True):
            if not isinstance(piece, Computed):
                _copy(out[first:end], piece[:, rows])
            elif rounded:
                piece.fill(exact := np.empty((piece.width, out.shape[1])), rows)
                out[first:end] = exact
            else:
                piece.fill(out[first:end], rows)
        return out

    @functools.cached_property
    def is_sparse(self) -> bool:
        entries = sum(
            1 if getattr(piece, "entry", None) else _width(piece) for piece in self.pieces
        )
        return self.width > max(_SPARSENESS * entries, 4 * _SPARSENESS)

    def block(self, rows: slice) -> Block:
        """Like `read`, but a sparse matrix gives a sparse array."""
        if not self.is_sparse:
            return self.read(rows)
        from scipy import sparse

        source, parts = rows if self.index is None else self.index[rows], []
        for piece, first in zip(self.pieces, self.edges, strict=False):
            if isinstance(piece, Computed) and piece.entry:
                places, values = piece.entry(source)
                parts.append((places[None] + first, values[None]))
            else:
                values = Matrix((piece,), self.count, self.index).read(rows)
                places = np.arange(first, first + len(values))[:, None]
                parts.append((np.broadcast_to(places, values.shape), values))
        places, values = (np.concatenate(side).T for side in zip(*parts, strict=True))
        starts = np.arange(0, values.size + 1, values.shape[1])
        return sparse.csc_array((values.ravel(), places.ravel(), starts), (self.width, len(values)))

    def total(self, work: Callable[[Block, slice], tuple], *, wide: bool = False) -> tuple:
        """Add up `work(block, rows)` over all the rows, on every core.

        `wide` says that `work` makes a dense array as large as the block.
        """
        return self.over_rows(lambda rows: work(self.block(rows), rows), wide=wide)

    def over_rows(self, work: Callable[[slice], tuple], *, wide: bool = True) -> tuple:
        size = block_rows(self.count, 1 if self.is_sparse and not wide else self.width)
        return sum_over_blocks(work, self.count, size, self.width)

    @property
    def can_be_stored(self) -> bool:
        return 8 * self.width * self.count <= _MOST_STORED_BYTES and not self.is_sparse

    def stored(self) -> "Matrix":
        """One copy, which is faster to read again and again; unless it is huge or sparse."""
        if self.is_stored or not self.can_be_stored:
            return self
        self.copy_to(whole := blank(self.width, self.count))
        return Matrix((whole,), self.count, is_stored=True)

    def copy_to(self, whole: np.ndarray) -> None:
        def fill(rows: slice) -> tuple:
            self.read(rows, whole[:, rows])
            return ()

        self.over_rows(fill)

    def on(self, rows: np.ndarray) -> "Matrix":
        """Only the rows at these positions."""
        return Matrix(self.pieces, len(rows), rows if self.index is None else self.index[rows])

    def pick(self, columns: Sequence[int] | np.ndarray) -> "Matrix":
        """Only these columns, in this order."""
        columns = np.asarray(columns, int)
        if np.array_equal(columns, np.arange(self.width)):
            return self
        owners = np.searchsorted(self.edges, columns, "right") - 1
        starts = np.flatnonzero(
            (np.diff(columns, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0)
        )
        pieces = []
        for first, end in itertools.pairwise([*starts, len(columns)]):
            start = int(columns[first]) - self.edges[owners[first]]
            pieces.append(_run(self.pieces[owners[first]], slice(start, start + int(end - first))))
        return Matrix(tuple(pieces), self.count, self.index)

    def times(self, basis: np.ndarray) -> "Matrix":
        """The matrix times `basis`, which has a row for each of its columns."""
        piece = Computed(basis.shape[1], lambda out, rows: np.matmul(basis.T, self.read(rows), out))
        return Matrix((piece,), self.count)

    def beside(self, other: "Matrix") -> "Matrix":
        return Matrix((self._as_piece(), other._as_piece()), self.count)

    def _as_piece(self) -> Computed:
        return Computed(self.width, lambda out, rows: self.read(rows, out))

    def dot(self, coefficients: np.ndarray) -> np.ndarray:
        """The matrix times a vector, or (for each row of `coefficients`) times several."""
        product = np.empty((*coefficients.shape[:-1], self.count))

        def fill(block: np.ndarray, rows: slice) -> tuple:
            product[..., rows] = coefficients @ block
            return ()

        self.total(fill)
        return product

    def reach(self, coefficients: np.ndarray) -> np.ndarray:
        """For each row of `coefficients`, a bound on the size of every entry of `dot`."""
        everything, bound = slice(0, self.count) if self.index is None else self.index, 0.0
        for piece, (first, end) in zip(self.pieces, itertools.pairwise(self.edges), strict=True):
            sizes = abs(coefficients[:, first:end])
            if isinstance(piece, Computed) and piece.entry:
                bound += sizes.max(1) * abs(piece.entry(everything)[1]).max()
            else:
                values = Matrix((piece,), self.count, self.index).read(slice(0, self.count))
                bound += sizes @ abs(values).max(1)
        return np.asarray(bound)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return self.total(lambda block, rows: (block_gram(block, weights[rows]),))[0]


def block_rows(count: int, width: int) -> int:
    """The most rows in a block. Long blocks hide the cost of calling a kernel."""
    if count <= 3 * SHORT_BLOCK:
        return SHORT_BLOCK
    most = min(_LONGEST_BLOCK, max(_BLOCK_NUMBERS >> width.bit_length(), SHORT_BLOCK))
    return min(most, count // 2 + 16)


def spaced_rows(count: int, share: int) -> np.ndarray:
    """About one row in `share`, from all parts of the data."""
    # Eight rows share a line of the cache. An odd period is unlikely to be one of the data's own.
    return (np.arange(0, count - 8, 8 * share - 1)[:, None] + np.arange(8)).ravel()


def blank(width: int, count: int) -> np.ndarray:
    # Columns a power of two apart would compete for the same lines of the cache.
    return np.empty((width, (count // 8 + 1 | 1) * 8))[:, :count]


def ones() -> Computed:
    return Computed(1, lambda out, _: out.fill(1.0))


def _width(piece: Piece) -> int:
    return piece.width if isinstance(piece, Computed) else len(piece)


def _copy(out: np.ndarray, source: np.ndarray) -> None:
    transposing = len(source) > 1 and source.strides[0] < source.strides[1]
    for run in cache_runs(source) if transposing else [slice(None)]:
        out[:, run] = source[:, run]


def _run(piece: Piece, columns: slice) -> Piece:
    if not isinstance(piece, Computed):
        return piece[columns]
    if columns == slice(0, piece.width):
        return piece

    def fill(out: np.ndarray, rows: Index) -> None:
        whole = np.empty((piece.width, out.shape[1]))
        piece.fill(whole, rows)
        out[...] = whole[columns]

    def entry(rows: Index) -> tuple[np.ndarray, np.ndarray]:
        assert piece.entry is not None
        places, values = piece.entry(rows)
        inside = (places >= columns.start) & (places < columns.stop)
        return (places - columns.start) * inside, values * inside

    return Computed(columns.stop - columns.start, fill, piece.entry and entry)

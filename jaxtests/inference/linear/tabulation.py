"""X'WX of a design that is mostly dummies, from weighted two-way tables of its factors.

Factors with few levels are first joined into ones of about a hundred, so that one table serves
several pairs of them.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxtests.base.blocks import Block, block_gram, block_product
from jaxtests.base.engine import sum_over_blocks
from jaxtests.base.matrix import Computed, Matrix, block_rows

_FEWEST_ROWS, _FEWEST_COLUMNS, _MOST_CELLS = 8192, 128, 128
# Counting a row in one table costs about as much as this many entries of a dense product.
_TABLE_COST = 250


class _Joint(NamedTuple):
    """Some factors as one."""

    columns: np.ndarray
    #: Each row's cell, and each cell's dummies.
    cells: np.ndarray
    dummies: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class _Tabulated(Matrix):
    #: Those with the fewest cells come first.
    joints: tuple[_Joint, ...] = ()

    def gram(self, weights: np.ndarray) -> np.ndarray:
        size = block_rows(self.count, 1)
        (gram,) = sum_over_blocks(lambda rows: (self._tables(weights, rows),), self.count, size, 1)
        others = np.delete(np.arange(self.width), np.concatenate([j.columns for j in self.joints]))
        (cross,) = self.total(
            lambda block, rows: (block_product(block[others] * weights[rows], block),)
        )
        gram[others], gram[:, others] = cross, cross.T
        return gram

    def _tables(self, weights: np.ndarray, rows: slice) -> np.ndarray:
        gram, weights = np.zeros((self.width,) * 2), weights[rows]
        pairs = np.empty(len(weights), np.intp)
        for at, (columns, cells, dummies) in enumerate(self.joints):
            size = len(dummies)
            firsts, parts = cells[rows].astype(np.intp) * size, []
            for other in self.joints[: at + 1]:
                table = np.bincount(np.add(firsts, other.cells[rows], pairs), weights, size**2)
                parts.append(dummies.T @ table.reshape(size, size)[:, : len(other.dummies)])
                parts[-1] = parts[-1] @ other.dummies
            earlier = np.concatenate([other.columns for other in self.joints[: at + 1]])
            gram[np.ix_(columns, earlier)] = part = np.hstack(parts)
            gram[np.ix_(earlier, columns)] = part.T
        return gram


def held(design: Matrix) -> Matrix:
    """The design, ready for the passes of a fit."""
    stored = design.stored()
    if design.count < _FEWEST_ROWS or design.width < _FEWEST_COLUMNS or design.is_sparse:
        return stored
    joints = _joints(design)
    others = design.width - sum(len(joint.columns) for joint in joints)
    cost = _TABLE_COST * len(joints) * (len(joints) + 1) / 2 + 4 * others * design.width
    if cost > design.width**2:
        return stored
    return _Tabulated(stored.pieces, stored.count, stored.index, stored.is_stored, joints)


def total_with_gram(matrix: Matrix, work: Callable[[Block, slice], tuple]) -> tuple:
    """Like `matrix.total`, but the first of `work`'s results is weights, and gives X'WX."""
    weights = np.empty(matrix.count) if isinstance(matrix, _Tabulated) else None

    def sums(block: Block, rows: slice) -> tuple:
        own, *others = work(block, rows)
        if weights is None:
            return block_gram(block, own), *others
        weights[rows] = own
        return 0.0, *others

    gram, *others = matrix.total(sums)
    return gram if weights is None else matrix.gram(weights), *others


def _joints(design: Matrix) -> tuple[_Joint, ...]:
    rows = slice(0, design.count) if design.index is None else design.index
    most, joints = min(_MOST_CELLS, math.isqrt(design.count)), list[_Joint]()
    for piece, first in zip(design.pieces, design.edges, strict=False):
        if not isinstance(piece, Computed) or piece.entry is None or piece.width >= _MOST_CELLS:
            continue
        places, values = piece.entry(rows)
        if not ((values == 0) | (values == 1)).all():
            continue
        cells = ((places + 1) * values).astype(np.uint8)
        joint = _Joint(first + np.arange(piece.width), cells, np.eye(piece.width + 1)[:, 1:])
        if joints and len(joints[-1].dummies) * len(joint.dummies) <= most:
            joint = _joined(joints.pop(), joint)
        joints.append(joint)
    return tuple(sorted(joints, key=lambda joint: len(joint.dummies)))


def _joined(one: _Joint, other: _Joint) -> _Joint:
    size = len(other.dummies)
    dummies = one.dummies.repeat(size, 0), np.tile(other.dummies, (len(one.dummies), 1))
    columns = np.append(one.columns, other.columns)
    return _Joint(columns, one.cells * size + other.cells, np.hstack(dummies))

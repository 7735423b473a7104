"""The terms of a model, which know how to build their columns for any rows."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxtests.base.matrix import Computed, Index, Matrix, Piece, ones
from jaxtests.regression.formulas.coding import Choices, Factor, Tally, learn
from jaxtests.regression.formulas.expressions import Expression, Numeric
from jaxtests.regression.formulas.frames import Frame
from jaxtests.regression.formulas.levels import Categorical
from jaxtests.regression.formulas.parsing import Product

INTERCEPT = "Intercept"

Found = Mapping[Expression, Numeric | Categorical]


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """A product of factors. One that is `full` has a dummy for every level instead of contrasts."""

    factors: tuple[Factor, ...]
    full: tuple[bool, ...]

    name: str = dataclasses.field(init=False)
    key: frozenset[Expression] = dataclasses.field(init=False)
    width: int = dataclasses.field(init=False)
    #: The df beyond its columns that went into weights of evidence, fitted to the response.
    spent_df: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        # In one loop, because a search may have thousands of terms.
        names, expressions, width, span = [], [], 1, 1
        for factor, full in zip(self.factors, self.full, strict=True):
            names.append(factor.expression.name)
            expressions.append(factor.expression)
            width *= len(factor.levels or ()) if full else len(factor.suffixes)
            span *= max(len(factor.levels or ()) - 1, 1) if factor.is_woe else 1
        name, key = ":".join(names) or INTERCEPT, frozenset(expressions)
        vars(self).update(name=name, key=key, width=width, spent_df=width * (span - 1))

    @functools.cached_property
    def columns(self) -> list[str]:
        """Their names. The first factor varies fastest, as in R."""
        parts = [
            [factor.name + suffix for suffix in suffixes]
            for factor, suffixes in zip(self.factors, self._suffixes, strict=True)
        ]
        return [":".join(names[::-1]) or INTERCEPT for names in itertools.product(*parts[::-1])]

    @functools.cached_property
    def _suffixes(self) -> list[Sequence[str]]:
        return [
            [f"[{level}]" for level in factor.levels or ()] if full else factor.suffixes
            for factor, full in zip(self.factors, self.full, strict=True)
        ]

    @functools.cached_property
    def codings(self) -> list[np.ndarray | None]:
        return [
            np.eye(len(factor.levels or ())) if full else factor.coding
            for factor, full in zip(self.factors, self.full, strict=True)
        ]

    @property
    def is_dummies(self) -> bool:
        """Whether a row has at most one 1 in its columns, and otherwise zeros."""
        return bool(self.factors) and all(
            full or (f.coding is not None and _is_dummy_coding(f.coding))
            for f, full in zip(self.factors, self.full, strict=True)
        )

    def piece(self, values: Sequence[np.ndarray]) -> Piece:
        """Its columns, given `Factor.values` for each factor."""
        if not self.factors:
            return ones()
        if len(values) == 1 and self.codings[0] is None:
            return values[0]

        def fill(out: np.ndarray, rows: Index) -> None:
            parts = [
                found[:, rows] if coding is None else coding.take(found[rows], 1, mode="wrap")
                for found, coding in zip(values, self.codings, strict=True)
            ]
            product = parts[0].astype(np.float64, copy=False)
            for part in parts[1:]:
                product = (part[:, None] * product).reshape(-1, out.shape[1])
            out[...] = product

        def entry(rows: Index) -> tuple[np.ndarray, np.ndarray]:
            place: Any = 0
            value: Any = 1.0
            stride = 1
            for found, table, suffixes in zip(values, tables, self._suffixes, strict=True):
                if table is None:
                    value = value * found[0, rows].astype(np.float64)
                else:
                    place, value = (
                        place + stride * table[0][found[rows]],
                        value * table[1][found[rows]],
                    )
                stride *= len(suffixes)
            return place, value

        has_one_entry = self.width > 1 and all(
            len(found) == 1 if coding is None else np.count_nonzero(coding, axis=0).max() <= 1
            for found, coding in zip(values, self.codings, strict=True)
        )
        tables = [None if c is None else ((c != 0).argmax(0), c.sum(0)) for c in self.codings]
        return Computed(self.width, fill, entry if has_one_entry else None)


def _is_dummy_coding(coding: np.ndarray) -> bool:
    return bool(((coding == 0) | (coding == 1)).all() and coding.sum(0).max() <= 1)


def evaluate(products: Iterable[Product], frame: Frame) -> Found:
    return {e: e.evaluate(frame) for e in dict.fromkeys(itertools.chain.from_iterable(products))}


def missing_rows(found: Iterable[Numeric | Categorical]) -> np.ndarray | None:
    """Where any of these values is missing; None if nowhere."""
    masks = [
        values.missing if isinstance(values, Numeric) else values.codes < 0
        for values in found
        if (
            values.missing is not None
            if isinstance(values, Numeric)
            else values.codes.min(initial=0) < 0
        )
    ]
    return functools.reduce(np.logical_or, masks) if masks else None  # type: ignore[arg-type]


def learn_terms(
    products: Sequence[Product],
    found: Found,
    tally: Tally,
    choices: Choices,
    present: Iterable[Term] = (),
) -> list[Term]:
    """Terms for `products`, beside those that are `present` already.

    As in R, a factor is coded by contrasts where the term without it is in the model too.
    """
    factors = {factor.expression: factor for term in present for factor in term.factors}
    spanned = {term.key for term in present} | set(map(frozenset, products))
    if any(term.full == (True,) for term in present):
        spanned.add(frozenset())
    terms = []
    for product in products:
        for expression in product:
            if expression not in factors:
                factors[expression] = learn(expression, found[expression], tally, choices)
        own = tuple(factors[expression] for expression in product)
        full = tuple(
            factor.levels is not None
            and not factor.is_woe
            and frozenset(product) - {factor.expression} not in spanned
            for factor in own
        )
        # Without an intercept, the first factor's dummies take its place.
        if full == (True,):
            spanned.add(frozenset())
        terms.append(Term(own, full))
    return terms


def build_matrix(
    terms: Sequence[Term], found: Found, frame: Frame, rows: np.ndarray | None
) -> Matrix:
    """The terms' columns on `rows` of the frame, or on all of it."""
    count = frame.count if rows is None else len(rows)
    factors = list(dict.fromkeys(factor for term in terms for factor in term.factors))
    plain = all(f.expression.is_column and f.levels is None for f in factors)
    if frame.array is not None and plain and all(len(term.factors) < 2 for term in terms):
        # Neighbouring columns of a matrix are read together.
        positions = [frame.positions[t.name] + 1 if t.factors else 0 for t in terms]
        return Matrix((ones(), frame.array.T), count, rows).pick(positions)
    used = slice(None) if rows is None else rows
    values = {factor: factor.values(found[factor.expression], frame, used) for factor in factors}
    pieces = tuple(term.piece([values[factor] for factor in term.factors]) for term in terms)
    return Matrix(pieces, count, rows)


def evaluate_again(terms: Sequence[Term], frame: Frame) -> Found:
    """The values of known factors on new rows."""
    factors = {factor.expression: factor for term in terms for factor in term.factors}
    for expression in factors:
        expression.require_rowwise()
    return {e: e.evaluate(frame, is_factor=f.levels is not None) for e, f in factors.items()}


def spans(terms: Sequence[Term]) -> list[np.ndarray]:
    """Each term's positions among the columns."""
    edges = [0, *itertools.accumulate(term.width for term in terms)]
    positions = np.arange(edges[-1])
    return [positions[first:end] for first, end in itertools.pairwise(edges)]


def margins(terms: Sequence[Term]) -> list[list[int]]:
    """For each term, the others that it contains, such as an interaction's main effects."""
    if all(len(term.key) < 2 for term in terms):
        return [[] for _ in terms]
    by_factor: dict[Expression, list[int]] = {}
    for position, term in enumerate(terms):
        for expression in term.key:
            by_factor.setdefault(expression, []).append(position)
    return [
        sorted({j for e in term.key for j in by_factor[e] if terms[j].key < term.key})
        if len(term.key) > 1
        else []
        for term in terms
    ]

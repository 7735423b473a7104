"""A test's chance of rejecting at each outcome: over a list of outcomes, or along the line."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.data import as_columns
from jaxtests.optimal.cells import Cells
from jaxtests.optimal.laws import Finite, Law
from jaxtests.support.errors import InputError, listing, unknown
from jaxtests.support.tables import cell


class ListedRule(NamedTuple):
    """`phi` for each of finitely many outcomes."""

    problem: Finite
    phi: np.ndarray

    def at(self, x: Any) -> Any:
        outcomes = self.problem.outcomes
        if isinstance(outcomes, range):
            index = numbers(x, whole=True)
            if np.any((index < 0) | (index >= len(outcomes))):
                raise InputError(f"outcomes are numbered from 0 to {len(outcomes) - 1}; got {x}.")
            return self.phi[index.astype(int)]
        by_outcome = dict(zip(outcomes, self.phi, strict=True))
        x = x.tolist() if isinstance(x, np.ndarray) else x
        is_one = isinstance(x, tuple) or not np.iterable(x) or isinstance(x, str)
        for outcome in [x] if is_one else x:
            if not isinstance(outcome, Hashable) or outcome not in by_outcome:
                raise InputError(unknown("outcome", outcome, outcomes))
        return by_outcome[x] if is_one else np.array([by_outcome[outcome] for outcome in x])

    def rates(self) -> np.ndarray:
        """The chance of rejecting under each hypothesis."""
        return self.problem.mass @ self.phi

    def where(self, chosen: np.ndarray) -> list[Any]:
        return [self.problem.outcomes[index] for index in np.flatnonzero(chosen)]

    def describe(self, chosen: np.ndarray) -> str:
        return listing(self.where(chosen))


class LineRule(NamedTuple):
    """`phi` on each of the intervals `(left, right]`, which are in order."""

    laws: list[Law]
    left: np.ndarray
    right: np.ndarray
    phi: np.ndarray

    @staticmethod
    def of(cells: Cells, phi: np.ndarray, alpha: float) -> "LineRule":
        """The rule with that `phi` in each cell, without randomising if the laws are continuous."""
        rule = LineRule(cells.laws, cells.left, cells.right, phi)._merged()
        if cells.discrete:
            return rule
        plain = rule._without_chance()
        # Doubles can be too coarse for a law, as for a normal with mean 1e15 and sd 1.
        is_same = np.allclose(plain.rates(), rule.rates(), rtol=1e-7, atol=1e-9 * alpha)
        return plain if is_same else rule

    def at(self, x: Any) -> Any:
        x = numbers(x, whole=self.laws[0].discrete)
        padded = np.concatenate([[0.0], self.phi, [0.0]])
        edges = np.append(self.left, self.right[-1])
        phi = padded[np.searchsorted(edges, x)]
        if self.laws[0].discrete:
            return phi
        return np.maximum(phi, padded[np.searchsorted(edges, x, side="right")])

    def rates(self) -> np.ndarray:
        """The chance of rejecting under each hypothesis."""
        rates = [law.mass(self.left, self.right) @ self.phi for law in self.laws]
        return np.minimum(rates, 1.0)

    def where(self, chosen: np.ndarray) -> list[Any]:
        first = self.left[chosen] + self.laws[0].discrete
        return list(zip(first.tolist(), self.right[chosen].tolist(), strict=True))

    def describe(self, chosen: np.ndarray) -> str:
        def interval(low: float, high: float) -> str:
            opening, closing = "(" if low == -np.inf else "[", ")" if high == np.inf else "]"
            return exact(low) if low == high else f"{opening}{exact(low)}, {exact(high)}{closing}"

        return listing(interval(*ends) for ends in self.where(chosen))

    def _merged(self) -> "LineRule":
        starts = np.flatnonzero(np.append(True, np.diff(self.phi) != 0))
        right = np.append(self.left[starts[1:]], self.right[-1])
        return LineRule(self.laws, self.left[starts], right, self.phi[starts])

    def _without_chance(self) -> "LineRule":
        """Swap each randomised interval for a part of it, next to the rest of the region."""
        pieces: list[tuple[float, float]] = []
        for left, right, phi in zip(self.left, self.right, self.phi, strict=True):
            if phi in (0, 1):
                pieces.append((left, phi))
                continue
            leads = bool(pieces and pieces[-1][1])
            point = _point_between(self.laws, left, right, phi if leads else 1 - phi)
            pieces += [(left, float(leads))] * int(point > left)
            pieces += [(point, float(not leads))] * int(point < right)
        left, phi = np.array(pieces).T
        return LineRule(self.laws, left, np.append(left[1:], self.right[-1]), phi)._merged()


def _point_between(laws: list[Law], left: float, right: float, share: float) -> float:
    """The point with `share` of the interval's probability, under the likeliest null, before it."""
    ends = np.array([left]), np.array([right])
    masses = [law.mass(*ends)[0] for law in laws[:-1]]
    law, mass = laws[int(np.argmax(masses))], max(masses)
    before, after = law.cdf(ends[0]) + share * mass, law.sf(ends[1]) + (1 - share) * mass
    point = law.ppf(before) if before < after else law.isf(after)
    return float(np.clip(point[0], left, right))


def numbers(given: Any, *, whole: bool, name: str = "x") -> np.ndarray:
    """`given` as an array of floats, none of them NaN."""
    array = as_columns(given, name)
    if array is None or isinstance(array, dict):
        raise InputError(f"{name} must be a number or an array of them.")
    array = np.asarray(array, np.float64)
    if np.isnan(array).any() or (whole and np.any(np.floor(array) != array)):
        raise InputError(f"{name} must be {'whole ' * whole}numbers, with no NaN; got {given}.")
    return array


def exact(value: float) -> str:
    """A boundary as text: a count in full, anything else to ten digits."""
    return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e16 else f"{value:.10g}"


def in_words(rule: ListedRule | LineRule) -> list[str]:
    certain = rule.phi == 1
    lines = [f"Rejects at {rule.describe(certain)}."] if certain.any() else []
    for chance in np.unique(rule.phi[(rule.phi > 0) & ~certain])[::-1]:
        where = rule.describe(rule.phi == chance)
        lines.append(f"Rejects with probability {cell(float(chance))} at {where}.")
    return lines or ["Never rejects."]

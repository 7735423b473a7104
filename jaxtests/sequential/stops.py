"""When and how paths stopped: a distribution over decisions and sample sizes, of bounded size."""

from typing import Any

import numpy as np

from jaxtests.base.rule import Decision

_MOST_ENTRIES = 2**17
# Beyond that many entries, sample sizes that agree in this many bits share one.
_KEPT_BITS = 13


class Stops:
    """`mass` is a count of paths, or a probability. A path undecided at the end has CONTINUE."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = [np.zeros((3, 0))]
        self._size = 0
        #: The sum of the overshoots and of their squares, for rejections and for acceptances.
        self.overshoots = np.zeros((2, 2))

    @staticmethod
    def of(entries: Any, overshoots: Any) -> "Stops":
        """From the `entries` and `overshoots` of another."""
        stops = Stops()
        stops._append(np.array(entries, float))
        stops.overshoots += overshoots
        return stops

    def add(self, n: np.ndarray, mass: np.ndarray) -> None:
        """`mass[i, decision]` stopped at `n[i]`."""
        at, decision = np.nonzero(mass > 0)
        self._append(np.array([decision, n[at], mass[at, decision]]))

    def merge(self, other: "Stops") -> None:
        self.overshoots += other.overshoots
        self._append(np.concatenate(other._parts, axis=1))

    def _append(self, part: np.ndarray) -> None:
        self._parts.append(part)
        self._size += part.shape[1] + 64
        if self._size > 4 * _MOST_ENTRIES:
            self.entries()

    def entries(self) -> np.ndarray:
        """The rows are decisions, sample sizes in rising order, and masses."""
        if len(self._parts) > 1:
            entries = np.concatenate(self._parts, axis=1)
            entries = _grouped(entries, entries[1])
            if entries.shape[1] > _MOST_ENTRIES:
                fraction, exponent = np.frexp(entries[1])
                kept = np.ldexp(np.ceil(np.ldexp(fraction, _KEPT_BITS)), exponent - _KEPT_BITS)
                entries = _grouped(entries, kept)
            self._parts, self._size = [entries], 0
        return self._parts[0]

    def mass(self, decision: Decision) -> float:
        decisions, _, mass = self.entries()
        return float(mass[decisions == decision].sum())

    def sizes(self, among: Decision | None = None) -> tuple[np.ndarray, np.ndarray]:
        decisions, n, mass = self.entries()
        return (n, mass) if among is None else (n[decisions == among], mass[decisions == among])


def _grouped(entries: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Join the entries with one decision and one of these `sizes`, at their mean sample size."""
    decisions, n, mass = entries
    _, first, group = np.unique(sizes + 1j * decisions, return_index=True, return_inverse=True)
    total = np.bincount(group, mass)
    mean = n[first] + np.bincount(group, mass * (n - n[first][group])) / total
    return np.array([decisions[first], mean, total])[:, np.argsort(mean, kind="stable")]

"""Kept paths. Only their ends are stored; their observations are drawn again when asked for."""

from typing import Any

import jax
import numpy as np
from jax import lax

from jaxtests.base.data import pad
from jaxtests.base.rule import Decision, Rule
from jaxtests.base.runtime import Array, Tree
from jaxtests.sequential import drawing
from jaxtests.sequential.experiments import AbTest
from jaxtests.sequential.steppers import Observation, Stepper
from jaxtests.sequential.walking import Endings, Walk, replay
from jaxtests.support.errors import whole_number
from jaxtests.support.tables import Table, Tabular

_STRETCH = 4096


class KeptPaths(Tabular):
    """The first paths of a simulation: each one's `n`, `decision` and last `statistic`."""

    def __init__(self, rule: Rule, walk: Walk, endings: Endings, first: int = 0) -> None:
        self.rule, self._walk, self._first = rule, walk, first
        self.n, self.statistic = endings.n.astype(np.int64), endings.statistic
        self.decision = np.array([str(decision) for decision in Decision])[endings.decision]

    def __len__(self) -> int:
        return len(self.n)

    def observations(self, index: int) -> Any:
        """One path's `y` up to its stop, as a `Monitor` takes it; with covariates, `(y, x)`."""
        y, x = self._drawn(index)
        if isinstance(self.rule, AbTest):
            y = y | {"arm": np.array(self.rule.arms)[y["arm"].astype(int)]}
        return y if x is None else (y, x)

    def trajectory(self, index: int) -> tuple[np.ndarray, ...]:
        """At each of one path's looks: n, the statistic, and the lower and upper bound."""
        stepper, drawn = self._walk.stepper, self._drawn(index)
        state, count, parts = stepper.start, int(self.n[index]), []
        for first in range(0, count, _STRETCH):
            stretch = pad(jax.tree.map(lambda a, at=first: a[at : at + _STRETCH], drawn), _STRETCH)
            state, found = _follow(stepper, state, stretch, first + 1.0 + np.arange(_STRETCH))
            parts.append(found)
        n, statistic, is_look, *bounds = (
            np.concatenate(p)[:count] for p in zip(*parts, strict=True)
        )
        return tuple(values[is_look] for values in (n, statistic, *bounds))

    def _drawn(self, index: int) -> Observation:
        index = whole_number("index", index, 0, len(self) - 1)
        return replay(self._walk.source, self._first + index, int(self.n[index]))

    def table(self) -> Table:
        columns = {"n": self.n, "decision": self.decision, "statistic": self.statistic}
        return Table(f"{len(self):,} paths of {self.rule.title}", columns)

    def plot(self, ax: Any = None) -> Any:
        """Draw the first 50 paths between the bounds. Returns the matplotlib axes."""
        return drawing.paths(self, ax)


@jax.jit
def _follow(stepper: Stepper, state: Tree, drawn: Observation, n: Array) -> tuple[Tree, tuple]:
    state, states = lax.scan(lambda s, one: (stepper.step(s, one),) * 2, state, drawn)
    return state, (n, jax.vmap(stepper.statistic)(states, n), *jax.vmap(stepper.limits)(n))

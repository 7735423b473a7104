"""The kernel that advances paths under a rule, and the gathering of what it finds."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base import data, streams
from jaxtests.base.lanes import BLOCK, LONGEST_ROUND, Paths, Tile, advance
from jaxtests.base.model import Function
from jaxtests.base.rule import Decision, Rule, decide, overshoot, with_ties
from jaxtests.base.runtime import Array, Tree, on_cpu
from jaxtests.base.streams import Streams
from jaxtests.sequential.sources import Source
from jaxtests.sequential.steppers import Observation, Stepper
from jaxtests.sequential.stops import Stops

_REPLAYED_BLOCKS = 256
_LARGEST_FOOTPRINT = 1024
_CELLS, _SPARE_CELLS = LONGEST_ROUND * len(Decision), 1024
# A GPU fuses the steps of a block into one kernel, if that is short enough to compile quickly.
_MOST_UNROLLED_OPERATIONS = 100


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Form:
    """What the kernel is specialised on."""

    looks_always: bool
    unrolled: bool
    #: Whether each path's ending comes back to the host.
    detailed: bool


class Walk(NamedTuple):
    stepper: Stepper
    source: Source
    max_n: Array
    #: A function of an observation, summed along each path to its stop.
    summand: Function | None
    form: Form

    @staticmethod
    def of(
        rule: Rule,
        stepper: Stepper,
        source: Source,
        max_n: int,
        summand: Function | None = None,
        *,
        detailed: bool = False,
    ) -> "Walk":
        always = rule.every == rule.start == 1 and type(rule).is_look is Rule.is_look
        short = _operations(stepper, always) <= _MOST_UNROLLED_OPERATIONS
        form = Form(always, short and not on_cpu(), detailed or summand is not None)
        return Walk(stepper, source, np.float64(max_n), summand, form)


class Endings(NamedTuple):
    """How each of some paths ended."""

    n: Array
    decision: Array
    statistic: Array
    total: Array


def walk_tile(walk: Walk, tile: Tile, sums: Tree) -> tuple[Tree, Array, Tree, Tree]:
    stepper, width = walk.stepper, len(tile.live)
    key = Streams.of(walk.source.root, tile.indices)
    step = jax.vmap(stepper.step, (-1, 0), -1)
    measure = jax.vmap(stepper.statistic, (-1, None))

    def one_step(carried: Tree, given: Tree) -> tuple[Tree, None]:
        (state, total, stopped_at, last), (observation, n, is_look, lower, upper) = carried, given
        state = step(state, observation)
        if walk.summand is not None:
            total += jnp.where(stopped_at > n, jax.vmap(walk.summand)(observation), 0.0)

        def look() -> tuple[Array, Array]:
            statistic = measure(state, n)
            inside = (statistic > lower) & (statistic < upper)
            stop = jnp.where(inside | (stopped_at < n), stopped_at, n)
            return stop, jnp.where(stop >= n, statistic, last)

        if walk.form.looks_always:
            return (state, total, *look()), None
        return (state, total, *lax.cond(is_look, look, lambda: (stopped_at, last))), None

    def one_block(block: Array, carried: Tree) -> Tree:
        n = block * BLOCK + np.arange(1.0, BLOCK + 1)
        is_look, lower, upper = jax.vmap(stepper.limits)(n)
        lower, upper = with_ties(lower, upper)
        # Every path stops at the end, though not every path has decided.
        is_end = n >= walk.max_n
        limits = is_look | is_end, jnp.where(is_end, np.inf, lower), upper
        observations = walk.source.draw(streams.fold_in(key, block), (BLOCK, width))
        return lax.scan(one_step, carried, (observations, n, *limits), unroll=walk.form.unrolled)[0]

    first = tile.first // BLOCK
    opening = *tile.state, jnp.where(tile.live, np.inf, 0.0), jnp.zeros(width)
    state, total, n, last = lax.fori_loop(first, first + tile.steps // BLOCK, one_block, opening)

    going = n == np.inf
    ended = tile.live & ~going
    _, lower, upper = jax.vmap(stepper.limits)(jnp.where(ended, n, 1.0))
    is_look = (n < walk.max_n) | stepper.limits(walk.max_n)[0]
    decision = jnp.where(is_look & ended, decide(last, lower, upper), Decision.CONTINUE.value)
    excess = overshoot(last, lower, upper, decision)
    counts, overshoots = sums
    # Lanes that go on are counted past the end of the table, which is cheaper than a branch.
    spare = _CELLS + jnp.arange(width) % _SPARE_CELLS
    cell = jnp.where(ended, (n - tile.first - 1) * len(Decision) + decision, spare)
    counts = counts.at[cell.astype(np.int32)].add(1.0, mode="promise_in_bounds")
    by_side = jnp.where(decision == np.array([[Decision.REJECT], [Decision.ACCEPT]]), excess, 0.0)
    # XLA's products are vector code, and its sums are not.
    overshoots += by_side @ jnp.stack([jnp.ones(width), excess]).T
    endings = Endings(n, decision, last, total) if walk.form.detailed else None
    return (state, total), going, endings, (counts, overshoots)


class Gathered:
    """What some paths came to. `summarise(endings)` gives figures to add up over all of them."""

    def __init__(self, keep: int, summarise: Function | None) -> None:
        self.stops, self.figures = Stops(), np.zeros(())
        self._keep, self._summarise = keep, summarise
        self._kept: list[tuple[np.ndarray, Endings]] = []

    def add(self, numbers: Array, sums: Tree, indices: Array, results: Tree) -> None:
        (count, first, steps), (counts, overshoots) = numbers.tolist(), sums
        counts = counts[:_CELLS].reshape(LONGEST_ROUND, -1)[:steps]
        self.stops.add(np.arange(first + 1.0, first + steps + 1), counts)
        self.stops.overshoots += overshoots
        if results is None:
            return
        ended = np.flatnonzero(np.asarray(results.n)[:count] < np.inf)
        indices, endings = jax.tree.map(lambda a: np.asarray(a)[ended], (indices, results))
        if self._summarise is not None:
            self.figures = self.figures + self._summarise(endings)
        if (wanted := indices < self._keep).any():
            self._kept.append(jax.tree.map(lambda a: a[wanted], (indices, endings)))

    def merge(self, other: "Gathered") -> "Gathered":
        self.stops.merge(other.stops)
        self.figures = self.figures + other.figures
        self._kept += other._kept
        return self

    def endings(self) -> Endings:
        """Those of the first `keep` paths, in order."""
        indices, endings = jax.tree.map(lambda *parts: np.concatenate(parts), *self._kept)
        return jax.tree.map(lambda a: a[np.argsort(indices)], endings)


def run_paths(
    walk: Walk,
    reps: int,
    progress: bool | None = None,
    *,
    first: int = 0,
    keep: int = 0,
    summarise: Function | None = None,
) -> Gathered:
    stepper = walk.stepper
    start = stepper.start, None if walk.summand is None else np.zeros(())
    row = stepper.stepping.program.arguments[2]
    footprint = BLOCK * data.numbers_per_row(row, 0) + 2 * data.numbers_per_row(start, 0) + 8
    # A statistic that integrates keeps several arrays of nodes, and so needs narrower tiles.
    equations = stepper.measuring.program.equations
    nodes = max((getattr(v.aval, "size", 1) for e in equations for v in e.outvars), default=0)
    footprint = max(footprint, min(8 * nodes, _LARGEST_FOOTPRINT))
    sums = (_CELLS + _SPARE_CELLS,), (2, 2)
    operations = _operations(stepper, walk.form.looks_always)
    paths = Paths(walk_tile, walk, start, sums, footprint, operations)
    parts = advance(paths, range(first, first + reps), lambda: Gathered(keep, summarise), progress)
    return functools.reduce(Gathered.merge, parts)


def _operations(stepper: Stepper, looks_always: bool) -> int:
    steps = len(stepper.stepping.program.equations) + 20
    return steps + len(stepper.measuring.program.equations) * (1 if looks_always else 4)


@jax.jit
def _blocks(source: Source, indices: Array, first: Array) -> Observation:
    key = Streams.of(source.root, indices)

    def block(number: Array) -> Observation:
        return source.draw(streams.fold_in(key, number), (BLOCK, len(indices)))

    drawn = jax.vmap(block)(first + jnp.arange(_REPLAYED_BLOCKS))
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), drawn)


def replay(source: Source, index: int, count: int) -> Observation:
    """The first `count` observations of one path."""
    parts = [
        _blocks(source, np.array([index]), first)
        for first in range(0, -(-count // BLOCK), _REPLAYED_BLOCKS)
    ]
    return jax.tree.map(lambda *each: np.concatenate(each)[:count, 0], *parts)

"""The engine's second driver: it advances many paths in step, and drops those that have stopped.

All live paths have taken the same number of steps, so whatever depends only on that number is
computed once. A lane's arrays have the lanes as their last axis.
"""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.effort import OPTIMISED, account_of
from jaxtests.base.engine import dispatchers, in_threads, memory_share, power_of_two_below
from jaxtests.base.progress import Progress
from jaxtests.base.runtime import Array, Tree, devices, is_out_of_memory, on_cpu
from jaxtests.base.windows import aligned

#: Draws come in blocks of this many steps, and a round is a whole number of blocks.
BLOCK = 16
LONGEST_ROUND = 1024

# What it costs to drop the stopped lanes after a round, in steps of one lane.
_ROUND_COST = 20
_NARROWING = 16
# Idle lanes may waste about as many operations as it takes to compile a narrower tile.
_COMPILE_OPERATIONS = 5e9


class Tile(NamedTuple):
    """What a kernel advances by `steps`, from step `first`."""

    state: Tree
    #: Each lane's replicate.
    indices: Array
    #: Padding lanes are not live.
    live: Array
    first: Array
    steps: Array


#: `kernel(shared, tile, sums)` returns the lanes' state, which of them go on, any other results
#: for each lane, and the sums with this tile's added. It must be a module-level function.
Kernel = Callable[[Tree, Tile, Tree], tuple[Tree, Array, Tree, Tree]]


class Collector(Protocol):
    def add(self, numbers: Array, sums: Tree, indices: Array, results: Tree) -> None:
        """Take in one call. `numbers` are its live lanes, its first step and its steps."""


C = TypeVar("C", bound=Collector)


class Paths(NamedTuple):
    kernel: Kernel
    shared: Tree
    #: One lane's state before its first step, and the shapes of the sums.
    start: Tree
    sums: Tree
    #: About how many numbers a lane keeps in use, and how many operations a step takes.
    footprint: int
    operations: float


class _Sizes(NamedTuple):
    #: The lanes in a tile, in a call, and in the share of work that one thread sees to its end.
    width: int
    call: int
    share: int
    threads: int


def _sizes(count: int, footprint: int) -> _Sizes:
    threads = dispatchers()
    if on_cpu():
        width = min(power_of_two_below(2**16 / footprint), 1024)
        shares = threads * -(-count // (threads * 256 * width))
        return _Sizes(width, 64 * width, width * -(-count // (shares * width)), threads)
    fits, each = power_of_two_below(4 * memory_share() / footprint), -(-count // len(devices()))
    call = min(fits, 2**23, 8 ** math.ceil(math.log(max(each, 2**12), 8)))
    return _Sizes(min(call, 2**20), call, min(call, max(each, 2**12)), threads)


def advance(
    paths: Paths, which: range, collector: Callable[[], C], progress: bool | None = None
) -> Iterator[C]:
    """Run these paths until they stop, and yield a collector for each run of them."""
    sizes, abandoned = _sizes(len(which), paths.footprint), threading.Event()
    # Kept between calls, as the narrower tiles are once they have been compiled.
    idle = account_of(paths.kernel, sizes.width, jax.tree.structure(paths.shared))

    def see_through(share: range, call: int) -> C:
        collected = collector()
        kind = _HostLanes if on_cpu() else _DeviceLanes
        lanes = kind(
            paths._replace(shared=jax.device_put(paths.shared)), share.start, len(share), call
        )
        first, steps, width = 0, 2 * BLOCK, min(sizes.width, call)
        while (before := lanes.count) and not abandoned.is_set():
            if before <= width // _NARROWING:
                idle[0] += steps * width * paths.operations / (1 if on_cpu() else 100)
                if idle[0] > _COMPILE_OPERATIONS and width > _NARROWING:
                    width //= _NARROWING
            lanes.run(width, first, steps, collected)
            first += steps
            steps = _next_round(steps, before, lanes.count, width)
        return collected

    def fitting(share: range, call: int = sizes.call) -> list[C]:
        try:
            return [see_through(share, call)]
        except jax.errors.JaxRuntimeError as error:
            if call < 4 or not is_out_of_memory(error):
                raise
        return [done for part in _cut(share, call // 4) for done in fitting(part, call // 4)]

    with Progress(len(which), progress) as bar:
        shares = _cut(which, sizes.share)
        try:
            for share, done in zip(shares, in_threads(fitting, shares, sizes.threads), strict=True):
                bar.reach(share.stop - which.start)
                yield from done
        finally:
            abandoned.set()


def _cut(indices: range, size: int) -> list[range]:
    return [indices[first : first + size] for first in range(0, len(indices), size)]


def _next_round(steps: int, before: int, after: int, width: int) -> int:
    """Balance the steps wasted on stopped lanes against the cost of dropping them."""
    hazard = math.log((before + 1) / (after + 0.5)) / steps
    best = math.sqrt(2 * _ROUND_COST * (1 + 8 * width / (after + 1)) / hazard)
    return BLOCK * max(round(min(best, 3 * steps, LONGEST_ROUND) / BLOCK), 1)


def _run_tiles(
    kernel: Kernel, width: int, sums: tuple, shared: Tree, lanes: Tree, numbers: Array
) -> tuple[Tree, Array, Tree, Tree]:
    (state, indices), (count, first, steps) = lanes, numbers

    @jax.jit
    def run(start: Array, sums: Tree) -> tuple[Tree, Array, Tree, Tree]:
        own, which = jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, start, width, -1), lanes)
        live = start + jnp.arange(width) < count
        return kernel(shared, Tile(own, which, live, first, steps), sums)

    def store(index: Array, carried: Tree) -> Tree:
        *parts, sums = run(index * width, carried[-1])
        wholes = jax.tree.map(
            lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, index * width, -1),
            list(carried[:-1]),
            parts,
        )
        return *wholes, sums

    zeros = tuple(map(jnp.zeros, sums))
    blank = jax.tree.map(
        lambda s: jnp.zeros((*s.shape[:-1], len(indices)), s.dtype),
        jax.eval_shape(run, count, zeros)[1:3],
    )
    return lax.fori_loop(count * 0, -(-count // width), store, (state, *blank, zeros))


run_tiles = jax.jit(_run_tiles, static_argnums=(0, 1, 2))
_run_on_cpu = jax.jit(_run_tiles, static_argnums=(0, 1, 2), compiler_options=OPTIMISED)


class _HostLanes:
    """Lanes in NumPy arrays that XLA reads in place; NumPy drops lanes faster than XLA does."""

    def __init__(self, paths: Paths, first_index: int, count: int, call: int) -> None:
        self._paths, self.count, self._call = paths, count, call
        size = call * -(-count // call)

        def filled(start: np.ndarray) -> np.ndarray:
            whole = aligned(start.size * size).reshape(*start.shape, size)
            whole[...] = start[..., None]
            return whole

        indices = aligned(size).view(np.int64)
        indices[:] = np.arange(first_index, first_index + size)
        self._lanes = jax.tree.map(filled, paths.start), indices

    def run(self, width: int, first: int, steps: int, collector: Collector) -> None:
        paths, kept = self._paths, 0
        for start in range(0, self.count, self._call):
            count = min(self._call, self.count - start)
            lanes = jax.tree.map(lambda a, at=start: a[..., at : at + self._call], self._lanes)
            numbers = np.array([count, first, steps])
            state, going, results, sums = jax.tree.map(
                np.asarray,
                _run_on_cpu(paths.kernel, width, paths.sums, paths.shared, lanes, numbers),
            )
            collector.add(numbers, sums, lanes[1], results)
            survivors = np.flatnonzero(going[:count])
            for whole, part in zip(
                jax.tree.leaves(self._lanes), jax.tree.leaves((state, lanes[1])), strict=True
            ):
                whole[..., kept : kept + len(survivors)] = part.take(survivors, -1)
            kept += len(survivors)
        self.count = kept


class _DeviceLanes:
    """Lanes that stay on the card: only sums come back."""

    def __init__(self, paths: Paths, first_index: int, count: int, call: int) -> None:
        self._paths, self.count = paths, count
        self._lanes = _fresh(paths.start, np.int64(first_index), call)

    def run(self, width: int, first: int, steps: int, collector: Collector) -> None:
        paths, indices, numbers = self._paths, self._lanes[1], np.array([self.count, first, steps])
        state, going, results, sums = run_tiles(
            paths.kernel, width, paths.sums, paths.shared, self._lanes, numbers
        )
        self._lanes, count = _survivors((state, indices), going)
        sums, count = jax.device_get((sums, count))
        collector.add(numbers, sums, indices, results)
        self.count = int(count)


@functools.partial(jax.jit, static_argnums=2)
def _fresh(start: Tree, first_index: Array, size: int) -> Tree:
    state = jax.tree.map(lambda a: jnp.broadcast_to(a[..., None], (*a.shape, size)), start)
    return state, first_index + jnp.arange(size)


@jax.jit
def _survivors(lanes: Tree, going: Array) -> tuple[Tree, Array]:
    ranks = jnp.cumsum(going, dtype=np.int32)
    places = jnp.where(going, ranks - 1, len(going))
    return jax.tree.map(lambda a: a.at[..., places].set(a, mode="drop"), lanes), ranks[-1]

"""The batch engine: maps a function of one replicate over many, in tiles, on every device.

With `lanes.py`, it is all that knows about tiles, threads and devices.
"""

import collections
import functools
import hashlib
import itertools
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.data import pad
from jaxtests.base.effort import Tiered, counted_work
from jaxtests.base.progress import Progress
from jaxtests.base.runtime import (
    Array,
    Tree,
    devices,
    host_device,
    is_out_of_memory,
    on_cpu,
    turns,
)
from jaxtests.base.windows import cut, is_window, windowed
from jaxtests.support.errors import InputError

#: `kernel(shared, lane)`: what to compute for one replicate. It must be a module-level function.
Kernel = Callable[[Tree, Tree], Tree]
T = TypeVar("T")

#: `jax.random.fold_in` wraps at this index.
MOST_REPLICATES = 2**32
#: The width of a narrow tile.
FEW = 8

_CACHE_NUMBERS = 2**18
_WIDEST_CPU_TILE = 256
# A call is long enough to hide Python's overhead, and short enough to stop promptly.
_CALL_NUMBERS = 2**23
_MOST_PER_CALL = 2048
_WIDEST_GPU_TILE = 2**17
# The share of a card's memory that a tile's working set is sized to; XLA's temporaries add to it.
_GPU_SHARE = 1 / 16
_ROUND = 2**16
# However small its data, a replicate costs about as much as this many numbers.
_LEAST_FOOTPRINT = 100
_WIDEST_SHARED = 1024
_SMALL_BLOCK = 1024
# BLAS's thread count belongs to the whole process, so only one caller may change it at a time.
_BLAS_LIMIT = threading.Lock()
_THREAD = threading.local()


class Tiling(NamedTuple):
    """One call runs `tiles` tiles in turn, each of `width` replicates side by side."""

    width: int
    tiles: int
    threads: int

    @property
    def call(self) -> int:
        return self.width * self.tiles


def choose_tiling(count: int, footprint: int) -> Tiling:
    """Tile `count` replicates that each keep about `footprint` numbers in use."""
    if on_cpu():
        width = min(power_of_two_below(_CACHE_NUMBERS / footprint), _WIDEST_CPU_TILE)
        tiles = min(
            power_of_two_below(_CALL_NUMBERS / (width * footprint)), _MOST_PER_CALL // width
        )
        return Tiling(width, tiles, dispatchers())
    fits, each = power_of_two_below(memory_share() / footprint), -(-count // len(devices()))
    width = min(fits, _WIDEST_GPU_TILE, power_of_two_below(max(2 * each - 1, 1024)))
    return Tiling(width, 1, dispatchers())


def dispatchers() -> int:
    """A thread for each core; or two for each card, so that one prepares while the card works."""
    return max(cores(), len(devices())) if on_cpu() else 2 * len(devices())


def memory_share() -> float:
    """How many numbers a tile on a GPU may keep in use."""
    limits = ((device.memory_stats() or {}).get("bytes_limit", 2**32) for device in devices())
    return min(limits) * _GPU_SHARE / 8


def power_of_two_below(limit: float) -> int:
    return 1 << max(int(limit).bit_length() - 1, 0)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _apply(kernel: Kernel, shared: Tree, lane: Tree) -> Tree:
    return kernel(shared, lane)


_ONE = Tiered(_apply, static=1)


def run_one(kernel: Kernel, shared: Tree, lane: Tree, work: int = _LEAST_FOOTPRINT) -> Tree:
    """Run a kernel on a single replicate. `work` is as for `Tiered`."""
    return _ONE.suited_to(work, kernel, shared, lane)(kernel, shared, lane)


def run_tiles(kernel: Kernel, width: int, shared: Tree, lanes: Tree, count: Array) -> Tree:
    """Run a kernel on the tiles that hold the first `count` lanes."""
    size = jax.tree.leaves(lanes, is_window)[0].shape[0]

    @jax.jit
    def tile(index: Array) -> Tree:
        part = jax.tree.map(lambda a: cut(a, index * width, width), lanes, is_leaf=is_window)
        return jax.vmap(kernel, (None, 0))(shared, part)

    if size == width:
        return tile(0)

    def store(index: Array, results: Tree) -> Tree:
        return jax.tree.map(lambda whole, part: whole.at[index].set(part), results, tile(index))

    shapes = jax.eval_shape(tile, count)
    blank = jax.tree.map(lambda s: jnp.zeros((size // width, *s.shape), s.dtype), shapes)
    results = lax.fori_loop(jnp.zeros_like(count), -(-count // width), store, blank)
    return jax.tree.map(lambda a: a.reshape(size, *a.shape[2:]), results)


_TILES = Tiered(run_tiles, static=2)


@functools.cache
def _pool(threads: int, _card: Any = None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "jaxtests")


def on_device(device: Any, work: Callable[..., T], *arguments: Any) -> T:
    """For a thread of a pool, which does not inherit its caller's settings of JAX."""
    with jax.default_device(device), jax.enable_x64(True):
        return work(*arguments)


def in_threads(work: Callable[[Any], T], parts: Iterable[Any], threads: int) -> Iterator[T]:
    """`work` on each part, in order. Few are queued, so Ctrl-C is prompt and memory constant."""
    # Callers that each keep to a card of their own must not wait for each other's threads.
    pool = _pool(threads) if on_cpu() else _pool(threads, devices()[0])
    queued: collections.deque[Future[T]] = collections.deque()
    try:
        for part, device in zip(parts, itertools.cycle(turns())):
            queued.append(pool.submit(on_device, device, work, part))
            if len(queued) > 4 * threads:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        for future in queued:
            future.cancel()


class Task:
    """The calls of one `Engine.map`. They run a kernel in one form, whichever thread is first."""

    def __init__(self, count: int, work_each: float) -> None:
        self._count, self._work_each, self._lock = count, work_each, threading.Lock()
        self._forms: dict[tuple[Kernel, int], Callable[..., Tree]] = {}

    def run(self, kernel: Kernel, width: int, *arguments: Tree) -> Tree:
        with self._lock:
            if (kernel, width) not in self._forms:
                work = max(self._count, width) * self._work_each
                self._forms[kernel, width] = _TILES.suited_to(work, kernel, width, *arguments)
        return self._forms[kernel, width](kernel, width, *arguments)


class Call(NamedTuple):
    """One call's replicates. `indices` is padded to the call's size; the first are `wanted`."""

    indices: np.ndarray
    wanted: int
    width: int
    task: Task

    def run(self, kernel: Kernel, shared: Tree, lanes: Tree) -> Tree:
        leaves, structure = jax.tree.flatten(lanes)
        lanes = jax.tree.unflatten(
            structure, [windowed(*numbered) for numbered in enumerate(leaves)]
        )
        results = self.task.run(kernel, self.width, shared, lanes, np.int64(self.wanted))
        # This thread's buffers must be free again before its next call.
        return jax.block_until_ready(results)

    def run_aside(self, kernel: Kernel, shared: Tree, lanes: Tree) -> Tree:
        """`run` for a kernel that is not the hot one: a few replicates get a tile of their own."""
        if not (on_cpu() and self.wanted <= FEW < self.width):
            return self.run(kernel, shared, lanes)
        few = jax.tree.map(lambda array: np.asarray(array)[:FEW], lanes)
        return pad(self.task.run(kernel, FEW, shared, few, np.int64(FEW)), len(self.indices))

    def take(self, data: Tree) -> Tree:
        """These replicates' part of arrays on the host, without a copy where they are in a run."""
        first, last = self.indices[0], self.indices[-1]
        if self.wanted == len(self.indices) == last - first + 1:
            return jax.tree.map(lambda array: array[first : last + 1], data)
        return jax.tree.map(lambda array: array[self.indices], data)


class Engine(Progress):
    """Runs work on replicates 0 to `count - 1`, a round at a time so that memory stays constant."""

    def __init__(self, count: int, footprint: int, progress: bool | None = None) -> None:
        super().__init__(count, progress)
        self.tiling = choose_tiling(count, footprint)
        self._footprint: float = max(footprint, _LEAST_FOOTPRINT)

    def rounds(self, part: range | None = None) -> Iterator[np.ndarray]:
        """The indices of all the replicates, or of a `part` of them."""
        tiling, part = self.tiling, part or range(self.count)
        # Large data sets have large results too, so their rounds are shorter.
        at_once = tiling.call * tiling.threads
        size = max(min(_ROUND, 64 * at_once), 4 * at_once)
        self._footprint = counted_work(self._footprint, min(size, len(part)))
        for first in part[::size]:
            yield np.arange(first, min(first + size, part.stop))

    def map(self, work: Callable[[Call], Tree], indices: np.ndarray, cost: int = 1) -> Tree:
        """Run `work` on every call that `indices` fill, and join the results on the host.

        A replicate takes about `cost` times as long as an ordinary fit.
        """
        while True:
            try:
                return self._map(work, indices, Task(len(indices), cost * self._footprint))
            except jax.errors.JaxRuntimeError as error:
                # The footprint is an estimate, and other programs may hold some of the card.
                if self.tiling.width == 1 or not is_out_of_memory(error):
                    raise
                self.tiling = self.tiling._replace(width=max(self.tiling.width // 4, 1))

    def _map(self, work: Callable[[Call], Tree], indices: np.ndarray, task: Task) -> Tree:
        size, width = self.tiling.call, self.tiling.width

        def finish(part: np.ndarray) -> Tree:
            results = work(Call(pad(part, size), len(part), width, task))
            return jax.tree.map(lambda array: np.asarray(array)[: len(part)], results)

        # A short job is still shared between the threads, in calls that are not full.
        step = min(size, width * -(-len(indices) // (width * self.tiling.threads)))
        parts = [indices[first : first + step] for first in range(0, len(indices), step)]
        results = []
        for part, result in zip(parts, in_threads(finish, parts, self.tiling.threads), strict=True):
            results.append(result)
            self.reach(int(part[-1]) + 1)
        return join(results)


def sum_over_blocks(work: Callable[[slice], tuple], count: int, size: int, width: int) -> tuple:
    """Add up the tuples that `work` gives for runs of at most `size` rows out of `count`.

    `work` calls BLAS on about `width` columns. Narrow blocks go one to a core; wide ones are left
    to BLAS's own threads, so that only one large result is in memory.
    """
    # A pass inside another would wait for ever for the threads and the lock that the outer holds.
    is_alone = width > _WIDEST_SHARED or getattr(_THREAD, "inside", False)
    threads = 1 if is_alone else min(cores(), -(-count // size))
    # Equal blocks, and the same number for each thread.
    each = 16 * -(-count // (16 * threads * -(-count // (size * threads))))
    blocks = [slice(first, min(first + each, count)) for first in range(0, count, each)]
    threads = min(threads, len(blocks))
    stopped = threading.Event()

    def share(first: int) -> tuple:
        mine = itertools.takewhile(lambda _: not stopped.is_set(), blocks[first::threads])
        was_inside, _THREAD.inside = getattr(_THREAD, "inside", False), True
        try:
            with np.errstate(all="ignore"):
                return functools.reduce(_add, map(work, mine))
        finally:
            _THREAD.inside = was_inside

    if threads == 1:
        return share(0)
    with _BLAS_LIMIT, _blas().limit(limits=1, user_api="blas"):
        try:
            others = _pool(cores()).map(share, range(1, threads))
            return functools.reduce(_add, others, share(0))
        finally:
            stopped.set()


def _add(some: tuple, others: tuple) -> tuple:
    return tuple(map(operator.add, some, others))


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _mapped(function: Callable[..., Tree], arrays: Tree) -> Tree:
    return jax.vmap(function)(*arrays)


def on_each(function: Callable[..., Tree], *arrays: Tree) -> Tree:
    """Map a pytree function over the first axis, in blocks of one size so that it compiles once."""
    count = len(jax.tree.leaves(arrays)[0])
    blocks = [
        pad(jax.tree.map(lambda a, i=i: a[i : i + _SMALL_BLOCK], arrays), _SMALL_BLOCK)
        for i in range(0, count, _SMALL_BLOCK)
    ]
    with jax.default_device(host_device()):
        run = _ONE.suited_to(len(blocks) * _SMALL_BLOCK, _mapped, function, blocks[0])
        parts = [run(_mapped, function, block) for block in blocks]
    return jax.tree.map(lambda whole: whole[:count], join(parts))


def join(results: list[Tree]) -> Tree:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)


def stream(seed: int, *content: Tree) -> np.ndarray:
    """The root of a random stream, which depends on nothing but `seed` and `content`."""
    try:
        digest = hashlib.sha256(str(operator.index(seed)).encode())
    except TypeError:
        raise InputError(f"seed must be a whole number; got {seed!r}.") from None
    for leaf in jax.tree.leaves(content):
        # Adding 0.0 gives -0.0 the bytes of 0.0.
        digest.update((np.asarray(leaf, dtype="<f8") + 0.0).tobytes())
    return np.frombuffer(digest.digest()[:8], dtype="<u4")


def replicate_key(root: Array, index: Array, block: int) -> Array:
    """The key of one block of one replicate's draws, whatever lane or device computes it."""
    key = jax.random.wrap_key_data(root, impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(key, index), block)

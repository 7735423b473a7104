"""Keep compiled code within the memory mappings that Linux allows a process.

JAX keeps every kernel, a model's kernels hold hundreds of mappings, and XLA aborts at the limit.
"""

import functools
import gc
from pathlib import Path

import jax

from jaxtests.base.effort import forget_work

_HELD = Path("/proc/self/maps")
_LIMIT = Path("/proc/sys/vm/max_map_count")


def release_kernels_past(share: float) -> None:
    """Drop all compiled code if the process holds more than `share` of the mappings allowed."""
    if _LIMIT.exists() and _HELD.read_bytes().count(b"\n") > share * int(_LIMIT.read_text()):
        jax.clear_caches()
        forget_work()
        make_room_for.cache_clear()
        gc.collect()


@functools.lru_cache(maxsize=64)
def make_room_for(_program_hash: int) -> None:
    """Cached, so that only a program that is about to be compiled pays for the count."""
    release_kernels_past(0.75)

"""How hard the compiler works on a kernel: hardly at all, until there is work enough to repay it.

On CPU, unoptimised code compiles about four times as fast and runs up to five times as slowly. The
two agree to rounding. Work is counted, not timed, so a program makes the same choices in every run.
"""

import contextvars
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax

from jaxtests.base.runtime import Tree, is_tracing, on_cpu

#: Data sets times the numbers that each keeps in use: about a second of unoptimised fitting.
WORTH_OPTIMISING = 6e6

# A kernel's steps take microseconds, and waking a thread for part of one takes longer. So XLA is
# kept from splitting steps and from overlapping them; the engine's own threads use the cores.
_ONE_THREAD = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
#: Compiler options for a hot CPU kernel. XLA keeps to half of an AVX-512 register unless asked.
OPTIMISED: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512, **_ONE_THREAD}
_QUICK: dict[str, Any] = {"xla_backend_optimization_level": 0, **_ONE_THREAD}
if jax.__version_info__ < (0, 11):
    # The older code generator takes a third of the time. Later releases have dropped it.
    _QUICK |= {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 4}


#: Set by a caller who knows that the batch in hand is one of many that will repay optimising.
MORE_TO_COME = contextvars.ContextVar("more_to_come", default=False)


class Tiered:
    """A function under `jax.jit`, compiled quickly or well according to the work it is given."""

    def __init__(self, function: Callable[..., Tree], static: int) -> None:
        """The first `static` arguments are compiled in."""
        jit = functools.partial(jax.jit, function, static_argnums=range(static))
        self._static, self._plain = static, jit()
        self._quick = jit(compiler_options=_QUICK)
        self._optimised = jit(compiler_options=OPTIMISED)

    def suited_to(self, work: float, *arguments: Tree) -> Callable[..., Tree]:
        """The form in which to do `work` more on arguments of these kinds and shapes."""
        # Only an outermost jit takes options, and these are for the CPU.
        if is_tracing() or not on_cpu():
            return self._plain
        leaves, structure = jax.tree.flatten(arguments[self._static :])
        shapes = [getattr(leaf, "shape", ()) for leaf in leaves]
        account = account_of(self, *arguments[: self._static], structure, *shapes)
        account[0] += work
        return self._optimised if account[0] >= WORTH_OPTIMISING else self._quick


def counted_work(each: float, replicates: int) -> float:
    """What a replicate counts for, in a round of so many."""
    return max(each, WORTH_OPTIMISING / replicates + 1) if MORE_TO_COME.get() else each


@functools.lru_cache(maxsize=1024)
def account_of(*_compiled_for: Hashable) -> list[float]:
    """The work given so far to one compiled kernel."""
    return [0.0]


#: Start every kernel's count of work afresh.
forget_work = account_of.cache_clear

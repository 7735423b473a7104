"""What a monitor remembers, and the kernel that feeds it observations one by one."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.rule import Decision, Rule, decide
from jaxtests.base.runtime import Array, Tree, host_device, namespace
from jaxtests.base.windows import aligned
from jaxtests.sequential.steppers import Observation, Stepper, bind_rule, first_state

# XLA hands a kernel to other threads unless all its arrays are this short, which quadruples a call.
_INLINE_NUMBERS = 64
_BUFFER_NUMBERS = 1024


class Memory(NamedTuple):
    """All but the first two have an entry for each comparison."""

    n: Array
    state: Tree
    #: At the last look, and the largest at any.
    statistic: Array
    peak: Array
    decision: Array
    #: Until there is a decision, the last look.
    decided_at: Array

    @staticmethod
    def blank(rule: Rule, comparisons: int) -> "Memory":
        fills = np.nan, -np.inf, 0.0, 0.0
        return Memory(np.zeros(()), first_state(rule), *(np.full(comparisons, v) for v in fills))

    @property
    def log_pvalues(self) -> np.ndarray:
        """Of an always-valid rule, allowing for all its comparisons."""
        return np.minimum(math.log(len(self.peak)) - self.peak, 0.0)

    def looked_at(self, statistic: Array, lower: Array, upper: Array) -> "Memory":
        """A decision and its time stay, whatever the statistic does later."""
        xp, is_open = namespace(self), self.decision == Decision.CONTINUE.value
        decision = xp.where(is_open, decide(statistic, lower, upper), self.decision)
        return self._replace(
            statistic=statistic,
            peak=xp.maximum(self.peak, statistic),
            decision=decision,
            decided_at=xp.where(is_open, self.n, self.decided_at),
        )


def packed(tree: Tree) -> Array:
    return namespace(tree).concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)])


def unpacked(flat: Array, like: Tree) -> Tree:
    """Name the last axis of `flat`."""
    leaves, structure = jax.tree.flatten(like)
    parts, end = [], 0
    for leaf in leaves:
        part = flat[..., end : (end := end + math.prod(leaf.shape))]
        parts.append(part.reshape((*flat.shape[:-1], *leaf.shape)))
    return jax.tree.unflatten(structure, parts)


class Feeder:
    """A rule bound to one kind of observation. One flat array goes in and one comes out."""

    def __init__(self, rule: Rule, row: Observation) -> None:
        self.stepper = stepper = bind_rule(rule, row)
        self.blank = Memory.blank(rule, stepper.comparisons)
        self._size = len(packed(self.blank))
        width = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(row))
        room = _INLINE_NUMBERS - 1 - self._size
        #: The most observations in one call.
        self.rows = max(room // width if room >= 8 * width else _BUFFER_NUMBERS // width, 1)
        self._buffer = aligned(1 + self._size + self.rows * width)
        self._buffer[:] = 0.0
        self._table = self._buffer[1 + self._size :].reshape(self.rows, width)
        leaves, structure = jax.tree.flatten(stepper)
        self._leaves = jax.device_put(leaves, host_device())
        self._feed, self._measure = _kernels(structure, rule.is_evidence)

    def feed(self, memory: np.ndarray, table: np.ndarray) -> np.ndarray:
        """The packed memory after these packed observations, followed by whether one failed."""
        self._buffer[0], self._buffer[1 : 1 + self._size] = len(table), memory
        self._table[: len(table)] = table
        return np.asarray(self._feed(self._buffer, *self._leaves))

    def statistics(self, memory: Memory) -> np.ndarray:
        return np.asarray(self._measure(packed(memory), *self._leaves))


@functools.lru_cache(maxsize=64)
def _kernels(structure: Tree, goes_on: bool) -> tuple[Callable[..., Array], Callable[..., Array]]:
    """Keyed on the traced rule, so that a call does not compare traces again."""

    def opened(flat: Array, leaves: tuple[Array, ...]) -> tuple[Stepper, Memory]:
        stepper = jax.tree.unflatten(structure, leaves)
        each = np.zeros(stepper.comparisons)
        return stepper, unpacked(flat, Memory(np.zeros(()), stepper.start, each, each, each, each))

    def feed(buffer: Array, *leaves: Array) -> Array:
        stepper, first = opened(buffer[1:], leaves)
        row, size = stepper.stepping.program.arguments[2], len(packed(first))
        width = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(row))

        def going(carried: tuple[Memory, Array]) -> Array:
            memory, failed = carried
            is_open = goes_on | (memory.decision == Decision.CONTINUE.value).any()
            return (memory.n - first.n < buffer[0]) & is_open & ~failed

        def one(carried: tuple[Memory, Array]) -> tuple[Memory, Array]:
            memory = carried[0]
            at = 1 + size + (memory.n - first.n).astype(int) * width
            observation = unpacked(lax.dynamic_slice_in_dim(buffer, at, width), row)
            memory = memory._replace(n=memory.n + 1, state=stepper.step(memory.state, observation))
            is_look, lower, upper = stepper.limits(memory.n)
            memory = lax.cond(
                is_look,
                lambda: memory.looked_at(stepper.statistics(memory.state, memory.n), lower, upper),
                lambda: memory,
            )
            is_lost = jnp.isnan(packed(memory.state)).all()
            return memory, is_lost | (is_look & jnp.isnan(memory.statistic).any())

        memory, failed = lax.while_loop(going, one, (first, jnp.array(False)))
        return jnp.append(packed(memory), failed)

    def measure(flat: Array, *leaves: Array) -> Array:
        stepper, memory = opened(flat, leaves)
        return stepper.statistics(memory.state, memory.n)

    return jax.jit(feed), jax.jit(measure)

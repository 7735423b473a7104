"""What JAX is doing right now: its precision, its backend, and whether it is tracing."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.support.errors import InputError

#: A NumPy array on the host, or a JAX array or tracer.
Array = Any
#: Arrays in nested containers.
Tree = Any
T = TypeVar("T")

jax.config.update("jax_enable_x64", True)

with jax.core.eval_context():
    _NOT_TRACING = jax.extend.core.get_opaque_trace_state()


def require_float64() -> None:
    if jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
        raise InputError(
            "jaxtests needs JAX's 64-bit mode, and it has been switched off since the import. "
            "Call jax.config.update('jax_enable_x64', True), outside any jax.enable_x64(False)."
        )


def is_tracing() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or another transformation."""
    return bool(jax.extend.core.get_opaque_trace_state() != _NOT_TRACING)


def is_concrete(tree: Tree) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def namespace(*trees: Tree) -> Any:
    """NumPy for concrete values, which compiles nothing; `jax.numpy` for traced ones."""
    return np if is_concrete(trees) else jnp


def module_of(array: Array) -> Any:
    """NumPy for a NumPy array, so that one piece of code serves the host and kernels."""
    return np if isinstance(array, np.ndarray | np.generic) else jnp


def while_loop(xp: Any, going: Callable[[T], Array], advance: Callable[[T], T], state: T) -> T:
    """`lax.while_loop`, or a plain loop when `xp` is NumPy."""
    if xp is not np:
        return lax.while_loop(lambda state: any_lane(going(state)), advance, state)
    with np.errstate(all="ignore"):
        while going(state):
            state = advance(state)
    return state


def _chosen_device() -> Any:
    """The device or platform that the caller chose with `jax.default_device`, if any."""
    return jax.config.jax_default_device  # type: ignore[attr-defined]


def devices() -> list[Any]:
    """Where batches run: on the caller's one device, or on all of a platform's."""
    chosen = _chosen_device()
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def turns() -> list[Any]:
    """What to pass to `jax.default_device`, in other threads, to use each of `devices` in turn."""
    found = devices()
    # The setting is part of jit's cache key, so it changes only when it must.
    return found if len(found) > 1 else [_chosen_device()]


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXHAUSTED" in str(error)


@functools.cache
def host_device() -> Any:
    """The CPU, for small or host-bound work; unless JAX was told to use only other platforms."""
    platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
    return jax.devices("cpu" if not platforms or "cpu" in platforms else None)[0]


def on_cpu() -> bool:
    device = _chosen_device()
    return bool((getattr(device, "platform", device) or jax.default_backend()) == "cpu")


def select(condition: Array, chosen: T, other: T) -> T:
    """`where` over two trees of one shape."""
    if isinstance(condition, np.bool_):
        return chosen if condition else other
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)


@jax.custom_batching.custom_vmap
def any_lane(condition: Array) -> Array:
    """Whether `condition` holds in any lane of the enclosing `vmap`s.

    A loop or branch on this is not itself batched, so it really skips work and masks nothing.
    """
    return condition


@any_lane.def_vmap
def _(_size: int, _batched: list[bool], condition: Array) -> tuple[Array, bool]:
    return any_lane(condition.any()), False


def only_if(condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """Like `lax.cond`, but under `vmap` it still skips `compute` when no lane needs it."""
    return lax.cond(
        any_lane(condition), lambda: select(condition, compute(), otherwise), lambda: otherwise
    )


def forward_differentiable(
    function: Callable[[T], tuple[Array, Tree]],
) -> Callable[[T], tuple[Array, Tree]]:
    """Let reverse mode through adaptive loops, by way of the first result's forward Jacobian."""
    wrapped = eqx.filter_custom_jvp(function)

    @wrapped.def_jvp
    def _(primals: Tree, tangents: Tree) -> Tree:
        (argument,), (tangent,) = primals, tangents
        moving, still = eqx.partition(
            argument, jax.tree.map(lambda _, t: t is not None, argument, tangent)
        )
        slopes = jax.jacfwd(lambda part: function(eqx.combine(part, still))[0])(moving)
        pairs = zip(jax.tree.leaves(slopes), jax.tree.leaves(tangent), strict=True)
        value, extra = wrapped(argument)
        return (value, extra), (sum(jnp.tensordot(s, t, t.ndim) for s, t in pairs), None)

    return wrapped

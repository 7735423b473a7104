"""Finding rows whose data index past the end of an array.

JAX clamps such an index, so group codes that start at 1, or -1 for "missing", would silently pool
two groups. A read that is out of range but then masked, as with an ordinal model's last cut point,
is harmless. So those reads are perturbed, and a row is at fault only if its log-density changes.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from jaxtests.base.runtime import Array, Tree
from jaxtests.base.staging import flat_jaxpr
from jaxtests.base.tracing import bind, execute, read


def misindexed(
    logpdf: Callable[[Tree, Tree], Array], params: Tree, row: Tree
) -> Callable[[Tree, Tree], Array] | None:
    """A test of `(params, row)` for such a fault, or `None` if `logpdf` indexes nothing."""
    closed = flat_jaxpr(logpdf, params, row)
    jaxpr = closed.jaxpr
    if not any(equation.primitive.name in _IN_RANGE for equation in jaxpr.eqns):
        return None
    wraps = _wraps_of_data(jaxpr)

    def perturbed(equation: core.JaxprEqn, operands: Sequence[Array]) -> Sequence[Array]:
        if id(equation) in wraps:
            return [operands[1]]
        results = bind(equation, operands)
        if equation.primitive.name not in _IN_RANGE:
            return results
        (value,) = results
        other = 0.63 * value + 0.2 if jnp.issubdtype(value.dtype, jnp.floating) else value == 0
        return [
            jnp.where(
                _IN_RANGE[equation.primitive.name](equation, operands),
                value,
                other.astype(value.dtype),
            )
        ]

    def at_fault(params: Tree, row: Tree) -> Array:
        values = [*closed.consts, *jax.tree.leaves((params, row))]
        given = dict(zip([*jaxpr.constvars, *jaxpr.invars], values, strict=True))
        usual, changed = (
            read(execute(jaxpr.eqns, given, apply), jaxpr.outvars[0]) for apply in (bind, perturbed)
        )
        return jnp.isfinite(usual) & ~(abs(usual - changed) <= 1e-9 * abs(usual))

    return at_fault


def _slice_in_range(equation: core.JaxprEqn, operands: Sequence[Array]) -> Array:
    array, *starts = operands
    room = [
        length - size
        for length, size in zip(array.shape, equation.params["slice_sizes"], strict=True)
    ]
    return jnp.all(
        jnp.array(
            [(start >= 0) & (start <= most) for start, most in zip(starts, room, strict=True)]
        )
    )


def _gather_in_range(equation: core.JaxprEqn, operands: Sequence[Array]) -> Array:
    if equation.params["mode"] != lax.GatherScatterMode.PROMISE_IN_BOUNDS:
        return True
    filling = {**equation.params, "mode": lax.GatherScatterMode.FILL_OR_DROP, "fill_value": False}
    return equation.primitive.bind(jnp.ones(operands[0].shape, bool), operands[1], **filling)


_IN_RANGE = {"dynamic_slice": _slice_in_range, "gather": _gather_in_range}


def _wraps_of_data(jaxpr: core.Jaxpr) -> set[int]:
    """The equations by which JAX counts a negative index from the end, where it is raw data."""
    raw, wraps = set(jaxpr.invars), set()
    made_by: dict[Tree, str] = {}
    for equation in jaxpr.eqns:
        name, operands = (
            equation.primitive.name,
            [None if isinstance(atom, core.Literal) else atom for atom in equation.invars],
        )
        made_by.update(dict.fromkeys(equation.outvars, name))
        if (
            name in ("convert_element_type", "slice", "squeeze", "broadcast_in_dim")
            and operands[0] in raw
        ):
            raw.update(equation.outvars)
        elif name == "select_n" and operands[1] in raw:
            is_integer = jnp.issubdtype(equation.invars[1].aval.dtype, jnp.integer)  # type: ignore[attr-defined]
            if is_integer and [made_by.get(atom) for atom in operands[::2]] == ["lt", "add"]:
                wraps.add(id(equation))
    return wraps

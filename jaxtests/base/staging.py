"""Split a log-density into the part that needs only the data and the part that is refitted.

`gammaln(y + 1)` or `log(time)` is then computed once per data set, not once per Newton step.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core

from jaxtests.base import elementary, special
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.tracing import bind, execute, read, spec

_FASTER: dict[str, Callable[..., Array]] = {
    "exp": elementary.exp,
    "logistic": elementary.logistic,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "lgamma": special.gammaln,
    "digamma": special.digamma,
}


class Staged(NamedTuple):
    """`finish(params, prepare(row))` is the log-density of `row`."""

    prepare: Callable[[Tree], list[Array]]
    finish: Callable[[Tree, list[Array]], Array]


def flat_jaxpr(function: Callable[..., Array], *arguments: Tree) -> core.ClosedJaxpr:
    """The jaxpr of `function`, with its `jit` calls opened and its slow primitives replaced."""
    shapes = spec(arguments)
    nested = jax.make_jaxpr(function)(*shapes)
    return jax.make_jaxpr(lambda *a: _inline(nested, jax.tree.leaves(a)))(*shapes)


def stage(logpdf: Callable[[Tree, Tree], Array], params: Tree, row: Tree) -> Staged:
    """Stage `logpdf(params, row)`, given the shapes of its arguments."""
    closed = flat_jaxpr(logpdf, params, row)
    jaxpr, count = closed.jaxpr, len(jax.tree.leaves(params))
    param_vars, row_vars = jaxpr.invars[:count], jaxpr.invars[count:]

    moving, from_data = set(param_vars), set(row_vars)
    constant, early, late = [], [], []
    for equation in jaxpr.eqns:
        operands = _variables(equation.invars)
        if not moving.isdisjoint(operands):
            moving.update(equation.outvars)
            late.append(equation)
        elif not from_data.isdisjoint(operands):
            from_data.update(equation.outvars)
            early.append(equation)
        else:
            constant.append(equation)
    used_late = _variables([*(a for e in late for a in e.invars), *jaxpr.outvars])
    kept = [var for var in dict.fromkeys(used_late) if var in from_data]
    constants = execute(constant, dict(zip(jaxpr.constvars, closed.consts, strict=True)))

    def prepare(row: Tree) -> list[Array]:
        environment = execute(
            early, constants | dict(zip(row_vars, jax.tree.leaves(row), strict=True))
        )
        return [environment[var] for var in kept]

    def finish(params: Tree, prepared: list[Array]) -> Array:
        given = zip([*param_vars, *kept], [*jax.tree.leaves(params), *prepared], strict=True)
        return jnp.asarray(read(execute(late, constants | dict(given)), jaxpr.outvars[0]), float)

    return Staged(prepare, finish)


def _variables(atoms: Sequence[Tree]) -> list[Tree]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def _inline(closed: core.ClosedJaxpr, operands: Sequence[Array]) -> list[Array]:
    jaxpr = closed.jaxpr
    given = zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *operands], strict=True)
    environment = execute(jaxpr.eqns, dict(given), _apply)
    return [read(environment, atom) for atom in jaxpr.outvars]


def _apply(equation: core.JaxprEqn, operands: Sequence[Array]) -> Sequence[Array]:
    name = equation.primitive.name
    if name == "jit":
        return _inline(equation.params["jaxpr"], operands)
    if name in _FASTER:
        return [_FASTER[name](operands[0])]
    return bind(equation, operands)

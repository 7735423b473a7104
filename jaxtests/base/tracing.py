"""Users' functions as traced programs, so that compiled code is keyed on what they compute."""

import dataclasses
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxtests.base.mappings import make_room_for
from jaxtests.base.runtime import Array, Tree, is_tracing
from jaxtests.support.errors import ModelError

Environment = dict[Any, Array]


def spec(tree: Tree) -> Tree:
    """The shapes and dtypes of a tree of arrays."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


def read(environment: Environment, atom: Any) -> Array:
    return atom.val if isinstance(atom, core.Literal) else environment[atom]


def bind(equation: core.JaxprEqn, operands: Sequence[Array]) -> Sequence[Array]:
    primitive = equation.primitive
    with equation.ctx.manager:
        result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return result if primitive.multiple_results else [result]


def execute(
    equations: Sequence[core.JaxprEqn],
    environment: Environment,
    apply: Callable[[core.JaxprEqn, Sequence[Array]], Sequence[Array]] = bind,
) -> Environment:
    """Run the equations of a jaxpr, and return `environment` with their results added."""
    environment = dict(environment)
    for equation in equations:
        operands = [read(environment, atom) for atom in equation.invars]
        environment.update(zip(equation.outvars, apply(equation, operands), strict=True))
    return environment


@dataclasses.dataclass(frozen=True)
class _Program:
    """A jaxpr without its constants. Two programs are equal when they compute the same."""

    fingerprint: Hashable
    inputs: Sequence[Any] = dataclasses.field(compare=False)
    equations: Sequence[core.JaxprEqn] = dataclasses.field(compare=False)
    outputs: Sequence[Any] = dataclasses.field(compare=False)
    arguments: Tree = dataclasses.field(compare=False)
    result: Tree = dataclasses.field(compare=False)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Traced:
    """A function frozen at one trace. The arrays it closed over are its leaves."""

    constants: Sequence[Array]
    program: _Program = dataclasses.field(metadata={"static": True})

    def __call__(self, *arguments: Tree) -> Tree:
        program = self.program
        cast = jax.tree.map(
            lambda a, like: jnp.asarray(a, like.dtype), arguments, program.arguments
        )
        values = [*self.constants, *jax.tree.leaves(cast)]
        environment = execute(program.equations, dict(zip(program.inputs, values, strict=True)))
        results = [jnp.asarray(read(environment, atom)) for atom in program.outputs]
        return jax.tree.unflatten(jax.tree.structure(program.result), results)


def trace(function: Callable[..., Tree], *arguments: Tree, role: str) -> Traced:
    """Trace `function` now, so that a changed global is seen and a new lambda compiles nothing."""
    arguments = spec(arguments)
    try:
        # make_jaxpr caches on the function's identity, hence the fresh wrapper.
        closed, result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*arguments)
    except Exception as error:
        raise ModelError(_explain(error, role)) from error
    if any(getattr(constant, "dtype", None) == np.float32 for constant in closed.consts):
        warnings.warn(
            f"{role} uses a float32 array, which holds only 7 digits. Create it after importing "
            "jaxtests, or with dtype float64.",
            stacklevel=2,
        )
    jaxpr = closed.jaxpr
    rules: list[str] = []
    fingerprint = [jax.tree.structure((arguments, result)), _fingerprint(jaxpr, rules)]
    if rules and role == "logpdf":
        fingerprint.append(_derivative_fingerprint(function, arguments))
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    program = _Program(tuple(fingerprint), inputs, jaxpr.eqns, jaxpr.outvars, arguments, result)
    if not is_tracing():
        make_room_for(hash(program))
    return Traced([_plain(constant) for constant in closed.consts], program)


def _plain(constant: Array) -> Array:
    return constant if isinstance(constant, jax.Array) else np.asarray(constant)


def _derivative_fingerprint(function: Callable[..., Tree], arguments: Tree) -> Hashable:
    """A custom derivative rule is not in the function's own jaxpr, so trace it too."""

    def slope(params: Tree, *data: Tree) -> Tree:
        return jax.jvp(lambda at: function(at, *data), (params,), (params,))

    try:
        closed = jax.make_jaxpr(slope)(*arguments)
    except TypeError as error:
        raise ModelError(
            "logpdf cannot be differentiated in forward mode. Give its custom derivative with "
            f"jax.custom_jvp instead of jax.custom_vjp. JAX said: {error}"
        ) from error
    return _fingerprint(closed.jaxpr, [])


def _fingerprint(jaxpr: Any, rules: list[str]) -> Hashable:
    """The structure of a jaxpr with its literals; `rules` collects its custom derivatives."""
    numbers = {var: i for i, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def name(atom: Any) -> Hashable:
        return contents(atom.val) if isinstance(atom, core.Literal) else numbers[atom]

    def setting(value: Any) -> Hashable:
        if isinstance(value, core.ClosedJaxpr):
            return _fingerprint(value.jaxpr, rules), tuple(map(contents, value.consts))
        if isinstance(value, core.Jaxpr):
            return _fingerprint(value, rules)
        if isinstance(value, tuple | list):
            return tuple(map(setting, value))
        return value if isinstance(value, Hashable) else repr(value)

    parts: list[Hashable] = [tuple((var.aval.shape, var.aval.dtype) for var in numbers)]
    for equation in jaxpr.eqns:
        primitive, params = equation.primitive.name, equation.params
        if primitive.startswith("custom_") and "call_jaxpr" in params:
            rules.append(primitive)
            params = {"call_jaxpr": params["call_jaxpr"]}
        settings = tuple((key, setting(value)) for key, value in params.items())
        parts.append((primitive, tuple(map(name, equation.invars)), settings))
        numbers.update({var: len(numbers) + i for i, var in enumerate(equation.outvars)})
    return (*parts, tuple(map(name, jaxpr.outvars)))


def contents(value: Array) -> Hashable:
    if jnp.issubdtype(getattr(value, "dtype", np.float64), jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    return array.dtype.str, array.shape, array.tobytes()


def _explain(error: Exception, role: str) -> str:
    errors = jax.errors
    if isinstance(error, errors.TracerBoolConversionError):
        advice = (
            "it branches in Python on a value (if, and, or, max, min). Write "
            "jnp.where(condition, a, b), &, |, jnp.maximum and jnp.minimum instead."
        )
    elif isinstance(error, errors.NonConcreteBooleanIndexError):
        advice = "it selects with a boolean mask. Write jnp.where(mask, values, 0.0) instead."
    elif isinstance(error, errors.TracerIntegerConversionError):
        advice = (
            "it uses a value as a Python integer. Index a JAX array, as in jnp.asarray(table)[y], "
            "and replace a loop over range(y) by a closed form such as gammaln(y + 1)."
        )
    elif isinstance(error, errors.TracerArrayConversionError | errors.ConcretizationTypeError):
        advice = (
            "it passes a value to NumPy, SciPy, math or float(). Use jax.numpy and jax.scipy "
            "instead: jnp.log for np.log, jax.scipy.stats.norm.logpdf for scipy's, and so on."
        )
    elif "Indexer must have integer" in str(error):
        advice = "it uses floats as an index. Pass that column as integers, or write .astype(int)."
    elif isinstance(error, TypeError) and "'dict'" in str(error):
        advice = (
            "it computes with a whole dict. A data frame or a dict of columns arrives as one, so "
            f"look a column up, as in y['time'], or pass that column alone. JAX said: {error}"
        )
    elif isinstance(error, IndexError):
        advice = (
            f"{error} It gets ONE row of y and x; if all of y is one observation, such as a "
            "dependent series, pass y[None]."
        )
    elif isinstance(error, KeyError):
        advice = f"it looks up {error}, which is not among the parameters, data or settings given."
    else:
        advice = f"it raised {type(error).__name__}: {error}"
    return f"JAX cannot trace {role}: {advice}"

"""A model bound to the shape of its data: what kernels take in place of a `Model`."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.data import Rows, as_columns, one_row, shaped
from jaxtests.base.indexing import misindexed
from jaxtests.base.model import Builtin, Function, Model, Support
from jaxtests.base.parameters import Parameter, real
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Params, Space
from jaxtests.base.streams import Shape, jax_keys
from jaxtests.base.tracing import Traced, spec, trace
from jaxtests.support.errors import InputError, ModelError, unknown

#: The covariance matrix alone takes 800 MB at this size.
MOST_PARAMETERS = 10_000


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Traits:
    """What is known about a model's form; see `Builtin`."""

    trusted: bool = False
    linear: str | None = None
    canonical: bool = False


class Problem(NamedTuple):
    """A model's functions as pytrees. With a `basis`, the parameters are `basis @ theta`."""

    space: Space
    traits: Traits
    logpdf: Function
    start: Function | None
    information: Function | None
    support: Support | None
    draw: Function | None = None
    basis: Array | None = None
    bounds: Function | None = None

    def params(self, theta: Array | list[Array]) -> Params:
        if self.basis is not None:
            theta = self.basis @ jnp.asarray(theta)
        return self.space.layout.unflatten(theta)

    def density(self, params: Params, row: tuple[Tree, Tree]) -> Array:
        y, x = row
        return self.logpdf(params, y, *covariates(x))

    def misindexed(self, theta: Array, rows: Rows) -> Array:
        """Which rows index past the end of an array in a way that changes their log-density."""
        params, data = self.params(theta), (rows.y, rows.x)
        at_fault = None if self.traits.trusted else misindexed(self.density, params, one_row(data))
        return (
            np.zeros(1, bool) if at_fault is None else jax.vmap(at_fault, (None, 0))(params, data)
        )

    def allowed_by(self, rows: Rows) -> "Problem":
        """With the ranges narrowed to what these rows allow, if the support moves."""
        if self.bounds is None:
            return self
        space, given = self.space, self.bounds(rows.y, *covariates(rows.x))
        low, high = (space.layout.unflatten(end) for end in (space.low, space.high))
        for name, (least, most) in given.items():
            low[name], high[name] = jnp.maximum(low[name], least), jnp.minimum(high[name], most)
        ends = {"low": space.layout.flatten(low), "high": space.layout.flatten(high)}
        return self._replace(space=space._replace(**ends))

    def first_guess(self, rows: Rows) -> Array:
        """The model's start from the data where that is a possible value, else the declared one."""
        space = self.space
        if self.start is None:
            return space.start
        guesses = self.start(rows.y, *covariates(rows.x), rows.weights)
        guess = space.layout.flatten(space.layout.unflatten(space.start) | guesses)
        return jnp.where(space.layout.is_start(guess), guess, space.start)


def covariates(x: Tree) -> tuple[Tree, ...]:
    return () if x is None else (x,)


def parameters_for(model: Model, x_row: Tree, columns: list[str] | None) -> dict[str, Parameter]:
    """The model's parameters, with a linear predictor's coefficients sized to a row of `x`."""
    if not isinstance(model, Model):
        raise InputError(
            f"model must be a jt.Model or a call such as jt.models.normal(); got {model!r}."
        )
    parameters = model.params
    if isinstance(model, Builtin) and (model.linear is None) != (x_row is None):
        need = "needs covariates: pass x" if model.linear else "takes no covariates: leave x out"
        raise InputError(f"the {model.name} model {need}.")
    if isinstance(model, Builtin) and model.linear in parameters:
        if isinstance(x_row, dict) or x_row.ndim != 1 or x_row.size == 0:
            raise InputError(
                f"the {model.name} model needs x with one row per observation and one column per "
                "coefficient; write a single covariate as x[:, None]."
            )
        parameters[model.linear] = _coefficients(x_row.size, tuple(columns) if columns else None)
    elif columns:
        for name, parameter in parameters.items():
            if parameter.kind == "real" and parameter.start.shape == (len(columns),):
                parameters[name] = real(parameter.start, labels=parameter.labels or columns)
    size = sum(parameter.start.size for parameter in parameters.values())
    if not 0 < size <= MOST_PARAMETERS:
        raise ModelError(
            f"the model has {size:,} free parameters; it needs from 1 to {MOST_PARAMETERS:,}."
        )
    return parameters


@functools.lru_cache(maxsize=64)
def _coefficients(count: int, labels: tuple[str, ...] | None) -> Parameter:
    return real(np.zeros(count), labels=labels)


def bind(model: Model, space: Space, row: tuple[Tree, Tree], size: int) -> tuple[Problem, Tree]:
    """Bind `model` to `size` rows shaped like `row`. Also returns the dtypes that it wants."""
    if isinstance(model, Builtin):
        if isinstance(row[0], dict) or row[0].shape:
            raise InputError(
                f"the {model.name} model takes one number per observation, so y must be a flat "
                "array or a Series. For many data sets, pass batched=True."
            )
        traits = Traits(True, model.linear, model.canonical)
        hooks = model.start, model.information, model.support
        return Problem(space, traits, model.logpdf, *hooks, bounds=model.bounds), _as_floats(row)

    params = param_shapes(space)
    logpdf, (y, x) = _trace_logpdf(model.logpdf, params, row)
    start = information = bounds = None
    rows = jax.tree.map(lambda a: jax.ShapeDtypeStruct((size, *a.shape), a.dtype), (y, x))
    if model.bounds is not None:
        bounds = trace(model.bounds, rows[0], *covariates(rows[1]), role="bounds")
        closed = {slot.name for slot in space.layout.slots if slot.kind == "bounded"}
        given = bounds.program.result
        if not (isinstance(given, Mapping) and given.keys() <= closed):
            raise ModelError(
                "bounds must return a dict of (low, high) for parameters that are declared with "
                "jt.nonnegative or jt.interval, whose ends may be infinite."
            )
    if model.start is not None:
        start = trace(model.start, rows[0], *covariates(rows[1]), np.ones(size), role="start")
        _check_start(start.program.result, params)
    if model.information is not None:
        information = trace(model.information, params, *covariates(x), role="information")
        shape, count = getattr(information.program.result, "shape", None), space.layout.size
        if shape != (count, count):
            raise ModelError(
                f"information must return a {count} x {count} array; got shape {shape}."
            )
    return Problem(space, Traits(), logpdf, start, information, model.support, bounds=bounds), (
        y,
        x,
    )


def bind_sampler(model: Model, space: Space, x_row: Tree, settings: Tree) -> tuple[Function, Tree]:
    """The model's sampler as `draw(key, params, shape[, x])`, and the shape of one drawn y."""
    if settings is not None and not model.takes_settings:
        raise InputError("settings were given, but sample has no argument named settings.")
    if isinstance(model, Builtin):
        return model.draw, jax.ShapeDtypeStruct((), np.float64)
    if model.sample is None:
        raise ModelError(
            "simulation needs a sampler: pass sample= to jt.Model, a function sample(key, params) "
            "that returns one y."
        )
    if model.takes_settings and settings is None:
        raise InputError("the model's sample takes settings; pass them as settings={...}.")
    sample = model.sample
    extra = {"settings": as_columns(settings, "settings")} if model.takes_settings else {}
    _check_arity(sample, "sample", ["key", "params"], x_row, **extra)

    def one(key: Array, params: Params, x: Tree, keywords: Tree) -> Tree:
        return sample(key, params, *covariates(x), **keywords)

    traced = trace(one, key_shape(), param_shapes(space), x_row, extra, role="sample")
    drawn = traced.program.result
    parts = drawn.values() if isinstance(drawn, dict) else [drawn]
    if not parts or not all(isinstance(part, jax.ShapeDtypeStruct) for part in parts):
        raise ModelError("sample must return one y, as an array or a dict of arrays.")
    return jax.tree_util.Partial(_draw_by_row, traced, extra), drawn


def _draw_by_row(
    sample: Traced, extra: Tree, key: Array, params: Params, shape: Shape, x: Tree = None
) -> Tree:
    return at_random(lambda key, x: sample(key, params, x, extra), key, shape, x)


def at_random(function: Function, key: Array, shape: Shape, x: Tree = None) -> Tree:
    """`function(key, x)` with a key of its own at each entry of `shape`."""
    keys = jax_keys(key, shape)
    rows = jax.tree.map(lambda a: a.reshape(len(keys), *a.shape[len(shape) :]), x)
    return jax.tree.map(lambda a: a.reshape(shape + a.shape[1:]), jax.vmap(function)(keys, rows))


@functools.cache
def key_shape() -> jax.ShapeDtypeStruct:
    """Users' samplers get threefry2x32 keys, the only kind that all of `jax.random` accepts."""
    return spec(jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32")))


def param_shapes(space: Space) -> Params:
    return {name: jax.ShapeDtypeStruct(shape, np.float64) for name, shape, _ in space.layout.slots}


def _as_floats(shapes: Tree) -> Tree:
    return jax.tree.map(lambda leaf: shaped(leaf.shape, np.float64), shapes)


def _trace_logpdf(logpdf: Function, params: Params, row: tuple[Tree, Tree]) -> tuple[Traced, Tree]:
    """Trace on floats, or on integers and booleans where `logpdf` needs them, as for an index."""
    _check_arity(logpdf, "logpdf", ["params", "y"], row[1])
    y, x = row
    choices = [_as_floats(row), (_as_floats(y), x), row]
    for choice in choices:
        try:
            traced = trace(logpdf, params, choice[0], *covariates(choice[1]), role="logpdf")
            break
        except ModelError:
            if choice is choices[-1]:
                raise
    result = traced.program.result
    if getattr(result, "shape", None) != ():
        raise ModelError(
            "logpdf must return one number, the log-density of ONE observation; it returned "
            f"{jax.tree.map(np.shape, result)} for y of shape {jax.tree.map(np.shape, y)}. "
            "Sum over the parts of an observation, or pass batched=True for many data sets."
        )
    if result.dtype != np.float64:
        raise ModelError(f"logpdf returned {result.dtype}; remove the cast so that it is float64.")
    return traced, choice


def _check_arity(
    function: Function, role: str, leading: list[str], x: Tree, **keywords: Tree
) -> None:
    names = leading + ["x"] * len(covariates(x))
    try:
        inspect.signature(function).bind(*names, **keywords)
    except TypeError as error:
        advice = "If it has covariates, pass x." if x is None else "If it has none, leave x out."
        raise ModelError(f"{role} must accept ({', '.join(names)}): {error}. {advice}") from None


def _check_start(guesses: Tree, params: Params) -> None:
    if not isinstance(guesses, Mapping):
        raise ModelError("start must return a dict from parameter names to values.")
    for name, guess in guesses.items():
        if name not in params:
            raise ModelError(f"start returned an {unknown('parameter', name, params)}")
        if np.shape(guess) != params[name].shape:
            raise ModelError(f"start must give {name!r} the shape {params[name].shape}.")

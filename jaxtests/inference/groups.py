"""Several samples from one model, each with its own parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base import data
from jaxtests.base.model import Model
from jaxtests.base.parameters import Parameter
from jaxtests.base.problem import covariates, parameters_for
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Params, Space
from jaxtests.inference.analysis import covariate_columns
from jaxtests.inference.hypotheses import Options, trinity
from jaxtests.inference.restrictions import MOST_EQUATIONS
from jaxtests.inference.verdicts import Trinity
from jaxtests.support.errors import InputError, unknown, whole_number

Names = str | Sequence[str]


def grouped(model: Model, groups: int | Sequence[str], *, shared: Names = ()) -> Model:
    """The model with a first axis of groups on every parameter but the `shared` ones.

    Its `x` is each row's group, from 0. If `model` has covariates of its own, `x` is a dict that
    holds the group as `"group"`, beside their columns or beside their array as `"x"`.
    """
    return _grouped(model, parameters_for(model, None, None), groups, shared)


def _grouped(model: Model, parameters: dict[str, Parameter], groups: Any, shared: Names) -> Model:
    labels = tuple(map(str, groups)) if isinstance(groups, list | tuple) else None
    count = whole_number("groups", len(labels) if labels else groups, 2, MOST_EQUATIONS + 1)
    varied = [name for name in parameters if name not in _names("shared", shared, parameters)]
    if model.bounds is not None:
        raise InputError("a model whose support moves with its parameters cannot be grouped.")

    def for_each(parameter: Parameter) -> Parameter:
        ends = (np.broadcast_to(a, (count, *a.shape)) for a in jax.tree.leaves(parameter))
        start, low, high = ends
        return Parameter(start, low, high, parameter.kind, labels if start.ndim == 1 else None)

    declared = {k: for_each(p) if k in varied else p for k, p in parameters.items()}
    inner, outer = Space.of(parameters).layout, Space.of(declared).layout

    def own(params: Params, x: Tree) -> tuple[Params, tuple[Tree, ...]]:
        """A row's parameters, and its other covariates."""
        group, rest = _parted(x)
        index = jnp.asarray(group).astype(int)
        return {k: params[k][index] if k in varied else params[k] for k in parameters}, rest

    def logpdf(params: Params, y: Tree, x: Tree) -> Array:
        mine, rest = own(params, x)
        # A code such as 0.5 must not pass for the group below it.
        return model.logpdf(mine, y, *rest) + jnp.where(_parted(x)[0] % 1 == 0, 0.0, np.nan)

    def sample(key: Array, params: Params, x: Tree, **extra: Tree) -> Tree:
        mine, rest = own(params, x)
        return model.sample(key, mine, *rest, **extra)  # type: ignore[misc]

    def sample_with(key: Array, params: Params, x: Tree, settings: Tree) -> Tree:
        return sample(key, params, x, settings=settings)

    def start(y: Tree, x: Tree, weights: Array) -> Params:
        group, rest = _parted(x)
        guess = lambda weights: model.start(y, *rest, weights)  # type: ignore[misc]  # noqa: E731
        each = jax.vmap(guess)(weights * (group == np.arange(count)[:, None]))
        return {k: values if k in varied else values.mean(0) for k, values in each.items()}

    def information(params: Params, x: Tree) -> Array:
        mine, rest = own(params, x)
        picks = jax.jacfwd(lambda at: inner.flatten(own(outer.unflatten(at), x)[0]))
        chosen = picks(outer.flatten(params))
        # A simplex's zero has infinite information, which must not reach the other groups.
        return chosen.T @ jnp.minimum(model.information(mine, *rest), 1e300) @ chosen  # type: ignore[misc]

    return Model(
        logpdf,
        declared,
        sample=model.sample and (sample_with if model.takes_settings else sample),
        start=model.start and start,
        information=model.information and information,
        support=model.support,
        name=f"{model.name}, {count} groups",
    )


def _parted(x: Tree) -> tuple[Array, tuple[Tree, ...]]:
    if not isinstance(x, dict):
        return x, ()
    rest = {name: column for name, column in x.items() if name != "group"}
    return x["group"], covariates(rest["x"] if list(rest) == ["x"] else rest or None)


def _names(role: str, given: Names, parameters: Mapping[str, Parameter]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in parameters:
            raise InputError(f"{role} names an {unknown('parameter', name, parameters)}")
    return names


def k_sample(
    model: Model,
    samples: Sequence[Any] | Mapping[str, Any],
    x: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    equal: Names | None = None,
    shared: Names = (),
    **options: Unpack[Options],
) -> Trinity:
    """The three tests that two or more samples have the same parameters.

    Args:
        model: the `Model` of one sample.
        samples: a list or dict with each sample's `y`; `x` likewise.
        equal: the parameters that the null makes equal; by default all but the shared ones.
        shared: those that are taken to be equal anyway, such as a common sd.
        options: as for `trinity`. The alternative "greater" says that the first sample's is.

    >>> import jaxtests as jt
    >>> tests = k_sample(jt.models.poisson(), [[4, 6, 2], [1, 0, 3]])
    >>> round(float(tests.score.statistic), 6)
    4.0
    """
    is_named = isinstance(samples, Mapping)
    if not isinstance(samples, Mapping | list | tuple) or len(samples) < 2:
        raise InputError("samples must be a list or a dict of two or more samples.")
    keys: list[Any] = list(samples) if is_named else list(range(len(samples)))
    if x is not None and (
        isinstance(x, Mapping) != is_named or set(x if is_named else range(len(x))) != set(keys)
    ):
        raise InputError("x must hold each sample's covariates, in the same form as samples.")
    axis, ys, xs, columns = int(options.get("batched", False)), [], [], None
    for index, key in enumerate(keys):
        ys.append(y := data.as_columns(samples[key], f"samples[{key!r}]"))
        own, labels = covariate_columns(model, None if x is None else x[key])
        columns = columns or labels
        if labels and columns and labels != columns:
            if set(labels) != set(columns):
                raise InputError(f"x[{key!r}] has columns {labels}, and another has {columns}.")
            own = own[..., [labels.index(name) for name in columns]]
        shape = data.common_shape(data.named(y, f"samples[{key!r}]"), axis + 1)
        if any(column.shape[:1] != shape[-1:] for column in jax.tree.leaves(own)):
            raise InputError(f"x[{key!r}] must have a row for each of that sample's {shape[-1]:,}.")
        own = own if isinstance(own, dict | None) else {"x": own}
        xs.append({**(own or {}), "group": np.full(shape[-1], index)})
    try:
        y = jax.tree.map(lambda *parts: np.concatenate(parts, axis), *ys)
        both = jax.tree.map(lambda *parts: np.concatenate(parts), *xs)
    except ValueError:
        raise InputError("every sample must have the same fields, with the same shapes.") from None
    x_row = data.one_row(next(iter(_parted(both)[1]), None))
    parameters = parameters_for(model, x_row, columns)
    common = _names("shared", shared, parameters)
    tested = _names(
        "equal", [k for k in parameters if k not in common] if equal is None else equal, parameters
    )
    if not tested or set(tested) & set(common):
        raise InputError("equal must name at least one parameter, and none that is shared.")
    together = _grouped(model, parameters, keys if is_named else len(keys), shared)
    return trinity(
        together, y, both, null=lambda p: [p[name][:1] - p[name][1:] for name in tested], **options
    )

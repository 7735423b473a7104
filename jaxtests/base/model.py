"""The model: a log-density, its parameters, and optional hooks."""

import inspect
from collections.abc import Callable, Mapping
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np

from jaxtests.base.parameters import Parameter
from jaxtests.base.runtime import Array, Tree
from jaxtests.support.errors import ModelError

Function = Callable[..., Tree]


class Support(NamedTuple):
    """The values that one `y` can take. With `closed=False`, `low` and `high` are left out."""

    low: float = -np.inf
    high: float = np.inf
    integer: bool = False
    closed: bool = True

    def contains(self, y: Array) -> Array:
        inside = (y > self.low) & (y < self.high)
        on_edge = (y == self.low) | (y == self.high)
        whole = y == y.round()
        return (inside | (on_edge & self.closed)) & (whole | (self.integer ^ True))

    def __str__(self) -> str:
        left = "[" if self.closed and self.low > -np.inf else "("
        right = "]" if self.closed and self.high < np.inf else ")"
        kind = "whole numbers" if self.integer else "numbers"
        return f"{kind} in {left}{self.low:g}, {self.high:g}{right}"


class Model(eqx.Module):
    """A likelihood for independent observations.

    Every function takes `x` after `y` (or after `params`, where there is no `y`) exactly when the
    model has covariates.

    Args:
        logpdf: `logpdf(params, y)`, the log-density of one observation, in `jax.numpy`.
        params: each parameter's name and its declaration, such as `jt.positive(1.0)`.
        sample: `sample(key, params)`, one random `y`. A last argument named `settings` receives
            what only simulation needs, such as a dropout rate.
        start: `start(y, weights)`, a dict of starts from all the rows. `weights` is 1 for real
            rows and 0 for the copies that pad them.
        information: `information(params)`, the exact expected information of one observation.
        support: the values that `y` can take, so that other values are refused by row.
        bounds: `bounds(y)`, if the support moves with the parameters: for each such parameter, the
            `(low, high)` that all the rows allow. Declare it `nonnegative` or as an `interval`.
        name: what results call the model.
    """

    logpdf: Function
    declared: tuple[Parameter, ...]
    sample: Function | None
    start: Function | None
    information: Function | None
    support: Support | None
    bounds: Function | None
    names: tuple[str, ...] = eqx.field(static=True)
    name: str = eqx.field(static=True)
    takes_settings: bool = eqx.field(static=True)

    def __init__(
        self,
        logpdf: Function,
        params: Mapping[str, Parameter],
        *,
        sample: Function | None = None,
        start: Function | None = None,
        information: Function | None = None,
        support: Support | None = None,
        bounds: Function | None = None,
        name: str = "model",
    ) -> None:
        if not isinstance(params, Mapping):
            raise ModelError("params must be a dict, such as {'scale': jt.positive(1.0)}.")
        for key, parameter in params.items():
            if not isinstance(key, str) or not isinstance(parameter, Parameter):
                raise ModelError(
                    f"declare the parameter {key!r} by name with its range: jt.real(start), "
                    "jt.positive, jt.nonnegative, jt.interval or jt.simplex."
                )
        if support is not None and not isinstance(support, Support):
            raise ModelError("support must be a jt.Support, such as jt.Support(0, integer=True).")
        self.logpdf = _as_tree(logpdf, "logpdf")
        self.sample = None if sample is None else _as_tree(sample, "sample")
        self.start = None if start is None else _as_tree(start, "start")
        self.information = None if information is None else _as_tree(information, "information")
        self.support = support
        self.bounds = None if bounds is None else _as_tree(bounds, "bounds")
        # Kept apart from the values because jit sorts a dict's keys.
        self.names = tuple(params)
        self.declared = tuple(params.values())
        self.name = name
        self.takes_settings = sample is not None and _names_settings(sample)

    @property
    def params(self) -> dict[str, Parameter]:
        """The declared parameters, in order."""
        return dict(zip(self.names, self.declared, strict=True))

    def __repr__(self) -> str:
        return f"Model({self.name}: {', '.join(self.names)})"


class Builtin(Model):
    """A model whose functions are known to be pure and right, so they are not traced or checked.

    With `linear`, the density depends on that parameter and on `x` only through their dot product:
    autodiff then runs on that scalar, and the information is assembled as X'WX. `canonical` says
    that the log-likelihood is concave and its observed information equals the expected.
    """

    #: `draw(key, params, shape)` or `draw(key, params, shape, x)`: a whole data set at once.
    draw: Function
    linear: str | None = eqx.field(static=True)
    canonical: bool = eqx.field(static=True)

    def __init__(
        self, *model: Tree, draw: Function, linear: str | None, canonical: bool, **hooks: Tree
    ) -> None:
        super().__init__(*model, **hooks)
        self.draw, self.linear, self.canonical = draw, linear, canonical

    @property
    def arguments(self) -> dict[str, Tree]:
        """What the call in `jt.models` that made this model was given."""
        fixed = dict(self.draw.args[0])  # type: ignore[attr-defined]
        if "cells" in fixed:
            return {"categories": self.declared[0].labels or len(fixed["cells"])}
        return fixed


def _as_tree(function: Function, role: str) -> Function:
    """Make a plain function a pytree, so that a model can be an argument of `jit`."""
    if not callable(function):
        raise ModelError(f"{role} must be a function; got {function!r}.")
    is_plain = jax.tree_util.treedef_is_leaf(jax.tree.structure(function))
    return jax.tree_util.Partial(function) if is_plain else function


def _names_settings(sample: Function) -> bool:
    return "settings" in inspect.signature(sample).parameters

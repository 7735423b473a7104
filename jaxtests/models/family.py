"""What a built-in model is made from, and how fixing a parameter turns it into a `Model`."""

import dataclasses
from collections.abc import Callable, Mapping

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxtests.base.model import Builtin, Function, Model, Support
from jaxtests.base.parameters import Parameter
from jaxtests.base.runtime import Array, is_concrete, namespace
from jaxtests.base.space import Params
from jaxtests.base.streams import Shape
from jaxtests.support.errors import ModelError

#: The nonzero entries of a symmetric matrix, by pairs of parameter names.
Entries = Mapping[tuple[str, str], Array]


@dataclasses.dataclass(frozen=True, eq=False)
class Family:
    """A distribution whose functions take every parameter by keyword, fixed or not."""

    name: str
    params: Mapping[str, Parameter]
    support: Support
    #: `logpdf(y, [x], **params)`
    logpdf: Function
    #: `draw(key, shape, [x], **params)`
    draw: Function
    #: `start(y, [x], weights, **fixed)`, where the weights sum to 1.
    start: Callable[..., Params] | None = None
    #: `information(**params)`, for one observation.
    information: Callable[..., Entries] | None = None
    linear: str | None = None
    canonical: bool = False
    #: `bounds(y)`, where the support moves with the parameters.
    bounds: Function | None = None

    def model(
        self,
        declared: Mapping[str, Parameter] | None = None,
        support: Support | None = None,
        **given: Array,
    ) -> Model:
        """The model with `given` values fixed. `declared` and `support` replace the family's."""
        params = {**self.params, **(declared or {})}
        fixed = {
            name: _checked(name, value, params.get(name))
            for name, value in given.items()
            if value is not None
        }
        return Builtin(
            Partial(self._logpdf, fixed),
            {name: parameter for name, parameter in params.items() if name not in fixed},
            sample=Partial(self._sample, fixed),
            start=self.start and Partial(self._start, fixed),
            information=self.information and Partial(self._information, fixed),
            support=support or self.support,
            bounds=self.bounds,
            name=self.name,
            draw=Partial(self._draw, fixed),
            linear=self.linear,
            canonical=self.canonical,
        )

    def _logpdf(self, fixed: Params, params: Params, y: Array, *x: Array) -> Array:
        return self.logpdf(jnp.asarray(y, float), *x, **_as_arrays(fixed | params))

    def _draw(self, fixed: Params, key: Array, params: Params, shape: Shape, *x: Array) -> Array:
        return self.draw(key, shape, *x, **_as_arrays(fixed | params)).astype(float)

    def _sample(self, fixed: Params, key: Array, params: Params, *x: Array) -> Array:
        return self._draw(fixed, key, params, (1,), *(jnp.asarray(row)[None] for row in x))[0]

    def _start(self, fixed: Params, *data: Array) -> Params:
        assert self.start is not None
        *rows, weights = data
        guesses = self.start(*rows, weights / weights.sum(), **fixed)
        return {name: guess for name, guess in guesses.items() if name not in fixed}

    def _information(self, fixed: Params, params: Params) -> Array:
        assert self.information is not None
        entries = self.information(**_as_arrays(fixed | params))
        free = [name for name in self.params if name not in fixed]
        return jnp.block(
            [[entries.get((a, b), entries.get((b, a), 0.0)) for b in free] for a in free]
        )


def _as_arrays(params: Params) -> Params:
    return {name: jnp.asarray(value, float) for name, value in params.items()}


def _checked(name: str, given: Array, parameter: Parameter | None) -> Array:
    try:
        value = namespace(given).asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise ModelError(f"{name} must be a number; got {given!r}.") from None
    if (
        parameter is not None
        and is_concrete(value)
        and (value.shape or not parameter.admits(value))
    ):
        raise ModelError(f"{name} must be {parameter.requirement()}; got {given}.")
    return value

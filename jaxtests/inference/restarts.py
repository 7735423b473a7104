"""Further starts, for a likelihood with several maxima."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxtests.base.parameters import Parameter
from jaxtests.base.runtime import Array
from jaxtests.base.space import Space
from jaxtests.inference.null import parse_point
from jaxtests.support.errors import InputError, whole_number

Starts = int | Sequence[Mapping[str, Any]] | None

MOST_STARTS = 1000


class Restarts(NamedTuple):
    """A row for each start. The first is the usual one."""

    #: NaN where a start is to be scattered.
    points: Array
    #: Between 0 and 1, evenly spread in every entry.
    places: Array

    def start(self, index: Array, space: Space, centre: Array, spread: Array) -> Array:
        """Across a finite range; else about `centre`, by multiples of `spread` or by factors."""
        place, layout = self.places[index], space.layout
        far = jnp.tan(np.pi * (place - 0.5))
        above = jnp.where(centre > space.low + 1e-50, centre, space.start) - space.low
        scattered = jnp.where(
            jnp.isfinite(space.low),
            space.low + jnp.where(above > 0, above, 1.0) * jnp.exp(jnp.arcsinh(2 * far)),
            centre + spread * far,
        )
        is_ranged = jnp.isfinite(space.high - space.low) & ~layout.mask("positive")
        scattered = jnp.where(is_ranged, space.low + (space.high - space.low) * place, scattered)
        return jnp.where(jnp.isnan(self.points[index]), scattered, self.points[index])


def parse_starts(
    starts: Starts, parameters: Mapping[str, Parameter], space: Space
) -> Restarts | None:
    if starts is None:
        return None
    size = space.layout.size
    if isinstance(starts, numbers.Real):
        points = np.full((whole_number("starts", starts, 1, MOST_STARTS), size), np.nan)
    elif isinstance(starts, list | tuple) and 0 < len(starts) <= MOST_STARTS:
        declared = space.layout.unflatten(space.start)
        whole = [declared | dict(s) if isinstance(s, Mapping) else s for s in [declared, *starts]]
        points = np.array([parse_point(s, parameters, space.layout, "a start") for s in whole])
    else:
        raise InputError(f"starts must be a number of starts, or a list of dicts; got {starts!r}.")
    if len(points) == 1:
        return None
    # A Latin hypercube, the same in every call.
    levels = (np.arange(len(points) - 1) + 0.5) / (len(points) - 1)
    places = np.random.default_rng(0).permuted(np.tile(levels[:, None], size), axis=0)
    return Restarts(points, np.concatenate([places[:1], places]))

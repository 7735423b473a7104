"""A model's parameters as one flat vector, with its bounds and local coordinates."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.parameters import Kind, Parameter
from jaxtests.base.runtime import Array, module_of, namespace

Params = dict[str, Array]

# The solver stays this far inside an edge, where `y * log(p)` and its derivatives are finite.
_INSIDE_ZERO = 1e-100
_EPSILON = np.finfo(np.float64).eps


class Slot(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: Kind


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """Where each parameter sits in the flat vector, in declared order."""

    slots: tuple[Slot, ...]

    @functools.cached_property
    def spans(self) -> dict[str, slice]:
        spans, end = {}, 0
        for slot in self.slots:
            spans[slot.name] = slice(end, end := end + math.prod(slot.shape))
        return spans

    @functools.cached_property
    def size(self) -> int:
        return sum(math.prod(slot.shape) for slot in self.slots)

    @functools.cached_property
    def simplices(self) -> np.ndarray:
        """One row per set of entries that sums to 1, marking its members."""
        index = np.arange(self.size)
        rows = [
            np.isin(index, members)
            for slot in self.slots
            if slot.kind == "simplex"
            for members in index[self.spans[slot.name]].reshape(-1, slot.shape[-1])
        ]
        return np.array(rows, dtype=bool).reshape(-1, self.size)

    def mask(self, *kinds: Kind) -> np.ndarray:
        sizes = [math.prod(slot.shape) for slot in self.slots]
        return np.array([slot.kind in kinds for slot in self.slots]).repeat(sizes)

    def unsummed(self) -> "Layout":
        """With each simplex's entries merely bounded."""
        kinds: dict[Kind, Kind] = {"simplex": "bounded"}
        return _layout(tuple(s._replace(kind=kinds.get(s.kind, s.kind)) for s in self.slots))

    def has(self, *kinds: Kind) -> bool:
        return any(slot.kind in kinds for slot in self.slots)

    def is_start(self, theta: Array) -> Array:
        """Which entries the solver can start from: not an infinite estimate, or a positive's 0."""
        return (abs(theta) < np.inf) & ((theta > 0) | ~self.mask("positive"))

    def flatten(self, params: Mapping[str, Array]) -> Array:
        xp = namespace(dict(params))
        parts = [xp.asarray(params[slot.name], np.float64).ravel() for slot in self.slots]
        return xp.concatenate(parts)

    def unflatten(self, theta: Array | list[Array]) -> Params:
        """Name the last axis of `theta`. A list of scalars keeps them apart for autodiff."""
        params = {}
        for name, shape, _ in self.slots:
            span = self.spans[name]
            if isinstance(theta, list):
                part = theta[span]
                params[name] = jnp.stack(part).reshape(shape) if shape else part[0]
            else:
                params[name] = theta[..., span].reshape(theta.shape[:-1] + shape)[()]
        return params

    def entry_names(self, labels: Mapping[str, tuple[str, ...]]) -> list[str]:
        """A name for each entry of the flat vector, such as `sd` or `beta[2]`."""
        names = []
        for name, shape, _ in self.slots:
            entries = labels.get(name) or [", ".join(map(str, at)) for at in np.ndindex(shape)]
            names += [f"{name}[{entry}]" if shape else name for entry in entries]
        return names


@functools.lru_cache(maxsize=256)
def _layout(slots: tuple[Slot, ...]) -> Layout:
    return Layout(slots)


class Space(NamedTuple):
    """The flat parameter vector's layout, range and declared start."""

    layout: Layout
    low: Array
    high: Array
    start: Array
    #: How far inside its edges the solver stays, as a share of the way to the start.
    inset: Array = np.float64(0)

    @staticmethod
    def of(parameters: Mapping[str, Parameter]) -> "Space":
        layout = _layout(tuple(Slot(name, p.start.shape, p.kind) for name, p in parameters.items()))
        parts = [(p.low, p.high, p.start) for p in parameters.values()]
        xp = namespace(parts)
        return Space(layout, *xp.concatenate([xp.array(p, float).reshape(3, -1) for p in parts], 1))

    def walls(self) -> tuple[Array, Array]:
        """The bounds that the solver keeps: just inside each edge that an estimate may reach."""
        xp, closed = namespace(self), self.layout.mask("bounded", "simplex")

        def margin(edge: Array) -> Array:
            gap = xp.maximum(abs(edge) * _EPSILON, _INSIDE_ZERO)
            way = abs(self.start - edge)
            gap += self.inset * xp.where((way > 0) & (way < np.inf), way, 1.0)
            return xp.where(closed & xp.isfinite(edge), gap, 0.0)

        return self.low + margin(self.low), self.high - margin(self.high)

    def confine(self, theta: Array) -> Array:
        closed = self.layout.has("bounded", "simplex")
        return namespace(theta, self).clip(theta, *self.walls()) if closed else theta

    def scattered(self, amounts: Array) -> Array:
        """A point inside the range near the start. Each of `amounts` is between -1 and 1."""
        xp = namespace(self, amounts)
        room = xp.minimum(self.start - self.low, self.high - self.start)
        inward = xp.minimum(self.high - self.low, 1.0) * xp.where(self.start == self.high, -1, 1)
        unit = xp.where(room < np.inf, room, xp.where(self.start == 0, 1.0, abs(self.start)))
        moved = self.start + xp.where(room > 0, unit * amounts / 2, inward * (2 + amounts) / 8)
        return self.pin(moved, np.zeros(len(moved), bool), moved)

    def pin(self, theta: Array, fixed: Array, values: Array) -> Array:
        """Set the `fixed` entries to `values`, and make the rest a possible point beside them."""
        xp = namespace(self, theta, fixed, values)
        theta = xp.where(fixed, values, self.confine(theta))
        if not self.layout.has("simplex"):
            return theta
        members = self.layout.simplices.astype(np.float64)
        free_share = (members @ xp.where(fixed, 0.0, theta)) @ members
        left_over = (1 - members @ xp.where(fixed, theta, 0.0)) @ members
        rescaled = self.layout.mask("simplex") & ~fixed
        return xp.where(rescaled, theta * left_over / xp.where(rescaled, free_share, 1.0), theta)

    def chart(self, theta: Array, fixed: Array) -> "Chart":
        """Unconstrained coordinates around `theta`."""
        xp, logged = module_of(theta), self.layout.mask("positive")
        scale = xp.where(logged, theta, 1.0) if logged.any() else None
        if not self.layout.has("simplex"):
            return Chart(logged, scale, None, np.zeros(len(theta), bool))
        # The largest free entry of each simplex takes up the others' moves: it is far from 0.
        members = self.layout.simplices
        candidates = namespace(theta, fixed).where(members & ~fixed, theta, -1.0)
        largest = (candidates.argmax(1)[:, None] == np.arange(theta.size)) & (candidates >= 0)
        return Chart(logged, scale, largest.T.astype(np.float64) @ members, largest.any(0))


class Chart(NamedTuple):
    """Local coordinates: the log of a positive entry, and a simplex less one `dependent` entry."""

    logged: np.ndarray
    scale: Array | None
    compensation: Array | None
    dependent: Array

    def pull(self, gradient: Array) -> Array:
        """Take derivatives along the last axis into local coordinates."""
        if self.compensation is not None:
            gradient = gradient - gradient @ self.compensation
        return gradient if self.scale is None else gradient * self.scale

    def pull_matrix(self, information: Array) -> Array:
        return self.pull(self.pull(information).T)

    def push(self, step: Array) -> Array:
        """Take small local steps along the last axis into the parameters' own scale."""
        if self.compensation is not None:
            step = step - step @ self.compensation.T
        return step if self.scale is None else step * self.scale

    def push_matrix(self, covariance: Array) -> Array:
        return self.push(self.push(covariance).T)

    def move(self, space: Space, theta: Array, step: Array) -> Array:
        """The point that a finite local `step` leads to, cut short at the bounds."""
        moved = theta + step
        xp = module_of(moved)
        if self.scale is not None:
            moved = xp.where(self.logged, theta * xp.exp(xp.where(self.logged, step, 0)), moved)
        moved = xp.where(step == 0, theta, space.confine(moved))
        if self.compensation is None:
            return moved
        moved = moved - self.compensation @ jnp.where(self.logged, 0.0, moved - theta)
        return jnp.where(self.dependent & (moved <= 0), jnp.nan, moved)

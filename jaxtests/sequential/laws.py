"""The law of one observation, recognised from a model's log-density: whole numbers, or normal."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxtests.base import streams
from jaxtests.base.engine import on_each
from jaxtests.base.model import Function, Support
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Params
from jaxtests.base.special import HALF_LOG_TWO_PI
from jaxtests.base.streams import Streams
from jaxtests.sequential.sources import Source, World
from jaxtests.sequential.steppers import NUMBER

#: Probabilities below this share of the largest are dropped.
NEGLIGIBLE = 1e-45

_BLOCK = 1024
_WIDEST_LATTICE = 2**22
_DRAWN_AT_ONCE = (256, 256)
MOST_DIRECT_PRODUCTS = 10**8


class Lattice(NamedTuple):
    """The probabilities of consecutive whole numbers."""

    first: int
    mass: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return self.first + np.arange(len(self.mass), dtype=float)

    def trimmed(self) -> "Lattice":
        sizes = abs(self.mass)
        kept = np.flatnonzero(sizes >= NEGLIGIBLE * sizes.max())
        return Lattice(self.first + int(kept[0]), self.mass[kept[0] : kept[-1] + 1])

    def plus(self, other: "Lattice") -> "Lattice":
        return Lattice(self.first + other.first, convolve(self.mass, other.mass)).trimmed()

    def summed(self, count: int) -> "Lattice":
        """The law of the sum of `count` such observations."""
        if count == 1:
            return self
        half = self.summed(count // 2)
        return half.plus(half).plus(self) if count % 2 else half.plus(half)


class Normal(NamedTuple):
    mean: float
    sd: float


def convolve(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Directly, which keeps tiny probabilities accurate, unless that would take long."""
    if len(some) * len(others) <= MOST_DIRECT_PRODUCTS:
        return np.convolve(some, others)
    from scipy import signal

    product = signal.fftconvolve(some, others)
    return np.where(abs(product) > 1e-15 * product.max(), product, 0.0)


@jax.jit
def _on_draws(function: Function, source: Source, block: Array) -> Tree:
    # No path has a negative index, so these draws are independent of them all.
    key = streams.fold_in(Streams.of(source.root, -1 - jnp.arange(_DRAWN_AT_ONCE[1])), block)
    return jax.vmap(jax.vmap(function))(source.draw(key, _DRAWN_AT_ONCE)).ravel()


def sampled(function: Function, source: Source, count: int) -> np.ndarray:
    """`function` of about `count` independent observations."""
    blocks = range(-(-count // np.prod(_DRAWN_AT_ONCE)))
    return np.concatenate([_on_draws(function, source, block) for block in blocks])


def _at(logpdf: Function, params: Params, y: Array) -> Array:
    return logpdf(params, y)


def law_of(world: World, point: Params) -> Lattice | Normal | None:
    """None if an observation is not one number, or is of neither kind."""
    model, support = world.model, world.model.support
    if world.x_row is not None or world.shares is not None:
        return None
    is_whole = support is not None and support.integer
    row = NUMBER, None
    if model.sample is not None:
        if model.takes_settings or jax.tree.map(np.shape, (row := world.row())[0]) != ():
            return None
        if support is None:
            (source,) = world.sources(0, [point])
            draws = sampled(Partial(_is_whole), source, 1)
            is_whole = bool(draws.all())
    density = functools.partial(on_each, Partial(_at, world.logpdf(row), point))
    with np.errstate(all="ignore"):
        if is_whole:
            return _lattice(density, support)
        return _normal(density) if support in (None, Support()) else None


def _is_whole(observation: Tree) -> Array:
    return observation[0] % 1 == 0


def _lattice(density: Callable[[Array], Array], support: Support | None) -> Lattice | None:
    """Widen a range of whole numbers until it holds all the probability."""
    ranges = [support] if support else [Support(0, 1), Support(0), Support()]
    size = _BLOCK
    while size <= _WIDEST_LATTICE:
        for allowed in ranges:
            first = int(
                allowed.low if allowed.low > -np.inf else min(allowed.high - size, -size / 2)
            )
            values = np.arange(first, min(first + size, allowed.high + 1), dtype=float)
            mass = np.where(allowed.contains(values), np.nan_to_num(np.exp(density(values))), 0.0)
            is_complete = values[-1] >= allowed.high or mass[-1] < NEGLIGIBLE
            if is_complete and abs(mass.sum() - 1) < 1e-9:
                return Lattice(first, mass / mass.sum()).trimmed()
        size *= 8
    return None


def _normal(density: Callable[[Array], Array]) -> Normal | None:
    """Fit a parabola at the scale that the last fit found, then check it far into the tails."""
    mean, sd, z = 0.0, 1.0, np.arange(-12.0, 12.1, 0.25)
    for _ in range(8):
        values = density(mean + sd * z)
        if np.all(
            abs(values + z**2 / 2 + np.log(sd) + HALF_LOG_TWO_PI) < 1e-11 + 1e-14 * abs(mean) / sd
        ):
            return Normal(float(mean), float(sd))
        low, middle, high = values[[0, len(z) // 2, -1]]
        curvature = (2 * middle - low - high) / 144
        if curvature > 1e-14 * abs(middle):
            mean, sd = mean + sd * (high - low) / 24 / curvature, sd / np.sqrt(curvature)
        else:
            sd *= 1e5
    return None


def quadrature(law: Lattice | Normal) -> tuple[np.ndarray, np.ndarray]:
    """Values and weights that give expectations under the law."""
    if isinstance(law, Lattice):
        return law.values[law.mass > 0], law.mass[law.mass > 0]
    z = np.arange(-12.0, 12.01, 0.05)
    weights = np.exp(-(z**2) / 2)
    return law.mean + law.sd * z, weights / weights.sum()

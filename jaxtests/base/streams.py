"""Random bits from a JAX key, or from one cheap counter-based stream for each lane.

A path takes a nanosecond a step, and threefry alone would take several. `Streams` reads runs of the
SplitMix64 sequence (Steele, Lea and Flood, 2014) that start at hashed positions.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.runtime import Array

Shape = tuple[int, ...]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Streams(NamedTuple):
    """Stands in for a key. Draws have the lanes as their last axis, and no lane affects another."""

    seeds: Array
    offset: Array

    @staticmethod
    def of(root: Array, indices: Array) -> "Streams":
        start = lax.bitcast_convert_type(root, np.uint64)
        return Streams(_mix(start + indices.astype(np.uint64) * _GOLDEN), _mix(~start))


def _mix(z: Array) -> Array:
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def bits(key: Array | Streams, shape: Shape) -> Array:
    if not isinstance(key, Streams):
        return jax.random.bits(key, shape, np.uint64)
    counters = jnp.arange(math.prod(shape[:-1]), dtype=np.uint64).reshape(*shape[:-1], 1)
    return _mix(key.seeds + (key.offset + counters * _GOLDEN))


def fold_in(key: Array | Streams, number: Array) -> Array | Streams:
    if not isinstance(key, Streams):
        return jax.random.fold_in(key, number)
    return key._replace(offset=_mix(key.offset + (jnp.asarray(number, np.uint64) + 1) * _GOLDEN))


def split(key: Array | Streams) -> tuple[Array | Streams, Array | Streams]:
    return fold_in(key, 0), fold_in(key, 1)


def jax_keys(key: Array | Streams, shape: Shape) -> Array:
    """A flat array of threefry keys, one for each entry of `shape`, for a user's sampler."""
    if not isinstance(key, Streams):
        return jax.random.split(key, math.prod(shape))
    halves = lax.bitcast_convert_type(bits(key, shape).ravel(), np.uint32)
    return jax.random.wrap_key_data(halves, impl="threefry2x32")

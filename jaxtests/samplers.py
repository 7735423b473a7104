"""Float64 samplers that hold over their whole range. The built-in models use them, and yours can.

`jax.random.poisson` computes in float32 and is wrong from a rate of 1e5; `jax.random.gamma` and
`jax.random.binomial` are slow on CPU. Each function here takes a key, parameters and a shape, which
defaults to the parameters' own. Counts come back as floats.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base import elementary, special, streams
from jaxtests.base.runtime import Array
from jaxtests.base.streams import Shape

__all__ = [
    "beta",
    "binomial",
    "gamma",
    "log_gamma",
    "negative_binomial",
    "normal",
    "poisson",
    "uniform",
]

_TINY = np.finfo(np.float64).tiny
# Below this mean, counts are drawn by inversion; the rejection methods hold from 10.
_INVERTED_BELOW = 200.0
# A Taylor series that holds to 2e-18 up to a quarter turn.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


def uniform(key: Array, shape: Shape = ()) -> Array:
    """Uniform strictly between 0 and 1, so that logs of it and of its complement are finite."""
    bits = streams.bits(key, shape) >> 12
    one_to_two = lax.bitcast_convert_type(bits | np.float64(1).view(np.uint64), np.float64)
    return one_to_two - (1 - 2.0**-53)


def normal(key: Array, shape: Shape = ()) -> Array:
    """Standard normal, by Box and Muller's method, in pairs along the first axis."""
    count, *rest = shape or (1,)
    pairs = (-(-count // 2), *rest)
    radius, turn = (uniform(part, pairs) for part in streams.split(key))
    radius, turn = jnp.sqrt(-2 * elementary.log(radius)), turn - 0.5
    # XLA's own sine and cosine are not vector code. Each is a sine of at most a quarter turn.
    folded = jnp.where(abs(turn) > 0.25, jnp.copysign(0.5, turn) - turn, turn)
    is_sine = np.array([True, False]).reshape(2, *[1] * len(pairs))
    angle = 2 * np.pi * jnp.where(is_sine, folded, 0.25 - abs(turn))
    both = radius * (angle * elementary.polynomial(_SINE, angle * angle))
    return both.reshape(2 * pairs[0], *rest)[:count].reshape(shape)


def log_gamma(key: Array, concentration: Array, shape: Shape = ()) -> Array:
    """The log of a unit-rate gamma variable, which is finite even where the variable underflows.

    Marsaglia and Tsang's method.
    """
    shape = jnp.broadcast_shapes(shape, jnp.shape(concentration))
    boosted = concentration < 1
    d = jnp.asarray(concentration + boosted - 1 / 3, float)
    main_key, boost_key = streams.split(key)

    def propose(key: Array) -> tuple[Array, Array]:
        u, v = uniform(key, (2, *shape))
        z = np.sqrt(2) * lax.erf_inv(2 * v - 1)
        w = z * lax.rsqrt(9 * d)
        log_cube = 3 * elementary.log1p(w)
        return log_cube, elementary.log(u) < z * z / 2 + d * (log_cube - w * (3 + w * (3 + w)))

    log_cube = _until_accepted(
        main_key, propose, jnp.broadcast_to(concentration > 0, shape) & (d < np.inf)
    )
    boost = jnp.where(boosted, elementary.log(uniform(boost_key, shape)) / concentration, 0.0)
    return elementary.log(d) + log_cube + boost


def gamma(key: Array, concentration: Array, shape: Shape = ()) -> Array:
    """Gamma with rate 1. A value too small for float64 comes back as the smallest positive one."""
    return jnp.maximum(jnp.exp(log_gamma(key, concentration, shape)), _TINY)


def beta(key: Array, a: Array, b: Array, shape: Shape = ()) -> Array:
    """Beta. A value that would round to 0 or 1 comes back as the nearest float64 inside."""
    shape = jnp.broadcast_shapes(shape, jnp.shape(a), jnp.shape(b))
    first, second = log_gamma(
        key, jnp.stack([jnp.full(shape, a, float), jnp.full(shape, b, float)])
    )
    return jnp.clip(lax.logistic(first - second), _TINY, 1 - 2.0**-53)


def poisson(key: Array, rate: Array, shape: Shape = ()) -> Array:
    """Poisson, by inversion or by Hörmann's transformed rejection."""
    rate = jnp.asarray(rate, float)
    shape, small = jnp.broadcast_shapes(shape, rate.shape), rate < _INVERTED_BELOW
    inversion_key, rejection_key = streams.split(key)
    inverted = _invert(
        uniform(inversion_key, shape), jnp.exp(-rate), lambda k: rate / k, small & (rate >= 0)
    )
    b = 0.931 + 2.53 * jnp.sqrt(rate)
    hat = -0.059 + 0.02483 * b, b, rate + 0.43, elementary.log(1.1239 + 1.1328 / (b - 3.4))
    large = jnp.broadcast_to(~small & (rate < np.inf), shape)
    rejected = _transformed_rejection(
        rejection_key, lambda k: special.poisson_logpmf(k, rate), hat, np.inf, large
    )
    return jnp.where(small & (rate >= 0), inverted, rejected)


def binomial(key: Array, trials: Array, p: Array, shape: Shape = ()) -> Array:
    """Binomial, by inversion or by Hörmann's transformed rejection."""
    trials, p = jnp.asarray(trials, float), jnp.asarray(p, float)
    shape, rare = jnp.broadcast_shapes(shape, trials.shape, p.shape), jnp.minimum(p, 1 - p)
    small = trials * rare < _INVERTED_BELOW
    inversion_key, rejection_key = streams.split(key)
    none = jnp.exp(trials * elementary.log1p(-rare))
    inverted = _invert(
        uniform(inversion_key, shape),
        none,
        lambda k: (trials + 1 - k) / k * rare / (1 - rare),
        small & (rare >= 0),
    )

    def logpmf(k: Array) -> Array:
        return special.binomial_logpmf(k, trials, rare)

    sd = jnp.sqrt(trials * rare * (1 - rare))
    b = 1.15 + 2.53 * sd
    height = elementary.log((2.83 + 5.1 / b) * sd) + logpmf(jnp.floor((trials + 1) * rare))
    hat = -0.0873 + 0.0248 * b + 0.01 * rare, b, trials * rare + 0.5, height
    large = jnp.broadcast_to(~small & (sd < np.inf), shape)
    count = jnp.where(
        small & (rare >= 0),
        inverted,
        _transformed_rejection(rejection_key, logpmf, hat, trials, large),
    )
    return jnp.where(p > 0.5, trials - count, count)


def negative_binomial(key: Array, mean: Array, dispersion: Array, shape: Shape = ()) -> Array:
    """Counts with variance `mean + dispersion * mean**2`; a dispersion of 0 is the Poisson."""
    shape = jnp.broadcast_shapes(shape, jnp.shape(mean), jnp.shape(dispersion))
    mixing_key, count_key = streams.split(key)
    spread = jnp.where(dispersion == 0, 1.0, dispersion)
    mixing = jnp.where(dispersion == 0, 1.0, gamma(mixing_key, 1 / spread, shape) * spread)
    return poisson(count_key, mean * mixing, shape)


def _until_accepted(
    key: Array, propose: Callable[[Array], tuple[Array, Array]], wanted: Array
) -> Array:
    """Each wanted entry's first accepted proposal, and NaN for the others."""

    def retry(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        attempt, pending, values = state
        proposals, accepted = propose(streams.fold_in(key, attempt))
        return attempt + 1, pending & ~accepted, jnp.where(pending, proposals, values)

    opening = jnp.array(0), wanted, jnp.full(wanted.shape, np.nan)
    return lax.while_loop(lambda state: state[1].any(), retry, opening)[2]


def _invert(u: Array, at_zero: Array, ratio: Callable[[Array], Array], wanted: Array) -> Array:
    """Count up until the distribution function passes `u`; `ratio(k)` is P(k) / P(k - 1)."""

    def below(mass: Array, total: Array) -> Array:
        # Rounding can leave the total just short of u for ever.
        return (u > total) & ((mass > 1e-20) | (total < 0.5))

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, mass, total, count = state
        for _ in range(4):
            count += below(mass, total)
            k += 1
            mass *= ratio(k)
            total += mass
        return k, mass, total, count

    def unfinished(state: tuple[Array, ...]) -> Array:
        return jnp.any(wanted & below(*state[1:3]))

    return lax.while_loop(
        unfinished, advance, (jnp.zeros(()), at_zero, at_zero, jnp.zeros_like(u))
    )[3]


def _transformed_rejection(
    key: Array, logpmf: Callable[[Array], Array], hat: tuple[Array, ...], most: Array, wanted: Array
) -> Array:
    a, b, centre, log_height = hat

    def propose(key: Array) -> tuple[Array, Array]:
        u, v = uniform(key, (2, *wanted.shape))
        margin = 0.5 - abs(u - 0.5)
        k = jnp.floor((2 * a / margin + b) * (u - 0.5) + centre)
        under = elementary.log(v / (a / margin**2 + b)) + log_height <= logpmf(k)
        return k, (k >= 0) & (k <= most) & under

    return _until_accepted(key, propose, wanted)

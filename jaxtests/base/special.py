"""Special functions, in forms that stay accurate where the textbook ones cancel."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.elementary import Function, elementwise, exp, log, log1p, logistic, polynomial
from jaxtests.base.runtime import Array

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

# B(2k) for k = 1 to 7, the coefficients of the asymptotic series, which hold to 1e-16 from 10 up.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_ASYMPTOTIC_FROM = 10
#: log Gamma(x) less Stirling's approximation is this series in 1 / x**2, over x.
STIRLING_SERIES = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, start=1)]


def _trigamma(x: Array) -> Array:
    """Several times as fast as `lax.polygamma`, to run and to compile."""
    reflected = x <= 0
    z = jnp.where(reflected, 1 - x, x)
    u = 1 / (z + _ASYMPTOTIC_FROM)
    series = u * (1 + u * (0.5 + u * polynomial(_BERNOULLI, u * u)))
    value = series + sum(1 / (z + k) ** 2 for k in range(_ASYMPTOTIC_FROM))
    sine = jnp.sin(np.pi * jnp.where(reflected, x - jnp.round(x), 0.5))
    return jnp.where(reflected, (np.pi / sine) ** 2 - value, value)


trigamma: Function = elementwise("trigamma", _trigamma, lambda t, _, x: t * lax.polygamma(2.0, x))
digamma: Function = elementwise("digamma", lax.digamma, lambda t, _, x: t * trigamma(x))
gammaln: Function = elementwise("gammaln", lax.lgamma, lambda t, _, x: t * digamma(x))
softplus: Function = elementwise(
    "softplus", lambda x: jnp.maximum(x, 0.0) + log1p(exp(-abs(x))), lambda t, _, x: t * logistic(x)
)


def log1p_ratio(x: Array) -> Array:
    """log(1 + x) / x, smooth through 0."""
    small = abs(x) < 0.02
    far = jnp.where(small, 1.0, x)
    series = polynomial([(-1) ** k / (k + 1) for k in range(11)], jnp.where(small, x, 0.0))
    return jnp.where(small, series, log1p(far) / far)


def stirling_remainder(u: Array) -> Array:
    """log Gamma(x) less Stirling's approximation to it, at x = 1 / u; smooth through u = 0."""
    large = u < 1 / _ASYMPTOTIC_FROM
    x = 1 / jnp.where(large, 1.0, u)
    direct = gammaln(x) - (x - 0.5) * log(x) + x - HALF_LOG_TWO_PI
    small = jnp.where(large, u, 0.0)
    return jnp.where(large, small * polynomial(STIRLING_SERIES, small * small), direct)


def log_rising(count: Array, u: Array) -> Array:
    """log Gamma(1/u + count) - log Gamma(1/u) + count log(u), without cancellation as u -> 0."""
    z = count * u
    remainder = stirling_remainder(u / (1 + z)) - stirling_remainder(u)
    return (count - 0.5) * log1p(z) + count * (log1p_ratio(z) - 1) + remainder


@jax.custom_jvp
def log_ratio(a: Array, b: Array) -> Array:
    """log(a / b), accurate relative to a - b when they are close."""
    gap = (a - b) / b
    return jnp.where(abs(gap) < 0.5, log1p(gap), log(a / b))


log_ratio.defjvps(lambda tangent, _, a, b: tangent / a, lambda tangent, _, a, b: -tangent / b)


def poisson_logpmf(count: Array, mean: Array) -> Array:
    """In saddle-point form, whose terms do not cancel however large the count."""
    count, mean = jnp.broadcast_arrays(jnp.asarray(count, float), jnp.asarray(mean, float))
    some = count > 0
    k = jnp.where(some, count, 1.0)
    at_own_mean = -0.5 * log(k) - HALF_LOG_TWO_PI - stirling_remainder(1 / k)
    return jnp.where(
        some, k * log_ratio(jnp.where(some, mean, 1.0), k) - (mean - k) + at_own_mean, -mean
    )


def binomial_logpmf(count: Array, trials: Array, p: Array) -> Array:
    both = poisson_logpmf(count, trials * p) + poisson_logpmf(trials - count, trials * (1 - p))
    return both - poisson_logpmf(trials, trials)

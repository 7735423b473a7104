"""exp, log and their kin as primitives that compile to vector code on large CPU arrays.

XLA's own float64 versions take about twice as long, or call the C library entry by entry. Small
arrays and other devices get XLA's, which compile faster. The two agree to a few units in the last
place. They are primitives because only lowering sees an array's size after `vmap`.
"""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxtests.base.runtime import Array

Function = Callable[[Array], Array]

_SMALLEST_VECTORISED = 1024
_MANTISSA_BITS = 52
_ONE_BITS = int(np.float64(1.0).view(np.int64))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
# log 2 in two parts, the first so short that its product with an exponent is exact.
_LOG_TWO_HEAD, _LOG_TWO_TAIL = 0.693145751953125, 1.4286068203094173e-06
# Beyond this the power of two would not be a normal float64, and exp is taken as 0 or infinity.
_EXP_LIMIT = 708.0


def polynomial(coefficients: Sequence[Array], x: Array) -> Array:
    """`coefficients[0] + coefficients[1] * x + ...`, by Estrin's scheme, whose products overlap."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [
        low + high * x for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)
    ]
    return polynomial([*pairs, *coefficients[2 * len(pairs) :]], x * x)


def _exp_fraction(x: Array) -> tuple[Array, Array]:
    """exp(x) as a numerator and a denominator: a power of two times the (6, 6) Padé approximant."""
    x = lax.min(lax.max(x, -_EXP_LIMIT), _EXP_LIMIT)
    k = lax.floor(x * (1 / math.log(2)) + 0.5)
    r = x - k * _LOG_TWO_HEAD - k * _LOG_TWO_TAIL
    # Adding 2**52 leaves the biased exponent in the low bits.
    biased = lax.bitcast_convert_type(k + (2.0**_MANTISSA_BITS + 1023), np.int64)
    power = lax.bitcast_convert_type(lax.shift_left(biased, np.int64(_MANTISSA_BITS)), np.float64)
    even = polynomial([1.0, 5 / 44, 1 / 792, 1 / 665280], r * r)
    odd = r * polynomial([1 / 2, 1 / 66, 1 / 15840], r * r)
    return power * (even + odd), even - odd


def _vector_exp(x: Array) -> Array:
    numerator, denominator = _exp_fraction(x)
    return jnp.where(abs(x) > _EXP_LIMIT, jnp.where(x > 0, np.inf, 0.0), numerator) / denominator


def _vector_logistic(x: Array) -> Array:
    numerator, denominator = _exp_fraction(x)
    return jnp.where(x < -_EXP_LIMIT, 0.0, numerator) / (numerator + denominator)


def _vector_log(x: Array, minus_one: Array | None = None) -> Array:
    """log(x), from x = 2**exponent * (1 + f) with 1 + f between the square roots of 1/2 and 2."""
    bits = lax.bitcast_convert_type(x, np.int64) + (_ONE_BITS - _ROOT_HALF_BITS)
    exponent = lax.shift_right_logical(bits, np.int64(_MANTISSA_BITS)).astype(np.int32) - 1023
    mantissa = (bits & (2**_MANTISSA_BITS - 1)) + _ROOT_HALF_BITS
    f = lax.bitcast_convert_type(mantissa, np.float64) - 1
    if minus_one is not None:
        f = lax.select(exponent == 0, minus_one, f)
    # log(1 + f) = 2 atanh(s), and 2s = f - sf.
    s = f / (2 + f)
    square = s * s
    tail = square * polynomial([2 / (2 * k + 1) for k in range(1, 11)], square)
    result = exponent.astype(np.float64) * math.log(2) + (f - s * (f - tail))
    special = jnp.where(x == 0, -np.inf, jnp.where(x > 0, np.inf, np.nan))
    return lax.select((x > 0) & (x < np.inf), result, special)


def elementwise(
    name: str, plain: Function, derivative: Callable[..., Array], vectorised: Function | None = None
) -> Function:
    """A primitive for a function of one array. `derivative(tangent, value, x)` is its JVP."""
    primitive = Primitive(f"jaxtests_{name}")
    primitive.def_impl(plain)
    primitive.def_abstract_eval(lambda x: x)
    ad.defjvp2(primitive, derivative)
    batching.defvectorized(primitive)

    def on_cpu(x: Array) -> Array:
        large = x.size >= _SMALLEST_VECTORISED and x.dtype == np.float64
        return vectorised(x) if vectorised and large else plain(x)

    mlir.register_lowering(primitive, mlir.lower_fun(plain, multiple_results=False))
    mlir.register_lowering(
        primitive, mlir.lower_fun(on_cpu, multiple_results=False), platform="cpu"
    )
    return lambda x: primitive.bind(jnp.asarray(x, jnp.result_type(x, 1.0)))


exp: Function = elementwise("exp", lax.exp, lambda t, value, _: t * value, _vector_exp)
log: Function = elementwise("log", lax.log, lambda t, _, x: t / x, _vector_log)
log1p: Function = elementwise(
    "log1p", lax.log1p, lambda t, _, x: t / (1 + x), lambda x: _vector_log(1 + x, x)
)
logistic: Function = elementwise(
    "logistic", lax.logistic, lambda t, value, _: t * (value * (1 - value)), _vector_logistic
)

"""Built-in models for continuous measurements."""

import jax.numpy as jnp
import numpy as np

from jaxtests import samplers
from jaxtests.base.elementary import exp, log, log1p, polynomial
from jaxtests.base.model import Model, Support
from jaxtests.base.parameters import interval, nonnegative, positive, real
from jaxtests.base.runtime import Array
from jaxtests.base.space import Params
from jaxtests.base.special import HALF_LOG_TWO_PI, gammaln, log1p_ratio, log_rising, trigamma
from jaxtests.models.family import Entries, Family

_POSITIVE = Support(0.0, np.inf, closed=False)
_MOST_SORTED = 1024


def _moments(y: Array, weights: Array, mean: Array | None = None) -> tuple[Array, Array]:
    """The mean, unless it is given, and the variance about it."""
    if mean is None:
        mean = y[0] + (y - y[0]) @ weights
    return mean, (y - mean) ** 2 @ weights


def normal(*, mean: float | None = None, sd: float | None = None) -> Model:
    """The normal distribution."""
    return _NORMAL.model(mean=mean, sd=sd)


def _normal_start(y: Array, weights: Array, **fixed: Array) -> Params:
    mean, variance = _moments(y, weights, fixed.get("mean"))
    return {"mean": mean, "sd": jnp.sqrt(variance)}


_NORMAL = Family(
    "normal",
    {"mean": real(), "sd": positive()},
    Support(),
    logpdf=lambda y, mean, sd: -0.5 * ((y - mean) * (1 / sd)) ** 2 - (log(sd) + HALF_LOG_TWO_PI),
    draw=lambda key, shape, mean, sd: mean + sd * samplers.normal(key, shape),
    start=_normal_start,
    information=lambda mean, sd: {("mean", "mean"): 1 / sd**2, ("sd", "sd"): 2 / sd**2},
)


def exponential(*, rate: float | None = None) -> Model:
    """Waiting times with mean `1 / rate`."""
    return _EXPONENTIAL.model(rate=rate)


_EXPONENTIAL = Family(
    "exponential",
    {"rate": positive()},
    Support(0.0, np.inf),
    logpdf=lambda y, rate: log(rate) - rate * y,
    draw=lambda key, shape, rate: -log(samplers.uniform(key, shape)) / rate,
    start=lambda y, weights, **_: {"rate": 1 / (y @ weights)},
    information=lambda rate: {("rate", "rate"): 1 / rate**2},
)


def gamma(*, shape: float | None = None, rate: float | None = None) -> Model:
    """The gamma distribution, with mean `shape / rate`."""
    return _GAMMA.model(shape=shape, rate=rate)


def _gamma_start(y: Array, weights: Array, **fixed: Array) -> Params:
    mean = y @ weights
    gap = log(mean) - log(y) @ weights
    # Minka's approximation to the root of log(shape) - digamma(shape) = gap.
    shape = fixed.get("shape", (3 - gap + jnp.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap))
    return {"shape": shape, "rate": shape / mean}


_GAMMA = Family(
    "gamma",
    {"shape": positive(), "rate": positive()},
    _POSITIVE,
    logpdf=lambda y, shape, rate: (
        (shape * log(rate) - gammaln(shape)) + (shape - 1) * log(y) - rate * y
    ),
    draw=lambda key, size, shape, rate: samplers.gamma(key, shape, size) / rate,
    start=_gamma_start,
    information=lambda shape, rate: {
        ("shape", "shape"): trigamma(shape),
        ("shape", "rate"): -1 / rate,
        ("rate", "rate"): shape / rate**2,
    },
)


def beta(*, a: float | None = None, b: float | None = None) -> Model:
    """Proportions with mean `a / (a + b)`."""
    return _BETA.model(a=a, b=b)


def _beta_start(y: Array, weights: Array, **_: Array) -> Params:
    mean, variance = _moments(y, weights)
    total = mean * (1 - mean) / variance - 1
    return {"a": mean * total, "b": (1 - mean) * total}


_BETA = Family(
    "beta",
    {"a": positive(), "b": positive()},
    Support(0.0, 1.0, closed=False),
    # Not betaln, whose Hessian is wrong where a == b.
    logpdf=lambda y, a, b: (
        (gammaln(a + b) - gammaln(a) - gammaln(b)) + (a - 1) * log(y) + (b - 1) * log1p(-y)
    ),
    draw=lambda key, shape, a, b: samplers.beta(key, a, b, shape),
    start=_beta_start,
    information=lambda a, b: {
        ("a", "a"): trigamma(a) - trigamma(a + b),
        ("a", "b"): -trigamma(a + b),
        ("b", "b"): trigamma(b) - trigamma(a + b),
    },
)


def weibull(*, shape: float | None = None, scale: float | None = None) -> Model:
    """Lifetimes with survival function `exp(-(y / scale) ** shape)`."""
    return _WEIBULL.model(shape=shape, scale=scale)


def _weibull_logpdf(y: Array, shape: Array, scale: Array) -> Array:
    power = shape * (log(y) - log(scale))
    return log(shape) - log(y) + power - exp(power)


def _weibull_start(y: Array, weights: Array, **fixed: Array) -> Params:
    mean, variance = _moments(log(y), weights)
    shape = fixed.get("shape", np.pi / jnp.sqrt(6 * variance))
    return {"shape": shape, "scale": exp(mean + np.euler_gamma / shape)}


_WEIBULL = Family(
    "weibull",
    {"shape": positive(), "scale": positive()},
    _POSITIVE,
    logpdf=_weibull_logpdf,
    draw=lambda key, size, shape, scale: (
        scale * exp(log(-log(samplers.uniform(key, size))) / shape)
    ),
    start=_weibull_start,
    information=lambda shape, scale: {
        ("shape", "shape"): (np.pi**2 / 6 + (1 - np.euler_gamma) ** 2) / shape**2,
        ("shape", "scale"): -(1 - np.euler_gamma) / scale,
        ("scale", "scale"): (shape / scale) ** 2,
    },
)


def student_t(
    *, df: float | None = None, loc: float | None = None, scale: float | None = None
) -> Model:
    """Student's t. On data with normal or lighter tails, the estimate of `df` is infinite."""
    return _STUDENT_T.model(df=df, loc=loc, scale=scale)


def _student_t_logpdf(y: Array, df: Array, loc: Array, scale: Array) -> Array:
    # Written in 1 / df, so that it reaches the normal smoothly.
    u, square = 1 / df, ((y - loc) * (1 / scale)) ** 2
    constant = log_rising(0.5, 2 * u) - HALF_LOG_TWO_PI - log(scale)
    return constant - (1 + u) / 2 * square * log1p_ratio(square * u)


def _student_t_draw(key: Array, shape: tuple[int], df: Array, loc: Array, scale: Array) -> Array:
    # Bailey's polar method, with the angle drawn directly: it needs no rejection.
    radius, angle = samplers.uniform(key, (2, *shape))
    return loc + scale * jnp.sqrt(df * jnp.expm1(-2 / df * log(radius))) * jnp.cos(np.pi * angle)


def _quartile_start(y: Array, weights: Array, **_: Array) -> Params:
    stride = -(-len(y) // _MOST_SORTED)
    real_rows = weights[::stride] > 0
    ordered = jnp.sort(jnp.where(real_rows, y[::stride], np.inf))
    last = real_rows.sum() - 1
    low, middle, high = ordered[jnp.array([last // 4, last // 2, last - last // 4])]
    return {"loc": middle, "scale": (high - low) / 2}


def _student_t_information(df: Array, loc: Array, scale: Array) -> Entries:
    direct = (trigamma(df / 2) - trigamma((df + 1) / 2)) / 4 - (df + 5) / (
        2 * df * (df + 1) * (df + 3)
    )
    # Those terms cancel for large df, where their series takes over.
    series = polynomial([7 / 2, -13, 79 / 2, -119, 727 / 2, -1101, 6559 / 2], 1 / df) / df**4
    return {
        ("df", "df"): jnp.where(df > 100, series, direct),
        ("df", "scale"): -2 / (scale * (df + 1) * (df + 3)),
        ("loc", "loc"): (df + 1) / ((df + 3) * scale**2),
        ("scale", "scale"): 2 * df / ((df + 3) * scale**2),
    }


_STUDENT_T = Family(
    "student_t",
    {"df": positive(4.0), "loc": real(), "scale": positive()},
    Support(),
    logpdf=_student_t_logpdf,
    draw=_student_t_draw,
    start=_quartile_start,
    information=_student_t_information,
)


def cauchy(*, loc: float | None = None, scale: float | None = None) -> Model:
    """The Cauchy distribution. With `scale` fixed, its likelihood can have several maxima."""
    return _CAUCHY.model(loc=loc, scale=scale)


_CAUCHY = Family(
    "cauchy",
    {"loc": real(), "scale": positive()},
    Support(),
    logpdf=lambda y, loc, scale: -log(np.pi * scale) - log1p(((y - loc) * (1 / scale)) ** 2),
    draw=lambda key, shape, loc, scale: (
        loc + scale * jnp.tan(np.pi * (samplers.uniform(key, shape) - 0.5))
    ),
    start=_quartile_start,
    information=lambda loc, scale: {
        ("loc", "loc"): 0.5 / scale**2,
        ("scale", "scale"): 0.5 / scale**2,
    },
)


def uniform() -> Model:
    """Uniform from 0 to `upper`. Its LR statistic is chi-square on 2 df; it has no other test."""
    return _UNIFORM.model()


_UNIFORM = Family(
    "uniform",
    {"upper": nonnegative()},
    Support(0.0, np.inf),
    logpdf=lambda y, upper: jnp.where(y <= upper, -log(upper), -np.inf),
    draw=lambda key, shape, upper: upper * samplers.uniform(key, shape),
    start=lambda y, weights: {"upper": y.max()},
    bounds=lambda y: {"upper": (y.max(), np.inf)},
)


def shifted_exponential(*, rate: float = 1.0) -> Model:
    """`shift` plus an exponential wait with mean `1 / rate`. Its LR test is like the uniform's."""
    return _SHIFTED_EXPONENTIAL.model(rate=rate)


_SHIFTED_EXPONENTIAL = Family(
    "shifted_exponential",
    {"shift": interval(0.0, -np.inf, np.inf), "rate": positive()},
    Support(),
    logpdf=lambda y, shift, rate: jnp.where(y >= shift, log(rate) - rate * (y - shift), -np.inf),
    draw=lambda key, shape, shift, rate: shift - log(samplers.uniform(key, shape)) / rate,
    start=lambda y, weights, rate: {"shift": y.min()},
    bounds=lambda y: {"shift": (-np.inf, y.min())},
)

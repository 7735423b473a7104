"""Models as a user would write them, and data, shared so that tests reuse compiled code."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats
from jax.scipy.special import gammaln

import jaxtests as jt


def weibull_logpdf(params, y):
    k, z = params["shape"], jnp.log(y / params["scale"])
    return jnp.log(k / y) + k * z - jnp.exp(k * z)


def weibull_sample(key, params):
    return params["scale"] * jax.random.exponential(key) ** (1 / params["shape"])


def censored_logpdf(params, y):
    power = params["shape"] * (jnp.log(y["time"]) - jnp.log(params["scale"]))
    return y["event"] * (jnp.log(params["shape"]) - jnp.log(y["time"]) + power) - jnp.exp(power)


def gamma_logpdf(params, y):
    shape, rate = params["shape"], params["rate"]
    return shape * jnp.log(rate) - gammaln(shape) + (shape - 1) * jnp.log(y) - rate * y


def logit_logpdf(params, y, x):
    return y * (x @ params["beta"]) - jax.nn.softplus(x @ params["beta"])


SHAPE_AND_SCALE = {"shape": jt.positive(1.0), "scale": jt.positive(1.0)}
LOC_AND_SCALE = {"loc": jt.real(1.0), "scale": jt.positive(1.0)}

WEIBULL = jt.Model(weibull_logpdf, SHAPE_AND_SCALE, sample=weibull_sample)
CENSORED = jt.Model(censored_logpdf, SHAPE_AND_SCALE)
GAMMA = jt.Model(gamma_logpdf, {"shape": jt.positive(1.0), "rate": jt.positive(1.0)})
NORMAL = jt.Model(lambda p, y: stats.norm.logpdf(y, p["loc"], p["scale"]), LOC_AND_SCALE)
CAUCHY = jt.Model(lambda p, y: stats.cauchy.logpdf(y, p["loc"], p["scale"]), LOC_AND_SCALE)
LOGIT = jt.Model(logit_logpdf, {"beta": jt.real(np.ones(5))})
LOGISTIC = jt.models.logistic()

LIFETIMES = 2 * np.random.default_rng(1).weibull(1.3, 50)


def logistic_data(seed=0, sets=(), rows=200):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(*sets, rows, 5))
    x[..., 0] = 1
    return (rng.logistic(size=(*sets, rows)) < x @ [0.2, 0.5, -0.5, 0.3, 0.1]) * 1.0, x


def statistics(tests):
    return np.stack([tests.lr.statistic, tests.score.statistic, tests.wald.statistic], axis=-1)

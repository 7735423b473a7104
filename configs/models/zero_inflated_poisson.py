"""Poisson counts in two arms, a share of which are zero whatever the rate."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import poisson

import jaxtests as jt


def mean(params, x):
    return params["rate"] * jnp.exp(params["log_ratio"] * x)


def logpdf(params, y, x):
    inflation, rate = params["inflation"], mean(params, x)
    zero = jnp.log(inflation + (1 - inflation) * jnp.exp(-rate))
    return jnp.where(y == 0, zero, jnp.log1p(-inflation) + poisson.logpmf(y, rate))


def sample(key, params, x):
    zero_key, count_key = jax.random.split(key)
    count = jt.samplers.poisson(count_key, mean(params, x))
    return jnp.where(jax.random.bernoulli(zero_key, params["inflation"]), 0.0, count)


def two_arms(n):
    return np.arange(n) % 2


model = jt.Model(
    logpdf,
    params={
        "rate": jt.positive(1.0),
        "log_ratio": jt.real(0.0),
        "inflation": jt.interval(0.2, 0.0, 1.0),
    },
    sample=sample,
    support=jt.Support(0, integer=True),
    name="zero-inflated Poisson",
)

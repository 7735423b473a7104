"""The Weibull model as a user would write it."""

import jax
import jax.numpy as jnp

import jaxtests as jt


def logpdf(params, y):
    k, z = params["shape"], jnp.log(y / params["scale"])
    return jnp.log(k / y) + k * z - jnp.exp(k * z)


def sample(key, params):
    return params["scale"] * jax.random.exponential(key) ** (1 / params["shape"])


model = jt.Model(
    logpdf, params={"shape": jt.positive(1.0), "scale": jt.positive(1.0)}, sample=sample
)

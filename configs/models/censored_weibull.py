"""Weibull regression on the log of the scale, with dropout and an end of follow-up."""

import jax
import jax.numpy as jnp

import jaxtests as jt


def logpdf(params, y, x):
    power = params["shape"] * (jnp.log(y["time"]) - x @ params["beta"])
    log_hazard = jnp.log(params["shape"]) - jnp.log(y["time"]) + power
    return y["event"] * log_hazard - jnp.exp(power)


def sample(key, params, x, settings):
    failure, dropout = jax.random.exponential(key, (2,))
    time = jnp.exp(x @ params["beta"] + jnp.log(failure) / params["shape"])
    censoring = jnp.minimum(dropout / settings["dropout"], settings["follow_up"])
    return {"time": jnp.minimum(time, censoring), "event": time <= censoring}


def patient(key):
    arm, age = jax.random.normal(key, (2,))
    return jnp.array([1.0, arm > 0, age])


model = jt.Model(
    logpdf,
    params={
        "shape": jt.positive(1.0),
        "beta": jt.real([0.0, 0.0, 0.0], labels=["intercept", "treated", "age"]),
    },
    sample=sample,
    name="censored Weibull",
)

"""A counting experiment with a measured background, from discovery p-value to upper limit.

The signal region counts signal and background. A control region counts background alone, with
`EXPOSURE` times the exposure. The pair of counts is one observation.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxtests as jt
from experiments.outputs import write

QUICK = {"reps": 19_999}
EXPOSURE = 3.0


def means(params):
    return jnp.array([params["signal"] + params["background"], EXPOSURE * params["background"]])


def logpdf(params, counts):
    mean = means(params)
    return jnp.sum(counts * jnp.log(mean) - mean - jax.scipy.special.gammaln(counts + 1))


def information(params):
    slopes = jnp.array([[1.0, 1.0], [0.0, EXPOSURE]])
    return slopes.T / means(params) @ slopes


MODEL = jt.Model(
    logpdf,
    {"signal": jt.nonnegative(3.0), "background": jt.nonnegative(3.0)},
    sample=lambda key, params: jt.samplers.poisson(key, means(params)),
    information=information,
    name="on and off counts",
)


def main(out: Path, reps: int = 199_999) -> dict[str, float]:
    bootstrap, excess = jt.Bootstrap(reps), np.array([[14.0, 15.0]])
    discovery = jt.trinity(MODEL, excess, null={"signal": 0.0}, calibration=bootstrap)
    print(f"14 events, and 15 in the control region:\n{discovery}")
    fit = jt.fit(MODEL, excess)
    print("95% profile interval for the signal: {:.2f} to {:.2f}".format(*fit.confint()["signal"]))
    quiet, options = (
        jt.fit(MODEL, np.array([[6.0, 15.0]])),
        {"alternative": "less", "names": "signal"},
    )
    asymptotic = quiet.confint(**options)["signal"][1]
    limit = quiet.confint(calibration=jt.Bootstrap(reps // 10), **options)["signal"][1]
    print(f"With 6 events, the 95% upper limit is {limit:.2f}; by chi-square, {asymptotic:.2f}.")
    write(
        out,
        {
            "discovery.png": discovery.plot().figure,
            "profile.png": fit.profile("signal").plot().figure,
        },
    )
    return {"lr": discovery.lr.statistic, "sigmas": discovery.lr.sigmas, "limit": limit}

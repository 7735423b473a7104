"""The LR test of Weibull shape = 1 from a user's `logpdf`, on 8,192 data sets of 50 rows."""

import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx

import jaxtests as jt
from experiments.benchmarks.timing import Contender, race
from experiments.benchmarks.weibull import logpdf, model


# One vmap over all the data sets is its fastest form: tiles on threads are no faster.
@jax.jit
@jax.vmap
def optimistix_lr(y):
    def loss(log_shape, log_scale):
        return -logpdf({"shape": jnp.exp(log_shape), "scale": jnp.exp(log_scale)}, y).mean()

    solver = optx.BFGS(rtol=1e-6, atol=1e-6)
    null = optx.minimise(lambda u, _: loss(0.0, u), solver, jnp.zeros(()), throw=False).value
    full = optx.minimise(lambda u, _: loss(*u), solver, jnp.stack([0.0, null]), throw=False).value
    return 2 * len(y) * (loss(0.0, null) - loss(*full))


def main() -> None:
    ys = 2.0 * np.random.default_rng(0).weibull(1.3, size=(8192, 50))

    def ours() -> np.ndarray:
        return jt.lr_test(model, ys, null={"shape": 1.0}, batched=True).statistic

    race(
        "own likelihood: LR test on each of 8,192 Weibull data sets, n = 50",
        Contender("jaxtests", ours),
        [Contender("optimistix BFGS, vmap", lambda: optimistix_lr(ys), 5)],
    )

"""The same calls on the GPUs and on all the CPU cores of their machine, sized to fill a card."""

from collections.abc import Callable

import jax
import numpy as np
from numpy.typing import ArrayLike

import jaxtests as jt
from experiments.benchmarks import logistic_batch, paths, weibull
from experiments.benchmarks.rows import Contenders, Ours, Peer, rows

SLOPE, EXPONENTIAL = {"beta": {4: 0.0}}, {"shape": 1.0}


def against_cpu(title: str, run: Callable[[], ArrayLike]) -> Contenders:
    """Both sides make the same draws, so even their simulations agree to rounding."""

    def on(platform: str) -> ArrayLike:
        with jax.default_device(platform):
            return run()

    yield Ours(f"GPU: {title}", lambda: on("gpu"))
    yield Peer("CPU cores", lambda: on("cpu"), target=20)


@rows(large=2**27)
def sprt(reps: int) -> Contenders:
    return against_cpu(f"Bernoulli SPRT, {reps:,} paths", lambda: paths.sprt(reps))


@rows(large=2**20)
def mixture(reps: int) -> Contenders:
    return against_cpu(f"normal `msprt`, {reps:,} paths of 10,000", lambda: paths.mixture(reps))


@rows(large=2**18)
def logistic(sets: int) -> Contenders:
    ys, xs = logistic_batch.simulate(sets, 200)
    title = f"three logistic tests, {sets:,} data sets of 200 in host arrays"
    return against_cpu(title, lambda: logistic_batch.ours(ys, xs))


@rows(large=2**21)
def logistic_power(reps: int) -> Contenders:
    given = {"truth": {"beta": logistic_batch.BETA}, "x": logistic_batch.simulate(1, 200)[1][0]}
    return against_cpu(
        f"logistic `power`, {reps:,} replicates of 200",
        lambda: jt.power(jt.models.logistic(), null=SLOPE, reps=reps, **given).lr.rate,
    )


@rows(large=2**21)
def own(sets: int) -> Contenders:
    lifetimes = 2.0 * np.random.default_rng(0).weibull(1.3, size=(sets, 50))
    return against_cpu(
        f"`lr_test`, own Weibull, {sets:,} data sets of 50 in host arrays",
        lambda: jt.lr_test(weibull.model, lifetimes, null=EXPONENTIAL, batched=True).statistic,
    )


@rows(large=2**21)
def own_power(reps: int) -> Contenders:
    truth = {"shape": 1.3, "scale": 2.0}
    return against_cpu(
        f"own Weibull `power`, {reps:,} replicates of 50",
        lambda: jt.power(weibull.model, truth=truth, null=EXPONENTIAL, n=50, reps=reps).lr.rate,
    )

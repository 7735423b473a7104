"""The same calls on a GPU and on all the CPU cores of its machine, sized to fill the card."""

from collections.abc import Callable

import jax
import numpy as np

import jaxtests as jt
from experiments.benchmarks import paths
from experiments.benchmarks.logistic_batch import simulate
from experiments.benchmarks.timing import Contender, race
from experiments.benchmarks.weibull import model as weibull


def _against_cpu(title: str, run: Callable[[], np.ndarray], target: float | None = 20) -> None:
    def on_cpu() -> np.ndarray:
        with jax.default_device(jax.devices("cpu")[0]):
            return run()

    race(title, Contender("GPU", run), [Contender("CPU cores", on_cpu, target)], turns=3)


def _rejections(model: jt.Model, reps: int, **study: object) -> np.ndarray:
    return np.broadcast_to(jt.power(model, reps=reps, **study).lr.rate, reps)


def main() -> None:
    if jax.default_backend() != "gpu":
        print("\ngpu: skipped, as JAX sees no GPU")
        return
    _against_cpu("SPRT: 134,217,728 Bernoulli paths", lambda: paths.sprt(2**27))
    _against_cpu("mixture SPRT: 1,048,576 normal paths of 10,000", lambda: paths.mixture(2**20))
    ys, xs = simulate(2**18, 200)
    logistic, slope = jt.models.logistic(), {"beta": {4: 0.0}}
    _against_cpu(
        "logistic batch from host arrays: 262,144 data sets, n = 200",
        lambda: jt.trinity(logistic, ys, xs, null=slope, batched=True).lr.statistic,
    )
    truth = {"beta": np.array([-0.3, 0.5, -0.5, 0.25, 0.1])}
    _against_cpu(
        "logistic power: 2,097,152 replicates, n = 200",
        lambda: _rejections(logistic, 2**21, truth=truth, null=slope, n=200, x=xs[0]),
    )
    lifetimes = 2.0 * np.random.default_rng(0).weibull(1.3, size=(2**21, 50))
    _against_cpu(
        "own likelihood from host arrays: 2,097,152 Weibull data sets, n = 50",
        lambda: jt.lr_test(weibull, lifetimes, null={"shape": 1.0}, batched=True).statistic,
    )
    _against_cpu(
        "own likelihood power: 2,097,152 replicates, n = 50",
        lambda: _rejections(
            weibull, 2**21, truth={"shape": 1.3, "scale": 2.0}, null={"shape": 1.0}, n=50
        ),
    )

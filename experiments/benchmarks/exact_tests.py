"""Exact optimal tests at n = 20 and at n = 1,000,000: the second may take ten times as long."""

import functools
import statistics
import time
import timeit
from collections.abc import Callable

from scipy import stats

import jaxtests as jt

SIZES = 20, 10**6
TARGET = 10


def _ump(model: jt.Model, name: str, null: float, alternative: str) -> Callable[[int], float]:
    return lambda n: jt.optimal.ump(
        model, null={name: null}, n=n, alternative=alternative
    ).power_at({name: null * (1 + n**-0.5)})


def _binomial_laws(n: int) -> float:
    return jt.optimal.neyman_pearson(stats.binom(n, 0.3), stats.binom(n, 0.3 + n**-0.5)).power


WORKLOADS: dict[str, Callable[[int], float]] = {
    "binomial, one-sided": _ump(jt.models.bernoulli(), "p", 0.3, "greater"),
    "binomial, two-sided": _ump(jt.models.bernoulli(), "p", 0.3, "two-sided"),
    "Poisson, one-sided": _ump(jt.models.poisson(), "rate", 1.0, "greater"),
    "Poisson, two-sided": _ump(jt.models.poisson(), "rate", 1.0, "two-sided"),
    "normal sd, two-sided": _ump(jt.models.normal(mean=0.0), "sd", 1.0, "two-sided"),
    "two binomials, two-sided": lambda n: (
        jt.optimal.two_binomial([0.3 * n, int(0.3 * n + n**0.5)], [n, n]).pvalue
    ),
    "neyman_pearson, two laws": _binomial_laws,
}


def main() -> None:
    began = time.perf_counter()
    WORKLOADS["binomial, one-sided"](20)
    print(f"\nexact tests: the first call takes {time.perf_counter() - began:.3f} s, with imports")
    print(f"{'':28}{'n = 20':>11}{'n = 1e6':>14}{'ratio':>9}{'at most':>8}")
    for name, run in WORKLOADS.items():
        small, large = (
            statistics.median(timeit.repeat(functools.partial(run, n), number=1, repeat=31))
            for n in SIZES
        )
        verdict = "met" if large <= TARGET * small else "UNMET"
        times = f"{small * 1e3:8.2f} ms{large * 1e3:11.2f} ms"
        print(f"{name:28}{times}{large / small:8.2f}x{TARGET:7}x  {verdict}", flush=True)

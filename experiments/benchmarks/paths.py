"""Error rates of two stopping rules from simulated paths, beside threaded Numba and NumPy."""

import itertools
import os
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import jaxtests as jt
from experiments.benchmarks.timing import Contender, race

UP, DOWN = np.log(0.15 / 0.05), np.log(0.85 / 0.95)
UPPER, LOWER = np.log(0.9 / 0.05), np.log(0.1 / 0.95)
TAU, HORIZON = 0.1, 10_000


@numba.njit(nogil=True, fastmath=True)
def _sprt(rng: np.random.Generator, paths: int) -> tuple[int, int]:
    rejected = steps = 0
    for _ in range(paths):
        ratio, n = 0.0, 0
        while LOWER < ratio < UPPER and n < HORIZON:
            ratio += UP if rng.random() < 0.1 else DOWN
            n += 1
        rejected += ratio >= UPPER
        steps += n
    return rejected, steps


def _limits() -> np.ndarray:
    """The squared sum at which the mixture reaches 20, for each n."""
    spread = 1 + np.arange(1, HORIZON + 1) * TAU**2
    return (2 * np.log(20) + np.log(spread)) * spread / TAU**2


@numba.njit(nogil=True, fastmath=True)
def _mixture(rng: np.random.Generator, paths: int, limits: np.ndarray) -> tuple[int, int]:
    rejected = steps = 0
    for _ in range(paths):
        total = 0.0
        for n in range(HORIZON):
            total += rng.standard_normal()
            if total * total >= limits[n]:
                rejected += 1
                break
        steps += n + 1
    return rejected, steps


def _threaded(kernel: Callable, paths: int, *arguments: np.ndarray) -> np.ndarray:
    cores = os.cpu_count() or 1
    with ThreadPoolExecutor(cores) as pool:
        generators = np.random.default_rng(0).spawn(cores)
        counts = pool.map(lambda rng: kernel(rng, paths // cores, *arguments), generators)
        return _answer(*np.sum(list(counts), axis=0) / paths)


def _masked_sprt(paths: int) -> np.ndarray:
    rng, ratio, rejected, steps = np.random.default_rng(0), np.zeros(paths), 0, 0
    while len(ratio):
        steps += len(ratio)
        ratio += np.where(rng.random(len(ratio)) < 0.1, UP, DOWN)
        rejected += np.count_nonzero(ratio >= UPPER)
        ratio = ratio[(ratio > LOWER) & (ratio < UPPER)]
    return _answer(rejected / paths, steps / paths)


def _summed_mixture(paths: int) -> np.ndarray:
    totals = np.random.default_rng(0).standard_normal((paths, HORIZON)).cumsum(1)
    crossed = totals**2 >= _limits()
    stops = np.where(crossed.any(1), crossed.argmax(1) + 1, HORIZON)
    return _answer(crossed.any(1).mean(), stops.mean())


def _answer(rate: float, mean_n: float) -> np.ndarray:
    return np.array([[rate, np.log(mean_n) / 10]])


def sprt(paths: int) -> np.ndarray:
    coin = jt.models.bernoulli()
    rule = jt.sequential.sprt(coin, h0={"p": 0.05}, h1={"p": 0.15}, alpha=0.05, beta=0.1)
    found = jt.sequential.simulate(rule, coin, truth={"p": 0.1}, reps=paths, max_n=HORIZON)
    return _answer(found.reject_rate, found.asn)


def mixture(paths: int) -> np.ndarray:
    rule, model = jt.sequential.msprt(sd=1.0, tau=TAU), jt.models.normal(sd=1.0)
    found = jt.sequential.simulate(rule, model, truth={"mean": 0.0}, reps=paths, max_n=HORIZON)
    return _answer(found.reject_rate, found.asn)


def main() -> None:
    # Each side draws its own paths, so answers agree to four standard errors of their difference.
    paths, close = 10**6, 0.003
    race(
        "SPRT: 1,000,000 Bernoulli paths, 0.05 against 0.15, truth 0.10",
        Contender("jaxtests", lambda: sprt(paths)),
        [
            Contender("Numba, threaded", lambda: _threaded(_sprt, paths), 2, close),
            Contender("NumPy, masked", lambda: _masked_sprt(paths), None, close),
        ],
        turns=9,
    )
    few, near = 4096, 0.017
    race(
        "mixture SPRT: 4,096 normal paths of 10,000",
        Contender("jaxtests", lambda: mixture(few)),
        [
            Contender("Numba, threaded", lambda: _threaded(_mixture, few, _limits()), 2, near),
            Contender("NumPy, cumsum", lambda: _summed_mixture(few), None, near),
        ],
        turns=9,
    )
    _without_peers()


def _without_peers() -> None:
    seq, coin, normal = jt.sequential, jt.models.bernoulli(), jt.models.normal(sd=1.0)
    plan = seq.sprt(coin, h0={"p": 0.05}, h1={"p": 0.15})
    rules = seq.msprt(sd=1.0, tau=TAU), seq.ab_test(metric="conversion", effect=0.002)
    mean, ab = map(seq.Monitor, rules)
    arrivals = itertools.cycle({"arm": arm, "value": value} for arm in "ab" for value in (0, 0, 1))
    calls = {
        "exact, the SPRT": lambda: seq.exact(plan, coin, truth={"p": 0.1}),
        "exact, 100 normal looks": lambda: seq.exact(
            rules[0], normal, truth={"mean": 0}, every=100
        ),
        "exact, 10,000 normal looks": lambda: seq.exact(rules[0], normal, truth={"mean": 0}),
        "tune_thresholds, the SPRT": lambda: seq.tune_thresholds(plan),
        "a design with 5 looks": lambda: seq.group_sequential(looks=5).inflation,
        "Monitor.update, a mean": lambda: mean.update(0.01),
        "Monitor.update, A/B": lambda: ab.update(next(arrivals)),
    }
    print(f"\n{'sequential calls':28}{'first call':>11}{'warm':>14}")
    for name, call in calls.items():
        first = timeit.timeit(call, number=1)
        number, seconds = timeit.Timer(call).autorange()
        print(f"{name:28}{first:9.2f} s{1e3 * seconds / number:11.3f} ms")

"""Error rates of two stopping rules from simulated paths, by jaxtests and by NumPy."""

import numpy as np

import jaxtests as jt

UP, DOWN = np.log(0.15 / 0.05), np.log(0.85 / 0.95)
UPPER, LOWER = np.log(0.9 / 0.05), np.log(0.1 / 0.95)
TAU, HORIZON = 0.1, 10_000


def limits() -> np.ndarray:
    """The squared sum at which the mixture reaches 20, for each n."""
    spread = 1 + np.arange(1, HORIZON + 1) * TAU**2
    return (2 * np.log(20) + np.log(spread)) * spread / TAU**2


def masked_sprt(paths: int) -> np.ndarray:
    rng, ratio, rejected, steps = np.random.default_rng(0), np.zeros(paths), 0, 0
    while len(ratio):
        steps += len(ratio)
        ratio += np.where(rng.random(len(ratio)) < 0.1, UP, DOWN)
        rejected += np.count_nonzero(ratio >= UPPER)
        ratio = ratio[(ratio > LOWER) & (ratio < UPPER)]
    return answer(rejected / paths, steps / paths)


def summed_mixture(paths: int) -> np.ndarray:
    totals = np.random.default_rng(0).standard_normal((paths, HORIZON)).cumsum(1)
    crossed = totals**2 >= limits()
    stops = np.where(crossed.any(1), crossed.argmax(1) + 1, HORIZON)
    return answer(crossed.any(1).mean(), stops.mean())


def answer(rate: float, mean_n: float) -> np.ndarray:
    return np.array([[rate, np.log(mean_n) / 10]])


def sprt(paths: int) -> np.ndarray:
    coin = jt.models.bernoulli()
    rule = jt.sequential.sprt(coin, h0={"p": 0.05}, h1={"p": 0.15}, alpha=0.05, beta=0.1)
    found = jt.sequential.simulate(rule, coin, truth={"p": 0.1}, reps=paths, max_n=HORIZON)
    return answer(found.reject_rate, found.asn)


def mixture(paths: int) -> np.ndarray:
    rule, model = jt.sequential.msprt(sd=1.0, tau=TAU), jt.models.normal(sd=1.0)
    found = jt.sequential.simulate(rule, model, truth={"mean": 0.0}, reps=paths, max_n=HORIZON)
    return answer(found.reject_rate, found.asn)

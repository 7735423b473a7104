"""Stopping rules: simulated, exact, tuned and live."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import jaxtests as jt
from experiments.benchmarks import paths
from experiments.benchmarks.rows import Contenders, Ours, Peer, rows

seq = jt.sequential


class _FirstPassage(seq.Rule):
    """A fair walk reaches 1 surely, but after a time with no mean."""

    def init(self) -> float:
        return 0.0

    def step(self, position: jax.Array, y: jax.Array) -> jax.Array:
        return position + 2 * y - 1

    def bounds(self, n: jax.Array) -> tuple[float, float]:
        return -jnp.inf, 1.0


def _noise(reps: int, sd: float) -> float:
    """Each side draws its own paths, so they agree to four standard errors of the difference."""
    return 4 * sd * (2 / reps) ** 0.5


@rows(small=1000, large=10**6)
def sprt(reps: int) -> Contenders:
    yield Ours(f"`simulate`, Bernoulli SPRT, {reps:,} paths", lambda: paths.sprt(reps))
    from experiments.benchmarks import kernels

    target, close = 2 if reps == 10**6 else None, _noise(reps, 0.35)
    yield Peer("Numba", lambda: kernels.threaded(kernels.sprt, reps), target, close)


@rows(small=100, large=4096)
def mixture(reps: int) -> Contenders:
    title = f"`simulate`, normal `msprt`, {reps:,} paths of 10,000"
    yield Ours(title, lambda: paths.mixture(reps))
    from experiments.benchmarks import kernels

    target, close = 2 if reps == 4096 else None, _noise(reps, 0.19)
    yield Peer(
        "Numba", lambda: kernels.threaded(kernels.mixture, reps, paths.limits()), target, close
    )


@rows(small=(2000, 1000), large=(50_000, 10**6))
def heavy_tail(reps: int, horizon: int) -> Contenders:
    def ours() -> np.ndarray:
        coin = jt.models.bernoulli()
        found = seq.simulate(_FirstPassage(), coin, truth={"p": 0.5}, reps=reps, max_n=horizon)
        return paths.answer(found.reject_rate, found.asn)

    title = f"`simulate`, own rule with a heavy-tailed stop, {reps:,} paths of up to {horizon:,}"
    yield Ours(title, ours)
    from experiments.benchmarks import kernels

    yield Peer("Numba", lambda: kernels.threaded(kernels.walk, reps, horizon), tolerance=0.03)


@rows(small=(200, 1000), large=(2048, 3000))
def other_rules(reps: int, horizon: int) -> Contenders:
    coin, normal = jt.models.bernoulli(), jt.models.normal(sd=1.0)
    studies = [
        (seq.ab_test(metric="conversion", effect=0.02), coin, {"p": 0.1}),
        (seq.bayes_factor(), normal, {"mean": 0.1}),
        (seq.cusum(k=0.5, h=5.0), normal, {"mean": 0.0}),
    ]
    yield Ours(
        f"`simulate` of `ab_test`, `bayes_factor` and `cusum`, {reps:,} paths of {horizon:,} each",
        lambda: [
            seq.simulate(rule, model, truth=truth, reps=reps, max_n=horizon).asn
            for rule, model, truth in studies
        ],
    )


@rows(small=(0.05, 0.15), large=(0.05, 0.06))
def exact_counts(p0: float, p1: float) -> Contenders:
    coin, p = jt.models.bernoulli(), (p0 + p1) / 2
    rule = seq.sprt(coin, h0={"p": p0}, h1={"p": p1}, alpha=0.05, beta=0.1)

    def ours() -> list[float]:
        found = seq.exact(rule, coin, truth={"p": p})
        return [found.reject_rate, found.asn]

    yield Ours(f"`exact`, Bernoulli SPRT of {p0} against {p1}", ours)
    from experiments.benchmarks.by_hand import lattice_sprt

    steps = np.log(p1 / p0), np.log((1 - p1) / (1 - p0))
    yield Peer("NumPy recursion", lambda: lattice_sprt(p, *steps, paths.LOWER, paths.UPPER))


@rows(small=100, large=1)
def exact_normal(every: int) -> Contenders:
    rule, normal = seq.msprt(sd=1.0, tau=paths.TAU), jt.models.normal(sd=1.0)
    yield Ours(
        f"`exact`, normal `msprt`, {paths.HORIZON // every:,} looks",
        lambda: seq.exact(rule, normal, truth={"mean": 0}, every=every).asn,
    )


@rows(small=0.5, large=0.04)
def exact_sprt(effect: float) -> Contenders:
    normal = jt.models.normal(sd=1.0)
    rule = seq.sprt(normal, h0={"mean": 0.0}, h1={"mean": effect})
    yield Ours(
        f"`exact`, normal SPRT of {effect} sd",
        lambda: seq.exact(rule, normal, truth={"mean": effect / 2}).asn,
    )


@rows(small=0.15, large=0.09)
def tune(p1: float) -> Contenders:
    rule = seq.sprt(jt.models.bernoulli(), h0={"p": 0.05}, h1={"p": p1})
    title = f"`tune_thresholds`, Bernoulli SPRT of 0.05 against {p1}"
    yield Ours(title, lambda: seq.tune_thresholds(rule).rule.upper)


@rows(small=(5, 5), large=(100, 200))
def designs(looks: int, expected: int) -> Contenders:
    yield Ours(
        f"`group_sequential` with {looks} looks, and `maxsprt` with {expected} expected events",
        lambda: [seq.group_sequential(looks=looks).inflation, seq.maxsprt(expected=expected).upper],
    )


@rows(small=1, large=10**6)
def monitor(n: int) -> Contenders:
    live = seq.Monitor(seq.msprt(sd=1.0, tau=paths.TAU))
    y = 0.01 if n == 1 else np.random.default_rng(0).normal(size=n)

    def ours() -> int:
        live.update(y)
        return live.seen

    yield Ours(f"`Monitor.update` of a mean, {n:,} at a time", ours)


@rows(small=1)
def ab_monitor(n: int) -> Contenders:
    live = seq.Monitor(seq.ab_test(metric="conversion", effect=0.002))
    arrivals = itertools.cycle({"arm": arm, "value": value} for value in (0, 0, 1) for arm in "ab")

    def ours() -> int:
        live.update(next(arrivals))
        return live.seen

    yield Ours(f"`Monitor.update` of an A/B test, {n} at a time", ours)

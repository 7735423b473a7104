"""Fits, tests and power for any likelihood."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import jaxtests as jt
from experiments.benchmarks import logistic_batch, weibull
from experiments.benchmarks.rows import Contenders, Ours, Peer, rows

EXPONENTIAL = {"shape": 1.0}
TRUTH = {"shape": 1.3, "scale": 2.0}


def _lifetimes(*shape: int) -> np.ndarray:
    return 2.0 * np.random.default_rng(1).weibull(1.3, shape)


@rows(small=200, large=200_000)
def fit(n: int) -> Contenders:
    (y,), (x,) = logistic_batch.simulate(1, n + 50)
    mine, theirs = (itertools.cycle(range(n, n + 50)) for _ in range(2))

    def ours() -> np.ndarray:
        end = next(mine)
        return jt.fit(jt.models.logistic(), y[:end], x[:end]).se["beta"]

    yield Ours(f"`fit`, built-in logistic, {n:,} x 5, with one more row each call", ours)
    import statsmodels.api as sm

    def peer() -> np.ndarray:
        end = next(theirs)
        return sm.Logit(y[:end], x[:end]).fit(disp=0).bse

    yield Peer("statsmodels", peer, 1 if n == 200 else None)


@rows(small=7, large=10**6)
def own_lr(n: int) -> Contenders:
    y = _lifetimes(n)
    yield Ours(
        f"`lr_test`, own Weibull `logpdf`, n = {n:,}",
        lambda: jt.lr_test(weibull.model, y, null=EXPONENTIAL).statistic,
    )
    from experiments.benchmarks.by_hand import weibull_lr

    yield Peer("SciPy BFGS, gradient by hand", lambda: weibull_lr(y))


@rows(small=300, large=50_000)
def wide(n: int) -> Contenders:
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(n), rng.normal(size=(n, 29))]
    y = rng.poisson(np.exp(x @ rng.normal(0, 0.1, 30))).astype(float)

    def logpdf(params: dict, y: jax.Array, x: jax.Array) -> jax.Array:
        eta = x @ params["beta"]
        return y * eta - jnp.exp(eta) - jax.scipy.special.gammaln(y + 1)

    model = jt.Model(logpdf, params={"beta": jt.real(np.zeros(30))})
    yield Ours(
        f"`fit`, own Poisson `logpdf` of 30 parameters, n = {n:,}",
        lambda: jt.fit(model, y, x).se["beta"],
    )
    import statsmodels.api as sm

    yield Peer("statsmodels", lambda: sm.Poisson(y, x).fit(disp=0).bse)


@rows(small=12, large=300_000)
def trinity(n: int) -> Contenders:
    y, model = np.random.default_rng(0).gamma(1.5, size=n), jt.models.gamma()
    yield Ours(
        f"`trinity`, built-in gamma, n = {n:,}; the peer gives only LR",
        lambda: jt.trinity(model, y, null={"shape": 1.0}).lr.statistic,
    )
    from scipy import stats

    def peer() -> float:
        full = stats.gamma.logpdf(y, *stats.gamma.fit(y, floc=0)).sum()
        return 2 * (full + n * np.log(y.mean()) + n)

    yield Peer("SciPy", peer)


@rows(small=16, large=8192)
def batch(sets: int) -> Contenders:
    ys, xs = logistic_batch.simulate(sets, 200)
    yield Ours(
        f"`trinity` of a logistic slope, {sets:,} data sets of 200 x 5",
        lambda: logistic_batch.ours(ys, xs),
    )
    from experiments.benchmarks import kernels

    is_large = sets == 8192
    yield Peer("Numba", lambda: kernels.newton(ys, xs), 2 if is_large else None)
    if is_large:
        loop = logistic_batch.statsmodels_loop
        yield Peer("statsmodels", lambda: loop(ys[:128], xs[:128]), 150, share=128 / sets)


@rows(large=8192)
def own_batch(sets: int) -> Contenders:
    ys = _lifetimes(sets, 50)
    yield Ours(
        f"`lr_test`, own Weibull, {sets:,} data sets of 50",
        lambda: jt.lr_test(weibull.model, ys, null=EXPONENTIAL, batched=True).statistic,
    )
    import optimistix as optx

    # One vmap over all the data sets is its fastest form: tiles on threads are no faster.
    @jax.jit
    @jax.vmap
    def peer(y: jax.Array) -> jax.Array:
        def loss(log_shape: jax.Array, log_scale: jax.Array) -> jax.Array:
            params = {"shape": jnp.exp(log_shape), "scale": jnp.exp(log_scale)}
            return -weibull.logpdf(params, y).mean()

        solver = optx.BFGS(rtol=1e-6, atol=1e-6)
        null = optx.minimise(lambda u, _: loss(0.0, u), solver, jnp.zeros(()), throw=False).value
        start = jnp.stack([0.0, null])
        full = optx.minimise(lambda u, _: loss(*u), solver, start, throw=False).value
        return 2 * len(y) * (loss(0.0, null) - loss(*full))

    yield Peer("optimistix", lambda: np.asarray(peer(ys)), 5)


@rows(small=99, large=9999)
def bootstrap(reps: int) -> Contenders:
    y, looped = _lifetimes(50), min(reps, 200)

    def ours() -> float:
        test = jt.lr_test(weibull.model, y, null=EXPONENTIAL, calibration=jt.Bootstrap(reps))
        assert 0.6 < test.bartlett < 1.6
        return test.statistic

    yield Ours(f"`Bootstrap({reps})` of that test, n = 50", ours)
    from experiments.benchmarks.by_hand import weibull_lr

    def peer() -> float:
        drawn = np.random.default_rng(0).exponential(y.mean(), (looped, 50))
        assert 0.6 < np.mean([weibull_lr(sample) for sample in drawn]) < 1.6
        return weibull_lr(y)

    yield Peer("SciPy loop", peer, 100 if reps == 9999 else None, share=(looped + 1) / (reps + 1))


@rows(small=30, large=100_000)
def intervals(n: int) -> Contenders:
    y = _lifetimes(n)

    def ours() -> list:
        found = jt.fit(weibull.model, y)
        observed = jt.information(weibull.model, found.params, y)
        return [*found.confint()["shape"], np.trace(observed)]

    yield Ours(f"`fit`, `information` and profile `confint`, own Weibull, n = {n:,}", ours)


@rows(small=30, large=100_000)
def function_null(n: int) -> Contenders:
    y, model = np.random.default_rng(0).gamma(2.0, size=n), jt.models.gamma()
    yield Ours(
        f"`trinity` of a gamma's mean, a null given as a function, n = {n:,}",
        lambda: jt.trinity(model, y, null=lambda p: p["shape"] / p["rate"] - 2).lr.statistic,
    )


@rows(small=200, large=100_000)
def clusters(n: int) -> Contenders:
    ((y,), (x,)), groups = logistic_batch.simulate(1, n), np.arange(n) // 10
    yield Ours(
        f"`fit` with `clusters`, built-in logistic, {n:,} x 5",
        lambda: jt.fit(jt.models.logistic(), y, x, clusters=groups).se["beta"],
    )
    import statsmodels.api as sm

    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}, "disp": 0}
    # It corrects for the number of coefficients too.
    yield Peer(
        "statsmodels", lambda: sm.Logit(y, x).fit(**options).bse * ((n - 5) / (n - 1)) ** 0.5
    )


@rows(small=20, large=100_000)
def k_sample(n: int) -> Contenders:
    samples = list(np.random.default_rng(0).gamma(2.0, size=(3, n)))
    yield Ours(
        f"`k_sample`, three gamma samples of {n:,}; the peer gives only LR",
        lambda: jt.k_sample(jt.models.gamma(), samples).lr.statistic,
    )
    from scipy import stats

    def loglik(y: np.ndarray) -> float:
        return stats.gamma.logpdf(y, *stats.gamma.fit(y, floc=0)).sum()

    yield Peer("SciPy", lambda: 2 * (sum(map(loglik, samples)) - loglik(np.concatenate(samples))))


@rows(one=(1, False), own=(100_000, True), large=(10**6, False))
def power(reps: int, is_own: bool) -> Contenders:
    model, looped = weibull.model if is_own else jt.models.weibull(), min(reps, 200)
    yield Ours(
        f"`power`, {'own' if is_own else 'built-in'} Weibull, n = 50, `reps={reps:_}`; "
        "the peer gives only LR",
        lambda: jt.power(model, truth=TRUTH, null=EXPONENTIAL, n=50, reps=reps).lr.rate,
    )
    from experiments.benchmarks.by_hand import weibull_lr

    def peer() -> float:
        return np.mean([weibull_lr(y) > 3.841459 for y in _lifetimes(looped, 50)])

    yield Peer("SciPy loop", peer, tolerance=looped**-0.5, share=looped / reps)


@rows(small=0.5, large=0.15)
def sample_size(effect: float) -> Contenders:
    given = {"truth": {"mean": effect, "sd": 1.0}, "null": {"mean": 0.0}}
    yield Ours(
        f"`sample_size` by `asymptotic_power` and simulation, a normal mean of {effect} sd",
        lambda: jt.sample_size(jt.models.normal(), power=0.8, **given).n,
    )


@rows(small=6)
def check(points: int) -> Contenders:
    yield Ours(
        f"`check`, own Weibull, {points} points",
        lambda: jt.check(weibull.model, points=points).ok,
    )

"""Most powerful tests and decision rules."""

import numpy as np
from scipy import stats

import jaxtests as jt
from experiments.benchmarks.rows import Contenders, Ours, Peer, rows

optimal = jt.optimal


@rows(small=20, large=10**6)
def ump(n: int) -> Contenders:
    cases = [
        (jt.models.bernoulli(), "p", 0.3, "greater"),
        (jt.models.poisson(), "rate", 1.0, "two-sided"),
        (jt.models.normal(mean=0.0), "sd", 1.0, "two-sided"),
    ]

    def ours() -> list[float]:
        return [
            optimal.ump(model, null={name: null}, n=n, alternative=alternative).power_at(
                {name: null * (1 + n**-0.5)}
            )
            for model, name, null, alternative in cases
        ]

    yield Ours(f"`ump` and its power for three models, n = {n:,}", ours)


@rows(small=20, large=200_000)
def neyman_pearson(outcomes: int) -> Contenders:
    f0, f1 = np.random.default_rng(0).dirichlet(np.ones(outcomes), 2)
    title = f"`neyman_pearson`, {outcomes:,} outcomes"
    yield Ours(title, lambda: optimal.neyman_pearson(f0, f1).power)

    def peer() -> float:
        order = np.argsort(f0 / f1)
        return np.interp(0.05, np.r_[0, f0[order].cumsum()], np.r_[0, f1[order].cumsum()])

    yield Peer("NumPy, power only", peer)


@rows(small=20, large=10**6)
def laws(n: int) -> Contenders:
    pairs = [
        (stats.binom(n, 0.3), stats.binom(n, 0.3 + n**-0.5)),
        (stats.t(n, 0), stats.t(n, 1)),
    ]
    title = f"`neyman_pearson` of two binomial and of two t laws, n = {n:,}"
    yield Ours(title, lambda: [optimal.neyman_pearson(*pair).power for pair in pairs])


@rows(small=20, large=10**6)
def two_samples(n: int) -> Contenders:
    a, b = int(0.3 * n + n**0.5), int(0.3 * n)
    yield Ours(
        f"`two_binomial` and `two_poisson`, n = {n:,}",
        lambda: [
            optimal.two_binomial([a, b], [n, n], alternative="greater").pvalue,
            optimal.two_poisson([a, b], alternative="greater").pvalue,
        ],
    )
    yield Peer(
        "SciPy",
        lambda: [
            stats.fisher_exact([[a, n - a], [b, n - b]], alternative="greater").pvalue,
            stats.binomtest(a, a + b, alternative="greater").pvalue,
        ],
    )


@rows(small=0.15, large=0.052)
def sample_size(p: float) -> Contenders:
    given = {"null": {"p": 0.05}, "truth": {"p": p}, "power": 0.9, "alternative": "greater"}
    title = f"exact `sample_size`, 0.05 against {p}"
    yield Ours(title, lambda: optimal.sample_size(jt.models.bernoulli(), **given).n)

    def peer() -> int:
        n = np.arange(1, int(1.2 / (p - 0.05) ** 2 * 8.6 * p))
        return n[np.argmax(stats.binom.sf(stats.binom.isf(0.05, n, 0.05), n, p) >= 0.9)]

    yield Peer("SciPy scan", peer)


@rows(small=2000, large=200_000)
def envelope(reps: int) -> Contenders:
    model, grid = jt.models.cauchy(scale=1.0), {"loc": [0.5, 1.0, 2.0]}
    tests = {"median": lambda y: np.median(y, axis=1) > 1.49}

    def ours() -> np.ndarray:
        assert not optimal.monotone_ratio(model, grid=grid, n=5).ok
        found = optimal.envelope(model, null={"loc": 0.0}, grid=grid, n=5, reps=reps, tests=tests)
        return found.shortfall("median")

    yield Ours(f"`monotone_ratio` and `envelope`, Cauchy, 3 points, {reps:,} replicates", ours)


@rows(small=(20, 6), large=(1000, 60))
def least_favourable(n: int, count: int) -> Contenders:
    gaps = np.linspace(1, 2, count // 2) * n**-0.5
    nulls, f1 = [stats.binom(n, p) for p in 0.5 + np.r_[-gaps, gaps]], stats.binom(n, 0.5)
    title = f"`least_favourable`, {count} binomial nulls of {n:,} trials"
    yield Ours(title, lambda: optimal.least_favourable(nulls, f1).power)
    from scipy import optimize

    def peer() -> float:
        outcomes = np.arange(n + 1)
        sizes = [null.pmf(outcomes) for null in nulls]
        return -optimize.linprog(-f1.pmf(outcomes), sizes, [0.05] * count, bounds=(0, 1)).fun

    yield Peer("SciPy `linprog`", peer)


@rows(small=2, large=8)
def decisions(states: int) -> Contenders:
    laws = [stats.norm(1.5 * state, 1 + state / 10) for state in range(states)]
    yield Ours(
        f"`bayes_rule` and `minimax_rule`, {states} normal laws",
        lambda: [
            jt.decision.bayes_rule(laws, prior="equal").bayes_risk,
            jt.decision.minimax_rule(laws).max_risk,
        ],
    )

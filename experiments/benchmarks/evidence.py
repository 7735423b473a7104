"""Effect sizes, Bayes' rule, Bayes factors, priors and bandits."""

import numpy as np

import jaxtests as jt
from experiments.benchmarks.rows import Contenders, Ours, Peer, rows

bayes = jt.bayes


@rows(small=1, large=100_000)
def jzs(count: int) -> Contenders:
    rng = np.random.default_rng(0)
    t, (n1, n2) = rng.normal(0, 2, count), rng.integers(10, 200, (2, count))
    cases = list(zip(t.tolist(), n1.tolist(), n2.tolist(), strict=True))[:1000]
    given = cases[0] if count == 1 else (t, n1, n2)
    yield Ours(f"`jzs`, {count:,} at a time", lambda: bayes.jzs(*given).log_bf10)
    import pingouin

    yield Peer(
        "pingouin",
        lambda: np.log([pingouin.bayesfactor_ttest(*case, r=2**-0.5) for case in cases]),
        1 if count == 1 else 100,
        share=len(cases) / count,
    )


@rows(small=30, large=10**6)
def effects(n: int) -> Contenders:
    x, y = np.random.default_rng(0).normal(size=(2, n))
    counts = int(0.3 * n + n**0.5), int(0.3 * n)

    def ours() -> list[float]:
        means = bayes.two_means(x, y).difference
        rates = bayes.two_proportions(counts, [n, n]).difference
        return [means.low, means.high, rates.low, rates.high]

    yield Ours(f"`two_means` and `two_proportions`, n = {n:,}", ours)
    from scipy import stats
    from statsmodels.stats.proportion import confint_proportions_2indep as interval

    def peer() -> list[float]:
        options = {"method": "score", "correction": False}
        rates = [
            interval(counts[0], n, counts[1], n, compare=compare, **options)
            for compare in ("diff", "ratio", "odds-ratio")
        ]
        return [*stats.ttest_ind(x, y, equal_var=False).confidence_interval(), *rates[0]]

    # Its interval for the difference is found only roughly.
    yield Peer("SciPy, statsmodels", peer, tolerance=0.01)


@rows(small=10, large=10**6)
def updating(n: int) -> Contenders:
    y = np.random.default_rng(0).random(n) < 0.6
    likelihoods = np.where(y[:, None], [0.5, 0.6], [0.5, 0.4])
    counts = {"successes": {"a": n // 3, "b": n // 2}, "trials": {"a": n, "b": n}}

    def ours() -> list[float]:
        assert bayes.belief({"fair": 0.9, "bent": 0.1}).trajectory(likelihoods) is not None
        assert bayes.ab_summary(**counts) is not None
        test = bayes.diagnostic(prevalence=0.001, sensitivity=0.99, specificity=0.95)
        return [test.ppv, *bayes.Beta(1, 1).update(y).interval()]

    yield Ours(f"`belief`, `Beta`, `ab_summary` and `diagnostic`, n = {n:,}", ours)


@rows(small=100, large=10**6)
def kalman(n: int) -> Contenders:
    y = np.random.default_rng(0).normal(size=n).cumsum()
    prior = bayes.Normal(0, 10)
    yield Ours(f"`kalman`, n = {n:,}", lambda: bayes.kalman(y, prior=prior, sd=0.5, drift=1).mean)
    from experiments.benchmarks import by_hand

    yield Peer("Python loop, means only", lambda: by_hand.kalman(y, 100.0, 0.5, 1.0))


@rows(small=(100, 4), large=(200_000, 20))
def naive_bayes(n: int, columns: int) -> Contenders:
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, n)
    x = rng.integers(0, 3, (n, columns)) + (rng.random((n, columns)) < labels[:, None] / 3)
    table = {f"x{j}": column for j, column in enumerate(x.T.copy())}
    yield Ours(
        f"`naive_bayes`, fit and posterior, {n:,} x {columns}",
        lambda: bayes.naive_bayes(table, labels).posterior(table).probability,
    )
    from sklearn.naive_bayes import CategoricalNB

    yield Peer("scikit-learn", lambda: CategoricalNB().fit(x, labels).predict_proba(x))


@rows(small=40, large=5000)
def bayes_factor(n: int) -> Contenders:
    y, model = 2 * np.random.default_rng(0).weibull(1.5, n), jt.models.weibull()
    prior = {"shape": bayes.Gamma(4, 4), "scale": bayes.Gamma(2, 1)}
    yield Ours(
        f"`bayes_factor` from two `marginal_likelihood`s, Weibull, n = {n:,}",
        lambda: bayes.bayes_factor(model, y, null={"shape": 1.0}, prior=prior).log_bf10,
    )


@rows(small=(200, 6), large=(50_000, 20))
def ridge(n: int, columns: int) -> Contenders:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, columns))
    y, prior = rng.logistic(size=n) < x[:, 0], {"beta": bayes.Normal(0, 1)}
    yield Ours(
        f"`fit` with a normal prior, logistic, {n:,} x {columns}",
        lambda: jt.fit(jt.models.logistic(), y, x, prior=prior).params["beta"],
    )
    from sklearn.linear_model import LogisticRegression

    peer = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    yield Peer("scikit-learn", lambda: peer.fit(x, y).coef_)


@rows(small=(100, None), large=(8192, None), normal=(8192, 1.0))
def thompson(reps: int, sd: float | None) -> Contenders:
    means = np.array([0.0, 0.1, 0.2] if sd else [0.10, 0.12, 0.15])
    prior = bayes.Normal(0, sd) if sd else None
    yield Ours(
        f"`thompson`, {reps:,} runs of 1,000 pulls, 3 {'normal' if sd else 'Bernoulli'} arms",
        lambda: bayes.thompson(means, sd=sd, prior=prior, horizon=1000, reps=reps).allocation,
    )
    from experiments.benchmarks import by_hand

    # A share's sd over runs is below 0.25, so this is four standard errors of the difference.
    close, target = 4 * 0.25 * (2 / reps) ** 0.5, 2 if reps > 100 else None
    yield Peer("NumPy", lambda: by_hand.thompson(means, sd, reps, 1000), target, close, once=True)

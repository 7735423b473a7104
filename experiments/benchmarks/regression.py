"""GLMs, tests of their terms, and selection."""

import numpy as np

import jaxtests as jt
from experiments.benchmarks import inputs
from experiments.benchmarks.rows import Contenders, Ours, Peer, rows

LEVEL = 1e-4
TERMS = "age + np.log(income) + ratio + C(grade) + C(home)"


def _estimates(*arguments: object, **options: object) -> list[float]:
    fit = jt.glm(*arguments, **options)
    assert np.isfinite(list(fit.se.values())).all()
    return list(fit.params.values())


def _glum(x: object, y: object = None, family: str = "binomial", **options: object) -> list[float]:
    """With its default, looser tolerance, and without standard errors."""
    import glum

    fit = glum.GeneralizedLinearRegressor(family=family, alpha=0, **options).fit(x, y)
    return [fit.intercept_, *fit.coef_]


@rows(small=(300, 5), large=(2**20, 50))
def arrays(n: int, columns: int) -> Contenders:
    (y, x), is_large = inputs.numeric(n, columns), n == 2**20
    title = f"`glm`, logistic, {n:,} x {columns}, arrays"
    yield Ours(title, lambda: _estimates(y, x), design_bytes=x.nbytes * is_large)
    if is_large:
        yield Peer("glum", lambda: _glum(x, y), 3, 1e-3)
    else:
        import statsmodels.api as sm

        yield Peer("statsmodels", lambda: sm.Logit(y, np.c_[np.ones(n), x]).fit(disp=0).params)


@rows(small=(500, 5), large=(2**20, 50), tall=(4_000_000, 10))
def formula(n: int, columns: int) -> Contenders:
    text, frame = inputs.as_frame(*inputs.numeric(n, columns))
    yield Ours(f"`glm`, logistic, {n:,} x {columns}, formula", lambda: _estimates(text, frame))
    if n < 10_000:
        import statsmodels.formula.api as smf

        yield Peer("statsmodels", lambda: smf.logit(text, frame).fit(disp=0).params)
    else:
        import glum  # noqa: F401

        target = 3 if n == 2**20 else None
        yield Peer("glum", lambda: _glum(frame, formula=text), target, 1e-3, once=True)


@rows(small=(2000, 10), large=(50_000, 200))
def factors(n: int, count: int) -> Contenders:
    frame = inputs.factors(n, count, count // 10)
    title = f"`glm`, logistic, {n:,} rows, {count} factors of 10 levels"
    yield Ours(title, lambda: _estimates("y ~ .", frame))
    import glum  # noqa: F401

    x, options = frame.drop(columns="y"), {"drop_first": True, "gradient_tol": 1e-6}
    yield Peer("glum", lambda: _glum(x, frame.y, **options), None, 1e-3, once=n > 10_000)


@rows(small=400, large=100_000)
def families(n: int) -> Contenders:
    frame = inputs.loans(n)

    def ours() -> list[float]:
        return [
            jt.glm(f"claims ~ {TERMS}", frame, family="poisson").se["age"],
            jt.glm(f"claims ~ {TERMS}", frame, family="negative_binomial").params["age"],
            jt.glm(f"cost ~ {TERMS}", frame, family="gamma", link="log").se["age"],
            jt.glm(f"cost ~ {TERMS}", frame, family="gaussian").se["age"],
        ]

    yield Ours(f"`glm` in the four other families, {n:,} loans", ours)
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    def peer() -> list[float]:
        gamma = sm.families.Gamma(sm.families.links.Log())
        counts = smf.negativebinomial(f"claims ~ {TERMS}", frame)
        return [
            smf.poisson(f"claims ~ {TERMS}", frame).fit(disp=0).bse["age"],
            counts.fit(disp=0, maxiter=200).params["age"],
            smf.glm(f"cost ~ {TERMS}", frame, family=gamma).fit().bse["age"],
            smf.ols(f"cost ~ {TERMS}", frame).fit().bse["age"],
        ]

    yield Peer("statsmodels", peer, tolerance=1e-5, once=n > 10_000)


@rows(small=100, large=100_000)
def firth(n: int) -> Contenders:
    frame = inputs.loans(n)
    title = f"`glm(firth=True)`, {n:,} loans"
    yield Ours(title, lambda: _estimates(f"bad ~ {TERMS}", frame, firth=True))


@rows(small=400, large=100_000)
def terms(n: int) -> Contenders:
    frame, names = inputs.loans(n), TERMS.split(" + ")

    def ours() -> np.ndarray:
        fit, smaller = jt.glm(f"bad ~ {TERMS}", frame), jt.glm("bad ~ age + ratio", frame)
        assert smaller.add1(["C(grade)"]).score.iloc[0] > 0
        return np.r_[fit.drop1().lr[names], jt.anova(smaller, fit).statistic]

    yield Ours(f"two fits, `drop1`, `add1` and `anova`, {n:,} loans; the peer gives only LR", ours)
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    def peer() -> list[float]:
        full = smf.logit(f"bad ~ {TERMS}", frame).fit(disp=0)
        y, x, columns = full.model.endog, full.model.exog, full.model.exog_names
        kept = [[not column.startswith(name) for column in columns] for name in names]
        kept.append([column in ("Intercept", "age", "ratio") for column in columns])
        return [2 * (full.llf - sm.Logit(y, x[:, keep]).fit(disp=0).llf) for keep in kept]

    yield Peer("statsmodels", peer, once=n > 10_000)


@rows(small=(100, 3), large=(2000, 19))
def confint(n: int, columns: int) -> Contenders:
    y, x = inputs.numeric(n, columns)
    title = f"`glm` and profile `confint`, {n:,} x {columns + 1}"
    yield Ours(title, lambda: list(jt.glm(y, x).confint().values()))
    from experiments.benchmarks.by_hand import profile_ends

    yield Peer("statsmodels refits", lambda: profile_ends(y, x), 5 if n == 2000 else None)


@rows(small=10, large=500_000)
def predict(n: int) -> Contenders:
    frame, new = inputs.loans(2000), inputs.loans(n)
    fit = jt.glm(f"bad ~ {TERMS}", frame)
    yield Ours(f"`predict` from a fit, {n:,} loans", lambda: fit.predict(new))
    import statsmodels.formula.api as smf

    theirs = smf.logit(f"bad ~ {TERMS}", frame).fit(disp=0)
    yield Peer("statsmodels", lambda: theirs.predict(new))


@rows(small=100, large=500_000)
def design(n: int) -> Contenders:
    frame = inputs.loans(n)
    yield Ours(f"`design`, {n:,} loans", lambda: np.asarray(jt.design(f"~ {TERMS}", frame)))
    import formulaic

    yield Peer("formulaic", lambda: formulaic.model_matrix(TERMS, frame, output="numpy"))


@rows(small=1000, large=300_000)
def scorecard(n: int) -> Contenders:
    frame = inputs.loans(n)
    text = "bad ~ bins(age, [30, 45, 60], woe=True) + C(grade, woe=True) + ratio"
    title = f"weights of evidence, `scorecard` and its scores, {n:,} loans"
    yield Ours(title, lambda: jt.glm(text, frame).scorecard().score(frame))


@rows(small=(300, 20), large=(20_000, 5000))
def score_scan(n: int, columns: int) -> Contenders:
    (y, x), z = inputs.numeric(n, 5), np.random.default_rng(1).normal(size=(n, columns))
    fit = jt.glm(y, x)
    yield Ours(
        f"`score_scan` from a fit, {n:,} rows, {columns:,} candidates",
        lambda: jt.score_scan(fit, z).score.to_numpy(),
    )
    mean, design = fit.predict(), np.c_[np.ones(n), x]

    def peer() -> np.ndarray:
        weights = mean * (1 - mean)
        weighted = design * weights[:, None]
        products = np.c_[weighted, y - mean].T @ z
        cross = products[:-1]
        explained = (cross * np.linalg.solve(weighted.T @ design, cross)).sum(0)
        return products[-1] ** 2 / (np.einsum("i,ij,ij->j", weights, z, z) - explained)

    yield Peer("NumPy", peer)


def _entries(*arguments: object) -> np.ndarray:
    return jt.stepwise(*arguments, entry=LEVEL, stay=LEVEL).steps.statistic.to_numpy()


@rows(
    small=(500, 200, 5, False),
    large=(100_000, 200, 20, False),
    formula=(100_000, 200, 20, True),
    wide=(5000, 5000, 10, False),
)
def stepwise(n: int, columns: int, relevant: int, by_formula: bool) -> Contenders:
    y, x = inputs.candidates(n, columns, relevant)
    arguments, interface = (inputs.as_frame(y, x), "formula") if by_formula else ((y, x), "arrays")
    title = f"`stepwise`, {n:,} rows, {columns:,} candidates, {interface}"
    yield Ours(title, lambda: _entries(*arguments))
    from experiments.benchmarks.by_hand import forward

    target = 2 if n == 100_000 else None
    yield Peer("NumPy, forward only", lambda: forward(y, x, LEVEL), target, 1e-5)


@rows(large=(20_000, 100))
def stepwise_factors(n: int, count: int) -> Contenders:
    frame = inputs.factors(n, count, count // 10)
    title = f"`stepwise`, {n:,} rows, {count} factors of 10 levels"
    yield Ours(title, lambda: _entries("y ~ .", frame))
    from experiments.benchmarks.by_hand import forward

    y, x = frame.y.to_numpy(), np.asarray(jt.design("~ .", frame.drop(columns="y")))[:, 1:].copy()
    yield Peer("NumPy, forward only", lambda: forward(y, x, LEVEL, 9), None, 1e-5, once=True)

"""Users' own models against R, and against textbook identities."""

import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from jax.scipy import stats as jstats
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from tests import examples
from tests.reference_values import CASES, PROFILES


def student_t(nu):
    def logpdf(params, y):
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - jnp.log(nu * jnp.pi) / 2
        z = (y - params["loc"]) / params["scale"]
        return constant - jnp.log(params["scale"]) - (nu + 1) / 2 * jnp.log(1 + z**2 / nu)

    return jt.Model(logpdf, examples.LOC_AND_SCALE)


def load(case):
    table = case.get("data") or getattr(sm.datasets, case["dataset"]).load_pandas().data
    columns = {role: table[name] for role, name in case["columns"].items()}
    return columns if len(columns) > 1 else next(iter(columns.values()))


def named(*kinds):
    return [pytest.param(case, id=name) for name, case in CASES.items() if case["kind"] in kinds]


def model_of(case):
    if case["kind"] == "student_t":
        return student_t(case["fixed"]["nu"])
    return examples.GAMMA if case["kind"] == "gamma" else examples.CENSORED


@pytest.mark.parametrize("case", named("gamma", "weibull_censored", "student_t"))
def test_matches_r(case):
    model, y, null = model_of(case), load(case), case["null"]
    fit, tests = jt.fit(model, y), jt.trinity(model, y, null=null)
    for name in case["mle"]:
        assert_allclose(fit.params[name], case["mle"][name], rtol=1e-9)
        assert_allclose(fit.se[name], case["se"][name], rtol=1e-7)
        assert_allclose(tests.null_params[name], case["null_mle"][name], rtol=1e-9)
    assert_allclose(fit.cov[0, 1], case["covariance"], rtol=1e-7)
    assert_allclose(fit.loglik, case["loglik"], rtol=1e-12)
    assert_allclose(
        [tests.lr.statistic, tests.lr.pvalue], [case["lr"], case["lr_pvalue"]], rtol=1e-7
    )
    assert_allclose(tests.wald.statistic, case["wald"], rtol=1e-7)
    if "score_expected" in case:
        assert tests.score.information == "expected (quadrature)"
        assert_allclose(tests.score.statistic, case["score_expected"], rtol=1e-5)
    else:
        assert tests.score.information == "observed"
        assert_allclose(tests.score.statistic, case["score_observed"], rtol=1e-7)


@pytest.mark.parametrize("name", PROFILES)
def test_profile_intervals_match_r(name):
    case = CASES[name]
    (found,) = jt.fit(model_of(case), load(case)).confint(names=list(case["null"])).values()
    assert_allclose(found, PROFILES[name], rtol=1e-9)


@pytest.mark.parametrize("case", named("gamma", "weibull_censored"))
def test_each_test_alone_matches_r(case):
    model, y, null = model_of(case), load(case), case["null"]
    assert_allclose(jt.lr_test(model, y, null=null).statistic, case["lr"], rtol=1e-7)
    assert_allclose(jt.wald_test(model, y, null=null).statistic, case["wald"], rtol=1e-7)
    for kind, key in [("observed", "score_observed"), ("outer-product", "score_opg")]:
        score = jt.score_test(model, y, null=null, information=kind)
        assert_allclose(score.statistic, case[key], rtol=1e-7)


def _textbook_negative_binomial(params, y):
    size, excess = 1 / params["dispersion"], params["dispersion"] * params["mean"]
    ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
    return ways + y * jnp.log(excess) - (y + size) * jnp.log1p(excess)


@pytest.mark.parametrize("case", named("negbin_vs_poisson"))
@pytest.mark.parametrize(
    "model",
    [
        jt.models.negative_binomial(),
        jt.Model(
            _textbook_negative_binomial, {"mean": jt.positive(), "dispersion": jt.nonnegative()}
        ),
    ],
    ids=["built-in", "own"],
)
def test_negative_binomial_matches_r_on_the_edge_too(model, case):
    fit = jt.fit(model, load(case))
    assert_allclose(fit.theta, list(case["mle"].values()), rtol=1e-7)
    assert_allclose(fit.loglik, case["loglik"], rtol=1e-7)
    if case["se"] is None:
        assert fit.status == jt.Status.EDGE
        assert np.isnan(fit.se["dispersion"])
    else:
        assert_allclose(list(fit.se.values()), list(case["se"].values()), rtol=1e-7)


def test_one_normal_mean_is_the_t_test(rng):
    y = rng.normal(0.4, 2.0, 17)
    t = stats.ttest_1samp(y, 0).statistic
    lr = jt.lr_test(examples.NORMAL, y, null={"loc": 0.0})
    assert_allclose(lr.statistic, 17 * np.log1p(t**2 / 16), rtol=1e-7)


def two_samples(first, second):
    return np.r_[first, second], np.repeat([0, 1], [len(first), len(second)])


def test_two_normal_means_are_the_two_sample_t_test(rng):
    first, second = rng.normal(0, 1, 9), rng.normal(1, 1, 14)
    model = jt.Model(
        lambda p, y, x: jstats.norm.logpdf(y, p["mean"] + p["shift"] * x, p["sd"]),
        {"mean": jt.real(), "shift": jt.real(), "sd": jt.positive()},
    )
    t = stats.ttest_ind(first, second).statistic
    lr = jt.lr_test(model, *two_samples(first, second), null={"shift": 0.0})
    assert_allclose(lr.statistic, 23 * np.log1p(t**2 / 21), rtol=1e-7)


def test_independence_in_a_table_is_the_g_test():
    table = np.array([[12, 5, 9], [7, 14, 6]])

    def logpdf(params, y, x):
        log_mean = params["row"][x["row"]] + jnp.append(0, params["column"])[x["column"]]
        log_mean += x["row"] * jnp.append(0, params["both"])[x["column"]]
        return y * log_mean - jnp.exp(log_mean)

    model = jt.Model(logpdf, {name: jt.real([1.0, 1.0]) for name in ("row", "column", "both")})
    row, column = np.indices(table.shape).reshape(2, -1)
    lr = jt.lr_test(model, table.ravel(), {"row": row, "column": column}, null={"both": 0.0})
    g = stats.chi2_contingency(table, lambda_="log-likelihood")
    assert_allclose([lr.statistic, lr.df, lr.pvalue], [g.statistic, g.dof, g.pvalue], rtol=1e-7)


def test_two_normal_variances(rng):
    m, n = 11, 16
    first, second = rng.normal(3, 1, m), rng.normal(-1, 2, n)
    model = jt.Model(
        lambda p, y, x: jstats.norm.logpdf(y, p["mean"][x], p["sd"] * p["ratio"] ** x),
        {"mean": jt.real([0.0, 0.0]), "sd": jt.positive(), "ratio": jt.positive()},
    )
    f = first.var() / second.var()
    lr = jt.lr_test(model, *two_samples(first, second), null={"ratio": 1.0})
    assert_allclose(
        lr.statistic, (m + n) * np.log((m * f + n) / (m + n)) - m * np.log(f), rtol=1e-7
    )


def test_two_exponential_means(rng):
    m, n = 8, 13
    first, second = rng.exponential(1, m), rng.exponential(2, n)
    model = jt.Model(
        lambda p, y, x: jstats.expon.logpdf(y, scale=p["mean"] * p["ratio"] ** x),
        {"mean": jt.positive(), "ratio": jt.positive()},
    )
    u = first.sum() / (first.sum() + second.sum())
    half = m * np.log(u / m) + n * np.log((1 - u) / n) + (m + n) * np.log(m + n)
    lr = jt.lr_test(model, *two_samples(first, second), null={"ratio": 1.0})
    assert_allclose(lr.statistic, -2 * half, rtol=1e-7)

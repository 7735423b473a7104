import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import jaxtests as jt
from tests.models.cases import CASES

SCALAR = [case for case in CASES if case.model.name != "categorical"]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.model.name)


def log_density(law, y):
    return law.logpmf(y) if hasattr(law.dist, "pmf") else law.logpdf(y)


@each(CASES)
def test_logpdf_matches_scipy(case):
    law = case.law(**case.truth)
    y = law.ppf([1e-9, 0.01, 0.4, 0.9, 1 - 1e-9])
    ours = jax.jit(jax.vmap(case.model.logpdf, (None, 0)))(case.truth, y)
    assert_allclose(ours, log_density(law, y), rtol=1e-11)


@each(SCALAR)
def test_fit_is_the_maximum_that_scipy_finds(rng, case):
    y = case.law(**case.truth).rvs(200, random_state=rng)
    theirs = optimize.minimize(
        lambda theta: -log_density(case.law(*theta), y).sum(),
        list(case.truth.values()),
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-10},
    )
    fit = jt.fit(case.model, y)
    assert_allclose(fit.theta, theirs.x, rtol=1e-5)
    assert_allclose(fit.loglik, -theirs.fun, rtol=1e-11)


@each(SCALAR)
def test_expected_information_is_the_variance_of_scipys_score(case):
    law, theta = case.law(**case.truth), np.array(list(case.truth.values()))
    pairs = [
        (case.law(*theta + step), case.law(*theta - step)) for step in 1e-5 * np.eye(len(theta))
    ]

    def squared_score(y):
        score = np.array([(log_density(up, y) - log_density(down, y)) / 2e-5 for up, down in pairs])
        return score[:, None] * score

    if hasattr(law.dist, "pmf"):
        counts = np.arange(min(law.support()[1], 300) + 1)
        exact = squared_score(counts) @ law.pmf(counts)
    else:
        logits = np.linspace(-30, 30, 601)
        y = np.where(
            logits < 0, law.ppf(stats.logistic.cdf(logits)), law.isf(stats.logistic.sf(logits))
        )
        exact = integrate.trapezoid(squared_score(y) * stats.logistic.pdf(logits), logits)
    ours = jt.information(case.model, case.truth, [law.median()], kind="expected")
    assert_allclose(ours, exact, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("df", [99.0, 101.0, 1e6])
def test_information_about_large_df(df):
    with mpmath.workdps(60):
        nu = mpmath.mpf(df)
        exact = (mpmath.psi(1, nu / 2) - mpmath.psi(1, (nu + 1) / 2)) / 4 - (nu + 5) / (
            2 * nu * (nu + 1) * (nu + 3)
        )
    assert_allclose(
        jt.models.student_t(loc=0, scale=1).information({"df": df}), [[float(exact)]], rtol=1e-9
    )


def test_categorical_gives_pearsons_and_the_g_test():
    counts, p = np.array([14, 0, 25, 11]), np.array([0.2, 0.1, 0.4, 0.3])
    model, y = jt.models.categorical(list("abcd")), np.repeat(np.arange(4), counts)
    tests = jt.trinity(model, y, null={"p": p})
    assert tests.lr.df == 3
    assert_allclose(tests.score.statistic, stats.chisquare(counts, 50 * p).statistic)
    assert_allclose(tests.lr.statistic, stats.power_divergence(counts, 50 * p, lambda_=0).statistic)
    assert not tests.wald.ok

    one = jt.trinity(model, y, null={"p": {"c": 0.4}})
    assert one.lr.df == 1
    assert_allclose(one.null_params["p"], [0.336, 0, 0.4, 0.264])
    assert_allclose([one.score.statistic, one.wald.statistic], [0.5 / 0.24, 0.5 / 0.25])


def test_an_argument_fixes_a_parameter():
    y = np.array([0.8, 2.3, 1.1, 4.7])
    fit = jt.fit(jt.models.gamma(shape=2.0), y)
    assert fit.names == ["rate"]
    assert_allclose(fit.params["rate"], 2 / y.mean())


def test_zero_counts_and_huge_counts():
    assert_allclose(jt.lr_test(jt.models.poisson(), [0, 0, 0], null={"rate": 2}).statistic, 12)
    lr = jt.lr_test(jt.models.poisson(), [10**13 + 4 * 10**6], null={"rate": 1e13})
    assert_allclose(lr.statistic, 1.6, rtol=1e-6)

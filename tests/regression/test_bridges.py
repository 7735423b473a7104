"""General nulls, the bootstrap and intervals for functions, on a fitted GLM."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from tests.regression.data import loans, public

LOANS = loans(60)


def test_a_gaussian_fit_has_exact_t_and_f_tests():
    fit, ols = (
        jt.glm("cost ~ x + z", LOANS, family="gaussian"),
        smf.ols("cost ~ x + z", LOANS).fit(),
    )
    contrast = ols.t_test("x - z")
    assert_allclose(
        fit.trinity(lambda b: b["x"] - b["z"]).to_frame()["pvalue"], float(contrast.pvalue)
    )
    assert_allclose(
        list(fit.interval(lambda b: b["x"] - b["z"])), contrast.conf_int()[0], rtol=1e-6
    )
    greater = fit.trinity({"z": 0.0}, alternative="greater").lr
    assert greater.pvalue == pytest.approx(stats.t.sf(ols.tvalues["z"], 57))
    assert fit.trinity("z", clusters=None).wald.pvalue == pytest.approx(ols.pvalues["z"])
    robust = fit.with_errors("sandwich")
    tests, row = robust.trinity("z"), robust.drop1().loc["z"]
    assert_allclose(
        [tests.score.pvalue, tests.wald.pvalue], [row["score_pvalue"], row["wald_pvalue"]]
    )
    row = fit.drop1("z", calibration=jt.Bootstrap(4999)).loc["z"]
    assert row["lr_pvalue"] == pytest.approx(ols.pvalues["z"], abs=4 * row["lr_pvalue_se"])


def test_terms_weights_and_offsets_are_those_of_drop1():
    frame = LOANS.assign(times=np.arange(60) % 3 + 1, exposure=LOANS["noise"] / 9)
    options = {"family": "poisson", "freq_weights": "times", "offset": "exposure"}
    fit = jt.glm("claims ~ x + grade", frame, **options)
    expected = fit.drop1().loc["grade", ["lr", "score", "wald"]].astype(float)
    assert_allclose(fit.trinity("grade").to_frame()["statistic"], expected, rtol=1e-7)
    curve = fit.profile("x", [0.0])
    assert curve.statistic[0] == pytest.approx(fit.drop1().lr["x"])
    with pytest.raises(jt.InputError, match="Did you mean 'x'"):
        fit.trinity({"X": 0})
    with pytest.raises(jt.ModelError, match="Did you mean 'x'"):
        fit.trinity(lambda b: b["X"])


def test_no_overdispersion():
    frame, formula = public("committee_offset"), "BILLS104 ~ SUBS + PRESTIGE"
    frame = frame.assign(BILLS104=frame["BILLS104"] // 20)
    fit, poisson = (jt.glm(formula, frame, family=f) for f in ("negative_binomial", "poisson"))
    tests, mean, y = fit.trinity({"alpha": 0}), poisson.predict(), frame["BILLS104"]
    lr = 2 * (fit.loglik - poisson.loglik)
    assert (tests.lr.statistic, tests.lr.pvalue) == pytest.approx((lr, stats.chi2.sf(lr, 1) / 2))
    dean = np.sum((y - mean) ** 2 - y) ** 2 / (2 * np.sum(mean**2))
    assert tests.score.statistic == pytest.approx(dean)


def test_the_bootstrap_of_grouped_counts_agrees_with_enumeration():
    fit = jt.glm("y ~ arm", {"y": [2, 7], "n": [9, 10], "arm": ["a", "b"]}, trials="n")
    test = fit.trinity("arm", calibration=jt.Bootstrap(9999)).score
    a, b = np.meshgrid(np.arange(10), np.arange(11))
    pooled = (a + b) / 19
    pearson = (a / 9 - b / 10) ** 2 / np.maximum(pooled * (1 - pooled) * (1 / 9 + 1 / 10), 1e-9)
    chances = stats.binom.pmf(a, 9, 9 / 19) * stats.binom.pmf(b, 10, 9 / 19)
    exact = chances[pearson >= pearson[7, 2] - 1e-9].sum()
    assert test.pvalue == pytest.approx(exact, abs=4 * test.pvalue_se)


def test_clusters_leave_the_tests_that_are_not_robust_alone():
    fit = jt.glm("bad ~ x", LOANS)
    clustered = fit.with_errors(clusters=np.arange(60) % 6)
    assert clustered.add1(["z"]).equals(fit.add1(["z"]))
    assert clustered.drop1().lr_pvalue["x"] == fit.drop1().lr_pvalue["x"]


def test_weights_of_evidence_are_not_refitted():
    with pytest.raises(jt.InputError, match="learnt from the response"):
        jt.glm("bad ~ bins(x, [-0.5, 0.5], woe=True)", LOANS).trinity("x")

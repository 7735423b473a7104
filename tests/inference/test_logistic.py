"""Regression through arrays: agreement with statsmodels, units, aliasing and separation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jaxtests as jt
from tests.examples import LOGISTIC, LOGIT, logistic_data, statistics

Y, X = logistic_data()
LAST = {"beta": {4: 0.0}}
both_models = pytest.mark.parametrize("model", [LOGISTIC, LOGIT], ids=["built-in", "own"])


def by_statsmodels(y, x, tested):
    kept = [j for j in range(x.shape[1]) if j not in tested]
    null = sm.Logit(y, x[:, kept]).fit(disp=0, tol=1e-13)
    model, at_null = sm.Logit(y, x), np.zeros(x.shape[1])
    at_null[kept] = null.params
    full, score = model.fit(disp=0, tol=1e-13), model.score(at_null)
    wald = full.wald_test(np.eye(x.shape[1])[tested], scalar=True).statistic
    return 2 * (full.llf - null.llf), score @ np.linalg.solve(-model.hessian(at_null), score), wald


@both_models
@pytest.mark.parametrize("tested", [[4], [0], [1, 2, 4]])
def test_joint_tests_of_correlated_columns(model, tested):
    x = X + 0.8 * X[:, [1]] * [0, 0, 1, 1, 1]
    tests = jt.trinity(model, Y, x, null={"beta": dict.fromkeys(tested, 0.0)})
    assert tests.lr.df == len(tested)
    assert_allclose(statistics(tests), by_statsmodels(Y, x, tested), rtol=1e-7)


@pytest.mark.parametrize(("rows", "columns"), [(5003, 3), (400, 30)])
def test_fit_in_row_blocks_and_with_many_columns(rng, rows, columns):
    x = rng.normal(size=(rows, columns))
    y = rng.logistic(size=rows) < x[:, 0]
    fit, theirs = jt.fit(LOGISTIC, y, x), sm.Logit(y, x).fit(disp=0, tol=1e-13)
    assert_allclose(fit.params["beta"], theirs.params, rtol=1e-8)
    assert_allclose(fit.cov, theirs.cov_params(), rtol=1e-6, atol=1e-12)
    assert_allclose(
        np.transpose(fit.confint(0.9, method="wald")["beta"]), theirs.conf_int(0.1), rtol=1e-6
    )


def test_spector_by_label():
    data = sm.datasets.spector.load_pandas().data.assign(one=1)
    x = data[["one", "TUCE", "PSI", "GPA"]]
    score = jt.score_test(LOGISTIC, data["GRADE"], x, null={"beta": {"GPA": 0}})
    assert_allclose(score.statistic, 6.309971, atol=5e-7)
    with pytest.raises(jt.InputError, match="Did you mean 'GPA'"):
        jt.score_test(LOGISTIC, data["GRADE"], x, null={"beta": {"GPAA": 0}})


@both_models
@pytest.mark.parametrize(
    ("scale", "shift"), [(1e9, 0), (1e-8, 0), (-1, 0), (1, 1e6), (3600, 1.7e9)]
)
def test_units_change_no_test(model, scale, shift):
    x = X * [1, scale, 1, 1, scale] + [0, shift, 0, 0, shift]
    assert_allclose(
        statistics(jt.trinity(model, Y, x, null=LAST)), by_statsmodels(Y, X, [4]), rtol=1e-7
    )


@both_models
@pytest.mark.parametrize(
    "copy",
    [X[:, 1], np.full(200, 7.0), np.zeros(200), 1 - 3 * X[:, 1]],
    ids=["duplicate", "constant", "zero", "sum"],
)
def test_aliased_column_is_named_and_left_out(model, copy):
    x = X.copy()
    x[:, 2] = copy
    reduced = by_statsmodels(Y, np.delete(x, 2, axis=1), [3])
    for null in (LAST, {"beta": {2: 0.0, 4: 0.0}}):
        tests = jt.trinity(model, Y, x, null=null)
        assert tests.lr.df == 1
        assert_allclose(statistics(tests), reduced, rtol=1e-7)
        assert "left out: beta[2]" in str(tests)
    with pytest.raises(jt.FitError, match="nothing to test"):
        jt.trinity(model, Y, x, null={"beta": {2: 0.0}})


def test_fit_with_dummies_that_sum_to_the_intercept():
    group = np.arange(200) % 3
    x = pd.DataFrame(
        {"one": 1.0, "a": group == 0, "b": group == 1, "c": group == 2, "z": X[:, 1] + 1e6}
    )
    fit = jt.fit(LOGISTIC, Y, x)
    theirs = sm.Logit(Y, x.assign(z=X[:, 1]).drop(columns="c").astype(float)).fit(disp=0)
    assert np.isnan([fit.params["beta"][3], fit.se["beta"][3]]).all()
    assert_allclose(fit.params["beta"][[1, 2, 4]], theirs.params[1:], rtol=1e-7)
    assert_allclose(fit.se["beta"][[1, 2, 4]], theirs.bse[1:], rtol=1e-7)
    assert "beta[c]" in str(fit).splitlines()[-1]


def test_complete_separation():
    y, x = [1, 0, 0], np.column_stack([np.ones(3), [1, 0, -1]])
    tests = jt.trinity(LOGISTIC, y, x, null={"beta": {1: 0.0}})
    assert_allclose(statistics(tests), [3.819085, 2.25, np.nan], atol=5e-7)
    assert tests.lr.status == tests.score.status == tests.wald.status == jt.Status.SEPARATED
    assert "approximate" in str(tests)

    y, x = [0, 0, 0, 1, 1, 1], np.column_stack([np.ones(6), np.arange(1, 7)])
    with pytest.raises(jt.SeparationError, match=r"beta\[0\], beta\[1\].*Firth"):
        jt.fit(LOGISTIC, y, x)
    fit = jt.fit(LOGISTIC, y, x, throw=False)
    assert not fit.ok
    assert list(fit.params["beta"]) == [-np.inf, np.inf]
    assert np.isnan(fit.se["beta"]).all()


@both_models
@pytest.mark.parametrize(
    ("level", "infinite"), [(0, "beta[0], beta[1], beta[2]."), (1, ": beta[1].")]
)
def test_a_level_with_no_events(model, level, infinite):
    group = np.arange(200) % 3
    y, x = (
        np.where(group == level, 0, Y),
        np.column_stack([X[:, 0], group == 1, group == 2, X[:, 1:3]]),
    )
    tests, rest = jt.trinity(model, y, x, null=LAST), group != level
    assert str(tests).endswith(infinite)
    assert_allclose(
        statistics(tests), by_statsmodels(y[rest], x[rest][:, [0, 2, 3, 4]], [3]), rtol=1e-6
    )
    assert not jt.trinity(model, y, x, null={"beta": {1: 0.0}}).wald.ok


@both_models
def test_an_outlier_is_not_separation(model):
    x = X.copy()
    x[0, 1] = 1e8 * (2 * Y[0] - 1)
    tests = jt.trinity(model, Y, x, null=LAST)
    assert tests.lr.status == jt.Status.OK
    assert_allclose(statistics(tests), by_statsmodels(Y[1:], X[1:], [4]), rtol=1e-7)


@both_models
def test_null_model_that_separates_is_refused(model):
    with pytest.raises(jt.FitError, match="already separates"):
        jt.trinity(model, X[:, 1] > 0, X, null=LAST)

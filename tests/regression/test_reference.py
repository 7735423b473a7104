"""Against R, and the textbook's worked examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import jaxtests as jt
from tests.regression import r_values
from tests.regression.data import public


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def fitted(case, **more):
    return jt.glm(case["formula"], public(case["data"]), **case["options"], **more)


@each(r_values.FITS)
def test_fits(case):
    tolerance = 1e-6 if case["data"] == "longley" else 1e-8
    fit, (name, estimate), term = fitted(case), case["coefficient"], case["term"]
    assert fit.params[name] == approx(estimate, rel=tolerance)
    assert {kind: fit.with_errors(kind).se[name] for kind in case["se"]} == approx(
        case["se"], rel=tolerance
    )
    assert {figure: getattr(fit, figure) for figure in case["figures"]} == approx(
        case["figures"], rel=tolerance
    )
    assert dict(fit.drop1().loc[term, list(case["tests"])]) == approx(
        case["tests"], rel=tolerance, abs=0
    )
    by_chi_square = fitted(case, chi_square=True).drop1(term).lr_pvalue[term]
    assert by_chi_square == approx(case["chi_square_lr_pvalue"], rel=tolerance, abs=0)
    if "lr_mle_dispersion" in case:
        lr = fitted(case, dispersion="mle").drop1(term).lr[term]
        assert lr == approx(case["lr_mle_dispersion"], rel=tolerance)
    if "se_theta" in case:
        assert fit.alpha_se / fit.alpha**2 == approx(case["se_theta"], rel=tolerance)
        lr = fitted(case, alpha=fit.alpha).drop1(term).lr[term]
        assert lr == approx(case["lr_fixed_alpha"], rel=tolerance)


@each(r_values.PROFILES)
def test_profile_intervals(case):
    found = fitted(case, chi_square=True).confint(names=list(case["ends"]))
    assert_allclose(list(found.values()), list(case["ends"].values()), rtol=1e-8)


@each(r_values.ADDITIONS)
def test_additions(case):
    expected = case["df, score, lr"]
    tests = fitted(case).add1(list(expected), lr=True)
    assert list(tests.index) == list(expected)
    assert_allclose(tests[["df", "score", "lr"]], list(expected.values()), rtol=1e-8)


@each(r_values.SELECTIONS)
def test_selections(case):
    response, candidates = case["formula"]
    formula = f"{response} ~ {' + '.join(candidates)}"
    selection = jt.stepwise(formula, public(case["data"]), **case["options"])
    actions, terms, statistics = zip(*case["steps"], strict=True)
    assert (tuple(selection.steps.action), tuple(selection.steps.term)) == (actions, terms)
    assert_allclose(selection.steps.statistic, statistics, rtol=1e-8)
    assert selection.selected == case["selected"]
    assert selection.stop_reason == ("cycle" if case["data"] == "wine_class1" else "nothing_enters")


@each(r_values.PENALISED)
def test_firth(case):
    fit = fitted(case, firth=True)
    table = fit.to_frame()
    ours = [table.estimate, table.se, list(fit.with_errors("logistf").se.values()), table.lr]
    assert_allclose(
        np.transpose(ours), list(case["estimate, se, logistf se, lr"].values()), rtol=1e-8
    )
    assert fit.penalised_loglik == approx(case["penalised_loglik"], rel=1e-8)
    assert_allclose(fit.drop1().lr, table.lr[1:], rtol=1e-9)


def test_the_score_test_allows_for_the_terms_already_in():
    spector = public("spector")
    fit = jt.glm("GRADE ~ TUCE + PSI", spector)
    mean = fit.predict()
    short_form = (spector.GPA @ (spector.GRADE - mean)) ** 2 / (
        spector.GPA**2 @ (mean * (1 - mean))
    )
    assert short_form == approx(0.128766, abs=5e-7)
    assert fit.add1(["GPA"]).score["GPA"] == approx(6.309971, abs=5e-7)


def test_three_separated_points():
    x, y = np.array([1.0, 0, -1]), np.array([1, 0, 0])
    # Intercept 0 and slope 1 is sometimes shown as the fit. It is only a point.
    point = jt.glm("y ~ 0 + offset(x)", {"x": x, "y": y})
    assert point.loglik == approx(-1.319671, abs=5e-7)
    assert 2 * (point.loglik - jt.glm("y ~ 1", {"y": y}).loglik) == approx(1.179744, abs=5e-7)
    slope = jt.information(jt.models.logistic(), {"beta": [0.0, 1.0]}, y, np.c_[np.ones(3), x])[
        1, 1
    ]
    assert (slope, slope**-0.5) == approx((0.393224, 1.594704), abs=5e-7)
    with pytest.warns(jt.JaxtestsWarning, match="Complete separation by x"):
        tests = jt.glm("y ~ x", {"x": x, "y": y}).drop1().loc["x"]
    assert (tests.lr, tests.lr_pvalue, tests.score) == approx((3.819085, 0.050672, 2.25), abs=5e-7)
    assert np.isnan(tests.wald)

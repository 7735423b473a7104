import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from scipy import optimize, stats

import jaxtests as jt
from tests.regression.data import loans, peer, plain_score

pytestmark = pytest.mark.filterwarnings("ignore::jaxtests.JaxtestsWarning")
LOANS = loans()
SIX = {"x": np.arange(1.0, 7), "y": [0, 0, 0, 1, 1, 1], "z": [1.0, 0, 2, 0, 1, 3]}


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation(link):
    with pytest.warns(jt.JaxtestsWarning, match="Complete separation by x.*firth=True"):
        fit = jt.glm("y ~ x", SIX, link=link)
    assert (fit.ok, fit.status, fit.separated) == (False, jt.Status.SEPARATED, ["x"])
    assert fit.params == {"Intercept": -np.inf, "x": np.inf}
    tests = fit.drop1().loc["x"]
    assert (tests.lr, tests.score) == approx(
        (12 * np.log(2), 6 * np.corrcoef(SIX["x"], SIX["y"])[0, 1] ** 2)
    )
    assert np.isnan([tests.wald, tests.wald_pvalue, fit.pvalues["x"]]).all()
    assert "approximate" in tests.note
    assert_allclose(fit.predict(SIX), SIX["y"], atol=1e-12)


@pytest.mark.parametrize("level", ["a", "c"], ids=["the reference", "another"])
@pytest.mark.parametrize(("response", "family"), [("bad", "binomial"), ("claims", "poisson")])
def test_a_level_without_events_leaves_the_rest_as_without_its_rows(level, response, family):
    frame = LOANS.assign(y=LOANS[response] * (LOANS.grade != level))
    fit = jt.glm("y ~ x + grade", frame, family=family)
    rest = peer(
        "y ~ x + grade", frame[frame.grade != level], getattr(sm.families, family.title())()
    )
    assert fit.separated == ["grade"]
    assert (fit.params["x"], fit.se["x"], fit.loglik) == approx(
        (rest.params["x"], rest.bse["x"], rest.llf)
    )
    assert fit.params["grade[T.c]"] == (np.inf if level == "a" else -np.inf)
    assert list(np.isnan(fit.drop1().wald)) == [False, True]
    bands = fit.predict(frame, interval="confidence")
    assert_allclose(bands.prediction[frame.grade != level], rest.predict(), rtol=1e-7)
    assert list(np.isnan(bands.se)) == list(frame.grade == level)


def test_when_the_smaller_model_separates_completely_nothing_is_left_to_test():
    fit, larger = jt.glm("y ~ x", SIX), jt.glm("y ~ x + z", SIX)
    for call in (
        lambda: fit.add1("z"),
        lambda: jt.anova(fit, larger),
        lambda: jt.score_scan(fit, SIX["z"]),
    ):
        with pytest.raises(jt.SeparationError, match="nothing left to test"):
            call()
    assert np.isnan([*larger.drop1().loc["z", ["lr", "score", "wald"]], larger.params["z"]]).all()


def test_no_events():
    data = {"y": np.zeros(20), "x": np.arange(20)}
    assert jt.glm("y ~ 1", data).params == {"Intercept": -np.inf}
    assert jt.glm("y ~ 1", data, firth=True).predict()[0] == approx(0.5 / 21)
    with pytest.raises(jt.SeparationError, match="y has no events"):
        jt.glm("y ~ x", data)


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(5, 25), st.integers(1, 4), st.booleans())
def test_infinite_coefficients_are_those_that_a_linear_program_finds(seed, count, width, discrete):
    rng = np.random.default_rng(seed)
    x = np.c_[
        np.ones(count),
        rng.integers(0, 3, (count, width)) if discrete else rng.normal(size=(count, width)),
    ]
    y = np.r_[0, 1, rng.logistic(size=count - 2) < 2 * x[2:, 1] - 1]
    fit = jt.glm(y, x)
    kept = np.array([name not in fit.aliased for name in fit.names])
    assert kept.sum() == np.linalg.matrix_rank(x)
    cone = -(2 * y - 1)[:, None] * x[:, kept]
    for unit, estimate in zip(
        np.eye(kept.sum()), np.array(list(fit.params.values()))[kept], strict=True
    ):
        reach = [
            -optimize.linprog(-s * unit, cone, np.zeros(count), bounds=(-1, 1)).fun for s in (-1, 1)
        ]
        signs = [sign for sign, far in zip((-1, 1), reach, strict=True) if far > 1e-7]
        assert signs == (
            [] if np.isfinite(estimate) else [-1, 1] if np.isnan(estimate) else [np.sign(estimate)]
        )


def test_separation_in_many_rows(rng):
    x = np.c_[rng.normal(size=(60_000, 25)), np.arange(60_000) % 5000 == 0]
    y = (rng.logistic(size=60_000) < x[:, 0]) & (x[:, -1] == 0)
    assert jt.glm(y, x).separated == ["x25"]
    complete = jt.glm(x[:, 0] + x[:, 1] > 0.3, x[:, :3])
    assert (complete.loglik, complete.params["x0"]) == (0, np.inf)


def test_the_score_test_at_a_partly_separated_fit_is_its_limit():
    frame = LOANS.assign(y=LOANS.bad * (LOANS.grade != "c"))
    rest = frame[frame.grade != "c"]
    expected = plain_score(rest.y, np.c_[np.ones(len(rest)), rest.grade == "b"], rest.x)
    assert jt.glm("y ~ grade", frame).add1("x").score["x"] == approx(expected)


def table(events):
    return {"k": [25, events], "n": [100, 100], "arm": [0, 1]}


def table_wald(beta):
    return float(beta[1] ** 2 / (1 / (100 * stats.logistic.pdf(beta.cumsum()))).sum())


def test_hauck_donner_is_flagged_with_the_lr_test():
    fits = {events: jt.glm("k ~ arm", table(events), trials="n") for events in range(60, 100)}
    for fit in fits.values():
        beta = np.array(list(fit.params.values()))
        # The intercept follows the slope as their covariance says.
        further = beta + 1e-6 * fit.cov[1] / fit.cov[1, 1]
        assert fit.hauck_donner == ["arm"] * (table_wald(further) < table_wald(beta))
    row, tests = fits[99].to_frame().iloc[1], fits[99].drop1().loc["arm"]
    g_test = stats.chi2_contingency([[25, 75], [99, 1]], False, "log-likelihood")
    assert (row.note, row.lr, tests.note) == (
        "Hauck-Donner",
        approx(g_test.statistic),
        "Hauck-Donner: use lr",
    )
    assert "lr_pvalue" in repr(fits[99])
    assert "lr_pvalue" not in repr(fits[60])


def test_firth_adds_a_half_to_each_cell_of_a_table():
    fit = jt.glm("k ~ arm", table(100), trials="n", firth=True)
    assert fit.params["arm"] == approx(np.log(100.5 / 0.5 / (25.5 / 75.5)))
    counts = jt.glm("k ~ arm", {"k": [4, 0], "arm": [0, 1]}, family="poisson", firth=True)
    assert_allclose(counts.predict(), [4.5, 0.5])


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_firth_maximises_the_penalised_likelihood_of_many_rows(link):
    frame = loans(3000).eval("y = bad * (grade != 'c')")
    x, law = (
        np.asarray(jt.design("~ x + grade", frame)),
        stats.logistic if link == "logit" else stats.norm,
    )

    def penalised(beta):
        eta = x @ beta
        weights = law.pdf(eta) ** 2 / (law.cdf(eta) * law.sf(eta))
        return (
            law.logcdf((2 * frame.y - 1) * eta).sum() + np.linalg.slogdet(x.T * weights @ x)[1] / 2
        )

    fit = jt.glm("y ~ x + grade", frame, link=link, firth=True)
    beta, steps = np.array(list(fit.params.values())), 1e-4 * np.diag(list(fit.se.values()))
    assert fit.penalised_loglik == approx(penalised(beta), rel=1e-12)
    assert max(abs(penalised(beta + step) - penalised(beta - step)) for step in steps) < 1e-10
    shifted = jt.glm("y ~ x + grade", frame.eval("x = x + 1e6"), link=link, firth=True)
    assert shifted.penalised_loglik == approx(fit.penalised_loglik, rel=1e-9)
    assert_allclose(shifted.drop1().lr, fit.drop1().lr, rtol=1e-7)


@pytest.mark.parametrize("count", [2000, 30_000])
def test_firth_is_finite_on_many_completely_separated_rows(count):
    frame = loans(count, seed=1).eval("y = x > 2")
    fit = jt.glm("y ~ x + grade", frame, firth=True)
    x, mean = np.asarray(jt.design("~ x + grade", frame)), fit.predict()
    leverage = mean * (1 - mean) * ((x @ fit.cov) * x).sum(1)
    score = x.T @ (frame.y - mean + leverage * (0.5 - mean))
    assert score @ fit.cov @ score < 1e-10
    assert fit.pvalues["x"] < 1e-50

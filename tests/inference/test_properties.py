"""Properties that hold whatever the data: seeded, and on shared compiled code."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from jaxtests.base import engine
from tests.examples import LOGISTIC, WEIBULL, logistic_data, statistics, weibull_logpdf

seeds = st.integers(0, 2**32)
SHAPE_ONE = {"shape": 1.0}
LAST = {"beta": {4: 0.0}}


def _in_other_terms(params, y):
    shape = jnp.exp(params["log_shape"])
    return weibull_logpdf({"shape": shape, "scale": params["hazard"] ** (-1 / shape)}, y)


REPARAMETRISED = jt.Model(_in_other_terms, {"hazard": jt.nonnegative(1.0), "log_shape": jt.real()})


@given(seeds, st.floats(0.4, 4), st.floats(0.5, 2), st.integers(5, 200))
def test_lr_and_score_are_unchanged_by_reparametrisation(seed, truth, null, n):
    y = 3 * np.random.default_rng(seed).weibull(truth, n)
    one = jt.trinity(WEIBULL, y, null={"shape": null})
    other = jt.trinity(REPARAMETRISED, y, null={"log_shape": np.log(null)})
    exact = jt.trinity(jt.models.weibull(), y, null={"shape": null})
    assert_allclose(
        [other.lr.statistic, exact.lr.statistic], one.lr.statistic, rtol=1e-9, atol=1e-11
    )
    assert_allclose(
        [one.score.statistic, other.score.statistic], exact.score.statistic, rtol=1e-6, atol=1e-11
    )


@given(seeds, st.integers(1, 12), st.integers(26, 32), st.floats(-8, 8))
def test_batched_equals_looped(seed, sets, n, decades):
    ys = 10.0**decades * np.random.default_rng(seed).weibull(1.5, (sets, n))
    batched = statistics(jt.trinity(WEIBULL, ys, null=SHAPE_ONE, batched=True))
    looped = np.array([statistics(jt.trinity(WEIBULL, y, null=SHAPE_ONE)) for y in ys])
    assert_allclose(batched[:, ::2], looped[:, ::2], rtol=1e-8, atol=1e-11)
    assert_allclose(batched[:, 1], looped[:, 1], rtol=1e-6, atol=1e-11)


def test_one_bad_data_set_does_not_spoil_the_batch():
    ys, xs = logistic_data(sets=(300,), rows=20)
    ys[3, 5], xs[4, 0, 2], ys[5, 1], xs[6, :, 2] = np.nan, np.inf, 2, xs[6, :, 1]
    tests = jt.trinity(LOGISTIC, ys, xs, null=LAST, batched=True)
    looped = [
        jt.trinity(LOGISTIC, y, x, null=LAST, throw=False) for y, x in zip(ys, xs, strict=True)
    ]
    assert list(tests.lr.status) == [one.lr.status for one in looped]
    assert_allclose(statistics(tests), [statistics(one) for one in looped], rtol=1e-8, atol=1e-9)
    assert (tests.lr.status[3:6] == jt.Status.INVALID_DATA).all()
    assert np.isnan(tests.lr.pvalue[3:6]).all()
    assert {jt.Status.OK, jt.Status.SEPARATED} < set(tests.lr.status)
    assert tests.to_frame().shape == (900, 8)
    assert "3 invalid_data" in str(tests)


def test_shared_design_and_batched_fit():
    ys, xs = logistic_data(sets=(4,))
    fits = jt.fit(LOGISTIC, ys, xs[0], batched=True)
    assert_allclose(
        fits.params["beta"], [jt.fit(LOGISTIC, y, xs[0]).params["beta"] for y in ys], rtol=1e-10
    )
    assert fits.se["beta"].shape == (4, 5)
    assert list(fits.to_frame().columns) == ["dataset", "parameter", "estimate", "se", "status"]


def test_results_do_not_depend_on_tiling(monkeypatch):
    def study():
        result = jt.power(
            jt.models.exponential(),
            truth={"rate": 1.2},
            null={"rate": 1.0},
            n=20,
            reps=5003,
            alpha=[0.01, 0.05, 0.5],
        )
        return result.to_frame()

    usual = study()
    monkeypatch.setattr(engine, "choose_tiling", lambda *_: engine.Tiling(7, 1, 3))
    assert study().equals(usual)


@pytest.mark.parametrize(
    ("model", "truth", "null"),
    [
        (WEIBULL, {"shape": 1.5, "scale": 2.0}, {"shape": 1.5}),
        (jt.models.normal(), {"mean": 1.0, "sd": 2.0}, {"mean": 1.0, "sd": 2.0}),
    ],
    ids=["own, 1 df", "built-in, 2 df"],
)
@pytest.mark.slow
def test_null_pvalues_are_uniform_at_large_n(model, truth, null):
    levels = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95])
    study = jt.power(model, truth=truth, null=null, n=2000, reps=4000, alpha=levels)
    for test in (study.lr, study.score, study.wald):
        assert test.failed == 0
        assert (abs(test.rate - levels) < 4 * np.sqrt(levels * (1 - levels) / 4000)).all()


def test_null_pvalues_of_a_batch_are_uniform(rng):
    tests = jt.trinity(
        jt.models.poisson(), rng.poisson(400.0, (2000, 500)), null={"rate": 400.0}, batched=True
    )
    for test in (tests.lr, tests.score, tests.wald):
        assert stats.kstest(test.pvalue, "uniform").pvalue > 1e-3

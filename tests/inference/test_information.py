import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.scipy import stats as jstats
from numpy.testing import assert_allclose
from scipy import integrate, special

import jaxtests as jt
from tests.examples import (
    CAUCHY,
    CENSORED,
    GAMMA,
    LIFETIMES,
    NORMAL,
    SHAPE_AND_SCALE,
    censored_logpdf,
    weibull_sample,
)


def test_observed_and_outer_product_by_hand():
    at, y = {"shape": 2.0, "rate": 3.0}, LIFETIMES
    hessian = 50 * np.array([[special.polygamma(1, 2), -1 / 3], [-1 / 3, 2 / 9]])
    scores = np.stack([np.log(3 * y) - special.digamma(2), 2 / 3 - y])
    assert_allclose(jt.information(GAMMA, at, y), hessian, rtol=1e-12)
    assert_allclose(
        jt.information(GAMMA, at, y, kind="outer-product"), scores @ scores.T, rtol=1e-12
    )


@given(st.floats(-1, 3), st.floats(-8, 8), st.floats(-3, 3))
def test_quadrature_finds_the_density_wherever_the_data_are(log_shape, log_rate, log_miss):
    shape, rate = 10.0**log_shape, 10.0**log_rate
    y = LIFETIMES * 10.0**log_miss / rate
    exact = 50 * np.array([[special.polygamma(1, shape), -1 / rate], [-1 / rate, shape / rate**2]])
    assert_allclose(
        jt.information(GAMMA, {"shape": shape, "rate": rate}, y, kind="expected"), exact, rtol=1e-5
    )


@pytest.mark.parametrize("loc", [0.5, 2.0, 5.0, 7.0])
def test_positive_data_from_a_density_on_the_whole_line(loc):
    expected = jt.information(NORMAL, {"loc": loc, "scale": 1.0}, LIFETIMES, kind="expected")
    assert_allclose(expected, np.diag([50.0, 100.0]), rtol=1e-7, atol=1e-5)


def test_quadrature_reaches_cauchy_tails():
    expected = jt.information(CAUCHY, {"loc": -300.0, "scale": 0.01}, LIFETIMES, kind="expected")
    assert_allclose(expected, np.eye(2) * 25e4, rtol=1e-6, atol=0.1)


@pytest.mark.parametrize("level", [0.0, 4.0, 12.0])
def test_poisson_regression_at_any_size_of_count(rng, level):
    x = np.column_stack([np.ones(30), rng.normal(size=30)])
    mean = np.exp(x @ [level, 0.3])
    model = jt.Model(
        lambda p, y, x: jstats.poisson.logpmf(y, jnp.exp(x @ p["beta"])),
        {"beta": jt.real([0.0, 0.0])},
    )
    y = rng.poisson(mean)
    if level > 10:
        # SciPy's and JAX's logpmf are -inf between whole numbers, so these need the plain formula.
        model = jt.Model(
            lambda p, y, x: y * (x @ p["beta"]) - jnp.exp(x @ p["beta"]) - jax.lax.lgamma(y + 1),
            model.params,
        )
    assert_allclose(
        jt.information(model, {"beta": [level, 0.3]}, y, x, kind="expected"),
        (x.T * mean) @ x,
        rtol=1e-6,
    )


def test_summation_finds_that_zero_is_truncated():
    model = jt.Model(
        lambda p, y: jstats.poisson.logpmf(y, p["rate"]) - jnp.log(-jnp.expm1(-p["rate"])),
        {"rate": jt.positive()},
    )
    mean = 1.5 / -np.expm1(-1.5)
    expected = jt.information(model, {"rate": 1.5}, [1, 3, 2], kind="expected")
    assert_allclose(expected, [[3 * mean * (2.5 - mean) / 1.5**2]], rtol=1e-7)


def test_declared_support_and_exact_hook():
    def pareto(params, y):
        return jnp.log(params["index"]) - (params["index"] + 1) * jnp.log(y / 5) - jnp.log(5)

    for hook, kind in [
        ({"support": jt.Support(5)}, "quadrature"),
        ({"information": lambda p: jnp.eye(1) / p["index"] ** 2}, "exact"),
    ]:
        score = jt.score_test(
            jt.Model(pareto, {"index": jt.positive()}, **hook), 5 + LIFETIMES, null={"index": 2.0}
        )
        assert score.information == f"expected ({kind})"
        assert_allclose(
            score.statistic, (25 - np.log1p(LIFETIMES / 5).sum()) ** 2 / 12.5, rtol=1e-6
        )


def censored_sample(key, params, settings):
    time = weibull_sample(key, params)
    return {"time": jnp.minimum(time, settings["end"]), "event": time < settings["end"]}


CENSORED_Y = {"time": np.minimum(LIFETIMES, 2), "event": LIFETIMES < 2}


def test_draws_for_censored_data():
    model = jt.Model(censored_logpdf, SHAPE_AND_SCALE, sample=censored_sample)
    at = {"shape": 1.0, "scale": 1.0}
    expected = jt.information(model, at, CENSORED_Y, kind="expected", settings={"end": 2.0})
    # The expected outer product of the log-hazard's gradient, over the events.
    exact = integrate.quad_vec(lambda t: np.outer(*[[1 + np.log(t), -1]] * 2) * np.exp(-t), 0, 2)[0]
    # The largest entry's draws have a standard deviation near 0.8; there are 32,768 of them.
    assert_allclose(expected / 50, exact, atol=4 * 0.8 / np.sqrt(32_768))
    assert jt.score_test(model, CENSORED_Y, null={"shape": 1.0}).information == "observed"


def test_a_sampler_that_disagrees_with_logpdf_is_not_used():
    def wrong(key, params):
        return censored_sample(key, {**params, "scale": 1 / params["scale"]}, {"end": 2.0})

    model = jt.Model(censored_logpdf, SHAPE_AND_SCALE, sample=wrong)
    assert jt.score_test(model, CENSORED_Y, null={"shape": 1.0}).information == "observed"


def test_expected_information_that_cannot_be_had_is_refused():
    with pytest.raises(jt.InputError, match="sample function"):
        jt.information(CENSORED, {"shape": 1.0, "scale": 1.0}, CENSORED_Y, kind="expected")
    unnormalised = jt.Model(lambda p, y: -((y - p["mean"]) ** 2), {"mean": jt.real()})
    with pytest.raises(jt.FitError, match="normalising constants"):
        jt.information(unnormalised, {"mean": 0.0}, LIFETIMES, kind="expected")


def test_indefinite_observed_information_gives_no_score_statistic():
    with pytest.raises(jt.FitError, match="not positive definite"):
        jt.score_test(CAUCHY, LIFETIMES, null={"loc": 50.0, "scale": 1.0}, information="observed")
    assert 0 < jt.score_test(CAUCHY, LIFETIMES, null={"loc": 50.0, "scale": 1.0}).statistic < 2 * 50

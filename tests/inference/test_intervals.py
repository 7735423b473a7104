import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from tests import examples

CUT = stats.chi2.isf(0.05, 1)
SMALL = [0.8, 2.3, 1.1, 4.7, 3.2, 0.4, 1.9, 2.8, 6.1, 1.5, 2.2, 3.9]


@given(st.integers(0, 99), st.floats(0.5, 0.999), st.integers(-8, 8))
def test_a_normal_mean_in_closed_form(seed, level, power):
    y = np.random.default_rng(seed).normal(3, 2, 9) * 10.0**power
    reach = y.std() * np.sqrt(np.expm1(stats.chi2.ppf(level, 1) / 9))
    found = jt.fit(jt.models.normal(), y).confint(level, names="mean")["mean"]
    assert_allclose(found, y.mean() + np.array([-reach, reach]), rtol=0, atol=1e-7 * reach)


def test_edges_batches_and_one_side():
    ys = np.array([np.zeros(20), np.ones(20), np.arange(20) < 5, np.full(20, np.nan)])
    low, high = jt.fit(jt.models.bernoulli(), ys, batched=True).confint()["p"]
    assert_allclose([low[:2], high[:2]], [[0, np.exp(-CUT / 40)], [1 - np.exp(-CUT / 40), 1]])
    fall = stats.binom.logpmf(5, 20, 0.25) - stats.binom.logpmf(5, 20, [low[2], high[2]])
    assert_allclose(2 * fall, CUT)
    assert np.isnan([low[3], high[3]]).all()
    fit = jt.fit(jt.models.bernoulli(), ys[2])
    assert fit.confint(0.975, alternative="less")["p"] == pytest.approx((0, high[2]))


def test_an_infinite_estimate_has_a_one_sided_interval():
    y, x = np.array([0, 0, 0, 1, 1, 1.0]), np.c_[np.ones(6), np.arange(1, 7)]
    low, high = jt.fit(examples.LOGISTIC, y, x, throw=False).confint()["beta"]
    assert (low[0], high[1]) == (-np.inf, np.inf)
    test = jt.lr_test(examples.LOGISTIC, y, x, null={"beta": {1: low[1]}})
    assert test.statistic == pytest.approx(CUT)
    with pytest.warns(jt.JaxtestsWarning):
        glm = jt.glm(y, x)
    assert_allclose(np.transpose(list(glm.confint().values())), [low, high], rtol=1e-6)


def test_an_interval_that_never_closes():
    model = jt.Model(lambda p, y: -0.5 * (y - jnp.tanh(p["a"])) ** 2, {"a": jt.real()})
    with pytest.warns(jt.JaxtestsWarning, match="never closes.*Lower the level"):
        found = jt.fit(model, np.full(16, 0.7)).confint()["a"]
    assert found == pytest.approx((np.arctanh(0.7 - CUT**0.5 / 4), np.inf))


def test_functions_and_curves():
    fit = jt.fit(jt.models.gamma(), SMALL)
    assert_allclose(
        list(fit.interval(lambda p: 1 / p["rate"])), 1 / np.array(fit.confint()["rate"][::-1])
    )
    mean = fit.interval(lambda p: p["shape"] / p["rate"], method="wald")
    assert (mean.estimate, mean.se) == pytest.approx((2.575, 2.575 / np.sqrt(12 * fit.theta[0])))
    curve = fit.profile("shape")
    test = jt.lr_test(jt.models.gamma(), SMALL, null={"shape": curve.values[7]})
    assert curve.statistic[7] == pytest.approx(test.statistic)
    assert_allclose(curve.plot().lines[0].get_ydata(), curve.statistic)


def test_a_fit_without_its_data():
    y = np.array(SMALL)
    fit = jt.fit(jt.models.gamma(), y)
    for other in (pickle.loads(pickle.dumps(fit)), jax.jit(lambda fit: fit)(fit)):
        with pytest.raises(jt.InputError, match="method='wald'"):
            other.confint()
    y[0] = 5
    with pytest.raises(jt.InputError, match="changed since"):
        fit.confint()

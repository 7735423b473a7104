"""Public calls inside the user's own jit, vmap and grad."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats as jstats
from numpy.testing import assert_allclose

import jaxtests as jt
from tests.examples import LIFETIMES, LOGISTIC, WEIBULL, logistic_data, statistics


def test_trinity_under_jit_and_vmap():
    ys, shapes = (
        np.stack([LIFETIMES, LIFETIMES**2 * 1e6, LIFETIMES, -LIFETIMES]),
        np.array([1, 0.5, 0, 1]),
    )

    @jax.jit
    @jax.vmap
    def run(y, shape):
        tests = jt.trinity(WEIBULL, y, null={"shape": shape})
        return tests, tests.lr.log_pvalue

    tests, log_pvalues = run(ys, shapes)
    for i in range(2):
        plain = jt.trinity(WEIBULL, ys[i], null={"shape": shapes[i]})
        assert_allclose(statistics(tests)[i], statistics(plain), rtol=1e-7)
        assert_allclose(log_pvalues[i], plain.lr.log_pvalue, rtol=1e-9)
    assert list(tests.lr.status[2:]) == [jt.Status.INVALID_NULL, jt.Status.NOT_FINITE]
    assert np.isnan(statistics(tests)[2:]).all()


def test_model_as_an_argument_and_a_batch_under_jit():
    ys, xs = logistic_data(sets=(3,), rows=60)
    fits = jax.jit(lambda model, y: jt.fit(model, y, xs, batched=True))(LOGISTIC, ys)
    assert_allclose(
        fits.theta, [jt.fit(LOGISTIC, y, x).theta for y, x in zip(ys, xs, strict=True)], rtol=1e-9
    )


def test_grad_of_a_fit_has_the_closed_form():
    def figures(y):
        fit = jt.fit(jt.models.exponential(), y)
        return jnp.stack([fit.params["rate"], fit.se["rate"], fit.loglik])

    def closed_form(y):
        return jnp.stack([1 / y.mean(), 1 / y.mean() / np.sqrt(50), -50 * jnp.log(y.mean()) - 50])

    assert_allclose(jax.jacrev(figures)(LIFETIMES), jax.jacrev(closed_form)(LIFETIMES), rtol=1e-9)


def test_grad_of_the_tests_through_a_closed_over_value():
    def figures(sd):
        model = jt.Model(lambda p, y: jstats.norm.logpdf(y, p["mean"], sd), {"mean": jt.real()})
        tests = jt.trinity(model, LIFETIMES, null={"mean": 1.5})
        return tests.lr.statistic + 10 * tests.score.statistic + 100 * tests.wald.statistic

    # Each statistic is n (mean - 1.5)^2 / sd^2.
    expected = -2 * 111 * 50 * (LIFETIMES.mean() - 1.5) ** 2 / 1.3**3
    assert_allclose(jax.jit(jax.grad(figures))(1.3), expected, rtol=1e-6)


def test_information_under_jit():
    def expected(rate):
        return jt.information(jt.models.poisson(), {"rate": rate}, np.ones(8), kind="expected")

    assert_allclose(jax.jit(expected)(2.0), [[4.0]])


def test_power_refuses_a_trace():
    with pytest.raises(jt.InputError, match="power cannot run inside"):
        jax.jit(lambda p: jt.power(jt.models.bernoulli(), truth={"p": p}, null={"p": 0.5}, n=5))(
            0.5
        )

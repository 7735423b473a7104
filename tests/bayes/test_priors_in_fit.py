import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import jaxtests as jt
from jaxtests import bayes

LOGISTIC = jt.models.logistic()


def linear(width):
    params = {"b0": jt.real(), "b": jt.real(np.zeros(width))}
    return jt.Model(lambda p, y, x: -((y - p["b0"] - x @ p["b"]) ** 2) / 2, params)


def regression(rng, rows, width):
    x = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))
    return 3 + x[:, :3] @ [2, -1, 0.5] + rng.normal(size=rows), x


def test_a_normal_prior_is_the_ridge(rng):
    y, x = regression(rng, 50, 8)
    fit, peer = jt.fit(linear(8), y, x, prior={"b": bayes.Normal(0, 0.5)}), Ridge(4).fit(x, y)
    np.testing.assert_allclose(fit.theta, [peer.intercept_, *peer.coef_], atol=1e-9)
    design = np.c_[np.ones(50), x]
    np.testing.assert_allclose(fit.cov, np.linalg.inv(design.T @ design + np.diag([0] + [4] * 8)))
    assert fit.loglik == pytest.approx(-np.square(y - peer.predict(x)).sum() / 2)
    assert fit.log_prior == pytest.approx(stats.norm.logpdf(peer.coef_, 0, 0.5).sum())


@pytest.mark.parametrize(("rows", "width"), [(50, 8), (15, 40)])
def test_a_laplace_prior_is_the_lasso_with_exact_zeros(rng, rows, width, compiles):
    y, x = regression(rng, rows, width)
    for number, alpha in enumerate([0.003, 0.05, 0.3, 1.0, 50.0]):
        compiles.clear()
        fit = jt.fit(linear(width), y, x, prior={"b": bayes.Laplace(0, 1 / (rows * alpha))})
        peer = Lasso(alpha, tol=1e-14, max_iter=10**6).fit(x, y)
        np.testing.assert_allclose(fit.theta, [peer.intercept_, *peer.coef_], atol=1e-8)
        assert ((fit.params["b"] == 0) == (peer.coef_ == 0)).all()
        assert (np.isnan(fit.se["b"]) == (peer.coef_ == 0)).all()
        assert fit.status == jt.Status.OK
        assert not (number and compiles)


def test_separated_logistic_data_with_a_free_intercept(rng):
    x = np.c_[np.ones(30), rng.normal(size=(30, 2))]
    y = x[:, 1] > 0.3
    prior = {"beta": {0: bayes.Flat(), ...: bayes.Normal(0, 2)}}
    fit, far = (jt.fit(LOGISTIC, y, x + np.array([0, gap, 0]), prior=prior) for gap in (0, 1e6))
    np.testing.assert_allclose(far.cov[1:, 1:], fit.cov[1:, 1:], rtol=1e-6)
    assert fit.confint()["beta"][1][2] == pytest.approx(fit.theta[2] + 1.959964 * fit.se["beta"][2])
    with pytest.raises(jt.SeparationError, match="proper prior"):
        jt.fit(LOGISTIC, y, x, prior={"beta": {2: bayes.Normal(), 0: bayes.Flat()}})
    with pytest.raises(jt.InputError, match="without a prior"):
        fit.confint(method="profile")
    peer = LogisticRegression(C=4, solver="newton-cholesky", tol=1e-12).fit(x[:, 1:], y)
    np.testing.assert_allclose(fit.theta, np.r_[peer.intercept_, peer.coef_[0]], atol=1e-8)


def test_jeffreys_prior_is_firths_penalty():
    x, y = np.c_[np.ones(6), np.arange(1.0, 7)], np.array([0, 0, 0, 1, 1, 1.0])

    def loss(beta):
        p = 1 / (1 + np.exp(-x @ beta))
        penalty = np.linalg.slogdet(x.T * p * (1 - p) @ x)[1] / 2
        return -stats.bernoulli.logpmf(y, p).sum() - penalty

    plain = optimize.minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-12)
    # One data set goes to Firth's own solver, and a batch to the kernel for any model.
    alone = jt.fit(LOGISTIC, y, x, prior="jeffreys")
    batch = jt.fit(LOGISTIC, y[None], x, prior="jeffreys", batched=True)
    for fit in alone, batch:
        np.testing.assert_allclose(fit.theta.ravel(), plain.x, atol=1e-5)
        np.testing.assert_allclose(fit.loglik + fit.log_prior, -plain.fun)
    np.testing.assert_allclose(alone.cov, batch.cov[0], rtol=1e-6)


def test_jeffreys_prior_by_quadrature(rng):
    def logpdf(p, y):
        return jnp.log(2 * y / p["scale"] ** 2) - jnp.exp(2 * jnp.log(y / p["scale"]))

    y = 3 * rng.weibull(2, 8)
    fit = jt.fit(jt.Model(logpdf, {"scale": jt.positive()}), y, prior="jeffreys")
    assert fit.params["scale"] == pytest.approx(np.sqrt(2 * (y @ y) / 17))


def test_modes_in_closed_form():
    counts = jt.fit(jt.models.categorical(3), [0, 0, 0, 1, 2, 2], prior="jeffreys")
    np.testing.assert_allclose(counts.theta, np.array([2.5, 0.5, 1.5]) / 4.5)
    coins = np.array([[0, 0, 0, 0], [1, 0, 1, 1], [1, 2, 0, 0]])
    fit = jt.fit(jt.models.bernoulli(), coins, prior={"p": bayes.Beta(2, 3)}, batched=True)
    np.testing.assert_allclose(fit.params["p"], [1 / 7, 4 / 7, np.nan])
    assert fit.status[2] == jt.Status.INVALID_DATA
    edge = jt.fit(jt.models.normal(sd=1.0), [4.0, 5.0], prior={"mean": bayes.Uniform(0, 2)})
    assert (edge.params["mean"], edge.status) == (2, jt.Status.EDGE)


def test_a_lasso_estimate_can_be_differentiated():
    def estimate(y, scale):
        prior = {"mean": bayes.Laplace(0.0, scale)}
        return jt.fit(jt.models.normal(sd=1.0), y, prior=prior).params["mean"]

    both = jax.jit(jax.value_and_grad(estimate, (0, 1)))
    value, (by_y, by_scale) = both(jnp.array([1.0, 3.0]), 0.5)
    np.testing.assert_allclose([value, *by_y, by_scale], [1, 0.5, 0.5, 2])
    value, (by_y, by_scale) = both(jnp.array([1.0, 3.0]), 0.1)
    assert not np.any([value, *by_y, by_scale])


@pytest.mark.parametrize(
    ("prior", "words"),
    [
        ({"men": bayes.Normal()}, "Did you mean 'mean'"),
        (bayes.Normal(), "dict by parameter name"),
        ("jefreys", "jeffreys"),
        ({"mean": stats.norm()}, "one of jt.bayes"),
        ({"mean": bayes.Normal([0, 1], 1)}, "shape"),
        ({"sd": bayes.Dirichlet([1, 1])}, "simplex"),
        ({"sd": bayes.Flat(), ("mean", "sd"): lambda mean, sd: -sd}, "two priors"),
    ],
)
def test_bad_priors(prior, words):
    with pytest.raises(jt.InputError, match=words):
        jt.fit(jt.models.normal(), [1.0, 2.0], prior=prior)

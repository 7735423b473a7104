import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

import jaxtests as jt
from jaxtests import bayes

Y = np.array([0.3, 1.9, -0.4, 2.2, 1.1, 0.8])
KNOWN_SD = jt.models.normal(sd=1.0)
STANDARD = {"mean": bayes.Normal()}


def assert_within_error(found, se, exact):
    assert 0 < se < 0.01
    assert abs(found - exact) < 4 * se


@pytest.mark.parametrize(
    ("model", "key", "prior", "y", "options"),
    [
        (jt.models.binomial(10), "p", bayes.Beta(2, 3), [7, 9, 4], {"trials": 10}),
        (jt.models.binomial(10), "p", bayes.Beta(0.5, 0.5), [0, 0], {"trials": 10}),
        (jt.models.categorical(3), "p", bayes.Dirichlet([1, 0.5, 2]), [0, 2, 2, 0, 2], {}),
        (jt.models.poisson(), "rate", bayes.Gamma(2, 0.5), [3, 0, 5], {}),
        (KNOWN_SD, "mean", bayes.Normal(-1, 3), Y, {"sd": 1.0}),
        (jt.models.normal(), ("mean", "sd"), bayes.NormalInverseGamma(0, 0.5, 2, 3), Y, {}),
        (jt.models.normal(), ("mean", "sd"), bayes.NormalInverseGamma(0, 1, 1, 1e16), 1e8 * Y, {}),
    ],
)
def test_every_conjugate_closed_form(model, key, prior, y, options):
    found = bayes.marginal_likelihood(model, y, prior={key: prior})
    assert_within_error(found.log_marginal, found.se, prior.update(y, **options).log_marginal)


def test_the_stated_error_is_the_real_one(compiles):
    prior, model = bayes.Gamma(2, 0.5), jt.models.poisson()
    bayes.marginal_likelihood(model, [1], prior={"rate": prior})
    compiles.clear()
    runs = [
        bayes.marginal_likelihood(model, [0, 1], prior={"rate": prior}, draws=1000, seed=seed)
        for seed in range(50)
    ]
    z = [(run.log_marginal - prior.update([0, 1]).log_marginal) / run.se for run in runs]
    assert stats.chi2.ppf(1e-4, 50) < np.square(z).sum() < stats.chi2.isf(1e-4, 50)
    assert not compiles


def test_laplaces_approximation_is_exact_for_a_normal_posterior():
    found = bayes.bayes_factor(KNOWN_SD, Y, null={"mean": 0}, prior=STANDARD)
    exact = bayes.normal_factor(Y.mean(), 6**-0.5, scale=1)
    assert_within_error(found.log_bf10, found.se, exact.log_bf10)
    assert_within_error(found.widened(4), found.se, exact.widened(4))
    laplace = bayes.marginal_likelihood(KNOWN_SD, Y, prior=STANDARD).log_laplace
    assert laplace == pytest.approx(bayes.Normal().update(Y, sd=1).log_marginal)


def test_jzs_as_a_model_with_an_improper_nuisance_prior():
    def logpdf(p, y):
        return -((y / p["sd"] - p["effect"]) ** 2) / 2 - jnp.log(p["sd"])

    model = jt.Model(logpdf, {"effect": jt.real(), "sd": jt.positive()})
    prior = {"effect": bayes.Cauchy(0, 2**-0.5), "sd": lambda sd: -jnp.log(sd)}
    found = bayes.bayes_factor(model, Y, null={"effect": 0}, prior=prior)
    assert_within_error(found.log_bf10, found.se, bayes.jzs_from_data(Y).log_bf10)


def test_a_null_on_the_edge_and_a_prior_cut_to_the_range():
    model = jt.Model(lambda p, y: -((y - p["signal"]) ** 2) / 2, {"signal": jt.nonnegative()})
    found = bayes.bayes_factor(model, -Y, null={"signal": 0}, prior={"signal": bayes.Normal(0, 2)})
    exact = bayes.normal_factor(-Y.mean(), 6**-0.5, scale=2, alternative="greater")
    assert_within_error(found.log_bf10, found.se, exact.log_bf10)


@pytest.mark.parametrize("prior", [bayes.Laplace(0, 0.1), bayes.Uniform(-3, 0.5)])
def test_kinked_and_bounded_priors(prior):
    def joint(mean):
        return stats.norm.pdf(Y, mean).prod() * prior.law.pdf(mean)

    exact = np.log(integrate.quad(joint, -4, 4, points=[-3, 0, 0.5], epsabs=0)[0])
    found = bayes.marginal_likelihood(KNOWN_SD, Y, prior={"mean": prior})
    assert_within_error(found.log_marginal, found.se, exact)


def test_a_support_that_moves():
    options = {"null": {"upper": 1.0}, "prior": {"upper": bayes.Uniform(0, 4)}}
    found = bayes.bayes_factor(jt.models.uniform(), [0.2, 0.8, 0.5], **options)
    assert_within_error(found.log_bf10, found.se, np.log((0.8**-2 - 4.0**-2) / 8))
    assert bayes.bayes_factor(jt.models.uniform(), [0.2, 1.5], **options).log_bf10 == np.inf


def test_a_second_mode_far_away_is_found():
    model = jt.Model(lambda p, y: -((y - p["root"] ** 2) ** 2) / 2, {"root": jt.real(1.0)})
    found = bayes.marginal_likelihood(model, 400 + Y, prior={"root": bayes.Normal(0, 20)})
    grid = np.linspace(19.5, 20.5, 2001)
    logs = -((400 + Y[:, None] - grid**2) ** 2).sum(0) / 2 + stats.norm.logpdf(grid, 0, 20)
    assert found.modes == 2
    assert_within_error(found.log_marginal, found.se, special.logsumexp(logs) + np.log(1e-3))


def test_some_coefficients_of_a_regression(rng):
    x, y = rng.normal(size=(40, 12)), rng.normal(size=40)
    model = jt.Model(lambda p, y, x: -((y - x @ p["b"]) ** 2) / 2, {"b": jt.real(np.zeros(12))})
    found = bayes.bayes_factor(model, y, x, null={"b": {0: 0, 1: 0}}, prior={"b": bayes.Normal()})
    full, null = (
        stats.multivariate_normal.logpdf(y, None, np.eye(40) + c @ c.T) for c in (x, x[:, 2:])
    )
    assert_within_error(found.log_bf10, found.se, full - null)


def test_unreliable_weights_are_refused():
    def logpdf(p, y):
        return -0.3 * jnp.log1p((y - p["mean"]) ** 2) - p["other"] ** 2

    # With a flat prior this posterior is improper.
    model = jt.Model(logpdf, {"mean": jt.real(), "other": jt.real()})
    prior = {"mean": bayes.Flat(), "other": bayes.Normal()}
    with pytest.raises(jt.FitError, match="unreliable"):
        bayes.bayes_factor(model, [0.5], null={"other": 0}, prior=prior)
    with pytest.raises(jt.FitError, match="too near an edge"):
        bayes.marginal_likelihood(jt.models.binomial(10), [10], prior={"p": bayes.Beta(1, 0.02)})


@pytest.mark.parametrize(
    ("prior", "words"),
    [
        ({"mean": bayes.Flat(), "sd": bayes.Gamma(1, 1)}, "mean is improper"),
        ({"mean": lambda m: -(m**2), "sd": bayes.Flat()}, "mean is improper"),
        ("jeffreys", "improper"),
        (STANDARD, "none for sd"),
        ({("mean", "sd"): bayes.NormalInverseGamma(0, 1, 1, 1)}, "joint prior"),
        (STANDARD | {"sd": bayes.Uniform(-2, -1)}, "no probability"),
    ],
)
def test_bad_priors(prior, words):
    with pytest.raises(jt.InputError, match=words):
        bayes.bayes_factor(jt.models.normal(), Y, null={"mean": 0}, prior=prior)

"""Posteriors with a mode at a Cauchy prior's centre, and nulls that the data rule out."""

import itertools

import numpy as np
import pytest
from scipy import optimize, stats

import jaxtests as jt
from jaxtests import bayes

NOISE = np.linspace(-1.5, 1.5, 25)


def on_a_grid(mean, loc, scale):
    grid = loc + scale * np.sinh(np.linspace(-9, 9, 200_001))
    logs = stats.norm.logpdf(NOISE).sum() - 12.5 * (grid - mean) ** 2
    return grid, logs + stats.cauchy.logpdf(grid, loc, scale)


@pytest.mark.parametrize("gap", [0.1, 0.6, 0.75, 1.0])
def test_the_fit_is_the_higher_mode(gap):
    prior = {"mean": bayes.Cauchy(100, 0.01)}
    fit = jt.fit(jt.models.normal(sd=1.0), NOISE + 100 + gap, prior=prior)
    grid, logs = on_a_grid(100 + gap, 100, 0.01)
    assert fit.params["mean"] == pytest.approx(grid[logs.argmax()], abs=1e-4)


def test_each_coefficient_takes_its_higher_mode(rng):
    x = rng.normal(size=(200, 3))
    y = rng.random(200) < 1 / (1 + np.exp(-x @ [1.5, 0.4, -1.0]))
    fit = jt.fit(jt.models.logistic(), y, x, prior={"beta": bayes.Cauchy(0, 0.01)})

    def loss(beta):
        return (np.logaddexp(0, x @ beta) - y * (x @ beta)).sum() + np.log1p(1e4 * beta**2).sum()

    starts = itertools.product([0, 1.5], [0, 0.4], [0, -1.0])
    best = min(optimize.minimize(loss, start, method="Powell").fun for start in starts)
    assert loss(fit.params["beta"]) <= best + 1e-6


def test_the_marginal_includes_the_mode_at_the_centre():
    prior = {"mean": bayes.Cauchy(100, 0.01)}
    found = bayes.marginal_likelihood(jt.models.normal(sd=1.0), NOISE + 100.6, prior=prior)
    grid, logs = on_a_grid(100.6, 100, 0.01)
    assert abs(found.log_marginal - np.log(np.trapezoid(np.exp(logs), grid))) < 4 * found.se


def test_one_failure_rules_out_a_rate_of_one():
    y, prior = [1, 1, 1, 0, 0], {"p": bayes.Beta()}
    found = bayes.bayes_factor(jt.models.bernoulli(), y, null={"p": 1.0}, prior=prior)
    assert found.log_bf10 == np.inf

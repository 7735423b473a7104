"""Goodness of fit of every built-in sampler, over the whole range of its parameters."""

import functools

import jax
import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from jaxtests.base import streams
from tests.models.cases import CASES, negative_binomial

DRAWS = 200_000
# Bins are cut at these probabilities, so the tails are tested as hard as the middle.
CUTS = np.r_[1e-4, 1e-3, 0.01, np.linspace(0.05, 0.95, 19), 0.99, 0.999, 0.9999]
BY_NAME = {case.model.name: case for case in CASES}
EXTREMES = {
    "bernoulli": [[2e-4], [0.9995]],
    "poisson": [[1e-3], [0.5], [199.9], [200.0], [1e5], [1e8]],
    "negative_binomial": [[0.05, 20.0], [1e6, 0.01], [150.0, 1.0], [3.0, 1e-7]],
    "categorical": [[np.array([0.0, 3e-4, 0.9997])], [np.array([0.5, 0.5, 0.0])]],
    "normal": [[1e8, 1e-3]],
    "exponential": [[1e-9], [1e9]],
    "gamma": [[0.02, 1.0], [1.0, 1e-8], [1.001, 1.0], [40.0, 3.0], [1e10, 1.0]],
    "beta": [[0.03, 1.0], [0.5, 0.5], [1e6, 1e3], [2.0, 2.0]],
    "weibull": [[0.05, 1.0], [200.0, 1e8]],
    "student_t": [[0.2, 0.0, 1.0], [1.0, 0.0, 1.0], [1e9, 0.0, 1.0]],
    "cauchy": [[-1e6, 1e3]],
}


@functools.partial(jax.jit, static_argnums=2)
def draw(model, params, count=DRAWS):
    return model.draw(jax.random.key(7), params, (count,))


def assert_fits(y, law):
    cuts = np.unique(law.ppf(CUTS))
    cuts = cuts[law.sf(cuts) > 2e-5]
    expected = len(y) * np.diff(np.r_[0, law.cdf(cuts), 1])
    observed = np.bincount(np.searchsorted(cuts, y), minlength=len(expected))
    low, high = law.support()
    assert ((y >= low) & (y <= high) & np.isfinite(y)).all()
    assert stats.chisquare(observed, expected).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "values"),
    [
        (name, values)
        for name, case in BY_NAME.items()
        for values in [list(case.truth.values()), *EXTREMES.get(name, [])]
    ],
    ids=str,
)
def test_built_in_sampler(name, values):
    case = BY_NAME[name]
    y = np.asarray(draw(case.model, dict(zip(case.truth, values, strict=True))))
    assert case.model.support.contains(y).all()
    assert_fits(y, case.law(*values))


@pytest.mark.parametrize("name", BY_NAME)
def test_on_streams_each_lane_has_its_own_draws(name):
    case = BY_NAME[name]

    @jax.jit
    def lanes(indices):
        key = streams.Streams.of(np.array([7, 0], np.uint32), indices)
        return case.model.draw(key, case.truth, (200, 1024))

    y = np.asarray(lanes(np.arange(1024)))
    assert_fits(y.ravel(), case.law(*case.truth.values()))
    np.testing.assert_array_equal(lanes(np.arange(5, 1029))[:, :-5], y[:, 5:])
    ranks = stats.rankdata(y).reshape(y.shape)
    for one, other in [(ranks[1:], ranks[:-1]), (ranks[:, 1:], ranks[:, :-1]), np.split(ranks, 2)]:
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 4 / one.size**0.5


@pytest.mark.parametrize(
    ("trials", "p"), [(1, 0.5), (399, 0.5), (401, 0.5), (10**9, 1e-9), (10**9, 0.3), (5000, 0.9)]
)
def test_binomial(trials, p):
    assert_fits(np.asarray(draw(jt.models.binomial(trials), {"p": p})), stats.binom(trials, p))


def test_poisson_variance_at_a_huge_rate():
    y = np.asarray(draw(jt.models.poisson(), {"rate": 1e14}))
    assert_fits((y - 1e14) / 1e7, stats.norm())


def test_edges_of_the_range():
    assert not draw(jt.models.poisson(), {"rate": 0.0}).any()
    assert (draw(jt.models.binomial(9), {"p": 1.0}) == 9).all()
    assert_fits(
        np.asarray(draw(jt.models.negative_binomial(), {"mean": 3.0, "dispersion": 0.0})),
        stats.poisson(3),
    )


def test_one_draw_for_each_key_with_its_own_parameter():
    keys, means = jax.random.split(jax.random.key(1), DRAWS), np.tile([2.0, 900.0], DRAWS // 2)
    y = np.asarray(jax.jit(jax.vmap(jt.samplers.negative_binomial, (0, 0, None)))(keys, means, 0.1))
    assert_fits(y[::2], negative_binomial(2.0, 0.1))
    assert_fits(y[1::2], negative_binomial(900.0, 0.1))


def test_logistic():
    keys, sample = jax.random.split(jax.random.key(2), DRAWS), jt.models.logistic().sample
    y = jax.vmap(sample, (0, None, None))(
        keys, {"beta": np.array([1.0, -2.0])}, np.array([1.0, 2.0])
    )
    assert_fits(np.asarray(y), stats.bernoulli(stats.logistic.cdf(-3)))


def test_invalid_parameters_give_nan_and_do_not_hang():
    for sampler in (jt.samplers.poisson, jt.samplers.gamma):
        assert np.isnan(sampler(jax.random.key(0), np.array([-1.0, np.nan, np.inf]))).all()

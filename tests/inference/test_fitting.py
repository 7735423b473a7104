import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.scipy import stats as jstats
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from tests.examples import CAUCHY, GAMMA, LIFETIMES, NORMAL, WEIBULL


@pytest.mark.parametrize(
    ("model", "powers"),
    [(WEIBULL, [0, 1]), (GAMMA, [0, -1]), (NORMAL, [1, 1]), (CAUCHY, [1, 1])],
    ids=["weibull", "gamma", "normal", "cauchy"],
)
@given(decades=st.sampled_from([-8, 8]) | st.floats(-12, 12))
def test_a_start_of_one_works_in_any_units(model, powers, decades):
    plain, scaled = jt.fit(model, LIFETIMES), jt.fit(model, LIFETIMES * 10.0**decades)
    factors = 10.0 ** (decades * np.array(powers))
    assert_allclose(scaled.theta, plain.theta * factors, rtol=1e-8)
    assert_allclose(scaled.cov.diagonal(), plain.cov.diagonal() * factors**2, rtol=1e-6)


def test_location_far_from_the_start():
    assert_allclose(
        jt.fit(NORMAL, LIFETIMES + 1e9).theta - [1e9, 0], stats.norm.fit(LIFETIMES), rtol=1e-6
    )


def test_cov_keeps_the_declared_order_through_jit():
    fit = jt.fit(WEIBULL, LIFETIMES)
    same = jax.jit(lambda result: result)(fit)
    assert list(same.params) == same.names == ["shape", "scale"]
    assert_allclose(np.sqrt(same.cov[0, 0]), fit.se["shape"])
    assert_allclose(
        [fit.params["shape"], 0, fit.params["scale"]],
        stats.weibull_min.fit(LIFETIMES, floc=0),
        rtol=1e-4,
    )


def test_thousands_of_parameters(rng):
    groups = np.arange(12_000) % 1500
    y = rng.normal(size=12_000) + groups / 100
    model = jt.Model(
        lambda p, y, x: jstats.norm.logpdf(y, p["mean"][x], p["sd"]),
        {"mean": jt.real(np.ones(1500)), "sd": jt.positive(1.0)},
    )
    fit, means = jt.fit(model, y, groups), y.reshape(8, -1).mean(0)
    sd = (y - means[groups]).std()
    assert_allclose(fit.theta, [*means, sd], atol=1e-9)
    assert_allclose(fit.se["mean"], sd / np.sqrt(8), rtol=1e-7)


BERNOULLI = jt.Model(
    lambda p, y: y * jnp.log(p["p"]) + (1 - y) * jnp.log1p(-p["p"]), {"p": jt.interval(0.5, 0, 1)}
)


@pytest.mark.parametrize("model", [jt.models.bernoulli(), BERNOULLI], ids=["built-in", "own"])
@pytest.mark.parametrize("outcome", [0, 1])
def test_no_events_is_an_estimate_on_the_edge(model, outcome):
    tests = jt.trinity(model, np.full(20, outcome), null={"p": abs(outcome - 0.1)})
    assert tests.params["p"] == outcome
    assert_allclose([tests.lr.statistic, tests.score.statistic], [-40 * np.log(0.9), 20 / 9])
    assert tests.lr.ok
    assert (tests.wald.ok, tests.wald.status) == (False, jt.Status.EDGE)


def test_wald_test_alone_refuses_an_edge():
    with pytest.raises(jt.FitError, match=r"edge.*lr_test"):
        jt.wald_test(jt.models.bernoulli(), np.zeros(20), null={"p": 0.1})


def test_a_rare_event_is_not_an_edge():
    fit = jt.fit(BERNOULLI, np.arange(4000) == 0)
    assert fit.status == jt.Status.OK
    assert_allclose([fit.params["p"], fit.se["p"]], [1 / 4000, np.sqrt(3999 / 4000**3)], rtol=1e-7)


@pytest.mark.parametrize(("count", "signal"), [(0, 0), (2, 0), (3, 0), (7, 4)])
def test_signal_on_a_known_background(count, signal):
    model = jt.Model(
        lambda p, y: jstats.poisson.logpmf(y, p["signal"] + 3.0), {"signal": jt.nonnegative(1.0)}
    )
    lr = jt.lr_test(model, [count], null={"signal": 2.0})
    assert_allclose(lr.params["signal"], signal, atol=1e-4)
    assert_allclose(
        lr.statistic, 2 * (stats.poisson.logpmf(count, 3 + signal) - stats.poisson.logpmf(count, 5))
    )


def test_a_variance_component_of_zero(rng):
    model = jt.Model(
        lambda p, y: jstats.norm.logpdf(y, 0, jnp.sqrt(1 + p["extra"] ** 2)),
        {"extra": jt.nonnegative(5.0)},
    )
    y = rng.normal(size=40)
    on_edge, inside = jt.fit(model, 0.5 * y), jt.fit(model, 2 * y)
    assert (on_edge.params["extra"], on_edge.status, on_edge.ok) == (0, jt.Status.EDGE, True)
    assert np.isnan(on_edge.se["extra"])
    assert_allclose(inside.params["extra"], np.sqrt(4 * np.mean(y**2) - 1))


OWN_T = jt.Model(
    lambda p, y: jstats.t.logpdf(y, p["df"], p["loc"], p["scale"]),
    {"df": jt.positive(), "loc": jt.real(), "scale": jt.positive()},
)


@pytest.mark.parametrize("model", [jt.models.student_t(), OWN_T], ids=["built-in", "own"])
def test_light_tails_give_infinite_df(rng, model):
    y = rng.random(50)
    fit = jt.fit(model, y)
    assert fit.status == jt.Status.EDGE
    assert_allclose(fit.theta, [np.inf, y.mean(), y.std()], rtol=1e-5)
    assert_allclose(fit.loglik, stats.norm.logpdf(y, y.mean(), y.std()).sum(), atol=1e-6)


def test_rows_of_a_transition_matrix(rng):
    model = jt.Model(
        lambda p, y, x: jnp.log(p["move"][x, y]), {"move": jt.simplex(np.full((2, 3), 1 / 3))}
    )
    counts = np.array([[30, 0, 10], [5, 20, 15]])
    x, y = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    tests = jt.trinity(model, y, x, null={"move": {1: [0.2, 0.3, 0.5]}})
    assert_allclose(tests.params["move"], counts / 40, atol=1e-12)
    assert tests.score.df == 2
    assert_allclose(tests.score.statistic, stats.chisquare(counts[1], [8, 12, 20]).statistic)


@pytest.mark.parametrize(
    "logpdf",
    [
        lambda p, y: -((y - p["a"] * p["b"]) ** 2),
        lambda p, y: -jnp.minimum((y - p["a"] - 1234.5) ** 2, 1.0) - p["b"] ** 2,
        lambda p, y: (y - p["a"]) ** 2 - p["b"] ** 2,
        lambda p, y: jnp.log(-(p["a"] ** 2) - p["b"] ** 2 - y),
    ],
    ids=["ridge", "plateau", "saddle", "nan"],
)
def test_never_converged_without_a_maximum(logpdf):
    model = jt.Model(logpdf, {"a": jt.real(LIFETIMES.mean()), "b": jt.real(0.0)})
    with pytest.raises(jt.FitError):
        jt.fit(model, LIFETIMES)
    fit = jt.fit(model, LIFETIMES, throw=False)
    assert not fit.ok
    assert np.isnan([*fit.theta, *fit.cov.ravel(), fit.loglik]).all()


def test_constant_data_have_no_fit():
    with pytest.raises(jt.FitError, match="constant data"):
        jt.fit(NORMAL, np.full(5, 0.1))


def test_a_start_on_a_stationary_point_is_rescued():
    model = jt.Model(lambda p, y: -((y - p["root"] ** 2) ** 2), {"root": jt.real(0.0)})
    assert_allclose(jt.fit(model, LIFETIMES).params["root"] ** 2, LIFETIMES.mean())


def test_full_fit_is_never_below_the_null_fit():
    y = [-20.0, 9.6, 10.0, 10.3, 10.9]
    model = jt.Model(lambda p, y: jstats.cauchy.logpdf(y, p["loc"]), {"loc": jt.real(-20.0)})
    grid = stats.cauchy.logpdf(y, np.linspace(9, 11, 20_001)[:, None]).sum(1)
    lr = jt.lr_test(model, y, null={"loc": 9.0})
    assert_allclose(lr.statistic, 2 * (grid.max() - grid[0]), rtol=1e-6)


def test_start_hook_picks_the_mode():
    model = jt.Model(
        lambda p, y: jstats.cauchy.logpdf(y, p["loc"]),
        {"loc": jt.real(-20.0)},
        start=lambda y, weights: {"loc": y @ weights / weights.sum()},
    )
    assert 10 < jt.fit(model, [-20.0, 9.6, 10.0, 10.3, 10.9]).params["loc"] < 10.3


def test_a_textbook_formula_is_not_followed_into_rounding_error(rng):
    def logpdf(params, y):
        size, mean = params["size"], params["mean"]
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return ways + size * jnp.log(size / (size + mean)) + y * jnp.log(mean / (size + mean))

    own = jt.Model(logpdf, {"mean": jt.positive(), "size": jt.positive()})
    ys, null = rng.negative_binomial(15, 5 / 6, (500, 15)), {"mean": 3.0}
    ours = jt.lr_test(own, ys, null=null, batched=True)
    stable = jt.lr_test(jt.models.negative_binomial(), ys, null=null, batched=True)
    assert_allclose(ours.statistic, stable.statistic, atol=1e-5)
    clear = abs(ys.var(1) - ys.mean(1)) > 0.01
    assert list(np.isinf(ours.params["size"])[clear]) == list((ys.var(1) < ys.mean(1))[clear])

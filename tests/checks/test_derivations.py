import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxtests as jt
from tests import examples
from tests.models.cases import CASES

GAMMA = jt.models.gamma()


def score(p, y):
    return {
        "shape": np.log(p["rate"] * y) - special.digamma(p["shape"]),
        "rate": p["shape"] / p["rate"] - y,
    }


def information(p):
    cross = -1 / p["rate"]
    return np.array([[special.polygamma(1, p["shape"]), cross], [cross, p["shape"] * cross**2]])


def test_right_formulas_pass():
    jt.assert_correct(
        GAMMA, score=score, hessian=lambda p, y: -information(p), information=information
    )
    jt.assert_correct(jt.models.normal(), estimate=lambda y: [y.mean(), y.std()])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (
            {"score": lambda p, y: score(p, y) | {"rate": y - p["shape"] / p["rate"]}},
            ["[rate]", "sign"],
        ),
        (
            {"information": lambda p: information(p) * [[2, 1], [1, 1]]},
            ["[shape, shape]", "factor of 2"],
        ),
        ({"hessian": lambda p, y: -information(p) * np.eye(2)}, ["shape, rate", "missing term"]),
        ({"estimate": lambda y: np.array([y.mean(), 1]) * y.mean() / y.var()}, ["the maximum"]),
    ],
)
def test_planted_errors_in_formulas(formula, words):
    checks = jt.check(GAMMA, **formula)
    assert checks.failed == list(formula)
    assert all(word in checks[checks.failed[0]].detail for word in words)
    with pytest.raises(AssertionError, match="FAIL"):
        jt.assert_correct(GAMMA, **formula)


RATE = {"rate": jt.positive(1.0)}


def exponential(p, y):
    return jnp.log(p["rate"]) - p["rate"] * y


@pytest.mark.parametrize(
    ("model", "failed"),
    [
        (
            jt.Model(
                lambda p, y: y * jnp.log(p["rate"]) - p["rate"],
                RATE,
                sample=lambda k, p: jt.samplers.poisson(k, p["rate"]),
            ),
            "density totals 1",
        ),
        (jt.Model(lambda p, y: -0.5 * (y - p["rate"]) ** 2, RATE), "density totals 1"),
        (
            jt.Model(exponential, RATE, sample=lambda k, p: p["rate"] * jax.random.exponential(k)),
            "sampler matches density",
        ),
        (
            jt.Model(
                lambda p, y: exponential({"rate": p["rate"] * p["b"]}, y),
                RATE | {"b": jt.positive()},
            ),
            "identified",
        ),
    ],
    ids=["no factorial", "no constant", "rate for scale", "redundant"],
)
def test_planted_errors_in_models(model, failed):
    assert failed in jt.check(model, points=3).failed


def test_betaln_fails_just_where_this_jax_gets_its_hessian_wrong():
    curvature = jax.hessian(jax.scipy.special.betaln)(2.0, 2.0)
    is_wrong = not np.isclose(curvature, special.polygamma(1, 2) - special.polygamma(1, 4))
    model = jt.Model(
        lambda p, y: jax.scipy.stats.beta.logpdf(y, p["a"], p["b"]),
        {"a": jt.positive(2), "b": jt.positive(2)},
    )
    assert ("autodiff is right" in jt.check(model, points=3).failed) == is_wrong


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.model.name)
def test_built_in_models_pass(case):
    checks = jt.check(case.model, points=3)
    assert {finding.result for finding in checks.findings} == {"pass"}, checks


NO_SAMPLER = jt.Model(
    lambda p, y: jax.scipy.stats.norm.logpdf(y, p["mean"], p["sd"]),
    {"mean": jt.real(), "sd": jt.positive()},
)


@pytest.mark.parametrize(
    "given",
    [
        {"y": [168.2, 181.5, 159.9]},
        {"y": [3, 5, 2]},
        {"y": [1e-6, -2e-6, 4e-6]},
        {"at": {"mean": 170.0, "sd": 1.0}},
    ],
    ids=["far", "rounded", "tiny", "far point"],
)
def test_the_integral_follows_the_density_and_not_the_data(given):
    checks = jt.check(NO_SAMPLER, **given)
    assert checks.ok, checks
    assert checks["density totals 1"].result == "pass"


@pytest.mark.parametrize("constant", [1.0, 1.01])
def test_a_range_that_is_not_declared_is_taken_from_the_draws(constant):
    pareto = jt.Model(
        lambda p, y: jnp.log(constant * p["a"]) - (p["a"] + 1) * jnp.log(y),
        {"a": jt.positive(2.0)},
        sample=lambda key, p: jax.random.uniform(key) ** (-1 / p["a"]),
    )
    assert jt.check(pareto, points=3).ok == (constant == 1)


def test_densities_that_are_steep_wide_or_jump():
    steep = {"shape": 0.05, "rate": 1.0}
    jt.assert_correct(GAMMA, at=steep)
    short = jt.Model(
        lambda p, y: GAMMA.logpdf(p, y) - 0.1, RATE | {"shape": jt.positive()}, sample=GAMMA.sample
    )
    assert "density totals 1" in jt.check(short, at=steep).failed
    jt.assert_correct(jt.models.negative_binomial(), at={"mean": 2e4, "dispersion": 1.0})

    def piecewise(p, y):
        late = jnp.log(p["b"]) - p["rate"] - p["b"] * (y - 1)
        return jnp.where(y < 1, exponential(p, y), late)

    jt.assert_correct(jt.Model(piecewise, RATE | {"b": jt.positive()}))


def test_a_large_covariate_does_not_overflow_the_mean():
    model = jt.Model(
        lambda p, y, x: jax.scipy.stats.poisson.logpmf(y, jnp.exp(x * p["slope"])),
        {"slope": jt.real()},
        sample=lambda key, p, x: jt.samplers.poisson(key, jnp.exp(x * p["slope"])),
    )
    jt.assert_correct(model, x=np.linspace(70, 20, 11))


@pytest.mark.parametrize(("factor", "ok"), [(1.0, True), (1.2, False)])
def test_censoring_says_what_does_not_apply(factor, ok):
    def sample(key, params):
        time = factor * examples.weibull_sample(key, params)
        return {"time": jnp.minimum(time, 1.5), "event": time < 1.5}

    checks = jt.check(jt.Model(examples.censored_logpdf, examples.SHAPE_AND_SCALE, sample=sample))
    assert checks["density totals 1"][1:] == ("n/a", "y is not one number, as with censoring")
    assert checks.ok == ok

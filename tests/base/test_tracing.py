"""Compiled code follows what a function computes, not which function it is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxtests as jt
from jaxtests.base.staging import stage
from jaxtests.base.tracing import trace
from tests.examples import LIFETIMES, LOGISTIC, logistic_data


def shifted(offset):
    return jt.Model(lambda p, y: -((y - p["mean"] - offset["by"]) ** 2) / 2, {"mean": jt.real()})


@pytest.mark.parametrize("kind", [float, lambda value: np.array([value]).reshape(())])
def test_a_changed_value_in_the_closure_is_seen(kind):
    offset = {"by": kind(1.0)}
    model = shifted(offset)
    assert_allclose(jt.fit(model, LIFETIMES).params["mean"], LIFETIMES.mean() - 1)
    offset["by"] = kind(2.0)
    assert_allclose(jt.fit(model, LIFETIMES).params["mean"], LIFETIMES.mean() - 2)


def test_a_new_lambda_or_a_changed_array_compiles_nothing(compiles):
    table = np.array([1.0, 2.0])

    def model():
        return jt.Model(lambda p, y: -((y - p["mean"] - jnp.sum(table)) ** 2), {"mean": jt.real()})

    jt.fit(model(), LIFETIMES)
    compiles.clear()
    table[0] = 5
    assert_allclose(jt.fit(model(), LIFETIMES[:31]).params["mean"], LIFETIMES[:31].mean() - 7)
    assert compiles == []


def test_new_rows_nulls_and_fixed_values_compile_nothing(compiles):
    y, x = logistic_data(rows=250)
    str(jt.trinity(LOGISTIC, y[:200], x[:200], null={"beta": {4: 0.0}}))
    jt.fit(jt.models.normal(sd=1.0), LIFETIMES)
    compiles.clear()
    str(jt.trinity(jt.models.logistic(), y[:207] > 0, x[:207], null={"beta": {1: 0.5, 2: 0}}))
    assert_allclose(jt.fit(jt.models.normal(sd=3), LIFETIMES).se["mean"], 3 / np.sqrt(50))
    assert compiles == []


def program(function):
    return trace(function, {"a": np.zeros(())}, np.zeros(()), role="logpdf").program


def test_programs_differ_in_nested_constants_and_derivative_rules():
    def nested(table):
        return lambda p, y: jax.jit(lambda a: jnp.sum(a * table))(p["a"])

    def ruled(factor):
        function = jax.custom_jvp(lambda a: a)
        function.defjvps(lambda tangent, *_: factor * tangent)
        return lambda p, y: function(p["a"])

    for make, one, other in [(nested, np.ones(2), np.arange(2.0)), (ruled, 1.0, 2.0)]:
        assert program(make(one)) == program(make(one))
        assert program(make(one)) != program(make(other))


def test_a_float32_constant_is_reported():
    weights = np.ones(2, np.float32)
    with pytest.warns(UserWarning, match="float32"):
        program(lambda p, y: jnp.sum(weights * p["a"]))


def test_staging_hoists_what_needs_only_the_data():
    def logpdf(rate, y):
        return jax.scipy.stats.poisson.logpmf(y, rate)

    staged, rate, y = stage(logpdf, np.zeros(()), np.zeros(())), jnp.array(2.5), jnp.array(4.0)
    assert_allclose(staged.finish(rate, staged.prepare(y)), logpdf(rate, y), rtol=1e-14)
    assert "gammaln" not in str(jax.make_jaxpr(staged.finish)(rate, staged.prepare(y)))

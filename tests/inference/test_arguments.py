"""Bad input, and input in the forms that users have it."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxtests as jt
from tests.examples import CENSORED, LIFETIMES, LOGISTIC, WEIBULL, logistic_data

POISSON = jt.models.poisson()
Y, X = logistic_data()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2, np.nan], "y is nan in row 2"),
        ([1, np.inf, np.inf], r"y is inf in row 1 \(and 1 more\)"),
        (pd.Series([1, None, 2], dtype="Int64"), "row 1"),
        (np.ma.array([1, 2, 3], mask=[0, 0, 1]), "row 2"),
        ([1, None], "row 1"),
        ([1, -1], r"row 1.*whole numbers in \[0, inf\)"),
        ([2.5], "row 0"),
        ([], "no rows"),
        (3, "first axis of observations"),
        (None, "y is None"),
        (["good", "bad"], "Code text"),
        (pd.Series(["1", "2"]), "Code text"),
        ([[1, 2], [3]], "rows of one length"),
        ([[1, 2], [3, 4]], "batched=True"),
    ],
)
def test_bad_y(y, message):
    with pytest.raises(jt.InputError, match=message):
        jt.fit(POISSON, y)


def test_bad_x():
    holed = X.copy()
    holed[17, 3] = np.nan
    for x, message in [
        (holed, "x is nan in row 17, column 3"),
        (X[:-1], "must agree"),
        (X[:, 1], r"x\[:, None\]"),
        (None, "needs covariates"),
    ]:
        with pytest.raises(jt.InputError, match=message):
            jt.fit(LOGISTIC, Y, x)
    with pytest.raises(jt.InputError, match=r"y is 2\.0 in row 0"):
        jt.fit(LOGISTIC, np.r_[2.0, Y[1:]], X)
    with pytest.raises(jt.InputError, match=r"must start with \(2, 200\)"):
        jt.fit(LOGISTIC, np.stack([Y, Y]), X.T, batched=True)


def test_a_row_outside_an_undeclared_support_is_named():
    with pytest.raises(jt.InputError, match="in row 50,"):
        jt.fit(WEIBULL, np.r_[LIFETIMES, -1.0])


@pytest.mark.parametrize(
    ("model", "null", "message"),
    [
        (WEIBULL, {"shpe": 1}, "Did you mean 'shape'"),
        (WEIBULL, {}, "at least one"),
        (WEIBULL, {"shape": -1}, "must be a positive number"),
        (WEIBULL, {"shape": np.nan}, "must be a positive number"),
        (WEIBULL, {"shape": "1"}, "numbers"),
        (WEIBULL, {"shape": [1, 2]}, "takes one number"),
        (WEIBULL, {"shape": {0: 1}}, "entry 0"),
        (WEIBULL, {"shape": 0}, "edge.*jt.nonnegative"),
        (jt.models.categorical(3), {"p": {3: 0.2}}, "Indices start at 0"),
        (jt.models.categorical(3), {"p": {2: 0.2, -1: 0.2}}, "twice"),
        (jt.models.categorical(3), {"p": [0.2, 0.2, 0.2]}, "sum to 0.6"),
        (jt.models.categorical(3), {"p": {0: 0.5, 1: 0.5}}, "edge"),
    ],
)
def test_bad_null(model, null, message):
    with pytest.raises(jt.InputError, match=message):
        jt.trinity(model, [1, 1, 1], null=null)


def test_bad_options():
    with pytest.raises(jt.InputError, match="Did you mean 'batched'"):
        jt.trinity(POISSON, [1], null={"rate": 1}, batch=True)
    with pytest.raises(jt.InputError, match="Did you mean 'outer-product'"):
        jt.trinity(POISSON, [1], null={"rate": 1}, information="outer_product")
    with pytest.raises(jt.InputError, match="a call such as"):
        jt.fit(jt.models.poisson, [1])


@pytest.mark.parametrize(
    ("logpdf", "message"),
    [
        (lambda p, y: -np.square(y - p["a"]), "jnp.log for np.log"),
        (lambda p, y: -math.exp(y - p["a"]), "jax.numpy"),
        (lambda p, y: scipy.stats.norm.logpdf(y, p["a"]), "jax.scipy"),
        (lambda p, y: -y if y > p["a"] else y, r"jnp.where\(condition"),
        (lambda p, y: p["a"] * jnp.ones(3), "one number"),
        (lambda p, y: None, "one number"),
        (lambda p, y: (y * p["a"]).astype(jnp.float32), "float32"),
        (lambda p, y: p["b"], "looks up 'b'"),
        (lambda p, y, x: p["a"], "pass x"),
    ],
)
def test_logpdf_that_cannot_be_used(logpdf, message):
    with pytest.raises(jt.ModelError, match=message):
        jt.fit(jt.Model(logpdf, {"a": jt.real()}), [1.0, 2.0])


@pytest.mark.parametrize(
    "declare",
    [
        lambda: jt.positive(0.0),
        lambda: jt.real(np.nan),
        lambda: jt.real("one"),
        lambda: jt.interval(2, 0, 1),
        lambda: jt.interval(0.5, 1, 0),
        lambda: jt.simplex([0.5, 0.6]),
        lambda: jt.real([0, 0], labels=["a"]),
        lambda: jt.Model(abs, {"a": 1.0}),
        lambda: jt.models.normal(sd=-1),
        lambda: jt.models.binomial(2.5),
        lambda: jt.models.categorical(1),
        lambda: jt.fit(jt.models.normal(mean=0, sd=1), [1.0]),
        lambda: jt.fit(jt.Model(abs, {"a": jt.real(np.zeros(10_001))}), [1.0]),
    ],
)
def test_bad_declarations(declare):
    with pytest.raises(jt.ModelError):
        declare()


@pytest.mark.parametrize(
    "convert", [list, pd.Series, jnp.asarray, np.int8, np.uint32, np.float32, np.bool_]
)
def test_any_container_and_dtype_gives_float64(convert):
    fit = jt.fit(POISSON, convert(np.array([1, 0, 1])))
    assert fit.theta.dtype == np.float64
    assert_allclose(fit.params["rate"], 2 / 3, rtol=1e-14)


def test_a_frame_where_a_column_is_meant():
    with pytest.raises(jt.ModelError, match="pass that column alone"):
        jt.fit(jt.Model(lambda p, y: -((y - p["m"]) ** 2), {"m": jt.real(0.0)}), {"t": [1.0, 2.0]})


def test_a_frame_is_a_dict_of_columns():
    columns = {"time": np.ceil(LIFETIMES * 10), "event": (LIFETIMES < 3) * 1.0}
    frame = pd.DataFrame(columns).astype({"time": "int32", "event": bool})
    assert_allclose(jt.fit(CENSORED, frame).theta, jt.fit(CENSORED, columns).theta, rtol=1e-14)


def test_float32_mode_is_refused():
    with jax.enable_x64(False), pytest.raises(jt.InputError, match="64-bit"):
        jt.fit(POISSON, [1, 2])

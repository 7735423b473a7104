"""Points where JAX's derivatives are silently wrong, or NaN."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import special as jspecial
from numpy.testing import assert_allclose
from scipy import special

import jaxtests as jt
from tests.examples import LOGISTIC, logistic_data

Y, X = logistic_data()


def test_betaln_at_equal_shapes_is_right_or_refused(rng):
    y, at = rng.beta(2, 2, 40), {"a": 2.0, "b": 2.0}
    truth = 40 * (np.eye(2) * special.polygamma(1, 2) - special.polygamma(1, 4))
    assert_allclose(jt.information(jt.models.beta(), at, y), truth, rtol=1e-12)
    own = jt.Model(
        lambda p, y: (
            (p["a"] - 1) * jnp.log(y)
            + (p["b"] - 1) * jnp.log1p(-y)
            - jspecial.betaln(p["a"], p["b"])
        ),
        {"a": jt.positive(), "b": jt.positive()},
    )
    given = jt.information(own, at, y, throw=False)
    assert np.isnan(given).all() or np.allclose(given, truth, rtol=1e-5)
    assert np.isfinite(jt.information(own, {"a": 2.0, "b": 3.0}, y)).all()


def hand_written_logit(params, y, x):
    eta = params["slope"] * x
    return y * eta - jnp.maximum(eta, 0) - jnp.log1p(jnp.exp(-abs(eta)))


KINKED = jt.Model(hand_written_logit, {"slope": jt.real(0.0)})


def test_hand_written_softplus_is_refused_at_zero_only():
    with pytest.raises(jt.FitError, match=r"jax\.nn\.softplus"):
        jt.score_test(KINKED, Y, X[:, 1], null={"slope": 0.0})
    right = jt.lr_test(LOGISTIC, Y, X[:, [1]], null={"beta": 0.0})
    assert_allclose(jt.lr_test(KINKED, Y, X[:, 1], null={"slope": 0.0}).statistic, right.statistic)


def test_batches_are_guarded_too():
    score = jt.score_test(KINKED, np.stack([Y] * 20), X[:, 1], null={"slope": 0.0}, batched=True)
    assert (score.status == jt.Status.BAD_DERIVATIVES).all()
    assert np.isnan(score.pvalue).all()


def test_logistic_derivatives_are_finite_far_out():
    at_forty = jt.information(LOGISTIC, {"beta": [40.0]}, [1, 0], [[1.0], [-1.0]])
    assert_allclose(at_forty, [[2 * np.exp(-40)]], rtol=1e-12)

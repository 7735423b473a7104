"""Elementary and special functions, tails, inverses and padding, against mpmath and NumPy."""

import jax
import mpmath
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxtests as jt
from jaxtests.base import data, elementary, linalg, special, tails

_RNG = np.random.default_rng(0)
_MAGNITUDES = np.r_[
    10 ** _RNG.uniform(-300, 300, 3000), _RNG.uniform(0, 3, 3000), _RNG.uniform(0, 700, 3000)
]
_POINTS = np.r_[_MAGNITUDES, -_MAGNITUDES, 0, 1, -1, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (elementary.exp, np.exp),
        (elementary.log, np.log),
        (elementary.log1p, np.log1p),
        (elementary.logistic, scipy.special.expit),
        (special.softplus, lambda x: np.logaddexp(x, 0)),
    ],
)
def test_vectorised_functions_hold_to_a_few_ulp(ours, theirs):
    with np.errstate(all="ignore"):
        assert_allclose(jax.jit(ours)(_POINTS), theirs(_POINTS), rtol=1e-15, atol=1e-307)


def test_trigamma():
    points = [1e-8, 0.1, 1, 9.9, 33, 1e12, -0.3, -7.5]
    assert_allclose(
        special.trigamma(np.array(points)), [float(mpmath.psi(1, x)) for x in points], rtol=1e-13
    )


@pytest.mark.parametrize(("count", "mean"), [(0, 2.0), (3, 1e-9), (9, 11.0), (10**12, 1.000001e12)])
def test_poisson_logpmf_does_not_cancel(count, mean):
    with mpmath.workdps(50):
        exact = count * mpmath.log(mean) - mean - mpmath.loggamma(count + 1)
    assert_allclose(special.poisson_logpmf(count, mean), float(exact), rtol=1e-11)


@pytest.mark.parametrize("df", [1, 2, 7, 500])
def test_log_tail_stays_finite_and_right(df):
    points = np.array([0.0, 0.5, 40.0, 1300.0, 1430.0, 2000.0, 4000.0, 1e6, 1e300])
    exact = [float(mpmath.log(mpmath.gammainc(df / 2, x / 2, regularized=True))) for x in points]
    assert_allclose(tails.chi2_logsf(points, df), exact, rtol=1e-11, atol=1e-15)
    assert_allclose(jax.jit(tails.chi2_logsf)(points, df), exact, rtol=1e-10, atol=1e-12)


def test_a_statistic_of_two_thousand():
    lr = jt.lr_test(jt.models.normal(sd=1.0), np.full(20, 10.0), null={"mean": 0.0})
    assert_allclose([lr.statistic, lr.pvalue, lr.log_pvalue], [2000, 0, -1004.03], atol=5e-3)


@pytest.mark.parametrize("size", [6, 40])
@given(seed=st.integers(0, 2**32))
def test_inverse_of_a_block_in_any_units(size, seed):
    rng = np.random.default_rng(seed)
    x, units = rng.normal(size=(3 * size, size)), 10 ** rng.uniform(-9, 9, size)
    chosen = np.r_[True, True, rng.random(size - 2) < 0.7]
    invert, block = jax.jit(linalg.invert), np.ix_(chosen, chosen)
    inverse = invert(x.T @ x * np.outer(units, units), chosen)
    assert inverse.definite
    assert_allclose(
        (inverse.matrix * np.outer(units, units))[block],
        np.linalg.inv((x.T @ x)[block]),
        atol=1e-12,
    )
    # Cholesky often succeeds on a rank-deficient matrix; the pivots must still show it.
    x[:, 1] = x[:, 0] / 3
    assert invert(x.T @ x, chosen).pivots.min() < 1e-11


@given(st.integers(1, 10**8))
def test_padding_wastes_at_most_a_quarter(count):
    assert 0.75 * data.bucket(count) <= count <= data.bucket(count)


@pytest.mark.parametrize(
    ("statistic", "df", "df_resid"),
    [(4.0, 2, 10), (1e4, 1, 500), (3e3, 7, 10**6), (1e60, 3, 20), (9e3, 900, 10**5)],
)
def test_the_log_tail_of_f_is_finite_where_the_tail_underflows(statistic, df, df_resid):
    with mpmath.workdps(40):
        x, a, b = mpmath.mpf(df_resid) / (df_resid + mpmath.mpf(statistic)), df_resid / 2, df / 2
        series = term = mpmath.mpf(1)
        for k in range(20_000):
            series += (term := term * x * (a + b + k) / (a + 1 + k))
        exact = mpmath.log(x**a * (1 - x) ** b / (a * mpmath.beta(a, b)) * series)
    assert tails.f_logsf(statistic, df, df_resid) == pytest.approx(float(exact), rel=1e-9)

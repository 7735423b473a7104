"""The bootstrap, against exact laws and a plain NumPy one."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from tests import examples

NORMAL = jt.models.normal()
Y = np.array([1.2, -0.4, 2.1, 0.7, 0.3, 1.6, -0.2, 0.9])


def each(tests):
    return tests.lr, tests.score, tests.wald


def test_gives_the_t_test_and_its_bartlett_factor():
    tests = jt.trinity(NORMAL, Y, null={"mean": 0.0}, calibration=jt.Bootstrap(39_999))
    for test in each(tests):
        assert test.pvalue == pytest.approx(stats.ttest_1samp(Y, 0).pvalue, abs=4 * test.pvalue_se)
        assert test.sigmas == pytest.approx(stats.norm.isf(test.pvalue))
    mean = stats.t(7).expect(lambda t: 8 * np.log1p(t * t / 7))
    assert tests.lr.bartlett == pytest.approx(mean, abs=4 * tests.lr.bartlett_se)
    assert tests.lr.asymptotic_pvalue == pytest.approx(stats.chi2.sf(tests.lr.statistic, 1))
    assert "bootstrap of 39,999" in repr(tests)
    curve = tests.plot().lines[0]
    assert curve.get_ydata()[99] == pytest.approx(
        np.mean(tests.lr.null_statistics >= curve.get_xdata()[99])
    )


@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_one_side(alternative):
    options = {"alternative": alternative, "calibration": jt.Bootstrap(9999)}
    exact = stats.ttest_1samp(Y, 0.4, alternative=alternative).pvalue
    for test in each(jt.trinity(NORMAL, Y, null={"mean": 0.4}, **options)):
        assert test.pvalue == pytest.approx(exact, abs=4 * test.pvalue_se)


@pytest.mark.parametrize(
    ("n", "alternative"), [(8, "two-sided"), (8, "greater"), (50, "two-sided")]
)
def test_importance_sampling_reaches_five_sigma(n, alternative, rng):
    y = stats.zscore(rng.normal(size=n), ddof=1) + stats.t.isf(1.5e-7, n - 1) / np.sqrt(n)
    bootstrap = jt.Bootstrap(100_000, importance=True)
    tests = jt.trinity(NORMAL, y, null={"mean": 0}, alternative=alternative, calibration=bootstrap)
    exact = stats.ttest_1samp(y, 0, alternative=alternative).pvalue
    assert tests.lr.pvalue_se < 0.05 * exact
    assert tests.lr.pvalue == pytest.approx(exact, abs=4 * tests.lr.pvalue_se, rel=0)
    assert tests.lr.sigmas == pytest.approx(5, abs=0.15)


def test_ties_agree_with_enumeration_and_failures_are_bounded():
    y, counts = np.arange(8) < 1, np.arange(9)
    tests = jt.trinity(jt.models.bernoulli(), y, null={"p": 0.5}, calibration=jt.Bootstrap(19_999))
    chances = stats.binom.pmf(counts, 8, 0.5)
    for test in (tests.lr, tests.score):
        assert test.pvalue == pytest.approx(
            chances[abs(counts - 4) >= 3].sum(), abs=4 * test.pvalue_se
        )
    expected = chances[[1, 7]].sum(), chances[[0, 1, 7, 8]].sum()
    assert tests.wald.pvalue_bounds == pytest.approx(expected, abs=4 * tests.wald.pvalue_se)
    assert f"{tests.wald.failed} refits gave no wald statistic" in repr(tests)


def behrens_fisher(a, b):
    """The LR statistic for equal means along the last axis, by a grid, and the null's mean."""
    means = a.mean(-1)[..., None] + (b.mean(-1) - a.mean(-1))[..., None] * np.linspace(0, 1, 401)
    fall = sum(
        y.shape[-1] * np.log1p((y.mean(-1)[..., None] - means) ** 2 / y.var(-1)[..., None])
        for y in (a, b)
    )
    return fall.min(-1), np.take_along_axis(means, fall.argmin(-1)[..., None], -1)


def test_a_null_that_is_not_pivotal_agrees_with_numpy(rng):
    a, b, reps = rng.normal(0, 1, 6), rng.normal(2.5, 3, 10), 20_000
    observed, mean = behrens_fisher(a, b)
    drawn = [rng.normal(mean, np.sqrt(np.mean((y - mean) ** 2)), (reps, len(y))) for y in (a, b)]
    test = jt.k_sample(NORMAL, [a, b], equal="mean", calibration=jt.Bootstrap(reps)).lr
    assert test.statistic == pytest.approx(observed, abs=1e-3)
    plain = np.mean(behrens_fisher(*drawn)[0] >= observed)
    assert test.pvalue == pytest.approx(plain, abs=4 * 2**0.5 * test.pvalue_se)
    assert test.failed < 5


def test_drawing_at_a_named_point_and_in_a_batch():
    ys = np.stack([Y, 3 * Y - 2, Y * np.nan])
    bootstrap = jt.Bootstrap(4999, at={"sd": 100.0})
    test = jt.trinity(NORMAL, ys, null={"mean": 0.0}, batched=True, calibration=bootstrap).lr
    assert np.all(
        abs(test.pvalue - stats.ttest_1samp(ys, 0, axis=1).pvalue)[:2] < 4 * test.pvalue_se[:2]
    )
    assert np.isnan(test.pvalue[2])
    shifted = jt.Bootstrap(999, at={"mean": 10.0, "sd": 1.0})
    assert jt.trinity(NORMAL, Y, null={"mean": 0.0}, calibration=shifted).lr.pvalue == 1


def test_the_calibrated_test_has_its_size():
    model, truth = jt.models.gamma(), {"shape": 1.0, "rate": 2.0}
    given = {"truth": truth, "null": {"shape": 1.0}, "n": 10, "reps": 10_000}
    study = jt.power(model, calibration=jt.Bootstrap(19), **given)
    for test in each(study):
        assert test.rate == pytest.approx(0.05, abs=4 * test.se)
    assert jt.power(model, **given).lr.rate > 0.065
    with pytest.raises(jt.InputError, match="at least 19"):
        jt.power(model, calibration=jt.Bootstrap(9), **given)


def test_inverting_the_bootstrap():
    bootstrap, t = jt.Bootstrap(9999), stats.ttest_1samp(Y, 0)
    found = jt.fit(NORMAL, Y).confint(0.9, calibration=bootstrap, names="mean")
    assert_allclose(found["mean"], t.confidence_interval(0.9), atol=0.03)
    counts = jt.fit(jt.models.poisson(), [0, 0, 0])
    low, high = counts.confint(0.9, alternative="less", calibration=bootstrap)["rate"]
    assert (low, high) == pytest.approx((0, np.log(10) / 3), abs=0.04)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: jt.lr_test(examples.GAMMA, Y**2, null={"shape": 1}, calibration=b), "sample="),
        (
            lambda b: jt.lr_test(NORMAL, Y, null={"mean": 0}, calibration="bootstrap"),
            "jt.Bootstrap",
        ),
        (
            lambda b: jax.jit(lambda y: jt.lr_test(NORMAL, y, null={"mean": 0}, calibration=b))(Y),
            "jit",
        ),
        (lambda b: jt.Bootstrap(0), "reps"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(jt.JaxtestsError, match=message):
        call(jt.Bootstrap(99))

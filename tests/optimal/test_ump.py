import jax
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import jaxtests as jt
from jaxtests import models
from jaxtests.models import shifted_exponential, uniform
from jaxtests.optimal import envelope, neyman_pearson, sample_size, two_binomial, two_poisson, ump

SIDES = ["less", "greater", "two-sided"]
N = 7
# The model, its parameter, a null value, SciPy's law of one observation and of the statistic.
FAMILIES = {
    "bernoulli": (models.bernoulli(), "p", 0.3, stats.bernoulli, lambda p: stats.binom(N, p)),
    "binomial": (
        models.binomial(4),
        "p",
        0.6,
        lambda p: stats.binom(4, p),
        lambda p: stats.binom(4 * N, p),
    ),
    "poisson": (models.poisson(), "rate", 1.5, stats.poisson, lambda r: stats.poisson(N * r)),
    "normal mean": (
        models.normal(sd=2.0),
        "mean",
        1.0,
        lambda m: stats.norm(m, 2),
        lambda m: stats.norm(m, 2 / N**0.5),
    ),
    "normal sd": (
        models.normal(mean=1.0),
        "sd",
        2.0,
        lambda s: stats.norm(1, s),
        lambda s: stats.chi2(N, scale=s**2),
    ),
    "exponential": (
        models.exponential(),
        "rate",
        3.0,
        lambda r: stats.expon(scale=1 / r),
        lambda r: stats.gamma(N, scale=1 / r),
    ),
    "gamma": (
        models.gamma(shape=0.4),
        "rate",
        0.5,
        lambda r: stats.gamma(0.4, scale=1 / r),
        lambda r: stats.gamma(0.4 * N, scale=1 / r),
    ),
    "uniform": (
        uniform(),
        "upper",
        2.0,
        lambda u: stats.uniform(0, u),
        lambda u: stats.beta(N, 1, scale=u),
    ),
    "shifted exponential": (
        shifted_exponential(rate=2.0),
        "shift",
        0.5,
        lambda s: stats.expon(s, 0.5),
        lambda s: stats.expon(s, 0.5 / N),
    ),
}
each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


@each_family
def test_one_sided_tests_are_the_lemmas_for_every_alternative(family):
    model, name, null, _, law = family
    for side, factors in ("less", [0.6, 0.9]), ("greater", [1.1, 1.5]):
        test = ump(model, null={name: null}, n=N, alternative=side)
        assert (test.kind, test.size) == ("UMP", pytest.approx(0.05, rel=1e-12))
        values = null * np.array(factors)
        best = [neyman_pearson(law(null), law(value)).power for value in values]
        assert test.power_at({name: values}) == pytest.approx(best, rel=1e-9)


@each_family
@pytest.mark.parametrize("side", SIDES)
def test_power_and_pvalues_agree_with_drawn_data(family, side, rng):
    model, name, null, one, _ = family
    test = ump(model, null={name: null}, n=N, alternative=side, alpha=0.1)
    for value in null, 0.8 * null, 1.2 * null:
        y, power = one(value).rvs((20_000, N), random_state=rng), test.power_at({name: value})
        assert abs(test.phi(y).mean() - power) <= 4 * np.sqrt(power * (1 - power) / len(y))
        assert np.array_equal(test.pvalue(y[:200]) <= 0.1, test.phi(y[:200]) == 1)


@each_family
def test_two_sided_tests_are_unbiased_and_say_their_kind(family):
    model, name, null, _, law = family
    test = ump(model, null={name: null}, n=N)
    values = null * np.array([0.5, 0.9, 1 - 1e-5, 1 + 1e-5, 1.1, 1.5])
    assert test.size == pytest.approx(0.05, rel=1e-12)
    assert np.all(test.power_at({name: values}) > 0.05)
    best = [neyman_pearson(law(null), law(value)).power for value in values]
    assert np.allclose(test.power_at({name: values}), best) == (test.kind == "UMP")


def best_unbiased(null, other, counts, alpha):
    """The linear program over tests whose power has the value alpha and slope 0 at the null."""
    rows = [null, null * counts]
    return -optimize.linprog(-other, None, None, rows, alpha * np.sum(rows, 1), (0, 1)).fun


@given(st.integers(1, 25), st.floats(0.02, 0.98), st.floats(0.02, 0.98), st.floats(0.005, 0.95))
def test_two_sided_binomial_test_equals_the_linear_programs(n, null, truth, alpha):
    counts = np.arange(n + 1)
    best = best_unbiased(*(stats.binom.pmf(counts, n, p) for p in (null, truth)), counts, alpha)
    test = ump(models.bernoulli(), null={"p": null}, n=n, alpha=alpha)
    assert test.power_at({"p": truth}) == pytest.approx(best, abs=1e-5)
    assert test.size == pytest.approx(alpha, rel=1e-11)


@pytest.mark.parametrize(
    ("model", "null", "observed"),
    [
        (models.poisson(), {"rate": 0.83}, [0, 1, 3, 7, 12, 40]),
        (models.bernoulli(), {"p": 0.37}, [0, 1, 5, 7]),
        (models.exponential(), {"rate": 1.0}, [0.01, 3.0, 6.99, 7.2, 60.0]),
    ],
)
def test_a_two_sided_pvalue_is_the_level_at_which_rejection_becomes_sure(model, null, observed):
    for t in observed:
        p = ump(model, null=null, n=N).pvalue(statistic=t)
        below, above = (ump(model, null=null, n=N, alpha=p * f) for f in (1 - 1e-6, 1 + 1e-6))
        assert below.phi(statistic=t) < 1
        assert above.phi(statistic=t) == pytest.approx(1, abs=1e-12)


def test_unknown_normal_parameters_give_the_t_and_chi_square_tests(rng):
    y = rng.normal(1.0, 2.0, 12)
    for side in SIDES:
        test = ump(models.normal(), null={"mean": 0.2}, n=12, alternative=side)
        assert test.pvalue(y) == pytest.approx(stats.ttest_1samp(y, 0.2, alternative=side).pvalue)
        assert test.kind == "UMPU"
    drawn = stats.ttest_1samp(rng.normal(1.0, 2.0, (40_000, 12)), 0.2, axis=1).pvalue < 0.05
    assert test.power_at({"mean": 1.0, "sd": 2.0}) == pytest.approx(drawn.mean(), abs=4 * 0.0022)
    assert test.power_at({"mean": [-90, -9, 9, 90], "sd": 1}) == pytest.approx(1)
    spread = ump(models.normal(), null={"sd": 1.5}, n=12, alternative="greater")
    assert spread.pvalue(y) == pytest.approx(stats.chi2.sf(y.var() * 12 / 1.5**2, 11))


def log_binomial_tail(first, n, p):
    with mpmath.workdps(30):
        p = mpmath.mpf(p)
        terms = (mpmath.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(first, n + 1))
        return float(mpmath.log(mpmath.fsum(terms)))


def test_log_pvalues_stay_finite_where_pvalues_underflow():
    def log_p(model, null, n, side, t):
        return ump(model, null=null, n=n, alternative=side).log_pvalue(statistic=t)

    coin, counts = models.bernoulli(), models.poisson()
    expected = log_binomial_tail(1900, 2000, 0.3)
    assert log_p(coin, {"p": 0.3}, 2000, "greater", 1900) == pytest.approx(expected, rel=1e-10)
    assert log_p(coin, {"p": 0.7}, 2000, "less", 100) == pytest.approx(expected, rel=1e-10)
    assert expected < log_p(coin, {"p": 0.3}, 2000, "two-sided", 1900) < expected + 3
    assert log_p(counts, {"rate": 1.0}, 5000, "less", 0) == pytest.approx(-5000)
    above = float(mpmath.log(mpmath.gammainc(1000, 0, 5, regularized=True)))
    assert log_p(counts, {"rate": 1.0}, 5, "greater", 1000) == pytest.approx(above, rel=1e-12)
    assert -1e4 < log_p(models.exponential(), {"rate": 1.0}, 5, "two-sided", 1e4) < -9900
    z = log_p(models.normal(sd=1.0), {"mean": 0.0}, 1, "two-sided", 2000**0.5)
    assert z == pytest.approx(-1004.03, abs=0.01)


@pytest.mark.parametrize("n", [10**6, 10**8])
def test_far_tails_of_large_samples_are_accurate(n):
    counts = ump(models.poisson(), null={"rate": 1.0}, n=n, alternative="greater", alpha=1e-8)
    waits = ump(models.exponential(), null={"rate": 1.0}, n=n, alternative="greater", alpha=1e-8)
    with mpmath.workdps(30):
        above = 1 - mpmath.gammainc(counts.critical + 1, n, regularized=True)
        below = 1 - mpmath.gammainc(n, waits.critical, regularized=True)
    assert counts.nonrandomised.size == pytest.approx(float(above), rel=1e-8, abs=0)
    assert float(below) == pytest.approx(1e-8, rel=1e-8, abs=0)


@each_family
@pytest.mark.parametrize("side", SIDES)
def test_the_size_is_exact_at_any_n_and_level(family, side):
    model, name, null, *_ = family
    for n, alpha in (1, 0.9), (1, 1e-3), (10**6, 0.05), (10**4, 1e-4):
        test = ump(model, null={name: null}, n=n, alternative=side, alpha=alpha)
        assert test.size == pytest.approx(alpha, rel=1e-7)


def test_a_two_sided_test_of_a_count_that_is_almost_surely_zero():
    test = ump(models.poisson(), null={"rate": 1e-20}, n=1)
    assert (*test.critical, *test.gamma) == pytest.approx((0, 1, 0.05, 0.05))


def test_a_null_at_the_end_of_its_range():
    test = ump(models.poisson(), null={"rate": 0.0}, n=3, alternative="greater")
    assert (test.critical, test.gamma) == (0, 0.05)
    assert test.pvalue(statistic=[0, 1]).tolist() == [1, 0]
    assert test.power_at({"rate": 1.0}) == pytest.approx(1 - 0.95 * np.exp(-3))


@each_family
@pytest.mark.parametrize("randomised", [False, True])
@pytest.mark.parametrize(("side", "factor"), [("less", 0.6), ("greater", 1.4), ("two-sided", 1.4)])
def test_sample_size_is_the_first_that_has_the_power(family, side, factor, randomised):
    model, name, value, *_ = family
    null, truth = {name: value}, {name: factor * value}
    found = sample_size(model, null=null, truth=truth, alternative=side, randomised=randomised)
    for n in range(max(found.n - 30, 1), found.n + 1):
        test = ump(model, null=null, n=n, alternative=side)
        power = (test if randomised else test.nonrandomised).power_at(truth)
        assert (power >= 0.8) == (n == found.n)
    assert found.power == power


def test_sample_size_for_rare_events_and_rare_failures():
    rare, common = (
        sample_size(models.bernoulli(), null={"p": p}, truth={"p": q})
        for p, q in [(2**-20, 2**-19), (1 - 2**-20, 1 - 2**-19)]
    )
    assert rare.n == common.n > 10**7
    assert rare.power == pytest.approx(0.8, abs=1e-6)


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0, 1), st.floats(0, 1))
def test_two_binomials_are_fishers_test_on_one_side_and_unbiased_on_two(m, n, one, other):
    a, b = round(one * m), round(other * n)
    for side in "less", "greater":
        expected = stats.fisher_exact([[a, m - a], [b, n - b]], alternative=side).pvalue
        assert two_binomial([a, b], [m, n], alternative=side).pvalue == pytest.approx(expected)
    counts = np.arange(m + 1)
    null, test = stats.hypergeom.pmf(counts, m + n, a + b, m), two_binomial([a, b], [m, n])
    phi = test.tails.phi(counts)
    assert (null @ phi, null * counts @ phi) == pytest.approx((0.05, 0.05 * null @ counts))
    assert (test.pvalue <= 0.05) == (test.phi >= 1)


def test_conditional_tests_on_large_and_unequal_samples():
    large = two_binomial([101_000, 200_000], [10**6, 2 * 10**6], alternative="greater")
    assert large.pvalue == pytest.approx(stats.hypergeom.sf(100_999, 3 * 10**6, 301_000, 10**6))
    rates = two_poisson([30, 11], exposures=[2.0, 3.0], ratio=1.5, alternative="greater")
    assert rates.pvalue == pytest.approx(stats.binomtest(30, 41, 0.5, "greater").pvalue)
    assert two_poisson([0, 0]).pvalue == 1
    assert two_poisson([5000, 0], alternative="greater").log_pvalue == pytest.approx(
        -5000 * np.log(2)
    )


def test_conditional_power_over_all_totals():
    test = two_binomial([3, 1], [6, 5], alternative="greater")
    assert test.power_at([0.4, 0.4]) == pytest.approx(0.05)
    fisher = sum(
        stats.binom.pmf(a, 6, 0.8) * stats.binom.pmf(b, 5, 0.2)
        for a in range(7)
        for b in range(6)
        if stats.fisher_exact([[a, 6 - a], [b, 5 - b]], alternative="greater").pvalue <= 0.05
    )
    assert test.nonrandomised.power_at([0.8, 0.2]) == pytest.approx(fisher)
    assert two_poisson([1, 1], exposures=[1, 4], ratio=2).power_at([6, 3]) == pytest.approx(0.05)


def test_exact_work_compiles_nothing(compiles):
    for model, name, null, _, law in FAMILIES.values():
        test = ump(model, null={name: null}, n=N)
        test.power_at({name: [null]}), test.pvalue(np.ones(N))
        envelope(model, null={name: null}, grid={name: [null * 1.1]}, n=N, tests=["less"])
        neyman_pearson(law(null), law(null * 1.1)).certificate()
    assert not compiles


COIN = ump(models.bernoulli(), null={"p": 0.3}, n=5)
KNOWN_MEAN = neyman_pearson(models.normal(), h0={"mean": 0, "sd": 1}, h1={"mean": 0, "sd": 2}, n=5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ump(models.cauchy(scale=1.0), null={"loc": 0}, n=5), "no exact test of 'loc'"),
        (lambda: ump(models.gamma(), null={"rate": 1}, n=5), r"gamma\(shape"),
        (lambda: ump(models.poisson, null={"rate": 1}, n=5), "must be a jt.Model"),
        (lambda: ump(models.poisson(), null={"rat": 1}, n=5), "Did you mean 'rate'"),
        (lambda: ump(models.poisson(), null=1.0, n=5), "names one parameter"),
        (lambda: ump(models.poisson(), null={"rate": -1}, n=5), "must be between"),
        (lambda: ump(models.poisson(), null={"rate": 0}, n=5), "alternative='greater'"),
        (lambda: ump(models.poisson(), null={"rate": 1}, n=2.5), "n must be a whole"),
        (lambda: ump(models.poisson(), null={"rate": 1e20}, n=1), "the limit is"),
        (lambda: ump(models.normal(), null={"mean": 0}, n=1), "from 2 to"),
        (lambda: ump(uniform(), null={"upper": 1}, n=1, alternative="more"), "unknown alt"),
        (lambda: jax.jit(lambda p: ump(uniform(), null={"upper": p}, n=1))(1.0), "inside jax.jit"),
        (lambda: COIN.power_at({"p": [0.5, 1.5]}), "between 0 and 1"),
        (lambda: ump(shifted_exponential(), null={"shift": 1e6}, n=10**9), "no float is near"),
        (lambda: KNOWN_MEAN.power_at({"mean": 1.0, "sd": 2.0}), "as known"),
        (lambda: COIN.power_at({}), "lacks p"),
        (lambda: COIN.pvalue(3), "write statistic="),
        (lambda: COIN.pvalue([0, 1, 2, 0, 0]), "y holds 2"),
        (lambda: COIN.pvalue(statistic=6), "from 0 to 5"),
        (lambda: COIN.pvalue(statistic=0.4), "whole numbers"),
        (lambda: sample_size(uniform(), null={"upper": 1}, truth={"upper": 1}), "satisfies"),
        (lambda: sample_size(COIN.model, null={"p": 0.5}, truth={"p": 0.5 + 1e-9}), "too close"),
        (lambda: two_poisson([1, -1]), "each count"),
        (lambda: two_poisson([1, 1], exposures=[1, 0]), "positive"),
        (lambda: two_binomial([7, 1], [5, 5]), "successes must be a whole number from 0 to 5"),
        (lambda: two_binomial(3, [5, 5]), "two numbers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jt.InputError, match=message):
        call()

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import jaxtests as jt
from jaxtests import bayes
from tests.bayes import r_values


@pytest.mark.parametrize("case", r_values.FROM_T)
def test_jzs_matches_r(case):
    *given, expected = case
    assert bayes.jzs(*given).log_bf10 == pytest.approx(expected, abs=1e-9)


def test_jzs_from_data_matches_r():
    from sklearn.datasets import load_iris
    from statsmodels.datasets import spector

    x, kind = load_iris(return_X_y=True)
    found = [
        bayes.jzs_from_data(spector.load_pandas().data.GPA, null=3),
        bayes.jzs_from_data(x[kind == 1, 1], x[kind == 2, 1]),
        bayes.jzs_from_data(x[kind == 0, 2], x[kind == 1, 2]),
    ]
    expected = r_values.SPECTOR_GPA_VS_3, r_values.IRIS_SEPAL_WIDTH, r_values.IRIS_PETAL_LENGTH
    np.testing.assert_allclose([f.log_bf10 for f in found], expected, rtol=0, atol=1e-9)
    paired = bayes.jzs_from_data(x[:20, 1], x[20:40, 1], paired=True, alternative="less")
    t = stats.ttest_rel(x[:20, 1], x[20:40, 1]).statistic
    assert paired.log_bf10 == pytest.approx(bayes.jzs(t, 20, alternative="less").log_bf10)


@pytest.mark.parametrize(
    ("t", "n", "scale"),
    [(1e3, 2, 0.7), (1e3, 3, 1e-3), (1e3, 10**7, 1), (4, 10**9, 1e-6), (6, 40, 1e-4), (0, 2, 1e3)],
)
def test_jzs_at_extremes_matches_high_precision(t, n, scale):
    def integrand(s):
        g, t2 = mpmath.exp(s), mpmath.mpf(t) ** 2
        wide = 1 + n * g * mpmath.mpf(scale) ** 2
        ratio = ((n - 1 + t2) / (n - 1 + t2 / wide)) ** (mpmath.mpf(n) / 2)
        return ratio * mpmath.exp(-1 / (2 * g)) / mpmath.sqrt(2 * mpmath.pi * g * wide)

    with mpmath.workdps(30):
        exact = mpmath.log(mpmath.fsum(map(integrand, np.arange(-8, 80, 0.125))) / 8)
    assert bayes.jzs(t, n, scale=scale).log_bf10 == pytest.approx(float(exact), abs=1e-9)


@pytest.mark.parametrize(("t", "n"), [(1.0, 2), (2.5, 12), (1000.0, 5), (40.0, 3000), (1e3, 10**6)])
def test_one_side_against_the_data_matches_the_likelihood_ratio_integrated(t, n):
    # Given the effect, the ratio of t densities is exp(-c^2 / 2) times a mean over a chi variable.
    r = stats.chi(n).ppf(stats.norm.cdf(z := np.linspace(-7, 7, 561)))
    weights = stats.norm.pdf(z) / stats.norm.pdf(z).sum()
    slope = t / np.sqrt(n - 1 + t * t)

    def ratio(c):
        return stats.cauchy.pdf(c, 0, n**0.5) * (np.exp(-c * c / 2 - c * slope * r) @ weights)

    cuts = np.r_[0, np.geomspace(1e-4, 10, 6)]
    exact = 2 * sum(integrate.quad(ratio, *cuts[i : i + 2])[0] for i in range(6))
    found = bayes.jzs(t, n, scale=1.0, alternative="less")
    assert found.log_bf10 == pytest.approx(np.log(exact), abs=1e-8)


@given(st.floats(0.01, 1e3), st.integers(2, 10**7), st.floats(0.01, 10))
def test_jzs_grows_with_t_and_its_sides_average(t, n, scale):
    both, up, down = (
        bayes.jzs([t, 1.1 * t, -t], n, None, scale, side).log_bf10
        for side in ("two-sided", "greater", "less")
    )
    assert np.isfinite(both).all()
    assert both[1] > both[0] == pytest.approx(both[2])
    assert down[0] < 0
    assert down[0] == pytest.approx(up[2])
    np.testing.assert_allclose(np.logaddexp(up, down) - np.log(2), both, atol=1e-9)


def test_a_batch_equals_its_members_and_compiles_nothing(rng, compiles):
    t, n = rng.normal(0, 3, (3, 7000)), rng.integers(2, 500, 7000)
    logs = bayes.jzs(t, n, 30).log_bf10
    for i, j in [(0, 0), (1, 1192), (2, 6999)]:
        assert logs[i, j] == pytest.approx(bayes.jzs(t[i, j], n[j], 30).log_bf10, abs=1e-10)
    assert bayes.jzs([], 10).log_bf10.shape == (0,)
    assert not compiles


def test_lindleys_paradox():
    se = np.array([1e2, 1e4, 1e6]) ** -0.5
    factor = bayes.normal_factor(2 * se, se, scale=1.0)
    np.testing.assert_allclose(factor.bf01, [1.387304, 13.536912, 135.335622], atol=5e-7)
    assert factor.posterior_h0()[2] == pytest.approx(0.992665, abs=5e-7)
    assert factor.posterior_h1(0.2)[0] == pytest.approx(1 / (1 + 4 * 1.387304))
    assert list(factor.evidence) == ["anecdotal for H0", "strong for H0", "extreme for H0"]


@pytest.mark.parametrize("estimate", [-1.0, 1.2, 3.0])
def test_a_one_sided_normal_factor_is_its_integral(estimate):
    like = stats.norm(estimate, 0.5).pdf
    exact = integrate.quad(lambda m: 2 * like(m) * stats.norm.pdf(m, 1, 2), 1, 9, epsabs=0)[0]
    found = bayes.normal_factor(estimate, 0.5, scale=2, null=1, alternative="greater")
    assert found.bf10 == pytest.approx(exact / like(1))


@pytest.mark.parametrize(
    ("side", "ends"), [("two-sided", (0, 1)), ("greater", (0.3, 1)), ("less", (0, 0.3))]
)
@pytest.mark.parametrize("k", [0, 9, 20])
def test_one_proportion_is_its_integral(k, side, ends):
    law = stats.beta(2, 3)
    mass = integrate.quad(lambda p: stats.binom.pmf(k, 20, p) * law.pdf(p), *ends, epsabs=0)[0]
    exact = mass / np.diff(law.cdf(ends))[0] / stats.binom.pmf(k, 20, 0.3)
    found = bayes.proportion_factor(k, 20, p=0.3, prior=bayes.Beta(2, 3), alternative=side)
    assert found.bf10 == pytest.approx(exact)


@pytest.mark.parametrize(
    ("k", "n"),
    [((7, 2), (10, 12)), ((0, 0), (5, 900)), ((0, 900), (900, 900)), ((3, 5000), (9, 10**4))],
)
def test_two_proportions_match_the_finite_sum(k, n):
    (a, c), (b, d) = np.add(k, 1), np.subtract(n, k) + 1
    i = np.arange(a)
    terms = special.betaln(c + i, b + d) - np.log(b + i) - special.betaln(1 + i, b)
    first_larger = special.logsumexp(terms) - special.betaln(c, d)
    both = special.betaln(a, b) + special.betaln(c, d) - special.betaln(a + c - 1, b + d - 1)
    assert bayes.two_proportion_factor(k, n).log_bf10 == pytest.approx(both)
    found = bayes.two_proportion_factor(k, n, alternative="greater").log_bf10
    assert found == pytest.approx(both + np.log(2) + first_larger, abs=1e-8)


@pytest.mark.parametrize("a", [0.005, 0.5, 300.0])
@pytest.mark.parametrize(("k", "n"), [(0, 0), (0, 10), (10, 10), (10**6, 10**7)])
def test_equal_groups_favour_neither_side(a, k, n):
    both, up = (
        bayes.two_proportion_factor([k, k], n, prior=bayes.Beta(a, a), alternative=side).log_bf10
        for side in ("two-sided", "greater")
    )
    assert up == pytest.approx(both, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bayes.jzs(np.nan, 10), "t must be finite"),
        (lambda: bayes.jzs(2, 1), "n1 must be a whole number from 2"),
        (lambda: bayes.jzs(2, 1, 1), "3 or more"),
        (lambda: bayes.jzs([1, 2], [5, 6, 7]), "shapes do not fit"),
        (lambda: bayes.jzs(2, 10, alternative="larger"), "unknown alternative"),
        (lambda: bayes.jzs_from_data([0.1, 0.1, 0.1]), "do not vary"),
        (lambda: bayes.jzs_from_data([1, 2, np.nan]), "position 2"),
        (lambda: bayes.jzs_from_data([1, 2, 4], [1, 2], paired=True), "same length"),
        (lambda: bayes.normal_factor(1, 1, scale=np.inf), "scale must be positive and finite"),
        (lambda: bayes.proportion_factor(11, 10), "at most trials"),
        (lambda: bayes.proportion_factor(3, 10, p=50), "for 50% write 0.5"),
        (lambda: bayes.jzs(2, 10).posterior_h1(99), "for 99% write 0.99"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(jt.InputError, match=words):
        call()

"""Textbook results, computed with SciPy and given to six decimals. The level is 0.05."""

import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from jaxtests.models import shifted_exponential, uniform
from jaxtests.optimal import neyman_pearson, two_poisson, ump

POISSON, NORMAL = jt.models.poisson(), jt.models.normal(sd=1.0)


def digits(expected):
    return pytest.approx(expected, abs=5.1e-7, rel=0)


@pytest.mark.parametrize(
    "test",
    [
        neyman_pearson(stats.poisson(5), stats.poisson(10)),
        neyman_pearson(*(stats.poisson.pmf(np.arange(60), mean) for mean in (5, 10))),
    ],
    ids=["laws", "vectors"],
)
def test_poisson_total(test):
    assert test.phi([0, 8, 9, 10, 59]) == digits([0, 0, 0.501080, 1, 1])
    assert (test.size, test.power) == digits((0.05, 0.604760))
    assert (test.nonrandomised.size, test.nonrandomised.power) == digits((0.031828, 0.542070))
    assert test.certificate().optimum == digits(0.604760)
    assert test.certificate().ok
    assert not test.nonrandomised.certificate().ok


def test_poisson_model():
    test = ump(POISSON, null={"rate": 1.0}, n=5, alternative="greater", alpha=0.05)
    assert (test.critical, test.gamma) == digits((9, 0.501080))
    assert test.power_at({"rate": 2.0}) == digits(0.604760)
    simple = neyman_pearson(POISSON, h0={"rate": 1.0}, h1={"rate": 2.0}, n=5).nonrandomised
    assert (simple.size, simple.power) == digits((0.031828, 0.542070))


def test_normal_mean():
    test = neyman_pearson(NORMAL, h0={"mean": 0.0}, h1={"mean": 1.0}, n=10)
    assert (test.critical, test.power) == digits((0.520148, 0.935420))
    laws = neyman_pearson(stats.norm(0, 10**-0.5), stats.norm(1, 10**-0.5))
    assert (*laws.region[0], laws.power) == digits((0.520148, np.inf, 0.935420))


def test_exponential_mean():
    test = neyman_pearson(jt.models.exponential(), h0={"rate": 1.0}, h1={"rate": 0.5}, n=10)
    assert (test.rejects, test.critical) == ("above", digits(15.705216))
    (region,) = neyman_pearson(stats.gamma(10), stats.gamma(10, scale=2)).region
    assert region == digits((15.705216, np.inf))


def test_cauchy_region_is_bounded():
    test = neyman_pearson(stats.cauchy(0), stats.cauchy(1))
    (region,) = test.region
    assert region == digits((1.365453, 1.944331))
    assert (test.threshold, test.power) == digits((2.526970, 0.129361))
    assert test.unique
    assert test.phi([1.3, 1.5, 100]).tolist() == [0, 1, 0]


def test_uniform_test_is_not_unique():
    test = neyman_pearson(stats.beta(5, 1), stats.beta(5, 1, scale=2))
    assert (test.size, test.power) == pytest.approx((0.05, 0.9703125), abs=1e-12)
    assert not test.unique
    assert test.region == [pytest.approx((0.95**0.2, 2))]
    model = neyman_pearson(uniform(), h0={"upper": 1.0}, h1={"upper": 2.0}, n=5)
    assert model.power == pytest.approx(0.9703125, abs=1e-12)


def test_binomial_test_is_the_same_for_every_alternative():
    test = ump(jt.models.bernoulli(), null={"p": 0.3}, n=20, alternative="greater")
    assert (test.critical, test.gamma) == digits((9, 0.031178))
    counts = np.arange(21)
    for p in 0.31, 0.5, 0.99:
        best = neyman_pearson(stats.binom(20, 0.3), stats.binom(20, p))
        assert best.phi(counts) == pytest.approx(test.phi(statistic=counts), abs=1e-12)
    assert np.all(np.diff(test.power_at({"p": np.linspace(0, 0.95, 96)})) > 0)


def test_no_two_sided_ump_test_of_a_normal_mean():
    one, two = (
        ump(NORMAL, null={"mean": 0.0}, n=25, alternative=a) for a in ("greater", "two-sided")
    )
    assert one.power_at({"mean": [0.4, -0.3]}) == digits([0.638760, 0.000831])
    assert two.power_at({"mean": [0.4, -0.3]}) == digits([0.516005, 0.323041])
    assert (one.kind, two.kind) == ("UMP", "UMPU")
    assert "No test is uniformly most powerful" in str(two)


def test_normal_variance():
    test = ump(jt.models.normal(mean=0.0), null={"sd": 1.0}, n=10, alternative="greater")
    assert test.critical == digits(18.307038)


@pytest.mark.parametrize("n", [1, 5, 1000])
def test_uniform_upper_end(n):
    test = ump(uniform(), null={"upper": 1.0}, n=n, alternative="greater")
    assert test.critical == pytest.approx(0.95 ** (1 / n), rel=1e-14)


def test_uniform_has_a_two_sided_ump_test():
    test = ump(uniform(), null={"upper": 1.0}, n=5)
    assert test.kind == "UMP"
    assert test.critical == pytest.approx((0.05**0.2, 1.0))
    assert test.power_at({"upper": 0.8}) == digits(0.152588)


def test_shifted_exponential():
    test = ump(shifted_exponential(), null={"shift": 0.0}, n=10, alternative="greater")
    assert (test.critical, test.power_at({"shift": 0.2})) == digits((0.299573, 0.369453))


def test_von_bortkiewiczs_horse_kicks():
    test = ump(POISSON, null={"rate": 0.61}, n=280, alternative="greater").nonrandomised
    assert test.phi(statistic=[193, 194]).tolist() == [0, 1]
    assert test.size == digits(0.043362)
    deaths = np.repeat(np.arange(5), [144, 91, 32, 11, 2])
    assert test.pvalue(deaths) == test.pvalue(statistic=196) == digits(0.031484)


def test_two_poisson_counts():
    assert two_poisson([12, 4], alternative="greater").pvalue == digits(0.038406)


def test_smallest_fixed_test_of_a_coin():
    test = jt.optimal.sample_size(
        jt.models.bernoulli(), null={"p": 0.05}, truth={"p": 0.15}, power=0.9, alternative="greater"
    )
    assert (test.n, test.critical, test.gamma) == (77, 7, 0)


def test_unequal_normal_variances():
    assert neyman_pearson(stats.norm(0, 1), stats.norm(1, 2)).power == digits(0.402095)

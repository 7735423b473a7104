import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import jaxtests as jt
from jaxtests.optimal import least_favourable, neyman_pearson


def program(nulls, f1, alpha):
    """The most power of any test, from the linear program as a textbook states it."""
    return -optimize.linprog(-f1, nulls, np.full(len(nulls), alpha), bounds=(0, 1)).fun


@st.composite
def finite_problems(draw, hypotheses=2):
    """Small whole weights, so that tied ratios and impossible outcomes are common."""
    size = draw(st.integers(1, 12))
    weights = st.lists(st.integers(0, 6), min_size=size, max_size=size).filter(any)
    rows = np.array([draw(weights) for _ in range(hypotheses)], float)
    return rows / rows.sum(1, keepdims=True)


LEVELS = st.sampled_from([0.01, 0.05, 0.25, 0.5]) | st.floats(0.001, 0.999)


@settings(max_examples=150)
@given(finite_problems(), LEVELS)
def test_power_equals_the_linear_programs(problem, alpha):
    f0, f1 = problem
    test, best = neyman_pearson(f0, f1, alpha=alpha), program([f0], f1, alpha)
    phi = test.phi(np.arange(len(f0)))
    assert np.all((phi >= 0) & (phi <= 1))
    assert (f0 @ phi, f1 @ phi) == pytest.approx((test.size, best), abs=1e-9)
    assert test.power == pytest.approx(best, abs=1e-9)
    assert test.size == pytest.approx(min(alpha, f0[f1 > 0].sum()), abs=1e-12)
    assert test.certificate().ok


@settings(max_examples=60)
@given(finite_problems(hypotheses=4), LEVELS)
def test_composite_power_equals_the_linear_programs(problem, alpha):
    *nulls, f1 = problem
    test = least_favourable(nulls, f1, alpha=alpha)
    assert test.power == pytest.approx(program(nulls, f1, alpha), abs=1e-9)
    assert test.size <= alpha + 1e-12
    # Least favourable: against that mixture alone, no test does any better.
    mixed = neyman_pearson(test.weights @ nulls, f1, alpha=alpha)
    assert mixed.power == pytest.approx(test.power, abs=1e-9)


def test_certificate_of_probabilities_over_many_powers_of_ten(rng):
    f0, f1 = rng.dirichlet(np.full(5000, 0.1), size=2)
    for alpha in 0.05, 1e-7:
        test = neyman_pearson(f0, f1, alpha=alpha)
        assert test.certificate().ok
        assert test.certificate().optimum == pytest.approx(test.power, rel=1e-7)


def test_ratios_equal_but_for_rounding_are_randomised_together():
    f0 = np.array([0.01, 0.03, 0.07, 0.11, 0.78])
    f1 = np.array([0.03, 0.09, 0.21, 0.33, 0.34])
    assert len(set(f1[:4] / f0[:4])) > 1
    for test in neyman_pearson(f0, f1), least_favourable([f0], f1):
        assert test.phi(np.arange(5)) == pytest.approx([0.05 / 0.22] * 4 + [0])
    symmetric = neyman_pearson(stats.binom(30, 0.5), stats.betabinom(30, 2, 2))
    assert symmetric.boundary == [(10, 10), (20, 20)]


def test_ratios_that_really_differ_are_kept_apart():
    test = neyman_pearson([0.05, 0.05, 0.9], [0.1, 0.1 + 1e-10, 0.8 - 1e-10])
    assert test.phi([0, 1, 2]).tolist() == [0, 1, 0]


def test_a_level_met_exactly_needs_no_randomising():
    test = neyman_pearson([0.1, 0.2, 0.7], [0.5, 0.4, 0.1], alpha=0.3)
    assert (test.region, test.boundary, test.gamma) == ([0, 1], [], 0)


def test_labelled_outcomes_are_matched_by_label():
    f0, f1 = pd.Series({"<a>": 0.5, "b": 0.5}), {"c": 0.8, "b": 0.2}
    test = neyman_pearson(f0, f1)
    assert test.phi(["<a>", "b", "c"]) == pytest.approx([0, 0.1, 1])
    assert test.phi("c") == 1
    with pytest.raises(jt.InputError, match="unknown outcome"):
        test.phi("d")
    halves = [stats.rv_discrete(values=([0.5, 1.5], p)) for p in ([0.9, 0.1], [0.2, 0.8])]
    assert neyman_pearson(*halves).phi(1.5) == pytest.approx(0.5)


@pytest.mark.parametrize("alpha", [1e-9, 0.05, 0.7])
@pytest.mark.parametrize(
    ("f0", "f1"),
    [
        (stats.poisson(5), stats.nbinom(2, 0.3)),
        (stats.nbinom(2, 0.3), stats.poisson(5)),
        (stats.binom(10**5, 0.01), stats.poisson(1010)),
        (stats.skellam(3, 3), stats.dlaplace(0.4)),
        (stats.betabinom(400, 2, 3), stats.binom(500, 0.5)),
        (stats.poisson(0), stats.geom(0.2, loc=-1)),
        (stats.rv_discrete(values=([1, 50, 700], [0.2, 0.5, 0.3])), stats.geom(0.02)),
    ],
)
def test_discrete_laws_agree_with_listing_every_outcome(f0, f1, alpha):
    outcomes = np.arange(-200, 3000)
    listed = neyman_pearson(f0.pmf(outcomes), f1.pmf(outcomes), alpha=alpha)
    test = neyman_pearson(f0, f1, alpha=alpha)
    assert (test.size, test.power) == pytest.approx((listed.size, listed.power), rel=1e-6)
    assert f1.pmf(outcomes) @ test.phi(outcomes) == pytest.approx(test.power, rel=1e-6)


def test_heavy_and_wide_discrete_laws():
    test = neyman_pearson(stats.yulesimon(2), stats.yulesimon(0.5))
    assert test.region == [(6, np.inf)]
    assert test.nonrandomised.power == pytest.approx(stats.yulesimon(0.5).sf(5))
    wide = neyman_pearson(stats.geom(1e-9), stats.geom(5e-10))
    assert wide.power == pytest.approx(0.05**0.5, rel=1e-8)


def test_a_far_tail_of_a_large_poisson_mean_has_the_size_that_it_claims():
    test = neyman_pearson(stats.poisson(1e8), stats.poisson(1.0005e8), alpha=1e-7).nonrandomised
    ((first, _),) = test.region
    with mpmath.workdps(30):
        size = 1 - mpmath.gammainc(first, 1e8, regularized=True)
    assert test.size == pytest.approx(float(size), rel=1e-8)
    assert 0.999e-7 < test.size <= 1e-7


MIXTURE = stats.Mixture([stats.Normal(mu=-3, sigma=0.3), stats.Normal(mu=1, sigma=0.01)])


@pytest.mark.parametrize(
    ("f0", "f1", "alpha", "pieces"),
    [
        (stats.cauchy(0), stats.cauchy(1), 0.5, 2),
        (stats.cauchy(0), stats.cauchy(1), 1e-8, 1),
        (stats.cauchy(), stats.norm(), 0.05, 2),
        (stats.norm(), stats.cauchy(), 0.05, 2),
        (stats.laplace(0), stats.laplace(1), 0.05, 1),
        (stats.beta(2, 2), stats.beta(0.1, 0.5), 0.05, 2),
        (stats.lognorm(0.5), stats.expon(), 0.2, 2),
        (stats.Normal(), MIXTURE, 0.05, 2),
        (stats.gamma(1e6), stats.gamma(1e6, scale=1.001), 0.05, 1),
        (stats.beta(1e6, 1e6), stats.beta(5e5, 5e5), 0.05, 2),
        (stats.norm(1e3, 1e-3), stats.t(3, 1e3, 1e-3), 0.05, 2),
    ],
)
def test_a_continuous_region_meets_the_lemmas_conditions(f0, f1, alpha, pieces, rng):
    test = neyman_pearson(f0, f1, alpha=alpha)
    assert (len(test.region), test.boundary) == (pieces, [])
    for law, expected in (f0, alpha), (f1, test.power):
        assert sum(law.cdf(b) - law.cdf(a) for a, b in test.region) == pytest.approx(expected)
    shares = rng.random(4000)
    x = np.concatenate([(getattr(law, "ppf", None) or law.icdf)(shares) for law in (f0, f1)])
    excess = f1.logpdf(x) - f0.logpdf(x) - test.log_threshold
    clear = np.abs(excess) > 1e-6
    assert np.array_equal(test.phi(x)[clear], excess[clear] > 0)


@given(st.floats(-30, 30), st.floats(-8, 8), st.floats(1e-6, 6), st.floats(-60, -0.01))
def test_normal_shift_in_any_units(mean, log_sd, shift, log_alpha):
    sd, alpha = 10**log_sd, 10**log_alpha
    test = neyman_pearson(
        stats.norm(mean * sd, sd), stats.norm((mean + shift) * sd, sd), alpha=alpha
    )
    assert test.size == pytest.approx(alpha, rel=1e-7, abs=0)
    assert test.power == pytest.approx(
        stats.norm.sf(stats.norm.isf(alpha) - shift), rel=1e-7, abs=0
    )


def test_a_law_with_only_a_density():
    class Bell(stats.rv_continuous):
        def _pdf(self, x):
            return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)

    test = neyman_pearson(Bell()(), stats.cauchy())
    assert test.power == pytest.approx(2 * stats.cauchy.sf(stats.norm.isf(0.025)))


def test_a_composite_region_is_not_scattered_where_the_program_is_indifferent():
    (region,) = least_favourable([stats.norm(0), stats.norm(-1)], stats.norm(9)).region
    assert region[1] == np.inf
    flat = least_favourable([stats.uniform(0, 1), stats.uniform(0, 1.5)], stats.uniform(0, 2))
    assert (flat.region, flat.boundary) == ([(1.5, 2)], [(0, 1.5)])
    nulls = [stats.binom(10**6, p) for p in (0.29, 0.3, 0.303)]
    assert len(least_favourable(nulls, stats.binom(10**6, 0.301)).region) == 1


def test_laws_that_are_identical_disjoint_or_finer_than_doubles():
    same = neyman_pearson(stats.norm(), stats.norm())
    assert (same.size, same.power, same.unique) == (pytest.approx(0.05), pytest.approx(0.05), False)
    apart = neyman_pearson(stats.uniform(0, 1), stats.uniform(2, 1))
    assert (apart.region, apart.size, apart.power) == ([(2, 3)], 0, 1)
    coarse = neyman_pearson(stats.norm(1e15), stats.norm(1e15 + 1))
    assert coarse.size == pytest.approx(0.05)


def test_a_one_sided_null_is_least_favourable_at_its_edge():
    test = least_favourable({m: stats.norm(m) for m in np.linspace(-2, 0, 11)}, stats.norm(1))
    assert test.region == [pytest.approx((stats.norm.isf(0.05), np.inf))]
    assert test.to_frame().set_index("null")["weight"][0.0] == 1
    assert test.sizes == pytest.approx(stats.norm.sf(stats.norm.isf(0.05) - np.linspace(-2, 0, 11)))


def test_equivalence_puts_half_the_weight_on_each_margin():
    test = least_favourable([stats.norm(m) for m in (-3, -2, 2, 3)], stats.norm(0))
    end = optimize.brentq(lambda c: stats.norm.cdf(c - 2) - stats.norm.cdf(-c - 2) - 0.05, 0, 2)
    assert test.region == [pytest.approx((-end, end), abs=1e-7)]
    assert test.weights == pytest.approx([0, 0.5, 0.5, 0], abs=1e-4)


def test_a_null_with_many_binding_points_is_proved_optimal():
    test = least_favourable([stats.norm(m) for m in np.linspace(-3, 3, 13)], stats.norm(0, 2))
    assert (test.region[0][0], test.region[-1][1]) == (-np.inf, np.inf)
    assert test.sizes[test.weights > 0] == pytest.approx(0.05)
    assert test.certificate().ok


@pytest.mark.parametrize(
    ("f0", "f1", "message"),
    [
        ([0.5, 0.6, -0.1], [0.2, 0.3, 0.5], "f0 gives outcome 2 the probability -0.1"),
        ([0.5, 0.5], [0.5, np.nan], "f1 gives outcome 1 .* NaN"),
        ([0.5, 0.4], [0.5, 0.5], "f0 sums to 0.9; probabilities must sum to 1"),
        ([0.5, 0.5], [np.inf, 0], "sums to inf"),
        ([], [], "sums to 0"),
        ([0.5, 0.5], [0.2, 0.3, 0.5], "2 outcomes but f1 has 3"),
        ([[0.5, 0.5]], [[0.5, 0.5]], "flat vector"),
        (["a", "b"], [0.5, 0.5], "flat vector"),
        ([0.5, 0.5], None, "f1 must be"),
        ([0.5, 0.5], stats.bernoulli(0.2), "all in one form"),
        (stats.poisson(1), stats.norm(), "discrete and continuous"),
        (stats.poisson, stats.poisson(1), "freeze it"),
        (stats.norm(0, -1), stats.norm(), "impossible parameters"),
        (stats.norm([0, 1]), stats.norm(), "one distribution of one number"),
        (stats.multivariate_normal([0, 0]), stats.norm(), "one distribution of one number"),
        (stats.vonmises(1), stats.vonmises(2), "one is unreliable"),
        (stats.poisson(1, loc=0.5), stats.poisson(2), "not whole numbers"),
    ],
)
def test_bad_hypotheses_are_named(f0, f1, message):
    with pytest.raises(jt.InputError, match=message):
        neyman_pearson(f0, f1)


def test_bad_options_are_named():
    f0, f1 = stats.poisson(1), stats.poisson(2)
    for call, message in [
        (lambda: neyman_pearson(f0, f1, alpha=5), "alpha must be"),
        (lambda: neyman_pearson(f0, f1, n=10), "sufficient statistic"),
        (lambda: neyman_pearson(f0, f1).phi(1.5), "whole numbers"),
        (lambda: neyman_pearson([1, 0], [0, 1]).phi(-1), "numbered from 0 to 1"),
        (lambda: least_favourable(f0, f1), "a list or a dict"),
        (lambda: least_favourable([[1, 0], [1, 1]], [0, 1]), r"nulls\[1\] sums to 2"),
        (lambda: neyman_pearson(*np.full((2, 10**6), 1e-6)).certificate(), "the limits are"),
    ]:
        with pytest.raises(jt.InputError, match=message):
            call()


def test_pvalues_are_the_nulls_chance_of_a_ratio_as_large():
    x, counts = np.array([-3.0, 0.2, 2.0, 20.0]), np.array([0, 9, 60])
    for f0, f1, at, expected in [
        (stats.norm(), stats.norm(1), x, stats.norm.sf(x)),
        (stats.norm(), stats.norm(0, 2), x, 2 * stats.norm.sf(abs(x))),
        (stats.poisson(5), stats.poisson(10), counts, stats.poisson(5).sf(counts - 1)),
        (stats.uniform(0, 2), stats.uniform(1, 2), [0.5, 1.5, 2.5], [1, 0.5, 0]),
        ([0.5, 0.3, 0.2, 0], [0, 0.3, 0.2, 0.5], [0, 1, 2, 3], [1, 0.5, 0.5, 0]),
        ({"a": 0.9, "b": 0.1}, {"a": 0.5, "b": 0.5}, "b", 0.1),
    ]:
        assert neyman_pearson(f0, f1).pvalue(at) == pytest.approx(expected, rel=1e-7, abs=0)
    cauchy = neyman_pearson(stats.cauchy(0), stats.cauchy(1))
    assert cauchy.pvalue(cauchy.region[0]) == pytest.approx([0.05, 0.05], rel=1e-7)
    with pytest.raises(jt.InputError, match="no likelihood ratio"):
        neyman_pearson(stats.expon(), stats.expon(0, 2)).pvalue(-1)


def test_outcomes_are_never_paired_by_guesswork():
    counted = pd.Series([1, 1, 1, 0]).value_counts(normalize=True)
    with pytest.raises(jt.InputError, match="f1 labels its outcomes"):
        neyman_pearson([0.5, 0.5], counted)
    assert neyman_pearson([0.5, 0.5], counted.sort_index()).boundary == [1]
    with pytest.raises(jt.InputError, match="f1 must be given"):
        neyman_pearson(stats.norm())
    labelled = neyman_pearson({"a": 0.5, "b": 0.5}, {"a": 0.1, "b": 0.9})
    assert labelled.phi(np.array("b")) == pytest.approx(0.1)
    with pytest.raises(jt.InputError, match="unknown outcome"):
        labelled.phi([["a"]])

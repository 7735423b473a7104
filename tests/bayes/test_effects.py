import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats import proportion, weightstats

import jaxtests as jt
from jaxtests import bayes


def test_the_worked_conversion_example():
    large = bayes.two_proportions([101_000, 100_000], [10**6] * 2, method="wald")
    small = bayes.two_proportions([1010, 1000], [10**4] * 2, method="wald")
    found = [large.statistic, large.pvalue, *large.difference[1:]]
    found += [small.statistic, *small.difference[1:]]
    expected = [2.351809, 0.018682, 0.000167, 0.001833, 0.235181, -0.007334, 0.009334]
    np.testing.assert_allclose(found, expected, atol=5e-7, rtol=0)


@pytest.mark.parametrize(
    ("k", "n", "expected"),
    [
        ((56, 48), (70, 80), (0.0533, 0.3377)),
        ((9, 3), (10, 10), (0.1821, 0.8370)),
        ((5, 0), (56, 29), (-0.0313, 0.1926)),
        ((0, 0), (10, 20), (-0.1611, 0.2775)),
        ((10, 0), (10, 20), (0.7225, 1.0)),
    ],
)
def test_mees_interval_as_in_newcombes_1998_examples(k, n, expected):
    assert bayes.two_proportions(k, n).difference[1:] == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("measure", "compare"), [("ratio", "ratio"), ("odds_ratio", "odds-ratio")])
def test_ratios_match_statsmodels(measure, compare):
    for end in getattr(bayes.two_proportions([15, 6], [40, 52]), measure)[1:]:
        peer = proportion.score_test_proportions_2indep(
            15, 40, 6, 52, value=end, compare=compare, correction=False
        )
        assert peer.pvalue == pytest.approx(0.05)
    wald = getattr(bayes.two_proportions([15, 6], [40, 52], method="wald"), measure)
    method = "log" if measure == "ratio" else "logit"
    peer = proportion.confint_proportions_2indep(15, 40, 6, 52, method=method, compare=compare)
    assert wald[1:] == pytest.approx(peer)


SHARES, SIZES = st.sampled_from([0, 1e-6, 0.1, 0.5, 0.9, 1]), st.sampled_from([1, 7, 300, 10**9])


@given(SHARES, SHARES, SIZES, SIZES)
def test_intervals_hold_the_estimate_and_agree_with_the_test(first, second, n1, n2):
    k, n = [round(first * n1), round(second * n2)], [n1, n2]
    found, swapped = bayes.two_proportions(k, n), bayes.two_proportions(k[::-1], n[::-1])
    for name, (estimate, low, high) in found.effects.items():
        assert low < high
        assert np.isnan(estimate) or low <= estimate <= high
        assert (low < (name != "difference") < high) == (found.pvalue > 0.05)
    assert swapped.difference.low == pytest.approx(-found.difference.high, rel=1e-6)
    if 0 < sum(k) < sum(n):
        table = [k, np.subtract(n, k)]
        pearson = stats.chi2_contingency(np.array(table, float), correction=False).statistic
        assert found.statistic**2 == pytest.approx(pearson, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("shift", [-0.8, 0.1, 300.0])
def test_two_means_match_scipy(rng, shift):
    x, y = rng.normal(shift, 1, 12), rng.normal(0, 2, 12)
    for options, peer in [
        ({}, stats.ttest_ind(x, y, equal_var=False)),
        ({"paired": True}, stats.ttest_rel(x, y)),
        ({"equal_var": True}, stats.ttest_ind(x, y)),
    ]:
        found = bayes.two_means(x, y, **options)
        assert found.pvalue == pytest.approx(peer.pvalue, rel=1e-9, abs=0)
        assert found.difference[1:] == pytest.approx(tuple(peer.confidence_interval()))
    tails = stats.nct.cdf(peer.statistic, 22, np.array(found.cohens_d[1:]) * 6**0.5)
    np.testing.assert_allclose(tails, [0.975, 0.025], atol=1e-8)


def test_equivalence_matches_statsmodels(rng):
    x, y = rng.normal(0.1, 1, 90), rng.normal(0, 2, 70)
    test = bayes.two_means(x, y).equivalence((-0.5, 0.8))
    assert test.pvalue == pytest.approx(weightstats.ttost_ind(x, y, -0.5, 0.8, "unequal")[0])
    rates = bayes.two_proportions([105, 100], [1000, 990])
    peer = proportion.tost_proportions_2indep(
        105, 1000, 100, 990, 0.8, 1.25, method="score", compare="ratio", correction=False
    )
    assert rates.equivalence(1.25, measure="ratio").pvalue == pytest.approx(peer.pvalue)
    for margin in 0.02, 0.03:
        test = rates.equivalence(margin)
        assert test.equivalent == (-margin < test.low and test.high < margin) == (margin == 0.03)


def test_the_summary_compares_the_second_arm_with_the_first(rng):
    found = bayes.ab_summary(successes={"a": 911, "b": 968}, trials={"b": 9088, "a": 9120})
    assert found.effect == pytest.approx(968 / 9088 - 911 / 9120)
    assert found.pvalue == pytest.approx(proportion.proportions_ztest([911, 968], [9120, 9088])[1])
    assert found.log_bf10 == pytest.approx(
        bayes.two_proportion_factor([911, 968], [9120, 9088]).log_bf10
    )
    x, y = rng.normal(size=(2, 30))
    means = bayes.ab_summary(values={"old": x, "new": y}, margin=1)
    peer = stats.ttest_ind(y, x, equal_var=False)
    assert means.interval == pytest.approx(tuple(peer.confidence_interval()))
    assert "new less old" in repr(means)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bayes.two_proportions([0, 3], [9, 9], method="wald"), "score"),
        (lambda: bayes.two_proportions([0.1, 0.2], [9, 9]), "whole number"),
        (lambda: bayes.two_proportions([0, 0], [0, 9]), "trials"),
        (lambda: bayes.two_proportions([1, 2], [9, 9], level=95), "write 0.95"),
        (lambda: bayes.two_proportions([1, 2], [9, 9]).equivalence(2), "percentage points"),
        (lambda: bayes.two_means([1], [1, 2]), "2 or more"),
        (lambda: bayes.ab_summary(successes={"a": 1, "b": 2}), "trials"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(jt.InputError, match=words):
        call()

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

from jaxtests import FitError, InputError
from jaxtests.classify import compare_auc, population_roc, roc
from jaxtests.decision import bayes_rule
from jaxtests.optimal import neyman_pearson
from tests.classify.data import plain_delong

SEEDS = st.integers(0, 10**6)


def scored(seed, count=40):
    """Two correlated scores, with many ties or none."""
    rng = np.random.default_rng(seed)
    labels = np.r_[0, 0, 1, 1, rng.random(count - 4) < rng.uniform(0.1, 0.9)]
    a = rng.normal(size=count) + labels
    return labels, a.round(rng.choice([0, 1, 12])), (a + rng.normal(size=count)).round(1)


@given(SEEDS)
def test_areas_equal_a_count_of_all_pairs(seed):
    labels, a, b = scored(seed)
    areas, covariance = plain_delong(labels, a, b)
    curves, test = roc(labels, np.c_[a, b]), compare_auc(labels, a, b)
    assert_allclose([curves.auc, (curves.gini + 1) / 2], [areas, areas])
    assert_allclose(curves.variance, covariance.diagonal())
    assert_allclose(curves.covariance, covariance, atol=1e-15)
    z = (areas[0] - areas[1]) / np.sqrt(covariance @ [1, -1] @ [1, -1])
    assert_allclose([test.statistic, test.pvalue], [z, 2 * stats.norm.sf(abs(z))], atol=1e-12)
    assert_allclose(compare_auc(labels, a, b, alternative="greater").pvalue, stats.norm.sf(z))
    assert_allclose(compare_auc(labels, a, b, alternative="less").pvalue, stats.norm.cdf(z))
    assert_allclose(curves.compare(against=1).to_frame().statistic, z, atol=1e-12)
    assert_allclose(curves.ks[0], stats.ks_2samp(a[labels == 1], a[labels == 0]).statistic)


@given(SEEDS, st.booleans())
def test_curves_match_scikit_learn(seed, is_weighted):
    labels, scores, _ = scored(seed)
    weights = np.random.default_rng(seed).exponential(size=40) if is_weighted else None
    curve, peer = roc(labels, scores, sampling_weights=weights), {"sample_weight": weights}
    expected = metrics.roc_curve(labels, scores, drop_intermediate=False, **peer)
    assert_allclose([curve.fpr, curve.tpr, curve.thresholds], expected)
    assert_allclose(curve.auc, metrics.roc_auc_score(labels, scores, **peer))
    ours = curve.precision_recall()
    precision, recall, _ = metrics.precision_recall_curve(labels, scores, **peer)
    assert_allclose([ours.precision, ours.recall], [precision[-2::-1], recall[-2::-1]])
    assert_allclose(ours.average_precision, metrics.average_precision_score(labels, scores, **peer))


def test_precision_at_another_prevalence_is_that_of_reweighted_rows():
    labels, scores, _ = scored(1)
    weights = np.where(labels, 0.01 / labels.mean(), 0.99 / (1 - labels.mean()))
    expected = metrics.average_precision_score(labels, scores, sample_weight=weights)
    assert roc(labels, scores).precision_recall(0.01).average_precision == pytest.approx(expected)


@given(SEEDS)
def test_frequency_weights_are_repeated_rows(seed):
    labels, a, b = scored(seed)
    counts = np.r_[1, 1, 1, 1, np.random.default_rng(seed).integers(0, 4, 36)]
    long = [np.repeat(column, counts) for column in (labels, a, b)]
    weighted, repeated = roc(labels, a, freq_weights=counts), roc(*long[:2])
    pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame())
    assert str(weighted) == str(repeated)
    test = compare_auc(labels, a, b, freq_weights=counts)
    assert test.statistic == pytest.approx(compare_auc(*long).statistic)


def test_sampling_weights_have_no_scale_and_the_right_variance(rng):
    labels, scores, _ = scored(2)
    by_class = roc(labels, scores, sampling_weights=np.where(labels, 1, 20))
    assert by_class.variance == pytest.approx(roc(labels, scores).variance)
    labels, weights = np.arange(400) % 2, rng.choice([1, 10], 400, p=[0.7, 0.3])
    shift = labels * np.where(weights > 1, 0.5, 1.5)
    curves = roc(labels, rng.normal(size=(400, 1500)) + shift[:, None], sampling_weights=weights)
    assert curves.variance.mean() / curves.auc.var() == pytest.approx(1, abs=4 * np.sqrt(2 / 1500))


@given(SEEDS, st.floats(0.1, 30), st.sampled_from([None, 0.02, 0.5]))
def test_the_best_threshold_is_the_cheapest_of_all(seed, miss, prevalence):
    labels, scores, _ = scored(seed)
    share = prevalence or labels.mean()

    def cost(threshold):
        flagged = scores >= threshold
        missed, false = 1 - flagged[labels == 1].mean(), flagged[labels == 0].mean()
        return share * miss * missed + (1 - share) * 2 * false

    best = roc(labels, scores).best_threshold(miss=miss, false_alarm=2, prevalence=prevalence)
    assert_allclose([best.cost, cost(best.threshold)], min(map(cost, [*scores, np.inf])))


@given(SEEDS, st.floats(0, 1))
def test_the_fixed_size_threshold_is_the_most_powerful(seed, size):
    labels, scores, _ = scored(seed)
    rates = np.array(
        [[np.mean(scores[labels == k] >= t) for k in (0, 1)] for t in [*scores, np.inf]]
    )
    point = roc(labels, scores).threshold_at(size)
    assert point.tpr == pytest.approx(rates[rates[:, 0] <= size + 1e-13, 1].max())
    assert np.mean(scores[labels == 0] >= point.threshold) == pytest.approx(point.fpr)
    assert point.fpr <= size + 1e-12


def test_randomising_at_a_threshold_gives_neyman_and_pearsons_test():
    null, other = np.array([50, 30, 16, 4]), np.array([10, 20, 30, 40])
    curve = roc(np.repeat([0, 1], 4), np.tile(np.arange(4), 2), freq_weights=np.r_[null, other])
    point, test = curve.threshold_at(0.1), neyman_pearson(null / 100, other / 100, alpha=0.1)
    assert_allclose(
        [point.threshold, point.gamma, point.randomised_tpr], [3, test.phi(2), test.power]
    )


@pytest.mark.parametrize(
    "laws",
    [
        (stats.cauchy(0), stats.cauchy(1)),
        (stats.uniform(0, 1), stats.uniform(0.2, 2)),
        (stats.poisson(5), stats.nbinom(3, 0.3)),
        (stats.binom(10**6, 0.5), stats.binom(10**6, 0.501)),
        ([0.1, 0.2, 0.3, 0.4, 0], [0.07, 0.14, 0.21, 0.08, 0.5]),
    ],
)
def test_the_ratios_curve_holds_the_best_tests_and_the_bayes_rules(laws):
    best, raw = population_roc(*laws), population_roc(*laws, lambda x: x)
    for size in (0.01, 0.3):
        power = best.threshold_at(size).randomised_tpr
        assert power == pytest.approx(neyman_pearson(*laws, alpha=size).power, abs=1e-7)
        assert power >= raw.threshold_at(size).randomised_tpr - 1e-9
    cheapest = best.best_threshold(miss=3, prevalence=0.2).cost
    assert cheapest == pytest.approx(bayes_rule(laws, [0.8, 0.2], [1, 3]).bayes_risk, abs=1e-7)


def test_only_equal_scores_tie():
    assert roc([0, 1, 0, 1], 1 + 1e-12 * np.array([0, 2, 1, 3])).auc == 1
    assert roc([0, 1, 0, 1], [0.0, -0.0, -0.0, 0.0]).auc == 0.5
    times = roc([0, 1, 0, 1], 2**60 + np.array([0, 2, 1, 3]))
    assert times.auc == 1
    assert int(times.best_threshold().threshold) == 2**60 + 2


def test_tied_reversed_and_infinite_scores():
    labels, scores, _ = scored(3)
    tied = roc(labels, np.ones(40))
    assert (tied.auc, tied.gini, tied.ks, tied.variance) == (0.5, 0, 0, 0)
    reverse, curve = roc(labels, -scores), roc(labels, scores)
    assert reverse.auc == pytest.approx(1 - curve.auc)
    assert reverse.auc < 0.5
    assert reverse.ks == pytest.approx(curve.ks)
    endless = np.array([-np.inf, np.inf, 0, np.inf])
    curve = roc([0, 0, 1, 1], endless)
    assert curve.auc == 0.625
    assert [np.sum(endless >= t) for t in curve.thresholds] == [0, 2, 3, 4]


def test_counts_are_exact_beyond_float32_and_int32():
    half = 2**23 + 3
    labels, scores = np.arange(2 * half) >= half, np.zeros(2 * half, np.float32)
    scores[half + 1 :], scores[0] = 1, 2
    curve = roc(labels, scores)
    assert curve.auc == (2 * (half - 1) ** 2 + half - 1) / (2 * half**2)
    assert_array_equal(curve.fpr, [0, 1 / half, 1 / half, 1])


def test_a_perfect_score_in_a_small_sample_is_not_certain():
    low, high = roc([0] * 5 + [1] * 8, np.arange(13)).confint()
    assert (low**5, high) == (pytest.approx(0.025), 1)
    lone = roc([0, 0, 1], [1, 3, 2])
    assert lone.auc == 0.5
    assert "at least two events" in str(lone)
    with pytest.raises(FitError, match="at least two events"):
        lone.confint()


def test_degenerate_comparisons():
    labels, scores, _ = scored(4)
    same = compare_auc(labels, scores, np.exp(scores))
    assert (same.statistic, same.pvalue) == (0, 1)
    with pytest.raises(FitError, match="no test"):
        compare_auc(labels, labels, np.zeros(40))


def test_the_paired_test_holds_its_level(rng):
    labels, rejections = np.arange(200) % 2, 0
    for _ in range(1000):
        a, b = labels + rng.normal(size=200) + rng.normal(size=(2, 200))
        rejections += compare_auc(labels, a, b).pvalue < 0.05
    assert abs(rejections / 1000 - 0.05) < 4 * np.sqrt(0.05 * 0.95 / 1000)


def test_the_event_is_never_guessed():
    scores = [1, 2, 3, 4]
    for labels in (["good", "good", "bad", "bad"], [1, 1, 2, 2], [-1, -1, 1, 1]):
        with pytest.raises(InputError, match="event="):
            roc(labels, scores)
        assert roc(labels, scores, event=labels[-1]).auc == 1
    assert roc([False, False, True, True], scores).auc == 1
    assert roc([0.0, 0.0, 1.0, 1.0], scores, event=0).auc == 0


@pytest.mark.parametrize(
    ("labels", "scores", "options", "message"),
    [
        ([1, 1, 1], [1, 2, 3], {}, "only one class"),
        ([0, 1, 2], [1, 2, 3], {}, "needs two"),
        ([0.2, 0.7, 0.4], [0, 1, 1], {}, "order of the arguments"),
        ([0, 1, np.nan], [1, 2, 3], {}, "row 2 is missing"),
        ([0, 1, 1], [1, np.nan, 3], {}, "NaN in row 1"),
        ([0, 1, 1], [1, None, 3], {}, "NaN in row 1"),
        ([0, 1, 1], {"a": [1, 2, 3], "b": pd.array([1, 2, None])}, {}, "'b' is NaN in row 2"),
        ([0, 1, 1], ["9", "10", "11"], {}, "text"),
        ([0, 1, 1], pd.Categorical([3, 1, 2], [3, 2, 1], ordered=True), {}, "cat.codes"),
        ([0, 1, 1], [1, 2], {}, "2 rows, but labels has 3"),
        ([], [], {}, "one entry for each row"),
        (list("abb"), [1, 2, 3], {"event": "B"}, "Did you mean"),
        ([0, 1, 1], [1, 2, 3], {"freq_weights": [1, -1, 1]}, "-1.0 in row 1"),
        ([0, 1, 1], [1, 2, 3], {"freq_weights": [0.2, 0.3, 0.5]}, "sampling_weights"),
        ([0, 1, 1], [1, 2, 3], {"sampling_weights": [0, 1, 1]}, "only one class"),
    ],
)
def test_bad_input_is_explained(labels, scores, options, message):
    with pytest.raises(InputError, match=message):
        roc(labels, scores, **options)


def test_rows_in_two_orders_are_refused():
    labels, a, b = map(pd.Series, scored(0))
    for call in [
        lambda: roc(labels, a.sort_values()),
        lambda: roc(labels.to_numpy(), {"a": a, "b": b[::-1]}),
        lambda: roc(labels, a, sampling_weights=abs(b)[::-1]),
        lambda: compare_auc(labels.to_numpy(), a, b[::-1]),
    ]:
        with pytest.raises(InputError, match="same index in different orders"):
            call()
    # Predictions for a part of a frame often come with a fresh index.
    assert roc(labels.set_axis(labels.index + 7), a).auc == roc(labels, a).auc


@pytest.mark.parametrize("scale", [1e-320, 1e308])
def test_the_scale_of_sampling_weights_does_not_matter(scale):
    labels, a, _ = scored(0)
    plain, weighted = roc(labels, a), roc(labels, a, sampling_weights=np.full(len(a), scale))
    assert_allclose([weighted.auc, weighted.variance], [plain.auc, plain.variance])


def test_likely_mistakes_are_explained():
    labels, a, b = scored(0)
    for call, message in [
        (lambda: roc(labels, a, weights=abs(b)), "freq_weights= .* or sampling_weights="),
        (lambda: compare_auc(labels, a, b, weights=abs(b)), "which kind"),
        (lambda: roc(labels, a, freq_weights=np.full(len(a), 1e200)), "the limit is"),
        (lambda: roc(labels, [a, b]), "each score a column"),
        (lambda: roc(labels, a, event=labels), "event must be"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(FitError, match="two events"):
        roc([0, 0, 1], {"a": [1, 2, 3], "b": [3, 1, 2]}).compare()


def test_a_population_score_may_take_one_outcome_at_a_time():
    laws = {"a": 0.5, "b": 0.5}, {"a": 0.1, "b": 0.9}
    assert population_roc(*laws, {"a": 1, "b": 2}.get).auc == pytest.approx(0.7)
    step = population_roc(stats.norm(0), stats.norm(1), lambda x: 1 if x > 0 else 0)
    assert step.auc == pytest.approx((0.5 + stats.norm.cdf(1)) / 2)

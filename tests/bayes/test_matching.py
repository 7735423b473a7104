"""Inputs that go together: labels, one sd for each observation, and unequal variances."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import jaxtests as jt
from jaxtests import bayes


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_successes_and_trials_are_matched_by_label(kind):
    given = kind({"a": 5, "b": 7}), kind({"b": 20, "a": 30})
    assert bayes.two_proportions(*given).difference.estimate == pytest.approx(5 / 30 - 7 / 20)
    expected = bayes.two_proportion_factor([5, 7], [30, 20]).log_bf10
    assert bayes.two_proportion_factor(*given).log_bf10 == expected


def test_series_are_matched_by_label(rng):
    x, y = map(pd.Series, rng.normal(size=(2, 9)))
    expected = bayes.two_means(x, y, paired=True).pvalue
    assert bayes.two_means(x, y[::-1], paired=True).pvalue == expected
    assert bayes.two_means(x, y.set_axis(range(9, 18)), paired=True).pvalue == expected
    model = bayes.naive_bayes(pd.DataFrame({"a": [1, 2, 1, 2]}), pd.Series(list("xyxy"))[::-1])
    assert model.posterior({"a": 1})["x"] == pytest.approx(0.75)
    counts = pd.Series([2, 2, 2, 0]).value_counts()
    assert bayes.Dirichlet([1, 1, 1]).update(counts=counts).concentration.tolist() == [2, 1, 4]


def test_each_observation_may_have_its_own_sd():
    y, sd = np.array([1.0, 2.0, -1.0]), np.array([1.0, 2.0, 0.5])
    found, precision = bayes.Normal(1, 3).update(y, sd=sd), 1 / 9 + (sd**-2).sum()
    assert found.mean == pytest.approx((1 / 9 + y @ sd**-2) / precision)
    assert found.sd == pytest.approx(precision**-0.5)
    joint = stats.multivariate_normal(np.ones(3), 9 + np.diag(sd**2))
    assert found.log_marginal == pytest.approx(joint.logpdf(y))
    filtered = bayes.kalman([*y, np.nan], prior=bayes.Normal(1, 3), sd=[*sd, np.nan], drift=0)
    assert filtered.last.mean == pytest.approx(found.mean)


def test_the_summary_finds_no_effect_in_unequal_variances(rng):
    pairs = [(rng.normal(0, 1, 1000), rng.normal(0, 10, 30)) for _ in range(50)]
    found = [bayes.ab_summary(values={"a": a, "b": b}) for a, b in pairs]
    assert np.mean([summary.factor.bf10 > 10 for summary in found]) <= 0.1
    a, b = pairs[0]
    test, variances = stats.ttest_ind(b, a, equal_var=False), np.r_[a.var(ddof=1), b.var(ddof=1)]
    root = np.sqrt(variances.mean() / (variances / [1000, 30]).sum())

    def joint(effect):
        return stats.nct.pdf(test.statistic, test.df, root * effect) / (0.5 + effect**2)

    total = integrate.quad(joint, -1.5, 1.5)[0] * 0.5**0.5 / np.pi
    assert found[0].factor.bf10 == pytest.approx(total / stats.t.pdf(test.statistic, test.df))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bayes.two_proportions({"a": 1, "b": 2}, {"a": 9, "c": 9}), "labels 'b'"),
        (lambda: bayes.two_proportions([5, 7], 20).equivalence(0.1, measure="ratio"), "1.1"),
        (lambda: bayes.two_proportions([5, 7], 20).plot(measure="odds"), "unknown measure"),
        (lambda: bayes.ab_summary(successes={"a": 1, "b": 2}, trials=9, scale=1), "scale"),
        (lambda: bayes.Dirichlet([1, 1]).update(counts={"x": 1, "y": 2}), "from 0 to 1"),
        (lambda: bayes.Dirichlet(1.0).mean, "each of two or more"),
        (lambda: bayes.jzs([1, 2], 20).posterior_h1([0.1, 0.2, 0.3]), "shapes"),
        (lambda: bayes.belief(hypotheses=3), "list of names"),
        (lambda: bayes.belief(0.5).trajectory(np.ones((0, 2))), "a row for each"),
        (lambda: bayes.naive_bayes({"a": [[1], [2]]}, ["x", "y"]), "one level"),
        (lambda: bayes.kalman([1], prior=bayes.Normal(), sd=1e-200, drift=0), "positive"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(jt.InputError, match=words):
        call()

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import jaxtests as jt
from jaxtests import bayes

TEST = {"sensitivity": 0.99, "specificity": 0.95}


def test_monty_hall():
    doors = bayes.belief(hypotheses=["mine", "other", "opened"])
    assert doors.update([1 / 2, 1, 0])["other"] == pytest.approx(2 / 3)
    assert doors.update({"other": 0.5, "opened": 0, "mine": 0.5})["other"] == pytest.approx(1 / 2)
    assert doors.update([1 / 2, 1, 0]).best == "other"


def test_the_three_forms_agree():
    for prior in bayes.belief(0.2), bayes.belief(odds=0.25), bayes.belief(log_odds=-np.log(4)):
        after = prior.update(ratio=12)
        assert after[True] == pytest.approx(0.75)
        np.testing.assert_allclose(after.odds, [3, 1 / 3])
    assert bayes.belief(0.5).update(log_likelihood=[0, -5000]).log_odds[0] == pytest.approx(5000)
    assert bayes.belief(0.2).update(log_likelihood=[-1e18, -1e18])[True] == pytest.approx(0.2)
    assert bayes.belief(0.2).update(ratio=np.inf)[True] == 1


def test_a_prior_of_zero_stays_and_impossible_evidence_is_an_error():
    prior = bayes.belief([0, 0.5, 0.5])
    assert prior.update(log_likelihood=[1e6, 0, 0]).probability.tolist() == [0, 0.5, 0.5]
    with pytest.raises(jt.InputError, match="position 1 is impossible"):
        prior.trajectory([[1, 0, 1], [1, 1, 0]])


@given(st.permutations(range(6)), st.integers(0, 6))
def test_batch_and_sequential_updating_agree_in_any_order(order, cut):
    rng = np.random.default_rng(1)
    like, start = rng.random((4, 6, 3)), bayes.belief([0.2, 0.3, 0.5])
    joint, stepped = start.probability * like.prod(1), start
    for i in order:
        stepped = stepped.update(like[:, i])
    np.testing.assert_allclose(stepped.probability, joint / joint.sum(1, keepdims=True))
    np.testing.assert_allclose(stepped.log_marginal, np.log(joint.sum(1)))
    np.testing.assert_allclose(start.trajectory(like).probability[:, -1], stepped.probability)

    y = rng.integers(0, 3, (4, 6))
    for prior, options in [
        (bayes.Beta(2, 3), {"trials": 4}),
        (bayes.Dirichlet([1, 2, 0.5]), {}),
        (bayes.Gamma(2, 0.5), {"exposure": 3}),
        (bayes.Normal(1, 2), {"sd": 0.7}),
        (bayes.NormalInverseGamma(1, 2, 3, 4), {}),
    ]:
        whole = prior.update(y, **options)
        parts = prior.update(y[:, order[:cut]], **options).update(y[:, order[cut:]], **options)
        for name in (*whole.numbers, "log_marginal"):
            np.testing.assert_allclose(getattr(parts, name), getattr(whole, name))


def test_a_marginal_likelihood_is_the_product_of_predictions():
    y = [2, 0, 3, 1]
    for prior, options, chance in [
        (bayes.Beta(2, 3), {"trials": 4}, lambda p, v: p.predictive(4).logpmf(v)),
        (bayes.Dirichlet([1, 2, 3, 4]), {}, lambda p, v: p.predictive().logpmf(np.eye(4)[v])),
        (bayes.Gamma(2, 0.5), {"exposure": 3}, lambda p, v: p.predictive(3).logpmf(v)),
        (bayes.Normal(1, 2), {"sd": 0.7}, lambda p, v: p.predictive(sd=0.7).logpdf(v)),
        (bayes.NormalInverseGamma(1, 2, 3, 4), {}, lambda p, v: p.predictive().logpdf(v)),
    ]:
        total = sum(chance(prior.update(y[:i], **options), v) for i, v in enumerate(y))
        assert prior.update(y, **options).log_marginal == pytest.approx(total)


def test_laplaces_rule_and_a_credible_interval():
    for k, n in (0, 0), (0, 5), (7, 9):
        assert bayes.Beta().update(k, trials=n).predictive().pmf(1) == pytest.approx(
            (k + 1) / (n + 2)
        )
    after = bayes.Gamma(2, 1).update([3, 4])

    def mass(*ends):
        return integrate.quad(lambda r: r * np.exp(-r) * r**7 * np.exp(-2 * r), *ends)[0]

    assert mass(*after.interval(0.9)) / mass(0, np.inf) == pytest.approx(0.9)


def test_kalman_is_conditioning_in_the_joint_normal(rng):
    y, steps = rng.normal(size=8), np.arange(1, 9)
    y[3] = np.nan
    seen, levels = ~np.isnan(y), 4 + 0.09 * np.minimum.outer(steps, steps)
    cov = (levels + 0.25 * np.eye(8))[seen][:, seen]
    found = bayes.kalman(y, prior=bayes.Normal(1, 2), sd=0.5, drift=0.3)
    weights = np.linalg.solve(cov, levels[-1, seen])
    assert found.mean[-1] == pytest.approx(1 + weights @ (y[seen] - 1))
    assert found.sd[-1] ** 2 == pytest.approx(levels[-1, -1] - weights @ levels[-1, seen])
    assert found.log_marginal == pytest.approx(
        stats.multivariate_normal.logpdf(y[seen] - 1, None, cov)
    )
    first = bayes.kalman([y[:5], y[:5]], prior=bayes.Normal(1, 2), sd=0.5, drift=0.3)
    rest = bayes.kalman(y[5:], prior=first.last, sd=0.5, drift=0.3)
    np.testing.assert_allclose(rest.log_marginal, [found.log_marginal] * 2)


def test_naive_bayes_matches_scikit_learn(rng):
    from sklearn.naive_bayes import CategoricalNB

    x, labels = rng.integers(0, 4, (60, 3)), rng.choice(["ham", "spam", "eggs"], 60)
    ours, peer = bayes.naive_bayes(x, labels, smoothing=0.5), CategoricalNB(alpha=0.5)
    np.testing.assert_allclose(ours.posterior(x).probability, peer.fit(x, labels).predict_proba(x))
    assert list(ours.predict(x)) == list(peer.predict(x))


def test_naive_bayes_with_missing_and_unseen_levels():
    model = bayes.naive_bayes({"sky": ["sun", "rain", "sun", None]}, [1, 0, 1, 1])
    assert model.posterior({"sky": [None]})[1][0] == pytest.approx(0.75)
    with pytest.raises(jt.InputError, match="'sky' has an unknown level 'fog'"):
        model.posterior({"sky": "fog"})
    sky = pd.Categorical(["sun", "rain", "sun"], ["sun", "rain", "fog"])
    listed = bayes.naive_bayes({"sky": sky}, [1, 0, 1], prior="equal")
    assert listed.posterior({"sky": "fog"})[1][0] == pytest.approx((1 / 5) / (1 / 5 + 1 / 4))


def test_the_worked_diagnostic_test():
    test = bayes.diagnostic(prevalence=0.001, **TEST)
    found = test.ppv, test.lr_positive, test.lr_negative, test.break_even
    np.testing.assert_allclose(found, [0.01943463, 19.8, 0.01052632, 1 / 20.8], atol=5e-9, rtol=0)
    assert test.after(positives=2) == pytest.approx(0.28183230, abs=5e-9)
    assert test.after(positives=1, negatives=1) == pytest.approx(0.00020859, abs=5e-9)
    assert "Of 100,000 people, 100 have" in repr(test)
    assert "99 of the 5,094 positives" in test.frequencies()
    assert "independent" in repr(test)
    many = bayes.diagnostic(prevalence=[0.01, 0.1, 0.5], **TEST)
    np.testing.assert_allclose(many.ppv, [0.16666667, 0.6875, 0.95192308], atol=5e-9, rtol=0)
    for after in 1 - many.npv, many.after(negatives=1):
        np.testing.assert_allclose(after, [0.00010632, 0.00116822, 0.01041667], atol=5e-9, rtol=0)


def test_a_perfect_test():
    test = bayes.diagnostic(prevalence=0.01, sensitivity=1, specificity=1)
    assert (test.ppv, test.npv, test.break_even, test.after(positives=3)) == (1, 1, 0, 1)
    with pytest.raises(jt.InputError, match="impossible"):
        test.after(positives=1, negatives=1)
    assert bayes.diagnostic(prevalence=0, **TEST).ppv == 0


@pytest.mark.parametrize("alarms", [0, 12])
def test_intervals_from_counts(alarms):
    test = bayes.diagnostic_from_counts(
        prevalence=0.02,
        true_positives=45,
        false_negatives=5,
        true_negatives=200 - alarms,
        false_positives=alarms,
    )
    wilson = stats.binomtest(200 - alarms, 200).proportion_ci(method="wilson")
    assert test.intervals["specificity"] == pytest.approx(tuple(wilson))
    low = bayes.two_proportions([45, alarms], [50, 200]).ratio.low
    assert test.intervals["ppv"][0] == pytest.approx(0.02 * low / (0.02 * low + 0.98))
    for name, (low, high) in test.intervals.items():
        assert low <= getattr(test, name) <= high


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bayes.diagnostic(prevalence=0.1, sensitivity=99, specificity=0.9), "write 0.99"),
        (lambda: bayes.diagnostic(prevalence=-1, **TEST), "from 0 to 1"),
        (lambda: bayes.belief([99, 1]), "not a percentage"),
        (lambda: bayes.belief([0.5, 0.4]), "sums to 0.9"),
        (lambda: bayes.belief(0.5, odds=1), "exactly one"),
        (lambda: bayes.belief(odds=[0, 0]), "some hypothesis"),
        (lambda: bayes.belief(0.5).update([0.1, np.nan]), "NaN"),
        (lambda: bayes.belief(0.5).update([0.1, -1]), "0 or more"),
        (lambda: bayes.belief({"a": 0.5, "b": 0.5}).update({"a": 1, "c": 1}), "unknown label"),
        (lambda: bayes.Beta(0, 1), "positive"),
        (lambda: bayes.Beta().update(7), "at most trials"),
        (lambda: bayes.Dirichlet([1, 1, 1]).update([5, 2, 9]), "use counts="),
        (lambda: bayes.Gamma(1, 1).update([1.5]), "whole number"),
        (lambda: bayes.Normal([0, 1], 1).update(np.ones((3, 4)), sd=1), "do not fit"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(jt.InputError, match=words):
        call()

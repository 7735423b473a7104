import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from jaxtests import bayes

REPS = 20_000


def plain(means, horizon, draw, reward):
    """The pulls after each step, and the total rewards."""
    rng, (pulls, totals) = np.random.default_rng(0), np.zeros((2, REPS, len(means)))
    history, rows = [], np.arange(REPS)
    for _ in range(horizon):
        arm = draw(rng, pulls, totals).argmax(1)
        pulls[rows, arm] += 1
        totals[rows, arm] += reward(rng, means[arm])
        history.append(pulls @ (means.max() - means))
    return np.array(history), pulls, totals


def assert_agree(ours, se, runs):
    """Both sides have Monte Carlo error."""
    theirs = np.nanstd(runs, 0) / np.sqrt((~np.isnan(runs)).sum(0))
    assert np.all(abs(ours - np.nanmean(runs, 0)) <= 4 * np.hypot(se, theirs))
    np.testing.assert_allclose(se, theirs, rtol=0.15)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.3, 2)])
def test_bernoulli_arms_match_a_plain_simulation(a, b):
    means = np.array([0.2, 0.5, 0.35])
    found = bayes.thompson(means, horizon=70, prior=bayes.Beta(a, b), reps=REPS)
    regret, pulls, totals = plain(
        means, 70, lambda g, n, s: g.beta(a + s, b + n - s), lambda g, p: g.random(REPS) < p
    )
    assert found.steps.tolist() == [16, 32, 48, 64, 70]
    assert_agree(found.regret_curve, found.regret_curve_se, regret[found.steps - 1].T)
    assert_agree(found.allocation, found.allocation_se, pulls / 70)
    with np.errstate(invalid="ignore"):
        assert_agree(found.bias, found.bias_se, totals / pulls - means)
        rate = totals.sum(1, keepdims=True) / 70
        pearson = np.nansum((totals - pulls * rate) ** 2 / (pulls * rate * (1 - rate)), 1)
    rejects = stats.chi2.sf(pearson, (pulls > 0).sum(1) - 1) < 0.05
    assert_agree(found.reject_rate, found.reject_se, 1.0 * rejects)


def test_normal_arms_match_a_plain_simulation():
    means = np.array([100.0, 101.0])
    found = bayes.thompson(means, sd=2, horizon=50, prior=bayes.Normal(99, 4), reps=REPS)
    regret, pulls, totals = plain(
        means,
        50,
        lambda g, n, s: g.normal((s + 99 / 4) / (n + 1 / 4), 2 / np.sqrt(n + 1 / 4)),
        lambda g, mean: g.normal(mean, 2),
    )
    assert_agree(found.regret, found.regret_se, regret[-1])
    with np.errstate(invalid="ignore"):
        z = np.diff(totals / pulls)[:, 0] * np.sqrt(pulls.prod(1) / 50) / 2
    assert_agree(found.reject_rate, found.reject_se, 1.0 * (abs(z) > 1.959964))


def test_the_naive_test_is_exact_until_allocation_adapts_and_then_is_not():
    once_each = bayes.thompson([0, 0], sd=1, horizon=2, reps=REPS)
    assert once_each.allocation.tolist() == [0.5, 0.5]
    assert abs(once_each.reject_rate - 0.05) < 4 * once_each.reject_se
    adapted = bayes.thompson([0, 0], sd=1, horizon=300, reps=REPS)
    assert adapted.reject_rate > 0.05 + 4 * adapted.reject_se
    assert adapted.regret == 0


def test_a_run_depends_only_on_the_seed_and_its_index(compiles):
    options = {"means": [0.2, 0.5, 0.35], "reps": 100}
    long = bayes.thompson(**options, horizon=320)
    compiles.clear()
    assert bayes.thompson(**options, horizon=48).regret == pytest.approx(long.regret_curve[2])
    assert bayes.thompson(**options, horizon=320, seed=1).regret != long.regret
    assert not compiles


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"means": [10, 12]}, "for 12% write 0.12"),
        ({"means": [0.1]}, "from 2 to 64 arms"),
        ({"means": [0.1, 0.2], "prior": bayes.Normal()}, "Beta"),
        ({"means": [0.1, 0.2], "prior": bayes.Beta([1, 2, 3], 1)}, "do not fit"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(jt.InputError, match=words):
        bayes.thompson(**options, horizon=10)

"""Each e-process against a direct integral, and its level by simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import jaxtests as jt
from jaxtests import sequential as seq
from tests import examples
from tests.sequential.rules import COIN, NORMAL

ANY_NORMAL = jt.models.normal()
RATES = seq.ab_test(metric="conversion", effect=0.05, shares=[1, 3])
MEANS = seq.ab_test(metric="mean", effect=0.5, shares=[1, 3])


def mixed(ratio, tau, low=-np.inf):
    found = integrate.quad(
        lambda d: ratio(d) * stats.norm.pdf(d, 0, tau), max(low, -9 * tau), 9 * tau
    )
    return np.log(found[0] / stats.norm.sf(low))


def test_normal_mixtures_are_integrals(rng):
    y = rng.normal(5.4, 2, 30)

    def ratio(shift):
        return np.exp((stats.norm.logpdf(y, 5 + shift, 2) - stats.norm.logpdf(y, 5, 2)).sum())

    def statistic(**arguments):
        return seq.Monitor(seq.msprt(tau=0.7, mean=5, **arguments)).update(y).statistic

    assert statistic(sd=2) == pytest.approx(mixed(ratio, 0.7))
    assert statistic(sd=2, alternative="greater") == pytest.approx(mixed(ratio, 0.7, 0))
    t = stats.ttest_1samp(y, 5).statistic
    of_t = mixed(lambda effect: stats.nct.pdf(t, 29, effect * 30**0.5) / stats.t.pdf(t, 29), 0.7)
    assert statistic() == pytest.approx(of_t)


def beta_binomial(n, k, prior, p):
    a, b = prior * p, prior * (1 - p)
    mixture = special.betaln(a + k, b + n - k) - special.betaln(a, b)
    return mixture - k * np.log(p) - (n - k) * np.log1p(-p)


counts = st.integers(0, 400).flatmap(lambda n: st.tuples(st.just(n + 1), st.integers(0, n + 1)))


@pytest.mark.filterwarnings("ignore::jaxtests.JaxtestsWarning")
@given(counts, counts)
def test_conversions_take_the_least_over_the_null(a, b):
    monitor = seq.Monitor(RATES).update_counts(
        period=1, trials={"a": a[0], "b": b[0]}, successes={"a": a[1], "b": b[1]}
    )

    def least(difference):
        low, high = max(0, -difference), min(1, 1 - difference)
        p = low + (high - low) * special.expit(np.linspace(-22, 22, 40_001))
        both = beta_binomial(*a, RATES.priors[0], p)
        return (both + beta_binomial(*b, RATES.priors[1], p + difference)).min()

    assert monitor.statistic == pytest.approx(least(0), abs=1e-4)
    for end in monitor.interval:
        assert abs(end) > 0.9999 or least(end) == pytest.approx(np.log(20), abs=2e-3)


summaries = st.tuples(st.integers(2, 300), st.floats(-20, 20), st.floats(0.1, 10))


@pytest.mark.filterwarnings("ignore::jaxtests.JaxtestsWarning")
@given(summaries, summaries)
def test_means_take_the_least_over_the_null(a, b):
    n, mean, sd = ({"a": one, "b": other} for one, other in zip(a, b, strict=True))
    monitor = seq.Monitor(MEANS).update_summary(period=1, n=n, mean=mean, sd=sd)

    def evidence(n, mean, sd, prior, at):
        total, squares = n * (mean - at), (n - 1) * sd**2 + n * (mean - at) ** 2
        return -np.log1p(n / prior) / 2 - n / 2 * np.log1p(-(total**2) / ((n + prior) * squares))

    def least(difference):
        at = np.linspace(a[1], b[1] - difference, 200_001)
        both = evidence(*a, MEANS.priors[0], at) + evidence(*b, MEANS.priors[1], at + difference)
        return both.min()

    assert monitor.statistic == pytest.approx(least(0), abs=1e-4)
    for end in filter(np.isfinite, monitor.interval):
        assert least(end) == pytest.approx(np.log(20), abs=2e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda null: seq.msprt(sd=0.5, tau=0.2, mean=null),
        lambda null: seq.msprt(sd=0.5, tau=0.2, mean=null, alternative="less"),
        lambda null: seq.msprt(tau=0.2, mean=null),
    ],
)
def test_an_interval_ends_where_the_test_rejects(make, rng):
    y = rng.normal(0.3, 0.5, 200)
    for end in filter(np.isfinite, seq.Monitor(make(0)).update(y).interval):
        assert seq.Monitor(make(end)).update(y).statistic == pytest.approx(np.log(20))


@pytest.mark.parametrize(("n", "k"), [(200, 60), (10**6, 2), (50, 50), (10**9, 10**8)])
def test_a_proportions_evidence_and_interval(n, k):
    monitor = seq.Monitor(seq.msprt_proportion(p=0.2, tau=0.04))
    monitor.update_counts(period=1, trials=n, successes=k)
    assert monitor.statistic == pytest.approx(beta_binomial(n, k, 100, 0.2))
    for end in monitor.interval:
        assert end > 0.9999 or beta_binomial(n, k, 100, end) == pytest.approx(np.log(20), abs=1e-3)


LEVELS = {
    "known sd": (seq.msprt(sd=1, tau=0.5), NORMAL, {"mean": 0}, 5000, None),
    "one side": (seq.msprt(sd=1, tau=1, alternative="greater"), NORMAL, {"mean": 0}, 2000, None),
    "unknown sd": (seq.msprt(tau=1, mean=1e9), ANY_NORMAL, {"mean": 1e9, "sd": 40}, 5000, None),
    "rare proportion": (
        seq.msprt_proportion(p=0.001, tau=0.002),
        COIN,
        {"p": 0.001},
        20_000,
        None,
    ),
    "own model": (
        seq.msprt_model(
            examples.WEIBULL, h0={"shape": 1, "scale": 1}, alternatives={"shape": [0.8, 1.2]}
        ),
        examples.WEIBULL,
        {"shape": 1, "scale": 1},
        1000,
        None,
    ),
    "rare conversions": (
        seq.ab_test(metric="conversion", effect=0.002, baseline=0.001, every=100),
        COIN,
        {"p": 0.001},
        50_000,
        None,
    ),
    "conversions off plan": (
        seq.ab_test(metric="conversion", effect=0.003, baseline=0.001, every=100),
        COIN,
        {"p": 0.001},
        50_000,
        [1, 9],
    ),
    "small arm varies more": (
        seq.ab_test(metric="mean", effect=1, shares=[1, 9], every=2),
        ANY_NORMAL,
        {"mean": 7, "sd": [3, 1]},
        2000,
        None,
    ),
    "large arm varies more": (
        seq.ab_test(metric="mean", effect=1, every=2),
        ANY_NORMAL,
        {"mean": 7, "sd": [1, 3]},
        2000,
        [1, 9],
    ),
    "four arms": (
        seq.ab_test(metric="conversion", effect=0.2, arms=list("abcd"), every=10),
        COIN,
        {"p": 0.3},
        3000,
        None,
    ),
}


@pytest.mark.parametrize("name", LEVELS)
def test_the_level_is_held(name):
    rule, model, truth, max_n, shares = LEVELS[name]
    found = seq.simulate(rule, model, truth=truth, max_n=max_n, shares=shares, reps=6000)
    assert 0 < found.reject_rate <= 0.05 + 3 * (0.05 * 0.95 / 6000) ** 0.5
    assert not found.failed_rate


def test_ab_tests_have_power_and_the_monitor_agrees():
    for rule, model, truth in [
        (seq.ab_test(metric="conversion", effect=0.1, every=100), COIN, {"p": [0.4, 0.5]}),
        (seq.ab_test(metric="mean", effect=0.2, every=2), ANY_NORMAL, {"mean": [0, 0.2], "sd": 1}),
    ]:
        found = seq.simulate(rule, model, truth=truth, reps=1000, keep=10)
        # The fixed-n test with 90% power needs 1,050 units.
        assert found.reject_rate == 1
        assert found.asn < 1.25 * 1050
        for index, n in enumerate(found.paths.n):
            assert seq.Monitor(rule).update(found.paths.observations(index)).n == n


def test_the_asymptotic_rule_is_labelled_and_about_right():
    rule = seq.ab_test(metric="mean", effect=0.3, sd=1, asymptotic=True, every=20)
    found = seq.simulate(rule, ANY_NORMAL, truth={"mean": 0, "sd": 1}, reps=4000, max_n=5000)
    assert 0.01 < found.reject_rate < 0.05
    figures = {"n": (400, 500), "mean": (1.0, 1.3), "sd": (1.0, 2.0)}
    by_arm = {name: dict(zip("ab", values, strict=True)) for name, values in figures.items()}
    monitor, se = seq.Monitor(rule).update_summary(period=1, **by_arm), (1 / 400 + 4 / 500) ** 0.5
    ratio = stats.norm.logpdf(0.3, 0, np.hypot(se, 0.3)) - stats.norm.logpdf(0.3, 0, se)
    assert monitor.statistic == pytest.approx(ratio)
    assert "asymptotic" in repr(found)
    assert "only approximate" in repr(monitor)


def test_mixing_scale_is_best_at_the_horizon():
    def width(tau):
        monitor = seq.Monitor(seq.msprt(sd=3, tau=tau)).update_summary(period=1, n=500, mean=0)
        return monitor.interval[1]

    best = seq.mixing_scale(horizon=500, sd=3)
    assert width(best) < min(width(best * 1.02), width(best / 1.02))
    assert seq.mixing_scale(effect=width(best)) == pytest.approx(best)


def test_intervals_reach_both_ends():
    for y in (0, 1):
        monitor = seq.Monitor(seq.msprt_proportion(p=0.5, tau=0.1)).update([y] * 5)
        assert monitor.interval[y] == y


def test_points_that_remain_possible_are_kept():
    rule = seq.msprt_model(COIN, h0={"p": 0.0}, alternatives={"p": [0.2, 0.5, 1.0]})
    assert seq.Monitor(rule).update([0, 1]).interval == [{"p": 0.2}, {"p": 0.5}]


def test_scales_that_would_overflow_are_refused():
    with pytest.raises(jt.InputError, match="Rescale"):
        seq.msprt(tau=1e-200)

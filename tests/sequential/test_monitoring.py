import datetime
import json
import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxtests as jt
from jaxtests import sequential as seq
from tests import examples
from tests.sequential.rules import COIN, INSPECTION, NORMAL, POISSON, Walk

AB = seq.ab_test(metric="conversion", alpha=0.05, effect=0.002)
DAY = {"trials": {"a": 9120, "b": 9088}, "successes": {"a": 911, "b": 968}}
MIXTURE = seq.msprt(sd=1.0, tau=0.5)


@given(seed=st.integers(0, 99), size=st.sampled_from([1, 7, 1500]), unknown_sd=st.booleans())
def test_batches_and_saving_change_nothing(tmp_path_factory, seed, size, unknown_sd):
    y, rule = np.random.default_rng(seed).normal(0.2, 1, 300), MIXTURE
    rule = seq.msprt(tau=0.3, every=3) if unknown_sd else rule
    whole, parts = seq.Monitor(rule).update(y), seq.Monitor(rule)
    path = tmp_path_factory.mktemp("state") / "state.json"
    for first in range(0, 300, size):
        parts.update(y[first : first + size])
        if first <= 150 < first + size:
            parts.save(path)
            parts = seq.Monitor.load(path)
    assert parts.to_frame().equals(whole.to_frame())
    assert parts.history().equals(whole.history())


def test_a_decision_stays_when_the_evidence_falls_back():
    monitor, pvalues = seq.Monitor(MIXTURE), []
    for y in [2.0] * 5 + [-2.0] * 5:
        pvalues.append(monitor.update(y).pvalue)
    assert (monitor.decision, monitor.n, monitor.seen, monitor.effect) == ("reject", 4, 10, 0)
    assert pvalues == sorted(pvalues, reverse=True)
    assert pvalues[-1] == pytest.approx(1.5 * np.exp(-50 / 9))


def test_landing_on_a_bound_stops_everywhere():
    # Two ones give exactly log 9, in floats a little less or more.
    rule = seq.sprt(COIN, h0={"p": 0.25}, h1={"p": 0.75}, alpha=0.1, beta=0.1)
    assert (seq.Monitor(rule).update([1, 1, 0]).n, seq.Monitor(rule).update([0] * 5).n) == (2, 2)
    assert seq.Monitor(rule).update_counts(period=1, trials=10, successes=6).decision == "reject"
    assert seq.exact(rule, COIN, truth={"p": 0.25}).reject_rate == pytest.approx(0.1)
    assert seq.simulate(rule, COIN, truth={"p": [0, 1]}, reps=9).asn.tolist() == [2, 2]


def test_a_vast_stream_does_not_overflow():
    monitor = seq.Monitor(seq.msprt(sd=1, tau=0.1)).update_summary(period=1, n=10**11, mean=1.0)
    assert (monitor.pvalue, monitor.log_pvalue) == (0, pytest.approx(-5e10))
    assert monitor.update(1.0).seen == 10**11 + 1


@pytest.mark.parametrize(
    ("rule", "draw"),
    [
        (seq.sprt(POISSON, h0={"rate": 3}, h1={"rate": 3.01}), lambda rng: rng.poisson(3, 60)),
        (
            seq.sprt(jt.models.normal(), h0={"mean": 0, "sd": 1}, h1={"mean": 0.01, "sd": 1.01}),
            lambda rng: rng.normal(size=60),
        ),
        (seq.msprt(tau=0.2), lambda rng: rng.normal(1e6, 1, 60)),
        (
            seq.msprt_model(NORMAL, h0={"mean": 0}, alternatives={"mean": [-1, 1]}),
            lambda rng: rng.normal(size=60),
        ),
    ],
)
def test_summaries_give_what_their_observations_do(rule, draw, rng):
    y, by_period, running = draw(rng), seq.Monitor(rule), seq.Monitor(rule)
    for day, part in enumerate(np.split(y, [1, 25])):
        by_period.update_summary(
            period=day, n=len(part), mean=part.mean(), sd=pd.Series(part).std()
        )
        upto = pd.Series(y[: by_period.seen])
        running.update_summary(
            period=day, n=len(upto), mean=upto.mean(), sd=upto.std(), cumulative=True
        )
    expected = pytest.approx(seq.Monitor(rule).update(y).statistic)
    assert by_period.statistic == expected
    assert running.statistic == expected


def test_totals_decide_only_at_the_ends_of_periods():
    monitor = seq.Monitor(INSPECTION).update_counts(period=1, trials=50, successes=5)
    assert monitor.decision == "continue"
    monitor.update_counts(period=2, trials=50, successes=20)
    assert (monitor.decision, monitor.n) == ("reject", 100)
    assert seq.Monitor(Walk()).update_counts(period=1, trials=9, successes=2).statistic == -5


def test_the_ledger_of_periods():
    monitor = seq.Monitor(AB).update_counts(period="2027-01-04", **DAY)
    for same in (
        datetime.date(2027, 1, 4),
        pd.Timestamp("2027-01-04"),
        np.datetime64("2027-01-04"),
    ):
        assert monitor.update_counts(period=same, **DAY).n == 18_208
    assert monitor.update_counts(period="2027-01-05", **DAY).n == 36_416
    assert monitor.effect == pytest.approx(968 / 9088 - 911 / 9120)
    corrected = DAY | {"successes": {"a": 911, "b": 900}}
    with pytest.raises(jt.InputError, match="restate=True"):
        monitor.update_counts(period="2027-01-04", **corrected)
    monitor.update_counts(period="2027-01-04", **corrected, restate=True)
    fresh = seq.Monitor(AB).update_counts(period="2027-01-04", **corrected)
    fresh.update_counts(period="2027-01-05", **DAY)
    assert monitor.history().equals(fresh.history())


def test_several_arms_share_alpha_and_decide_apart():
    rule = seq.ab_test(metric="conversion", effect=0.02, arms=["old", "new", "same"])
    monitor = seq.Monitor(rule)
    for day in range(6):
        successes = {"same": 200, "new": 260, "old": 200}
        monitor.update_counts(
            period=day, trials=dict.fromkeys(rule.arms, 2000), successes=successes
        )
    frame = monitor.to_frame()
    assert frame["decision"].tolist() == ["reject", "continue"]
    assert frame["n"][0] == monitor.n < frame["n"][1] == 36_000
    assert monitor.pvalue == {"new": pytest.approx(2 * np.exp(-frame["statistic"][0])), "same": 1}
    assert len(monitor.plot().collections) == 2


def test_arms_far_from_their_shares_are_flagged():
    lopsided = {"trials": {"a": 10_000, "b": 10_900}, "successes": {"a": 9, "b": 9}}
    with pytest.warns(jt.JaxtestsWarning, match="planned 50.0%"):
        monitor = seq.Monitor(AB).update_counts(period=1, **lopsided)
    assert "Check the assignment" in repr(monitor)


def test_a_design_spends_alpha_on_the_looks_taken():
    design = seq.group_sequential(looks=4, alternative="greater", alpha=0.025)
    monitor = seq.Monitor(design.rule(n=1000))
    for day, n in enumerate([130, 480, 20, 500]):
        assert monitor.decision == "continue"
        monitor.update_summary(period=day, n=n, mean=0.03)
    expected = design.at([0.13, 0.61, 0.63, 1.13]).upper
    assert monitor.history()["upper"].tolist() == pytest.approx(expected)
    assert (monitor.decision, monitor.n) == ("accept", 1130)
    assert monitor.plot("statistic").lines[1].get_ydata() == pytest.approx(expected)


def test_surveillance_by_period():
    quiet, loud = (seq.Monitor(seq.maxsprt(expected=10)) for _ in range(2))
    for week in range(4):
        quiet.update_events(period=week, events=0, expected=2.5)
        loud.update_events(period=week, events=6, expected=2.5)
    assert (quiet.decision, loud.decision, loud.n, loud.effect) == ("accept", "reject", 12, 2.4)
    assert loud.statistic == pytest.approx(12 * np.log(2.4) - 7)


@pytest.mark.parametrize(
    ("rule", "update", "message"),
    [
        (INSPECTION, lambda m: m.update([0, 1, 2]), "row 2"),
        (MIXTURE, lambda m: m.update([0.1, np.nan]), "row 1"),
        (MIXTURE, lambda m: m.update("0.1"), "not real numbers"),
        (
            seq.sprt(POISSON, h0={"rate": 1}, h1={"rate": 2}),
            lambda m: m.update([[1, 2]]),
            "one number",
        ),
        (
            seq.sprt(examples.WEIBULL, h0={"shape": 1, "scale": 1}, h1={"shape": 1.1, "scale": 1}),
            lambda m: m.update([1.0, 1.0, -1.0]),
            "row 2 makes the statistic NaN",
        ),
        (AB, lambda m: m.update({"arm": ["a", "c"], "value": [1, 0]}), "unknown arm 'c'"),
        (AB, lambda m: m.update({"arm": "a", "value": [1, 0]}), "order of arrival"),
        (AB, lambda m: m.update([1, 0]), "update_counts"),
        (AB, lambda m: m.update_counts(period=1, trials={"a": 5}, successes={"a": 1}), "each of"),
        (INSPECTION, lambda m: m.update_counts(period=1, trials=5, successes=6), "swapped"),
        (INSPECTION, lambda m: m.update_counts(period=1, trials=5, successes=0.2), "whole"),
        (INSPECTION, lambda m: m.update_counts(period=None, trials=5, successes=1), "period"),
        (INSPECTION, lambda m: m.update_summary(period=1, n=5, mean=0.2), "update_counts"),
        (seq.msprt(tau=1), lambda m: m.update_summary(period=1, n=5, mean=0.2), "sd too"),
        (seq.cusum(k=0.5, h=3), lambda m: m.update_summary(period=1, n=5, mean=0), "themselves"),
    ],
)
def test_a_bad_update_changes_nothing(rule, update, message):
    monitor = seq.Monitor(rule)
    with pytest.raises(jt.InputError, match=message):
        update(monitor)
    assert (monitor.n, monitor.seen, monitor.periods, len(monitor.history())) == (0, 0, {}, 0)


def test_cumulative_counts_cannot_fall_or_be_mixed():
    monitor = seq.Monitor(INSPECTION).update_counts(
        period=1, trials=9, successes=1, cumulative=True
    )
    with pytest.raises(jt.InputError, match="fewer successes"):
        monitor.update_counts(period=2, trials=12, successes=0, cumulative=True)
    with pytest.raises(jt.InputError, match="mixed"):
        monitor.update(1)


@pytest.mark.parametrize(
    "rule",
    [
        seq.sprt(jt.models.binomial(3), h0={"p": 0.2}, h1={"p": np.float32(0.25)}, every=2),
        seq.sprt(jt.models.categorical(["x", "y"]), h0={"p": [0.5, 0.5]}, h1={"p": [0.4, 0.6]}),
        jt.sequential.steppers.revised(INSPECTION, shift=(-1.0, 5.0)),
        seq.cusum(k=0.5, h=3),
        seq.maxsprt(expected=5),
        seq.group_sequential(looks=2).rule(n=4),
        seq.fixed_n(n=4, sd=1),
    ],
)
def test_built_in_rules_load_by_themselves(rule, tmp_path):
    monitor = seq.Monitor(rule).update([1, 1])
    monitor.save(tmp_path / "state.json")
    loaded = seq.Monitor.load(tmp_path / "state.json")
    assert repr(loaded.update([1, 1])) == repr(monitor.update([1, 1]))


def test_own_rules_and_other_rules(tmp_path):
    path = tmp_path / "state.json"
    seq.Monitor(Walk()).update([1, 1]).save(path)
    assert seq.Monitor.load(path, rule=Walk()).update([1, 1, 1]).n == 5
    with pytest.raises(jt.InputError, match="rule=rule"):
        seq.Monitor.load(path)
    with pytest.raises(jt.InputError, match="another rule"):
        seq.Monitor.load(path, rule=Walk(high=6.0))
    seq.Monitor(MIXTURE).save(path)
    assert seq.Monitor.load(path, rule=seq.msprt(sd=1, tau=0.5, alpha=0.05)).n == 0
    with pytest.raises(jt.InputError, match="another rule"):
        seq.Monitor.load(path, rule=seq.msprt(sd=1, tau=0.5, alpha=0.1))


def test_a_crash_while_saving_keeps_the_old_state(tmp_path, monkeypatch):
    monitor, path = seq.Monitor(MIXTURE).update(0.5), tmp_path / "state.json"
    monitor.save(path)
    monkeypatch.setattr(os, "fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        monitor.update(0.5).save(path)
    assert seq.Monitor.load(path).n == 1


STORED = Path(__file__).parent / "monitor_format_1.json"


def test_format_1_opens():
    stored = seq.Monitor.load(STORED).update_counts(period="2027-01-05", **DAY)
    fresh = seq.Monitor(AB).update_counts(period="2027-01-04", **DAY)
    fresh.update_counts(period="2027-01-05", **DAY)
    pd.testing.assert_frame_equal(stored.history(), fresh.history(), rtol=1e-9)
    assert stored.update_counts(period="2027-01-04", **DAY).n == fresh.n


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('"format_version":1', '"format_version":9'), "Upgrade"),
        (lambda text: text.replace('"state":[', '"state":[1,'), "does not fit"),
        (lambda text: text.replace('"ab_test"', '"os.system"'), "unknown rule"),
        (lambda text: json.dumps(json.loads(text) | {"seen": "many"}), "seen"),
    ],
)
def test_a_damaged_state_is_refused(tmp_path, change, message):
    (tmp_path / "state.json").write_text(change(STORED.read_text()))
    with pytest.raises(jt.InputError, match=message):
        seq.Monitor.load(tmp_path / "state.json")


class Sided(Walk):
    side: str = "up"


@pytest.mark.parametrize(
    "make",
    [lambda side: seq.msprt(sd=1.0, tau=0.5, alternative=side), lambda side: Sided(side=side)],
)
def test_a_rule_that_differs_in_a_word_is_refused(tmp_path, make):
    seq.Monitor(make("greater")).update(1.0).save(path := tmp_path / "state.json")
    assert seq.Monitor.load(path, rule=make("greater")).n == 1
    with pytest.raises(jt.InputError, match="another rule"):
        seq.Monitor.load(path, rule=make("less"))


SLOPE = seq.sprt(jt.models.logistic(), h0={"beta": [0, 0]}, h1={"beta": [0, 0.1]})


def test_covariates_go_by_their_names(tmp_path):
    x = pd.DataFrame({"one": [1.0, 1.0], "dose": [3.0, 5.0]})
    seq.Monitor(SLOPE).update([1, 0], x).save(path := tmp_path / "state.json")
    monitor = seq.Monitor.load(path).update([1, 0], x[["dose", "one"]])
    once = np.log(2 / (1 + np.exp(-0.3))) + np.log(2 / (1 + np.exp(0.5)))
    assert monitor.statistic == pytest.approx(2 * once)
    with pytest.raises(jt.InputError, match="had one, dose before"):
        monitor.update([1, 0], x.rename(columns={"dose": "age"}))


@pytest.mark.parametrize(
    ("rule", "given", "message"),
    [
        (SLOPE, (1,), "2 columns"),
        (SLOPE, (1, [3.0]), "2 columns"),
        (SLOPE, ([1, 0], [3.0, 5.0]), "2 columns"),
        (MIXTURE, (1.0, 2.0), "no covariates"),
        (MIXTURE, (np.ones((3, 1)),), "flat column"),
        (MIXTURE, (pd.DataFrame({"value": [1.0]}),), "flat column"),
    ],
)
def test_observations_must_fit_a_built_in_rule(rule, given, message):
    with pytest.raises(jt.InputError, match=message):
        seq.Monitor(rule).update(*given)


def test_a_period_has_one_name_however_it_is_written():
    monitor, day = seq.Monitor(MIXTURE), "2027-01-04"
    for period in [day, pd.Timestamp(day, tz="UTC"), pd.Period(day), 2**62, 2**62 + 1, str(2**62)]:
        monitor.update_summary(period=period, n=jnp.array(10), mean=jnp.array(0.0))
    assert monitor.seen == 30


def test_late_conversions_count():
    monitor = seq.Monitor(seq.msprt_proportion(p=0.1, tau=0.02))
    for period, successes in enumerate([100, 150]):
        monitor.update_counts(period=period, trials=1000, successes=successes, cumulative=True)
    assert monitor.effect == pytest.approx(0.15)


def test_an_sprt_of_means_needs_no_sd():
    rule = seq.sprt(NORMAL, h0={"mean": 0}, h1={"mean": 0.1})
    monitor = seq.Monitor(rule).update_summary(period=1, n=10, mean=0.2)
    assert monitor.statistic == pytest.approx(10 * 0.1 * (0.2 - 0.05))


def test_surveillance_tests_its_last_period():
    def decision(ends, events):
        monitor = seq.Monitor(seq.maxsprt(expected=10))
        for end in ends:
            seen = events * (end == ends[-1])
            monitor.update_events(period=end, events=seen, expected=end, cumulative=True)
        return monitor.decision

    assert [decision([4, 10.5], events) for events in (20, 21)] == ["accept", "reject"]
    rule, times = seq.maxsprt(expected=10), np.arange(1, 10_000) / 1000
    # Looks this close leave too little of the level for 58 events, which reach the threshold.
    assert [rule.has_level_for([*times, 40.0], events) for events in (58, 90)] == [False, True]
    found = seq.exact(seq.maxsprt(expected=10, per_period=11), POISSON, truth={"rate": [11, 60]})
    assert found.reject_rate[0] <= 0.05
    assert found.reject_rate[1] > 0.999


def test_between_looks_the_bounds_are_the_last_looks():
    design = seq.group_sequential(looks=4, alternative="greater", futility="ld_pocock")
    monitor = seq.Monitor(design.rule(n=400)).update(np.full(150, 0.02))
    assert f"0.2, is below {design.upper[0]:.4g} and above" in monitor.explain()
    assert not monitor.history().eval("statistic < lower").any()


def test_the_deciding_period_is_named(tmp_path):
    monitor = seq.Monitor(MIXTURE)
    for period, n in [("May", 1), ("idle", 0), ("June", 30), ("July", 30)]:
        monitor.update_summary(period=period, n=n, mean=1.0)
    monitor.save(path := tmp_path / "state.json")
    monitor = seq.Monitor.load(path)
    assert monitor.explain().startswith("Reject after 31 observations, in period June:")
    assert monitor.history()["period"].tolist() == ["May", "June", "July"]


def test_single_units_off_their_shares_are_flagged():
    with pytest.warns(jt.JaxtestsWarning, match="against a planned"):
        seq.Monitor(AB).update({"arm": ["a"] * 300 + ["b"] * 10, "value": [0] * 310})


def test_totals_cannot_stand_for_covariates():
    with pytest.raises(jt.InputError, match="not totals"):
        seq.Monitor(SLOPE).update_counts(period=1, trials=10, successes=3)


def test_a_look_repeated_by_late_outcomes_is_one_look():
    design = seq.group_sequential(looks=3)
    monitor = seq.Monitor(design.rule(n=300))
    for period, (n, mean) in enumerate([(120, 0.0), (120, 0.01), (240, 0.01)]):
        monitor.update_summary(period=period, n=n, mean=mean, cumulative=True)
    assert monitor.history()["upper"].iloc[-1] == pytest.approx(design.at([0.4, 0.8]).upper[-1])

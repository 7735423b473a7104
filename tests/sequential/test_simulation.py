import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from jaxtests import sequential as seq
from jaxtests.base import lanes
from jaxtests.sequential.stops import Stops
from tests import examples
from tests.sequential.rules import COIN, INSPECTION, NORMAL, POISSON, Streak, Walk

DIE = jt.models.categorical(3)
DESIGN = seq.group_sequential(looks=3, alternative="greater", futility="ld_pocock")
CASES = {
    "sprt": (INSPECTION, COIN, {"p": 0.1}, 150),
    "truncated, grouped": (
        seq.sprt(POISSON, h0={"rate": 2}, h1={"rate": 2.5}, every=7, max_n=45),
        POISSON,
        {"rate": 2.2},
        None,
    ),
    "not a sum": (
        seq.sprt(DIE, h0={"p": [0.2, 0.3, 0.5]}, h1={"p": [0.4, 0.4, 0.2]}),
        DIE,
        {"p": [0.3, 0.3, 0.4]},
        40,
    ),
    "one-sided mixture": (
        seq.msprt(sd=1, tau=0.3, alternative="less"),
        NORMAL,
        {"mean": -0.2},
        203,
    ),
    "proportion": (seq.msprt_proportion(p=0.3, tau=0.1), COIN, {"p": 0.4}, 300),
    "model mixture": (
        seq.msprt_model(POISSON, h0={"rate": 1}, alternatives={"rate": [0.7, 1.3, 2]}),
        POISSON,
        {"rate": 1.3},
        100,
    ),
    "peeking": (seq.peeking(sd=1, every=10, start=25), NORMAL, {"mean": 0.1}, 205),
    "design": (DESIGN.rule(n=100), NORMAL, {"mean": 0.2}, None),
    "cusum": (seq.cusum(POISSON, h0={"rate": 1}, h1={"rate": 2}, h=3), POISSON, {"rate": 1.2}, 60),
    "maxsprt": (seq.maxsprt(expected=10, min_events=3), jt.models.exponential(), {"rate": 2}, 20),
    "maxsprt by period": (seq.maxsprt(expected=10, per_period=0.5), POISSON, {"rate": 1}, 99),
    "own": (Streak(), COIN, {"p": 0.4}, 50),
}


@pytest.mark.parametrize("name", CASES)
def test_simulation_agrees_with_exact_and_with_the_monitor(name):
    rule, model, truth, max_n = CASES[name]
    found = seq.simulate(rule, model, truth=truth, max_n=max_n, reps=100_000, keep=40)
    exact = seq.exact(rule, model, truth=truth, max_n=max_n)
    for figure, error in [(f"{k}_rate", f"{k}_se") for k in ("reject", "accept", "undecided")] + [
        ("asn", "asn_se"),
        ("overshoot", "overshoot_se"),
    ][: 1 if name == "maxsprt" else 2]:
        gap = abs(getattr(found, figure) - getattr(exact, figure))
        assert gap <= 4 * getattr(found, error) + 1e-9, figure
    assert abs(found.quantile(0.3) - exact.quantile(0.3)) <= 4 * found.quantile_se(0.3) + 1
    assert_monitor_agrees(found)


def assert_monitor_agrees(found):
    for index, ending in enumerate(zip(found.paths.decision, found.paths.n, strict=True)):
        observed = found.paths.observations(index)
        monitor = seq.Monitor(found.rule).update(
            *observed if type(observed) is tuple else [observed]
        )
        assert (monitor.decision, monitor.n) == ending
        if monitor.decision != "continue" and np.isscalar(monitor.statistic):
            assert monitor.statistic == pytest.approx(found.paths.statistic[index], abs=1e-9)


def test_own_model_agrees_with_a_plain_loop(rng):
    points = [{"shape": k, "scale": 2.0} for k in (1.0, 1.5)]
    rule = seq.sprt(examples.WEIBULL, h0=points[0], h1=points[1])
    found = seq.simulate(rule, examples.WEIBULL, truth=points[0], reps=20_000, keep=5)
    y = 2 * rng.exponential(size=(20_000, 150))
    ratio = (stats.weibull_min(1.5, scale=2).logpdf(y) - stats.expon(scale=2).logpdf(y)).cumsum(1)
    n = ((ratio >= rule.upper) | (ratio <= rule.lower)).argmax(1) + 1
    assert found.asn == pytest.approx(n.mean(), abs=4 * 2**0.5 * found.asn_se)
    assert found.asn_se == pytest.approx(stats.sem(n), rel=0.05)
    assert_monitor_agrees(found)


def test_covariates_hold_the_error_rates():
    model, points = jt.models.logistic(), [{"beta": [0.0, 0.0]}, {"beta": [0.0, 0.5]}]
    rule = seq.sprt(model, h0=points[0], h1=points[1])
    found = seq.simulate(
        rule, model, truth=points, x=lambda key: jnp.array([1, jax.random.normal(key)]), keep=3
    )
    assert 0.03 < found.reject_rate[0] < 0.05 / 0.9
    assert 0.06 < found.accept_rate[1] < 0.1 / 0.95
    assert seq.Monitor(rule).update(*found.paths[1].observations(2)).n == found.paths[1].n[2]


@pytest.mark.parametrize(
    ("model", "name", "values"), [(COIN, "p", [0.05, 0.15]), (NORMAL, "mean", [0.0, 0.5])]
)
def test_importance_sampling_reaches_one_in_a_billion(model, name, values):
    rule = seq.sprt(model, h0={name: values[0]}, h1={name: values[1]}, alpha=1e-9, beta=1e-9)
    found = seq.simulate(rule, model, truth={name: values}, reps=100_000, importance=True)
    exact = seq.exact(rule, model, truth={name: values})
    for i, side in enumerate(["reject", "accept"]):
        rate, se = getattr(found, f"{side}_rate")[i], getattr(found, f"{side}_se")[i]
        assert se < 0.02 * rate < 0.02e-9
        assert rate == pytest.approx(getattr(exact, f"{side}_rate")[i], abs=4 * se, rel=0)
    with pytest.raises(jt.FitError, match="too few"):
        seq.simulate(rule, model, truth={name: values[0]}, importance={name: values[0]})


def test_walds_identity_holds_but_not_when_looking_ahead(rng):
    found = seq.simulate(INSPECTION, COIN, truth={"p": [0.05, 0.1, 0.15]}, identity=True)
    assert all(check.holds and check.se < 0.04 for check in found.identity)
    steps = rng.choice([-1, 1], (5000, 60))
    before_a_fall = (steps < 0).argmax(1)
    assert not seq.wald_identity(before_a_fall, before_a_fall, 0.0).holds
    assert seq.wald_identity(before_a_fall - 1, before_a_fall + 1, 0.0).holds


def test_paths_do_not_depend_on_rule_tile_or_number(monkeypatch):
    def kept(rule, reps):
        return seq.simulate(rule, COIN, truth={"p": 0.5}, reps=reps, keep=3000, max_n=2000).paths

    wide, usual = kept(Walk(-40.0, 40.0), 3000), kept(Walk(), 70_000)
    assert (wide.observations(9)[: usual.n[9]] == usual.observations(9)).all()
    monkeypatch.setattr(lanes, "_sizes", lambda *_: lanes._Sizes(64, 256, 640, 2))
    monkeypatch.setattr(lanes, "_COMPILE_OPERATIONS", 0)
    assert (kept(Walk(), 3000).n == usual.n).all()
    monkeypatch.setattr(lanes, "on_cpu", lambda: False)
    monkeypatch.setattr(lanes, "_sizes", lambda *_: lanes._Sizes(64, 256, 256, 2))
    assert (kept(Walk(), 3000).n == usual.n).all()


def test_work_follows_the_steps_taken(monkeypatch):
    work, run = [], lanes._HostLanes.run

    def counted(self, width, first, steps, collector):
        work.append(-(-self.count // width) * width * steps)
        run(self, width, first, steps, collector)

    monkeypatch.setattr(lanes._HostLanes, "run", counted)
    found = seq.simulate(Walk(-np.inf, 1.0), COIN, truth={"p": 0.5}, reps=400_000, max_n=20_000)
    assert found.undecided_rate == pytest.approx(
        stats.binom.pmf(10_000, 20_000, 0.5), abs=4 * found.undecided_se
    )
    assert sum(work) < 2 * found.asn * found.reps


def test_new_values_compile_nothing(compiles):
    def run(p, reps):
        rule = seq.sprt(COIN, h0={"p": p}, h1={"p": 2 * p}, alpha=p, max_n=reps)
        seq.simulate(rule, COIN, truth={"p": p}, reps=reps, max_n=reps, seed=reps)
        seq.exact(rule, COIN, truth={"p": p})
        seq.Monitor(rule).update(np.zeros(reps)).update(1)

    run(0.1, 100)
    compiles.clear()
    run(0.2, 5000)
    assert not compiles


def test_a_path_that_never_crosses_is_undecided():
    found = seq.simulate(Walk(-1e9, 1e9), COIN, truth={"p": 0.5}, reps=50, max_n=77)
    assert (found.undecided_rate, found.asn, found.reject_rate) == (1, 77, 0)
    assert "Undecided" in repr(found)


def test_a_nan_statistic_is_counted_as_failed():
    class Logs(Walk):
        def step(self, total, y):
            return total + jnp.log(y + 2)

    found = seq.simulate(Logs(-1e9, 1e9), NORMAL, truth={"mean": 0}, max_n=1, reps=100_000)
    assert found.failed_rate == pytest.approx(stats.norm.cdf(-2), abs=4 * 4.8e-4)
    assert "failed_rate" in repr(found)


def test_the_record_of_stops_is_bounded():
    stops = Stops()
    for first in range(1, 3_000_000, 100_000):
        stops.add(np.arange(first, first + 100_000.0), np.tile([0, 1.0, 0, 0], (100_000, 1)))
    n, mass = stops.sizes()
    assert len(n) <= 2**17
    assert n @ mass / mass.sum() == pytest.approx(1_500_000.5, rel=1e-12)
    assert_allclose(n[np.searchsorted(mass.cumsum(), [1000, 2e6])], [1000, 2e6], rtol=3e-4)


def test_several_rules_and_plots():
    rules = {"$wald$": INSPECTION, "walk": Walk()}
    both = seq.simulate(rules, COIN, truth={"p": [0.1, 0.5]}, reps=200)
    assert both.to_frame()["rule"].tolist() == ["$wald$"] * 2 + ["walk"] * 2
    assert_allclose(both.plot()[1].lines[1].get_ydata(), both["walk"].asn)
    kept = seq.simulate(INSPECTION, COIN, truth={"p": 0.1}, reps=20, keep=True)
    assert kept.plot().lines[0].get_ydata()[-1] == pytest.approx(kept.paths.statistic[0])
    assert kept.plot("sizes").lines[0].get_ydata()[-1] == 1
    assert kept.distribution()["share"].sum() == pytest.approx(1)
    assert_allclose(DESIGN.plot().lines[0].get_ydata(), DESIGN.upper)


class Branching(Walk):
    def step(self, position, y):
        return position + 1 if y else position


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: seq.sprt(COIN, h0={"p": 0.1}, h1={"p": 0.1}), "same point"),
        (lambda: seq.sprt(COIN, h0={"q": 0.1}, h1={"p": 0.2}), "unknown parameter"),
        (lambda: seq.sprt(COIN, h0={"p": 0.1}, h1={"p": 0.2}, alpha=5), "between 0 and 1"),
        (lambda: seq.msprt(sd=0, tau=0.1), "positive"),
        (lambda: seq.simulate(DESIGN, NORMAL, truth={"mean": 0}), r"design\.rule"),
        (lambda: seq.simulate(INSPECTION, NORMAL, truth={"mean": 0}), "same kind"),
        (lambda: seq.simulate(INSPECTION, COIN, truth={"p": []}), "from 1 to"),
        (lambda: seq.simulate(INSPECTION, COIN, truth={"p": 0.1}, max_n=0), "max_n"),
        (lambda: seq.simulate(Branching(), COIN, truth={"p": 0.1}), r"jnp\.where"),
        (lambda: jax.jit(lambda: seq.exact(Walk(), COIN, truth={"p": 0.1}))(), "inside"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(jt.JaxtestsError, match=message):
        call()


def test_weighted_rates_add_up_when_most_paths_reject():
    rule, options = seq.msprt(sd=1.0, tau=0.3), {"max_n": 500, "importance": {"mean": 0.25}}
    found = seq.simulate(rule, NORMAL, truth={"mean": 0.2}, **options)
    assert found.reject_rate + found.undecided_rate == pytest.approx(1, abs=1e-12)

import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from jaxtests import sequential as seq
from tests.sequential.rules import COIN, INSPECTION, NORMAL, Walk


def test_the_inspection_plan():
    found = seq.tune_thresholds(INSPECTION)
    assert found.fixed_n == 77
    assert found.tuned.reject_rate[0] <= 0.05
    assert found.tuned.accept_rate[1] <= 0.1
    assert np.all(found.saved_against_original > 0.04)
    assert np.all(found.saved_against_fixed > 0.45)
    lower, upper = found.rule.shift
    for shift, p, side, target in [
        ((lower, upper - 1e-3), 0.05, "reject_rate", 0.05),
        ((lower + 1e-3, upper), 0.15, "accept_rate", 0.1),
    ]:
        closer = jt.sequential.steppers.revised(found.rule, shift=shift)
        assert getattr(seq.exact(closer, COIN, truth={"p": p}), side) > target


def test_normal_data_meet_the_targets_exactly():
    rule = seq.sprt(NORMAL, h0={"mean": 0}, h1={"mean": 1}, alpha=0.05, beta=0.1)
    found = seq.tune_thresholds(rule)
    assert found.tuned.reject_rate == pytest.approx([0.05, 0.9], abs=1e-6)
    # Siegmund's correction for the overshoot is 0.583 of a step's sd.
    assert found.rule.shift == pytest.approx((0.583, -0.583), abs=0.01)
    assert found.fixed_n == 9


def test_by_simulation():
    model = jt.models.exponential()
    found = seq.tune_thresholds(seq.sprt(model, h0={"rate": 1}, h1={"rate": 2}), reps=100_000)
    assert np.all(abs(found.tuned.reject_rate - [0.05, 0.9]) < 6 * found.tuned.reject_se)
    n = np.arange(1, 40)
    assert found.fixed_n == n[stats.gamma.cdf(2 * stats.gamma.ppf(0.05, n), n) >= 0.9][0]


def test_one_bound_of_any_rule():
    peeking = seq.peeking(sd=1, every=20)
    found = seq.tune_thresholds(peeking, NORMAL, h0={"mean": 0}, alpha=0.05, max_n=100)
    assert found.rule.upper == pytest.approx(2.413176, abs=1e-5)
    walk = seq.tune_thresholds(Walk(), COIN, h0={"p": 0.5}, alpha=0.26)
    assert walk.tuned.reject_rate[0] == pytest.approx(3 / 12)


def test_unreachable_targets_are_refused():
    with pytest.raises(jt.FitError, match="max_n"):
        seq.tune_thresholds(seq.sprt(COIN, h0={"p": 0.05}, h1={"p": 0.15}, max_n=30))
    with pytest.raises(jt.InputError, match="needs model"):
        seq.tune_thresholds(Walk())


def test_a_long_test_is_tuned_to_its_end():
    rule = seq.sprt(NORMAL, h0={"mean": 0}, h1={"mean": 0.04}, every=500)
    live = seq.exact(seq.tune_thresholds(rule).rule, NORMAL, truth={"mean": [0, 0.04]}, max_n=10**7)
    errors = np.array([live.reject_rate[0], live.accept_rate[1]])
    assert errors == pytest.approx([0.05, 0.1], rel=1e-4)
    assert np.all(errors <= [0.05, 0.1])
    with pytest.raises(jt.InputError, match="still be undecided"):
        seq.tune_thresholds(
            Walk(-300.0, 300.0), COIN, h0={"p": 0.49}, h1={"p": 0.51}, alpha=0.05, beta=0.05
        )


@pytest.mark.parametrize(
    ("model", "h0", "h1"), [(COIN, {"p": 0.01}, {"p": 0.99}), (NORMAL, {"mean": 0}, {"mean": 5})]
)
def test_one_observation_can_be_enough(model, h0, h1):
    found = seq.tune_thresholds(seq.sprt(model, h0=h0, h1=h1))
    assert found.tuned.asn == pytest.approx([1, 1])
    assert found.tuned.reject_rate[0] <= 0.05
    assert found.tuned.accept_rate[1] <= 0.1
    assert found.fixed_n == 1

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from jaxtests import sequential as seq
from jaxtests.sequential import repetition, sums
from tests import examples
from tests.sequential.rules import COIN, INSPECTION, NORMAL, POISSON, R_VALUES, Streak, Walk


def test_the_inspection_plan():
    assert (INSPECTION.upper, INSPECTION.lower) == pytest.approx((2.890372, -2.251292), abs=1e-6)
    found = seq.exact(INSPECTION, COIN, truth={"p": [0.05, 0.10, 0.15]}, max_n=10_000)
    assert_allclose(found.reject_rate, [0.03461111, 0.52035058, 0.90442891], atol=1e-8, rtol=0)
    assert_allclose(found.asn, [41.817840, 61.074341, 39.349821], atol=1e-6, rtol=0)
    assert not np.any([found.reject_se, found.asn_se, found.undecided_rate])
    wald = INSPECTION.approximate({"p": [0.05, 0.15]})
    assert_allclose([wald.reject_rate, wald.asn], [[0.05, 0.9], [39.307346, 33.824962]], atol=1e-6)


def test_walds_approximations_between_the_hypotheses():
    rule = seq.sprt(NORMAL, h0={"mean": 0}, h1={"mean": 0.2}, alpha=0.05, beta=0.05)
    found, bound = rule.approximate({"mean": [0.05, 0.1, 0.3]}), np.log(19)
    assert_allclose(found.reject_rate, 1 / (1 + 19 ** np.array([0.5, 0, -2])), rtol=1e-8)
    assert found.asn[1] == pytest.approx(bound**2 / 0.04)
    lives = seq.sprt(jt.models.exponential(), h0={"rate": 1}, h1={"rate": 2})
    drift = np.log(2) - 1
    expected = (0.05 * lives.upper + 0.95 * lives.lower) / drift
    assert lives.approximate({"rate": 1}).asn == pytest.approx(expected, rel=4 / 0.3 / 2**10.5)


@pytest.mark.parametrize(("looks", "rate"), R_VALUES["repeated_looks"].items())
def test_repeated_looks(looks, rate):
    found = seq.exact(seq.peeking(sd=1.0, every=7), NORMAL, truth={"mean": 0}, max_n=7 * int(looks))
    assert found.reject_rate == pytest.approx(rate, abs=1e-8)


def test_peeking_and_the_mixture():
    def found(rule, mean=0.0):
        return seq.exact(rule, NORMAL, truth={"mean": mean}, max_n=10_000)

    assert found(seq.peeking(sd=1.0, start=10)).reject_rate == pytest.approx(0.597, abs=1e-3)
    rates = [found(seq.msprt(sd=1.0, tau=0.1, alpha=a)).reject_rate for a in (0.05, 0.1, 0.2)]
    assert_allclose(rates, [0.037, 0.076, 0.159], atol=1e-3)
    shifted = found(seq.msprt(sd=1.0, tau=0.1), 0.05)
    assert shifted.reject_rate == pytest.approx(0.979, abs=1e-3)
    assert shifted.quantile(0.5, among="reject") == pytest.approx(2865, rel=0.005)


def test_fixed_n_in_any_units():
    rule = seq.fixed_n(n=25, sd=1e-6, mean=3.0, alternative="greater")
    found = seq.exact(rule, jt.models.normal(), truth={"mean": 3 + 0.4e-6, "sd": 1e-6})
    assert (found.reject_rate, found.accept_rate) == pytest.approx((0.638760, 0.361240), abs=1e-6)
    z = stats.norm.isf(0.05) - 2
    assert found.upper_overshoot == pytest.approx(stats.norm.pdf(z) / stats.norm.sf(z) - z)


def test_cusum_run_lengths():
    for rule, sign in [(seq.cusum(k=0.5, h=3), 1), (seq.cusum(k=-0.5, h=3), -1)]:
        found = seq.exact(rule, NORMAL, truth={"mean": [0, 1.5 * sign]})
        assert_allclose(found.asn, [117.5957, 3.749108], rtol=2e-7)


def test_maxsprt_matches_kulldorffs_tables():
    found = [seq.maxsprt(expected=end).upper for end in (1, 10, 100, 1000)]
    assert_allclose(found, [2.853937, 3.467952, 3.952321, 4.324917], atol=1e-6, rtol=0)
    performance = seq.maxsprt(expected=10).performance(2)
    assert performance[:2] == pytest.approx((0.6850634, 4.130985), abs=1e-6)


def test_own_rules():
    walk = seq.exact(Walk(), COIN, truth={"p": 0.5})
    assert (walk.asn, walk.reject_rate, walk.overshoot) == pytest.approx((15, 3 / 8, 0))
    assert seq.exact(Streak(), COIN, truth={"p": 0.5}).asn == pytest.approx(14)


def test_own_models_are_recognised():
    counts = jt.Model(
        lambda p, y: y * jnp.log(p["rate"]) - p["rate"] - jt.base.special.gammaln(y + 1),
        params={"rate": jt.positive()},
        support=jt.Support(0, integer=True),
    )
    own, built_in = (
        seq.exact(seq.sprt(m, h0={"rate": 900}, h1={"rate": 905}), m, truth={"rate": 901})
        for m in (counts, POISSON)
    )
    assert (own.reject_rate, own.asn) == pytest.approx((built_in.reject_rate, built_in.asn))


@given(
    p=st.floats(0.05, 0.95), every=st.integers(1, 3), end=st.integers(1, 9), max_n=st.integers(1, 9)
)
def test_agrees_with_every_sequence(p, every, end, max_n):
    rule = seq.sprt(COIN, h0={"p": 0.3}, h1={"p": 0.7}, alpha=0.2, beta=0.1, every=every, max_n=end)
    rates, asn = {"reject": 0, "accept": 0, "continue": 0}, 0
    for ones in itertools.product([0, 1], repeat=max_n):
        chance, decision = p ** sum(ones) * (1 - p) ** (max_n - sum(ones)), "continue"
        for n in range(1, max_n + 1):
            ratio = (2 * sum(ones[:n]) - n) * np.log(7 / 3)
            if n == end:
                decision = "reject" if ratio >= 0 else "accept"
            elif n % every == 0 and not np.log(0.1 / 0.8) < ratio < np.log(0.9 / 0.2):
                decision = "reject" if ratio > 0 else "accept"
            if decision != "continue":
                break
        rates[decision] += chance
        asn += chance * n
    found = seq.exact(rule, COIN, truth={"p": p}, max_n=max_n)
    figures = found.reject_rate, found.accept_rate, found.undecided_rate, found.asn
    assert figures == pytest.approx((*rates.values(), asn), abs=1e-12)


def test_an_impossible_observation_decides_at_once():
    rule = seq.sprt(COIN, h0={"p": 0.0}, h1={"p": 0.1}, alpha=0.05, beta=0.1)
    assert seq.exact(rule, COIN, truth={"p": 0.1}).reject_rate == pytest.approx(1 - 0.9**22)
    assert seq.simulate(rule, COIN, truth={"p": 1.0}, reps=10).asn == 1
    assert seq.Monitor(rule).update([0, 0, 1, 0]).n == 3


@pytest.mark.parametrize(
    ("rule", "model", "truth"),
    [
        (seq.msprt(tau=0.1), NORMAL, {"mean": 0}),
        (seq.msprt(sd=1, tau=0.1), jt.models.student_t(df=1e4, scale=1), {"loc": 0}),
        (seq.msprt(sd=1, tau=0.1), examples.WEIBULL, {"shape": 3.6, "scale": 50}),
        (seq.ab_test(metric="conversion", effect=0.1), COIN, {"p": 0.5}),
    ],
)
def test_refuses_what_it_cannot_do_exactly(rule, model, truth):
    with pytest.raises(jt.InputError, match="simulate"):
        seq.exact(rule, model, truth=truth)


def test_a_long_run_length_is_not_cut_short():
    # Siegmund's approximation, which is good to about 1%.
    b = 8 + 1.166
    found = seq.exact(seq.cusum(k=0.5, h=8), NORMAL, truth={"mean": 0})
    assert found.asn == pytest.approx((np.exp(b) - b - 1) / 0.5, rel=0.01)


@pytest.mark.parametrize(
    ("effect", "truth", "options", "max_n"),
    [
        (0.2, 0.1, {}, None),
        (-0.1, 0.0, {"max_n": 1501}, None),
        (0.05, 0.01, {"every": 7}, 5000),
        (0.5, 0.0, {"alpha": 1e-20}, None),
    ],
)
def test_leaps_agree_with_single_looks(effect, truth, options, max_n, monkeypatch):
    rule = seq.sprt(NORMAL, h0={"mean": 0.0}, h1={"mean": effect}, **options)
    leaps, taken = [], repetition.Leap.taken

    def figures():
        oc = seq.exact(rule, NORMAL, truth={"mean": truth}, max_n=max_n)
        return oc.reject_rate, oc.undecided_rate, oc.asn, oc.sd_n, oc.overshoot, oc.quantile(0.9)

    monkeypatch.setattr(repetition.Leap, "taken", lambda *a: leaps.append(a) or taken(*a))
    found = figures()
    assert leaps
    monkeypatch.setattr(sums, "_steadying_drift", lambda *_: None)
    assert_allclose(found, figures(), rtol=1e-9)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from jaxtests import sequential as seq
from tests.sequential.rules import NORMAL, R_VALUES


@pytest.mark.parametrize("name", R_VALUES["designs"])
def test_matches_gsdesign(name):
    case = R_VALUES["designs"][name]
    design = seq.group_sequential(**case["arguments"])
    for field in ("upper", "nominal_p", "alpha_spent", "inflation", "drift"):
        assert_allclose(getattr(design, field), case[field], rtol=0, atol=1e-5, err_msg=field)
    assert_allclose(design.lower, case["lower"] or -np.inf, rtol=0, atol=1e-5)
    for effect, upper, lower, ratio in case["crossing"]:
        found = design.crossing(effect)
        assert_allclose(found["upper"], upper, rtol=0, atol=1e-5)
        assert_allclose(found["lower"], lower or 0, rtol=0, atol=1e-5)
        assert design.expected_n_ratio(effect) == pytest.approx(ratio, abs=1e-5)


@pytest.mark.parametrize("alternative", ["greater", "less"])
def test_the_rule_has_the_designs_figures(alternative):
    design = seq.group_sequential(
        looks=[0.35, 0.7, 1], alternative=alternative, alpha=0.025, futility="ld_pocock"
    )
    effect = design.drift / 10 * (1 if alternative == "greater" else -1)
    found = seq.exact(design.rule(n=100), NORMAL, truth={"mean": effect})
    assert found.reject_rate == pytest.approx(0.9, abs=1e-8)
    assert found.asn == pytest.approx(100 * design.expected_n_ratio() / design.inflation, abs=1e-6)
    assert design.rule(effect=abs(effect)).horizon in (100, 101)


def test_less_mirrors_greater():
    greater, less = (
        seq.group_sequential(looks=3, alternative=side, futility="hsd", futility_gamma=-2)
        for side in ("greater", "less")
    )
    assert_allclose([less.lower, less.upper], [-greater.upper, -greater.lower])
    assert [less.decide(z) for z in ([-1], [-1, -3], [2, -9])] == ["continue", "reject", "accept"]


def test_extreme_looks_have_finite_bounds_and_spend_alpha():
    design = seq.group_sequential(
        looks=[0.01, 0.02, 0.5, 0.50001, 1.2], alternative="greater", alpha=0.025
    )
    assert_allclose(design.upper[:2], stats.norm.isf(design.alpha_spent[:2]), rtol=1e-8)
    planned = 2 * stats.norm.sf(stats.norm.isf(0.0125) / np.sqrt([0.01, 0.02, 0.5, 0.50001, 1]))
    assert_allclose(design.alpha_spent, planned, rtol=1e-8)
    found = seq.exact(design.rule(n=100_000), NORMAL, truth={"mean": 0.0})
    assert found.reject_rate == pytest.approx(0.025, abs=1e-8)
    assert "overran" in repr(design)
    assert "infinite bound" in repr(seq.group_sequential(looks=[0.001, 1]))


@given(st.lists(st.integers(5, 99), min_size=2, max_size=2, unique=True), st.integers(100, 130))
def test_bounds_for_the_looks_taken_hold_the_level(early, last):
    looks = np.array([*sorted(early), last]) / 100
    taken = seq.group_sequential(looks=4, boundary="pocock", alternative="greater").at(looks)
    correlation = np.sqrt(np.minimum.outer(looks, looks) / np.maximum.outer(looks, looks))
    inside = stats.multivariate_normal(cov=correlation, seed=0).cdf(taken.upper)
    assert 1 - inside == pytest.approx(0.05, abs=5e-5)


def test_earlier_bounds_do_not_depend_on_later_looks():
    design = seq.group_sequential(looks=4, boundary="obrien_fleming")
    assert_allclose(design.at(design.looks).upper, design.upper, rtol=1e-8)
    assert design.at([0.3]).upper[0] == design.at([0.3, 0.9]).upper[0]
    assert design.at([0.3, 0.9], final=True).alpha_spent[-1] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"looks": [0.6, 0.3]}, "rising"),
        ({"looks": [100, 200]}, "fractions"),
        ({"looks": [0.5, 0.5 + 1e-9]}, "one look"),
        ({"looks": 3, "boundary": "obrien"}, "obrien_fleming"),
        ({"looks": 3, "boundary": "hsd"}, "gamma"),
        ({"looks": 3, "futility": "ld_pocock"}, "one side"),
        ({"looks": 3, "beta": 0.9}, "not power"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(jt.InputError, match=message):
        seq.group_sequential(**arguments)

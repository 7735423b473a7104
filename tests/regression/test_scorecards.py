import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import jaxtests as jt
from tests.regression.data import loans

LOANS = loans(1000)
LOANS["x"] = LOANS.x.round(1).mask(LOANS.index % 9 == 0)


def test_bins_include_their_lower_edge_and_keep_missing_values():
    fit = jt.glm("bad ~ 0 + bins(x, [-np.inf, -0.5, 1])", LOANS)
    cut = pd.cut(LOANS.x.fillna(99), [-np.inf, -0.5, 1, 98, np.inf], right=False)
    assert [name.split("])")[1] for name in fit.names] == [
        "[(-inf, -0.5)]",
        "[[-0.5, 1)]",
        "[[1, inf)]",
        "[missing]",
    ]
    assert_allclose(fit.predict(LOANS), LOANS.bad.groupby(cut, observed=True).transform("mean"))


def test_one_weight_of_evidence_term_is_its_dummies():
    woe, dummies = (
        jt.glm(f"bad ~ bins(x, [-0.5, 1], woe={flag})", LOANS) for flag in (True, False)
    )
    assert list(woe.params.values()) == approx(
        [np.log(LOANS.bad.mean() / (1 - LOANS.bad.mean())), -1]
    )
    assert_allclose(
        woe.drop1()[["df", "lr", "lr_pvalue"]], dummies.drop1()[["df", "lr", "lr_pvalue"]]
    )


def test_weights_of_evidence_of_noise_hold_the_level(rng):
    """On 1 df, nine in ten of these would be significant."""
    count = 400
    frame = LOANS.join(pd.DataFrame(rng.integers(0, 10, (1000, count))).add_prefix("n"))
    pvalues = (
        jt.glm("bad ~ z", frame).add1([f"C(n{j}, woe=True)" for j in range(count)]).score_pvalue
    )
    assert abs((pvalues < 0.05).mean() - 0.05) < 3 * np.sqrt(0.05 * 0.95 / count)


def test_scores_are_the_scaled_log_odds_and_sum_the_table():
    fit = jt.glm("bad ~ bins(x, [-0.5, 1], woe=True) + grade + z * region", LOANS)
    mean = fit.predict(LOANS)
    assert_allclose(
        fit.scorecard(points=500, odds=20, pdo=30).score(LOANS),
        500 + 30 * np.log2((1 - mean) / mean / 20),
    )
    card = jt.glm("bad ~ grade + region", LOANS).scorecard(decimals=0)
    table = card.to_frame().set_index(["term", "level"])
    points = table.points
    assert_allclose(
        card.score(LOANS),
        card.base
        + points["grade"][LOANS.grade].to_numpy()
        + points["region"][LOANS.region].to_numpy(),
    )
    assert (points % 1 == 0).all()
    assert_allclose(
        table.loc["grade", ["count", "event_rate"]],
        LOANS.groupby("grade").bad.agg(["size", "mean"]),
    )


def test_points_do_not_depend_on_the_coding():
    cards = [
        jt.glm("bad ~ grade + z", LOANS, coding=c).scorecard().to_frame()
        for c in ("treatment", "effect")
    ]
    pd.testing.assert_frame_equal(*cards)


def test_a_pure_bin_has_finite_weight_of_evidence_but_no_dummy_points():
    frame = LOANS.assign(bad=LOANS.bad * (LOANS.grade != "a"))
    assert np.isfinite(
        jt.glm("bad ~ C(grade, woe=True)", frame).scorecard().to_frame().points
    ).all()
    with (
        pytest.warns(jt.JaxtestsWarning),
        pytest.raises(jt.SeparationError, match="grade would have infinite"),
    ):
        jt.glm("bad ~ grade", frame).scorecard()
    with pytest.raises(jt.InputError, match="logit link"):
        jt.glm("claims ~ grade", frame, family="poisson").scorecard()

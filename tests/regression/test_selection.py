import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from scipy import stats

import jaxtests as jt
from jaxtests.inference.linear.screening import Screen
from jaxtests.regression.analysis import analyse
from jaxtests.regression.study import prepare
from tests.regression.data import loans, peer, plain_score

LOANS = loans(seed=2)
TERMS = ["noise", "x", "region", "z", "grade"]
FORMULA = f"bad ~ {' + '.join(TERMS)}"


def columns_of(terms, frame):
    return np.asarray(jt.design(" + ".join(["1", *terms]), frame))


def joint_wald(fit, terms):
    chosen = [name for name in fit.params.index if name.split("[")[0] in terms]
    beta = fit.params[chosen]
    return beta @ np.linalg.solve(fit.cov_params().loc[chosen, chosen], beta), len(chosen)


def plain_selection(frame, direction, entry, stay):
    """SAS's rules, with a fresh statsmodels fit for every test."""
    model, steps = list(TERMS) if direction == "backward" else [], []
    visited = [set(model)]
    while True:
        fit = peer(" + ".join(["bad ~ 1", *model]), frame)
        tests = {term: joint_wald(fit, [term]) for term in model if direction != "forward"}
        worst = max(tests, key=lambda term: stats.chi2.sf(*tests[term]), default=None)
        if worst and stats.chi2.sf(*tests[worst]) > stay:
            model.remove(worst)
            steps.append(("remove", worst, tests[worst][0]))
            if set(model) in visited:
                return steps
        else:
            outside = {t: columns_of([t], frame)[:, 1:] for t in TERMS if t not in model}
            tests = {
                t: (plain_score(frame.bad, columns_of(model, frame), z), z.shape[1])
                for t, z in outside.items()
            }
            best = min(tests, key=lambda term: stats.chi2.sf(*tests[term]), default=None)
            if (
                direction == "backward"
                or not best
                or stats.chi2.sf(*tests[best]) > entry
                or {*model, best} in visited
            ):
                return steps
            model.append(best)
            steps.append(("enter", best, tests[best][0]))
        visited.append(set(model))


@settings(max_examples=20)
@given(
    st.integers(0, 1000),
    st.sampled_from(["both", "forward", "backward"]),
    st.sampled_from([0.05, 0.5]),
    st.sampled_from([0.05, 0.3]),
)
def test_against_a_plain_search(seed, direction, entry, stay):
    frame = loans(150, seed)
    steps = jt.stepwise(FORMULA, frame, direction=direction, entry=entry, stay=stay).steps
    expected = plain_selection(frame, direction, entry, stay)
    assert list(zip(steps.action, steps.term, strict=True)) == [step[:2] for step in expected]
    assert_allclose(steps.statistic, [step[2] for step in expected], rtol=1e-6)


def test_the_residual_chi_square_of_each_step():
    selection = jt.stepwise(FORMULA, LOANS)
    residuals = selection.residuals()
    for step, row in residuals.iterrows():
        inside = selection.selected[:step]
        outside = columns_of([term for term in TERMS if term not in inside], LOANS)[:, 1:]
        assert (row.statistic, row.df) == approx(
            (plain_score(LOANS.bad, columns_of(inside, LOANS), outside), outside.shape[1])
        )
    assert selection.residual.pvalue == approx(residuals.pvalue.iloc[-1])
    assert_allclose(selection.steps.loglik, residuals.loglik[1:])
    assert "not adjusted for selection" in repr(selection)
    assert "not adjusted for selection" in repr(selection.fit)
    assert_allclose(
        selection.fit.predict(LOANS[["x", "z", "grade"]]),
        peer("bad ~ x + z + grade", LOANS).predict(),
    )


def test_fast_backward_gives_the_rise_in_the_joint_wald_statistic():
    selection = jt.stepwise(FORMULA, LOANS, direction="backward", fast=True, stay=0)
    full, removed = peer(FORMULA, LOANS), list(selection.steps.term)
    joint = [joint_wald(full, removed[: count + 1])[0] for count in range(5)]
    assert_allclose(selection.steps.statistic.cumsum(), joint, rtol=1e-7)
    assert (selection.selected, selection.stop_reason) == ([], "all_removed")
    assert selection.fit.params == approx(dict(peer("bad ~ 1", LOANS).params))


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_lr_as_the_criterion(direction):
    selection = jt.stepwise(FORMULA, LOANS, direction=direction, criterion="lr")
    gains = 2 * abs(np.diff(selection.residuals().loglik))
    assert_allclose(selection.steps.statistic, gains, rtol=1e-6)
    assert sorted(selection.selected) == ["grade", "x", "z"]


def test_when_nothing_enters():
    selection = jt.stepwise("bad ~ noise", LOANS)
    assert (selection.selected, selection.stop_reason, len(selection.steps)) == (
        [],
        "nothing_enters",
        0,
    )
    assert selection.fit.names == ["Intercept"]
    assert "Selected: no terms" in repr(selection)


@pytest.mark.parametrize("direction", ["both", "backward"])
def test_forced_terms_and_a_cap(direction):
    selection = jt.stepwise(FORMULA, LOANS, direction=direction, include=["noise"], max_terms=2)
    assert selection.selected[0] == "noise"
    assert len(selection.selected) == 2
    assert "noise" not in list(selection.steps.term)


def test_hierarchy(rng):
    frame = LOANS.assign(y=rng.logistic(size=400) < 2 * LOANS.x * LOANS.noise)
    formula = "y ~ x * noise"
    assert jt.stepwise(formula, frame, entry=1e-4).selected == []
    assert jt.stepwise(formula, frame, entry=1e-4, hierarchy=False).selected == ["x:noise"]
    whole = ["x", "noise", "x:noise"]
    assert jt.stepwise(formula, frame, stay=1e-4, direction="backward").selected == whole
    assert jt.stepwise(formula, frame, include="noise:x").selected == whole


@pytest.mark.parametrize(
    "options", [{}, {"direction": "backward"}, {"direction": "backward", "fast": True}]
)
def test_required_signs(options):
    selection = jt.stepwise(FORMULA, LOANS, signs={"z": "+", "x": 1}, **options)
    assert sorted(selection.selected) == ["grade", "x"]
    assert "wrong sign" in repr(selection)


def test_an_entry_that_would_flip_another_sign_is_skipped(rng):
    frame = LOANS.assign(near=LOANS.x + 0.5 * LOANS.noise)
    frame["y"] = rng.logistic(size=400) < 3 * frame.x - 1.5 * frame.near
    selection = jt.stepwise("y ~ x + near", frame, include="near", signs="+")
    assert selection.skipped.reason.tolist() == ["wrong sign of near"]


@pytest.mark.parametrize("direction", ["both", "backward"])
def test_the_first_of_tied_terms_wins(direction):
    frame = LOANS.assign(copy=1 - 3 * LOANS.x, constant=2.0)
    selection = jt.stepwise("bad ~ constant + copy + x + z", frame, direction=direction)
    assert sorted(selection.selected) == ["copy", "z"]
    assert "aliased" in repr(selection)


def test_candidates_are_ranked_where_pvalues_underflow(rng):
    x = rng.normal(size=(40_000, 2))
    steps = jt.stepwise(rng.logistic(size=40_000) < x @ [1.0, 1.5], x).steps
    assert (list(steps.term), list(steps.pvalue)) == (["x1", "x0"], [0, 0])


def test_a_separating_term_is_skipped_and_named_unless_penalised():
    frame = LOANS.assign(leak=LOANS.bad * (LOANS.index % 3 == 0))
    selection = jt.stepwise(f"{FORMULA} + leak", frame)
    assert sorted(selection.selected) == ["grade", "x", "z"]
    assert selection.skipped.to_numpy().tolist() == [[1, "leak", "separation"]]
    assert jt.stepwise("bad ~ x + leak", frame, firth=True).selected == ["leak", "x"]
    with pytest.warns(jt.JaxtestsWarning, match="separation by leak"):
        backward = jt.stepwise(f"{FORMULA} + leak", frame, direction="backward")
    assert set(backward.steps.test) == {"lr"}


@pytest.mark.parametrize(
    "options", [{}, {"direction": "backward"}, {"direction": "backward", "fast": True}]
)
def test_a_removal_in_the_hauck_donner_region_is_flagged(options):
    table = {"k": [25, 99], "n": [100, 100], "arm": [0, 1]}
    removal = jt.stepwise("k ~ arm", table, trials="n", stay=1e-12, **options).steps.iloc[-1]
    assert (removal.action, removal.note) == ("remove", "Hauck-Donner")
    assert removal.lr == approx(jt.glm("k ~ arm", table, trials="n").drop1().lr["arm"])


def test_rows_that_lack_any_candidate_are_left_out_throughout():
    frame = LOANS.assign(
        noise=LOANS.noise.mask(LOANS.index < 30), x=LOANS.x.mask(LOANS.index.isin(range(20, 35)))
    )
    selection = jt.stepwise(f"{FORMULA} + x:grade", frame)
    assert selection.missing.loc[["noise", "x", "z"]].to_numpy().tolist() == [
        [30, 20],
        [15, 5],
        [0, 0],
    ]
    assert (selection.fit.nobs, selection.fit.dropped) == (365, 35)
    pd.testing.assert_frame_equal(
        selection.steps, jt.stepwise(f"{FORMULA} + x:grade", LOANS[35:]).steps
    )


@pytest.mark.parametrize(
    ("response", "family"), [("cost", "gaussian"), ("claims", "negative_binomial")]
)
def test_other_families_end_at_the_fit_of_their_terms(response, family):
    selection = jt.stepwise(FORMULA.replace("bad", response), LOANS, family=family, entry=0.05)
    fit = jt.glm(f"{response} ~ {' + '.join(selection.selected)}", LOANS, family=family)
    assert selection.fit.se == approx(fit.se)
    assert fit.drop1().wald_pvalue.max() < 0.05
    assert fit.add1([term for term in TERMS if term not in fit.terms]).score_pvalue.min() > 0.05


@pytest.mark.parametrize(
    ("response", "options"),
    [("bad", {"link": "probit"}), ("bad", {"signs": "+"}), ("cost", {"family": "gaussian"})],
)
def test_screening_in_float32_changes_no_step(response, options, rng, monkeypatch):
    frame = loans(17_000)
    extra = (
        rng.standard_t(3, size=(17_000, 40))
        + 0.1 * frame[["cost"]].to_numpy() * rng.random(40) ** 4
    )
    extra *= 10.0 ** rng.integers(-25, 25, 40)
    frame = (
        frame.join(pd.DataFrame(extra).add_prefix("e"))
        .eval("far = x + noise / 9 + 1e5")
        .eval("copy = z")
    )
    formula = f"{response} ~ . - bad - cost - claims + x:grade + bs(z, df=4) + C(region, Sum)"
    assert Screen.pays_for(prepare(formula, frame, {"family": "gaussian"}, {}).matrix)
    screened = jt.stepwise(formula, frame, entry=0.3, stay=0.3, **options)
    monkeypatch.setattr(Screen, "pays_for", lambda _: False)
    plain = jt.stepwise(formula, frame, entry=0.3, stay=0.3, **options)
    assert len(plain.steps) > 8
    pd.testing.assert_frame_equal(screened.steps, plain.steps, rtol=1e-7)
    pd.testing.assert_frame_equal(screened.skipped, plain.skipped)


@pytest.mark.parametrize("looseness", [1, 8])
def test_a_screens_bounds_hold_and_are_close(looseness):
    frame = loans(20_000).eval("far = noise + 30").eval("rare = noise > 3.5").sort_values("bad")
    formula = (
        "bad ~ x + grade + z + noise + far + rare + region + C(claims > 1, Sum) + poly(cost, 3)"
    )
    study = prepare(formula, frame, {}, {})
    fit, widths = (
        analyse(study.with_terms([0, 1, 2])),
        np.array([term.width for term in study.terms]),
    )
    screen = Screen(study.matrix, widths, np.array([term.is_dummies for term in study.terms]))
    exact = fit.entries(study.matrix, widths)[0].statistic
    for chosen in (range(3, 10), [3, 7]):
        wanted = np.isin(range(10), chosen)
        bounds = screen.bounds(fit.estimate, wanted, looseness)
        assert np.all(bounds[wanted] >= exact[wanted])
        assert bounds[3] < 1.3 * looseness * exact[3]


def test_more_candidates_than_rows(rng):
    x = rng.normal(size=(12, 40))
    selection = jt.stepwise(rng.normal(size=12), x, family="gaussian", direction="forward", entry=1)
    assert len(selection.selected) == 10
    assert "Selected" in repr(selection)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "unknown direction"),
        ({"entry": 5}, "entry must be between 0 and 1"),
        ({"fast": True}, "needs direction='backward'"),
        ({"include": ["cost"]}, "include names an unknown term 'cost'"),
        ({"signs": {"x": 2}}, "a sign is"),
        ({"include": ["x", "z"], "max_terms": 1}, "max_terms must be"),
        ({"enter": 0.1}, "unknown option 'enter'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(jt.InputError, match=message):
        jt.stepwise(FORMULA, LOANS, **options)


def test_a_very_wide_search_prints_without_its_residual_chi_square(rng):
    x = rng.normal(size=(200, 2100))
    selection = jt.stepwise(rng.logistic(size=200) < 2 * x[:, 7], x, entry=1e-6)
    assert selection.selected == ["x7"]
    assert "residual chi-square of 2,099 columns is left out" in str(selection)
    assert np.isnan(selection.residual.statistic)

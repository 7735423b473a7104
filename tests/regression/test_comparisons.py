import dataclasses
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import jaxtests as jt
from jaxtests.inference.linear import solving
from tests.regression.data import loans, peer, plain_score

LOANS = loans()
FIT = jt.glm("bad ~ x + grade", LOANS)
X = np.asarray(jt.design("~ x + grade", LOANS))
HOLED = LOANS.assign(z=LOANS.z.mask(LOANS.index % 10 == 0))


@given(st.floats(-1e6, 1e6), st.floats(-1e4, 1e4), st.sampled_from([-1e-9, 1.0, 1e9]))
def test_mixing_in_what_the_model_holds_changes_no_score(shift, share, factor):
    candidate = factor * (LOANS.z + share * LOANS.x + shift)
    assert jt.score_scan(FIT, candidate).score[0] == approx(
        plain_score(LOANS.bad, X, LOANS.z), rel=1e-6
    )


def test_add1_is_the_score_test_of_drop1():
    terms = ["z", "region", "x:grade", "bs(z, df=4)", "region:grade"]
    added = FIT.add1(terms, lr=True)
    for term, name in zip(terms, added.index, strict=True):
        dropped = jt.glm(f"bad ~ x + grade + {term}", LOANS).drop1(term)
        columns = ["df", "score", "score_pvalue", "lr"]
        assert_allclose(added.loc[[name], columns], dropped[columns], rtol=1e-7)
    assert list(added.df) == [1, 3, 2, 4, 9]


def test_aliased_candidates_lose_their_df():
    frame = LOANS.assign(
        copy=1e6 + LOANS.x / 3, one=5.0, fine=LOANS.grade + (LOANS.z > 0).astype(str)
    )
    tests = jt.glm("bad ~ x + grade", frame).add1(["x", "copy", "one", "grade", "fine"])
    assert list(tests.df) == [0, 0, 0, 0, 3]
    assert list(tests.note) == ["aliased"] * 4 + [""]
    inner = np.asarray(jt.design("~ 0 + grade:I(z > 0)", frame))
    assert tests.score["fine"] == approx(plain_score(frame.bad, X, inner))


def test_a_candidate_with_missing_values_is_tested_on_its_own_rows():
    tests, whole = jt.glm("bad ~ x + grade", HOLED).add1(["z", "noise"]), HOLED.z.notna()
    assert list(tests.dropped) == [40, 0]
    expected = [
        plain_score(LOANS.bad[whole], X[whole], LOANS.z[whole]),
        plain_score(LOANS.bad, X, LOANS.noise),
    ]
    assert_allclose(tests.score, expected)
    assert_allclose(jt.score_scan(FIT, HOLED[["z", "noise"]]).score, expected)


def test_a_memory_mapped_scan_holds_only_a_block(tmp_path, rng):
    genotypes = np.lib.format.open_memmap(tmp_path / "wide.npy", "w+", np.int8, (400, 20_000))
    genotypes[:] = rng.integers(0, 3, genotypes.shape)
    fit, kept = jt.glm("bad ~ z", HOLED), HOLED.z.notna().to_numpy()
    jt.score_scan(fit, genotypes[:, :3])
    tracemalloc.start()
    tests = jt.score_scan(fit, np.load(tmp_path / "wide.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < genotypes.size
    for column in (0, 256, 19_999):
        expected = plain_score(
            LOANS.bad[kept], np.c_[np.ones(400), LOANS.z][kept], genotypes[kept, column]
        )
        assert tests.score[column] == approx(expected)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_scan_names_a_bad_cell(value):
    columns = np.ones((400, 300))
    columns[17, 280] = value
    with pytest.raises(jt.InputError, match=f"{value} in row 17, column 280"):
        jt.score_scan(FIT, columns)
    with pytest.raises(jt.InputError, match="400 rows"):
        jt.score_scan(FIT, columns.T)


def test_nested_fits_in_either_order_and_any_coding():
    larger = jt.glm("bad ~ bs(x, df=4) + C(grade, Sum)", LOANS)
    for test in (jt.anova(FIT, larger), jt.anova(larger, FIT)):
        assert (test.statistic, test.df, test.dropped) == approx(
            (2 * (larger.loglik - FIT.loglik), 3, 0)
        )
    fixed = jt.glm("bad ~ grade + offset(x / 2)", LOANS)
    assert jt.anova(fixed, FIT).statistic == approx(2 * (FIT.loglik - fixed.loglik))


def test_nested_fits_are_brought_onto_the_same_rows():
    test = jt.anova(jt.glm("bad ~ x", HOLED), jt.glm("bad ~ x + z", HOLED))
    logliks = [peer(formula, HOLED.dropna()).llf for formula in ("bad ~ x + z", "bad ~ x")]
    assert (test.statistic, test.dropped) == approx((2 * (logliks[0] - logliks[1]), 40))
    assert "without the 40 rows" in repr(test)


def test_nested_firth_fits_keep_the_larger_penalty():
    smaller, larger = (jt.glm(f, LOANS[:40], firth=True) for f in ("bad ~ x", "bad ~ grade + x"))
    assert jt.anova(smaller, larger).statistic == approx(larger.drop1().lr["grade"])


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("bad ~ z", LOANS, {}, "not nested: the larger model cannot reproduce z"),
        ("bad ~ x + offset(z)", LOANS, {}, "cannot reproduce the offset"),
        ("bad ~ x", LOANS[:300], {}, "not on the same rows"),
        ("bad ~ x", LOANS, {"event": 0}, "differ in their response"),
        ("bad ~ x", LOANS, {"link": "probit"}, "differ in family, link"),
        ("bad ~ grade + x", LOANS, {}, "the same model"),
    ],
)
def test_fits_that_cannot_be_compared(formula, data, options, message):
    with pytest.raises(jt.InputError, match=message):
        jt.anova(jt.glm(formula, data, **options), FIT)


def test_a_larger_fit_below_the_smaller_is_refitted_from_it():
    larger, smaller = FIT.analysis().estimate, jt.glm("bad ~ x", LOANS).analysis().estimate
    stuck = dataclasses.replace(larger, value=smaller.value - 1)
    with pytest.warns(jt.JaxtestsWarning, match="only a local maximum"):
        assert solving.gain(stuck, smaller) == approx(larger.value - smaller.value)
    with pytest.raises(jt.FitError, match="below the smaller's"):
        solving.gain(larger, dataclasses.replace(smaller, value=0.0))

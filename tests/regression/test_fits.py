import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from scipy import optimize, stats

import jaxtests as jt
from jaxtests.base import matrix
from tests.regression.data import loans, peer

LOANS = loans()
TESTS = ["df", "lr", "score", "wald", "lr_pvalue", "score_pvalue", "wald_pvalue"]
families, links = sm.families, sm.families.links


def assert_agrees(fit, theirs, rtol=1e-7):
    assert fit.params == approx(dict(theirs.params), rel=rtol, abs=1e-9)
    assert fit.se == approx(dict(theirs.bse), rel=rtol)


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize(
    ("response", "family", "link", "theirs"),
    [
        ("bad", "binomial", "cloglog", families.Binomial(links.CLogLog())),
        ("I(claims + 5)", "poisson", "identity", families.Poisson(links.Identity())),
        ("I(cost + 9)", "gamma", None, families.Gamma()),
        ("cost", "gamma", "identity", families.Gamma(links.Identity())),
        ("cost", "gaussian", "log", families.Gaussian(links.Log())),
    ],
)
def test_other_links_and_their_intervals(response, family, link, theirs):
    formula = f"{response} ~ x + z + grade"
    fit, expected = (
        jt.glm(formula, LOANS, family=family, link=link, chi_square=True),
        peer(formula, LOANS, theirs),
    )
    assert_agrees(fit, expected, rtol=1e-5)
    ours, bands = (
        fit.predict(LOANS[5:9], interval="confidence", level=0.9),
        expected.get_prediction(LOANS[5:9]),
    )
    assert_allclose(
        ours[["prediction", "se"]], np.c_[bands.predicted_mean, bands.se_mean], rtol=1e-5
    )
    assert_allclose(ours[["low", "high"]], np.sort(bands.conf_int(alpha=0.1)), rtol=1e-5)
    assert list(ours.index) == [5, 6, 7, 8]


def test_gaussian_is_least_squares_with_t_and_f():
    formula = "cost ~ x * grade"
    fit, ols = jt.glm(formula, LOANS, family="gaussian"), smf.ols(formula, LOANS).fit()
    assert_agrees(fit, ols)
    assert fit.pvalues == approx(dict(ols.pvalues), rel=1e-7)
    assert fit.confint(0.9)["x"] == approx(tuple(ols.conf_int(0.1).loc["x"]))
    assert_allclose(fit.global_tests.pvalue, ols.f_pvalue, rtol=1e-7)
    assert (fit.aic, fit.bic) == approx((ols.aic + 2, ols.bic + np.log(400)))
    wide = ols.get_prediction(LOANS[:3]).conf_int(obs=True)
    assert_allclose(fit.predict(LOANS[:3], interval="prediction")[["low", "high"]], wide)
    larger = smf.ols(f"{formula} + region", LOANS).fit()
    assert fit.add1("region").score_pvalue.item() == approx(larger.compare_f_test(ols)[1])


def test_odds_ratios_and_quasi_likelihood():
    fit, theirs = jt.glm("bad ~ x + z", LOANS), peer("bad ~ x + z", LOANS)
    assert_allclose(
        fit.odds_ratios(method="wald"), np.exp(np.c_[theirs.params, theirs.conf_int()]), rtol=1e-7
    )
    assert (fit.aic, fit.bic) == approx((theirs.aic, theirs.bic_llf))
    assert_allclose(fit.cov, theirs.cov_params(), rtol=1e-7)
    quasi = jt.glm("claims ~ x", LOANS, family="poisson", dispersion="pearson")
    assert_agrees(
        quasi,
        smf.glm("claims ~ x", LOANS, family=families.Poisson()).fit(scale="X2", tol=1e-13),
        1e-6,
    )


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("bad", {}),
        ("bad", {"firth": True}),
        ("bad", {"errors": "sandwich"}),
        ("cost", {"family": "gaussian"}),
        ("cost", {"family": "gamma", "link": "log", "var_weights": "v"}),
        ("claims", {"family": "negative_binomial"}),
    ],
)
def test_frequency_weights_equal_repeated_rows(response, options, rng):
    frame = LOANS[:90].assign(n=rng.integers(0, 4, 90), v=rng.uniform(1, 2, 90))
    formula = f"{response} ~ x + grade"
    weighted = jt.glm(formula, frame, freq_weights="n", **options)
    repeated = jt.glm(formula, frame.loc[frame.index.repeat(frame.n)], **options)
    for figure in ("params", "se", "nobs", "loglik", "aic", "bic", "null_deviance", "dispersion"):
        assert getattr(weighted, figure) == approx(getattr(repeated, figure), rel=1e-8)
    assert_allclose(weighted.drop1()[TESTS], repeated.drop1()[TESTS], rtol=1e-7)


def test_grouped_rows_equal_single_ones():
    groups = LOANS.groupby(["grade", "region"]).bad.agg(["sum", "size"]).reset_index()
    grouped = jt.glm("sum ~ grade + region", groups, trials="size")
    single = jt.glm("bad ~ grade + region", LOANS)
    assert grouped.params == approx(single.params)
    assert_allclose(grouped.drop1()[TESTS], single.drop1()[TESTS], rtol=1e-7)


def test_arrays_frames_and_dicts_give_one_fit():
    expected = list(jt.glm("bad ~ x + z", LOANS).params.values())
    x, y = LOANS[["x", "z"]].to_numpy(), LOANS.bad.to_numpy()
    for fit in (
        jt.glm(y, x),
        jt.glm(y.tolist(), np.asfortranarray(np.c_[np.ones(400), x])),
        jt.glm(LOANS.bad == 1, LOANS[["x", "z"]]),
        jt.glm("bad ~ x + z", pl.from_pandas(LOANS)),
        jt.glm("bad ~ .", {"bad": y, "x": x[:, 0], "z": x[:, 1].tolist()}),
        jt.glm("bad ~ x + z", LOANS.convert_dtypes()),
        jt.glm("bad ~ x + z", LOANS.astype({"bad": "category"})),
    ):
        assert_allclose(list(fit.params.values()), expected)
        assert list(fit.global_tests.df) == [2, 2, 2]
    assert_allclose(jt.glm(y, x).predict(x[:3]), peer("bad ~ x + z", LOANS).predict()[:3])
    assert jt.glm(y, x, intercept=False).names == ["x0", "x1"]


@given(
    st.sampled_from([1e-9, 1.0, -1e9]),
    st.sampled_from([0.0, 1e3, 1e6]),
    st.sampled_from([1e-8, 1e8]),
)
def test_units_do_not_matter(factor, shift, unit):
    moved = LOANS.assign(
        x=factor * (LOANS.x + shift), noise=factor * (LOANS.noise + shift), cost=unit * LOANS.cost
    )
    for formula, options in [("bad ~ x + z", {}), ("cost ~ x + z", {"family": "gaussian"})]:
        fit, plain = jt.glm(formula, moved, **options), jt.glm(formula, LOANS, **options)
        assert_allclose(fit.drop1()[TESTS], plain.drop1()[TESTS], rtol=1e-6)
        assert_allclose(fit.add1("noise").score, plain.add1("noise").score, rtol=1e-6)
        assert fit.hauck_donner == plain.hauck_donner == []


def test_raw_powers_of_a_year_and_a_unix_time():
    frame = LOANS.assign(year=2015 + np.arange(400) % 11, time=1.7e9 + 3600 * LOANS.x)
    raw = jt.glm("bad ~ year + I(year**2) + I(year**3) + time", frame)
    tame = jt.glm("bad ~ poly(year, 3) + x", frame)
    assert raw.aliased == []
    assert_allclose(raw.global_tests.statistic, tame.global_tests.statistic, rtol=1e-5)
    assert_allclose(
        raw.predict(interval="confidence"), tame.predict(interval="confidence"), rtol=1e-5
    )
    joint = jt.stepwise("bad ~ year + I(year**2) + I(year**3) + time", frame, entry=0).residual
    assert (joint.statistic, joint.df) == approx(
        (tame.global_tests.statistic["score"], 4), rel=1e-5
    )


@pytest.mark.parametrize("code", [1e6, 999_999_999, -999_999_999])
def test_one_extreme_value_is_not_separation(code):
    frame = LOANS.assign(x=np.where(np.arange(400) == LOANS.bad.argmax(), code, LOANS.x))
    fit, x = jt.glm("bad ~ x + z", frame), np.c_[np.ones(400), frame.x, frame.z]
    mean = fit.predict()
    assert fit.ok
    assert abs(x.T @ (frame.bad - mean) * list(fit.se.values())).max() < 1e-5


def test_aliased_columns_are_named_and_left_out():
    frame = LOANS.assign(copy=3 * LOANS.x + 1, one=7.0, zero=0.0, is_a=LOANS.grade == "a")
    fit = jt.glm("bad ~ x + copy + one + zero + grade + is_a", frame)
    plain = jt.glm("bad ~ x + grade", frame)
    assert fit.aliased == ["copy", "one", "zero", "is_a"]
    assert {name: fit.se[name] for name in plain.se} == approx(plain.se)
    assert np.isnan([fit.params["copy"], fit.se["copy"]]).all()
    assert (fit.df_resid, fit.aic) == approx((396, plain.aic))
    assert list(fit.drop1().df) == [0, 0, 0, 0, 1, 0]
    assert_allclose(fit.predict(frame), plain.predict(frame))
    assert "Aliased with earlier columns and left out: copy, one" in repr(fit)


def test_an_empty_cell_of_an_interaction():
    empty = (LOANS.grade == "c") & (LOANS.region == "w")
    fit = jt.glm("bad ~ grade * region", LOANS[~empty])
    assert fit.aliased == ["grade[T.c]:region[T.w]"]
    assert fit.drop1().df.to_dict() == {"grade:region": 5}
    with pytest.warns(jt.JaxtestsWarning, match="never saw"):
        fit.predict(LOANS[empty])


def test_missing_rows_are_dropped_and_counted():
    frame = LOANS.assign(x=LOANS.x.mask(LOANS.index < 7), grade=LOANS.grade.mask(LOANS.index > 396))
    for data in (frame, pl.from_pandas(frame)):
        fit = jt.glm("bad ~ I(x > 0) + grade", data)
        assert (fit.nobs, fit.dropped) == (390, 10)
        assert fit.loglik == approx(peer("bad ~ I(x > 0) + grade", LOANS[7:397]).llf)
        assert_allclose(np.isnan(fit.predict(data)), frame.isna().any(axis=1))
    assert "Dropped 10 of 400 rows for missing values in I(x > 0) (7), grade (3)" in repr(fit)


def test_offsets_reach_new_rows():
    frame = LOANS.assign(years=np.exp(LOANS.noise / 4), logged=LOANS.noise / 4)
    expected = peer("claims ~ x", frame, families.Poisson(), offset=frame.logged).predict()
    for formula, options in [
        ("claims ~ x + offset(log(years))", {}),
        ("claims ~ x", {"offset": "logged"}),
    ]:
        assert_allclose(
            jt.glm(formula, frame, family="poisson", **options).predict(frame), expected
        )
    loose = jt.glm("claims ~ x", frame, family="poisson", offset=frame.logged.to_numpy())
    assert_allclose(loose.predict(frame, offset=frame.logged), expected)
    with pytest.raises(jt.InputError, match="pass the new rows' as offset="):
        loose.predict(frame)


def test_without_overdispersion_the_negative_binomial_is_poisson(rng):
    frame = LOANS.assign(even=rng.binomial(8, 0.5, 400))
    fit = jt.glm("even ~ x", frame, family="negative_binomial")
    assert (fit.alpha, fit.status, fit.ok) == (0, jt.Status.EDGE, True)
    assert_agrees(fit, peer("even ~ x", frame, families.Poisson()))


@pytest.mark.parametrize(
    ("formula", "level", "spread"),
    [("x + offset(o)", 1, 2.0), ("0 + x", 1, 0.0), ("x", 18, 0.0), ("x", -2, 0.0)],
)
def test_the_negative_binomial_reaches_its_maximum(formula, level, spread):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x, o = rng.normal(size=200), spread * rng.normal(size=200)
        y = rng.poisson(rng.gamma(1.2, np.exp(level + o + 0.4 * x) / 1.2))
        fit = jt.glm(f"y ~ {formula}", {"x": x, "o": o, "y": y}, family="negative_binomial")
        mean, alpha = fit.predict(), max(fit.alpha, 1e-7)
        logliks = [
            stats.nbinom.logpmf(y, 1 / a, 1 / (1 + a * mean)).sum()
            for a in alpha * np.array([1, 0.99, 1.01])
        ]
        assert fit.loglik == approx(max(logliks), abs=1e-4)
        assert abs(x @ ((y - mean) / (1 + fit.alpha * mean))) < 1e-7
        assert np.isfinite(fit.drop1()[TESTS]).all(axis=None)


def test_the_negative_binomials_weights_survive_a_huge_mean():
    frame = loans(5000)
    frame.loc[0, "x"] = 250
    fit, x = jt.glm("claims ~ x", frame, family="negative_binomial"), np.c_[np.ones(5000), frame.x]
    weights = 1 / (1 / fit.predict() + fit.alpha)
    assert fit.predict().max() > 1e20
    assert_allclose(fit.cov, np.linalg.inv(x.T * weights @ x), rtol=1e-8)


def test_huge_counts_and_a_start_where_the_likelihood_is_not_concave(rng):
    counts = LOANS.assign(y=rng.poisson(1e10 * np.exp(0.1 * LOANS.x)))
    tests = jt.glm("y ~ x + z", counts, family="poisson").drop1().loc["z"]
    assert tests.lr == approx(tests.score, abs=1e-3)
    curved = LOANS.assign(y=np.exp(1 + 0.4 * LOANS.x) + LOANS.noise / 2)
    best = optimize.minimize_scalar(
        lambda b: ((curved.y - np.exp(b * curved.x)) ** 2).sum(), (0, 1)
    ).x
    assert jt.glm("y ~ 0 + x", curved, family="gaussian", link="log").params["x"] == approx(best)


def test_a_prediction_interval_takes_the_rows_variance_weights():
    frame = LOANS.assign(w=np.exp(LOANS.noise))
    fit = jt.glm("cost ~ x", frame, family="gaussian", var_weights="w")
    expected = (
        smf.wls("cost ~ x", frame, weights=frame.w)
        .fit()
        .get_prediction(frame[:3], weights=frame.w[:3])
    )
    assert_allclose(
        fit.predict(frame[:3], interval="prediction")[["low", "high"]], expected.conf_int(obs=True)
    )
    with pytest.raises(jt.InputError, match="pass var_weights="):
        fit.predict(LOANS, interval="prediction")


def test_an_exact_fit_has_no_tests():
    fit = jt.glm("y ~ x", LOANS.assign(y=3 + 2 * LOANS.x), family="gaussian")
    assert fit.params == approx({"Intercept": 3, "x": 2})
    assert np.isnan(fit.drop1()[["lr", "score", "wald"]]).all(axis=None)
    assert "The fit is exact" in repr(fit)


def test_a_huge_statistic_keeps_its_log_pvalue():
    fit = jt.glm("y ~ 1", {"y": [0, 1], "x": [0, 1], "n": [1000, 1000]}, freq_weights="n")
    test = fit.add1("x").loc["x"]
    assert (test.score, test.score_pvalue, test.score_log_pvalue) == approx(
        (2000, 0, -1004.03), abs=5e-3
    )


@pytest.mark.parametrize("stored", [True, False])
def test_a_large_fit_with_sorted_rows_and_a_rare_level(stored, rng, monkeypatch):
    """It starts from a sample, reuses the information, and may rebuild the design in each pass."""
    if not stored:
        monkeypatch.setattr(matrix, "_MOST_STORED_BYTES", 0)
    x = np.c_[np.ones(70_000), rng.normal(size=(70_000, 25)), np.arange(70_000) < 12]
    y = rng.logistic(size=70_000) < x @ np.linspace(-0.4, 0.4, 27)
    order = np.argsort(y, kind="stable")
    fit, theirs = jt.glm(y[order], x[order]), sm.Logit(y, x).fit(disp=0, tol=1e-12)
    assert_allclose(
        [list(fit.params.values()), list(fit.se.values())],
        [theirs.params, theirs.bse],
        rtol=1e-7,
        atol=1e-10,
    )
    assert fit.global_tests.statistic["lr"] == approx(theirs.llr)
    assert "Global tests" in repr(fit)
    core = jt.fit(jt.models.logistic(), y, x)
    assert_allclose(
        [core.params["beta"], core.se["beta"]], [theirs.params, theirs.bse], rtol=1e-7, atol=1e-10
    )
    assert core.loglik == approx(theirs.llf, rel=1e-12)


def test_new_sizes_and_selections_compile_nothing(compiles):
    repr(jt.glm("bad ~ x", LOANS))
    compiles.clear()
    repr(jt.stepwise("bad ~ x + z + noise + grade * region", loans(1500, seed=1)))
    assert compiles == []


def test_data_changed_in_place_are_noticed():
    x = LOANS[["x", "z"]].to_numpy(copy=True)
    fit = jt.glm(LOANS.bad, x)
    x[:, 0] = 0
    with pytest.raises(jt.InputError, match="changed in place"):
        fit.drop1()


def test_the_event_is_never_guessed():
    frame = LOANS.assign(word=np.where(LOANS.bad, "bad", "good"), code=2 - LOANS.bad)
    expected = jt.glm("bad ~ x", frame).params
    assert jt.glm("word ~ x", frame, event="bad").params == approx(expected)
    assert jt.glm("code ~ x", frame, event=1).params == approx(expected)
    assert jt.glm("bad ~ x", frame, event=0).params["x"] == approx(-expected["x"])
    for response in ("word", "code"):
        with pytest.raises(jt.InputError, match="Say which is the event"):
            jt.glm(f"{response} ~ x", frame)


def altered(**columns):
    return LOANS.assign(
        **{name: LOANS[name].mask(LOANS.index == 7, v) for name, v in columns.items()}
    )


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("bad ~ x", altered(x=np.inf), {}, "x is inf in row 7"),
        ("bad ~ log(cost)", altered(cost=-1.0), {}, r"log\(cost\) is nan in row 7"),
        ("bad ~ x", altered(bad=2), {}, "3 values .* such as 2 in row 7"),
        ("claims ~ x", altered(claims=-1), {"family": "poisson"}, "claims is -1 in row 7"),
        ("cost ~ x", altered(cost=0.0), {"family": "gamma"}, "cost is 0 in row 7"),
        ("claims ~ x", LOANS, {"trials": 2}, "cannot exceed trials"),
        ("bad ~ x", altered(cost=-1.0), {"freq_weights": "cost"}, "freq_weights is -1 in row 7"),
        ("bad ~ x", LOANS, {"freq_weights": np.ones(3)}, "one value for each of the 400 rows"),
        ("bad ~ x", LOANS, {"offset": LOANS.z[::-1]}, "different indexes"),
        ("bad ~ x", LOANS[:0], {}, "no rows"),
        ("bad ~ x", LOANS.assign(x=np.nan), {}, r"none of the 400 rows .* x \(400\)"),
        ("bad ~ x", LOANS, {"family": "binomal"}, "Did you mean 'binomial'"),
        ("bad ~ x", LOANS, {"link": "log"}, "unknown link 'log'"),
        ("bad ~ x", LOANS, {"weights": "cost"}, "freq_weights= for repeated rows"),
        ("cost ~ x", LOANS, {"family": "gamma", "firth": True}, "needs the binomial"),
        ("bad ~ x", LOANS, {"ref_levels": {"grade": "b"}}, "unknown factor 'grade'"),
        (LOANS.bad, altered(z=np.nan)[["x", "z"]].to_numpy(), {}, "nan in row 7, column 1"),
        (np.r_[np.nan, np.ones(399)], LOANS[["x"]], {}, "y is missing in row 0"),
        ("bad ~ x", pd.concat([LOANS, LOANS.x], axis=1), {}, "two columns named 'x'"),
    ],
)
def test_bad_input(formula, data, options, message):
    with pytest.raises(jt.InputError, match=message):
        jt.glm(formula, data, **options)


def test_a_tracer_is_refused():
    with pytest.raises(jt.InputError, match="inside jit"):
        jax.jit(lambda y: jt.glm(y, np.ones((3, 1))))(np.ones(3))


@pytest.mark.filterwarnings("ignore::jaxtests.JaxtestsWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("bad ~ z + C(shop)", {}),
        ("bad ~ C(shop) + x", {"firth": True}),
        ("claims ~ C(shop) * x + C(shop // 2)", {"family": "poisson", "errors": "sandwich"}),
    ],
)
def test_a_factor_of_many_levels_is_kept_sparse_with_the_same_results(
    formula, options, rng, monkeypatch
):
    frame = loans(2500).assign(shop=rng.integers(0, 90, 2500), till=rng.integers(0, 80, 2500))
    frame.loc[frame.shop == 3, ["bad", "claims"]] = 0
    frame.loc[:9, "x"] = np.nan

    def results():
        fit = jt.glm(formula, frame, **options)
        figures = [
            fit.drop1()[TESTS],
            fit.add1(["C(till)", "noise"]).score,
            fit.predict(frame, interval="confidence"),
        ]
        return fit.analysis().study.matrix.is_sparse, [
            list(fit.params.values()),
            list(fit.se.values()),
            *figures,
        ]

    is_sparse, sparse = results()
    monkeypatch.setattr(matrix, "_SPARSENESS", 10**6)
    is_still_sparse, dense = results()
    assert (is_sparse, is_still_sparse) == (True, False)
    for ours, expected in zip(sparse, dense, strict=True):
        assert_allclose(ours, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("family", "link"), [("binomial", "logit"), ("binomial", "probit"), ("negative_binomial", None)]
)
def test_tables_of_factors_give_the_dense_fit(family, link, rng, monkeypatch):
    levels, rows = [9] * 30 + [3, 40, 5, 2], 8500
    frame = pd.DataFrame({f"f{j}": rng.integers(0, k, rows) for j, k in enumerate(levels)})
    frame = frame.astype("category").assign(x=rng.normal(size=rows), w=rng.integers(0, 40, rows))
    frame["y"] = rng.negative_binomial(2, 0.7, rows).clip(0, 1 if family == "binomial" else None)
    formula = f"y ~ {' + '.join(frame.columns[:-2])} + x:f30"
    fit = jt.glm(formula, frame, family=family, link=link, freq_weights="w")
    assert fit.analysis().estimate.matrix.joints
    monkeypatch.setattr("jaxtests.inference.linear.tabulation._FEWEST_ROWS", rows + 1)
    dense = jt.glm(formula, frame, family=family, link=link, freq_weights="w")
    assert_allclose(list(fit.params.values()), list(dense.params.values()), atol=1e-8)
    assert_allclose(fit.cov, dense.cov, rtol=1e-7, atol=1e-12)

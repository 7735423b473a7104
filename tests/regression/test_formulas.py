import formulaic
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import jaxtests as jt
from tests.regression.data import loans

LOANS = loans()


@pytest.mark.parametrize(
    "formula",
    [
        "x * grade + np.log(cost)",
        "grade * region * x",
        "0 + grade + region",
        "grade / x",
        "(x + z + grade) ** 2 - x:z",
        "C(grade, Sum) * C(region, Treatment('s'))",
        "C(grade, contr.helmert) + C(region, contr.SAS) + C(claims, Poly)",
        "C(grade, levels=['c', 'a', 'b'])",
        "bs(x, df=5) + poly(z, 2) + scale(cost) + cr(noise, df=3, constraints='center')",
        "I(x * z) + {x ** 2} + center(x):grade",
    ],
)
def test_columns_equal_formulaics(formula):
    ours, theirs = jt.design(f"~ {formula}", LOANS), formulaic.model_matrix(formula, LOANS)
    assert ours.labels == list(theirs.columns)
    assert_allclose(ours, theirs, atol=1e-12)
    assert_allclose(ours.transform(LOANS[:4]), theirs[:4], atol=1e-12)


def test_reference_levels_and_effect_coding():
    means = LOANS.groupby("grade").cost.mean()

    def params(formula, **options):
        return list(jt.glm(formula, LOANS, family="gaussian", **options).params.values())

    from_b = [means.b, means.a - means.b, means.c - means.b]
    assert params("cost ~ C(grade, ref='b')") == approx(from_b)
    assert params("cost ~ grade", ref_levels={"grade": "b"}) == approx(from_b)
    effects = [means.mean(), means.b - means.mean(), means.c - means.mean()]
    assert params("cost ~ grade", coding="effect", ref_levels={"grade": "a"}) == approx(effects)


def test_declared_order_is_kept_and_unused_levels_are_not():
    order = ["c", "unused", "a", "b"]
    for frame in (
        LOANS.assign(grade=pd.Categorical(LOANS.grade, order)),
        pl.from_pandas(LOANS).with_columns(pl.col("grade").cast(pl.Enum(order))),
    ):
        assert jt.glm("bad ~ grade", frame).names == ["Intercept", "grade[T.a]", "grade[T.b]"]


@pytest.mark.parametrize(
    "name",
    ["C", "I", "np", "class", "a.b", "年齢", "उम्र", "อายุ", "1st", "`loan amount (€)`", "`a:b`"],
)
def test_any_column_name_works(name):
    C = "a variable of the caller's"  # noqa: F841
    frame = LOANS.rename(columns={"cost": name.strip("`")})
    fit = jt.glm(f"bad ~ {name} + np.log({name}) + C(grade) + C({name} > 4)", frame)
    expected = jt.glm("bad ~ cost + np.log(cost) + C(grade) + C(cost > 4)", LOANS)
    assert fit.names[1:3] == [name.strip("`"), f"np.log({name if name != '1st' else '`1st`'})"]
    assert_allclose(fit.predict(frame), expected.predict())


def test_the_callers_variables_are_taken_as_they_were():
    bins, halve = [-1, 0, 1], lambda values: values / 2  # noqa: F841
    fit = jt.glm("bad ~ bins(x, bins) + halve(z)", LOANS)
    before = fit.predict(LOANS)
    bins[:] = [5, 6, 7]
    assert_allclose(fit.predict(LOANS), before)
    assert fit.params["halve(z)"] == approx(
        2 * jt.glm("bad ~ bins(x, [-1, 0, 1]) + z", LOANS).params["z"]
    )


@pytest.mark.parametrize(
    "term",
    [
        "I(x / np.std(x))",
        "I(holed.fillna(holed.median()))",
        "bins(x, np.quantile(x, [0.3, 0.6]))",
        "np.abs(x - x.mean())",
    ],
)
def test_a_summary_of_a_column_keeps_its_value_from_the_fit(term, tmp_path):
    frame = LOANS.assign(holed=LOANS.x.mask(LOANS.index % 2 == 0))
    fit = jt.glm(f"bad ~ {term}", frame)
    fit.save(tmp_path / "fit.json")
    assert_allclose(jt.GlmFit.load(tmp_path / "fit.json").predict(frame[:2]), fit.predict()[:2])


@pytest.mark.parametrize("term", ["x.rank()", "C(pd.qcut(x, 4, labels=False))", "np.cumsum(x)"])
def test_a_term_that_depends_on_other_rows_does_not_predict(term):
    fit = jt.glm(f"bad ~ {term}", LOANS)
    with pytest.raises(jt.InputError, match="depends on the other rows"):
        fit.predict(LOANS[:50])


def test_other_functions_of_one_row_do():
    fit = jt.glm(
        "bad ~ C(grade.str.upper()) + C(pd.cut(x, [-9, 0, 9])) + bs(z.map(abs), df=4)", LOANS
    )
    assert_allclose(fit.predict(LOANS[:2]), fit.predict()[:2])


def test_truth_values_add_up_and_float32_meets_its_threshold():
    frame = {"x": np.float32([0.5, 0.7, 0.8]), "flag": [True, True, False]}
    x = jt.design("~ I((x >= 0.7) + flag) + I(-flag) + bins(x, [0.7])", frame)
    assert_allclose(np.transpose(x)[1:], [[1, 2, 1], [-1, -1, 0], [0, 1, 1]])


def test_small_integers_do_not_overflow():
    x = jt.design(
        "~ 0 + I(age ** 2) + age:height", {"age": np.int8([100, 20]), "height": np.uint8([200, 3])}
    )
    assert_allclose(x, [[10_000, 20_000], [400, 60]])


def test_an_unseen_level_is_named():
    fit = jt.glm("bad ~ C(claims > 0) + grade + bins(x, [0])", LOANS)
    with pytest.raises(jt.InputError, match="grade has the level 'd' in row 2"):
        fit.predict(LOANS[:3].assign(grade=["a", "b", "d"]))
    with pytest.raises(jt.InputError, match=r"bins\(x, \[0\]\) has the level 'missing' in row 0"):
        fit.predict(LOANS[:3].assign(x=np.nan))
    with pytest.raises(jt.InputError, match="unknown column 'grade'"):
        fit.predict(LOANS.drop(columns="grade"))


def test_levels_match_however_numbers_are_stored():
    frame = LOANS.assign(code=LOANS.index % 3)
    fit = jt.glm("bad ~ C(code)", frame)
    for new in ([2.0, np.nan], ["2", None], pd.array([2, None])):
        assert_allclose(fit.predict({"code": new}), [frame.bad[frame.code == 2].mean(), np.nan])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("bad ~ nois", "unknown column 'nois'. Did you mean 'noise'"),
        ("bad ~ log(cots)", "Did you mean 'cost'"),
        ("bad ~ x +", "cannot be read"),
        ("bad ~ x z", "backticks"),
        ("x + z", "needs a response"),
        ("cbind(bad, claims) ~ x", "trials="),
        ("bad ~ x + bad", "also right of"),
        ("bad ~ x | z", "one right-hand side"),
        ("bad ~ C(grade, ref='q')", "unknown reference level 'q'"),
        ("bad ~ bins(x, [1, 0])", "increasing order"),
        ("bad ~ log(grade)", "'grade' must be numbers"),
        ("bad ~ typed", r"'typed' looks like numbers but holds text, such as '\?' in row 5"),
        ("bad ~ money", "looks like numbers"),
        ("bad ~ day", "holds dates"),
        ("bad ~ written", "holds dates"),
        ("bad ~ I(x^2)", r"write a power as \*\*"),
        ("bad ~ bins(x, 5)", "must be a list"),
        ("bad ~ id", "id has 400 levels in 400 rows"),
        ("bad ~ C(x)", "looks like an identifier"),
    ],
)
def test_bad_formulas(formula, message):
    frame = LOANS.assign(
        typed=LOANS.claims.astype(str).mask(LOANS.index == 5, "?"),
        money=LOANS.cost.map("${:,.2f}".format),
        day=pd.Timestamp("2020-01-01"),
        written=[f"{row % 28 + 1:02}JAN2020" for row in range(400)],
        id=[f"loan {row} a" for row in range(400)],
    )
    with pytest.raises(jt.InputError, match=message):
        jt.glm(formula, frame)


def test_a_design_too_large_is_refused_before_it_is_built():
    rows = np.arange(200_000)
    frame = pd.DataFrame({"y": rows % 2, "shop": rows % 20_000, "a": rows % 151, "b": rows % 149})
    with pytest.raises(jt.InputError, match=r"C\(shop\) has 20,000 levels"):
        jt.stepwise("y ~ a + C(shop)", frame)
    with pytest.raises(jt.InputError, match=r"widest term is C\(a\):C\(b\)"):
        jt.glm("y ~ C(a) * C(b)", frame)


def test_a_design_labels_the_coefficients_of_any_model():
    def logpdf(params, y, x):
        eta = x @ params["beta"]
        return y * eta - jnp.exp(eta)

    x = jt.design("~ x + C(grade)", LOANS)
    model = jt.Model(logpdf, params={"beta": jt.real(np.zeros(x.shape[1]))})
    test = jt.lr_test(model, LOANS.claims, x, null={"beta": x.zero("C(grade)")})
    assert test.statistic == approx(
        jt.glm("claims ~ x + C(grade)", LOANS, family="poisson").drop1().lr["C(grade)"]
    )
    assert test.fits.subject.entries[2] == "beta[C(grade)[T.b]]"
    assert list(x.to_frame()) == x.labels
    with pytest.raises(jt.InputError, match="x is missing in row 0"):
        jt.design("~ x", LOANS.assign(x=LOANS.x.shift()))

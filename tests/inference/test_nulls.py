"""Nulls as functions, on edges and with idle parameters; groups, starts and robust tests."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from tests import examples
from tests.examples import LOGISTIC, statistics

NORMAL = jt.models.normal()


@given(st.integers(0, 50), st.floats(-1, 1))
def test_a_contrast_is_a_reparametrised_null(seed, gap):
    y, x = examples.logistic_data(seed)
    value = np.array([gap])
    tests = jt.trinity(LOGISTIC, y, x, null=lambda p: p["beta"][1] - p["beta"][3] - value)
    x[:, 3] += x[:, 1]
    fixed = jt.trinity(LOGISTIC, y, x, null={"beta": {1: gap}})
    assert_allclose(statistics(tests), statistics(fixed), rtol=1e-6, atol=1e-9)


def test_df_is_the_rank_and_the_f_test_is_an_lr_test(rng):
    samples = {k: rng.normal(m, 2, n) for k, m, n in [("a", 0, 7), ("b", 1, 9), ("c", 3, 8)]}
    tests = jt.k_sample(NORMAL, samples, shared="sd")
    f = stats.f_oneway(*samples.values()).statistic
    assert (tests.lr.statistic, tests.lr.df) == (pytest.approx(24 * np.log1p(2 * f / 21)), 2)
    y, group = np.concatenate(list(samples.values())), np.repeat([0, 1, 2], [7, 9, 8])
    model = jt.grouped(NORMAL, 3, shared="sd")
    pairs = jt.trinity(model, y, group, null=lambda p: p["mean"][:, None] - p["mean"])
    assert_allclose(statistics(pairs), statistics(tests))
    assert pairs.wald.df == 2


def test_two_variances_and_two_exponentials(rng):
    a, b = rng.exponential(1e-6, 7), rng.exponential(3e-6, 12)
    f, u = a.var() / b.var(), a.sum() / (a.sum() + b.sum())
    variances = jt.k_sample(NORMAL, [a, b], equal="sd").lr.statistic
    assert variances == pytest.approx(19 * np.log((7 * f + 12) / 19) - 7 * np.log(f))
    lr = -2 * (
        7 * np.log(u) + 12 * np.log(1 - u) + 19 * np.log(19) - 7 * np.log(7) - 12 * np.log(12)
    )
    test = jt.k_sample(jt.models.exponential(), [a, b], alternative="greater").lr
    assert (test.statistic, test.pvalue) == pytest.approx((lr, stats.norm.sf(lr**0.5)))


@pytest.mark.parametrize("table", [[[12, 5, 9], [4, 11, 8]], [[0, 9, 3], [6, 4, 2]]])
def test_the_g_test_and_pearsons(table):
    samples = [np.repeat([0, 1, 2], row) for row in table]
    tests = jt.k_sample(jt.models.categorical(3), samples)
    expected = [stats.chi2_contingency(table, lambda_=power).statistic for power in (0, 1)]
    assert (tests.lr.statistic, tests.score.statistic, tests.lr.df) == pytest.approx((*expected, 2))


def test_a_ratio_does_not_depend_on_how_it_is_written():
    model, y = jt.models.gamma(), examples.LIFETIMES
    ratio = jt.trinity(model, y, null=lambda p: p["shape"] / p["rate"] - 2.5)
    product = jt.trinity(model, y, null=lambda p: p["shape"] - 2.5 * p["rate"], alternative="less")
    assert_allclose(statistics(ratio)[:2], statistics(product)[:2])
    assert ratio.null_params["shape"] / ratio.null_params["rate"] == pytest.approx(2.5)
    assert product.score.pvalue == pytest.approx(
        stats.norm.cdf(np.sign(y.mean() - 2.5) * ratio.score.statistic**0.5)
    )


@pytest.mark.parametrize(
    "null",
    [lambda p: (p["mean"] - 1) ** 2, lambda p: p["sd"] + 1, lambda p: [p["mean"], p["mean"] - 1]],
)
def test_a_singular_or_impossible_restriction(null):
    with pytest.raises(jt.FitError, match="simplest form"):
        jt.wald_test(NORMAL, examples.LIFETIMES, null=null)


def test_other_refusals():
    with pytest.raises(jt.InputError, match="not a comparison"):
        jt.lr_test(NORMAL, [1, 2], null=lambda p: p["mean"] == 0)
    with pytest.raises(jt.InputError, match="has 2 df"):
        jt.lr_test(NORMAL, [1, 2], null={"mean": 0, "sd": 1}, alternative="less")


def by_hand(params, y):
    size, mean = 1 / params["dispersion"], params["mean"]
    rising = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
    return rising + y * jnp.log(mean / size) - (y + size) * jnp.log1p(mean / size)


MILD = [0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 0, 1, 6, 2, 3, 7, 1, 0, 4, 2, 3, 5, 1, 2, 0]
UNDER = [2, 3, 3, 2, 4, 3, 2, 3, 4, 1, 3, 2, 3, 4, 3]


def test_no_overdispersion_matches_r():
    """The figures are from R's MASS, polished by Newton steps."""

    def found(y):
        return jt.trinity(jt.models.negative_binomial(), y, null={"dispersion": 0})

    tests = found(MILD)
    assert_allclose(statistics(tests), [2.2093660949915375, 2.7222222222222228, 1.2340556797151419])
    pvalues = [0.06858751368374122, 0.0494800770097029, 0.13330987619591445]
    assert_allclose(tests.to_frame()["pvalue"], pvalues)
    assert tests.lr.reference == "chi-bar-square"
    assert found(sm.datasets.cpunish.load().endog).lr.pvalue == pytest.approx(
        1.2118799840404847e-22, rel=1e-8, abs=0
    )
    assert found(UNDER).to_frame()["pvalue"].tolist() == [1, 1, 1]


def test_a_formula_that_breaks_down_on_the_edge():
    model = jt.Model(by_hand, {"mean": jt.positive(), "dispersion": jt.nonnegative()})
    assert jt.lr_test(model, MILD, null={"dispersion": 0}).statistic == pytest.approx(
        2.209366, abs=1e-5
    )


SHIFTS = jt.Model(
    lambda p, y: jax.scipy.stats.norm.logpdf(y, p["shift"]).sum(),
    {"shift": jt.nonnegative([1.0, 1.0])},
    sample=lambda key, p: p["shift"] + jt.samplers.normal(key, (2,)),
)


def test_one_edge_with_another_df_and_two_edges():
    y = np.array([[1.0, -0.5], [1.4, 0.1], [0.6, -0.3], [1.0, -0.1]])
    tests = jt.trinity(SHIFTS, y, null={"shift": 0.0})
    assert_allclose(statistics(tests), 4, rtol=1e-6)
    exact = stats.chi2.sf(4, 1) / 2 + stats.chi2.sf(4, 2) / 4
    assert tests.lr.pvalue == pytest.approx(exact, abs=4 * tests.lr.pvalue_se)
    mixed = jt.trinity(SHIFTS, y, null={"shift": [0.5, 0.0]})
    assert_allclose(mixed.to_frame()["pvalue"], stats.chi2.sf(1, [1, 2]).mean(), rtol=1e-6)


def test_an_edge_that_rules_out_some_data():
    def pvalue(y):
        return jt.trinity(jt.models.bernoulli(), y, null={"p": 0}).lr.pvalue

    assert (pvalue([0, 0, 0]), pvalue([0, 1, 0])) == (1, pytest.approx(0, abs=1e-50))


def test_the_uniform():
    model, y = jt.models.uniform(), np.array([0.3, 0.8, 0.55, 0.1, 0.62])
    assert jt.lr_test(model, y, null={"upper": 1}).pvalue == pytest.approx(0.8**5)
    assert jt.lr_test(model, y, null={"upper": 0.7}).pvalue == 0
    assert jt.fit(model, y).confint()["upper"] == pytest.approx((0.8, 0.8 / 0.05**0.2))
    study = jt.power(model, truth={"upper": 1}, null={"upper": 1}, n=5, alpha=[0.05, 0.1465])
    assert np.all(abs(study.lr.rate - [0.05, 0.1465]) < 4 * study.lr.se)
    with pytest.raises(jt.InputError, match="support moves"):
        jt.wald_test(model, y, null={"upper": 1})


def test_a_declared_moving_support_is_bootstrapped():
    model = jt.Model(
        lambda p, y: p["shift"] - y,
        {"shift": jt.interval(0.0, -np.inf, np.inf)},
        sample=lambda key, p: p["shift"] + jax.random.exponential(key),
        bounds=lambda y: {"shift": (-np.inf, y.min())},
    )
    test = jt.lr_test(model, [1.5, 2.0, 1.7, 3.1], null={"shift": 1.0})
    assert test.pvalue == pytest.approx(np.exp(-2), abs=4 * test.pvalue_se)
    built_in = jt.lr_test(jt.models.shifted_exponential(), [1.5, 2.0, 1.7, 3.1], null={"shift": 1})
    assert built_in.pvalue == pytest.approx(np.exp(-2))


BINS = np.linspace(0, 1, 20)


def bump(params):
    return params["signal"] * jnp.exp(-0.5 * ((BINS - params["place"]) / 0.06) ** 2)


def test_a_parameter_that_the_null_leaves_without_effect(rng):
    def logpdf(params, y):
        return -0.5 * jnp.sum((y - bump(params)) ** 2)

    def highest(y):
        shapes = np.exp(-0.5 * ((BINS - np.linspace(0, 1, 1001)[:, None]) / 0.06) ** 2)
        return np.maximum(y @ shapes.T / np.linalg.norm(shapes, axis=1), 0).max(-1) ** 2

    params = {"signal": jt.nonnegative(1.0), "place": jt.interval(0.5, 0, 1)}
    y = rng.normal(size=20) + bump({"signal": 1.6, "place": 0.85})
    with pytest.raises(jt.ModelError, match="leaves place without effect"):
        jt.lr_test(jt.Model(logpdf, params), y[None], null={"signal": 0})
    model = jt.Model(logpdf, params, sample=lambda key, p: bump(p) + jt.samplers.normal(key, (20,)))
    test = jt.lr_test(model, y[None], null={"signal": 0})
    assert test.statistic == pytest.approx(highest(y), rel=1e-3)
    plain = np.mean(highest(rng.normal(size=(20_000, 20))) >= test.statistic)
    assert test.pvalue == pytest.approx(plain, abs=4.2 * test.pvalue_se)
    assert np.isnan(test.asymptotic_pvalue)


def test_several_starts_find_the_highest_maximum():
    model, y = jt.models.cauchy(scale=0.1), np.array([-4, -3, -2, 0, 1, 5.0, 5.02, 5.05])
    grid = np.linspace(-5, 6, 110_001)
    best = grid[stats.cauchy.logpdf(y[:, None], grid, 0.1).sum(0).argmax()]
    assert abs(jt.fit(model, y).theta[0] - best) > 1
    for starts in (40, [{"loc": 4.9}]):
        assert jt.fit(model, y, starts=starts).theta[0] == pytest.approx(best, abs=1e-3)


def test_robust_tests_match_statsmodels(rng):
    y, x = examples.logistic_data()
    clusters, null = rng.integers(0, 15, 200), {"beta": {3: 0.0, 4: 0.0}}
    theirs = sm.Logit(y, x).fit(disp=0, cov_type="HC0")
    tests = jt.trinity(LOGISTIC, y, x, null=null, robust=True)
    assert tests.wald.statistic == pytest.approx(
        theirs.wald_test(np.eye(5)[3:], scalar=True).statistic
    )
    assert tests.lr.status == jt.Status.NOT_APPLICABLE
    fitted = sm.Logit(y, x[:, :3]).fit(disp=0).predict()
    weighted = x[:, :3].T * fitted * (1 - fitted)
    efficient = (
        x[:, 3:] - x[:, :3] @ np.linalg.solve(weighted @ x[:, :3], weighted @ x[:, 3:])
    ) * (y - fitted)[:, None]
    sums = np.eye(15)[clusters].T @ efficient
    tests = jt.trinity(LOGISTIC, y, x, null=null, clusters=clusters)
    assert tests.score.statistic == pytest.approx(
        sums.sum(0) @ np.linalg.solve(sums.T @ sums, sums.sum(0))
    )
    settings = {"groups": clusters, "use_correction": False}
    cov = sm.Logit(y, x).fit(disp=0, cov_type="cluster", cov_kwds=settings).cov_params() * 15 / 14
    assert_allclose(jt.fit(LOGISTIC, y, x, clusters=clusters).cov, cov, rtol=1e-6)
    assert tests.wald.pvalue == pytest.approx(stats.f.sf(tests.wald.statistic / 2, 2, 14))
    glm = jt.glm(y, x).with_errors(clusters=clusters)
    assert_allclose(glm.cov, cov, rtol=1e-6)
    one = jt.trinity(LOGISTIC, y, x, null={"beta": {4: 0.0}}, clusters=clusters)
    expected = one.score.pvalue, one.wald.pvalue
    assert tuple(glm.drop1().iloc[-1][["score_pvalue", "wald_pvalue"]]) == pytest.approx(expected)


def test_planning():
    given = {"truth": {"mean": 0.5, "sd": 1.0}, "null": {"mean": 0.0}}
    assert jt.sample_size(NORMAL, method="asymptotic", **given).n == 32
    one_sided = jt.asymptotic_power(NORMAL, n=[16], alternative="greater", **given)
    assert one_sided == pytest.approx(stats.norm.sf(stats.norm.isf(0.05) - 2))
    plan, n = jt.sample_size(NORMAL, test="score", **given), np.arange(20, 50)
    # The score statistic is n t^2 / (n - 1 + t^2).
    critical = stats.chi2.isf(0.05, 1)
    power = stats.ncf.sf((n - 1) * critical / (n - critical), 1, n - 1, n / 4)
    assert abs(plan.n - n[power >= 0.8][0]) <= 1 + 4 * plan.n_se < 3
    assert plan.plot().get_ylabel() == "power"
    with pytest.raises(jt.InputError, match="off the null"):
        jt.sample_size(NORMAL, truth={"mean": 0, "sd": 1}, null={"mean": 0})


def test_planning_keeps_a_sorted_design_balanced():
    model = jt.grouped(jt.models.normal(sd=1.0), 2)
    given = {"truth": {"mean": [0.0, 1.0]}, "null": lambda p: p["mean"][0] - p["mean"][1]}
    plan = jt.sample_size(model, x=np.repeat([0, 1], 50), reps=4000, **given)
    assert plan.asymptotic_n == 32
    assert abs(plan.n - 32) <= 1 + 4 * plan.n_se < 5
    with pytest.raises(jt.InputError, match="no robust form"):
        jt.sample_size(model, x=[0, 1], robust=True, **given)
    with pytest.raises(jt.InputError, match="Did you mean 'alternative'"):
        jt.sample_size(model, x=[0, 1], method="asymptotic", alternatve="less", **given)


def test_each_sample_keeps_its_own_covariates():
    y, x = examples.logistic_data()
    model, ys = jt.models.logistic(), [y[:90], y[90:]]
    first, second = ({"one": part[:, 0], "z": part[:, 1]} for part in (x[:90], x[90:]))
    apart = jt.glm(ys[0], x[:90, :2]).loglik + jt.glm(ys[1], x[90:, :2]).loglik
    tests = jt.k_sample(model, ys, [first, dict(reversed(second.items()))])
    assert tests.lr.statistic == pytest.approx(2 * (apart - jt.glm(y, x[:, :2]).loglik))
    with pytest.raises(jt.InputError, match="a row for each"):
        jt.k_sample(model, ys, [second, first])
    with pytest.raises(jt.InputError, match="same form"):
        jt.k_sample(model, dict(zip("ab", ys, strict=True)), {"a": first, "c": second})

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from jaxtests.models import uniform
from jaxtests.optimal import envelope, least_favourable, monotone_ratio, neyman_pearson, ump

REPS = 20_000
CAUCHY, NORMAL = jt.models.cauchy(scale=1.0), jt.models.normal(sd=1.0)
SHIFT = {"h0": {"mean": 0.0}, "h1": {"mean": 0.5}, "n": 9, "method": "simulation"}
REGRESSION = jt.Model(
    lambda params, y, x: -0.5 * (y - x @ params["beta"]) ** 2,
    {"beta": jt.real([0.0, 0.0])},
    sample=lambda key, params, x: x @ params["beta"] + jax.random.normal(key),
)
DESIGN = np.column_stack([np.ones(9), np.linspace(-1, 1, 9)])


def z_power(shift, alpha=0.05):
    return stats.norm.sf(stats.norm.isf(alpha) - shift)


def test_cauchy_agrees_with_the_exact_region():
    test = neyman_pearson(CAUCHY, h0={"loc": 0.0}, h1={"loc": 1.0}, n=1, reps=600_000)
    assert test.size == pytest.approx(0.05)
    assert abs(test.power - 0.129361) < 4 * test.power_se < 0.004
    assert abs(test.log_threshold - np.log(2.526970)) < 4 * test.log_threshold_se
    assert test.phi(np.array([[1.3], [1.6], [2.0]])).tolist() == [0, 1, 0]
    assert test.log_ratio([2.0]) == pytest.approx(np.log(5 / 2))


def test_a_level_beyond_the_first_replicates():
    test = neyman_pearson(CAUCHY, h0={"loc": 0.0}, h1={"loc": 1.0}, n=1, alpha=5e-5, reps=10**6)
    exact = neyman_pearson(stats.cauchy(0), stats.cauchy(1), alpha=5e-5)
    assert abs(test.power - exact.power) < 4 * test.power_se < exact.power


def test_standard_errors_match_the_spread_over_seeds(compiles):
    tests = [neyman_pearson(NORMAL, **SHIFT, reps=2000)]
    compiles.clear()
    tests += [neyman_pearson(NORMAL, **SHIFT, reps=2000, seed=seed) for seed in range(1, 150)]
    assert not compiles
    thresholds = np.array([test.log_threshold for test in tests])
    errors = {
        "power_se": [test.power - z_power(1.5) for test in tests],
        "size_se": stats.norm.sf(thresholds, -1.125, 1.5) - 0.05,
        "log_threshold_se": thresholds - stats.norm.isf(0.05, -1.125, 1.5),
    }
    for name, error in errors.items():
        claimed = np.mean([getattr(test, name) for test in tests])
        assert np.sqrt(np.mean(np.square(error))) == pytest.approx(claimed, rel=4 / 300**0.5)
    assert neyman_pearson(NORMAL, **SHIFT, reps=2000).power == tests[0].power


def test_counts_tied_but_for_rounding_are_randomised_together():
    coin, hypotheses = jt.models.bernoulli(), {"h0": {"p": 0.3}, "h1": {"p": 0.55}, "n": 9}
    test = neyman_pearson(coin, **hypotheses, method="simulation")
    exact = neyman_pearson(coin, **hypotheses)
    assert test.log_threshold == pytest.approx(5 * np.log(0.55 / 0.3) + 4 * np.log(0.45 / 0.7))
    assert abs(test.gamma - exact.gamma) < 4 * test.size_se / stats.binom.pmf(5, 9, 0.3)
    assert abs(test.power - exact.power) < 4 * test.power_se
    y = [np.roll(np.arange(9) < count, shift) for count, shift in [(5, 0), (5, 3), (6, 1), (4, 0)]]
    assert test.phi(y).tolist() == [test.gamma, test.gamma, 1, 0]
    plain = test.nonrandomised
    assert abs(plain.size - exact.nonrandomised.size) < 4 * plain.size_se


@pytest.mark.parametrize("upper", [2.0, 0.8, 0.3])
def test_data_that_one_hypothesis_rules_out(upper):
    hypotheses = {"h0": {"upper": 1.0}, "h1": {"upper": upper}, "n": 9}
    test = neyman_pearson(uniform(), **hypotheses, method="simulation", reps=200_000)
    assert abs(test.power - neyman_pearson(uniform(), **hypotheses).power) <= 4 * test.power_se
    assert test.size <= 0.05 + 1e-12


def test_a_users_model_with_a_design(rng):
    hypotheses = {"h0": {"beta": [1.0, 0.0]}, "h1": {"beta": [1.0, 1.0]}}
    test = neyman_pearson(REGRESSION, **hypotheses, x=DESIGN, reps=REPS)
    slope = DESIGN[:, 1]
    assert abs(test.power - z_power(np.linalg.norm(slope))) < 4 * test.power_se
    y = rng.normal(size=(3, 9))
    assert test.log_ratio(y, DESIGN) == pytest.approx((y - 1) @ slope - slope @ slope / 2)
    with pytest.raises(jt.InputError, match="only for the design"):
        test.phi(y, 2 * DESIGN)
    with pytest.raises(jt.InputError, match="of shapes"):
        test.phi(y[:, :5])


def test_censored_data_with_settings():
    def sample(key, params, settings):
        time = jax.random.exponential(key) / params["rate"]
        return {"time": jnp.minimum(time, settings["end"]), "event": time < settings["end"]}

    model = jt.Model(
        lambda params, y: y["event"] * jnp.log(params["rate"]) - params["rate"] * y["time"],
        {"rate": jt.positive()},
        sample=sample,
    )
    hypotheses = {"h0": {"rate": 1.0}, "h1": {"rate": 0.5}, "n": 1, "reps": REPS}
    test = neyman_pearson(model, **hypotheses, settings={"end": 2.0})
    # Only survivors are rejected, each with the chance 0.05 / exp(-2).
    assert abs(test.power - 0.05 * np.e) < 4 * test.power_se
    assert test.phi({"time": [[2.0], [1.9]], "event": [[False], [True]]}).tolist() == [
        test.gamma,
        0,
    ]
    with pytest.raises(jt.InputError, match="of shapes"):
        test.phi([2.0])


def test_exact_envelope_bounds_the_exact_tests():
    means = np.linspace(-0.7, 0.7, 15)
    best = envelope(
        NORMAL, null={"mean": 0}, grid={"mean": means}, n=25, tests=["greater", "two-sided"]
    )
    assert best.values == pytest.approx(means)
    assert best.power == pytest.approx(z_power(5 * np.abs(means)))
    assert best.shortfall("greater")[7:] == pytest.approx(0, abs=1e-12)
    assert np.all(np.delete(best.shortfall("two-sided"), 7) > 0.01)
    assert not best.to_frame()["se"].any()


def test_any_kind_of_test_is_set_against_the_envelope():
    tests = {
        "score": "score",
        "t": lambda y: stats.ttest_1samp(y, 0, axis=1, alternative="greater").pvalue < 0.05,
        "exact t": ump(jt.models.normal(), null={"mean": 0.0}, n=9, alternative="greater"),
        "simulated": neyman_pearson(NORMAL, **SHIFT),
        "careless": lambda y: np.where(y[:, 0] > 0, np.nan, 1.0),
    }
    best = envelope(NORMAL, null={"mean": 0.0}, grid={"mean": [0.5]}, n=9, tests=tests, reps=REPS)
    rows = best.to_frame().query("value > 0").set_index("test")
    t_power = stats.nct.sf(stats.t.isf(0.05, 8), 8, 1.5)
    expected = {"score": z_power(1.5, 0.025) + z_power(-1.5, 0.025), "t": t_power}
    for name, power in (expected | {"simulated": z_power(1.5)}).items():
        assert abs(rows.power[name] - power) < 4 * rows.se[name]
    assert rows.power["exact t"] == rows.power["t"]
    assert rows.power_high["careless"] == pytest.approx(1)
    assert "careless exceeds the level" in str(best)
    assert "careless if failures reject" in str(best)


def test_envelope_of_one_coefficient_with_drawn_covariates():
    best = envelope(
        REGRESSION,
        null={"beta": {1: 0.0}},
        grid={"beta": {1: [-0.5, 0.5]}},
        known={"beta": [2.0, 0.0]},
        n=9,
        x=lambda key: jnp.array([1.0, jax.random.rademacher(key, ())]),
        tests={"z": lambda y, x: ((y - 2) * x[..., 1]).sum(1) / 3 > stats.norm.isf(0.05)},
        reps=REPS,
    )
    assert np.all(np.abs(best.power - z_power(np.array([1.5, 0, 1.5]))) <= 4 * best.se + 1e-12)
    assert best.power_of("z") == pytest.approx(z_power(np.array([-1.5, 0, 1.5])), abs=2 / REPS**0.5)


def test_least_favourable_mean_for_a_normal_variance():
    """Lehmann and Stein: against a smaller sd, the hardest null has the alternative's mean."""
    nulls = [{"mean": mean, "sd": 1.0} for mean in (-1.0, -0.5, 0.0, 0.5, 1.0)]
    test = least_favourable(
        jt.models.normal(), h0=nulls, h1={"mean": 0.5, "sd": 0.5}, n=5, reps=REPS
    )
    assert test.weights == pytest.approx([0, 0, 0, 1, 0])
    assert abs(test.power - stats.chi2.cdf(4 * stats.chi2.ppf(0.05, 5), 5)) < 4 * test.power_se
    assert test.to_frame()["size"].max() == pytest.approx(0.05)


def test_simulated_mixture_agrees_with_the_exact_one():
    means = [-1.0, -0.6, 0.8, 1.0]
    test = least_favourable(NORMAL, h0=[{"mean": m} for m in means], h1={"mean": 0.0}, n=9)
    exact = least_favourable([stats.norm(m, 1 / 3) for m in means], stats.norm(0, 1 / 3))
    assert np.array_equal(test.weights > 0, exact.weights > 0)
    assert test.power <= test.bound
    assert abs(test.bound - exact.power) < 4 * test.power_se
    assert abs(test.power - exact.power) < 4 * test.power_se


LOGISTIC_LOCATION = jt.Model(
    lambda params, y: jax.scipy.stats.logistic.logpdf(y - params["loc"]),
    {"loc": jt.real()},
    sample=lambda key, params: params["loc"] + jax.random.logistic(key),
)


@pytest.mark.parametrize(
    ("model", "name", "n", "statistic", "direction"),
    [
        (CAUCHY, "loc", 1, lambda y: y[:, 0], None),
        (LOGISTIC_LOCATION, "loc", 1, lambda y: y[:, 0], "increasing"),
        (LOGISTIC_LOCATION, "loc", 3, lambda y: y.sum(1), None),
        (jt.models.exponential(), "rate", 3, lambda y: y.sum(1), "decreasing"),
        (uniform(), "upper", 3, lambda y: y.max(1), "increasing"),
    ],
)
def test_monotone_ratio_on_known_families(model, name, n, statistic, direction):
    options = {"grid": {name: [1, 2, 3, 4]}, "n": n, "reps": 300}
    check = monotone_ratio(model, statistic=statistic, **options)
    assert check.ok == monotone_ratio(model, **options).ok == (direction is not None)
    assert direction in (None, check.direction)


def test_a_statistic_that_loses_information_is_not_monotone():
    options = {"grid": {"rate": [1, 2, 3, 4]}, "n": 3, "reps": 300}
    for statistic in lambda y: y.max(1), lambda y: y.sum(1) > 2, lambda y: np.zeros(len(y)):
        assert not monotone_ratio(jt.models.exponential(), statistic=statistic, **options).ok


def test_a_sampler_at_odds_with_the_density_is_refused():
    broken = jt.Model(
        lambda params, y: jnp.log(y) * params["a"],
        {"a": jt.real()},
        sample=lambda key, params: jax.random.normal(key),
    )
    with pytest.raises(jt.ModelError, match="sample and logpdf agree"):
        neyman_pearson(broken, h0={"a": 1.0}, h1={"a": 2.0}, n=2, reps=1000)


def along(**options):
    return envelope(NORMAL, **{"null": {"mean": 0}, "grid": {"mean": [1]}, "n": 9} | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: neyman_pearson(NORMAL, {"mean": 0.0}), "by keyword"),
        (lambda: neyman_pearson(NORMAL, h0={"mean": 1}, h1={"mean": 1}, n=2), "the same point"),
        (lambda: neyman_pearson(NORMAL, h0={"mean": 1}, h1={}, n=2), "h1 must give every"),
        (lambda: neyman_pearson(NORMAL, h0={"mean": 1}, h1={"mean": 2}), "n must be"),
        (lambda: neyman_pearson(NORMAL, **SHIFT, alpha=1e-5), "needs reps of 2,000,000"),
        (
            lambda: neyman_pearson(CAUCHY, h0={"loc": 0}, h1={"loc": 1}, method="exact"),
            "only where",
        ),
        (lambda: least_favourable(NORMAL, h0={"mean": [0]}, h1={"mean": 1}, n=2), "a list of"),
        (lambda: along(grid={"mean": []}), "from 1 to 1,000 numbers"),
        (lambda: along(grid={"mean": [1, np.inf]}), "all finite"),
        (lambda: along(grid={"mean": [0]}), "only the null"),
        (lambda: along(null={"mean": [0, 1]}), "one value of mean"),
        (lambda: along(tests=["walt"]), "Did you mean 'wald'"),
        (lambda: along(tests=[len]), "label your own tests"),
        (lambda: along(tests={"t": lambda y: y.mean() > 0}), "must return a number for each"),
        (lambda: along(tests={"t": lambda y: y.mean(1)}), "not a statistic"),
        (lambda: envelope(jt.models.normal(), null={"sd": 1}, grid={"sd": [2]}, n=3), "known="),
        (lambda: monotone_ratio(CAUCHY, grid={"loc": [0, 1]}, n=1), "3 or more"),
        (lambda: monotone_ratio(CAUCHY, grid={"loc": range(500)}, n=1), "from 2 to 80"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jt.InputError, match=message):
        call()

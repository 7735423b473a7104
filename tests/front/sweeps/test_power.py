import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxtests as jt
from jaxtests.base import effort
from jaxtests.base.effort import WORTH_OPTIMISING
from jaxtests.front.sweeps import padding, rejections
from jaxtests.inference.jobs import Question
from jaxtests.inference.replicates import Setup
from jaxtests.support.moments import moments, pooled
from tests.examples import WEIBULL
from tests.front.sweeps.studies import CONFIGS, SMALL
from tests.models.cases import CASES

CONFIG = tomllib.loads(SMALL)


def assert_near(results, column, se, expected):
    assert (abs(results[column] - expected) < 4 * results[se]).all()


def test_rates_match_the_exact_power_and_a_single_study(run):
    status, printed = run(SMALL)
    results = pd.read_csv("out/results.csv")
    assert (status, len(results)) == (0, 2 * 2 * 2 * 3)
    shift = results["n"] * results["truth.mean"] ** 2 / 4
    assert_near(results, "rate", "se", stats.ncx2.sf(stats.chi2.isf(results["alpha"], 1), 1, shift))
    assert (results["null_true"] == (results["truth.mean"] == 0)).all()
    assert set(results["size_flag"][results["null_true"]]) == {"ok"}
    assert f"{results['rate'][0]:.4f}" in printed
    alone = jt.power(
        jt.models.normal(sd=2.0), truth={"mean": 1}, null={"mean": 0}, n=17, reps=20_000
    )
    assert results.query("cell == 1 and alpha == 0.05")["rate"].iloc[0] == alone.lr.rate


@pytest.mark.parametrize("case", [*CASES[:9:2], None], ids=lambda c: c.model.name if c else "own")
def test_no_draw_depends_on_the_padded_size(case):
    model, truth = (case.model, case.truth) if case else (WEIBULL, {"shape": 1.0, "scale": 1.0})
    setups = (Setup.of(model, 11, None, Question(), 0, size=size) for size in (13, 40))
    assert_allclose(*(setup.simulator(truth).replicate(5)[0] for setup in setups), rtol=1e-13)


def test_a_large_grid_compiles_a_handful_of_times(compiles, monkeypatch):
    # With the second compilation that much work would earn.
    monkeypatch.setattr(effort, "WORTH_OPTIMISING", WORTH_OPTIMISING)
    grid = {"n": range(21, 221, 10), "rate": np.linspace(1, 1.5, 25)}
    results = jt.sweep(model="exponential", null={"rate": 1.0}, grid=grid, reps=200)
    assert results["cell"].nunique() == 500
    assert len(compiles) <= 4


def test_long_work_is_padded_less():
    short, long = (padding.shared_sizes(dict.fromkeys([10, 30, 300], work)) for work in (1, 1e15))
    assert (list(short.values()), list(long.values())) == ([300] * 3, [10, 30, 300])


def test_bias_rmse_and_coverage_match_closed_forms():
    n, grid = 10, {"n": 10, "sd": [2.0]}
    keys = {"estimates": ["mean", "sd"], "truth": {"mean": 1e6}, "reps": 20_000}
    results = jt.sweep(model="normal", grid=grid, **keys).set_index("test")
    assert "rate" not in results
    mean_of_sd = 2 * np.sqrt(2 / n) * special.poch((n - 1) / 2, 0.5)
    assert_near(results, "bias.mean", "bias_se.mean", 0)
    assert_near(results, "rmse.mean", "rmse_se.mean", 2 / np.sqrt(n))
    assert_near(results, "bias.sd", "bias_se.sd", mean_of_sd - 2)
    assert_near(results, "rmse.sd", "rmse_se.sd", np.sqrt(4 * (n - 1) / n - 4 * mean_of_sd + 4))
    cut = stats.chi2.isf(0.05, 1)
    t_squared = (n - 1) * np.array([np.expm1(cut / n), cut / (n - cut), cut / n])
    assert_near(results, "coverage.mean", "coverage_se.mean", stats.f.cdf(t_squared, 1, n - 1))


def test_replicates_with_no_interval_are_counted_and_can_be_replayed(run, command):
    text = 'model = "bernoulli"\nnull.p = 0.1\nestimates = "p"\ngrid = { n = 20, p = 0.1 }'
    assert "jaxtests replay" in run(text)[1]
    wald = jt.read_sweep("out").iloc[2]
    assert wald["failed"] == wald["coverage_failed.p"]
    assert wald["failed"] == pytest.approx(10_000 * 0.9**20, abs=4 * 33)
    assert wald["coverage.p"] == pytest.approx(1 - wald["rate_high"])
    found = jt.replay("out", cell=0, index=wald["first_failed"])
    assert found.y.tolist() == [0] * 20
    assert (found.fit.status, found.outcome["wald status"]) == (jt.Status.EDGE, "edge")
    assert found.outcome["lr"] == pytest.approx(-40 * np.log(0.9))
    assert command("replay", "study.toml", "--cell", 0, "--index", 7, "--data", "7.csv")[0] == 0
    assert pd.read_csv("7.csv")["y"].tolist() == jt.replay("out", cell=0, index=7).y.tolist()
    assert "from 0 to 0" in command("replay", "out", "--cell", 1, "--index", 0)[1]


def test_data_from_another_model():
    """Counts with twice the Poisson variance, tested as normal with the Poisson's."""
    keys = {
        "model": {"name": "normal", "args": {"sd": 2.0}},
        "null": {"mean": 4.0},
        "grid": {"n": 20, "mean": [4.0, 5.0]},
        "truth": {"dispersion": 0.25},
        "estimates": "mean",
    }
    generator = {"name": "negative_binomial", "targets": {"mean": "mean"}}
    results = jt.sweep(generator=generator, **keys)
    total = stats.nbinom(80, 4 / (4 + results["truth.mean"]))
    reach = 1.959964 * 2 * np.sqrt(20)
    assert_near(results, "rate", "se", total.cdf(80 - reach) + total.sf(80 + reach))
    assert results["size_flag"].tolist()[:3] == ["high"] * 3
    assert_near(results, "bias.mean", "bias_se.mean", 0)
    unsaid = jt.sweep(generator="negative_binomial", **keys)
    assert not {"null_true", "bias.mean", "coverage.mean"} & set(unsaid)
    assert unsaid["rate"].equals(results["rate"])


def test_a_target_standard_error_stops_each_cell_at_the_first_check_that_meets_it():
    config = CONFIG | {"alpha": 0.05, "reps": None, "target_se": 0.004}
    results = jt.sweep(config)
    assert (results["se"] <= 0.004).all()
    assert set(results["reps"][results["null_true"]]) <= {3000, 4000}
    # A power of 0.54 needs 15,500 replicates.
    fixed = jt.sweep(config, target_se=None, reps=20_000)
    assert results.query("cell == 1").equals(fixed.query("cell == 1"))
    with pytest.warns(jt.JaxtestsWarning, match="not reached within 5,000 replicates in cell 1, 3"):
        jt.sweep(config, reps=5000)


@pytest.mark.parametrize(("name", "n"), [("censored_weibull", 100), ("zero_inflated_poisson", 160)])
@pytest.mark.slow
def test_own_models_hold_their_level_in_their_configs(name, n):
    results = jt.sweep(CONFIGS / f"{name}.toml", reps=1500, **{"grid.n": n})
    for _, rows in results.groupby("test"):
        assert abs(rows["rate"].iloc[0] - 0.05) < 4 * np.sqrt(0.05 * 0.95 / 1500)
        assert rows["rate"].is_monotonic_increasing
        assert rows["rate"].iloc[-1] > 0.95
        assert rows["score_information"].str.startswith("expected").all()


@given(st.integers(0, 300), st.integers(0, 20), st.sampled_from([0.01, 0.05, 0.2]))
def test_a_size_is_flagged_as_the_binomial_test_would(count, failed, alpha):
    law = stats.binom(1000, alpha)
    none, every = (
        "high" if law.sf(k - 1) < 0.00135 else "low" if law.cdf(k) < 0.00135 else "ok"
        for k in (count, count + failed)
    )
    flag = rejections.size_flag(count / 1000, (count + failed) / 1000, alpha, 1000)
    assert flag == (none if none == every else "unclear")


@given(st.lists(st.floats(-5, 5) | st.just(np.nan), max_size=9), st.integers(0, 9))
def test_moments_of_parts_are_those_of_the_whole(values, cut):
    values = np.array([1.0, *values]) + 1e6
    count, mean, squares = pooled(moments(values[:cut]), moments(values[cut:]))
    assert_allclose([mean, squares / count], [np.nanmean(values), np.nanvar(values)], atol=1e-8)


def test_paths_in_pieces_are_those_of_one_simulation(monkeypatch, tmp_path):
    monkeypatch.setattr("jaxtests.front.sweeps.running._Pace.size", lambda *_: 700)
    coin = jt.models.bernoulli()
    rule = jt.sequential.sprt(coin, h0={"p": 0.05}, h1={"p": 0.15})
    keys = {"kind": "sequential", "model": coin, "rules": {"Wald": rule}, "grid": {"p": 0.1}}
    results = jt.sweep(keys, tmp_path, reps=3000)
    whole = jt.sequential.simulate(rule, coin, truth={"p": 0.1}, reps=3000, keep=True)
    assert len(list(Path(tmp_path, "pieces").iterdir())) == 4
    pd.testing.assert_frame_equal(results[whole.to_frame().columns], whole.to_frame(), rtol=1e-12)
    path = jt.replay(keys, cell=0, index=2999)
    assert path.y.tolist() == whole.paths.observations(2999).tolist()
    assert path.outcome["decision"] == whole.paths.decision[2999]

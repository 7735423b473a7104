import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from tests.front.sweeps.studies import write_custom


def custom(function, **keys):
    return jt.sweep(kind="custom", function=function, **{"reps": 2000} | keys)


def test_each_kind_of_output_matches_its_closed_form(tmp_path, compiles):
    results = jt.sweep(write_custom(tmp_path), **{"grid.mean": [0.0, 0.5, 1.0, 2.0]})
    assert len(compiles) <= 1
    mean, z = results["mean"], stats.norm.isf(0.025)
    expected = {
        "rejection": stats.norm.sf(z - mean) + stats.norm.sf(z + mean),
        "rate": stats.norm.cdf(mean),
        "coverage": 1 - 2 * stats.norm.sf(1),
        "mean": mean,
        "bias": 0,
        "rmse": 1,
        "width": 2,
    }
    assert set(results["measure"]) == {*expected, "sd"}
    for measure, value in expected.items():
        is_near = abs(results["value"] - value) < 4 * results["se"] + 1e-12
        assert is_near[results["measure"] == measure].all()
    assert results["size_flag"].dropna().tolist() == ["ok"]


def test_a_value_added_to_whole_numbers_changes_no_other_cell(command):
    write_custom()
    command("run", "custom.toml", "--out", "out", "--set", "grid.mean=0,1")
    before = jt.read_sweep("out")["value"].tolist()
    printed = command("run", "custom.toml", "--out", "out", "--set", "grid.mean=0,1,0.5")[1]
    assert "2 of them were already stored" in printed
    assert jt.sweep("custom.toml", grid={"mean": [0.0, 1.0]})["value"].tolist() == pytest.approx(
        before
    )


def test_failures_are_counted_and_replayed():
    def sometimes(key, share):
        u = jax.random.uniform(key)
        return {"pvalue": jnp.where(u < share, jnp.nan, u), "pair": jnp.array([u, 1 / (u > share)])}

    keys = {"kind": "custom", "function": sometimes, "grid": {"share": [0.02]}, "reps": 2000}
    results = jt.sweep(keys).drop_duplicates("output").set_index("output")
    test = results.loc["pvalue"]
    assert test["failed"] == results.loc["pair[1]", "failed"] == pytest.approx(40, abs=25)
    assert test["high"] == pytest.approx(test["value"] + test["failed"] / 2000)
    assert results.loc["pair[1]", "value"] == 1
    found = jt.replay(keys, cell=0, index=test["first_failed"])
    assert np.isnan(found.outcome["pvalue"])
    assert jax.random.uniform(found.key) < 0.02


def test_a_failed_cell_is_recorded_and_the_rest_go_on(run):
    with open("mine.py", "w") as file:
        file.write("def f(key, p): return {'pvalue': p}")
    text = 'kind = "custom"\nfunction = { file = "mine.py", name = "f" }\ngrid.p = [0.01, 7, 0.5]'
    status, printed = run(text)
    assert status == 1
    assert "cell 1 (p = 7) failed: pvalue is 7 in replicate 0" in printed
    with pytest.warns(jt.JaxtestsWarning, match="cell 1"):
        results = jt.read_sweep("out")
    assert results["value"].fillna(-1).tolist() == [1, -1, 0]
    assert results["status"].str[:6].tolist() == ["done", "failed", "done"]
    with open("out/report.html") as page:
        assert "cell 1 (p = 7) failed" in page.read()


def test_a_function_may_run_the_librarys_own_tests():
    def counts(key, n, rate):
        y = jt.samplers.poisson(key, rate, (n,))
        return {"pvalue": jt.score_test(jt.models.poisson(), y, null={"rate": 1.0}).pvalue}

    (row,) = custom(counts, settings={"n": 8, "rate": 1.5}).itertuples()
    total, reach = stats.poisson(12), 1.959964 * np.sqrt(8)
    assert row.value == pytest.approx(total.cdf(8 - reach) + total.sf(8 + reach), abs=4 * row.se)


def test_a_grid_of_functions_runs_each_of_them():
    grid = {"estimator": [lambda: 1.0, lambda: 2.0]}
    results = custom(lambda key, estimator: {"a": estimator()}, grid=grid, reps=5)
    means = results.query("measure == 'mean'").set_index("estimator")["value"]
    assert means.to_dict() == {"<lambda> 1": 1, "<lambda> 2": 2}


def test_no_draw_depends_on_an_objects_address():
    objects = [{"kind": "custom", "settings": {"unused": object()}} for _ in range(2)]
    found = [
        jt.replay(each, cell=0, index=0, function=lambda k, unused: {"a": 1}) for each in objects
    ]
    assert found[0].key == found[1].key


def test_python_that_no_trace_shows_is_part_of_the_key(tmp_path):
    for level in (1.0, 2.0):

        def outside(key, level=level):
            value = jax.pure_callback(
                lambda: np.float64(level), jax.ShapeDtypeStruct((), float), vmap_method="sequential"
            )
            return {"level": value}

        assert custom(outside, out=tmp_path, reps=5)["value"][0] == level


@pytest.mark.parametrize(
    ("function", "keys", "message"),
    [
        (lambda key, n: {"a": 1.0}, {"grid": {"m": [1]}}, "grid.m: unknown argument"),
        (lambda key, n: {"a": 1.0}, {}, "missing a required argument: 'n'"),
        (lambda key: 1.0, {}, "must return a dict"),
        (lambda key: {"a": jnp.zeros(10**6)}, {}, "1 to 200 numbers"),
        (lambda key: {"a": {"b": 1.0}}, {}, "must have a name, and be a real number"),
        (lambda key: {"a": (0.0, 1.0)}, {}, "what the interval a should cover"),
        (lambda key: {"a": 1.0}, {"targets": {"b": 0}}, "targets.b: unknown"),
        (lambda key: {"a": 1.0}, {"null": {"b": 0}}, "null.b: unknown"),
        (lambda key, p: {"a": 1.0 if p else 0.0}, {"grid": {"p": [0.5]}}, "jnp.where"),
    ],
)
def test_mistakes_are_named(function, keys, message):
    with pytest.raises(jt.JaxtestsError, match=message):
        custom(function, **keys)

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxtests as jt
from jaxtests.front.sweeps import grid, kinds, planning
from tests.front.sweeps.studies import CONFIGS, SMALL, assert_same


def cells(*changes, **keys):
    _, outline = planning.plan(tomllib.loads(SMALL) | keys, map(planning.change, changes))
    return [tuple(entry.labels) for entry in outline.cells]


def test_products_zipped_axes_and_ranges():
    assert cells() == [(17, 0), (17, 1), (20, 0), (20, 1)]
    assert cells(zip=["n", "mean"]) == [(17, 0), (20, 1)]
    assert cells("grid.n=20,20", zip=["n", "mean"]) == [(20, 0), (20, 1)]
    tenths = cells("grid.n=5", "grid.mean={ from = 0, to = 0.35, step = 0.1 }")
    assert [mean for _, mean in tenths] == [0, 0.1, 0.2, 0.3]
    sizes = cells("grid.mean=0", "grid.n={ from = 10, to = 1000, count = 5, log = true }")
    assert [n for n, _ in sizes] == [10, 32, 100, 316, 1000]
    assert cells(grid={"n": range(3, 5), "mean": np.array([2.0])}) == [(3, 2), (4, 2)]
    with pytest.raises(jt.InputError, match="n has 3, mean has 2"):
        cells("grid.n=1,2,3", zip=["n", "mean"])
    with pytest.raises(jt.InputError, match="limit is 10,000"):
        cells(grid={"n": range(1, 10**15), "mean": 0})


@given(st.integers(-999, 999), st.integers(1, 99), st.integers(1, 30), st.integers(0, 6))
def test_a_range_gives_the_numbers_that_a_list_would(first, step, count, digits):
    typed = [float(f"{first + i * step}e-{digits}") for i in range(count + 1)]
    ends = {"from": typed[0], "to": typed[-1]}
    assert grid.listed("x", ends | {"step": float(f"{step}e-{digits}")}) == typed
    assert grid.listed("x", ends | {"count": count + 1}) == typed


@pytest.mark.parametrize(
    ("assignment", "path", "value"),
    [
        ("reps=1_000", ("reps",), 1000),
        ("grid.n=10,20", ("grid", "n"), [10, 20]),
        ("grid.method=exact, mid-p,2,", ("grid", "method"), ["exact", "mid-p", 2]),
        ('grid.method="a, b"', ("grid", "method"), "a, b"),
        ("model.name = gamma", ("model", "name"), "gamma"),
        ("title=a = b, c", ("title",), "a = b, c"),
        ('rules."z, twice".every=2', ("rules", "z, twice", "every"), 2),
    ],
)
def test_set_reads_values_as_people_type_them(assignment, path, value):
    assert planning.change(assignment) == (path, value)


@pytest.mark.parametrize("assignment", ["reps", "grid.n=[1,", "a b=1", "repz=5"])
def test_a_bad_set_is_refused(run, assignment):
    assert run(SMALL, "--set", assignment)[0] == 2
    assert not Path("out").exists()


def test_python_gives_what_the_command_does(run):
    assert run("\ufeff" + SMALL.replace("\n", "\r\n"), "--set", "grid.mean=0.5,")[0] == 0
    stored = pd.read_parquet("out/results.parquet")
    assert_same(jt.sweep("study.toml", **{"grid.mean": [0.5]}), stored)
    assert_same(jt.read_sweep("out"), stored)
    keys = {"null": {"mean": 0}, "grid": {"n": (17, 20), "mean": 0.5}, "alpha": [0.01, 0.05]}
    assert_same(jt.sweep(model=jt.models.normal(sd=2.0), reps=20_000, **keys), stored)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reps", "repz", "repz: unknown key 'repz'. Did you mean 'reps'"),
        ("[grid]", "[gird]", "Did you mean 'grid'"),
        ('name = "normal"', 'name = "norml"', "model.name.*Did you mean 'normal'"),
        ("name =", "nam =", "model.nam: .*Did you mean 'name'"),
        ("sd =", "sdd =", "model.args.sdd.*Did you mean 'sd'"),
        ("sd = 2.0", "sd = -2.0", "model.args.*positive"),
        ("mean = 0.0", "maen = 0.0", "null.*Did you mean 'mean'"),
        ("mean = [", "men = [", "grid.men.*Did you mean 'mean'"),
        ("mean = [0.0, 1.0]", "", "truth.*lacks mean"),
        ("[0.0, 1.0]", '[0.0, "one"]', "'mean' numbers"),
        ("[0.0, 1.0]", "[1.0, 1.0]", "grid.mean.*twice"),
        ("[0.0, 1.0]", str(list(range(5001))), "10,002 cells"),
        ("[0.0, 1.0]", "{ from = 0, to = 1, step = 1e-12 }", "1,000,000,000,001 cells"),
        ("[0.0, 1.0]", "{ from = 0, to = 1, step = -1 }", "never lead from 0 to 1"),
        ("[0.0, 1.0]", "{ from = 0, to = 1 }", "write a range as"),
        ("[0.0, 1.0]", "{ from = 0, to = 1, stpe = 1 }", "Did you mean 'step'"),
        ("[0.0, 1.0]", "{ from = 0, to = 1, count = 3, log = true }", "both ends above 0"),
        ("reps", 'zip = ["n", "men"]\nreps', "zip: .*Did you mean 'mean'"),
        ("reps", 'zip = [["n", "mean"], ["n"]]\nreps', "n is named twice"),
        ("reps", "truth.mean = 3\nreps", "truth.mean fixes it too"),
        ("reps", "target_se = 0\nreps", "target_se: .*greater than 0"),
        ("reps", 'estimates = "men"\nreps', "estimates: .*Did you mean 'mean'"),
        ("reps", 'alternative = "grater"\nreps', "Did you mean 'greater'"),
        ("reps", "bootstrap = 19\nreps", "bootstrap must be a whole number from 99 "),
        ("[null]", "[[null]]", "null: must be a table"),
        ("args = { sd = 2.0 }", 'file = "script.py"', r"SystemExit: 0 \(script.py, line 1"),
        ("reps", 'files = "design.csv"\nreps', "no file design.csv"),
        ("reps", 'kind = "powr"\nreps', "Did you mean 'power'"),
        ("[null]\nmean = 0.0", "", "null: this key is required"),
        ("n = [17, 20]", "", "grid.n: this key is required"),
        ("[17, 20]", "[17, -3]", "grid.n must be a whole number"),
        ("[17, 20]", "[]", "grid.n.*empty"),
        ("20_000", '"many"', "reps must be a whole number"),
        ("[0.01, 0.05]", "5", "alpha must be"),
        ("[0.01, 0.05]", "0,05", "not valid TOML.*line 3"),
        ("reps", 'information = "obs"\nreps', "information.*Did you mean 'observed'"),
        ("args = { sd = 2.0 }", 'file = "mine.py"', "model.file.*Did you mean 'my.py'"),
        ("args = { sd = 2.0 }", 'file = "my.py"', "model.name.*Did you mean 'normall'"),
        ("args = { sd = 2.0 }", 'file = "broken.py"', r"model.file: NameError.*broken.py, line 2"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_are_named_before_any_computing(run, tmp_path, compiles, old, new, message):
    (tmp_path / "my.py").write_text("import jaxtests as jt\nnormall = jt.models.normal()\n")
    (tmp_path / "script.py").write_text("raise SystemExit(0)")
    (tmp_path / "broken.py").write_text("import jaxtests as jt\nnormal = jtt.models.normal()\n")
    status, printed = run(SMALL.replace(old, new))
    assert status == 2
    assert re.search(f"study.toml: .*{message}", printed)
    assert compiles == []
    assert not (tmp_path / "out").exists()


def test_a_config_in_another_encoding(run):
    assert "save it as UTF-8" in run(SMALL.encode("utf-16"))[1]


@pytest.mark.parametrize("kind", kinds.NAMES)
def test_starters_are_valid_and_replace_nothing(command, kind):
    assert command("init", kind, "new/study.toml")[0] == 0
    text = Path("new/study.toml").read_text()
    assert planning.plan(Path("new/study.toml"))[1].kind == kind
    Path("new/study.toml").write_text(text.replace("# target_se", "target_se"))
    assert "exists" in command("init", kind, "new/study.toml")[1]
    assert planning.plan(Path("new/study.toml"))[1].budget.target_se or kind == "envelope"


def test_there_is_a_study_of_each_kind():
    configs = (tomllib.loads(path.read_text()) for path in CONFIGS.glob("*.toml"))
    assert {config.get("kind", "power") for config in configs} == set(kinds.NAMES)


def test_a_dry_run_lists_the_cells_and_stores_nothing(run):
    status, printed = run(SMALL, "--dry-run")
    assert status == 0
    assert re.search(r"4 cells, 20,000 replicates each; 4 to compute. About \d+ s on", printed)
    assert not Path("out").exists()
    run(SMALL)
    printed = run(SMALL, "--dry-run", "--set", "grid.mean=0,1,2")[1]
    assert (printed.count(" all "), "2 to compute" in printed) == (4, True)

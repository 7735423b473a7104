import html
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxtests.front import cli, sweep

CONFIGS = Path(__file__).parents[2] / "configs"
SMALL = """title = "<script>alert(1)</script> $x^$"
reps = 20_000
alpha = [0.01, 0.05]

[model]
name = "normal"
args = { sd = 2.0 }

[null]
mean = 0.0

[grid]
n = [17, 20]
mean = [0.0, 1.0]
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command on a config's text. Returns its exit status and all that it printed."""

    def invoke(text, *options):
        config = tmp_path / "study.toml"
        config.write_bytes(text if isinstance(text, bytes) else text.encode())
        monkeypatch.setattr(
            sys, "argv", ["jaxtests", "run", str(config), "--out", str(tmp_path / "out"), *options]
        )
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return invoke


def test_results_match_the_exact_power_and_the_report_stands_alone(run, tmp_path):
    status, printed = run("\ufeff" + SMALL.replace("\n", "\r\n"))
    results = pd.read_parquet(tmp_path / "out/results.parquet")
    assert status == 0
    assert results.attrs["format_version"] == 1
    pd.testing.assert_frame_equal(results, pd.read_csv(tmp_path / "out/results.csv"))
    assert len(results) == 2 * 2 * 2 * 3
    exact = stats.ncx2.sf(
        stats.chi2.isf(results["alpha"], 1), 1, results["n"] * results["truth.mean"] ** 2 / 4
    )
    assert (abs(results["rate"] - exact) < 4 * results["se"]).all()
    assert (results["null_true"] == (results["truth.mean"] == 0)).all()
    assert f"{results['rate'][0]:.4f}" in printed

    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page
    assert html.escape("<script>alert(1)</script>") in page
    assert [source[:18] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == [
        "data:image/svg+xml"
    ] * 2


def test_other_results_are_never_overwritten_unasked(run, tmp_path):
    assert run(SMALL)[0] == run(SMALL)[0] == 0
    before, changed = (tmp_path / "out/results.csv").read_text(), SMALL.replace("20_000", "100")
    status, printed = run(changed)
    assert (status, (tmp_path / "out/results.csv").read_text()) == (2, before)
    assert "--overwrite" in printed
    assert run(changed, "--overwrite")[0] == 0
    assert (tmp_path / "out/results.csv").read_text() != before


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
    (tmp_path / "broken.py").write_text("import jaxtests as jt\nnormal = jtt.models.normal()\n")
    status, printed = run(SMALL.replace(old, new))
    assert status == 2
    assert re.search(f"study.toml: .*{message}", printed)
    assert compiles == []
    assert not (tmp_path / "out").exists()


def test_a_change_to_a_module_that_the_model_imports_replaces_nothing(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import jaxtests as jt, spread\nnormal = jt.models.normal(sd=spread.SD)\n"
    )
    config = SMALL.replace("args = { sd = 2.0 }", 'file = "mine.py"')
    for sd, status in [("2.0", 0), ("2.0", 0), ("3.25", 2)]:
        (tmp_path / "spread.py").write_text(f"SD = {sd}\n")
        sys.modules.pop("spread", None)
        assert run(config)[0] == status


def test_a_config_in_another_encoding(run):
    assert "save it as UTF-8" in run(SMALL.encode("utf-16"))[1]


@pytest.mark.parametrize(("name", "n"), [("censored_weibull", 100), ("zero_inflated_poisson", 160)])
def test_own_models_run_from_their_configs(run, tmp_path, name, n):
    text = (CONFIGS / f"{name}.toml").read_text().replace("10_000", "1500")
    text = re.sub(r"\nn = .*", f"\nn = {n}", text).replace(
        "models/", f"{CONFIGS.as_posix()}/models/"
    )
    assert run(text)[0] == 0
    for _, rows in pd.read_csv(tmp_path / "out/results.csv").groupby("test"):
        assert abs(rows["rate"].iloc[0] - 0.05) < 4 * np.sqrt(0.05 * 0.95 / 1500)
        assert rows["rate"].is_monotonic_increasing
        assert rows["rate"].iloc[-1] > 0.95
        assert rows["score_information"].str.startswith("expected").all()


def test_the_quickstart_and_the_manuals_config_are_valid(tmp_path):
    assert len(sweep.plan(CONFIGS / "quickstart.toml").plan.cells) == 28
    (text,) = re.findall(
        r"```toml\n(.*?)```", (CONFIGS.parent / "docs/configs.md").read_text(), re.DOTALL
    )
    (tmp_path / "manual.toml").write_text(text.replace("models/", f"{CONFIGS.as_posix()}/models/"))
    plan = sweep.plan(tmp_path / "manual.toml")
    assert [axis.column for axis in plan.plan.axes] == [
        "n",
        "truth.beta[treated]",
        "settings.dropout",
    ]


def test_check(command):
    model = "import jaxtests as jt\nmodel = jt.models.poisson()\n"
    Path("right.py").write_text(model + "def score(p, y): return y / p['rate'] - 1")
    Path("wrong.py").write_text(model + "def score(p, y): return y / p['rate']")
    assert "no check failed" in command("check", "right.py")[1]
    assert command("check", "wrong.py", "--json")[0] == 1
    assert "unknown model" in command("check", "right.py", "--model", "modle")[1]

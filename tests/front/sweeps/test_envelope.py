import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from jaxtests.front.sweeps import planning
from tests.front.sweeps.studies import ROOT, pieces

STUDY = f"""kind = "envelope"
title = "<script>"
reps = 20_000
tests = ["greater", "sign_test"]
tests_file = "{(ROOT / "configs/models/location_tests.py").as_posix()}"

[model]
name = "normal"

[null]
mean = 0.0

[grid]
n = 9
mean = [1.0, 0.5]
sd = [1.0, 2.0]
"""


@pytest.fixture
def plan(tmp_path):
    def read(text):
        (tmp_path / "study.toml").write_text(text)
        return planning.plan(tmp_path / "study.toml")[1]

    return read


def test_a_study_matches_closed_forms_and_writes_its_report(run):
    status, printed = run(STUDY)
    results = jt.read_sweep("out")
    assert status == 0
    best, t, sign = (results[results["test"] == name] for name in results["test"].unique())
    effect = (best["truth.mean"] / best["truth.sd"]).to_numpy()
    assert effect.tolist() == [0, 0.5, 1, 0, 0.25, 0.5]
    assert np.array_equal(best["null_true"], effect == 0)
    assert best["power"].to_numpy() == pytest.approx(
        stats.norm.sf(stats.norm.isf(0.05) - 3 * effect)
    )
    assert t["power"].to_numpy() == pytest.approx(stats.nct.sf(stats.t.isf(0.05, 8), 8, 3 * effect))
    coin = jt.optimal.ump(jt.models.bernoulli(), null={"p": 0.5}, n=9, alternative="greater")
    assert np.all(
        abs(sign["power"] - coin.power_at({"p": stats.norm.cdf(effect)})) < 4 * sign["se"]
    )
    assert "sign_test (se)" in printed
    page = Path("out/report.html").read_text()
    assert "Power envelope" in page
    assert "<script>" not in page


def test_one_entry_of_an_array_can_be_tested(plan):
    text = (ROOT / "configs/censored_weibull.toml").read_text()
    text = text.replace('"models/', f'"{ROOT.as_posix()}/configs/models/')
    study = plan('kind = "envelope"\n' + re.sub("estimates = .*", "", text))
    assert (study.columns[-1], len(study.cells)) == ("truth.beta[treated]", 10)


def test_an_edit_to_a_test_function_is_seen(run):
    text = re.sub("tests_file = .*", 'tests_file = "mine.py"', STUDY).replace("[1.0, 2.0]", "1.0")
    for chance in (0.25, 0.75):
        Path("mine.py").write_text(f"def sign_test(y): return 0 * y[:, 0] + {chance}")
        run(text)
        results = jt.read_sweep("out").query("test == 'sign_test'")
        assert results["power"].tolist() == [chance] * 3
        assert results["size_flag"].iloc[0] == "high"
    assert len(pieces("out")) == 6


def test_a_target_standard_error(run):
    run(STUDY.replace("reps = 20_000", "target_se = 0.007"))
    results = jt.read_sweep("out")
    assert results["se"].max() <= 0.007
    assert 1000 <= results["reps"].min() < results["reps"].max() <= 7000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mean = [1.0, 0.5]", "", "list the alternatives for mean"),
        ("sd = [1.0, 2.0]", "", "it lacks sd"),
        ("sd = [1.0, 2.0]", "sd = [1.0, -2.0]", "must be a positive number"),
        ("n = 9", "", "grid.n: this key is required"),
        ("mean = 0.0", "mean = 0.0\nsd = 1.0", "names one parameter"),
        ("sign_test", "sing_test", "Did you mean 'sign_test'"),
        ("reps = 20_000", 'reps = 20\nmethod = "simulation"', "needs reps of 400"),
    ],
)
def test_mistakes_are_found_before_any_computing(plan, old, new, message):
    with pytest.raises(jt.InputError, match=message):
        plan(STUDY.replace(old, new))


def test_tests_with_one_name_are_refused():
    study = {"model": "bernoulli", "null": {"p": 0.1}, "grid": {"n": 5, "p": 0.2}}
    with pytest.raises(jt.InputError, match="two have the same name"):
        jt.sweep(study, kind="envelope", tests=[lambda y: y[:, 0] > 0, lambda y: y[:, 1] > 0])

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import jaxtests as jt
from jaxtests.front import output, sweep

ROOT = Path(__file__).parents[2]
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
        return sweep.plan(tmp_path / "study.toml")

    return read


def test_a_study_matches_closed_forms_and_writes_its_report(plan, tmp_path):
    study = plan(STUDY)
    results = sweep.run(study)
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
    assert "sign_test (se)" in output.write(tmp_path, study, results).text()
    page = (tmp_path / "report.html").read_text()
    assert "Power envelope" in page
    assert "<script>" not in page


def test_one_entry_of_an_array_can_be_tested(plan):
    text = (ROOT / "configs/censored_weibull.toml").read_text()
    text = text.replace('"models/', f'"{ROOT.as_posix()}/configs/models/')
    study = plan('kind = "envelope"\n' + re.sub("alpha = .*", "", text)).plan
    assert (study.axes[-1].column, len(study.cells)) == ("truth.beta[treated]", 10)


def test_the_shipped_config_is_valid():
    assert len(sweep.plan(ROOT / "configs/cauchy_envelope.toml").plan.cells) == 18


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

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxtests as jt
from experiments import __main__ as runner
from experiments import scorecard


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("working") / "given"


@pytest.fixture(scope="module")
def found(out):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(out.parent)
        return runner.main(["--quick", "--out", str(out)])


def test_the_index_names_every_script_and_config():
    index = (Path(runner.__file__).parent / "README.md").read_text()
    listed = re.findall(r"(?m)^\| .* \| `python -m experiments (\w+)` \| [\d,.]+ \|$", index)
    assert sorted(listed) == sorted([*runner.SCRIPTS, *runner.CONFIGS])
    assert len(set(listed)) == len(listed)


@pytest.mark.slow
def test_each_writes_to_its_own_folder_and_nowhere_else(found, out):
    assert list(out.parent.iterdir()) == [out]
    assert {path.parent.name for path in out.glob("*/*") if path.stat().st_size} == set(found)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The target standard error was not reached")
@pytest.mark.parametrize("name", runner.CONFIGS)
def test_every_cell_of_a_study_is_done(found, out, name):
    assert set(jt.read_sweep(out / name)["status"]) == {"done"}


@pytest.mark.slow
def test_headline(found):
    rates, false_alarms = found["headline"]
    assert rates.set_index("test")["rate"]["lr"] == pytest.approx(0.0727, abs=4 * rates["se"].max())
    # Armitage, McPherson and Rowe (1969) give 0.374 for 100 looks.
    assert false_alarms["z test at every look"] == pytest.approx(0.374, abs=1e-3)
    assert 0 < false_alarms["mixture SPRT"] < 0.05


@pytest.mark.slow
def test_sizes(found):
    calibrated = found["sizes"].query("calibration == '99 refits'")
    assert len(calibrated) == 6
    assert np.all(abs(calibrated["rate"] - 0.05) < 4 * calibrated["se"])


@pytest.mark.slow
def test_classical(found):
    table = found["classical"]
    assert_allclose(table["lr"], table["lr_by_formula"])
    assert np.all((abs(table["bootstrap_p"] - table["classical_p"]) < 4 * table["se"])[:3])


@pytest.mark.slow
def test_counting(found):
    figures = found["counting"]
    # Li and Ma's (1983) statistic.
    assert figures["lr"] == pytest.approx(
        2 * (14 * np.log(4 * 14 / 29) + 15 * np.log(4 / 3 * 15 / 29))
    )
    assert figures["sigmas"] == pytest.approx(figures["lr"] ** 0.5, abs=0.15)
    assert 4 < figures["limit"] < stats.gamma.ppf(0.95, 7) - 3


@pytest.mark.slow
def test_hauck_donner(found):
    assert found["hauck_donner"]["wald"].idxmax() == 91
    assert found["hauck_donner"]["lr"].is_monotonic_increasing


@pytest.mark.slow
def test_wrong_score(found):
    assert found["wrong_score"].failed == ["score statistic"]
    assert "0.128766, the score test 6.30997" in found["wrong_score"]["score statistic"].detail


@pytest.mark.slow
def test_scorecard(found, out):
    selected = str(found["scorecard"].selected)
    names = {name for name in [*scorecard.EDGES, *scorecard.FACTORS] if f"({name}," in selected}
    assert names >= {"bureau_score", "utilisation", "months_since_arrears", "purpose"}
    assert names.isdisjoint(scorecard.IRRELEVANT)
    book = pd.read_csv(out / "scorecard/loans.csv").query("month >= 24")
    predicted = jt.GlmFit.load(out / "scorecard/fit.json").predict(book)
    assert abs(predicted.mean() - book.bad.mean()) < 4 * book.bad.sem()


@pytest.mark.slow
def test_cauchy_region(found):
    curves = found["cauchy_region"].set_index("location")
    assert curves.loc[1.0, "envelope"] == pytest.approx(0.129361, abs=1e-6)
    assert curves.loc[1.0, "upper-tail test"] == pytest.approx(0.059211, abs=1e-6)
    assert np.all(curves["envelope"] >= curves["upper-tail test"])


@pytest.mark.slow
def test_two_sided(found):
    normal, uniform = found["two_sided"].values()
    assert all(normal.shortfall(test).max() > 0.12 for test in ("greater", "less", "two-sided"))
    assert uniform.shortfall("two-sided") == pytest.approx(0, abs=1e-12)


@pytest.mark.slow
def test_classifiers(found):
    assert found["iris"].set_index("classifier").left_out["QDA"] == 4
    figures = found["ratio_roc"].set_index("score")
    assert figures.exact_auc["likelihood ratio"] > figures.exact_auc["x"]
    assert (abs(figures.auc - figures.exact_auc) < 4 * figures.se).all()


@pytest.mark.slow
def test_evidence(found):
    assert found["base_rate"].ppv == pytest.approx(0.01943463)
    assert found["lindley"].bf01[-1] == pytest.approx(135.335622)
    for exact, played, se in found["monty_hall"]:
        assert abs(exact - played) < 4 * se

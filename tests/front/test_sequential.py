import json
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxtests import sequential as seq
from jaxtests.front import watching

CONFIGS = Path(__file__).parents[2] / "configs"
CONFIG = (CONFIGS / "monitors/checkout.toml").read_text()
CLEAN = (CONFIGS / "monitors/checkout.csv").read_text()
DAYS = pd.read_csv(CONFIGS / "monitors/checkout.csv")


@pytest.fixture
def monitor(command):
    def invoke(text, *options, config=CONFIG):
        Path("ab.toml").write_text(config)
        Path("today.csv").write_text(text)
        status, printed = command(
            "monitor", "ab.toml", "today.csv", "--state", "ab.json", "--json", *options
        )
        return printed if status else json.loads(printed)

    return invoke


@pytest.fixture(scope="module")
def expected():
    arms = ["control", "one_click"]
    live = seq.Monitor(seq.ab_test(metric="conversion", arms=arms, baseline=0.1, effect=0.01))
    for date, rows in DAYS.set_index("arm").groupby("date"):
        live.update_counts(period=date, trials=rows["visitors"], successes=rows["orders"])
    return live.explain()


def test_day_by_day_with_overlaps(monitor, expected, command):
    for end in (2, 8, 8, 20):
        found = monitor(DAYS[max(end - 14, 0) : end].to_csv(index=False))
    assert found["periods"] == {"all": 10, "added": 6, "already_counted": 1, "restated": 0}
    assert found["explanation"] == expected
    assert expected in command("monitor", "ab.toml", "--state", "ab.json", "--plot", "ab.svg")[1]
    assert Path("ab.svg").read_text().startswith("<?xml")


RUNNING = DAYS.assign(**DAYS.groupby("arm")[["visitors", "orders"]].cumsum())
UNITS = DAYS.loc[DAYS.index.repeat(DAYS["visitors"])]
UNITS = UNITS.assign(value=1 * (UNITS.groupby(level=0).cumcount() < UNITS["orders"]))
BRITISH = DAYS.assign(date=pd.to_datetime(DAYS["date"]).dt.strftime("%d/%m/%Y"))


@pytest.mark.parametrize(
    ("text", "config"),
    [
        (DAYS[::-1].to_csv(index=False), CONFIG),
        ("\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n\r\n").upper(), CONFIG),
        (RUNNING.to_csv(index=False), CONFIG.replace("per_period", "cumulative")),
        (BRITISH.to_csv(index=False), 'period_format = "%d/%m/%Y"\n' + CONFIG),
        (UNITS[["date", "arm", "value"]].to_csv(index=False), CONFIG.partition("figures")[0]),
    ],
    ids=["newest first", "spreadsheet", "cumulative", "own dates", "single units"],
)
def test_other_forms_of_the_file(monitor, expected, text, config):
    assert monitor(text, config=config)["explanation"] == expected


def last_row(**changes):
    frame = DAYS.astype(object)
    frame.loc[19, list(changes)] = list(changes.values())
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "config", "message"),
    [
        (last_row(orders=""), CONFIG, "line 21 of today.csv has no orders"),
        (last_row(orders=10**6), CONFIG, "more successes than trials"),
        (last_row(visitors="3,012"), CONFIG, "--thousands"),
        (last_row(visitors=-4), CONFIG, "whole number"),
        (last_row(arm="control"), CONFIG, "repeats an earlier row"),
        (last_row(arm="other"), CONFIG, "line 21 of today.csv: unknown arm"),
        (last_row(date="1/2/2027"), CONFIG, "period_format"),
        (DAYS[:19].to_csv(index=False), CONFIG, "each of the arms"),
        (DAYS.assign(date=46391 + DAYS.index // 2).to_csv(index=False), CONFIG, "mix dates"),
        (DAYS.assign(visitors="1.000").to_csv(index=False, sep=";"), CONFIG, "thousands"),
        (DAYS.assign(orders=7).to_csv(index=False), CONFIG, "--restate"),
        (CLEAN.replace("date", "when"), CONFIG, "needs the columns"),
        (CLEAN, CONFIG.replace("figures", "#"), "running totals"),
        (CLEAN, CONFIG.replace("per_period", "cumulative"), "given before"),
        (CLEAN, CONFIG.replace("0.05", "0.1"), "another rule"),
        (CLEAN, CONFIG.replace("effect", "efect"), "Did you mean 'effect'"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_bad_file_leaves_the_state_as_it_was(monitor, text, config, message):
    monitor(DAYS[:2].to_csv(index=False))
    before = Path("ab.json").read_bytes()
    assert message in monitor(text, config=config)
    assert Path("ab.json").read_bytes() == before


def test_restating(monitor, expected):
    monitor(DAYS.assign(orders=7)[:4].to_csv(index=False))
    assert monitor(CLEAN, "--restate")["explanation"] == expected


def test_two_runs_do_not_share_a_state(monitor, monkeypatch):
    monkeypatch.setattr(watching, "_WAIT_SECONDS", 0)
    with filelock.FileLock(".ab.json.lock"):
        assert "another run" in monitor(CLEAN)


def test_an_inspection_lot_by_lot(monitor):
    config = 'rule = "sprt"\nmodel = "bernoulli"\nh0.p = 0.05\nh1.p = 0.15\nfigures = "per_period"'
    found = monitor("period,trials,successes\n10,20,0\n9,20,1\n", config=config)
    assert (found["decision"], found["n"]) == ("accept", 40)
    ratio = np.log(3) + 39 * np.log(85 / 95)
    assert found["comparisons"][0]["statistic"] == pytest.approx(ratio)


def test_the_inspection_study(command):
    assert command("run", CONFIGS / "inspection_plan.toml", "--out", "out")[0] == 0
    rates = pd.read_csv("out/results.csv").set_index(["rule", "truth.p"])["reject_rate"]
    assert rates["Wald's bounds", 0.1] == pytest.approx(0.52035058)
    assert rates["77 items, reject at 8", 0.1] == pytest.approx(stats.binom.sf(7, 77, 0.1))
    assert 0.045 < rates["tuned, at most 120 items", 0.05] <= 0.05
    assert Path("out/report.html").read_text().count("<img") == 2


def test_the_peeking_study_keeps_names_as_text(command):
    text = (CONFIGS / "peeking.toml").read_text().replace("20_000", "1000")
    Path("study.toml").write_text(text.replace("z test every 100", "=<b>$x_$"))
    assert command("run", "study.toml", "--out", "out")[0] == 0
    first = pd.read_csv("out/results.csv").iloc[0]
    assert first["rule"] == "'=<b>$x_$"
    assert first["reject_rate"] == pytest.approx(0.3736, abs=4 * first["reject_se"])
    assert first["size_flag"] == "high"
    assert "<b>" not in Path("out/report.html").read_text()
    Path("study.toml").write_text(text.replace("tau", "tao"))
    assert (
        "rules.mixture SPRT: msprt has an unknown" in command("run", "study.toml", "--out", "o")[1]
    )


def test_a_cusum_takes_a_value_a_day(monitor):
    config = 'rule = "cusum"\nk = 0.5\nh = 3'
    found = monitor("day,value\n3,2\n1,-4\n2,3\n4,0\n", config=config)
    assert (found["decision"], found["n"], found["comparisons"][0]["statistic"]) == ("reject", 3, 4)


def test_running_totals_are_restated_together(monitor):
    """One at a time, a raised total would exceed the next period's old one."""
    config = CONFIG.replace("per_period", "cumulative")
    totals = DAYS.assign(**DAYS.groupby("arm")[["visitors", "orders"]].cumsum())
    monitor(totals.assign(orders=7).to_csv(index=False), config=config)
    found = monitor(totals.to_csv(index=False), "--restate", config=config)
    assert found["periods"]["restated"] == 10
    assert found["seen"] == DAYS.visitors.sum()

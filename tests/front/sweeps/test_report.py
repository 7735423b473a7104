import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from jaxtests.front.sweeps import figures
from jaxtests.front.sweeps.outlines import Entry, Outline
from jaxtests.front.sweeps.results import Findings

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
LABELS = ["=1+1", "<img src=x onerror=alert(1)>", "$x^$ & _y"]
FUNCTION = """import jax  # </pre><script>alert(2)</script>

def f(key, label, scale):
    return {"@<b>pvalue": scale * jax.random.uniform(key)}
"""
STUDY = f"""kind = "custom"
title = "</title><script>alert(3)</script>"
function = {{ file = "mine.py", name = "f" }}
null.scale = 0.5
grid = {{ label = {LABELS}, scale = [0.5, 1.0, 3.0] }}
"""


@pytest.fixture
def report(run):
    Path("mine.py").write_text(FUNCTION)
    assert run(STUDY, "--set", "seed=7")[0] == 1
    return Path("out/report.html").resolve()


def test_labels_stay_text_in_csv_cells(report):
    results = pd.read_csv("out/results.csv")
    assert results["label"].unique().tolist() == ["'=1+1", *LABELS[1:]]
    assert results["output"][0] == "'@<b>pvalue"
    assert pd.read_parquet("out/results.parquet")["label"].unique().tolist() == LABELS


@pytest.mark.parametrize(
    ("a", "b", "along", "facets", "text"),
    [
        (["x", "y", "z"], [1, 2, 3], "b", [], " Changing together with b: a."),
        ([1, 1, 2], [1, 2, 3], "b", [], " Changing together with b: a."),
        ([1, 1, 2], [1, 2, 1], "a", ["b"], ""),
    ],
)
def test_a_curve_never_has_two_zipped_cells_at_one_place(a, b, along, facets, text):
    cells = [Entry("", list(labels), {}) for labels in zip(a, b, strict=True)]
    outline = Outline(*[None] * len(Outline._fields))
    outline = outline._replace(columns=["a", "b"], groups=[["a", "b"]], cells=cells)
    findings = Findings(outline, pd.DataFrame({"a": a, "b": b}))
    assert findings.varied()[0] == along
    section = figures.curves(findings, "", "", findings.rows, "")
    assert (section.facets, section.text) == (facets, text)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH, or its path in CHROMIUM")
def test_the_report_opens_offline_in_a_browser(report):
    events = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: events.append(request.url))
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda happened: events.append(str(happened)))
        page.goto(report.as_uri())
        widths = page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)")
        assert len(widths) == 2
        assert min(widths) > 300
        assert page.locator("script, b").count() == 0
        assert page.title() == page.inner_text("h1") == "</title><script>alert(3)</script>"
        assert set(LABELS) < set(page.locator("td").all_inner_texts())
        assert [text[-4:] for text in page.locator(".flagged").all_inner_texts()] == ["high"] * 3
        assert page.locator(".warning", has_text="no p-value").count() == 3
        written, changed, code = page.locator("pre").all_text_contents()
        assert (written, code) == (STUDY, FUNCTION)
        assert '"seed": 7' in changed
    assert [event for event in events if not event.startswith("data:")] == [report.as_uri()]

import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxtests as jt
from tests.examples import LOGISTIC, logistic_data

ROOT = Path(__file__).parents[1]


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.stem
)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_import_loads_only_the_core_and_turns_on_float64():
    script = "import sys, jaxtests, jax; print(jax.numpy.ones(1).dtype, *sys.modules)"
    dtype, *modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert dtype == "float64"
    assert not {"pandas", "matplotlib", "typer", "rich", "pydantic", "jinja2", "pyarrow"} & set(
        modules
    )


def test_runs_as_a_module():
    assert jt.__version__ in subprocess.check_output(
        [sys.executable, "-m", "jaxtests", "--version"], text=True
    )


def test_labels_stay_text_in_a_notebook():
    y, x = logistic_data()
    fit = jt.fit(LOGISTIC, y, {f"<b>{j}": column for j, column in enumerate(x.T)})
    assert "beta[&lt;b&gt;4]" in fit._repr_html_()
    assert fit.to_frame()["parameter"][4] == "beta[<b>4]"


def test_every_public_name_resolves():
    assert all(getattr(jt, name) is not None for name in jt.__all__)
    assert not hasattr(jt, "gml")

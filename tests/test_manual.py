"""Each page's examples run in order, in one empty folder and one namespace.

A block whose lead-in ends with a file's name and a colon is saved as that file. A block under the
comment `<!-- not run -->` needs what the tests lack, such as a GPU.
A study runs with few replicates.
"""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from experiments import __main__ as experiments
from jaxtests.front.cli import app
from jaxtests.front.sweeps import planning

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "experiments/README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {page: page.read_text(encoding="utf-8") for page in [*MANUAL, *ROOT.glob("docs/api/*.md")]}
BLOCK = re.compile(r"(?:`([\w./]+\.\w+)`:\s+|(<!-- not run -->)\s+)?```(\w*)\n(.*?)```", re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def run_command(line):
    words = shlex.split(line, comments=True)
    if words[:1] != ["jaxtests"]:
        return
    if words[1] == "run" and "reps=" not in line:
        words += ["--set", f"reps={experiments.QUICK_REPS}"]
    assert not app(words[1:], standalone_mode=False), line


@pytest.mark.parametrize("page", [page for page in MANUAL if "```" in PAGES[page]], ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for file, is_skipped, language, text in BLOCK.findall(PAGES[page]):
        if language == "toml":
            tomllib.loads(text)
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            code = compile(text, name_of(page), "exec")
            if not is_skipped:
                exec(code, namespace)
        elif language == "sh" and not is_skipped:
            for line in text.replace("\\\n", "").splitlines():
                run_command(line)
    for config in Path().glob("*.toml"):
        if "grid" in tomllib.loads(config.read_text(encoding="utf-8")):
            planning.plan(config)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_targets_and_experiments_exist(page):
    prose = BLOCK.sub("", PAGES[page])
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", PAGES[target])
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert slugs.count(anchor.removesuffix("-1")) > anchor.endswith("-1"), anchor
    for target in re.findall(r"(?m)(?:^|`)make ([\w-]+)(?:`|$| +#)", PAGES[page]):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    for name in re.findall(r"python -m experiments ([a-z]\w+)", PAGES[page]):
        assert name in [*experiments.SCRIPTS, *experiments.CONFIGS]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"(?m)^\| \[.*?\]\((.*?)\)", PAGES[ROOT / "README.md"]))
    assert listed >= set(map(name_of, MANUAL[1:]))


def test_the_api_reference_is_current():
    built = runpy.run_path(ROOT / "docs/api/build.py")["pages"]()
    kept = {page.name: text for page, text in PAGES.items() if page.parent.name == "api"}
    assert kept == built, "run `make api`"

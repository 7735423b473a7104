"""What `jaxtests check` does: run the checks on a model and the formulas in a Python file."""

from pathlib import Path
from typing import Any

from jaxtests.base.model import Model
from jaxtests.checks.derivations import CheckOptions, check
from jaxtests.checks.findings import Checks
from jaxtests.front.loading import Loader
from jaxtests.support.errors import InputError


def run_check(file: Path, name: str) -> Checks:
    """Each argument of `jt.check` is the file's variable of that name, if it has one."""
    loader = Loader(Path())
    model = loader.made(Model, loader.find("FILE", "--model", file, name), name, "--model", {})
    variables = loader.variables(file)
    given: dict[str, Any] = {
        option: variables[option]
        for option in ("y", "x", *CheckOptions.__annotations__)
        if option in variables
    }
    if "score_statistic" not in given:
        given.pop("null", None)
    try:
        return check(model, **given)
    except (TypeError, IndexError, KeyError) as error:
        raise InputError(f"a function in {file} raised {type(error).__name__}: {error}") from error

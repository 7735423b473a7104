"""The model, covariates and rules that a config names, built in or from the user's files."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from jaxtests import models
from jaxtests.base.model import Model
from jaxtests.base.rule import Rule
from jaxtests.front.config import Config
from jaxtests.support.errors import InputError, unknown

T = TypeVar("T")


class Loader:
    """Runs each file that a config names once. Paths are relative to the config's folder."""

    def __init__(self, folder: Path, config: Config | None = None) -> None:
        self._config, self._folder = config, folder
        self._variables: dict[Path, dict[str, Any]] = {}

    def sources(self) -> dict[str, str]:
        """The text of each file that was run, by its name in the config, and of its neighbours
        that were imported."""
        files = list(self._variables)
        for folder in dict.fromkeys(file.parent for file in self._variables):
            files += [folder / path for path in _imported_from((self._folder / folder).resolve())]
        return {
            file.as_posix(): (self._folder / file).read_text("utf-8-sig", "replace")
            for file in files
        }

    def model(self) -> Model:
        assert self._config is not None
        section = self._config.model
        if section.file is not None:
            found = self.find("model.file", "model.name", section.file, section.name)
        elif section.name in models.__all__:
            found = getattr(models, section.name)
        else:
            raise InputError(
                f"model.name: {unknown('built-in model', section.name, models.__all__)} "
                "For a model of your own, give model.file too."
            )
        return self.made(Model, found, section.name, "model.args", section.args)

    @staticmethod
    def made(kind: type[T], found: Any, name: str, key: str, arguments: dict[str, Any]) -> T:
        """`found` if it is of this kind; else what it returns for the arguments under `key`."""
        what = kind.__name__
        if isinstance(found, kind) and arguments:
            raise InputError(f"{key}: {name} is already a {what.lower()} and takes no arguments.")
        if callable(found) and not isinstance(found, kind):
            accepted = inspect.signature(found).parameters
            if all(parameter.kind != parameter.VAR_KEYWORD for parameter in accepted.values()):
                for other in arguments.keys() - accepted:
                    raise InputError(f"{key}.{other}: {unknown('argument', other, accepted)}")
            found = _call(key, found, **arguments)
        if not isinstance(found, kind):
            raise InputError(f"{name} must be a {what}, or return one.")
        return found

    def covariates(self) -> Callable[[int], Any]:
        """A function from n to what `power` takes as `x`."""
        assert self._config is not None
        section = self._config.covariates
        if section is None:
            return lambda _: None
        file = section.file or self._config.model.file
        if file is None or (section.sampler is None) == (section.design is None):
            raise InputError("covariates: give a file, and either a sampler or a design in it.")
        if section.design is not None:
            design = self.find("covariates.file", "covariates.design", file, section.design)
            return lambda n: _call("covariates.design", design, n)
        sampler = self.find("covariates.file", "covariates.sampler", file, str(section.sampler))
        return lambda _: sampler

    def variables(self, file: Path) -> dict[str, Any]:
        """Those of a file that has been run."""
        return self._variables[file]

    def find(self, file_key: str, key: str, file: Path, name: str) -> Any:
        path = self._folder / file
        if file not in self._variables:
            if not path.is_file():
                nearby = [other.name for other in sorted(path.parent.glob("*.py"))]
                raise InputError(
                    f"{file_key}: in {path.parent}, {unknown('file', path.name, nearby)}"
                )
            # As when Python runs a script, the file can import its neighbours.
            sys.path.insert(0, str(path.parent))
            self._variables[file] = _call(file_key, runpy.run_path, str(path))
        usable = {
            variable: value
            for variable, value in self._variables[file].items()
            if (callable(value) or isinstance(value, Model | Rule))
            and not variable.startswith("__")
        }
        if name not in usable:
            raise InputError(
                f"{key}: in {file}, {unknown('model, rule or function', name, usable)}"
            )
        return usable[name]


def _imported_from(folder: Path) -> list[Path]:
    """The modules that Python found because `folder` is on its path, other than this package."""
    found = []
    for name, module in sorted(sys.modules.copy().items()):
        path, top = (
            Path(getattr(module, "__dict__", {}).get("__file__") or "").resolve(),
            name.partition(".")[0],
        )
        if top != "jaxtests" and (
            path == folder / f"{top}.py" or path.is_relative_to(folder / top)
        ):
            found += [path.relative_to(folder)] * (path.suffix == ".py")
    return found


def _call(key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the user's code. Report its failure under the config's key, with the line at fault."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        lines = [
            f" ({Path(frame.f_code.co_filename).name}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == "<run_path>"
        ]
        raise InputError(f"{key}: {type(error).__name__}: {error}{''.join(lines[-1:])}") from error

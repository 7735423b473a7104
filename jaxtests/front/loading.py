"""The models, rules and functions in users' Python files."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from jaxtests.base.model import Model
from jaxtests.base.rule import Rule
from jaxtests.support.errors import InputError, unknown

T = TypeVar("T")

# The folders that the latest loader put on Python's path.
_IMPORTABLE: list[Path] = []


class Loader:
    """Runs each file once. Paths are relative to `folder`, after any `relocate`."""

    def __init__(self, folder: Path, relocate: Callable[[Path], Path] = Path) -> None:
        self._folder, self._relocate = folder, relocate
        self._variables: dict[Path, dict[str, Any]] = {}

    def locate(self, file: Path) -> Path:
        return self._folder / self._relocate(file)

    def sources(self) -> dict[str, bytes]:
        """Each file that was run, by its name in the config, and the neighbours it imported."""
        files = list(self._variables)
        for folder in dict.fromkeys(file.parent for file in self._variables):
            files += [folder / path for path in _imported_from(self.locate(folder)).values()]
        return {file.as_posix(): self.locate(file).read_bytes() for file in files}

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
            found = call_users(key, found, **arguments)
        if not isinstance(found, kind):
            raise InputError(f"{name} must be a {what}, or return one.")
        return found

    def variables(self, file: Path) -> dict[str, Any]:
        """Those of a file that has been run."""
        return self._variables[file]

    def find(self, file_key: str, key: str, file: Path | None, name: Any) -> Any:
        """The variable `name` of a file. A caller in Python may pass the thing itself."""
        if not isinstance(name, str):
            return name
        if file is None:
            raise InputError(f"{file_key}: give the Python file that defines {name}.")
        path = self.locate(file)
        if file not in self._variables:
            if not path.is_file():
                nearby = [other.name for other in sorted(path.parent.glob("*.py"))]
                raise InputError(
                    f"{file_key}: in {path.parent}, {unknown('file', path.name, nearby)}"
                )
            if not self._variables:
                _forget_earlier_files()
            # As when Python runs a script, the file can import its neighbours.
            _IMPORTABLE.append(path.parent.resolve())
            sys.path.insert(0, str(_IMPORTABLE[-1]))
            self._variables[file] = call_users(file_key, runpy.run_path, str(path))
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


def _forget_earlier_files() -> None:
    """Another study's neighbours may have the same names, and these may have been edited."""
    while _IMPORTABLE:
        folder = _IMPORTABLE.pop()
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
        # The caller's own imports from there are left alone.
        if folder not in [Path(entry).resolve() for entry in sys.path]:
            for name in _imported_from(folder):
                del sys.modules[name]


def _imported_from(folder: Path) -> dict[str, Path]:
    """The modules that Python found because `folder` is on its path, other than this package."""
    found, folder = {}, folder.resolve()
    nearby = {path.name.removesuffix(".py") for path in folder.glob("*")} - {"jaxtests"}
    for name, module in sorted(sys.modules.copy().items()):
        if (top := name.partition(".")[0]) in nearby:
            path = Path(getattr(module, "__dict__", {}).get("__file__") or "").resolve()
            is_here = path == folder / f"{top}.py" or path.is_relative_to(folder / top)
            if is_here and path.suffix == ".py":
                found[name] = path.relative_to(folder)
    return found


def call_users(key: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the user's code. Report its failure under the config's key, with the line at fault."""
    try:
        return function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        lines = [
            f" ({Path(frame.f_code.co_filename).name}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == "<run_path>"
        ]
        raise InputError(f"{key}: {type(error).__name__}: {error}{''.join(lines[-1:])}") from error

"""From a config, in a file or in Python, to a study whose cells are checked and keyed."""

import dataclasses
import functools
import json
import pickle
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from jaxtests.base.runtime import is_tracing, require_float64
from jaxtests.front.config import read_toml, validated
from jaxtests.front.loading import Loader
from jaxtests.front.sweeps import grid, keys, kinds
from jaxtests.front.sweeps.outlines import Entry, Outline, is_plain
from jaxtests.support.errors import InputError, JaxtestsError

#: A key of a config, such as `("grid", "n")`, and its new value.
Change = tuple[tuple[str, ...], Any]

UNPICKLABLE = TypeError, AttributeError, ValueError, RuntimeError, pickle.PicklingError
# Under these keys, commas part a list of words. Elsewhere they belong to the text.
_LISTS = "grid", "zip", "estimates", "tests", "files"


class Recipe(NamedTuple):
    """All that another process needs to plan the same study."""

    content: dict[str, Any]
    #: The user's files, by their names in the config.
    files: dict[str, bytes]


@dataclasses.dataclass
class Sweep:
    """A config whose files have been run. Its cells are built when they are asked for."""

    content: dict[str, Any]
    loader: Loader
    #: The config as the user wrote it, by the name of its file.
    written: dict[str, str] = dataclasses.field(default_factory=dict)
    #: Where a recipe's files lie for as long as this is in use.
    scratch: tempfile.TemporaryDirectory | None = None

    def __post_init__(self) -> None:
        require_float64()
        if is_tracing():
            raise InputError("a sweep cannot run inside jax.jit, vmap or grad.")
        self.kind = kinds.named(self.content.get("kind", "power"))
        self.config = validated(self.kind.schema, self.content)
        self.plan = self.kind.plan(self.config, self.loader)
        self.cell = functools.cache(lambda index: self.plan.build(self.plan.places[index]))

    @staticmethod
    def of(recipe: Recipe) -> "Sweep":
        scratch = tempfile.TemporaryDirectory(prefix="jaxtests-")
        loader = Loader(Path(scratch.name), _inside)
        for name, content in recipe.files.items():
            path = loader.locate(Path(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return Sweep(recipe.content, loader, scratch=scratch)

    @functools.cached_property
    def recipe(self) -> Recipe:
        files = self.loader.sources()
        for file in self.config.files:
            if not self.loader.locate(file).is_file():
                raise InputError(f"files: there is no file {file}, relative to the config.")
            files[file.as_posix()] = self.loader.locate(file).read_bytes()
        return Recipe(self.content, files)

    def key(self, index: int, code: keys.Hashed) -> str:
        return keys.key_of(self.config.kind, self.cell(index).identity, code)

    def outline(self) -> Outline:
        """Check and key every cell."""
        axes, places = self.plan.axes, self.plan.places
        # Tracing can import more of the user's files, so it comes before they are listed.
        abouts = [self.cell(index).about for index in range(len(places))]
        code = self.code()
        labels = zip(*(_labels(values) for values in zip(*places, strict=True)), strict=True)
        entries = [
            Entry(self.key(index, code), list(shown), about)
            for index, (shown, about) in enumerate(
                zip(labels if axes else [()], abouts, strict=True)
            )
        ]
        python = {name: text for name, text in self.recipe.files.items() if name.endswith(".py")}
        return Outline(
            kind=self.config.kind,
            title=self.config.title or Path(next(iter(self.written), "Sweep")).stem,
            columns=[axis.column for axis in axes],
            groups=[[axis.column for axis in group] for group in grid.groups(axes, self.config)],
            about=self.plan.about,
            budget=self.plan.budget,
            cells=entries,
            config=json.loads(json.dumps(self.content, default=_described)),
            written=self.written,
            sources={name: text.decode(errors="replace") for name, text in python.items()},
            is_whole=is_plain(self.content) and len(python) == len(self.recipe.files),
        )

    @functools.cached_property
    def _objects(self) -> bytes:
        return pickled([*_not_plain(self.content)])

    def code(self) -> keys.Hashed:
        """A hash of all the user's Python, for the cells whose traces do not show all of it."""
        try:
            return keys.hashed(self.recipe.files, self._objects)
        except UNPICKLABLE:
            # What cannot be pickled cannot be recognised again, so such cells are never reused.
            return keys.hashed(np.random.default_rng().bytes(16))


def plan(config: Path | Mapping[str, Any], changes: Iterable[Change] = ()) -> tuple[Sweep, Outline]:
    """Read a config and check every cell of its grid, computing nothing."""
    try:
        sweep = read(config, changes)
        return sweep, sweep.outline()
    except JaxtestsError as error:
        if isinstance(config, Path):
            raise InputError(f"{config}: {error}") from error
        raise


def read(config: Path | Mapping[str, Any], changes: Iterable[Change] = ()) -> Sweep:
    folder, written = Path(), {}
    if isinstance(config, Path):
        if config.is_dir():
            raise InputError("this is a folder. Name a TOML file; `jaxtests init` writes one.")
        folder, name = config.parent, config.name
        config, text = read_toml(config)
        written = {name: text}
    content = _as_toml(config)
    for (*tables, last), value in changes:
        table = content
        for name in tables:
            if not isinstance(table.get(name), dict):
                # A model that was only named gains arguments; anything else is replaced.
                is_named = name in table and name in ("model", "generator", "function")
                table[name] = {"name": table[name]} if is_named else {}
            table = table[name]
        table[last] = _as_toml(value)
    return Sweep(content, Loader(folder), written)


def change(assignment: str) -> Change:
    """`KEY=VALUE` as TOML would read it; but text needs no quotes, and a list no brackets."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"write --set as KEY=VALUE, such as reps=1000; got {assignment!r}.")
    for spelling in (text, f"[{text}]"):
        try:
            return key_path(key), tomllib.loads(f"value = {spelling}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    if text.lstrip().startswith(("[", "{")):
        raise InputError(f"the value of --set {key} is not valid TOML: {text}")
    path, parts = key_path(key), text.split(",")
    if path[0] in _LISTS and len(parts) > 1:
        return path, [change(f"{key}={part}")[1] for part in parts if part.strip()]
    return path, text.strip()


def key_path(key: str) -> tuple[str, ...]:
    try:
        table, path = tomllib.loads(f"{key} = 0"), []
    except tomllib.TOMLDecodeError:
        raise InputError(
            f"{key!r} is no key of a config; write one as grid.n is written."
        ) from None
    while isinstance(table, dict):
        name, table = next(iter(table.items()))
        path.append(name)
    return tuple(path)


def pickled(value: Any) -> bytes:
    """With the user's own modules by value, as another machine does not have them."""
    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    registered = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in sys.modules.copy().items()
        if (file := getattr(module, "__dict__", {}).get("__file__") or "").endswith(".py")
        and not (file.startswith(tuple(installed)) or "-packages" in file)
        and name.partition(".")[0] not in ("jaxtests", *registered)
        and name == module.__name__
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _as_toml(value: Any) -> Any:
    """A copy in the dicts, lists and numbers that TOML has. Other objects stay as they are."""
    if isinstance(value, Mapping):
        return {str(key): _as_toml(item) for key, item in value.items()}
    if isinstance(value, range) and len(value) > grid.MOST_CELLS:
        return {"from": value.start, "to": value[-1], "step": value.step}
    if isinstance(value, list | tuple | range):
        return [_as_toml(item) for item in value]
    if isinstance(value, Path):
        return value.as_posix()
    return value.tolist() if hasattr(value, "tolist") and not callable(value) else value


def _not_plain(value: Any) -> Iterable[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _not_plain(item)
    elif not is_plain(value):
        yield value


def _described(value: Any) -> str:
    return str(getattr(value, "__name__", None) or getattr(value, "title", None) or value)


def _labels(values: tuple[Any, ...]) -> list[Any]:
    """One column of the results, which holds numbers, or truth values, or else text."""
    types = set(map(type, values))
    if types <= {int, float} or types == {bool}:
        return list(values)
    # Functions can share a name, as all lambdas do.
    objects = {id(value): _described(value) for value in values if not is_plain(value)}
    if len(set(objects.values())) < len(objects):
        objects = {which: f"{name} {i}" for i, (which, name) in enumerate(objects.items(), 1)}
    return [objects.get(id(value), str(value)) for value in values]


def _inside(file: Path) -> Path:
    """A place under any folder for a file, even if its name is absolute or goes up."""
    return Path(*(part if part != ".." else "_up" for part in file.parts[bool(file.anchor) :]))

"""The options of a command that reads a data file."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

from jaxtests.front.columns import Notation
from jaxtests.front.datafiles import Cells, Layout, normalised, read_cells
from jaxtests.support.errors import InputError, unknown


@dataclasses.dataclass
class Request:
    """A command's options, taken one group at a time."""

    options: dict[str, Any]

    def cells(self) -> Cells:
        return read_cells(
            self.options["file"], Layout(*(self.options[name] for name in Layout._fields))
        )

    def notation(self) -> Notation:
        return Notation._make(self.options[name] for name in Notation._fields)

    def names(self, option: str, columns: Collection[str]) -> list[str]:
        """The values of a repeatable option. Commas separate them, unless in a column or a call."""
        return [
            name.strip()
            for entry in map(normalised, self.options[option] or ())
            for name in ([entry] if entry in columns or "(" in entry else entry.split(","))
        ]

    def columns(self, option: str, cells: Cells) -> list[str]:
        names = self.names(option, cells.columns)
        for name in set(names) - cells.columns.keys():
            raise InputError(f"--{option} names an {unknown('column', name, cells.columns)}")
        return names

    def pairs(self, option: str, example: str) -> dict[str, str]:
        parts = [normalised(entry).rpartition("=") for entry in self.options[option] or ()]
        if not all(name for name, _, _ in parts):
            raise InputError(f"write --{option} as NAME=VALUE, such as {example}.")
        return {name.strip(): value.strip() for name, _, value in parts}

    def claim(self, option: str) -> Path | None:
        """The file to write, checked before any computing so that nothing is lost."""
        path = self.options[option]
        if path is None:
            return None
        if not path.parent.is_dir() or path.is_dir():
            raise InputError(f"--{option} must be a file in a folder that exists; got {path}.")
        inputs = [self.options[name] for name in ("file", "fit") if name in self.options]
        if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
            raise InputError(f"--{option} {path} is an input of this command; choose another name.")
        if path.exists() and not self.options["overwrite"]:
            raise InputError(f"{path} exists. Choose another --{option}, or pass --overwrite.")
        return path

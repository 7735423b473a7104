"""A study as its manifest records it: enough to make its results from its tallies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxtests.front.sweeps.budgets import Budget
from jaxtests.support.tables import cell


class Entry(NamedTuple):
    """One cell."""

    key: str
    #: Its value in each of the grid's columns.
    labels: list[Any]
    about: dict[str, Any]


class Outline(NamedTuple):
    kind: str
    title: str
    #: The grid's columns in the results, and the same in the groups that vary together.
    columns: list[str]
    groups: list[list[str]]
    about: dict[str, Any]
    budget: Budget
    cells: list[Entry]
    #: The config after any changes, and its file as it was written.
    config: dict[str, Any]
    written: dict[str, str]
    #: The text of the user's Python files.
    sources: dict[str, str]
    #: Whether `config` and `sources` are all there is to the study.
    is_whole: bool

    def to_record(self) -> dict[str, Any]:
        cells = [entry._asdict() for entry in self.cells]
        return self._asdict() | {"budget": self.budget._asdict(), "cells": cells}

    @staticmethod
    def of(record: dict[str, Any]) -> "Outline":
        cells = [Entry(**entry) for entry in record["cells"]]
        return Outline(**record)._replace(budget=Budget(**record["budget"]), cells=cells)

    def name(self, index: int) -> str:
        return cell_name(index, self.columns, self.cells[index].labels)


def cell_name(index: int, columns: list[str], labels: Sequence[Any]) -> str:
    pairs = zip(columns, labels, strict=True)
    values = ", ".join(f"{axis_name(column)} = {cell(value)}" for column, value in pairs)
    return f"cell {index} ({values})" if values else f"cell {index}"


def axis_name(column: str) -> str:
    return column.replace("truth.", "true ", 1).removeprefix("settings.").removeprefix("args.")


def is_plain(value: Any) -> bool:
    """Whether JSON holds all of it."""
    if isinstance(value, dict | list):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float)

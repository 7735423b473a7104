"""The kinds of study that `jaxtests run` can do. Each is a module here that defines `KIND`."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from jaxtests.front.config import Config
from jaxtests.front.grid import Axis
from jaxtests.front.loading import Loader
from jaxtests.front.report import Section
from jaxtests.support.errors import InputError, unknown
from jaxtests.support.tables import Table

NAMES = ("power", "sequential", "envelope")


class Plan(NamedTuple):
    """A study with every cell checked, and nothing computed."""

    axes: list[Axis]
    #: Each cell's value on each axis, and the function that computes its columns of the results.
    cells: list[tuple[tuple[Any, ...], Callable[[], dict[str, Any]]]]
    #: From a title and the results, the summary; from the results, the report's figures.
    summary: Callable[[str, pd.DataFrame], Table]
    sections: Callable[[pd.DataFrame], list[Section]]


class Kind(NamedTuple):
    schema: type[Config]
    plan: Callable[[Any, Loader], Plan]


def named(name: Any) -> Kind:
    if name not in NAMES:
        raise InputError(f"kind: {unknown('kind of study', name, NAMES)}")
    kind: Kind = importlib.import_module(f"{__name__}.{name}").KIND
    return kind

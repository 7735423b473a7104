"""The kinds of study. Each is a module here that defines `KIND`, and a starter in `starters/`."""

import importlib
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxtests.front.loading import Loader
from jaxtests.front.sweeps.budgets import Budget
from jaxtests.front.sweeps.grid import Axis, Place
from jaxtests.front.sweeps.replays import Replay
from jaxtests.front.sweeps.schema import Config
from jaxtests.support.errors import InputError, unknown

if TYPE_CHECKING:
    from jaxtests.front.sweeps.results import Findings, Presentation

NAMES = ("power", "sequential", "envelope", "custom")

#: What some replicates of a cell come to, in numbers, lists and dicts that JSON can hold.
Tally = Any
Row = dict[str, Any]


class Cell(NamedTuple):
    """One cell with its arguments checked, and nothing computed."""

    #: All that determines its tallies; see `keys.hashed`.
    identity: Any
    #: What its rows need beside a tally. It is stored, so that a report runs none of the model.
    about: dict[str, Any]
    tally: Callable[[range], Tally]
    replay: Callable[[int], Replay]
    #: About how many numbers a replicate takes to compute.
    work: float
    #: Cells that agree in this share their compiled code.
    program: Hashable = None


class Plan(NamedTuple):
    axes: list[Axis]
    places: list[Place]
    build: Callable[[Place], Cell]
    budget: Budget
    #: What the report needs to know of the whole study.
    about: dict[str, Any]


class Kind(NamedTuple):
    schema: type[Config]
    plan: Callable[[Any, Loader], Plan]
    #: The tally of two runs of replicates, in order.
    merge: Callable[[Tally, Tally], Tally]
    #: From a cell's `about`, its tally and its replicates: its rows of the results, and the
    #: standard error that is held against a target.
    rows: Callable[[dict[str, Any], Tally, int], list[Row]]
    error: Callable[[list[Row]], float]
    present: Callable[["Findings"], "Presentation"]


def named(name: Any) -> Kind:
    if name not in NAMES:
        raise InputError(f"kind: {unknown('kind of study', name, NAMES)}")
    kind: Kind = importlib.import_module(f"{__name__}.{name}").KIND
    return kind

"""One replicate of a sweep, drawn again."""

import dataclasses
from typing import Any

import numpy as np

from jaxtests.base import data
from jaxtests.base.runtime import Tree
from jaxtests.inference.fitting import Fit
from jaxtests.support.tables import Table, Tabular


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Replay(Tabular):
    """One replicate: its data, its fit, and what the study made of it. `to_frame` is the data."""

    #: What the study found, by name: the tests' statistics, a path's end or a function's outputs.
    outcome: dict[str, Any]
    y: Tree = None
    x: Tree = None
    #: The model's fit to these data, whatever its status. Paths and custom studies have none.
    fit: Fit | None = None
    #: What a custom study's function was called with.
    key: Any = None
    title: str = ""

    def columns(self) -> dict[str, Any]:
        return {
            name + "".join(f"[{i}]" for i in at): np.asarray(column)[(slice(None), *at)]
            for name, column in data.named(self.y, "y") + data.named(self.x, "x")
            for at in np.ndindex(np.shape(column)[1:])
        }

    def table(self) -> Table:
        following = [] if self.fit is None else [self.fit.table()]
        following += [] if self.y is None else [Table("Data", self.columns())]
        values = [np.asarray(value).tolist() for value in self.outcome.values()]
        return Table(self.title, {"": list(self.outcome), "value": values}, (), following)

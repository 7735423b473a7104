"""A ledger's tallies as one data frame, and what a kind of study makes of that."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import infer_dtype

from jaxtests import __version__
from jaxtests.front.sweeps.folders import FORMAT_VERSION
from jaxtests.front.sweeps.ledgers import Account, Ledger
from jaxtests.front.sweeps.outlines import Outline, axis_name
from jaxtests.support.errors import listing
from jaxtests.support.tables import Table


class Findings(NamedTuple):
    """The rows of the cells that have any."""

    outline: Outline
    rows: pd.DataFrame

    def varied(self) -> list[str]:
        """A column to stand for each of the grid's groups that has several values."""
        return [group[0] for group in self._groups() if self._count(group) > 1]

    def with_zipped(self, columns: list[str]) -> list[str]:
        return [c for group in self._groups() if set(group) & set(columns) for c in group]

    def hidden_by(self, along: str) -> str:
        """A sentence on what else changes along a figure's axis, if anything does."""
        others = [c for c in self.with_zipped([along]) if c != along and self._count([c]) > 1]
        names = listing(map(axis_name, others))
        return f" Changing together with {axis_name(along)}: {names}." if others else ""

    def numeric(self, columns: list[str]) -> list[str]:
        return [column for column in columns if self.rows[column].dtype.kind in "if"]

    def replicates(self) -> str:
        least, most = self.rows["reps"].min(), self.rows["reps"].max()
        return f"{least:,}" if least == most else f"{least:,} to {most:,}"

    def _groups(self) -> Iterator[list[str]]:
        """Each led by a column that tells its members apart. If none does, each is on its own."""
        for group in self.outline.groups:
            telling = [column for column in group if self._count([column]) == self._count(group)]
            if leaders := self.numeric(telling) + telling:
                yield list(dict.fromkeys([leaders[0], *group]))
            else:
                yield from ([column] for column in group)

    def _count(self, columns: list[str]) -> int:
        at = [self.outline.columns.index(column) for column in columns]
        return len({tuple(entry.labels[i] for i in at) for entry in self.outline.cells})


class Section(NamedTuple):
    """A figure, which is drawn only for the report."""

    heading: str
    text: str
    rows: pd.DataFrame
    #: The columns whose combinations each get a panel.
    facets: list[str]
    #: `draw(ax, rows)` fills one.
    draw: Callable[[Any, pd.DataFrame], None]


class Presentation(NamedTuple):
    tables: list[Table]
    sections: list[Section]


def status(account: Account) -> str:
    if account.failure is not None:
        return f"failed: {account.failure}"
    return "done" if account.is_done else "partial" if account.reps else "not started"


def frame(ledger: Ledger, *, blanks: bool = True) -> pd.DataFrame:
    """With `blanks`, a cell without results has one row, which gives its status."""
    outline, rows = ledger.outline, []
    for index, (entry, account) in enumerate(zip(outline.cells, ledger.by_cell(), strict=True)):
        place = {"cell": index, **dict(zip(outline.columns, entry.labels, strict=True))}
        found = account.rows() if account.reps and account.failure is None else [{}] * blanks
        rows += [place | row | {"status": status(account)} for row in found]
    results = pd.DataFrame(rows)
    if rows:
        results["status"] = results.pop("status")
    for name in results.columns[results.dtypes == "object"]:
        # Blanks would leave these without a type, which Parquet needs.
        blank: dict[str, Any] = {"boolean": "boolean", "empty": "float"}
        results[name] = results[name].astype(blank.get(infer_dtype(results[name].dropna()), object))
    results.attrs = {"format_version": FORMAT_VERSION, "jaxtests": __version__}
    return results

"""How results show themselves: as text, in a notebook and as a data frame."""

import html
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 40


class Table(NamedTuple):
    """A titled table with notes under it."""

    title: str
    columns: dict[str, Any]
    notes: Sequence[str] = ()

    def text(self, most: int | None = _SHOWN_ROWS) -> str:
        rows, notes = self._cells(most)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        is_text = [isinstance(next(iter(column), ""), str) for column in self.columns.values()]
        lines = [
            "  ".join(
                cell.ljust(width) if left else cell.rjust(width)
                for cell, width, left in zip(row, widths, is_text, strict=True)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([self.title, *lines, *notes])

    def html(self) -> str:
        (header, *rows), notes = self._cells(_SHOWN_ROWS)

        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        return (
            f"<table>{tagged('caption', [self.title])}<thead><tr>{tagged('th', header)}</tr>"
            f"</thead><tbody>{body}</tbody></table>{tagged('p', notes)}"
        )

    def _cells(self, most: int | None) -> tuple[list[Sequence[str]], list[str]]:
        count = len(next(iter(self.columns.values())))
        columns = [[name, *map(cell, values[:most])] for name, values in self.columns.items()]
        hidden = count - len(columns[0]) + 1
        cut = [f"... {hidden:,} more rows in to_frame()."] if hidden else []
        return list(zip(*columns, strict=True)), [*cut, *self.notes]


def cell(value: Any) -> str:
    """One value as a table shows it; a missing number is a dash."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.6g}"
    return str(value)


class Result(eqx.Module):
    """A result that prints as a table, renders in a notebook and converts to a data frame."""

    def table(self) -> Table:
        """The summary that `print` shows."""
        raise NotImplementedError

    def columns(self) -> dict[str, Any]:
        """The columns of `to_frame`."""
        return self.table().columns

    def to_frame(self) -> "pd.DataFrame":
        """The result as a pandas data frame."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def __repr__(self) -> str:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            return f"{type(self).__name__}(<traced>)"
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()

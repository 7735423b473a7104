"""How results show themselves: as text, in a notebook and as a data frame."""

import html
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 40
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Table(NamedTuple):
    """A titled table with notes under it, and any tables that follow it."""

    title: str
    columns: dict[str, Any]
    notes: Sequence[str] = ()
    following: Sequence["Table"] = ()

    def text(self, most: int | None = _SHOWN_ROWS) -> str:
        rows, notes = self._cells(most)
        widths = [max(map(_shown_width, column)) for column in zip(*rows, strict=True)]
        is_text = [isinstance(next(iter(column), ""), str) for column in self.columns.values()]
        lines = [
            "  ".join(
                cell + gap if left else gap + cell
                for cell, width, left in zip(row, widths, is_text, strict=True)
                for gap in [" " * (width - _shown_width(cell))]
            ).rstrip()
            for row in rows
        ]
        own = "\n".join([printable(self.title), *lines, *map(printable, notes)])
        return "\n\n".join([own, *(table.text(most) for table in self.following)])

    def html(self) -> str:
        (header, *rows), notes = self._cells(_SHOWN_ROWS)

        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        return (
            f"<table>{tagged('caption', [self.title])}<thead><tr>{tagged('th', header)}</tr>"
            f"</thead><tbody>{body}</tbody></table>{tagged('p', notes)}"
        ) + "".join(table.html() for table in self.following)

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
    return printable(str(value))


def printable(text: str) -> str:
    """Spell out control characters, so that a label cannot break a line or steer a terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _shown_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


class Tabular:
    """Prints as a table, renders in a notebook and converts to a data frame."""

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
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


class Result(Tabular, eqx.Module):
    """A result that can pass through `jit` and `vmap`."""

    def __repr__(self) -> str:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            return f"{type(self).__name__}(<traced>)"
        return self.table().text()

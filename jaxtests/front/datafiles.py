"""Users' CSV, xlsx and Parquet files as a grid of cells under a header."""

import contextlib
import csv
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from jaxtests.support.errors import InputError, listing, unknown

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_OTHER_FORMATS = (
    ".zip",
    ".dta",
    ".sav",
    ".sas7bdat",
    ".xpt",
    ".rds",
    ".rdata",
    ".feather",
    ".json",
)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|totaal|合計|合计):?")
_SKIP_REMEDY = "If a title or notes stand above the header, pass --skip with their number of lines."


class Layout(NamedTuple):
    """Where the table is in its file. None leaves a choice to the file."""

    sep: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    skip: int = 0
    decimal: str | None = None


class Cells(NamedTuple):
    """Columns of trimmed text, or of a Parquet file's own types, without the empty rows."""

    columns: dict[str, pa.ChunkedArray]
    #: Where each row is in the file, for messages.
    places: pd.Index
    #: Whether the file is of a kind in which a point often separates thousands.
    points_are_ambiguous: bool = False


def read_cells(path: Path, layout: Layout) -> Cells:
    if not path.is_file():
        nearby = [other.name for other in path.parent.glob("*.*") if other.is_file()]
        raise InputError(f"in {path.parent}, {unknown('file', path.name, sorted(nearby))}")
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{suffix} files are not read; save the table as CSV, xlsx or Parquet.")
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    return _workbook(path, layout) if suffix in _WORKBOOKS else _delimited(path, layout)


def normalised(text: str) -> str:
    """One spelling for text that looks the same, whichever system typed it."""
    return unicodedata.normalize("NFC", text).strip()


def _parquet(path: Path) -> Cells:
    try:
        table = pyarrow.parquet.read_table(path)
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    columns = {normalised(name): table[name] for name in names}
    return Cells(columns, pd.RangeIndex(1, len(table) + 1, name="row"))


def _workbook(path: Path, layout: Layout) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        if layout.sheet is not None and layout.sheet not in book.sheet_names:
            raise InputError(f"{path} has an {unknown('sheet', layout.sheet, book.sheet_names)}")
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([layout.sheet] if layout.sheet else book.sheet_names)
        ]
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) > 1:
        names = listing(sheet.name for sheet in sheets)
        raise InputError(f"{path} has several sheets ({names}); choose one with --sheet.")

    def text(cell: Any) -> str:
        is_number = isinstance(cell, float)
        return (
            repr(cell).removesuffix(".0").replace(".", layout.decimal or ".")
            if is_number
            else str(cell)
        )

    rows = sheets[0].to_python(skip_empty_area=False)[layout.skip :] if sheets else []
    columns = [
        pa.chunked_array([list(map(text, column))], pa.string())
        for column in zip(*rows, strict=True)
    ]
    return _under_header(
        path, columns, pd.RangeIndex(layout.skip + 1, layout.skip + len(rows) + 1, name="row")
    )


def _delimited(path: Path, layout: Layout) -> Cells:
    try:
        with pa.input_stream(path) as stream:
            text = stream.read().decode(layout.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        reason = getattr(error, "reason", error)
        raise InputError(
            f"{path} is not {layout.encoding} text ({reason}). Name its encoding, as in --encoding "
            "cp1252 for Excel's CSV in Western Europe or --encoding utf-16 for its Unicode text."
        ) from None
    lines = enumerate(_LINE.finditer(text), start=1)
    # Excel takes a first line such as "sep=;" as the separator.
    declared = re.match(r'"?sep=(.)"?[\r\n]', text)
    skip = max(layout.skip, bool(declared))
    first, header = next(
        ((n, line) for n, line in lines if n > skip and line[0].strip(" ,;\t\r\n")), (0, None)
    )
    if header is None:
        raise InputError(
            f"{path} has no header{' after the skipped lines' * bool(layout.skip)}: it is empty."
        )
    sep = {"tab": "\t", "\\t": "\t"}.get(layout.sep or "", layout.sep)
    sep = sep or (declared[1] if declared else _sniffed(header[0]))
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n':
        raise InputError(f"--sep must be one character, or 'tab'; got {sep!r}.")
    ragged: list[Any] = []
    table: Any = None

    def on_ragged(row: Any) -> str:
        ragged.append(row)
        return "error" if row.text.strip(f" \t\x1a{sep}") else "skip"

    content = pa.py_buffer((text[header.start() :] + "\n" * (not text.endswith("\n"))).encode())
    as_text = {f"f{j}": pa.string() for j in range(header[0].count(sep) + 256)}

    def parsed(*, in_threads: bool) -> pa.Table:
        ragged.clear()
        return pyarrow.csv.read_csv(
            content,
            pyarrow.csv.ReadOptions(
                autogenerate_column_names=True, use_threads=in_threads, block_size=2**22
            ),
            pyarrow.csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=as_text, check_utf8=False),
        )

    try:
        with contextlib.suppress(pa.ArrowInvalid):
            table = parsed(in_threads=True)
        # Only a reader in one thread can number the lines that it finds fault with.
        table = parsed(in_threads=False) if ragged or table is None else table
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(
                f"{path} cannot be read as CSV; look for an unclosed quote ({error})."
            ) from None
        row = ragged[-1]
        raise InputError(
            f"line {first + row.number - 1} of {path} has {row.actual_columns} fields separated by "
            f"{sep!r}, but line {first} has {row.expected_columns}: {row.text[:60]!r}. "
            f"{_SKIP_REMEDY} "
            "Otherwise correct or delete that line, or name the separator with --sep."
        ) from None
    numbers = (
        np.delete(np.arange(len(table) + len(ragged)), [row.number - 1 for row in ragged]) + first
    )
    cells = _under_header(path, table.columns, pd.Index(numbers, name="line"))
    return cells._replace(points_are_ambiguous=sep != ",")


def _sniffed(header: str) -> str:
    try:
        return csv.Sniffer().sniff(header[: 2**14], ",;\t|").delimiter
    except csv.Error:
        return ","


def _under_header(path: Path, columns: list[pa.ChunkedArray], index: pd.Index) -> Cells:
    """Drop the empty rows and columns, and take the first row that is left as the header."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(pc.utf8_trim_whitespace, columns))
    filled = [pc.binary_length(column).to_numpy() > 0 for column in columns]
    rows = np.flatnonzero(np.any(filled, axis=0)) if filled else np.zeros(0, int)
    columns = [column for column, cells in zip(columns, filled, strict=True) if cells.any()]
    if len(rows) < 2:
        raise InputError(f"{path} has no rows of data under a header.")
    names, place = (
        [normalised(column[rows[0]].as_py()) for column in columns],
        f"{index.name} {index[rows[0]]}",
    )
    named = [name for name in names if name]
    if len(named) <= len(names) / 2:
        raise InputError(
            f"{place} of {path} names only {len(named)} of {len(names)} columns. {_SKIP_REMEDY}"
        )
    if pd.to_numeric(pd.Series(named), errors="coerce").notna().mean() > 0.5 and "0" in named:
        raise InputError(f"{place} of {path} holds numbers, not column names. Add a header.")
    if len(set(named)) < len(named):
        repeated = listing({name: 0 for name in named if named.count(name) > 1})
        raise InputError(
            f"{place} of {path} names two columns {repeated}; rename one. {_SKIP_REMEDY}"
        )
    for column in columns:
        last = column[rows[-1]].as_py()
        if _TOTAL.fullmatch(last) and pc.sum(pc.equal(column, last)).as_py() == 1:
            raise InputError(
                f"{index.name} {index[rows[-1]]} of {path} "
                f"is a row of totals ({last!r}); delete it."
            )
    body = rows[1:]
    is_run = body[-1] - body[0] == len(body) - 1
    kept = {
        name: column.slice(body[0], len(body)) if is_run else column.take(body)
        for name, column in zip(names, columns, strict=True)
        # A column with no name is the row labels that R and pandas write.
        if name
    }
    return Cells(kept, index[body])

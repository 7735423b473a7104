"""A file's cells as numbers, truth values or text. A column is numeric only if every cell is."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxtests.front.datafiles import Cells, normalised
from jaxtests.support.errors import InputError, unknown

_USUAL_MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", ".")
_GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"

_REMEDIES = (
    (
        r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?",
        "Pass --thousands ',' if the comma separates thousands, or --decimal ',' if it is the "
        "decimal mark.",
    ),
    (
        r"[-+]?[\d. '\u00a0\u202f]*,\d+([eE][-+]?\d+)?",
        "For decimal commas pass --decimal ',', and name any separator of thousands with "
        "--thousands.",
    ),
    (
        r"[-+]?\d[\d.,' \u00a0\u202f]*",
        "Name the decimal mark with --decimal, and the separator of thousands with --thousands.",
    ),
    (r"[^#]*\d.*", "Save the column as plain numbers, without units, currency or percent signs."),
    (r".*", "If that marks a missing value, pass it to --missing; otherwise correct it."),
)


class Notation(NamedTuple):
    """How the file writes its values."""

    decimal: str | None = None
    thousands: str | None = None
    #: Codes for a missing value, each for every column or as `column=code`.
    missing: Sequence[str] | None = None
    #: Whether NA and its kin are values, not missing ones.
    keep_na: bool = False


def as_frame(
    cells: Cells,
    notation: Notation,
    *,
    categorical: Collection[str] = (),
    text: Collection[str] = (),
    only: Collection[str | None] | None = None,
) -> pd.DataFrame:
    """`categorical` columns become factors, and `text` columns stay as they are written."""
    if notation.decimal not in (None, ".", ","):
        raise InputError(f"--decimal is '.' or ','; got {notation.decimal!r}.")
    if notation.thousands is not None and (
        len(notation.thousands) != 1
        or notation.thousands in f"{notation.decimal or '.'}0123456789-"
    ):
        raise InputError(
            "--thousands is one character, and not the decimal mark; pass --decimal too."
        )
    codes = _codes(notation)
    for name in codes.keys() - {None, *cells.columns}:
        raise InputError(f"--missing names an {unknown('column', name, cells.columns)}")

    def column(name: str) -> pd.Series:
        own = codes[None] + codes.get(name, [])
        values = _typed(name, own, cells, notation, as_text=name in text)
        if name not in categorical:
            return values
        written = _typed(name, own, cells, notation, as_text=True).mask(values.isna())
        # Codes such as 1.1 and 1.10 are one number, but two levels.
        return (written if written.nunique() > values.nunique() else values).astype("category")

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        names = [name for name in cells.columns if only is None or name in only]
        columns = dict(zip(names, pool.map(column, names), strict=True))
    return pd.DataFrame(columns, pd.RangeIndex(len(cells.places)), copy=False).set_axis(
        cells.places
    )


def numeric_codes(notation: Notation) -> dict[str, list[float]]:
    """The numbers that stand for a missing value, by column; under "", those of every column."""
    found = {name or "": _numeric(codes, notation) for name, codes in _codes(notation).items()}
    return {name: numbers for name, numbers in found.items() if numbers}


def _codes(notation: Notation) -> dict[str | None, list[str]]:
    codes: dict[str | None, list[str]] = {None: [""]}
    codes[None] += () if notation.keep_na else _USUAL_MISSING
    for entry in map(normalised, notation.missing or ()):
        name, equals, code = entry.rpartition("=")
        code = code if name else equals + code
        is_one = notation.decimal == "," and re.fullmatch(r"[-+]?[\d.]+,\d+", code)
        codes.setdefault(name or None, []).extend(
            [code, *map(str.strip, code.split(",") * (not is_one))]
        )
    return codes


def _numeric(codes: list[str], notation: Notation) -> list[float]:
    return [
        number[0].as_py()
        for code in dict.fromkeys(codes)
        if re.search(r"\d", code) and (number := _numbers(pa.chunked_array([[code]]), notation))
    ]


def not_numbers(name: str, value: str, place: str) -> str:
    """The fault, with the options that mend it."""
    remedy = next(
        remedy for pattern, remedy in _REMEDIES if re.fullmatch(pattern, value, re.DOTALL)
    )
    return f"the column {name!r} looks like numbers, but {place} has {value!r}. {remedy}"


def require_numbers(cells: Cells, notation: Notation, column: pd.Series) -> None:
    if not pd.api.types.is_numeric_dtype(column):
        for place, value in column.dropna().astype(str).drop_duplicates().items():
            if _numbers(pa.chunked_array([[value]]), notation) is None:
                raise InputError(
                    not_numbers(str(column.name), value, f"{cells.places.name} {place}")
                )


def _typed(
    name: str,
    codes: list[str],
    cells: Cells,
    notation: Notation,
    *,
    as_text: bool,
) -> pd.Series:
    values = cells.columns[name]
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        is_code = pc.is_in(values, pa.array(codes, values.type))
        values = pc.if_else(is_code, None, values) if pc.any(is_code).as_py() else values
        numbers = None if as_text else _numbers(values, notation)
        if numbers is None:
            return _text(values, as_text=as_text)
        if cells.points_are_ambiguous and notation.decimal is None:
            _refuse_ambiguous(name, values, cells)
        values = numbers
    is_whole = pa.types.is_integer(values.type) and values.null_count > 0
    series = (
        values.to_pandas(types_mapper=lambda _: pd.Int64Dtype()) if is_whole else values.to_pandas()
    )
    numeric = _numeric(codes, notation)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.mask(series.isin([*codes, *numeric]))
    return series.mask(series.isin(numeric)) if numeric else series


def _numbers(text: pa.ChunkedArray, notation: Notation) -> pa.ChunkedArray | None:
    """The column as numbers, or None if any cell is not one."""
    if notation.thousands is not None:
        mark = "[ \u00a0\u202f]" if notation.thousands == " " else f"[{notation.thousands}]"
        grouped = pc.match_substring_regex(
            text,
            rf"^[-+]?\d{{1,3}}({mark}\d{{2,3}})*{mark}\d{{3}}([{notation.decimal or '.'}]\d*)?$",
        )
        text = pc.if_else(grouped, pc.replace_substring_regex(text, mark, ""), text)
    if notation.decimal == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    try:
        numbers = pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        has_minus = pc.any(pc.match_substring(text, "\u2212")).as_py()
        return (
            _numbers(pc.replace_substring(text, "\u2212", "-"), Notation()) if has_minus else None
        )
    try:
        return pc.cast(numbers, pa.int64())
    except pa.ArrowInvalid:
        return numbers


def _text(values: pa.ChunkedArray, *, as_text: bool) -> pd.Series:
    distinct = pc.unique(values).drop_null()
    if (
        not as_text
        and len(distinct) <= 6
        and {word.lower() for word in distinct.to_pylist()} <= {"true", "false"}
    ):
        return pc.equal(pc.utf8_lower(values), "true").to_pandas().astype("boolean")
    if not pc.all(pc.string_is_ascii(distinct)).as_py():
        spellings = pa.array([normalised(word) for word in distinct.to_pylist()], pa.string())
        values = spellings.take(pc.index_in(values, distinct))
    return values.to_pandas()


def _refuse_ambiguous(name: str, text: pa.ChunkedArray, cells: Cells) -> None:
    pointed = pc.fill_null(pc.match_substring(text, "."), False)
    if pc.all(pc.match_substring_regex(text.filter(pointed), _GROUPED_BY_POINTS)).as_py():
        row = int(np.argmax(pointed.to_numpy()))
        raise InputError(
            f"the column {name!r} has {text[row].as_py()!r} in "
            f"{cells.places.name} {cells.places[row]}, "
            "where the point could separate thousands. Pass --decimal '.', or --decimal ',' "
            "--thousands '.'."
        )

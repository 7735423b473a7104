"""One factor of a formula, such as `age` or `np.log(income)`, and its values on a frame."""

import ast
import dataclasses
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues

from jaxtests.regression.formulas import freezing, language
from jaxtests.regression.formulas.frames import Frame, as_numbers
from jaxtests.regression.formulas.language import PLACEHOLDER
from jaxtests.regression.formulas.levels import C, Categorical, looks_like_dates, mistyped_number
from jaxtests.support.errors import InputError

# With none of these, a row that lacks any of an expression's columns is missing.
_HANDLES_MISSING = re.compile(
    r"\b(bins\(|keep_missing=True|fillna|isna|notna|isnull|notnull|isnan|nan_to_num)"
)


class NotNumbersError(InputError):
    """A column of text that looks like numbers. The command line gives its own remedy."""

    def __init__(self, name: str, value: str, place: str) -> None:
        self.name, self.value, self.place = name, value, place
        super().__init__(
            f"{name!r} looks like numbers but holds text, such as {value!r} in {place}. Convert it "
            f"with pd.to_numeric, or write C({quoted(name)}) if it is a factor."
        )


class Numeric(NamedTuple):
    """Columns-first values, and what follows the expression's name in each column's."""

    values: np.ndarray
    suffixes: tuple[str, ...]
    #: None if no row is missing.
    missing: np.ndarray | None


@dataclasses.dataclass(frozen=True)
class Expression:
    """`source` is Python in which `_c0_`, `_c1_` and so on stand for `columns`."""

    name: str
    source: str
    columns: tuple[str, ...]
    #: The caller's functions and other objects that it uses. Plain values are written into it.
    scope: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    #: What each call of a transform such as `center` or `bs` learned from the first frame.
    state: dict[int, Any] = dataclasses.field(default_factory=dict, compare=False)
    is_rowwise: bool = True

    def __hash__(self) -> int:
        return hash(self.name)

    @staticmethod
    def of_column(name: str) -> "Expression":
        return Expression(name, "_c0_", (name,))

    @staticmethod
    def parse(
        source: str, names: list[str], frame: Frame, scope: Mapping[str, Any]
    ) -> "Expression":
        """`source` holds placeholders for entries of `names`."""
        if found := PLACEHOLDER.fullmatch(source):
            return Expression.of_column(names[int(found[1])])
        name = PLACEHOLDER.sub(lambda found: quoted(names[int(found[1])]), source)
        columns = list(dict.fromkeys(names[int(index)] for index in PLACEHOLDER.findall(source)))
        local = PLACEHOLDER.sub(lambda found: f"_c{columns.index(names[int(found[1])])}_", source)
        tree, variables = ast.parse(local, mode="eval"), freezing.Variables(frame, scope)
        if re.search(r"\^ *[\d(]", source):
            raise InputError(f"in {name}, write a power as ** instead of ^.")
        tree = variables.visit(tree)
        if not columns:
            raise InputError(f"{name} uses no column of the data; put its values in a column.")
        is_rowwise = True
        if language.unsafe_part(tree):
            inputs = [frame.column(column) for column in columns]
            tree = freezing.Statistics(inputs, variables.used).visit(tree)
            if language.unsafe_part(tree):
                is_rowwise = freezing.is_rowwise(ast.unparse(tree), inputs, variables.used)
        return Expression(name, ast.unparse(tree), tuple(columns), variables.used, {}, is_rowwise)

    @property
    def is_column(self) -> bool:
        return self.source == "_c0_"

    def unsafe_part(self) -> str | None:
        return language.unsafe_part(ast.parse(self.source, mode="eval"))

    def require_rowwise(self) -> None:
        if not self.is_rowwise:
            raise InputError(
                f"{self.name} depends on the other rows, so it would mean something else on new "
                "ones. Compute it as a column, or use bins() with fixed edges."
            )

    def evaluate(self, frame: Frame, *, is_factor: bool | None = None) -> Numeric | Categorical:
        """Its values. `is_factor` is known for new rows, and read from the values otherwise."""
        if self.is_column and frame.array is not None and self.name in frame and not is_factor:
            return Numeric(frame.array[None, :, frame.positions[self.name]], ("",), None)
        inputs = [frame.column(name) for name in self.columns]
        if self.is_column:
            return interpret(self.name, inputs[0], frame, is_factor)
        present = np.ones(frame.count, bool)
        if not _HANDLES_MISSING.search(self.source):
            for column in inputs:
                present &= column.notna().to_numpy()
        if not present.any() and frame.count:
            if is_factor:
                return Categorical(np.full(frame.count, -1), [])
            return Numeric(np.full((1, frame.count), np.nan), ("",), ~present)
        result = self._call(frame, inputs, present)
        if isinstance(result, Categorical):
            return dataclasses.replace(result, codes=_spread(result.codes, present, -1))
        return self._columns_of(result, frame, present, is_factor)

    def _call(self, frame: Frame, inputs: list[pd.Series], present: np.ndarray) -> Any:
        columns = inputs if present.all() else [column[present] for column in inputs]
        try:
            return language.run(self.source, columns, self.scope, self.state)
        except Exception as error:
            for name, column in zip(self.columns, inputs, strict=True):
                if as_numbers(column) is None and not self.source.startswith(("C(", "factor(")):
                    interpret(name, column, frame, is_factor=False)
            raise InputError(f"{self.name} cannot be computed: {error}") from error

    def _columns_of(
        self, result: Any, frame: Frame, present: np.ndarray, is_factor: bool | None
    ) -> Numeric | Categorical:
        labels = None
        if isinstance(result, FactorValues):
            labels, result = result.__formulaic_metadata__.column_names, result.__wrapped__
        if isinstance(result, dict | pd.DataFrame):
            labels, result = list(result), np.column_stack([result[key] for key in result])
        if np.shape(result)[:1] != (np.count_nonzero(present),) or np.ndim(result) > 2:
            raise InputError(f"{self.name} must give one value, or one row, for each row of data.")
        suffixes = ("",)
        if np.ndim(result) == 1:
            series = pd.Series(result, copy=False)
            numbers = None if is_factor else as_numbers(series)
            if numbers is None:
                factor = C(series)
                return dataclasses.replace(factor, codes=_spread(factor.codes, present, -1))
            result = numbers[:, None]
        else:
            suffixes = tuple(f"[{label}]" for label in labels or range(result.shape[1]))  # type: ignore[assignment]
        values = _spread(np.asarray(result, np.float64).T, present, np.nan)
        invalid = np.isinf(values) if re.search(r"\bnan\b", self.source) else ~np.isfinite(values)
        _require_finite(self.name, values, invalid & present, frame)
        missing = np.isnan(values).any(0)
        return Numeric(values, suffixes, missing if missing.any() else None)


def interpret(
    name: str, values: pd.Series, frame: Frame, is_factor: bool | None
) -> Numeric | Categorical:
    """A column as it stands: numbers are numbers, and text is a factor unless it is mistyped."""
    numbers = None if is_factor else as_numbers(values)
    if numbers is not None:
        with np.errstate(all="ignore"):
            if numbers.dtype.kind != "f" or np.isfinite(numbers.sum()):
                return Numeric(numbers[None], ("",), None)
        _require_finite(name, numbers[None], np.isinf(numbers)[None], frame)
        return Numeric(numbers[None], ("",), np.isnan(numbers))
    is_declared = isinstance(values.dtype, pd.CategoricalDtype)
    if is_factor or (is_declared and is_factor is None):
        return C(values)
    factor, kind = C(values), pd.api.types.infer_dtype(values)
    if (
        values.dtype.kind in "Mmc"
        or kind in ("date", "datetime", "time")
        or looks_like_dates(factor)
    ):
        raise InputError(
            f"{name!r} holds dates, times or complex numbers. Leave it out, or turn them into real "
            "numbers or categories first."
        )
    if not factor.levels:
        return Numeric(np.full((1, len(values)), np.nan), ("",), np.ones(len(values), bool))
    row = mistyped_number(factor)
    if row is not None:
        raise NotNumbersError(name, str(values.iloc[row]), frame.place(row))
    if is_factor is False:
        row = int(np.argmax(factor.codes >= 0))
        raise InputError(
            f"{name!r} must be numbers, but is {values.iloc[row]!r} in {frame.place(row)}."
        )
    return factor


def quoted(name: str) -> str:
    """A column's name as a formula writes it."""
    return name if name.replace(".", "_").isidentifier() else f"`{name}`"


def _require_finite(name: str, values: np.ndarray, invalid: np.ndarray, frame: Frame) -> None:
    if invalid.any():
        rows = np.flatnonzero(invalid.any(0))
        value = values[:, rows[0]][invalid[:, rows[0]]][0]
        others = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        raise InputError(
            f"{name} is {value} in {frame.place(rows[0])}{others}. Correct or drop such rows, or "
            "mark them as missing."
        )


def _spread(values: np.ndarray, present: np.ndarray, fill: float) -> np.ndarray:
    if present.all():
        return np.ascontiguousarray(values)
    whole = np.full((*values.shape[:-1], len(present)), fill, values.dtype)
    whole[..., present] = values
    return whole

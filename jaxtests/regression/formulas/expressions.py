"""One factor of a formula, such as `age` or `np.log(income)`, and its values on a frame."""

import ast
import builtins
import copy
import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.transforms import TRANSFORMS

from jaxtests.regression.formulas.frames import Frame, as_numbers
from jaxtests.regression.formulas.levels import C, Categorical, bins, mistyped_number
from jaxtests.support.errors import InputError, unknown

#: Stands for a column in an expression's source, whatever characters its name has.
PLACEHOLDER = re.compile(r"\b_c(\d+)_\b")

_CONTRASTS = {name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")}
_LEARNING = ("bs", "cc", "cr", "cs", "center", "poly", "scale", "standardize")
_NUMPY = ("abs", "exp", "exp2", "log", "log2", "log10", "log1p", "sqrt")
# A name means one thing where it is called and another where it is not, so neither a column nor
# a variable named C or bins can hide the function.
_FUNCTIONS: dict[str, Any] = (
    {"C": C, "factor": C, "bins": bins, "I": lambda x: x, "offset": lambda x: x}
    | {name: TRANSFORMS[name] for name in _LEARNING}
    | {name: getattr(np, name) for name in _NUMPY}
    | _CONTRASTS
)
_VALUES = {"np": np, "contr": TRANSFORMS["contr"], "inf": np.inf, "nan": np.nan} | _CONTRASTS
# With none of these, a row that lacks any of an expression's columns is missing.
_HANDLES_MISSING = re.compile(
    r"\b(bins\(|keep_missing=True|fillna|isna|notna|isnull|notnull|isnan|nan_to_num)"
)

_SAFE_ATTRIBUTES = {
    "np": {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    | {"where", "clip", "round", "isin", "nan_to_num", "array", "inf", "nan", "pi", "e"},
    "contr": {"treatment", "sum", "helmert", "poly", "diff", "SAS"},
}
_SAFE_METHODS = {"fillna", "isna", "notna", "isnull", "notnull", "clip", "isin", "between", "abs"}
_SAFE_NODES = (
    *(ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.Load, ast.Call, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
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
        capture = _Capture(frame, scope)
        tree = capture.visit(ast.parse(local, mode="eval"))
        if not columns:
            raise InputError(f"{name} uses no column of the data; put its values in a column.")
        return Expression(name, ast.unparse(tree), tuple(columns), capture.used)

    @property
    def is_column(self) -> bool:
        return self.source == "_c0_"

    def unsafe_part(self) -> str | None:
        """The first part, if any, that is more than arithmetic and the formula functions."""
        tree = ast.parse(self.source, mode="eval")
        called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                known = node.id in (_FUNCTIONS if id(node) in called else _VALUES)
                safe = known or bool(PLACEHOLDER.fullmatch(node.id) and id(node) not in called)
            elif isinstance(node, ast.Attribute):
                safe = node.attr in _SAFE_ATTRIBUTES.get(
                    getattr(node.value, "id", ""), _SAFE_METHODS
                )
            else:
                safe = isinstance(node, _SAFE_NODES)
            if not safe:
                return PLACEHOLDER.sub("x", ast.unparse(node)) or type(node).__name__
        return None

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
        tree, names = ast.parse(self.source, mode="eval"), {**self.scope, **_VALUES}
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        as_given = set()
        for number, call in enumerate(calls):
            function = _FUNCTIONS.get(getattr(call.func, "id", ""))
            if function is C and call.args:
                as_given.add(getattr(call.args[0], "id", ""))
            if function is not None and getattr(call.func, "id", "") in _LEARNING:
                function = functools.partial(function, _state=self.state.setdefault(number, {}))
            if function is not None:
                call.func, names[f"_f{number}_"] = ast.Name(f"_f{number}_", ast.Load()), function
        for number, column in enumerate(inputs):
            numbers = None if f"_c{number}_" in as_given else as_numbers(column)
            if numbers is not None:
                # Integers would overflow without a word.
                column = pd.Series(numbers.astype(bool if numbers.dtype == bool else np.float64))
            column = column if present.all() else column[present]
            names[f"_c{number}_"] = column.reset_index(drop=True)
        try:
            with np.errstate(all="ignore"):
                return eval(compile(ast.fix_missing_locations(tree), "<formula>", "eval"), names)
        except Exception as error:
            for name, column in zip(self.columns, inputs, strict=True):
                if as_numbers(column) is None and not as_given:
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
    if values.dtype.kind in "Mmc" or pd.api.types.infer_dtype(values) in (
        "date",
        "datetime",
        "time",
    ):
        raise InputError(
            f"{name!r} holds dates, times or complex numbers. Turn them into real numbers or "
            "categories first, or leave the column out."
        )
    factor = C(values)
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


class _Capture(ast.NodeTransformer):
    """Takes the caller's variables as they are now, so that later changes do not reach the fit."""

    def __init__(self, frame: Frame, scope: Mapping[str, Any]) -> None:
        self._frame, self._scope = frame, scope
        self._own: set[str] = set()
        self.used: dict[str, Any] = {}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if getattr(function, "id", "") in _FUNCTIONS:
            node.func = ast.Constant(None)
            self.generic_visit(node)
            node.func = function
            return node
        return self.generic_visit(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self._own.update(argument.arg for argument in node.args.args)
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """Write `edges["age"]` as the list that it is."""
        self.generic_visit(node)
        try:
            return _literal(ast.literal_eval(node.value)[ast.literal_eval(node.slice)]) or node
        except (ValueError, TypeError, LookupError):
            return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = node.id
        if PLACEHOLDER.fullmatch(name) or name in _VALUES or name in self._own:
            return node
        if name not in self._scope and not hasattr(builtins, name):
            raise InputError(unknown("column", name, self._frame.names))
        value = self._scope[name] if name in self._scope else getattr(builtins, name)
        is_long = isinstance(value, np.ndarray | list) and len(value) == self._frame.count > 100
        if is_long or isinstance(value, pd.Series | pd.DataFrame):
            raise InputError(f"{name!r} is not a column of the data; put its values in one.")
        if literal := _literal(value):
            return literal
        self.used[name] = copy.copy(value) if isinstance(value, dict | list) else value
        return node


def _literal(value: Any) -> ast.expr | None:
    def written(part: Any) -> str:
        part = part.tolist() if isinstance(part, np.ndarray | np.generic) else part
        if isinstance(part, list | tuple | range):
            return f"[{', '.join(map(written, part))}]"
        if isinstance(part, dict):
            return f"{{{', '.join(f'{written(k)}: {written(v)}' for k, v in part.items())}}}"
        if type(part) not in (str, int, float, bool, type(None)):
            raise TypeError
        return repr(part).replace("inf", "1e999") if isinstance(part, float) else repr(part)

    try:
        return ast.parse(written(value), mode="eval").body
    except TypeError:
        return None

"""Writing into an expression what must not change after the fit."""

import ast
import builtins
import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxtests.regression.formulas.frames import Frame
from jaxtests.regression.formulas.language import FUNCTIONS, PLACEHOLDER, VALUES, run, unsafe_part
from jaxtests.regression.formulas.levels import Categorical
from jaxtests.support.errors import InputError, unknown


class Variables(ast.NodeTransformer):
    """Takes the caller's variables as they are now, so that later changes do not reach the fit."""

    def __init__(self, frame: Frame, scope: Mapping[str, Any]) -> None:
        self._frame, self._scope = frame, scope
        self._own: set[str] = set()
        self.used: dict[str, Any] = {}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if getattr(function, "id", "") in FUNCTIONS:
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
        if PLACEHOLDER.fullmatch(name) or name in VALUES or name in self._own:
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


class Statistics(ast.NodeTransformer):
    """Replaces a summary of a column, such as `x.mean()`, by its value in the fit's data."""

    def __init__(self, columns: Sequence[pd.Series], scope: Mapping[str, Any]) -> None:
        self._columns, self._scope = columns, scope

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        source = ast.unparse(node)
        if unsafe_part(node) is None or not (used := PLACEHOLDER.findall(source)):
            return node
        present = np.logical_and.reduce([self._columns[int(at)].notna().to_numpy() for at in used])
        try:
            value = run(source, [column[present] for column in self._columns], self._scope, {})
        except Exception:
            # The whole expression fails too, and that is reported with its name.
            return node
        value = value.to_numpy() if isinstance(value, pd.Series) else value
        is_summary = isinstance(value, np.generic | int | float | str) or (
            isinstance(value, np.ndarray | list) and len(value) < present.sum()
        )
        return (_literal(value) or node) if is_summary else node


def is_rowwise(source: str, columns: Sequence[pd.Series], scope: Mapping[str, Any]) -> bool:
    """Whether a row's value stays the same among other rows, as a rank's does not."""
    rows = np.flatnonzero(np.logical_and.reduce([column.notna().to_numpy() for column in columns]))
    state: dict[int, Any] = {}

    def on(chosen: np.ndarray) -> pd.DataFrame:
        value = run(source, [column.iloc[chosen] for column in columns], scope, state)
        if isinstance(value, Categorical):
            value = np.array([*value.levels, None], object)[value.codes]
        return pd.DataFrame(getattr(value, "__wrapped__", value)).reset_index(drop=True)

    try:
        whole = on(rows)
        for part in (slice(1, 200, 3), slice(-2, None)):
            expected = whole[part].reset_index(drop=True)
            pd.testing.assert_frame_equal(
                on(rows[part]),
                expected,
                check_dtype=False,
                check_categorical=False,
                rtol=1e-9,
                atol=0,
            )
    except Exception:
        return False
    return True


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

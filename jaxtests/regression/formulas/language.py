"""The Python inside a formula: the names that it knows, what is safe to load, and running it."""

import ast
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from jaxtests.regression.formulas.frames import as_numbers
from jaxtests.regression.formulas.levels import C, bins

#: Stands for a column in an expression's source, whatever characters its name has.
PLACEHOLDER = re.compile(r"\b_c(\d+)_\b")

_CONTRASTS = {name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")}
_LEARNING = ("bs", "cc", "cr", "cs", "center", "poly", "scale", "standardize")
_NUMPY = ("abs", "exp", "exp2", "log", "log2", "log10", "log1p", "sqrt")
# A name means one thing where it is called and another where it is not, so neither a column nor
# a variable named C or bins can hide the function.
FUNCTIONS: dict[str, Any] = (
    {"C": C, "factor": C, "bins": bins, "I": lambda x: x, "offset": lambda x: x}
    | {name: TRANSFORMS[name] for name in _LEARNING}
    | {name: getattr(np, name) for name in _NUMPY}
    | _CONTRASTS
)
VALUES = {"np": np, "contr": TRANSFORMS["contr"], "inf": np.inf, "nan": np.nan} | _CONTRASTS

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


def unsafe_part(tree: ast.AST) -> str | None:
    """The first part, if any, that is more than arithmetic and the formula functions."""
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            known = node.id in (FUNCTIONS if id(node) in called else VALUES)
            safe = known or bool(PLACEHOLDER.fullmatch(node.id) and id(node) not in called)
        elif isinstance(node, ast.Attribute):
            safe = node.attr in _SAFE_ATTRIBUTES.get(getattr(node.value, "id", ""), _SAFE_METHODS)
        else:
            safe = isinstance(node, _SAFE_NODES)
        if not safe:
            return PLACEHOLDER.sub("x", ast.unparse(node)) or type(node).__name__
    return None


def run(
    source: str, columns: Sequence[pd.Series], scope: Mapping[str, Any], state: dict[int, Any]
) -> Any:
    """The value of `source`. Transforms such as `center` learn into `state` the first time."""
    tree = ast.parse(source, mode="eval")
    names = {**scope, **VALUES, "_counted_": _counted}

    nodes = list(ast.walk(tree))
    for number, call in enumerate(node for node in nodes if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", "")
        if name in FUNCTIONS:
            learned = {"_state": state.setdefault(number, {})} if name in _LEARNING else {}
            names[f"_f{number}_"] = functools.partial(FUNCTIONS[name], **learned)
            call.func = ast.Name(f"_f{number}_", ast.Load())
        if FUNCTIONS.get(name) is C and call.args:
            _view(call.args[0], "given")
        elif name == "bins" and call.args:
            _view(call.args[0], "narrow")
    for node in nodes:
        if isinstance(node, ast.Compare):
            for operand in (node.left, *node.comparators):
                _view(operand, "narrow")
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            node.left = ast.Call(ast.Name("_counted_", ast.Load()), [node.left], [])
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            node.operand = ast.Call(ast.Name("_counted_", ast.Load()), [node.operand], [])
    for number, column in enumerate(columns):
        wide = given = column.reset_index(drop=True)
        if (numbers := as_numbers(given)) is not None:
            # Integers would overflow without a word.
            wide = pd.Series(numbers.astype(bool if numbers.dtype == bool else np.float64))
        is_float32 = str(given.dtype).lower().startswith("float32")
        names[f"_c{number}_"], names[f"_given{number}_"] = wide, given
        names[f"_narrow{number}_"] = wide.astype(np.float32) if is_float32 else wide
    with np.errstate(all="ignore"):
        return eval(compile(ast.fix_missing_locations(tree), "<formula>", "eval"), names)


def _view(node: ast.expr, kind: str) -> None:
    """Read a bare column as "given", so that its levels keep their type; or as "narrow", so
    that a float32 of 0.7 still equals a threshold of 0.7.
    """
    if isinstance(node, ast.Name) and (found := PLACEHOLDER.fullmatch(node.id)):
        node.id = f"_{kind}{found[1]}_"


def _counted(values: Any) -> Any:
    """Truth values add as 0 and 1, as in R and SAS; NumPy would take their logical or."""
    return values.astype(np.float64) if getattr(values, "dtype", None) == np.dtype(bool) else values

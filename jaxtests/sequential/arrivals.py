"""Observations as users pass them to a monitor, checked and packed one to a row."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxtests.base import data
from jaxtests.base.model import Builtin
from jaxtests.base.rule import Rule
from jaxtests.inference.analysis import covariate_columns
from jaxtests.sequential.experiments import AbTest
from jaxtests.sequential.steppers import ARM_AND_VALUE, NUMBER, Observation
from jaxtests.support.errors import InputError, listing, unknown

_SCALARS = (float, int, np.floating, np.integer, np.bool_)


def plain_row(rule: Rule) -> Observation:
    return ARM_AND_VALUE if isinstance(rule, AbTest) else NUMBER, None


def in_order(rule: Rule, x: Any, known: list[str] | None) -> tuple[Any, list[str] | None]:
    """`x` as arrays, and the names of a linear predictor's columns, in their first order."""
    x, names = covariate_columns(getattr(rule, "model", None), x)  # type: ignore[arg-type]
    if known is None or names is None:
        return x, known or names
    if sorted(names) != sorted(known):
        raise InputError(f"x has the columns {listing(names)}, but had {listing(known)} before.")
    return x[..., [names.index(name) for name in known]], known


def as_table(rule: Rule, y: Any, x: Any, row: Observation | None) -> tuple[np.ndarray, Observation]:
    """The table, and the shape of one observation, which must be `row` if that is known."""
    if isinstance(rule, AbTest):
        return _with_arms(rule, y, x), plain_row(rule)
    is_single = len(y) == 1 if isinstance(y, list) else getattr(y, "shape", None) == (1,)
    only = next(iter(y)) if is_single else y
    if x is None and row is not None and row[0] is NUMBER and _is_plain(rule, only):
        return np.array([[only]], float), row
    y = data.as_columns(y, "y")
    if y is None:
        raise InputError("update needs an observation; got None.")
    if any(column.ndim == 0 for column in jax.tree.leaves(y)):
        y, x = jax.tree.map(lambda a: np.asarray(a)[None], (y, x))
    if not any(column.size for column in jax.tree.leaves(y)):
        return np.zeros((0, 1)), row or (NUMBER, None)
    (count,) = data.common_shape(data.named(y, "y") + data.named(x, "x"), 1)
    data.require_valid(y, x, rule.support)
    given = data.one_row((y, x))
    is_number = x is None and jax.tree.map(np.shape, given[0]) == ()
    if row is not None and jax.tree.map(np.shape, given) != jax.tree.map(np.shape, row):
        raise InputError(
            f"one observation has the shape {jax.tree.map(np.shape, given)} here, but "
            f"{jax.tree.map(np.shape, row)} before. The first axis is always observations."
        )
    if row is None:
        _require_row(rule, given)
    columns = [np.asarray(a).reshape(count, -1) for a in jax.tree.leaves((y, x))]
    table = columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
    return table, row or (
        (NUMBER, None) if is_number and (rule.recipe or y.dtype == float) else given
    )


def require_totals(rule: Rule, row: Observation | None) -> None:
    """Totals stand for single numbers, without covariates."""
    shapes = jax.tree.map(np.shape, (row or plain_row(rule), plain_row(rule)))
    if shapes[0] != shapes[1] or getattr(getattr(rule, "model", None), "linear", None):
        raise InputError(f"{rule.title} needs whole observations, not totals; pass them to update.")


def _require_row(rule: Rule, row: Observation) -> None:
    """A built-in rule or model would broadcast or ignore what does not fit it."""
    (y, x), model = row, getattr(rule, "model", None)
    if not (rule.recipe or isinstance(model, Builtin)):
        return
    if jax.tree.map(np.shape, y) != ():
        raise InputError(f"{rule.title} takes one number an observation; pass one flat column.")
    linear = getattr(model, "linear", None)
    if linear is None and x is not None:
        raise InputError(f"{rule.title} takes no covariates; pass the observations as one list.")
    if linear is not None and np.shape(x) != (wanted := np.shape(rule.h0[linear])):  # type: ignore[attr-defined]
        raise InputError(
            f"{rule.title} needs update(y, x), with a row of x for each observation and "
            f"{math.prod(wanted)} columns, one for each coefficient."
        )


def _is_plain(rule: Rule, value: Any) -> bool:
    """Whether this is one valid number for a built-in rule; the general check takes far longer."""
    if not (isinstance(value, _SCALARS) and math.isfinite(value) and rule.recipe):
        return False
    support = rule.support
    return support is None or bool(support.contains(np.float64(value)))


def _with_arms(rule: AbTest, y: Any, x: Any) -> np.ndarray:
    names = y.columns if hasattr(y, "columns") else y if isinstance(y, Mapping) else ()
    if x is not None or "arm" not in names or "value" not in names:
        raise InputError(
            "an A/B test takes {'arm': ..., 'value': ...} or a frame with those columns, in the "
            "order of arrival. For the totals of a period, use update_counts or update_summary."
        )
    arm, value = y["arm"], y["value"]
    if isinstance(arm, str) and arm in rule.arms and _is_plain(rule, value):
        return np.array([[rule.arms.index(arm), value]], float)
    values = np.atleast_1d(data.as_columns(value, "value"))
    arms = np.asarray(arm).astype(str)
    if values.ndim > 1 or arms.shape not in ((), values.shape):
        raise InputError("arm and value must be flat, and equally long.")
    if not arms.shape and len(values) > 1:
        raise InputError("give each value's arm, in the order of arrival; or a period's totals.")
    data.require_valid(values, None, rule.support)
    found, codes = np.unique(arms, return_inverse=True)
    for name in found:
        if name not in rule.arms:
            raise InputError(f"{unknown('arm', str(name), rule.arms)} Name the arms in ab_test.")
    indices = np.array([rule.arms.index(name) for name in found], float)
    return np.column_stack([indices[codes].ravel(), values])

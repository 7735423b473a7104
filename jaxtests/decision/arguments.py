"""Arrays, priors and other figures that a user gives for each state."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

from jaxtests.support.errors import InputError, listing, unknown
from jaxtests.support.probabilities import ROUGH_SUM, checked_totals


def host_array(given: Any, name: str) -> np.ndarray:
    """`given` as a NumPy array of its own dtype, without a copy where possible."""
    if isinstance(given, jax.core.Tracer):
        raise InputError(
            f"{name} is being traced. Decision rules and classifiers cannot run inside jax.jit, "
            "vmap or grad; call them outside."
        )
    if hasattr(given, "toarray"):
        raise InputError(f"{name} is sparse; pass {name}.toarray().")
    if isinstance(given, np.ma.MaskedArray) and np.ma.getmaskarray(given).any():
        raise InputError(f"{name} has masked entries. Leave those rows out, or fill them in.")
    try:
        return np.asarray(given)
    except ValueError:
        raise InputError(f"the rows of {name} must all have the same length.") from None


def numeric_array(given: Any, name: str) -> np.ndarray:
    """Like `host_array`, for real numbers. A missing one becomes NaN."""
    if getattr(getattr(given, "dtype", None), "name", "") == "category":
        raise InputError(
            f"{name} is categorical, and must hold real numbers. Convert it first: to dummies, or "
            "with .cat.codes if its levels are in order."
        )
    array = host_array(given, name)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "OV":
        import pandas as pd

        array = np.where(pd.isna(array), np.nan, array.astype(object))
        if not any(isinstance(value, str | bytes) for value in array.flat):
            try:
                return array.astype(np.float64)
            except (TypeError, ValueError):
                pass
    texts = (value for value in array.flat if isinstance(value, str))
    found = next((f"text such as {str(text)!r}" for text in texts), f"{array.dtype} values")
    raise InputError(f"{name} must hold real numbers, but has {found}. Convert them first.")


def is_labelled(given: Any) -> bool:
    """Whether `given` is a dict, or a pandas series or frame."""
    return hasattr(given, "keys")


def named_columns(given: Any) -> tuple[Hashable, ...] | None:
    """The column names of a dict, or of a pandas, polars or Arrow table."""
    for attribute in ("column_names", "columns"):
        if hasattr(type(given), attribute):
            names = tuple(getattr(given, attribute))
            if len(set(names)) < len(names):
                repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
                raise InputError(f"more than one column is named {listing(repeated)}; rename them.")
            return names
    return tuple(given) if is_labelled(given) and not hasattr(given, "ndim") else None


def in_order(given: Any, keys: Sequence[Hashable], name: str) -> Any:
    """A dict's or a series' values in the order of `keys`; anything else as it is."""
    if not is_labelled(given):
        return given
    found, wanted = dict(given.items()), set(keys)
    for key in found:
        if key not in wanted:
            raise InputError(f"{name} has an {unknown('label', key, map(repr, keys))}")
    if missing := [key for key in keys if key not in found]:
        raise InputError(f"{name} has no entry for {listing(map(repr, missing))}.")
    return [found[key] for key in keys]


def per_state(given: Any, states: Sequence[Hashable], name: str) -> np.ndarray:
    """One finite number for each state, given in their order or by their labels."""
    values = numeric_array(in_order(given, states, name), name).astype(np.float64)
    if values.shape != (len(states),):
        raise InputError(
            f"{name} must have one number for each of {listing(map(repr, states))}; "
            f"got the shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise InputError(f"{name} must be finite; got {listing(values)}.")
    return values


def read_prior(given: Any, states: Sequence[Hashable], name: str = "prior") -> np.ndarray:
    if isinstance(given, str):
        if given != "equal":
            raise InputError(f'{name} must be probabilities or "equal"; got {given!r}.')
        return np.full(len(states), 1 / len(states))
    return probabilities(per_state(given, states, name), name)


def probabilities(values: np.ndarray, name: str) -> np.ndarray:
    """One vector of probabilities or rows of them, checked, and then made to sum to 1 exactly."""
    return values / checked_totals(values, name, ROUGH_SUM)

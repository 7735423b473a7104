"""Parameter values as users give them: whole points, and nulls by name, index or label."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.parameters import SIMPLEX_TOLERANCE, Parameter
from jaxtests.base.runtime import Array, is_concrete, namespace
from jaxtests.base.space import Layout
from jaxtests.support.errors import InputError, listing, unknown

NullSpec = Mapping[str, Any]


class Null(NamedTuple):
    """The entries of the flat parameter vector that a null fixes, and their values."""

    fixed: Array
    values: Array
    #: `fixed`, less one entry of each simplex that is fixed whole: these count the df.
    independent: Array

    @staticmethod
    def nothing(size: int) -> "Null":
        return Null(np.zeros(size, bool), np.zeros(size), np.zeros(size, bool))


def parse_null(null: NullSpec, parameters: Mapping[str, Parameter], layout: Layout) -> Null:
    if not isinstance(null, Mapping) or not null:
        raise InputError(
            "null must be a dict that fixes at least one parameter, such as {'shape': 1.0} or "
            "{'beta': {2: 0.0}}."
        )
    positions, values = [], []
    for name, given in null.items():
        if name not in parameters:
            raise InputError(f"null names an {unknown('parameter', name, parameters)}")
        for entries, value in _assignments(name, parameters[name], given):
            positions.append(layout.spans[name].start + entries.ravel())
            values.append(value.ravel())
    index = np.concatenate(positions)
    counts = np.bincount(index, minlength=layout.size)
    if counts.max() > 1:
        raise InputError("null fixes one entry twice; give each entry once.")
    order = np.zeros(layout.size, int)
    order[index] = np.arange(len(index))
    fixed = counts == 1
    independent = fixed.copy()
    flat = namespace(values).concatenate(values)[order] * fixed
    for members in layout.simplices:
        if fixed[members].all():
            independent[np.flatnonzero(members)[-1]] = False
        if is_concrete(flat):
            _check_simplex(flat[members].sum(), whole=bool(fixed[members].all()))
    return Null(fixed, flat, independent)


def as_value(name: str, given: Any, shape: tuple[int, ...], role: str) -> Array:
    """`given` as a float array of `shape`. A single number stands for every entry."""
    xp = namespace(given)
    try:
        if isinstance(given, str) or given is None:
            raise TypeError
        value = xp.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{role} must give {name!r} numbers; got {given!r}.") from None
    if value.shape not in ((), shape):
        wanted = f"one number or shape {shape}" if shape else "one number"
        raise InputError(f"{role} gives {name!r} shape {value.shape}; it takes {wanted}.")
    return xp.broadcast_to(value, shape)


def entry_index(name: str, parameter: Parameter, key: Any, role: str) -> Any:
    """The position that an index, a tuple of indices or a label picks out of an array parameter."""
    shape, labels = parameter.start.shape, parameter.labels or ()
    if isinstance(key, str):
        if key not in labels:
            hint = "" if labels else " It has no labels; give an index such as 0."
            raise InputError(f"{role} for {name!r} has an {unknown('label', key, labels)}{hint}")
        return labels.index(key)
    try:
        index = tuple(map(operator.index, key if isinstance(key, tuple) else (key,)))
        np.empty(shape)[index]
    except (IndexError, TypeError):
        raise InputError(
            f"{role} asks for entry {key!r} of {name!r}, of shape {shape}. Indices start at 0."
        ) from None
    return index


def _assignments(name: str, parameter: Parameter, given: Any) -> Iterator[tuple[np.ndarray, Array]]:
    entries = np.arange(parameter.start.size).reshape(parameter.start.shape)
    if not isinstance(given, Mapping):
        picks = [((), given)]
    elif given:
        picks = [(entry_index(name, parameter, key, "null"), value) for key, value in given.items()]
    else:
        raise InputError(f"null fixes no entry of {name!r}; give at least one, as in {{0: 0.0}}.")
    for index, raw in picks:
        value = as_value(name, raw, np.shape(entries[index]), "null")
        if is_concrete((value, parameter)):
            _check_interior(name, parameter, value, parameter.low[index], parameter.high[index])
        yield np.asarray(entries[index]), value


def _check_interior(name: str, parameter: Parameter, value: Array, low: Array, high: Array) -> None:
    if np.all((value > low) & (value < high)):
        return
    if np.all((value >= low) & (value <= high) & np.isfinite(value)):
        raise InputError(
            f"the null {name} = {value} lies on the edge of the parameter's range, where the tests "
            "are not chi-square and such a p-value would be wrong. Test a value inside the range, "
            "or declare a wider range if the model is defined beyond this one."
        )
    raise InputError(f"null gives {name} = {value}, but it must be {parameter.requirement()}.")


def _check_simplex(total: float, *, whole: bool) -> None:
    if whole and abs(total - 1) > SIMPLEX_TOLERANCE:
        raise InputError(f"the probabilities in null sum to {total:.10g}; they must sum to 1.")
    if not whole and total > 1 - SIMPLEX_TOLERANCE:
        raise InputError(
            f"the probabilities in null sum to {total:.10g}, which puts the others on the edge of "
            "their range or beyond it. They must sum to less than 1."
        )


def parse_point(
    values: Mapping[str, Any], parameters: Mapping[str, Parameter], layout: Layout, role: str
) -> Array:
    """A value for every parameter, as the flat vector. `role` is the argument's name."""
    if not isinstance(values, Mapping):
        raise InputError(f"{role} must be a dict from parameter names to values; got {values!r}.")
    for name in values:
        if name not in parameters:
            raise InputError(f"{role} names an {unknown('parameter', name, parameters)}")
    if missing := [name for name in parameters if name not in values]:
        raise InputError(f"{role} must give every parameter; it lacks {listing(missing)}.")
    point = {}
    for name, parameter in parameters.items():
        point[name] = value = as_value(name, values[name], parameter.start.shape, role)
        if is_concrete((value, parameter)) and not parameter.admits(value):
            raise InputError(
                f"{role} gives {name} = {value}, but it must be {parameter.requirement()}."
            )
    return layout.flatten(point)

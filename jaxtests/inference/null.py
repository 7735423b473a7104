"""Parameter values as users give them: whole points, and nulls by name, index or label."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.parameters import SIMPLEX_TOLERANCE, Parameter
from jaxtests.base.runtime import Array, is_concrete, namespace
from jaxtests.base.space import Layout, Space
from jaxtests.inference.restrictions import Restriction, parse_restriction
from jaxtests.support.errors import InputError, listing, unknown

NullSpec = Mapping[str, Any] | Callable[..., Any]


class Null(NamedTuple):
    """The entries of the flat parameter vector that a null fixes, and their values."""

    fixed: Array
    values: Array
    #: `fixed`, less one entry of each simplex that is fixed whole: these count the df.
    independent: Array
    #: If any value is on an edge: 1 for a lower edge, -1 for an upper, and 0 for other entries.
    inward: Array | None = None
    #: The entries that have no effect under this null, if there are any.
    idle: Array | None = None
    #: For a null given as a function, which fixes no entry.
    restriction: Restriction | None = None

    @property
    def df(self) -> int:
        """The df, unless entries turn out to be aliased."""
        return (
            int(self.independent.sum()) if self.restriction is None else len(self.restriction.rows)
        )

    @staticmethod
    def nothing(size: int) -> "Null":
        return Null(np.zeros(size, bool), np.zeros(size), np.zeros(size, bool))


def parse_null(null: NullSpec, parameters: Mapping[str, Parameter], layout: Layout) -> Null:
    if callable(null):
        restriction = parse_restriction(null, Space.of(parameters))
        return Null.nothing(layout.size)._replace(restriction=restriction)
    if not isinstance(null, Mapping) or not null:
        raise InputError(
            "null must be a dict that fixes at least one parameter, such as {'shape': 1.0} or "
            "{'beta': {2: 0.0}}; or a function of the parameters that is 0 under the null."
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
    space = Space.of(parameters)
    if not is_concrete((flat, space)):
        return Null(fixed, flat, independent)
    inward = fixed * (1 * (flat == space.low) - (flat == space.high))
    return Null(fixed, flat, independent, inward if inward.any() else None)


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
        if parameter.kind != "positive":
            return
        raise InputError(
            f"the null {name} = 0 lies on the edge of a positive parameter's range. If the model "
            "is defined there, declare it with jt.nonnegative."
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

"""Parameter values as these functions take them: whole points, and grids along one parameter."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.model import Model
from jaxtests.base.parameters import Parameter
from jaxtests.base.runtime import is_tracing
from jaxtests.base.space import Space
from jaxtests.inference.null import as_value, entry_index, parse_point
from jaxtests.optimal.rules import numbers
from jaxtests.support.errors import InputError, unknown

Point = Mapping[str, Any]

MOST_GRID_POINTS = 1000


def require_model(model: Any) -> None:
    if is_tracing():
        raise InputError("optimal tests cannot be made inside jax.jit, vmap or grad; call outside.")
    if not isinstance(model, Model):
        raise InputError(
            f"model must be a jt.Model or a call such as jt.models.poisson(); got {model!r:.60}."
        )


def whole_point(
    parameters: Mapping[str, Parameter], given: Any, role: str, known: Point | None = None
) -> dict[str, Any]:
    """Every parameter's checked value: from `given`, which may set single entries, else `known`."""
    if not isinstance(known, Mapping | None):
        raise InputError(f"known must be a dict of the other parameters; got {known!r:.60}.")
    point = {**(known or {}), **given} if isinstance(given, Mapping) else given
    for name in known or {}:
        if name not in parameters:
            raise InputError(f"known names an {unknown('parameter', name, parameters)}")
        if isinstance(point, dict) and isinstance(entries := point[name], Mapping):
            assert known is not None
            array = as_value(name, known[name], parameters[name].start.shape, "known").copy()
            for key, value in entries.items():
                at = entry_index(name, parameters[name], key, role)
                array[at] = as_value(name, value, np.shape(array[at]), role)
            point[name] = array
    layout = Space.of(parameters).layout
    return layout.unflatten(parse_point(point, parameters, layout, role))


def sole_entry(model: Model, given: Any, role: str, example: str) -> tuple[str, Any]:
    """The one parameter that `given` names, and its value."""
    require_model(model)
    if not isinstance(given, Mapping) or len(given) != 1:
        raise InputError(
            f"{role} must be a dict that names one parameter, such as "
            f"{{{next(iter(model.names), 'rate')!r}: {example}}}; got {given!r:.60}."
        )
    ((name, value),) = given.items()
    if name not in model.names:
        raise InputError(f"{role} names an {unknown('parameter', name, model.names)}")
    return name, value


class Grid(NamedTuple):
    """Values of one parameter, or of one entry of it, in increasing order."""

    name: str
    entry: Any
    values: np.ndarray

    @staticmethod
    def of(model: Model, grid: Any, role: str = "grid") -> "Grid":
        name, values = sole_entry(model, grid, role, "[0.5, 1.0, 2.0]" if role == "grid" else "1.0")
        entry = None
        if isinstance(values, Mapping) and len(values) == 1:
            ((entry, values),) = values.items()
        values = np.atleast_1d(numbers(values, whole=False, name=role))
        if values.ndim != 1 or not 0 < len(values) <= MOST_GRID_POINTS or np.isinf(values).any():
            raise InputError(
                f"{role} must give {name!r} from 1 to {MOST_GRID_POINTS:,} numbers, all finite."
            )
        return Grid(name, entry, np.unique(values))

    @property
    def label(self) -> str:
        return self.name if self.entry is None else f"{self.name}[{self.entry}]"

    def around(self, model: Model, null: Point) -> tuple["Grid", int]:
        """The grid with the null's value added, and that value's place in it."""
        centre = Grid.of(model, null, "null")
        if centre.label != self.label or len(centre.values) > 1:
            raise InputError(f"null must give one value of {self.label}, which the grid varies.")
        # A grid from linspace can miss the null by rounding.
        is_null = np.abs(self.values - centre.values) <= 1e-14 * np.abs(self.values).max()
        if is_null.all():
            raise InputError(f"the grid holds only the null; add other values of {self.label}.")
        values = np.union1d(self.values[~is_null], centre.values)
        return self._replace(values=values), int(np.searchsorted(values, centre.values[0]))

    def points(self, parameters: Mapping[str, Parameter], known: Point | None) -> list[Point]:
        needed = [name for name in parameters if name != self.name or self.entry is not None]
        if missing := [name for name in needed if name not in (known or {})]:
            raise InputError(
                f"give the true value of {missing[0]!r}, as known={{{missing[0]!r}: ...}}."
            )
        changes = [value if self.entry is None else {self.entry: value} for value in self.values]
        return [whole_point(parameters, {self.name: change}, "grid", known) for change in changes]

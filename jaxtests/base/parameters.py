"""Parameter declarations: a start and a range."""

from collections.abc import Sequence
from typing import Literal

import equinox as eqx
import numpy as np
from jax.typing import ArrayLike

from jaxtests.base.runtime import Array, is_concrete, namespace
from jaxtests.support.errors import ModelError

Kind = Literal["real", "positive", "bounded", "simplex"]
Start = ArrayLike | Sequence[float] | Sequence[Sequence[float]]
Labels = Sequence[str] | None

#: Probabilities typed to a few digits fewer than a double holds still sum to 1.
SIMPLEX_TOLERANCE = 1e-8


class Parameter(eqx.Module):
    """A scalar or array parameter. Declare one with `real`, `positive` and their siblings."""

    start: Array
    low: Array
    high: Array
    kind: Kind = eqx.field(static=True)
    labels: tuple[str, ...] | None = eqx.field(static=True)

    def contains(self, value: Array) -> Array:
        """Whether each entry of `value` is in the range, its allowed edges included."""
        above = value > self.low if self.kind == "positive" else value >= self.low
        return above & (value <= self.high) & (abs(value) < np.inf)

    def admits(self, value: Array) -> bool:
        """Whether a concrete `value` is possible as a whole."""
        if self.kind == "simplex" and np.any(abs(value.sum(-1) - 1) > SIMPLEX_TOLERANCE):
            return False
        return bool(np.all(self.contains(value)))

    def requirement(self) -> str:
        if self.kind == "bounded":
            return f"between {np.min(self.low):g} and {np.max(self.high):g}"
        return {
            "real": "a finite number",
            "positive": "a positive number",
            "simplex": "probabilities that sum to 1",
        }[self.kind]


def real(start: Start = 0.0, *, labels: Labels = None) -> Parameter:
    """Any real number. `labels` name the entries of a vector."""
    return _declare("real", start, -np.inf, np.inf, labels)


def positive(start: Start = 1.0, *, labels: Labels = None) -> Parameter:
    """A number above 0, such as a scale. The solver moves it by factors."""
    return _declare("positive", start, 0.0, np.inf, labels)


def nonnegative(start: Start = 1.0, *, labels: Labels = None) -> Parameter:
    """A number that is 0 or more, such as a signal strength. The estimate may be 0."""
    return _declare("bounded", start, 0.0, np.inf, labels)


def interval(start: Start, low: Start, high: Start, *, labels: Labels = None) -> Parameter:
    """A number from `low` to `high`, such as a probability. The estimate may be either end."""
    return _declare("bounded", start, low, high, labels)


def simplex(start: Start, *, labels: Labels = None) -> Parameter:
    """Probabilities that sum to 1 along the last axis. An estimate may hold zeros."""
    return _declare("simplex", start, 0.0, 1.0, labels)


def _declare(kind: Kind, start: Start, low: Start, high: Start, labels: Labels) -> Parameter:
    xp = namespace(start, low, high)
    try:
        first = xp.asarray(start, dtype=np.float64)
        ends = [xp.broadcast_to(xp.asarray(end, np.float64), first.shape) for end in (low, high)]
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"a parameter's start must be a number or an array, and its bounds must fit its shape; "
            f"got {start!r}."
        ) from error
    if first.size == 0 or (kind == "simplex" and (first.ndim == 0 or first.shape[-1] < 2)):
        raise ModelError(
            f"a {kind} parameter cannot have shape {first.shape}; give it more entries."
        )
    names = None if labels is None else tuple(map(str, labels))
    if names is not None and not first.shape == (len(names),) == (len(set(names)),):
        raise ModelError(
            f"labels must name each entry of a vector once; its shape is {first.shape}."
        )
    parameter = Parameter(first, ends[0], ends[1], kind, names)
    if is_concrete(parameter):
        if not np.all(ends[0] < ends[1]):
            raise ModelError(f"an interval needs low < high; got low={low} and high={high}.")
        if not parameter.admits(first):
            raise ModelError(f"the start must be {parameter.requirement()}; got {start}.")
    return parameter

"""The ends of confidence intervals, where a test's signed root reaches a cut-off.

Each end is a coroutine that asks for one value at a time, so that all can be refitted together.
"""

import math
import warnings
from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from jaxtests.base.runtime import Array
from jaxtests.base.tails import t_critical
from jaxtests.inference.references import parse_side
from jaxtests.inference.resampling import Bootstrap
from jaxtests.support.errors import (
    FitError,
    InputError,
    JaxtestsWarning,
    listing,
    probability,
    unknown,
)

Method = Literal["profile", "wald", "bootstrap"]

_MOST_STEPS, _MOST_FAILURES = 120, 16
_FARTHEST, _LONGEST_LOG_STEP = 1e13, 4.0


class End(NamedTuple):
    """One end to find."""

    estimate: float
    #: About a standard error.
    scale: float
    side: int
    #: Where the parameter's range ends on that side.
    edge: float
    #: Whether the parameter is positive, and moves by factors.
    logged: bool = False
    #: Where to look first if the estimate is infinite.
    anchor: float = 0.0


def cutoff(level: float, alternative: str, df_resid: float = np.inf) -> tuple[float, list[int]]:
    """The root at which an interval ends, and the sides that have an end: "less" has an upper."""
    level, side = probability("level", level, 0.95), parse_side(alternative)
    if side and level <= 0.5:
        raise InputError("a one-sided interval needs a level above 0.5.")
    return t_critical(2 * level - 1 if side else level, df_resid), [-side] if side else [-1, 1]


def interval_method(
    method: Any, calibration: Any, *, is_robust: bool
) -> tuple[Method, Bootstrap | None]:
    """The method to use, and its bootstrap if it has one. Only Wald's intervals are robust."""
    if method is None:
        method = "bootstrap" if calibration is not None else "wald" if is_robust else "profile"
    if method not in get_args(Method):
        raise InputError(unknown("method", method, get_args(Method)))
    if calibration is not None and (
        method != "bootstrap" or not isinstance(calibration, Bootstrap)
    ):
        raise InputError("calibration must be a jt.Bootstrap(...), with no other method.")
    return method, calibration or Bootstrap(1999) if method == "bootstrap" else None


def wald_limits(theta: Array, se: Array, level: float, alternative: str, df_resid: float) -> Array:
    cut, sides = cutoff(level, alternative, df_resid)
    return [theta + side * se * (cut if side in sides else np.inf) for side in (-1, 1)]


def find_ends(
    ends: Sequence[End],
    roots: Callable[[np.ndarray, np.ndarray], np.ndarray],
    cut: float,
    tolerance: float = 1e-8,
) -> np.ndarray:
    """`roots(which, values)` gives the root of the statistic for each; NaN where a refit fails."""
    searches = [_search(end, cut, tolerance) for end in ends]
    found, answers = np.full(len(ends), np.nan), dict.fromkeys(range(len(ends)))
    while answers:
        asked = {}
        for index, answer in answers.items():
            try:
                asked[index] = searches[index].send(answer)  # type: ignore[arg-type]
            except StopIteration as stop:
                found[index] = stop.value
        if not asked:
            break
        given = roots(np.array(list(asked)), np.array(list(asked.values())))
        answers = dict(zip(asked, given.tolist(), strict=True))
    return found


def _search(end: End, cut: float, tolerance: float) -> Generator[float, float, float]:
    origin, scale, side, edge, logged, anchor = end
    if origin == edge or math.isnan(origin):
        return edge
    inside = 0.0, 0.0
    if math.isinf(origin) or (logged and origin == 0):
        # Walk towards the infinite estimate until the interval is reached.
        for power in range(40):
            reach = -side * (2**power - 1)
            origin = (
                anchor * math.exp(max(min(reach, 600), -600)) if logged else anchor + reach * scale
            )
            if (root := (yield origin)) < cut:
                break
        else:
            return math.nan
        inside, scale = (0.0, root), origin if logged else scale
    unit = scale / origin if logged else scale

    def value(distance: float) -> float:
        move = side * distance * unit
        return origin * math.exp(min(move, 600)) if logged else origin + move

    farthest = min(60 / unit if logged else abs(edge - origin) / unit, _FARTHEST)
    outside, wall, failures, last = math.inf, math.inf, 0, inside
    distance = min(cut, farthest, _LONGEST_LOG_STEP / unit if logged else math.inf)
    for step in range(_MOST_STEPS):
        at_edge = distance >= farthest
        root = yield edge if at_edge and math.isfinite(edge) and not logged else value(distance)
        if math.isnan(root):
            wall, failures = distance, failures + 1
            if failures > _MOST_FAILURES:
                break
            distance = (inside[0] + distance) / 2
            continue
        rise = (root - last[1]) / (distance - last[0]) if distance != last[0] else 0.0
        guess = distance + (cut - root) / rise if 0 < rise < math.inf else math.inf
        if abs(root - cut) < tolerance:
            return value(guess if abs(guess - distance) < 1e-3 * distance else distance)
        if root < cut:
            # A profile that has levelled off far out never reaches the cut-off.
            is_far = distance * unit > 10 if logged else distance > 1e4 and distance > 2 * last[0]
            is_level = is_far and root > 0.01 and abs(root - last[1]) < 1e-3 * (cut - root)
            if at_edge or (is_level and outside == math.inf and (logged or math.isinf(edge))):
                return edge
            inside = distance, root
        else:
            outside = distance
        if outside - inside[0] <= tolerance * inside[0] or outside < 1e-14:
            return value(inside[0])
        last, limit = (distance, root), min(outside, wall)
        if limit == math.inf:
            most = distance + _LONGEST_LOG_STEP / unit if logged else math.inf
            distance = min(guess, 8 * distance, most, farthest)
        elif inside[0] < guess < limit and (step < 8 or step % 3):
            distance = guess
        else:
            distance = (inside[0] + limit) / 2 if inside[0] else limit / 8
    return math.nan


def report(names: Sequence[str], ends: Sequence[End], found: np.ndarray) -> None:
    """Raise for an end that was not found, and warn of one that does not exist."""
    if failed := {name: 0 for name, value in zip(names, found, strict=True) if np.isnan(value)}:
        raise FitError(
            f"the refits failed on the way to an end of the interval for {listing(failed)}. Check "
            "that logpdf is finite over the declared range, or use method='wald'."
        )
    never = {
        name: 0
        for name, end, value in zip(names, ends, found, strict=True)
        if value == end.edge != end.estimate and np.isfinite(end.estimate)
        if end.logged or np.isinf(value)
    }
    if never:
        warnings.warn(
            f"the interval for {listing(never)} never closes: however far it goes, the data fit "
            "almost as well, so that end is the limit of its range. Lower the level, fix another "
            "parameter, or collect data that bear on it.",
            JaxtestsWarning,
            stacklevel=4,
        )

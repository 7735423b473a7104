"""Numbers and arrays as users give them, checked."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtests.decision.arguments import is_labelled, numeric_array
from jaxtests.support.errors import InputError, listing, unknown

#: A log Bayes factor is a difference of terms as large as the count, so here 3 decimals are left.
MOST_COUNT = 1e12

_SIGNS = {"two-sided": 0, "greater": 1, "less": -1}


def floats(name: str, given: Any) -> np.ndarray:
    if isinstance(given, jax.core.Tracer):
        raise InputError(f"{name} is being traced; call this outside jax.jit, vmap and grad.")
    return numeric_array(given, name).astype(np.float64, copy=False)


def require(name: str, values: np.ndarray, good: Any, need: str) -> np.ndarray:
    """`values`, or an error that shows the first one which is not `good`."""
    if not good.all():
        at = np.unravel_index(np.argmin(good), good.shape)
        place = f" at position {', '.join(map(str, at))}" if at else ""
        raise InputError(f"{name} must be {need}; got {values[at]:g}{place}.")
    return values


def finite(name: str, given: Any) -> np.ndarray:
    values = floats(name, given)
    return require(name, values, np.isfinite(values), "finite, with none missing")


def positive(name: str, given: Any) -> np.ndarray:
    values = floats(name, given)
    return require(name, values, (values > 0) & (values < np.inf), "positive and finite")


def counts(name: str, given: Any, least: int = 0) -> np.ndarray:
    values = floats(name, given)
    good = (values >= least) & (values <= MOST_COUNT) & (values == np.floor(values))
    return require(name, values, good, f"a whole number from {least} to 1e12")


def chances(name: str, given: Any) -> np.ndarray:
    values = floats(name, given)
    if values.size and values.min() >= 0 and 1 < (top := values.max()) <= 100:
        raise InputError(
            f"{name} is a probability, not a percentage: for {top:g}% write {top / 100:g}."
        )
    return require(name, values, (values >= 0) & (values <= 1), "a probability, from 0 to 1")


def single(name: str, values: np.ndarray) -> float:
    if values.ndim:
        raise InputError(f"{name} must be one number; got the shape {values.shape}.")
    return float(values)


def inner_chance(name: str, given: Any) -> float:
    """One probability that is neither 0 nor 1."""
    value = chances(name, given)
    return single(name, require(name, value, (value > 0) & (value < 1), "above 0 and below 1"))


def together(**arrays: Any) -> tuple[np.ndarray, ...]:
    """The arrays, broadcast to one shape."""
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {np.shape(array)}" for name, array in arrays.items())
        raise InputError(f"these shapes do not fit together: {shapes}.") from None


def aligned(given: Any, other: Any) -> Any:
    """A series in the order of `other`'s index, if the two have the same labels."""
    own, wanted = (getattr(part, "index", None) for part in (given, other))
    if own is None or wanted is None or not all(hasattr(i, "is_unique") for i in (own, wanted)):
        return given
    if own.equals(wanted) or not (own.is_unique and wanted.is_unique and len(own) == len(wanted)):
        return given
    return given.reindex(wanted) if set(own) == set(wanted) else given


def successes_in(successes: Any, trials: Any, least: int = 0) -> tuple[np.ndarray, np.ndarray]:
    if is_labelled(successes) and is_labelled(trials) and np.ndim(successes) < 2:
        import pandas as pd

        successes, trials = pd.Series(successes), pd.Series(trials)
        if differing := set(successes.index) ^ set(trials.index):
            raise InputError(
                f"successes and trials differ in the labels {listing(sorted(map(repr, differing)))}"
                ". Give both the same ones, or pass plain arrays to match them by position."
            )
    trials = aligned(trials, successes)
    k, n = together(
        successes=counts("successes", successes), trials=counts("trials", trials, least)
    )
    return require("successes", k, k <= n, "at most trials"), n


def sign_of(alternative: str) -> int:
    """The sign of the effects that the alternative allows; 0 for both."""
    if not isinstance(alternative, str) or alternative not in _SIGNS:
        raise InputError(unknown("alternative", alternative, _SIGNS))
    return _SIGNS[alternative]


class Sample(NamedTuple):
    n: int
    mean: float
    sd: float


def samples(x: Any, y: Any, paired: bool) -> list[Sample]:
    """Two samples; or one, which for pairs is of the differences `x - y`."""
    y = aligned(y, x) if paired else y
    groups = {name: finite(name, v) for name, v in {"x": x, "y": y}.items() if v is not None}
    for name, values in groups.items():
        if values.ndim != 1 or len(values) < 2:
            raise InputError(
                f"{name} must be a flat array of 2 or more values; got the shape {values.shape}."
            )
    size = max((abs(values).max() for values in groups.values()), default=0.0)
    if x is None or (paired and len(groups.get("y", ())) != len(groups["x"])):
        raise InputError("give x; and for pairs a y of the same length.")
    arrays = [groups["x"] - groups["y"]] if paired else list(groups.values())
    found = [Sample(len(values), values.mean(), values.std(ddof=1)) for values in arrays]
    if not 1e-15 * size < max(sample.sd for sample in found) < np.inf:
        raise InputError(
            f"the {'differences' if paired else 'values'} do not vary, or their squares overflow, "
            "so there is no t statistic. Check the data and their units."
        )
    return found


def pooled(groups: list[Sample]) -> tuple[float, float, float, int]:
    """The mean or difference of means, the common sd, the effective sample size, and the df."""
    df = sum(group.n - 1 for group in groups)
    sd = (sum((group.n - 1) * group.sd**2 for group in groups) / df) ** 0.5
    gap = groups[0].mean - sum(group.mean for group in groups[1:])
    return gap, sd, 1 / sum(1 / group.n for group in groups), df


def welch(groups: list[Sample]) -> tuple[float, float]:
    """The standard error of a difference of means, and Satterthwaite's df."""
    parts, sizes = np.array([(group.sd**2 / group.n, group.n) for group in groups]).T
    return parts.sum() ** 0.5, 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum()

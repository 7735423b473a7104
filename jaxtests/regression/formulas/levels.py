"""Categorical values: `C()` and `bins()` in a formula, and columns of text."""

import dataclasses
import itertools
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxtests.support.errors import InputError, listing

Level = str | int | float | bool
#: The level that missing values take where they are kept.
MISSING = "missing"

# Digits with separators, and a sign, a currency, brackets or a percent sign around them.
_NUMBER = r"[^\w]{0,3}\d[\d.,' \u00a0\u202f]*(?:[eE][-+]?\d+)?[^\w+]{0,3}"
_NUMBER_LIKE = re.compile(_NUMBER)
_WITH_UNIT = re.compile(rf"(?:[^\W\d]{{1,3}} )?{_NUMBER}[^\W\d]*\.?")
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}\b|\d{4}-\d\d-\d\dT|\d{1,2}[- ]?[A-Za-z]{3}[- ]?\d{2,4}\b"
)
_FEWEST_MEASUREMENTS = 20


@dataclasses.dataclass(frozen=True)
class Categorical:
    """`levels[codes]`, where a code of -1 is missing, and how to turn them into columns."""

    codes: np.ndarray
    levels: Sequence[Level]
    contrasts: Any = None
    ref: Level | None = None
    woe: bool = False


def C(
    values: Any,
    contrasts: Any = None,
    *,
    ref: Level | None = None,
    levels: Sequence[Level] | None = None,
    woe: bool = False,
    keep_missing: bool = False,
) -> Categorical:
    """Treat `values` as a factor.

    Args:
        contrasts: formulaic's, such as `Sum` or `contr.treatment("B")`.
        ref: the reference level.
        levels: the levels in order; by default, sorted.
        woe: code it as one column, each level's weight of evidence.
        keep_missing: give missing values a level of their own instead of dropping their rows.
    """
    codes, found = pd.factorize(pd.Series(values, copy=False), sort=True)
    labels = [_plain(level) for level in found]
    if levels is not None:
        positions = positions_of(labels, levels)
        if np.any(positions < 0):
            raise InputError(f"levels= lacks {listing(np.array(labels, object)[positions < 0])}.")
        codes, labels = np.append(positions, -1)[codes], [_plain(level) for level in levels]
    if keep_missing:
        labels += [MISSING] * (MISSING not in labels)
        codes = np.where(codes < 0, labels.index(MISSING), codes)
    return Categorical(compact(codes, len(labels)), labels, contrasts, ref, woe)


def bins(
    values: Any,
    edges: Sequence[float],
    contrasts: Any = None,
    *,
    ref: Level | None = None,
    woe: bool = False,
) -> Categorical:
    """Cut `values` at `edges` into bins that hold their lower edge, and one for missing."""
    cuts = np.asarray(edges, np.float64)
    if cuts.ndim != 1 or np.isnan(cuts).any() or np.any(np.diff(cuts) <= 0):
        raise InputError(
            f"the edges must be a list in increasing order, as in [25, 40]; got {cuts.tolist()}."
        )
    dtype = np.float32 if getattr(values, "dtype", None) == np.float32 else np.float64
    cuts, values = cuts[np.isfinite(cuts)], np.asarray(values, dtype)
    ends = [np.format_float_positional(end, trim="-") for end in [-np.inf, *cuts, np.inf]]
    labels = [f"[{low}, {high})" for low, high in itertools.pairwise(ends)]
    labels[0] = f"({labels[0][1:]}"
    codes = np.where(
        np.isnan(values), len(labels), np.searchsorted(cuts.astype(dtype), values, "right")
    )
    return Categorical(compact(codes, len(labels) + 1), [*labels, MISSING], contrasts, ref, woe)


def compact(codes: np.ndarray, count: int) -> np.ndarray:
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)


def positions_of(levels: Sequence[Any], among: Sequence[Any]) -> np.ndarray:
    """Where each level is, or -1. A number matches however it is stored: 2, 2.0 or "2"."""
    known = {key_of(level): position for position, level in enumerate(among)}
    return np.array([known.get(key_of(level), -1) for level in levels], int)


def key_of(level: Any) -> str:
    if isinstance(level, bool | np.bool_) or not isinstance(level, numbers.Real):
        return str(level)
    return str(int(level)) if level % 1 == 0 else repr(float(level))  # type: ignore[call-overload]


def mistyped_number(factor: Categorical) -> int | None:
    """If a text column is mostly numbers, the first row with the value that best shows why."""
    levels = [str(level).strip() for level in factor.levels[:2000]]
    pattern = _WITH_UNIT if len(levels) >= _FEWEST_MEASUREMENTS else _NUMBER_LIKE
    resembles = np.array([len(level) < 64 and bool(pattern.fullmatch(level)) for level in levels])
    if not resembles.any():
        return None
    rows_like = np.append(resembles, False)[np.where(factor.codes < len(levels), factor.codes, -1)]
    if resembles.mean() < 0.5 and rows_like.sum() < 0.5 * np.count_nonzero(factor.codes >= 0):
        return None
    unreadable = pd.to_numeric(pd.Series(factor.levels, dtype=object), errors="coerce").isna()
    culprits = np.append(unreadable, False)[factor.codes]
    return int(np.argmax(culprits if culprits.any() else factor.codes >= 0))


def looks_like_dates(factor: Categorical) -> bool:
    """A few dates can be cohorts. Many are a time, which should not take a column each."""
    matches = [bool(_DATE.match(str(level))) for level in factor.levels[:2000]]
    return len(matches) >= _FEWEST_MEASUREMENTS and sum(matches) > len(matches) / 2


def _plain(level: Any) -> Level:
    level = level.item() if isinstance(level, np.number | np.bool_) else level
    return level if isinstance(level, str | int | float) else str(level)

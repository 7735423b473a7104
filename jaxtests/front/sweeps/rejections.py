"""Rejection rates, as the tables of a study show them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from scipy import special

from jaxtests.front.sweeps.results import Findings

# Three standard errors, to one side.
_TAIL = 0.00135
FLAG_NOTE = (
    "A size is marked high or low if it is off the nominal level by more than Monte Carlo error "
    "(three standard errors), and unclear if that depends on how its failures are counted."
)


class Flagged(str):
    """An entry of a table that the report highlights."""


def size_flag(low: float, high: float, alpha: float, reps: int) -> str:
    """Whether a size between `low` and `high` is off `alpha`. An exact one has no replicates."""
    flags = {_flag(rate, alpha, reps) for rate in (low, high)}
    return flags.pop() if len(flags) == 1 else "unclear"


def _flag(rate: float, alpha: float, reps: int) -> str:
    count = rate * reps
    if not reps:
        is_off = abs(rate / alpha - 1) > 1e-6
    elif rate > alpha:
        is_off = special.betainc(count, reps - count + 1, alpha) < _TAIL
    else:
        is_off = special.betaincc(count + 1, reps - count, alpha) < _TAIL
    return "ok" if not is_off else "high" if rate > alpha else "low"


def places(findings: Findings, rows: pd.DataFrame) -> dict[str, Any]:
    """The columns that say which cell each row is."""
    return {column: rows[column].tolist() for column in ["cell", *findings.outline.columns]}


def measures(rows: pd.DataFrame, otherwise: str = "power") -> dict[str, Any]:
    """Whether each row's rate is a size or a power, if that is known."""
    if "null_true" not in rows:
        return {}
    return {"measures": ["size" if is_size else otherwise for is_size in rows["null_true"]]}


def shown(rows: pd.DataFrame, value: str, se: str, high: str, failed: str, flag: str) -> list[str]:
    """Each rate with its standard error, its range where replicates failed, and any flag."""
    flags = rows[flag] if flag in rows else [None] * len(rows)
    entries = []
    for *figures, count, mark in zip(
        rows[value], rows[se], rows[high], rows[failed], flags, strict=True
    ):
        text = "{:.4f} ({:.4f})".format(*figures)
        text += f" to {figures[2]:.4f}, {count:,.0f} failed" if count else ""
        entries.append(marked(text, mark))
    return entries


def marked(text: str, flag: Any) -> str:
    return Flagged(f"{text} {flag}") if str(flag) in ("high", "low", "unclear") else text


def replay_hint(rows: pd.DataFrame) -> str:
    first = rows[rows["failed"] > 0].iloc[0]
    which = f"--cell {first['cell']} --index {first['first_failed']:.0f}"
    return f"`jaxtests replay` with {which} shows the first."


def side_by_side(by_test: Mapping[Any, pd.DataFrame], column: str) -> dict[str, Any]:
    return {
        f"{test} (se)": shown(rows, column, "se", f"{column}_high", "failed", "size_flag")
        for test, rows in by_test.items()
    }


def ring_flagged(ax: Any, rows: pd.DataFrame, along: str, value: str) -> None:
    if "size_flag" in rows and len(off := rows[rows["size_flag"].isin(["high", "low"])]):
        style = {"color": "0.1", "fillstyle": "none", "markersize": 9, "markeredgewidth": 0.8}
        ax.plot(off[along], off[value], "o", label="off the nominal level", **style)

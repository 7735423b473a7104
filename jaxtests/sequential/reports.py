"""How a monitor describes itself: its estimates, a sentence, a table and its history."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxtests.base.rule import Decision, Rule
from jaxtests.sequential.experiments import AbTest
from jaxtests.sequential.memories import Memory
from jaxtests.sequential.surveillance import MaxSprt
from jaxtests.support.errors import listing
from jaxtests.support.tables import Table

if TYPE_CHECKING:
    import pandas as pd

    from jaxtests.sequential.monitoring import Monitor


def estimates(rule: Rule, memory: Memory) -> list[Any]:
    """One for each comparison; None where there is none."""
    found = rule.estimate(memory.state, float(memory.n)) if memory.n else None
    return [None] * len(memory.peak) if found is None else np.atleast_1d(found).tolist()


def intervals(rule: Rule, memory: Memory) -> list[Any]:
    if not memory.n:
        return [None] * len(memory.peak)
    found = rule.interval(memory.state, float(memory.n))
    return list(map(tuple, found.tolist())) if isinstance(rule, AbTest) else [found]


def _columns(rule: Rule, memory: Memory) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {"arm": list(rule.arms[1:])} if isinstance(rule, AbTest) else {}
    columns["decision"] = [str(Decision(int(code))) for code in memory.decision]
    columns["n"] = list(map(int, np.where(memory.decision > 0, memory.decided_at, memory.n)))
    columns["statistic"] = memory.statistic.tolist()
    if rule.is_evidence:
        columns["pvalue"] = np.exp(memory.log_pvalues).tolist()
    if (effects := estimates(rule, memory))[0] is not None:
        columns["effect"] = effects
    if isinstance((limits := intervals(rule, memory))[0], tuple):
        columns["low"], columns["high"] = map(list, zip(*limits, strict=True))
    return columns


def table(monitor: "Monitor") -> Table:
    rule, columns = monitor.rule, _columns(monitor.rule, monitor.memory)
    notes = [_sentence(monitor, columns)]
    if isinstance(rule, AbTest) and len(rule.arms) > 2:
        notes.append(
            "P-values and intervals allow for all the comparisons, by Bonferroni's method."
        )
    if rule.is_asymptotic:
        notes.append("This test plugs in variances: its level is only approximate.")
    if any(rule.shift):
        notes.append(
            "The bounds are tuned, and hold their level only as far as they were tuned for."
        )
    if monitor.mismatched:
        notes.append(mismatch(monitor))
    return Table(rule.title, columns, notes)


def sentence(monitor: "Monitor") -> str:
    return _sentence(monitor, _columns(monitor.rule, monitor.memory))


def _sentence(monitor: "Monitor", columns: dict[str, list[Any]]) -> str:
    rule, decision, snapshots = monitor.rule, monitor.decision, monitor.snapshots()
    unit = "events" if isinstance(rule, MaxSprt) and rule.per_period is None else "observations"
    opening = (
        f"{decision.capitalize()} after {monitor.n:,} {unit[: -1 if monitor.n == 1 else None]}"
    )
    first = _decisive(snapshots)
    if first in monitor.period_ends and snapshots[first][0].n == monitor.n:
        opening += f", in period {monitor.period_ends[first]}"
    if np.isnan(columns["statistic"]).all():
        return f"{opening}: the rule has not looked yet."
    if isinstance(rule, AbTest):
        parts = [_comparison(rule, columns, i) for i in range(len(columns["arm"]))]
        later = f"; with all {monitor.seen:,}," if monitor.seen > monitor.n else ":"
        return f"{opening}{later} {'; '.join(parts)}."
    if rule.is_evidence:
        verdict = "has reached" if decision == "reject" else "has not reached"
        level = np.exp(-rule.upper)
        return f"{opening}: the always-valid p-value, {monitor.pvalue:.3g}, {verdict} {level:.3g}."
    if isinstance(rule, MaxSprt) and decision == "accept":
        return (
            f"{opening}: surveillance reached {rule.expected:g} expected events without a signal."
        )
    lower, upper = _bounds_at(rule, *snapshots[-1])
    if decision == "continue":
        place = f"is below {upper:.4g}" + (f" and above {lower:.4g}" if lower > -np.inf else "")
    else:
        place = f"reached {upper:.4g}" if decision == "reject" else f"was not above {lower:.4g}"
    return f"{opening}: the {rule.measure}, {monitor.statistic:.4g}, {place}."


def _comparison(rule: AbTest, columns: dict[str, list[Any]], i: int) -> str:
    arm, decision, pvalue, effect, low, high = (
        columns[name][i] for name in ("arm", "decision", "pvalue", "effect", "low", "high")
    )
    if np.isnan(effect):
        return f"{arm} and {rule.arms[0]} do not both have units yet"
    verdict = "differs from" if decision == "reject" else "is not shown to differ from"
    kind = "asymptotic" if rule.is_asymptotic else "always-valid"
    return (
        f"{arm} {verdict} {rule.arms[0]} (difference {effect:+.3g}, {100 * (1 - rule.alpha):g}% "
        f"interval {low:+.3g} to {high:+.3g}, {kind} p = {pvalue:.3g})"
    )


def _bounds_at(rule: Rule, memory: Memory, recorded: np.ndarray) -> tuple[float, float]:
    """Those of the last look, whose statistic the memory holds."""
    look = float(memory.decided_at.max())
    lower, upper = recorded if len(recorded) else rule.limits(look) if look else (np.nan, np.nan)
    return float(lower), float(upper)


def mismatch(monitor: "Monitor") -> str:
    rule, counts = monitor.rule, monitor.memory.state[0]
    assert isinstance(rule, AbTest)
    real, planned = (listing(f"{s:.1%}" for s in v) for v in (counts / counts.sum(), rule.shares))
    return (
        f"The arms {listing(rule.arms)} have {real} of the units, against a planned {planned}. "
        "Check the assignment and the logging before trusting the result, or give the rule its "
        "true shares."
    )


def history(monitor: "Monitor", most: int | None = None) -> "pd.DataFrame":
    """Of all the snapshots, or of the decisive one and about `most` that are evenly spaced."""
    import pandas as pd

    snapshots = monitor.snapshots()
    places: Iterable[int] = range(len(snapshots))
    if most is not None and len(snapshots) > most:
        spaced = np.linspace(0, len(snapshots) - 1, most).round().astype(int).tolist()
        places = sorted({*spaced, max(_decisive(snapshots), 0)})
    records = []
    for i in places:
        memory, recorded = snapshots[i]
        period = {"period": monitor.period_ends.get(i)} if monitor.period_ends else {}
        lower, upper = _bounds_at(monitor.rule, memory, recorded)
        changes = {"n": int(memory.n), "lower": lower, "upper": upper}
        columns = _columns(monitor.rule, memory)
        for values in zip(*columns.values(), strict=True):
            records.append(period | dict(zip(columns, values, strict=True)) | changes)
    return pd.DataFrame(records)


def _decisive(snapshots: list[tuple[Memory, np.ndarray]]) -> int:
    """The place of the first snapshot with a decision, or -1."""
    return next((i for i, (memory, _) in enumerate(snapshots) if memory.decision.any()), -1)

"""A file of totals, or of single values, as the periods that a monitor takes."""

import collections
import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxtests.base.rule import Rule
from jaxtests.front.columns import as_frame, require_numbers
from jaxtests.front.datafiles import normalised
from jaxtests.front.requests import Request
from jaxtests.sequential.experiments import AbTest
from jaxtests.sequential.periods import FIGURES, Period, as_period, kinds_for
from jaxtests.support.errors import InputError, listing, unknown

# The headers that are taken for a role unless the config names another.
_USUAL = {"period": ("period", "date", "day"), "arm": ("arm", "variant")}
_ROLES = ("period", "arm", "value", *dict.fromkeys(sum(FIGURES.values(), ())))


class Reading(NamedTuple):
    """What the config says about the file."""

    config: Path
    figures: str | None
    period_format: str | None
    columns: dict[str, str]


def read_periods(request: Request, rule: Rule, reading: Reading) -> list[Period]:
    """In the order of their dates or numbers, whatever the order of the rows."""
    cells, path = request.cells(), request.options["file"]
    kind, headers = _headers(list(cells.columns), rule, reading, path)
    keys = [role for role in ("period", "arm") if role in headers]
    text = [headers[role] for role in keys]
    frame = as_frame(cells, request.notation(), text=text, only=headers.values())
    for role in headers.keys() - keys:
        require_numbers(cells, request.notation(), frame[headers[role]])
    frame = pd.DataFrame({role: frame[header] for role, header in headers.items()})
    frame = frame.astype({role: float for role in headers if role not in keys})
    for role in headers:
        # The mean of no units and the sd of one do not exist.
        fewest = {"mean": 1, "sd": 2}.get(role)
        empty = frame[role].isna() & (frame["n"] >= fewest if fewest else True)
        if empty.any():
            raise InputError(f"{_place(frame, empty, path)} has no {headers[role]}; fill it in.")
    frame["period"] = _recoded(frame, "period", path, lambda v: _period(v, reading.period_format))
    if isinstance(rule, AbTest):
        frame["arm"] = _recoded(frame, "arm", path, lambda v: _arm(v, rule.arms))
    if len(set(map(type, frame["period"]))) > 1:
        raise InputError(f"{path} mixes dates and numbers as periods; write them all one way.")
    totals = _summed(frame, keys, kind, rule, path) if "value" in frame else frame
    if (twice := totals.duplicated(keys)).any():
        raise InputError(
            f"{_place(frame, twice, path)} repeats an earlier row's {' and '.join(keys)}. Delete "
            "it if it is a copy, or add the two together."
        )
    is_cumulative, periods = reading.figures == "cumulative" and "value" not in frame, []
    by_period = collections.defaultdict(list)
    for row in totals.to_dict("records"):
        by_period[row["period"]].append(row)
    for label, rows in sorted(by_period.items()):
        figures = {
            name: {row["arm"]: row[name] for row in rows}
            if "arm" in keys and name in totals
            else rows[0].get(name)
            for name in FIGURES[kind]
        }
        try:
            periods.append(as_period(rule, label, kind, figures, is_cumulative))
        except InputError as error:
            raise InputError(f"{_place(frame, frame['period'] == label, path)}, {error}") from None
    return periods


def _headers(names: list[str], rule: Rule, reading: Reading, path: Path) -> tuple[str, dict]:
    """The kind of period that the file holds, and the header of each column that is needed."""
    for role in reading.columns.keys() - _ROLES:
        raise InputError(f"{reading.config}: columns: {unknown('role', role, _ROLES)}")
    found = {}
    for role in _ROLES:
        wanted = [reading.columns[role]] if role in reading.columns else _USUAL.get(role, [role])
        matches = [n for w in wanted for n in names if n.casefold() == normalised(w).casefold()]
        if matches:
            found[role] = matches[0]
        elif role in reading.columns:
            raise InputError(f"{path} has an {unknown('column', wanted[0], names)}")
    keys, kinds = ["period", *["arm"] * isinstance(rule, AbTest)], kinds_for(rule)
    layouts = [(kind, FIGURES[kind][:2]) for kind in kinds]
    layouts += [(kinds[0], ("value",))] * (kinds != ("events",))
    for kind, needed in layouts:
        if found.keys() >= {*keys, *needed}:
            if reading.figures is None and needed != ("value",):
                raise InputError(
                    f"{reading.config} must say whether each row holds its period's own figures or "
                    'running totals: add figures = "per_period" or figures = "cumulative" to it.'
                )
            roles = [*keys, *needed, *["sd"] * ("mean" in needed and "sd" in found)]
            return kind, {role: found[role] for role in roles}
    choices = " or ".join(f"({listing([*keys, *needed])})" for _, needed in layouts)
    raise InputError(
        f"{path} needs the columns {choices}, but has {listing(names)}. Rename them, or name them "
        f'in {reading.config} under [columns], as in period = "{names[0]}".'
    )


def _place(frame: pd.DataFrame, at_fault: pd.Series, path: Path) -> str:
    return f"{frame.index.name} {at_fault.idxmax()} of {path}"


def _recoded(frame: pd.DataFrame, role: str, path: Path, recode: Any) -> pd.Series:
    codes, distinct = pd.factorize(frame[role])
    values = np.empty(len(distinct), object)
    for code, value in enumerate(distinct):
        try:
            values[code] = recode(str(value))
        except InputError as error:
            raise InputError(f"{_place(frame, frame[role] == value, path)}: {error}") from None
    return pd.Series(values[codes], frame.index, object)


def _period(text: str, form: str | None) -> datetime.datetime | int:
    """Never a guess: a date read the wrong way round would be counted twice, or not at all."""
    try:
        if form is not None:
            return datetime.datetime.strptime(text, form).replace(tzinfo=None)
    except ValueError:
        pass
    if text.isdecimal() and form is None:
        return int(text)
    try:
        return datetime.datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        if form is not None:
            raise InputError(f"the period {text!r} does not fit period_format {form!r}.") from None
        raise InputError(
            f"the period {text!r} is not a whole number or a date such as 2027-01-04. For other "
            'dates, give their form in the config, as in period_format = "%d/%m/%Y".'
        ) from None


def _arm(text: str, arms: tuple[str, ...]) -> str:
    alike = [arm for arm in arms if normalised(arm).casefold() == text.casefold()]
    if text not in arms and len(alike) != 1:
        raise InputError(
            f"{unknown('arm', text, arms)} Name the arms in the config, the control first: "
            'arms = ["control", "treatment"].'
        )
    return text if text in arms else alike[0]


def _summed(
    frame: pd.DataFrame, keys: list[str], kind: str, rule: Rule, path: Path
) -> pd.DataFrame:
    """Single values as each period's totals: their order within a period is not trusted."""
    values, support = frame["value"], rule.support
    good = np.isfinite(values) & (support.contains(values) if support else True)
    if not good.all():
        raise InputError(
            f"{_place(frame, ~good, path)} has the value {values[~good].iloc[0]:g}, but the rule "
            f"takes {support or 'finite numbers'}."
        )
    ways: Any = {"counts": ["size", "sum"], "summary": ["size", "mean", "std"]}[kind]
    totals = frame.groupby(keys)["value"].agg(ways).set_axis(list(FIGURES[kind]), axis=1)
    if isinstance(rule, AbTest):
        every = pd.MultiIndex.from_product([frame["period"].unique(), rule.arms], names=keys)
        totals = totals.reindex(every, fill_value=0)
    return totals.reset_index()

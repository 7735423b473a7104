"""A monitor as versioned JSON. Loading one calls only the built-in rules' own functions."""

import json
import os
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import pydantic

import jaxtests
from jaxtests.base.rule import Rule
from jaxtests.sequential.memories import Memory, packed, unpacked
from jaxtests.sequential.monitoring import Monitor
from jaxtests.sequential.periods import Period
from jaxtests.sequential.recipes import from_recipe
from jaxtests.sequential.steppers import revised
from jaxtests.support.errors import InputError, JaxtestsError
from jaxtests.support.files import write_atomically

FORMAT = "jaxtests.monitor"
FORMAT_VERSION = 1


class _Record(pydantic.BaseModel, extra="forbid", ser_json_inf_nan="strings"):
    pass


class _Rule(_Record):
    name: str
    #: The call that makes a built-in rule.
    recipe: dict[str, Any] | None
    #: For any other, its numbers and words, by which a different rule is noticed.
    numbers: list[float] | None
    words: list[str] = []
    every: float
    start: float
    shift: tuple[float, float]


class _Memory(_Record):
    n: float
    state: list[float]
    statistic: list[float]
    peak: list[float]
    decision: list[Literal[0, 1, 2]]
    decided_at: list[float]
    bounds: list[float]


class _Period(_Record):
    label: str
    kind: Literal["counts", "summary", "events"]
    figures: dict[str, list[float]]
    cumulative: bool


class _Monitor(_Record):
    format: Literal["jaxtests.monitor"]
    format_version: Literal[1]
    jaxtests: str
    rule: _Rule
    seen: int
    has_observations: bool
    columns: list[str] | None = None
    memory: _Memory
    periods: list[_Period]
    history: list[_Memory]
    period_ends: dict[int, str] = {}


def _described(rule: Rule) -> _Rule:
    is_own = rule.recipe is None
    numbers, words = _settings(revised(rule, every=None, start=None, shift=None, model=None))
    return _Rule(
        name=type(rule).__name__ if is_own else rule.title,
        recipe=json.loads(rule.recipe or "null"),
        numbers=numbers if is_own else None,
        words=words if is_own else [],
        every=rule.every,
        start=rule.start,
        shift=rule.shift,
    )


def _settings(rule: Rule) -> tuple[list[float], list[str]]:
    """The numbers and the words in a rule's fields, the static ones included."""
    leaves = jax.tree.leaves(vars(rule) | {"recipe": None})
    numeric = [np.ravel(leaf) for leaf in leaves if np.asarray(leaf).dtype.kind in "fiub"]
    words = [leaf for leaf in leaves if isinstance(leaf, str)]
    return [float(value) for values in numeric for value in values], words


def save(monitor: Monitor, path: str | os.PathLike[str]) -> None:
    size = len(monitor._flat)

    def record(flat: np.ndarray) -> _Memory:
        memory = unpacked(flat[:size], monitor._blank)
        fields = memory._replace(state=packed(memory.state), decision=memory.decision.astype(int))
        values = {name: value.tolist() for name, value in fields._asdict().items()}
        return _Memory(**values, bounds=flat[size:].tolist())

    saved = _Monitor(
        format="jaxtests.monitor",
        format_version=1,
        jaxtests=jaxtests.__version__,
        rule=_described(monitor.rule),
        seen=monitor.seen,
        has_observations=monitor._has_observations,
        columns=monitor._columns,
        memory=record(monitor._flat),
        periods=[_Period(**period._asdict()) for period in monitor.periods.values()],  # type: ignore[arg-type]
        history=list(map(record, monitor._history)),
        period_ends=monitor.period_ends,
    )
    write_atomically(Path(path), saved.model_dump_json().encode())


def load(path: str | os.PathLike[str], rule: Rule | None) -> Monitor:
    saved = _read(Path(path))
    about = saved.rule
    if about.recipe is not None:
        try:
            stored = from_recipe(about.recipe)
        except JaxtestsError as error:
            raise InputError(f"{path} is damaged: {error}") from None
        stored = revised(stored, every=about.every, start=about.start, shift=about.shift)
        is_same = rule is None or _are_alike(rule, stored)
        rule = stored if rule is None else rule
    elif rule is None:
        raise InputError(
            f"{path} was saved with {about.name}, which holds code of your own. Pass the same "
            "rule: Monitor.load(path, rule=rule)."
        )
    else:
        is_same = _described(rule) == about
    if not is_same:
        first = json.dumps(about.recipe) if about.recipe else about.name
        raise InputError(
            f"{path} was started with another rule: {first}. "
            "A rule cannot change once it has seen data. Use that one, or start a new state."
        )
    monitor = Monitor(rule)

    def flat(record: _Memory) -> np.ndarray:
        fields = [np.ravel(getattr(record, name)) for name in Memory._fields]
        if list(map(len, fields)) != [len(packed(part)) for part in monitor._blank]:
            raise InputError(f"{path} is damaged: its state does not fit its rule.")
        return np.concatenate([*fields, record.bounds])

    monitor._flat, monitor._history = flat(saved.memory), list(map(flat, saved.history))
    monitor.seen, monitor._has_observations = saved.seen, saved.has_observations
    monitor._columns, monitor.period_ends = saved.columns, saved.period_ends
    monitor.periods = {period.label: Period(**dict(period)) for period in saved.periods}
    return monitor


def _are_alike(rule: Rule, other: Rule) -> bool:
    """Whether two calls, however they were written, made the same rule."""
    if type(rule) is not type(other) or rule.recipe is None:
        return False
    names = [getattr(getattr(each, "model", None), "name", None) for each in (rule, other)]
    return (rule.title, names[0], _settings(rule)) == (other.title, names[1], _settings(other))


def _read(path: Path) -> _Monitor:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved monitor, or is damaged.")
    if content.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {content.get('format_version')}, and this jaxtests reads "
            f"{FORMAT_VERSION}. Upgrade jaxtests."
        )
    try:
        return _Monitor.model_validate(content)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(f"{path} is damaged: {where}: {fault['msg']}.") from None

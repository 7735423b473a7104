"""What `jaxtests monitor` does: add a file's periods to a saved state, all or nothing."""

import io
import warnings
from pathlib import Path
from typing import Any, Literal

import filelock
import pydantic

from jaxtests.base.rule import Rule
from jaxtests.front import config as configs
from jaxtests.front.exports import as_json
from jaxtests.front.loading import Loader
from jaxtests.front.periodfiles import Reading, read_periods
from jaxtests.front.requests import Request
from jaxtests.front.rules import rule_from
from jaxtests.sequential import Monitor
from jaxtests.sequential.periods import Period
from jaxtests.support.errors import InputError, JaxtestsError, JaxtestsWarning
from jaxtests.support.files import write_atomically

_WAIT_SECONDS = 30
_PICTURES = (".png", ".svg", ".pdf")


class _MonitorConfig(pydantic.BaseModel, extra="allow"):
    """Any other key is the rule's."""

    figures: Literal["per_period", "cumulative"] | None = None
    period_format: str | None = None
    columns: dict[str, str] = {}


def run_monitor(request: Request) -> str:
    options = request.options
    state, picture = options["state"], options["plot"]
    rule, reading = _configured(options["config"])
    for name, path in (("state", state), ("plot", picture)):
        if path is not None and (path.is_dir() or not path.parent.is_dir()):
            raise InputError(f"--{name} must be a file in a folder that exists; got {path}.")
    if picture is not None and (picture.suffix.lower() not in _PICTURES or picture == state):
        raise InputError(f"--plot must be a file of its own that ends in {', '.join(_PICTURES)}.")
    periods = [] if options["file"] is None else read_periods(request, rule, reading)
    if not periods and not state.exists():
        raise InputError(f"{state} does not exist yet. Give a file of data to start it.")
    try:
        # Two runs that both read the old state would lose one's periods.
        with filelock.FileLock(state.with_name(f".{state.name}.lock"), _WAIT_SECONDS):
            monitor = Monitor.load(state, rule=rule) if state.exists() else Monitor(rule)
            tally = _add(monitor, periods, options["restate"])
            if tally["added"] or tally["restated"]:
                monitor.save(state)
    except filelock.Timeout:
        raise InputError(f"another run is using {state}; try again when it has finished.") from None
    if picture is not None:
        image = io.BytesIO()
        monitor.plot().figure.savefig(image, format=picture.suffix[1:].lower(), dpi=150)
        write_atomically(picture, image.getvalue())
    if options["as_json"]:
        return as_json(_record(monitor, tally))
    counts = ", ".join(
        f"{count:,} {word.replace('_', ' ')}" for word, count in tally.items() if count
    )
    ledger = f"Periods: {len(monitor.periods):,} in all" + f"; in this file, {counts}" * bool(
        counts
    )
    return f"{monitor.table().text(most=None)}\n{ledger}."


def _configured(path: Path) -> tuple[Rule, Reading]:
    try:
        config = configs.validated(_MonitorConfig, configs.read_toml(path)[0])
        rule = rule_from(config.model_extra or {}, Loader(path.parent))
    except JaxtestsError as error:
        raise InputError(f"{path}: {error}") from error
    return rule, Reading(path, config.figures, config.period_format, config.columns)


def _add(monitor: Monitor, periods: list[Period], restate: bool) -> dict[str, int]:
    labels = [*monitor.periods, *(period.label for period in periods)]
    if len({label.isdecimal() for label in labels}) > 1:
        raise InputError(
            f"the periods mix dates and numbers, such as {labels[0]} and {labels[-1]}, so one "
            "could be counted twice. Write them all one way; a spreadsheet may have changed them."
        )
    tally = dict.fromkeys(["added", "already_counted", "restated"], 0)
    for period in periods:
        known = monitor.periods.get(period.label)
        outcome = (
            "added" if known is None else "already_counted" if period.repeats(known) else "restated"
        )
        tally[outcome] += 1
    try:
        with warnings.catch_warnings(action="ignore", category=JaxtestsWarning):
            monitor.add(*periods, restate=restate)
    except InputError as error:
        message = str(error).replace("restate=True", "--restate")
        raise InputError(
            f"{message.removesuffix(' Nothing was added.')} The state is unchanged."
        ) from None
    return tally


def _record(monitor: Monitor, tally: dict[str, int]) -> dict[str, Any]:
    return {
        "rule": monitor.rule.title,
        "decision": monitor.decision,
        "n": monitor.n,
        "seen": monitor.seen,
        "explanation": monitor.explain(),
        "comparisons": monitor.to_frame(),
        "mismatched": monitor.mismatched,
        "periods": {"all": len(monitor.periods), **tally},
    }

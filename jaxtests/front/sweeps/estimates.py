"""A dry run: the cells, what is stored of them, and how long the rest would take here."""

import math
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxtests.base.runtime import devices
from jaxtests.front import environment
from jaxtests.front.sweeps.folders import Folder
from jaxtests.front.sweeps.ledgers import Account, Ledger
from jaxtests.front.sweeps.planning import Change, Sweep, plan
from jaxtests.front.sweeps.running import LEAST_WORK, compute, long_programs
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table

_TIMED_CELLS = 5
_FEWEST_UNSPLIT = 10_000


class _Trial(NamedTuple):
    seconds_per_work: float
    compiling: float


def dry_run(
    config: Path, changes: list[Change], folder: Folder | None, device: str | None
) -> Table:
    """A few cells are timed on a few replicates, and nothing is stored."""
    with environment.using(device):
        sweep, outline = plan(config, changes)
        return _estimated(
            sweep, Ledger(outline) if folder is None else folder.ledger(outline, failures=False)
        )


def _estimated(sweep: Sweep, ledger: Ledger) -> Table:
    outline, budget = ledger.outline, ledger.outline.budget
    left = [account for account in ledger.accounts.values() if account.is_open]
    spread = np.linspace(0, len(left) - 1, min(len(left), _TIMED_CELLS)).round().astype(int)
    long = long_programs(sweep, ledger)
    trials = {left[i].index: _trial(sweep, ledger, left[i], long) for i in spread}
    seconds = dict.fromkeys(range(len(outline.cells)), 0.0)
    for account in left:
        nearest = trials[min(trials, key=lambda index: abs(index - account.index))]
        reps = max(budget.likely_most - account.reps * budget.splits, 0)
        seconds[account.index] = reps * sweep.cell(account.index).work * nearest.seconds_per_work
    firsts = {
        sweep.cell(index).program: trial.compiling for index, trial in reversed(trials.items())
    }
    programs = {sweep.cell(account.index).program for account in left}
    compiling = len(programs) * sum(firsts.values()) / max(len(firsts), 1)

    accounts = ledger.by_cell()
    labels = zip(*(entry.labels for entry in outline.cells), strict=True)
    columns = {"cell": list(seconds), **dict(zip(outline.columns, labels, strict=True))}
    columns["stored"] = ["all" if a.is_done else f"{a.reps:,}" if a.reps else "-" for a in accounts]
    columns["seconds"] = [float(f"{each:.2g}") for each in seconds.values()]
    each = "exact" if budget.is_exact else f"{budget.likely_most:,} replicates each"
    note = (
        f"{len(accounts):,} cells, {'up to ' * bool(budget.target_se)}{each}; {len(left):,} to "
        f"compute. About {_duration(sum(seconds.values()) + compiling)} on "
        f"{environment.describe(devices())}, of which {_duration(compiling)} compiling."
    )
    return Table(outline.title, columns, [note])


def _trial(sweep: Sweep, ledger: Ledger, account: Account, long: set[Hashable]) -> _Trial:
    cell, budget = sweep.cell(account.index), ledger.outline.budget
    reps = math.ceil(LEAST_WORK / cell.work) if budget.splits else _FEWEST_UNSPLIT
    reps = min(max(reps, 0 if budget.splits else budget.checks[0]), budget.likely_most)
    times = []
    # A rescue, or a kernel that has earned optimising, may compile in a later turn.
    for _ in range(3):
        piece = compute(cell, account.key, range(reps), cell.program in long)
        if isinstance(piece, str):
            raise InputError(f"{ledger.outline.name(account.index)} would fail: {piece}")
        times.append(piece.seconds)
    return _Trial(min(times) / (reps * cell.work), times[0] - min(times))


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.0f} s"

"""Sweeps from Python, on which the commands stand too."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxtests.base.engine import MOST_REPLICATES
from jaxtests.front import environment
from jaxtests.front.sweeps import clusters, planning, report, results, running
from jaxtests.front.sweeps.folders import Folder
from jaxtests.front.sweeps.ledgers import Ledger
from jaxtests.front.sweeps.outlines import cell_name
from jaxtests.front.sweeps.planning import Change, Recipe, Sweep
from jaxtests.front.sweeps.replays import Replay
from jaxtests.support.errors import InputError, JaxtestsWarning, whole_number

if TYPE_CHECKING:
    import pandas as pd

#: The path of a TOML file, or its content.
Source = str | os.PathLike[str] | Mapping[str, Any]


def sweep(
    config: Source | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
    client: Any = None,
    overwrite: bool = False,
    prune: bool = False,
    progress: bool | None = None,
    **keys: Any,
) -> "pd.DataFrame":
    """Run a study over a grid, as `jaxtests run` does, and return its results.

    A cell that fails gets a row with the cause in `status`, and a warning; the rest go on.

    Args:
        config: a TOML file, or a dict of its content. A dict may hold a model, a rule or a function
            wherever a file would name one.
        out: a folder to resume from, and for the results and the report. By default, none.
        device: "cpu" or "gpu"; by default JAX's choice. All of that kind are used.
        client: a `distributed.Client` or a scheduler's address, whose workers then do the work.
        overwrite: delete all that is stored in `out`, and start again.
        prune: delete what is stored there for cells that this study does not have.
        progress: show a bar on long work; by default, in a terminal or a notebook.
        keys: any of a config's keys, which replace its own. `**{"grid.n": [5]}` sets an inner one.

    >>> import jaxtests as jt
    >>> grid = {"n": [10, 20], "rate": [1.0, 2.0]}
    >>> jt.sweep(model=jt.models.poisson(), null={"rate": 1.0}, grid=grid, reps=1000).shape[0]
    12
    """
    options = {"device": device, "client": client, "overwrite": overwrite, "prune": prune}
    folder = None if out is None else Folder(Path(out))
    ledger, _ = run(_as_source(config), _changes(keys), folder, progress=progress, **options)
    return _frame(ledger)


def run(
    config: Path | Mapping[str, Any],
    changes: Iterable[Change],
    folder: Folder | None,
    *,
    device: Any,
    client: Any,
    overwrite: Any,
    prune: Any,
    progress: bool | None = None,
) -> tuple[Ledger, int]:
    """Also returns how many cells were already stored."""
    with environment.using(device if client is None else None):
        study, outline = planning.plan(config, changes)
        pool = running.local(study) if client is None else clusters.cluster(study, client, device)
        with pool as workers, contextlib.ExitStack() as exits:
            if folder is not None:
                exits.enter_context(folder.claimed(outline, overwrite=overwrite, prune=prune))
            ledger = Ledger(outline) if folder is None else folder.ledger(outline)
            stored = sum(account.is_done for account in ledger.by_cell())
            running.fill(study, ledger, workers, folder, progress)
            if folder is not None:
                with folder.reporting():
                    report.write(folder, ledger)
    return ledger, stored


def read_sweep(folder: str | os.PathLike[str]) -> "pd.DataFrame":
    """The results of a sweep's folder, as far as its run has got. This runs none of its code."""
    stored = Folder(Path(folder))
    return _frame(stored.ledger(stored.manifest()["study"]))


def replay(
    source: Source | None = None, *, cell: int, index: int, trust: bool = False, **keys: Any
) -> Replay:
    """Draw one replicate of a sweep again, and fit it.

    Args:
        source: a config, as for `sweep`, or a sweep's folder.
        cell: the cell's number, from the `cell` column of the results.
        index: the replicate's number, from 0, such as one in `first_failed`.
        trust: allow the copies of Python files in a sweep's folder to be run.
        keys: as for `sweep`.
    """
    return replayed(_as_source(source), _changes(keys), cell, index, trust=trust)


def replayed(
    source: Path | Mapping[str, Any], changes: list[Change], cell: int, index: int, *, trust: bool
) -> Replay:
    stored = None
    if isinstance(source, Path) and source.is_dir():
        stored = Folder(source).manifest()["study"]
        if changes or not stored.is_whole:
            raise InputError(
                f"{source} cannot be changed, nor does it hold data files or Python objects. "
                "Replay from the config."
            )
        if stored.sources and not trust:
            raise InputError(
                f"this would run the Python files that are copied in {source}. Replay from your "
                "config, or pass --trust (trust=True in Python) if you trust the folder."
            )
        files = {name: text.encode() for name, text in stored.sources.items()}
        study = Sweep.of(Recipe(stored.config, files))
    else:
        study = planning.read(source, changes)
    cell = whole_number("cell", cell, 0, len(study.plan.places) - 1)
    index = whole_number("index", index, 0, MOST_REPLICATES - 1)
    built = study.cell(cell)
    if stored is not None and study.key(cell, study.code()) != stored.cells[cell].key:
        raise InputError(
            f"this version of jaxtests or jax would not draw what {source} holds. Its manifest "
            "records the versions that did."
        )
    columns = [axis.column for axis in study.plan.axes]
    title = f"Replicate {index} of {cell_name(cell, columns, study.plan.places[cell])}"
    return dataclasses.replace(built.replay(index), title=title)


def _as_source(config: Source | None) -> Path | Mapping[str, Any]:
    if not isinstance(config, str | os.PathLike | Mapping | None):
        raise InputError(
            "config must be the path of a TOML file, or a dict; pass a model as model=."
        )
    return Path(config) if isinstance(config, str | os.PathLike) else config or {}


def _changes(keys: Mapping[str, Any]) -> list[Change]:
    return [(planning.key_path(key), value) for key, value in keys.items()]


def _frame(ledger: Ledger) -> "pd.DataFrame":
    if missing := report.warnings_of(ledger):
        warnings.warn("\n".join(missing[-10:]), JaxtestsWarning, stacklevel=3)
    return results.frame(ledger)

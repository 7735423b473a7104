"""The commands for sweeps. Each imports what it needs, so that --help does not wait for pandas."""

import importlib.resources
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import jax
import typer

from jaxtests.support.errors import InputError
from jaxtests.support.files import write_atomically
from jaxtests.support.tables import Table, printable

if TYPE_CHECKING:
    from jaxtests.front.sweeps.ledgers import Ledger

_PRINTED_ROWS = 60

Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a key, as in grid.n=10,20. Repeatable."
    ),
]


def init(
    kind: Annotated[str, typer.Argument(help="power, sequential, envelope or custom.")] = "power",
    file: Annotated[
        Path | None, typer.Argument(help="The config to write. By default, KIND.toml.")
    ] = None,
) -> None:
    """Write a commented config to start from."""
    from jaxtests.front.sweeps import kinds

    kinds.named(kind)
    file, starters = (
        file or Path(f"{kind}.toml"),
        importlib.resources.files(__package__) / "starters",
    )
    texts = {file: (starters / f"{kind}.toml").read_text("utf-8")}
    if (code := starters / f"{kind}.py.txt").is_file():
        texts[file.with_name("replicate.py")] = code.read_text("utf-8")
    for path in filter(Path.exists, texts):
        raise InputError(f"{path} exists. Name a config in another place, or move that file.")
    file.parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        write_atomically(path, text.encode())
    print(f"Wrote {' and '.join(map(str, texts))}. Run it with `jaxtests run`.")


def run(
    config: Annotated[Path, typer.Argument(help="A TOML file, such as `jaxtests init` writes.")],
    out: Annotated[
        Path | None,
        typer.Option(help="The results folder. By default, results/ and the config's name."),
    ] = None,
    changes: Changes = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the cells and estimate the time; store nothing.")
    ] = False,
    device: Annotated[
        str | None, typer.Option(help="cpu or gpu. All the devices of that kind are used.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A dask scheduler, whose workers compute.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete what is stored of cells that this study lacks.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Delete all stored results, and start again.")
    ] = False,
) -> None:
    """Run a study over a grid, going on from whatever is already stored."""
    if device == "cpu" or (scheduler and not dry_run):
        # JAX would take most of a card's memory, which a worker may need.
        jax.config.update("jax_platforms", "cpu")
    from jaxtests.front.sweeps import calls, estimates, folders, planning

    folder = folders.Folder(out or Path("results", config.stem))
    changed = [planning.change(assignment) for assignment in changes or ()]
    if dry_run:
        print(estimates.dry_run(config, changed, None if overwrite else folder, device).text(None))
        return
    try:
        options = {"device": device, "client": scheduler, "overwrite": overwrite, "prune": prune}
        ledger, stored = calls.run(config, changed, folder, progress=None, **options)
    except KeyboardInterrupt:
        print(
            "Stopped. The same command goes on from the finished pieces, and `jaxtests report` "
            "writes the results so far.",
            file=sys.stderr,
        )
        raise typer.Exit(130) from None
    _print(ledger, folder.path, f"; {stored:,} of them were already stored" * bool(stored))
    if folder.aside is not None:
        print(f"The earlier results are now in {folder.aside}")
    raise typer.Exit(int(any(account.failure for account in ledger.accounts.values())))


def report(folder: Annotated[Path, typer.Argument(help="The --out of a run.")]) -> None:
    """Write a folder's results and report again, from whatever has finished."""
    from jaxtests.front.sweeps import folders
    from jaxtests.front.sweeps.report import write

    stored = folders.Folder(folder)
    stored.manifest()
    with stored.reporting():
        write(stored, ledger := stored.ledger(stored.manifest()["study"]))
    _print(ledger, folder)


def replay(
    source: Annotated[Path, typer.Argument(help="A config, or the --out of a run.")],
    cell: Annotated[int, typer.Option(help="The cell's number in the results.")],
    index: Annotated[int, typer.Option(help="The replicate's number, from 0.")],
    changes: Changes = None,
    data: Annotated[Path | None, typer.Option(help="A new CSV file for its data.")] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run the Python files that are copied in the folder.")
    ] = False,
) -> None:
    """Draw one replicate again, and show its data and its fit."""
    from jaxtests.front.exports import as_csv
    from jaxtests.front.sweeps import calls, planning

    if data is not None and data.exists():
        raise InputError(f"{data} exists. Choose another --data.")
    changed = [planning.change(assignment) for assignment in changes or ()]
    found = calls.replayed(source, changed, cell, index, trust=trust)
    print(found.table().text().replace("in to_frame()", "in the file that --data writes"))
    if data is not None:
        if found.y is None:
            raise InputError("a custom function's data are its own, so --data has none to write.")
        write_atomically(data, as_csv(found.to_frame()).encode())


def doctor() -> None:
    """Show this machine's devices, their precision, and the versions in use."""
    from jaxtests.front.environment import examination

    print(examination().text(None))


def _print(ledger: "Ledger", folder: Path, remark: str = "") -> None:
    from jaxtests.front.sweeps.folders import RESULTS
    from jaxtests.front.sweeps.report import present, warnings_of

    print(printable(ledger.outline.title))
    for title, columns, notes, _ in present(ledger).tables:
        more = len(next(iter(columns.values()))) - _PRINTED_ROWS
        shown = {name: values[:_PRINTED_ROWS] for name, values in columns.items()}
        cut = [f"... {more:,} more rows in the report."] * (more > 0)
        print(f"\n{Table(title, shown, [*cut, *notes]).text(None)}")
    where = f" on {'; '.join(ledger.devices())}" * bool(ledger.devices())
    print("\n" + printable(f"{len(ledger.outline.cells):,} cells{where}{remark}."))
    print(f"Wrote {', '.join(RESULTS)} in {folder}")
    for warning in warnings_of(ledger):
        print(printable(warning), file=sys.stderr)


COMMANDS = (init, run, report, replay, doctor)

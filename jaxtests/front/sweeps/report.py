"""What a sweep prints and writes: its tables, its results files and a self-contained report."""

import io
import json
import tomllib
from typing import Any

import jinja2

from jaxtests.front.exports import as_csv
from jaxtests.front.sweeps import figures, kinds, results
from jaxtests.front.sweeps.folders import Folder
from jaxtests.front.sweeps.ledgers import Ledger
from jaxtests.front.sweeps.rejections import Flagged
from jaxtests.front.sweeps.results import Findings, Presentation
from jaxtests.support.errors import listing
from jaxtests.support.tables import Table, cell

_MOST_LISTED = 200


def present(ledger: Ledger) -> Presentation:
    rows = results.frame(ledger, blanks=False)
    if rows.empty:
        return Presentation([], [])
    return kinds.named(ledger.outline.kind).present(Findings(ledger.outline, rows))


def warnings_of(ledger: Ledger) -> list[str]:
    """What is missing from the results."""
    outline, accounts = ledger.outline, ledger.by_cell()
    failed = [i for i, account in enumerate(accounts) if account.failure is not None]
    found = [f"{outline.name(i)} failed: {accounts[i].failure}" for i in failed[:_MOST_LISTED]]
    if len(failed) > _MOST_LISTED:
        found.append(f"{len(failed) - _MOST_LISTED:,} more cells failed; see the status column.")
    if unfinished := sum(account.is_open for account in accounts):
        found.append(
            f"The run is unfinished in {unfinished:,} of {len(accounts):,} cells. Those that have "
            "begun show their replicates so far."
        )
    if short := [i for i, each in enumerate(accounts) if each.is_done and not each.is_precise()]:
        found.append(
            f"The target standard error was not reached within {outline.budget.checks[-1]:,} "
            f"replicates in cell {listing(short)}; raise reps."
        )
    return found


def write(folder: Folder, ledger: Ledger) -> None:
    """Store the results and the report, with the folder's `reporting` lock held."""
    frame, parquet = results.frame(ledger), io.BytesIO()
    frame.to_parquet(parquet, index=False)
    # The numbers come first, so that they survive any failure to draw.
    folder.write(folder.path / "results.parquet", parquet.getvalue())
    folder.write(folder.path / "results.csv", as_csv(frame).encode())
    page = _page(ledger, present(ledger), folder.manifest()["runs"])
    folder.write(folder.path / "report.html", page.encode(errors="backslashreplace"))


def _page(ledger: Ledger, shown: Presentation, runs: list[dict[str, Any]]) -> str:
    outline = ledger.outline
    configs = dict(outline.written)
    if [outline.config] != [tomllib.loads(text) for text in configs.values()]:
        configs["The config as it was run"] = json.dumps(
            outline.config, indent=2, ensure_ascii=False
        )
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    return pages.get_template("report.html").render(
        title=outline.title,
        warnings=warnings_of(ledger),
        sections=[(section, *figures.image(section)) for section in shown.sections],
        most_panels=figures.MOST_PANELS,
        tables=[(table, _entries(table)) for table in shown.tables],
        sources=configs | outline.sources,
        devices=ledger.devices(),
        versions=runs[-1]["versions"],
    )


def _entries(table: Table) -> list[list[tuple[str, bool]]]:
    rows = zip(*table.columns.values(), strict=True)
    return [[(cell(value), isinstance(value, Flagged)) for value in row] for row in rows]

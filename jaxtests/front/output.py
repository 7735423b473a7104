"""What `jaxtests run` prints and stores."""

import hashlib
import io
import json
import tempfile
from pathlib import Path

import pandas as pd

from jaxtests import __version__
from jaxtests.front import report
from jaxtests.front.sweep import Sweep
from jaxtests.inference.statistics import TESTS
from jaxtests.support.errors import InputError
from jaxtests.support.files import write_atomically
from jaxtests.support.tables import Table

FILES = ("results.csv", "results.parquet", "report.html")
FORMAT_VERSION = 1


def _fingerprint(sweep: Sweep) -> str:
    python_files = list(sweep.sources.values())[1:]
    content = json.dumps([sweep.config.model_dump(exclude={"title"}), python_files], default=str)
    return hashlib.sha256(content.encode()).hexdigest()


def claim(folder: Path, sweep: Sweep, *, overwrite: bool) -> None:
    """Make sure, before any computing, that writing to `folder` will work and lose nothing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"--out must be a folder that can be written to: {error}") from error
    if overwrite or not any((folder / name).exists() for name in FILES):
        return
    try:
        written_by = pd.read_parquet(folder / "results.parquet").attrs.get("study")
    except (OSError, ValueError):
        written_by = None
    if written_by != _fingerprint(sweep):
        raise InputError(
            f"{folder} holds results from another config or model. Choose another --out, or pass "
            "--overwrite to replace them."
        )


def write(folder: Path, sweep: Sweep, results: pd.DataFrame) -> Table:
    """Store the results, and return their summary."""
    stored, parquet = results.copy(), io.BytesIO()
    stored.attrs = {
        "format_version": FORMAT_VERSION,
        "jaxtests": __version__,
        "study": _fingerprint(sweep),
    }
    stored.to_parquet(parquet, index=False)
    # The numbers come first, so that they survive any failure to draw.
    write_atomically(folder / "results.parquet", parquet.getvalue())
    write_atomically(folder / "results.csv", results.to_csv(index=False).encode())
    table = _summary(sweep, results)
    write_atomically(folder / "report.html", report.render(sweep, results, table).encode())
    return table


def _summary(sweep: Sweep, results: pd.DataFrame) -> Table:
    """One row for each cell and level, with the tests side by side."""
    by_test = {test: results[results["test"] == test] for test in TESTS}
    first = by_test[TESTS[0]]
    columns = {axis.column: first[axis.column].tolist() for axis in sweep.axes}
    columns["measures"] = ["size" if is_size else "power" for is_size in first["null_true"]]
    columns["alpha"] = first["alpha"].tolist()
    for test, rows in by_test.items():
        columns[f"{test} (se)"] = [
            f"{rate:.4f} ({se:.4f})" + (f" to {high:.4f}, {failed:,} failed" if failed else "")
            for rate, se, high, failed in zip(
                rows["rate"], rows["se"], rows["rate_high"], rows["failed"], strict=True
            )
        ]
    notes = [
        f"Rejection rates over {first['reps'].iloc[0]:,} replicates a cell, "
        "with critical values from chi-square.",
        f"Score test information: {'; '.join(results['score_information'].unique())}.",
    ]
    if results["failed"].any():
        notes.append(
            "Where replicates gave no statistic, the range runs from none of them rejecting to all."
        )
    return Table(sweep.title, columns, notes)

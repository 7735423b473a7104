"""What `jaxtests run` prints and stores."""

import hashlib
import io
import json
import tempfile
from pathlib import Path

import pandas as pd

from jaxtests import __version__
from jaxtests.front import report
from jaxtests.front.exports import as_csv
from jaxtests.front.sweep import Sweep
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
    write_atomically(folder / "results.csv", as_csv(results).encode())
    table, sections = sweep.plan.summary(sweep.title, results), sweep.plan.sections(results)
    write_atomically(folder / "report.html", report.render(table, sections, sweep.sources).encode())
    return table

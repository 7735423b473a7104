"""A results folder: its manifest, its finished pieces, and the results of earlier studies."""

import collections
import contextlib
import datetime
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxtests.front import environment
from jaxtests.front.sweeps.ledgers import Ledger, Piece
from jaxtests.front.sweeps.outlines import Outline
from jaxtests.support.errors import InputError
from jaxtests.support.files import write_atomically

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
RESULTS = ("results.csv", "results.parquet", "report.html")

_FORMAT = "jaxtests sweep"
_STORED = re.compile(r"([0-9a-f]{32})\.(\d+-\d+|failed)\.json")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._manifest = path, path / MANIFEST
        whole = path.resolve()
        self._is_earlier = whole.parent.name == "earlier" and whole.name.isdecimal()
        self._pieces = (whole.parents[1] if self._is_earlier else path) / "pieces"
        self._record: dict[str, Any] = {}
        #: Where this run put the results of another study.
        self.aside: Path | None = None

    def manifest(self) -> dict[str, Any]:
        if not self._manifest.is_file():
            raise InputError(f"{self.path} has no {MANIFEST}; give the --out of a `jaxtests run`.")
        try:
            record = json.loads(self._manifest.read_bytes())
            if record["format"] == _FORMAT and record["format_version"] <= FORMAT_VERSION:
                return record | {"study": Outline.of(record["study"])}
            is_newer = record["format"] == _FORMAT
        except (ValueError, KeyError, TypeError):
            is_newer = False
        raise InputError(
            f"{self.path} was written by a later jaxtests; upgrade to open it."
            if is_newer
            else f"{self._manifest} is damaged, or another program's. Move it away and run the "
            "study again; finished pieces are reused."
        )

    def ledger(self, outline: Outline, *, failures: bool = True) -> Ledger:
        """What is stored of a study."""
        wanted = {entry.key for entry in outline.cells}
        pieces, failed = collections.defaultdict(list), {}
        for path, key in self._stored():
            # A damaged piece, or one that another process has just removed, is computed again.
            with contextlib.suppress(ValueError, TypeError, KeyError, FileNotFoundError):
                if key in wanted and not path.name.endswith(".failed.json"):
                    pieces[key].append(Piece(**json.loads(path.read_bytes())))
                elif key in wanted and failures:
                    failed[key] = json.loads(path.read_bytes())["error"]
        return Ledger(outline, pieces, failed)

    @contextlib.contextmanager
    def claimed(self, outline: Outline, *, overwrite: bool, prune: bool) -> Iterator[None]:
        """Hold the folder for one run of a study. Nothing in it is lost unless that is asked."""
        if self._is_earlier:
            raise InputError(
                f"{self.path} is a place for earlier results, whose pieces are in "
                f"{self._pieces.parent}. Give that folder as --out, or another."
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / ".run.lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another run is using {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"--out must be a folder that can be written to: {error}") from error
        with lock:
            with self.reporting():
                self._begin(outline, overwrite=overwrite, prune=prune)
            yield

    def reporting(self) -> filelock.BaseFileLock:
        """Held to write results, so that a report of a run so far never replaces its last one."""
        return filelock.FileLock(self.path / ".report.lock")

    def _begin(self, outline: Outline, *, overwrite: bool, prune: bool) -> None:
        before = self.manifest() if self._manifest.exists() and not overwrite else None
        results = [self.path / name for name in RESULTS if (self.path / name).exists()]
        if results and before is None and not overwrite:
            raise InputError(
                f"{self.path} holds a {results[0].name} that this command cannot make again. "
                "Choose another --out, or pass --overwrite to replace it."
            )
        keys, runs = {entry.key for entry in outline.cells}, before["runs"] if before else []
        if before and not prune and not _is_part_of(before["study"], outline, keys):
            self._set_aside(results)
        self._pieces.mkdir(exist_ok=True)
        for path, key in self._stored():
            if overwrite or (path.name.endswith(".failed.json") if key in keys else prune):
                path.unlink()
        if overwrite or prune:
            for path in self.path.glob(f"earlier/*/{MANIFEST}"):
                shutil.rmtree(path.parent)
        # Their cells' numbers would not be the new manifest's, and this run may never end.
        if before is None or json.dumps(before["study"]) != json.dumps(outline):
            for path in results:
                path.unlink(missing_ok=True)
        # What a killed run was writing.
        for path in self._pieces.glob(".*.partial"):
            path.unlink()
        started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        run = {"started": started, "versions": environment.versions(), "devices": []}
        self._record = {
            "format": _FORMAT,
            "format_version": FORMAT_VERSION,
            "runs": [*runs, run],
            "study": outline.to_record(),
        }
        self._write(self._manifest, self._record)

    def _set_aside(self, results: list[Path]) -> None:
        taken = [int(path.name) for path in self.path.glob("earlier/*") if path.name.isdecimal()]
        self.aside = aside = self.path / "earlier" / str(max(taken, default=0) + 1)
        aside.mkdir(parents=True)
        self.write(aside / MANIFEST, self._manifest.read_bytes())
        for path in results:
            path.rename(aside / path.name)

    def save(self, piece: Piece) -> None:
        self._write(self._pieces / f"{piece.key}.{piece.first}-{piece.stop}.json", piece._asdict())
        if piece.device not in (devices := self._record["runs"][-1]["devices"]):
            devices.append(piece.device)
            self._write(self._manifest, self._record)

    def save_failure(self, key: str, message: str) -> None:
        self._write(self._pieces / f"{key}.failed.json", {"error": message})

    def _write(self, path: Path, record: dict[str, Any]) -> None:
        self.write(path, json.dumps(record).encode())

    def write(self, path: Path, content: bytes) -> None:
        try:
            write_atomically(path, content)
        except OSError as error:
            raise InputError(
                f"cannot write {path}: {error.strerror or error}. What was stored before is whole. "
                "Make room and run the same command, which will go on from there."
            ) from error

    def _stored(self) -> list[tuple[Path, str]]:
        matches = ((path, _STORED.fullmatch(path.name)) for path in self._pieces.glob("*.json"))
        return [(path, match[1]) for path, match in matches if match]


def _is_part_of(before: Outline, outline: Outline, keys: set[str]) -> bool:
    """Whether the new results will hold all that the old ones did."""
    return before.budget == outline.budget and all(entry.key in keys for entry in before.cells)

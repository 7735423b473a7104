"""Measure the rows of docs/performance.md. To add a row, see rows.py."""

import argparse
import importlib
import os
import signal
import subprocess
import sys
import time
import traceback

from experiments.benchmarks import table
from experiments.benchmarks.measuring import measure
from experiments.benchmarks.processes import NO_CACHE
from experiments.benchmarks.rows import ROWS

#: The modules that declare rows, in the table's order.
GROUPS = [
    "likelihood",
    "regression",
    "sequential",
    "optimal",
    "classification",
    "evidence",
    "sweeps",
    "commands",
    "gpu",
]
_ROW_SECONDS = 300


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        action="append",
        metavar="NAME",
        help="a row, or its group or feature, such as regression.stepwise; repeatable",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put these rows in the page")
    mode.add_argument("--quick", action="store_true", help="check the small rows in one process")
    mode.add_argument("--list", action="store_true", help="print the rows' names")
    mode.add_argument("--row", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # Rows run in a folder of their own, and so do the processes that they start.
    paths = [str(table.PAGE.parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    for group in [options.row.partition(".")[0]] if options.row else GROUPS:
        importlib.import_module(f"experiments.benchmarks.{group}")
    if options.row:
        print(table.line(options.row, measure(ROWS[options.row])))
        return
    order = sorted(ROWS, key=lambda name: GROUPS.index(name.partition(".")[0]))
    for wanted in options.only or ():
        if not any(_is_under(name, wanted) for name in order):
            parser.error(f"no row is under {wanted!r}; --list names them")
    # The rows for a GPU run only when they are asked for, and fail without one.
    asked = options.only or [group for group in GROUPS if group != "gpu"]
    chosen = [name for name in order if any(_is_under(name, wanted) for wanted in asked)]
    if options.quick:
        smallest = {name.rpartition(".")[0]: name for name in reversed(chosen)}
        chosen = [name for name in chosen if name in smallest.values()]
    if options.list:
        print(*chosen, sep="\n")
        return
    lines, failed = _measure_all(chosen, options.quick)
    if options.write:
        table.write(lines, order)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


def _is_under(name: str, wanted: str) -> bool:
    return f"{name}.".startswith(f"{wanted}.")


def _measure_all(names: list[str], quick: bool) -> tuple[dict[str, str], list[str]]:
    lines, failed, began = {}, [], time.perf_counter()
    print(table.HEADER)
    for name in names:
        try:
            lines[name] = (
                table.line(name, measure(ROWS[name], quick=True)) if quick else _apart(name)
            )
        except Exception as error:
            traceback.print_exc(limit=None if quick else 0)
            lines[name] = table.failure(name, type(error).__name__)
            failed.append(name)
        print(lines[name], f"<!-- at {time.perf_counter() - began:.0f} s -->", flush=True)
    return lines, failed


def _apart(name: str) -> str:
    """In a fresh process, which has compiled nothing."""
    command = [sys.executable, "-m", "experiments.benchmarks", "--row", name]
    with subprocess.Popen(
        command, env=os.environ | NO_CACHE, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            printed = process.communicate(timeout=_ROW_SECONDS)[0]
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, name)
    return printed.splitlines()[-1]


if __name__ == "__main__":
    main()

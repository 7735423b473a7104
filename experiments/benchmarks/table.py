"""The table in docs/performance.md."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import jax

from experiments.benchmarks.measuring import Measurement, Rival
from jaxtests.support.files import write_atomically

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
HEADER = (
    "| row | call and input | first | warm | peak MB | peer, warm | ratio | target |\n"
    "| --- | --- | --: | --: | --: | --- | --: | --: |"
)
_START, _END = "<!-- table -->", "<!-- end of table -->"
_PACKAGES = "jax numpy scipy numba statsmodels scikit-learn glum optimistix pingouin".split()  # noqa: SIM905


def line(name: str, found: Measurement) -> str:
    """With the fastest peer, and any other that has a target."""
    ranked = sorted(found.rivals, key=lambda rival: rival.seconds)
    shown = ranked[:1] + [rival for rival in ranked[1:] if rival.target]
    memory = f"{found.peak_bytes / 1e6:,.0f}"
    if found.designs:
        memory += f"; {found.designs:.2f} designs"
    rivals = zip(*(_cells(rival, found.warm) for rival in shown), strict=True)
    against = ["<br>".join(cells) if any(cells) else "" for cells in rivals] or [""] * 3
    return _joined(name, found.title, _time(found.first), _time(found.warm), memory, *against)


def failure(name: str, reason: str) -> str:
    return _joined(name, f"**failed**: {reason}", *[""] * 6)


def write(lines: dict[str, str], order: list[str]) -> None:
    """Replace these rows, and keep the others that are in `order`."""
    before, old, after = re.split(f"{_START}|{_END}", PAGE.read_text(encoding="utf-8"))
    found = {match[1]: match[0] for match in re.finditer(r"^\| `(\S+)` \|.*", old, re.MULTILINE)}
    machine = _machine()
    if found.keys() & set(order) - lines.keys() and machine not in old:
        raise SystemExit(f"Not written: the other rows are from another machine than\n{machine}")
    found |= lines
    table = "\n".join([HEADER, *(found[name] for name in order if name in found)])
    write_atomically(PAGE, f"{before}{_START}\n{machine}\n\n{table}\n{_END}{after}".encode())


def _machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hardware = f"{len(os.sched_getaffinity(0))} {(names or [platform.machine()])[0]} cores"
    if jax.default_backend() != "cpu":
        hardware += f" and {jax.devices()[0].device_kind}"
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return f"Measured on {hardware}, with Python {platform.python_version()}, {versions}."


def _cells(rival: Rival, warm: float) -> tuple[str, str, str]:
    ratio = rival.seconds / warm
    target = f"{rival.target:.3g}" if rival.target else ""
    return (
        f"{rival.name}: {_time(rival.seconds)}",
        _bold(f"{ratio:,.{2 if ratio < 10 else 0}f}", ratio < 1),
        _bold(target, ratio < (rival.target or 0)),
    )


def _bold(text: str, is_bad: bool) -> str:
    return f"**{text}**" if is_bad else text


def _time(seconds: float) -> str:
    unit, each = ("s", 1) if seconds >= 0.1 else ("ms", 1e-3) if seconds >= 1e-4 else ("µs", 1e-6)
    value = seconds / each
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f}\N{NO-BREAK SPACE}{unit}"


def _joined(name: str, *cells: str) -> str:
    return f"| `{name}` | " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

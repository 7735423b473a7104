"""What a check found, and the comparison of two arrays that names the entry that differs."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from jaxtests.support.tables import Table, Tabular

_RATIOS = {-1.0: "the sign", 2.0: "a factor of 2", 0.5: "a factor of 2", 0.0: "a missing term"}


class Finding(NamedTuple):
    check: str
    result: Literal["pass", "FAIL", "n/a"]
    detail: str


class Gap(NamedTuple):
    """Two arrays with an entry for each parameter, or pair of them, that ought to agree."""

    given: np.ndarray
    expected: np.ndarray
    #: How far apart each pair of entries may be.
    allowed: np.ndarray | float
    where: str


def compare(
    check: str, words: tuple[str, str], names: Sequence[str], gaps: Iterable[Gap]
) -> Finding:
    """A pass, or the entry that is furthest out. `words` name the two sides."""
    worst, count = (1.0, ""), 0
    wrong: dict[str, None] = {}
    for given, expected, allowed, where in gaps:
        count += 1
        with np.errstate(all="ignore"):
            excess = np.where(given == expected, 0.0, abs(given - expected) / allowed)
        excess = np.nan_to_num(excess, nan=np.inf)
        for at in map(tuple, np.argwhere(excess > 1)):
            entry = ", ".join(names[j] for j in sorted(at))
            wrong[f"({entry})" if len(at) > 1 else entry] = None
        at = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
        if excess[at] > worst[0]:
            one, other = given[at], expected[at]
            hints = [
                v for ratio, v in _RATIOS.items() if abs(one - ratio * other) < 1e-6 * abs(other)
            ]
            entry = f"[{', '.join(names[j] for j in at)}] " if at else ""
            text = f"{entry}{words[0]} {one:.6g}, {words[1]} {other:.6g}, at {where}."
            worst = excess[at], text + "".join(f" That suggests {hint}." for hint in hints)
    if not count:
        return Finding(check, "FAIL", "logpdf is finite at no observation that was tried; pass y.")
    if not worst[1]:
        return Finding(check, "pass", f"in {count:,} comparison{'s' * (count > 1)}")
    others = f" Entries that differ: {'; '.join(list(wrong)[:8])}." * (len(wrong) > 1)
    return Finding(check, "FAIL", worst[1] + others)


@dataclasses.dataclass(frozen=True, repr=False)
class Checks(Tabular):
    """One finding for each check, by name: `checks["score"].detail`."""

    model: str
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        """Whether no check failed. Some may not have applied."""
        return not self.failed

    @property
    def failed(self) -> list[str]:
        """The names of the checks that failed."""
        return [finding.check for finding in self.findings if finding.result == "FAIL"]

    def __getitem__(self, check: str) -> Finding:
        return {finding.check: finding for finding in self.findings}[check]

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> Table:
        verdict = "no check failed" if self.ok else f"{len(self.failed)} failed"
        columns = dict(
            zip(Finding._fields, map(list, zip(*self.findings, strict=True)), strict=True)
        )
        return Table(f"Checks of {self.model}: {verdict}", columns)

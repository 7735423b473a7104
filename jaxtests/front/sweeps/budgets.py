"""How many replicates a cell takes: a count, or enough for a target standard error."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from jaxtests.base.engine import MOST_REPLICATES
from jaxtests.front.sweeps.schema import Config
from jaxtests.support.errors import whole_number

_MOST_FOR_A_TARGET = 10_000_000
_CHECKS = [step * 10**power for power in range(2, 9) for step in (10, 15, 20, 30, 40, 50, 70)]


class Budget(NamedTuple):
    #: The replicate counts at which a cell may stop; it stops at the last in any case.
    checks: list[int]
    target_se: float | None = None
    #: Whether the tallies of runs of replicates add up. If not, a cell is one piece.
    splits: bool = True
    is_exact: bool = False

    @staticmethod
    def of(config: Config, default: int, *, fewest: int = 1, splits: bool = True) -> "Budget":
        target = config.target_se
        default = default if target is None else _MOST_FOR_A_TARGET
        most = whole_number(
            "reps", default if config.reps is None else config.reps, 1, MOST_REPLICATES
        )
        early = [check for check in _CHECKS if target and fewest <= check < most]
        return Budget([*early, most], target, splits)

    @property
    def likely_most(self) -> int:
        """The replicates that a rate of one half would take."""
        needed = 0.25 / max(self.target_se or 0, 1e-9) ** 2
        return next((check for check in self.checks if check >= needed), self.checks[-1])


EXACT = Budget([1], splits=False, is_exact=True)


def worst_rate_error(rates: Iterable[float], reps: int) -> float:
    """With two more of each outcome, so that a rate of 0 so far does not seem certain."""
    shrunk = ((rate * reps + 2) / (reps + 4) for rate in rates)
    return max(math.sqrt(rate * (1 - rate) / reps) for rate in shrunk)

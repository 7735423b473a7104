"""What a test needs from the exact law of its statistic, and the tests that reject in its tails."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from jaxtests.optimal.rules import exact
from jaxtests.support.errors import InputError, unknown
from jaxtests.support.tables import cell

Alternative = Literal["two-sided", "less", "greater"]
Side = Literal["above", "below", "outside"]


class Cutoff(NamedTuple):
    """Reject beyond `critical`; at it, with probability `gamma`."""

    critical: float
    gamma: float


class SamplingLaw:
    """The law of a statistic. The defaults suit one that is continuous and symmetric."""

    discrete = False
    #: The values that the statistic can take under some parameter.
    possible = -math.inf, math.inf

    def log_tail(self, t: float, upper: bool) -> float:
        """The log of the chance of `t` or more; if not `upper`, of `t` or less."""
        raise NotImplementedError

    def quantile(self, level: float, upper: bool) -> float:
        raise NotImplementedError

    def cutoff(self, level: float, upper: bool) -> Cutoff:
        """The tail whose probability is `level`."""
        return Cutoff(self.quantile(level, upper), 0.0)

    def beyond(self, cutoff: Cutoff, upper: bool) -> float:
        """The chance that `cutoff` rejects."""
        return math.exp(self.log_tail(cutoff.critical, upper))

    def two_sided(self, alpha: float) -> tuple[Cutoff, Cutoff]:
        """The lower and upper tails of the best two-sided test."""
        return self.cutoff(alpha / 2, False), self.cutoff(alpha / 2, True)

    def log_two_sided(self, t: float) -> float:
        """The log of the smallest level at which `two_sided` is sure to reject `t`."""
        return min(self.log_tail(t, False), self.log_tail(t, True)) + math.log(2)


class Tails(NamedTuple):
    """A test that rejects in one tail of a statistic, or in both."""

    side: Side
    #: By whether the tail is the upper one; the lower comes first.
    cutoffs: dict[bool, Cutoff]

    @staticmethod
    def of(law: SamplingLaw, side: Side, alpha: float) -> "Tails":
        if side == "outside":
            return Tails(side, dict(zip((False, True), law.two_sided(alpha), strict=True)))
        return Tails(side, {side == "above": law.cutoff(alpha, side == "above")})

    def field(self, name: str) -> Any:
        """`critical` or `gamma`: a number, or a pair for two tails."""
        values = tuple(getattr(cutoff, name) for cutoff in self.cutoffs.values())
        return values if len(values) > 1 else values[0]

    @property
    def is_randomised(self) -> bool:
        return any(cutoff.gamma for cutoff in self.cutoffs.values())

    def nonrandomised(self) -> "Tails":
        return Tails(self.side, {up: Cutoff(c.critical, 0.0) for up, c in self.cutoffs.items()})

    def rate(self, law: SamplingLaw) -> float:
        return min(sum(law.beyond(cutoff, upper) for upper, cutoff in self.cutoffs.items()), 1.0)

    def phi(self, t: Any) -> Any:
        return sum(
            (t > critical if upper else t < critical) + gamma * (t == critical)
            for upper, (critical, gamma) in self.cutoffs.items()
        )

    def log_pvalue(self, null: SamplingLaw, t: float) -> float:
        if self.side == "outside":
            return null.log_two_sided(t)
        return null.log_tail(t, self.side == "above")

    def in_words(self, statistic: str) -> list[str]:
        return [
            f"Rejects if {statistic} {'>' if upper else '<'} {exact(critical)}"
            + (f"; at {exact(critical)}, with probability {cell(gamma)}." if gamma else ".")
            for upper, (critical, gamma) in self.cutoffs.items()
        ]


def side_for(alternative: str, *, increasing: bool = True) -> Side:
    """Where to reject, for a statistic that rises or falls with the parameter."""
    choices = ["two-sided", "less", "greater"]
    if alternative not in choices:
        raise InputError(unknown("alternative", alternative, choices))
    if alternative == "two-sided":
        return "outside"
    return "above" if (alternative == "greater") == increasing else "below"


def first_true(holds: Callable[[int], bool], guess: int, low: float, high: float) -> int:
    """The first whole number from `low` on at which `holds`, which stays true; else `high`."""
    left = right = int(min(max(guess, low), high))
    step = 1
    if holds(right):
        while (left := right - step) >= low and holds(left):
            right, step = left, 2 * step
        left = int(max(left, low - 1))
    else:
        while (right := left + step) < high and not holds(right):
            left, step = right, 2 * step
        right = int(min(right, high))
    while right - left > 1:
        middle = (left + right) // 2
        left, right = (left, middle) if holds(middle) else (middle, right)
    return right

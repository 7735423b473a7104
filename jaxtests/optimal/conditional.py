"""Two Poisson or two binomial samples, compared given their total: the UMP unbiased tests."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from jaxtests.optimal.counts import LARGEST_COUNT, Binomial, CountLaw, Hypergeometric, Poisson
from jaxtests.optimal.karlin_rubin import TailTest
from jaxtests.optimal.rules import numbers
from jaxtests.optimal.sampling import Alternative, Tails, side_for
from jaxtests.support.errors import InputError, probability, whole_number
from jaxtests.support.tables import Table

MOST_TRIALS = 10**9
_MOST_TOTALS = 5000
_LEFT_OUT = 1e-13


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Conditional(TailTest):
    """A test on the first sample's count, whose law given the total is free of the common rate."""

    statistic: int
    total: int
    title: str
    reference: str
    #: The first count's law under the null, given a total.
    given_total: Callable[[int], CountLaw]
    #: Each sample's law at a true rate or probability.
    samples: tuple[Callable[[float], CountLaw], ...]
    randomised: bool = True

    kind = "UMPU"

    @property
    def nonrandomised(self) -> Self:
        """The same test, accepting wherever this one would draw lots."""
        return dataclasses.replace(super().nonrandomised, randomised=False)

    @property
    def log_pvalue(self) -> float:
        return self.tails.log_pvalue(self.null_law, self.statistic)

    @property
    def pvalue(self) -> float:
        """The smallest level at which the test is sure to reject these counts."""
        return math.exp(self.log_pvalue)

    @property
    def phi(self) -> float:
        """The chance of rejecting these counts."""
        return float(self.tails.phi(self.statistic))

    def power_at(self, truth: Any) -> float:
        """The exact power over all totals, at a pair of true rates or probabilities."""
        values = _pair("truth", truth)
        laws = [law(value) for law, value in zip(self.samples, values, strict=True)]
        ends = [[law.cutoff(_LEFT_OUT, up).critical for up in (False, True)] for law in laws]
        if sum(high - low for low, high in ends) > _MOST_TOTALS:
            raise InputError(
                f"the power is a sum over more than {_MOST_TOTALS:,} likely totals. With counts "
                "this large the normal approximation is accurate: use ump on a normal mean."
            )
        first, second = (np.arange(low, high + 1, dtype=int) for low, high in ends)
        one, other = (
            np.exp([law.log_pmf(count) for count in counts.tolist()])
            for law, counts in zip(laws, (first, second), strict=True)
        )
        power = 0.0
        for total in range(first[0] + second[0], first[-1] + second[-1] + 1):
            tails = Tails.of(self.given_total(total), self.tails.side, self.alpha)
            tails = tails if self.randomised else tails.nonrandomised()
            fits = (total - first >= second[0]) & (total - first <= second[-1])
            power += one[fits] * other[total - first[fits] - second[0]] @ tails.phi(first[fits])
        return min(float(power), 1.0)

    def table(self) -> Table:
        notes = [
            *self.tails.in_words("the first count"),
            f"UMP unbiased. Exact, from {self.reference} tails given the total of {self.total:,}.",
        ]
        title = f"{self.title}: {self.alternative} test at level {self.alpha:g}"
        return Table(title, self._versions("size", "statistic", "pvalue", "phi"), notes)


def two_poisson(
    counts: Any,
    *,
    exposures: Any = (1.0, 1.0),
    ratio: float = 1.0,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
) -> Conditional:
    """Test whether the first rate is `ratio` times the second. `"greater"` means it is more.

    >>> round(two_poisson([12, 4], alternative="greater").pvalue, 6)
    0.038406
    """
    first, second = (
        whole_number("each count", count, 0, LARGEST_COUNT) for count in _pair("counts", counts)
    )
    times = _pair("exposures", exposures)
    scale = numbers(ratio, whole=False, name="ratio")
    if scale.shape or not all(0 < value < math.inf for value in [*times, float(scale)]):
        raise InputError(f"exposures and ratio must be positive numbers; got {times} and {ratio}.")
    odds = float(scale) * times[0] / times[1]
    if not 1e-9 <= odds <= 1e9:
        raise InputError(
            f"the null expects {odds:.3g} times as many events in the first sample; the limits are "
            "1e-9 and 1e9. Check the exposures' units, or take one rate as known and use ump."
        )

    def sample(time: float) -> Callable[[float], CountLaw]:
        def law(rate: float) -> CountLaw:
            if not 0 <= rate * time <= LARGEST_COUNT:
                raise InputError(f"each rate must be from 0 to {LARGEST_COUNT / time:g}.")
            return Poisson(rate * time)

        return law

    return _conditional(
        (first, second),
        (f"Two Poisson rates in the ratio {float(scale):g}", "binomial"),
        lambda total: Binomial(total, odds / (1 + odds)),
        tuple(map(sample, times)),
        alternative,
        alpha,
    )


def two_binomial(
    successes: Any, trials: Any, *, alternative: Alternative = "two-sided", alpha: float = 0.05
) -> Conditional:
    """Test whether two probabilities are equal. `"greater"` means the first is larger.

    One-sided, its p-value is that of Fisher's exact test.

    >>> round(two_binomial([7, 2], [10, 10], alternative="greater").pvalue, 6)
    0.034889
    """
    sizes = [whole_number("trials", size, 1, MOST_TRIALS) for size in _pair("trials", trials)]
    first, second = (
        whole_number("successes", count, 0, size)
        for count, size in zip(_pair("successes", successes), sizes, strict=True)
    )

    def sample(size: int) -> Callable[[float], CountLaw]:
        return lambda p: Binomial(size, probability("each of truth", p, 0.3, closed=True))

    return _conditional(
        (first, second),
        ("Two equal binomial probabilities", "hypergeometric"),
        lambda total: Hypergeometric(sizes[0], sizes[1], total),
        tuple(map(sample, sizes)),
        alternative,
        alpha,
    )


def _conditional(
    counts: tuple[int, int],
    names: tuple[str, str],
    given_total: Callable[[int], CountLaw],
    samples: tuple[Callable[[float], CountLaw], ...],
    alternative: Alternative,
    alpha: float,
) -> Conditional:
    alpha, law = probability("alpha", alpha, 0.05), given_total(sum(counts))
    tails = Tails.of(law, side_for(alternative), alpha)
    return Conditional(
        alpha, alternative, tails, law, counts[0], sum(counts), *names, given_total, samples
    )


def _pair(name: str, given: Any) -> list[float]:
    values = numbers(given, whole=False, name=name)
    if values.shape != (2,):
        raise InputError(f"{name} must be two numbers, one for each sample; got {given!r:.60}.")
    return values.tolist()

"""The smallest test of fixed size between two points: what a sequential test is judged against."""

import bisect
import functools
import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtests.base.model import Model
from jaxtests.sequential.evaluation import simulate
from jaxtests.sequential.grids import line_of
from jaxtests.sequential.laws import Lattice, Normal, law_of
from jaxtests.sequential.ratios import sprt
from jaxtests.sequential.sources import World
from jaxtests.sequential.steppers import NUMBER, bind_rule, revised

#: Outcomes in rising order of the likelihood ratio, with their chances under h0 and under h1.
Outcomes = tuple[np.ndarray, np.ndarray]

_LARGEST = 10**9


def smallest_fixed_n(
    model: Model, points: list[Any], targets: list[float], guess: float, seed: int, options: dict
) -> int | None:
    """For the Neyman-Pearson test. It is exact where `exact` is, and otherwise simulated."""
    rule = sprt(model, h0=points[0], h1=points[1])
    world = World.of(rule, model, points, options["x"], options["settings"])
    null, other = (law_of(world, point) for point in world.points)
    alpha, beta = targets
    if isinstance(null, Normal) and isinstance(other, Normal) and math.isclose(null.sd, other.sd):
        quantiles = sum(map(statistics.NormalDist().inv_cdf, targets))
        return math.ceil((quantiles * null.sd / (other.mean - null.mean)) ** 2 - 1e-9)
    line = line_of(bind_rule(rule, (NUMBER, None)), null) if isinstance(null, Lattice) else None
    if line is not None and isinstance(null, Lattice) and isinstance(other, Lattice):
        outcomes: Callable[[int], Outcomes] = functools.partial(
            _summed, null, other, line.slope > 0
        )
    else:
        plain = options | {"importance": False, "progress": False, "seed": seed}
        outcomes = functools.partial(_simulated, rule, points, plain)

    def misses(n: int, *, randomised: bool) -> float:
        under_null, under_other = (side[::-1] for side in outcomes(n))
        size = under_null.cumsum()
        edge = int(np.searchsorted(size, alpha * (1 + 1e-12), "right"))
        if edge == len(size):
            return 0.0
        spare = (alpha - size[edge] + under_null[edge]) / under_null[edge] * randomised
        return float(under_other[edge:].sum() - spare * under_other[edge])

    # The randomised test gains with every observation, and no other test needs fewer.
    most = math.ceil(guess)
    while misses(most, randomised=True) > beta:
        if (most := 2 * most) > _LARGEST:
            return None
    n = 1 + bisect.bisect(range(1, most), False, key=lambda n: misses(n, randomised=True) <= beta)
    while misses(n, randomised=False) > beta:
        n += 1
    return n


def _summed(null: Lattice, other: Lattice, is_rising: bool, n: int) -> Outcomes:
    laws = null.summed(n), other.summed(n)
    first, end = min(law.first for law in laws), max(law.first + len(law.mass) for law in laws)
    both = [np.pad(mass, (start - first, end - start - len(mass))) for start, mass in laws]
    return tuple(side if is_rising else side[::-1] for side in both)  # type: ignore[return-value]


def _simulated(rule: Any, points: list[Any], options: dict, n: int) -> Outcomes:
    """The ratio reweights draws from either point, so both together reach both far tails."""
    once = revised(rule, start=float(n), max_n=float(n))
    found = simulate(once, rule.model, truth=points, keep=True, **options)
    ratios = np.concatenate([kept.statistic for kept in found.paths])  # type: ignore[union-attr]
    values, counts = np.unique(ratios.round(9), return_counts=True)
    shares = 2 * counts / len(ratios)
    return shares * np.exp(-np.logaddexp(0, values)), shares * np.exp(-np.logaddexp(0, -values))

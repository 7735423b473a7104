"""The smallest sample with which an exact test reaches a given power."""

import dataclasses
import functools
from collections.abc import Callable

from jaxtests.base.model import Model
from jaxtests.optimal.families import stand_ins
from jaxtests.optimal.karlin_rubin import (
    MOST_OBSERVATIONS,
    UniformlyBest,
    build,
    find_reduction,
    read_null,
)
from jaxtests.optimal.points import Point, whole_point
from jaxtests.optimal.sampling import Alternative, first_true
from jaxtests.support.errors import InputError, probability

_MOST_TEETH = 20_000


def sample_size(
    model: Model,
    *,
    null: Point,
    truth: Point,
    power: float = 0.8,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
    randomised: bool = False,
) -> UniformlyBest:
    """The test of `ump` with the smallest `n` whose power at `truth` is `power` or more.

    Unless `randomised`, a test of counts never draws lots. Its power is then a sawtooth in `n`, so
    a slightly larger sample can fall short.

    >>> import jaxtests as jt
    >>> coin, null, truth = jt.models.bernoulli(), {"p": 0.05}, {"p": 0.15}
    >>> test = sample_size(coin, null=null, truth=truth, power=0.9, alternative="greater")
    >>> test.n, test.critical
    (77, 7)
    """
    parameter, values = read_null(model, null, alternative)
    alpha, wanted = probability("alpha", alpha, 0.05), probability("power", power, 0.8)
    reduction = find_reduction(model, parameter, ())
    given = whole_point(model.params, truth, "truth", stand_ins(model, reduction))
    point = {name: float(value) for name, value in given.items()}
    effect = point[parameter] - values[parameter]
    if effect == 0 or alternative == ("less" if effect > 0 else "greater"):
        raise InputError(
            f"{parameter} = {point[parameter]:g} satisfies the null, so no sample has power there. "
            "Change truth or alternative."
        )

    @functools.lru_cache(maxsize=256)
    def at(n: int) -> UniformlyBest:
        return dataclasses.replace(
            build(model, parameter, values, n, alternative, alpha), truth=point
        )

    smallest = reduction.smallest_n
    # Randomised, a larger sample is never worse: it could ignore its last observation.
    n = first_true(lambda n: at(n).power >= wanted, smallest, smallest, MOST_OBSERVATIONS)
    if at(n).power < wanted:
        raise InputError(
            f"no n up to {MOST_OBSERVATIONS:.0e} has that power; truth is too close to the null."
        )
    return at(n) if randomised else _first_tooth(lambda n: at(n).nonrandomised, n, wanted)


def _first_tooth(at: Callable[[int], UniformlyBest], n: int, wanted: float) -> UniformlyBest:
    """Search on from `n`, skipping runs of sample sizes that share their critical values."""
    for _ in range(_MOST_TEETH):
        if at(n).power >= wanted:
            return at(n)
        n = _next_change(at, n, wanted)
    raise InputError(
        f"the sample is above {n:,}, too large to search without randomising. Pass "
        "randomised=True, which differs by under 0.1% at this size."
    )


def _next_change(at: Callable[[int], UniformlyBest], n: int, wanted: float) -> int:
    def tooth(size: int) -> tuple[float, ...]:
        test = at(size)
        # When most trials succeed, it is the critical number of failures that stays the same.
        most = test.null_law.possible[1] if test.null.get("p", 0) > 0.5 else 0
        return tuple(cutoff.critical - most for cutoff in test.tails.cutoffs.values())

    start = tooth(n)
    return first_true(
        lambda size: tooth(size) != start or at(size).power >= wanted,
        n + 1,
        n + 1,
        MOST_OBSERVATIONS,
    )

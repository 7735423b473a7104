"""The few padded sizes that a grid's sample sizes share. No draw depends on the choice."""

import itertools

from jaxtests.base.data import bucket
from jaxtests.base.engine import cores
from jaxtests.base.runtime import on_cpu

# The numbers that a core, or a card, gets through in the time that a size takes to compile.
_COMPILE_WORK_A_CORE, _COMPILE_WORK_A_CARD = 6e7, 1e10


def shared_sizes(work_a_row: dict[int, float]) -> dict[int, int]:
    """The padded size for each n that makes least of compiling and padding together."""
    compiling = _COMPILE_WORK_A_CORE * cores() if on_cpu() else _COMPILE_WORK_A_CARD
    # Sizes in one bucket always share, which keeps the search short.
    groups = [list(group) for _, group in itertools.groupby(sorted(work_a_row), bucket)]
    sizes, weights = [g[-1] for g in groups], [sum(work_a_row[n] for n in g) for g in groups]
    # The least cost of the smallest i sizes, and those among them that it compiles.
    best: list[tuple[float, list[int]]] = [(0.0, [])]
    for last, size in enumerate(sizes, start=1):
        best.append(
            min(
                (cost + compiling + size * sum(weights[first:last]), [*chosen, size])
                for first, (cost, chosen) in enumerate(best)
            )
        )
    return {n: next(size for size in best[-1][1] if size >= n) for n in work_a_row}

"""How a row of the table is declared.

A feature is a generator under `@rows`, which names its sizes. It makes the input, yields `Ours`,
and then yields any `Peer`s. It resumes only after our first call and peak memory are measured, so
it imports its peers there:

    @rows(small=200, large=5_000_000)
    def auc(n: int) -> Contenders:
        labels, scores = ...
        yield Ours(f"`roc`, {n:,} scores", lambda: roc(labels, scores).auc)
        from sklearn.metrics import roc_auc_score
        yield Peer("scikit-learn", lambda: roc_auc_score(labels, scores), target=5)

In `classification.py`, that makes the rows `classification.auc.small` and `.large`. Each runs in a
process of its own, in an empty working folder. `--quick` runs only a feature's first size.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numpy.typing import ArrayLike


class Ours(NamedTuple):
    #: The call and its input, in Markdown.
    title: str
    #: Returns the numbers that the peers must agree with. It may be a `Command`.
    run: Callable[[], ArrayLike]
    #: How many calls one `run` makes; the warm time is for each.
    calls: int = 1
    #: If given, the memory that a call allocates is also shown in copies of the design.
    design_bytes: int | None = None


class Peer(NamedTuple):
    name: str
    #: Returns our numbers, or the first of them.
    run: Callable[[], ArrayLike]
    #: How many times as fast as this peer jaxtests aims to be.
    target: float | None = None
    #: How far its answers may be from ours, relatively or absolutely.
    tolerance: float = 1e-6
    #: A slow loop does only this share of the job, and its time is scaled up.
    share: float = 1.0
    #: It is slow and compiles nothing, so its first call counts as warm.
    once: bool = False


Contenders = Iterator[Ours | Peer]

#: For what must last until a row has been timed, such as a cluster.
CLEANUP = contextlib.ExitStack()

#: By name, in the order of their declaration.
ROWS: dict[str, Callable[[], Contenders]] = {}


def rows(**sizes: Any) -> Callable[[Callable[..., Contenders]], Callable[..., Contenders]]:
    """Declare a row for each size, the smallest first: an argument, or a tuple of arguments."""

    def declare(feature: Callable[..., Contenders]) -> Callable[..., Contenders]:
        group = feature.__module__.rpartition(".")[2]
        for size, given in sizes.items():
            arguments = given if isinstance(given, tuple) else (given,)
            ROWS[f"{group}.{feature.__name__}.{size}"] = functools.partial(feature, *arguments)
        return feature

    return declare

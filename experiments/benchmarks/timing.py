"""Timing that is fair to both sides: one process, one input, turns taken, answers compared."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Contender(NamedTuple):
    name: str
    #: Returns the answers, one row per data set. A slow peer may do only the first few.
    run: Callable[[], np.ndarray]
    #: How many times as fast as this peer jaxtests aims to be.
    target: float | None = None
    #: How far its answers may be from ours.
    tolerance: float = 1e-6


def race(title: str, ours: Contender, peers: list[Contender], *, turns: int = 15) -> None:
    """Print each contender's first-call and median warm time per data set, and our ratio to it."""
    everyone = [ours, *peers]
    firsts, answers = zip(*(_timed(contender.run) for contender in everyone), strict=True)
    for peer, answer in zip(peers, answers[1:], strict=True):
        np.testing.assert_allclose(
            answers[0][: len(answer)],
            answer,
            rtol=peer.tolerance,
            atol=peer.tolerance,
            err_msg=peer.name,
        )
    times: list[list[float]] = [[] for _ in everyone]
    for _ in range(turns):
        for contender, taken, answer in zip(everyone, times, answers, strict=True):
            # Thread pools spin for a while after their work, which would slow the next in line.
            time.sleep(0.2)
            taken.append(_timed(contender.run)[0] / len(answer))
    warm = [statistics.median(taken) for taken in times]

    print(f"\n{title}\n{'':28}{'first call':>11}{'warm, each':>14}{'ratio':>9}{'target':>8}")
    for contender, first, each in zip(everyone, firsts, warm, strict=True):
        shown = f"{each:11.2f} s " if each > 0.1 else f"{each * 1e6:11,.1f} us"
        line = f"{contender.name:28}{first:9.2f} s{shown}"
        if contender is not ours:
            line += f"{each / warm[0]:8.2f}x"
        if contender.target:
            verdict = "met" if each / warm[0] >= contender.target else "UNMET"
            line += f"{contender.target:7.3g}x  {verdict}"
        print(line, flush=True)


def _timed(run: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    began = time.perf_counter()
    answer = np.asarray(run())
    return time.perf_counter() - began, answer

"""Timing that is fair to both sides: one process, one input, turns taken, answers compared."""

import contextlib
import re
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.benchmarks.processes import Command
from experiments.benchmarks.rows import CLEANUP, Contenders, Ours, Peer
from jaxtests.base import effort

#: Turns go on until there are so many or they have taken so many seconds; a target earns more.
_USUAL, _WITH_TARGET, _QUICK = (3, 1.5), (9, 5.0), (1, 0.0)
#: A turn repeats a short call for at least this long.
_TURN_SECONDS = 0.03
#: Thread pools spin for a while after their work, which would slow the next in line.
_REST_SECONDS = 0.12


class Rival(NamedTuple):
    name: str
    seconds: float
    target: float | None


class Measurement(NamedTuple):
    title: str
    first: float
    warm: float
    peak_bytes: int
    designs: float | None
    rivals: list[Rival]


def measure(feature: Callable[[], Contenders], *, quick: bool = False) -> Measurement:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), CLEANUP:
        contenders = feature()
        ours = next(contenders)
        assert isinstance(ours, Ours)
        Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of making the input.
        first, answer = _timed(ours.run)
        assert np.isfinite(answer).all(), f"our answer is {answer}"
        peak = ours.run.peak_bytes if isinstance(ours.run, Command) else _peak_bytes()
        if not quick:
            # Kernels are optimised once they have done enough work; this is as if they had. For a
            # command, the run fills its compile cache.
            effort.WORTH_OPTIMISING = 0
            ours.run()
        designs = _allocated(ours.run) / ours.design_bytes if ours.design_bytes else None
        peers = [peer for peer in contenders if isinstance(peer, Peer)]
        warm, *theirs = _warm_times(ours, peers, answer, quick)
    rivals = [
        Rival(peer.name, seconds / peer.share / ours.calls, peer.target)
        for peer, seconds in zip(peers, theirs, strict=True)
    ]
    return Measurement(ours.title, first, warm / ours.calls, peak, designs, rivals)


def _warm_times(ours: Ours, peers: list[Peer], answer: np.ndarray, quick: bool) -> list[float]:
    repeated, times = {0: ours.run}, [[] for _ in range(1 + len(peers))]
    for place, peer in enumerate(peers, 1):
        seconds, theirs = _timed(peer.run)
        close = {"rtol": peer.tolerance, "atol": peer.tolerance}
        mine = answer if peer.share == 1 else answer[: len(theirs)]
        np.testing.assert_allclose(mine, theirs, **close, err_msg=f"{peer.name} disagrees")
        if peer.once:
            times[place].append(seconds)
        else:
            repeated[place] = peer.run
    turns, seconds = _QUICK if quick else _WITH_TARGET if any(p.target for p in peers) else _USUAL
    deadline = time.perf_counter() + seconds
    for _ in range(turns):
        for place, run in repeated.items():
            time.sleep(_REST_SECONDS if peers else 0)
            times[place].append(_turn(run))
        if time.perf_counter() > deadline:
            break
    return [statistics.median(taken) for taken in times]


def _turn(run: Callable[[], object]) -> float:
    taken: list[float] = []
    deadline = time.perf_counter() + _TURN_SECONDS
    while (began := time.perf_counter()) < deadline or not taken:
        run()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken)


def _timed(run: Callable[[], object]) -> tuple[float, np.ndarray]:
    began = time.perf_counter()
    answer = run()
    return time.perf_counter() - began, np.asarray(answer, float).ravel()


def _peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:(.*)kB", Path("/proc/self/status").read_text())[0])


def _allocated(run: Callable[[], object]) -> int:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak

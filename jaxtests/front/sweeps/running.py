"""Computing the pieces that a ledger lacks, here or wherever an executor sends them."""

import collections
import concurrent.futures as futures
import contextlib
import functools
import itertools
import json
import time
from collections.abc import Hashable, Iterator
from typing import Protocol

from jaxtests.base import effort
from jaxtests.base.engine import on_device
from jaxtests.base.mappings import release_kernels_past
from jaxtests.base.progress import Progress
from jaxtests.base.runtime import devices, turns
from jaxtests.front import environment
from jaxtests.front.sweeps.folders import Folder
from jaxtests.front.sweeps.kinds import Cell
from jaxtests.front.sweeps.ledgers import Account, Ledger, Piece
from jaxtests.front.sweeps.planning import Sweep
from jaxtests.support.errors import JaxtestsError

# A piece lasts a twentieth of the run so far, within these seconds. That bounds what a kill loses
# and what the last piece keeps the others waiting.
_SHORTEST, _LONGEST, _SHARE = 0.25, 10.0, 1 / 20
#: The numbers in a piece before any has been timed.
LEAST_WORK = 2**22


class Pool(Protocol):
    def submit(self, account: Account, part: range, is_long: bool) -> futures.Future[Piece | str]:
        """Start a piece. It comes back as a message if it fails."""

    def room(self) -> int:
        """How many pieces to keep under way."""

    def explain(self, error: BaseException) -> str:
        """Why a piece was lost, if that is its cell's failure; else raise."""


def long_programs(sweep: Sweep, ledger: Ledger) -> set[Hashable]:
    """Those with so much work left that they should be compiled well from the start."""
    work, most = collections.defaultdict[Hashable, float](float), ledger.outline.budget.likely_most
    for account in ledger.accounts.values():
        cell = sweep.cell(account.index)
        work[cell.program] += account.is_open * (most - account.reps) * cell.work
    return {program for program, total in work.items() if total >= effort.WORTH_OPTIMISING}


def compute(cell: Cell, key: str, part: range, is_long: bool) -> Piece | str:
    began, token = time.perf_counter(), effort.MORE_TO_COME.set(is_long)
    try:
        # Through JSON, so that a fresh tally is just what a stored one is.
        tally = json.loads(json.dumps(cell.tally(part), default=lambda array: array.tolist()))
    except Exception as error:
        name = "" if isinstance(error, JaxtestsError) else f"{type(error).__name__}: "
        return f"{name}{error}"
    finally:
        effort.MORE_TO_COME.reset(token)
    if (seconds := time.perf_counter() - began) > _SHORTEST:
        # It may have compiled, and a grid can hold more shapes than a process has room for.
        release_kernels_past(0.75)
    return Piece(key, part.start, part.stop, tally, seconds, environment.describe(devices()))


class Threads:
    """Two pieces at a time on each device, so that one computes while the other is in Python."""

    def __init__(self, sweep: Sweep, executor: futures.Executor) -> None:
        self._sweep, self._executor = sweep, executor
        self._devices = itertools.cycle(turns())

    def submit(self, account: Account, part: range, is_long: bool) -> futures.Future[Piece | str]:
        cell = self._sweep.cell(account.index)
        work = functools.partial(compute, cell, account.key, part, is_long)
        return self._executor.submit(on_device, next(self._devices), work)

    def room(self) -> int:
        return 4 * len(devices())

    def explain(self, error: BaseException) -> str:
        raise error


@contextlib.contextmanager
def local(sweep: Sweep) -> Iterator[Pool]:
    executor = futures.ThreadPoolExecutor(2 * len(devices()), "jaxtests-sweep")
    try:
        yield Threads(sweep, executor)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


class _Pace:
    """Sizes pieces by how fast the latest ones ran."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._speeds: collections.deque[float] = collections.deque([0.0], 8)

    def size(self, cell: Cell) -> int:
        seconds = min(max((time.monotonic() - self._began) * _SHARE, _SHORTEST), _LONGEST)
        # The slower ones may have compiled.
        return max(int(max(max(self._speeds) * seconds, LEAST_WORK) / cell.work), 1)

    def note(self, cell: Cell, piece: Piece) -> None:
        self._speeds.append((piece.stop - piece.first) * cell.work / piece.seconds)


def fill(
    sweep: Sweep, ledger: Ledger, pool: Pool, folder: Folder | None, progress: bool | None
) -> None:
    """Run until every cell is done or has failed."""
    queue = collections.deque(account for account in ledger.accounts.values() if account.is_open)
    under_way: dict[futures.Future[Piece | str], Account] = {}
    pace, closed = _Pace(), len(ledger.accounts) - len(queue)
    long = long_programs(sweep, ledger)

    def record(account: Account, piece: Piece | str) -> None:
        if isinstance(piece, str):
            if account.failure is None and folder is not None:
                folder.save_failure(account.key, piece)
            account.failure = account.failure or piece
            return
        if folder is not None:
            folder.save(piece)
        pace.note(sweep.cell(account.index), piece)
        account.add([piece])
        # It may have passed a check and need more.
        queue.appendleft(account)

    with Progress(len(ledger.accounts), progress, "cells") as bar:
        try:
            while queue or under_way:
                room = pool.room()
                while queue and len(under_way) < room:
                    cell = sweep.cell(queue[0].index)
                    if part := queue[0].next_part(pace.size(cell)):
                        under_way[pool.submit(queue[0], part, cell.program in long)] = queue[0]
                    else:
                        queue.popleft()
                for future in futures.wait(under_way, 1.0, futures.FIRST_COMPLETED).done:
                    account = under_way.pop(future)
                    was_open = account.is_open
                    try:
                        piece = future.result()
                    except Exception as error:
                        piece = pool.explain(error)
                    record(account, piece)
                    closed += was_open and not account.is_open
                bar.reach(closed)
        finally:
            for future in under_way:
                future.cancel()

"""Pieces on a dask.distributed cluster. Workers get the study's recipe, and send back tallies."""

import concurrent.futures as futures
import contextlib
import functools
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax

from jaxtests.front import environment
from jaxtests.front.sweeps.keys import Hashed
from jaxtests.front.sweeps.ledgers import Account, Piece
from jaxtests.front.sweeps.planning import UNPICKLABLE, Sweep, pickled
from jaxtests.front.sweeps.running import Pool, compute
from jaxtests.support.errors import InputError, JaxtestsError

_CONNECT_SECONDS = 20
_RECOUNT_SECONDS = 2.0
_KEPT = "Finished pieces are kept; the same command goes on from there."
_LOST = f"the connection to the scheduler was lost. {_KEPT}"
# A worker's threads share its Python path and its planned studies.
_PLANNING = threading.Lock()


@functools.lru_cache(maxsize=2)
def _unpacked(parcel: bytes) -> tuple[Sweep, Hashed]:
    recipe, code = pickle.loads(parcel)
    return Sweep.of(recipe), code


def _on_worker(
    parcel: bytes, device: str | None, index: int, key: str, part: range, is_long: bool
) -> Piece | str:
    with environment.using(device, "a worker"), jax.enable_x64(True):
        try:
            with _PLANNING:
                sweep, code = _unpacked(parcel)
                is_same = sweep.key(index, code) == key
        except JaxtestsError as error:
            raise InputError(
                f"a worker cannot load the study: {error}\nList any data that your Python files "
                "read under files, and find it from __file__. Install what they import there."
            ) from None
        if not is_same:
            raise InputError(
                f"a worker, with jax {jax.__version__}, finds another model or design than this "
                "machine does. Give both the same versions of jax and jaxtests, and seed any "
                "random numbers that your files draw."
            )
        return compute(sweep.cell(index), key, part, is_long)


class Workers:
    def __init__(self, sweep: Sweep, client: Any, device: str | None) -> None:
        self._client, self._device = client, device
        self._executor = client.get_executor(pure=False)
        try:
            parcel = pickled((sweep.recipe, sweep.code()))
        except UNPICKLABLE as error:
            raise InputError(
                f"the study cannot be sent to workers: {error}. Put the model in a file, and name "
                "that in the config."
            ) from error
        # The result of a task, unlike scattered data, outlives the worker that holds it.
        self._parcel = client.submit(bytes, parcel, pure=False)
        self._threads, self._counted = -1, -_RECOUNT_SECONDS

    def submit(self, account: Account, part: range, is_long: bool) -> futures.Future[Piece | str]:
        given = self._parcel, self._device, account.index, account.key, part, is_long
        return self._asking(self._executor.submit, _on_worker, *given)

    def _asking(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except OSError:
            raise InputError(_LOST) from None
        except Exception:
            self._require_scheduler()
            raise

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise InputError(_LOST) from None

    def room(self) -> int:
        self._require_scheduler()
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            threads = sum(self._asking(self._client.nthreads).values())
            if not threads and self._threads:
                print("Waiting for workers to join the scheduler.", file=sys.stderr)
            self._threads, self._counted = threads, time.monotonic()
        # More than they can start, so that none waits and an adaptive cluster has cause to grow.
        return 3 * self._threads + 1

    def explain(self, error: BaseException) -> str:
        from distributed import KilledWorker

        if isinstance(error, KilledWorker):
            return "a piece of it killed each worker that tried it; they may lack the memory."
        if isinstance(error, JaxtestsError):
            raise error
        self._require_scheduler()
        raise InputError(
            f"the cluster could not run a piece: {type(error).__name__}: {error}\nCheck that the "
            f"scheduler is up and that its workers have this version of jaxtests. {_KEPT}"
        ) from error


@contextlib.contextmanager
def cluster(sweep: Sweep, client: Any, device: str | None) -> Iterator[Pool]:
    """`client` is a `distributed.Client`, or a scheduler's address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "a cluster needs dask.distributed: install jaxtests with its cluster extra."
        ) from None
    environment.check_name(device)
    with contextlib.ExitStack() as exits:
        if isinstance(client, str):
            try:
                opened = Client(client, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"no scheduler answers at {client}: {error}. Give the address that `dask "
                    "scheduler` printed, such as tcp://10.0.0.5:8786."
                ) from None
            client = exits.enter_context(opened)
        elif not isinstance(client, Client):
            raise InputError(f"client must be a distributed.Client or an address; got {client!r}.")
        yield Workers(sweep, client, device)

"""What a sweep costs above its computing, and what a second worker gains."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxtests as jt
from experiments.benchmarks.rows import CLEANUP, Contenders, Ours, Peer, rows

STUDY = {"model": "weibull", "null": {"shape": 1.0}, "truth": {"scale": 1.0}}


@rows(small=([20], 200), large=(range(20, 120, 10), 20_000))
def grid(sizes: list[int], reps: int) -> Contenders:
    shapes = np.linspace(1, 1.245, 50)

    def sizes_of_lr() -> np.ndarray:
        cells = {"n": sizes, "shape": shapes}
        results = jt.sweep(STUDY, "out", grid=cells, reps=reps, overwrite=True)
        return results.query("null_true and test == 'lr'")["rate"].to_numpy()

    def bare() -> list[float]:
        """As many replicates at each n, in one call."""
        given = {"truth": {"shape": 1.0, "scale": 1.0}, "null": {"shape": 1.0}}
        model, count = jt.models.weibull(), round(share * reps * len(shapes))
        return [jt.power(model, n=n, reps=count, **given).lr.rate for n in sizes]

    title = f"`sweep`, {len(sizes) * len(shapes)} cells of {reps:,}, stored, with the report"
    yield Ours(title, sizes_of_lr)
    share, target = (0.5, 1 / 1.1) if len(sizes) > 1 else (1, None)
    yield Peer("bare `power`", bare, target, 4 * np.sqrt(0.06 / reps), share)


@contextlib.contextmanager
def cluster(cores: list[int]) -> Iterator[Any]:
    """A scheduler on loopback, and a worker bound to each of these cores."""
    import distributed

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    options["scheduler_kwargs"] = {"dashboard": False}
    with contextlib.ExitStack() as exits:
        local = exits.enter_context(distributed.LocalCluster(n_workers=0, **options))
        client = exits.enter_context(distributed.Client(local, set_as_default=False))
        for core in cores:
            command = ["taskset", "-c", str(core), sys.executable, "-m", "dask", "worker"]
            command += [local.scheduler_address, "--host", "127.0.0.1", "--nthreads", "1"]
            command += ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            worker = exits.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            exits.callback(worker.kill)
        client.wait_for_workers(len(cores))
        yield client


@rows(small=20_000, large=600_000)
def workers(reps: int) -> Contenders:
    cores, cells = sorted(os.sched_getaffinity(0))[:2], {"n": 50, "shape": np.linspace(1, 1.3, 7)}
    clients = [CLEANUP.enter_context(cluster(own)) for own in (cores, cores[:1])]
    two, one = (
        lambda client=client: jt.sweep(STUDY, grid=cells, reps=reps, client=client)["rate"]
        for client in clients
    )
    yield Ours(f"`sweep` on two one-core dask workers, 7 cells of {reps:,}", two)
    yield Peer("one worker", one, 1.7 if reps > 100_000 else None)

"""A real scheduler and worker processes on loopback, each in an empty folder of its own."""

import concurrent.futures
import socket
import time
from pathlib import Path

import distributed
import jax
import pytest

import jaxtests as jt
from jaxtests.front.sweeps import clusters
from tests.examples import WEIBULL
from tests.front.sweeps.studies import CONFIGS, SMALL, assert_same, pieces, write_custom

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
LOOPBACK["scheduler_kwargs"] = {"dashboard": False}


@pytest.fixture(scope="module")
def cluster(spawn, tmp_path_factory):
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        arguments = ["-m", "dask", "worker", local.scheduler_address, "--host", "127.0.0.1"]
        arguments += [
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [spawn(*arguments, cwd=tmp_path_factory.mktemp("worker")) for _ in range(2)]
        client.wait_for_workers(2, timeout=300)
        yield client, workers


def test_a_large_cell_is_split_and_a_lost_worker_costs_only_its_piece(cluster, tmp_path):
    client, workers = cluster
    (tmp_path / "long.toml").write_text(SMALL)
    keys = {"reps": 4_000_000, "grid": {"n": 20, "mean": 0.5}, "estimates": "mean"}
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        sweep = thread.submit(jt.sweep, tmp_path / "long.toml", tmp_path, client=client, **keys)
        while not sweep.done() and not (
            pieces(tmp_path)
            and all(client.processing().values())
            and all(client.has_what().values())
        ):
            time.sleep(0.005)
        workers[0].kill()
        assert not sweep.done()
        results = sweep.result()
    assert len(client.nthreads()) == 1
    ends = sorted(tuple(map(int, name.split(".")[1].split("-"))) for name in pieces(tmp_path))
    assert len(ends) > 2
    assert [first for first, _ in ends[1:]] == [stop for _, stop in ends[:-1]]
    assert_same(results, jt.sweep(tmp_path / "long.toml", **keys))


def test_the_users_files_reach_the_workers_after_each_edit(cluster, command):
    for sd in (2.0, 3.25):
        write_custom(sd=sd)
        arguments = "custom.toml", "--out", "out", "--scheduler", cluster[0].scheduler.address
        assert command("run", *arguments)[0] == 0
        assert_same(jt.read_sweep("out"), jt.sweep("custom.toml"))


def test_data_files_go_when_they_are_listed(cluster, tmp_path):
    config = write_custom(tmp_path)
    (tmp_path / "sd.txt").write_text("1.5")
    (tmp_path / "spread.py").write_text(
        "import pathlib\nSD = float(pathlib.Path(__file__).with_name('sd.txt').read_text())"
    )
    with pytest.raises(jt.InputError, match=r"(?s)a worker cannot load.*sd.txt.*under files"):
        jt.sweep(config, client=cluster[0])
    assert_same(jt.sweep(config, client=cluster[0], files="sd.txt"), jt.sweep(config))


def test_a_worker_that_finds_another_model_is_refused(cluster, tmp_path):
    config = write_custom(tmp_path, sd="__import__('os').getpid()")
    with pytest.raises(jt.InputError, match="finds another model"):
        jt.sweep(config, tmp_path / "out", client=cluster[0])
    assert not pieces(tmp_path / "out")


def test_python_objects_and_a_rule_of_ones_own(cluster):
    def shifted(key, by):
        return {"y": WEIBULL.sample(key, {"shape": 1.0, "scale": 1.0}) + by}

    keys = {"kind": "custom", "function": shifted, "grid": {"by": [0.5]}, "target_se": 0.02}
    assert_same(jt.sweep(keys, client=cluster[0]), jt.sweep(keys))
    plan = CONFIGS / "inspection_plan.toml"
    rules = {"77": {"file": "rules/single_sample.py", "rule": "SingleSample"}}
    rules["77"] |= {"items": 77, "reject_at": 8}
    keys = {"rules": rules, "method": "simulate", "reps": 500, "grid": {"p": 0.1}}
    assert_same(jt.sweep(plan, client=cluster[0], **keys), jt.sweep(plan, **keys))


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="needs a machine with no GPU")
def test_a_worker_with_no_gpu_is_an_error(cluster, tmp_path):
    with pytest.raises(jt.InputError, match="finds none on a worker"):
        jt.sweep(write_custom(tmp_path), client=cluster[0], device="gpu")


def test_a_scheduler_that_goes_away_is_an_error(tmp_path):
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as local,
        distributed.Client(local.scheduler_address, set_as_default=False) as client,
        concurrent.futures.ThreadPoolExecutor(1) as thread,
    ):
        sweep = thread.submit(jt.sweep, write_custom(tmp_path), client=client)
        while not sweep.done() and len(local.scheduler.tasks) < 2:
            time.sleep(0.005)
        local.close()
        with pytest.raises(jt.InputError, match="connection to the scheduler was lost"):
            sweep.result(120)


def test_a_scheduler_that_does_not_answer(run, monkeypatch):
    monkeypatch.setattr(clusters, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, printed = run(SMALL, "--scheduler", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert (status, "no scheduler answers" in printed, Path("out").exists()) == (2, True, False)

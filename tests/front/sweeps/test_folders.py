"""Resuming, and what a folder keeps."""

import errno
import json
import os
import shutil
import signal
import time
from pathlib import Path

import filelock
import jax
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxtests as jt
from jaxtests.front.sweeps import keys, ledgers, planning
from jaxtests.front.sweeps.budgets import Budget
from tests.front.sweeps.studies import SMALL, assert_same, pieces, write_custom

LONG = SMALL.replace("reps = 20_000", 'reps = 400_000\nestimates = "mean"')


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    config = tmp_path_factory.mktemp("long") / "long.toml"
    config.write_text(LONG)
    return config, jt.sweep(config)


def test_a_killed_run_goes_on_to_the_same_results(unbroken, spawn, command):
    config, expected = unbroken
    process = spawn("-m", "jaxtests", "run", config, "--out", "out")
    while not pieces("out") and process.poll() is None:
        time.sleep(0.002)
    process.send_signal(signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    kept = pieces("out")
    assert command("report", "out")[0] == 0
    assert "The run is unfinished" in Path("out/report.html").read_text()
    assert "not started" in set(pd.read_csv("out/results.csv")["status"])
    assert command("run", config, "--out", "out")[0] == 0
    assert kept.items() < pieces("out").items()
    assert_same(pd.read_parquet("out/results.parquet"), expected)


def test_several_devices_give_the_same_results(unbroken, spawn, tmp_path):
    config, expected = unbroken
    script = f"""
import jax, jaxtests as jt
from jaxtests.base import engine, lanes
used = set()
def noting(function):
    def noted(*arguments):
        found = function(*arguments)
        used.update(jax.tree.leaves(found)[0].devices())
        return found
    return noted
engine.Task.run, lanes._run_on_cpu = noting(engine.Task.run), noting(lanes._run_on_cpu)
def on_all(result):
    assert len(used) == 3, used
    used.clear()
    return result
on_all(jt.sweep({str(config)!r}, "out", device="cpu"))
normal, coin = jt.models.normal(sd=2.0), jt.models.bernoulli()
study = on_all(jt.power(normal, truth={{"mean": 0}}, null={{"mean": 0}}, n=20, reps=400_000))
assert study.lr.rate == {expected.query("cell == 2 and alpha == 0.05")["rate"].iloc[0]}
rule = jt.sequential.sprt(coin, h0={{"p": 0.05}}, h1={{"p": 0.15}})
paths = lambda: jt.sequential.simulate(rule, coin, truth={{"p": 0.1}}, reps=9000).asn
spread = on_all(paths())
with jax.default_device(jax.devices()[1]):
    assert paths() == spread and used == {{jax.devices()[1]}}
"""
    assert spawn("-c", script, cwd=tmp_path, JAX_NUM_CPU_DEVICES="3").wait() == 0
    assert_same(jt.read_sweep(tmp_path / "out"), expected)


def test_a_grown_study_reuses_what_it_has(run):
    run(SMALL)
    before, stored = jt.read_sweep("out"), pieces("out")
    assert "4 of them were already stored" in run(SMALL, "--set", "grid.n=9,17,20,50")[1]
    after = jt.read_sweep("out").query("n in (17, 20)").reset_index(drop=True)
    assert_same(after.drop(columns="cell"), before.drop(columns="cell"))
    assert not Path("out/earlier").exists()
    run(SMALL, "--set", "reps=30_000")
    assert stored.items() < pieces("out").items()
    assert sum(name.endswith(".20000-30000.json") for name in pieces("out")) == 4
    assert_same(jt.read_sweep("out"), jt.sweep("study.toml", reps=30_000))


def test_a_changed_model_is_never_mixed_with_the_old_or_deleted_unasked(command):
    found, arguments = [], ("run", "custom.toml", "--out", "out")
    for sd in (2.0, 3.25):
        write_custom(sd=sd)
        assert command(*arguments)[0] == 0
        found.append(jt.read_sweep("out"))
        assert found[-1].query("measure == 'width'")["value"].tolist() == pytest.approx([sd] * 2)
    assert_same(pd.read_parquet("out/earlier/1/results.parquet"), found[0])
    assert_same(jt.read_sweep("out/earlier/1"), found[0])
    write_custom(sd=2.0)
    Path("mine.py").write_text("# An edit that changes nothing.\n" + Path("mine.py").read_text())
    printed = command(*arguments)[1]
    assert "2 of them were already stored" in printed
    assert "The earlier results are now in out/earlier/2" in printed
    stored = pieces("out")
    assert command(*arguments, "--prune")[0] == 0
    assert (len(stored), len(pieces("out")), list(Path("out/earlier").iterdir())) == (4, 2, [])
    assert "already stored" not in command(*arguments, "--overwrite")[1]


def test_a_stopped_run_leaves_no_results_of_another_grid(command, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    arguments = "run", write_custom(), "--out", "out"
    command(*arguments)
    monkeypatch.setattr("jaxtests.front.sweeps.running.fill", stop)
    assert (command(*arguments)[0], Path("out/results.csv").exists()) == (130, True)
    assert command(*arguments, "--set", "grid.mean=-1,0,0.5")[0] == 130
    assert not Path("out/results.csv").exists()
    with pytest.warns(jt.JaxtestsWarning, match="unfinished in 1 of 3"):
        assert jt.read_sweep("out").query("status == 'done'")["cell"].unique().tolist() == [1, 2]
    stored = pieces("out")
    assert command("run", "custom.toml", "--out", "out/earlier/1", "--overwrite")[0] == 2
    assert pieces("out") == stored


def test_ctrl_c_does_not_wait_for_a_long_piece(spawn, tmp_path):
    script = """
import signal, sys, threading
from jaxtests.front import cli
from jaxtests.front.sweeps import running
def endless(*_):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    threading.Event().wait()
signal.signal(signal.SIGINT, signal.default_int_handler)
running.compute, sys.argv[1:] = endless, ["run", "custom.toml", "--set", "grid.mean=0.5"]
cli.start()
"""
    assert spawn("-c", script, cwd=write_custom(tmp_path).parent).wait(120) == 130


def keys_of(**config):
    return [entry.key for entry in planning.plan(config)[1].cells]


def test_estimates_in_another_order_are_not_read_from_the_same_pieces():
    study = {"model": "normal", "grid": {"n": 5, "mean": 0, "sd": 1}}
    assert keys_of(**study, estimates=["mean", "sd"]) != keys_of(**study, estimates=["sd", "mean"])


@pytest.mark.parametrize(
    "hook", [{"start": lambda y, w: {"m": y.mean()}}, {"bounds": lambda y: {"m": (y.max(), 9.0)}}]
)
def test_a_hook_that_sees_the_rows_does_not_tie_a_key_to_the_grid(hook):
    parameters, sample = {"m": jt.nonnegative(1.0)}, lambda key, p: p["m"] * jax.random.uniform(key)
    model = jt.Model(lambda p, y: -p["m"], parameters, sample=sample, **hook)
    study = {"model": model, "null": {"m": 1.0}, "truth": {"m": 1.0}, "reps": 1}
    assert keys_of(**study, grid={"n": [10, 50]})[:1] == keys_of(**study, grid={"n": 10})


def test_a_rule_is_keyed_on_the_sampler_that_tunes_it_or_feeds_its_arms():
    def model(sd):
        def sample(key, params):
            return params["m"] + sd * jax.random.normal(key)

        return jt.Model(lambda p, y: -((y - p["m"]) ** 2), {"m": jt.real(0.0)}, sample=sample)

    tuned = {"rule": "sprt", "h0": {"m": 0}, "h1": {"m": 1}, "tune": True}
    arms = {"rule": "ab_test", "metric": "mean", "effect": 0.5, "sd": 1.0}
    for rule, other in ((tuned, {"generator": model(1.0)}), (arms, {})):
        study = {"kind": "sequential", "rules": {"a": rule}, "truth": {"m": 0}, "max_n": 9} | other
        assert keys_of(**study, model=model(1.0)) != keys_of(**study, model=model(2.0))


def test_everything_that_determines_a_cell_is_in_its_key(monkeypatch):
    def model(power=2, start=0.0, shift=0.0):
        def sample(key, params):
            return params["m"] + jax.random.normal(key) + shift

        return jt.Model(lambda p, y: -((y - p["m"]) ** power), {"m": jt.real(start)}, sample=sample)

    def key(**changes):
        config = {"model": model(), "null": {"m": 0.0}, "grid": {"n": 5, "m": 0.0}} | changes
        return planning.plan(config)[1].cells[0].key

    changes = [{"model": model(**each)} for each in ({"power": 4}, {"start": 1.0}, {"shift": 1.0})]
    changes += [{"grid": {"n": 6, "m": 0.0}}, {"grid": {"n": 5, "m": 1e-300}}, {"seed": 1}]
    changes += [{"null": {"m": 1.0}}, {"alpha": 0.1}, {"alternative": "less"}, {"starts": 3}]
    changes += [{"information": "observed"}, {"robust": True}, {"bootstrap": 19}]
    changes += [{"estimates": "m"}, {"generator": model(shift=1.0)}, {"null": lambda p: p["m"] - 2}]
    changes += [{"null": lambda p: p["m"] - 3}]
    found = [key(), *(key(**each) for each in changes)]
    assert len(set(found)) == len(found)
    assert key(title="Another", reps=7, grid={"n": [5, 900], "m": [0, 1]}) == found[0]
    monkeypatch.setattr(keys, "NUMERICS_VERSION", -1)
    assert key() != found[0]


@given(
    st.lists(st.tuples(st.integers(0, 59), st.integers(1, 30))), st.integers(1, 25), st.randoms()
)
def test_any_stored_pieces_lead_to_each_replicate_once(stored, size, random):
    def piece(part):
        tally = {"a": {"hits": [sum(2**i for i in part)], "errors": None, "failed": 0, "first": []}}
        return ledgers.Piece("key", part.start, part.stop, tally, 1.0, "")

    outline = planning.plan({"kind": "custom", "function": lambda key: {"a": True}})[1]
    account = ledgers.Account(outline._replace(budget=Budget([60])), 0)
    account.add(piece(range(first, min(first + length, 62))) for first, length in stored)
    under_way = []
    while not account.is_done:
        while len(under_way) < 3 and (part := account.next_part(size)):
            under_way.append(part)
        account.add([piece(under_way.pop(random.randrange(len(under_way))))])
    assert (account.tally["a"]["hits"][0], under_way) == (2**60 - 1, [])


def test_a_damaged_piece_is_computed_again(run):
    run(SMALL)
    expected, path = jt.read_sweep("out"), next(Path("out/pieces").iterdir())
    path.write_bytes(path.read_bytes()[:50])
    assert "3 of them were already stored" in run(SMALL)[1]
    assert_same(jt.read_sweep("out"), expected)


def test_two_runs_cannot_share_a_folder(run, command):
    run(SMALL)
    before = Path("out/manifest.json").read_bytes()
    with filelock.FileLock("out/.run.lock"):
        assert "another run is using out" in run(SMALL, "--set", "seed=5")[1]
        assert command("report", "out")[0] == 0
    assert Path("out/manifest.json").read_bytes() == before


@pytest.mark.parametrize("writes", [0, 3, 6])
def test_a_full_disk_corrupts_nothing(run, monkeypatch, writes):
    room = iter(range(writes))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", fsync)
        status, printed = run(SMALL)
    assert status == 2
    assert "No space left on device. What was stored before is whole" in printed
    assert not list(Path("out").rglob("*.partial"))
    assert run(SMALL)[0] == 0
    assert_same(jt.read_sweep("out"), jt.sweep("study.toml"))


def test_other_peoples_files_are_never_overwritten_unasked(run):
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    assert "--overwrite" in run(SMALL)[1]
    Path("out/manifest.json").write_text("[]")
    assert "another program's" in run(SMALL)[1]
    assert Path("out/report.html").read_text() == "mine"
    assert run(SMALL, "--overwrite")[0] == 0


def test_the_manifest_and_what_reading_it_runs(command):
    write_custom()
    Path("mine.py").write_text(Path("mine.py").read_text() + "open('ran', 'w').close()\n")
    command("run", "custom.toml", "--set", "seed=3")
    Path("ran").unlink()
    path = Path("results/custom/manifest.json")
    manifest = json.loads(path.read_text())
    assert (manifest["format_version"], manifest["study"]["config"]["seed"]) == (1, 3)
    assert manifest["runs"][0]["versions"]["jax"] == jax.__version__
    assert len(manifest["runs"][0]["devices"]) == 1
    assert command("report", path.parent)[0] == 0
    replay = "replay", path.parent, "--cell", 1, "--index", 4
    assert "--trust" in command(*replay)[1]
    assert not Path("ran").exists()
    from_config = command("replay", "custom.toml", "--set", "seed=3", *replay[2:])
    Path("mine.py").unlink()
    assert command(*replay, "--trust") == from_config
    path.write_text(json.dumps(manifest | {"format_version": 2}))
    assert "later jaxtests" in command("report", path.parent)[1]


@pytest.mark.parametrize("kind", ["power", "sequential", "envelope", "custom"])
def test_folders_of_format_1_open_whole(command, kind):
    """The folders are kept as that version wrote them, and must never be made again."""
    shutil.copytree(Path(__file__).parent / "format_1" / kind, "old")
    expected = pd.read_csv("old/results.csv")
    assert command("report", "old")[0] == 0
    assert_same(pd.read_csv("old/results.csv")[expected.columns], expected)
    assert "<img" in Path("old/report.html").read_text()


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="needs a machine with no GPU")
def test_a_missing_gpu_is_an_error(run):
    status, printed = run(SMALL, "--device", "gpu")
    assert (status, Path("out").exists()) == (2, False)
    assert "gpu was asked for, but JAX finds none" in printed
    assert "Choices: cpu, gpu" in run(SMALL, "--device", "tpu")[1]


def test_the_doctor(command):
    printed = command("doctor")[1]
    assert all(text in printed for text in (str(jax.devices()[0]), "float64", jax.__version__))

"""Every kernel lowers for CUDA with no host callback, and gives the CPU's results on a card."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxtests as jt
from jaxtests import sequential as seq
from jaxtests.base import engine, lanes
from jaxtests.inference import attempts, fisher, fitted, guard, replicates, statistics
from jaxtests.inference.analysis import prepare
from jaxtests.inference.jobs import Question
from tests import examples
from tests.models.cases import CASES
from tests.sequential.rules import COIN, INSPECTION, NORMAL

needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


def assert_lowers_for_cuda(kernel, shared, lane):
    pair = jax.tree.map(lambda leaf: np.stack([leaf] * 2), lane)
    assert_no_host_calls(lambda *a: engine.run_tiles(kernel, 2, *a, 2), (shared, pair))


def assert_no_host_calls(function, arguments):
    leaves, structure = jax.tree.flatten(arguments)

    def tile(*flat):
        return jax.tree.leaves(function(*jax.tree.unflatten(structure, flat)))

    module = jax.export.export(jax.jit(tile), platforms=["cuda"])(*leaves).mlir_module()
    calls = re.findall(r"custom_call @(\w+)", module)
    assert "stablehlo" in module
    assert not [call for call in calls if "callback" in call or "lapack" in call]


def ready(model, y, x, null):
    analysis = prepare(model, y, x, Question(statistics.TESTS, null), batched=False, throw=True)
    return analysis.job, analysis.lane


def replanned(job, **changes):
    return job._replace(plan=dataclasses.replace(job.plan, **changes))


def test_kernels_of_an_own_model_lower():
    job, lane = ready(examples.WEIBULL, examples.LIFETIMES, None, {"shape": 1.0})
    assert len(job.plan.information) == 4
    assert_lowers_for_cuda(statistics.run_tests, replanned(job, rebased=True), lane)
    assert_lowers_for_cuda(guard.derivatives_agree, job, (lane, np.ones((2, 2))))
    assert_lowers_for_cuda(fisher.information_at, replanned(job, information=(5,)), lane)
    for kernel in (fitted.fit_one, attempts.searched_starts, attempts.shaken_starts):
        assert_lowers_for_cuda(kernel, job, lane)


@pytest.mark.parametrize("columns", [5, 250])
def test_regression_kernels_lower(columns):
    job, lane = ready(examples.LOGISTIC, np.ones(300), np.ones((300, columns)), {"beta": 0.0})
    assert_lowers_for_cuda(statistics.run_tests, job, lane)


@pytest.mark.parametrize(
    "case", [*CASES, None], ids=lambda case: case.model.name if case else "own"
)
def test_studies_lower(case):
    model, truth = (
        (case.model, case.truth) if case else (examples.WEIBULL, {"shape": 1.0, "scale": 1.0})
    )
    setup = replicates.Setup.of(model, 10, None, Question(statistics.TESTS, truth), 0)
    assert_lowers_for_cuda(replicates.simulate, setup.simulator(truth), np.int64(0))
    lane = jax.eval_shape(replicates.simulate, setup.simulator(truth), np.int64(0))
    job = replanned(setup.job, information=setup.job.plan.information[:1])
    assert_lowers_for_cuda(
        statistics.run_tests, job, jax.tree.map(lambda s: np.ones(s.shape, s.dtype), lane)
    )


@pytest.mark.parametrize(
    ("rule", "model", "truth"),
    [
        (INSPECTION, COIN, {"p": 0.1}),
        (seq.ab_test(metric="conversion", effect=0.1, every=9), COIN, {"p": 0.1}),
        (seq.msprt(tau=0.1), examples.WEIBULL, {"shape": 1.0, "scale": 1.0}),
    ],
)
def test_paths_lower(rule, model, truth, monkeypatch):
    def lowered(kernel, width, sums, *arguments):
        assert_no_host_calls(lambda *a: lanes.run_tiles(kernel, width, sums, *a), arguments)
        raise InterruptedError

    monkeypatch.setattr(lanes, "on_cpu", lambda: True)
    monkeypatch.setattr(lanes, "_run_on_cpu", lowered)
    with pytest.raises(InterruptedError):
        seq.simulate(rule, model, truth=truth, reps=1)


def test_gpu_tiles_are_large_and_shrink_to_fit(monkeypatch):
    monkeypatch.setattr(engine, "on_cpu", lambda: False)
    small, large = engine.choose_tiling(10**6, 500), engine.choose_tiling(10**6, 10**6)
    assert small.tiles == large.tiles == 1
    assert small.width >= 2**15 > large.width >= 1


def on_both(compute):
    with jax.default_device(jax.devices("cpu")[0]):
        on_cpu = compute()
    return compute(), on_cpu


@needs_gpu
def test_gpu_batch_equals_cpu():
    ys, xs = examples.logistic_data(sets=(3000,), rows=40)
    gpu, cpu = on_both(
        lambda: jt.trinity(examples.LOGISTIC, ys, xs, null={"beta": {4: 0.0}}, batched=True)
    )
    assert list(gpu.lr.status) == list(cpu.lr.status)
    assert_allclose(examples.statistics(gpu), examples.statistics(cpu), rtol=1e-7, atol=1e-9)


@needs_gpu
@pytest.mark.parametrize("model", [examples.WEIBULL, jt.models.weibull()], ids=["own", "built-in"])
def test_gpu_power_equals_cpu(model):
    gpu, cpu = on_both(
        lambda: jt.power(
            model, truth={"shape": 1.3, "scale": 2.0}, null={"shape": 1.0}, n=30, reps=50_000
        ).to_frame()
    )
    assert gpu.equals(cpu)


@needs_gpu
@pytest.mark.parametrize(
    ("rule", "model", "truth"),
    [
        (INSPECTION, COIN, {"p": 0.1}),
        (seq.msprt(tau=0.3, every=3), NORMAL, {"mean": 0.2}),
        (seq.ab_test(metric="conversion", effect=0.1, every=50), COIN, {"p": [0.3, 0.4]}),
    ],
)
def test_gpu_paths_equal_cpu(rule, model, truth):
    gpu, cpu = on_both(lambda: seq.simulate(rule, model, truth=truth, reps=20_000, keep=True))
    assert list(gpu.paths.n) == list(cpu.paths.n)
    assert_allclose(gpu.to_frame(), cpu.to_frame(), rtol=1e-9)


def test_work_that_does_not_fit_is_cut_down(monkeypatch):
    def studies():
        rates = jt.power(COIN, truth={"p": 0.3}, null={"p": 0.5}, n=20, reps=600)
        return rates.lr.rate, seq.simulate(INSPECTION, COIN, truth={"p": 0.1}, reps=600).asn

    def cramped(run, size):
        def within(*arguments):
            if size(*arguments):
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
            return run(*arguments)

        return within

    expected = studies()
    monkeypatch.setattr(engine.Call, "run", cramped(engine.Call.run, lambda c, *_: c.width > 64))
    start = cramped(lanes._HostLanes.__init__, lambda *arguments: arguments[-1] > 512)
    monkeypatch.setattr(lanes._HostLanes, "__init__", start)
    assert studies() == expected

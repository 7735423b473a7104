"""Kernels are compiled quickly at first, and well once there is work enough."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxtests as jt
from jaxtests.base import effort, engine
from tests.examples import WEIBULL, statistics

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU has one form")

ENOUGH = int(effort.WORTH_OPTIMISING)


@pytest.fixture
def compiles(compiles, monkeypatch):
    monkeypatch.setattr(effort, "WORTH_OPTIMISING", ENOUGH)
    effort.forget_work()
    return compiles


def squared(_, lane):
    return lane**2


def mapped(count, footprint):
    with engine.Engine(count, footprint) as driver:
        return driver.map(lambda call: call.run(squared, (), call.indices), np.arange(count))


def test_repeated_work_compiles_once_more_and_no_more(compiles):
    counts = []
    for _ in range(6):
        assert_array_equal(mapped(1000, ENOUGH // 3500), np.arange(1000) ** 2)
        counts.append(len(compiles))
    assert counts == [1, 1, 1, 2, 2, 2]


def test_large_work_compiles_once(compiles):
    for count in (2**16, 10, 2**16):
        assert_array_equal(mapped(count, 1), np.arange(count) ** 2)
    assert len(compiles) == 1


def test_work_on_one_shape_does_not_count_for_another(compiles):
    engine.run_one(squared, (), np.ones(3), work=ENOUGH)
    engine.run_one(squared, (), np.ones(4))
    engine.run_one(squared, (), np.ones(4), work=ENOUGH)
    assert len(compiles) == 3


def test_both_forms_agree_to_rounding(monkeypatch, rng):
    ys = 2 * rng.weibull(1.3, (300, 50))
    found = []
    for threshold in (np.inf, 0):
        monkeypatch.setattr(effort, "WORTH_OPTIMISING", threshold)
        found.append(statistics(jt.trinity(WEIBULL, ys, null={"shape": 1.0}, batched=True)))
    assert np.isfinite(found).all()
    assert_allclose(*found, rtol=1e-9, atol=1e-11)

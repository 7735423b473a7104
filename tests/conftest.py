import gc
from pathlib import Path

import jax.monitoring
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.linalg  # noqa: F401 (loads the second BLAS, so that it is limited too)
import threadpoolctl
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """The tests run in several processes, and BLAS's threads spin while they wait for a core."""
    with threadpoolctl.threadpool_limits(1):
        yield


@pytest.fixture(autouse=True, scope="module")
def _room_for_kernels():
    """Compiled kernels hold memory mappings, and Linux allows a process 65,530 by default."""
    mappings = Path("/proc/self/maps")
    if mappings.exists() and mappings.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    plt.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def compiles():
    """A list that gains an entry each time XLA compiles something."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)

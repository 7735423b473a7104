import jax.monitoring
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.linalg  # noqa: F401 (loads the second BLAS, so that it is limited too)
import threadpoolctl
from hypothesis import settings

from jaxtests.base import effort
from jaxtests.base.mappings import release_kernels_past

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
    """Early and between files, so that a test that counts compilations sees no release."""
    release_kernels_past(0.45)


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    plt.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def compiles(monkeypatch):
    """A list that gains an entry each time XLA compiles something."""
    seen = []
    # Much work earns a kernel one more compilation, whatever its values; test_effort counts those.
    monkeypatch.setattr(effort, "WORTH_OPTIMISING", np.inf)

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)

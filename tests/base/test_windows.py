import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxtests.base.windows import cut, windowed

WHOLE = np.arange(30_000 * 7.0)


@pytest.mark.parametrize(
    "part",
    [
        *(WHOLE[start : start + 70_000].reshape(-1, 7) for start in (0, 1, 7, 70_003, 140_000)),
        WHOLE.reshape(-1, 7)[::2],
        WHOLE.reshape(7, -1).T[5:],
        WHOLE.view(np.int64)[9:],
        (WHOLE % 3 == 0)[100:-100],
    ],
)
def test_a_window_holds_the_same_rows_and_is_aligned(part):
    window = windowed(0, part)
    assert window.flat.ctypes.data % 64 == 0
    assert_array_equal(jax.jit(cut, static_argnums=2)(window, 3, len(part) - 3), part[3:])


def test_the_middle_of_an_array_is_not_copied():
    assert np.shares_memory(windowed(0, WHOLE[1001:90_000]).flat, WHOLE)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxtests.base.matrix import Computed, Matrix, ones


@given(
    st.sampled_from([1, 2049, 50_000]),
    st.lists(st.integers(0, 12), min_size=1, max_size=14),
    st.booleans(),
    st.booleans(),
)
def test_any_view_of_a_matrix_equals_the_array(count, columns, subset, stored):
    rng = np.random.default_rng(count)
    floats, small = rng.normal(size=(count, 6)), rng.integers(0, 3, (3, count), np.int8)
    doubled = Computed(3, lambda out, rows: np.multiply(small[:, rows], 2.0, out))
    matrix = Matrix((ones(), floats.T, small, doubled), count)
    array = np.c_[np.ones(count), floats, small.T, 2 * small.T]
    if subset:
        matrix, array = matrix.on(np.arange(0, count, 2)), array[::2]
    matrix, array = (matrix.stored() if stored else matrix).pick(columns), array[:, columns]
    weights, basis = rng.normal(size=len(array)), rng.normal(size=(len(columns), 2))
    for signed in (weights, abs(weights)):
        assert_allclose(matrix.gram(signed), array.T * signed @ array, atol=1e-7)
    joined = matrix.times(basis).beside(matrix)
    assert_allclose(joined.dot(np.eye(joined.width)).T, np.c_[array @ basis, array], atol=1e-10)


def test_a_pass_may_start_another():
    matrix = Matrix((ones(),), 100_000)
    (total,) = matrix.total(lambda block, _: (block.sum() * matrix.gram(np.ones(100_000)),))
    assert total == 1e10

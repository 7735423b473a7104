import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxtests as jt

Y = np.array([3.1, 2.9, 6.2, 5.8, 9.3, 8.7])


@pytest.mark.parametrize(
    "pick",
    [lambda means, x: means[x], lambda means, x: means[x[None]].sum()],
    ids=["slice", "gather"],
)
def test_codes_outside_the_array_are_refused_by_row(pick):
    model = jt.Model(
        lambda p, y, x: -((y - pick(p["means"], x)) ** 2), {"means": jt.real(np.zeros(3))}
    )
    codes = np.repeat([0, 1, 2], 2)
    assert_allclose(jt.fit(model, Y, codes).params["means"], [3, 6, 9])
    for wrong, rows in [(codes + 1, "4, 5"), (codes - 1, "0, 1")]:
        with pytest.raises(jt.InputError, match=f"in row {rows}, .*index"):
            jt.fit(model, Y, wrong)
        assert jt.fit(model, Y, wrong, throw=False).status == jt.Status.INVALID_DATA


def test_a_masked_read_past_the_end_is_allowed():
    def ordinal(params, y):
        cuts = params["cuts"]
        above = jnp.where(y < 2, jax.nn.sigmoid(cuts[y]), 1.0)
        return jnp.log(above - (y > 0) * jax.nn.sigmoid(cuts[y - 1]))

    fit = jt.fit(jt.Model(ordinal, {"cuts": jt.real([-1.0, 1.0])}), [0, 1, 1, 2, 2])
    assert_allclose(fit.params["cuts"], np.log([1 / 4, 3 / 2]))

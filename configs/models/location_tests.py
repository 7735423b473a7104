"""A test to set against the power envelope. It gets a batch of data sets, one a row."""

import numpy as np

import jaxtests as jt


def sign_test(y: np.ndarray) -> np.ndarray:
    """The chance that the 5% sign test rejects a median of 0 in favour of a larger one."""
    test = jt.optimal.ump(
        jt.models.bernoulli(), null={"p": 0.5}, n=y.shape[1], alternative="greater"
    )
    return test.phi(y > 0)

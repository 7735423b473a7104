"""The kernel of a plain fit."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxtests.base.runtime import Array
from jaxtests.inference.basis import rebase
from jaxtests.inference.conclusions import Flag
from jaxtests.inference.estimation import Job, Lane, estimate, rows_of
from jaxtests.inference.robustness import sandwich


class Fitted(NamedTuple):
    """What the fit kernel returns. `theta` and `status` have an axis for the one stage."""

    theta: Array
    status: Array
    cov: Array
    loglik: Array
    flags: Array


def fit_one(job: Job, lane: Lane) -> Fitted:
    full = estimate(job, lane)["full"]
    cov = full.covariance
    if job.clusters is not None:
        problem, rows = rebase(job.problem, rows_of(job, lane), full.basis)
        cov = sandwich(problem, rows, full.point, cov, job.clusters) * job.clusters.correction
    if full.basis is not None:
        cov = full.basis.matrix @ cov @ full.basis.matrix.T
    regular = full.flags == Flag.NONE
    cov = jnp.where(regular[:, None] & regular, cov, np.nan)
    return Fitted(full.theta[None], full.status[None], cov, full.loglik, full.flags)

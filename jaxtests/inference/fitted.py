"""The kernel of a plain fit."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxtests.base.runtime import Array
from jaxtests.base.status import Status
from jaxtests.inference.basis import own_covariance, rebase
from jaxtests.inference.conclusions import Flag
from jaxtests.inference.estimation import Job, Lane, estimate, rows_of
from jaxtests.inference.linear import estimate as linear
from jaxtests.inference.robustness import sandwich


class Fitted(NamedTuple):
    """What the fit kernel returns. `theta` and `status` have an axis for the one stage."""

    theta: Array
    status: Array
    cov: Array
    loglik: Array
    flags: Array


def fitted_on_host(found: linear.Estimate) -> Fitted:
    """A GLM's estimate, in the kernel's form."""
    root = np.where(found.aliased[:, None], np.nan, found.root(found.inverse))
    theta, flags = np.where(found.aliased, np.nan, found.theta), found.aliased * Flag.ALIASED
    return Fitted(theta[None], np.array([Status.OK]), root @ root.T, np.float64(found.value), flags)


def fit_one(job: Job, lane: Lane) -> Fitted:
    full = estimate(job, lane)["full"]
    cov = full.covariance
    if job.clusters is not None:
        problem, rows = rebase(job.problem, rows_of(job, lane), full.basis)
        cov = sandwich(problem, rows, full.point, cov, job.clusters) * job.clusters.correction
    regular = full.flags == Flag.NONE
    cov = jnp.where(regular[:, None] & regular, own_covariance(full.basis, cov), np.nan)
    return Fitted(full.theta[None], full.status[None], cov, full.loglik, full.flags)

"""The information matrix at a given point."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxtests.base.likelihood import likelihood_of
from jaxtests.base.model import Model
from jaxtests.base.newton import first_that_holds
from jaxtests.base.runtime import Array, namespace
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.inference import diagnosis
from jaxtests.inference.analysis import prepare
from jaxtests.inference.conclusions import Flag
from jaxtests.inference.estimation import Job, Lane, rows_of
from jaxtests.inference.expectation import Request, information_by
from jaxtests.inference.jobs import InformationKind, Question, Settings
from jaxtests.inference.null import parse_point


def information(
    model: Model,
    params: Mapping[str, Any],
    y: Any,
    x: Any = None,
    *,
    kind: InformationKind = "observed",
    settings: Settings = None,
    throw: bool = True,
) -> Array:
    """The Fisher information of all the rows at `params`, as a matrix in declared order.

    `kind` is "observed" (minus the Hessian), "outer-product" (of the rows' scores) or "expected".
    The expected information is exact where the model gives it; otherwise it comes from summing or
    integrating over a scalar `y`, or else from fixed-seed draws of `sample`, to about 1%.

    >>> import jaxtests as jt
    >>> jt.information(jt.models.poisson(), {"rate": 2.0}, [2, 0, 3, 1], kind="expected")
    array([[2.]])
    """
    question = Question(information=kind or "observed", settings=settings, wants_information=True)
    analysis = prepare(model, y, x, question, batched=False, throw=throw)
    theta = parse_point(params, analysis.parameters, analysis.subject.layout, "params")
    analysis = analysis._replace(lane=analysis.lane._replace(starts=theta[None]))
    result = analysis.run(information_at)
    if throw and analysis.is_single and result.status[0] >= FIRST_FAILURE:
        diagnosis.refuse(analysis, result.status[0], np.full(len(theta), Flag.NONE))
    return namespace(result).where(result.status[0] < FIRST_FAILURE, result.matrix, np.nan)


class Informed(NamedTuple):
    """What the information kernel returns. `theta` and `status` have an axis for the one stage."""

    theta: Array
    status: Array
    matrix: Array


def information_at(job: Job, lane: Lane) -> Informed:
    problem, rows, theta = job.problem, rows_of(job, lane), lane.starts[0]
    point = likelihood_of(problem, rows).at(theta)
    request = Request(problem, rows, point, jnp.ones(len(theta), bool), lane.seed, job.draws)
    matrix, method = information_by(job.plan, request)
    failures = {
        Status.INVALID_DATA: ~rows.valid(problem.support) | problem.misindexed(theta, rows).any(),
        Status.NO_INFORMATION: method < 0,
        Status.UNDEFINED: ~jnp.isfinite(matrix).all(),
    }
    return Informed(theta[None], first_that_holds(failures, int(Status.OK))[None], matrix)

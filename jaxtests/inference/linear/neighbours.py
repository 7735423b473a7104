"""Starts for a model that has a few columns more or fewer than one already fitted."""

from typing import NamedTuple

import numpy as np

from jaxtests.inference.linear.estimate import Estimate
from jaxtests.inference.linear.scores import Scores


class Warm(NamedTuple):
    beta: np.ndarray
    neighbour: Estimate
    #: The new model's information at the neighbour's fit, where that is known.
    information: np.ndarray | None = None


def with_group(fit: Estimate, scores: Scores, group: int, span: slice) -> Warm | None:
    """The Newton step that the score test of a `group`, in the columns `span`, already took."""
    if not _is_plain(fit):
        return None
    moments, step, own = scores.moments, scores.step[span], fit.score_sums[1]
    regression = moments.regression[:, span]
    cross, variance = own @ regression, moments.blocks.get(group, moments.variance[None, span])
    information = np.block([[own, cross], [cross.T, variance + cross.T @ regression]])
    return Warm(
        np.append(fit.phi - regression @ step, step), fit, information if step.any() else None
    )


def without_columns(fit: Estimate, columns: np.ndarray) -> Warm | None:
    """The other coefficients, moved as the covariance says when these are set to 0."""
    if not _is_plain(fit) or not len(columns):
        return None
    inverse, others = (
        fit.inverse[: len(fit.phi), columns],
        np.delete(np.arange(len(fit.phi)), columns),
    )
    shift = inverse @ np.linalg.solve(inverse[columns], fit.phi[columns])
    return Warm((fit.phi - shift)[others], fit, fit.score_sums[1][np.ix_(others, others)])


def _is_plain(fit: Estimate) -> bool:
    return fit.basis.matrix is None and bool(fit.regular.all())

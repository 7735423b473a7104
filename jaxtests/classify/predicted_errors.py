"""The chance that the Bayes rule for normal classes assigns each class to each other."""

import numpy as np
from scipy.special import ndtr

from jaxtests.base.engine import stream
from jaxtests.base.linalg import root_of
from jaxtests.classify.confusions import PredictedError
from jaxtests.classify.features import block_rows
from jaxtests.classify.normals import Normals, Shape
from jaxtests.decision.losses import Loss, log_of
from jaxtests.support.errors import whole_number


def predict_errors(
    normals: Normals, priors: np.ndarray, loss: Loss, reps: int, seed: int
) -> PredictedError:
    reps, root = whole_number("reps", reps, 1, 10**9), stream(seed)
    if normals.is_pooled and len(priors) == 2:
        return PredictedError(_two_linear(normals, priors, loss), priors, loss, None)
    if normals.is_pooled:
        # Only the space that the whitened means span bears on the decision.
        means = np.linalg.qr(normals.whitened_means.T).R.T
        ones = np.ones(means.shape[1])
        normals = Normals(means, ones[None], [Shape(ones, 0.0)], slice(None))
    counts, width = np.zeros((len(priors),) * 2), normals.means.shape[1]
    size = block_rows(max(width, len(priors)), products=not normals.is_diagonal)
    for code, mean in enumerate(normals.means):
        rng = np.random.default_rng([*root, code])
        covariance = normals.covariances[0 if normals.is_pooled else code]
        spread = np.sqrt(covariance) if normals.is_diagonal else root_of(covariance).T
        for first in range(0, reps, size):
            draws = rng.standard_normal((min(size, reps - first), width))
            rows = mean + (draws * spread if normals.is_diagonal else draws @ spread)
            chosen = loss.best(normals.log_likelihoods(rows) + log_of(priors)[:, None])
            counts[code] += np.bincount(chosen, minlength=len(priors))
    return PredictedError(counts / reps, priors, loss, reps)


def _two_linear(normals: Normals, priors: np.ndarray, loss: Loss) -> np.ndarray:
    """For means D apart, the log-likelihood ratio is normal with mean -D^2/2 or D^2/2 and sd D."""
    distance = np.linalg.norm(normals.whitened_means[1] - normals.whitened_means[0])
    against, towards = priors * (loss.matrix[:, 1] - loss.matrix[:, 0]) * [1, -1]
    if not distance or min(against, towards) <= 0:
        return np.eye(2)[loss.best(log_of(priors)[:, None])].repeat(2, 0)
    cuts = np.log(against / towards) / distance + np.array([distance, -distance]) / 2
    return ndtr(np.c_[cuts, -cuts])

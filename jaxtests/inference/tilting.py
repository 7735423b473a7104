"""Tiny bootstrap p-values by importance sampling.

Data are drawn from a mixture of the model at many points, and weighted back to the null. The points
are the estimates of pilot data sets that reach ever further into BOTH tails: one tail alone would
halve a two-sided p-value, with no sign of it in the standard error.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.engine import join
from jaxtests.base.likelihood import likelihood_of
from jaxtests.base.runtime import Array, Tree
from jaxtests.inference.estimation import Job, Lane, rows_of
from jaxtests.inference.resampling import MOST_KEPT, Refitter, Simulated
from jaxtests.inference.statistics import Outcome
from jaxtests.support.errors import FitError, InputError

# Points at the far end, from earlier levels, and at the null, which bounds every weight.
_FAR, _NEARER, _AT_NULL = 40, 20, 4
_PILOT, _MOST_LEVELS, _ELITE = 2048, 40, 0.08
_FEWEST_EFFECTIVE = 30


def calibrate_by_weights(
    refitter: Refitter, observed: Outcome, x: Tree, progress: bool | None
) -> Simulated:
    """`observed` and `x` have a leading axis of one data set."""
    job, reference, reps = refitter.job, refitter.reference, refitter.bootstrap.reps
    is_regular = not (reference.obstacle or reference.is_mixture or reference.df_factor > 1)
    if len(observed.df) > 1 or job.null.df != 1 or not is_regular or job.clusters is not None:
        raise InputError(
            "importance sampling is for one data set and a null with 1 df inside its range, "
            "without robust. Leave importance out, and raise reps."
        )
    (null,), (values,) = refitter.truths(observed), refitter.values(observed)

    def weighted(points: np.ndarray, count: int, first: int, progress: bool | None) -> Tree:
        shares = np.bincount(np.arange(count) % len(points)) / count

        def given(indices: np.ndarray) -> Tree:
            own_x = jax.tree.map(lambda column: column[0 * indices], x)
            return first + indices, points[indices % len(points)], own_x

        for _, outcome, again in refitter.refits(count, given, progress):
            yield outcome, again(_log_weight, (job, null, points, np.log(shares)))

    lr, rng = job.plan.tests.index("lr"), np.random.default_rng(refitter.simulator.root)
    sides, ladder = [reference.side] if reference.side else [-1, 1], [null[None]]
    points, reached = np.tile(null, (_FAR + _NEARER + _AT_NULL, 1)), np.full(len(sides), -np.inf)
    for level in range(_MOST_LEVELS):
        pilot, log_weights = join(list(weighted(points, _PILOT, reps + level * _PILOT, False)))
        estimates = pilot.theta[:, -1]
        usable = np.isfinite(estimates).all(1) & np.isfinite(pilot.statistic[:, lr] + log_weights)
        if usable.mean() < 0.1:
            break
        signed = (pilot.statistic * pilot.sign)[usable, lr]
        bars = np.minimum([np.quantile(side * signed, 1 - _ELITE) for side in sides], values[lr])
        far = []
        for side, bar in zip(sides, bars, strict=True):
            elite = np.flatnonzero(usable)[side * signed >= bar]
            # Half by weight, which is ideal, and half evenly, which keeps the points diverse.
            chances = np.exp(log_weights[elite] - log_weights[elite].max())
            chances = (chances / chances.sum() + 1 / len(elite)) / 2
            far.append(estimates[rng.choice(elite, _FAR // len(sides), p=chances)])
        nearer = rng.choice(np.concatenate(ladder), _NEARER)
        ladder.append(np.concatenate(far))
        points = np.concatenate([ladder[-1], nearer, points[-_AT_NULL:]])
        if np.all((bars >= values[lr]) | (bars <= reached)):
            break
        reached = bars

    sums = np.zeros((6, len(values)))
    kept: list[Tree] = []
    for outcome, log_weights in weighted(points, reps, 0, progress):
        exceeds, drawn = refitter.exceeds(outcome, values)
        weights, failed = np.exp(log_weights)[:, None], np.isnan(drawn)
        either, sizes = weights * (exceeds | failed), weights * abs(np.nan_to_num(drawn))
        sums += np.sum([weights * exceeds, either, either**2, failed, sizes, sizes**2], axis=1)
        kept += [(drawn, weights + 0 * failed)] * (sum(len(k[0]) for k in kept) < MOST_KEPT)
    lowest, pvalue, square, failed, mean, mean_square = sums / reps
    if not pvalue[lr] ** 2 * reps >= _FEWEST_EFFECTIVE * square[lr] > 0:
        raise FitError(
            "too few weighted refits reach the observed statistic to trust a p-value; it may be "
            "below 1e-150. Raise reps, or use the asymptotic log_pvalue."
        )
    statistics, weights = join(kept)
    missing = np.where(np.isnan(values), np.nan, 1.0)
    return Simulated(
        np.minimum(pvalue, 1)[None] * missing,
        np.minimum(lowest, 1)[None] * missing,
        np.sqrt((square - pvalue**2) / reps)[None],
        np.round(failed * reps).astype(np.int64)[None],
        mean[None],
        np.sqrt((mean_square - mean**2) / reps)[None],
        statistics[None],
        weights[None] / len(weights),
    )


def _log_weight(shared: tuple[Job, Array, Array, Array], lane: Lane) -> Array:
    job, null, points, log_shares = shared
    value = likelihood_of(job.problem, rows_of(job, lane)).value
    heights = lax.map(value, job.problem.space.confine(jnp.concatenate([null[None], points])))
    return heights[0] - jax.nn.logsumexp(jnp.fmax(heights[1:], -np.inf) + log_shares)

"""The kernel that runs Thompson sampling on many lanes, and sums how the runs end.

A lane's pull waits until each of its arms has a posterior draw. So a rejected draw holds up only
that lane, by one attempt, and the whole tile never loops for it.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests import samplers
from jaxtests.base import streams
from jaxtests.base.elementary import log, log1p
from jaxtests.base.lanes import BLOCK, Tile
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.streams import Streams


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Form:
    is_bernoulli: bool
    #: Whether the beta prior has a parameter below 1.
    boosted: bool


class Arms(NamedTuple):
    """Normal rewards are in units of their sd. Arrays have a row for each arm."""

    form: Form
    means: Array
    #: The prior, as pulls and their total reward that came before.
    prior_pulls: Array
    prior_total: Array
    #: Rising numbers of pulls, at least `BLOCK` apart but for the last, which is the horizon.
    marks: Array
    #: The naive test's critical value, by the number of arms that were pulled.
    critical: Array
    root: Array


class Run(NamedTuple):
    pulls: Array
    totals: Array
    #: Posterior draws that wait for the other arms'; NaN if there is none.
    scores: Array
    #: The regret at each mark but the last.
    curve: Array


class Figures(NamedTuple):
    """Of one run; or their sums, or those of their squares. Each has one leading axis."""

    curve: Array
    shares: Array
    #: Whether each arm was pulled, and if so the error of its sample mean.
    tried: Array
    errors: Array
    #: Whether the naive test rejects, whether it cannot be run, and whether a best arm led.
    endings: Array


def _beta_scores(arms: Arms, key: Streams, run: Run) -> Array:
    """One attempt at each posterior's logit, from two gammas by Marsaglia and Tsang's method."""
    wins = arms.prior_total + run.totals
    shapes = wins, arms.prior_pulls + run.pulls - wins
    normals = samplers.normal(streams.fold_in(key, 0), (2, *wins.shape))
    u = samplers.uniform(streams.fold_in(key, 1), (3, *wins.shape))
    sizes, logs, margin = [], [], -log(u[0])
    for side, (shape, z) in enumerate(zip(shapes, normals, strict=True), 1):
        d = shape - 1 / 3 + (arms.form.boosted & (shape < 1))
        w = z * lax.rsqrt(9 * d)
        log_cube = 3 * log1p(w)
        margin += z * z / 2 + d * (log_cube - w * (3 + w * (3 + w)))
        if arms.form.boosted:
            log_cube += jnp.where(shape < 1, log(u[side]) / shape, 0.0)
        sizes.append(d)
        logs.append(log_cube)
    return jnp.where(margin > 0, log(sizes[0] / sizes[1]) + logs[0] - logs[1], np.nan)


def _normal_scores(arms: Arms, key: Streams, run: Run) -> Array:
    z, weight = samplers.normal(key, run.pulls.shape), arms.prior_pulls + run.pulls
    draws = (arms.prior_total + run.totals) / weight + z * lax.rsqrt(weight)
    # Under a flat prior, the untried arms come first, in a random order.
    return jnp.where(weight > 0, draws, 1e300 * (z + 20))


def _regret(arms: Arms, pulls: Array) -> Array:
    return (arms.means.max() - arms.means[:, 0]) @ pulls


def _attempt(arms: Arms, key: Streams, run: Run) -> Run:
    draw_key, reward_key = streams.split(key)
    if arms.form.is_bernoulli:
        scores = jnp.where(jnp.isnan(run.scores), _beta_scores(arms, draw_key, run), run.scores)
        rewards = 1.0 * (samplers.uniform(reward_key, (1, scores.shape[1])) < arms.means)
    else:
        scores = _normal_scores(arms, draw_key, run)
        rewards = arms.means + samplers.normal(reward_key, (1, scores.shape[1]))
    # The branch is always taken. It stops XLA from drawing the scores again for each use.
    return lax.cond(arms.marks[-1] > 0, _pull, lambda *given: given[1], arms, run, scores, rewards)


def _pull(arms: Arms, run: Run, scores: Array, rewards: Array) -> Run:
    best, chosen, done = scores[0], jnp.zeros(scores.shape[1]), run.pulls[0]
    for arm in range(1, len(scores)):
        chosen = jnp.where(scores[arm] > best, arm, chosen)
        best, done = jnp.maximum(best, scores[arm]), done + run.pulls[arm]
    ready = ~jnp.isnan(best) & (done < arms.marks[-1])
    pulled = ready & (chosen == np.arange(len(scores))[:, None])
    totals = run.totals + jnp.where(pulled, rewards, 0.0)
    return Run(run.pulls + pulled, totals, jnp.where(ready, np.nan, scores), run.curve)


def pull_tile(arms: Arms, tile: Tile, sums: Tree) -> tuple[Run, Array, Tree, Tree]:
    key, horizon = Streams.of(arms.root, tile.indices), arms.marks[-1]

    def one_block(carried: tuple[Array, Run]) -> tuple[Array, Run]:
        first, run = carried
        before = run.pulls.sum(0)
        mark = jnp.where(arms.marks[:, None] > before, arms.marks[:, None], np.inf).min(0)

        def attempt(number: Array, state: tuple[Run, Array]) -> tuple[Run, Array]:
            run = _attempt(arms, streams.fold_in(key, first + number), state[0])
            return run, jnp.where(sum(run.pulls) == mark, run.pulls, state[1])

        after, marked = lax.fori_loop(0, BLOCK, attempt, (run._replace(curve=()), run.pulls))
        curve = jnp.where(arms.marks[:-1, None] == mark, _regret(arms, marked), run.curve)
        return first + BLOCK, after._replace(curve=curve)

    def going(run: Run) -> Array:
        return tile.live & (run.pulls.sum(0) < horizon)

    _, run = lax.while_loop(
        lambda carried: (carried[0] < tile.first + tile.steps) & going(carried[1]).any(),
        one_block,
        (tile.first, tile.state),
    )
    ended, figures = 1.0 * (tile.live & ~going(run)), _figures(arms, run)
    added = (jnp.stack([part, part * part]) @ ended for part in figures)
    return run, going(run), (), tuple(map(jnp.add, sums, added))


def _figures(arms: Arms, run: Run) -> Figures:
    horizon, tried = arms.marks[-1], run.pulls > 0
    means, overall = run.totals / jnp.maximum(run.pulls, 1), run.totals.sum(0) / horizon
    variance = overall * (1 - overall) if arms.form.is_bernoulli else 1.0
    testable = (tried.sum(0) > 1) & (variance > 0)
    between = (run.pulls * (means - overall) ** 2).sum(0)
    rejects = testable & (between > variance * arms.critical[tried.sum(0)])
    leads = arms.means[run.pulls.argmax(0), 0] == arms.means.max()
    return Figures(
        jnp.concatenate([run.curve, _regret(arms, run.pulls)[None]]),
        run.pulls / horizon,
        1.0 * tried,
        jnp.where(tried, means - arms.means, 0.0),
        1.0 * jnp.stack([rejects, ~testable, leads]),
    )

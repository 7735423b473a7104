"""The solver: safeguarded Newton ascent within bounds, which decides convergence for itself.

Each pass of the loop evaluates one point, so lanes that backtrack keep pace with lanes that step.
Every test is on the Newton decrement g'I^-1 g, the squared distance to the maximum in standard
errors, and so does not depend on units.

The same code runs inside kernels, on JAX arrays, and on the host, on NumPy's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import lax

from jaxtests.base.likelihood import Point
from jaxtests.base.linalg import SINGULAR_PIVOT, diagonal, invert
from jaxtests.base.runtime import Array, any_lane, module_of, namespace, select, while_loop
from jaxtests.base.space import Chart, Space
from jaxtests.base.status import Status

_RUNNING = -1
# Below this decrement, differences of the log-likelihood are too near rounding to judge a step by.
_NOISE = 1e-6
# On an asymptote the decrement is the gain still to come. Below this, the climb is over.
_LAST_GAIN = 1e-11
_ASYMPTOTE_STEPS = 4
_LONGEST_LOG_STEP = 3.0
_SHORTEST_STEP = 1e-12


class Stopping(NamedTuple):
    """When to stop: after `passes` evaluations, or at a small enough decrement."""

    passes: Array
    tolerance: Array
    #: Leave an asymptote in positive parameters at once, without waiting for signs of rounding.
    early: Array = np.False_
    #: The start is known to lie beside a finite maximum, so one evaluation can confirm it.
    settled: Array = np.False_


class Direction(NamedTuple):
    """The Newton step at a point and the inverse information behind it, in local coordinates."""

    step: Array
    decrement: Array
    inverse: Array
    pivots: Array


class Solution(NamedTuple):
    """Where the solver stopped. `Status.SEPARATED` here means any ascent along an asymptote."""

    point: Point
    direction: Direction
    #: The inverse information one step earlier. Variances that still grow mark an asymptote.
    earlier_inverse: Array
    status: Array


class _State(NamedTuple):
    solution: Solution
    proposal: Array
    length: Array
    passes: Array
    #: Whether the last full step left the variances unchanged, as it does near a true maximum.
    steady: Array
    #: How many steps in a row gained almost nothing and yet changed the variances.
    drift: Array
    #: How far the decrement's last fall was from 1/e, which is its fall along an exponential.
    misfit: Array


def maximise(
    evaluate: Callable[[Array], Point],
    space: Space,
    start: Array,
    fixed: Array,
    stopping: Stopping,
    rival: Point | None = None,
) -> Solution:
    """Climb from `start`, or from `rival` if that is higher, holding the `fixed` entries.

    For a concave function `evaluate` may give 0 as every value: slopes alone then judge the steps.
    """
    xp, size = module_of(start), len(start)
    zeros, square = xp.zeros(size), xp.zeros((size, size))
    first = rival or nowhere(start)
    unsolved = Solution(
        first, Direction(zeros, xp.array(np.inf), square, zeros), square, xp.array(_RUNNING)
    )

    def advance(state: _State) -> _State:
        before, opening = state.solution, state.passes == 0
        running = before.status == _RUNNING
        if rival is None:
            trial = evaluate(state.proposal)
        else:
            # A start at the rival itself needs no second evaluation.
            new = ~opening | xp.any(state.proposal != rival.theta) | (rival.value == -np.inf)
            if xp is np:
                trial = evaluate(state.proposal) if new else rival
            else:
                trial = lax.cond(any_lane(new), evaluate, lambda _: rival, state.proposal)
        better = xp.where(
            opening, trial.value >= before.point.value, _improves(space, before, trial)
        )
        accepted = running & better & _finite(trial, fixed)
        point = select(accepted, trial, before.point)
        chart = space.chart(point.theta, fixed)
        direction = newton_direction(space, chart, point, fixed)

        stepped = accepted & ~opening
        variances = diagonal(direction.inverse)
        change = abs(variances - diagonal(before.direction.inverse))
        settled = change <= 0.05 * variances
        unchanged = settled.all()
        steady = xp.where(stepped, unchanged & (state.length == 1), state.steady)
        decrement, last_decrement = direction.decrement, before.direction.decrement
        drifting = ~unchanged & (decrement < 0.1) & (decrement > 0.02 * last_decrement)
        drift = xp.where(stepped, xp.where(drifting, state.drift + 1, 0), state.drift)
        misfit = xp.where(stepped, abs(decrement / last_decrement * np.e - 1), state.misfit)
        by_factors = stepped & xp.all(settled | chart.logged) & (drift >= 2)
        levelled = (drift >= _ASYMPTOTE_STEPS) & (decrement < _LAST_GAIN)
        levelled |= by_factors & _blurred(
            decrement, misfit, (misfit > state.misfit) | stopping.early
        )
        length = xp.where(accepted | opening, 1.0, 0.3 * state.length)

        definite = direction.pivots.min() > SINGULAR_PIVOT
        negligible = xp.all(abs(chart.push(direction.step)) <= 1e-9 * abs(point.theta))
        # What the next step would do to the variances, judging by what the last one did.
        foreseen = change <= xp.sqrt(stopping.tolerance * last_decrement / decrement) * variances
        accurate = (decrement < stopping.tolerance) | (
            stepped & (decrement < 1e-12) & foreseen.all()
        )
        at_rounding = stepped & (decrement < _NOISE) & (decrement >= 0.9 * last_decrement)
        stalled = (length < _SHORTEST_STEP) | ~xp.isfinite(decrement)
        endings = {
            Status.NOT_FINITE: point.value == -np.inf,
            Status.OK: definite & (steady | negligible) & (accurate | at_rounding),
            Status.SEPARATED: definite & levelled,
            Status.SINGULAR: ~definite & (decrement < _LAST_GAIN),
            Status.NOT_CONVERGED: stalled | (state.passes + 1 >= stopping.passes),
        }
        status = xp.where(running, first_that_holds(endings, _RUNNING), before.status)
        earlier = xp.where(stepped, before.direction.inverse, before.earlier_inverse)
        step = length * direction.step
        if not space.layout.has("positive", "bounded", "simplex"):
            step -= _curvature_correction(before, point, direction)
        proposal = chart.move(space, point.theta, step)
        solution = Solution(point, direction, earlier, status)
        return _State(solution, proposal, length, state.passes + 1, steady, drift, misfit)

    opening = _State(
        unsolved, start, xp.ones(()), xp.array(0), stopping.settled, xp.array(0), xp.ones(())
    )
    return while_loop(xp, lambda s: s.solution.status == _RUNNING, advance, opening).solution


def _curvature_correction(before: Solution, point: Point, direction: Direction) -> Array:
    """Chebyshev's third-order term, from how the information changed over the last step.

    It is exact for the part of the new step that continues the last one. In the slowest lanes of
    a tile that is nearly all of it, which saves the tile a pass.
    """
    xp = module_of(point.theta)
    last = point.theta - before.point.theta
    share = (point.gradient * last).sum() / before.direction.decrement
    bend = (
        (point.information - before.point.information) * (2 * direction.step - share * last)
    ).sum(1)
    correction = share / 2 * (direction.inverse * bend).sum(1)
    return xp.where(
        (direction.decrement < 0.1 * before.direction.decrement) & xp.isfinite(correction),
        correction,
        0.0,
    )


def _blurred(decrement: Array, misfit: Array, worsening: Array) -> Array:
    """Whether to leave an asymptote in positive parameters now, and extrapolate the rest.

    As a df or a size grows, a difference of gammaln terms turns into rounding error. That shows as
    a fit to the exponential that was good and worsens, or one that is still poor very near the end.
    """
    was_good = (misfit > 1e-6) & (misfit < 0.03) & worsening & (decrement < 1e-3)
    return was_good | ((misfit > 1e-3) & (misfit < 0.35) & (decrement < 1e-5))


def nowhere(theta: Array) -> Point:
    """A placeholder that any finite point beats."""
    xp = module_of(theta)
    return Point(theta, xp.array(-np.inf), xp.zeros_like(theta), xp.zeros(2 * theta.shape))


def first_that_holds(conditions: dict[Status, Array], otherwise: Array) -> Array:
    for status, condition in reversed(conditions.items()):
        otherwise = namespace(condition, otherwise).where(condition, int(status), otherwise)
    return otherwise


def newton_direction(space: Space, chart: Chart, point: Point, fixed: Array) -> Direction:
    """The Newton step over the entries that are neither fixed nor pressed against a bound."""
    xp = module_of(point.theta)
    gradient, information = chart.pull(point.gradient), chart.pull_matrix(point.information)
    identity = np.eye(len(gradient), dtype=bool)
    if chart.scale is not None:
        information = information - xp.where(identity & chart.logged, gradient, 0.0)
    moving = ~fixed & ~chart.dependent
    if space.layout.has("bounded", "simplex"):
        low, high = space.walls()
        room = xp.where(gradient < 0, point.theta - low, high - point.theta)
        closed = space.layout.mask("bounded", "simplex")
        moving &= ~(closed & (room <= 0))
        # An entry about to hit its bound moves on its own, or the cut step could point downhill.
        arriving = closed & (10 * room * abs(diagonal(information)) < abs(gradient))
        information = xp.where((arriving[:, None] | arriving) & ~identity, 0.0, information)
    gradient = xp.where(moving, gradient, 0.0)
    # With no curvature there is no Newton step, so go as far as the entry is large.
    reach = xp.where(chart.logged, _LONGEST_LOG_STEP, xp.maximum(abs(point.theta), 1.0))
    information = xp.where(identity & (information == 0), -abs(gradient) / reach, information)
    inverse, pivots = invert(information, moving)
    step = (inverse * gradient).sum(1)
    decrement = (step * gradient).sum()
    if chart.scale is not None:
        step = _limited(step, gradient, chart.logged)
    return Direction(step, decrement, inverse, pivots)


def step_again(
    evaluate: Callable[[Array], Point], space: Space, theta: Array, held: Array
) -> tuple[Point, Array]:
    """A maximum and its covariance after one more Newton step, whose derivatives are theirs."""
    chart = space.chart(theta, held)
    point = evaluate(theta + chart.push(newton_direction(space, chart, evaluate(theta), held).step))
    chart = space.chart(point.theta, held)
    return point, chart.push_matrix(newton_direction(space, chart, point, held).inverse)


def _finite(point: Point, fixed: Array) -> Array:
    xp = module_of(point.theta)
    derivatives = xp.where(fixed, 0.0, point.gradient + diagonal(point.information))
    return xp.all(xp.isfinite(derivatives + point.value))


def _improves(space: Space, before: Solution, trial: Point) -> Array:
    xp, point = module_of(trial.theta), before.point
    move = trial.theta - point.theta
    slope, new_slope = (xp.where(move == 0, 0.0, p.gradient * move).sum() for p in (point, trial))
    gain = trial.value - point.value
    level = abs(gain) <= _NOISE + 1e-13 * abs(point.value)
    by_slope = (new_slope >= -0.9 * slope) | (before.direction.decrement < _NOISE)
    improves = xp.where(
        level,
        by_slope,
        (gain > 0) & (gain >= 1e-4 * xp.minimum(slope, before.direction.decrement)),
    )
    if not space.layout.has("bounded", "simplex"):
        return improves
    low, high = space.walls()
    landed = (
        space.layout.mask("bounded") & (move != 0) & ((trial.theta <= low) | (trial.theta >= high))
    )
    # Newton cannot leave an edge where the likelihood is singular, so do not overshoot onto one.
    inward = trial.gradient * move < 0
    trapped = inward & (abs(trial.gradient) < 1e-6 * abs(diagonal(trial.information) * move))
    # Nor onto one where a formula breaks down, which shows as a gain beyond the slopes.
    spurious = gain > 2 * xp.maximum(slope, new_slope) + _NOISE
    return improves & ~xp.any(landed & (trapped | spurious))


def _limited(step: Array, gradient: Array, logged: np.ndarray) -> Array:
    """Keep steps in logs short: shrink the whole step, or clip those entries if that is steeper."""
    xp = module_of(step)
    longest = xp.max(xp.where(logged, abs(step), 0.0))
    shrunk = step * (_LONGEST_LOG_STEP / xp.maximum(longest, _LONGEST_LOG_STEP))
    clipped = xp.where(logged, xp.clip(step, -_LONGEST_LOG_STEP, _LONGEST_LOG_STEP), step)
    return xp.where(((clipped - shrunk) * gradient).sum() > 0, clipped, shrunk)

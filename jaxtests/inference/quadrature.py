"""The variance of the score, by summing or integrating over a scalar `y`.

An undeclared support is found by trying the usual ones. A rule is accepted only when the density
totals 1 in every row, which a wrong support or too few nodes would spoil.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base import elementary
from jaxtests.base.data import Rows
from jaxtests.base.likelihood import row_summer
from jaxtests.base.linalg import gram
from jaxtests.base.model import Support
from jaxtests.base.runtime import Array, Tree

#: From one `y` and one row of `x` to the log-density and the score.
Scorer = Callable[[Array, Tree], tuple[Array, Array]]

_TOTAL_TOLERANCE = 1e-8
_TERMS_PER_PASS = 16
_MOST_TERMS = 2**17
_NODES_PER_PASS = 64
_MOST_PASSES = 32
_MOST_ZOOMS = 12
# With the map in `_integrate`, this reaches 2e10 widths from the mode: enough for Cauchy tails.
_REACH = 3.6
_ZOOM_GRID = np.linspace(-8, 8, 33)
# Midpoints that halve the spacing each time their number doubles.
_OFFSETS = np.array([int(f"{k:05b}"[::-1], 2) / _MOST_PASSES for k in range(_MOST_PASSES)])


class Moments(NamedTuple):
    """Each row's total probability, and the weighted sums over rows of the score and its square."""

    totals: Array
    mean: Array
    variance: Array


class Rule(NamedTuple):
    moments: Callable[[Scorer, Rows, Array, Array, int], Moments]
    #: The (low, high, hasty) to try, in turn, where the model declares no support. A hasty try
    #: ends as soon as a total seems to have settled at the wrong value.
    supports: tuple[tuple[float, float, bool], ...]
    integer: bool


def score_moments(
    rule: Rule, scorer: Scorer, rows: Rows, support: Support | None, size: int
) -> tuple[Array, ...]:
    """The mean and variance of the score of `rows`, and whether every row's density totalled 1."""
    y, count = rows.y, rows.weights.sum()
    if support is None:
        supports = jnp.array(rule.supports, float)
    else:
        low = support.low + rule.integer * (1 - support.closed)
        supports = jnp.array([[low, support.high, False]], float)
    eligible = (supports[:, 0] <= y.min()) & (y.max() <= supports[:, 1])
    if rule.integer:
        eligible &= (
            jnp.all(y == y.round())
            & jnp.isfinite(supports[:, 0])
            & (y.max() - supports[:, 0] < _MOST_TERMS)
        )
    extent = jnp.stack([y.min(), y.max()])
    if rows.x is None:
        rows = Rows(y[:1], None, count[None])
    total = row_summer(rows, len(rows.weights))

    def try_next(state: tuple[Array, ...]) -> tuple[Array, ...]:
        untried = state[0]
        choice = untried.argmax()

        def summary(block: Rows) -> tuple[Array, Array, Array]:
            moments = rule.moments(scorer, block, supports[choice], extent, size)
            return jnp.sum(~_is_one(moments.totals)), moments.mean, moments.variance

        bad_rows, mean, variance = total(summary)
        return untried.at[choice].set(False) & (bad_rows > 0), mean, variance, bad_rows == 0

    opening = eligible, jnp.zeros(size), jnp.zeros((size, size)), jnp.array(False)
    return lax.while_loop(lambda state: state[0].any(), try_next, opening)[1:]


def _is_one(totals: Array) -> Array:
    return abs(totals - 1) < _TOTAL_TOLERANCE


def _zero(rows: Rows, size: int) -> Moments:
    return Moments(jnp.zeros_like(rows.weights), jnp.zeros(size), jnp.zeros((size, size)))


def _add(moments: Moments, mass: Array, scores: Array, weights: Array) -> Moments:
    """Add nodes with probabilities `mass[row, node]` and `scores[parameter, row, node]`."""
    weighted = (mass * weights[:, None]).ravel()
    # Far out in the tails a score may overflow where it no longer matters.
    scores = jnp.where(mass.ravel() > 1e-150, scores.reshape(len(scores), -1), 0.0)
    return Moments(
        moments.totals + mass.sum(1),
        moments.mean + scores @ weighted,
        moments.variance + gram(scores, weighted),
    )


def _probability(log_density: Array) -> Array:
    return elementary.exp(jnp.where(log_density < np.inf, log_density, -np.inf))


def _sum(scorer: Scorer, rows: Rows, support: Array, extent: Array, size: int) -> Moments:
    """Add up whole numbers from the bottom of the support until the probability is used up."""
    score_all = jax.vmap(
        jax.vmap(scorer, (0, None), (0, 1)), (None, 0), (0, 1), axis_size=len(rows.y)
    )
    running = np.triu(np.ones((_TERMS_PER_PASS, _TERMS_PER_PASS)))

    def add_terms(state: tuple[Array, Array, Moments]) -> tuple[Array, Array, Moments]:
        first, going, moments = state
        values = first + np.arange(_TERMS_PER_PASS)
        log_density, scores = score_all(values, rows.x)
        mass = jnp.where(
            going[:, None] & (values <= support[1]), jnp.minimum(_probability(log_density), 2), 0.0
        )
        # A formula such as Bernoulli's goes on giving numbers after its support has ended.
        within = moments.totals[:, None] + mass @ running < 1 + _TOTAL_TOLERANCE
        moments = _add(moments, jnp.where(within, mass, 0.0), scores, rows.weights)
        spent = (first > extent[1]) & (mass.sum(1) < 1e-15 * moments.totals)
        going &= within[:, -1] & (moments.totals < 1 - 1e-11) & ~spent
        return first + _TERMS_PER_PASS, going & (first - support[0] < _MOST_TERMS), moments

    opening = support[0], jnp.ones(len(rows.y), bool), _zero(rows, size)
    return lax.while_loop(lambda state: state[1].any(), add_terms, opening)[2]


def _from_line(z: Array, support: Array) -> tuple[Array, Array]:
    """Map the real line onto the support. Returns y and dy/dz."""
    low, high = support
    has_low, has_high = jnp.isfinite(support)
    gap = elementary.exp(jnp.where(has_low, z, -z))
    share = 1 / (1 + 1 / gap)
    between = low + (high - low) * share, (high - low) * share / (1 + gap)
    beyond = jnp.where(has_low, low + gap, high - gap), gap
    y, slope = (
        jnp.where(has_low & has_high, two, jnp.where(has_low | has_high, one, none))
        for two, one, none in zip(between, beyond, (z, 1.0), strict=True)
    )
    return y, jnp.where((y > low) & (y < high), slope, 0.0)


def _to_line(y: Array, support: Array) -> Array:
    has_low, has_high = jnp.isfinite(support)
    ratio = jnp.where(has_low, y - support[0], 1.0) / jnp.where(has_high, support[1] - y, 1.0)
    return jnp.where(has_low | has_high, jnp.nan_to_num(jnp.log(ratio), posinf=0.0, neginf=0.0), y)


def _locate(
    scorer: Scorer, support: Array, spread: Array, y: Array, x: Tree
) -> tuple[Array, Array]:
    """Zoom in on the mode of one row's density on the line. Returns the mode and its width."""

    def zoom(state: tuple[Array, ...]) -> tuple[Array, ...]:
        centre, width, _, zooms = state
        grid = centre + width * np.sinh(_ZOOM_GRID)
        values, slope = _from_line(grid, support)
        heights = jax.vmap(scorer, (0, None))(values, x)[0] + elementary.log(slope)
        heights = jnp.where(heights < np.inf, heights, -np.inf)
        top = heights.argmax()
        gap = width * jnp.cosh(jnp.asarray(_ZOOM_GRID)[top]) / 2
        sides = heights.at[top + np.array([-1, 1])].get(
            mode="fill", fill_value=-np.inf, wrap_negative_indices=False
        )
        resolved = heights[top] - sides.min() < 1
        # A density that totals 1 is about as wide as its peak is low.
        implied = 0.4 * jnp.exp(-heights[top])
        width = jnp.minimum(implied, gap * jnp.where(resolved, 1e3, 0.2))
        return grid[top], width, resolved & (width == implied), zooms + 1

    opening = _to_line(y, support), spread, jnp.array(False), jnp.array(0)
    return lax.while_loop(lambda s: ~s[2] & (s[3] < _MOST_ZOOMS), zoom, opening)[:2]


def _integrate(scorer: Scorer, rows: Rows, support: Array, extent: Array, size: int) -> Moments:
    """The trapezoid rule after a sinh map about each row's mode, halved until the total is 1."""
    support, hasty = support[:2], support[2] > 0
    spread = jnp.diff(_to_line(extent, support))[0] / 4
    spread = jnp.where(spread > 0, spread, 1.0)
    found = jax.vmap(lambda y, x: _locate(scorer, support, spread, y, x))(rows.y, rows.x)
    centre, width = (lax.stop_gradient(part)[:, None] for part in found)
    score_all = jax.vmap(jax.vmap(scorer, (0, None), (0, 1)), (0, 0), (0, 1))
    spacing = 2 * _REACH / _NODES_PER_PASS
    u = (np.arange(_NODES_PER_PASS) + _OFFSETS[:, None]) * spacing - _REACH
    nodes = jnp.asarray(np.sinh(u + 0.45 * u**3))
    node_weights = jnp.asarray(np.cosh(u + 0.45 * u**3) * (1 + 1.35 * u**2) * spacing)

    def add_nodes(state: tuple[Array, Moments, Array]) -> tuple[Array, Moments, Array]:
        passes, moments, coarser = state
        coarser = jnp.where(passes & (passes - 1) == 0, moments.totals / passes, coarser)
        values, slope = _from_line(centre + width * nodes[passes], support)
        log_density, scores = score_all(values, rows.x)
        mass = (
            jnp.where(slope > 0, _probability(log_density) * slope, 0.0)
            * width
            * node_weights[passes]
        )
        return passes + 1, _add(moments, mass, scores, rows.weights), coarser

    def unfinished(state: tuple[Array, Moments, Array]) -> Array:
        passes, moments, coarser = state
        totals = moments.totals / passes
        error = abs(totals - 1).max()
        is_wrong = ~_is_one(totals) & (abs(totals - coarser) < 1e-2 * abs(totals - 1))
        hopeless = ((passes >= 8) & ~(error < 1e-2)) | (hasty & is_wrong.any())
        even_grid = (passes >= 2) & (passes & (passes - 1) == 0)
        return ~(even_grid & ((error < _TOTAL_TOLERANCE / 100) | hopeless)) & (
            passes < _MOST_PASSES
        )

    opening = jnp.array(0), _zero(rows, size), jnp.zeros_like(rows.weights)
    passes, moments, _ = lax.while_loop(unfinished, add_nodes, opening)
    return jax.tree.map(lambda total: total / passes, moments)


SUMMATION = Rule(_sum, ((0, np.inf, False), (1, np.inf, False)), integer=True)
# Data on the whole line are often all positive, and a patient try of that support is the slowest.
INTEGRATION = Rule(
    _integrate,
    ((0, 1, True), (0, np.inf, True), (-np.inf, np.inf, False), (0, 1, False), (0, np.inf, False)),
    integer=False,
)

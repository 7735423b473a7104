"""Better starts for the solver: a search over powers of ten, and L-BFGS."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxtests.base.likelihood import Likelihood
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Layout

_DECADES = 10.0 ** np.arange(-15, 16)
_FACTORS = np.concatenate([_DECADES, -_DECADES, [0.0]])
_SWEEPS = 3
_MOST_SEARCHED_SINGLY = 32
_LBFGS_STEPS = 1000


def search_decades(likelihood: Likelihood, theta: Array, fixed: Array) -> Array:
    """Rescale groups of entries by powers of ten while that helps: the cure for other units."""
    space = likelihood.problem.space
    low, high = space.walls()

    def height(candidate: Array) -> Array:
        value = likelihood.value(candidate)
        possible = jnp.all(fixed | ((candidate > low) & (candidate < high)))
        return jnp.where(possible & jnp.isfinite(value), value, -np.inf)

    def rescale(best: tuple[Array, Array], group: Array) -> tuple[tuple[Array, Array], None]:
        theta, value = best
        candidates = jnp.where(
            group & ~fixed, _FACTORS[:, None] * jnp.where(theta == 0, 1.0, theta), theta
        )
        values = lax.map(height, candidates)
        # The mildest change that gets nearly all of the gain: the best may be out on a plateau.
        good = values >= values.max() - jnp.minimum(1.0, 0.1 * (values.max() - value))
        top = jnp.argmin(jnp.where(good, np.tile(abs(np.arange(-15, 16)), 3)[: len(_FACTORS)], 99))
        gains = values[top] > value + 1e-3
        return (
            jnp.where(gains, candidates[top], theta),
            jnp.where(gains, values[top], value),
        ), None

    groups = np.tile(_groups(space.layout), (_SWEEPS, 1))
    return lax.scan(rescale, (theta, height(theta)), groups)[0][0]


def _groups(layout: Layout) -> np.ndarray:
    index = np.arange(layout.size)
    if layout.size <= _MOST_SEARCHED_SINGLY:
        parts = [index == j for j in index]
    else:
        parts = [np.isin(index, index[span]) for span in layout.spans.values()]
    whole = [layout.mask("real"), layout.mask("positive")]
    return np.array(whole + parts) & ~layout.mask("simplex")


def lbfgs(likelihood: Likelihood, theta: Array, fixed: Array, *, shake: bool = False) -> Array:
    """Climb with `optax.lbfgs`. Only Newton's method, started from here, declares convergence.

    `shake` first moves the start a little, off any saddle or kink that it sits on.
    """
    import optax

    space = likelihood.problem.space
    low, high = space.low, space.high
    has_low, has_high = jnp.isfinite(low), jnp.isfinite(high) & ~space.layout.mask("simplex")
    below, above = jnp.where(has_low, theta - low, 1.0), jnp.where(has_high, high - theta, 1.0)
    # Distances from the bounds move by factors, so an entry that starts on one is moved off it.
    odds = jnp.where(below <= 1e-99, 1e-3, below) / jnp.where(above <= 1e-15, 1e-3, above)

    def point(free: Array) -> Array:
        ratio = odds * jnp.exp(jnp.where(has_low | has_high, free, 0.0))
        bottom, top = jnp.where(has_low, low, 0.0), jnp.where(has_high, high, 0.0)
        two_sided = bottom + (top - bottom) * ratio / (1 + ratio)
        one_sided = jnp.where(has_low, bottom + ratio, top - 1 / ratio)
        moved = jnp.where(has_low & has_high, two_sided, one_sided)
        return space.pin(jnp.where(has_low | has_high, moved, theta + free), fixed, theta)

    def loss(free: Array) -> Array:
        value = -likelihood.value(point(free))
        return jnp.where(jnp.isfinite(value), value, np.inf)

    solver = optax.lbfgs()
    loss_and_gradient = optax.value_and_grad_from_state(loss)

    def advance(state: Tree) -> Tree:
        free, memory, _, steps = state
        value, gradient = loss_and_gradient(free, state=memory)
        update, memory = solver.update(
            gradient, memory, free, value=value, grad=gradient, value_fn=loss
        )
        gain = value - optax.tree_utils.tree_get(memory, "value")
        return jnp.where(gain > 0, free + update, free), memory, gain, steps + 1

    def improving(state: Tree) -> Array:
        return (state[2] > 1e-9) & (state[3] < _LBFGS_STEPS)

    free = jnp.asarray(0.05 * np.cos(2.4 * np.arange(len(theta))) * shake)
    opening = free, solver.init(free), jnp.array(np.inf), jnp.array(0)
    return point(jax.lax.while_loop(improving, advance, opening)[0])

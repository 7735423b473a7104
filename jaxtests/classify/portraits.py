"""A picture of normal classes, on a line or a plane."""

from typing import Any, NamedTuple

import numpy as np

from jaxtests.classify.normals import Normals, make_normals
from jaxtests.decision.losses import Loss, log_of
from jaxtests.support import plots
from jaxtests.support.plots import colour, plain

_MOST_POINTS, _PIXELS = 5000, 500
# The radius that holds 95% of a standard normal pair.
_REACH = np.sqrt(-2 * np.log(0.05))


class Rows(NamedTuple):
    points: np.ndarray
    truth: np.ndarray
    chosen: np.ndarray


def draw(
    ax: Any, normals: Normals, priors: np.ndarray, loss: Loss, names: list[str], rows: Rows | None
) -> Any:
    """The regions of the rule are shaded where the picture holds all that the rule depends on."""
    ax = plots.new_axes() if ax is None else ax
    pooled, origin, axes = normals, np.zeros(len(names)), np.eye(min(len(names), 2))
    if is_projected := len(names) > 2:
        if not normals.is_pooled:
            average = normals.covariances.mean(0, keepdims=True)
            pooled = make_normals(normals.means, average, loss.states, names)
        origin, axes = priors @ normals.means, pooled.fisher(priors)[0][:, :2]
        names = ["LD1", "LD2"][: axes.shape[1]]
    spans = [c[:, None] * axes if c.ndim == 1 else c @ axes for c in normals.covariances]
    spreads = np.broadcast_to(axes.T @ spans, (len(priors), len(names), len(names)))
    for code, centre in enumerate((normals.means - origin) @ axes):
        style = {"color": colour(code), "linewidth": 1.3, "label": plain(loss.states[code])}
        ax.plot(*_outline(centre, np.linalg.cholesky(spreads[code]), priors[code]), **style)
    if rows is not None:
        shown = np.random.default_rng(0).permutation(len(rows.truth))[:_MOST_POINTS]
        points, truth, chosen = (part[shown] for part in rows)
        _scatter(ax, (points - origin) @ axes, truth, chosen)
    if not is_projected or (normals.is_pooled and len(priors) <= 3):
        limits = ax.get_xlim(), ax.get_ylim()
        grid = np.stack(np.meshgrid(*(np.linspace(low, high, _PIXELS) for low, high in limits)), -1)
        places = grid.reshape(-1, 2)[:, : len(names)]
        if is_projected:
            # The log-likelihood ratios are linear in Fisher's coordinates.
            at_origin = normals.log_likelihoods(origin[None])
            found = at_origin + normals.linear[0] @ spans[0] @ places.T
        else:
            found = normals.log_likelihoods(places)
        _shade(ax, loss.best(found + log_of(priors)[:, None]).reshape(_PIXELS, -1), limits)
    titles = [*map(plain, names), "prior × density"]  # noqa: RUF001
    return plots.titled(ax, titles[0], titles[1])


def _outline(centre: np.ndarray, root: np.ndarray, prior: float) -> np.ndarray:
    """A density on a line, or the ellipse that holds 95% of a class."""
    if len(centre) == 1:
        z = np.linspace(-4, 4, 201)
        height = prior * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / root[0]
        return np.array([centre + root[0] * z, height])
    angles = np.linspace(0, 2 * np.pi, 201)
    return centre[:, None] + _REACH * root @ np.array([np.cos(angles), np.sin(angles)])


def _scatter(ax: Any, points: np.ndarray, truth: np.ndarray, chosen: np.ndarray) -> None:
    if points.shape[1] == 1:
        points = np.c_[points, -0.04 * ax.get_ylim()[1] * (1 + truth)]
    ax.scatter(*points.T, s=9, c=[colour(code) for code in truth], linewidths=0, alpha=0.8)
    if (is_wrong := truth != chosen).any():
        ring = {"facecolors": "none", "edgecolors": "black", "linewidths": 0.7}
        ax.scatter(*points[is_wrong].T, s=45, label="misclassified", **ring)


def _shade(ax: Any, codes: np.ndarray, limits: tuple) -> None:
    from matplotlib.colors import to_rgba_array

    palette = to_rgba_array([colour(code) for code in range(codes.max() + 1)], alpha=0.1)
    ax.imshow(palette[codes], extent=np.ravel(limits), origin="lower", aspect="auto", zorder=0)

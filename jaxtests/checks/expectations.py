"""The law of one observation as weighted values: from its density if possible, else from draws."""

from typing import NamedTuple

import jax
import numpy as np

from jaxtests.base.model import Support
from jaxtests.base.runtime import Array
from jaxtests.checks.probes import DRAWS, Derivatives, Probe

_BINS, _MOST_TERMS = 32, 2**16
_DECADES = 10.0 ** np.arange(-9, 9.1, 0.5)
_LEVELS = np.arange(-4.5, 4.51, 1 / 8)


class Law(NamedTuple):
    """Values of y, with their probabilities and the derivatives of the log-density there."""

    mass: np.ndarray
    derivatives: Derivatives
    #: None if the values are draws, and not a rule over all of y.
    values: np.ndarray | None = None
    support: Support | None = None
    #: Edges of bins that no value of the rule lies on, and draws to count in them.
    cuts: np.ndarray | None = None
    draws: np.ndarray | None = None

    def mean(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expectation of `terms`, and how far off it may be: five standard errors of draws."""
        mean, size = np.tensordot(self.mass, terms, 1), np.tensordot(self.mass, abs(terms), 1)
        if self.values is not None:
            return mean, 1e-6 * size + 1e-12
        return mean, 5 * terms.std(0) / np.sqrt(len(terms)) + 1e-9 * size


def obstacle(probe: Probe, draws: Array) -> str | None:
    """Why the density cannot be summed or integrated, if it cannot."""
    if not probe.is_scalar:
        return "y is not one number, as with censoring"
    seen = draws if probe.y is None or probe.x is not None else probe.y
    if (
        draws is not None
        and np.any(seen % 1)
        and np.unique(draws, return_counts=True)[1].max() > 20
    ):
        return "y is continuous but for a value that recurs, as with censoring"
    return None


def drawn_law(probe: Probe, theta: Array, rows: Array) -> Law:
    derivatives = probe.derivatives(theta, probe.sample(theta, rows), rows)
    return Law(np.full(DRAWS, 1 / DRAWS), derivatives)


def integrated_law(probe: Probe, theta: Array, row: int, draws: np.ndarray | None) -> Law:
    """Over the declared support; otherwise over the usual one that best totals 1."""
    seen = probe.y if draws is None else draws
    supports = [probe.model.support]
    if probe.model.support is None:
        kinds = [False, True] if seen is None else [not np.any(seen % 1)]
        supports = [
            Support(low, high, whole)
            for whole in kinds
            for low, high in [(0, 1), (0, np.inf), *[(1, np.inf)] * whole, (-np.inf, np.inf)]
            if seen is None or (low <= np.min(seen) and np.max(seen) <= high)
        ]
    laws = []
    for support in filter(None, supports):
        values, weights, cuts = (_summation if support.integer else _quadrature)(support, seen)
        found = probe.derivatives(theta, values, np.array(row))
        with np.errstate(all="ignore"):
            mass = weights * np.exp(np.nan_to_num(found.value, nan=-np.inf, neginf=-np.inf))
        kept = mass > 1e-200
        found = jax.tree.map(lambda a, kept=kept: a[kept], found)
        laws.append(Law(mass[kept], found, values[kept], support, cuts, draws))
        if abs(mass.sum() - 1) < 1e-7:
            break
    with np.errstate(all="ignore"):
        return min(laws, key=lambda law: abs(np.log(law.mass.sum())))


def _quantiles(seen: np.ndarray) -> np.ndarray:
    return np.unique(np.quantile(np.asarray(seen, float), np.arange(1, _BINS) / _BINS))


def _summation(support: Support, seen: np.ndarray | None) -> tuple[Array, Array, Array]:
    middle, reach = 0.0, 4096.0
    if seen is not None:
        middle, reach = np.median(seen), min(20 * np.ptp(1.0 * seen) + 500, _MOST_TERMS)
    low, high = max(support.low, middle - reach), min(support.high, middle + reach)
    values = np.arange(np.ceil(low), high + 0.5)
    values = values[support.contains(values)]
    cuts = np.zeros(0) if seen is None else np.unique(np.floor(_quantiles(seen)) + 0.5)
    return values, np.ones(len(values)), cuts


def _quadrature(support: Support, seen: np.ndarray | None) -> tuple[Array, Array, Array]:
    """Tanh-sinh rules between cuts, which allow a singular end; infinite tails fold into (0, 1)."""
    cuts = np.concatenate([-_DECADES[::-1], [0], _DECADES]) if seen is None else _quantiles(seen)
    cuts = cuts[(cuts > support.low) & (cuts < support.high)]
    edges = np.array([support.low, *cuts, support.high])
    spread = np.ptp(cuts) if len(cuts) > 1 else 1.0
    odds = np.exp(np.pi * np.sinh(_LEVELS))
    slope = np.pi * np.cosh(_LEVELS) * (_LEVELS[1] - _LEVELS[0])
    parts = []
    for low, high in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        if np.isinf(high - low):
            end, side = (low, 1) if np.isfinite(low) else (high, -1)
            parts.append((end + side * spread * odds**0.5, spread * odds**0.5 * slope / 2))
        else:
            near = (high - low) / (1 + np.maximum(odds, 1 / odds))
            weights = (high - low) * slope / (2 + odds + 1 / odds)
            parts.append((np.where(odds < 1, low + near, high - near), weights))
    values, weights = np.concatenate(parts, axis=1)
    inside = (values > support.low) & (values < support.high)
    return values[inside], weights[inside], cuts

"""The law of one observation as weighted values: from its density if possible, else from draws."""

from typing import NamedTuple

import jax
import numpy as np

from jaxtests.base.model import Support
from jaxtests.base.runtime import Array
from jaxtests.checks.probes import DRAWS, Derivatives, Probe

#: The mass that the range of `DRAWS` draws may miss: about 50 of them.
RANGE_TOLERANCE = 1.5e-3

_BINS, _MOST_TERMS, _REFINEMENTS = 32, 2**16, 4
_NEGLIGIBLE = 1e-11
_SHARES = (np.arange(1024) + 0.5) / 1024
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
    #: Whether the rule covers only the range of the draws, and so gives no exact expectations.
    is_rough: bool = False
    #: Whether the rule stops where the density still has mass.
    is_cut_short: bool = False
    #: For an integral, cube roots of 1 that compare the three rules of every third value.
    phases: np.ndarray | None = None

    @property
    def error(self) -> float:
        """How far the total is from 1."""
        with np.errstate(all="ignore"):
            return float(abs(np.log(self.mass.sum())))

    def doubt(self, terms: np.ndarray) -> np.ndarray | float:
        """The integral's own error, which is negligible unless there is a kink or a jump in y."""
        if self.phases is None:
            return 0.0
        return 2 * abs(np.tensordot(self.mass * self.phases, terms, 1))

    def mean(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expectation of `terms`, and how far off it may be: five standard errors of draws."""
        mean, size = np.tensordot(self.mass, terms, 1), np.tensordot(self.mass, abs(terms), 1)
        if self.values is not None:
            return mean, 1e-6 * size + 1e-12 + self.doubt(terms)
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
    """Over the declared support; otherwise over the usual one that best totals 1.

    Where that rule cannot be right, and one over the range of the draws is, it is the latter.
    """
    seen = probe.y if draws is None else draws
    supports = [probe.model.support]
    if probe.model.support is None:
        is_whole = seen is None or not np.any(seen % 1)
        # Measurements are often rounded, so whole numbers in the data do not imply counts.
        kinds = (
            [is_whole] if draws is not None or not is_whole else [seen is not None, seen is None]
        )
        supports = [
            Support(low, high, whole)
            for whole in kinds
            for low, high in [(0, 1), (0, np.inf), *[(1, np.inf)] * whole, (-np.inf, np.inf)]
            if seen is None or (low <= np.min(seen) and np.max(seen) <= high)
        ]
    laws = []
    for support in filter(None, supports):
        laws.append(_law_over(probe, theta, row, support, draws))
        if laws[-1].error < 1e-12:
            break
    law = min(laws, key=lambda law: law.error)
    is_elsewhere = probe.model.support is None and law.error > RANGE_TOLERANCE
    if draws is not None and law.support and (is_elsewhere or law.is_cut_short):
        span = Support(float(draws.min()), float(draws.max()), law.support.integer)
        # An integral's last values weigh about as much as all it misses; a sum's may not.
        within = _law_over(probe, theta, row, span, draws, _NEGLIGIBLE if span.integer else 1e-4)
        if within.error < RANGE_TOLERANCE or (law.is_cut_short and not within.is_cut_short):
            return within._replace(is_rough=True, is_cut_short=False)
    return law


def _law_over(
    probe: Probe,
    theta: Array,
    row: int,
    support: Support,
    draws: np.ndarray | None,
    negligible: float = _NEGLIGIBLE,
) -> Law:
    """Without draws, each rule is placed by the one before, since the data may lie elsewhere."""
    seen = draws
    for _ in range(_REFINEMENTS if draws is None else 1):
        rule = _summation if support.integer else _quadrature
        values, weights, cuts, phases = rule(support, seen)
        found = probe.derivatives(theta, values, np.array(row))
        with np.errstate(all="ignore"):
            # Capped, so that the total of a density that diverges does not overflow.
            height = np.minimum(np.nan_to_num(found.value, nan=-np.inf, neginf=-np.inf), 600)
            mass, order = weights * np.exp(height), np.argsort(values)
            below = (weights * np.exp(height - height.max(initial=-np.inf)))[order].cumsum()
        if abs(mass.sum() - 1) < 1e-12 or not len(below) or not 0 < below[-1] < np.inf:
            break
        seen = values[order][np.searchsorted(below / below[-1], _SHARES)]
    # The rule's last values carry mass if the density is too steep at an end, or too wide to sum.
    ends = [j for j in (*order[:1], *order[-1:]) if values[j] not in support[:2]]
    is_cut_short = 0 < mass.sum() < 1 - 1e-9 and mass[ends].sum() > negligible * mass.sum()
    kept = mass > 1e-200
    found = jax.tree.map(lambda a: a[kept], found)
    law = Law(mass[kept], found, values[kept], support, cuts, draws)
    phases = None if phases is None else phases[kept]
    return law._replace(is_cut_short=bool(is_cut_short), phases=phases)


def _quantiles(seen: np.ndarray) -> np.ndarray:
    return np.unique(np.quantile(np.asarray(seen, float), np.arange(1, _BINS) / _BINS))


def _summation(support: Support, seen: np.ndarray | None) -> tuple[Array, Array, Array, Array]:
    middle, reach = 0.0, 4096.0
    if seen is not None:
        middle, reach = np.median(seen), min(20 * np.ptp(1.0 * seen) + 500, _MOST_TERMS)
    low, high = max(support.low, middle - reach), min(support.high, middle + reach)
    values = np.arange(np.ceil(low), high + 0.5)
    values = values[support.contains(values)]
    cuts = np.zeros(0) if seen is None else np.unique(np.floor(_quantiles(seen)) + 0.5)
    return values, np.ones(len(values)), cuts, None


def _quadrature(support: Support, seen: np.ndarray | None) -> tuple[Array, Array, Array, Array]:
    """Tanh-sinh rules between cuts, which allow a singular end; infinite tails fold into (0, 1)."""
    cuts = np.concatenate([-_DECADES[::-1], [0], _DECADES]) if seen is None else _quantiles(seen)
    cuts = cuts[(cuts > support.low) & (cuts < support.high)]
    edges = np.array([support.low, *cuts, support.high])
    if len(edges) == 2 and np.isinf(edges).all():
        edges = np.array([-np.inf, 0.0, np.inf])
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
    phases = np.exp(2j * np.pi / 3 * np.arange(len(values)))
    return values[inside], weights[inside], cuts, phases[inside]

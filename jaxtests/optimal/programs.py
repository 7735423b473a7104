"""The linear program over all tests of a finite problem, and the bound that its dual proves."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxtests.optimal.simplex import TOLERANCE, minimise
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table, Tabular

#: Outcomes times null hypotheses. The solver takes about ten seconds at this size.
MOST_ENTRIES = 2_000_000
MOST_OUTCOMES = 100_000
_VISIBLE = 1e-8
_CERTAIN = 1e-7


class Solution(NamedTuple):
    phi: np.ndarray
    #: The power that a unit of level under each null would buy.
    prices: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """The least favourable distribution. If the level does not bind, any is as bad."""
        prices = self.prices if self.prices.any() else np.ones_like(self.prices)
        return prices / prices.sum()


def solve(mass: np.ndarray, alpha: float) -> Solution:
    """Maximise the power under the last row of `mass`, with size `alpha` at most under the rest."""
    count = mass.shape[1]
    if count > MOST_OUTCOMES or mass[:-1].size > MOST_ENTRIES:
        raise InputError(
            f"the linear program has {count:,} outcomes and {len(mass) - 1:,} nulls; the limits "
            f"are {MOST_OUTCOMES:,} outcomes, and {MOST_ENTRIES:,} for the product. Use fewer."
        )
    # The solver's tolerances are absolute, so each outcome's variable is the level that it spends.
    scale = mass[:-1].max(0)
    is_free = scale <= mass[-1] * alpha * 1e-13
    # The solver cannot rank outcomes that buy next to nothing, and would pick some at random.
    is_open = ~is_free & (mass[-1] > 10 * TOLERANCE * scale)
    columns = mass[:, is_open] / scale[is_open]
    # Outcomes with the same likelihood ratios, but for rounding, share one variable.
    fractions, exponents = np.frexp(columns * np.e)
    _, firsts, group = np.unique(
        np.ldexp(fractions.round(11), exponents), axis=1, return_index=True, return_inverse=True
    )
    columns, most = columns[:, firsts], np.bincount(group.ravel(), scale[is_open]) / alpha
    phi = (is_free & (mass[-1] > 0)).astype(float)
    if not len(most):
        return Solution(phi, np.zeros(len(mass) - 1))
    bounds, limits = np.column_stack([np.zeros_like(most), most]), np.ones(len(mass) - 1)
    answer = minimise(-columns[-1], columns[:-1], limits, bounds, presolve=False, fewer="nulls")
    prices = -answer.ineqlin.marginals
    prices[prices < TOLERANCE * max(prices.max(), 0.0)] = 0.0
    # Outcomes too rare for the solver to see follow the prices.
    share = np.where(most > _VISIBLE, answer.x / most, columns[-1] > prices @ columns[:-1])
    share = np.where(share > 1 - TOLERANCE, 1.0, np.where(share < TOLERANCE * alpha, 0.0, share))
    phi[is_open] = share[group.ravel()]
    return Solution(phi, prices)


@dataclasses.dataclass(frozen=True, repr=False)
class Certificate(Tabular):
    """A test's size and power beside the best that any test of its level can do."""

    alpha: float
    size: float
    power: float
    #: The power of the linear program's own test.
    optimum: float
    #: No test of this level has more power, whatever the solver's accuracy.
    bound: float

    @staticmethod
    def of(mass: np.ndarray, alpha: float, size: float, power: float) -> "Certificate":
        phi, prices = solve(mass, alpha)
        # Weak duality: this is an upper bound for any prices that are not negative.
        bound = alpha * prices.sum() + np.maximum(mass[-1] - prices @ mass[:-1], 0).sum()
        return Certificate(alpha, size, power, float(mass[-1] @ phi), float(bound))

    @property
    def gap(self) -> float:
        """The most power that another test could add."""
        return max(self.bound - self.power, 0.0)

    @property
    def ok(self) -> bool:
        """Whether the test holds its level and no other is more powerful, to 7 digits."""
        return self.size <= self.alpha * (1 + _CERTAIN) and self.gap <= _CERTAIN * self.bound

    def table(self) -> Table:
        names = "size", "power", "optimum", "bound", "gap"
        verdict = "No test is more powerful." if self.ok else "The test is not proved optimal."
        return Table(
            f"Linear program over all tests of level {self.alpha:g}",
            {name: [getattr(self, name)] for name in names},
            [verdict],
        )

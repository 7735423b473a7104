"""A maximised likelihood, and the figures that are read from it."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from jaxtests.base.blocks import Block, block_product, block_sum
from jaxtests.base.linalg import invert, root_of
from jaxtests.base.matrix import Matrix
from jaxtests.inference.linear.rank import Basis
from jaxtests.inference.linear.rows import Expected, Observed, Response, weight_slopes
from jaxtests.inference.linear.tabulation import total_with_gram

Information = Literal["expected", "observed"]


class Asymptote(NamedTuple):
    """How a likelihood without a maximum approaches its supremum."""

    #: The rows that are fitted perfectly in the limit.
    rows: np.ndarray
    #: A step of the coefficients that is long enough to reach the limit, to rounding.
    step: np.ndarray
    #: Spans the changes of coefficients that no other row feels.
    free: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """With separation, this is the fit to the other rows: the separated ones have weight 0."""

    design: Matrix
    basis: Basis
    #: `basis.columns(design)`, whose coefficients are `phi`.
    matrix: Matrix
    response: Response
    phi: np.ndarray
    alpha: float
    #: The log-likelihood at unit dispersion, up to a constant, with any penalty.
    value: float
    #: The inverse of the observed information in `phi`, and in alpha if that is estimated.
    inverse: np.ndarray
    scale: float
    #: The columns that are aliased on all the rows, and the reason for each.
    aliased: np.ndarray
    null_space: np.ndarray
    asymptote: Asymptote | None = None
    penalty: float | None = None
    #: With a canonical link, the solver's last pass has `score_terms` (in blocks) and `score_sums`.
    known_terms: list[Observed] | None = None
    known_sums: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~self.aliased))

    @functools.cached_property
    def theta(self) -> np.ndarray:
        """Finite coefficients that give the fitted means: 0 where aliased."""
        theta = self.basis.push(self.phi)
        return theta if self.asymptote is None else theta + self.asymptote.step

    @functools.cached_property
    def regular(self) -> np.ndarray:
        """The coefficients that have a finite estimate and a standard error."""
        if self.asymptote is None:
            return ~self.aliased
        return ~self.aliased & ~self.asymptote.free.any(1)

    @property
    def separates_completely(self) -> bool:
        return self.asymptote is not None and not self.response.weights.any()

    @functools.cached_property
    def linear(self) -> np.ndarray:
        """Each row's x'beta."""
        return self.matrix.dot(self.phi)

    @functools.cached_property
    def terms(self) -> Expected:
        return self.response.expected(self.linear, self.alpha)

    @functools.cached_property
    def score_terms(self) -> Expected:
        """The rows' terms at the estimate, or within the solver's tolerance of it."""
        if self.known_terms is None:
            return self.terms
        score, weight = (np.concatenate([part[j] for part in self.known_terms]) for j in (1, 2))
        return Expected(None, score, weight)

    @functools.cached_property
    def score_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """X'r and X'WX from `score_terms`."""
        if self.known_sums is not None:
            return self.known_sums
        _, score, weight = self.terms
        gram, gradient = total_with_gram(
            self.matrix, lambda block, rows: (weight[rows], block_sum(block, score[rows]))
        )
        return gradient, gram

    @functools.cached_property
    def deviance(self) -> float:
        is_value = self.penalty is None and self.response.family.name in ("binomial", "poisson")
        return max(0.0, -2 * self.value if is_value else float(self.terms.deviance.sum()))

    def bread(self, information: Information) -> np.ndarray:
        """The inverse information in `phi`, at unit dispersion."""
        width = len(self.phi)
        if self.penalty is not None or (
            information == "expected" and not self.response.family.is_canonical
        ):
            return self._expected_inverse
        return self.inverse[:width, :width]

    @functools.cached_property
    def _expected_inverse(self) -> np.ndarray:
        return inverse_of(self.score_sums[1])

    def root(self, covariance: np.ndarray) -> np.ndarray:
        """R with RR' the coefficients' covariance, from that of `phi`. R keeps twice the digits."""
        return self.basis.push(root_of(covariance))

    def sandwich(self, information: Information, extras: Mapping[str, np.ndarray]) -> np.ndarray:
        bread = self.bread(information)
        return bread @ meat(self.matrix, self.terms.score, extras) @ bread

    def wald_falls(self, moves: np.ndarray) -> np.ndarray:
        """The Hauck-Donner effect: whether a Wald statistic would fall if its estimate grew.

        Each row of `moves` is the change of `phi` that one statistic measures, d'Id. Stretching it
        changes the statistic at the rate 2 d'Id + d'I'd.
        """

        weight, change, _ = self.response.terms(weight_slopes, self.linear, self.alpha)
        possible = np.ones(len(moves), bool)
        if self.matrix.is_sparse:
            # It takes a move of some row's predictor that changes its weight by a factor of e^2.
            steepest = np.max(abs(change[weight > 0]) / weight[weight > 0], initial=0.0)
            possible = self.matrix.reach(moves) * steepest > 2

        def rate(block: Block, rows: slice) -> tuple:
            moved = moves[possible] @ block
            squares = moved * moved
            return (2 * squares @ weight[rows] + (squares * moved) @ change[rows],)

        if possible.any():
            possible[possible] = self.matrix.total(rate, wide=True)[0] < 0
        return possible


def meat(matrix: Matrix, score: np.ndarray, extras: Mapping[str, np.ndarray]) -> np.ndarray:
    """The summed products of the scores of the "clusters", or else of the units in each row."""
    if "clusters" not in extras:
        return matrix.gram(score**2 / extras.get("freq_weights", 1.0))
    from scipy import sparse

    codes = extras["clusters"]
    shape = len(codes), codes.max() + 1
    members = sparse.csr_array((score, codes, np.arange(len(codes) + 1)), shape)
    (sums,) = matrix.total(lambda block, rows: (block_product(block, members[rows].T),))
    return sums @ sums.T


def inverse_of(gram: np.ndarray) -> np.ndarray:
    return invert(gram, np.ones(len(gram), bool)).matrix

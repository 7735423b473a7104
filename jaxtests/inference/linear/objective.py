"""The log-likelihood of a design and a response, and the solver's climb up it."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxtests.base.blocks import block_sum
from jaxtests.base.likelihood import Point
from jaxtests.base.matrix import Matrix
from jaxtests.base.newton import Solution, Stopping, maximise
from jaxtests.base.parameters import nonnegative, real
from jaxtests.base.space import Space
from jaxtests.base.status import Status
from jaxtests.inference.linear.rows import Observed, Response, scores
from jaxtests.inference.linear.tabulation import total_with_gram

_MOST_KEPT_ROWS = 2**19


@dataclasses.dataclass(frozen=True)
class Objective:
    """A function of the coefficients, followed by alpha if that is estimated.

    It is divided by `scale`, a rough dispersion, so that tolerances do not depend on units.
    """

    matrix: Matrix
    response: Response
    scale: float = 1.0
    #: The last point evaluated in full, and its rows' terms by their first row.
    last: list[tuple[Point, dict[int, Observed]]] = dataclasses.field(
        default_factory=list, init=False
    )

    @property
    def tolerance(self) -> float:
        """At Newton decrement d, the information from n rows is off by about the root of d / n.

        Few rows also make another pass cheap, so this runs from 1e-20 to 1e-11.
        """
        return min(1e-20 * max(self.matrix.count / 4000, 1) ** 6.5, 1e-11)

    def alpha(self, theta: np.ndarray) -> float:
        return float(theta[-1]) if self.response.estimates_alpha else self.response.alpha or 0.0

    def at(self, theta: np.ndarray) -> Point:
        beta, alpha = theta[: self.matrix.width], self.alpha(theta)
        parts: dict[int, Observed] = {}
        self.last.clear()

        def sums(block: np.ndarray, rows: slice) -> tuple:
            terms = self.response.observed(beta @ block, alpha, rows)
            if self.matrix.count <= _MOST_KEPT_ROWS:
                parts[rows.start] = terms
            gradient = self._gradient(block, terms.score, terms.alpha_score)
            if not self.response.estimates_alpha:
                return terms.weight, terms.value.sum(), gradient
            border = self._gradient(block, terms.cross_weight, terms.alpha_weight)
            return terms.weight, terms.value.sum(), gradient, border

        gram, value, gradient, *borders = total_with_gram(self.matrix, sums)
        for border in borders:
            gram = np.vstack([np.column_stack([gram, border[:-1]]), border])
        point = Point(theta, *(total / self.scale for total in (value, gradient, gram)))
        self.last.extend([(point, parts)] if parts else [])
        return point

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        beta, alpha = theta[: self.matrix.width], self.alpha(theta)

        def sums(block: np.ndarray, rows: slice) -> tuple:
            return (self._gradient(block, *self.response.terms(scores, beta @ block, alpha, rows)),)

        return self.matrix.total(sums)[0] / self.scale

    def _gradient(
        self, block: np.ndarray, score: np.ndarray, alpha_score: Any = None
    ) -> np.ndarray:
        in_beta = block_sum(block, score)
        return np.append(in_beta, alpha_score.sum()) if self.response.estimates_alpha else in_beta

    def climb(
        self,
        start: Point,
        passes: int,
        *,
        tolerance: float | None = None,
        evaluate: Callable[[np.ndarray], Point] | None = None,
        fixed: np.ndarray | None = None,
        settled: bool = False,
    ) -> Solution:
        return maximise(
            evaluate or self.at,
            _space(self.matrix.width, self.response.estimates_alpha),
            start.theta,
            np.zeros(len(start.theta), bool) if fixed is None else fixed,
            Stopping(passes, tolerance or self.tolerance, settled=np.bool_(settled)),
            start,
        )


def final_theta(solution: Solution) -> np.ndarray:
    """At a maximum the last step is too small to change the information, so it is simply taken."""
    converged = solution.status == Status.OK
    return solution.point.theta + solution.direction.step if converged else solution.point.theta


@functools.lru_cache(maxsize=256)
def _space(width: int, has_alpha: bool) -> Space:
    beta = {"beta": real(np.zeros(width))} if width else {}
    return Space.of(beta | ({"alpha": nonnegative(1.0)} if has_alpha else {}))

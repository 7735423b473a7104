"""The log-likelihood of a design and a response, and the solver's climb up it."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from jaxtests.base.likelihood import Point
from jaxtests.base.matrix import Matrix, block_gram, block_sum
from jaxtests.base.newton import Solution, Stopping, maximise
from jaxtests.base.parameters import nonnegative, real
from jaxtests.base.space import Space
from jaxtests.base.status import Status
from jaxtests.inference.linear.rows import Observed, Response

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

    def alpha(self, theta: np.ndarray) -> float:
        return float(theta[-1]) if self.response.estimates_alpha else self.response.alpha or 0.0

    def at(self, theta: np.ndarray, information: np.ndarray | None = None) -> Point:
        """The point at `theta`. Passing an `information` to reuse saves most of the work."""
        beta, alpha = theta[: self.matrix.width], self.alpha(theta)

        parts: dict[int, Observed] = {}
        self.last.clear()

        def sums(block: np.ndarray, rows: slice) -> tuple:
            terms = self.response.observed(beta @ block, alpha, rows)
            if information is None and self.matrix.count <= _MOST_KEPT_ROWS:
                parts[rows.start] = terms
            gradient = block_sum(block, terms.score)
            gram = block_gram(block, terms.weight) if information is None else 0.0
            if self.response.estimates_alpha:
                gradient = np.append(gradient, terms.alpha_score.sum())
                if information is None:
                    cross = block_sum(block, terms.cross_weight)
                    gram = np.block([[gram, cross[:, None]], [cross, terms.alpha_weight.sum()]])
            return terms.value.sum(), gradient, gram

        value, gradient, gram = self.matrix.total(sums)
        information = gram / self.scale if information is None else information
        point = Point(theta, value / self.scale, gradient / self.scale, information)
        self.last.extend([(point, parts)] if parts else [])
        return point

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
        # At decrement d, the information from n rows is off by about the square root of d / n.
        # Few rows also make another pass cheap, so the tolerance runs from 1e-20 to 1e-12.
        tolerance = tolerance or min(1e-20 * max(self.matrix.count / 300, 1) ** 2.5, 1e-12)
        return maximise(
            evaluate or self.at,
            _space(self.matrix.width, self.response.estimates_alpha),
            start.theta,
            np.zeros(len(start.theta), bool) if fixed is None else fixed,
            Stopping(passes, tolerance, settled=np.bool_(settled)),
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

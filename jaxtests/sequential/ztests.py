"""Rules on the z statistic of a normal mean: fixed, repeated naively, or group-sequential."""

import statistics
from typing import TYPE_CHECKING

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxtests.base.rule import Rule, Totals
from jaxtests.base.runtime import Array, namespace
from jaxtests.sequential.recipes import ALTERNATIVES, finite, one_of, recorded, schedule, size
from jaxtests.support.errors import probability

if TYPE_CHECKING:
    from jaxtests.sequential.designs import GroupSequential


class OnMean(Rule):
    """The state is the sum of the standardised observations."""

    mean: float
    sd: float
    alternative: str = eqx.field(static=True)

    def step(self, state: Array, y: Array, *x: Array) -> Array:
        return state + (y - self.mean) * (1 / self.sd)

    def statistic(self, state: Array, n: Array) -> Array:
        return self.directed(state) * (1 / jnp.sqrt(n))

    def directed(self, value: Array) -> Array:
        """`value`, turned so that large is evidence for the alternative."""
        if self.alternative == "two-sided":
            return abs(value)
        return value if self.alternative == "greater" else -value

    def absorb(self, state: Array, totals: Totals) -> Array:
        return state + (totals.total - totals.n * self.mean) / self.sd

    def estimate(self, state: Array, n: float) -> float:
        return float(self.mean + self.sd * state / n)

    @property
    def measure(self) -> str:
        return {"two-sided": "|z|", "greater": "z", "less": "-z"}[self.alternative]


def on_mean(mean: float, sd: float, alternative: str) -> tuple[float, float, str]:
    """The checked fields of `OnMean`."""
    side = one_of("alternative", alternative, ALTERNATIVES)
    return finite("mean", mean), finite("sd", sd, positive=True), side


class RepeatedZ(OnMean):
    """A z test at each look, and an acceptance at `max_n`; see `peeking` and `fixed_n`."""

    critical: float
    max_n: float

    def bounds(self, n: Array) -> tuple[Array, Array]:
        return namespace(n).where(n >= self.max_n, self.critical, -np.inf), self.critical

    @property
    def horizon(self) -> float:
        return self.max_n

    @property
    def title(self) -> str:
        if self.start == self.max_n:
            return f"z test at n = {self.max_n:,.0f}"
        return f"naive z test, repeated every {self.every:,.0f}"


def _critical(alpha: float, alternative: str) -> float:
    tail = probability("alpha", alpha, 0.05) / (2 if alternative == "two-sided" else 1)
    return -statistics.NormalDist().inv_cdf(tail)


@recorded
def peeking(
    *,
    sd: float,
    alpha: float = 0.05,
    every: int = 1,
    start: int = 1,
    max_n: int | None = None,
    mean: float = 0.0,
    alternative: str = "two-sided",
) -> RepeatedZ:
    """The z test repeated at its usual level, to show what that costs: it does not hold `alpha`."""
    horizon = np.inf if max_n is None else size("max_n", max_n)
    critical = _critical(alpha, alternative)
    return RepeatedZ(*on_mean(mean, sd, alternative), critical, horizon, **schedule(every, start))


@recorded
def fixed_n(
    *, n: int, sd: float, alpha: float = 0.05, mean: float = 0.0, alternative: str = "two-sided"
) -> RepeatedZ:
    """The z test after exactly `n` observations."""
    count = size("n", n)
    return RepeatedZ(
        *on_mean(mean, sd, alternative), _critical(alpha, alternative), count, start=count
    )


class PlannedLooks(OnMean):
    """A group-sequential design for a normal mean; see `GroupSequential.rule`."""

    sizes: Array
    futility: Array
    efficacy: Array
    design: "GroupSequential" = eqx.field(static=True)

    def is_look(self, n: Array) -> Array:
        return (n == self.sizes).any() | (n > self.sizes[-1])

    def looks(self, after: int, count: int) -> np.ndarray:
        return self.sizes[self.sizes > after][:count].astype(np.int64)

    def bounds(self, n: Array) -> tuple[Array, Array]:
        look = (n > self.sizes[:-1]).sum()
        return self.futility[look], self.efficacy[look]

    def limits_after(self, looks: list[float]) -> tuple[Array, Array]:
        futility, efficacy = self.design.at(np.array(looks) / self.horizon).directed_bounds()
        return self.shifted(futility[-1], efficacy[-1])

    @property
    def horizon(self) -> Array:
        return self.sizes[-1]

    @property
    def title(self) -> str:
        return f"{self.design.title}, up to n = {self.horizon:,.0f}"

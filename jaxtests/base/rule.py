"""The stopping rule: what simulation, exact recursion and the live monitor all run."""

import enum
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import numpy as np

from jaxtests.base.model import Support
from jaxtests.base.runtime import Array, Tree, namespace
from jaxtests.support.errors import InputError, ModelError

# A statistic this close to a bound, relative to it, is on it.
_TIE = 1e-9
_TIE_AT_ZERO = 1e-10


class Decision(enum.IntEnum):
    CONTINUE = 0
    REJECT = 1
    ACCEPT = 2
    #: The statistic is NaN.
    FAILED = 3

    def __str__(self) -> str:
        return self.name.lower()


class Totals(NamedTuple):
    """Some observations' number, sum, and sum of squares about their mean; one entry an arm."""

    n: Array
    total: Array
    squares: Array


class Rule(eqx.Module):
    """A sequential test. Subclass it with `init`, `step` and `bounds`, written in `jax.numpy`.

    At each look, a statistic on or above the upper bound rejects; one on or below the lower bound
    accepts. Looks come at the multiples of `every` from `start` on, and at the `horizon`.
    """

    every: Array = eqx.field(default=1.0, kw_only=True)
    start: Array = eqx.field(default=1.0, kw_only=True)
    #: What `tune_thresholds` has added to the lower and the upper bound.
    shift: tuple[Array, Array] = eqx.field(default=(0.0, 0.0), kw_only=True)
    #: The call that made a built-in rule, as JSON; a saved monitor keeps it.
    recipe: str | None = eqx.field(default=None, kw_only=True, static=True)

    #: Whether the statistic is the log of an e-process, which gives an always-valid p-value.
    is_evidence: ClassVar[bool] = False
    is_asymptotic: ClassVar[bool] = False

    def init(self) -> Tree:
        """The state before any data: floats, or arrays of them in tuples or dicts."""
        return 0.0

    def step(self, state: Tree, y: Tree, *x: Tree) -> Tree:
        """The state after one more observation."""
        raise ModelError(f"{type(self).__name__} needs a method step(self, state, y).")

    def statistic(self, state: Tree, n: Array) -> Array:
        """What is compared with the bounds after `n` observations; by default, the state."""
        return state

    def bounds(self, n: Array) -> tuple[Array, Array]:
        """The lower and upper bound after `n` observations. Either may be infinite."""
        raise ModelError(f"{type(self).__name__} needs a method bounds(self, n).")

    def absorb(self, state: Tree, totals: Totals) -> Tree:
        """The state after a period of which only the totals are known. It runs on the host."""
        raise InputError(
            f"{self.title} needs the observations themselves, not their totals; pass them to "
            "update, or give one a period. A rule of your own can define absorb(state, totals)."
        )

    def estimate(self, state: Tree, n: float) -> Any:
        """The effect so far, if the rule has one."""
        return None

    def interval(self, state: Tree, n: float) -> Any:
        """The confidence sequence's present term, if the rule has one."""
        return None

    @property
    def horizon(self) -> Array:
        """The sample size at which the bounds meet."""
        return np.inf

    @property
    def support(self) -> Support | None:
        """The values that an observation may take."""
        return None

    @property
    def title(self) -> str:
        return type(self).__name__

    @property
    def measure(self) -> str:
        """What the statistic is, for axes and sentences."""
        return "statistic"

    def is_look(self, n: Array) -> Array:
        return ((n >= self.start) & (n % self.every == 0)) | (n >= self.horizon)

    def looks(self, after: int, count: int) -> np.ndarray:
        """The next `count` looks after `after` observations, or as many as there are."""
        first = self.every * np.ceil(max(after + 1, self.start) / self.every)
        regular = first + self.every * np.arange(count)
        looks = np.unique(np.minimum(regular, self.horizon)).astype(np.int64)
        return looks[looks > after]

    def limits(self, n: Array) -> tuple[Array, Array]:
        """The bounds after tuning. Bounds that meet move together."""
        return self.shifted(*self.bounds(n))

    def limits_after(self, looks: list[float]) -> tuple[Array, Array]:
        """The limits at the last of some unplanned looks, such as the ends of periods."""
        return self.limits(looks[-1])

    def shifted(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        xp, moved = namespace(lower, upper, self.shift), upper + self.shift[1]
        return xp.where(lower >= upper, moved, lower + self.shift[0]), moved

    @property
    def lower(self) -> float:
        """The lower bound at the first look."""
        return float(self.limits(float(self.looks(0, 1)[0]))[0])

    @property
    def upper(self) -> float:
        """The upper bound at the first look."""
        return float(self.limits(float(self.looks(0, 1)[0]))[1])

    def __repr__(self) -> str:
        return self.title


def with_ties(lower: Array, upper: Array) -> tuple[Array, Array]:
    """The bounds moved inward by a rounding error, so that every way to reach one agrees."""
    xp = namespace(lower, upper)

    def slack(bound: Array) -> Array:
        return xp.where(bound == 0, _TIE_AT_ZERO, xp.where(xp.isinf(bound), 0, _TIE * abs(bound)))

    return lower + slack(lower), upper - slack(upper)


def evidence_bounds(alpha: Array) -> tuple[Array, Array]:
    """By Ville's inequality, an e-process reaches 1 / alpha with probability at most alpha."""
    return -np.inf, -namespace(alpha).log(alpha)


def decide(statistic: Array, lower: Array, upper: Array) -> Array:
    """The `Decision` at a look. Where the bounds meet, landing on them rejects."""
    xp = namespace(statistic, lower, upper)
    lower, upper = with_ties(lower, upper)
    otherwise = xp.where(xp.isnan(statistic), Decision.FAILED.value, Decision.CONTINUE.value)
    otherwise = xp.where(statistic <= lower, Decision.ACCEPT.value, otherwise)
    return xp.where(statistic >= upper, Decision.REJECT.value, otherwise)


def overshoot(statistic: Array, lower: Array, upper: Array, decision: Array) -> Array:
    """How far past its bound a statistic stopped."""
    xp = namespace(statistic, lower, upper)
    with np.errstate(invalid="ignore"):
        excess = xp.where(decision == Decision.REJECT.value, statistic - upper, lower - statistic)
    return xp.where(excess > 0, excess, 0.0)

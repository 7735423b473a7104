"""Group-sequential designs: bounds on the z statistic at a few planned looks."""

import dataclasses
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from jaxtests.base.rule import Decision, decide
from jaxtests.sequential import boundaries, drawing
from jaxtests.sequential.boundaries import SHAPES, SPENDING, Course
from jaxtests.sequential.recipes import ALTERNATIVES, finite, one_of, recorded, size
from jaxtests.sequential.ztests import PlannedLooks, on_mean
from jaxtests.support.errors import InputError, probability, whole_number
from jaxtests.support.tables import Table, Tabular

if TYPE_CHECKING:
    import pandas as pd

MOST_LOOKS = 1000
_CLOSEST_LOOKS = 1e-6
_STEEPEST_GAMMA = 40
_NAMES = {
    "pocock": "Pocock",
    "obrien_fleming": "O'Brien-Fleming",
    "ld_pocock": "Lan-DeMets Pocock-type",
    "ld_obrien_fleming": "Lan-DeMets O'Brien-Fleming-type",
    "hsd": "Hwang-Shih-DeCani",
}

Looks = int | Sequence[float] | np.ndarray


class Plan(NamedTuple):
    """The arguments of `group_sequential`."""

    looks: list[float]
    boundary: str
    alternative: str
    alpha: float
    beta: float
    gamma: float | None
    futility: str | None
    futility_gamma: float | None

    @property
    def sides(self) -> int:
        return 2 if self.alternative == "two-sided" else 1

    @property
    def level(self) -> float:
        """What each side spends."""
        return self.alpha / self.sides


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class GroupSequential(Tabular):
    """Bounds on z. A trial stops at the first look where z is on or beyond `upper` or `lower`."""

    plan: Plan
    #: The fraction of the planned information at each look.
    looks: np.ndarray
    is_final: bool = True
    #: The design that these looks depart from.
    planned: "GroupSequential | None" = None

    @property
    def upper(self) -> np.ndarray:
        """The upper bound on z at each look; infinite if there is none."""
        lower, upper = self._bounds
        return -lower if self.plan.alternative == "less" else upper

    @property
    def lower(self) -> np.ndarray:
        """The lower bound on z at each look; minus infinity if there is none."""
        lower, upper = self._bounds
        return -upper if self.plan.alternative == "less" else lower

    @property
    def nominal_p(self) -> np.ndarray:
        """The ordinary p-value at or below which each look rejects."""
        return self.plan.sides * scipy.special.ndtr(-self._null.upper)

    @property
    def alpha_spent(self) -> np.ndarray:
        """The chance of a false rejection by each look, if futility bounds are ignored."""
        return self.plan.sides * self._null.above.cumsum()

    @functools.cached_property
    def drift(self) -> float:
        """The size of the mean of z at the planned end, under the effect that has the power."""
        if self.planned is not None:
            return self.planned.drift
        return boundaries.drift_for(1 - self.plan.beta, self._course, self._fixed_drift)

    @property
    def inflation(self) -> float:
        """The largest sample size, over that of the fixed-n test with the same error rates."""
        return (self.drift / self._fixed_drift) ** 2

    def crossing(self, effect: float = 1.0) -> "pd.DataFrame":
        """The chance of stopping at each bound, at `effect` times the planned effect."""
        import pandas as pd

        course = self._crossing(effect)
        sides = (course.above, course.below)[:: -1 if self.plan.alternative == "less" else 1]
        return pd.DataFrame({"information": self.looks, "upper": sides[0], "lower": sides[1]})

    def expected_n_ratio(self, effect: float = 1.0) -> float:
        """The mean sample size over the fixed-n test's, at `effect` times the planned effect."""
        course = self._crossing(effect)
        saved = (course.above + course.below) @ (self.looks[-1] - self.looks)
        return float((self.looks[-1] - saved) * self.inflation)

    def at(self, looks: Sequence[float] | np.ndarray, *, final: bool = False) -> "GroupSequential":
        """The bounds for the looks actually taken, as fractions of the planned information.

        A look at 1 or more is the last and spends all that is left; `final` makes an earlier one
        so. A classical boundary spends along the line through what it planned to spend.
        """
        fractions = _fractions(looks)
        return GroupSequential(
            self.plan, fractions, final or fractions[-1] >= 1, self.planned or self
        )

    def decide(self, z: Sequence[float]) -> str:
        """The decision from the z statistics of the first looks: continue, reject or accept."""
        values = np.atleast_1d(z)
        if values.dtype.kind not in "fiu" or not np.isfinite(values).all() or values.ndim > 1:
            raise InputError(f"z must be a number for each look so far; got {z!r}.")
        if len(values) > len(self.looks):
            raise InputError(f"z has {len(values)} entries, but there are {len(self.looks)} looks.")
        values = abs(values) if self.plan.sides == 2 else values
        values = -values if self.plan.alternative == "less" else values
        decisions = decide(values, *(bound[: len(values)] for bound in self.directed_bounds()))
        return str(Decision(next(filter(None, decisions), 0)))

    def rule(
        self,
        *,
        n: int | None = None,
        effect: float | None = None,
        sd: float = 1.0,
        mean: float = 0.0,
    ) -> PlannedLooks:
        """The design as a rule on a normal mean: up to `n` observations, or enough for `effect`."""
        return _group_sequential(**self.plan._asdict(), n=n, effect=effect, sd=sd, mean=mean)

    def directed_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds that accept and reject, on z turned so that large favours the alternative."""
        lower, upper = self._bounds
        futility = lower.copy() if self.plan.futility else np.full(len(upper), -np.inf)
        futility[-1] = upper[-1] if self.is_final else futility[-1]
        return futility, upper

    @property
    def _fixed_drift(self) -> float:
        return float(-scipy.special.ndtri(self.plan.level) - scipy.special.ndtri(self.plan.beta))

    @functools.cached_property
    def _null(self) -> Course:
        plan, planned = self.plan, self.planned
        if plan.boundary in SPENDING:
            spent = boundaries.spent(plan.boundary, plan.level, self.looks, plan.gamma)
        elif planned is None:
            return boundaries.by_shape(self.looks, plan.boundary, plan.level, plan.sides)
        else:
            spent = np.interp(self.looks, [0, *planned.looks], [0, *planned._null.above.cumsum()])
        spent[-1] = plan.level if self.is_final else spent[-1]
        return boundaries.by_spending(self.looks, spent, plan.sides)

    def _course(self, drift: float) -> Course:
        plan, null = self.plan, self._null
        if plan.futility is None:
            return boundaries.crossing(self.looks, drift, null.lower, null.upper)
        spent = boundaries.spent(plan.futility, plan.beta, self.looks, plan.futility_gamma)
        # Spending all there is makes the last two bounds meet.
        spent[-1] = 2.0 if self.is_final else spent[-1]
        return boundaries.with_futility(self.looks, drift, null.upper, spent)

    @functools.cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return (self._course(self.drift) if self.plan.futility else self._null)[:2]

    def _crossing(self, effect: float) -> Course:
        return boundaries.crossing(self.looks, finite("effect", effect) * self.drift, *self._bounds)

    @property
    def title(self) -> str:
        sides = "two-sided" if self.plan.sides == 2 else "one-sided"
        return f"{_NAMES[self.plan.boundary]} design, {sides} at {self.plan.alpha:g}"

    def table(self) -> Table:
        columns = {
            "look": list(range(1, len(self.looks) + 1)),
            "information": self.looks,
            "lower": self.lower,
            "upper": self.upper,
            "nominal_p": self.nominal_p,
            "alpha_spent": self.alpha_spent,
        }
        notes = [
            f"For power {1 - self.plan.beta:.12g}, plan {self.inflation:.4f} times the fixed-n "
            "test's sample size."
        ]
        if self.plan.futility:
            notes.append("The futility bound is not binding: the level holds if it is ignored.")
        if np.isinf(self._null.upper).any():
            notes.append("An infinite bound has too little alpha to spend, so it cannot reject.")
        if self.looks[-1] > 1:
            notes.append("The last look overran the plan, and spends all the alpha that was left.")
        return Table(self.title, columns, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the bounds against the information. Returns the matplotlib axes."""
        return drawing.design(self, ax)


def group_sequential(
    *,
    looks: Looks,
    boundary: str = "ld_obrien_fleming",
    alternative: str = "two-sided",
    alpha: float = 0.05,
    beta: float = 0.1,
    gamma: float | None = None,
    futility: str | None = None,
    futility_gamma: float | None = None,
) -> GroupSequential:
    """A design whose looks together hold the level `alpha`.

    Args:
        looks: the fraction of the information at each look, or the number of equal looks. A look at
            1 is added if the last is earlier.
        boundary: the classical "pocock" or "obrien_fleming"; or a spending function,
            "ld_pocock", "ld_obrien_fleming", or "hsd" with its `gamma`.
        alternative: "two-sided" spends half of `alpha` on each side.
        beta: one less the power, for `inflation` and for futility bounds.
        futility: for one side, the spending function of non-binding futility bounds.

    >>> design = group_sequential(looks=3, boundary="pocock", alternative="greater", alpha=0.025)
    >>> design.upper.round(4)
    array([2.2895, 2.2895, 2.2895])
    """
    if isinstance(looks, numbers.Real):
        count = whole_number("looks", looks, 1, MOST_LOOKS)
        looks = np.arange(1, count + 1) / count
    fractions = _fractions(looks)
    fractions = fractions if fractions[-1] >= 1 else _fractions([*fractions, 1.0])
    one_of("boundary", boundary, SHAPES + SPENDING)
    if (
        futility is not None
        and one_of("futility", futility, SPENDING)
        and alternative == "two-sided"
    ):
        raise InputError("futility bounds are for one side; pass alternative='greater' or 'less'.")
    for name, kind, value in [
        ("gamma", boundary, gamma),
        ("futility_gamma", futility, futility_gamma),
    ]:
        if (kind == "hsd") != (value is not None):
            raise InputError(
                f"{name} goes with 'hsd' and only with it; -4 is like O'Brien-Fleming."
            )
        if value is not None and abs(finite(name, value)) > _STEEPEST_GAMMA:
            raise InputError(f"{name} must be from -{_STEEPEST_GAMMA} to {_STEEPEST_GAMMA}.")
    plan = Plan(
        fractions.tolist(),
        boundary,
        one_of("alternative", alternative, ALTERNATIVES),
        probability("alpha", alpha, 0.05),
        probability("beta", beta, 0.1),
        gamma,
        futility,
        futility_gamma,
    )
    if plan.level >= 0.5 or plan.beta > 0.5:
        raise InputError(
            "alpha and beta must be below 0.5. beta is the chance of a miss, not power."
        )
    return GroupSequential(plan, fractions)


def _with_the_designs_options(maker: Callable[..., PlannedLooks]) -> Callable[..., PlannedLooks]:
    """Configs and saved monitors read a maker's arguments from its signature."""
    *own, _ = inspect.signature(maker).parameters.values()
    shared = inspect.signature(group_sequential).parameters.values()
    maker.__signature__ = inspect.Signature([*shared, *own])  # type: ignore[attr-defined]
    return maker


@recorded
@_with_the_designs_options
def _group_sequential(
    *,
    n: int | None = None,
    effect: float | None = None,
    sd: float = 1.0,
    mean: float = 0.0,
    **plan: Any,
) -> PlannedLooks:
    design = group_sequential(**plan)
    fields = on_mean(mean, sd, design.plan.alternative)
    if (n is None) == (effect is None):
        raise InputError("give either n, the largest sample size, or the effect to have power for.")
    if n is None:
        n = math.ceil((design.drift * sd / finite("effect", effect, positive=True)) ** 2)
    sizes = np.round(design.looks * size("n", n))
    if np.diff(sizes, prepend=0).min() < 1:
        raise InputError(f"n = {n} is too small to give each look an observation of its own.")
    design = group_sequential(**plan | {"looks": sizes / sizes[-1]})
    return PlannedLooks(*fields, sizes, *design.directed_bounds(), design)


def _fractions(looks: Any) -> np.ndarray:
    fractions = np.asarray(looks)
    if (
        fractions.dtype.kind not in "fiu"
        or fractions.ndim != 1
        or not 0 < fractions.size <= MOST_LOOKS
    ):
        raise InputError(f"looks must be a list of 1 to {MOST_LOOKS:,} fractions; got {looks!r}.")
    fractions = np.where(abs(fractions - 1) < 1e-12, 1.0, fractions)
    if not np.all(np.diff(fractions, prepend=0.0) > 0) or np.isinf(fractions[-1]):
        raise InputError(f"looks must be above 0 and rising, as in [0.3, 0.6, 1.0]; got {looks!r}.")
    if np.any(fractions[:-1] >= 1):
        raise InputError(
            "looks are fractions of the planned information, and one at 1 or more is the last. "
            "Divide sample sizes by the planned size."
        )
    if np.any(np.diff(fractions) < _CLOSEST_LOOKS * (1 - 1e-6) * fractions[1:]):
        raise InputError("two looks are under a millionth apart; take them as one look.")
    return fractions

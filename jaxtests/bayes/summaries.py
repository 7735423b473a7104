"""One A/B result: the effect, its interval, the p-value and the Bayes factor together."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxtests.bayes.arguments import counts, finite
from jaxtests.bayes.effects import Effects, Equivalence, two_means, two_proportions
from jaxtests.bayes.factors import BayesFactor
from jaxtests.bayes.proportions import two_proportion_factor
from jaxtests.bayes.students import jzs_from_data
from jaxtests.decision.arguments import in_order, is_labelled
from jaxtests.inference.priors import Beta
from jaxtests.support import plots
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table, Tabular


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AbSummary(Tabular):
    """The second of the `arms` against the first, which is the control."""

    arms: tuple[Any, Any]
    effects: Effects
    factor: BayesFactor
    equivalence: Equivalence | None

    @property
    def effect(self) -> float:
        return self.effects.difference.estimate

    @property
    def interval(self) -> tuple[float, float]:
        return self.effects.difference[1:]

    @property
    def pvalue(self) -> float:
        return self.effects.pvalue

    @property
    def log_bf10(self) -> float:
        return self.factor.log_bf10

    def table(self) -> Table:
        figures = self.effects.difference._asdict() | {"pvalue": self.pvalue}
        figures |= {name: getattr(self.factor, name) for name in ("log_bf10", "bf10", "evidence")}
        notes = [
            f"{self.factor.title}.",
            "The interval and p-value are for one look; jt.sequential.ab_test allows many.",
        ]
        return Table(
            f"A/B summary: {self.arms[1]} less {self.arms[0]}",
            {name: [value] for name, value in figures.items()},
            notes,
            [part.table() for part in (self.effects, self.equivalence) if part is not None],
        )

    def plot(self, axes: Any = None) -> Any:
        """The interval, and the Bayes factor against the width of its prior."""
        axes = plots.new_axes(2) if axes is None else axes
        self.effects.plot(axes[0])
        self.factor.plot(axes[1])
        return axes


def ab_summary(
    *,
    successes: Mapping[Any, int] | None = None,
    trials: Mapping[Any, int] | None = None,
    values: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    prior: Beta | None = None,
    scale: float | None = None,
    margin: Any = None,
) -> AbSummary:
    """Summarise a finished experiment. Each dict has two arms, and the control comes first.

    Args:
        successes: with `trials`, for conversions. Their Bayes factor has the beta `prior`.
        values: each arm's measurements, for means. Theirs is the JZS factor of Welch's t, with this
            `scale`, by default 2**-0.5.
        margin: the smallest difference of interest, which adds a test of equivalence.
    """
    given: Any = successes if values is None else values
    is_counted = successes is not None and trials is not None and values is scale is None
    if not (is_counted or (successes is trials is prior is None and values is not None)):
        raise InputError("give successes and trials, with any prior; or values, with any scale.")
    if not is_labelled(given) or len(arms := tuple(given.keys())) != 2:
        raise InputError("give a dict of two arms, control first, such as {'a': 911, 'b': 968}.")
    if is_counted:
        pair, sizes = [given[arm] for arm in arms[::-1]], in_order(trials, arms, "trials")
        sizes = np.flip(counts("trials", sizes, 1))
        effects = two_proportions(pair, sizes, level=level)
        factor = two_proportion_factor(pair, sizes, prior=prior)
    else:
        pair = [finite(f"values[{arm!r}]", given[arm]) for arm in arms[::-1]]
        effects = two_means(*pair, level=level)
        factor = jzs_from_data(*pair, equal_var=False, scale=2**-0.5 if scale is None else scale)
    return AbSummary(arms, effects, factor, None if margin is None else effects.equivalence(margin))

"""The totals of one period, checked, as a monitor's ledger keeps them."""

import datetime
import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.rule import Rule, Totals
from jaxtests.models.discrete import ZERO_OR_ONE
from jaxtests.sequential.experiments import AbTest
from jaxtests.sequential.steppers import MOST_OBSERVATIONS
from jaxtests.sequential.surveillance import MaxSprt
from jaxtests.support.errors import InputError, listing

#: The figures that each kind of period is given by.
FIGURES = {
    "counts": ("trials", "successes"),
    "summary": ("n", "mean", "sd"),
    "events": ("expected", "events"),
}


class Period(NamedTuple):
    label: str
    kind: str
    #: By name, with an entry for each arm. A summary may lack its sd.
    figures: dict[str, list[float]]
    #: Whether the figures run from the start of the test.
    cumulative: bool

    def totals(self, rule: Rule) -> Totals:
        n, second, *sd = (np.array(values) for values in self.figures.values())
        if self.kind == "summary":
            squares = np.maximum(n - 1, 0) * sd[0] ** 2 if sd else np.where(n > 1, np.nan, 0.0)
            totals = Totals(n, n * second, squares)
        else:
            totals = Totals(n, second, second * (1 - second / np.maximum(n, 1)))
        return totals if isinstance(rule, AbTest) else Totals(*(part[0] for part in totals))

    def observations(self, rule: Rule) -> float:
        """How many observations it stands for."""
        first, second, *_ = self.figures.values()
        if isinstance(rule, MaxSprt):
            return second[0] if rule.per_period is None else round(first[0] / rule.per_period)
        return sum(first)

    def repeats(self, other: "Period") -> bool:
        """Whether the figures are the same, but for the digits that a spreadsheet drops."""
        forms = [(each.kind, each.cumulative, list(each.figures)) for each in (self, other)]
        mine, theirs = (list(each.figures.values()) for each in (self, other))
        return forms[0] == forms[1] and (
            mine == theirs or np.allclose(mine, theirs, rtol=1e-13, atol=0)
        )

    def require_after(self, last: "Period") -> None:
        """Cumulative counts cannot fall."""
        for name, values in self.figures.items():
            if name not in ("mean", "sd") and np.any(np.less(values, last.figures.get(name, 0))):
                raise InputError(
                    f"period {self.label} has fewer {name} than period {last.label}, which "
                    "cumulative figures cannot. Give the periods in order, or as each period's own."
                )

    def __str__(self) -> str:
        return "; ".join(
            f"{name} {listing(f'{value:.12g}' for value in values)}"
            for name, values in self.figures.items()
        )


def as_period(
    rule: Rule, label: Any, kind: str, given: Mapping[str, Any], cumulative: bool
) -> Period:
    """`given` holds the figures of `kind`: numbers, or for an A/B test dicts by arm."""
    name = _label(label)
    if kind not in kinds_for(rule):
        wanted = " or ".join(f"update_{other}" for other in kinds_for(rule))
        raise InputError(f"{rule.title} takes its periods through {wanted}, not update_{kind}.")
    try:
        figures = {
            key: _by_arm(rule, key, given[key]) for key in FIGURES[kind] if given[key] is not None
        }
        _check(rule, kind, figures)
    except InputError as error:
        raise InputError(f"period {name}: {error}") from None
    return Period(name, kind, {key: v.tolist() for key, v in figures.items()}, bool(cumulative))


def kinds_for(rule: Rule) -> tuple[str, ...]:
    if isinstance(rule, MaxSprt):
        return ("events",)
    if rule.support == ZERO_OR_ONE:
        return ("counts",)
    return ("summary",) if isinstance(rule, AbTest) or rule.support else ("summary", "counts")


def _label(label: Any) -> str:
    """One spelling for a date or a number, however it is given, so that it is never new twice."""
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]").item()
    if isinstance(label, numbers.Real) and not isinstance(label, bool) and math.isfinite(label):
        return str(int(label)) if label % 1 == 0 else f"{float(label):.15g}"  # type: ignore[call-overload]
    if hasattr(label, "to_timestamp"):
        label = label.to_timestamp()
    if not isinstance(label, str | datetime.date) or not str(label).strip() or label != label:
        raise InputError(f"period must be a name, a number or a date; got {label!r}.")
    text = str(label).strip()
    if text.isdecimal():
        return str(int(text))
    try:
        moment = datetime.datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        return text
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _by_arm(rule: Rule, name: str, given: Any) -> np.ndarray:
    if isinstance(rule, AbTest):
        by_arm = {str(arm): v for arm, v in given.items()} if hasattr(given, "items") else {}
        if set(by_arm) != set(rule.arms):
            raise InputError(
                f"{name} must have a figure for each of the arms {listing(rule.arms)}; got "
                f"{listing(by_arm) or repr(given)}. Give 0 for an arm without units. Other names "
                "go in the rule's arms, the control first."
            )
        values = [by_arm[arm] for arm in rule.arms]
    else:
        values = [given]
    # Figures that do not exist, such as the mean of no units, may be None.
    values = [
        np.nan if v is None else v.item() if getattr(v, "ndim", 1) == 0 else v for v in values
    ]
    if not all(isinstance(value, numbers.Real) for value in values):
        raise InputError(
            f"{name} must be {'numbers' if len(values) > 1 else 'one number'}; got {given!r}."
        )
    return np.array(values, float)


def _check(rule: Rule, kind: str, figures: dict[str, np.ndarray]) -> None:
    first, second, *_ = FIGURES[kind]
    if first not in figures or second not in figures:
        raise InputError(f"{first} and {second} must both be given.")
    if kind == "summary":
        # The mean of no units and the sd of one do not exist.
        figures["mean"][figures["n"] == 0] = 0.0
        figures.get("sd", figures["n"].copy())[figures["n"] <= 1] = 0.0
    for name, values in figures.items():
        is_count = name in ("trials", "successes", "n", "events")
        good = np.isfinite(values) & ((values >= 0) | (name == "mean"))
        if is_count:
            good &= (values == values.round()) & (values <= MOST_OBSERVATIONS)
        if not good.all():
            what = "a finite number" + " of 0 or more" * (name != "mean")
            what = "a whole number of 0 or more" if is_count else what
            raise InputError(f"{name} is {values[good.argmin()]:.12g}; it must be {what}.")
    if kind == "counts" and np.any(figures["successes"] > figures["trials"]):
        raise InputError("there are more successes than trials. Are the two swapped?")
    if kind == "events" and not figures["expected"][0]:
        raise InputError("expected must be above 0.")
    support = rule.support
    if kind == "summary" and support and not support.low <= figures["mean"][0] <= support.high:
        raise InputError(f"the mean is {figures['mean'][0]:g}, but the rule takes {support}.")

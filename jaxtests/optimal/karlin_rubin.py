"""Uniformly most powerful tests, and unbiased ones where there is none."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np

from jaxtests.base.model import Model
from jaxtests.inference.null import as_value
from jaxtests.optimal import drawing
from jaxtests.optimal.counts import LARGEST_COUNT, CountLaw
from jaxtests.optimal.families import (
    AVAILABLE,
    Reduction,
    Values,
    fixed_values,
    reduction_for,
    stand_ins,
)
from jaxtests.optimal.points import Point, sole_entry, whole_point
from jaxtests.optimal.rules import numbers
from jaxtests.optimal.sampling import Alternative, SamplingLaw, Tails, side_for
from jaxtests.support.errors import InputError, probability, whole_number
from jaxtests.support.tables import Table, Tabular, cell

MOST_OBSERVATIONS = 10**12


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class TailTest(Tabular):
    """A test that rejects where a statistic with a known law is large, small, or either."""

    alpha: float
    alternative: Alternative
    tails: Tails
    null_law: SamplingLaw

    @property
    def rejects(self) -> str:
        """Whether it rejects "above" `critical`, "below" it, or "outside" a pair of values."""
        return self.tails.side

    @property
    def critical(self) -> Any:
        return self.tails.field("critical")

    @property
    def gamma(self) -> Any:
        """The chance of rejecting at `critical`."""
        return self.tails.field("gamma")

    @property
    def size(self) -> float:
        return self.tails.rate(self.null_law)

    @property
    def nonrandomised(self) -> Self:
        """The same test, accepting wherever this one would draw lots."""
        return dataclasses.replace(self, tails=self.tails.nonrandomised())

    def _versions(self, *fields: str) -> dict[str, Any]:
        tests = [self, self.nonrandomised] if self.tails.is_randomised else [self]
        columns = {field: [getattr(test, field) for test in tests] for field in fields}
        return {"test": ["randomised", "non-randomised"][-len(tests) :], **columns}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class UniformlyBest(TailTest):
    """The best test of one parameter against every alternative on the sides asked for."""

    model: Model
    n: int
    parameter: str
    #: The tested value, and every value that is known.
    null: Values
    reduction: Reduction
    #: The alternative at which `power` is taken, if the test was made for one.
    truth: Values | None = None

    @property
    def kind(self) -> str:
        """Either "UMP", or "UMPU" where only an unbiased test can be uniformly most powerful."""
        return "UMP" if self.tails.side in self.reduction.uniform_sides else "UMPU"

    @property
    def reference(self) -> str:
        """The statistic's exact distribution."""
        return self.reduction.reference

    @property
    def power(self) -> float:
        if self.truth is None:
            raise AttributeError("this test has no single alternative; call power_at({...}).")
        return self._power(self.truth)

    def power_at(self, truth: Point) -> Any:
        """The exact chance of rejecting. Arrays of values give an array of powers."""
        if not isinstance(truth, Mapping):
            raise InputError(f"truth must be a dict, such as {{{self.parameter!r}: 2.0}}.")
        given = {name: numbers(value, whole=False, name=name) for name, value in truth.items()}
        try:
            arrays = dict(zip(given, np.broadcast_arrays(*given.values()), strict=True))
        except ValueError:
            raise InputError("the arrays in truth must have the same shape.") from None
        held = {name: self.null[name] for name in self.model.names if name in self.null}
        del held[self.parameter]
        if any(np.any(given[name] != held[name]) for name in held.keys() & given.keys()):
            raise InputError(f"the test takes {held} as known; truth cannot change that.")
        powers = np.empty(np.shape(next(iter(arrays.values()), 0.0)))
        for extreme in (np.min, np.max) if powers.size else ():
            ends = {name: extreme(array) for name, array in arrays.items()}
            whole_point(
                self.model.params, ends, "truth", held | stand_ins(self.model, self.reduction)
            )
        for at in np.ndindex(powers.shape):
            powers[at] = self._power({name: float(array[at]) for name, array in arrays.items()})
        return powers[()]

    def statistic(self, y: Any) -> Any:
        """The statistic of `n` observations, or of each row of an array of such data sets."""
        y = numbers(y, whole=False, name="y")
        if np.atleast_1d(y).shape[-1] != self.n:
            raise InputError(
                f"y has shape {y.shape}, but the test is for n = {self.n:,} observations. To give "
                f"their {self.reduction.name} instead, write statistic=."
            )
        support = self.model.support
        if support is not None and not (inside := support.contains(y) & np.isfinite(y)).all():
            raise InputError(f"y holds {y[~inside][0]:g}, but the model takes {support}.")
        return self.reduction.statistic(np.atleast_1d(y), self.null)

    def phi(self, y: Any = None, *, statistic: Any = None) -> Any:
        """The chance of rejecting, given the data or their statistic."""
        return self.tails.phi(self._observed(y, statistic))

    def log_pvalue(self, y: Any = None, *, statistic: Any = None) -> Any:
        values, back = np.unique(observed := self._observed(y, statistic), return_inverse=True)
        logs = np.array([self.tails.log_pvalue(self.null_law, t) for t in values.tolist()])
        return logs[back.ravel()].reshape(np.shape(observed))[()]

    def pvalue(self, y: Any = None, *, statistic: Any = None) -> Any:
        """The smallest level at which this kind of test is sure to reject the data."""
        return np.exp(self.log_pvalue(y, statistic=statistic))

    def table(self) -> Table:
        null = {"two-sided": "=", "greater": "<=", "less": ">="}[self.alternative]
        title = (
            f"{self.model.name}: {self.kind} test of {self.parameter} {null} "
            f"{cell(self.null[self.parameter])} at level {self.alpha:g}, n = {self.n:,}"
        )
        notes = [*self.tails.in_words(self.reduction.name), f"Exact, from {self.reference} tails."]
        if self.kind == "UMPU":
            notes.append("No test is uniformly most powerful; this is the best unbiased one.")
        if self.truth is None:
            return Table(title, self._versions("size"), notes)
        notes.append(f"Power at {self.parameter} = {cell(self.truth[self.parameter])}.")
        return Table(title, self._versions("size", "power"), notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the power function; an unknown sd is taken as 1. Returns the matplotlib axes."""
        values = self._range_of_interest()
        tests = {self.kind: self}
        if self.tails.is_randomised:
            tests["non-randomised"] = self.nonrandomised
        curves = {
            name: [test._power({self.parameter: value}) for value in values]
            for name, test in tests.items()
        }
        return drawing.power_functions(ax, self.parameter, values, curves, self.alpha)

    def _power(self, truth: Values) -> float:
        return self.tails.rate(_law(self.model, self.reduction, self.n, self.null, truth))

    def _observed(self, y: Any, statistic: Any) -> Any:
        if (y is None) == (statistic is None):
            raise InputError(
                f"give either the data y or their {self.reduction.name} as statistic=."
            )
        given = self.statistic(y) if statistic is None else statistic
        t = numbers(given, whole=self.null_law.discrete, name=f"the {self.reduction.name}")
        low, high = self.null_law.possible
        if np.any((t < low) | (t > high)):
            raise InputError(
                f"the {self.reduction.name} must be from {low:g} to {high:g}; got {t}."
            )
        return t

    def _range_of_interest(self) -> np.ndarray:
        """Values around the null, out to where the power is all but 0 or 1."""
        declared, centre = self.model.params[self.parameter], self.null[self.parameter]
        ends = []
        for edge in float(declared.low), float(declared.high):
            steps = math.copysign(abs(centre) or 1.0, edge - centre) * 2 ** np.arange(-40, 40, 0.25)
            inside = [centre, *filter(declared.contains, centre + steps)]
            powers = (self._power({self.parameter: value}) for value in inside)
            decided = (not self.alpha / 20 < power < 0.99 for power in powers)
            nearest = centre + 0.999 * (edge - centre) if math.isfinite(edge) else inside[-1]
            ends.append(next(itertools.compress(inside, decided), nearest))
        return np.unique(np.append(np.linspace(ends[0], ends[1], 200), centre))


def _law(model: Model, reduction: Reduction, n: int, null: Values, truth: Values) -> SamplingLaw:
    # A parameter that is neither tested nor known does not change the null law.
    starts = {name: float(declared.start) for name, declared in model.params.items()}
    law = reduction.law(n, {**starts, **null, **truth}, null)
    if isinstance(law, CountLaw) and law.mean > LARGEST_COUNT:
        raise InputError(
            f"the expected count is {law.mean:.3g}, and the limit is {LARGEST_COUNT:.0e}. At that "
            "size the normal approximation is accurate: use jt.models.normal(sd=...)."
        )
    return law


def build(
    model: Model, parameter: str, null: Values, n: Any, alternative: Alternative, alpha: float
) -> UniformlyBest:
    """The test of `parameter`, where `null` has its value and every other that is known."""
    reduction = find_reduction(model, parameter, null)
    n = whole_number("n", n, reduction.smallest_n, MOST_OBSERVATIONS)
    null = {**fixed_values(model), **{name: float(value) for name, value in null.items()}}
    law = _law(model, reduction, n, null, {})
    tails = Tails.of(law, side_for(alternative, increasing=reduction.increasing), alpha)
    if not math.isclose(size := tails.rate(law), alpha, rel_tol=1e-3):
        raise InputError(
            f"no float is near enough to the critical value: the size would be {size:.3g}, not "
            f"{alpha:g}. Measure the data from the null value, or take a larger alpha."
        )
    return UniformlyBest(alpha, alternative, tails, law, model, n, parameter, null, reduction)


def find_reduction(model: Model, parameter: str, known: Collection[str]) -> Reduction:
    reduction = reduction_for(model, parameter, known)
    if reduction is None:
        raise InputError(
            f"there is no exact test of {parameter!r} in {model!r}; there are for {AVAILABLE}. For "
            "another model, monotone_ratio checks whether a one-sided UMP test exists, and "
            "neyman_pearson(model, h0=, h1=) then finds it by simulation."
        )
    return reduction


def read_null(model: Model, null: Point, alternative: Alternative) -> tuple[str, Values]:
    name, given = sole_entry(model, null, "null", "1.0")
    find_reduction(model, name, ())
    declared, value = model.params[name], as_value(name, given, (), "null")
    if not declared.admits(value):
        raise InputError(f"null gives {name} = {value}, but it must be {declared.requirement()}.")
    only = {float(declared.low): "greater", float(declared.high): "less"}.get(float(value))
    if only not in (None, alternative):
        raise InputError(f"{name} = {value} is the end of its range; pass alternative={only!r}.")
    return name, {name: float(value)}


def ump(
    model: Model,
    *,
    null: Point,
    n: int,
    alternative: Alternative = "two-sided",
    alpha: float = 0.05,
) -> UniformlyBest:
    """The uniformly most powerful test of one parameter; if none exists, the best unbiased one.

    One-sided tests are Karlin and Rubin's: where the likelihood ratio is monotone in a statistic,
    every alternative on one side has the same Neyman-Pearson test.

    Args:
        model: a built-in model with such a statistic.
        null: the tested parameter and its value, which is the null's edge for a one-sided test.
        n: the number of observations.
        alternative: the side of the null on which the parameter lies if the null is false.
        alpha: the level.

    >>> import jaxtests as jt
    >>> test = ump(jt.models.poisson(), null={"rate": 1.0}, n=5, alternative="greater")
    >>> test.critical, round(test.gamma, 4), round(float(test.power_at({"rate": 2.0})), 4)
    (9, 0.5011, 0.6048)
    """
    parameter, values = read_null(model, null, alternative)
    return build(model, parameter, values, n, alternative, probability("alpha", alpha, 0.05))

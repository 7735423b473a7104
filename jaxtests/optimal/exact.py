"""The most powerful test between two laws, or two vectors of probabilities."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from jaxtests.optimal import drawing
from jaxtests.optimal.cells import Cells, partition
from jaxtests.optimal.laws import Finite, Law
from jaxtests.optimal.lemma import Cut, spend
from jaxtests.optimal.programs import Certificate
from jaxtests.optimal.rules import LineRule, ListedRule, in_words, numbers
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table, Tabular, cell

#: Tails below this share of the level are left whole.
NEGLIGIBLE = 1e-17


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ExactTest(Tabular):
    """A test given by its chance of rejecting at each outcome."""

    alpha: float
    rule: ListedRule | LineRule
    #: The probability of each outcome or cell, with a row for each null and then the alternative.
    mass: np.ndarray

    @functools.cached_property
    def _rates(self) -> np.ndarray:
        return self.rule.rates()

    @property
    def size(self) -> float:
        """The chance of rejecting under the null; the largest, if there are several."""
        return float(self._rates[:-1].max())

    @property
    def power(self) -> float:
        return float(self._rates[-1])

    @property
    def region(self) -> list[Any]:
        """Where it always rejects: closed intervals `(low, high)` for laws, else outcomes."""
        return self.rule.where(self.rule.phi == 1)

    @property
    def boundary(self) -> list[Any]:
        """Where it rejects at random, in the form of `region`."""
        return self.rule.where((self.rule.phi > 0) & (self.rule.phi < 1))

    @property
    def nonrandomised(self) -> Self:
        """The same test, accepting wherever this one would draw lots."""
        return dataclasses.replace(self, rule=self.rule._replace(phi=np.floor(self.rule.phi)))

    def phi(self, x: Any) -> Any:
        """The chance of rejecting at an outcome, or at each of several."""
        return self.rule.at(x)

    def certificate(self) -> Certificate:
        """Solve the linear program over all tests, and compare. For laws, over all the cells."""
        return Certificate.of(self.mass, self.alpha, self.size, self.power)

    def _versions(self) -> dict[str, Any]:
        tests = [self, self.nonrandomised] if self.boundary else [self]
        return {
            "test": ["randomised", "non-randomised"][-len(tests) :],
            "size": [test.size for test in tests],
            "power": [test.power for test in tests],
        }


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class MostPowerful(ExactTest):
    """Rejects where the likelihood ratio is above `threshold`."""

    log_threshold: float
    #: False if the ratio is flat at the threshold, so that other tests are as good.
    unique: bool

    @property
    def threshold(self) -> float:
        return float(np.exp(self.log_threshold))

    @property
    def gamma(self) -> float:
        """The chance of rejecting on `boundary`."""
        return float(self.rule.phi[self.rule.phi < 1].max(initial=0.0))

    def pvalue(self, x: Any) -> Any:
        """The null's chance of a likelihood ratio as large as an outcome's; or several such."""
        rule = self.rule
        with np.errstate(all="ignore"):
            if isinstance(rule, ListedRule):
                ratios = np.log(self.mass[1]) - np.log(self.mass[0])
                observed = rule._replace(phi=ratios).at(x)
                tail = functools.partial(_as_large, ratios, self.mass[0])
            else:
                x = numbers(x, whole=rule.laws[0].discrete)
                observed = rule.laws[1].log_density(x) - rule.laws[0].log_density(x)
                tail = functools.partial(_tail_of_ratio, rule.laws)
            if np.isnan(observed).any():
                raise InputError(
                    "x has no likelihood ratio: both hypotheses rule it out, or give it an "
                    "infinite density."
                )
            values, back = np.unique(observed, return_inverse=True)
            return np.array([tail(value) for value in values])[back].reshape(np.shape(observed))[()]

    def table(self) -> Table:
        notes = [*in_words(self.rule), f"Likelihood-ratio threshold: {cell(self.threshold)}."]
        if not self.unique:
            notes.append("Other tests of this level are as powerful.")
        return Table(f"Most powerful test of level {self.alpha:g}, exact", self._versions(), notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw both hypotheses and shade where the test rejects. Returns the matplotlib axes."""
        return drawing.hypotheses(ax, self.rule, np.ones(1), "null")


def most_powerful(problem: Finite | list[Law], alpha: float) -> MostPowerful:
    rule: ListedRule | LineRule
    if isinstance(problem, Finite):
        mass = problem.mass
        log_ratio = np.log(mass[1]) - np.log(mass[0])
        cut = spend(alpha, log_ratio, mass[0])
        rule = ListedRule(problem, cut.phi(log_ratio))
    else:
        cells, log_ratio, cut = _locate(
            problem, NEGLIGIBLE * alpha, functools.partial(spend, alpha)
        )
        mass, rule = cells.mass, LineRule.of(cells, cut.phi(log_ratio), alpha)
    tied = mass[0, cut.tied(log_ratio) & (mass[0] > 0)]
    if isinstance(problem, Finite) or problem[0].discrete:
        is_flat = len(tied) > 1
    else:
        is_flat = tied.sum() > 1e-3 * alpha
    unique = cut.log_threshold > -np.inf and not (is_flat and cut.gamma > 0)
    return MostPowerful(alpha, rule, mass, cut.log_threshold, unique)


def _as_large(
    log_ratio: np.ndarray, null: np.ndarray, observed: float, noise: float = 0.0
) -> float:
    if observed == -np.inf:
        return 1.0
    return min(float(null @ (log_ratio >= observed - Cut.at(observed, noise).tie)), 1.0)


def _tail_of_ratio(laws: list[Law], observed: float) -> float:
    if np.isinf(observed):
        return float(observed < 0)
    # Only a tiny p-value needs the far tails.
    for negligible in NEGLIGIBLE, 1e-300:
        cells, log_ratio, cut = _locate(laws, negligible, lambda _, __, e: Cut.at(observed, e))
        tail = _as_large(log_ratio, cells.mass[0], observed, cut.tie)
        if tail > 1e9 * negligible:
            break
    return tail


def _locate(
    laws: list[Law], negligible: float, place: Callable[[np.ndarray, np.ndarray, float], Cut]
) -> tuple[Cells, np.ndarray, Cut]:
    """`place` a cut among cells, cutting up those that its threshold crosses until none does."""
    cells = partition(laws, negligible, 1 / 16 if laws[0].discrete else 1 / 256, most_seeds=1024)
    # Ties are kept well above the rounding in the densities, which would fray the region's ends.
    noise = 100 * sum(law.roughness() for law in laws)
    while True:
        log_ratio, low, high = cells.log_ratios(np.ones(1))
        cut = place(log_ratio, cells.mass[0], noise)
        threshold, _, tie = cut
        crossed = (low <= threshold + tie) & (threshold - tie <= high) & (high - low > tie)
        crossed &= cells.divisible & (cells.mass.max(0) > negligible)
        if not crossed.any():
            return cells, log_ratio, cut
        cells = cells.split(crossed, 16)

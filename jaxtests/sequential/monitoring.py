"""A rule run live, on observations or on the totals of periods."""

import os
import warnings
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.tree_util import Partial

from jaxtests.base.engine import on_each
from jaxtests.base.rule import Decision, Rule
from jaxtests.base.runtime import Tree
from jaxtests.sequential import drawing, reports
from jaxtests.sequential.arrivals import as_table, in_order, plain_row, require_totals
from jaxtests.sequential.experiments import AbTest
from jaxtests.sequential.memories import Feeder, Memory, packed, unpacked
from jaxtests.sequential.periods import Period, as_period
from jaxtests.sequential.steppers import Observation, Stepper, first_state, require_rule, revised
from jaxtests.sequential.surveillance import MaxSprt
from jaxtests.sequential.ztests import PlannedLooks
from jaxtests.support.errors import InputError, JaxtestsWarning
from jaxtests.support.tables import Table, Tabular

if TYPE_CHECKING:
    import pandas as pd

# The history keeps a point each time the number of observations has grown by this factor.
_HISTORY_GROWTH = 1.05


class Monitor(Tabular):
    """Runs a rule on data as they come. An update either takes effect whole, or raises.

    A decision and its `n` stay once made. An always-valid rule goes on refining its p-value, effect
    and interval; any other rule ignores what comes after its decision.

    >>> import jaxtests as jt
    >>> rule = jt.sequential.sprt(jt.models.bernoulli(), h0={"p": 0.05}, h1={"p": 0.15})
    >>> monitor = Monitor(rule).update([0, 1, 1, 0, 1, 0, 0])
    >>> monitor.decision, monitor.n
    ('reject', 5)
    """

    def __init__(self, rule: Rule) -> None:
        self.rule = require_rule(rule, "Monitor")
        #: The number of observations given, those after the decision included.
        self.seen = 0
        self.periods: dict[str, Period] = {}
        self._feeder: Feeder | None = None
        self._row: Observation | None = None
        #: The names of the covariates, in the order of their coefficients.
        self._columns: list[str] | None = None
        self._blank = Memory.blank(rule, len(rule.arms) - 1 if isinstance(rule, AbTest) else 1)
        self._flat = packed(self._blank)
        #: Packed memories, each followed by the bounds if it is the end of a period.
        self._history: list[np.ndarray] = []
        #: The period that ends at each of those places in the history.
        self.period_ends: dict[int, str] = {}
        self._has_observations = False

    def update(self, y: Any, x: Any = None) -> "Monitor":
        """Take one observation, or several along a first axis, in their order.

        For an A/B test, `y` is `{"arm": ..., "value": ...}`, or a data frame with those columns.
        """
        x, columns = (x, self._columns) if x is None else in_order(self.rule, x, self._columns)
        table, row = as_table(self.rule, y, x, self._row)
        if not len(table):
            return self
        self._require_unmixed(cumulative=False, is_period=False)
        feeder, flat, history = self._bound(row), self._flat, []
        done, n = 0, int(flat[0])
        mark = _next_mark(self._history[-1][0] if self._history else 0)
        while done < len(table):
            count = min(feeder.rows, len(table) - done, max(mark - n, 1))
            result = feeder.feed(flat, table[done : done + count])
            flat, taken = result[:-1], int(result[0]) - n
            if result[-1]:
                raise InputError(
                    f"row {done + taken - 1} makes the statistic NaN: it is impossible under every "
                    "hypothesis, or the rule cannot take it. Nothing was added."
                )
            done, n = done + count, n + taken
            if n >= mark and taken:
                history.append(flat)
                mark = _next_mark(n)
            if taken < count:
                break
        self._feeder, self._row, self._flat, self._has_observations = feeder, row, flat, True
        self._history += history
        self._columns = columns
        self.seen += len(table)
        # The check costs more than an update, so it comes only as often as the history grows.
        if history and self.mismatched:
            warnings.warn(reports.mismatch(self), JaxtestsWarning, stacklevel=2)
        return self

    def update_counts(
        self,
        *,
        period: Any,
        trials: Any,
        successes: Any,
        cumulative: bool = False,
        restate: bool = False,
    ) -> "Monitor":
        """Take one period's counts, which for an A/B test are dicts by arm, and look at its end.

        A period given again is counted once. If its figures differ that is an error, unless
        `restate` asks for the test to be run again with them. With `cumulative`, the figures run
        from the start of the test.
        """
        figures = {"trials": trials, "successes": successes}
        return self.add(
            as_period(self.rule, period, "counts", figures, cumulative), restate=restate
        )

    def update_summary(
        self,
        *,
        period: Any,
        n: Any,
        mean: Any,
        sd: Any = None,
        cumulative: bool = False,
        restate: bool = False,
    ) -> "Monitor":
        """Like `update_counts`, for the number, mean and sample sd (over n - 1) of some values."""
        figures = {"n": n, "mean": mean, "sd": sd}
        return self.add(
            as_period(self.rule, period, "summary", figures, cumulative), restate=restate
        )

    def update_events(
        self,
        *,
        period: Any,
        events: int,
        expected: float,
        cumulative: bool = False,
        restate: bool = False,
    ) -> "Monitor":
        """Like `update_counts`, for a MaxSPRT: the events seen, and those the null expects."""
        figures = {"expected": expected, "events": events}
        return self.add(
            as_period(self.rule, period, "events", figures, cumulative), restate=restate
        )

    def add(self, *periods: Period, restate: bool = False) -> "Monitor":
        """Take checked periods of distinct labels: all corrections at once, then each new one."""
        given = {p.label: p for p in periods if p.label in self.periods}
        if changed := {k: p for k, p in given.items() if not p.repeats(self.periods[k])}:
            self._restate(changed, restate)
        for period in periods:
            if period.label not in given:
                self._absorb(period)
        if self.mismatched:
            warnings.warn(reports.mismatch(self), JaxtestsWarning, stacklevel=3)
        return self

    def _restate(self, changed: dict[str, Period], is_wanted: bool) -> None:
        if not is_wanted or self._has_observations:
            period = next(iter(changed.values()))
            known = self.periods[period.label]
            remedy = (
                "To rebuild the test, give a new Monitor the corrected data."
                if self._has_observations
                else "To rebuild the test with the new figures, pass restate=True."
            )
            raise InputError(
                f"period {period.label} was given before as ({known}) and is now ({period}). "
                + remedy
            )
        rebuilt = Monitor(self.rule)
        for each in (self.periods | changed).values():
            rebuilt._absorb(each)
        vars(self).update(vars(rebuilt))

    def _absorb(self, period: Period) -> None:
        self._require_unmixed(cumulative=period.cumulative, is_period=True)
        rule, memory, count = self.rule, self.memory, period.observations(self.rule)
        seen = int(count) + (0 if period.cumulative else self.seen)
        is_news = seen > self.seen or isinstance(rule, MaxSprt)
        if period.cumulative and self.periods:
            period.require_after(last := next(reversed(self.periods.values())))
            # Outcomes that come late change the totals without adding a unit.
            is_news |= not period.repeats(last)
        if is_news and (rule.is_evidence or not memory.decision.all()):
            require_totals(rule, self._row)
            feeder = self._bound(plain_row(rule))
            before = first_state(rule) if period.cumulative else memory.state
            state = jax.tree.map(np.asarray, _absorbed(rule, feeder.stepper, before, period))
            memory = memory._replace(n=np.array(float(seen)), state=state)
            statistic = self._measurer(feeder, state).statistics(memory)
            lacks = period.kind == "summary" and "sd" not in period.figures
            if np.isnan(statistic).any() or (lacks and np.isnan(packed(state)).any()):
                cause = "this rule needs the sd too" if lacks else "it makes the statistic NaN"
                raise InputError(f"period {period.label}: {cause}. Nothing was added.")
            limits = (-np.inf, np.inf)
            if seen >= rule.start or isinstance(rule, MaxSprt):
                # Only these bounds depend on the earlier looks, which take long to list.
                earlier = self._history if isinstance(rule, PlannedLooks) else []
                looks = dict.fromkeys([*(flat[0] for flat in earlier), float(seen)])
                limits = rule.limits_after(list(looks))
                memory = memory.looked_at(statistic, *map(float, limits))
            self._feeder, self._row, self._flat = feeder, plain_row(rule), packed(memory)
            self.period_ends[len(self._history)] = period.label
            self._history.append(np.append(self._flat, limits))
        self.periods[period.label], self.seen = period, seen

    def _measurer(self, feeder: Feeder, state: Tree) -> Feeder:
        """Surveillance runs to the end of its last period, if its level allows a signal there."""
        rule = self.rule
        if isinstance(rule, MaxSprt) and state[1] > rule.expected and not self._has_observations:
            times = [float(memory.state[1]) for memory, _ in self.snapshots()]
            if rule.has_level_for([*times, float(state[1])], float(state[0])):
                return Feeder(revised(rule, expected=float(state[1])), plain_row(rule))
        return feeder

    def _bound(self, row: Observation) -> Feeder:
        if self._feeder is not None:
            return self._feeder
        feeder = Feeder(self.rule, row)
        if len(packed(feeder.blank)) != len(self._flat):
            raise InputError("a rule of your own must have one statistic to run in a Monitor.")
        return feeder

    def _require_unmixed(self, *, cumulative: bool, is_period: bool) -> None:
        if not self.periods and not (is_period and self._has_observations):
            return
        was_cumulative = bool(self.periods) and next(iter(self.periods.values())).cumulative
        if cumulative != was_cumulative:
            raise InputError(
                "cumulative figures cannot be mixed with other updates; give them all one way."
            )
        if isinstance(self.rule, PlannedLooks) and (self._has_observations or not is_period):
            raise InputError(
                "a group-sequential rule takes either observations or periods, whose ends are then "
                "its looks; not both."
            )

    @property
    def memory(self) -> Memory:
        return unpacked(self._flat, self._blank)

    def snapshots(self) -> list[tuple[Memory, np.ndarray]]:
        """Past memories, and for the ends of periods the bounds that applied."""
        size, is_new = len(self._flat), not self._history or self._history[-1][0] < self._flat[0]
        flats = self._history + [self._flat] * bool(is_new and self._flat[0])
        return [(unpacked(flat[:size], self._blank), flat[size:]) for flat in flats]

    def _first(self) -> tuple[float, float]:
        """The earliest decision of any comparison, and its n."""
        # The decisions and their times are the last entries, and reading them must be cheap.
        count, flat = len(self._blank.decision), self._flat.tolist()
        made = [(n, d) for d, n in zip(flat[-2 * count : -count], flat[-count:], strict=True) if d]
        return min(made, default=(flat[0], 0.0))

    @property
    def decision(self) -> str:
        """One of continue, reject and accept. With several arms, the first decision of any."""
        return str(Decision(int(self._first()[1])))

    @property
    def n(self) -> int:
        """The number of observations at the decision, or until then so far."""
        return int(self._first()[0])

    @property
    def statistic(self) -> Any:
        """At the last look. With several arms this and the next three are dicts by arm."""
        return self._by_arm(self.memory.statistic.tolist())

    @property
    def pvalue(self) -> Any:
        """The always-valid p-value, which never rises; None if the rule has none."""
        pvalues = np.exp(self.memory.log_pvalues)
        return self._by_arm(pvalues.tolist()) if self.rule.is_evidence else None

    @property
    def log_pvalue(self) -> Any:
        return self._by_arm(self.memory.log_pvalues.tolist()) if self.rule.is_evidence else None

    @property
    def effect(self) -> Any:
        """The estimate from the data so far. For an A/B test, the arm less the control."""
        return self._by_arm(reports.estimates(self.rule, self.memory))

    @property
    def interval(self) -> Any:
        """The confidence sequence now: it covers the effect at all times at once."""
        return self._by_arm(reports.intervals(self.rule, self.memory))

    @property
    def mismatched(self) -> list[str]:
        """The arms that have far more or fewer units than planned."""
        return self.rule.mismatch(self.memory.state) if isinstance(self.rule, AbTest) else []

    def _by_arm(self, values: list[Any]) -> Any:
        if len(values) == 1:
            return values[0]
        return dict(zip(self.rule.arms[1:], values, strict=True))  # type: ignore[attr-defined]

    def explain(self) -> str:
        """The decision in a sentence."""
        return reports.sentence(self)

    def table(self) -> Table:
        return reports.table(self)

    def history(self) -> "pd.DataFrame":
        """The statistic, effect and interval at the end of each period, or at ever wider steps."""
        return reports.history(self)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the confidence sequence ("interval") or the "statistic". Returns the axes."""
        return drawing.monitor(self, kind, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state as JSON, atomically."""
        from jaxtests.sequential import storage

        storage.save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str], *, rule: Rule | None = None) -> "Monitor":
        """Read a saved state. A rule that holds your own code is not saved, so pass it again."""
        from jaxtests.sequential import storage

        return storage.load(path, rule)


def _next_mark(n: float) -> int:
    return int(n * _HISTORY_GROWTH) + 1


def _absorbed(rule: Rule, stepper: Stepper, state: Tree, period: Period) -> Tree:
    totals = period.totals(rule)
    if not isinstance(rule, AbTest | MaxSprt) and totals.n == 1:
        return stepper.step(state, (totals.total, None))
    if period.kind != "counts" or not stepper.is_additive:
        return rule.absorb(state, totals)
    increments = on_each(Partial(Stepper.increment, stepper), (np.array([0.0, 1.0]), None))
    counts = np.array([totals.n - totals.total, totals.total])
    with np.errstate(invalid="ignore"):
        return jax.tree.map(
            lambda now, steps: now + np.tensordot(counts[counts > 0], steps[counts > 0], 1),
            state,
            increments,
        )

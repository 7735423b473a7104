"""The power envelope: the most power that any test can have at each alternative."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.engine import MOST_REPLICATES
from jaxtests.base.model import Model
from jaxtests.base.space import Space
from jaxtests.inference import rates
from jaxtests.inference.jobs import Settings
from jaxtests.inference.null import parse_null
from jaxtests.inference.statistics import TESTS
from jaxtests.optimal import drawing
from jaxtests.optimal.families import fixed_values
from jaxtests.optimal.karlin_rubin import MOST_OBSERVATIONS, UniformlyBest, ump
from jaxtests.optimal.points import Grid, Point
from jaxtests.optimal.simple import Method, exact_best, is_exact
from jaxtests.optimal.simulated import Simulated, replicates_for, simulate_best
from jaxtests.optimal.simulation import Experiment, Source, per_data_set
from jaxtests.support.errors import InputError, probability, unknown, whole_number
from jaxtests.support.tables import Table, Tabular, cell

ENVELOPE = "envelope"
#: Tests that can be named, beside `TESTS`: those of `ump`, by their alternative.
EXACT_TESTS = ("greater", "less", "two-sided")


class Estimate(NamedTuple):
    power: float
    se: float = 0.0
    #: Replicates on which the test gave no answer. They count as not rejecting.
    failed: int = 0


def exceeds(size: Any, se: Any, alpha: float) -> Any:
    """Whether a size is above the level by more than rounding and chance."""
    return size > alpha * (1 + 1e-9) + 3 * se


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Envelope(Tabular):
    """The envelope and each test's power, along a grid that includes the null."""

    title: str
    parameter: str
    values: np.ndarray
    null: float
    alpha: float
    reps: int
    #: By test, the envelope first: a row for each value, with the fields of `Estimate`.
    curves: dict[str, np.ndarray]

    @property
    def power(self) -> np.ndarray:
        """The envelope at each of `values`."""
        return self.curves[ENVELOPE][:, 0]

    @property
    def se(self) -> np.ndarray:
        """Its Monte Carlo standard error, which is 0 where it is exact."""
        return self.curves[ENVELOPE][:, 1]

    def power_of(self, test: str) -> np.ndarray:
        """That test's power at each of `values`."""
        if test not in self.curves:
            raise InputError(unknown("test", test, self.curves))
        return self.curves[test][:, 0]

    def shortfall(self, test: str) -> np.ndarray:
        """The envelope less that test's power."""
        return self.power - self.power_of(test)

    def columns(self) -> dict[str, Any]:
        power, se, failed = np.concatenate(list(self.curves.values())).T
        return {
            "test": [name for name in self.curves for _ in self.values],
            "value": np.tile(self.values, len(self.curves)),
            "power": power,
            "se": se,
            "failed": failed.astype(int),
            "power_high": power + failed / self.reps,
            "shortfall": np.concatenate([self.shortfall(name) for name in self.curves]),
        }

    def table(self) -> Table:
        columns: dict[str, Any] = {f"true {self.parameter}": self.values}
        notes = [f"At the null, {cell(self.null)}, each figure is a size."]
        for name, curve in self.curves.items():
            power, se, failed = curve.T
            columns[name] = power
            if se.any():
                columns[f"{name} se"] = np.array([float(f"{error:.2g}") for error in se])
            if failed.any():
                columns[f"{name} if failures reject"] = power + failed / self.reps
            size, error, _ = curve[self.values == self.null][0]
            if exceeds(size, error, self.alpha):
                notes.append(f"{name} exceeds the level, so the envelope does not bound its power.")
        is_simulated = any(curve[:, 1:].any() for curve in self.curves.values())
        how = f"Figures with an se are from {self.reps:,} replicates." if is_simulated else "Exact."
        return Table(self.title, columns, [*notes, how])

    def plot(self, ax: Any = None) -> Any:
        """Draw the envelope and each test's power, with 95% Monte Carlo bands."""
        return drawing.envelope(ax, self.columns(), self.parameter, self.alpha)


def envelope(
    model: Model,
    *,
    null: Point,
    grid: Point,
    n: int | None = None,
    tests: Sequence[str] | Mapping[str, Any] = (),
    known: Point | None = None,
    alpha: float = 0.05,
    x: Any = None,
    method: Method = None,
    reps: int = 100_000,
    seed: int = 0,
    settings: Settings = None,
    progress: bool | None = None,
) -> Envelope:
    """The Neyman-Pearson power at each point of a grid, and other tests' power beside it.

    Args:
        model: a `Model`; unless the envelope is exact, one with a sampler.
        null: the tested parameter and its value, or one entry, as in `{"beta": {1: 0.0}}`.
        grid: the same parameter and its values under the alternative.
        tests: names from "lr", "score", "wald", "greater", "less" and "two-sided"; or a dict from
            labels to such names, to results of `ump` or `neyman_pearson`, or to functions from a
            batch of data sets, `y` or `y, x`, to each one's chance of rejection.
        known: the true value of every other parameter. The envelope's tests know them, so it bounds
            tests that estimate them too, though none of those may reach it.
        n, alpha, x, method, reps, seed, settings, progress: as for `neyman_pearson`.

    >>> import jaxtests as jt
    >>> normal = jt.models.normal(sd=1.0)
    >>> best = envelope(normal, null={"mean": 0.0}, grid={"mean": [0.4]}, n=25, tests=["two-sided"])
    >>> best.shortfall("two-sided").round(4)[-1]
    np.float64(0.1228)
    """
    experiment = Experiment(model, n, x, settings, seed, progress)
    return Comparison.of(experiment, null, grid, tests, known, alpha, method, reps).run()


class Comparison(NamedTuple):
    """An envelope with its arguments checked, ready to run."""

    experiment: Experiment
    null: Point
    grid: Grid
    points: list[Point]
    #: The null's place in the grid.
    origin: int
    tests: dict[str, Any]
    alpha: float
    exact: bool
    reps: int

    @staticmethod
    def of(
        experiment: Experiment,
        null: Point,
        grid: Point,
        tests: Any,
        known: Point | None,
        alpha: float,
        method: Method,
        reps: int,
    ) -> "Comparison":
        alpha, parameters = probability("alpha", alpha, 0.05), experiment.parameters()
        along, origin = Grid.of(experiment.model, grid).around(experiment.model, null)
        exact = is_exact(experiment, [along.name], method)
        reps = (
            whole_number("reps", reps, 1, MOST_REPLICATES) if exact else replicates_for(alpha, reps)
        )
        points = along.points(parameters, known)
        if exact:
            n = whole_number("n", experiment.n, 1, MOST_OBSERVATIONS)
        else:
            n = experiment.at(points[origin]).n
        checked = Comparison(
            experiment._replace(n=n), null, along, points, origin, {}, alpha, exact, reps
        )
        return checked._replace(tests=checked._read_tests(tests))

    def run(self, part: slice = slice(None)) -> Envelope:
        """The envelope over the grid, or over a `part` of it."""
        rows = [self._row(index) for index in range(len(self.points))[part]]
        model, n = self.experiment.model, self.experiment.n
        return Envelope(
            f"{model.name}: power envelope at level {self.alpha:g}, n = {n:,}",
            self.grid.label,
            self.grid.values[part],
            float(self.grid.values[self.origin]),
            self.alpha,
            self.reps,
            {name: np.array([row[name] for row in rows], float) for name in rows[0]},
        )

    def _row(self, index: int) -> dict[str, Estimate]:
        """The envelope and every test at one point of the grid."""
        experiment, truth = self.experiment, self.points[index]
        row, study = {ENVELOPE: self._best(index)}, None
        for label, test in self.tests.items():
            if isinstance(test, UniformlyBest):
                row[label] = Estimate(float(test.power_at(truth)))
            elif isinstance(test, str):
                study = study or rates.power(
                    **experiment._asdict(),
                    truth=truth,
                    null=self.null,
                    reps=self.reps,
                    alpha=self.alpha,
                )
                rate = getattr(study, test)
                row[label] = Estimate(float(rate.rate), float(rate.se), rate.failed)
            else:
                row[label] = _rejection_rate(label, test, experiment.at(truth), self.reps)
        return row

    def _best(self, index: int) -> Estimate:
        h0, h1 = self.points[self.origin], self.points[index]
        if index == self.origin:
            return Estimate(self.alpha)
        if self.exact:
            return Estimate(exact_best(self.experiment, self.grid.name, h0, h1, self.alpha).power)
        best = simulate_best(self.experiment, [h0, h1], np.ones(1), self.alpha, self.reps)
        return Estimate(best.power, best.power_se)

    def _read_tests(self, tests: Any) -> dict[str, Any]:
        if not isinstance(tests, Mapping):
            names = [tests] if isinstance(tests, str) or not np.iterable(tests) else list(tests)
            if not all(isinstance(name, str) for name in names):
                raise InputError("label your own tests in a dict, as in tests={'mine': function}.")
            tests = dict(zip(names, names, strict=True))
        if ENVELOPE in tests:
            raise InputError(f"the label {ENVELOPE!r} is taken; call that test something else.")
        return {str(label): self._read_test(label, test) for label, test in tests.items()}

    def _read_test(self, label: str, test: Any) -> Any:
        model, n = self.experiment.model, self.experiment.n
        if isinstance(test, str):
            if test not in (*TESTS, *EXACT_TESTS):
                raise InputError(unknown("test", test, [*TESTS, *EXACT_TESTS]))
            if test in TESTS:
                # These cannot take a null on the edge of its range, as the envelope can.
                parameters = self.experiment.parameters()
                parse_null(self.null, parameters, Space.of(parameters).layout)
                return test
            return ump(model, null=self.null, n=n, alternative=test, alpha=self.alpha)  # type: ignore[arg-type]
        if isinstance(test, UniformlyBest | Simulated) and test.n != n:
            raise InputError(f"the test {label!r} is for n = {test.n:,}; make it for n = {n:,}.")
        if isinstance(test, UniformlyBest) and self.exact and _is_for(test, model):
            return test
        function = test.phi if isinstance(test, UniformlyBest | Simulated) else test
        if not callable(function):
            raise InputError(
                f"the test {label!r} must be a name such as 'lr', a test for the model from ump or "
                "neyman_pearson, or a function from a batch of data sets to their rejections."
            )
        return function


def _is_for(test: UniformlyBest, model: Model) -> bool:
    """Whether a test's own power function holds for this model; if not, it is simulated."""
    return (test.model.name, fixed_values(test.model)) == (model.name, fixed_values(model))


def _rejection_rate(label: str, test: Callable[..., Any], source: Source, reps: int) -> Estimate:
    total = squares = 0.0
    failed = 0
    for count, arguments in source.batches(reps):
        phi = per_data_set(f"the test {label!r}", test(*arguments), count)
        if np.any((phi < 0) | (phi > 1)):
            raise InputError(
                f"the test {label!r} must return True, False or a chance of rejecting, not a "
                f"statistic; it returned {phi[(phi < 0) | (phi > 1)][0]:g}."
            )
        total, squares = total + np.nansum(phi), squares + np.nansum(phi**2)
        failed += int(np.isnan(phi).sum())
    rate = total / reps
    return Estimate(rate, math.sqrt(max(squares / reps - rate**2, 0.0) / reps), failed)

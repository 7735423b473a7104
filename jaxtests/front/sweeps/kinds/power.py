"""The size and power of the three tests over a grid, and the bias and coverage of estimates."""

import collections
import functools
import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_args

import numpy as np

from jaxtests.base.data import bucket
from jaxtests.base.engine import MOST_REPLICATES
from jaxtests.base.model import Builtin, Model
from jaxtests.base.status import Status
from jaxtests.front.loading import Loader, call_users
from jaxtests.front.sweeps import estimators, grid, keys, rejections
from jaxtests.front.sweeps.budgets import Budget, worst_rate_error
from jaxtests.front.sweeps.kinds import Cell, Kind, Plan, Row, Tally
from jaxtests.front.sweeps.kinds.power_report import present
from jaxtests.front.sweeps.padding import shared_sizes
from jaxtests.front.sweeps.replays import Replay
from jaxtests.front.sweeps.schema import Listed, ModelConfig, ModelSection, Named
from jaxtests.inference.fitting import fit
from jaxtests.inference.jobs import Bound, InformationKind, Question, footprint
from jaxtests.inference.null import as_value
from jaxtests.inference.rates import rates_of
from jaxtests.inference.replicates import Setup, bind_covariates
from jaxtests.inference.resampling import Bootstrap
from jaxtests.inference.statistics import TESTS
from jaxtests.inference.studies import TIE, Counts, Study, Verdicts, as_levels
from jaxtests.support.errors import InputError, unknown, whole_number
from jaxtests.support.moments import pooled

# The full fit ended, but not at an estimate.
_WRONG_FITS = [Status.BELOW_NULL, Status.INVALID_DATA, Status.BAD_DERIVATIVES]


class GeneratorSection(ModelSection):
    #: What each of the model's parameters estimates: a number, or one of the generator's. Or the
    #: name of a function in `file`, from the generator's parameters to a dict of such numbers.
    targets: Any = {}


class PowerConfig(ModelConfig):
    alpha: Annotated[list[float], Listed] = [0.05]
    #: A table; or in Python, a function that is 0 under the null.
    null: Any = {}
    estimates: Annotated[list[str], Listed] = []
    generator: Annotated[GeneratorSection | None, Named] = None
    information: str | None = None
    alternative: str = "two-sided"
    robust: bool = False
    starts: Any = None
    #: The refits that calibrate each data set's tests.
    bootstrap: Any = None


class Estimand(NamedTuple):
    name: str
    #: Its place in the flat vector of parameters, and in its own parameter.
    position: int
    parameter: str
    entry: tuple[int, ...]


def _plan(config: PowerConfig, loader: Loader) -> Plan:
    kinds = get_args(InformationKind)
    if config.information not in (None, *kinds):
        raise InputError(f"information: {unknown('kind', config.information, kinds)}")
    if not (isinstance(config.null, dict) or callable(config.null)):
        raise InputError("null: must be a table; write [null] with its keys on the lines below.")
    if not config.null and not config.estimates:
        raise InputError("null: this key is required, unless the study is only of estimates.")
    budget, alpha = Budget.of(config, 10_000), as_levels(config.alpha)
    bootstrap = None
    if config.bootstrap is not None:
        fewest = math.ceil((1 - TIE) / alpha.min()) - 1
        refits = whole_number("bootstrap", config.bootstrap, fewest, MOST_REPLICATES)
        bootstrap = Bootstrap(refits, seed=config.seed)
    model, covariates = config.model.load(loader), functools.cache(config.load_covariates(loader))
    generator = config.generator.load(loader, "generator") if config.generator else None
    sizes = grid.sizes_axis(config)
    _, _, x_row, bound, labels = bind_covariates(model, n := sizes.values[0], covariates(n))
    source = bound if generator is None else Bound.of(generator, x_row, labels, n)
    takes_settings = model.takes_settings or (generator or model).takes_settings
    axes = [sizes, *grid.model_axes(config, source.parameters, takes_settings, ("n",))]
    places, estimands = grid.places(axes, config), _estimands(config.estimates, bound)
    targets_at = _targets(config.generator, loader, bound, source)
    null = config.null
    if not callable(null):
        # Without a null, any will do: only those that give coverage are tested.
        null = {name: grid.by_entry(given) for name, given in null.items()} or _pinning(
            estimands[0], bound.space.start
        )
    setups: dict[Any, tuple[Setup, keys.Hashed]] = {}

    def setup_for(n: int, settings: Any, size: int | None) -> tuple[Setup, keys.Hashed]:
        if (which := (n, keys.hashed(settings), size)) not in setups:
            options = {"starts": config.starts, "robust": config.robust}
            question = Question(TESTS, null, config.information, settings, **options)  # type: ignore[arg-type]
            setup = Setup.of(model, n, covariates(n), question, config.seed, generator, size)
            setups[which] = setup, keys.of_setup(setup, generator)
        return setups[which]

    def study_at(place: grid.Place, size: int | None) -> tuple[Study, keys.Hashed]:
        truth, settings = grid.truth_and_settings(axes, place, config, source.parameters)
        setup, identity = setup_for(place[0], settings, size)
        reps = budget.likely_most
        return Study.of(setup, truth, reps, alpha, config.alternative, bootstrap), identity

    def work_of(study: Study) -> float:
        refits = study.judged_by(study.job)[1]
        runs = (bool(config.null) + len(estimands)) * (1 + (refits.reps if refits else 0))
        return footprint(study.job, study.setup.row) * runs

    sample = study_at(max(places, key=lambda place: place[0]), None)[0]
    a_row = work_of(sample) / len(sample.job.weights) * budget.likely_most
    counts = collections.Counter(place[0] for place in places)
    # These hooks see the padded rows, so their size must not depend on the grid or the machine.
    if not isinstance(model, Builtin) and (model.start or model.bounds):
        padded = {n: bucket(n) for n in counts}
    else:
        padded = shared_sizes({n: cells * a_row for n, cells in counts.items()})

    def build(place: grid.Place) -> Cell:
        study, identity = study_at(place, padded[place[0]])
        targets = targets_at(study.simulator.truth)
        covering = {
            each.name: study.testing(_pinning(each, targets))
            for each in estimands
            if not np.isnan(targets[each.position])
        }
        fixed, wanted = study.job.null.fixed, [each.position for each in estimands]
        is_known = config.null and not np.isnan(targets[fixed] if fixed.any() else targets).any()
        about = {
            "alpha": alpha.tolist(),
            "tests_null": bool(config.null),
            "null_true": study.satisfies_null(targets) if is_known else None,
            "targets": {each.name: float(targets[each.position]) for each in estimands},
        }
        options = config.alternative, config.robust, config.starts, config.bootstrap
        restriction = study.job.null.restriction
        tested = config.null and (restriction.function if restriction else study.job.null[:2])
        simulator = study.simulator
        return Cell(
            (identity, simulator.root, simulator.truth, tested, options, about, *wanted),
            about,
            functools.partial(_tally, study, bool(config.null), covering, wanted, targets[wanted]),
            functools.partial(replay, study, bool(config.null)),
            work_of(study),
            padded[place[0]],
        )

    return Plan(axes, places, build, budget, {"tested": _tested(config, axes, sample)})


def _tested(config: PowerConfig, axes: list[grid.Axis], study: Study) -> list[str]:
    """The columns that vary something which the null fixes."""
    fixed = study.setup.bound.space.layout.unflatten(study.job.null.fixed)
    if config.generator is not None:
        given = config.generator.targets if isinstance(config.generator.targets, dict) else {}
        fixed = {given[name]: fixed[name] for name in given if isinstance(given[name], str)}
    return [
        axis.column
        for axis in axes
        if axis.section == "truth" and axis.name in fixed and np.any(fixed[axis.name][axis.index])
    ]


def _estimands(names: list[str], bound: Bound) -> list[Estimand]:
    layout = bound.space.layout
    entries = [(slot.name, index) for slot in layout.slots for index in np.ndindex(slot.shape)]
    every = [
        Estimand(name, position, *entries[position])
        for position, name in enumerate(bound.subject.entries)
    ]
    found: list[Estimand] = []
    for name in names:
        as_entry = "{}[{}]".format(*name.partition(".")[::2])
        if not (named := [e for e in every if name in (e.name, e.parameter) or as_entry == e.name]):
            choices = dict.fromkeys([*bound.parameters, *bound.subject.entries])
            raise InputError(f"estimates: {unknown('parameter', name, choices)}")
        found += [each for each in named if each not in found]
    return found


def _pinning(estimand: Estimand, theta: np.ndarray) -> dict[str, Any]:
    value = theta[estimand.position]
    return {estimand.parameter: {estimand.entry: value} if estimand.entry else value}


def _targets(
    section: GeneratorSection | None, loader: Loader, bound: Bound, source: Bound
) -> Callable[[np.ndarray], np.ndarray]:
    """From the truth, what each of the model's entries estimates; NaN where that is not said."""
    if section is None:
        return lambda truth: truth
    key, stated = "generator.targets", section.targets
    if not isinstance(stated, dict):
        stated = loader.find("generator.file", key, section.file, stated)

    def targets(truth: np.ndarray) -> np.ndarray:
        params = source.space.layout.unflatten(truth)
        given = stated if isinstance(stated, dict) else call_users(key, stated, params)
        if not isinstance(given, dict):
            raise InputError(f"{key} must return a dict of the model's parameters.")
        found = bound.space.layout.unflatten(np.full(bound.space.layout.size, np.nan))
        for name, value in given.items():
            if name not in found:
                raise InputError(f"{key}: the model has an {unknown('parameter', name, found)}")
            if isinstance(value, str) and value not in params:
                raise InputError(f"{key}.{name}: {unknown('true parameter', value, params)}")
            value = params[value] if isinstance(value, str) else value
            found[name] = as_value(name, value, np.shape(found[name]), key)
        return bound.space.layout.flatten(found)

    return targets


def _tally(
    study: Study,
    tests_null: bool,
    covering: dict[str, Study],
    positions: list[int],
    targets: np.ndarray,
    part: range,
) -> Tally:
    """An interval covers the truth exactly when the test that it inverts accepts it."""
    errors = []

    def count(each: Study, *, estimates: bool) -> dict[str, Any]:
        def counted(verdicts: Verdicts) -> Counts:
            if estimates and positions:
                is_wrong = np.isin(verdicts.outcome.status, _WRONG_FITS).any(1, keepdims=True)
                theta = np.where(is_wrong, np.nan, verdicts.outcome.theta[:, -1, positions])
                errors.append(estimators.errors_of(theta, targets))
            return Counts.of(verdicts)

        return functools.reduce(Counts.then, map(counted, each.verdicts(part, False)))._asdict()

    tests = count(study, estimates=True) if tests_null or not covering else None
    covers = {name: count(each, estimates=not errors) for name, each in covering.items()}
    gathered = functools.reduce(pooled, errors) if errors else None
    return {"tests": tests if tests_null else None, "covers": covers, "errors": gathered}


def _merge(some: Tally, later: Tally) -> Tally:
    def added(first: Tally, second: Tally) -> Tally:
        return first and Counts(**first).then(Counts(**second))._asdict()

    errors = [np.array(each["errors"]) for each in (some, later) if each["errors"] is not None]
    return {
        "tests": added(some["tests"], later["tests"]),
        "covers": {
            name: added(each, later["covers"][name]) for name, each in some["covers"].items()
        },
        "errors": pooled(*errors) if errors else None,
    }


def _rows(about: dict[str, Any], tally: Tally, reps: int) -> list[Row]:
    """One for each test and level."""
    alpha, null_true = np.array(about["alpha"]), about["null_true"]
    known = {} if null_true is None else {"null_true": null_true}
    rows = {(t, j): {**known, "test": t, "alpha": a} for t in TESTS for j, a in enumerate(alpha)}
    if about["tests_null"]:
        counts = Counts(**tally["tests"])
        for rate in rates_of(counts, alpha, reps):
            (low, high), se, failed = rate.rate_bounds, rate.se, rate.failed
            for j, level in enumerate(alpha):
                flag = rejections.size_flag(low[j], high[j], level, reps) if null_true else None
                rows[rate.name, j] |= {
                    "rate": low[j],
                    "se": se[j],
                    "failed": failed,
                    "rate_low": low[j],
                    "rate_high": high[j],
                    "size_flag": flag,
                    "first_failed": int(rate.failed_indices[0]) if failed else np.nan,
                    "reference": counts.reference,
                    "score_information": counts.information,
                }
    for i, (name, target) in enumerate(about["targets"].items()):
        gathered = np.array(tally["errors"])[..., i]
        figures: Row = {f"missing.{name}": reps - int(gathered[0, 0])}
        for measure, (value, se) in estimators.figures(gathered, target).items():
            figures[f"{measure}.{name}"] = value
            figures |= {} if measure == "sd" else {f"{measure}_se.{name}": se}
        for row in rows.values():
            row |= figures
        for rate in (
            rates_of(Counts(**tally["covers"][name]), alpha, reps)
            if name in tally["covers"]
            else ()
        ):
            covered = (reps - rate.failed - rate.rejections) / reps
            for j, share in enumerate(covered):
                rows[rate.name, j] |= {
                    f"coverage.{name}": share,
                    f"coverage_se.{name}": np.sqrt(share * (1 - share) / reps),
                    f"coverage_failed.{name}": rate.failed,
                }
    return [row | {"reps": reps} for row in rows.values()]


def _error(rows: list[Row]) -> float:
    """Of the rates of rejection and coverage; or without any, of the estimates' means."""
    by_measure = collections.defaultdict(list)
    for row in rows:
        for column, value in row.items():
            by_measure[column.partition(".")[0]].append(value)
    if rates := by_measure["rate"] + by_measure["coverage"]:
        return worst_rate_error(rates, rows[0]["reps"])
    return np.max(by_measure["mean_se"])


def replay(study: Study, tests_null: bool, index: int) -> Replay:
    outcome: dict[str, Any] = {}
    if tests_null:
        (verdicts,) = study.verdicts(range(index, index + 1), False)
        found = zip(TESTS, verdicts.outcome.statistic[0], verdicts.outcome.status[0], strict=True)
        for test, statistic, status in found:
            outcome |= {test: statistic, f"{test} status": str(Status(status))}
    return fitted(study.setup.model, *study.simulator.replicate(index), outcome)


def fitted(model: Model, y: Any, x: Any, outcome: dict[str, Any]) -> Replay:
    return Replay(outcome, y, x, fit(model, y, x, throw=False))


KIND = Kind(PowerConfig, _plan, _merge, _rows, _error, present)

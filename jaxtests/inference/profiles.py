"""Intervals from a model's refits: profile likelihood, and the inverted bootstrap test."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.engine import Call, Engine, run_one
from jaxtests.base.model import Model
from jaxtests.base.runtime import Array
from jaxtests.base.status import FIRST_FAILURE, Status
from jaxtests.base.tails import chi2_critical
from jaxtests.inference.analysis import Analysis, prepare
from jaxtests.inference.attempts import run_single
from jaxtests.inference.conclusions import Flag
from jaxtests.inference.curves import Profile, curve_values
from jaxtests.inference.ends import End, cutoff, find_ends, report
from jaxtests.inference.estimation import Job, Lane, localised
from jaxtests.inference.fitted import fit_one
from jaxtests.inference.hypotheses import lr_test
from jaxtests.inference.jobs import Question, Settings, footprint
from jaxtests.inference.resampling import Bootstrap
from jaxtests.inference.restarts import Starts
from jaxtests.inference.restrictions import Restriction, with_jacobian
from jaxtests.inference.statistics import run_tests
from jaxtests.support.errors import FitError, InputError, JaxtestsWarning

if TYPE_CHECKING:
    from jaxtests.inference.fitting import Fit

#: The root of a test's statistic for some ends, each at a value.
Roots = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Origin:
    """The call that made a fit. The data are the user's own, not a copy."""

    model: Model
    y: Any
    x: Any
    batched: bool
    starts: Starts

    def prepare(self, question: Question) -> Analysis:
        question = question._replace(starts=self.starts)
        return prepare(self.model, self.y, self.x, question, batched=self.batched, throw=False)

    def __reduce__(self) -> tuple:
        """A pickled fit holds no data."""
        return type(None), ()

    def __deepcopy__(self, _: object) -> "Origin":
        return self


class Profiler:
    """Refits with one entry pinned. An end is a data set, an entry and a side."""

    def __init__(self, fit: "Fit", origin: Origin) -> None:
        self.origin, self.analysis = origin, origin.prepare(Question())
        size = len(fit.names)
        self.theta, self.flags = fit.theta.reshape(-1, size), fit.flags.reshape(-1, size)
        self.cov, self.loglik = fit.cov.reshape(-1, size, size), np.ravel(fit.loglik)
        self.usable = np.ravel(fit.code) < FIRST_FAILURE
        sets = np.flatnonzero(self.usable)[:1]
        again = self.refit(sets, np.full((len(sets), size), np.nan), self.theta[sets])[0]
        if not np.allclose(again, self.loglik[sets], rtol=1e-10, atol=1e-5):
            raise InputError("the data or the model have changed since the fit; fit again.")

    def refit(self, sets: Array, pinned: Array, starts: Array) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood and the estimate for each of these data sets."""
        analysis, job = self.analysis, self.analysis.job
        pinned = np.where(self.flags[sets] == Flag.ALIASED, 0.0, pinned)
        starts = np.where(job.problem.space.layout.is_start(starts), starts, np.nan)[:, None]
        if not len(sets):
            return np.zeros(0), pinned
        if analysis.batch is None:
            # The fit's own kernel, already compiled, is quicker than a new one for a few lanes.
            lanes = [
                analysis.lane._replace(starts=s, pinned=p)
                for s, p in zip(starts, pinned, strict=True)
            ]
            fits = jax.tree.map(
                lambda *a: np.stack(a), *(run_single(fit_one, job, one) for one in lanes)
            )
        else:

            def fetch(call: Call) -> Lane:
                theirs = analysis.fetch(call._replace(indices=sets[call.indices], wanted=0))
                return theirs._replace(starts=starts[call.indices], pinned=pinned[call.indices])

            fits = analysis.run_many(fit_one, len(sets), fetch, False)
        return np.where(fits.status[:, 0] < FIRST_FAILURE, fits.loglik, np.nan), fits.theta[:, 0]

    def ends(self, entries: np.ndarray, sides: list[int]) -> tuple[np.ndarray, list[End]]:
        """The data set and the entry of each end that exists."""
        space = self.analysis.job.problem.space
        logged, ranges = space.layout.mask("positive"), self.ranges()
        se = np.sqrt(self.cov.diagonal(axis1=1, axis2=2))
        guess = np.where(space.layout.mask("real"), 1.0, 0.1 * (abs(space.start - space.low)))
        scale = np.where(se > 0, se, np.where((guess > 0) & (guess < np.inf), guess, 0.1))
        wanted = self.usable[:, None] & (self.flags != Flag.ALIASED)
        places = [(d, j, s) for d in range(len(se)) for j in entries if wanted[d, j] for s in sides]
        ends = []
        for d, j, side in places:
            figures = self.theta[d, j], scale[d, j], ranges[side > 0][d, j], space.start[j]
            estimate, unit, edge, start = map(float, figures)
            ends.append(End(estimate, unit, side, edge, bool(logged[j]), start * bool(logged[j])))
        return np.array(places, int).reshape(-1, 3), ends

    def ranges(self) -> list[np.ndarray]:
        """Each entry's lowest and highest possible value, for each data set."""
        job, lane = self.analysis.job, self.analysis.lane
        ranges = job.problem.space.low, job.problem.space.high
        if job.problem.bounds is not None and self.analysis.batch is None:
            ranges = run_one(_range, job, lane)
        elif job.problem.bounds is not None:
            with Engine(len(self.theta), footprint(job, self.analysis.dtypes), False) as engine:
                every = np.arange(len(self.theta))
                ranges = engine.map(lambda c: c.run(_range, job, self.analysis.fetch(c)), every)
        return [np.broadcast_to(end, self.theta.shape) for end in ranges]

    def roots(self, places: np.ndarray) -> Roots:
        sets, entries, _ = places.T
        rows, theta = np.arange(len(sets)), self.theta[sets]
        # The others move with the pinned entry: as the covariance says, then as they last did.
        with np.errstate(all="ignore"):
            slopes = self.cov[sets, :, entries] / self.cov[sets, entries, entries][:, None]
        last, space = theta.copy(), self.analysis.job.problem.space

        @np.errstate(all="ignore")
        def roots(which: np.ndarray, values: np.ndarray) -> np.ndarray:
            own = rows[: len(which)], entries[which]
            pinned = np.full((len(which), theta.shape[1]), np.nan)
            pinned[own] = values
            starts = theta[which] + slopes[which] * (values - theta[which][own])[:, None]
            starts = np.where((starts > space.low) & (starts < space.high), starts, last[which])
            loglik, reached = self.refit(sets[which], pinned, starts)
            moved = (reached - theta[which]) / (values - theta[which][own])[:, None]
            slopes[which] = np.where(np.isfinite(moved), moved, slopes[which])
            last[which] = np.where(np.isfinite(reached), reached, last[which])
            return self.root_of(self.loglik[sets[which]] - loglik)

        return roots

    def root_of(self, fall: np.ndarray) -> np.ndarray:
        if self.analysis.batch is None and np.any(fall < -1e-4):
            raise FitError(
                "a refit found a higher likelihood, so the fit is only a local maximum. Fit again "
                "with starts=20."
            )
        return np.sqrt(2 * np.maximum(np.where(fall < -1e-4, np.nan, fall), 0.0))

    def cutoff(self, level: float, alternative: str) -> tuple[float, list[int]]:
        cut, sides = cutoff(level, alternative)
        problem = self.analysis.job.problem
        if problem.bounds is None:
            return cut, sides
        if not problem.traits.trusted:
            raise InputError(
                "the support moves with the parameters, so chi-square gives no interval. Pass "
                "calibration=jt.Bootstrap()."
            )
        return float(np.sqrt(chi2_critical(1 - level, 2))), sides


def _range(job: Job, lane: Lane) -> tuple[Array, Array]:
    return localised(job, lane).problem.space[1:3]


def entry_intervals(
    fit: "Fit",
    origin: Origin,
    entries: np.ndarray,
    level: float,
    alternative: str,
    bootstrap: Bootstrap | None = None,
    settings: Settings = None,
) -> np.ndarray:
    """The low and the high ends, each shaped like the estimates; NaN for other entries."""
    profiler = Profiler(fit, origin)
    cut, sides = (cutoff if bootstrap else profiler.cutoff)(level, alternative)
    places, ends = profiler.ends(entries, sides)
    if bootstrap is None:
        found = find_ends(ends, profiler.roots(places), cut)
    else:
        slots = [(s.name, at) for s in fit.subject.layout.slots for at in np.ndindex(s.shape)]

        def null(which: int, value: float) -> Any:
            name, at = slots[places[which, 1]]
            return {name: {at: value} if at else value}

        found = _inverted(origin, null, ends, level, alternative, bootstrap, settings)
    if not origin.batched:
        report([fit.names[j] for j in places[:, 1]], ends, found)
    limits = np.full((2, *profiler.theta.shape), np.nan)
    for side, edges in enumerate(profiler.ranges()):
        limits[side, places[:, 0], places[:, 1]] = edges[places[:, 0], places[:, 1]]
    limits[(places[:, 2] + 1) // 2, places[:, 0], places[:, 1]] = found
    return limits.reshape(2, *fit.theta.shape)


def entry_curve(fit: "Fit", origin: Origin, entry: int, given: Any, level: float) -> Profile:
    def interval(level: float) -> np.ndarray:
        return entry_intervals(fit, origin, np.array([entry]), level, "two-sided")[:, entry]

    profiler, (low, high) = Profiler(fit, origin), interval(level)
    estimate, se = float(fit.theta[entry]), float(np.sqrt(fit.cov[entry, entry]))
    with warnings.catch_warnings(action="ignore", category=JaxtestsWarning):
        values = curve_values(given, lambda: interval(1 - (1 - level) / 12), estimate, 1.0)
    least, most = (edge[0, entry] for edge in profiler.ranges())
    is_positive = fit.subject.layout.mask("positive")[entry]
    inside = np.flatnonzero((values > least if is_positive else values >= least) & (values <= most))
    statistic, places = np.full(len(values), np.nan), np.tile([0, entry, 0], (len(inside), 1))
    statistic[inside] = profiler.roots(places)(np.arange(len(inside)), values[inside]) ** 2
    cut = profiler.cutoff(level, "two-sided")[0] ** 2
    return Profile(fit.names[entry], values, statistic, estimate, se, level, cut, (low, high))


def _inverted(
    origin: Origin,
    null: Callable[[int, float], Any],
    ends: list[End],
    level: float,
    alternative: str,
    bootstrap: Bootstrap,
    settings: Settings,
) -> np.ndarray:
    """Every value is tested on the same random numbers, so the p-value falls almost smoothly."""
    from scipy import special

    if origin.batched:
        raise InputError("a bootstrap interval is for one data set; leave batched out.")
    if (bootstrap.reps + 1) * (1 - level) < 5 and not bootstrap.importance:
        raise InputError(f"a level of {level:g} needs reps of {5 / (1 - level):,.0f} or more.")
    cut, sides = cutoff(level, alternative)
    test = functools.partial(
        lr_test,
        origin.model,
        origin.y,
        origin.x,
        calibration=bootstrap,
        starts=origin.starts,
        settings=settings,
        throw=False,
    )

    def root(which: int, value: float) -> float:
        is_edge = value == ends[which].edge
        # On the edge itself only one direction is left, and the test takes it.
        side: Any = "two-sided" if is_edge else alternative
        return -special.ndtri(test(null=null(which, value), alternative=side).pvalue / len(sides))

    # A hundredth of the p-value's own Monte Carlo error is close enough.
    tolerance = 0.02 / np.sqrt(bootstrap.reps) / np.sqrt(1 - level)
    return find_ends(ends, np.vectorize(root, otypes=[float]), cut, tolerance)


def function_interval(
    fit: "Fit",
    origin: Origin | None,
    function: Callable[..., Any],
    restriction: Restriction,
    level: float,
    alternative: str,
    bootstrap: Bootstrap | None,
    settings: Settings,
) -> tuple[float, float, np.ndarray]:
    """The estimate, its standard error, and the ends: Wald's if there is no `origin`."""
    theta = np.where(fit.flags == Flag.ALIASED, 0.0, fit.theta)
    (value,), (slopes,) = map(np.asarray, run_one(with_jacobian, restriction, theta))
    used = slopes != 0
    if not np.isfinite(value) or np.any(used & (fit.flags == Flag.ALIASED)):
        raise FitError("the function has no finite estimate: it uses an infinite or aliased entry.")
    se = float(np.sqrt(slopes[used] @ fit.cov[np.ix_(used, used)] @ slopes[used]))
    cut, sides = cutoff(level, alternative, fit.df_resid or np.inf)
    scale = se if se > 0 else 0.1 * (abs(float(value)) or 1.0)
    ends = [End(float(value), scale, side, side * np.inf) for side in sides]
    limits = np.array([-np.inf, np.inf])
    if origin is None:
        found = value + cut * se * np.array(sides)
    elif bootstrap is not None:

        def null(_: int, target: float) -> Any:
            # An array, so that a new value compiles nothing.
            return lambda params: jnp.ravel(function(params)) - np.array([target])

        found = _inverted(origin, null, ends, level, alternative, bootstrap, settings)
    else:
        profiler = Profiler(fit, origin)
        analysis = origin.prepare(Question(("lr",), function))
        job = analysis.job

        def root(_: int, target: float) -> float:
            null = job.null._replace(restriction=restriction._replace(target=np.array([target])))
            outcome = run_single(run_tests, job._replace(null=null), analysis.lane)
            if outcome.status[0] == Status.SINGULAR_NULL:
                return np.inf
            return float(profiler.root_of(fit.loglik - outcome.loglik[:1])[0])

        cut = profiler.cutoff(level, alternative)[0]
        found = find_ends(ends, np.vectorize(root, otypes=[float]), cut, 1e-7)
    if origin is not None:
        report(["the function"] * len(ends), ends, found)
    limits[(np.array(sides) + 1) // 2] = found
    return float(value), se, limits

"""The marginal likelihood of any model and prior, and the Bayes factor of a null within it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from scipy.special import logsumexp

from jaxtests.base.engine import Engine, run_one, stream
from jaxtests.base.likelihood import likelihood_of
from jaxtests.base.model import Model
from jaxtests.base.parameters import real
from jaxtests.base.runtime import Array, is_tracing
from jaxtests.base.status import Status
from jaxtests.bayes.coordinates import Line
from jaxtests.bayes.factors import BayesFactor
from jaxtests.bayes.importance import FEWEST_EFFECTIVE, HEAVIEST_TAIL, Integrand, Peak, integrate
from jaxtests.inference.analysis import Analysis, prepare
from jaxtests.inference.estimation import Job, Lane, localised, rows_of
from jaxtests.inference.jobs import Question
from jaxtests.inference.modes import Mode, find_mode, penalty_of, with_penalty
from jaxtests.inference.null import Null, NullSpec, parse_null
from jaxtests.inference.penalised import refuse
from jaxtests.inference.penalties import Penalty, PriorSpec, Term, read_penalty
from jaxtests.support.errors import FitError, InputError, listing, whole_number
from jaxtests.support.tables import Table, Tabular

MOST_PARAMETERS = 200

_OTHER_STARTS = 16
# The share of the integral that may lie so near an edge that float64 barely tells them apart.
_MOST_AT_EDGE = 1e-3


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Marginal(Tabular):
    """The log of the data's probability, averaged over the prior."""

    log_marginal: float
    #: Its Monte Carlo standard error.
    se: float
    #: Laplace's approximation to it, before importance sampling.
    log_laplace: float
    effective_draws: float
    #: How many modes of the posterior were found.
    modes: int
    title: str

    def table(self) -> Table:
        names = "log_marginal", "se", "log_laplace", "effective_draws", "modes"
        return Table(self.title, {name: [getattr(self, name)] for name in names})


def marginal_likelihood(
    model: Model, y: Any, x: Any = None, *, prior: PriorSpec, draws: int = 20_000, seed: int = 0
) -> Marginal:
    """By Laplace's approximation, refined by importance sampling. Unreliable weights are refused.

    Args:
        prior: a proper prior for every parameter, as for `jt.fit`. One that reaches beyond a
            parameter's range is cut to it, and made to integrate to 1 there.
        draws: the error falls as the root of this.
    """
    analysis, penalty = _prepare(model, y, x, prior)
    nothing = analysis.job.null
    _require_proper(analysis, penalty, ~nothing.fixed)
    return _marginal(analysis, penalty, nothing, draws, seed)


def bayes_factor(
    model: Model,
    y: Any,
    x: Any = None,
    *,
    null: NullSpec,
    prior: PriorSpec,
    draws: int = 20_000,
    seed: int = 0,
) -> BayesFactor:
    """The model against the same with some parameters fixed by `null`, which may be on an edge.

    The others have the same `prior` on both sides, and theirs may be improper, such as `Flat()`.
    """
    analysis, penalty = _prepare(model, y, x, prior)
    point = _read_null(analysis, null)
    _require_proper(analysis, penalty, point.fixed)
    tested = [point.fixed[term.entries] for term in penalty.terms]
    for term, picks in zip(penalty.terms, tested, strict=True):
        if term.prior.is_joint and picks.any() and not picks.all():
            raise InputError(
                "null fixes only some of the entries that share a joint prior, which leaves the "
                "others' prior open. Give them separate priors, or write the null as a model of "
                "its own and subtract the two results of marginal_likelihood."
            )
    full = _marginal(analysis, penalty, analysis.job.null, draws, seed)
    reduced = _marginal(analysis, penalty, point, draws, seed)

    if full.log_marginal == reduced.log_marginal == -np.inf:
        raise InputError("the data are impossible under both the null and the prior.")

    def widened(factor: float) -> float:
        terms = tuple(
            _widened(term, point.fixed, factor) if picks.any() else term
            for term, picks in zip(penalty.terms, tested, strict=True)
        )
        try:
            wider = dataclasses.replace(penalty, terms=terms)
            other = _marginal(analysis, wider, analysis.job.null, draws, seed)
        except FitError:
            return np.nan
        return other.log_marginal - reduced.log_marginal

    names = listing(np.array(analysis.subject.entries)[point.fixed], 5)
    title = f"{model.name}: Bayes factor for {names}, n = {analysis.subject.nobs:,}"
    se = float(np.hypot(full.se, reduced.se))
    return BayesFactor(full.log_marginal - reduced.log_marginal, title, widened, se)


def _widened(term: Term, tested: np.ndarray, factor: float) -> Term:
    each = factor if term.prior.is_joint else np.where(tested[term.positions[0]], factor, 1.0)
    return term._replace(prior=term.prior.widened(each))


def _prepare(model: Model, y: Any, x: Any, prior: PriorSpec) -> tuple[Analysis, Penalty]:
    if is_tracing():
        raise InputError("marginal likelihoods cannot run inside jax.jit, vmap or grad.")
    if not isinstance(prior, Mapping):
        raise InputError(
            "prior must be a dict by parameter name, such as {'mean': jt.bayes.Normal(0, 1)}. "
            "Jeffreys' prior is improper in general, so it gives no marginal likelihood."
        )
    analysis = prepare(model, y, x, Question(), batched=False, throw=True)
    space = analysis.job.problem.space
    if space.layout.size > MOST_PARAMETERS:
        raise InputError(
            f"importance sampling serves up to {MOST_PARAMETERS} parameters; the model has "
            f"{space.layout.size:,}. Integrate some out by hand."
        )
    penalty = read_penalty(prior, analysis.parameters, space)
    named = np.concatenate([term.entries for term in penalty.terms])
    if missing := np.delete(analysis.subject.entries, named).tolist():
        raise InputError(
            f"every parameter needs a prior; there is none for {listing(missing)}. In bayes_factor "
            "an untested one may have jt.bayes.Flat(), or for a scale lambda sd: -jnp.log(sd)."
        )
    return analysis, dataclasses.replace(penalty, on_line=True)


def _read_null(analysis: Analysis, null: NullSpec) -> Null:
    """No reference distribution is needed, so any value of the range will do."""
    if not isinstance(null, Mapping):
        raise InputError("null must be a dict that fixes parameters, such as {'mean': 0.0}.")
    parameters, layout = analysis.parameters, analysis.subject.layout
    unbounded = {name: real(p.start, labels=p.labels) for name, p in parameters.items()}
    point = parse_null(null, unbounded, layout)
    values = layout.unflatten(np.where(point.fixed, point.values, analysis.job.problem.space.start))
    for name, parameter in parameters.items():
        if not np.all(parameter.contains(values[name])):
            raise InputError(f"null's {name} must be {parameter.requirement()}.")
    return point


def _log_masses(penalty: Penalty, term: Term) -> np.ndarray:
    """For each of a term's entries, its share of the log of the prior's integral."""
    at = term.positions[-1]
    masses = term.prior.log_mass(penalty.space.low[at], penalty.space.high[at])
    return np.ravel(
        np.broadcast_to(masses, term.entries.shape if term.prior.is_joint else at.shape)
    )


def _require_proper(analysis: Analysis, penalty: Penalty, tested: np.ndarray) -> None:
    for term in penalty.terms:
        at, masses = term.entries, _log_masses(penalty, term)
        names = np.array(analysis.subject.entries)[at]
        if (empty := masses == -np.inf).any():
            raise InputError(f"the prior for {listing(names[empty])} has no mass in its range.")
        if (improper := tested[at] & (masses == np.inf)).any():
            raise InputError(
                f"the prior for {listing(names[improper])} is improper, so the result would be "
                "arbitrary. Give a proper one, such as jt.bayes.Normal; a function of your own "
                "that integrates to 1 goes in jt.bayes.Density(function, normalised=True)."
            )


def _line_within_support(analysis: Analysis, null: Null) -> Line | None:
    """Where a support moves, the data narrow the ranges. None if that leaves nothing possible."""
    problem, rows = analysis.job.problem, rows_of(analysis.job, analysis.lane)
    space = jax.device_get(problem.allowed_by(rows).space)
    excluded = (null.values < space.low) & (space.low > problem.space.low)
    excluded |= (null.values > space.high) & (space.high < problem.space.high)
    if np.where(null.fixed, excluded, space.low >= space.high).any():
        return None
    return Line(space, null.fixed, null.values)


def _log_joint(shared: tuple[Job, Lane], theta: Array) -> Array:
    job, lane = localised(*shared), shared[1]
    loglik = likelihood_of(job.problem, rows_of(job, lane)).value(theta)
    return loglik + penalty_of(job).log_density(theta, job.null.fixed)


def _limit_at_edge(shared: tuple[Job, Lane], values: np.ndarray, inside: np.ndarray) -> float:
    """The log-likelihood as the null is neared from `inside`, where log 0 makes it NaN there."""
    far, near = (
        float(run_one(_log_joint, shared, values + share * (inside - values)))
        for share in (1e-12, 1e-14)
    )
    return near if abs(near - far) < 1e-4 else -np.inf if near < far - 1 else np.nan


def _marginal(analysis: Analysis, penalty: Penalty, null: Null, draws: int, seed: int) -> Marginal:
    draws = whole_number("draws", draws, 1000, 10**7)
    rng = np.random.default_rng(stream(seed, null.fixed))
    lane = analysis.lane._replace(pinned=np.where(null.fixed, null.values, np.nan))
    analysis = with_penalty(analysis._replace(lane=lane), penalty)
    title = f"{analysis.subject.model}: marginal likelihood, n = {analysis.subject.nobs:,}"
    if (line := _line_within_support(analysis, null)) is None:
        return Marginal(-np.inf, 0.0, -np.inf, np.inf, 0, title)
    job = analysis.job
    masses = np.concatenate(
        [_log_masses(penalty, t)[~null.fixed[t.entries]] for t in penalty.terms]
    )
    log_mass, shared = masses[np.isfinite(masses)].sum(), (job, lane)
    seen: list[tuple[float, float]] = []

    @np.errstate(all="ignore")
    def integrand(points: np.ndarray) -> np.ndarray:
        theta, stretch = line.back(points)
        with Engine(len(points), 4 * len(job.weights) + theta.shape[1], False) as engine:
            logs = engine.map(
                lambda call: call.run(_log_joint, shared, call.take(theta)), np.arange(len(points))
            )
        logs = np.where(logs + stretch < np.inf, logs + stretch - log_mass, -np.inf)
        blurred = ~(abs(line.of(theta) - points) < 1e-3).all(1)
        seen.append((logs.max(), logs[blurred].max(initial=-np.inf)))
        return logs

    if not line.size:
        exact = float(run_one(_log_joint, shared, null.values))
        if np.isnan(exact):
            exact = _limit_at_edge(shared, null.values, penalty.space.start)
        if not exact < np.inf:
            raise FitError(f"the log-likelihood at the null is {exact}; guard logpdf's log and /.")
        return Marginal(exact, 0.0, exact, np.inf, 1, title)

    peaks = _find_peaks(analysis, line, integrand, rng)
    with np.errstate(all="ignore"):
        found = integrate(integrand, peaks, draws, rng)
    highest, at_edge = np.max(seen, 0)
    faults = {
        f"only {found.effective_draws:.0f} of the {draws:,} draws count": (
            not found.effective_draws >= FEWEST_EFFECTIVE
        ),
        f"their tail index is {found.tail:.2f}": not found.tail <= HEAVIEST_TAIL,
        "the posterior reaches too near an edge": at_edge > highest + np.log(_MOST_AT_EDGE),
    }
    if any(faults.values()):
        raise FitError(
            f"the importance weights are unreliable: {listing(f for f in faults if faults[f])}. "
            "The posterior is far from normal, or improper. Give tighter priors, reparametrise, "
            "or raise draws."
        )
    laplace = float(logsumexp([peak.log_mass for peak in peaks]))
    return Marginal(found.log_value, found.se, laplace, found.effective_draws, len(peaks), title)


def _find_peaks(
    analysis: Analysis, line: Line, integrand: Integrand, rng: np.random.Generator
) -> list[Peak]:
    """Laplace's approximation at each mode that some start leads to."""
    job, lane = analysis.job, analysis.lane

    def peak_at(mode: Mode) -> Peak:
        centre, slopes = line.of(mode.theta[0]), line.slopes(mode.theta[0])
        return Peak.at(centre, slopes @ mode.cov @ slopes.T, integrand(centre[None])[0])

    if (mode := analysis.run(find_mode)).status[0] != Status.OK:
        refuse(analysis, mode)
    if np.isnan(mode.theta).any():
        raise FitError("the posterior is improper: aliased coefficients need a proper prior.")
    peaks = [peak_at(mode)]
    others = line.back(_other_starts(peaks[0], rng))[0]
    for start in [*_at_cauchy_centres(penalty_of(job), mode.theta[0], job.null.fixed), *others]:
        mode = jax.device_get(run_one(find_mode, job, lane._replace(starts=start[None])))
        centre = line.of(mode.theta)
        if mode.status[0] == Status.OK and min(peak.distance(centre)[0] for peak in peaks) > 0.01:
            peaks.append(peak_at(mode))
    return peaks


def _at_cauchy_centres(penalty: Penalty, theta: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """A Cauchy prior can have a mode of its own. Starts with each entry there, and with all."""
    if not penalty.cauchy:
        return np.empty((0, len(theta)))
    places, rates = jax.device_get(penalty.peaks(penalty.cauchy))
    movable = (rates > 0) & ~fixed & (places > penalty.space.low) & (places < penalty.space.high)
    return np.where(np.r_[np.diag(movable)[movable], [movable]], places, theta)


def _other_starts(peak: Peak, rng: np.random.Generator) -> np.ndarray:
    """Starts that may lead to other modes: mirror images, as of a swapped label, and far points."""
    shape = _OTHER_STARTS // 4, len(peak.centre)
    reach = np.maximum(abs(peak.centre), 5 * np.sqrt(np.square(peak.root).sum(1)))
    mirrored = peak.centre * np.r_[[-np.ones(shape[1])], rng.choice([-1, 1], shape)[1:]]
    swapped = rng.permuted(np.broadcast_to(peak.centre, shape), axis=1)
    far = reach * rng.standard_normal((2, *shape))
    return np.concatenate([mirrored, swapped, peak.centre + far[0], peak.centre - 2 * far[1]])

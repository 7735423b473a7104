"""Thresholds moved until the true error rates meet their targets."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxtests.base.model import Model
from jaxtests.base.rule import Rule
from jaxtests.inference.jobs import Settings
from jaxtests.sequential.characteristics import Characteristics
from jaxtests.sequential.evaluation import exact, last_step, simulate
from jaxtests.sequential.fixed import smallest_fixed_n
from jaxtests.sequential.ratios import Sprt
from jaxtests.sequential.recursion import NotExactError
from jaxtests.sequential.steppers import require_rule, revised
from jaxtests.support.errors import FitError, InputError, probability
from jaxtests.support.tables import Table, Tabular

_ROUNDS = 12
_FEWEST_ERRORS = 500
_FARTHEST = 64.0
# The share of the smaller error rate that may be left undecided without a max_n.
_UNDECIDED = 1e-4
_SHORT_ENOUGH = 10_000


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Tuning(Tabular):
    """The tuned `rule`, with its figures and the original's at `h0` and then `h1`."""

    rule: Rule
    tuned: Characteristics
    original: Characteristics
    alpha: float
    beta: float | None
    #: The smallest most powerful test of fixed size with these errors, without randomising.
    fixed_n: int | None

    @property
    def saved_against_original(self) -> np.ndarray:
        """The share of the mean sample size saved; for an SPRT, against Wald's bounds."""
        return np.asarray(1 - self.tuned.asn / self.original.asn)

    @property
    def saved_against_fixed(self) -> np.ndarray:
        """The share of `fixed_n` that the tuned rule saves on average."""
        return np.asarray(1 - self.tuned.asn / (self.fixed_n or np.nan))

    def table(self) -> Table:
        both = self.original, self.tuned
        columns: dict[str, Any] = {
            "bounds": ["original", "tuned"],
            "lower": [found.rule.lower for found in both],
            "upper": [found.rule.upper for found in both],
        }
        for i, (error, at) in enumerate([("alpha", "h0"), ("beta", "h1")][: len(self.tuned.asn)]):
            columns[error] = [abs(i - found.reject_rate[i]) for found in both]
            if self.tuned.reps:
                columns[f"{error}_se"] = [found.reject_se[i] for found in both]
            columns[f"asn_{at}"] = [found.asn[i] for found in both]

        def shares(saved: np.ndarray) -> str:
            return " and ".join(f"{s:.1%} under h{i}" for i, s in enumerate(saved))

        notes = [f"Saved against the original bounds: {shares(self.saved_against_original)}."]
        if self.fixed_n:
            against = f"the smallest fixed test, n = {self.fixed_n:,}"
            notes.append(f"Saved against {against}: {shares(self.saved_against_fixed)}.")
        if self.tuned.reps:
            notes.append(f"Figures are from {self.tuned.reps:,} paths that the tuning did not use.")
        targets = f"alpha {self.alpha:g}" + (f" and beta {self.beta:g}" if self.beta else "")
        return Table(f"{self.rule.title}, tuned to {targets}", columns, notes)


def tune_thresholds(
    rule: Rule,
    model: Model | None = None,
    *,
    h0: Mapping[str, Any] | None = None,
    h1: Mapping[str, Any] | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    max_n: int | None = None,
    reps: int = 200_000,
    seed: int = 0,
    x: Any = None,
    settings: Settings = None,
) -> Tuning:
    """Move a rule's bounds as far in as the true error rates allow.

    The upper bound sets the rejection rate at `h0`, which is at most `alpha`. With `beta`, the
    lower bound sets the rate of not rejecting at `h1`. What the rule already knows may be left out.
    Rates are exact where `exact` applies, and otherwise from `reps` paths.
    """
    require_rule(rule, "tune_thresholds")
    given = {"model": model, "h0": h0, "alpha": alpha, "h1": h1, "beta": beta}
    known: dict[str, Any] = {
        k: getattr(rule, k, None) if v is None else v for k, v in given.items()
    }
    if h1 is None and rule.is_evidence:
        known["h1"] = None
    for name in ["model", "h0", "alpha"] + ["h1"] * (known["beta"] is not None):
        if known[name] is None:
            raise InputError(f"tune_thresholds needs {name} for this rule.")
    model, last = known["model"], last_step(rule, max_n)
    targets = [probability(k, known[k], 0.05) for k in ("alpha", "beta") if known[k] is not None]
    points = [known[k] for k in ("h0", "h1") if known[k] is not None]
    assert model is not None
    weighted = isinstance(rule, Sprt) and min(targets) * reps < 10 * _FEWEST_ERRORS
    options = {"reps": reps, "x": x, "settings": settings, "importance": weighted}

    def by_recursion(rule: Rule, truth: Any, seed: int, last: int = last) -> Characteristics:
        if x is not None or settings is not None:
            raise NotExactError
        return exact(rule, model, truth=truth, max_n=last)

    def by_paths(rule: Rule, truth: Any, seed: int, last: int = last) -> Characteristics:
        return simulate(rule, model, truth=truth, max_n=last, seed=seed, progress=False, **options)

    try:
        evaluate, original = by_recursion, by_recursion(rule, points, seed)
    except NotExactError:
        if min(targets) * reps < _FEWEST_ERRORS and not weighted:
            needed = math.ceil(_FEWEST_ERRORS / min(targets))
            raise InputError(f"so small an error rate needs reps of {needed:,} or more.") from None
        evaluate, original = by_paths, by_paths(rule, points, seed + 1)

    # Run live, such a rule goes on until it decides, so a path that is cut short could still err.
    goes_on = len(targets) == 2 and max_n is None and np.isinf(rule.horizon)
    searched, spare = last, _UNDECIDED * min(targets)
    if goes_on and not original.reps:
        searched = min(max(int(original.quantile(1 - spare).max()), _SHORT_ENOUGH), last)
    if goes_on and original.undecided_rate.max() > spare:
        raise InputError(
            f"the rule can still be undecided after {last:,} observations. Give a max_n that it "
            "hardly ever reaches, or the one at which you will stop."
        )

    def excess(which: int, shift: list[float]) -> float:
        found = evaluate(revised(rule, shift=tuple(shift)), points[which], seed, searched)
        missed = found.accept_rate + found.undecided_rate + found.failed_rate
        false = found.reject_rate + found.undecided_rate * goes_on
        return math.log(max(missed if which else false, 1e-300) / targets[which])

    scale = max(abs(bound) for bound in (rule.lower, rule.upper, 1e-300) if np.isfinite(bound))
    precision = 1e-3 if original.reps else 1e-6
    shift = _search(excess, rule, len(targets), scale, precision)
    tuned = revised(rule, shift=tuple(shift))
    fixed = None
    if len(targets) == 2:
        fixed = smallest_fixed_n(model, points, targets, original.asn.max(), seed, options)
    beta = targets[1] if len(targets) == 2 else None
    return Tuning(tuned, evaluate(tuned, points, seed + 1), original, targets[0], beta, fixed)


def _search(
    excess: Callable[[int, list[float]], float],
    rule: Rule,
    count: int,
    scale: float,
    precision: float,
) -> list[float]:
    """Set each bound in turn. Moving one in only lowers the other's error, so this settles."""
    reach, shift = [scale / 8] * 2, [*map(float, rule.shift)]
    for _ in range(_ROUNDS):
        before = list(shift)
        for which in range(count):
            side, outward = (0, -1) if which else (1, 1)

            def moved(distance: float, which: int = which, side: int = side) -> float:
                trial = list(shift)
                trial[side] += distance * (2 * side - 1)
                return excess(which, trial)

            distance = _least_feasible(moved, reach[which], scale, precision * scale)
            if distance == -np.inf:
                # The first look alone meets this target, so the bound goes in to the other.
                now = revised(rule, shift=tuple(shift))
                distance = min(now.lower - now.upper, 0.0)
            if np.isinf(distance):
                raise FitError(_UNREACHABLE)
            shift[side] += outward * distance
            reach[which] = max(abs(distance) / 4, 2 * precision * scale)
        is_settled = np.allclose(shift, before, rtol=0, atol=2 * precision * scale)
        if count == 1 or (is_settled and excess(0, shift) <= 0):
            return shift
    if excess(0, shift) > 0:
        raise FitError(_UNREACHABLE)
    return shift


_UNREACHABLE = (
    "no thresholds meet these error rates within max_n observations. Raise max_n or the targets; "
    "for a rule that never accepts, leave beta out."
)


def _least_feasible(
    excess: Callable[[float], float], reach: float, scale: float, precision: float
) -> float:
    """The least distance at which a falling, perhaps stepped, function is 0 or below."""
    from scipy import optimize

    tried: dict[float, float] = {}

    def recorded(distance: float) -> float:
        if distance not in tried:
            # An exact 0 would end the search before the far end of a flat step.
            tried[distance] = excess(distance) or -1e-300
        return tried[distance]

    sign, near = np.sign(recorded(0.0)), 0.0
    while np.sign(recorded(far := near + sign * reach)) == sign:
        near, reach = far, 3 * reach
        if abs(near) > _FARTHEST * scale:
            return float(sign * np.inf)
    optimize.brentq(recorded, near, far, xtol=precision)
    return float(min(distance for distance, value in tried.items() if value < 0))

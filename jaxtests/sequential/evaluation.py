"""A rule's error rates and sample sizes, by simulation or exactly."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from jaxtests.base.engine import MOST_REPLICATES
from jaxtests.base.model import Model
from jaxtests.base.rule import Rule
from jaxtests.inference.jobs import Settings
from jaxtests.sequential.characteristics import Characteristics, Comparison
from jaxtests.sequential.identities import check_identity, identity_summand, identity_sums
from jaxtests.sequential.ratios import Cusum, Sprt
from jaxtests.sequential.recipes import size
from jaxtests.sequential.recursion import exact_stops
from jaxtests.sequential.replays import KeptPaths
from jaxtests.sequential.sources import Truth, World
from jaxtests.sequential.steppers import MOST_OBSERVATIONS, bind_rule, require_rule, revised
from jaxtests.sequential.surveillance import MaxSprt
from jaxtests.sequential.walking import Walk, run_paths
from jaxtests.sequential.weighting import Importance, weighted_rate
from jaxtests.sequential.ztests import PlannedLooks
from jaxtests.support.errors import InputError, whole_number

Rules = Sequence[Rule] | Mapping[Any, Rule]

MOST_KEPT = 10**7
_DEFAULT_MAX_N = 10_000
# These always stop, so cutting their paths short would only bias the figures.
_SURE_TO_STOP, _FAR_MAX_N = (Sprt, Cusum, MaxSprt), 10**6


@overload
def simulate(rule: Rule, model: Model, **options: Any) -> Characteristics: ...
@overload
def simulate(rule: Rules, model: Model, **options: Any) -> Comparison: ...
def simulate(  # type: ignore[misc]
    rule: Rule | Rules,
    model: Model,
    *,
    truth: Truth,
    reps: int = 10_000,
    max_n: int | None = None,
    seed: int = 0,
    every: int | None = None,
    x: Any = None,
    settings: Settings = None,
    shares: Any = None,
    keep: int = 0,
    identity: bool = False,
    importance: Importance = False,
    progress: bool | None = None,
) -> Characteristics | Comparison:
    """Run a rule on paths drawn from `model` until each stops.

    Args:
        rule: a stopping rule, or a list or dict of them, which then share their paths.
        model: a `Model` with a sampler.
        truth: every parameter's value. A list of values, or of such dicts, is a grid. For an A/B
            test, a parameter has one value or one for each arm.
        reps: the number of paths. Memory does not grow with it.
        max_n: where a path is left undecided; by default the rule's own end, or else 10,000;
            a million for an SPRT, a CUSUM and a MaxSPRT, which always stop.
        seed: with `truth` and `settings`, it determines every path.
        every: look only at multiples of this, whatever the rule says.
        x: a function from a key to one row of covariates.
        settings: what only the model's `sample` needs.
        shares: for an A/B test, the arms' real shares of the units, if not as planned.
        keep: the number of paths whose ends to keep in `paths`, for plots and replays.
        identity: check Wald's identity, in `identity`.
        importance: estimate the rarer decision's rate from as many paths again, drawn at this point
            and weighted back. For an SPRT, True takes the hypothesis that the decision favours.
        progress: show a bar on long work; by default, in a terminal or a notebook.

    >>> import jaxtests as jt
    >>> coin = jt.models.bernoulli()
    >>> rule = jt.sequential.sprt(coin, h0={"p": 0.05}, h1={"p": 0.15})
    >>> round(simulate(rule, coin, truth={"p": 0.05}, reps=100_000).asn)
    42
    """
    count = whole_number("reps", reps, 1, MOST_REPLICATES)
    kept = min(count if keep is True else whole_number("keep", keep or 0, 0, MOST_KEPT), count)

    def one(rule: Rule, last: int) -> Characteristics:
        world = World.of(rule, model, truth, x, settings, shares)
        stepper = bind_rule(rule, world.row())
        summand = identity_summand(stepper) if identity else None
        stops, paths, checks, weighted = [], [], [], []
        for source in world.sources(seed):
            walk = Walk.of(rule, stepper, source, last, summand, detailed=kept > 0)
            summarise = identity_sums if identity else None
            found = run_paths(walk, count, progress, keep=kept, summarise=summarise)
            stops.append(found.stops)
            paths += [KeptPaths(rule, walk, found.endings())] if kept else []
            checks += [check_identity(walk, found.figures, count)] if identity else []
            if importance is not False:
                weighted.append(
                    weighted_rate(rule, world, walk, found.stops, importance, count, seed, progress)
                )
        rare = " and ".join(sorted({f"{found.decision}_rate" for found in weighted}))
        return Characteristics.of(
            stops,
            [*weighted],
            **_about(rule, world, last),
            reps=count,
            notes=(f"By importance sampling: {rare}, where it is the rarer.",) * bool(weighted),
            paths=(paths if world.is_grid else paths[0]) if paths else None,
            identity=(checks if world.is_grid else checks[0]) if checks else None,
        )

    return _for_each(rule, one, max_n, every, "simulate")


@overload
def exact(rule: Rule, model: Model, **options: Any) -> Characteristics: ...
@overload
def exact(rule: Rules, model: Model, **options: Any) -> Comparison: ...
def exact(  # type: ignore[misc]
    rule: Rule | Rules,
    model: Model,
    *,
    truth: Truth,
    max_n: int | None = None,
    every: int | None = None,
) -> Characteristics | Comparison:
    """The figures of `simulate` without Monte Carlo error, for whole-number or normal data.

    >>> import jaxtests as jt
    >>> coin = jt.models.bernoulli()
    >>> rule = jt.sequential.sprt(coin, h0={"p": 0.05}, h1={"p": 0.15})
    >>> round(exact(rule, coin, truth={"p": 0.05}).reject_rate, 8)
    0.03461111
    """

    def one(rule: Rule, last: int) -> Characteristics:
        world = World.of(rule, model, truth)
        stops = exact_stops(rule, world, last)
        return Characteristics.of(stops, **_about(rule, world, last), reps=None)

    return _for_each(rule, one, max_n, every, "exact")


def _about(rule: Rule, world: World, max_n: int) -> dict[str, Any]:
    return {"rule": rule, "truths": world.points, "is_grid": world.is_grid, "max_n": max_n}


def _for_each(
    rules: Any, evaluate: Callable[[Rule, int], Characteristics], max_n: Any, every: Any, name: str
) -> Characteristics | Comparison:
    def one(rule: Any) -> Characteristics:
        require_rule(rule, name)
        if every is not None:
            if isinstance(rule, PlannedLooks):
                raise InputError("a group-sequential rule has its own looks; leave every out.")
            rule = revised(rule, every=size("every", every))
        return evaluate(rule, last_step(rule, max_n))

    if not isinstance(rules, list | tuple | Mapping) or not rules:
        return one(rules)
    keyed = rules.items() if isinstance(rules, Mapping) else enumerate(rules)
    return Comparison({key: one(rule) for key, rule in keyed})


def last_step(rule: Rule, max_n: Any) -> int:
    if max_n is not None:
        return whole_number("max_n", max_n, 1, MOST_OBSERVATIONS)
    if np.isfinite(rule.horizon):
        return int(rule.horizon)
    return _FAR_MAX_N if isinstance(rule, _SURE_TO_STOP) else _DEFAULT_MAX_N

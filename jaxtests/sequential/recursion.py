"""The exact law of a rule's stop: which recursion applies, and the two for special rules."""

from collections.abc import Iterator

import jax
import numpy as np
from jax.tree_util import Partial

from jaxtests.base.engine import on_each
from jaxtests.base.rule import Decision, Rule, decide, overshoot
from jaxtests.base.runtime import Array, Tree
from jaxtests.sequential.grids import line_of
from jaxtests.sequential.laws import NEGLIGIBLE, Lattice, Normal, law_of, quadrature
from jaxtests.sequential.ratios import Cusum
from jaxtests.sequential.sources import World
from jaxtests.sequential.steppers import NUMBER, Stepper, bind_rule
from jaxtests.sequential.stops import Stops
from jaxtests.sequential.sums import Stretch, through_sums
from jaxtests.sequential.surveillance import MaxSprt
from jaxtests.support.errors import InputError

_MOST_STATES = 2 * 10**5
_RENEWED_AT_ONCE = 2**14


class NotExactError(InputError):
    """No recursion applies to this rule and model."""


def exact_stops(rule: Rule, world: World, max_n: int) -> list[Stops]:
    if isinstance(rule, MaxSprt) and rule.per_period is None:
        if world.model.name != "exponential" or rule.every != 1:
            raise NotExactError(
                "the exact MaxSPRT looks at every event of jt.models.exponential(), whose rate is "
                "the relative risk. For counts by period, give the rule per_period."
            )
        return [rule.stops(float(point["rate"]), max_n)[0] for point in world.points]
    laws = [law_of(world, point) for point in world.points]
    if any(law is None for law in laws):
        raise NotExactError(
            "exact needs one stream of whole numbers or of normal values, without covariates. For "
            "other data use simulate. A model of your own for counts should declare "
            "support=jt.Support(0, integer=True)."
        )
    restarts = isinstance(rule, Cusum) and rule.every == rule.start == 1
    rule = rule.cycle() if restarts else rule  # type: ignore[attr-defined]
    stepper, found = bind_rule(rule, (NUMBER, None)), []
    for law in filter(None, laws):
        stretches = _until_spent(_stretches(rule, stepper, law, max_n))
        found.append(stops := Stops())
        for n, mass, overshoots, _ in _renewed(stretches, max_n) if restarts else stretches:
            stops.add(n, mass)
            stops.overshoots[:, 0] += overshoots.sum(0)
    return found


def _stretches(
    rule: Rule, stepper: Stepper, law: Lattice | Normal, max_n: int
) -> Iterator[Stretch]:
    if (line := line_of(stepper, law)) is not None:
        return through_sums(rule, line, law, max_n)
    if isinstance(law, Lattice):
        return _through_states(stepper, law, max_n)
    raise NotExactError(
        f"on normal data, exact needs a rule that depends only on their sum, and {rule.title} "
        "does not. Use simulate."
    )


def _until_spent(stretches: Iterator[Stretch]) -> Iterator[Stretch]:
    """Stop once what is left could not change even the rarer decision's rate."""
    decided = np.zeros(2)
    for stretch in stretches:
        yield stretch
        decided += stretch.mass[:, [Decision.REJECT, Decision.ACCEPT]].sum(0)
        if stretch.left <= max(1e-16 * decided.min(), NEGLIGIBLE):
            return


def _next_state(stepper: Stepper, state: Tree, y: Array, n: Array) -> tuple:
    state = stepper.step(state, (y, None))
    statistic, (is_look, lower, upper) = stepper.statistic(state, n), stepper.limits(n)
    decision = decide(statistic, lower, upper) * is_look
    return state, decision, overshoot(statistic, lower, upper, decision)


def _through_states(stepper: Stepper, law: Lattice, max_n: int) -> Iterator[Stretch]:
    """For any rule on whole numbers: follow every state that it can reach, merging equal ones."""
    values, chances = quadrature(law)
    states = jax.tree.map(lambda a: a[None], stepper.start)
    mass: Array = np.ones(1)
    for n in range(1, max_n + 1):
        if len(mass) * len(values) > _MOST_STATES:
            raise NotExactError(
                f"after {n:,} observations the rule can be in over {_MOST_STATES:,} states, too "
                "many to follow. Use simulate, or lower max_n."
            )
        pairs = jax.tree.map(lambda a: a.repeat(len(values), 0), states), np.tile(values, len(mass))
        mass = np.outer(mass, chances).ravel()
        states, decision, excess = on_each(
            Partial(_next_state, stepper), *pairs, np.full(len(mass), float(n))
        )
        ended = np.bincount(decision, mass, len(Decision))
        left, ended[Decision.CONTINUE] = ended[Decision.CONTINUE], ended[0] * (n == max_n)
        overshoots = np.bincount(decision, mass * excess, len(Decision))[1:3]
        yield Stretch(np.array([n]), ended[None], overshoots[None], left)
        going = np.flatnonzero((decision == Decision.CONTINUE) & (mass > NEGLIGIBLE * left))
        flat = np.column_stack([a[going].reshape(len(going), -1) for a in jax.tree.leaves(states)])
        # States that differ only by rounding are one.
        scale = np.nan_to_num(abs(flat), posinf=0.0).max(0) + 1e-300
        _, first, group = np.unique((flat / scale).round(11) + 0.0, True, True, axis=0)
        states = jax.tree.map(lambda a, kept=going[first]: a[kept], states)
        mass = np.bincount(group, mass[going])


def _renewed(cycle: Iterator[Stretch], max_n: int) -> Iterator[Stretch]:
    """A CUSUM repeats one test until it rejects (Page, 1954), so a renewal equation gives it."""
    from scipy import signal

    _, masses, overshoots, _ = zip(*cycle, strict=True)
    mass = np.concatenate(masses)
    # A cycle that ends with an acceptance starts the next.
    feedback = np.append(1.0, -mass[:, Decision.ACCEPT])
    ends = np.column_stack(
        [mass[:, [Decision.REJECT, Decision.FAILED]], np.concatenate(overshoots)[:, 0]]
    )
    size = max(_RENEWED_AT_ONCE, len(mass))
    given, memory, left = np.zeros((size, 3)), np.zeros((len(mass), 3)), 1.0
    given[: len(mass)] = ends
    for first in range(0, max_n, size):
        found, memory = signal.lfilter([1.0], feedback, given[: max_n - first], 0, memory)
        given[:], left = 0.0, left - found[:, :2].sum()
        is_spent = left < 1e-12
        table = np.zeros((len(found), len(Decision)))
        table[:, [Decision.REJECT, Decision.FAILED]] = found[:, :2]
        table[-1, Decision.CONTINUE] = left * (first + size >= max_n and not is_spent)
        yield Stretch(first + 1 + np.arange(len(found)), table, found[:, 2:] * [1, 0], left)
        if is_spent:
            return

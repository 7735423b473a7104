"""A rule traced for one kind of observation, so that compiled code is keyed on what it computes."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxtests.base.model import Builtin, Model
from jaxtests.base.problem import covariates
from jaxtests.base.rule import Rule
from jaxtests.base.runtime import Array, Tree, is_tracing, require_float64
from jaxtests.base.tracing import Traced, spec, trace
from jaxtests.support.errors import InputError, ModelError, whole_number

#: Counts of observations are floats, which are whole numbers far beyond this.
MOST_OBSERVATIONS = 10**12

#: `(y, x)`, where `x` is None without covariates.
Observation = tuple[Tree, Tree]

NUMBER = jax.ShapeDtypeStruct((), np.float64)
#: What an A/B test observes; `arm` counts from 0.
ARM_AND_VALUE = {"arm": NUMBER, "value": NUMBER}

R = TypeVar("R", bound=Rule)

_BUILT_IN: dict[tuple, "Stepper"] = {}
_MOST_KEPT = 256


class Stepper(NamedTuple):
    """A rule's functions as pytrees."""

    numbers: list[Array]
    start: Tree
    stepping: Traced
    measuring: Traced
    limiting: Traced

    def step(self, state: Tree, observation: Observation) -> Tree:
        return self.stepping(self.numbers, state, observation)

    def statistics(self, state: Tree, n: Array) -> Array:
        """One for each of the rule's comparisons."""
        return jnp.atleast_1d(self.measuring(self.numbers, state, n))

    def statistic(self, state: Tree, n: Array) -> Array:
        """The largest: a rule with several comparisons stops when any of them does."""
        value = self.measuring(self.numbers, state, n)
        return value.max() if value.size > 1 else value.reshape(())

    def limits(self, n: Array) -> tuple[Array, Array, Array]:
        """Whether `n` is a look, and the lower and upper bound there."""
        return self.limiting(self.numbers, n)

    def increment(self, observation: Observation) -> Tree:
        """What an observation adds to the state of an additive rule."""
        return self.step(jax.tree.map(jnp.zeros_like, self.start), observation)

    @property
    def comparisons(self) -> int:
        return int(self.measuring.program.result.size)

    @property
    def is_additive(self) -> bool:
        """Whether the step only adds something that does not depend on the state."""
        program, count = self.stepping.program, len(jax.tree.leaves(self.start))
        first = len(self.stepping.constants) + len(self.numbers)
        carried = dict(zip(program.inputs[first:], range(count), strict=False))
        for equation in program.equations:
            sources = [
                None if isinstance(atom, core.Literal) else carried.get(atom)
                for atom in equation.invars
            ]
            if all(source is None for source in sources):
                continue
            name = equation.primitive.name
            sources = sorted(sources, key=lambda s: s is None) if name == "add" else sources
            is_float = getattr(equation.outvars[0].aval, "dtype", None) == np.float64
            if not (name in ("add", "sub", "convert_element_type") and is_float):
                return False
            if sources[0] is None or any(source is not None for source in sources[1:]):
                return False
            carried[equation.outvars[0]] = sources[0]
        outputs = [None if isinstance(a, core.Literal) else carried.get(a) for a in program.outputs]
        return outputs == list(range(count))


def require_rule(rule: Any, caller: str) -> Rule:
    require_float64()
    if is_tracing():
        raise InputError(f"{caller} cannot run inside jax.jit, vmap or grad; call it outside them.")
    if not isinstance(rule, Rule):
        hint = (
            "A group-sequential design becomes one with design.rule(n=...)."
            if hasattr(rule, "inflation")
            else "Make one with a call such as seq.sprt(...), or subclass seq.Rule."
        )
        raise InputError(f"{caller} needs a stopping rule; got {type(rule).__name__}. {hint}")
    for name in ("every", "start"):
        whole_number(name, getattr(rule, name), 1, MOST_OBSERVATIONS)
    return rule


def first_state(rule: Rule) -> Tree:
    try:
        return jax.tree.map(lambda leaf: np.array(leaf, np.float64), rule.init())
    except (TypeError, ValueError) as error:
        raise ModelError(f"the rule's init must return numbers: {error}") from error


def revised(rule: R, **changes: Any) -> R:
    """A copy with other values in some fields, whatever the class's own constructor takes."""
    copy = object.__new__(type(rule))
    vars(copy).update(vars(rule), **changes)
    return copy


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, float | np.ndarray | np.generic | jax.Array)


def rule_numbers(rule: Rule) -> tuple[list[Array], Callable[[list[Array]], Rule]]:
    """A rule's floats and arrays, and a function that puts others in their place."""
    numbers, rest = eqx.partition(rule, _is_number)
    leaves, structure = jax.tree.flatten(numbers)
    return (
        [np.asarray(leaf) for leaf in leaves],
        lambda values: eqx.combine(jax.tree.unflatten(structure, values), rest),
    )


def bind_rule(rule: Rule, row: Observation) -> Stepper:
    """Trace `rule` for observations shaped like `row`. A built-in rule's trace is kept."""
    model = getattr(rule, "model", None)
    is_own = isinstance(model, Model) and not isinstance(model, Builtin)
    if is_own or not type(rule).__module__.startswith("jaxtests."):
        return _traced(rule, row)
    leaves, structure = jax.tree.flatten((revised(rule, recipe=None), row))
    key = structure, *(np.shape(leaf) if _is_number(leaf) else leaf for leaf in leaves)
    if key not in _BUILT_IN:
        if len(_BUILT_IN) == _MOST_KEPT:
            _BUILT_IN.clear()
        _BUILT_IN[key] = _traced(rule, row)
    return _BUILT_IN[key]._replace(numbers=rule_numbers(rule)[0])


def _traced(rule: Rule, row: Observation) -> Stepper:
    """On floats, unless the rule needs integers."""
    (numbers, rebuilt), start = rule_numbers(rule), first_state(rule)

    def floats(tree: Tree) -> Tree:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, np.float64), tree)

    def step(numbers: list[Array], state: Tree, observation: Observation) -> Tree:
        return floats(rebuilt(numbers).step(state, observation[0], *covariates(observation[1])))

    def statistic(numbers: list[Array], state: Tree, n: Array) -> Array:
        return floats(rebuilt(numbers).statistic(state, n))

    def limits(numbers: list[Array], n: Array) -> tuple[Array, ...]:
        same = rebuilt(numbers)
        return jnp.asarray(same.is_look(n)), *floats(same.limits(n))

    as_floats = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, np.float64), row)
    try:
        stepping = trace(step, numbers, start, as_floats, role="the rule's step")
    except ModelError:
        stepping = trace(step, numbers, start, row, role="the rule's step")
    if jax.tree.map(np.shape, stepping.program.result) != jax.tree.map(np.shape, spec(start)):
        raise ModelError(
            f"the rule's step must return a state like init's, {jax.tree.map(np.shape, start)}; "
            f"for ONE observation of shape {jax.tree.map(np.shape, row[0])} it returned "
            f"{jax.tree.map(np.shape, stepping.program.result)}."
        )
    measuring = trace(statistic, numbers, start, NUMBER, role="the rule's statistic")
    shape = getattr(measuring.program.result, "shape", None)
    if shape is None or (shape and type(rule).statistic is Rule.statistic):
        raise ModelError("the state is not one number, so the rule needs statistic(state, n).")
    limiting = trace(limits, numbers, NUMBER, role="the rule's bounds")
    if any(bound.shape for bound in limiting.program.result):
        raise ModelError("the rule's bounds must return two numbers: the lower and the upper.")
    return Stepper(numbers, start, stepping, measuring, limiting)

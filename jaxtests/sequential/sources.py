"""Where simulated observations come from: a model at a true point, or at a grid of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxtests import samplers
from jaxtests.base import streams
from jaxtests.base.engine import stream
from jaxtests.base.model import Function, Model
from jaxtests.base.parameters import Parameter
from jaxtests.base.problem import at_random, bind, bind_sampler, covariates
from jaxtests.base.rule import Rule
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Params, Space
from jaxtests.base.streams import Shape, Streams
from jaxtests.inference.null import parse_point
from jaxtests.inference.replicates import bind_covariates
from jaxtests.sequential.experiments import AbTest, as_shares
from jaxtests.sequential.steppers import ARM_AND_VALUE, Observation
from jaxtests.support.errors import InputError

Truth = Mapping[str, Any] | Sequence[Mapping[str, Any]]

MOST_TRUTHS = 10_000


class Source(NamedTuple):
    """Everything that determines the paths at one true point."""

    root: Array
    #: With `shares`, each has a leading axis of arms.
    params: Params
    sample: Function
    sample_x: Function | None
    shares: Array | None

    def draw(self, key: Streams, shape: Shape) -> Observation:
        x = None
        if (sample_x := self.sample_x) is not None:
            key, for_x = streams.split(key)
            x = at_random(lambda key, _: sample_x(key), for_x, shape)
        if self.shares is None:
            return self.sample(key, self.params, shape, *covariates(x)), x
        for_arm, key = streams.split(key)
        arm = sum(samplers.uniform(for_arm, shape) > edge for edge in self.shares.cumsum()[:-1])
        value: Array = 0.0
        for index in range(len(self.shares)):
            own = {name: values[index] for name, values in self.params.items()}
            value = jnp.where(arm == index, self.sample(key, own, shape, *covariates(x)), value)
        return {"arm": jnp.asarray(arm, float), "value": value}, None


class World(NamedTuple):
    """A model bound to its covariates, with the true points that a call asks about."""

    model: Model
    parameters: dict[str, Parameter]
    space: Space
    points: list[Params]
    is_grid: bool
    x_row: Tree
    sample_x: Function | None
    settings: Tree
    shares: Array | None

    @staticmethod
    def of(
        rule: Rule,
        model: Model,
        truth: Truth,
        x: Any = None,
        settings: Tree = None,
        shares: Any = None,
    ) -> "World":
        world = World.without_truth(rule, model, x, settings, shares)
        given, is_grid = expand_truth(truth, world.parameters, "truth")
        points = [world.point(values, "truth") for values in given]
        return world._replace(points=points, is_grid=is_grid)

    @staticmethod
    def without_truth(
        rule: Rule, model: Model, x: Any = None, settings: Tree = None, shares: Any = None
    ) -> "World":
        if x is not None and not callable(x):
            raise InputError("x must be a function from a key to one row: paths have no length.")
        _, sample_x, x_row, (parameters, space, _), _ = bind_covariates(model, 1, x)
        _require_compatible(rule, model)
        if isinstance(rule, AbTest):
            shares = rule.shares if shares is None else as_shares(shares, rule.arms)
            parameters = {name: _for_each_arm(p, len(shares)) for name, p in parameters.items()}
        elif shares is not None:
            raise InputError("shares is for A/B tests; this rule has one stream of observations.")
        return World(model, parameters, space, [], False, x_row, sample_x, settings, shares)

    def point(self, values: Mapping[str, Any], role: str) -> Params:
        layout = Space.of(self.parameters).layout
        return layout.unflatten(parse_point(values, self.parameters, layout, role))

    def sources(self, seed: int, points: list[Params] | None = None) -> list[Source]:
        sample, _ = self._sampler()
        return [
            Source(stream(seed, point, self.settings), point, sample, self.sample_x, self.shares)
            for point in points or self.points
        ]

    def row(self) -> Observation:
        """The shape of one observation."""
        y = self._sampler()[1]
        if self.shares is None:
            return y, self.x_row
        if np.shape(y) != () or isinstance(y, dict):
            raise InputError("an A/B test takes one number from each unit; this model gives more.")
        return ARM_AND_VALUE, None

    def logpdf(self, row: Observation) -> Function:
        return bind(self.model, self.space, row, 1)[0].logpdf

    def _sampler(self) -> tuple[Function, Tree]:
        return bind_sampler(self.model, self.space, self.x_row, self.settings)


def _for_each_arm(parameter: Parameter, arms: int) -> Parameter:
    return jax.tree.map(lambda a: np.broadcast_to(a, (arms, *a.shape)), parameter)


def _require_compatible(rule: Rule, model: Model) -> None:
    wanted, given = rule.support, model.support
    if wanted is None or given is None:
        return
    if given.low < wanted.low or given.high > wanted.high or wanted.integer > given.integer:
        raise InputError(
            f"{rule.title} takes {wanted}, but the {model.name} model gives {given}. "
            "Choose a model of the same kind of data."
        )


def expand_truth(
    truth: Truth, parameters: Mapping[str, Parameter], role: str
) -> tuple[Sequence[Any], bool]:
    """The points of a list, or of values that have one axis more than their parameters."""
    if isinstance(truth, Mapping):
        varied = {
            name: values
            for name, values in truth.items()
            if name in parameters and _depth(values) == parameters[name].start.ndim + 1
        }
        if not varied:
            return [truth], False
        if len({len(values) for values in varied.values()}) > 1:
            raise InputError(
                f"{role} varies {', '.join(varied)} together, so their lists must be equally long. "
                "For all combinations, pass a list of dicts."
            )
        truth = [
            {**truth, **dict(zip(varied, values, strict=True))}
            for values in zip(*varied.values(), strict=True)
        ]
    if not isinstance(truth, list | tuple) or not 0 < len(truth) <= MOST_TRUTHS:
        raise InputError(
            f"{role} must be a dict of parameter values, or from 1 to {MOST_TRUTHS:,} of them."
        )
    return truth, True


def _depth(values: Any) -> int:
    return np.asarray(values, object).ndim

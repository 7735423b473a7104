"""Wald's approximations for an SPRT, which take its ratio to stop exactly on a bound."""

import dataclasses
from typing import Any

import numpy as np
from jax.tree_util import Partial

from jaxtests.base.engine import on_each
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Params
from jaxtests.sequential.characteristics import truth_columns
from jaxtests.sequential.laws import law_of, quadrature, sampled
from jaxtests.sequential.ratios import Sprt
from jaxtests.sequential.sources import Truth, World
from jaxtests.sequential.steppers import NUMBER, Stepper, bind_rule
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table, Tabular

_DRAWS = 2**21


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Approximation(Tabular):
    """With a grid of true values, each figure is an array."""

    reject_rate: Array
    asn: Array
    title: str
    truths: list[Params]
    #: Whether the moments of one observation's ratio came from draws.
    is_sampled: bool

    def table(self) -> Table:
        figures = {"reject_rate": np.atleast_1d(self.reject_rate), "asn": np.atleast_1d(self.asn)}
        notes = ["They ignore overshoot, truncation and the spacing of looks."]
        notes += [f"Expectations are from {_DRAWS:,} draws."] * self.is_sampled
        title = f"{self.title}: Wald's approximations"
        return Table(title, truth_columns(self.truths) | figures, notes)


def approximate(rule: Sprt, truth: Truth, x: Any, settings: Tree) -> Approximation:
    world, rows = World.of(rule, rule.model, truth, x, settings), []
    for point in world.points:
        law = law_of(world, point)
        stepper = bind_rule(rule, world.row() if law is None else (NUMBER, None))
        increment = Partial(Stepper.increment, stepper)
        if law is None:
            steps = sampled(increment, world.sources(0, [point])[0], _DRAWS)
            weights = np.full(len(steps), 1 / len(steps))
        else:
            values, weights = quadrature(law)
            steps = on_each(increment, (values, None))
        if not np.isfinite(steps).all():
            raise InputError(
                "some observations are impossible under one hypothesis, so Wald's approximations "
                "do not apply. Use exact or simulate."
            )
        at = [all(np.array_equal(point[k], h[k]) for k in point) for h in (rule.h0, rule.h1)]
        tilt = at[0] - at[1] if any(at) else _tilt(steps, weights)
        rows.append(_figures(tilt, steps, weights, rule.lower, rule.upper))
    rate, asn = np.transpose(rows) if world.is_grid else rows[0]
    return Approximation(rate, asn, rule.title, world.points, law is None)


def _tilt(steps: np.ndarray, weights: np.ndarray) -> float:
    """The h other than 0 at which the mean of exp(h z) is 1."""
    from scipy import optimize

    mean, square = weights @ steps, weights @ steps**2
    if abs(mean) < 1e-7 * np.sqrt(square):
        return 0.0
    if not np.any(steps * mean < 0):
        return -np.sign(mean) * np.inf

    def chord(h: float) -> float:
        return weights @ np.expm1(np.minimum(h * steps, 600)) / h if h else mean

    far = -2 * mean / square
    while chord(far) * mean > 0:
        far *= 2
    return float(optimize.brentq(chord, 0.0, far, xtol=1e-12 * abs(far)))


def _figures(h: float, steps: Array, weights: Array, lower: float, upper: float) -> tuple:
    if h == 0:
        return lower / (lower - upper), -lower * upper / (weights @ steps**2)
    # In this form neither exponential overflows.
    rate = np.expm1(abs(h) * lower) / np.expm1(abs(h) * (lower - upper))
    rate *= np.exp(-h * upper) if h > 0 else 1.0
    return float(rate), float((rate * upper + (1 - rate) * lower) / (weights @ steps))

"""Rules on the likelihood ratio of any model: Wald's SPRT, Page's CUSUM, and a discrete mixture."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxtests.base.model import Builtin, Model, Support
from jaxtests.base.problem import parameters_for
from jaxtests.base.rule import Rule, Totals, evidence_bounds
from jaxtests.base.runtime import Array, Tree, namespace
from jaxtests.base.space import Params, Space
from jaxtests.inference.null import parse_point
from jaxtests.models import normal
from jaxtests.sequential.recipes import finite, recorded, schedule, size
from jaxtests.sequential.sources import Truth, expand_truth
from jaxtests.support.errors import InputError, probability
from jaxtests.support.tables import cell

if TYPE_CHECKING:
    from jaxtests.sequential.approximations import Approximation

# Built-in models whose log ratio is linear in y, or for the normal quadratic.
_SUMMARISED = ("binomial", "poisson", "exponential", "normal")


class _OnModel(Rule):
    model: Model
    h0: Params
    h1: Params
    is_binary: bool = eqx.field(static=True)

    def ratio(self, h1: Params, y: Tree, *x: Tree) -> Array:
        """The log likelihood ratio of one observation."""

        def at(y: Tree) -> Array:
            return self.model.logpdf(h1, y, *x) - self.model.logpdf(self.h0, y, *x)

        # Two logs for all paths, not two for each.
        return jnp.where(y == 1, at(1.0), at(0.0)) if self.is_binary and not x else at(y)

    def summed_ratio(self, h1: Params, totals: Totals) -> Array:
        if not (isinstance(self.model, Builtin) and self.model.name in _SUMMARISED):
            return Rule.absorb(self, None, totals)
        mean = totals.total / totals.n
        spread = 0.0
        if "sd" in self.model.names and np.any(self.h1["sd"] != self.h0["sd"]):
            spread = np.sqrt(totals.squares / totals.n)
        # A quadratic has the same mean on any points with this mean and variance.
        return totals.n * (self.ratio(h1, mean - spread) + self.ratio(h1, mean + spread)) / 2

    @property
    def support(self) -> Support | None:
        return self.model.support

    @property
    def measure(self) -> str:
        return "log likelihood ratio"

    def _hypotheses(self) -> str:
        differ = [name for name in self.model.names if np.any(self.h0[name] != self.h1[name])]
        return f"{describe(self.h0, differ)} against {describe(self.h1, differ)}"


class Sprt(_OnModel):
    """Wald's sequential probability ratio test; see `sprt`."""

    alpha: float
    beta: float
    max_n: float

    def step(self, state: Array, y: Tree, *x: Tree) -> Array:
        return state + self.ratio(self.h1, y, *x)

    def bounds(self, n: Array) -> tuple[Array, Array]:
        xp = namespace(n)
        lower, upper = self.beta / (1 - self.alpha), (1 - self.beta) / self.alpha
        goes_on = n < self.max_n
        return xp.where(goes_on, xp.log(lower), 0.0), xp.where(goes_on, xp.log(upper), 0.0)

    def absorb(self, state: Array, totals: Totals) -> Array:
        return state + self.summed_ratio(self.h1, totals)

    def approximate(self, truth: Truth, *, x: Any = None, settings: Tree = None) -> "Approximation":
        """Wald's approximations to the rejection rate and the mean sample size."""
        from jaxtests.sequential.approximations import approximate

        return approximate(self, truth, x, settings)

    @property
    def horizon(self) -> float:
        return self.max_n

    @property
    def title(self) -> str:
        return f"SPRT of {self._hypotheses()}"


@recorded
def sprt(
    model: Model,
    *,
    h0: Mapping[str, Any],
    h1: Mapping[str, Any],
    alpha: float = 0.05,
    beta: float = 0.1,
    max_n: int | None = None,
    every: int = 1,
) -> Sprt:
    """Wald's test of one point against another, for any model.

    It rejects `h0` when the log likelihood ratio reaches log((1 - beta) / alpha), and accepts it at
    log(beta / (1 - alpha)). With `max_n` it is truncated: there, a ratio of 1 or more rejects.

    >>> import jaxtests as jt
    >>> rule = sprt(jt.models.bernoulli(), h0={"p": 0.05}, h1={"p": 0.15}, alpha=0.05, beta=0.1)
    >>> round(rule.lower, 6), round(rule.upper, 6)
    (-2.251292, 2.890372)
    """
    alpha, beta = probability("alpha", alpha, 0.05), probability("beta", beta, 0.1)
    if alpha + beta >= 1:
        raise InputError("alpha + beta must be below 1. beta is the chance of a miss, not power.")
    horizon = np.inf if max_n is None else size("max_n", max_n)
    return Sprt(*_two_points(model, h0, h1), alpha, beta, horizon, **schedule(every))


class Cusum(_OnModel):
    """Page's cumulative sum; see `cusum`."""

    threshold: float

    def step(self, state: Array, y: Tree, *x: Tree) -> Array:
        return jnp.maximum(state + self.ratio(self.h1, y, *x), 0.0)

    def bounds(self, n: Array) -> tuple[Array, Array]:
        return -np.inf, self.threshold

    def cycle(self) -> Rule:
        """The test that this one repeats: it accepts where the sum falls back to 0."""
        return _Cycle(self.model, self.h0, self.h1, self.is_binary, self.upper)

    @property
    def title(self) -> str:
        return f"CUSUM of {self._hypotheses()}"

    @property
    def measure(self) -> str:
        return "cumulative sum"


class _Cycle(Cusum):
    step = Sprt.step

    def bounds(self, n: Array) -> tuple[Array, Array]:
        return 0.0, self.threshold


@recorded
def cusum(
    model: Model | None = None,
    *,
    h: float,
    h0: Mapping[str, Any] | None = None,
    h1: Mapping[str, Any] | None = None,
    k: float | None = None,
    mean: float = 0.0,
    sd: float = 1.0,
) -> Cusum:
    """Page's test for a change: a sum that restarts at 0, and signals when it reaches `h`.

    With a model, it sums the log likelihood ratios of `h1` to `h0`. With `k` instead, it is the
    control chart for normal data, which sums `(y - mean) / sd - k`; a negative `k` watches for a
    fall. `asn` is then the mean run length.
    """
    h = finite("h", h, positive=True)
    if (model is None) == (k is None) or (model is None) != (h0 is None and h1 is None):
        raise InputError("cusum takes either a model with h0 and h1, or k for normal data.")
    if model is not None:
        return Cusum(*_two_points(model, h0, h1), h)
    k, mean, sd = finite("k", k), finite("mean", mean), finite("sd", sd, positive=True)
    if k == 0:
        raise InputError("k must not be 0; it is half the shift to detect, in sds, such as 0.5.")
    return _Chart(
        *_two_points(normal(sd=sd), {"mean": mean}, {"mean": mean + 2 * k * sd}), h, k, sd
    )


class _Chart(Cusum):
    k: float
    sd: float

    def ratio(self, h1: Params, y: Tree, *x: Tree) -> Array:
        return jnp.sign(self.k) * ((y - self.h0["mean"]) / self.sd - self.k)

    def cycle(self) -> Rule:
        return _ChartCycle(self.model, self.h0, self.h1, False, self.upper, self.k, self.sd)


class _ChartCycle(_Cycle, _Chart):
    pass


class ModelMixture(_OnModel):
    """A mixture of likelihood ratios; see `msprt_model`. `h1` has a leading axis of points."""

    log_weights: Array
    alpha: float

    is_evidence: ClassVar[bool] = True

    def init(self) -> Array:
        return np.zeros(len(self.log_weights))

    def step(self, state: Array, y: Tree, *x: Tree) -> Array:
        return state + jax.vmap(lambda h1: self.ratio(h1, y, *x))(self.h1)

    def statistic(self, state: Array, n: Array) -> Array:
        return jax.nn.logsumexp(_live(state) + self.log_weights)

    def bounds(self, n: Array) -> tuple[Array, Array]:
        return evidence_bounds(self.alpha)

    def absorb(self, state: Array, totals: Totals) -> Array:
        return state + jax.vmap(lambda h1: self.summed_ratio(h1, totals))(self.h1)

    def interval(self, state: Array, n: float) -> list[Params]:
        """The points, of `h0` and the alternatives, that the mixture has not rejected."""
        ratios = np.append(0.0, _live(state))
        total = np.logaddexp.reduce(ratios[1:] + self.log_weights)
        # Once h0 is impossible, the ratios to it cannot rank the points that remain possible.
        evidence = np.subtract(total, ratios, np.zeros(len(ratios)), where=ratios != total)
        points = jax.tree.map(lambda a, b: np.concatenate([[a], b]), self.h0, self.h1)
        kept = np.flatnonzero(evidence < -math.log(self.alpha))
        return [{name: values[i] for name, values in points.items()} for i in kept]

    @property
    def title(self) -> str:
        return f"mixture SPRT of {describe(self.h0)} against {len(self.log_weights)} alternatives"

    @property
    def measure(self) -> str:
        return "log evidence"


def _live(ratios: Array) -> Array:
    """An observation that only some alternatives allow leaves the others at NaN: they are out."""
    xp = namespace(ratios)
    return xp.where(xp.isnan(ratios) & ~xp.isnan(ratios).all(), -np.inf, ratios)


@recorded
def msprt_model(
    model: Model,
    *,
    h0: Mapping[str, Any],
    alternatives: Truth,
    weights: Sequence[float] | None = None,
    alpha: float = 0.05,
    every: int = 1,
) -> ModelMixture:
    """An always-valid test of the point `h0`, for any model: a weighted mean of likelihood ratios.

    `alternatives` is a list of points, or lists of values such as `{"shape": [1.2, 1.5, 2.0]}`;
    what it leaves out is as in `h0`. The weights are equal by default.
    """
    parameters, null = _bound(model, h0)
    layout = Space.of(parameters).layout
    given, _ = expand_truth(alternatives, parameters, "alternatives")
    points = np.array(
        [parse_point({**null, **point}, parameters, layout, "alternatives") for point in given]
    )
    shares = np.ones(len(points)) if weights is None else np.asarray(weights)
    if shares.dtype.kind not in "fiu" or shares.shape != (len(points),) or not np.all(shares > 0):
        raise InputError(f"weights must be {len(points)} positive numbers, one an alternative.")
    return ModelMixture(
        model,
        null,
        layout.unflatten(points),
        _is_binary(model),
        np.log(shares / shares.sum()),
        probability("alpha", alpha, 0.05),
        **schedule(every),
    )


def describe(point: Params, names: Sequence[str] | None = None) -> str:
    def shown(value: Array) -> str:
        return np.array2string(value, precision=4) if np.ndim(value) else cell(float(value))

    return ", ".join(f"{name} = {shown(point[name])}" for name in names or point)


def _bound(model: Model, h0: Any) -> tuple[dict[str, Any], Params]:
    """The model's parameters, with a linear predictor as long as `h0` makes it, and `h0`."""
    linear, row = getattr(model, "linear", None), None
    if linear is not None:
        row = np.zeros(np.size(h0.get(linear, 0.0)) if isinstance(h0, Mapping) else 1)
    parameters = parameters_for(model, row, None)
    layout = Space.of(parameters).layout
    return parameters, layout.unflatten(parse_point(h0, parameters, layout, "h0"))


def _two_points(model: Model, h0: Any, h1: Any) -> tuple[Model, Params, Params, bool]:
    parameters, null = _bound(model, h0)
    layout = Space.of(parameters).layout
    other = parse_point(h1, parameters, layout, "h1")
    if np.array_equal(layout.flatten(null), other):
        raise InputError("h0 and h1 are the same point, so no data can tell them apart.")
    return model, null, layout.unflatten(other), _is_binary(model)


def _is_binary(model: Model) -> bool:
    return isinstance(model, Builtin) and model.support == Support(0.0, 1.0, integer=True)

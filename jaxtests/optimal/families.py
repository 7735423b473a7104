"""The built-in models whose likelihood ratio is monotone in a statistic with a known law."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxtests.base.model import Builtin, Model
from jaxtests.optimal.continuous import Gamma, Maximum, Minimum, Normal, Student
from jaxtests.optimal.counts import Binomial, Poisson
from jaxtests.optimal.sampling import SamplingLaw, Side
from jaxtests.support.errors import InputError

Values = Mapping[str, float]


class Reduction(NamedTuple):
    """The statistic that carries all the evidence about one parameter."""

    name: str
    #: `statistic(y, null)`, over the last axis of `y`. `null` has every known value too.
    statistic: Callable[[np.ndarray, Values], Any]
    #: `law(n, truth, null)`
    law: Callable[[int, Values, Values], SamplingLaw]
    reference: str
    increasing: bool = True
    #: The sides on which the test is UMP. On the others it is UMP among unbiased tests.
    uniform_sides: tuple[Side, ...] = ("above", "below")
    smallest_n: int = 1
    #: Unknown parameters on which the power does not depend.
    irrelevant: tuple[str, ...] = ()


def _sum(name: str, law: Callable[..., SamplingLaw], *, increasing: bool = True) -> Reduction:
    return Reduction(
        "sum", lambda y, _: y.sum(-1), lambda n, truth, _: law(n, **truth), name, increasing
    )


def _t_statistic(y: np.ndarray, null: Values) -> Any:
    if np.any(np.ptp(y, axis=-1) == 0):
        raise InputError("constant data have no t statistic; if sd is known, fix it in the model.")
    return (y.mean(-1) - null["mean"]) / y.std(-1, ddof=1) * math.sqrt(y.shape[-1])


# By model, tested parameter, and any parameter that is unknown.
_REDUCTIONS: dict[tuple[str, ...], Reduction] = {
    ("bernoulli", "p"): _sum("binomial", lambda n, p: Binomial(n, p)),
    ("binomial", "p"): _sum("binomial", lambda n, p, trials: Binomial(n * trials, p)),
    ("poisson", "rate"): _sum("Poisson", lambda n, rate: Poisson(n * rate)),
    ("exponential", "rate"): _sum("gamma", lambda n, rate: Gamma(n, 1 / rate), increasing=False),
    ("gamma", "rate"): _sum(
        "gamma", lambda n, shape, rate: Gamma(n * shape, 1 / rate), increasing=False
    ),
    ("normal", "mean"): Reduction(
        "mean",
        lambda y, _: y.mean(-1),
        lambda n, truth, _: Normal(truth["mean"], truth["sd"] / math.sqrt(n)),
        "normal",
    ),
    ("normal", "sd"): Reduction(
        "sum of squares",
        lambda y, null: ((y - null["mean"]) ** 2).sum(-1),
        lambda n, truth, _: Gamma(n / 2, 2 * truth["sd"] ** 2),
        "scaled chi-square",
    ),
    ("normal", "mean", "sd"): Reduction(
        "t",
        _t_statistic,
        lambda n, truth, null: Student(
            n - 1, (truth["mean"] - null["mean"]) / truth["sd"] * math.sqrt(n)
        ),
        "Student's t",
        uniform_sides=(),
        smallest_n=2,
    ),
    ("normal", "sd", "mean"): Reduction(
        "sum of squares about the mean",
        lambda y, _: y.var(-1) * y.shape[-1],
        lambda n, truth, _: Gamma((n - 1) / 2, 2 * truth["sd"] ** 2),
        "scaled chi-square",
        uniform_sides=("above",),
        smallest_n=2,
        irrelevant=("mean",),
    ),
    ("uniform", "upper"): Reduction(
        "maximum",
        lambda y, _: y.max(-1),
        lambda n, truth, _: Maximum(n, truth["upper"]),
        "scaled beta",
        uniform_sides=("above", "below", "outside"),
    ),
    ("shifted_exponential", "shift"): Reduction(
        "minimum",
        lambda y, _: y.min(-1),
        lambda n, truth, _: Minimum(n * truth["rate"], truth["shift"]),
        "shifted exponential",
        uniform_sides=("above", "below", "outside"),
    ),
}

AVAILABLE = (
    "bernoulli(), binomial(trials), poisson(), normal(), exponential() and the rate of "
    "gamma(shape=...), uniform() and shifted_exponential() in jt.models"
)


def reduction_for(model: Model, tested: str, known: Collection[str]) -> Reduction | None:
    """The statistic for `tested`, if the model has one when the `known` parameters are held."""
    unknown = [name for name in model.names if name != tested and name not in known]
    return _REDUCTIONS.get((model.name, tested, *unknown)) if isinstance(model, Builtin) else None


def fixed_values(model: Model) -> dict[str, float]:
    """The arguments that a built-in model was made with."""
    (fixed,) = model.logpdf.args  # type: ignore[attr-defined]
    return {name: float(value) for name, value in fixed.items()}


def stand_ins(model: Model, reduction: Reduction) -> dict[str, float]:
    """Values for the parameters that a user need not give to get a power."""
    return {name: float(model.params[name].start) for name in reduction.irrelevant}

"""Built-in models for counts and categories."""

import numbers
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from jaxtests import samplers
from jaxtests.base import elementary, special
from jaxtests.base.model import Model, Support
from jaxtests.base.parameters import interval, nonnegative, simplex
from jaxtests.base.runtime import Array
from jaxtests.base.space import Params
from jaxtests.models.family import Family
from jaxtests.support.errors import ModelError

COUNTS = Support(0.0, np.inf, integer=True)
ZERO_OR_ONE = Support(0.0, 1.0, integer=True)


def bernoulli(*, p: float | None = None) -> Model:
    """`y` is 1 with probability `p`, else 0."""
    return _BERNOULLI.model(p=p)


_BERNOULLI = Family(
    "bernoulli",
    {"p": interval(0.5, 0.0, 1.0)},
    ZERO_OR_ONE,
    logpdf=lambda y, p: elementary.log(jnp.where(y == 1, p, 1 - p)),
    draw=lambda key, shape, p: samplers.uniform(key, shape) < p,
    start=lambda y, weights, **_: {"p": y @ weights},
    information=lambda p: {("p", "p"): 1 / (p * (1 - p))},
)


def binomial(trials: int, *, p: float | None = None) -> Model:
    """`y` counts the successes in `trials` trials that each succeed with probability `p`."""
    if not (isinstance(trials, numbers.Real) and 1 <= trials < 2**53 and trials == int(trials)):
        raise ModelError(f"trials must be a whole number, 1 or more; got {trials!r}.")
    return _BINOMIAL.model(support=COUNTS._replace(high=float(trials)), trials=trials, p=p)


_BINOMIAL = Family(
    "binomial",
    _BERNOULLI.params,
    COUNTS,
    logpdf=lambda y, trials, p: special.binomial_logpmf(y, trials, p),
    draw=lambda key, shape, trials, p: samplers.binomial(key, trials, p, shape),
    start=lambda y, weights, trials, **_: {"p": y @ weights / trials},
    information=lambda trials, p: {("p", "p"): trials / (p * (1 - p))},
)


def poisson(*, rate: float | None = None) -> Model:
    """Counts with mean and variance `rate`."""
    return _POISSON.model(rate=rate)


_POISSON = Family(
    "poisson",
    {"rate": nonnegative()},
    COUNTS,
    logpdf=lambda y, rate: special.poisson_logpmf(y, rate),
    draw=lambda key, shape, rate: samplers.poisson(key, rate, shape),
    start=lambda y, weights, **_: {"rate": y @ weights},
    information=lambda rate: {("rate", "rate"): 1 / rate},
)


def negative_binomial(*, mean: float | None = None, dispersion: float | None = None) -> Model:
    """Counts with variance `mean + dispersion * mean**2`. A dispersion of 0 is the Poisson."""
    return _NEGATIVE_BINOMIAL.model(mean=mean, dispersion=dispersion)


def _negative_binomial_logpdf(y: Array, mean: Array, dispersion: Array) -> Array:
    # The Poisson, corrected by Stirling's series in a form that is smooth through dispersion 0.
    own, excess = dispersion * y, dispersion * mean
    shrunk = mean * (1 + own) / (1 + excess)
    gap = (y - mean) / (1 + excess)
    remainder = special.stirling_remainder(dispersion / (1 + own)) - special.stirling_remainder(
        dispersion
    )
    spread = gap * (special.log1p_ratio(dispersion * gap) - 1) - elementary.log1p(own) / 2
    return special.poisson_logpmf(y, shrunk) + spread + remainder


def _negative_binomial_start(y: Array, weights: Array, **fixed: Array) -> Params:
    mean = fixed.get("mean", y @ weights)
    return {"mean": mean, "dispersion": ((y - mean) ** 2 @ weights - mean) / mean**2}


_NEGATIVE_BINOMIAL = Family(
    "negative_binomial",
    {"mean": nonnegative(), "dispersion": nonnegative()},
    COUNTS,
    logpdf=_negative_binomial_logpdf,
    draw=lambda key, shape, mean, dispersion: samplers.negative_binomial(
        key, mean, dispersion, shape
    ),
    start=_negative_binomial_start,
)


def categorical(categories: int | Sequence[str]) -> Model:
    """`y` is a category's number, from 0, with probabilities `p`. Give a count, or labels."""
    labels = categories if isinstance(categories, list | tuple) else None
    count = categories if labels is None else len(labels)
    if not isinstance(count, numbers.Integral) or count < 2:
        raise ModelError(f"categories must be 2 or more, or a list of labels; got {categories!r}.")
    size = int(count)
    declared = {"p": simplex(np.full(size, 1 / size), labels=labels)}
    return _CATEGORICAL.model(declared, COUNTS._replace(high=size - 1.0), cells=np.arange(size))


_CATEGORICAL = Family(
    "categorical",
    {"p": simplex([0.5, 0.5])},
    COUNTS,
    logpdf=lambda y, cells, p: elementary.log(p[y.astype(int)]),
    draw=lambda key, shape, cells, p: jnp.searchsorted(
        p.cumsum() / p.sum(), samplers.uniform(key, shape)
    ),
    start=lambda y, weights, cells: {"p": jnp.zeros_like(cells).at[y.astype(int)].add(weights)},
    information=lambda cells, p: {("p", "p"): jnp.diag(1 / p)},
)

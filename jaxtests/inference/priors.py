"""Prior distributions, for penalised fits and marginal likelihoods.

A prior's numbers may be arrays, with an entry for each entry of the parameter. They are leaves, so
a new value compiles nothing.
"""

import dataclasses
import math
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

from jaxtests.base.model import Function
from jaxtests.base.runtime import Array, is_concrete
from jaxtests.base.special import HALF_LOG_TWO_PI
from jaxtests.support.errors import InputError, probability
from jaxtests.support.tables import Result, Table


def scipy_law(name: str, *arguments: Array) -> Any:
    """A frozen SciPy distribution. scipy.stats takes half a second to import, so it waits."""
    from scipy import stats

    return getattr(stats, name)(*arguments)


class Prior(Result):
    """A density for each entry of a parameter, or for the whole of one or more."""

    #: Whether `logpdf` takes whole parameters, and not each entry by itself.
    is_joint: ClassVar[bool] = False
    #: How many parameters it is for. `support` is that of the last.
    arguments: ClassVar[int] = 1
    #: The fields that may be 0 or negative.
    signed: ClassVar[tuple[str, ...]] = ()
    #: The power of a widening that multiplies each of these fields.
    widens: ClassVar[dict[str, int]] = {}

    def __check_init__(self) -> None:
        for name, given in self.numbers.items():
            if is_concrete(given):
                object.__setattr__(self, name, self._checked(name, given))
        try:
            np.broadcast_shapes(*map(np.shape, self.numbers.values()))
        except ValueError:
            raise InputError(f"the numbers of {type(self).__name__} differ in shape.") from None

    def _checked(self, name: str, given: Any) -> Array:
        try:
            # A dict or a series would lose its labels.
            value = np.asarray(np.nan if hasattr(given, "keys") else given, np.float64)
        except (TypeError, ValueError):
            value = np.array(np.nan)
        if not np.all(np.isfinite(value) & ((value > 0) | (name in self.signed))):
            kind = "finite" if name in self.signed else "positive and finite"
            raise InputError(
                f"{type(self).__name__}'s {name} must be a number or an array, {kind}; "
                f"got {given!r}."
            )
        return value[()]

    @property
    def numbers(self) -> dict[str, Array]:
        fields = dataclasses.fields(self)
        return {field.name: getattr(self, field.name) for field in fields if not field.kw_only}

    @property
    def support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def logpdf(self, *values: Array) -> Array:
        raise NotImplementedError

    @property
    def law(self) -> Any:
        """The distribution as a frozen one of SciPy's, with `mean()`, `cdf`, `rvs` and the rest."""
        raise InputError(f"{type(self).__name__} is not a distribution that SciPy has.")

    def log_mass(self, low: Array, high: Array) -> Array:
        """The log of the integral of `exp(logpdf)` over a range; infinite if it is improper."""
        if self.is_joint or np.all((low <= self.support[0]) & (high >= self.support[1])):
            return 0.0
        law = self.law
        upper = law.cdf(low) > 0.5
        with np.errstate(divide="ignore"):
            return np.log(np.where(upper, law.sf(low) - law.sf(high), law.cdf(high) - law.cdf(low)))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed credible interval."""
        return self.law.interval(probability("level", level, 0.95))

    def widened(self, factor: Array) -> Self:
        """The prior about the same centre, with about `factor` times the spread."""
        if not self.widens:
            raise InputError(f"{type(self).__name__} has no width to vary; compare priors by hand.")
        changes = {name: getattr(self, name) * factor**k for name, k in self.widens.items()}
        return dataclasses.replace(self, **changes)

    @property
    def title(self) -> str:
        values = self.numbers.values()
        shown = ", ".join(f"{value:g}" if np.ndim(value) == 0 else "..." for value in values)
        return f"{type(self).__name__}({shown})"

    def table(self) -> Table:
        low, high = self.interval()
        figures = {**self.numbers, "median": self.law.median(), "2.5%": low, "97.5%": high}
        shaped = np.broadcast_arrays(*figures.values())
        return Table(self.title, dict(zip(figures, map(np.ravel, shaped), strict=True)))


class Normal(Prior):
    """As a penalty it is the ridge, `sum((theta - mean)**2) / (2 * sd**2)`."""

    mean: Array = 0.0
    sd: Array = 1.0

    signed = ("mean",)
    widens: ClassVar = {"sd": 1}

    def logpdf(self, *values: Array) -> Array:
        return -(((values[0] - self.mean) / self.sd) ** 2) / 2 - jnp.log(self.sd) - HALF_LOG_TWO_PI

    @property
    def law(self) -> Any:
        return scipy_law("norm", self.mean, self.sd)


class _Located(Prior):
    loc: Array = 0.0
    scale: Array = 1.0

    signed = ("loc",)
    widens: ClassVar = {"scale": 1}


class Laplace(_Located):
    """As a penalty it is the lasso, `sum(abs(theta - loc)) / scale`."""

    def logpdf(self, *values: Array) -> Array:
        return -abs(values[0] - self.loc) / self.scale - jnp.log(2 * self.scale)

    @property
    def law(self) -> Any:
        return scipy_law("laplace", self.loc, self.scale)


class Cauchy(_Located):
    """Half of its probability lies within `scale` of `loc`."""

    def logpdf(self, *values: Array) -> Array:
        return -jnp.log1p(((values[0] - self.loc) / self.scale) ** 2) - jnp.log(np.pi * self.scale)

    @property
    def law(self) -> Any:
        return scipy_law("cauchy", self.loc, self.scale)


def _times_log(power: Array, value: Array) -> Array:
    """`power * log(value)`, with derivatives of 0 at an edge that the power leaves open."""
    return power * jnp.log(jnp.where(power == 0, 1.0, value))


class Gamma(Prior):
    """Its mean is `shape / rate`."""

    shape: Array
    rate: Array

    widens: ClassVar = {"shape": -2, "rate": -2}

    @property
    def support(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def logpdf(self, *values: Array) -> Array:
        constant = self.shape * jnp.log(self.rate) - gammaln(self.shape)
        return constant + _times_log(self.shape - 1, values[0]) - self.rate * values[0]

    @property
    def law(self) -> Any:
        return scipy_law("gamma", self.shape, 0.0, 1 / self.rate)


class Beta(Prior):
    """Its mean is `a / (a + b)`; by default it is uniform."""

    a: Array = 1.0
    b: Array = 1.0

    widens: ClassVar = {"a": -2, "b": -2}

    @property
    def support(self) -> tuple[Array, Array]:
        return 0.0, 1.0

    def logpdf(self, *values: Array) -> Array:
        constant = gammaln(self.a + self.b) - gammaln(self.a) - gammaln(self.b)
        return constant + _times_log(self.a - 1, values[0]) + _times_log(self.b - 1, 1 - values[0])

    @property
    def law(self) -> Any:
        return scipy_law("beta", self.a, self.b)


class Dirichlet(Prior):
    """For a simplex. `law` and `interval` are those of each probability by itself."""

    concentration: Array

    is_joint = True
    widens: ClassVar = {"concentration": -2}

    def logpdf(self, *values: Array) -> Array:
        alpha = jnp.broadcast_to(self.concentration, values[0].shape)
        return gammaln(alpha.sum(-1)) + (_times_log(alpha - 1, values[0]) - gammaln(alpha)).sum(-1)

    @property
    def law(self) -> Any:
        alpha = self.concentration
        if np.shape(alpha)[-1:] < (2,):
            raise InputError("give the Dirichlet a number for each of two or more categories.")
        return scipy_law("beta", alpha, alpha.sum(-1, keepdims=True) - alpha)


class Uniform(Prior):
    """Every value from `low` to `high` is as likely as any other."""

    low: Array
    high: Array

    signed = ("low", "high")

    def __check_init__(self) -> None:
        if not np.all(self.low < self.high):
            raise InputError(f"Uniform needs low < high; got {self.low} and {self.high}.")

    @property
    def support(self) -> tuple[Array, Array]:
        return self.low, self.high

    def logpdf(self, *values: Array) -> Array:
        return jnp.zeros_like(values[0]) - jnp.log(self.high - self.low)

    @property
    def law(self) -> Any:
        return scipy_law("uniform", self.low, self.high - self.low)


class Flat(Prior):
    """No penalty. It is improper unless the parameter's range is finite."""

    def logpdf(self, *values: Array) -> Array:
        return jnp.zeros_like(values[0])

    def log_mass(self, low: Array, high: Array) -> Array:
        return np.log(high - low)

    def table(self) -> Table:
        return Table(self.title, {"log density": [0.0]})


class Density(Prior):
    """A log-density of your own, in `jax.numpy`: a function of the parameters that its key names.

    `normalised=True` is your word that it integrates to 1 over their ranges. Without that it is
    taken to be improper, which is enough for a fit or a nuisance parameter.
    """

    function: Function = eqx.field(kw_only=True)
    normalised: bool = eqx.field(static=True, kw_only=True)

    is_joint = True

    def __init__(self, function: Function, *, normalised: bool = False) -> None:
        self.function, self.normalised = function, normalised

    def logpdf(self, *values: Array) -> Array:
        return self.function(*values)

    def log_mass(self, low: Array, high: Array) -> Array:
        return 0.0 if self.normalised else math.inf

    def table(self) -> Table:
        return Table(self.title, {"normalised": [self.normalised]})

"""Priors whose posterior is of their own kind. Each also serves as a prior in `jt.fit`.

Observations lie along the last axis, and any earlier axes are a batch.
"""

import dataclasses
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from scipy.special import betaln, gammaln, xlogy

from jaxtests.base.runtime import Array
from jaxtests.base.special import HALF_LOG_TWO_PI
from jaxtests.bayes import arguments
from jaxtests.bayes.arguments import aligned, finite, positive, require, successes_in, together
from jaxtests.decision.arguments import is_labelled, named_columns
from jaxtests.inference import priors
from jaxtests.inference.priors import Prior, scipy_law
from jaxtests.support import plots
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table

_MOST_DRAWN = 20


class _Conjugate(Prior):
    #: The log of the probability, or density, of all the observations taken in so far.
    log_marginal: Array = eqx.field(default=0.0, kw_only=True)

    def _after(self, log_marginal: Array, **numbers: Array) -> Self:
        return dataclasses.replace(self, log_marginal=self.log_marginal + log_marginal, **numbers)

    def _fits(self, per_case: Array) -> None:
        together(**self.numbers, observations=per_case)

    def table(self) -> Table:
        table, marginal = super().table(), self.log_marginal
        if np.ndim(marginal) or not marginal:
            return table
        return table._replace(notes=[f"Log marginal likelihood {marginal:.6f}."])

    def plot(self, ax: Any = None) -> Any:
        """The density, of at most 20 members of a batch."""
        ax, law = plots.new_axes() if ax is None else ax, self.law
        low, high = law.ppf(0.001), law.ppf(0.999)
        grid = np.linspace(low, high, 400)
        grid, heights = grid.reshape(400, -1), law.pdf(grid).reshape(400, -1)
        for i in range(min(grid.shape[1], _MOST_DRAWN)):
            ax.plot(grid[:, i], heights[:, i], color=plots.colour(i), label=f"entry {i}")
        ax.set(title=self.title, xlabel="parameter", ylabel="density", ylim=(0, None))
        return plots.finish(ax, legend=grid.shape[1] > 1)


def _moments(y: Any) -> tuple[int, Array, Array]:
    """The count, the mean, and the sum of squares about it."""
    values = np.atleast_1d(finite("y", y))
    mean = values.sum(-1) / max(values.shape[-1], 1)
    return values.shape[-1], mean, np.square(values - mean[..., None]).sum(-1)


def _by_category(counts: Any, size: int) -> Any:
    """Labelled counts, such as those of `value_counts()`, may be in any order or omit zeros."""
    if not is_labelled(counts):
        return counts
    found = dict(counts.items())
    if len(found) < len(named_columns(counts) or counts) or not set(found) <= set(range(size)):
        raise InputError(
            f"the labels of counts must be different categories from 0 to {size - 1}. Or pass a "
            "plain array, in the order of the concentration."
        )
    columns = (arguments.counts("counts", found.get(code, 0)) for code in range(size))
    return np.stack(together(**{f"category {i}": c for i, c in enumerate(columns)}), -1)


class Beta(priors.Beta, _Conjugate):
    """For a probability; by default uniform, which gives Laplace's rule of succession.

    >>> float(Beta().update(7, trials=8).mean)
    0.8
    """

    @property
    def mean(self) -> Array:
        """Also the probability that the next trial succeeds."""
        return self.a / (self.a + self.b)

    def update(self, successes: Any, *, trials: Any = 1) -> Self:
        """After observations of 0 or 1, or counts of successes that are each out of `trials`."""
        k, n = np.atleast_1d(*successes_in(successes, trials))
        self._fits(k.sum(-1))
        a, b = self.a + k.sum(-1), self.b + (n - k).sum(-1)
        orders = -(np.log1p(n) + betaln(k + 1, n - k + 1)).sum(-1)
        return self._after(orders + betaln(a, b) - betaln(self.a, self.b), a=a, b=b)

    def predictive(self, trials: Any = 1) -> Any:
        """The beta-binomial law of the successes in so many more trials."""
        return scipy_law(
            "betabinom", arguments.counts("trials", trials).astype(int), self.a, self.b
        )


class Dirichlet(priors.Dirichlet, _Conjugate):
    """For the probabilities of some categories."""

    @property
    def mean(self) -> Array:
        """Also the probability of each category at the next observation."""
        return self.law.mean()

    def update(self, y: Any = None, *, counts: Any = None) -> Self:
        """After observations `y`, numbered from 0; or after a run of them with these `counts`."""
        alpha = self.concentration
        if (y is None) == (counts is None) or not np.ndim(alpha):
            raise InputError("give y or counts, to a Dirichlet with a number for each category.")
        size = alpha.shape[-1]
        if counts is None:
            codes = np.atleast_1d(arguments.counts("y", y))
            require("y", codes, codes < size, f"a category from 0 to {size - 1} (or use counts=)")
            counts = np.zeros((*codes.shape[:-1], size))
            np.add.at(counts, (*np.indices(codes.shape, sparse=True)[:-1], codes.astype(int)), 1)
        counts = arguments.counts("counts", _by_category(counts, size))
        if counts.shape[-1:] != (size,):
            raise InputError(f"counts needs a last axis of {size} categories; got {counts.shape}.")
        self._fits(counts)
        after = alpha + counts
        gain = (gammaln(after) - gammaln(alpha)).sum(-1)
        gain = gain - gammaln(after.sum(-1)) + gammaln(alpha.sum(-1))
        return self._after(gain, concentration=after)

    def predictive(self, trials: int = 1) -> Any:
        """The Dirichlet-multinomial law of the counts in so many more observations."""
        size = arguments.counts("trials", trials, 1).astype(int)
        return scipy_law("dirichlet_multinomial", self.concentration, size)


class Gamma(priors.Gamma, _Conjugate):
    """For a Poisson rate."""

    @property
    def mean(self) -> Array:
        return self.shape / self.rate

    def update(self, counts: Any, *, exposure: Any = 1.0) -> Self:
        """After counts whose means are the rate times `exposure`."""
        exposure = aligned(exposure, counts)
        k, t = np.atleast_1d(
            *together(
                counts=arguments.counts("counts", counts), exposure=positive("exposure", exposure)
            )
        )
        self._fits(k.sum(-1))
        shape, rate = self.shape + k.sum(-1), self.rate + t.sum(-1)
        gain = gammaln(shape) - gammaln(self.shape) + self.shape * np.log(self.rate / rate)
        gain = gain + (xlogy(k, t) - gammaln(k + 1)).sum(-1) - k.sum(-1) * np.log(rate)
        return self._after(gain, shape=shape, rate=rate)

    def predictive(self, exposure: Any = 1.0) -> Any:
        """The negative binomial law of the next count."""
        share = self.rate / (self.rate + positive("exposure", exposure))
        return scipy_law("nbinom", self.shape, share)


class Normal(priors.Normal, _Conjugate):
    """For the mean of normal observations whose sd is known. In a fit, it is the ridge penalty."""

    def update(self, y: Any, *, sd: Any) -> Self:
        """After observations that have this `sd` about the mean: one number, or one for each."""
        values, noise = np.atleast_1d(
            *together(y=finite("y", y), sd=positive("sd", aligned(sd, y)))
        )
        self._fits(values.sum(-1))
        narrowing = noise / np.expand_dims(self.sd, -1)
        require(
            "sd over the prior's", narrowing, abs(np.log10(narrowing)) < 100, "from 1e-100 to 1e100"
        )
        # Precisions are in units of the prior's.
        weights = narrowing**-2
        total = weights.sum(-1)
        mean = (weights * values).sum(-1) / np.where(total > 0, total, 1.0)
        misfit = np.square((values - mean[..., None]) / noise).sum(-1)
        misfit = misfit + total / (1 + total) * ((mean - self.mean) / self.sd) ** 2
        gain = -(np.log(noise) + HALF_LOG_TWO_PI).sum(-1) - (np.log1p(total) + misfit) / 2
        centre = (self.mean + total * mean) / (1 + total)
        return self._after(gain, mean=centre, sd=self.sd / np.sqrt(1 + total))

    def predictive(self, *, sd: float) -> Any:
        """The normal law of the next observation."""
        return scipy_law("norm", self.mean, np.hypot(self.sd, positive("sd", sd)))


class NormalInverseGamma(_Conjugate):
    """For a normal mean and variance. `law` and `interval` are those of the mean.

    The variance is inverse gamma with this `shape` and `scale`. Given it, the mean is normal, and
    as certain as if `weight` observations had averaged `mean`. In a fit its key is ("mean", "sd").
    """

    mean: Array
    weight: Array
    shape: Array
    scale: Array

    is_joint = True
    arguments = 2
    signed = ("mean",)
    widens: ClassVar = {"weight": -2}

    @property
    def support(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def logpdf(self, *values: Array) -> Array:
        mean, sd = values
        constant = self.shape * jnp.log(self.scale) - jax.scipy.special.gammaln(self.shape)
        constant += jnp.log(4 * self.weight) / 2 - HALF_LOG_TWO_PI
        misfit = self.scale + self.weight * (mean - self.mean) ** 2 / 2
        return constant - (2 * self.shape + 2) * jnp.log(sd) - misfit / sd**2

    @property
    def law(self) -> Any:
        return self._student(1 / self.weight)

    @property
    def variance(self) -> Any:
        """The inverse gamma law of the observations' variance."""
        return scipy_law("invgamma", self.shape, 0.0, self.scale)

    def update(self, y: Any) -> Self:
        n, mean, squares = _moments(y)
        self._fits(mean)
        weight, shape = self.weight + n, self.shape + n / 2
        scale = self.scale + (squares + n * self.weight / weight * (mean - self.mean) ** 2) / 2
        gain = gammaln(shape) - gammaln(self.shape) - np.log(weight / self.weight) / 2
        gain = gain + self.shape * np.log(self.scale) - shape * np.log(scale) - n * HALF_LOG_TWO_PI
        centre = (self.weight * self.mean + n * mean) / weight
        return self._after(gain, mean=centre, weight=weight, shape=shape, scale=scale)

    def predictive(self) -> Any:
        """Student's law of the next observation."""
        return self._student(1 + 1 / self.weight)

    def _student(self, share: Array) -> Any:
        return scipy_law("t", 2 * self.shape, self.mean, np.sqrt(share * self.scale / self.shape))

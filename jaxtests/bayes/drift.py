"""A normal mean that drifts as a random walk: the scalar Kalman filter."""

import dataclasses
from typing import Any

import numpy as np
from scipy.special import ndtri

from jaxtests.base.special import HALF_LOG_TWO_PI
from jaxtests.bayes.arguments import aligned, finite, floats, inner_chance, require, together
from jaxtests.bayes.conjugates import Normal
from jaxtests.support import plots
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table, Tabular


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Filtered(Tabular):
    """What is known of the level after each observation, along the last axis."""

    y: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    #: The share of each surprise that the mean took up.
    gain: np.ndarray
    log_marginal: Any

    @property
    def last(self) -> Normal:
        """The posterior at the end, which is the prior for further observations."""
        return Normal(self.mean[..., -1], self.sd[..., -1], log_marginal=self.log_marginal)

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The level's credible interval after each observation."""
        reach = -ndtri((1 - inner_chance("level", level)) / 2) * self.sd
        return self.mean - reach, self.mean + reach

    def table(self) -> Table:
        series, step = np.divmod(np.arange(self.y.size), self.y.shape[-1])
        columns = {name: getattr(self, name).ravel() for name in ("y", "mean", "sd", "gain")}
        if self.y.ndim > 1:
            return Table("Kalman filter", {"series": series, "step": step, **columns})
        note = f"Log marginal likelihood {self.log_marginal:.6f}."
        return Table("Kalman filter", {"step": step, **columns}, [note])

    def plot(self, ax: Any = None) -> Any:
        if self.y.ndim > 1:
            raise InputError("plot shows one series; filter the one that you want by itself.")
        ax, steps = plots.new_axes() if ax is None else ax, np.arange(len(self.y))
        ax.plot(steps, self.y, ".", color="0.55", label="observed")
        ax.plot(steps, self.mean, color=plots.colour(0), label="level, with its 95% interval")
        ax.fill_between(steps, *self.interval(), color=plots.colour(0), alpha=0.2, linewidth=0)
        ax.set(xlabel="step")
        return plots.finish(ax)


def kalman(y: Any, *, prior: Normal, sd: Any, drift: Any) -> Filtered:
    """Follow a level that moves by a normal step before each observation.

    Args:
        y: the observations along the last axis; NaN where there was none.
        prior: the level before the first step.
        sd: of an observation about the level; one number, or one for each.
        drift: the sd of a step, likewise. With 0 this is `prior.update(y, sd=sd)`.
    """
    if not isinstance(prior, Normal):
        raise InputError(f"prior must be a jt.bayes.Normal(mean, sd); got {prior!r}.")
    sd, drift = aligned(sd, y), aligned(drift, y)
    y, step = np.atleast_1d(floats("y", y)), finite("drift", drift)
    y, noise, step, *start = together(
        y=require("y", y, ~np.isinf(y), "finite, or NaN if missing"),
        sd=floats("sd", sd),
        drift=require("drift", step, (step >= 0) & (step < 1e75), "from 0 to 1e75") ** 2,
        prior_mean=np.expand_dims(prior.mean, -1),
        prior_sd=np.expand_dims(prior.sd, -1) ** 2,
    )
    if not y.size:
        raise InputError("y has no observations.")
    seen = ~np.isnan(y)
    noise = np.where(seen, noise, 1.0)
    noise = require("sd", noise, (noise > 1e-75) & (noise < 1e75), "positive, 1e-75 to 1e75") ** 2
    values, (first_mean, first_variance) = np.where(seen, y, 0.0), (a[..., :1] for a in start)
    mean, variance = _filtered(first_mean, first_variance, values, seen / noise, step)
    ahead = np.concatenate([first_variance, variance[..., :-1]], -1) + step
    surprise = values - np.concatenate([first_mean, mean[..., :-1]], -1)
    logs = -(np.log(ahead + noise) + surprise**2 / (ahead + noise)) / 2 - HALF_LOG_TWO_PI
    marginal = prior.log_marginal + np.where(seen, logs, 0.0).sum(-1)
    return Filtered(y, mean, np.sqrt(variance), seen * variance / noise, marginal)


def _filtered(*given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the first mean and variance, and each step's value, precision and drift's variance."""
    # One series runs on Python's floats, which are several times as fast as NumPy's.
    (mean,), (variance,), *series = (
        np.ascontiguousarray(a).data if a.ndim == 1 else np.moveaxis(a, -1, 0) for a in given
    )
    means, variances = [], []
    for value, precision, moved in zip(*series, strict=True):
        ahead = variance + moved
        variance = ahead / (1.0 + ahead * precision)
        mean = mean + variance * precision * (value - mean)
        means.append(mean)
        variances.append(variance)
    return np.moveaxis(np.array(means, float), 0, -1), np.moveaxis(
        np.array(variances, float), 0, -1
    )

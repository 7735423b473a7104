"""Each built-in model without covariates, at a point, beside the same law in SciPy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

import jaxtests as jt


class Case(NamedTuple):
    model: jt.Model
    truth: dict
    #: From the parameters to a frozen SciPy distribution.
    law: Callable


def negative_binomial(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion))


CASES = [
    Case(jt.models.bernoulli(), {"p": 0.3}, lambda p: stats.bernoulli(p)),
    Case(jt.models.binomial(12), {"p": 0.7}, lambda p: stats.binom(12, p)),
    Case(jt.models.poisson(), {"rate": 4.5}, lambda rate: stats.poisson(rate)),
    Case(jt.models.negative_binomial(), {"mean": 5.0, "dispersion": 0.6}, negative_binomial),
    Case(
        jt.models.categorical(3),
        {"p": np.array([0.2, 0.5, 0.3])},
        lambda p: stats.rv_discrete(values=(range(3), p))(),
    ),
    Case(jt.models.normal(), {"mean": -1.0, "sd": 2.0}, lambda mean, sd: stats.norm(mean, sd)),
    Case(jt.models.exponential(), {"rate": 3.0}, lambda rate: stats.expon(scale=1 / rate)),
    Case(
        jt.models.gamma(),
        {"shape": 0.7, "rate": 2.0},
        lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    ),
    Case(jt.models.beta(), {"a": 0.8, "b": 3.0}, lambda a, b: stats.beta(a, b)),
    Case(
        jt.models.weibull(),
        {"shape": 1.7, "scale": 3.0},
        lambda shape, scale: stats.weibull_min(shape, scale=scale),
    ),
    Case(
        jt.models.student_t(),
        {"df": 3.0, "loc": 1.0, "scale": 2.0},
        lambda df, loc, scale: stats.t(df, loc, scale),
    ),
    Case(
        jt.models.cauchy(), {"loc": 1.0, "scale": 0.5}, lambda loc, scale: stats.cauchy(loc, scale)
    ),
]

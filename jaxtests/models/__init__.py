"""Built-in models. An argument fixes that parameter: `normal(sd=1.0)` estimates only the mean."""

from jaxtests.models.continuous import (
    beta,
    cauchy,
    exponential,
    gamma,
    normal,
    shifted_exponential,
    student_t,
    uniform,
    weibull,
)
from jaxtests.models.discrete import bernoulli, binomial, categorical, negative_binomial, poisson
from jaxtests.models.linear import logistic

__all__ = [
    "bernoulli",
    "beta",
    "binomial",
    "categorical",
    "cauchy",
    "exponential",
    "gamma",
    "logistic",
    "negative_binomial",
    "normal",
    "poisson",
    "shifted_exponential",
    "student_t",
    "uniform",
    "weibull",
]

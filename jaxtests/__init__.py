"""Write a log-likelihood once; get its LR, score and Wald tests and their true error rates.

Importing jaxtests turns on JAX's 64-bit mode.
"""

from jaxtests import models, samplers
from jaxtests.base.model import Model, Support
from jaxtests.base.parameters import Parameter, interval, nonnegative, positive, real, simplex
from jaxtests.base.status import Status
from jaxtests.inference.fisher import information
from jaxtests.inference.fitting import Fit, fit
from jaxtests.inference.hypotheses import (
    ChiSquareTest,
    Trinity,
    lr_test,
    score_test,
    trinity,
    wald_test,
)
from jaxtests.inference.rates import Power, Rate, power
from jaxtests.support.errors import FitError, InputError, JaxtestsError, ModelError, SeparationError

__version__ = "0.1.0"

__all__ = [
    "ChiSquareTest",
    "Fit",
    "FitError",
    "InputError",
    "JaxtestsError",
    "Model",
    "ModelError",
    "Parameter",
    "Power",
    "Rate",
    "SeparationError",
    "Status",
    "Support",
    "Trinity",
    "fit",
    "information",
    "interval",
    "lr_test",
    "models",
    "nonnegative",
    "positive",
    "power",
    "real",
    "samplers",
    "score_test",
    "simplex",
    "trinity",
    "wald_test",
]

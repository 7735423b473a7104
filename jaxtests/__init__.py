"""Write a log-likelihood once; get its LR, score and Wald tests and their true error rates.

Importing jaxtests turns on JAX's 64-bit mode.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxtests import models, samplers
from jaxtests.base.model import Model, Support
from jaxtests.base.parameters import Parameter, interval, nonnegative, positive, real, simplex
from jaxtests.base.status import Status
from jaxtests.checks.derivations import assert_correct, check
from jaxtests.checks.findings import Checks
from jaxtests.inference.curves import Interval, Profile
from jaxtests.inference.fisher import information
from jaxtests.inference.fitting import Fit, fit
from jaxtests.inference.groups import grouped, k_sample
from jaxtests.inference.hypotheses import lr_test, score_test, trinity, wald_test
from jaxtests.inference.planning import SampleSize, asymptotic_power, sample_size
from jaxtests.inference.rates import Power, Rate, power
from jaxtests.inference.resampling import Bootstrap
from jaxtests.inference.verdicts import HypothesisTest, Trinity
from jaxtests.support.errors import (
    FitError,
    InputError,
    JaxtestsError,
    JaxtestsWarning,
    ModelError,
    SeparationError,
)

if TYPE_CHECKING:
    from jaxtests import bayes, classify, decision, optimal, sequential
    from jaxtests.front.sweeps.calls import read_sweep, replay, sweep
    from jaxtests.front.sweeps.replays import Replay
    from jaxtests.regression.designs import Design, design
    from jaxtests.regression.fits import GlmFit
    from jaxtests.regression.fitting import glm, score_scan
    from jaxtests.regression.nesting import NestedTest, anova
    from jaxtests.regression.scorecards import Scorecard
    from jaxtests.regression.selection import Selection, stepwise

__version__ = "0.1.0"

__all__ = [
    "Bootstrap",
    "Checks",
    "Design",
    "Fit",
    "FitError",
    "GlmFit",
    "HypothesisTest",
    "InputError",
    "Interval",
    "JaxtestsError",
    "JaxtestsWarning",
    "Model",
    "ModelError",
    "NestedTest",
    "Parameter",
    "Power",
    "Profile",
    "Rate",
    "Replay",
    "SampleSize",
    "Scorecard",
    "Selection",
    "SeparationError",
    "Status",
    "Support",
    "Trinity",
    "anova",
    "assert_correct",
    "asymptotic_power",
    "bayes",
    "check",
    "classify",
    "decision",
    "design",
    "fit",
    "glm",
    "grouped",
    "information",
    "interval",
    "k_sample",
    "lr_test",
    "models",
    "nonnegative",
    "optimal",
    "positive",
    "power",
    "read_sweep",
    "real",
    "replay",
    "sample_size",
    "samplers",
    "score_scan",
    "score_test",
    "sequential",
    "simplex",
    "stepwise",
    "sweep",
    "trinity",
    "wald_test",
]

# These need pandas and formulaic, which take a second to import.
_ON_FIRST_USE = {
    **dict.fromkeys(["Design", "design"], "regression.designs"),
    **dict.fromkeys(["glm", "score_scan"], "regression.fitting"),
    **dict.fromkeys(["NestedTest", "anova"], "regression.nesting"),
    **dict.fromkeys(["Selection", "stepwise"], "regression.selection"),
    "GlmFit": "regression.fits",
    **dict.fromkeys(["read_sweep", "replay", "sweep"], "front.sweeps.calls"),
    "Replay": "front.sweeps.replays",
    "Scorecard": "regression.scorecards",
}
_SUBPACKAGES = ("bayes", "classify", "decision", "optimal", "sequential")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"jaxtests.{name}")
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'jaxtests' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxtests.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""The most powerful test of one simple hypothesis against another, in whichever form they come."""

import dataclasses
from typing import Any, Literal

import numpy as np

from jaxtests.base.model import Model
from jaxtests.inference.jobs import Settings
from jaxtests.optimal.exact import MostPowerful, most_powerful
from jaxtests.optimal.families import AVAILABLE, reduction_for
from jaxtests.optimal.karlin_rubin import UniformlyBest, build
from jaxtests.optimal.laws import read_hypotheses
from jaxtests.optimal.points import Point, whole_point
from jaxtests.optimal.simulated import Simulated, replicates_for, simulate_best
from jaxtests.optimal.simulation import Experiment
from jaxtests.support.errors import InputError, probability, unknown

Method = Literal["exact", "simulation"] | None


def neyman_pearson(
    f0: Any,
    f1: Any = None,
    *,
    alpha: float = 0.05,
    h0: Point | None = None,
    h1: Point | None = None,
    n: int | None = None,
    x: Any = None,
    method: Method = None,
    reps: int = 100_000,
    seed: int = 0,
    settings: Settings = None,
    progress: bool | None = None,
) -> MostPowerful | UniformlyBest | Simulated:
    """The most powerful test of level `alpha`: reject where the likelihood ratio is largest.

    Call it as `neyman_pearson(f0, f1)`, or as `neyman_pearson(model, h0=..., h1=..., n=...)`.

    Args:
        f0, f1: the null and the alternative: vectors or dicts of probabilities, or frozen SciPy
            distributions. Or a `Model` alone.
        alpha: the level.
        h0, h1: the value of every parameter of the model under each hypothesis.
        n, x, settings: how the data are collected, as for `jt.power`.
        method: by default, exact where `ump` has the test, and otherwise by simulation.
        reps, seed, progress: the simulation, which draws `reps` data sets under each hypothesis.

    >>> from scipy import stats
    >>> test = neyman_pearson(stats.poisson(5), stats.poisson(10))
    >>> test.region, round(test.gamma, 4), round(test.power, 4)
    ([(10.0, inf)], 0.5011, 0.6048)
    """
    alpha = probability("alpha", alpha, 0.05)
    experiment = Experiment(f0, n, x, settings, seed, progress)
    if not is_model_form(experiment, f1, h0, h1):
        if method not in (None, "exact"):
            raise InputError("tests between laws are always exact; method is for a jt.Model.")
        with np.errstate(all="ignore"):
            return most_powerful(read_hypotheses({"f0": f0, "f1": f1}), alpha)
    parameters = experiment.parameters()
    null, other = whole_point(parameters, h0, "h0"), whole_point(parameters, h1, "h1")
    changed = [name for name in parameters if np.any(null[name] != other[name])]
    if not changed:
        raise InputError("h0 and h1 are the same point, so no test can tell them apart.")
    if is_exact(experiment, changed, method):
        return exact_best(experiment, changed[0], null, other, alpha)
    return simulate_best(experiment, [null, other], np.ones(1), alpha, replicates_for(alpha, reps))


def is_model_form(experiment: Experiment, f1: Any, h0: Any, h1: Any) -> bool:
    """Whether the hypotheses are points of a model, rather than laws. A mix is an error."""
    if isinstance(experiment.model, Model):
        if f1 is not None or h0 is None or h1 is None:
            raise InputError("with a model, give the hypotheses by keyword: h0=..., h1=....")
        return True
    if any(
        given is not None for given in (h0, h1, experiment.n, experiment.x, experiment.settings)
    ):
        raise InputError(
            "h0, h1, n, x and settings need a jt.Model, such as jt.models.poisson(). Laws describe "
            "all the data, so for n observations give the laws of a sufficient statistic."
        )
    return False


def is_exact(experiment: Experiment, changed: list[str], method: Method) -> bool:
    """Whether to find the best test exactly, for hypotheses that differ in those parameters."""
    if method not in (None, "exact", "simulation"):
        raise InputError(unknown("method", method, ["exact", "simulation"]))
    model = experiment.model
    exists = len(changed) == 1 and reduction_for(model, changed[0], model.names) is not None
    if method == "exact" and not exists:
        raise InputError(
            f"there is an exact test only where the hypotheses differ in one parameter of "
            f"{AVAILABLE}. Leave method out to simulate."
        )
    return exists and method != "simulation" and experiment.settings is None


def exact_best(
    experiment: Experiment, parameter: str, h0: Point, h1: Point, alpha: float
) -> UniformlyBest:
    side: Any = "greater" if h1[parameter] > h0[parameter] else "less"
    test = build(experiment.model, parameter, h0, experiment.n, side, alpha)
    return dataclasses.replace(test, truth={name: float(value) for name, value in h1.items()})

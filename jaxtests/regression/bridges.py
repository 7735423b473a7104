"""A fitted GLM as a `Model` with its data, so that every kind of null and calibration applies."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxtests import samplers
from jaxtests.base.model import Model
from jaxtests.base.parameters import nonnegative, positive, real
from jaxtests.base.runtime import Array, Tree
from jaxtests.base.space import Params
from jaxtests.inference.curves import Interval
from jaxtests.inference.ends import cutoff
from jaxtests.inference.fitting import fit
from jaxtests.inference.hypotheses import Options, trinity
from jaxtests.inference.linear.rows import expected_weight
from jaxtests.inference.resampling import Bootstrap
from jaxtests.inference.verdicts import Trinity
from jaxtests.models.responses import GlmFamily
from jaxtests.regression.analysis import Analysis
from jaxtests.regression.comparisons import find_terms
from jaxtests.regression.equations import Equation
from jaxtests.support.errors import InputError, unknown

_MOST_NUMBERS = 2**28

# Each takes a key, the mean, and the number of trials, the dispersion or alpha.
_DRAWS = {
    "binomial": lambda key, mean, trials: samplers.binomial(key, trials, mean) / trials,
    "poisson": lambda key, mean, _: samplers.poisson(key, mean),
    "gaussian": lambda key, mean, variance: mean + jnp.sqrt(variance) * samplers.normal(key),
    "gamma": lambda key, mean, spread: mean * spread * samplers.gamma(key, 1 / spread),
    "negative_binomial": samplers.negative_binomial,
}


class _Coefficients(dict):
    def __missing__(self, name: str) -> None:
        raise InputError(f"the function uses an aliased or {unknown('coefficient', name, self)}")


class Bridge(NamedTuple):
    """`model` has `beta`, labelled by coefficient, and any `alpha` or `dispersion`."""

    model: Model
    y: np.ndarray
    x: dict[str, np.ndarray]
    #: The position among the fit's rows of each row here.
    rows: np.ndarray
    names: list[str]

    def in_coefficients(self, function: Callable[..., Any]) -> Callable[[Params], Any]:
        """A function of a dict by coefficient, as one of the model's parameters."""

        def of_params(params: Params) -> Any:
            others = {name: value for name, value in params.items() if name != "beta"}
            return function(_Coefficients(zip(self.names, params["beta"], strict=True), **others))

        return of_params


def bridge(analysis: Analysis, equation: Equation, *, to_draw: bool, tested: Any = ()) -> Bridge:
    """Unless data are to be drawn or it is `tested`, an estimated dispersion stays at its value."""
    study, estimate = analysis.study, analysis.estimate
    settings, extras = study.settings, study.extras
    family = settings.family._replace(is_signed=False)
    distribution, kept = family.distribution, np.flatnonzero(~equation.aliased)
    if settings.firth:
        raise InputError("this is for unpenalised fits. A Firth fit has drop1 and confint.")
    if any(term.spent_df for term in study.terms):
        raise InputError(
            "weights of evidence are learnt from the response, so refits on them would overstate "
            "the evidence. Use drop1 without calibration, or code the bins as dummies."
        )
    counts = extras.get("freq_weights", np.ones(study.matrix.count))
    if np.any(counts % 1) or counts.sum() * (len(kept) + 4) > _MOST_NUMBERS:
        raise InputError(
            "this repeats each row by its frequency weight, so the weights must be whole numbers, "
            f"and rows times columns at most {_MOST_NUMBERS:,}. Use drop1 or anova."
        )
    is_scaled = analysis.dispersion != 1 or "var_weights" in extras
    if to_draw and is_scaled and not distribution.has_dispersion:
        raise InputError(
            f"a {family.name} model with a dispersion or variance weights has no distribution to "
            "draw from. Use the negative binomial, or robust=True."
        )
    rows = np.arange(len(counts)).repeat(counts.astype(int))
    offset = study.response.offset
    x = {
        "x": study.matrix.pick(kept).read(slice(0, len(counts))).T[rows],
        "offset": np.zeros(len(rows)) if offset is None else offset[rows],
        "weight": (study.response.weights / counts)[rows],
        "fixed": np.full(
            len(rows), estimate.alpha if distribution.has_alpha else analysis.dispersion
        ),
    }
    names = [equation.names[j] for j in kept]
    start = np.where(estimate.regular, estimate.theta, 0.0)[kept]
    params = {"beta": real(start if estimate.asymptote is None else 0 * start, labels=names)}
    is_free = to_draw or "dispersion" in tested or settings.dispersion == "mle"
    if study.response.estimates_alpha:
        params["alpha"] = nonnegative(max(estimate.alpha, 0.1 / max(study.response.y.mean(), 1)))
    elif distribution.has_dispersion and isinstance(settings.dispersion, str) and is_free:
        params["dispersion"] = positive(analysis.dispersion)
    # The extra parameter is orthogonal to beta, so its information matters only if it is tested.
    is_exact = all(name not in tested or (name, tested[name]) == ("alpha", 0) for name in params)
    scale = 1.0 if distribution.has_dispersion else analysis.dispersion
    rules = _Rules(family, np.array([scale]), is_binary=settings.family.is_signed)
    model = Model(
        rules.logpdf,
        params,
        sample=rules.sample,
        information=rules.information if is_exact else None,
        name=f"{family.name} GLM",
    )
    return Bridge(model, study.response.y[rows], x, rows, names)


@dataclasses.dataclass(frozen=True)
class _Rules:
    family: GlmFamily
    #: A quasi-likelihood's dispersion.
    scale: np.ndarray
    is_binary: bool

    def _parts(self, params: Params, x: Tree) -> tuple[Array, Array]:
        extra = params.get("alpha", params.get("dispersion", x["fixed"]))
        return x["x"] @ params["beta"] + x["offset"], extra

    def logpdf(self, params: Params, y: Array, x: Tree) -> Array:
        (eta, extra), distribution = self._parts(params, x), self.family.distribution
        half = self.family._replace(is_signed=self.is_binary).deviance(eta, y, extra) / 2
        if distribution.has_dispersion:
            spread = extra / x["weight"]
            return distribution.saturated(y, spread) - half / spread
        saturated = distribution.saturated(y, extra) if distribution.has_alpha else 0.0
        return (saturated - half) * x["weight"] / self.scale[0]

    def sample(self, key: Array, params: Params, x: Tree) -> Array:
        (eta, extra), distribution = self._parts(params, x), self.family.distribution
        mean = self.family.link.mean(eta)
        if self.is_binary:
            return 1.0 * (samplers.uniform(key) < mean)
        size = extra / x["weight"] if distribution.has_dispersion else x["weight"]
        return _DRAWS[distribution.name](key, mean, extra if distribution.has_alpha else size)

    def information(self, params: Params, x: Tree) -> Array:
        eta, extra = self._parts(params, x)
        weight = expected_weight(self.family, eta, extra)
        share = x["weight"] / (extra if self.family.distribution.has_dispersion else self.scale[0])
        block = share * weight * jnp.outer(x["x"], x["x"])
        if len(params) == 1:
            return block
        own = share * weight**2 / 2 if "alpha" in params else 0.5 / extra**2
        return jax.scipy.linalg.block_diag(block, own[None, None])


def three_tests(
    analysis: Analysis, equation: Equation, null: Any, options: Options, scope: Mapping[str, Any]
) -> Trinity:
    study = analysis.study
    if not callable(null) and not isinstance(null, Mapping):
        columns = study.columns(find_terms(study, null, "null", scope))
        null = {equation.names[j]: 0.0 for j in columns if not equation.aliased[j]}
    extras = {} if callable(null) else {k: v for k, v in null.items() if k not in equation.names}
    to_draw = options.get("calibration") is not None
    found = bridge(analysis, equation, to_draw=to_draw, tested=extras)
    for name in () if callable(null) else null:
        if name not in found.names and (name == "beta" or name not in found.model.names):
            choices = [*found.names, *found.model.names[1:]]
            raise InputError(f"null names an aliased or {unknown('coefficient', name, choices)}")
    if callable(null):
        null = found.in_coefficients(null)
    elif coefficients := {name: value for name, value in null.items() if name not in extras}:
        null = extras | {"beta": coefficients}
    options = {"robust": study.settings.errors.startswith("sandwich"), **options}
    clusters = (
        study.clusters(options["clusters"])
        if options.get("clusters") is not None
        else study.extras.get("clusters")
    )
    if clusters is not None and (options["robust"] or "clusters" in options):
        options["clusters"] = clusters[found.rows]
    tests = trinity(found.model, found.y, found.x, null=null, **options)
    if (
        "dispersion" in found.model.names
        or options.get("clusters") is not None
        or analysis.reference_df == np.inf
    ):
        return tests
    lr, score, wald = (
        dataclasses.replace(test, law=dataclasses.replace(test.law, df_resid=analysis.df_resid))
        for test in (tests.lr, tests.score, tests.wald)
    )
    # A robust score statistic does not use the dispersion, so it keeps chi-square, as in drop1.
    return Trinity(lr, tests.score if options["robust"] else score, wald)


def calibrated(
    analysis: Analysis, equation: Equation, frame: pd.DataFrame, bootstrap: Bootstrap
) -> pd.DataFrame:
    """`drop1`'s table with a bootstrap's statistics and p-values."""
    for term in frame.index[frame["df"] > 0]:
        tests = three_tests(
            analysis, equation, term, {"calibration": bootstrap, "throw": False}, {}
        )
        for test in (tests.lr, tests.score, tests.wald):
            columns = [test.name + end for end in ("", "_pvalue", "_log_pvalue", "_pvalue_se")]
            frame.loc[term, columns] = [
                test.statistic,
                test.pvalue,
                test.log_pvalue,
                test.pvalue_se,
            ]
        frame.loc[term, "note"] = bootstrap.title
    return frame


def function_interval(
    analysis: Analysis,
    equation: Equation,
    function: Callable[..., Any],
    level: float,
    method: Any,
    alternative: Any,
    bootstrap: Bootstrap | None,
) -> Interval:
    found, extras = bridge(analysis, equation, to_draw=bootstrap is not None), analysis.study.extras
    is_robust = analysis.study.settings.errors.startswith("sandwich")
    clusters = extras["clusters"][found.rows] if "clusters" in extras else None
    refit = fit(found.model, found.y, found.x, robust=is_robust, clusters=clusters, throw=False)
    asked = level
    if bootstrap is None and clusters is None:
        # The normal level that has the same cut-off as t.
        cut, sides = cutoff(level, alternative, analysis.reference_df)
        asked = 1 - len(sides) * math.erfc(cut / math.sqrt(2)) / 2
    interval = refit.interval(
        found.in_coefficients(function),
        asked,
        method=method,
        alternative=alternative,
        calibration=bootstrap,
    )
    return dataclasses.replace(interval, level=level)

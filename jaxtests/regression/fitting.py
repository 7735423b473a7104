"""`glm` and `score_scan`."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from jaxtests.regression import comparisons
from jaxtests.regression.analysis import Analysis, analyse
from jaxtests.regression.fits import GlmFit
from jaxtests.regression.formulas.parsing import callers_variables
from jaxtests.regression.options import GlmOptions
from jaxtests.regression.study import Study, prepare
from jaxtests.support.errors import InputError, SeparationError


def glm(formula: Any, data: Any, **options: Unpack[GlmOptions]) -> "GlmFit":
    """Fit a generalised linear model: `glm(formula, frame)`, or `glm(y, x)` on arrays.

    Rows of a frame with missing values are dropped and counted. Aliased columns are named and
    left out. Separated data give a warning, and a fit whose infinite coefficients are marked.

    Args:
        formula: such as `"bad ~ age + C(grade)"`; or the response.
        data: a pandas or polars frame, or a dict of columns; or the covariates, to which an
            intercept is added unless one of them is constant or `intercept=False`.
        family: `"binomial"` (the default), `"poisson"`, `"gaussian"`, `"gamma"` or
            `"negative_binomial"`.
        link: by default R's: logit, log, identity, inverse and log.
        event: the level of a binary response to model, unless it is 1 or true.
        trials: with it, a binomial response counts events. A column's name or an array, like the
            next three.
        offset: added to the linear predictor.
        freq_weights: how many times each row occurred.
        var_weights: each row's variance is divided by its weight.
        firth: penalise the likelihood, which keeps estimates finite under separation.
        errors: `"expected"` or `"observed"` information, `"sandwich"` or `"sandwich-observed"`.
        dispersion: `"pearson"` (the default for Gaussian and gamma), `"mle"` or a number.
        chi_square: use the normal and chi-square where the default is t and F.
        alpha: fixes the negative binomial's variance at `mu + alpha mu^2`.
        coding: `"treatment"` or `"effect"`, for factors whose term does not say.
        ref_levels: reference levels by column, as in `{"grade": "B"}`.

    >>> import jaxtests as jt
    >>> fit = jt.glm("y ~ arm", {"y": [2, 4, 5, 7], "arm": list("aabb")}, family="poisson")
    >>> round(fit.params["arm[T.b]"], 6)
    0.693147
    """
    study = prepare(formula, data, options, callers_variables())
    require_variation(study)
    return GlmFit.of(analyse(study), warn=True)


def require_variation(study: Study) -> None:
    signs = study.settings.family.attraction(study.response.y[:1])
    tested = any(term.factors for term in study.terms)
    if tested and signs[0] and not study.settings.firth and np.ptp(study.response.y) == 0:
        raise SeparationError(
            f"{study.target.name} has {'only' if signs[0] > 0 else 'no'} events in the "
            f"{study.matrix.count:,} rows used, so there is nothing to model. Check the event "
            f"level, and the {study.dropped:,} rows dropped for missing values."
        )


def score_scan(fit: GlmFit, columns: Any) -> pd.DataFrame:
    """The score test of adding each column of a wide array or frame, with no refit.

    An array, which may be memory-mapped and of any numeric dtype, is read a block at a time. It
    has a row for each row of the fit's data.
    """
    return comparisons.scan(analysis_of(fit), columns)


def analysis_of(fit: GlmFit) -> Analysis:
    if not isinstance(fit, GlmFit):
        raise InputError(f"this takes a fit from jt.glm; got {type(fit).__name__}.")
    return fit.analysis()

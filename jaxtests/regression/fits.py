"""`glm` and the fit that it returns."""

import dataclasses
import functools
import itertools
import operator
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from jaxtests.base.status import Status
from jaxtests.inference.curves import Interval, Profile
from jaxtests.inference.ends import Method, interval_method, wald_limits
from jaxtests.inference.hypotheses import Options
from jaxtests.inference.references import Alternative
from jaxtests.inference.resampling import Bootstrap
from jaxtests.inference.verdicts import Trinity
from jaxtests.regression import bridges, comparisons, predictions, summaries
from jaxtests.regression.analysis import Analysis, analyse
from jaxtests.regression.equations import Equation
from jaxtests.regression.formulas.parsing import callers_variables, parse_terms
from jaxtests.regression.intervals import coefficient_intervals, curve
from jaxtests.regression.options import Errors, GlmOptions
from jaxtests.regression.scorecards import Scorecard
from jaxtests.regression.study import Study, prepare
from jaxtests.regression.summaries import Checks, Measures, Overall
from jaxtests.support.errors import (
    InputError,
    JaxtestsWarning,
    SeparationError,
    unknown,
)
from jaxtests.support.files import write_atomically
from jaxtests.support.tables import Table, Tabular

SELECTION_NOTE = "These p-values and intervals are not adjusted for selection on the same data."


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


def _measure(name: str, doc: str) -> Any:
    return property(lambda fit: getattr(fit.measures, name), doc=doc)


class GlmFit(Tabular):
    """A fitted generalised linear model. Figures that need refits are computed on first use."""

    def __init__(self, equation: Equation, notes: list[str], analysis: Analysis | None) -> None:
        self.equation, self.notes, self._analysis = equation, notes, analysis

    @staticmethod
    def of(analysis: Analysis, *, warn: bool = False, selected: bool = False) -> "GlmFit":
        equation = Equation.of(analysis)
        if warn and analysis.estimate.asymptote is not None:
            note = summaries.separation_note(analysis, equation)
            warnings.warn(note, JaxtestsWarning, stacklevel=3)
        notes = summaries.notes_of(analysis, equation) + [SELECTION_NOTE] * selected
        return GlmFit(equation, notes, analysis)

    nobs = _measure("nobs", "The rows used, or the sum of their frequency weights.")
    dropped = _measure("dropped", "The rows left out for missing values.")
    df_resid = _measure("df_resid", "`nobs` less the coefficients that are not aliased.")
    loglik = _measure("loglik", "The log-likelihood, or its supremum, without any penalty.")
    penalised_loglik = _measure("penalised_loglik", "With Firth's penalty; else NaN.")
    deviance = _measure("deviance", "At unit dispersion.")
    pearson_chi2 = _measure("pearson_chi2", "At unit dispersion.")
    alpha = _measure("alpha", "The negative binomial's; R's theta is 1 / alpha.")
    alpha_se = _measure("alpha_se", "The standard error of `alpha`.")

    @property
    def names(self) -> list[str]:
        """The coefficients, in the order of `cov`."""
        return self.equation.names

    @property
    def terms(self) -> list[str]:
        return [term.name for term in self.equation.terms if term.factors]

    @property
    def params(self) -> dict[str, float]:
        """NaN where aliased. Under separation, infinite; NaN if either sign would serve."""
        return self._named(self.equation.estimates)

    @property
    def se(self) -> dict[str, float]:
        return self._named(self.equation.errors)

    @property
    def cov(self) -> np.ndarray:
        root = np.where(np.isnan(self.equation.errors)[:, None], np.nan, self.equation.root)
        return root @ root.T if root.size else np.full((len(root),) * 2, np.nan)

    @property
    def pvalues(self) -> dict[str, float]:
        """From Wald tests; in a Firth fit, from penalised LR tests."""
        return self._named(np.exp(self._log_pvalues))

    @property
    def dispersion(self) -> float:
        return self.equation.dispersion

    @property
    def aic(self) -> float:
        return -2 * self.loglik + 2 * self.measures.parameter_count

    @property
    def bic(self) -> float:
        return -2 * self.loglik + float(np.log(self.nobs)) * self.measures.parameter_count

    @property
    def null_deviance(self) -> float:
        return self.overall.null_deviance

    @property
    def global_tests(self) -> pd.DataFrame:
        """The LR, score and Wald tests of every term but the intercept."""
        return pd.DataFrame(self.overall.columns()).set_index("test")

    @property
    def aliased(self) -> list[str]:
        return list(itertools.compress(self.names, self.equation.aliased))

    @property
    def separated(self) -> list[str]:
        """The terms that have infinite coefficients."""
        return summaries.separated_terms(self.equation)

    @property
    def hauck_donner(self) -> list[str]:
        """The coefficients whose Wald statistic would fall if they grew."""
        return list(itertools.compress(self.names, self.checks.hauck_donner))

    @property
    def status(self) -> Status:
        if self.equation.infinite.any():
            return Status.SEPARATED
        return Status.EDGE if self.alpha == 0 else Status.OK

    @property
    def ok(self) -> bool:
        """Whether every coefficient that is not aliased is finite."""
        return not self.equation.infinite.any()

    @functools.cached_property
    def measures(self) -> Measures:
        assert self._analysis is not None
        return Measures.of(self._analysis)

    @functools.cached_property
    def checks(self) -> Checks:
        return Checks.of(self.analysis(), self.equation)

    @functools.cached_property
    def overall(self) -> Overall:
        return Overall.of(self.analysis())

    def analysis(self) -> Analysis:
        """The fit with its data, which must be as they were."""
        if self._analysis is None:
            raise InputError("a loaded fit holds no data. It predicts; for this, fit it again.")
        self._analysis.require_unchanged()
        return self._analysis

    def confint(
        self,
        level: float = 0.95,
        *,
        method: Method | None = None,
        alternative: Alternative = "two-sided",
        calibration: Bootstrap | None = None,
        names: str | Sequence[str] | None = None,
    ) -> dict[str, tuple[float, float]]:
        """Each coefficient's `(low, high)`. The options are those of `jt.Fit.confint`."""
        equation, wanted = self.equation, self.names if names is None else np.ravel(names).tolist()
        columns = np.array([self._position(name) for name in wanted], int)
        method, bootstrap = interval_method(method, calibration, is_robust=self._is_robust)
        if method == "wald":
            given = equation.estimates, equation.errors, level, alternative, equation.reference_df
            limits = np.transpose(wald_limits(*given))[columns]
        elif bootstrap is None:
            limits = coefficient_intervals(self.analysis(), equation, columns, level, alternative)
        else:
            options: Any = {"alternative": alternative, "calibration": bootstrap}
            limits = np.array(
                [
                    [np.nan] * 2
                    if name in self.aliased
                    else list(self.interval(operator.itemgetter(name), level, **options))
                    for name in wanted
                ]
            )
        return dict(zip(wanted, map(tuple, limits.tolist()), strict=True))

    def interval(
        self,
        function: Callable[[dict[str, Any]], Any],
        level: float = 0.95,
        *,
        method: Method | None = None,
        alternative: Alternative = "two-sided",
        calibration: Bootstrap | None = None,
    ) -> Interval:
        """The interval for one number that is a function of the coefficients, a dict by name."""
        method, bootstrap = interval_method(method, calibration, is_robust=self._is_robust)
        given = function, level, method, alternative, bootstrap
        return bridges.function_interval(self.analysis(), self.equation, *given)

    def profile(self, name: str, values: Any = None, *, level: float = 0.95) -> Profile:
        """The profile likelihood of one coefficient, at `values` or across its interval."""
        if name in self.aliased:
            raise InputError(f"{name} is aliased, so the likelihood does not depend on it.")
        return curve(self.analysis(), self.equation, self._position(name), values, level)

    def trinity(self, null: Any, **options: Unpack[Options]) -> Trinity:
        """The three tests of any null, with the options of `jt.trinity`.

        `null` is a term or a list of terms to leave out; a dict of values by coefficient, or for
        `"alpha"` or `"dispersion"`; or a function of the coefficients that is zero under the null.
        """
        scope = callers_variables()
        return bridges.three_tests(self.analysis(), self.equation, null, options, scope)

    def _position(self, name: str) -> int:
        if name not in self.names:
            raise InputError(unknown("coefficient", name, self.names))
        return self.names.index(name)

    @property
    def _is_robust(self) -> bool:
        """A loaded fit cannot be refitted either, so it too has only Wald's intervals."""
        return self._analysis is None or self._analysis.study.settings.errors.startswith("sandwich")

    def odds_ratios(self, level: float = 0.95, *, method: Method | None = None) -> pd.DataFrame:
        """exp of each coefficient and its interval. With a log link these are ratios of means."""
        link = self.equation.family.link.name
        if link not in ("logit", "log"):
            raise InputError(f"coefficients under the {link} link are not log odds or log ratios.")
        ends = list(self.confint(level, method=method).values())
        logs = np.column_stack([self.equation.estimates, ends])
        columns = ["odds_ratio" if link == "logit" else "ratio", "low", "high"]
        with np.errstate(over="ignore"):
            return pd.DataFrame(np.exp(logs), pd.Index(self.names, name="coefficient"), columns)

    def with_errors(self, errors: Errors = "sandwich", *, clusters: Any = None) -> "GlmFit":
        """The same estimates with another kind of standard error.

        `clusters`, a column's name or each row's label, allows a sandwich dependence within each.
        """
        analysis = self.analysis()
        study = analysis.study
        extras = {name: values for name, values in study.extras.items() if name != "clusters"}
        if clusters is not None:
            if not str(errors).startswith("sandwich"):
                raise InputError("clusters go with sandwich errors only.")
            extras["clusters"] = study.clusters(clusters)
        settings = dataclasses.replace(study.settings, errors=errors)
        study = dataclasses.replace(study, settings=settings, extras=extras)
        fit = GlmFit.of(Analysis(study, analysis.estimate), selected=SELECTION_NOTE in self.notes)
        if clusters is not None:
            count = extras["clusters"].max() + 1
            fit.notes.append(
                f"Errors allow for {count:,} clusters, and take t on {count - 1:,} df."
            )
        return fit

    def predict(
        self,
        data: Any = None,
        *,
        scale: Literal["response", "link"] = "response",
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        offset: Any = None,
        var_weights: Any = None,
    ) -> Any:
        """The mean of each row of `data`, by default the fit's own; NaN where a value is missing.

        With an `interval`, a frame of `prediction`, `se`, `low` and `high`. A confidence interval
        is formed on the scale of the link. A prediction interval, for a Gaussian fit, is for a new
        response. `offset` and `var_weights` take the place of the fit's columns of those.
        """
        equation = self.equation
        if data is None:
            new = equation.own_rows(self.analysis().study, offset)
        else:
            new = equation.read(data, offset)
        return predictions.predict(equation, new, scale, interval, level, var_weights)

    def drop1(
        self, terms: str | Sequence[str] | None = None, *, calibration: Bootstrap | None = None
    ) -> pd.DataFrame:
        """The LR, score and Wald tests of each term; by default, of those in no interaction."""
        analysis, scope = self.analysis(), callers_variables()
        chosen = (
            None if terms is None else comparisons.find_terms(analysis.study, terms, "drop1", scope)
        )
        frame = comparisons.drop_each(analysis, chosen)
        return (
            frame
            if calibration is None
            else bridges.calibrated(analysis, self.equation, frame, calibration)
        )

    def add1(self, terms: str | Sequence[str], *, lr: bool = False) -> pd.DataFrame:
        """The score test of adding each term, which needs no refit. `lr=True` refits for LR too."""
        analysis = self.analysis()
        products = parse_terms(terms, analysis.study.frame, callers_variables())
        return comparisons.add_each(analysis, products, with_lr=lr)

    def scorecard(
        self, *, points: float = 600, odds: float = 50, pdo: float = 20, decimals: int | None = None
    ) -> Scorecard:
        """The points table: `points` at `odds` to 1 against the event; `pdo` more doubles them."""
        return Scorecard(self.equation, points, odds, pdo, decimals)

    def save(self, path: str | os.PathLike) -> None:
        """Write the fit as versioned JSON, without its data."""
        write_atomically(Path(path), self._as_json())

    @staticmethod
    def load(path: str | os.PathLike) -> "GlmFit":
        """Read a saved fit. It prints and predicts. Nothing in the file is run as code."""
        return _from_json(Path(path).read_bytes(), path)

    def __reduce__(self) -> tuple:
        """A pickle holds what a saved fit does, so that fits can pass between processes."""
        return _from_json, (self._as_json(), "the pickle")

    def __copy__(self, *_: object) -> "GlmFit":
        """A fit never changes, so it is its own copy and keeps its data."""
        return self

    __deepcopy__ = __copy__

    def _as_json(self) -> bytes:
        from jaxtests.regression import storage

        return storage.as_json(self.equation, self.notes, self.measures, self.checks, self.overall)

    def columns(self) -> dict[str, Any]:
        equation, checks = self.equation, self.checks
        ends = np.array(list(self.confint(method="wald").values())).reshape(-1, 2)
        flags = {
            "aliased": equation.aliased,
            "separated": equation.infinite,
            "Hauck-Donner": checks.hauck_donner,
        }
        with np.errstate(all="ignore"):
            ratios = (
                {"odds_ratio": np.exp(equation.estimates)}
                if equation.family.link.name == "logit"
                else {}
            )
            statistic = equation.theta / equation.errors
        return {
            "coefficient": self.names,
            "term": [term.name for term in equation.terms for _ in term.columns],
            "estimate": equation.estimates,
            "se": equation.errors,
            "t" if equation.reference_df < np.inf else "z": statistic,
            "pvalue": np.exp(self._log_pvalues),
            "log_pvalue": self._log_pvalues,
            "low": ends[:, 0],
            "high": ends[:, 1],
            **ratios,
            "lr": np.array(checks.lr),
            "lr_pvalue": np.exp(checks.lr_log_pvalue),
            "note": np.select(
                [np.array(flag, bool) for flag in flags.values()], list(flags), ""
            ).tolist(),
        }

    def table(self) -> Table:
        return summaries.fit_table(
            self.equation, self.measures, self.overall, self.columns(), self.notes
        )

    def summary(self) -> "GlmFit":
        """The fit itself, which prints as its summary."""
        return self

    @property
    def _log_pvalues(self) -> np.ndarray:
        if np.isnan(self.penalised_loglik):
            return summaries.wald_log_pvalues(self.equation)
        return np.array(self.checks.lr_log_pvalue)

    def _named(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))


def _from_json(text: bytes, path: object) -> GlmFit:
    from jaxtests.regression import storage

    equation, notes, measures, checks, overall = storage.from_json(text, path)
    fit = GlmFit(equation, notes, None)
    fit.measures, fit.checks, fit.overall = measures, checks, overall
    return fit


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

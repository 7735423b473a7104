"""The fit that `glm` returns."""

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
from jaxtests.regression.analysis import Analysis
from jaxtests.regression.equations import Equation
from jaxtests.regression.formulas.parsing import callers_variables, parse_terms
from jaxtests.regression.intervals import coefficient_intervals, curve
from jaxtests.regression.options import Errors
from jaxtests.regression.scorecards import Scorecard
from jaxtests.regression.summaries import Checks, Measures, Overall
from jaxtests.support.errors import (
    InputError,
    JaxtestsWarning,
    unknown,
)
from jaxtests.support.files import write_atomically
from jaxtests.support.tables import Table, Tabular

SELECTION_NOTE = "These p-values and intervals are not adjusted for selection on the same data."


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
        study = analysis.study.with_errors(errors, clusters)
        fit = GlmFit.of(Analysis(study, analysis.estimate), selected=SELECTION_NOTE in self.notes)
        if clusters is not None:
            count = study.extras["clusters"].max() + 1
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
        return summaries.coefficient_columns(self.equation, self.checks, self._log_pvalues)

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

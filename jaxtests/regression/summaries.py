"""What a fit's summary says beyond its coefficients, and the tables that show it."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from jaxtests.base.tails import f_logsf
from jaxtests.inference.ends import wald_limits
from jaxtests.regression.analysis import Analysis
from jaxtests.regression.equations import Equation
from jaxtests.regression.formulas.terms import spans
from jaxtests.support.errors import listing
from jaxtests.support.tables import Table

# Each LR test beside an unreliable Wald test costs a refit.
_MOST_REFITS = 20
_ERRORS = {
    "expected": "the expected information",
    "observed": "the observed information",
    "sandwich": "the HC0 sandwich (LR tests still assume the model)",
    "sandwich-observed": "the HC0 sandwich (LR tests still assume the model)",
    "logistf": "the information with Firth's added trials",
}


@dataclasses.dataclass(frozen=True)
class Measures:
    """The figures that need no refit."""

    nobs: float
    dropped: int
    df_resid: float
    parameter_count: int
    loglik: float
    deviance: float
    pearson_chi2: float
    #: NaN where they do not apply.
    penalised_loglik: float
    alpha: float
    alpha_se: float

    @staticmethod
    def of(analysis: Analysis) -> "Measures":
        study, estimate = analysis.study, analysis.estimate
        return Measures(
            study.nobs,
            study.dropped,
            analysis.df_resid,
            analysis.parameter_count,
            analysis.loglik,
            analysis.deviance,
            analysis.pearson_chi2,
            np.nan if estimate.penalty is None else analysis.loglik + estimate.penalty,
            estimate.alpha if study.settings.family.distribution.has_alpha else np.nan,
            analysis.alpha_se,
        )


@dataclasses.dataclass(frozen=True)
class Checks:
    """For each coefficient: the Hauck-Donner flag, and the LR test where Wald's will not do."""

    hauck_donner: list[bool]
    lr: list[float]
    lr_log_pvalue: list[float]

    @staticmethod
    def of(analysis: Analysis, equation: Equation) -> "Checks":
        study, width = analysis.study, len(equation.theta)
        flagged, wanted = np.zeros(width, bool), np.flatnonzero(~equation.aliased)
        if not study.settings.firth:
            tested = study.columns(analysis.tested_terms)
            flagged[tested] = analysis.hauck_donner(list(tested[:, None]))
            wanted = tested[(flagged | equation.infinite)[tested]]
            doubt = np.nan_to_num(abs(equation.theta / equation.errors)[wanted])
            wanted = wanted[np.argsort(doubt, kind="stable")[:_MOST_REFITS]]
        results, spent = np.full((2, width), np.nan), spent_df(equation)
        for column in wanted:
            test = analysis.lr_of(np.array([column]), spent[column])
            results[:, column] = test.statistic, test.log_pvalue
        return Checks(flagged.tolist(), *results.tolist())


@dataclasses.dataclass(frozen=True)
class Overall:
    """The LR, score and Wald tests of every term but the intercept."""

    null_deviance: float
    statistic: list[float]
    df: list[int]
    log_pvalue: list[float]

    @staticmethod
    def of(analysis: Analysis) -> "Overall":
        statistic, df, log_pvalue = np.array(analysis.global_tests, np.float64).T
        return Overall(
            analysis.null_deviance, statistic.tolist(), df.astype(int).tolist(), log_pvalue.tolist()
        )

    def columns(self) -> dict[str, Any]:
        return {
            "test": ["lr", "score", "wald"],
            "statistic": self.statistic,
            "df": self.df,
            "pvalue": np.exp(self.log_pvalue),
            "log_pvalue": self.log_pvalue,
        }


def spent_df(equation: Equation) -> np.ndarray:
    terms = equation.terms
    return np.repeat([t.spent_df // t.width for t in terms], [t.width for t in terms]).astype(int)


def wald_log_pvalues(equation: Equation) -> np.ndarray:
    with np.errstate(all="ignore"):
        squares = (equation.theta / equation.errors) ** 2
    return f_logsf(squares, 1 + spent_df(equation), equation.reference_df)


def separated_terms(equation: Equation) -> list[str]:
    """The terms with infinite coefficients. The intercept is named only when it is alone."""
    pairs = zip(equation.terms, spans(equation.terms), strict=True)
    terms = [term for term, span in pairs if equation.infinite[span].any()]
    return [term.name for term in terms if term.factors or len(terms) == 1]


def separation_note(analysis: Analysis, equation: Equation) -> str:
    assert analysis.estimate.asymptote is not None
    count = np.count_nonzero(analysis.estimate.asymptote.rows)
    kind = "Complete" if analysis.estimate.separates_completely else "Partial"
    can_penalise = equation.family.name != "negative_binomial"
    return (
        f"{kind} separation by {listing(separated_terms(equation))}: {count:,} rows are predicted "
        f"perfectly. No finite estimate and no Wald test exist for "
        f"{listing(itertools.compress(equation.names, equation.infinite))}; LR and score tests are "
        f"approximate. Merge or drop those levels or terms{', or use firth=True' * can_penalise}."
    )


def notes_of(analysis: Analysis, equation: Equation) -> list[str]:
    """What a reader of the fit must know."""
    study, settings, notes = analysis.study, analysis.study.settings, []
    if study.dropped:
        causes = listing((f"{name} ({len(rows):,})" for name, rows in study.missing.items()), 8)
        notes.append(
            f"Dropped {study.dropped:,} of {study.frame.count:,} rows "
            f"for missing values in {causes}."
        )
    if equation.aliased.any():
        aliased = listing(itertools.compress(equation.names, equation.aliased))
        notes.append(f"Aliased with earlier columns and left out: {aliased}.")
    if analysis.estimate.asymptote is not None:
        notes.append(separation_note(analysis, equation))
    if analysis.fits_perfectly:
        notes.append(
            "The fit is exact, so the dispersion cannot be estimated and there are no tests."
        )
    if study.response.estimates_alpha and analysis.estimate.alpha == 0:
        notes.append(
            "alpha is on its edge at 0: there is no overdispersion, and this is the Poisson fit."
        )
    if any(term.spent_df for term in study.terms):
        notes.append(
            "Weights of evidence were fitted to this response, so such a term is tested on its "
            "levels less one df. Its standard error does not allow for that."
        )
    reference = "normal and chi-square"
    if analysis.model_df < np.inf:
        reference = f"t and F on {analysis.model_df:,.10g} residual df"
    kind = "Firth's penalised fit, with p-values from penalised LR tests. " * settings.firth
    return [*notes, f"{kind}Errors from {_ERRORS[settings.errors]}; reference: {reference}."]


def coefficient_columns(
    equation: Equation, checks: Checks, log_pvalues: np.ndarray
) -> dict[str, Any]:
    estimates, errors, df = equation.estimates, equation.errors, equation.reference_df
    low, high = wald_limits(estimates, errors, 0.95, "two-sided", df)
    flags = {
        "aliased": equation.aliased,
        "separated": equation.infinite,
        "Hauck-Donner": checks.hauck_donner,
    }
    with np.errstate(all="ignore"):
        ratios = {"odds_ratio": np.exp(estimates)} if equation.family.link.name == "logit" else {}
        statistic = equation.theta / errors
    return {
        "coefficient": equation.names,
        "term": [term.name for term in equation.terms for _ in term.columns],
        "estimate": estimates,
        "se": errors,
        "t" if df < np.inf else "z": statistic,
        "pvalue": np.exp(log_pvalues),
        "log_pvalue": log_pvalues,
        "low": low,
        "high": high,
        **ratios,
        "lr": np.array(checks.lr),
        "lr_pvalue": np.exp(checks.lr_log_pvalue),
        "note": np.select([np.asarray(f, bool) for f in flags.values()], list(flags), "").tolist(),
    }


def fit_table(
    equation: Equation,
    measures: Measures,
    overall: Overall,
    columns: dict[str, Any],
    notes: list[str],
) -> Table:
    family, target = equation.family, equation.target
    outcome = target.name if target.event is None else f"P({target.name} = {target.event})"
    title = (
        f"{family.name} regression of {outcome}, {family.link.name} link, n = {measures.nobs:,.12g}"
    )
    hidden = {"term", "low", "high", "log_pvalue", "lr"}
    if np.isnan(columns["lr_pvalue"]).all() or not np.isnan(measures.penalised_loglik):
        hidden.add("lr_pvalue")
    if not any(columns["note"]):
        hidden.add("note")
    if any("Hauck-Donner" in note for note in columns["note"]):
        notes = [
            "Hauck-Donner: the Wald statistic would fall if the estimate grew, so it understates "
            "the evidence. Use the LR test.",
            *notes,
        ]
    count, lost = measures.parameter_count, -2 * measures.loglik
    figures = [
        f"Log-likelihood {measures.loglik:.10g}, AIC {lost + 2 * count:.10g}, "
        f"BIC {lost + np.log(measures.nobs) * count:.10g}.",
        f"Deviance {measures.deviance:.10g} on {measures.df_resid:,.12g} df; null deviance "
        f"{overall.null_deviance:.10g}."
        + f" Dispersion {equation.dispersion:.6g}."
        * (equation.dispersion != 1),
    ]
    if not np.isnan(measures.alpha):
        error = "" if np.isnan(measures.alpha_se) else f" (se {measures.alpha_se:.6g})"
        figures.append(f"Variance mu + alpha mu^2, with alpha {measures.alpha:.6g}{error}.")
    shown = {name: values for name, values in columns.items() if name not in hidden}
    tests = {name: values for name, values in overall.columns().items() if name != "log_pvalue"}
    if not overall.df[0]:
        return Table(title, shown, [*notes, *figures])
    return Table(
        title,
        shown,
        notes,
        [Table("Global tests: every term but the intercept is 0", tests, figures)],
    )

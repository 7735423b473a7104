"""The figures and tests of one fitted model. Each is computed when it is first asked for."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtests.base.matrix import Matrix
from jaxtests.base.runtime import Array
from jaxtests.base.tails import f_logsf
from jaxtests.inference.linear import firth, rows
from jaxtests.inference.linear.estimate import Estimate, Information, inverse_of
from jaxtests.inference.linear.neighbours import Warm, without_columns
from jaxtests.inference.linear.scores import Scores, robust_score, score_tests
from jaxtests.inference.linear.solving import gain, solve
from jaxtests.regression.study import Study, require_fittable
from jaxtests.support.errors import InputError, SeparationError


class Statistic(NamedTuple):
    """One test, or an array of them. NaN where there is none."""

    statistic: Array
    df: Array
    log_pvalue: Array

    @property
    def pvalue(self) -> Array:
        return np.exp(self.log_pvalue)


class Removal(NamedTuple):
    lr: Statistic
    score: Statistic
    wald: Statistic


def analyse(study: Study, warm: Warm | None = None) -> "Analysis":
    require_fittable(study.terms)
    if study.settings.firth:
        return Analysis(study, firth.solve_penalised(study.matrix, study.response))
    return Analysis(study, solve(study.matrix, study.response, warm))


@dataclasses.dataclass(frozen=True, eq=False)
class Analysis:
    study: Study
    estimate: Estimate

    @property
    def df_resid(self) -> float:
        return self.study.nobs - self.estimate.rank

    @property
    def deviance(self) -> float:
        return self.estimate.deviance

    @functools.cached_property
    def pearson_chi2(self) -> float:
        return float(self.estimate.terms.pearson.sum())

    @functools.cached_property
    def fits_perfectly(self) -> bool:
        """Whether a dispersion is to be estimated from residuals that are only rounding error."""
        if not isinstance(self.study.settings.dispersion, str):
            return False
        weight, linear = self.estimate.terms.weight, self.estimate.linear
        rounding = 1e-28 * self.estimate.basis.inflation.max(initial=1) ** 2 * (weight @ linear**2)
        return bool(self.df_resid <= 0 or self.pearson_chi2 <= rounding)

    @functools.cached_property
    def dispersion(self) -> float:
        chosen = self.study.settings.dispersion
        if not isinstance(chosen, str):
            return float(chosen)
        if self.fits_perfectly:
            return np.nan
        return (
            self.pearson_chi2 / self.df_resid
            if chosen == "pearson"
            else self._likeliest_dispersion()
        )

    @property
    def reference_df(self) -> float:
        """The df of Wald tests and intervals: with clusters, one fewer than there are."""
        if "clusters" in self.study.extras:
            return len(np.unique(self.study.extras["clusters"])) - 1
        return self.model_df

    @property
    def model_df(self) -> float:
        """The df of t and F; infinite where the normal and chi-square apply."""
        settings = self.study.settings
        return (
            self.df_resid
            if settings.dispersion == "pearson" and not settings.chi_square
            else np.inf
        )

    @functools.cached_property
    def loglik(self) -> float:
        """As in R, a Pearson dispersion gives way to deviance / n."""
        study, family = self.study, self.study.settings.family
        if family.distribution.has_dispersion:
            if self.fits_perfectly:
                return np.inf
            is_pearson = study.settings.dispersion == "pearson"
            return self._loglik_at(self.deviance / study.nobs if is_pearson else self.dispersion)[0]
        if family.name == "binomial" and "trials" not in study.extras:
            return -self.deviance / 2
        trials = study.extras.get("trials")
        size = np.full(study.matrix.count, self.estimate.alpha) if trials is None else trials
        weights = study.response.weights if trials is None else study.response.weights / trials
        return self._saturated(size, weights)[0] - self.deviance / 2

    @property
    def parameter_count(self) -> int:
        settings = self.study.settings
        has_scale = settings.family.distribution.has_dispersion and isinstance(
            settings.dispersion, str
        )
        return self.estimate.rank + has_scale + self.study.response.estimates_alpha

    @functools.cached_property
    def alpha_se(self) -> float:
        """With expected information, alpha is orthogonal to the coefficients, as in MASS."""
        estimate = self.estimate
        if not estimate.response.estimates_alpha or estimate.alpha == 0:
            return np.nan
        if self._information == "observed":
            return float(np.sqrt(estimate.inverse[-1, -1]))
        terms = estimate.response.observed(estimate.linear, estimate.alpha)
        return float(terms.alpha_weight.sum() ** -0.5)

    @functools.cached_property
    def root(self) -> np.ndarray:
        """R such that RR' is the covariance of the coefficients."""
        estimate, errors = self.estimate, self.study.settings.errors
        if errors.startswith("sandwich"):
            correction = 1 + 1 / self.reference_df if "clusters" in self.study.extras else 1.0
            return estimate.root(
                estimate.sandwich(self._information, self.study.extras) * correction
            )
        if errors == "logistf":
            weight = estimate.terms.weight
            whitened = estimate.matrix.dot(np.linalg.cholesky(estimate.bread("expected")).T)
            leverage = weight * np.square(whitened).sum(0) / estimate.response.weights
            return estimate.root(inverse_of(estimate.matrix.gram(weight * (1 + leverage))))
        return estimate.root(estimate.bread(self._information)) * np.sqrt(self.dispersion)

    def judged(self, statistic: np.ndarray | float, df: np.ndarray | int) -> Statistic:
        return Statistic(statistic, df, f_logsf(statistic, df, self.model_df))

    def walds(self, groups: Sequence[np.ndarray], spent: np.ndarray | int = 0) -> list[Statistic]:
        """The joint Wald test of each group of columns, from their block of the covariance."""
        estimate, figures = self.estimate, np.full((2, len(groups)), np.nan)
        for at, group in enumerate(groups):
            columns = group[~estimate.aliased[group]]
            figures[1, at] = len(columns)
            if len(columns) and estimate.regular[columns].all():
                figures[0, at] = np.square(whiten(estimate.theta, self.root, columns)[0]).sum()
        df = np.where(figures[1] > 0, figures[1] + spent, 0).astype(int)
        tails = f_logsf(figures[0], df, self.reference_df)
        return list(map(Statistic, figures[0], df, tails))

    def hauck_donner(self, groups: Sequence[np.ndarray]) -> np.ndarray:
        """Whether the Wald statistic of each group of columns falls as its estimates grow."""
        estimate, flags = self.estimate, np.zeros(len(groups), bool)
        kept = [group[~estimate.aliased[group]] for group in groups]
        usable = [
            at for at, group in enumerate(kept) if len(group) and estimate.regular[group].all()
        ]
        if usable and estimate.response.family.link.name != "identity":
            within = np.linalg.cholesky(estimate.bread("expected"))
            root = estimate.basis.push(within)
            moves = [
                turn @ z for z, turn in (whiten(estimate.theta, root, kept[at]) for at in usable)
            ]
            flags[usable] = estimate.wald_falls(np.array(moves) @ within.T)
        return flags

    def without(self, columns: np.ndarray) -> "Analysis":
        """The unpenalised fit without these columns. It has no terms, only an estimate."""
        matrix = self.study.matrix
        matrix = matrix.pick(np.delete(np.arange(matrix.width), columns))
        estimate = solve(matrix, self.study.response, without_columns(self.estimate, columns))
        return Analysis(dataclasses.replace(self.study, terms=(), matrix=matrix), estimate)

    def lr_of(
        self, columns: np.ndarray, spent: int = 0, smaller: "Analysis | None" = None
    ) -> Statistic:
        """The LR test of some columns; penalised in a Firth fit."""
        if not self.study.settings.firth:
            return self.lr_against(smaller or self.without(columns), spent)
        tested = np.isin(np.arange(self.study.matrix.width), columns)
        statistic, df = firth.penalised_lr(self.study.matrix, self.study.response, tested)
        return self.judged(statistic, df + spent if df else 0)

    def lr(self, terms: Sequence[int]) -> Statistic:
        return self.lr_of(self.study.columns(terms), self._spent(terms))

    def scaled_gain(self, smaller: "Analysis") -> float:
        """The fall in deviance over the dispersion; or twice the gain, if that is re-estimated."""
        scaled = max(2 * gain(self.estimate, smaller.estimate), 0.0) / self.dispersion
        if self.study.settings.dispersion == "mle" and scaled >= 0:
            return max(2 * (self.loglik - smaller.loglik), 0.0)
        return scaled

    def lr_against(self, smaller: "Analysis", spent: int = 0) -> Statistic:
        settings, df = self.study.settings, self.estimate.rank - smaller.estimate.rank
        if df <= 0 or smaller.estimate.separates_completely:
            return Statistic(np.nan, max(df, 0), np.nan)
        df += spent
        scaled = self.scaled_gain(smaller)
        if settings.dispersion != "pearson" or settings.family.name != "gaussian":
            return self.judged(scaled, df)
        # The Gaussian's is n log(RSS0 / RSS1), which rises with F.
        statistic = self.study.nobs * np.log1p(scaled / max(self.df_resid, 1e-300))
        return self.judged(statistic if settings.chi_square else scaled, df)._replace(
            statistic=statistic
        )

    def removal(self, terms: Sequence[int]) -> Removal:
        """The three tests of leaving these terms out."""
        columns, spent = self.study.columns(terms), self._spent(terms)
        smaller = self.without(columns)
        lr, (wald,) = self.lr_of(columns, spent, smaller), self.walds([columns], spent)
        if lr.df == 0 or smaller.estimate.separates_completely:
            nothing = Statistic(np.nan, lr.df, np.nan)
            return Removal(lr, nothing, nothing)
        if self.study.settings.errors.startswith("sandwich"):
            statistic = robust_score(
                smaller.estimate, self.study.matrix.pick(columns), self.study.extras
            )
            return Removal(lr, Statistic(statistic, lr.df, f_logsf(statistic, lr.df, np.inf)), wald)
        scores = score_tests(smaller.estimate, self.study.matrix.pick(columns), [len(columns)])
        return Removal(lr, self.judged(float(scores.statistic[0]) / self.dispersion, lr.df), wald)

    def entries(
        self,
        candidates: Matrix,
        widths: Sequence[int] | np.ndarray,
        spent: np.ndarray | int = 0,
        wanted: np.ndarray | None = None,
    ) -> tuple[Statistic, Scores]:
        """The score test of adding each group of columns, with this fit's dispersion."""
        estimate = self.unpenalised
        if estimate.separates_completely:
            raise SeparationError(
                "the model already separates the data completely, so there is nothing left to "
                "test. Remove the terms that do so."
            )
        scores = score_tests(estimate, candidates, widths, wanted)
        return self.entry_test(
            scores.statistic, np.where(scores.df > 0, scores.df + spent, 0)
        ), scores

    def entry_test(self, unscaled: np.ndarray, df: np.ndarray) -> Statistic:
        statistic, left = unscaled / self.dispersion, self.model_df - df
        if self.model_df == np.inf:
            return self.judged(statistic, df)
        # The statistic is a share of the residual sum of squares. This is the partial F test.
        with np.errstate(all="ignore"):
            partial = statistic * left / np.maximum(self.df_resid - statistic, 0.0)
        return Statistic(statistic, df, f_logsf(partial, df, left))

    @functools.cached_property
    def tested_terms(self) -> list[int]:
        return [at for at in range(len(self.study.terms)) if at not in self.study.constant]

    @functools.cached_property
    def global_tests(self) -> Removal:
        """Of every term but the intercept."""
        return self.removal(self.tested_terms)

    @functools.cached_property
    def null_deviance(self) -> float:
        """Of the intercept and the offset alone; for the negative binomial, at this fit's alpha."""
        study = self.study.with_terms(self.study.constant)
        return solve(study.matrix, study.response.replace(alpha=self.estimate.alpha)).deviance

    def require_unchanged(self) -> None:
        """The user's arrays are read again for refits, so they must still be what was fitted."""
        estimate = self.estimate
        again = self.study.matrix.dot(estimate.basis.push(estimate.phi))
        terms = estimate.response.expected(again, estimate.alpha)
        rounding = 1e-9 * estimate.scale + 1e-13 * terms.weight.sum()
        if not abs(terms.deviance.sum() - self.deviance) <= 1e-6 * self.deviance + rounding:
            raise InputError("the data have been changed in place since the fit; fit again.")

    @property
    def _information(self) -> Information:
        return "observed" if self.study.settings.errors.endswith("observed") else "expected"

    @functools.cached_property
    def unpenalised(self) -> Estimate:
        study = self.study
        return solve(study.matrix, study.response) if study.settings.firth else self.estimate

    def _spent(self, terms: Sequence[int]) -> int:
        return sum(self.study.terms[at].spent_df for at in terms)

    def _saturated(self, size: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        response = self.study.response.replace(weights=weights, offset=None)
        value, slope = response.terms(rows.saturated, size, 0.0)
        return float(value.sum()), float(slope.sum())

    def _loglik_at(self, dispersion: float) -> tuple[float, float]:
        """The log-likelihood, and its slope in the log of the dispersion."""
        ones, extras = np.ones(self.study.matrix.count), self.study.extras
        size = dispersion / extras.get("var_weights", ones)
        value, slope = self._saturated(size, extras.get("freq_weights", ones))
        return value - self.deviance / (2 * dispersion), slope + self.deviance / (2 * dispersion)

    def _likeliest_dispersion(self) -> float:
        from scipy.optimize import brentq

        guess = self.deviance / self.study.nobs
        return guess * brentq(
            lambda ratio: self._loglik_at(ratio * guess)[1], 0.25, 2.0, xtol=1e-14
        )


def whiten(
    theta: np.ndarray, root: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some coefficients as independent standard errors z, and Q with `root @ Q @ z` their shift."""
    rows_of_root = root[columns]
    with np.errstate(all="ignore"):
        if len(columns) == 1:
            length = np.sqrt(np.square(rows_of_root).sum())
            return theta[columns] / length, rows_of_root.T / length
        turn, triangle = np.linalg.qr(rows_of_root.T)
        try:
            return np.linalg.solve(triangle.T, theta[columns]), turn
        except np.linalg.LinAlgError:
            return np.full(len(columns), np.nan), turn

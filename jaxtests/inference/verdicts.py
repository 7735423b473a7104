"""The results of the likelihood-ratio, score and Wald tests."""

from typing import Any

import equinox as eqx
import numpy as np

from jaxtests.base.runtime import Array, namespace
from jaxtests.base.space import Params
from jaxtests.base.status import Status
from jaxtests.inference import diagnosis
from jaxtests.inference.expectation import Method
from jaxtests.inference.jobs import Subject
from jaxtests.inference.references import Reference, sigmas
from jaxtests.inference.resampling import Simulated, tail_of
from jaxtests.support import plots
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Result, Table


class Fits(eqx.Module):
    """The fits behind a test. After any batch axis, each array has one for `stages`."""

    theta: Array
    loglik: Array
    flags: Array
    stages: tuple[str, ...] = eqx.field(static=True)
    subject: Subject = eqx.field(static=True)
    #: How the p-values were simulated, if they were.
    simulation: str | None = eqx.field(static=True)
    is_robust: bool = eqx.field(static=True)

    def params(self, stage: str) -> Params | None:
        if stage not in self.stages:
            return None
        return self.subject.layout.unflatten(self.theta[..., self.stages.index(stage), :])


class HypothesisTest(Result):
    """One test. With `batched=True`, every figure gains a leading axis."""

    #: NaN where there is none; `status` says why.
    statistic: Array
    df: Array
    #: For a one-sided test, whether the data lie above the null (1) or below it (-1).
    sign: Array
    code: Array
    method: Array
    fits: Fits
    simulated: Simulated | None
    name: str = eqx.field(static=True)
    law: Reference = eqx.field(static=True)

    @property
    def reference(self) -> str:
        """The distribution that the p-value comes from."""
        return self.fits.simulation or str(self.law)

    @property
    def pvalue(self) -> Array:
        """In a bootstrap, refits that gave no statistic count as exceeding the observed one."""
        return self.asymptotic_pvalue if self.simulated is None else self.simulated.pvalue

    @property
    def log_pvalue(self) -> Array:
        """The natural log of the p-value, finite where that underflows."""
        if self.simulated is None:
            return self.law.log_pvalue(self.statistic, self.df, self.sign)
        return np.log(self.simulated.pvalue)

    @property
    def asymptotic_pvalue(self) -> Array:
        """NaN where no formula applies."""
        pvalue = self.law.pvalue(self.statistic, self.df, self.sign)
        return pvalue if self.law.obstacle is None else pvalue * np.nan

    @property
    def sigmas(self) -> Array:
        """The z whose upper tail is the p-value, as in physics: 2.87e-7 is 5."""
        return sigmas(self.log_pvalue)

    @property
    def pvalue_se(self) -> Array:
        """The Monte Carlo standard error; 0 for a formula."""
        return 0 * self.pvalue if self.simulated is None else self.simulated.se

    @property
    def pvalue_bounds(self) -> tuple[Array, Array]:
        """The p-value if no failed refit exceeds the observed statistic, and if all do."""
        return self.pvalue if self.simulated is None else self.simulated.lowest, self.pvalue

    @property
    def failed(self) -> Array:
        """The number of refits that gave no statistic."""
        return 0 * self.code if self.simulated is None else self.simulated.failed

    @property
    def null_statistics(self) -> Array:
        """Those of the first 100,000 refits of one data set; signed for a one-sided test."""
        return self._refits.statistics

    @property
    def bartlett(self) -> Array:
        """The statistic's mean under the null, over the asymptotic law's."""
        return self._refits.mean / self.law.mean(self.df)

    @property
    def bartlett_se(self) -> Array:
        return self._refits.mean_se / self.law.mean(self.df)

    @property
    def _refits(self) -> Simulated:
        if self.simulated is None:
            raise InputError("this comes from refits: pass calibration=jt.Bootstrap().")
        return self.simulated

    @property
    def status(self) -> Status | Array:
        return diagnosis.as_status(self.code)

    @property
    def ok(self) -> Array:
        """Whether there is a statistic."""
        return ~namespace(self.statistic).isnan(self.statistic)

    @property
    def information(self) -> Any:
        """The information matrix that the test used, in words."""
        if self.fits.is_robust and self.name != "lr":
            return "sandwich"
        if self.name != "score":
            return "observed" if self.name == "wald" else None
        words = np.array([*map(str, Method), "none"], dtype=object)
        return words[np.asarray(self.method)]

    @property
    def params(self) -> Params | None:
        """The estimates, if this test needed the full fit."""
        return self.fits.params("full")

    @property
    def null_params(self) -> Params | None:
        """The estimates under the null, if this test needed them."""
        return self.fits.params("null")

    def columns(self) -> dict[str, Any]:
        return _columns([self])

    def table(self) -> Table:
        return _table([self])

    def plot(self, ax: Any = None) -> Any:
        """Draw the bootstrap's null distribution against the asymptotic one."""
        return _plot([self], ax)


class Trinity(Result):
    """The three tests of one null, from two shared fits."""

    lr: HypothesisTest
    score: HypothesisTest
    wald: HypothesisTest

    @property
    def params(self) -> Params | None:
        return self.lr.params

    @property
    def null_params(self) -> Params | None:
        return self.lr.null_params

    def columns(self) -> dict[str, Any]:
        return _columns([self.lr, self.score, self.wald])

    def table(self) -> Table:
        return _table([self.lr, self.score, self.wald])

    def plot(self, ax: Any = None) -> Any:
        """Draw the bootstrap's null distributions against the asymptotic one."""
        return _plot([self.lr, self.score, self.wald], ax)


def _columns(tests: list[HypothesisTest]) -> dict[str, Any]:
    def gathered(field: str) -> np.ndarray:
        return np.stack([getattr(test, field) for test in tests], axis=-1).ravel()

    count, fields = np.size(tests[0].code), ["statistic", "df", "pvalue", "log_pvalue", "sigmas"]
    if tests[0].simulated is not None:
        fields[3:4] = ["pvalue_se", "asymptotic_pvalue", "failed"]
    columns = {
        "test": [test.name for test in tests] * count,
        **{field: gathered(field) for field in fields},
        "status": diagnosis.status_names(gathered("code")),
    }
    return (
        {"dataset": np.arange(count).repeat(len(tests)), **columns}
        if np.ndim(tests[0].code)
        else columns
    )


def _table(tests: list[HypothesisTest]) -> Table:
    first, fits = tests[0], tests[0].fits
    notes = [
        f"Score test information: {', '.join(sorted(set(np.ravel(test.information))))}."
        for test in tests
        if test.name == "score" and np.any(test.ok)
    ]
    if first.law.obstacle is not None:
        notes.append(f"Chi-square does not apply: {first.law.obstacle}.")
    notes += [f"The {t.name} p-value is from {t.reference}." for t in tests if t.law != first.law]
    if np.ndim(first.code):
        notes += [
            f"{test.name}: {diagnosis.tally(np.bincount(np.ravel(test.code)))}." for test in tests
        ]
    else:
        notes += diagnosis.notes(fits.subject, [test.code for test in tests], fits.flags)
        notes += [note for test in tests if test.simulated for note in _refit_notes(test)]
    title = f"{fits.subject.model}: n = {fits.subject.nobs:,}, p-values from {first.reference}"
    return Table(title, _columns(tests), notes)


def _refit_notes(test: HypothesisTest) -> list[str]:
    notes = []
    if test.name == "lr" and test.ok and test.law.obstacle is None:
        notes.append(f"Bartlett factor {test.bartlett:.4f} (se {test.bartlett_se:.2g}).")
    if test.failed:
        low, high = test.pvalue_bounds
        notes.append(
            f"{test.failed:,} refits gave no {test.name} statistic, so its p-value lies between "
            f"{low:.4g} and {high:.4g}; the larger is given."
        )
    return notes


def _plot(tests: list[HypothesisTest], ax: Any) -> Any:
    if np.ndim(tests[0].code) or tests[0].simulated is None:
        raise InputError("the plot is of one data set's refits: pass calibration=jt.Bootstrap().")
    ax, tests = plots.new_axes() if ax is None else ax, [test for test in tests if test.ok]
    law, df = tests[0].law, tests[0].df
    observed = [law.directed(test.statistic, test.sign) for test in tests]
    grid = np.linspace(0, 1.25 * max(*filter(np.isfinite, observed), 4 + 3 * df), 400)[1:]
    for test, value in zip(tests, observed, strict=True):
        tail, colour = tail_of(test._refits, grid), plots.colour_of(test.name)
        ax.plot(grid[tail > 0], tail[tail > 0], color=colour, label=plots.label(test.name))
        ax.plot(value, test.pvalue, "o", color=colour)
    ax.set_yscale("log")
    lowest = ax.get_ylim()[0]
    name = "chi-square, which does not apply" if law.obstacle else str(law)
    plain = Reference(law.side) if law.obstacle else law
    ax.plot(grid, plain.pvalue(grid, df, law.side), "--", color="0.35", linewidth=1, label=name)
    ax.set(xlabel="statistic (dots: observed)", ylabel="chance of reaching it under the null")
    ax.set(xlim=(0, None), ylim=(lowest, 1.2))
    return plots.finish(ax)

"""A Bayes factor as a result, and the one for a normal estimate."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, logit

from jaxtests.bayes.arguments import chances, finite, positive, sign_of, together
from jaxtests.support import plots
from jaxtests.support.errors import InputError
from jaxtests.support.tables import Table, Tabular

# Jeffreys' grades, in the words of Lee and Wagenmakers (2013).
_CUTS = np.log([3, 10, 30, 100])
_GRADES = "anecdotal", "moderate", "strong", "very strong", "extreme"
_WORDS = np.array([[f"{grade} for {side}" for grade in _GRADES] for side in ("H0", "H1")])
_WIDENINGS = 2 ** np.linspace(-4, 4, 33)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class BayesFactor(Tabular):
    """How much more probable the data are under the alternative, H1, than under the null, H0."""

    log_bf10: Any
    title: str
    #: `log_bf10` again, with the alternative's prior so many times as wide.
    widened: Callable[[float], Any]
    #: The Monte Carlo standard error of `log_bf10`, where it has one.
    se: float | None = None

    @property
    def log_bf01(self) -> Any:
        return -self.log_bf10

    @property
    @np.errstate(over="ignore")
    def bf10(self) -> Any:
        return np.exp(self.log_bf10)

    @property
    @np.errstate(over="ignore")
    def bf01(self) -> Any:
        return np.exp(-self.log_bf10)

    @property
    def evidence(self) -> Any:
        """The conventional words, which change at factors of 3, 10, 30 and 100."""
        logs = self.log_bf10
        words = _WORDS[np.asarray(logs > 0, int), np.searchsorted(_CUTS, abs(logs), "right")]
        words = np.where(abs(logs) < 1e-12, "none", words)
        return words if words.ndim else str(words)

    def posterior_h1(self, prior: Any = 0.5) -> Any:
        """The alternative's probability, if it had the probability `prior` before the data."""
        return expit(self._prior_log_odds(prior) + self.log_bf10)

    def posterior_h0(self, prior: Any = 0.5) -> Any:
        """The null's probability, if the null had the probability `prior` before the data."""
        return expit(self._prior_log_odds(prior) - self.log_bf10)

    def _prior_log_odds(self, prior: Any) -> np.ndarray:
        return logit(together(prior=chances("prior", prior), factors=self.log_bf10)[0])

    def table(self) -> Table:
        figures = {"log_bf10": self.log_bf10} | ({} if self.se is None else {"se": self.se})
        figures |= {"bf10": self.bf10, "bf01": self.bf01, "posterior_h1": self.posterior_h1()}
        columns = {name: np.ravel(v) for name, v in (figures | {"evidence": self.evidence}).items()}
        return Table(self.title, columns, ["posterior_h1 starts from even odds."])

    def plot(self, ax: Any = None) -> Any:
        """The factor against the width of the alternative's prior."""
        if np.ndim(self.log_bf10):
            raise InputError("plot shows one Bayes factor; compute the one you want by itself.")
        ax = plots.new_axes() if ax is None else ax
        decades = np.array([self.widened(factor) for factor in _WIDENINGS]) / np.log(10)
        ax.plot(_WIDENINGS, decades, color=plots.colour(0), label="Bayes factor")
        ax.plot(1, self.log_bf10 / np.log(10), "o", color=plots.colour(0), label="the prior used")
        ax.axhspan(*np.log10([1 / 3, 3]), color="0.5", alpha=0.15, linewidth=0, label="anecdotal")
        ax.axhline(0, color="0.35", linewidth=0.9)
        ax.set(xscale="log", xlabel="width of the prior, relative to the one used")
        ax.set_xticks(_WIDENINGS[::8], ["1/16", "1/4", "1", "4", "16"])
        ax.minorticks_off()
        ax.set_ylabel("log10 BF10 (above 0 favours H1)")
        return plots.finish(ax)


def factor_from(title: str, widened: Callable[[float], Any]) -> BayesFactor:
    return BayesFactor(widened(1.0)[()], title, widened)


def shown(values: np.ndarray) -> str:
    """A number for a title, or a word for many."""
    return "varying" if values.ndim else f"{values:g}"


def normal_factor(
    estimate: Any, se: Any, *, scale: Any, null: Any = 0.0, alternative: str = "two-sided"
) -> BayesFactor:
    """For a normal estimate: the `null` value against a normal prior about it, of sd `scale`.

    One-sided, the prior is half of that normal. Arrays give many factors at once.

    >>> round(float(normal_factor(0.2, 0.1, scale=1.0).bf01), 6)
    1.387304
    """
    sign, scale = sign_of(alternative), positive("scale", scale)
    estimate, se, null, width = together(
        estimate=finite("estimate", estimate),
        se=positive("se", se),
        null=finite("null", null),
        scale=scale,
    )

    def widened(factor: float) -> Any:
        spread = np.hypot(se, factor * width)
        z, occam = (estimate - null) / se * (factor * width / spread), np.log(se / spread)
        if not sign:
            return occam + z * z / 2
        along, against = np.maximum(sign * z, 0), np.maximum(-sign * z, 0)
        tails = np.log(2 * erfcx(against / np.sqrt(2))) + log_ndtr(along)
        return occam + along**2 / 2 + tails

    title = f"Bayes factor of a normal estimate, {alternative}; normal prior, sd {shown(scale)}"
    return factor_from(title, widened)

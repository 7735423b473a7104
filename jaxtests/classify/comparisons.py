"""DeLong's test of whether two scores of the same rows have the same AUC."""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from jaxtests.base.tails import chi2_critical
from jaxtests.classify.curves import NO_VARIANCE
from jaxtests.classify.tallies import read_sample
from jaxtests.support.errors import FitError, InputError, probability, unknown
from jaxtests.support.tables import Table, Tabular

_ALTERNATIVES = ("two-sided", "less", "greater")
# Less than this, an AUC's or a standard error's difference from 0 is rounding.
_ROUNDING = 1e-14


@dataclasses.dataclass(frozen=True, repr=False)
class AucComparison(Tabular):
    """A paired test of `auc_a - auc_b`."""

    auc_a: float
    auc_b: float
    #: Of the difference.
    variance: float
    #: Of the two AUCs.
    covariance: float
    alternative: str = "two-sided"

    reference = "normal"

    @property
    def difference(self) -> float:
        return self.auc_a - self.auc_b

    @property
    def se(self) -> float:
        return math.sqrt(self.variance)

    @property
    def statistic(self) -> float:
        """The difference in standard errors; 0 for two scores that rank the rows alike."""
        if self.se < _ROUNDING:
            return 0.0 if abs(self.difference) < _ROUNDING else math.nan
        return self.difference / self.se

    @property
    def log_pvalue(self) -> float:
        z = self.statistic
        if self.alternative == "two-sided":
            return float(np.log(2) + log_ndtr(-abs(z)))
        return float(log_ndtr(z if self.alternative == "less" else -z))

    @property
    def pvalue(self) -> float:
        return math.exp(self.log_pvalue)

    def confint(self, level: float = 0.95) -> tuple[float, float]:
        """A two-sided interval for the difference."""
        reach = math.sqrt(chi2_critical(1 - probability("level", level, 0.95), 1)) * self.se
        return max(self.difference - reach, -1.0), min(self.difference + reach, 1.0)

    def table(self) -> Table:
        figures = {name: [getattr(self, name)] for name in ("auc_a", "auc_b", "difference", "se")}
        figures["low"], figures["high"] = ([end] for end in self.confint())
        figures |= {name: [getattr(self, name)] for name in ("statistic", "pvalue", "log_pvalue")}
        title = f"DeLong's paired test of two AUCs, {self.alternative}"
        return Table(title, figures, ["Reference: normal. The interval is 95%, two-sided."])


def compare_auc(
    labels: Any,
    scores_a: Any,
    scores_b: Any,
    *,
    alternative: str = "two-sided",
    event: Hashable | None = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    weights: None = None,
) -> AucComparison:
    """Test whether two scores of the same rows have the same AUC; "greater" means a's is larger.

    The other options are those of `roc`.
    """
    if alternative not in _ALTERNATIVES:
        raise InputError(unknown("alternative", alternative, _ALTERNATIVES))
    given = {"scores_a": scores_a, "scores_b": scores_b}
    sample = read_sample(labels, event, freq_weights, sampling_weights, weights, **given)
    both = [sample.read_scores(scores, name) for name, scores in given.items()]
    if min(sample.sizes) < 2:
        raise FitError(NO_VARIANCE)
    (first, a), (second, b) = map(sample.by_row, both)
    test = paired(first.auc, second.auc, a, b, alternative)
    if math.isnan(test.statistic):
        raise FitError(
            f"the AUCs are {first.auc:g} and {second.auc:g}, but DeLong's variance of their "
            "difference is 0, as when each score is constant or separates the classes. There is "
            "no test; compare their intervals from roc()."
        )
    return test


def paired(
    auc_a: float, auc_b: float, a: np.ndarray, b: np.ndarray, alternative: str = "two-sided"
) -> AucComparison:
    """From the rows' influences. Subtracting them first keeps close scores' variance accurate."""
    gap = a - b
    return AucComparison(auc_a, auc_b, float(gap @ gap), float(a @ b), alternative)

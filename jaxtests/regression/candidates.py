"""The terms that a selection chooses from, held so that each step reads as little as it can."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxtests.base.matrix import Matrix
from jaxtests.inference.linear.screening import LOOSENESS, Screen
from jaxtests.inference.linear.solving import Warm
from jaxtests.regression.analysis import Analysis, Statistic
from jaxtests.regression.study import Study

# The first round tests the terms that could come this close to the likely winner.
_REACH = 0.6
# Exact copies are kept of at most this share of the columns, when the rest are screened.
_KEPT_SHARE = 0.25


class Candidates:
    """With `scanned`, every term outside the model will be score-tested at every step."""

    def __init__(self, study: Study, *, scanned: bool) -> None:
        self.widths = np.array([term.width for term in study.terms], int)
        self.spent = np.array([term.spent_df for term in study.terms], int)
        self._screen = None
        self._kept: dict[int, np.ndarray] = {}
        if scanned and Screen.pays_for(study.matrix):
            self._screen = Screen(study.matrix, self.widths)
        elif scanned:
            study = dataclasses.replace(study, matrix=study.matrix.stored())
        self._study = study

    def study_of(self, terms: Sequence[int]) -> Study:
        study = self._study.with_terms(terms)
        if self._screen is None:
            return study
        new = [term for term in terms if term not in self._kept]
        if self.widths[[*self._kept, *new]].sum() > _KEPT_SHARE * self.widths.sum():
            self._kept = {term: self._kept[term] for term in terms if term in self._kept}
            if self.widths[list(terms)].sum() > _KEPT_SHARE * self.widths.sum():
                return study
        if new:
            fetched = self._study.with_terms(new).matrix.stored().read(slice(0, study.matrix.count))
            parts = np.split(fetched, self.widths[new].cumsum()[:-1])
            self._kept.update(zip(new, parts, strict=True))
        matrix = Matrix(tuple(self._kept[term] for term in terms), study.matrix.count)
        return dataclasses.replace(study, matrix=matrix)

    def rounds(
        self, fit: Analysis, wanted: np.ndarray, level: float
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Ever larger sets of terms, each with a log p-value that no term outside it reaches."""
        if self._screen is None or fit.estimate.asymptote is not None:
            yield wanted, level
            return
        bounds, df = self._screen.bounds(fit.estimate, wanted), self.widths + self.spent
        hopes = np.nan_to_num(fit.entry_test(bounds, df).log_pvalue, nan=-np.inf, neginf=-np.inf)
        likely = fit.entry_test(_REACH * bounds / LOOSENESS, df).log_pvalue
        near = np.min(likely, where=wanted & np.isfinite(likely), initial=level)
        for cutoff in dict.fromkeys([near, level]):
            yield wanted & (hopes <= cutoff), cutoff

    def tested(
        self, fit: Analysis, terms: list[int]
    ) -> tuple[Statistic, Callable[[int], Warm | None]]:
        """Each term's score test, and a start for the fit with it: its first Newton step."""
        if self._screen is None:
            # The few terms that are not wanted cost less to pass over than to cut out.
            matrix, held, places = self._study.matrix, np.arange(len(self.widths)), np.array(terms)
        else:
            matrix, held, places = (
                self.study_of(terms).matrix,
                np.array(terms),
                np.arange(len(terms)),
            )
        widths, wanted = self.widths[held], np.isin(held, terms)
        tests, scores = fit.entries(matrix, widths, self.spent[held], wanted)
        estimate, ends = fit.estimate, widths.cumsum()

        def start(at: int) -> Warm | None:
            if estimate.basis.matrix is not None or not estimate.regular.all():
                return None
            span = slice(ends[places[at]] - widths[places[at]], ends[places[at]])
            step = scores.step[span]
            return Warm(np.append(estimate.phi - scores.regression[:, span] @ step, step), estimate)

        return Statistic(*(np.asarray(figures)[places] for figures in tests)), start

"""The terms that a selection chooses from, held so that each step reads as little as it can."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaxtests.base.matrix import Matrix, blank
from jaxtests.inference.linear.neighbours import Warm, with_group
from jaxtests.inference.linear.screening import Screen
from jaxtests.regression.analysis import Analysis, Statistic
from jaxtests.regression.study import Study

# The first round tests the terms that could come this close to the likely winner.
_REACH = 0.9
# While a few terms stand out, a loose bound finds them first.
_LOOSENESS, _LOOSE_REACH = 8, 0.7


class Candidates:
    """With `scanned`, every term outside the model will be score-tested at every step."""

    def __init__(self, study: Study, *, scanned: bool) -> None:
        self.widths = np.array([term.width for term in study.terms], int)
        self.spent = np.array([term.spent_df for term in study.terms], int)
        self._screen, self._leaders_stand_out = None, False
        self._scanned, self._stored = scanned, blank(0, 0)
        self._stored_terms: list[int] = []
        if scanned and Screen.pays_for(study.matrix):
            self._screen = Screen(
                study.matrix, self.widths, np.array([t.is_dummies for t in study.terms])
            )
        elif scanned:
            study = dataclasses.replace(study, matrix=study.matrix.stored())
        self._study = study

    def study_of(self, terms: Sequence[int]) -> Study:
        """The model with these terms.

        Only its last term is copied if the others began the model before. So a fit is spoilt once
        another term has been tried in place of its last one, by when the search has dropped it.
        """
        study, count = self._study.with_terms(terms), self._study.matrix.count
        if not self._scanned or not study.matrix.can_be_stored:
            return study
        shared = list(terms[:-1]) == self._stored_terms[: len(terms) - 1]
        width = study.matrix.width
        if not terms or not shared or width > len(self._stored):
            # Spare columns are not touched, so they take no memory until they are used.
            self._stored, filled = blank(min(2 * width + 8, self._study.matrix.width), count), 0
        else:
            filled = len(terms) - 1
        first = self.widths[list(terms[:filled])].sum()
        self._study.with_terms(terms[filled:]).matrix.copy_to(self._stored[first:width])
        self._stored_terms = list(terms)
        return dataclasses.replace(
            study, matrix=Matrix((self._stored[:width],), count, is_stored=True)
        )

    def rounds(
        self, fit: Analysis, wanted: np.ndarray, level: float
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Ever larger sets of terms, each with a log p-value that no term outside it reaches."""
        if self._screen is None or fit.estimate.asymptote is not None:
            yield wanted, level
            return
        df, total = self.widths + self.spent, self.widths.sum()

        def contenders(
            among: np.ndarray, bounds: np.ndarray, share: float, cutoff: float
        ) -> tuple[np.ndarray, float]:
            """Those that may beat `cutoff`, and `share` of the best bound."""
            hopes, likely = fit.entry_test(np.stack([bounds, share * bounds]), df).log_pvalue
            cutoff = np.min(likely, where=among & np.isfinite(likely), initial=cutoff)
            return among & ~(hopes > cutoff), cutoff

        if self._leaders_stand_out:
            loose = self._screen.bounds(fit.estimate, wanted, _LOOSENESS)
            leaders, cutoff = contenders(wanted, loose, _LOOSE_REACH / _LOOSENESS, level)
            if not leaders.any() and cutoff == level:
                return
            self._leaders_stand_out = self.widths[leaders].sum() < total / 4
            if leaders.any():
                yield contenders(
                    leaders, self._screen.bounds(fit.estimate, leaders), _REACH, cutoff
                )
        bounds = self._screen.bounds(fit.estimate, wanted)
        leaders, _ = contenders(wanted, _LOOSENESS * bounds, _LOOSE_REACH / _LOOSENESS, level)
        self._leaders_stand_out = self.widths[leaders].sum() < total / 4
        yield contenders(wanted, bounds, _REACH, level)
        yield wanted & ~(fit.entry_test(bounds, df).log_pvalue > level), level

    def tested(
        self, fit: Analysis, terms: list[int]
    ) -> tuple[Statistic, Callable[[int], Warm | None]]:
        """Each term's score test, and a start for the fit with it: its first Newton step."""
        if self._screen is None:
            # The few terms that are not wanted cost less to pass over than to cut out.
            matrix, held, places = self._study.matrix, np.arange(len(self.widths)), np.array(terms)
        else:
            matrix, held, places = (
                self._study.with_terms(terms).matrix,
                np.array(terms),
                np.arange(len(terms)),
            )
        widths, wanted = self.widths[held], np.isin(held, terms)
        tests, scores = fit.entries(matrix, widths, self.spent[held], wanted)
        ends = widths.cumsum()

        def start(at: int) -> Warm | None:
            group = int(places[at])
            return with_group(
                fit.estimate, scores, group, slice(ends[group] - widths[group], ends[group])
            )

        return Statistic(*(np.asarray(figures)[places] for figures in tests)), start

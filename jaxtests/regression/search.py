"""The rules of stepwise selection, as in SAS's PROC LOGISTIC: a score test in, a Wald test out."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from jaxtests.inference.linear.neighbours import Warm, without_columns
from jaxtests.regression.analysis import Analysis, Statistic, analyse, whiten
from jaxtests.regression.candidates import Candidates
from jaxtests.regression.formulas.terms import margins
from jaxtests.regression.study import Study
from jaxtests.support.errors import FitError

Direction = Literal["both", "forward", "backward"]

#: Statistics that agree to this share are tied, and the term listed first wins.
_TIE = 1e-9


@dataclasses.dataclass(frozen=True)
class Rules:
    direction: Direction
    entry: float
    stay: float
    #: Terms by their position in the study, like all terms here.
    forced: Sequence[int]
    hierarchy: bool
    max_terms: int
    by_lr: bool
    fast: bool
    #: The sign that each of the study's columns must have; 0 for either.
    signs: np.ndarray


class Step(NamedTuple):
    action: Literal["enter", "remove"]
    term: int
    test: str
    result: Statistic
    #: The model after the step, and its log-likelihood; NaN if it was not refitted.
    model: tuple[int, ...]
    loglik: float
    note: str = ""
    #: Beside a Wald test in the Hauck-Donner region.
    lr: Statistic = Statistic(np.nan, 0, np.nan)


class Skip(NamedTuple):
    """A term that would have been tried at a step, and why it did not enter."""

    step: int
    term: int
    reason: str


class Search:
    """Runs on construction. `model` lists its terms in the order in which they entered."""

    def __init__(self, study: Study, rules: Rules) -> None:
        self.study, self.rules = study, rules
        self.steps: list[Step] = []
        self.skipped: list[Skip] = []
        everything = range(len(study.terms))
        self._margins = margins(study.terms) if rules.hierarchy else [[] for _ in everything]
        self._interactions = [at for at in everything if self._margins[at]]
        inner = {at for term in rules.forced for at in self._margins[term]}
        self._forced = {*study.constant, *rules.forced, *inner}
        by_score = rules.direction != "backward" and not rules.by_lr
        self._candidates = Candidates(study, scanned=by_score)
        self._widths, self._spent = self._candidates.widths, self._candidates.spent
        #: For a term that caused separation, the model that it joined. So will any larger one.
        self._separating: dict[int, frozenset[int]] = {}
        self.first = self.model = tuple(
            everything if rules.direction == "backward" else sorted(self._forced)
        )
        self.fit = analyse(self._candidates.study_of(self.model))
        self._visited = {frozenset(self.model)}
        self.stop_reason = self._run()

    def _run(self) -> str:
        direction = self.rules.direction
        while True:
            if direction != "forward" and self._remove():
                if frozenset(self.model) in self._visited:
                    while self._remove(only_if_required=True):
                        pass
                    return "cycle"
            elif direction == "backward":
                return "nothing_leaves" if self._removable(self.model) else "all_removed"
            elif len(self.model) == len(self.study.terms):
                return "all_entered"
            elif self._size(self.model) >= self.rules.max_terms:
                return "max_terms"
            elif reason := self._enter():
                return reason
            self._visited.add(frozenset(self.model))

    def _enter(self) -> str | None:
        """Add the best term that can enter, or return why none does."""
        inside = frozenset(self.model)
        wanted = np.ones(len(self._margins), bool)
        wanted[list(inside)] = False
        for term in self._interactions:
            wanted[term] &= inside.issuperset(self._margins[term])
        for term, model in self._separating.items():
            wanted[term] &= not model <= inside
        for term, result, warm in self._entrants(wanted):
            if inside | {term} in self._visited:
                return "cycle"
            fit = self._with(term, warm)
            if reason := self._objection(term, fit):
                self._skip(term, reason)
                continue
            assert fit is not None
            self.model, self.fit = (*self.model, term), fit
            test = "lr" if self.rules.by_lr else "score"
            self.steps.append(Step("enter", term, test, result, self.model, fit.loglik))
            return None
        return "nothing_enters"

    def _entrants(self, wanted: np.ndarray) -> Iterator[tuple[int, Statistic, Warm | None]]:
        """The terms that meet the entry level, best first, each with a start for its fit."""
        level = np.log(self.rules.entry) if self.rules.entry else -np.inf
        offered = np.zeros_like(wanted)
        for contenders, cutoff in self._candidates.rounds(self.fit, wanted, level):
            terms = np.flatnonzero(contenders & ~offered).tolist()
            tests, starts = self._entry_tests(terms)
            for at in np.flatnonzero(tests.df == 0).tolist():
                offered[terms[at]] = True
                self._skip(terms[at], "aliased")
            for at in _ranked(tests.log_pvalue):
                if not tests.log_pvalue[at] <= cutoff:
                    break
                offered[terms[at]] = True
                yield terms[at], Statistic(*(figures[at] for figures in tests)), starts(at)

    def _entry_tests(self, terms: list[int]) -> tuple[Statistic, Callable[[int], Warm | None]]:
        tests = Statistic(*np.full((3, len(terms)), np.nan))
        starts: Callable[[int], Warm | None] = _no_start
        if terms and not self.study.settings.firth:
            tests, starts = self._candidates.tested(self.fit, terms)
        width = self.fit.study.matrix.width
        for at, term in enumerate(terms if self.rules.by_lr else ()):
            if (fit := self._with(term, starts(at))) is not None:
                added = np.arange(width, width + self._widths[term])
                for figures, value in zip(
                    tests, fit.lr_of(added, self._spent[term], self.fit), strict=True
                ):
                    figures[at] = value
        return tests, starts

    def _with(self, term: int, warm: Warm | None) -> Analysis | None:
        try:
            return analyse(self._candidates.study_of((*self.model, term)), warm)
        except FitError:
            return None

    def _objection(self, term: int, fit: Analysis | None) -> str | None:
        if fit is None:
            return "no maximum"
        if _separated_rows(fit) > _separated_rows(self.fit):
            self._separating[term] = frozenset(self.model)
            return "separation"
        wrong = self.wrong_signs((*self.model, term), fit.estimate.theta)
        newly = sorted(wrong - self.wrong_signs(self.model, self.fit.estimate.theta))
        if newly and newly != [term]:
            return f"wrong sign of {self.study.terms[newly[0]].name}"
        return "wrong sign" if newly else None

    def _remove(self, *, only_if_required: bool = False) -> bool:
        """Take out one term, or in a fast search as many as fail; return whether any left."""
        fit, model = self.fit, self.model
        # A separated model has no Wald test.
        by_lr = self.rules.by_lr or fit.estimate.asymptote is not None
        if self.rules.fast and not by_lr and not fit.estimate.aliased.any():
            return self._remove_without_refits()
        places = {term: model.index(term) for term in self._removable(model)}
        if by_lr:
            tests = {term: fit.lr([at]) for term, at in places.items()}
        else:
            spans = [fit.study.spans[at] for at in places.values()]
            tests = dict(zip(places, fit.walds(spans, self._spent[list(places)]), strict=True))
        choice = self._leaver(model, fit.estimate.theta, tests, only_if_required)
        if choice is None:
            return False
        term, note = choice
        columns = fit.study.spans[places[term]]
        self.model = tuple(other for other in model if other != term)
        self.fit = analyse(
            self.study.with_terms(self.model), without_columns(fit.estimate, columns)
        )
        step = Step(
            "remove",
            term,
            "lr" if by_lr else "wald",
            tests[term],
            self.model,
            self.fit.loglik,
            note,
        )
        if not by_lr and fit.hauck_donner([columns])[0]:
            lr = fit.lr_against(self.fit, self._spent[term])
            step = step._replace(note=note or "Hauck-Donner", lr=lr)
        self.steps.append(step)
        return True

    def _remove_without_refits(self) -> bool:
        """Each statistic is the rise in the joint Wald statistic of the terms removed so far."""
        fit, start = self.fit, self.model
        theta, root, spans = (
            fit.estimate.theta,
            fit.root,
            dict(zip(start, fit.study.spans, strict=True)),
        )
        while True:
            distances = {
                term: whiten(theta, root, spans[term]) for term in self._removable(self.model)
            }
            tests = {
                term: fit.judged(float(z @ z), len(z) + self._spent[term])
                for term, (z, _) in distances.items()
            }
            kept = np.concatenate([np.zeros(0, int), *(spans[term] for term in self.model)])
            if (
                choice := self._leaver(self.model, theta[kept], tests, only_if_required=False)
            ) is None:
                break
            term, note = choice
            z, turn = distances[term]
            theta, root = theta - root @ (turn @ z), root - (root @ turn) @ turn.T
            self.model = tuple(other for other in self.model if other != term)
            step = Step("remove", term, "fast wald", tests[term], self.model, np.nan, note)
            self.steps.append(step)
        removed = self.steps[len(self.steps) - len(start) + len(self.model) :]
        for at, flagged in enumerate(fit.hauck_donner([spans[step.term] for step in removed])):
            if flagged:
                lr = fit.lr([start.index(removed[at].term)])
                self.steps[at - len(removed)] = removed[at]._replace(
                    note=removed[at].note or "Hauck-Donner", lr=lr
                )
        if removed:
            warm = Warm(theta[kept], fit.estimate) if fit.estimate.basis.matrix is None else None
            self.fit = analyse(self.study.with_terms(self.model), warm)
            self.steps[-1] = self.steps[-1]._replace(loglik=self.fit.loglik)
        return bool(removed)

    def _leaver(
        self,
        model: Sequence[int],
        theta: np.ndarray,
        tests: dict[int, Statistic],
        only_if_required: bool,
    ) -> tuple[int, str] | None:
        """The term to remove, if any, and the reason if that is not its p-value."""
        # The last of aliased terms leaves, so that the first listed wins.
        for term in reversed(tests):
            if tests[term].df == 0:
                return term, "aliased"
        terms = list(tests)
        # Where the other terms separate completely, a term has no test and adds nothing.
        useless = 0.0 if self.fit.estimate.separates_completely else np.nan
        log_pvalues = np.nan_to_num(
            [tests[t].log_pvalue for t in terms], nan=useless, neginf=-1e300
        )
        weakest = [terms[at] for at in _ranked(-log_pvalues)]
        if weakest and not only_if_required and not tests[weakest[0]].pvalue <= self.rules.stay:
            return weakest[0], ""
        wrong = self.wrong_signs(model, theta)
        for term in weakest:
            if term in wrong or wrong.intersection(self._margins[term]) - self._forced:
                return term, "wrong sign"
        if weakest and self._size(model) > self.rules.max_terms:
            return weakest[0], "max_terms"
        return None

    def wrong_signs(self, model: Sequence[int], theta: np.ndarray) -> set[int]:
        wrong = theta * self.rules.signs[self.study.columns(model)] < 0
        return set(np.repeat(model, self._widths[list(model)])[wrong].tolist())

    def _removable(self, model: Sequence[int]) -> list[int]:
        needed = self._forced.union(*(self._margins[term] for term in model))
        return sorted(set(model) - needed)

    def _size(self, model: Sequence[int]) -> int:
        return len(model) - len(self.study.constant)

    def _skip(self, term: int, reason: str) -> None:
        self.skipped.append(Skip(len(self.steps) + 1, int(term), reason))


def _ranked(values: np.ndarray) -> Iterator[int]:
    """Positions from the smallest value up, without NaNs. Among ties, the first comes first."""
    values = np.clip(values, -1e300, 1e300)
    while not np.isnan(values).all():
        least = np.nanmin(values)
        best = int(np.argmax(values <= least + _TIE * abs(least)))
        yield best
        values[best] = np.nan


def _no_start(_: int) -> None:
    return None


def _separated_rows(fit: Analysis) -> int:
    asymptote = fit.estimate.asymptote
    return 0 if asymptote is None else int(np.count_nonzero(asymptote.rows))

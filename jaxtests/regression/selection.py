"""`stepwise` and its result."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack, get_args

import numpy as np
import pandas as pd

from jaxtests.base.problem import MOST_PARAMETERS
from jaxtests.regression.analysis import Analysis, Statistic, analyse
from jaxtests.regression.comparisons import find_terms
from jaxtests.regression.fits import GlmFit
from jaxtests.regression.fitting import require_variation
from jaxtests.regression.formulas.parsing import callers_variables
from jaxtests.regression.options import GlmOptions
from jaxtests.regression.search import Direction, Rules, Search
from jaxtests.regression.study import Study, prepare, require_fittable
from jaxtests.support.errors import InputError, listing, probability, unknown, whole_number
from jaxtests.support.tables import Table, Tabular

Sign = Literal[1, -1, "+", "-"]

_MANY_COLUMNS = 2000
_STOP_REASONS = {
    "nothing_enters": "no other term can enter at the entry level",
    "nothing_leaves": "every term that may leave meets the stay level",
    "all_entered": "every term is in the model",
    "all_removed": "every term that may leave has left",
    "max_terms": "the model has the most terms allowed",
    "cycle": "the search returned to a model that it had already visited, or was about to",
}


def stepwise(
    formula: Any,
    data: Any,
    *,
    direction: Direction = "both",
    entry: float = 0.05,
    stay: float = 0.05,
    include: str | Sequence[str] = (),
    hierarchy: bool = True,
    max_terms: int | None = None,
    criterion: Literal["score-wald", "lr"] = "score-wald",
    fast: bool = False,
    signs: Sign | Mapping[str, Sign] | None = None,
    **options: Unpack[GlmOptions],
) -> "Selection":
    """Select terms by SAS's rules: a score test to enter, and a joint Wald test to leave.

    A row that lacks any candidate is left out throughout. Every option of `glm` applies.

    Args:
        formula: the response and every candidate; or the response, with the candidates in `data`.
        direction: `"forward"`, `"backward"`, or `"both"`, which tries a removal after each step.
        entry: the largest p-value at which a term enters.
        stay: the largest p-value at which a term stays.
        include: terms that are in from the start and never leave.
        hierarchy: an interaction is in only with the terms that it contains.
        max_terms: the most terms in the model, counting included ones but not the intercept.
        criterion: `"lr"` refits for every test. With `firth=True` the tests are penalised LR tests.
        fast: in a backward search, remove terms without refitting between them.
        signs: the sign that coefficients must have, by term or coefficient; one sign is for all.
    """
    scope = callers_variables()
    if direction not in get_args(Direction):
        raise InputError(unknown("direction", direction, get_args(Direction)))
    if criterion not in ("score-wald", "lr"):
        raise InputError(unknown("criterion", criterion, ["score-wald", "lr"]))
    by_lr = criterion == "lr" or bool(options.get("firth"))
    if fast and (direction != "backward" or by_lr):
        raise InputError("fast=True needs direction='backward', with Wald tests.")
    entry = probability("entry", entry, 0.05, closed=True)
    stay = probability("stay", stay, 0.05, closed=True)
    study = prepare(formula, data, options, scope)
    require_variation(study)
    for term in study.terms:
        if term.width > 1:
            require_fittable([term])
    forced = find_terms(study, include, "include", scope)
    most = (
        len(study.terms)
        if max_terms is None
        else whole_number("max_terms", max_terms, len(forced), 10**9)
    )
    rules = Rules(
        direction, entry, stay, forced, hierarchy, most, by_lr, fast, _signs(study, signs, scope)
    )
    search = Search(study, rules)
    return Selection(search, GlmFit.of(search.fit, warn=True, selected=True))


def _signs(
    study: Study, signs: Sign | Mapping[str, Sign] | None, scope: Mapping[str, Any]
) -> np.ndarray:
    def number(sign: Sign) -> int:
        if sign not in (1, -1, "+", "-"):
            raise InputError(
                f"a sign is 1, -1, '+' or '-', as in signs={{'age': -1}}; got {sign!r}."
            )
        return 1 if sign in (1, "+") else -1

    required = np.zeros(study.matrix.width)
    if isinstance(signs, Mapping):
        names = {name: at for at, name in enumerate(c for t in study.terms for c in t.columns)}
        for name, sign in signs.items():
            columns = (
                names[name]
                if name in names
                else study.columns(find_terms(study, name, "signs", scope))
            )
            required[columns] = number(sign)
    elif signs is not None:
        required[:] = number(signs)
        required[study.columns(study.constant)] = 0
    return required


class Selection(Tabular):
    """The steps of a search and the model that it ended with. `to_frame()` gives the steps."""

    def __init__(self, search: Search, fit: GlmFit) -> None:
        self._search, self._names = search, [term.name for term in search.study.terms]
        #: The final model, on the rows that every candidate has.
        self.fit = fit
        #: The terms in the order in which they entered, without the intercept.
        self.selected = [self._names[at] for at in search.model if at not in search.study.constant]
        self.stop_reason = search.stop_reason

    @property
    def steps(self) -> pd.DataFrame:
        """A row for each entry and removal, with the log-likelihood after it."""
        return self.to_frame()

    @property
    def skipped(self) -> pd.DataFrame:
        """The terms passed over at each step: aliased, separating or of the wrong sign."""
        records = [(step, self._names[term], reason) for step, term, reason in self._search.skipped]
        return pd.DataFrame(records, columns=["step", "term", "reason"])

    @property
    def missing(self) -> pd.DataFrame:
        """For each candidate, the rows in which it is `missing`, and those lost to it `alone`."""
        study = self._search.study
        terms = [term for term in study.terms if term.factors]
        # An interaction is missing wherever its factors are, so it shares no blame with them.
        covered = {term.name for term in terms if len(term.factors) == 1}
        echoes = {
            t.name for t in terms if len(t.factors) > 1 and covered >= {f.name for f in t.factors}
        }
        causes = np.zeros(study.frame.count, int)
        for name in study.missing.keys() - echoes:
            causes[study.missing[name]] += 1
        gaps = [study.missing.get(term.name, np.zeros(0, int)) for term in terms]
        alone = [
            0 if t.name in echoes else np.count_nonzero(causes[rows] == 1)
            for t, rows in zip(terms, gaps, strict=True)
        ]
        index = pd.Index([term.name for term in terms], name="term")
        return pd.DataFrame({"missing": list(map(len, gaps)), "alone": alone}, index)

    @functools.cached_property
    def residual(self) -> Statistic:
        """The residual chi-square: the joint score test of every term outside the final model."""
        return self._residual(self._search.model, self.fit.analysis())

    def residuals(self) -> pd.DataFrame:
        """The log-likelihood and the residual chi-square at the start and after each step."""
        search, records = self._search, []
        self.fit.analysis()
        for model in [search.first, *(step.model for step in search.steps)]:
            fit = analyse(search.study.with_terms(model))
            test = self._residual(model, fit)
            records.append((fit.loglik, test.statistic, test.df, test.pvalue))
        index = pd.RangeIndex(len(records), name="step")
        return pd.DataFrame(records, index, ["loglik", "statistic", "df", "pvalue"])

    def columns(self) -> dict[str, Any]:
        steps = self._search.steps
        return {
            "action": [step.action for step in steps],
            "term": [self._names[step.term] for step in steps],
            "statistic": np.array([step.result.statistic for step in steps]),
            "df": np.array([step.result.df for step in steps], int),
            "pvalue": np.array([step.result.pvalue for step in steps]),
            "log_pvalue": np.array([step.result.log_pvalue for step in steps]),
            "step": np.arange(len(steps)) + 1,
            "test": [step.test for step in steps],
            "loglik": np.array([step.loglik for step in steps]),
            "lr": np.array([step.lr.statistic for step in steps]),
            "lr_pvalue": np.array([step.lr.pvalue for step in steps]),
            "note": [step.note for step in steps],
        }

    def table(self) -> Table:
        rules, columns = self._search.rules, self.columns()
        shown = ["step", "action", "term", "test", "statistic", "df", "pvalue", "loglik"]
        shown += ["lr_pvalue"] * (not np.isnan(columns["lr"]).all()) + ["note"] * any(
            columns["note"]
        )
        levels = [f"entry {rules.entry:g}"] * (rules.direction != "backward")
        levels += [f"stay {rules.stay:g}"] * (rules.direction != "forward")
        kind = "stepwise" if rules.direction == "both" else rules.direction
        title = f"{kind.capitalize()} selection, {', '.join(levels)}"
        return Table(title, {name: columns[name] for name in shown}, self.notes, [self.fit.table()])

    @property
    def notes(self) -> list[str]:
        search = self._search
        notes = [
            f"Stopped: {_STOP_REASONS[self.stop_reason]}.",
            f"Selected: {listing(self.selected, 1000) or 'no terms'}.",
        ]
        if (left := search.study.matrix.width - search.fit.study.matrix.width) > _MANY_COLUMNS:
            notes.append(f"The residual chi-square of {left:,} columns is left out, as it is slow.")
        elif (residual := self.residual).df:
            notes.append(
                f"Residual chi-square {residual.statistic:.6g} on {residual.df} df, "
                f"p = {residual.pvalue:.4g}."
            )
        left_out = {
            self._names[term]: reason
            for _, term, reason in search.skipped
            if term not in search.model
        }
        if left_out:
            notes.append(
                f"Skipped: {listing(f'{name} ({reason})' for name, reason in left_out.items())}."
            )
        if wrong := search.wrong_signs(search.model, search.fit.estimate.theta):
            notes.append(
                f"Included, so kept despite the wrong sign: "
                f"{listing(self._names[at] for at in sorted(wrong))}."
            )
        costs = self.missing.query("alone > 0")["alone"].sort_values(ascending=False)
        if len(costs):
            notes.append(
                f"Rows lost to one candidate alone: "
                f"{listing((f'{n} ({c:,})' for n, c in costs.items()), 8)}."
            )
        return notes

    def summary(self) -> "Selection":
        """The selection itself, which prints as its summary."""
        return self

    def _residual(self, model: Sequence[int], fit: Analysis) -> Statistic:
        study = self._search.study
        outside = sorted(set(range(len(study.terms))) - set(model))
        columns = study.columns(outside)
        # Columns that outnumber the rows can fit them all, which takes minutes to confirm.
        most = min(max(study.matrix.count, _MANY_COLUMNS), MOST_PARAMETERS)
        if not 0 < len(columns) <= most or fit.unpenalised.separates_completely:
            return Statistic(np.nan, 0, np.nan)
        spent = sum(study.terms[at].spent_df for at in outside)
        test, _ = fit.entries(study.matrix.pick(columns), [len(columns)], spent)
        return Statistic(*(np.asarray(figure).item() for figure in test))

"""Tests of terms against a fit: leaving them out, and adding them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxtests.base.matrix import Matrix
from jaxtests.regression.analysis import Analysis, Statistic, analyse
from jaxtests.regression.formulas import terms as building
from jaxtests.regression.formulas.expressions import Expression
from jaxtests.regression.formulas.frames import Frame
from jaxtests.regression.formulas.parsing import Product, parse_terms
from jaxtests.regression.study import Study, require_fittable
from jaxtests.support.errors import InputError, unknown

_SCANNED_AT_ONCE = 256
APPROXIMATE = "separation: approximate"


def find_terms(
    study: Study, texts: str | Sequence[str], role: str, scope: Mapping[str, Any]
) -> list[int]:
    """The positions of terms, however they are spelt. A column's name finds the term made of it."""
    texts = [texts] if isinstance(texts, str) else list(texts)
    if not texts:
        return []
    names = {term.name: at for at, term in enumerate(study.terms)}
    keys = {term.key: at for at, term in enumerate(study.terms)}
    columns = [[factor.expression.columns for factor in term.factors] for term in study.terms]
    positions = []
    for text in texts:
        made_of = [at for at, used in enumerate(columns) if used == [(text,)]]
        if text in names or len(made_of) == 1:
            positions.append(names[text] if text in names else made_of[0])
            continue
        try:
            positions += [keys[frozenset(term)] for term in parse_terms([text], study.frame, scope)]
        except (KeyError, InputError):
            raise InputError(f"{role} names an {unknown('term', text, names)}") from None
    return list(dict.fromkeys(positions))


def drop_each(analysis: Analysis, terms: Sequence[int] | None) -> pd.DataFrame:
    study = analysis.study
    if terms is None:
        contained = {at for inner in building.margins(study.terms) for at in inner}
        terms = [at for at in analysis.tested_terms if at not in contained]
    flagged = analysis.hauck_donner([study.spans[at] for at in terms]) & (not study.settings.firth)
    records = []
    for at, is_flagged in zip(terms, flagged, strict=True):
        tests = analysis.removal([at])
        notes = {
            "aliased": tests.lr.df == 0,
            "the other terms separate completely": tests.lr.df > 0
            and np.isnan(tests.lr.statistic)
            and analysis.estimate.separates_completely,
            APPROXIMATE: analysis.estimate.asymptote is not None,
            "Hauck-Donner: use lr": is_flagged,
            "penalised lr": study.settings.firth,
            "lr is not robust": study.settings.errors.startswith("sandwich"),
        }
        figures = [figure for test in tests for figure in (test.statistic, test.pvalue)]
        logs = [test.log_pvalue for test in tests]
        records.append([tests.lr.df, *figures, *logs, next((n for n in notes if notes[n]), "")])
    kinds = ("lr", "score", "wald")
    columns = ["df", *(f"{kind}{end}" for kind in kinds for end in ("", "_pvalue"))]
    index = pd.Index([study.terms[at].name for at in terms], name="term")
    return pd.DataFrame(
        records, index, [*columns, *(f"{kind}_log_pvalue" for kind in kinds), "note"]
    )


def add_each(analysis: Analysis, products: Sequence[Product], *, with_lr: bool) -> pd.DataFrame:
    """A candidate with missing values is tested against a refit on the rows where it has none."""
    study = analysis.study
    known = {
        factor.expression: factor.expression for term in study.terms for factor in term.factors
    }
    products = [tuple(known.get(e, e) for e in product) for product in products]
    for product in products:
        if [e.name for e in product] == [study.target.name]:
            raise InputError(f"{study.target.name} is the response, so it cannot be a candidate.")
    if not products:
        raise InputError("there are no terms to add; pass some, such as ['income', 'C(job)'].")
    found = building.evaluate(products, study.frame)
    by_gaps: dict[bytes, list[Product]] = {}
    for product in products:
        missing = building.missing_rows(found[expression] for expression in product)
        gaps = np.zeros(0, int) if missing is None else np.flatnonzero(missing[study.positions])
        by_gaps.setdefault(gaps.tobytes(), []).append(product)
    frames = []
    for gaps_key, group in by_gaps.items():
        gaps, base = np.frombuffer(gaps_key, int), analysis
        if len(gaps) == study.matrix.count:
            raise InputError(
                f"{group[0][0].name} is missing in every row of the fit; leave it out."
            )
        if len(gaps):
            base = analyse(study.on(np.delete(np.arange(study.matrix.count), gaps)))
        frames.append(_additions(base, group, found, with_lr).assign(dropped=len(gaps)))
    return pd.concat(frames).loc[[":".join(e.name for e in product) for product in products]]


def _additions(
    base: Analysis, products: list[Product], found: building.Found, with_lr: bool
) -> pd.DataFrame:
    study, tally = base.study, base.study.tally()
    choices = study.settings.choices
    terms = [building.learn_terms([p], found, tally, choices, study.terms)[0] for p in products]
    for term in terms:
        require_fittable([term])
    matrix = building.build_matrix(terms, found, study.frame, study.rows)
    spent = np.array([term.spent_df for term in terms])
    tests, _ = base.entries(matrix, [term.width for term in terms], spent)
    frame = _score_frame(base, tests, pd.Index([term.name for term in terms], name="term"))
    if with_lr:
        lrs = []
        for term, span in zip(terms, building.spans(terms), strict=True):
            both = study.matrix.beside(matrix.pick(span))
            larger = analyse(dataclasses.replace(study, terms=(), matrix=both))
            lrs.append(larger.lr_of(np.arange(study.matrix.width, both.width), term.spent_df, base))
        frame.insert(3, "lr", [test.statistic for test in lrs])
        frame.insert(4, "lr_pvalue", [test.pvalue for test in lrs])
    return frame


def scan(analysis: Analysis, columns: Any) -> pd.DataFrame:
    study = analysis.study
    if hasattr(columns, "columns") or isinstance(columns, Mapping):
        study.frame.require_aligned(columns, "columns")
        frame = Frame(columns, "columns")
        if frame.count != study.frame.count:
            raise InputError(
                f"columns has {frame.count:,} rows, but the fit's data have {study.frame.count:,}."
            )
        # Only the candidates are read from the frame, so it can take the place of the fit's.
        terms = tuple(term for term in study.terms if not term.factors or term.full == (True,))
        beside = Analysis(dataclasses.replace(study, frame=frame, terms=terms), analysis.estimate)
        return add_each(
            beside, [(Expression.of_column(name),) for name in frame.names], with_lr=False
        )
    array = (
        np.ma.filled(columns.astype(np.float64), np.nan)
        if np.ma.isMaskedArray(columns)
        else np.asarray(columns)
    )
    array = array[:, None] if array.ndim == 1 else array
    if (
        array.ndim != 2
        or array.dtype.kind not in "fiub"
        or not array.shape[1]
        or len(array) not in (study.frame.count, study.matrix.count)
    ):
        raise InputError(
            f"columns must be numbers, with one row for each of the {study.frame.count:,} rows of "
            f"the fit's data; got {array.dtype} of shape {array.shape}."
        )
    rows, parts = study.rows if len(array) > study.matrix.count else None, []
    for first in range(0, array.shape[1], _SCANNED_AT_ONCE):
        panel = Matrix((array[:, first : first + _SCANNED_AT_ONCE].T,), study.matrix.count, rows)
        tests, scores = analysis.entries(panel, [1] * panel.width)
        for column in np.flatnonzero(~np.isfinite(scores.moments.squares))[:1]:
            values = panel.pick([column]).read(slice(0, panel.count))[0]
            row = int(np.argmax(np.nan_to_num(abs(values), nan=np.inf)))
            raise InputError(
                f"columns is {values[row]} in row {row if rows is None else rows[row]}, column "
                f"{first + column}. Fill it in, or pass a data frame, where rows may be missing."
            )
        parts.append(tests)
    tests = Statistic(*map(np.concatenate, zip(*parts, strict=True)))
    return _score_frame(analysis, tests, pd.RangeIndex(array.shape[1], name="column"))


def _score_frame(analysis: Analysis, tests: Statistic, index: pd.Index) -> pd.DataFrame:
    note = np.where(
        tests.df == 0, "aliased", "" if analysis.estimate.asymptote is None else APPROXIMATE
    )
    columns = {"df": tests.df, "score": tests.statistic, "score_pvalue": tests.pvalue}
    return pd.DataFrame({**columns, "score_log_pvalue": tests.log_pvalue, "note": note}, index)

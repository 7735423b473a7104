"""What `jaxtests glm`, `stepwise` and `predict` do with their options."""

import contextlib
import dataclasses
import io
import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxtests.front.columns import as_frame, not_numbers, numeric_codes
from jaxtests.front.datafiles import normalised
from jaxtests.front.exports import as_csv, as_json
from jaxtests.front.requests import Request
from jaxtests.regression.fits import GlmFit
from jaxtests.regression.fitting import glm
from jaxtests.regression.formulas.coding import Factor
from jaxtests.regression.formulas.expressions import Expression, NotNumbersError, quoted
from jaxtests.regression.formulas.parsing import Formula
from jaxtests.regression.options import GlmOptions
from jaxtests.regression.scorecards import Scorecard
from jaxtests.regression.selection import stepwise
from jaxtests.support.errors import InputError, JaxtestsError, JaxtestsWarning, listing, unknown
from jaxtests.support.files import write_atomically
from jaxtests.support.tables import Table

_TITLES = {"drop1": "Tests of each term", "residuals": "Residual chi-square after each step"}
#: A saved fit's note of the numbers that `--missing` named, which `predict` must not score.
_CODES_NOTE = "Its file's codes for missing, by column (no name is every column): "
_KEYWORD = re.compile(
    r"\b(event|trials|firth|link|errors|dispersion|alpha|offset|fast|direction|interval|"
    r"freq_weights|var_weights)=(True)?"
)


def _model(request: Request) -> tuple[str | Formula, pd.DataFrame, dict[str, Any]]:
    """The arguments of `glm`."""
    options = request.options
    if (options["formula"] is None) == (options["target"] is None):
        raise InputError("give either a formula, such as 'bad ~ age + C(grade)', or --target.")
    cells = request.cells()
    categorical, excluded = request.columns("categorical", cells), request.columns("exclude", cells)
    kept = cells.columns.keys() - excluded
    frame = as_frame(cells, request.notation(), categorical=categorical, only=kept)
    given = {
        name: options[name] for name in GlmOptions.__annotations__ if options.get(name) is not None
    }
    given = {k: normalised(v) if isinstance(v, str) else v for k, v in given.items()}
    given["ref_levels"] = request.pairs("reference", "grade=B")
    with contextlib.suppress(KeyError, ValueError):
        given["dispersion"] = float(given["dispersion"])
    if options["formula"] is not None:
        return normalised(options["formula"]), frame, given
    # Built as terms, not as text, so that no column's name can be read as a formula.
    target = normalised(options["target"])
    if target not in frame:
        raise InputError(f"--target names an {unknown('column', target, frame.columns)}")
    used = {
        target,
        *(given.get(n) for n in ("trials", "offset", "freq_weights", "var_weights")),
    }
    names = [name for name in frame.columns if name not in used]
    _require_most_rows(frame[names].isna()[frame[target].notna()], target)
    terms = [(Expression.of_column(name),) for name in names]
    return Formula(Expression.of_column(target), [(), *terms], []), frame, given


def _require_most_rows(missing: pd.DataFrame, target: str) -> None:
    """A column that nobody named, such as one of remarks, must not take most rows with it."""
    if (lost := missing.any(axis=1).sum()) > len(missing) / 2:
        raise InputError(
            f"--target would drop {lost:,} of {len(missing):,} rows for missing values in "
            f"{_gaps(missing)}. Name such columns in --exclude; or, to use the rows that are left, "
            f"write the formula {quoted(target) + ' ~ .'!r} in place of --target."
        )


def _gaps(missing: pd.DataFrame) -> str:
    counts = missing.sum().sort_values(ascending=False, kind="stable")
    return listing(f"{name} ({count:,})" for name, count in counts[counts > 0].items())


@contextlib.contextmanager
def in_command_words() -> Iterator[None]:
    """Make the library's messages name options as the command line spells them."""
    try:
        yield
    except NotNumbersError as error:
        fault = not_numbers(error.name, error.value, error.place)
        raise InputError(f"{fault} If the column is a factor, name it in --categorical.") from None
    except JaxtestsError as error:
        message = _as_options(str(error)).replace("Leave it out,", "Leave it out (--exclude),")
        raise InputError(message) from None


@in_command_words()
def run_glm(request: Request) -> str:
    save = request.claim("save")
    formula, frame, options = _model(request)
    with _without_warnings():
        fit = glm(formula, frame, **options)
    frames = {"drop1": fit.drop1()} if request.options["drop1"] else {}
    return _report(request, fit, save, fit.table(), {}, frames)


@in_command_words()
def run_stepwise(request: Request) -> str:
    save, given = request.claim("save"), request.options
    formula, frame, options = _model(request)
    rules = {
        name: given[name]
        for name in ("direction", "entry", "stay", "hierarchy", "max_terms", "criterion", "fast")
    }
    is_for_all = given["sign"] in (["+"], ["-"])
    signs = given["sign"][0] if is_for_all else request.pairs("sign", "age=-")
    include = request.names("include", frame.columns)
    with _without_warnings():
        selection = stepwise(formula, frame, include=include, signs=signs, **rules, **options)  # type: ignore[arg-type]
    frames = {"residuals": selection.residuals()} if given["residuals"] else {}
    record = {}
    if given["as_json"]:
        residual = selection.residual
        record = {
            "selected": selection.selected,
            "stop_reason": selection.stop_reason,
            "steps": selection.steps,
            "residual": {
                "statistic": residual.statistic,
                "df": residual.df,
                "pvalue": residual.pvalue,
            },
            "skipped": selection.skipped,
            "missing": selection.missing.reset_index(),
        }
    return _report(request, selection.fit, save, selection.table(), record, frames)


@in_command_words()
def run_predict(request: Request) -> str:
    out, given = request.claim("out"), request.options
    if out is not None and out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError("--out must end in .csv or .parquet.")
    fit, cells = GlmFit.load(given["fit"]), request.cells()
    factors = [factor for term in fit.equation.terms for factor in term.factors]
    text = [f.expression.columns[0] for f in factors if _has_text_levels(f)]
    kept = request.columns("keep", cells)
    target = fit.equation.target
    expressions = [*(factor.expression for factor in factors), *target.offsets]
    used = [name for expression in expressions for name in expression.columns]
    if lacking := dict.fromkeys(name for name in used if name not in cells.columns):
        raise InputError(
            f"the fit needs columns that {given['file']} lacks: {listing(lacking)}. "
            f"Its columns are {listing(cells.columns)}."
        )
    frame = as_frame(cells, request.notation(), text=text, only={*used, target.var_weights})
    frame = _without_saved_codes(frame, fit)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _warn(str(message))
        results = fit.predict(
            frame, scale=given["scale"], interval=given["interval"], level=given["level"]
        )
    results = pd.DataFrame(results if given["interval"] else {"prediction": results}).reset_index(
        drop=True
    )
    if given["scorecard"]:
        results["score"] = _scorecard(request, fit).score(frame)
    if blank := results["prediction"].isna().sum():
        gaps = _gaps(frame[results["prediction"].isna().to_numpy()].isna())
        _warn(f"{blank:,} of {len(results):,} rows have no prediction; missing: {gaps}.")
    if clash := set(kept) & set(results.columns):
        raise InputError(
            f"--keep {clash.pop()} would clash with a column of the results; rename it."
        )
    labels = {name: cells.columns[name].to_pandas() for name in kept} or {"row": results.index + 1}
    results = pd.DataFrame({**labels, **results})
    if out is None:
        return as_json(results) if given["as_json"] else as_csv(results).removesuffix("\n")
    content = io.BytesIO()
    if out.suffix.lower() == ".csv":
        content.write(as_csv(results).encode())
    else:
        results.to_parquet(content, index=False)
    write_atomically(out, content.getvalue())
    return f"Wrote {len(results):,} rows to {out}"


def _without_saved_codes(frame: pd.DataFrame, fit: GlmFit) -> pd.DataFrame:
    for note in fit.notes:
        if note.startswith(_CODES_NOTE):
            codes = json.loads(note.removeprefix(_CODES_NOTE))
            numeric = frame.select_dtypes("number")
            frame = frame.mask(
                frame.isin({n: codes.get("", []) + codes.get(n, []) for n in numeric})
            )
    return frame


def _has_text_levels(factor: Factor) -> bool:
    """Such a column must stay text, even if the levels in this file all look like numbers."""
    is_column = re.fullmatch(r"_c0_|C\(_c0_[,)].*", factor.expression.source)
    return bool(is_column) and any(
        isinstance(level, str) and level != "missing" for level in factor.levels or ()
    )


def _scorecard(request: Request, fit: GlmFit) -> Scorecard:
    return fit.scorecard(**{name: request.options[name] for name in ("points", "odds", "pdo")})


def _report(
    request: Request,
    fit: GlmFit,
    save: Path | None,
    table: Table,
    record: dict[str, Any],
    frames: dict[str, pd.DataFrame],
) -> str:
    card = _scorecard(request, fit) if request.options["scorecard"] else None
    if save is not None:
        if codes := numeric_codes(request.notation()):
            fit.notes = [*fit.notes, _CODES_NOTE + json.dumps(codes, ensure_ascii=False)]
        fit.save(save)
    frames = {name: frame.reset_index() for name, frame in frames.items()}
    if request.options["as_json"]:
        points = {} if card is None else {"scorecard": card.to_frame()}
        return as_json({**record, **_fit_record(fit), **frames, **points})
    tables = [table, *(_as_table(_TITLES[name], frame) for name, frame in frames.items())]
    parts = [part.text(most=None).replace("firth=True", "--firth") for part in tables]
    parts += [repr(card)] * (card is not None) + [f"Saved the fit to {save}"] * (save is not None)
    return "\n\n".join(parts)


def _as_table(title: str, frame: pd.DataFrame) -> Table:
    shown = [name for name in frame.columns if "log_p" not in name]
    return Table(
        title, {name: frame[name].tolist() for name in shown if name != "note" or frame[name].any()}
    )


def _fit_record(fit: GlmFit) -> dict[str, Any]:
    equation, figures = (
        fit.equation,
        ("aic", "bic", "null_deviance", "dispersion", "aliased", "separated", "notes"),
    )
    return {
        "family": equation.family.name,
        "link": equation.family.link.name,
        "response": equation.target.name,
        "event": equation.target.event,
        "status": str(fit.status),
        "params": fit.params,
        "se": fit.se,
        "coefficients": fit.to_frame(),
        "global_tests": fit.global_tests.reset_index(),
        **dataclasses.asdict(fit.measures),
        **{name: getattr(fit, name) for name in figures},
    }


def _as_options(message: str) -> str:
    def spelt(found: re.Match) -> str:
        takes_value = not found[2] and re.match(r"[\w']", message[found.end() :]) is not None
        return f"--{found[1].replace('_', '-')}{' ' * takes_value}"

    return _KEYWORD.sub(spelt, message)


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _without_warnings() -> contextlib.AbstractContextManager:
    """The summary's notes say the same."""
    return warnings.catch_warnings(action="ignore", category=JaxtestsWarning)

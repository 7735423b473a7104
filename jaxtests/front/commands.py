"""The options of the commands that read a data file: `glm`, `stepwise`, `predict` and `monitor`."""

import importlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def _option(panel: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


def _file_options(
    sep: Annotated[str | None, _option("File", "The CSV separator; 'tab' for a tab.")] = None,
    decimal: Annotated[str | None, _option("File", "The decimal mark: '.' or ','.")] = None,
    thousands: Annotated[str | None, _option("File", "The separator of thousands.")] = None,
    encoding: Annotated[str, _option("File", "Of a CSV file, such as cp1252.")] = "utf-8",
    sheet: Annotated[str | None, _option("File", "The workbook's sheet.")] = None,
    skip: Annotated[int, _option("File", "The number of lines above the header.", min=0)] = 0,
    missing: Annotated[
        list[str] | None, _option("File", "A code for missing: -999, or age=-1. Repeatable.")
    ] = None,
    keep_na: Annotated[
        bool, _option("File", "NA, null and the like are values, not missing.", "--keep-na")
    ] = False,
) -> None: ...


def _model_options(
    file: Annotated[Path, typer.Argument(help="A CSV, Parquet or xlsx file.")],
    formula: Annotated[str | None, typer.Argument(help="Such as 'bad ~ age + C(grade)'.")] = None,
    target: Annotated[
        str | None,
        _option("Model", "Instead of a formula: the response, with every other column as a term."),
    ] = None,
    exclude: Annotated[list[str] | None, _option("Model", "Columns to leave out.")] = None,
    categorical: Annotated[
        list[str] | None,
        _option("Model", "Columns that are factors though they look like numbers."),
    ] = None,
    family: Annotated[
        str, _option("Model", "binomial, poisson, gaussian, gamma or negative_binomial.")
    ] = "binomial",
    link: Annotated[
        str | None, _option("Model", "logit, probit, cloglog, log, identity or inverse.")
    ] = None,
    event: Annotated[
        str | None, _option("Model", "The response's level to model, unless 1 or true.")
    ] = None,
    trials: Annotated[
        str | None, _option("Model", "The column of trials, if the response counts events.")
    ] = None,
    offset: Annotated[
        str | None, _option("Model", "The column to add to the linear predictor.")
    ] = None,
    freq_weights: Annotated[
        str | None, _option("Model", "The column of how often each row occurred.")
    ] = None,
    var_weights: Annotated[
        str | None, _option("Model", "The column that divides each row's variance.")
    ] = None,
    reference: Annotated[
        list[str] | None, _option("Model", "A reference level: grade=B. Repeatable.")
    ] = None,
    coding: Annotated[str, _option("Model", "Of factors: treatment or effect.")] = "treatment",
    firth: Annotated[
        bool, _option("Model", "Firth's penalised fit, finite under separation.", "--firth")
    ] = False,
    errors: Annotated[
        str, _option("Model", "Standard errors: expected, observed or sandwich.")
    ] = "expected",
    dispersion: Annotated[str | None, _option("Model", "pearson, mle or a number.")] = None,
    alpha: Annotated[float | None, _option("Model", "Fix the negative binomial's alpha.")] = None,
    chi_square: Annotated[
        bool, _option("Model", "Normal and chi-square in place of t and F.", "--chi-square")
    ] = False,
    save: Annotated[
        Path | None, _option("Output", "Write the fit as JSON, for jaxtests predict.")
    ] = None,
) -> None: ...


def _output_options(
    as_json: Annotated[bool, _option("Output", "Print JSON.", "--json")] = False,
    overwrite: Annotated[
        bool, _option("Output", "Replace the file to write if it exists.", "--overwrite")
    ] = False,
    scorecard: Annotated[
        bool, _option("Scorecard", "Give a logistic fit's points too.", "--scorecard")
    ] = False,
    points: Annotated[float, _option("Scorecard", "The score at --odds.")] = 600,
    odds: Annotated[float, _option("Scorecard", "Against the event, to 1.")] = 50,
    pdo: Annotated[float, _option("Scorecard", "The points that double the odds.")] = 20,
) -> None: ...


def glm(
    drop1: Annotated[
        bool, _option("Output", "Add the LR, score and Wald tests of each term.", "--drop1")
    ] = False,
) -> None:
    """Fit a generalised linear model to a file."""


def stepwise(
    direction: Annotated[str, _option("Selection", "both, forward or backward.")] = "both",
    entry: Annotated[
        float, _option("Selection", "The largest p-value at which a term enters.")
    ] = 0.05,
    stay: Annotated[
        float, _option("Selection", "The largest p-value at which a term stays.")
    ] = 0.05,
    include: Annotated[list[str] | None, _option("Selection", "Terms that are always in.")] = None,
    max_terms: Annotated[int | None, _option("Selection", "The most terms in the model.")] = None,
    sign: Annotated[
        list[str] | None,
        _option("Selection", "A required sign: age=-, or + or - for every term. Repeatable."),
    ] = None,
    criterion: Annotated[str, _option("Selection", "score-wald or lr.")] = "score-wald",
    fast: Annotated[
        bool, _option("Selection", "Backward, without refitting between removals.", "--fast")
    ] = False,
    hierarchy: Annotated[
        bool, _option("Selection", "An interaction needs its main effects.")
    ] = True,
    residuals: Annotated[
        bool, _option("Output", "Add the residual chi-square of every step.", "--residuals")
    ] = False,
) -> None:
    """Select terms by SAS's rules: a score test to enter, a Wald test to leave."""


def predict(
    fit: Annotated[Path, typer.Argument(help="A fit written by --save.")],
    file: Annotated[Path, typer.Argument(help="The rows to score: a CSV, Parquet or xlsx file.")],
    out: Annotated[
        Path | None, _option("Output", "A .csv or .parquet file; by default, print CSV.")
    ] = None,
    keep: Annotated[list[str] | None, _option("Output", "Columns to copy, such as an ID.")] = None,
    scale: Annotated[str, _option("Output", "response or link.")] = "response",
    interval: Annotated[str | None, _option("Output", "confidence or prediction.")] = None,
    level: Annotated[float, _option("Output", "Of the interval.")] = 0.95,
) -> None:
    """Score new rows with a saved fit."""


def monitor(
    config: Annotated[
        Path, typer.Argument(help="A TOML file: the rule, and how to read the data.")
    ],
    state: Annotated[Path, _option("State", "The JSON file that holds the test between runs.")],
    file: Annotated[
        Path | None, typer.Argument(help="New periods, as CSV, Parquet or xlsx; or none, to look.")
    ] = None,
    restate: Annotated[
        bool, _option("State", "Rebuild the test if a period's figures changed.", "--restate")
    ] = False,
    as_json: Annotated[bool, _option("Output", "Print JSON.", "--json")] = False,
    plot: Annotated[
        Path | None, _option("Output", "Draw the test so far in this .png, .svg or .pdf file.")
    ] = None,
) -> None:
    """Add the latest periods to a sequential test, and explain its decision."""


def add_commands(app: typer.Typer) -> None:
    for declared in (glm, stepwise):
        app.command()(
            _command("modelling", declared, _model_options, _file_options, _output_options)
        )
    app.command()(_command("modelling", predict, _file_options, _output_options))
    app.command()(_command("watching", monitor, _file_options))


def _command(
    module: str, declared: Callable[..., None], *shared: Callable[..., None]
) -> Callable[..., None]:
    """A command with the options of all these signatures, which typer cannot otherwise share."""

    def command(**options: Any) -> None:
        # Imported here so that --help does not wait for pandas.
        from jaxtests.front.requests import Request

        runner = importlib.import_module(f"jaxtests.front.{module}")
        print(getattr(runner, f"run_{declared.__name__}")(Request(options)))

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for group in (declared, *shared)
        for parameter in inspect.signature(group).parameters.values()
    ]
    command.__name__, command.__doc__ = declared.__name__, declared.__doc__
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command

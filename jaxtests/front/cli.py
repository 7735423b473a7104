"""The `jaxtests` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from jaxtests import __version__
from jaxtests.front.commands import add_commands
from jaxtests.support.errors import JaxtestsError
from jaxtests.support.tables import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jaxtests {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Likelihood-ratio, score and Wald tests, and their true error rates."""


@app.command()
def run(
    config: Annotated[
        Path, typer.Argument(help="A TOML file: the kind of study, the model and the grid.")
    ],
    out: Annotated[
        Path, typer.Option(help="The folder for results.csv, results.parquet and report.html.")
    ],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results that another config wrote there.")
    ] = False,
) -> None:
    """Run a study over a grid: the size and power of tests, or of stopping rules."""
    # Imported here so that --help does not wait for pandas and matplotlib.
    from jaxtests.front import output, sweep

    plan = sweep.plan(config)
    output.claim(out, plan, overwrite=overwrite)
    results = sweep.run(plan)
    print(output.write(out, plan, results).text(most=None))
    print(f"Wrote {', '.join(output.FILES)} in {out}")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="A Python file with a model and your formulas.")],
    model: Annotated[str, typer.Option(help="The variable that holds the model.")] = "model",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check a model, and the file's score, hessian, information and estimate, against autodiff."""
    from jaxtests.front import checking, exports

    checks = checking.run_check(file, model)
    record = {"ok": checks.ok, "checks": checks.to_frame()}
    print(exports.as_json(record) if as_json else checks.table().text(most=None))
    raise typer.Exit(0 if checks.ok else 1)


add_commands(app)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="jaxtests")
    except (JaxtestsError, OSError) as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(2)

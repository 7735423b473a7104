"""The `jaxtests` command."""

import contextlib
import os
import platform
import sys
from pathlib import Path
from typing import Annotated

import jax
import platformdirs
import typer

from jaxtests import __version__
from jaxtests.front.commands import add_commands
from jaxtests.front.sweeps import commands as sweeps
from jaxtests.support.errors import JaxtestsError
from jaxtests.support.tables import printable

_CACHE_BYTES = 2**29
_INTERRUPTED = 130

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


for _command in sweeps.COMMANDS:
    app.command()(_command)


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


def start() -> None:
    """The command as a process of its own, which keeps compiled code for the next."""
    settings = jax.config.values
    if settings["jax_enable_compilation_cache"] and not settings["jax_compilation_cache_dir"]:
        # Whoever can write there can run code here. Machines that share a home may differ in CPU.
        folder = platformdirs.user_cache_path("jaxtests") / platform.node()
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    try:
        main()
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            # Python would wait for its threads, and an exact cell in one can take hours.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise

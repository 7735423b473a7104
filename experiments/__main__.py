"""Run the worked scripts and the studies in configs/, each into a folder of its own."""

import argparse
import importlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxtests.front.cli import app

HERE = Path(__file__).parent
SCRIPTS = sorted({path.stem for path in HERE.glob("*.py")} - {"__main__", "outputs"})
CONFIGS = {path.stem: path for path in sorted((HERE.parent / "configs").glob("*.toml"))}
QUICK_REPS = 1000


def run_script(name: str, out: Path, quick: bool) -> Any:
    """A script has `main(out)`. If that is slow, `QUICK` holds arguments that make it fast."""
    script = importlib.import_module(f"experiments.{name}")
    return script.main(out, **(getattr(script, "QUICK", {}) if quick else {}))


def run_config(name: str, out: Path, quick: bool) -> None:
    arguments = ["run", str(CONFIGS[name]), "--out", str(out)]
    if quick:
        arguments += ["--set", f"reps={QUICK_REPS}"]
    if status := app(arguments, standalone_mode=False):
        raise SystemExit(status)


def main(arguments: Sequence[str] | None = None) -> dict[str, Any]:
    """Returns what each script's `main` did. One process runs them all, to share compiled code."""
    known = [*SCRIPTS, *CONFIGS]
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all, or of: {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="use few replicates")
    parser.add_argument("--out", type=Path, help="results, or with --quick results/quick")
    options = parser.parse_args(arguments)
    for name in set(options.names) - set(known):
        parser.error(f"no experiment is named {name!r}; choose from {', '.join(known)}")
    root, found = options.out or Path("results/quick" if options.quick else "results"), {}
    for name in options.names or known:
        out, start = root / name, time.process_time()
        out.mkdir(parents=True, exist_ok=True)
        print(f"== {name}", flush=True)
        found[name] = (run_script if name in SCRIPTS else run_config)(name, out, options.quick)
        print(f"== {name} took {time.process_time() - start:.0f} CPU seconds, and wrote {out}\n")
    return found


if __name__ == "__main__":
    main()

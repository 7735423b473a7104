"""A config as a checked study, and its running."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from jaxtests.front import config as configs
from jaxtests.front import kinds
from jaxtests.front.loading import Loader
from jaxtests.support.errors import InputError, JaxtestsError


class Sweep(NamedTuple):
    title: str
    #: The text of the config and of each Python file that it names.
    sources: dict[str, str]
    config: configs.Config
    plan: kinds.Plan


def plan(path: Path) -> Sweep:
    """Read a config and check every cell of its grid, computing nothing."""
    try:
        content, text = configs.read_toml(path)
        kind = kinds.named(content.get("kind", "power"))
        config = configs.validated(kind.schema, content)
        loader = Loader(path.parent, config)
        planned = kind.plan(config, loader)
    except JaxtestsError as error:
        raise InputError(f"{path}: {error}") from error
    return Sweep(config.title or path.stem, {path.name: text, **loader.sources()}, config, planned)


def run(sweep: Sweep) -> pd.DataFrame:
    """Each cell's rows, after a column for each axis."""
    frames, (axes, cells, *_) = [], sweep.plan
    console, quiet = Console(stderr=True), not sys.stderr.isatty()
    for values, compute in track(cells, "cells", console=console, transient=True, disable=quiet):
        labels = {
            axis.column: str(value) if np.ndim(value) else value
            for axis, value in zip(axes, values, strict=True)
        }
        frames.append(pd.DataFrame({**labels, **compute()}))
    return pd.concat(frames, ignore_index=True)

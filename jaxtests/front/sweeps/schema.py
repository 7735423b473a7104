"""The keys that the kinds of study share, and what they name."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import pydantic

from jaxtests import models
from jaxtests.base.model import Model
from jaxtests.front.loading import Loader, call_users
from jaxtests.support.errors import InputError, unknown


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_groups(value: Any) -> Any:
    return [value] if isinstance(value, list) and value and isinstance(value[0], str) else value


def _as_named(value: Any) -> Any:
    return value if value is None or isinstance(value, dict) else {"name": value}


#: One value stands for a list of one.
Listed = pydantic.BeforeValidator(_as_list)
#: A name, or in Python the thing itself, stands for a table with only that.
Named = pydantic.BeforeValidator(_as_named)


class Section(pydantic.BaseModel, extra="forbid"):
    """A table of a config."""


class ModelSection(Section):
    #: A built-in model, or with `file`, the variable in that file that holds a `Model`.
    name: Any
    file: Path | None = None
    #: Arguments of the built-in model, or of a function in `file` that returns a `Model`.
    args: dict[str, Any] = {}

    def load(self, loader: Loader, key: str = "model") -> Model:
        if self.file is not None or not isinstance(self.name, str):
            found = loader.find(f"{key}.file", f"{key}.name", self.file, self.name)
        elif self.name in models.__all__:
            found = getattr(models, self.name)
        else:
            raise InputError(
                f"{key}.name: {unknown('built-in model', self.name, models.__all__)} "
                f"For a model of your own, give {key}.file too."
            )
        return loader.made(Model, found, str(self.name), f"{key}.args", self.args)


class CovariatesSection(Section):
    #: By default, the model's file.
    file: Path | None = None
    #: A function from a key to one row, drawn afresh for each replicate.
    sampler: Any = None
    #: A function from n to a fixed design.
    design: Any = None


class Config(Section):
    """The keys that every kind of study has."""

    kind: str = "power"
    title: str | None = None
    #: With a `target_se`, the most that a cell may take.
    reps: Any = None
    target_se: Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)] | None = None
    seed: int = 0
    settings: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    #: Groups of the grid's keys that vary together.
    zip: Annotated[list[list[str]], pydantic.BeforeValidator(_as_groups)] = []
    #: What the Python files read, and a cluster's workers therefore need.
    files: Annotated[list[Path], Listed] = []


class ModelConfig(Config):
    """A study of data from a model."""

    model: Annotated[ModelSection, Named]
    covariates: CovariatesSection | None = None
    truth: dict[str, Any] = {}

    def load_covariates(self, loader: Loader) -> Callable[[int], Any]:
        """A function from n to what `power` takes as `x`."""
        section = self.covariates
        if section is None:
            return lambda _: None
        if (section.sampler is None) == (section.design is None):
            raise InputError("covariates: give either a sampler or a design.")
        file = section.file or self.model.file
        if section.design is not None:
            design = loader.find("covariates.file", "covariates.design", file, section.design)
            return lambda n: call_users("covariates.design", design, n)
        sampler = loader.find("covariates.file", "covariates.sampler", file, section.sampler)
        return lambda _: sampler

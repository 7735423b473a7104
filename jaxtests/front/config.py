"""The schema of a study's TOML file, and its reading."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, get_args

import pydantic

from jaxtests.inference.jobs import InformationKind
from jaxtests.support.errors import InputError, unknown


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class _Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


class ModelSection(_Section):
    #: A built-in model, or with `file`, the variable in that file that holds a `Model`.
    name: str
    file: Path | None = None
    #: Arguments of the built-in model, or of a function in `file` that returns a `Model`.
    args: dict[str, Any] = {}


class CovariatesSection(_Section):
    #: By default, the model's file.
    file: Path | None = None
    #: A function from a key to one row, drawn afresh for each replicate.
    sampler: str | None = None
    #: A function from n to a fixed design.
    design: str | None = None


class Config(_Section):
    title: str | None = None
    reps: Any = 10_000
    alpha: Annotated[list[float], pydantic.BeforeValidator(_as_list)] = [0.05]
    seed: int = 0
    information: str | None = None
    model: ModelSection
    covariates: CovariatesSection | None = None
    null: dict[str, Any]
    truth: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    grid: dict[str, Any]


_SECTIONS: dict[tuple[str | int, ...], type[_Section]] = {
    (): Config,
    ("model",): ModelSection,
    ("covariates",): CovariatesSection,
}


def read(path: Path) -> tuple[Config, str]:
    """The config and its text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        config = Config.model_validate(tomllib.loads(text))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"it is not valid TOML: {error}.") from None
    except pydantic.ValidationError as error:
        # An unknown key comes first: it is usually the misspelling of one that is missing.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError("\n".join(map(_describe, faults))) from None
    if config.information not in (None, *get_args(InformationKind)):
        raise InputError(
            f"information: {unknown('kind', config.information, get_args(InformationKind))}"
        )
    return config, text


def _describe(fault: Any) -> str:
    *section, last = fault["loc"]
    key = ".".join(str(part) for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        return f"{key}: {unknown('key', last, _SECTIONS[tuple(section)].model_fields)}"
    if fault["type"] == "missing":
        return f"{key}: this key is required."
    if fault["type"] in ("model_type", "dict_type"):
        return f"{key}: must be a table; write [{key}] with its keys on the lines below."
    return f"{key}: {fault['msg']}; got {fault['input']!r}."

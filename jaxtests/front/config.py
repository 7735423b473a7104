"""The schema of a study's TOML file, and its reading."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from jaxtests.support.errors import InputError, unknown

Schema = TypeVar("Schema", bound=pydantic.BaseModel)


def as_list(value: Any) -> Any:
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
    """The keys that every kind of study has."""

    kind: str = "power"
    title: str | None = None
    reps: Any = 10_000
    seed: int = 0
    model: ModelSection
    covariates: CovariatesSection | None = None
    truth: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    grid: dict[str, Any]


_SECTIONS: dict[str | int, type[_Section]] = {
    "model": ModelSection,
    "covariates": CovariatesSection,
}


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """The content and its text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text), text
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"it is not valid TOML: {error}.") from None


def validated(schema: type[Schema], content: dict[str, Any]) -> Schema:
    try:
        return schema.model_validate(content)
    except pydantic.ValidationError as error:
        # An unknown key comes first: it is usually the misspelling of one that is missing.
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError("\n".join(_describe(fault, schema) for fault in faults)) from None


def _describe(fault: Any, schema: type[pydantic.BaseModel]) -> str:
    *section, last = fault["loc"]
    key = ".".join(str(part) for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        fields = (_SECTIONS[section[0]] if section else schema).model_fields
        return f"{key}: {unknown('key', last, fields)}"
    if fault["type"] == "missing":
        return f"{key}: this key is required."
    if fault["type"] in ("model_type", "dict_type"):
        return f"{key}: must be a table; write [{key}] with its keys on the lines below."
    return f"{key}: {fault['msg']}; got {fault['input']!r}."

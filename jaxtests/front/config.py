"""Reading a TOML file against a schema, with messages that name the key at fault."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar, get_args

import pydantic

from jaxtests.support.errors import InputError, unknown

Schema = TypeVar("Schema", bound=pydantic.BaseModel)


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


def _describe(fault: Any, schema: Any) -> str:
    *section, last = fault["loc"]
    key = ".".join(str(part) for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        if section:
            declared = schema.model_fields[section[0]].annotation
            schema = (get_args(declared) or [declared])[0]
        return f"{key}: {unknown('key', last, schema.model_fields)}"
    if fault["type"] == "missing":
        return f"{key}: this key is required."
    if fault["type"] in ("model_type", "dict_type"):
        return f"{key}: must be a table; write [{key}] with its keys on the lines below."
    return f"{key}: {fault['msg']}; got {fault['input']!r}."

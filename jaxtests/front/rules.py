"""The stopping rule that a table of a config describes."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxtests.base.model import Model
from jaxtests.base.rule import Rule
from jaxtests.front.loading import Loader
from jaxtests.sequential.recipes import MAKERS, from_recipe
from jaxtests.support.errors import InputError, listing


def rule_from(table: Mapping[str, Any], loader: Loader, model: Model | None = None) -> Rule:
    """`rule` names a built-in rule, or with `file` a rule there; the other keys are its arguments.

    A built-in rule that needs a model and names none gets `model`.
    """
    arguments = dict(table)
    name = arguments.pop("rule", None)
    if not isinstance(name, str):
        raise InputError(f'name the rule, as in rule = "sprt". Choices: {listing(sorted(MAKERS))}.')
    if "file" in arguments:
        file = Path(str(arguments.pop("file")))
        return loader.made(Rule, loader.find("file", "rule", file, name), name, "rule", arguments)
    takes_model = name in MAKERS and "model" in inspect.signature(MAKERS[name]).parameters
    if takes_model and model is not None and "h0" in arguments:
        arguments.setdefault("model", model)
    return from_recipe({"rule": name, **arguments})

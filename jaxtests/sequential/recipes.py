"""The arguments of the built-in rules: checked, and recorded so that a monitor can be rebuilt."""

import functools
import inspect
import json
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec

import numpy as np

from jaxtests import models
from jaxtests.base.model import Builtin
from jaxtests.base.rule import Rule
from jaxtests.sequential.steppers import MOST_OBSERVATIONS, R, revised
from jaxtests.support.errors import InputError, unknown, whole_number

P = ParamSpec("P")

#: The functions that make built-in rules, by name.
MAKERS: dict[str, Callable[..., Rule]] = {}

ALTERNATIVES = ("two-sided", "less", "greater")


def recorded(maker: Callable[P, R]) -> Callable[P, R]:
    """Have the rule keep this call as its recipe, if the arguments can be written as JSON."""
    name, signature = maker.__name__.lstrip("_"), inspect.signature(maker)

    @functools.wraps(maker)
    def make(*args: P.args, **kwargs: P.kwargs) -> R:
        rule, call = maker(*args, **kwargs), signature.bind(*args, **kwargs)
        call.apply_defaults()
        try:
            recipe = json.dumps({"rule": name, **call.arguments}, default=_plain)
        except TypeError:
            return rule
        return revised(rule, recipe=recipe)

    MAKERS[name] = make
    return make


def _plain(value: Any) -> Any:
    if isinstance(value, Builtin):
        return {"name": value.name, "args": value.arguments}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError


def from_recipe(recipe: Mapping[str, Any]) -> Rule:
    """The rule that `rule` names, made from the other keys. A `model` may be a built-in's name."""
    arguments = dict(recipe)
    name = arguments.pop("rule", None)
    if name not in MAKERS:
        raise InputError(unknown("rule", name, sorted(MAKERS)))
    accepted = inspect.signature(MAKERS[name]).parameters
    for key in arguments.keys() - accepted:
        raise InputError(f"{name} has an {unknown('argument', key, accepted)}")
    for key, parameter in accepted.items():
        if parameter.default is parameter.empty and key not in arguments:
            raise InputError(f"{name} needs a value for {key}.")
    if isinstance(model := arguments.get("model"), str | Mapping):
        model = {"name": model} if isinstance(model, str) else model
        if model.get("name") not in models.__all__:
            raise InputError(unknown("built-in model", model.get("name"), models.__all__))
        try:
            arguments["model"] = getattr(models, model["name"])(**model.get("args", {}))
        except TypeError as error:
            raise InputError(f"the model's args do not fit: {error}.") from None
    return MAKERS[name](**arguments)


def schedule(every: Any, start: Any = 1) -> dict[str, Any]:
    return {"every": size("every", every), "start": size("start", start)}


def size(name: str, given: Any) -> float:
    """A number of observations."""
    return float(whole_number(name, given, 1, MOST_OBSERVATIONS))


def finite(name: str, given: Any, *, positive: bool = False) -> float:
    is_number = isinstance(given, numbers.Real) and not isinstance(given, bool | np.bool_)
    if not (is_number and math.isfinite(given) and (given > 0 or not positive)):
        raise InputError(
            f"{name} must be a {'positive' if positive else 'finite'} number; got {given!r}."
        )
    # Beyond these, the square of a ratio of two scales overflows.
    if positive and not 1e-50 <= given <= 1e50:
        raise InputError(f"{name} must be from 1e-50 to 1e50; got {given!r}. Rescale the data.")
    return float(given)


def one_of(name: str, given: Any, choices: tuple[str, ...]) -> str:
    if given not in choices:
        raise InputError(unknown(name, given, choices))
    return given

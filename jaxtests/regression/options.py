"""The options that `glm` and `stepwise` share."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, get_args

import numpy as np

from jaxtests.models.responses import GlmFamily
from jaxtests.regression.formulas.coding import Choices
from jaxtests.regression.formulas.levels import Level
from jaxtests.support.errors import InputError, unknown

Errors = Literal["expected", "observed", "sandwich", "sandwich-observed", "logistf"]
Dispersion = Literal["pearson", "mle"] | float

_RENAMED = {
    "weights": "Pass freq_weights= for repeated rows, var_weights= for precisions, or trials=.",
    "exposure": "Write offset(np.log(exposure)) in the formula.",
    "cov_type": "Pass errors='sandwich'.",
}


class GlmOptions(TypedDict, total=False):
    """`glm` describes them."""

    family: str
    link: str | None
    event: Level | None
    trials: Any
    offset: Any
    freq_weights: Any
    var_weights: Any
    firth: bool
    errors: Errors
    dispersion: Dispersion | None
    chi_square: bool
    alpha: float | None
    coding: Literal["treatment", "effect"]
    ref_levels: Mapping[str, Level] | None
    intercept: bool


@dataclasses.dataclass(frozen=True)
class Settings:
    """The checked options that are not data."""

    family: GlmFamily
    firth: bool
    errors: Errors
    dispersion: Dispersion
    chi_square: bool
    alpha: float | None
    choices: Choices

    def __post_init__(self) -> None:
        if self.errors not in get_args(Errors):
            raise InputError(unknown("kind of errors", self.errors, get_args(Errors)))
        if self.errors == "logistf" and not self.firth:
            raise InputError("errors='logistf' applies to a fit with firth=True.")
        if self.firth and self.errors not in ("expected", "logistf"):
            raise InputError("with firth=True, errors is 'expected' or 'logistf'.")

    @staticmethod
    def of(options: GlmOptions) -> "Settings":
        for name in options.keys() - GlmOptions.__annotations__:
            remedy = _RENAMED.get(name)
            known = GlmOptions.__annotations__
            raise InputError(
                f"unknown option {name!r}. {remedy}" if remedy else unknown("option", name, known)
            )
        family = GlmFamily.named(options.get("family", "binomial"), options.get("link"))
        distribution, firth = family.distribution, bool(options.get("firth"))
        for name, owner in {
            "event": "binomial",
            "trials": "binomial",
            "alpha": "negative_binomial",
        }.items():
            if options.get(name) is not None and family.name != owner:
                raise InputError(f"{name}= applies to the {owner} family only; leave it out.")
        if firth and not (
            family.name == "binomial" or (family.name == "poisson" and family.is_canonical)
        ):
            raise InputError(
                "firth=True needs the binomial family, or the Poisson with a log link."
            )
        dispersion, alpha = options.get("dispersion"), options.get("alpha")
        if dispersion is None:
            dispersion = "pearson" if distribution.has_dispersion else 1.0
        allowed = ("pearson", "mle") if distribution.has_dispersion else ("pearson",)
        if dispersion not in allowed and not _is_positive(dispersion):
            raise InputError(
                f"for the {family.name} family, dispersion is {' or '.join(map(repr, allowed))} "
                f"or a positive number; got {dispersion!r}."
            )
        if dispersion != 1 and (firth or (distribution.has_alpha and alpha is None)):
            raise InputError("dispersion= cannot be used with firth=True or an estimated alpha.")
        if alpha is not None and alpha != 0 and not _is_positive(alpha):
            raise InputError(
                f"alpha must be 0 or more: the variance is mu + alpha mu^2; got {alpha!r}."
            )
        coding, ref_levels = options.get("coding", "treatment"), options.get("ref_levels") or {}
        if coding not in ("treatment", "effect"):
            raise InputError(unknown("coding", coding, ["treatment", "effect"]))
        if not isinstance(ref_levels, Mapping):
            raise InputError("ref_levels must be a dict from columns to levels: {'grade': 'B'}.")
        errors, chi_square = options.get("errors", "expected"), bool(options.get("chi_square"))
        return Settings(
            family, firth, errors, dispersion, chi_square, alpha, Choices(coding, dict(ref_levels))
        )


def _is_positive(value: Any) -> bool:
    return isinstance(value, numbers.Real) and 0 < float(value) < np.inf

"""Decisions under uncertainty: losses, risks, and the Bayes and minimax rules."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxtests.decision.losses import DONT_KNOW, bayes_action, ratio_threshold

if TYPE_CHECKING:
    from jaxtests.decision.bayes import bayes_rule, evaluate
    from jaxtests.decision.minimax import minimax_rule
    from jaxtests.decision.rules import DecisionRule

__all__ = [
    "DONT_KNOW",
    "DecisionRule",
    "bayes_action",
    "bayes_rule",
    "evaluate",
    "minimax_rule",
    "ratio_threshold",
]

# These need scipy.stats, which takes half a second to import. Classifiers do without it.
_ON_FIRST_USE = {
    "DecisionRule": "rules",
    "bayes_rule": "bayes",
    "evaluate": "bayes",
    "minimax_rule": "minimax",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__

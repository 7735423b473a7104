"""The exceptions jaxtests raises. Each message gives the cause and a remedy."""

import difflib
import numbers
from collections.abc import Iterable


class JaxtestsError(Exception):
    """Base class of every error that jaxtests raises on purpose."""


class InputError(JaxtestsError, ValueError):
    """An argument, the data or a config is wrong."""


class ModelError(JaxtestsError, ValueError):
    """A model is declared wrongly, or one of its functions cannot be used."""


class FitError(JaxtestsError, RuntimeError):
    """The input is well formed, but the likelihood gives no answer on it."""


class SeparationError(FitError):
    """The likelihood keeps rising as some coefficients grow, so their estimates are infinite."""


class JaxtestsWarning(UserWarning):
    """A result was given, but part of it needs care."""


def unknown(what: str, given: object, choices: Iterable[object]) -> str:
    """Say that `given` is not one of `choices`, and name the nearest that is."""
    names = [str(choice) for choice in choices]
    if not names:
        return f"unknown {what} {given!r}; there are none to choose from."
    folded = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(str(given).casefold(), folded, n=1, cutoff=0.4)
    hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
    return f"unknown {what} {given!r}.{hint} Choices: {listing(names)}."


def listing(names: Iterable[object], most: int = 16) -> str:
    """Join names with commas, cutting a long list short."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def probability(name: str, given: object, example: float, *, closed: bool = False) -> float:
    """`given` as a float, if it lies between 0 and 1; with `closed`, either end is allowed."""
    if isinstance(given, numbers.Real) and not isinstance(given, bool):
        value = float(given)
        if 0 < value < 1 or (closed and value in (0, 1)):
            return value
    raise InputError(f"{name} must be between 0 and 1, such as {example}; got {given!r}.")


def whole_number(name: str, given: object, low: int, high: int) -> int:
    """`given` as an int, if it is a whole number in range; 1e5 counts as one."""
    if isinstance(given, numbers.Real) and not isinstance(given, bool):
        value = float(given)
        if low <= value <= high and value.is_integer():
            return int(value)
    got = f"the text {given!r}" if isinstance(given, str) else repr(given)
    raise InputError(f"{name} must be a whole number from {low:,} to {high:,}; got {got}.")

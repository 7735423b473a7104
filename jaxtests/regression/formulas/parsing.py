"""A formula's text as terms. formulaic does the algebra, on placeholders for the column names."""

import collections
import functools
import re
import sys
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import formulaic
from formulaic.errors import FormulaicError

from jaxtests.regression.formulas.expressions import Expression, quoted
from jaxtests.regression.formulas.frames import Frame
from jaxtests.regression.formulas.language import PLACEHOLDER
from jaxtests.support.errors import InputError, unknown

#: The factors that a term multiplies together; none for the intercept.
Product = tuple[Expression, ...]

_Side = list[tuple[str, ...]]

_PLAIN = re.compile(r"_c\d+_|[A-Za-z][\w.]*\(_c\d+_\)")
_TEXT = r"""'[^']*'|"[^"]*\""""
_TOKEN = re.compile(
    rf"""\bQ\((?P<patsy>{_TEXT})\)|{_TEXT}|`(?P<backticks>[^`]*)`"""
    r"""|(?P<word>[^\s~+\-*/^:|%&<>=!,()\[\]{}'"`]+)(?P<next>\s*(?:\(|=(?!=)))?"""
)
_NUMBER = re.compile(r"[\d.]+(?:[eE]\d*)?")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class Formula(NamedTuple):
    response: Expression | None
    terms: list[Product]
    offsets: list[Expression]


def callers_variables(depth: int = 1) -> Mapping[str, Any]:
    """The variables of the code that called the function `depth` calls up from here."""
    caller = sys._getframe(depth + 1)
    return collections.ChainMap(caller.f_locals, caller.f_globals)


def parse_formula(
    text: str, frame: Frame, scope: Mapping[str, Any], reserved: Collection[str] = ()
) -> Formula:
    """`.` stands for every column that is not the response, an offset or `reserved`."""
    names = frame.names
    numbers = {name: number for number, name in enumerate(names)}

    def placeholder(found: re.Match) -> str:
        word, called = found["word"], found["next"] or ""
        if word is None:
            name = found["backticks"] or (found["patsy"] and found["patsy"][1:-1])
            if name and name not in numbers:
                raise InputError(unknown("column", name, names))
            return f"_c{numbers[name]}_" if name else found[0]
        # The longest start of a dotted word that is a column: all of `a.b`, or `x` in `x.abs()`.
        parts = word.split(".")
        for end in range(len(parts) - ("(" in called), 0, -1):
            name, rest = ".".join(parts[:end]), parts[end:]
            is_other = (
                "=" in called or _NUMBER.fullmatch(word) or (rest and name in ("np", "contr"))
            )
            if name in numbers and not is_other:
                return ".".join([f"_c{numbers[name]}_", *rest]) + called
        return found[0]

    plain = _TOKEN.sub(placeholder, text)
    offset_columns = set(re.findall(r"_c\d+_", " ".join(re.findall(r"\boffset\([^)]*", plain))))
    available = [
        f"_c{n}_"
        for name, n in numbers.items()
        if name not in reserved and f"_c{n}_" not in offset_columns
    ]
    left, right = _expanded(plain, available, names)

    @functools.cache
    def expression(source: str) -> Expression:
        return Expression.parse(source, names, frame, scope)

    terms = [tuple(map(expression, term)) for term in right]
    offsets = [term[0] for term in terms if len(term) == 1 and _is_offset(term[0])]
    terms = [term for term in terms if not (len(term) == 1 and term[0] in offsets)]
    if any(_is_offset(factor) for term in terms for factor in term):
        raise InputError("offset() must stand alone in the formula, not in an interaction.")
    if left is None:
        return Formula(None, terms, offsets)
    if len(left) != 1 or len(left[0]) != 1 or left[0][0].startswith("cbind("):
        raise InputError(
            "the formula needs one response left of '~'. For grouped binomial data, put the count "
            "of events there and pass the number of trials as trials=."
        )
    response = expression(left[0][0])
    if any(response in term for term in terms):
        raise InputError(f"the response {response.name} is also right of '~'; remove it there.")
    return Formula(response, terms, offsets)


def _expanded(text: str, available: list[str], names: list[str]) -> tuple[_Side | None, _Side]:
    """The terms on each side of '~', as their factors' sources."""
    # formulaic takes time in the square of the number of terms, and a plain sum needs no algebra.
    response, tilde, summands = text.rpartition("~")
    parts = [part.strip() for part in summands.split("+")]
    if all(map(_PLAIN.fullmatch, parts + [response.strip()] * bool(tilde))):
        right: _Side = [(), *((part,) for part in dict.fromkeys(parts))]
        return [(response.strip(),)] if tilde else None, right

    def restored(text: str) -> str:
        return PLACEHOLDER.sub(lambda found: quoted(names[int(found[1])]), text)

    try:
        parsed = formulaic.Formula(text, _context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError) as error:
        detail = restored(" ".join(_COLOURS.sub("", str(error)).split()))
        raise InputError(
            f"the formula cannot be read: {detail}. Put a name with spaces or signs in backticks, "
            "as in y ~ `loan amount` + age."
        ) from None

    def source(factor: Any) -> str:
        if factor.eval_method.value == "literal":
            raise InputError(
                f"the formula has a stray {factor.expr}; write arithmetic as I(2 * x)."
            )
        if factor.eval_method.value == "lookup" and not PLACEHOLDER.fullmatch(factor.expr):
            raise InputError(unknown("column", restored(factor.expr), names))
        return factor.expr

    def terms(side: Any) -> _Side:
        if not isinstance(side, formulaic.SimpleFormula):
            raise InputError("the formula must have one right-hand side, without '|'.")
        return [tuple(source(f) for f in term.factors if f.expr != "1") for term in side]

    return terms(parsed.lhs) if hasattr(parsed, "lhs") else None, terms(
        getattr(parsed, "rhs", parsed)
    )


def parse_terms(texts: Any, frame: Frame, scope: Mapping[str, Any]) -> list[Product]:
    """Terms from one text or several. A column's bare name needs no backticks."""
    terms: list[Product] = []
    for text in [texts] if isinstance(texts, str) else texts:
        if not isinstance(text, str):
            raise InputError(f"terms must be text, such as ['age', 'C(job)']; got {text!r}.")
        if text in frame:
            terms.append((Expression.of_column(text),))
        else:
            terms += [term for term in parse_formula(text, frame, scope).terms if term]
    return list(dict.fromkeys(terms))


def _is_offset(expression: Expression) -> bool:
    return expression.source.startswith("offset(")

"""Write the API reference from the docstrings: `make api`."""

import functools
import importlib
import inspect
import re
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SUBPACKAGES = ["models", "samplers", "sequential", "optimal", "decision", "classify", "bayes"]
MODULES = ["jaxtests", *(f"jaxtests.{name}" for name in SUBPACKAGES)]
INDEX = """# API reference

`make api` writes these pages from the docstrings. Every result prints as a table, renders in a
notebook and has `to_frame()`. A name or member that is not listed is internal, and may change. In a
signature, `=...` marks an option that may be left out.

| module | holds |
| --- | --- |
"""
#: The classes whose constructors are public. The others are results.
MADE_BY_USERS = """
    Bootstrap Model Support Monitor LDA QDA Beta Cauchy Density Dirichlet Flat Gamma Laplace Normal
    NormalInverseGamma Uniform
"""
#: Members that only the package's own modules use: of any class, or of one and its heirs.
INTERNAL = """
    table columns title of code flags subject origin equation analysis measures checks overall fits
    simulated declared takes_settings requirement admits contains simulator is_grid stops
    truth_columns remarks plan directed_bounds memory period_ends snapshots add periods recipe
    is_look shifted shift limits limits_after tails null_law given_total samples reduction mass
    source edges shares pieces numbers is_joint arguments signed widens widened log_mass
    HypothesisTest.method HypothesisTest.law Model.names Rule.looks ExactTest.rule Simulated.last
    Prior.support Prior.logpdf
"""
ARGUMENTS = re.compile(r"(?m)^Args:\n((?: {4}.*\n)+)")
ASSIGNED = re.compile(r"self\.(\w+)(?=(?:, self\.\w+)*(?:: .+)? = )")
EXAMPLE = re.compile(r"(?m)^>>> .*\n(?:.+\n)*")


def markdown(docstring: str) -> str:
    def listed(found: re.Match) -> str:
        return re.sub(r"(?m)^(\w+): ", r"- `\1`: ", textwrap.dedent(found[1]))

    return EXAMPLE.sub(r"```pycon\n\g<0>```\n", ARGUMENTS.sub(listed, docstring + "\n")).strip()


def signature(function: Any) -> str:
    """Without annotations, whose text depends on the versions installed."""
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            names = typing.get_args(parameter.annotation)[0].__annotations__
            shown += [inspect.Parameter(n, parameter.KEYWORD_ONLY, default=...) for n in names]
        elif parameter.name != "self" and not parameter.name.startswith("_"):
            shown.append(parameter.replace(annotation=parameter.empty))
    return str(inspect.Signature(shown)).replace("=Ellipsis", "=...")


def commented(owner: Any) -> dict[str, str]:
    """The fields, attributes and constants that have a `#:` comment above them."""
    pattern = r"((?:^ *#: .*\n)+) *(?:self\.)?(\w+)"
    found = re.findall(pattern, inspect.getsource(owner), re.MULTILINE)
    return {name: " ".join(text.replace("#: ", "").split()) for text, name in found}


def members(cls: type) -> Iterator[str]:
    """A line for each public member that has a description, and one for the names of the rest."""
    owners = ["", *(base.__name__ for base in cls.__mro__)]
    entries = [entry.rpartition(".") for entry in INTERNAL.split()]
    hidden = {name for owner, _, name in entries if owner in owners}
    found: dict[str, tuple[str, str]] = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("jaxtests") or base.__name__ == "Tabular":
            continue
        comments = commented(base)
        assigned = ASSIGNED.findall(inspect.getsource(base))
        for name in [*inspect.get_annotations(base), *comments, *assigned, *vars(base)]:
            member, call, text = vars(base).get(name), "", comments.get(name, "")
            if isinstance(member, classmethod | staticmethod) or inspect.isfunction(member):
                call = signature(getattr(base, name))
            if call or isinstance(member, property | functools.cached_property):
                text = markdown(inspect.cleandoc(member.__doc__ or ""))
            if not name.startswith("_") and name not in hidden:
                found[name] = (f"`{name}{call}`", text or found.get(name, ("", ""))[1])
    for head, text in found.values():
        if text:
            yield "- " + textwrap.indent(f"{head}: {text}", "  ").lstrip()
    if plain := [head for head, text in found.values() if not text]:
        yield f"- {', '.join(plain)}"


def entry(name: str, value: Any) -> str:
    parts = [f"## {name}"]
    if not callable(value):
        return f"{parts[0]}\n\n`{value!r}`"
    docstring = inspect.cleandoc(value.__doc__)
    if not inspect.isclass(value) or name in MADE_BY_USERS.split():
        call = signature(value)
        parts.append(f"```text\n{textwrap.fill(name + call, 100, subsequent_indent='    ')}\n```")
    parts.append(markdown(docstring))
    if inspect.isclass(value):
        parts.append("\n".join(members(value)))
    return "\n\n".join(filter(None, parts))


def pages() -> dict[str, str]:
    written = {"README.md": INDEX}
    for module in map(importlib.import_module, MODULES):
        values = {name: getattr(module, name) for name in module.__all__}
        names = sorted(
            (name for name, value in values.items() if not inspect.ismodule(value)),
            key=lambda name: (inspect.isclass(values[name]), name.lower()),
        )
        # A second heading that differs only in case gets a numbered anchor.
        anchors = [name.lower() for name in names]
        contents = ", ".join(
            f"[{name}](#{anchors[i]}{'-1' * (anchors[i] in anchors[:i])})"
            for i, name in enumerate(names)
        )
        about, file = inspect.getdoc(module), f"{module.__name__.split('.')[-1]}.md"
        parts = [f"# {module.__name__}", about, contents, *(entry(n, values[n]) for n in names)]
        written[file] = "\n\n".join(parts) + "\n"
        written["README.md"] += f"| [{module.__name__}]({file}) | {about.splitlines()[0]} |\n"
    return written


if __name__ == "__main__":
    for file, text in pages().items():
        (HERE / file).write_text(text, encoding="utf-8")

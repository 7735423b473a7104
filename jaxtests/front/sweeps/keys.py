"""A cell's key: a hash of all that determines its numbers, the same in every process."""

import functools
import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtests.base.model import Builtin, Model
from jaxtests.base.tracing import Traced, contents
from jaxtests.inference.replicates import Setup

#: Raise this with any change to draws, fits or tallies that could change a stored count.
NUMERICS_VERSION = 1

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Hashed(NamedTuple):
    text: str
    #: Whether Python code that no trace shows has a say, so that its source must be hashed too.
    is_opaque: bool


OPAQUE = Hashed("", True)


def hashed(*parts: Any) -> Hashed:
    """Of nested containers of text, numbers, arrays, traces, built-in models and other hashes."""
    digest, is_opaque = hashlib.sha256(), False
    for atom in _atoms(parts):
        is_opaque |= isinstance(atom, Hashed) and atom.is_opaque
        data = atom if isinstance(atom, bytes) else repr(atom).encode()
        digest.update(b"%d:" % len(data) + data)
    return Hashed(digest.hexdigest()[:32], is_opaque)


def key_of(kind: str, identity: Any, code: Hashed) -> str:
    """`code` stands for all of the user's Python."""
    draws = jax.config.jax_threefry_partitionable  # type: ignore[attr-defined]
    found = hashed(NUMERICS_VERSION, draws, kind, identity)
    return (hashed(found, code) if found.is_opaque else found).text


def _atoms(node: Any) -> Iterator[Any]:
    if node is None or isinstance(node, str | bytes | bool | int | float | Hashed):
        yield node.item() if isinstance(node, np.generic) else node
    elif isinstance(node, Traced):
        yield _program(node.program)
        yield from _atoms(node.constants)
    elif isinstance(node, Builtin):
        yield from _atoms([node.name, node.arguments])
    elif isinstance(node, jax.tree_util.Partial):
        # This package's own wrapper, around a trace or a built-in model's fixed values.
        yield from _atoms(node.args)
    elif isinstance(node, Mapping):
        yield from _atoms(sorted(node.items(), key=lambda item: str(item[0])))
    elif isinstance(node, list | tuple):
        yield f"{len(node)} items"
        for item in node:
            yield from _atoms(item)
    elif callable(node):
        yield OPAQUE
    else:
        # Of any other object, NumPy would hold only the address.
        found: Any = contents(node)
        yield from _atoms(OPAQUE if found[0] == "|O" else found)


@functools.lru_cache(maxsize=64)
def _program(program: Any) -> Hashed:
    text = _ADDRESS.sub("", repr(program.fingerprint))
    return Hashed(hashlib.sha256(text.encode()).hexdigest(), "_callback'" in text)


def of_setup(setup: Setup, generator: Model | None = None) -> Hashed:
    """A study's model, sampler, covariates, size and seed. Only a hook sees the padding."""
    problem, blank, count = setup.job.problem, setup.blank, setup.bound.subject.nobs
    space, built_in = problem.space, [m for m in (setup.model, generator) if isinstance(m, Builtin)]
    return hashed(
        built_in,
        generator is None,
        [space.layout.slots, space.low, space.high, space.start, blank.layout.slots],
        [problem.logpdf, problem.start, problem.information, problem.support, problem.draw],
        problem.traits.trusted or problem.bounds,
        [blank.draw, blank.draw_x, jax.tree.map(lambda column: column[:count], blank.x)],
        [count, setup.seed, setup.job.plan.information],
    )

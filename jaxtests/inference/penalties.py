"""A user's `prior` argument, read against a model's parameters, as a log-density."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxtests.base.parameters import Parameter
from jaxtests.base.runtime import Array, is_concrete
from jaxtests.base.space import Layout, Space
from jaxtests.base.tracing import trace
from jaxtests.inference.null import entry_index
from jaxtests.inference.priors import Cauchy, Density, Dirichlet, Flat, Laplace, Prior
from jaxtests.support.errors import InputError, unknown

#: From a parameter's name, or a tuple of names, to a prior or a function; or "jeffreys".
PriorSpec = Mapping[Any, Any] | str

_EXAMPLE = "{'mean': jt.bayes.Normal(0, 1)}"


class Term(NamedTuple):
    """One prior, and for each of its arguments the positions in the flat vector."""

    prior: Prior
    positions: tuple[np.ndarray, ...]

    @property
    def entries(self) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in self.positions])


class Penalty(eqx.Module):
    """The log of the prior density. `space` is the model's, narrowed to the priors' supports."""

    terms: tuple[Term, ...]
    space: Space
    is_jeffreys: bool = eqx.field(static=True, default=False)
    #: Whether the density is that of unbounded coordinates, as Laplace's approximation needs.
    on_line: bool = eqx.field(static=True, default=False)

    @property
    def lasso(self) -> list[Term]:
        return [term for term in self.terms if isinstance(term.prior, Laplace)]

    @property
    def cauchy(self) -> list[Term]:
        return [term for term in self.terms if isinstance(term.prior, Cauchy)]

    def log_density(self, theta: Array, fixed: Array, *, kinks: bool = True) -> Array:
        """Of the entries that are not `fixed`. Without `kinks`, Laplace priors are left out."""
        theta, total = jnp.where(fixed, self.space.start, theta), jnp.zeros(())
        for prior, positions in self.terms:
            if kinks or not isinstance(prior, Laplace):
                unused = fixed[positions[0]].all() if prior.is_joint else fixed[positions[0]]
                values = prior.logpdf(*(theta[part] for part in positions))
                total += jnp.where(unused, 0.0, values).sum()
        return total

    def kinks(self) -> tuple[Array, Array]:
        """For each entry, where its Laplace prior peaks and how steep it is; 0 without one."""
        return self.peaks(self.lasso)

    def peaks(self, terms: list[Term]) -> tuple[Array, Array]:
        """For each entry, `loc` and 1 / `scale` of these terms; 0 outside them."""
        places = rates = jnp.zeros(self.space.layout.size)
        for prior, (positions,) in terms:
            assert isinstance(prior, Laplace | Cauchy)
            places = places.at[positions].set(prior.loc)
            rates = rates.at[positions].set(1 / prior.scale)
        return places, rates


def read_penalty(given: PriorSpec, parameters: Mapping[str, Parameter], space: Space) -> Penalty:
    if isinstance(given, str):
        if given != "jeffreys":
            raise InputError(f'prior must be "jeffreys" or a dict such as {_EXAMPLE}.')
        return Penalty((), _narrowed(space, []), is_jeffreys=True)
    if not isinstance(given, Mapping) or not given:
        raise InputError(f"prior must be a dict by parameter name, such as {_EXAMPLE}.")
    layout = space.layout
    places = layout.unflatten(np.arange(layout.size))
    terms = [term for key in given for term in _terms(key, given[key], parameters, places)]
    if np.bincount(np.concatenate([term.entries for term in terms])).max() > 1:
        raise InputError("prior gives one parameter two priors; name each once.")
    return Penalty(tuple(terms), _narrowed(space, terms))


def _terms(
    key: Any, given: Any, parameters: Mapping[str, Parameter], places: Mapping[str, np.ndarray]
) -> Iterator[Term]:
    names = key if isinstance(key, tuple) else (key,)
    for name in names:
        if name not in parameters:
            raise InputError(f"prior names an {unknown('parameter', name, parameters)}")
    on_simplex = any(parameters[name].kind == "simplex" for name in names)
    if not isinstance(given, Mapping):
        yield _term(key, given, tuple(np.asarray(places[name]) for name in names), on_simplex)
        return
    if len(names) > 1 or on_simplex or not given:
        raise InputError(f"give {key!r} one prior as a whole, not a dict of entries.")
    (name,) = names
    picks = {
        entry: np.asarray(places[name][entry_index(name, parameters[name], entry, "prior")])
        for entry in given
        if entry is not ...
    }
    others = np.setdiff1d(places[name], [at for pick in picks.values() for at in pick.flat])
    for entry, prior in given.items():
        yield _term(key, prior, (picks.get(entry, others),), False)


def _term(key: Any, prior: Any, positions: tuple[np.ndarray, ...], on_simplex: bool) -> Term:
    if isinstance(prior, type) or not (isinstance(prior, Prior) or callable(prior)):
        raise InputError(
            f"the prior for {key!r} must be one of jt.bayes, such as jt.bayes.Normal(0, 1), or a "
            f"function that gives its log-density; got {prior!r}."
        )
    if on_simplex and isinstance(prior, Flat):
        prior = Dirichlet(1.0)
    prior = prior if isinstance(prior, Prior) else Density(prior)
    if isinstance(prior, Density):
        values = (np.zeros(part.shape) for part in positions)
        traced = trace(prior.function, *values, role=f"the prior for {key!r}")
        return Term(Density(traced, normalised=prior.normalised), positions)
    if on_simplex != isinstance(prior, Dirichlet):
        raise InputError(f"a Dirichlet prior and a simplex go only together; see {key!r}.")
    if len(positions) != prior.arguments:
        raise InputError(f"{prior.title} is a prior for {prior.arguments} name(s); got {key!r}.")
    shape = positions[0].shape
    for name, value in prior.numbers.items():
        if np.shape(value) not in ((), shape, shape[-1:]):
            raise InputError(
                f"the prior for {key!r} has a {name} of shape {np.shape(value)}; it takes one "
                f"number, or the shape {shape}."
            )
    return Term(prior, positions)


def _narrowed(space: Space, terms: list[Term]) -> Space:
    """The space within the priors' supports, with a start that is strictly inside."""
    if not is_concrete(space):
        raise InputError("with a prior, the parameters' starts and ranges cannot be traced.")
    low, high, layout = np.array(space.low), np.array(space.high), space.layout
    walled = np.zeros(layout.size, bool)
    for term in terms:
        at, (least, most) = term.positions[-1], term.prior.support
        low[at], high[at] = np.maximum(low[at], least), np.minimum(high[at], most)
        walled[at] = isinstance(term.prior, Laplace)
    if (low >= high).any():
        name = layout.entry_names({})[np.argmax(low >= high)]
        raise InputError(f"the prior for {name} has no probability within its declared range.")
    walled |= (low != space.low) | (high != space.high)
    slots = (
        slot._replace(kind="bounded") if walled[layout.spans[slot.name]].any() else slot
        for slot in layout.slots
    )
    with np.errstate(invalid="ignore"):
        one_sided = np.where(np.isfinite(low), low + np.maximum(abs(low), 1), high - abs(high) - 1)
        middle = np.where(np.isfinite(high - low), (low + high) / 2, one_sided)
    start = np.where((space.start > low) & (space.start < high), space.start, middle)
    return Space(Layout(tuple(slots)), low, high, start)


def log_stretch(space: Space, theta: Array, fixed: Array) -> Array:
    """The log of |d theta / d u| for the logs, logits and log-ratios u, but for a constant."""
    has_low = jnp.isfinite(space.low) & ~fixed
    has_high = jnp.isfinite(space.high) & ~fixed & ~space.layout.mask("simplex")
    gaps = jnp.where(has_low, theta - space.low, 1.0), jnp.where(has_high, space.high - theta, 1.0)
    return jnp.log(jnp.stack(gaps)).sum()

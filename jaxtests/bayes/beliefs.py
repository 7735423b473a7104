"""Bayes' rule over a finite set of hypotheses, in logs."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from jaxtests.bayes.arguments import chances, floats, require, together
from jaxtests.decision.arguments import in_order, is_labelled, probabilities
from jaxtests.decision.losses import log_of
from jaxtests.support import plots
from jaxtests.support.errors import InputError, listing
from jaxtests.support.tables import Table, Tabular

_MOST_DRAWN = 20


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Belief(Tabular):
    """A probability for each hypothesis, along the last axis. Any earlier axes are a batch."""

    hypotheses: tuple[Hashable, ...]
    log_probability: np.ndarray
    #: The log of the probability of all the evidence taken in so far.
    log_marginal: Any = 0.0

    @property
    def probability(self) -> np.ndarray:
        return np.exp(self.log_probability)

    @property
    def log_odds(self) -> np.ndarray:
        """Of each hypothesis against all the others; finite where a probability rounds to 1."""
        logs = self.log_probability
        is_top = np.arange(logs.shape[-1]) == logs.argmax(-1)[..., None]
        others = logsumexp(np.where(is_top, -np.inf, logs), -1, keepdims=True)
        return logs - np.where(is_top, others, np.log1p(-np.where(is_top, 0.0, self.probability)))

    @property
    def odds(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.log_odds)

    @property
    def best(self) -> Any:
        """The most probable hypothesis; the first, of several that tie."""
        return np.fromiter(self.hypotheses, object)[self.log_probability.argmax(-1)]

    def __getitem__(self, hypothesis: Hashable) -> Any:
        """The probability of one hypothesis."""
        if hypothesis not in self.hypotheses:
            raise KeyError(f"{hypothesis!r} is not among {listing(map(repr, self.hypotheses))}")
        return self.probability[..., self.hypotheses.index(hypothesis)][()]

    def update(
        self, likelihood: Any = None, *, log_likelihood: Any = None, ratio: Any = None
    ) -> "Belief":
        """The belief after one piece of evidence, or one for each member of a batch.

        Args:
            likelihood: its probability or density under each hypothesis: by label, or along the
                last axis.
            log_likelihood: the log of that.
            ratio: with two hypotheses, its likelihood under the first over that under the second.
        """
        return self._after(self._read(likelihood, log_likelihood, ratio))

    def trajectory(
        self, likelihood: Any = None, *, log_likelihood: Any = None, ratio: Any = None
    ) -> "Belief":
        """The belief after each of a run of pieces that are independent given the hypothesis.

        The run is the axis before the hypotheses, here and in the result.
        """
        logs = self._read(likelihood, log_likelihood, ratio)
        if logs.ndim < 2 or not logs.shape[-2]:
            raise InputError("trajectory needs a row for each piece of evidence; or use update.")
        marginal = np.asarray(self.log_marginal)[..., None]
        start = Belief(self.hypotheses, self.log_probability[..., None, :], marginal)
        return start._after(logs.cumsum(-2))

    def _read(self, likelihood: Any, log_likelihood: Any, ratio: Any) -> np.ndarray:
        name, given = _only_one(likelihood=likelihood, log_likelihood=log_likelihood, ratio=ratio)
        count = len(self.hypotheses)
        if name == "ratio":
            if count != 2:
                raise InputError(f"a ratio compares two hypotheses; give {count} likelihoods.")
            logs = _logs(name, floats(name, given))
            # An infinite ratio rules the second out.
            return np.where(
                logs[..., None] < np.inf, np.stack([logs, np.zeros_like(logs)], -1), [0.0, -np.inf]
            )
        values = _by_hypothesis(name, given, self.hypotheses)
        require(name, values, values < np.inf, "below infinity, and not NaN")
        return values if name == "log_likelihood" else _logs(name, values)

    def _after(self, logs: np.ndarray) -> "Belief":
        prior, logs = together(belief=self.log_probability, evidence=logs)
        # Without their common part, large logs do not round the prior away.
        common = np.where(prior > -np.inf, logs, -np.inf).max(-1, keepdims=True)
        if (impossible := np.argwhere(common == -np.inf)).size:
            place = f" at position {listing(impossible[0, :-1])}" if logs.ndim > 1 else ""
            raise InputError(
                f"the evidence{place} is impossible under every hypothesis that still has any "
                "probability. Check it, or add a hypothesis that allows it."
            )
        joint = prior + (logs - common)
        total = logsumexp(joint, -1, keepdims=True)
        return Belief(self.hypotheses, joint - total, self.log_marginal + (total + common)[..., 0])

    def table(self) -> Table:
        count, cases = len(self.hypotheses), self.log_probability.shape[:-1]
        axes = np.indices(cases).reshape(len(cases), -1) if cases else ()
        columns = {
            "case" + f" {i}" * (len(cases) > 1): index.repeat(count) for i, index in enumerate(axes)
        } | {
            "hypothesis": list(self.hypotheses) * int(np.prod(cases)),
            "probability": self.probability.ravel(),
            "odds": self.odds.ravel(),
            "log_odds": self.log_odds.ravel(),
        }
        return Table("Probabilities of the hypotheses", columns)

    def plot(self, ax: Any = None) -> Any:
        """A bar for each hypothesis; or for a trajectory, a line. The 20 likeliest are shown."""
        chance = self.probability
        if chance.ndim > 2:
            raise InputError("plot shows one belief or one trajectory; this is a batch of them.")
        ax = plots.new_axes() if ax is None else ax
        shown = np.sort(np.argsort(-np.atleast_2d(chance)[-1], kind="stable")[:_MOST_DRAWN])
        names = [str(self.hypotheses[i]) for i in shown]
        if chance.ndim == 1:
            ax.barh(range(len(shown)), chance[shown], color=plots.colour(0))
            ax.set_yticks(range(len(shown)), names, parse_math=False)
            ax.set(xlabel="probability", ylim=(len(shown) - 0.4, -0.6))
            return plots.finish(ax, legend=False)
        for number, (i, name) in enumerate(zip(shown, names, strict=True)):
            steps = np.arange(1, len(chance) + 1)
            ax.plot(steps, chance[:, i], color=plots.colour(number), label=f" {name}")
        ax.set(xlabel="pieces of evidence", ylabel="probability", ylim=(-0.02, 1.02))
        return plots.finish(ax)


def belief(
    prior: Any = None,
    *,
    odds: Any = None,
    log_odds: Any = None,
    hypotheses: Sequence[Hashable] | None = None,
) -> Belief:
    """A prior over some hypotheses, as probabilities, odds or log-odds; by default, equal ones.

    Each is a dict by hypothesis, or an array with them as its last axis; odds of `[3, 1, 1]` are
    3 : 1 : 1. One number is for a hypothesis against its negation, labelled True and False.

    >>> doors = belief(hypotheses=["mine", "other", "opened"])
    >>> doors.update([1 / 2, 1, 0]).probability.round(4).tolist()
    [0.3333, 0.6667, 0.0]
    """
    try:
        labels = None if hypotheses is None else tuple(hypotheses)
        hash(labels)
    except TypeError:
        raise InputError("hypotheses must be a list of names, numbers or tuples.") from None
    if labels is not None and prior is None and odds is None and log_odds is None:
        odds = np.ones(len(labels))
    name, given = _only_one(prior=prior, odds=odds, log_odds=log_odds)
    if not is_labelled(given) and not floats(name, given).ndim:
        value = float(chances(name, given) if name == "prior" else given)
        other = {"prior": 1 - value, "odds": 1.0, "log_odds": 0.0}[name]
        given, labels = [value, other], labels or (True, False)
    if labels is None:
        labels = tuple(given.keys() if is_labelled(given) else range(np.shape(given)[-1]))
    if not len(labels) == len(set(labels)) >= 2:
        raise InputError(f"there must be two or more hypotheses, all different; got {labels}.")
    values = _by_hypothesis(name, given, labels)
    if name == "prior":
        probabilities(chances(name, values).reshape(-1, len(labels)).squeeze(), name)
    require(name, values, values < np.inf, "below infinity; for a certainty, give prior")
    logs = values if name == "log_odds" else _logs(name, values)
    if (logs.max(-1) == -np.inf).any():
        raise InputError(f"{name} must give some hypothesis a chance.")
    return Belief(labels, logs - logsumexp(logs, -1, keepdims=True))


def _only_one(**forms: Any) -> tuple[str, Any]:
    given = [(name, value) for name, value in forms.items() if value is not None]
    if len(given) != 1:
        raise InputError(f"give exactly one of {listing(forms)}.")
    return given[0]


def _by_hypothesis(name: str, given: Any, labels: tuple[Hashable, ...]) -> np.ndarray:
    values = floats(name, in_order(given, labels, name))
    values = np.moveaxis(values, 0, -1) if is_labelled(given) else values
    if values.shape[-1:] != (len(labels),):
        raise InputError(
            f"{name} needs a last axis with a number for each of {listing(map(repr, labels))}; "
            f"got the shape {values.shape}."
        )
    return values


def _logs(name: str, values: np.ndarray) -> np.ndarray:
    return log_of(require(name, values, values >= 0, "0 or more"))

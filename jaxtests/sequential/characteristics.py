"""What a rule does at some true values: its error rates and its sample sizes."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxtests.base.rule import Decision, Rule
from jaxtests.base.runtime import Array
from jaxtests.base.space import Params
from jaxtests.sequential import drawing
from jaxtests.sequential.stops import Stops
from jaxtests.support.errors import InputError, probability, unknown
from jaxtests.support.tables import Table, Tabular

if TYPE_CHECKING:
    import pandas as pd

    from jaxtests.sequential.identities import Identity
    from jaxtests.sequential.replays import KeptPaths

_AMONG = {"reject": Decision.REJECT, "accept": Decision.ACCEPT}


class Weighted(NamedTuple):
    """The rate of a rare decision, by importance sampling."""

    decision: Decision
    rate: float
    se: float


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Characteristics(Tabular):
    """With a grid of true values, each figure is an array in the grid's order.

    Rates are over all paths. A path that is undecided at `max_n` counts in `asn` as `max_n`.
    """

    reject_rate: Array
    reject_se: Array
    accept_rate: Array
    accept_se: Array
    undecided_rate: Array
    undecided_se: Array
    #: The share of paths whose statistic became NaN.
    failed_rate: Array
    asn: Array
    asn_se: Array
    sd_n: Array
    #: The mean distance past the bound, over the paths that decided, rejected or accepted.
    overshoot: Array
    overshoot_se: Array
    upper_overshoot: Array
    lower_overshoot: Array
    rule: Rule
    truths: list[Params]
    is_grid: bool
    max_n: int
    #: None for an exact calculation.
    reps: int | None
    stops: list[Stops]
    notes: tuple[str, ...] = ()
    #: With `keep` and with `identity`; lists for a grid.
    paths: "KeptPaths | list[KeptPaths] | None" = None
    identity: "Identity | list[Identity] | None" = None

    @staticmethod
    def of(
        stops: list[Stops], weighted: list[Weighted | None] | None = None, **about: Any
    ) -> "Characteristics":
        rare = weighted or [None] * len(stops)
        rows = [_figures(one, about["reps"], w) for one, w in zip(stops, rare, strict=True)]
        figures: dict[str, Any] = {
            name: np.array([row[name] for row in rows]) if about["is_grid"] else rows[0][name]
            for name in rows[0]
        }
        return Characteristics(**figures, **about, stops=stops)

    def quantile(self, q: float, *, among: str | None = None) -> Array:
        """A quantile of the sample size; `among="reject"` keeps the paths that rejected."""
        return self._quantiles(q, among)[0]

    def quantile_se(self, q: float, *, among: str | None = None) -> Array:
        """Its Monte Carlo error, from the order statistics a standard error to either side."""
        return self._quantiles(q, among)[1]

    def _quantiles(self, q: float, among: str | None) -> tuple[Array, Array]:
        q = probability("q", q, 0.5, closed=True)
        if among is not None and among not in _AMONG:
            raise InputError(f"among is an {unknown('decision', among, _AMONG)}")
        found = np.full((2, len(self.stops)), np.nan)
        for i, stops in enumerate(self.stops):
            n, mass = stops.sizes(_AMONG.get(among or ""))
            if len(n):
                below = mass.cumsum()
                reach = math.sqrt(q * (1 - q) / below[-1]) if self.reps else 0.0
                wanted = np.clip(q + reach * np.array([-1, 0, 1]), 0, 1) * below[-1] * (1 - 1e-13)
                low, middle, high = n[np.searchsorted(below, wanted)]
                found[:, i] = middle, (high - low) / 2
        return tuple(found if self.is_grid else found[:, 0])

    def truth_columns(self) -> dict[str, list[float]]:
        return truth_columns(self.truths)

    def distribution(self) -> "pd.DataFrame":
        """The share of paths that ended with each decision at each sample size."""
        import pandas as pd

        frames = []
        for i, stops in enumerate(self.stops):
            decisions, n, mass = stops.entries()
            names = np.array(["undecided", *map(str, list(Decision)[1:])])[decisions.astype(int)]
            labels = {name: values[i] for name, values in truth_columns(self.truths).items()}
            share = mass / (self.reps or 1)
            frames.append(pd.DataFrame({**labels, "n": n, "decision": names, "share": share}))
        return pd.concat(frames, ignore_index=True)

    def columns(self) -> dict[str, Any]:
        figures = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)[:14]}
        for name, q in (("median_n", 0.5), ("q90_n", 0.9)):
            figures[name], figures[f"{name}_se"] = self._quantiles(q, None)
        return truth_columns(self.truths) | {k: np.atleast_1d(v) for k, v in figures.items()}

    def table(self) -> Table:
        method = f"{self.reps:,} paths" if self.reps else "exact"
        title = f"{self.rule.title}: {method}, at most {self.max_n:,} observations"
        return Table(title, _shown(self.columns(), self.reps), self.remarks())

    def remarks(self) -> list[str]:
        notes = list(self.notes)
        if np.any(self.undecided_rate > 1e-9):
            notes.append(f"Undecided paths count as {self.max_n:,} observations in asn.")
        if np.any(self.failed_rate):
            notes.append(
                "Failed paths met an observation that made the statistic NaN; the rejection rate "
                "could be higher by their share."
            )
        checks = self.identity if isinstance(self.identity, list) else [self.identity]
        return notes + [str(check) for check in checks if check is not None]

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw "oc" (the rejection rate), "asn", "sizes" (their distribution) or kept "paths".

        By default a grid shows the first two side by side. Returns the matplotlib axes.
        """
        return drawing.characteristics({self.rule.title: self}, kind, ax)


class Comparison(Tabular, Mapping[Any, Characteristics]):
    """Several rules on the same paths, by their keys or their places in the list."""

    def __init__(self, results: dict[Any, Characteristics]) -> None:
        self._results = results

    def __getitem__(self, key: Any) -> Characteristics:
        return self._results[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def _named(self) -> dict[str, Characteristics]:
        return {
            f"{key}: {found.rule.title}" if isinstance(key, int) else str(key): found
            for key, found in self.items()
        }

    def columns(self) -> dict[str, Any]:
        parts = [
            {"rule": [name] * len(found.truths), **found.columns()}
            for name, found in self._named().items()
        ]
        return {key: [value for part in parts for value in part[key]] for key in parts[0]}

    def table(self) -> Table:
        reps = next(iter(self.values())).reps
        notes = dict.fromkeys(note for found in self.values() for note in found.remarks())
        title = f"The same {reps:,} paths under each rule" if reps else "Exact figures"
        return Table(title, _shown(self.columns(), reps), list(notes))

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """As `Characteristics.plot`, with a line for each rule."""
        return drawing.characteristics(self._named(), kind, ax)


def truth_columns(truths: list[Params]) -> dict[str, list[float]]:
    """A column for each entry of the parameters; of many, only for those that vary."""
    columns = {
        f"truth.{name}{list(at) if at else ''}": [float(np.asarray(t[name])[at]) for t in truths]
        for name, value in truths[0].items()
        for at in np.ndindex(np.shape(value))
    }
    return {key: v for key, v in columns.items() if len(columns) <= 8 or len(set(v)) > 1}


def _shown(columns: dict[str, Any], reps: int | None) -> dict[str, Any]:
    wanted = ["reject_rate", "reject_se", "accept_rate", "undecided_rate"]
    wanted += ["failed_rate"] * any(columns["failed_rate"])
    wanted += ["asn", "asn_se", "median_n", "q90_n", "overshoot"]
    labels = [name for name in columns if name == "rule" or name.startswith("truth.")]
    return {
        name.removeprefix("truth."): columns[name]
        for name in labels + wanted
        if reps or not name.endswith("_se")
    }


def _figures(stops: Stops, reps: int | None, weighted: Weighted | None) -> dict[str, float]:
    counts = np.array([stops.mass(decision) for decision in Decision])
    rates, errors = np.minimum(counts / (reps or 1), 1.0), 1 / (reps or np.inf)
    se = np.sqrt(rates * (1 - rates) * errors)
    if weighted is not None:
        rare = weighted.decision
        common = np.where(np.arange(len(rates)) == rare, -1.0, rates).argmax()
        if rates[rare] + rates[common] >= 1 - 1e-12:
            se[common] = weighted.se
        rates[common] -= weighted.rate - rates[rare]
        rates[rare], se[rare] = weighted.rate, weighted.se
    n, mass = stops.sizes()
    asn = n @ mass / mass.sum()
    variance = (n - asn) ** 2 @ mass / mass.sum()
    decided = counts[[Decision.REJECT, Decision.ACCEPT]]
    with np.errstate(all="ignore"):
        sums = np.where(decided[:, None] > 0, stops.overshoots, 0.0)
        (mean, square), (upper, lower) = sums.sum(0) / decided.sum(), sums[:, 0] / decided
        spread = np.sqrt(max(square - mean**2, 0.0) / decided.sum()) if reps else 0.0
    figures = {
        "reject_rate": rates[Decision.REJECT],
        "reject_se": se[Decision.REJECT],
        "accept_rate": rates[Decision.ACCEPT],
        "accept_se": se[Decision.ACCEPT],
        "undecided_rate": rates[Decision.CONTINUE],
        "undecided_se": se[Decision.CONTINUE],
        "failed_rate": rates[Decision.FAILED],
        "asn": asn,
        "asn_se": np.sqrt(variance * errors),
        "sd_n": np.sqrt(variance),
        "overshoot": mean,
        "overshoot_se": spread,
        "upper_overshoot": upper,
        "lower_overshoot": lower,
    }
    return {name: float(value) for name, value in figures.items()}

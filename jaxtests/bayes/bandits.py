"""Thompson sampling, simulated: its regret, its allocation, and what it does to a later test."""

import dataclasses
from typing import Any

import numpy as np

from jaxtests.base.engine import MOST_REPLICATES, stream
from jaxtests.base.lanes import BLOCK, Paths, advance
from jaxtests.base.runtime import Array, Tree, is_tracing, require_float64
from jaxtests.base.tails import chi2_critical
from jaxtests.bayes.arguments import chances, finite, inner_chance, positive, single, together
from jaxtests.bayes.pulls import Arms, Figures, Form, Run, pull_tile
from jaxtests.decision.arguments import is_labelled
from jaxtests.inference.priors import Beta, Normal
from jaxtests.support import plots
from jaxtests.support.errors import InputError, whole_number
from jaxtests.support.tables import Table, Tabular

MOST_ARMS = 64

_MARKS = 20


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Bandit(Tabular):
    """Means over the runs, each with its Monte Carlo standard error."""

    arms: tuple[Any, ...]
    means: np.ndarray
    reps: int
    alpha: float
    #: Numbers of pulls up to the horizon, and the reward lost by then against the best arm's mean.
    steps: np.ndarray
    regret_curve: np.ndarray
    regret_curve_se: np.ndarray
    #: Each arm's share of the pulls.
    allocation: np.ndarray
    allocation_se: np.ndarray
    #: The error of each arm's sample mean, over the runs that pulled it.
    bias: np.ndarray
    bias_se: np.ndarray
    #: How often a test of equal means, run as if the arms' sizes had been fixed, rejects.
    reject_rate: float
    reject_se: float
    #: Runs with one arm pulled, or all rewards equal. They count as not rejecting.
    untestable_rate: float
    #: How often the arm that was pulled most is a best one.
    best_rate: float
    best_se: float

    @property
    def regret(self) -> float:
        return float(self.regret_curve[-1])

    @property
    def regret_se(self) -> float:
        return float(self.regret_curve_se[-1])

    def table(self) -> Table:
        names = "allocation", "allocation_se", "bias", "bias_se"
        meaning = (
            "that is its power; give equal means for its error rate"
            if np.ptp(self.means)
            else "the means are equal, so that is its real error rate"
        )
        notes = [
            f"Regret {self.regret:.5g} (se {self.regret_se:.2g}). A best arm was pulled most in "
            f"{self.best_rate:.4g} of runs (se {self.best_se:.2g}).",
            f"A naive chi-square test at {self.alpha:g} rejects in {self.reject_rate:.4g} "
            f"(se {self.reject_se:.2g}): {meaning}.",
        ]
        if self.untestable_rate:
            notes.append(f"It cannot be run, and does not reject, in {self.untestable_rate:.4g}.")
        return Table(
            f"Thompson sampling: {self.reps:,} runs of {self.steps[-1]:,} pulls",
            {"arm": list(self.arms), "mean": self.means} | {n: getattr(self, n) for n in names},
            notes,
        )

    def plot(self, axes: Any = None) -> Any:
        """The regret against that of an even split, and the allocation."""
        left, right = axes = plots.new_axes(2) if axes is None else axes
        curve = (np.r_[0, part] for part in (self.steps, self.regret_curve, self.regret_curve_se))
        steps, regret, se = curve
        plots.banded(left, steps, regret, se, np.inf, plots.colour(0), "Thompson sampling", None)
        even = steps * (self.means.max() - self.means.mean())
        left.plot(steps, even, "--", color="0.35", linewidth=0.9, label="an even split")
        left.set(xlabel="pulls", ylabel="regret")
        places = np.arange(len(self.arms))
        right.bar(places, self.allocation, yerr=1.96 * self.allocation_se, color=plots.colour(0))
        right.set_xticks(places, list(map(str, self.arms)), parse_math=False)
        right.set(xlabel="arm", ylabel="share of the pulls")
        plots.finish(left)
        plots.finish(right, legend=False)
        return axes


class _Sums:
    def __init__(self) -> None:
        self.sums: Any = [0.0] * len(Figures._fields)

    def add(self, numbers: Array, sums: Tree, indices: Array, results: Tree) -> None:
        self.sums = list(map(np.add, self.sums, sums))


def thompson(
    means: Any,
    *,
    horizon: int,
    sd: float | None = None,
    prior: Beta | Normal | None = None,
    reps: int = 10_000,
    alpha: float = 0.05,
    seed: int = 0,
    progress: bool | None = None,
) -> Bandit:
    """Simulate runs in which each pull goes to the arm with the highest posterior draw.

    Args:
        means: each arm's true chance of a reward of 1, or with `sd` its mean; a list or a dict.
        horizon: the pulls in a run.
        sd: makes the rewards normal, with this known sd.
        prior: a `Beta`, by default uniform; or with `sd` a `Normal`, by default flat. Its numbers
            may differ by arm.
        alpha: the level of the naive test.
    """
    require_float64()
    if is_tracing():
        raise InputError("thompson cannot run inside jax.jit, vmap or grad; call it outside them.")
    labels = tuple(means.keys()) if is_labelled(means) else None
    means = means if labels is None else [means[label] for label in labels]
    means = chances("means (without sd=)", means) if sd is None else finite("means", means)
    if means.ndim != 1 or not 2 <= len(means) <= MOST_ARMS:
        raise InputError(f"means must list from 2 to {MOST_ARMS} arms; got shape {means.shape}.")
    horizon, alpha = whole_number("horizon", horizon, 1, 10**9), inner_chance("alpha", alpha)
    reps, count = whole_number("reps", reps, 2, MOST_REPLICATES), len(means)
    origin, unit = (0.0, 1.0) if sd is None else (means.max(), single("sd", positive("sd", sd)))
    form, pulls, total = _read_prior(prior, sd is None, origin, unit)
    columns = together(means=(means - origin) / unit, prior=pulls, priors=total)
    if columns[0].shape != means.shape:
        raise InputError("the prior's numbers must be single, or one for each arm.")
    marks = np.minimum(max(BLOCK, -(-horizon // _MARKS)) * np.arange(1, _MARKS + 1), horizon)
    critical = np.r_[np.inf, np.inf, chi2_critical(alpha, np.arange(1, count))]
    truth, pulls, total = (column[:, None] for column in columns)
    arms = Arms(form, truth, pulls, total, 1.0 * marks, critical, stream(seed, truth))
    start = Run(np.zeros(count), np.zeros(count), np.full(count, np.nan), np.zeros(_MARKS - 1))
    shapes = tuple((2, size) for size in (_MARKS, count, count, count, 3))
    sums = _Sums()
    for part in advance(
        Paths(pull_tile, arms, start, shapes, 32 * count, 0), range(reps), _Sums, progress
    ):
        sums.add(None, part.sums, None, None)

    figures = Figures(*sums.sums)
    kept = np.r_[marks[:-1] < horizon, True]
    units = np.array([[unit], [unit**2]])
    (rejects, untestable, best), errors = _mean_and_se(figures.endings, reps)
    return Bandit(
        labels or tuple(range(count)),
        means,
        reps,
        alpha,
        marks[kept],
        *_mean_and_se(figures.curve[:, kept] * units, reps),
        *_mean_and_se(figures.shares, reps),
        *_mean_and_se(figures.errors * units, figures.tried[0]),
        reject_rate=rejects,
        reject_se=errors[0],
        untestable_rate=untestable,
        best_rate=best,
        best_se=errors[2],
    )


def _read_prior(
    prior: Any, is_bernoulli: bool, origin: float, unit: float
) -> tuple[Form, Array, Array]:
    """As so many earlier pulls and their total reward."""
    if prior is not None and not isinstance(prior, Beta if is_bernoulli else Normal):
        raise InputError("prior must be a jt.bayes.Beta; or, with sd=, a jt.bayes.Normal.")
    if is_bernoulli:
        a, b = (prior or Beta()).numbers.values()
        return Form(True, bool(np.minimum(a, b).min() < 1)), a + b, a
    if not isinstance(prior, Normal):
        return Form(False, False), 0.0, 0.0
    weight = (unit / prior.sd) ** 2
    return Form(False, False), weight, weight * (prior.mean - origin) / unit


@np.errstate(all="ignore")
def _mean_and_se(sums: np.ndarray, count: Array) -> tuple[np.ndarray, np.ndarray]:
    mean, square = sums / count
    return mean, np.sqrt(np.maximum(square - mean**2, 0) / (count - 1))

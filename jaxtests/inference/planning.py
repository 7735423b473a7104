"""How many observations a test needs: at once from the information, then by simulation."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Unpack

import jax
import numpy as np

from jaxtests.base import data
from jaxtests.base.engine import run_one
from jaxtests.base.linalg import invert
from jaxtests.base.model import Model
from jaxtests.base.runtime import Array
from jaxtests.inference import rates
from jaxtests.inference.analysis import covariate_columns
from jaxtests.inference.fisher import information
from jaxtests.inference.identification import noting_idle
from jaxtests.inference.jobs import Question, Settings
from jaxtests.inference.null import NullSpec
from jaxtests.inference.rates import PowerOptions
from jaxtests.inference.references import Alternative, Reference, reference_for
from jaxtests.inference.replicates import MOST_ROWS, Setup
from jaxtests.inference.restrictions import with_jacobian
from jaxtests.inference.statistics import TESTS
from jaxtests.support import plots
from jaxtests.support.errors import FitError, InputError, probability, unknown
from jaxtests.support.tables import Table, Tabular

_SAMPLED_ROWS = 16_000
_MOST_TRIALS = 14
# A test that never has a statistic beyond this size does not lack rows.
_AMPLE_ROWS = 200
_MOST_SIMULATED_NUMBERS = 2e10


class Effect(NamedTuple):
    """The noncentrality that one observation adds, and the test that it is added to."""

    each: float
    df: int
    sides: int
    alpha: float

    def power(self, noncentrality: Array) -> Array:
        from scipy import stats

        if self.sides == 1:
            return stats.norm.sf(
                stats.norm.isf(self.alpha) - np.sign(self.each) * np.sqrt(abs(noncentrality))
            )
        return stats.ncx2.sf(stats.chi2.isf(self.alpha, self.df), self.df, noncentrality)

    def needed(self, power: float) -> float:
        """The noncentrality that gives this power."""
        from scipy import optimize

        return float(optimize.brentq(lambda at: self.power(at) - power, 0.0, 1e4 + 10 * self.df))


def _effect(
    model: Model, truth: Any, null: NullSpec, x: Any, alpha: float, alternative: str, settings: Any
) -> Effect:
    """d' V^-1 d, for d the truth's distance from the null and V its block of 1 / information."""
    question = Question(("wald",), null, settings=settings)
    rows = _SAMPLED_ROWS if callable(x) else 64 if x is None else None
    setup = Setup.of(model, rows, x, question, 0)
    simulator, job, subject = setup.simulator(truth), setup.job, setup.bound.subject
    y, drawn = simulator.replicate(0)
    reference = reference_for(
        noting_idle(job._replace(x=None), y, drawn), alternative, subject.entries
    )
    if dataclasses.replace(reference, side=0, is_mixture=False) != Reference() or (
        reference.is_mixture and job.null.df > 1
    ):
        raise InputError(
            "this null is not regular, so the information does not give its power. Use jt.power "
            "at a few sample sizes."
        )
    theta, space, found = simulator.truth, job.problem.space, job.null
    matrix = information(model, truth, y, drawn, kind="expected", settings=settings) / subject.nobs
    chart = space.chart(theta, np.zeros(len(theta), bool))
    inverse = invert(np.asarray(chart.pull_matrix(matrix)), ~np.asarray(chart.dependent))
    if not inverse.definite:
        raise FitError("the information at the truth is singular; jt.check(model) shows where.")
    covariance = np.asarray(chart.push_matrix(inverse.matrix))
    distance, slopes = (
        (theta - found.values)[found.independent],
        np.eye(len(theta))[found.independent],
    )
    if found.restriction is not None:
        distance, slopes = map(np.asarray, run_one(with_jacobian, found.restriction, theta))
    each = float(distance @ np.linalg.solve(slopes @ covariance @ slopes.T, distance))
    direction = -1 if reference.side * distance[0] < 0 else 1
    sides = 1 if reference.side or reference.is_mixture else 2
    return Effect(direction * each, found.df, sides, probability("alpha", alpha, 0.05))


def asymptotic_power(
    model: Model,
    *,
    truth: Mapping[str, Any],
    null: NullSpec,
    n: Any,
    x: Any = None,
    alpha: float = 0.05,
    alternative: Alternative = "two-sided",
    settings: Settings = None,
) -> Array:
    """The power that all three tests approach, from the expected information at `truth`.

    `n` may be a list. `x` is a covariate sampler, or a design that is repeated to fill `n` rows.

    >>> import jaxtests as jt
    >>> model = jt.models.normal(sd=1.0)
    >>> round(float(asymptotic_power(model, truth={"mean": 0.4}, null={"mean": 0.0}, n=25)), 6)
    0.516005
    """
    sizes = np.asarray(n)
    if sizes.dtype.kind not in "fiu" or not np.all((sizes >= 1) & (sizes < np.inf)):
        raise InputError(f"n must be one or more sample sizes; got {n!r}.")
    effect = _effect(model, truth, null, x, alpha, alternative, settings)
    return effect.power(sizes * effect.each)


@dataclasses.dataclass(frozen=True, repr=False)
class SampleSize(Tabular):
    """The smallest `n` whose power reaches the target. `n_se` is its Monte Carlo error."""

    n: int
    n_se: float
    power: float
    power_se: float
    asymptotic_n: int
    target: float
    test: str
    #: Each sample size that was simulated: its power, standard error and failed replicates.
    trials: dict[int, tuple[float, float, int]]
    effect: Effect

    def table(self) -> Table:
        columns = {
            k: [getattr(self, k)] for k in ("n", "n_se", "power", "power_se", "asymptotic_n")
        }
        method = f"simulating the {self.test} test" if self.trials else "the information"
        failed = self.trials.get(self.n, (0, 0, 0))[2]
        notes = [f"{failed:,} replicates gave no statistic, and count as misses."] * bool(failed)
        return Table(f"Sample size for power {self.target:g}, from {method}", columns, notes)

    def plot(self, ax: Any = None) -> Any:
        """Draw the asymptotic power curve and the simulated points. Returns the axes."""
        ax = plots.new_axes() if ax is None else ax
        sizes = np.linspace(1, 2 * max(self.n, self.asymptotic_n), 200)
        ax.plot(
            sizes, self.effect.power(sizes * self.effect.each), color="0.35", label="asymptotic"
        )
        if self.trials:
            rate, se, _ = np.transpose(list(self.trials.values()))
            colour = plots.colour_of(self.test)
            ax.errorbar(
                list(self.trials), rate, 1.96 * se, fmt="o", color=colour, label="simulated"
            )
        ax.axhline(self.target, color="0.35", linestyle="--", linewidth=0.9, label="target")
        ax.set(xlabel="n", ylabel="power", ylim=(0, 1.02))
        return plots.finish(ax)


def sample_size(
    model: Model,
    *,
    truth: Mapping[str, Any],
    null: NullSpec,
    power: float = 0.8,
    test: str = "lr",
    method: Literal["simulation", "asymptotic"] = "simulation",
    x: Any = None,
    alpha: float = 0.05,
    reps: int = 20_000,
    **options: Unpack[PowerOptions],
) -> SampleSize:
    """The smallest n at which a test has this power against `truth`.

    The information gives the first answer, which `method="asymptotic"` returns at once. Simulation
    then corrects it. `x` is a covariate sampler, or a design that is repeated to fill n rows. The
    other options are those of `jt.power`.
    """
    target = probability("power", power, 0.8)
    for option in options.keys() - PowerOptions.__annotations__:
        raise InputError(unknown("option", option, PowerOptions.__annotations__))
    for name, given, choices in [
        ("test", test, TESTS),
        ("method", method, ("simulation", "asymptotic")),
    ]:
        if given not in choices:
            raise InputError(unknown(name, given, choices))
    if test == "lr" and options.get("robust"):
        raise InputError("the LR test has no robust form; pass test='score' or test='wald'.")
    alternative, settings = options.get("alternative", "two-sided"), options.get("settings")
    effect = _effect(model, truth, null, x, alpha, alternative, settings)
    if target <= alpha or effect.each <= 1e-24:
        raise InputError(
            "no sample size gives that power: the truth must lie off the null, on the side of the "
            "alternative, and the power must be above alpha."
        )
    needed = effect.needed(target)
    first = max(math.ceil(needed / effect.each - 1e-9), 1)
    if method == "asymptotic":
        reached = float(effect.power(first * effect.each))
        return SampleSize(first, 0.0, reached, 0.0, first, target, test, {}, effect)

    trials: dict[int, tuple[float, float, int]] = {}
    n = max(first, 2)
    for _ in range(_MOST_TRIALS):
        if n > MOST_ROWS or n * reps > _MOST_SIMULATED_NUMBERS:
            raise InputError(
                f"about {n:,} observations are needed, too many to simulate {reps:,} times. At "
                "that size method='asymptotic' is accurate."
            )
        study = rates.power(
            model,
            truth=truth,
            null=null,
            n=n,
            x=_filled(model, x, n),
            alpha=alpha,
            reps=reps,
            **options,
        )
        found = getattr(study, test)
        if found.failed == reps and n > max(first, _AMPLE_ROWS):
            raise FitError(
                f"no replicate of {n:,} rows gave a {test} statistic. Choose another test, or run "
                "this one on a replicate from jt.power to see why."
            )
        trials[n] = float(found.rate), float(found.se), found.failed
        nearby = target + np.array([-1, 0, 1]) * math.sqrt(target * (1 - target) / reps)
        low, _, high = (effect.needed(rate) for rate in nearby.clip(alpha + 1e-9, 1 - 1e-9))
        n_se = n * (high - low) / (2 * needed)
        enough = min((size for size in trials if trials[size][0] >= target), default=math.inf)
        short = max((size for size in trials if size < enough), default=0)
        if enough - short <= max(1, 2 * n_se):
            return SampleSize(
                int(enough), n_se, *trials[int(enough)][:2], first, target, test, trials, effect
            )
        rate = np.clip(found.rate, alpha + 0.01, 1 - 0.5 / reps)
        guess = np.clip(n * needed / effect.needed(rate), n / 4, 4 * n)
        # Aim a little past the answer, so that it is soon bracketed.
        guess = guess - n_se / 2 - 0.5 if n == enough else guess + n_se / 2 + 0.5
        n = int(min(max(round(guess), short + 1), enough - 1))
    raise FitError(
        f"the power did not settle at {target:g}; by n, it was {trials}. Replicates that fail "
        "count as misses. Look at jt.power at these sizes."
    )


def _filled(model: Model, x: Any, n: int) -> Any:
    if x is None or callable(x):
        return x
    design, labels = covariate_columns(model, x)
    rows = _balanced_rows(design, n)
    design = jax.tree.map(lambda column: column[rows], design)
    return data.Labelled(design, labels) if labels else design


def _balanced_rows(design: Any, n: int) -> np.ndarray:
    """Whole copies, then rows spread over the design: its first rows may all be of one arm."""
    columns = [c for leaf in jax.tree.leaves(design) for c in np.reshape(leaf, (len(leaf), -1)).T]
    count = len(columns[0])
    copies, rest = divmod(n, count)
    # The last key leads, so the columns with the fewest values are the best balanced.
    order = np.lexsort(sorted(columns, key=lambda column: -len(np.unique(column))))
    spread = order[(2 * np.arange(rest) + 1) * count // (2 * max(rest, 1))]
    return np.concatenate([np.tile(np.arange(count), copies), np.sort(spread)])

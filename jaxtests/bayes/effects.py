"""Effect sizes with intervals for two proportions and two means, and tests of equivalence."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxtests.base.tails import f_logsf, t_critical
from jaxtests.bayes.arguments import finite, inner_chance, pooled, samples, successes_in, welch
from jaxtests.bayes.scores import Comparison
from jaxtests.support import plots
from jaxtests.support.errors import InputError, unknown
from jaxtests.support.tables import Table, Tabular

_RATIOS = ("ratio", "odds_ratio")
# The trapezoid rule for a mean over a standard normal variable.
_Z = np.linspace(-8, 8, 801)
_Z_WEIGHTS = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()


class Effect(NamedTuple):
    estimate: float
    low: float
    high: float


class _Measure(NamedTuple):
    estimate: float
    #: From a level to an interval.
    interval: Callable[[float], tuple[float, float]]
    #: From a null value to the one-sided p-values against larger and against smaller values.
    tails: Callable[[float], tuple[float, float]]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Equivalence(Tabular):
    """Two one-sided tests (Schuirmann, 1987). `low` and `high` are the 1 - 2 alpha interval."""

    measure: str
    estimate: float
    low: float
    high: float
    margins: tuple[float, float]
    pvalue: float
    alpha: float

    @property
    def equivalent(self) -> bool:
        """Whether effects at or beyond both margins are rejected."""
        return self.pvalue <= self.alpha

    def table(self) -> Table:
        names = "measure", "estimate", "low", "high", "pvalue", "equivalent"
        verdict = "lies within" if self.equivalent else "is not shown to lie within"
        return Table(
            f"Equivalence within {self.margins[0]:g} to {self.margins[1]:g}, alpha {self.alpha:g}",
            {name: [getattr(self, name)] for name in names},
            [f"The effect {verdict} the margins. Its interval is {100 - 200 * self.alpha:g}%."],
        )

    def plot(self, ax: Any = None) -> Any:
        ax = plots.new_axes() if ax is None else ax
        ax.axvspan(*self.margins, color=plots.colour(2), alpha=0.15, label="equivalent")
        draw_interval(ax, self.measure, Effect(self.estimate, self.low, self.high))
        return plots.finish(ax)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Effects(Tabular):
    """The first group against the second. Each measure is an attribute, such as `difference`.

    `statistic` and `pvalue` are of the two-sided test of no difference that matches the intervals.
    """

    title: str
    statistic: float
    #: Infinite for a z statistic.
    df: float
    level: float
    effects: dict[str, Effect]
    _measures: dict[str, _Measure]

    def __getattr__(self, name: str) -> Effect:
        if name not in (effects := vars(self).get("effects", {})):
            raise AttributeError(unknown("measure", name, effects))
        return effects[name]

    @property
    def log_pvalue(self) -> float:
        return float(f_logsf(self.statistic**2, 1, self.df))

    @property
    def pvalue(self) -> float:
        return math.exp(self.log_pvalue)

    def equivalence(
        self, margin: Any, *, measure: str = "difference", alpha: float = 0.05
    ) -> Equivalence:
        """Test that the effect is smaller than the smallest of interest.

        `margin` is `(low, high)`; or one number m, for -m to m, or for a ratio 1 / m to m.
        """
        if measure not in self._measures:
            raise InputError(unknown("measure", measure, self._measures))
        if (alpha := inner_chance("alpha", alpha)) >= 0.5:
            raise InputError(f"alpha must be below 0.5; got {alpha:g}.")
        ends, is_ratio = finite("margin", margin), measure in _RATIOS
        # For a ratio, 0.1 is far more likely to mean 10% than a factor of 10.
        if not ends.ndim and ends > (0.5 if is_ratio else 0):
            ends = np.sort([1 / ends if is_ratio else -ends, ends])
        is_share = measure == "difference" and self.df == np.inf
        least, most = (1e-40, 1e40) if is_ratio else (-1, 1) if is_share else (-np.inf, np.inf)
        if ends.shape != (2,) or not least < ends[0] < ends[1] < most:
            raise InputError(
                f"margin must be a number above {0.5 * is_ratio:g} or (low, high), "
                f"within {least:g} to {most:g}; got {margin!r}. Two percentage points are 0.02, "
                "and a ratio 10% higher is 1.1."
            )
        chosen, (low, high) = self._measures[measure], ends.tolist()
        pvalue = float(max(chosen.tails(low)[0], chosen.tails(high)[1]))
        interval = chosen.interval(1 - 2 * alpha)
        return Equivalence(measure, chosen.estimate, *interval, (low, high), pvalue, alpha)

    def table(self) -> Table:
        columns = dict(zip(Effect._fields, zip(*self.effects.values(), strict=True), strict=True))
        name = "z" if self.df == np.inf else f"t({self.df:.6g})"
        return Table(
            f"{self.title}; {100 * self.level:g}% intervals",
            {"measure": list(self.effects), **columns},
            [f"No difference: {name} = {self.statistic:.6g}, two-sided p = {self.pvalue:.4g}."],
        )

    def plot(self, ax: Any = None, *, measure: str = "difference") -> Any:
        """Draw one measure's estimate and interval."""
        if measure not in self.effects:
            raise InputError(unknown("measure", measure, self.effects))
        ax = plots.new_axes() if ax is None else ax
        draw_interval(ax, measure, getattr(self, measure))
        return plots.finish(ax)


def draw_interval(ax: Any, measure: str, effect: Effect) -> None:
    if not np.isfinite(effect).all():
        raise InputError(f"the {measure}'s interval is unbounded; plot the difference.")
    ax.plot([effect.low, effect.high], [0, 0], "|-", color=plots.colour(0), label="interval")
    ax.plot(effect.estimate, 0, "o", color=plots.colour(0), label="estimate")
    ax.axvline(float(measure in _RATIOS), color="0.35", linestyle="--", label="no effect")
    ax.set(xlabel=measure.replace("_", " "), yticks=[])


def _effects(
    title: str, statistic: float, df: float, level: Any, measures: dict[str, _Measure]
) -> Effects:
    level = inner_chance("level", level)
    effects = {
        name: Effect(*map(float, (measure.estimate, *measure.interval(level))))
        for name, measure in measures.items()
    }
    return Effects(title, float(statistic), float(df), level, effects, measures)


def _tails(statistic: float, df: float) -> tuple[float, float]:
    return special.stdtr(df, -statistic), special.stdtr(df, statistic)


def _with_error(estimate: float, se: float, df: float, *, in_logs: bool = False) -> _Measure:
    """An estimate that is Student's, or whose log is, with this standard error."""
    forth, back = (math.log, math.exp) if in_logs else (float, float)

    def interval(level: float) -> tuple[float, float]:
        reach = t_critical(level, df) * se
        return back(forth(estimate) - reach), back(forth(estimate) + reach)

    return _Measure(estimate, interval, lambda at: _tails((forth(estimate) - forth(at)) / se, df))


def _by_score(comparison: Comparison) -> _Measure:
    return _Measure(
        comparison.estimate, comparison.interval, lambda at: _tails(comparison.z(at), np.inf)
    )


def two_proportions(
    successes: Any, trials: Any, *, level: float = 0.95, method: str = "score"
) -> Effects:
    """The `difference`, `ratio` and `odds_ratio` of the first proportion against the second.

    `method="wald"` gives the textbook intervals from unpooled standard errors, which need large
    counts. The default score intervals agree with Pearson's test, and allow counts of 0.

    >>> round(two_proportions([0, 5], [20, 20]).ratio.high, 4)
    0.6883
    """
    k, n = successes_in(successes, trials, 1)
    if k.shape != (2,):
        raise InputError("successes and trials must each be a pair, such as [12, 7] and [90, 85].")
    if method not in ("score", "wald"):
        raise InputError(unknown("method", method, ["score", "wald"]))
    title = f"{k[0]:,.0f} of {n[0]:,.0f} against {k[1]:,.0f} of {n[1]:,.0f}, by the {method} method"
    pairs = tuple(k.tolist()), tuple(n.tolist())
    compared = {name: Comparison(*pairs, name) for name in ("difference", *_RATIOS)}
    if method == "score":
        measures = {name: _by_score(comparison) for name, comparison in compared.items()}
        z = compared["difference"].z(0.0) if compared["difference"].estimate else 0.0
        return _effects(title, z, np.inf, level, measures)
    if not (k * (n - k)).all():
        raise InputError('Wald intervals need successes and failures in both; use method="score".')
    errors = np.sqrt([k * (n - k) / n**3, 1 / k - 1 / n, 1 / k + 1 / (n - k)] @ np.ones(2))
    measures = {
        name: _with_error(comparison.estimate, se, np.inf, in_logs=name in _RATIOS)
        for (name, comparison), se in zip(compared.items(), errors, strict=True)
    }
    return _effects(title, compared["difference"].estimate / errors[0], np.inf, level, measures)


def two_means(
    x: Any, y: Any, *, paired: bool = False, equal_var: bool = False, level: float = 0.95
) -> Effects:
    """The `difference` of means, x less y, by Welch's method; and `cohens_d`.

    Cohen's d is in pooled sds, or for pairs in sds of the differences. Its interval inverts the
    noncentral t distribution, and so takes the two variances as equal.
    """
    if y is None:
        raise InputError("y is None; pass the second group.")
    groups = samples(x, y, paired)
    gap, sd, size, df = pooled(groups)
    se, freedom = sd / math.sqrt(size), float(df)
    if not (paired or equal_var):
        se, freedom = welch(groups)
    measures = {
        "difference": _with_error(gap, se, freedom),
        "cohens_d": _standardised(gap / sd, size, df),
    }
    kind = "paired" if paired else "equal variances" if equal_var else "Welch"
    title = f"Two means ({kind}), n = {' and '.join(f'{group.n:,}' for group in groups)}"
    return _effects(title, gap / se, freedom, level, measures)


def _standardised(d: float, size: float, df: int) -> _Measure:
    root = math.sqrt(size)
    t = abs(d) * root
    halves = special.gammaincinv(df / 2, special.ndtr(_Z[_Z <= 0]))
    halves = np.r_[halves, special.gammainccinv(df / 2, special.ndtr(-_Z[_Z > 0]))]

    def tails(effect: float) -> tuple[float, float]:
        """Noncentral t, as a mean over whichever of its numerator and denominator varies less."""
        centre = effect * math.copysign(root, d)
        if t < 30 * math.sqrt(2 * df):
            gaps = centre - t * np.sqrt(2 * halves / df)
            above, below = special.ndtr([gaps, -gaps]) @ _Z_WEIGHTS
        else:
            cuts = df * (np.maximum(centre + _Z, 0) / t) ** 2
            above, below = [special.chdtr(df, cuts), special.chdtrc(df, cuts)] @ _Z_WEIGHTS
        return (above, below) if math.copysign(1, d) > 0 else (below, above)

    def interval(level: float) -> tuple[float, float]:
        from scipy.optimize import brentq

        reach, tail = 10 * (1 / root + abs(d) / math.sqrt(df)), (1 - level) / 2
        low, high = (
            brentq(lambda at, side=side: tails(at)[side] - tail, d - reach, d + reach)
            for side in (0, 1)
        )
        return low, high

    return _Measure(d, interval, tails)

"""The exact laws of continuous sufficient statistics, one value at a time, with tails in logs."""

import dataclasses
import math

from scipy import optimize, special

from jaxtests.base.tails import f_logsf
from jaxtests.optimal.logs import LARGE_SHAPE, gamma_log_tail, log, log1mexp, log_add
from jaxtests.optimal.sampling import Cutoff, SamplingLaw


@dataclasses.dataclass(frozen=True)
class Normal(SamplingLaw):
    mean: float
    sd: float

    def log_tail(self, t: float, upper: bool) -> float:
        z = (t - self.mean) / self.sd
        return float(special.log_ndtr(-z if upper else z))

    def quantile(self, level: float, upper: bool) -> float:
        z = float(special.ndtri(level))
        return self.mean + self.sd * (-z if upper else z)


@dataclasses.dataclass(frozen=True)
class Student(SamplingLaw):
    df: float
    noncentrality: float

    def log_tail(self, t: float, upper: bool) -> float:
        t, shift = (-t, -self.noncentrality) if upper else (t, self.noncentrality)
        if shift == 0:
            far = float(f_logsf(t * t, 1, self.df)) - math.log(2)
            return far if t < 0 else log1mexp(far)
        tail = special.nctdtr(self.df, shift, t)
        # SciPy gives NaN for some tails that are within rounding of 0 or 1.
        return log(float(t > shift) if math.isnan(tail) else tail)

    def quantile(self, level: float, upper: bool) -> float:
        t = float(special.stdtrit(self.df, level))
        return -t if upper else t


@dataclasses.dataclass(frozen=True)
class Gamma(SamplingLaw):
    shape: float
    scale: float
    possible = 0.0, math.inf

    def log_tail(self, t: float, upper: bool) -> float:
        return gamma_log_tail(self.shape, max(t, 0.0) / self.scale, upper)

    def quantile(self, level: float, upper: bool) -> float:
        x = float((special.gammainccinv if upper else special.gammaincinv)(self.shape, level))
        if self.shape > LARGE_SHAPE and level < 1e-4 and not upper:
            # SciPy inverts its own inaccurate tail here; see gamma_log_tail.
            sd = math.sqrt(self.shape)
            x = optimize.brentq(
                lambda x: gamma_log_tail(self.shape, x, False) - math.log(level), x - 5 * sd, x + sd
            )
        return x * self.scale

    def two_sided(self, alpha: float) -> tuple[Cutoff, Cutoff]:
        def size(log_low: float) -> float:
            ends = log_low, self._opposite(log_low)
            return self._log_tails(*ends) - math.log(alpha)

        farthest = -1 / math.sqrt(self.shape)
        while size(farthest) > 0:
            farthest *= 2
        log_low = optimize.brentq(size, farthest, 0.0, xtol=1e-300)
        low, high = (
            self.shape * self.scale * math.exp(s) for s in (log_low, self._opposite(log_low))
        )
        return Cutoff(low, 0.0), Cutoff(high, 0.0)

    def log_two_sided(self, t: float) -> float:
        if not 0 < t < math.inf:
            return -math.inf
        here = math.log(t / (self.shape * self.scale))
        return self._log_tails(*sorted([here, self._opposite(here)]))

    def _log_tails(self, low: float, high: float) -> float:
        """Both tails, beyond the mean times `exp(low)` and times `exp(high)`."""
        a = self.shape
        if low > -600:
            below = gamma_log_tail(a, a * math.exp(low), False)
        else:
            below = a * (math.log(a) + low) - math.lgamma(a + 1)
        return min(log_add(below, gamma_log_tail(a, a * math.exp(high), True)), 0.0)

    @staticmethod
    def _opposite(here: float) -> float:
        """An unbiased test's two ends have equal `t * density(t)`; both are logs of `t / mean`."""
        if abs(here) < 1e-5:
            return -here - here * here / 3
        depth = math.expm1(here) - here
        ends = (-2 - depth, 0.0) if here > 0 else (0.0, 1 + math.log1p(depth))
        return optimize.brentq(lambda s: math.expm1(s) - s - depth, *ends, xtol=1e-300)


@dataclasses.dataclass(frozen=True)
class Maximum(SamplingLaw):
    """The largest of `n` values that are uniform from 0 to `edge`."""

    n: int
    edge: float
    possible = 0.0, math.inf

    def log_tail(self, t: float, upper: bool) -> float:
        below = min(self.n * log(t / self.edge), 0.0)
        return log1mexp(below) if upper else below

    def quantile(self, level: float, upper: bool) -> float:
        return self.edge * math.exp((math.log1p(-level) if upper else math.log(level)) / self.n)

    def two_sided(self, alpha: float) -> tuple[Cutoff, Cutoff]:
        return self.cutoff(alpha, False), Cutoff(self.edge, 0.0)

    def log_two_sided(self, t: float) -> float:
        return -math.inf if t > self.edge else self.log_tail(t, False)


@dataclasses.dataclass(frozen=True)
class Minimum(SamplingLaw):
    """`edge` plus an exponential wait."""

    rate: float
    edge: float

    def log_tail(self, t: float, upper: bool) -> float:
        above = min(self.rate * (self.edge - t), 0.0)
        return above if upper else log1mexp(above)

    def quantile(self, level: float, upper: bool) -> float:
        return self.edge - (math.log(level) if upper else math.log1p(-level)) / self.rate

    def two_sided(self, alpha: float) -> tuple[Cutoff, Cutoff]:
        return Cutoff(self.edge, 0.0), self.cutoff(alpha, True)

    def log_two_sided(self, t: float) -> float:
        return -math.inf if t < self.edge else self.log_tail(t, True)

"""An integral over the whole of R^d by importance sampling, from Laplace's approximations to it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln, logsumexp

from jaxtests.base.linalg import root_of
from jaxtests.base.special import HALF_LOG_TWO_PI

#: Above this tail index the weights have no variance, and so the standard error means nothing.
HEAVIEST_TAIL = 0.5
FEWEST_EFFECTIVE = 200

# A share of the draws are Cauchy, which keeps the weights bounded in the tails.
_DEFENSIVE = 0.1
_BLOCK = 4096


class Peak(NamedTuple):
    """A normal approximation: its centre, a lower-triangular root of its covariance, its mass."""

    centre: np.ndarray
    root: np.ndarray
    log_mass: float

    @staticmethod
    def at(centre: np.ndarray, cov: np.ndarray, log_height: float) -> "Peak":
        upper = np.linalg.qr(root_of(cov).T).R
        root = upper.T * np.sign(upper.diagonal())
        volume = np.log(root.diagonal()).sum() + len(centre) * HALF_LOG_TWO_PI
        return Peak(centre, root, log_height + volume)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Squared, in standard deviations."""
        return np.square(solve_triangular(self.root, (points - self.centre).T, lower=True)).sum(0)


class Integral(NamedTuple):
    log_value: float
    #: Of `log_value`.
    se: float
    effective_draws: float
    #: Hill's estimate of the index of the weights' upper tail.
    tail: float


#: From points, one a row, to the log of the integrand; -inf where it is 0.
Integrand = Callable[[np.ndarray], np.ndarray]


def integrate(
    integrand: Integrand, peaks: list[Peak], draws: int, rng: np.random.Generator
) -> Integral:
    """A pilot sample adds a peak with the integrand's own moments. Only fresh draws then count."""
    size, total = len(peaks[0].centre), logsumexp([peak.log_mass for peak in peaks])
    points, logs = _sample(integrand, peaks, _BLOCK, rng)
    weights = np.exp(logs - logs.max())
    if weights.sum() ** 2 > 10 * size**2 * (weights @ weights):
        centre = np.average(points, 0, weights)
        cov = np.atleast_2d(np.cov(points.T, aweights=weights))
        peaks = [*peaks, Peak.at(centre, cov, 0.0)._replace(log_mass=total)]
    sizes = np.diff([*range(0, draws, _BLOCK), draws])
    logs = np.concatenate([_sample(integrand, peaks, count, rng)[1] for count in sizes])
    weights, top = np.exp(logs - logs.max()), np.sort(logs)[-int(3 * draws**0.5) :]
    return Integral(
        float(logs.max() + np.log(weights.mean())),
        float(weights.std(ddof=1) / weights.mean() / draws**0.5),
        float(weights.sum() ** 2 / (weights @ weights)),
        float((top[1:] - top[0]).mean()),
    )


def _sample(
    integrand: Integrand, peaks: list[Peak], count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points from a mixture of Student's laws about the peaks, and the logs of their weights."""
    size, masses = len(peaks[0].centre), np.array([peak.log_mass for peak in peaks])
    shares = 0.9 * np.exp(masses - logsumexp(masses)) + 0.1 / len(peaks)
    # In many dimensions, a low df would waste most draws on the wrong radius.
    tails = (6.0 + 2 * size, 1 - _DEFENSIVE), (1.0, _DEFENSIVE)
    df = rng.choice([df for df, _ in tails], count, p=[share for _, share in tails])
    points = rng.standard_normal((count, size)) * np.sqrt(df / rng.chisquare(df))[:, None]
    chosen = rng.choice(len(peaks), count, p=shares)
    for number, peak in enumerate(peaks):
        points[chosen == number] = peak.centre + points[chosen == number] @ peak.root.T
    densities = [
        _log_student(distance, df, size) + np.log(share * part) - np.log(peak.root.diagonal()).sum()
        for peak, share in zip(peaks, shares, strict=True)
        for distance in [peak.distance(points)]
        for df, part in tails
    ]
    return points, integrand(points) - logsumexp(densities, 0)


def _log_student(distance: np.ndarray, df: float, size: int) -> np.ndarray:
    constant = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df * np.pi)
    return constant - (df + size) / 2 * np.log1p(distance / df)

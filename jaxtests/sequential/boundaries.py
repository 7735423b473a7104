"""Group-sequential bounds, from the joint law of the z statistics at all the looks so far.

The score is a Brownian motion in the information. Its density among the trials still going is
carried from look to look on Gauss-Legendre panels (Armitage, McPherson and Rowe, 1969).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

SPENDING = ("ld_obrien_fleming", "ld_pocock", "hsd")
SHAPES = ("pocock", "obrien_fleming")

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_BULK, _FARTHEST = 9.0, 38.0
_LEAST_SPENT = 1e-290

#: `choose(look, going)` gives the lower and upper z bound at that look.
Choice = Callable[[int, "Going"], tuple[float, float]]


def spent(kind: str, total: float, information: np.ndarray, gamma: float | None) -> np.ndarray:
    """How much of an error rate a spending function has used by each fraction of information."""
    t = np.minimum(information, 1.0)
    if kind == "ld_obrien_fleming":
        return 2 * scipy.special.ndtr(scipy.special.ndtri(total / 2) / np.sqrt(t))
    if kind == "ld_pocock":
        return total * np.log1p((math.e - 1) * t)
    return total * (np.expm1(-gamma * t) / math.expm1(-gamma) if gamma else t)


class Going(NamedTuple):
    """The trials that reach a look at `time`, by their scores at the look before."""

    scores: np.ndarray
    mass: np.ndarray
    time: float
    gap: float
    drift: float

    def beyond(self, z: float, side: int) -> float:
        """The chance of reaching this look and being above `z`, or with `side=-1` below it."""
        ahead = self.scores + self.drift * self.gap - z * math.sqrt(self.time)
        return float(self.mass @ scipy.special.ndtr(side * ahead / math.sqrt(self.gap)))

    def bound(self, chance: float, side: int) -> float:
        """The z for which `beyond` is `chance`; infinite if that is too little to represent."""
        if chance < _LEAST_SPENT:
            return side * np.inf
        if chance >= self.mass.sum():
            return -side * np.inf
        centre = self.drift * math.sqrt(self.time)

        def excess(z: float) -> float:
            return math.log(max(self.beyond(centre + side * z, side), 1e-305) / chance)

        return centre + side * scipy.optimize.brentq(excess, -_FARTHEST, _FARTHEST, xtol=1e-12)

    def past(self, lower: float, upper: float, time: float) -> "Going":
        """Those that pass between these bounds, and reach the next look at `time`."""
        root, sd, centre = math.sqrt(self.time), math.sqrt(self.gap), self.drift * self.time
        low = max(lower * root, centre - root * (_BULK if lower == -np.inf else _FARTHEST))
        high = min(upper * root, centre + root * _FARTHEST)
        following = self._replace(time=time, gap=time - self.time)
        if low >= high or not len(self.scores):
            return following._replace(scores=np.zeros(0), mass=np.zeros(0))
        panels = math.ceil((high - low) / (2 * min(sd, math.sqrt(following.gap))))
        half = (high - low) / (2 * panels)
        scores = (low + half * (2 * np.arange(panels)[:, None] + 1 + _NODES)).ravel()
        # A score most likely came from its own share of the way, within a few sds of one step.
        likely = np.clip(scores * (1 - self.gap / self.time), self.scores[0], self.scores[-1])
        first, end = np.searchsorted(self.scores, [likely - _BULK * sd, likely + _BULK * sd])
        width = max(int((end - first).max()), 1)
        near = np.minimum(first, len(self.scores) - width)[:, None] + np.arange(width)
        steps = (scores[:, None] - self.drift * self.gap - self.scores[near]) / sd
        density = np.einsum("ij,ij->i", self.mass[near], np.exp(-0.5 * steps * steps))
        weights = np.tile(_WEIGHTS, panels) * half / (sd * math.sqrt(2 * math.pi))
        return following._replace(scores=scores, mass=density * weights)


class Course(NamedTuple):
    """The bounds at each look, and the chance of first crossing each there."""

    lower: np.ndarray
    upper: np.ndarray
    below: np.ndarray
    above: np.ndarray


def follow(information: np.ndarray, drift: float, choose: Choice) -> Course:
    going, rows = Going(np.zeros(1), np.ones(1), information[0], information[0], drift), []
    for look, following in enumerate([*information[1:], None]):
        lower, upper = choose(look, going)
        rows.append((lower, upper, going.beyond(lower, -1), going.beyond(upper, 1)))
        if following is not None:
            going = going.past(lower, upper, following)
    return Course(*np.transpose(rows))


def crossing(information: np.ndarray, drift: float, lower: np.ndarray, upper: np.ndarray) -> Course:
    return follow(information, drift, lambda look, _: (lower[look], upper[look]))


def mirrored(upper: np.ndarray, sides: int) -> np.ndarray:
    return -upper if sides == 2 else np.full_like(upper, -np.inf)


def by_spending(information: np.ndarray, cumulative: np.ndarray, sides: int) -> Course:
    """Bounds under the null that spend `cumulative` on each side."""
    increments = np.diff(cumulative, prepend=0.0)

    def choose(look: int, going: Going) -> tuple[float, float]:
        upper = going.bound(increments[look], 1)
        return -upper if sides == 2 else -np.inf, upper

    return follow(information, 0.0, choose)


def by_shape(information: np.ndarray, kind: str, level: float, sides: int) -> Course:
    """Pocock's constant bound, or O'Brien and Fleming's, that spends `level` on each side."""
    shape = np.ones(len(information)) if kind == "pocock" else information**-0.5

    def course(constant: float) -> Course:
        return crossing(information, 0.0, mirrored(constant * shape, sides), constant * shape)

    least, most = -scipy.special.ndtri([level, level / len(information)]) / shape[-1]
    return course(
        scipy.optimize.brentq(
            lambda c: math.log(course(c).above.sum() / level), least - 0.01, most + 0.01, xtol=1e-11
        )
    )


def with_futility(
    information: np.ndarray, drift: float, upper: np.ndarray, cumulative: np.ndarray
) -> Course:
    """Lower bounds that spend `cumulative` of the misses at this drift."""
    increments = np.diff(cumulative, prepend=0.0)
    return follow(
        information,
        drift,
        lambda look, going: (min(going.bound(increments[look], -1), upper[look]), upper[look]),
    )


def drift_for(power: float, course: Callable[[float], Course], least: float) -> float:
    """The drift at which the upper bound has this chance; `least` is the fixed test's."""
    most = 1.3 * least + 0.1
    while course(most).above.sum() < power:
        most *= 1.3
    return float(
        scipy.optimize.brentq(
            lambda drift: course(drift).above.sum() - power, 0.0, most, xtol=1e-10
        )
    )

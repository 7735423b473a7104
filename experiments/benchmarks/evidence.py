"""JZS Bayes factors against pingouin, and Thompson sampling against vectorised NumPy."""

import numpy as np
import pingouin

from experiments.benchmarks.timing import Contender, race
from jaxtests import bayes

FACTORS, LOOPED = 100_000, 1000
REPS, HORIZON = 8192, 1000


def _factors() -> None:
    rng = np.random.default_rng(0)
    t, (n1, n2) = rng.normal(0, 2, FACTORS), rng.integers(10, 200, (2, FACTORS))
    cases = list(zip(t.tolist(), n1.tolist(), n2.tolist(), strict=True))[:LOOPED]

    def peer() -> np.ndarray:
        return np.log([pingouin.bayesfactor_ttest(*case, r=2**-0.5) for case in cases])

    race(
        f"{FACTORS:,} JZS Bayes factors",
        Contender("jaxtests", lambda: bayes.jzs(t, n1, n2).log_bf10),
        [Contender("pingouin loop", peer, target=100)],
        turns=7,
    )
    race(
        "JZS Bayes factors, one a call",
        Contender("jaxtests", lambda: np.array([bayes.jzs(*case).log_bf10 for case in cases])),
        [Contender("pingouin", peer, target=1)],
        turns=7,
    )


def _numpy_allocation(means: np.ndarray, sd: float | None) -> np.ndarray:
    rng, rows = np.random.default_rng(0), np.arange(REPS) * len(means)
    # The priors count as two pulls with one success, or as one pull with a reward of 0.
    pulls = np.full((REPS, len(means)), 1.0 if sd else 2.0)
    totals = pulls - 1
    for _ in range(HORIZON):
        if sd:
            draws = totals / pulls + rng.standard_normal(pulls.shape) * sd / np.sqrt(pulls)
        else:
            draws = rng.beta(totals, pulls - totals)
        arm = draws.argmax(1)
        rewards = (
            means[arm] + sd * rng.standard_normal(REPS) if sd else rng.random(REPS) < means[arm]
        )
        pulls.ravel()[rows + arm] += 1
        totals.ravel()[rows + arm] += rewards
    return (pulls.mean(0) - (1 if sd else 2)) / HORIZON


def _bandit(kind: str, means: np.ndarray, sd: float | None) -> None:
    prior = bayes.Normal(0, sd) if sd else None

    def ours() -> np.ndarray:
        return bayes.thompson(means, sd=sd, prior=prior, horizon=HORIZON, reps=REPS).allocation[
            None
        ]

    # A share's sd over runs is below 0.25, so this is four standard errors of the difference.
    tolerance = 4 * 0.25 * (2 / REPS) ** 0.5
    race(
        f"Thompson sampling: {REPS:,} runs of {HORIZON:,} pulls, {len(means)} {kind} arms",
        Contender("jaxtests", ours),
        [Contender("vectorised NumPy", lambda: _numpy_allocation(means, sd)[None], 2, tolerance)],
        turns=3,
    )


def main() -> None:
    _factors()
    _bandit("Bernoulli", np.array([0.10, 0.12, 0.15]), None)
    _bandit("normal", np.array([0.0, 0.1, 0.2]), 1.0)

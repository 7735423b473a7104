"""Monty Hall: the same open door is different evidence, according to how the host chose it.

You pick door 1, and the host opens door 3, which is empty. Bayes' rule is checked against games
that are played out.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from experiments.outputs import write
from jaxtests import bayes
from jaxtests.support import plots

GAMES = 100_000
#: The chance that he opens door 3 and it is empty, if the prize is behind each door.
HOSTS = {"knows where the prize is": [1 / 2, 1, 0], "opens a door at random": [1 / 2, 1 / 2, 0]}


def _play(knows: bool, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Where the prize was, in the games that went this way: the shares, and their errors."""
    prize, opened = rng.integers(1, 4, GAMES), rng.integers(2, 4, GAMES)
    if knows:
        opened = np.where(opened == prize, 5 - opened, opened)
    kept = prize[(opened == 3) & (prize != 3)]
    shares = np.bincount(kept, minlength=4)[1:] / len(kept)
    return shares, np.sqrt(shares * (1 - shares) / len(kept))


def main(out: Path) -> list[tuple[float, float, float]]:
    doors = bayes.belief(hypotheses=["door 1 (stay)", "door 2 (switch)", "door 3 (open)"])
    figure, axes = plt.subplots(1, 2, figsize=(11, 3.4), layout="constrained", sharex=True)
    rng, switching = np.random.default_rng(0), []
    for (host, likelihood), knows, ax in zip(HOSTS.items(), (True, False), axes, strict=True):
        after, (shares, se) = doors.update(likelihood), _play(knows, rng)
        switching.append((after.probability[1], shares[1], se[1]))
        print(
            f"The host {host}: switching wins",
            "{:.4f}; played, {:.4f} (se {:.4f})".format(*switching[-1]),
        )
        after.plot(ax).set_title(f"The host {host}")
        ax.errorbar(shares, range(3), xerr=1.96 * se, fmt="ko", label="played out", clip_on=False)
        plots.finish(ax)
    write(out, {"monty_hall.png": figure})
    return switching

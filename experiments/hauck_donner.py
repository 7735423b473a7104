"""Two arms of 100. As one arm's events grow from 25, the Wald statistic rises and then falls."""

from pathlib import Path

import numpy as np
import pandas as pd

import jaxtests as jt
from experiments.outputs import write
from jaxtests.support import plots


def main(out: Path) -> pd.DataFrame:
    events, x = np.arange(25, 100), np.c_[np.ones(200), np.repeat([0, 1], 100)]
    ys = np.arange(200) % 100 < np.where(x[:, 1], events[:, None], 25)
    tests = jt.trinity(jt.models.logistic(), ys, x, null={"beta": {1: 0.0}}, batched=True)
    table = pd.DataFrame({t.name: t.statistic for t in (tests.lr, tests.score, tests.wald)}, events)
    print(f"The Wald statistic peaks at {table['wald'].idxmax()} events; the others keep rising.")
    ax = plots.new_axes()
    for name, statistic in table.items():
        ax.plot(events, statistic, color=plots.colour_of(name), label=plots.label(name))
    ax.set(xlabel="events in 100, against 25 in the other arm", ylabel="statistic")
    write(out, {"curve.png": plots.finish(ax).figure})
    return table

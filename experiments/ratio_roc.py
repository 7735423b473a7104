"""No score has a higher ROC curve than the likelihood ratio.

Non-events are N(0, 1) and events N(1, 4), so very low values point to an event too, which x as a
score ignores.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import jaxtests as jt
from experiments.outputs import write
from jaxtests.classify import QDA, population_roc, roc

QUICK = {"count": 2000}
LAWS = {"non-event": stats.norm(0, 1), "event": stats.norm(1, 2)}
SIZES = [0.05, 0.2, 0.4, 0.6, 0.8]


def draw_sample(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = np.concatenate([law.rvs(count, random_state=rng) for law in LAWS.values()])
    return x, np.repeat([0, 1], count)


def main(out: Path, count: int = 20_000) -> pd.DataFrame:
    f0, f1 = LAWS.values()
    qda = QDA().fit(draw_sample(100, seed=1)[0][:, None], np.repeat([0, 1], 100))
    scores = {
        "likelihood ratio": lambda x: f1.logpdf(x) - f0.logpdf(x),
        "x": lambda x: x,
        "QDA from 200 rows": lambda x: qda.decision_function(x[:, None]),
    }
    exact = {name: population_roc(f0, f1, score) for name, score in scores.items()}
    x, labels = draw_sample(count, seed=0)
    sampled = roc(labels, {name: score(x) for name, score in scores.items()})
    figures = sampled.to_frame()[["score", "auc", "se"]].assign(
        exact_auc=[curve.auc for curve in exact.values()],
        power_at_5_percent=[curve.threshold_at(0.05).randomised_tpr for curve in exact.values()],
    )
    print(figures.to_string(index=False), sampled.compare("likelihood ratio"), sep="\n\n")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 4.6), layout="constrained")
    jt.decision.bayes_rule(LAWS, "equal").plot(left).set(title="The Bayes rule", xlabel="x")
    powers = [jt.optimal.neyman_pearson(f0, f1, alpha=size).power for size in SIZES]
    right.plot(SIZES, powers, "o", color="black", ms=4, zorder=3, label="most powerful tests")
    for name in ("likelihood ratio", "x"):
        exact[name].plot(right, label=name).set_title("Exact ROC curves")
    write(out, {"ratio_roc.png": figure, "areas.csv": figures})
    return figures

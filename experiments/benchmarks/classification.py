"""The AUC of 5,000,000 scores, LDA on 1,000,000 rows of 50 columns, and leaving one out."""

from collections.abc import Callable

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from experiments.benchmarks.large_fit import extra_memory
from experiments.benchmarks.timing import Contender, race
from jaxtests.classify import LDA, QDA, roc


def simulate(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels, means = rng.integers(0, classes, rows), rng.normal(0, 0.2, (classes, columns))
    x = rng.normal(size=(rows, columns))
    x += means[labels] + 0.5 * rng.normal(size=(rows, 1))
    return x, labels


def area(rows: int, target: float | None) -> None:
    rng = np.random.default_rng(0)
    labels = (rng.random(rows) < 0.3).astype(int)
    scores = rng.normal(size=rows) + labels
    race(
        f"AUC of {rows:,} scores; jaxtests also gives its variance",
        Contender("jaxtests", lambda: [roc(labels, scores).auc]),
        [Contender("scikit-learn", lambda: [roc_auc_score(labels, scores)], target, 1e-12)],
        turns=3,
    )


def accuracy(model: Callable, x: np.ndarray, labels: np.ndarray, **options: str) -> Callable:
    return lambda: [np.mean(model(**options).fit(x, labels).predict(x) == labels)]


def fit_and_predict(x: np.ndarray, labels: np.ndarray, target: float | None) -> None:
    # scikit-learn's covariances are biased, so a few rows on a boundary go the other way.
    size, tolerance = f"{len(x):,} rows, {x.shape[1]} columns, 3 classes", 5 / len(x)
    # Its default solver, svd, is several times slower than these.
    solvers = {
        name: accuracy(LinearDiscriminantAnalysis, x, labels, solver=name)
        for name in ("lsqr", "eigen")
    }
    peers = [
        Contender(f"scikit-learn, {name}", run, target, tolerance) for name, run in solvers.items()
    ]
    ours = Contender("jaxtests", accuracy(LDA, x, labels))
    race(f"LDA, fit and predict, {size}", ours, peers, turns=5)
    extra_memory(ours.run, x.nbytes)
    peer = Contender(
        "scikit-learn", accuracy(QuadraticDiscriminantAnalysis, x, labels), None, tolerance
    )
    ours = Contender("jaxtests", accuracy(QDA, x, labels))
    race(f"QDA, fit and predict, {size}", ours, [peer], turns=3)


def leave_one_out(model: LDA | QDA, x: np.ndarray, labels: np.ndarray) -> None:
    def three_fits() -> list:
        return [model.fit(x, labels).fit(x, labels).fit(x, labels).classes_]

    ours = Contender(
        "leave-one-out, with its fit", lambda: [model.leave_one_out(x, labels).classes]
    )
    race(f"{model!r}, {len(x):,} rows", ours, [Contender("three fits", three_fits, 1)], turns=7)


def main() -> None:
    area(5_000_000, 5)
    area(200, None)
    x, labels = simulate(1_000_000, 50, 3)
    fit_and_predict(x, labels, 2)
    fit_and_predict(*simulate(150, 4, 3), None)
    leave_one_out(LDA(), x, labels)
    leave_one_out(QDA(), x, labels)


if __name__ == "__main__":
    main()

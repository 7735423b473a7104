"""Discriminant analysis and ROC curves."""

from collections.abc import Callable

import numpy as np

from experiments.benchmarks.rows import Contenders, Ours, Peer, rows
from jaxtests.classify import LDA, QDA, compare_auc, population_roc, roc


def _classes(n: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels, means = rng.integers(0, 3, n), rng.normal(0, 0.2, (3, columns))
    x = rng.normal(size=(n, columns))
    x += means[labels] + 0.5 * rng.normal(size=(n, 1))
    return x, labels


def _scores(n: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels = (rng.random(n) < 0.3).astype(int)
    return labels, rng.normal(size=n) + labels


def _accuracy(model: Callable, x: np.ndarray, labels: np.ndarray, **options: str) -> Callable:
    return lambda: np.mean(model(**options).fit(x, labels).predict(x) == labels)


@rows(small=200, large=5_000_000)
def auc(n: int) -> Contenders:
    labels, scores = _scores(n)
    yield Ours(f"`roc`, {n:,} scores, ours with the variance", lambda: roc(labels, scores).auc)
    from sklearn.metrics import roc_auc_score

    target = 5 if n > 200 else None
    yield Peer("scikit-learn", lambda: roc_auc_score(labels, scores), target, 1e-12, once=n > 200)


@rows(small=200, large=10**6)
def compare(n: int) -> Contenders:
    labels, scores = _scores(n)
    other = scores + np.random.default_rng(1).normal(size=n)
    yield Ours(f"`compare_auc`, {n:,} pairs", lambda: compare_auc(labels, scores, other).statistic)


@rows(small=2.0)
def population(sd: float) -> Contenders:
    from scipy import stats

    laws = stats.norm(0, 1), stats.norm(1, sd)
    yield Ours("`population_roc` of two normal laws", lambda: population_roc(*laws).auc)


@rows(small=(150, 4), large=(10**6, 50))
def lda(n: int, columns: int) -> Contenders:
    x, labels = _classes(n, columns)
    yield Ours(f"`LDA`, fit and predict, {n:,} x {columns}, 3 classes", _accuracy(LDA, x, labels))
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    # Its default solver is several times slower. Its covariances are biased, so a few rows on a
    # boundary go the other way.
    peer = _accuracy(LinearDiscriminantAnalysis, x, labels, solver="lsqr")
    yield Peer("scikit-learn", peer, 2 if n > 150 else None, 5 / n, once=n > 150)


@rows(small=(150, 4), large=(300_000, 50))
def qda(n: int, columns: int) -> Contenders:
    x, labels = _classes(n, columns)
    yield Ours(f"`QDA`, fit and predict, {n:,} x {columns}, 3 classes", _accuracy(QDA, x, labels))
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    peer = _accuracy(QuadraticDiscriminantAnalysis, x, labels, solver="eigen")
    yield Peer("scikit-learn", peer, tolerance=5 / n, once=n > 150)


@rows(
    small=(LDA(), 150, 4),
    lda=(LDA(), 300_000, 50),
    qda=(QDA(), 300_000, 50),
    diagonal=(QDA(diagonal=True), 300_000, 50),
    shrunk=(LDA(shrinkage=0.1), 300_000, 50),
    shrunk_qda=(QDA(shrinkage=0.1), 30_000, 50),
)
def leave_one_out(model: LDA | QDA, n: int, columns: int) -> Contenders:
    x, labels = _classes(n, columns)
    title = f"`{model!r}.leave_one_out`, {n:,} x {columns}"
    yield Ours(title, lambda: model.leave_one_out(x, labels).classes)
    yield Peer(
        "three of our fits",
        lambda: model.fit(x, labels).fit(x, labels).fit(x, labels).classes_,
        1 if n > 150 else None,
    )

"""Stepwise selection from 200 candidates on 100,000 rows, of which 20 enter."""

import numpy as np
from scipy import special, stats

import jaxtests as jt
from experiments.benchmarks.large_fit import as_frame, extra_memory, factors
from experiments.benchmarks.timing import Contender, race

LEVEL = 1e-4


def simulate(rows: int, columns: int, relevant: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    beta = np.zeros(columns)
    beta[rng.choice(columns, relevant, replace=False)] = np.linspace(0.1, 0.4, relevant)
    beta *= rng.choice([-1, 1], columns) * max(1, 120 / np.sqrt(rows))
    return (rng.logistic(size=rows) < x @ beta - 1).astype(float), x


def numpy_forward(y: np.ndarray, z: np.ndarray, df: int = 1) -> np.ndarray:
    """Forward only, with no safeguards. Each step scores every group of `df` columns at once."""
    squares, groups = z * z if df == 1 else None, z.reshape(len(z), -1, df).transpose(1, 0, 2)
    x, beta, entered, statistics = np.ones((len(y), 1)), np.zeros(1), [], []
    while True:
        for _ in range(25):
            mean = special.expit(x @ beta)
            weights = mean * (1 - mean)
            weighted = x * weights[:, None]
            information, gradient = weighted.T @ x, x.T @ (y - mean)
            step = np.linalg.solve(information, gradient)
            if step @ gradient < 1e-12:
                break
            beta += step
        products = np.c_[weighted, y - mean].T @ z
        cross, score = products[:-1], products[-1].reshape(-1, df, 1)
        explained = np.linalg.solve(information, cross).T.reshape(len(score), df, -1)
        if df == 1:
            own = (weights @ squares)[:, None, None]
        else:
            own = np.array([group.T * weights @ group for group in groups])
        variance = own - explained @ cross.T.reshape(explained.shape).transpose(0, 2, 1)
        variance[entered], score[entered] = np.eye(df), 0
        rao = (score * np.linalg.solve(variance, score)).sum((1, 2))
        best = int(rao.argmax())
        if stats.chi2.sf(rao[best], df) > LEVEL:
            return np.array([statistics])
        entered.append(best)
        statistics.append(rao[best])
        x, beta = np.c_[x, groups[best]], np.append(beta, np.zeros(df))


def ours(*arguments: object) -> np.ndarray:
    return jt.stepwise(*arguments, entry=LEVEL, stay=LEVEL).steps.statistic.to_numpy()[None]


def main() -> None:
    for rows, relevant, target in [(100_000, 20, 2), (500, 5, None)]:
        y, x = simulate(rows, 200, relevant)
        formula, frame = as_frame(y, x)
        peer = Contender("NumPy, forward only", lambda y=y, x=x: numpy_forward(y, x), target, 1e-5)
        for interface, arguments in {"arrays": (y, x), "formula": (formula, frame)}.items():
            title = f"stepwise, {rows:,} rows, 200 candidates, {interface}"
            race(title, Contender("jaxtests", lambda a=arguments: ours(*a)), [peer], turns=7)
        extra_memory(lambda y=y, x=x: ours(y, x), x.nbytes)
    wide = factors(100_000, 200, 20)
    dummies = np.asarray(jt.design("~ .", wide.drop(columns="y")))[:, 1:].copy()
    race(
        "stepwise, 100,000 rows, 200 factors of 10 levels",
        Contender("jaxtests", lambda: ours("y ~ .", wide)),
        [
            Contender(
                "NumPy, forward only",
                lambda: numpy_forward(wide.y.to_numpy(), dummies, 9),
                None,
                1e-5,
            )
        ],
        turns=1,
    )
    extra_memory(lambda: ours("y ~ .", wide), dummies.nbytes)

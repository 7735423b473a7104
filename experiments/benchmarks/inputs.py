"""Simulated data for the regression rows."""

import numpy as np
import pandas as pd


def numeric(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    beta = rng.normal(size=columns) * 1.5 / np.sqrt(columns)
    return (rng.logistic(size=rows) < x @ beta - 1).astype(float), x


def factors(rows: int, count: int, relevant: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 10, (count, rows), np.int8)
    eta = sum(0.25 * rng.normal(size=10)[column] for column in codes[:relevant]) - 1
    levels = list("abcdefghij")
    frame = pd.DataFrame(
        {f"f{j}": pd.Categorical.from_codes(c, levels) for j, c in enumerate(codes)}
    )
    return frame.assign(y=rng.logistic(size=rows) < eta)


def as_frame(y: np.ndarray, x: np.ndarray) -> tuple[str, pd.DataFrame]:
    frame = pd.DataFrame(np.c_[x, y], columns=[*(f"x{j}" for j in range(x.shape[1])), "y"])
    return f"y ~ {' + '.join(frame.columns[:-1])}", frame


def candidates(rows: int, columns: int, relevant: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    beta = np.zeros(columns)
    beta[rng.choice(columns, relevant, replace=False)] = np.linspace(0.1, 0.4, relevant)
    beta *= rng.choice([-1, 1], columns) * max(1, 120 / np.sqrt(rows))
    return (rng.logistic(size=rows) < x @ beta - 1).astype(float), x


def loans(rows: int) -> pd.DataFrame:
    """Mixed columns, as in a user's file, with a response for each family."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(19, 75, rows),
            "income": rng.lognormal(10, 0.5, rows).round(2),
            "ratio": rng.beta(2, 5, rows).round(4),
            "grade": rng.choice(list("ABCDEFG"), rows),
            "home": rng.choice(["own", "rent", "other"], rows),
        }
    )
    eta = 1 - frame.age / 25 + 2 * frame.ratio + 0.6 * (frame.grade > "D")
    return frame.assign(
        bad=(rng.logistic(size=rows) < eta).astype(int),
        claims=rng.poisson(np.exp(eta / 2) * rng.gamma(2, 0.5, rows)),
        cost=rng.gamma(2, np.exp(eta / 2)).round(6) + 1e-6,
    )

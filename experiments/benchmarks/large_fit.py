"""A logistic fit with standard errors on 2^20 rows and 50 columns, and on other shapes."""

import tracemalloc
from collections.abc import Callable

import glum
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import jaxtests as jt
from experiments.benchmarks.timing import Contender, race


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


def ours(*arguments: object) -> np.ndarray:
    fit = jt.glm(*arguments)
    assert np.isfinite(list(fit.se.values())).all()
    return np.array([list(fit.params.values())])


def with_glum(x: object, y: object = None, **options: object) -> np.ndarray:
    """With its default, looser tolerance, and without standard errors."""
    fit = glum.GeneralizedLinearRegressor(family="binomial", alpha=0, **options).fit(x, y)
    return np.array([[fit.intercept_, *fit.coef_]])


def extra_memory(run: Callable[[], object], design_bytes: int) -> None:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"jaxtests allocates at most {peak / 1e6:,.0f} MB: {peak / design_bytes:.2f} designs")


def compare(
    title: str, mine: Callable, theirs: Callable, cells: int, target: float | None, turns: int
) -> None:
    peer = Contender("glum", theirs, target, tolerance=1e-3)
    race(title, Contender("jaxtests", mine), [peer], turns=turns)
    extra_memory(mine, 8 * cells)


def main() -> None:
    for rows, columns, target, turns in [(2**20, 50, 3, 9), (10**7, 10, None, 3)]:
        y, x = numeric(rows, columns)
        formula, frame = as_frame(y, x)
        title = f"logistic fit, {rows:,} rows, {columns} columns"
        compare(
            f"{title}, arrays",
            lambda y=y, x=x: ours(y, x),
            lambda y=y, x=x: with_glum(x, y),
            x.size,
            target,
            turns,
        )
        compare(
            f"{title}, formula",
            lambda f=formula, frame=frame: ours(f, frame),
            lambda f=formula, frame=frame: with_glum(frame, formula=f),
            x.size,
            target,
            turns,
        )
    del x, y, frame
    wide = factors(100_000, 200, 20)
    compare(
        "logistic fit, 100,000 rows, 200 factors of 10 levels",
        lambda: ours("y ~ .", wide),
        lambda: with_glum(wide.drop(columns="y"), wide.y, drop_first=True, gradient_tol=1e-6),
        100_000 * 1801,
        None,
        1,
    )
    formula, small = as_frame(*numeric(500, 5))
    race(
        "logistic fit, 500 rows, 5 columns, formula",
        Contender("jaxtests", lambda: ours(formula, small)),
        [
            Contender(
                "statsmodels", lambda: smf.logit(formula, small).fit(disp=0).params.to_numpy()[None]
            ),
            Contender("glum", lambda: with_glum(small, formula=formula), tolerance=1e-3),
        ],
    )

"""Build an application scorecard on a simulated loan book, and check it on later loans."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special

import jaxtests as jt
from experiments.outputs import write

QUICK = {"count": 60_000}
EDGES = {
    "age": [25, 30, 40, 55],
    "income": [20_000, 30_000, 45_000, 70_000],
    "bureau_score": [580, 620, 660, 700, 740],
    "utilisation": [0.15, 0.35, 0.6, 0.85],
    "debt_to_income": [0.15, 0.3, 0.45],
    "months_since_arrears": [6, 18, 36],
    "enquiries": [1, 2, 4],
    "months_at_address": [12, 36, 96],
    "application_day": [8, 15, 22],
}
FACTORS = ["housing", "purpose", "branch"]
#: These are unrelated to default, given the rest.
IRRELEVANT = ["months_at_address", "application_day", "branch"]


def loan_book(count: int, seed: int = 0) -> pd.DataFrame:
    """Three years of loans: correlated applicants, skewed amounts, and informative gaps."""
    rng = np.random.default_rng(seed)
    prudence, age = rng.normal(size=count), np.minimum(19 + rng.gamma(3.5, 6, count), 80).round()
    wealth = 0.3 * prudence + np.log(age / 38) + rng.normal(size=count)
    book = pd.DataFrame(
        {
            "month": rng.integers(0, 36, count),
            "age": age,
            "income": np.exp(10.5 + 0.45 * wealth).round(-2),
            "bureau_score": (665 + 42 * prudence + 35 * rng.normal(size=count)).round(),
            "utilisation": special.expit(-0.4 - 0.8 * prudence + 1.1 * rng.normal(size=count)),
            "debt_to_income": rng.beta(2.5, 6.5 * np.exp(0.15 * wealth)),
            "months_since_arrears": rng.exponential(24, count).round(),
            "enquiries": rng.poisson(np.exp(0.1 - 0.35 * prudence)),
            "months_at_address": (rng.exponential(1.4, count) * age).round(),
            "application_day": rng.integers(1, 29, count),
            "housing": pd.cut(
                wealth + rng.normal(size=count),
                [-9, -0.2, 1.3, 9],
                labels=["rent", "mortgage", "own"],
            ),
            "purpose": rng.choice(
                ["car", "home", "debts", "business"], count, p=[0.3, 0.2, 0.42, 0.08]
            ),
            "branch": rng.choice([f"branch {letter}" for letter in "ABCDEFGHIJKL"], count),
        }
    )
    never_in_arrears = rng.random(count) < special.expit(0.8 + 0.7 * prudence)
    thin_file = rng.random(count) < np.where(age < 25, 0.25, 0.02)
    log_odds = (
        -3.7
        - 0.011 * (book.bureau_score - 665)
        + 1.3 * book.utilisation**2
        + 3.0 * np.maximum(book.debt_to_income - 0.25, 0)
        + np.where(never_in_arrears, 0, 1.1 * np.exp(-book.months_since_arrears / 18))
        + 0.14 * book.enquiries
        - 0.35 * np.log(book.income / 36_000)
        + 0.6 * np.exp(-(age - 19) / 9)
        - 0.25 * (book.housing != "rent")
        + book.purpose.map({"car": -0.15, "home": -0.05, "debts": 0.1, "business": 0.55})
    )
    return book.assign(
        bad=rng.logistic(size=count) < log_odds,
        months_since_arrears=book.months_since_arrears.mask(never_in_arrears),
        bureau_score=book.bureau_score.mask(thin_file),
        income=book.income.mask(rng.random(count) < 0.06),
    )


def build(development: pd.DataFrame) -> jt.Selection:
    terms = [f"bins({name}, {edges}, woe=True)" for name, edges in EDGES.items()]
    terms += [f"C({name}, woe=True)" for name in FACTORS]
    # A higher weight of evidence must mean a lower risk, so every coefficient must be negative.
    return jt.stepwise(f"bad ~ {' + '.join(terms)}", development, entry=0.01, stay=0.01, signs="-")


def gini(scores: np.ndarray, bad: pd.Series) -> float:
    # More points mean a lower risk.
    return jt.classify.roc(bad, scores, event=False).gini


def draw(later: pd.DataFrame) -> plt.Figure:
    figure, (spread, calibration) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    edges = np.arange(later.score.min() - 0.5, later.score.max() + 5, 5)
    for bad, label in [(False, "repaid"), (True, "defaulted")]:
        spread.hist(later.score[later.bad == bad], edges, density=True, alpha=0.6, label=label)
    spread.set(title="Scores of later loans", xlabel="score", ylabel="density")
    spread.legend()
    bands = later.groupby(pd.qcut(later.score, 10), observed=True)
    rate, middle = bands.bad.mean(), bands.score.mean()
    errors = 1.96 * np.sqrt(rate * (1 - rate) / bands.size())
    calibration.plot(middle, bands.predicted.mean(), label="predicted")
    calibration.errorbar(middle, rate, errors, fmt="o", label="observed, 95% interval")
    calibration.set(
        title="Default rate by decile", xlabel="mean score", ylabel="rate", yscale="log"
    )
    calibration.legend()
    return figure


def main(out: Path, count: int = 150_000) -> jt.Selection:
    book = loan_book(count)
    development, later = book[book.month < 24], book[book.month >= 24]
    selection = build(development)
    card = selection.fit.scorecard(points=600, odds=50, pdo=20, decimals=0)
    later = later.assign(score=card.score(later), predicted=selection.fit.predict(later))
    print(selection, card, sep="\n\n")
    print(
        f"\nGini {gini(card.score(development), development.bad):.3f} in development, "
        f"{gini(later.score.to_numpy(), later.bad):.3f} on {len(later):,} later loans. "
        f"Their default rate is {later.bad.mean():.2%}; {later.predicted.mean():.2%} was predicted."
    )
    selection.fit.save(out / "fit.json")
    write(out, {"loans.csv": book, "points.csv": card.to_frame(), "validation.png": draw(later)})
    return selection

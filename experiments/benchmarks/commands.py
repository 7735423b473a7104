"""Whole processes: the command line, beside the script that a user would otherwise write."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks import inputs
from experiments.benchmarks.processes import jaxtests, script
from experiments.benchmarks.rows import Contenders, Ours, Peer, rows

HERE = Path(__file__).parent
CONFIGS = HERE.parents[1] / "configs"
FORMULA = "bad ~ age + income + ratio + C(grade) + C(home)"


@rows(small=200)
def python(n: int) -> Contenders:
    data = f"""
import numpy as np
rng = np.random.default_rng(0)
x = np.column_stack([np.ones({n}), rng.normal(size=({n}, 4))])
y = (rng.logistic(size={n}) < x @ [-0.3, 0.5, -0.5, 0.25, 0.1]) * 1.0
"""
    ours = "import jaxtests as jt; fit = jt.fit(jt.models.logistic(), y, x); print(fit)"
    title = f"a script: import, one logistic `fit` of {n} rows, print"
    yield Ours(title, script(f"{data}{ours}; print(fit.loglik)"))
    theirs = "import statsmodels.api as sm; fit = sm.Logit(y, x).fit(disp=0); print(fit.summary())"
    yield Peer("statsmodels", script(f"{data}{theirs}; print(fit.llf)"), 1 / 1.5)


@rows(small=500, large=500_000)
def glm(n: int) -> Contenders:
    inputs.loans(n).to_csv("loans.csv", index=False)
    yield Ours(
        f"`jaxtests glm`, a CSV file of {n:,} loans",
        jaxtests("glm", "loans.csv", FORMULA, "--json", answer=lambda s: json.loads(s)["loglik"]),
    )
    source = f"""
import pandas as pd, statsmodels.formula.api as smf
fit = smf.logit({FORMULA!r}, pd.read_csv("loans.csv")).fit(disp=0)
print(fit.summary()); print(fit.llf)
"""
    yield Peer("pandas, statsmodels", script(source), once=True)


@rows(small=(500, 20, 3), large=(20_000, 100, 10))
def stepwise(n: int, columns: int, relevant: int) -> Contenders:
    _, frame = inputs.as_frame(*inputs.candidates(n, columns, relevant))
    frame.round(4).to_csv("wide.csv", index=False)

    def entries(printed: str) -> list[float]:
        return [step["statistic"] for step in json.loads(printed)["steps"]]

    options = ["--target", "y", "--entry", 1e-4, "--stay", 1e-4, "--json"]
    title = f"`jaxtests stepwise`, {n:,} rows, {columns} candidates"
    yield Ours(title, jaxtests("stepwise", "wide.csv", *options, answer=entries))
    source = """
import pandas as pd
from experiments.benchmarks.by_hand import forward
frame = pd.read_csv("wide.csv")
print(*forward(frame.pop("y").to_numpy(), frame.to_numpy(), 1e-4)[0])
"""
    yield Peer("pandas, NumPy", script(source), tolerance=1e-5, once=True)


@rows(small=100, large=500_000)
def predict(n: int) -> Contenders:
    import statsmodels.formula.api as smf

    import jaxtests as jt

    inputs.loans(n).to_csv("new.csv", index=False)
    jt.glm(FORMULA, inputs.loans(2000)).save("fit.json")
    smf.logit(FORMULA, inputs.loans(2000)).fit(disp=0).save("fit.pickle")

    def first_rows(_: str) -> np.ndarray:
        return pd.read_csv("scores.csv", nrows=5).iloc[:, -1].to_numpy()

    options = ["--out", "scores.csv", "--overwrite"]
    title = f"`jaxtests predict`, {n:,} loans, CSV to CSV"
    yield Ours(title, jaxtests("predict", "fit.json", "new.csv", *options, answer=first_rows))
    source = """
import pandas as pd
scores = pd.read_pickle("fit.pickle").predict(pd.read_csv("new.csv"))
scores.to_csv("theirs.csv", index=False); print(*scores[:5])
"""
    yield Peer("pandas, statsmodels", script(source), once=True)


@rows(small=10, large=5000)
def monitor(periods: int) -> Contenders:
    frame = pd.DataFrame(
        {
            "period": np.arange(2 * periods) // 2,
            "arm": ["control", "one_click"] * periods,
            "visitors": 3000,
            "orders": np.random.default_rng(0).binomial(3000, 0.1, 2 * periods),
        }
    )
    frame.to_csv("periods.csv", index=False)

    def seen(printed: str) -> int:
        Path("state.json").unlink()
        return json.loads(printed)["seen"]

    arguments = [CONFIGS / "monitors" / "checkout.toml", "periods.csv", "--state", "state.json"]
    title = f"`jaxtests monitor`, an A/B test, {periods:,} new periods"
    yield Ours(title, jaxtests("monitor", *arguments, "--json", answer=seen))


@rows(small="weibull.py")
def check(file: str) -> Contenders:
    command = jaxtests("check", HERE / file, "--json", answer=lambda s: json.loads(s)["ok"])
    yield Ours("`jaxtests check`, own Weibull", command)


@rows(small=(1000, [10]), large=(50_000, [10, 20, 40]))
def run(reps: int, sizes: list[int]) -> Contenders:
    Path("study.toml").write_text(f"""
reps = {reps}
model.name = "gamma"
null.shape = 1.0
truth.rate = 1.0
grid = {{ n = {sizes}, shape = [1.0, 1.5, 2.0] }}
""")

    def rates(_: str) -> np.ndarray:
        results = pd.read_csv("out/results.csv")
        shutil.rmtree("out")  # So that the next run finds no cell done.
        return results["rate"].to_numpy()

    title = f"`jaxtests run`, gamma power, {3 * len(sizes)} cells of {reps:,}, with the report"
    yield Ours(title, jaxtests("run", "study.toml", "--out", "out", answer=rates))

"""One logistic fit of about 200 rows: as a whole process, and again in a warm one."""

import subprocess
import sys

import numpy as np
import statsmodels.api as sm

import jaxtests as jt
from experiments.benchmarks.logistic_batch import simulate
from experiments.benchmarks.timing import Contender, race

_SCRIPT = """
import numpy as np
{imports}
rng = np.random.default_rng(0)
x = np.column_stack([np.ones(200), rng.normal(size=(200, 4))])
y = (rng.logistic(size=200) < x @ [-0.3, 0.5, -0.5, 0.25, 0.1]) * 1.0
{fit}
"""
_OURS = _SCRIPT.format(
    imports="import jaxtests as jt",
    fit="fit = jt.fit(jt.models.logistic(), y, x); print(fit); print(fit.loglik)",
)
_THEIRS = _SCRIPT.format(
    imports="import statsmodels.api as sm",
    fit="fit = sm.Logit(y, x).fit(disp=0); print(fit.summary()); print(fit.llf)",
)


def _process(script: str) -> np.ndarray:
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    return np.array([float(printed.split()[-1])])


def main() -> None:
    race(
        "small job, whole process: import, one logistic fit of 200 rows, print",
        Contender("jaxtests", lambda: _process(_OURS)),
        [Contender("statsmodels", lambda: _process(_THEIRS), 1 / 1.5)],
    )
    (y,), (x,) = simulate(1, 250)

    def ours() -> np.ndarray:
        return np.array(
            [jt.fit(jt.models.logistic(), y[:n], x[:n]).se["beta"] for n in range(200, 250)]
        )

    def theirs() -> np.ndarray:
        return np.array([sm.Logit(y[:n], x[:n]).fit(disp=0).bse for n in range(200, 250)])

    race(
        "small job, warm: the same fit with standard errors, on 200 to 249 rows",
        Contender("jaxtests", ours),
        [Contender("statsmodels", theirs, 1)],
    )

"""Studies that the tests share, so that they reuse compiled code."""

from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[3]
CONFIGS = ROOT / "configs"

SMALL = """title = "<script>alert(1)</script> $x^$"
reps = 20_000
alpha = [0.01, 0.05]

[model]
name = "normal"
args = { sd = 2.0 }

[null]
mean = 0.0

[grid]
n = [17, 20]
mean = [0.0, 1.0]
"""

FUNCTION = """import jax
from jax.scipy.stats import norm
import spread


def replicate(key, n, mean):
    y = mean + spread.SD * jax.random.normal(key, (n,))
    estimate, se = y.mean(), spread.SD / n**0.5
    return {
        "pvalue": 2 * norm.sf(abs(estimate) / se),
        "estimate": estimate,
        "interval": (estimate - se, estimate + se),
        "positive": estimate > 0,
    }
"""

CUSTOM = """kind = "custom"
reps = 5000
function = { file = "mine.py", name = "replicate" }
null.mean = 0.0
targets = { estimate = "mean", interval = "mean" }
settings.n = 4
grid.mean = [0, 0.5]
"""


def write_custom(folder=Path(), sd=2.0):
    (folder / "mine.py").write_text(FUNCTION)
    (folder / "spread.py").write_text(f"SD = {sd}\n")
    (folder / "custom.toml").write_text(CUSTOM)
    return folder / "custom.toml"


def assert_same(results, expected):
    """Counts exactly, and float summaries to rounding."""
    pd.testing.assert_frame_equal(results, expected, rtol=1e-10, atol=1e-13)


def pieces(folder):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("pieces/*.json")}

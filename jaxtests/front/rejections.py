"""Tests' rejection rates, as the summary of a study shows them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxtests.front.grid import Axis


def places(axes: list[Axis], rows: pd.DataFrame) -> dict[str, Any]:
    """The columns that say which cell each row is, and whether its rate is a size or a power."""
    measures = ["size" if is_size else "power" for is_size in rows["null_true"]]
    return {axis.column: rows[axis.column].tolist() for axis in axes} | {"measures": measures}


def side_by_side(by_test: Mapping[Any, pd.DataFrame], column: str) -> dict[str, Any]:
    """For each test, `column` with its standard error, and its range where replicates failed."""
    return {
        f"{test} (se)": [
            f"{rate:.4f} ({se:.4f})" + (f" to {high:.4f}, {failed:,} failed" if failed else "")
            for rate, se, high, failed in zip(
                rows[column], rows["se"], rows[f"{column}_high"], rows["failed"], strict=True
            )
        ]
        for test, rows in by_test.items()
    }

"""Results as JSON and CSV for other programs."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd


def as_json(record: Any) -> str:
    def plain(value: Any) -> Any:
        """JSON has no NaN or infinity."""
        value = value.to_dict("records") if isinstance(value, pd.DataFrame) else value
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, dict):
            return {key: plain(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [plain(entry) for entry in value]
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value

    return json.dumps(plain(record), indent=1, default=str)


def as_csv(frame: pd.DataFrame) -> str:
    def inert(text: pd.Series) -> pd.Series:
        """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
        risky = text.str.match(r"[-+=@\t\r]", na=False) & ~text.str.fullmatch(
            r"[-+][\d.,]+([eE][-+]?\d+)?", na=False
        )
        return text.mask(risky, "'" + text)

    columns = [
        c if pd.api.types.is_numeric_dtype(c) else inert(c.astype("string"))
        for _, c in frame.items()
    ]
    header = inert(pd.Series(frame.columns, dtype="string")).tolist()
    return pd.concat(columns, axis=1).to_csv(index=False, header=header, lineterminator="\n")

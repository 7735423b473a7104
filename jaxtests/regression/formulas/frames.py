"""One view of pandas and polars frames, dicts of columns and matrices."""

import collections
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from jaxtests.base.data import as_columns, require_valid
from jaxtests.base.matrix import Matrix
from jaxtests.support.errors import InputError, unknown

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


class Frame:
    """Named columns, which are not copied. A matrix's are named x0, x1 and so on."""

    def __init__(self, data: Any, role: str = "data") -> None:
        #: The matrix, if that is what was given. It has no missing values.
        self.array: np.ndarray | None = None
        self.index: pd.Index | None = None
        if isinstance(data, pd.Series) and data.dtype == object:
            raise InputError(f"{role} is a Series. For one row, pass a frame such as df.iloc[[0]].")
        if isinstance(data, Mapping):
            try:
                data = pd.DataFrame(dict(data), copy=False)
            except ValueError as error:
                raise InputError(f"{role} must hold columns of one length ({error}).") from error
        if isinstance(data, pd.DataFrame):
            # With pandas' copy-on-write, later changes to the caller's frame leave this one alone.
            self._data: Any = data.copy(deep=False)
            self.index, keys = data.index, list(data.columns)
        elif hasattr(data, "columns"):
            try:
                self._data = nw.from_native(data, eager_only=True)
            except TypeError as error:
                raise InputError(
                    f"{role} must be a pandas or polars data frame; collect() a lazy one."
                ) from error
            keys = self._data.columns
        else:
            self._data = self.array = _matrix(data, role)
            keys = [f"x{j}" for j in range(self.array.shape[1])]
        self.count = len(self._data)
        self._keys = {str(key): key for key in keys}
        self.positions = {str(key): position for position, key in enumerate(keys)}
        self._repeated = {name for name, n in collections.Counter(map(str, keys)).items() if n > 1}

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def column(self, name: str) -> pd.Series:
        if name not in self._keys:
            raise InputError(unknown("column", name, self._keys))
        if name in self._repeated:
            raise InputError(f"the data have two columns named {name!r}; rename or drop one.")
        if self.array is not None:
            return pd.Series(self.array[:, self.positions[name]], copy=False)
        if self.index is not None:
            return self._data[self._keys[name]]
        series = self._data.get_column(name)
        if series.dtype.is_numeric():
            return pd.Series(series.to_numpy(), copy=False)
        # These have no order of their own, unlike an Enum.
        return (series.cast(nw.String) if series.dtype == nw.Categorical else series).to_pandas()

    def place(self, position: int) -> str:
        """What a message calls a row: by its label, and by the index's name if it has one."""
        if self.index is None:
            return f"row {position}"
        return f"{self.index.name or 'row'} {self.index[position]}"

    def vector(self, given: Any, role: str) -> pd.Series:
        """A column by name, or values given beside the frame, which may not be missing."""
        if isinstance(given, str):
            if given not in self:
                raise InputError(f"{role} names an {unknown('column', given, self._keys)}")
            return self.column(given)
        if np.shape(given) != (self.count,):
            raise InputError(
                f"{role} has shape {np.shape(given)}; it needs one value for each of the "
                f"{self.count:,} rows."
            )
        self.require_aligned(given, role)
        values = (
            given if isinstance(given, pd.Series) else pd.Series(np.asanyarray(given), copy=False)
        )
        if not isinstance(given, pd.Series) and values.hasnans:
            place = self.place(int(np.argmax(values.isna())))
            raise InputError(f"{role} is missing in {place}. Drop or fill in such rows first.")
        return values

    def require_aligned(self, given: Any, role: str) -> None:
        index = given.index if isinstance(given, pd.Series | pd.DataFrame) else None
        if index is not None and self.index is not None and not index.equals(self.index):
            raise InputError(
                f"{role} and the data have different indexes. Align them, or pass {role} as a "
                "plain array if its rows are already in the same order."
            )


def as_numbers(values: pd.Series) -> np.ndarray | None:
    """The values with NaN for missing ones, or None if they are not real numbers."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return values.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        return None
    if dtype.kind in "fiub" or pd.api.types.infer_dtype(values) in _NUMBER_KINDS:
        return values.to_numpy(np.float64, na_value=np.nan)
    return None


def _matrix(data: Any, role: str) -> np.ndarray:
    is_numeric = isinstance(data, np.ndarray) and data.dtype.kind in "fiub"
    array = np.asarray(
        data if is_numeric and not np.ma.isMaskedArray(data) else as_columns(data, role)
    )
    if array.ndim not in (1, 2):
        raise InputError(
            f"{role} must be a data frame, a dict of columns, or a matrix with one row for each "
            f"observation; got {type(data).__name__} of shape {array.shape}."
        )
    array = array[:, None] if array.ndim == 1 else array
    if array.size and array.dtype.kind == "f":
        (total,) = Matrix((array.T,), len(array)).over_rows(lambda rows: (array[rows].sum(),))
        if not np.isfinite(total):
            require_valid(None, array, None)
    return array

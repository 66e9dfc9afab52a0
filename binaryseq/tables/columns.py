"""Reading users' columns: any kind of frame, any dtype, matched by label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from binaryseq.basics import Array, counted, listing, show
from binaryseq.tables.labels import refuse_totals, unified, without_marks
from binaryseq.tables.times import as_days, as_times, time_kind


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a pandas or polars frame, or a dict of columns. The user's object is not changed."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy(deep=False)
    elif hasattr(data, "to_pandas"):
        frame = data.to_pandas()
        for name, dtype in zip(frame.columns, getattr(data, "dtypes", []), strict=False):
            # Unlike its enums, polars' categoricals have no order of their own.
            if str(dtype).startswith("Categorical"):
                frame[name] = frame[name].astype(object)
    elif isinstance(data, Mapping):
        frame = pd.DataFrame(data)
    else:
        raise TypeError(f"data must be a data frame or a dict; got {type(data).__name__}")
    if not len(frame):
        raise ValueError("the data have no rows")
    return frame


def placed_rows(frame: pd.DataFrame, empty: Array, **keys: Any) -> tuple[Array, str]:
    """Mark the rows to keep, and say which were not.

    A row whose response is `empty` and that lacks one of its `keys` is no observation: it is a
    blank line, or a screen between two trials. Only those that hold something are mentioned.
    """
    keep, names = np.ones(len(frame), dtype=bool), []
    for role, given in keys.items():
        for key in key_columns(frame, given, role) if given is not None and empty.any() else []:
            lacking = without_marks(key[empty]).isna().to_numpy()
            keep[np.flatnonzero(empty)[lacking]] = False
            names += [key.name] * bool(lacking.any())
    if not keep.any():
        raise ValueError(f"no row has both a response and {listing(names)}")
    skipped = frame.index[~keep][frame[~keep].notna().any(axis=1).to_numpy()] if names else []
    if not len(skipped):
        return keep, ""
    return keep, (
        f"Skipped {counted(len(skipped), 'row')} with no response and no {listing(names)}: "
        f"{listing(skipped, 4)}."
    )


def rows_of(values: Any, keep: Array, index: pd.Index) -> Any:
    """Keep some rows of an argument. Column names, and rows matched by label, stay as they are."""
    if values is None or keep.all() or np.isscalar(values):
        return values
    if isinstance(values, pd.Series | pd.DataFrame):
        return values[keep] if values.index.equals(index) else values
    if len(values) == len(keep):
        return values[keep] if isinstance(values, np.ndarray) else pd.Series(values).array[keep]
    return [rows_of(part, keep, index) for part in values]


def column(frame: pd.DataFrame, key: Any, role: str) -> pd.Series:
    """Get a column by name, or match an array to the rows: by label if it has labels."""
    if isinstance(key, str) or np.ndim(key) == 0:
        if not len(frame.columns):
            raise ValueError(
                f"{role}: there is no column {show(key)}. A model built from arrays, or loaded "
                "from a file, has no columns; pass the values themselves"
            )
        if key not in frame.columns:
            raise ValueError(
                f"{role}: there is no column {show(key)} among [{listing(frame.columns, 20)}]"
            )
        found = frame[key]
        if found.ndim > 1:
            raise ValueError(f"{role}: several columns are named {show(key)}")
        return found
    if np.ndim(key) != 1 or len(key) != len(frame):
        raise ValueError(f"{role} has shape {np.shape(key)}, but the data have {len(frame)} rows")
    if isinstance(key, pd.Series):
        return aligned(key, frame.index, role).rename(role if key.name is None else key.name)
    return pd.Series(key, index=frame.index, name=role)


def aligned(values: Any, index: pd.Index, role: str) -> Any:
    """Put a Series or DataFrame in the order of `index`."""
    if values.index.equals(index):
        return values
    if not (values.index.is_unique and index.is_unique and index.isin(values.index).all()):
        raise ValueError(
            f"the index of {role} does not match that of the data; pass an array to match rows "
            "by position"
        )
    return values.reindex(index)


def key_columns(frame: pd.DataFrame, keys: Any, role: str) -> list[pd.Series]:
    """Read an argument that may be a column, a list of columns, or an array of labels."""
    if isinstance(keys, pd.DataFrame):
        return [column(frame, keys[name], role) for name in keys.columns]
    if isinstance(keys, list | tuple) and keys:
        names = all(isinstance(key, str) for key in keys)
        names = names and (len(keys) != len(frame) or all(key in frame.columns for key in keys))
        if names or all(np.ndim(key) == 1 and len(key) == len(frame) for key in keys):
            return [column(frame, key, role) for key in keys]
    return [column(frame, keys, role)]


def levels(values: pd.Series) -> tuple[Array, list[Any]]:
    """Code the values that occur, in category or sort order. Missing ones get -1."""
    codes, found = pd.factorize(unified(values), sort=True)
    return codes, found.tolist()


def require_complete(values: pd.Series, missing: Array, role: str) -> None:
    if missing.any():
        raise ValueError(
            f"{role}: column {show(values.name)} is missing in row {listing(values.index[missing])}"
        )


def group_codes(keys: Sequence[pd.Series], role: str) -> tuple[Array, pd.Index]:
    """Number the combinations of the keys in sorted order, and return their labels too."""
    codes = np.zeros(len(keys[0]), dtype=np.int64)
    keys = [unified(key) for key in keys]
    for position, key in enumerate(keys):
        part, found = pd.factorize(key, sort=True)
        blank = found.get_loc("") if found.dtype.kind in "OU" and "" in found else -1
        require_complete(key, (part < 0) | (part == blank), role)
        refuse_totals(key, role)
        codes = pd.factorize(codes * len(found) + part, sort=True)[0] if position else part
    example = np.empty(codes.max() + 1, dtype=np.int64)
    example[codes] = np.arange(len(codes))
    parts = [pd.Index(key.iloc[example].to_numpy(), name=key.name) for key in keys]
    return codes, parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def constant_within(values: Array, codes: Array) -> tuple[Array, Array]:
    """Take one value for each group; also return the groups in which values differ."""
    one = np.empty(codes.max() + 1, dtype=values.dtype)
    one[codes] = values
    return one, np.unique(codes[one[codes] != values])


def members_of(codes: Array) -> list[Array]:
    """List the positions that have each code."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def is_number(values: pd.Series) -> bool:
    """Whether the dtype is numeric or boolean, in NumPy, nullable or Arrow form."""
    return types.is_numeric_dtype(values.dtype) or types.is_bool_dtype(values.dtype)


def as_floats(values: pd.Series, role: str) -> Array:
    """Convert to floats with NaN for missing values; anything else is an error."""
    if not is_number(values):
        converted = pd.to_numeric(values.astype(object), errors="coerce")
        bad = np.flatnonzero(converted.isna().to_numpy() & values.notna().to_numpy())
        if len(bad):
            raise ValueError(
                f"{role}: column {show(values.name)} has {show(values.iloc[bad[0]])} in row "
                f"{show(values.index[bad[0]])}, which is not a number"
            )
        values = converted
    return values.to_numpy(dtype=float, na_value=np.nan)


def as_numbers(values: pd.Series, role: str) -> Array:
    """Like `as_floats`, with marks such as '.' as missing values, and dates as days."""
    values = without_marks(values)
    if time_kind(values) is None:
        return as_floats(values, role)
    days, known = np.full(len(values), np.nan), values.notna().to_numpy()
    if known.any():
        days[known] = as_days(as_times(values[known]))
    return days


def covariate_matrix(exog: Any, frame: pd.DataFrame, role: str) -> tuple[Array, list[str]]:
    """Read an array or frame of numeric covariates with a row for each row of `frame`."""
    if exog is None:
        return np.empty((len(frame), 0)), []
    if hasattr(exog, "to_pandas"):
        exog = as_frame(exog) if hasattr(exog, "columns") else exog.to_pandas()
        exog = exog.set_axis(pd.RangeIndex(len(exog)))
    if np.ndim(exog) not in (1, 2) or len(exog) != len(frame):
        raise ValueError(f"{role} has shape {np.shape(exog)}, but there are {len(frame)} rows")
    if isinstance(exog, pd.Series | pd.DataFrame):
        table = pd.DataFrame(aligned(exog, frame.index, role))
    else:
        table = pd.DataFrame(np.asarray(exog), index=frame.index)
    names = [name if isinstance(name, str) else f"x{j + 1}" for j, name in enumerate(table.columns)]
    matrix = np.empty(table.shape)
    for j, name in enumerate(names):
        matrix[:, j] = as_numbers(table.iloc[:, j].rename(name), role)
    require_finite(np.where(np.isnan(matrix), 0.0, matrix), names, frame.index)
    return matrix, names


def constant_of(matrix: Array) -> Array | None:
    """Give the combination of the columns that is 1 in every row, if there is one."""
    sizes = np.maximum(np.abs(matrix).max(axis=0), 1e-300)
    weights = np.linalg.lstsq(matrix / sizes, np.ones(len(matrix)), rcond=None)[0]
    if np.abs(matrix / sizes @ weights - 1).max() > 1e-11:
        return None
    return np.where(np.abs(weights) > 1e-9, weights, 0.0) / sizes


def needs_intercept(matrix: Array) -> bool:
    """Whether no combination of the columns is constant, over the complete rows."""
    if matrix.size and (matrix[:, 0] == 1).all():
        return False
    complete = matrix[~np.isnan(matrix).any(axis=1)]
    return not complete.size or constant_of(complete) is None


def require_finite(matrix: Array, names: Sequence[str], index: pd.Index) -> None:
    if not np.isfinite(matrix).all():
        row, j = np.argwhere(~np.isfinite(matrix))[0].tolist()
        raise ValueError(f"the term {names[j]!r} is {matrix[row, j]} in row {show(index[row])}")


def column_names(keys: Any, frame: pd.DataFrame) -> Any:
    """Remember key columns by name, or as False if they were given as arrays."""
    if keys is None or np.isscalar(keys):
        return keys
    named = isinstance(keys, list | tuple) and all(isinstance(k, str) and k in frame for k in keys)
    return list(keys) if named else False

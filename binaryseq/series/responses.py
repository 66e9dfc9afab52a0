"""Coding two-valued columns as +1/2 and -1/2."""

from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing, show
from binaryseq.tables import as_numbers, column, levels, match, whole_labels, without_marks

# The labels that mean 0 and 1. One is None if the data never show it.
Coding = tuple[Any, Any]


def as_series(y: Any) -> pd.Series:
    """Accept a Series, an array, a list, or a string with one character for each trial."""
    if isinstance(y, str):
        marks = {".": None, "?": None, "0": 0, "1": 1}
        y = [marks.get(mark, mark) for mark in "".join(y.split())]
        y = pd.Series(y, dtype=object)
    elif hasattr(y, "to_pandas"):
        y = y.to_pandas()
    elif isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    if np.ndim(y) == 2 and np.shape(y)[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else np.asarray(y)[:, 0]
    if np.ndim(y) != 1 or not len(y):
        raise ValueError(
            f"the response has shape {np.shape(y)}; it must be one column with at least one "
            "trial, with groups= to mark separate sequences"
        )
    series = pd.Series(y)
    return series.rename(series.name or "y")


def learn_coding(values: pd.Series, success: Any = None) -> Coding:
    """Decide which label is 1: `success`, or the later in sort or category order."""
    codes, found = levels(values)
    name = show(values.name)
    if len(found) > 2:
        rarest = np.argmin(np.bincount(codes[codes >= 0]))
        raise ValueError(
            f"the response {name} must have two values, but has {len(found)}: {listing(found)} "
            f"(the rarest is first in row {show(values.index[np.argmax(codes == rarest)])}); "
            "mark missed trials as NaN"
        )
    if not found:
        raise ValueError(f"the response {name} is missing in every row")
    if len(found) == 1:
        if isinstance(values.dtype, pd.CategoricalDtype) and len(values.cat.categories) == 2:
            found = values.cat.categories.tolist()
        elif found[0] in (0, 1):
            found = [False, True] if isinstance(found[0], bool) else [0, 1]
        elif success is not None and success != found[0]:
            return found[0], success
        else:
            return (-1, 1) if found[0] == -1 else (None, found[0])
    if success is not None and success not in found:
        raise ValueError(
            f"success={success!r} is not a value of {name}, which has {listing(found)}"
        )
    found = whole_labels(found)
    return (found[1], found[0]) if success is not None and success == found[0] else (*found,)


def centred(values: pd.Series, coding: Coding) -> Array:
    """Code the two labels as -1/2 and +1/2, and missing values as 0."""
    codes, found = pd.factorize(values)
    side = match(found.tolist(), coding)
    if (side < 0).any():
        raise ValueError(
            f"column {show(values.name)} has {listing(found[side < 0])}, but the model knows only "
            f"{listing(coding)}"
        )
    return np.r_[side - 0.5, 0.0][codes]


def read_source(frame: pd.DataFrame, of: Any, coding: Coding | None = None) -> tuple[Array, Coding]:
    """Read the column of a scheme's ``of=``. A coding of (None, None) means plain numbers."""
    values = without_marks(column(frame, of, "of"))
    if coding is None:
        coding = learn_coding(values) if len(levels(values)[1]) <= 2 else (None, None)
    if coding != (None, None):
        return centred(values, coding), coding
    numbers = as_numbers(values, "of (a column must be numeric or have two values)")
    if np.isinf(numbers).any():
        raise ValueError(f"of: column {show(values.name)} has an infinite value")
    return np.nan_to_num(numbers), coding

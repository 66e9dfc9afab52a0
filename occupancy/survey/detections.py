"""What was recorded at a visit."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.inference.columns import is_number
from binaryseq.inference.options import Array, counted, listing, show

NO_VISIT = frozenset({"", "na", "nan", "n/a", "-", "."})
_WORDS = {"true": 1.0, "false": 0.0}


def parse_count(cell: Any) -> float:
    """Read one cell. NaN is no visit, and -1 stands for anything that is not a number."""
    text = str(cell).strip().lower()
    if text in NO_VISIT:
        return np.nan
    try:
        return _WORDS[text] if text in _WORDS else float(text)
    except ValueError:
        return -1.0


def require_counts(counts: Array, where: Callable[[int], str]) -> None:
    """Refuse a value that is not a count. ``where(i)`` names the cell and what it holds."""
    bad = (counts < 0) | (counts > np.floor(counts)) | (counts == np.inf)
    if bad.any():
        raise ValueError(
            f"{where(int(np.argmax(bad)))}; a count must be a whole number, not negative, "
            "fractional or text. Mark a missed visit with NA, '-', '.' or an empty cell"
        )


def read_counts(values: pd.Series) -> Array:
    """Read a column of counts, with NaN for no visit."""
    if is_number(values):
        counts = values.to_numpy(dtype=float, na_value=np.nan)
    else:
        codes, found = pd.factorize(values)
        counts = np.array([*map(parse_count, found), np.nan])[codes]
    require_counts(
        counts,
        lambda i: (
            f"column {show(values.name)} has {show(values.iloc[i])} in row {show(values.index[i])}"
        ),
    )
    return counts


def read_detections(values: pd.Series) -> Array:
    """Read visit-level data as 0, 1 and NaN. Any count above 0 is a detection."""
    return np.minimum(read_counts(values), 1.0)


def unvisited_note(sites: pd.Index) -> str:
    if not len(sites):
        return ""
    return f"No visit was made to {counted(len(sites), 'site')}: {listing(sites, 4)}."


def padded(rows: Any) -> pd.DataFrame:
    """Make a table of rows that may differ in length. Short ones end with missed visits."""
    return pd.DataFrame(
        dict(enumerate(itertools.zip_longest(*rows))), range(len(rows)), dtype=object
    )


def split_histories(histories: pd.Series) -> pd.DataFrame:
    """Split strings such as ``01-0`` into a column for each visit."""
    for row, history in histories.dropna().items():
        if not isinstance(history, str):
            raise ValueError(
                f"column {show(histories.name)} has the number {show(history)} in row {show(row)}, "
                "and a number has lost its leading zeros; read histories as text, with dtype=str"
            )
    cells = [list("".join(text.split())) if isinstance(text, str) else [] for text in histories]
    table = padded(cells).set_axis(histories.index)
    return table.set_axis([f"{histories.name}[{visit + 1}]" for visit in table.columns], axis=1)

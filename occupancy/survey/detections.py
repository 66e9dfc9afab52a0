"""What was recorded at a visit."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, counted, listing, show
from binaryseq.tables import is_number, refuse_totals

NO_VISIT = frozenset({"", "na", "nan", "n/a", "-", "."})
CODES = (77, 88, 97, 98, 99, 255, 777, 888, 998, 999, 8888, 9998, 9999, 99999, 999999)
# The entry of a frame's ``attrs`` in which a reader leaves the largest count that it saw.
LARGEST = "largest_count"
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


def _cell(values: pd.Series, row: int) -> str:
    return (
        f"column {show(values.name)} has {show(values.iloc[row])} in row {show(values.index[row])}"
    )


def read_counts(values: pd.Series) -> Array:
    """Read a column of counts, with NaN for no visit."""
    if is_number(values):
        counts = values.to_numpy(dtype=float, na_value=np.nan)
    else:
        codes, found = pd.factorize(values)
        counts = np.array([*map(parse_count, found), np.nan])[codes]
    require_counts(counts, partial(_cell, values))
    return counts


def refuse_codes(counts: Array, where: Callable[[int], str]) -> None:
    """Refuse a value such as 99 that stands far above all the counts, as a missing code does."""
    above = counts[counts > 1]
    coded = np.isin(above, CODES)
    rest = above[~coded].max(initial=1)
    suspects = above[coded & (above > 2 * rest)]
    if not len(suspects) and (above == 9).all() and len(above) > 1:
        suspects = above
    if len(suspects):
        raise ValueError(
            f"{where(int(np.argmax(counts == suspects.max())))}, far above the other counts, which "
            "looks like a code for a missed visit. If it is one, replace it with NaN; if it is a "
            "count, replace it with 1"
        )


def read_table(table: pd.DataFrame) -> Array:
    """Read counts with a row for each site and a column for each visit."""
    counts, width = np.column_stack([read_counts(c) for _, c in table.items()]), table.shape[1]
    refuse_totals(pd.Series(table.index, table.index, name="index"), "the table")
    return checked_table(counts, lambda i: _cell(table.iloc[:, i % width], i // width))


def checked_table(counts: Array, where: Callable[[int], str]) -> Array:
    """Refuse a last row that sums the others, and codes for missed visits."""
    if (counts > 1).any():
        filled = np.nan_to_num(counts[~np.isnan(counts).all(axis=1)])
        sums = len(filled) > 3 and (2 * filled[-1] == filled.sum(axis=0)).all()
        if sums and (filled[-1] > filled[:-1].max(axis=0)).any():
            raise ValueError("the last row is the total of the others, and not a site; remove it")
        refuse_codes(counts.ravel(), where)
    return counts


def unlike_visits(counts: Array) -> list[int]:
    """Find the columns that look like IDs or measurements beside the others' detections."""
    if not (counts > 1).any():
        return []
    # More than one value, and either no zero among them or mostly values above 1.
    many, zeros = (counts > 1).sum(axis=0), (counts == 0).sum(axis=0)
    large = (many > 0) & ((counts > 0).sum(axis=0) > 1) & ((zeros == 0) | (2 * many > len(counts)))
    if not large.all() and not (counts[:, ~large] > 1).any():
        return np.flatnonzero(large).tolist()
    serial = (np.diff(counts, axis=0) == 1).all(axis=0) & (len(counts) > 3)
    return np.flatnonzero(serial).tolist()


def read_visits(values: pd.Series) -> Array:
    """Read counts with a row for each visit."""
    refuse_codes(counts := read_counts(values), partial(_cell, values))
    return counts


def as_detections(counts: Array) -> Array:
    """Give 0, 1 and NaN. Any count above 0 is a detection."""
    return np.minimum(counts, 1.0)


def counts_note(counts: Array, frame: pd.DataFrame | None = None) -> str:
    """Say so if counts were read as detections, here or by the reader that made the frame."""
    largest = np.nanmax(counts, initial=0)
    if frame is not None and "y" in frame and frame["y"].dtype == float:
        same = np.array_equal(frame["y"].to_numpy(), counts, equal_nan=True)
        largest = max(largest, same * frame.attrs.get(LARGEST, 0))
    return f"Counts above 1 (up to {largest:g}) were read as detections." if largest > 1 else ""


def unvisited_note(sites: pd.Index) -> str:
    if not len(sites):
        return ""
    return f"No visit was made to {counted(len(sites), 'site')}: {listing(sites, 4)}."


def padded(rows: Any) -> pd.DataFrame:
    """Make a table of rows that may differ in length. Short ones end with missed visits."""
    columns = dict(enumerate(itertools.zip_longest(*rows)))
    return pd.DataFrame(columns, range(len(rows)), dtype=object)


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

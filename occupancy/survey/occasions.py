"""Which occasion each visit belongs to, whether missed visits have empty rows or none."""

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.tables import is_number


def visit_numbers(frame: pd.DataFrame) -> Array | None:
    """Give the column ``visit``, as the readers make it, to stand in for a missing ``order``."""
    values = frame.get("visit")
    if not (isinstance(values, pd.Series) and is_number(values)):
        return None
    return values.to_numpy(dtype=float, na_value=np.nan)


def made_in_order(site: Array, time: Array | None, made: Array) -> tuple[Array, Array, Array]:
    """Sort the visits that were made by site and time, and give their rows, times and occasions.

    Without times that tell a site's visits apart, a visit's time is its row's place in the site.
    Occasions are the distinct times if sites share them, and otherwise each site's visit numbers.
    """
    rows = np.flatnonzero(made)
    if time is not None:
        rows = rows[np.lexsort((time[rows], site[rows]))]
        if not ((np.diff(time[rows]) > 0) | (np.diff(site[rows]) > 0)).all():
            time = None
    if time is None:
        time = pd.Series(site).groupby(site).cumcount().to_numpy()
        rows = rows[np.lexsort((time[rows], site[rows]))]
    number = np.arange(len(rows)) - np.searchsorted(site[rows], site[rows])
    distinct, shared = np.unique(time[rows], return_inverse=True)
    return rows, shared, shared if len(distinct) < 2 * (number.max() + 1) else number


def wraps_around(numbers: Array, cycle: int) -> bool:
    """Whether numbers lie closer together as years without their century: 98, 99, 00, 01."""
    return bool(np.diff(np.sort(numbers)).max(initial=0) > max(cycle - np.ptp(numbers), cycle / 2))

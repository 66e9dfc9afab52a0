"""From a row for each site to a row for each visit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.inference.columns import as_frame, column, key_columns, without_blank_rows
from binaryseq.inference.options import listing, show
from occupancy.survey.detections import NO_VISIT, read_detections, split_histories


def to_long(
    data: Any,
    visits: Any = None,
    *,
    history: Any = None,
    site: Any = None,
    visit_covariates: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Reshape a table with a row for each site into one with a row for each visit.

    Parameters
    ----------
    data : DataFrame
    visits : list of columns, or str, optional
        The detection columns in time order, or their prefix: ``"y"`` finds y1, y.2, Y_3 and so
        on. By default all columns that no other argument names.
    history : column, optional
        Instead of `visits`: strings such as ``01-0``.
    site : column or list of columns, optional
        What identifies a site. By default the column ``site``, or else the rows numbered from 1.
    visit_covariates : dict, optional
        For each new name, its columns or their prefix.

    Returns
    -------
    DataFrame
        ``site`` (or the `site` columns), ``visit`` from 1, ``y`` (0, 1, or NaN for no visit), the
        visit covariates, and all other columns, repeated.

    Examples
    --------
    >>> from occupancy import to_long
    >>> to_long({"plot": ["a"], "seen": ["01-"]}, history="seen", site="plot")
      plot  visit    y
    0    a      1  0.0
    1    a      2  1.0
    2    a      3  NaN
    """
    frame = as_frame(pd.DataFrame(data) if isinstance(data, np.ndarray) else data)
    if visits is not None and history is not None:
        raise ValueError("give visits= or history=, not both")
    site = "site" if site is None and "site" in frame else site
    keys = [] if site is None else site if isinstance(site, list) else [site]
    frame = without_blank_rows(frame, keys)
    for key in keys:
        if (absent := key_columns(frame, key, "site")[0].isna()).any():
            raise ValueError(
                f"site: column {show(key)} is missing in row {listing(frame.index[absent])}"
            )
    if keys and (repeated := frame.duplicated(keys)).any():
        raise ValueError(
            f"site: row {listing(frame.index[repeated])} repeats an earlier {listing(keys)}; if "
            "sites were surveyed again, name the season too, as in site=['plot', 'year']"
        )

    varying = {
        name: _columns(frame, given, name) for name, given in (visit_covariates or {}).items()
    }
    taken = [*keys, *(name for names in varying.values() for name in names)]
    if history is not None:
        own, table = [history], split_histories(column(frame, history, "history"))
    else:
        own = (
            [c for c in frame.columns if c not in taken]
            if visits is None
            else _columns(frame, visits, "visits")
        )
        table = frame[own]
    count = table.shape[1]
    if not count:
        raise ValueError("the table has no visits")
    rest = [name for name in frame.columns if name not in {*taken, *own}]
    names = [*(keys or ["site"]), "visit", "y", *varying, *rest]
    if len(set(names)) < len(names):
        twice = {name for name in names if names.count(name) > 1}
        raise ValueError(
            f"the long table would have two columns named {listing(twice)}; rename one"
        )

    long = frame[keys + rest].iloc[np.arange(len(frame)).repeat(count)].reset_index(drop=True)
    if not keys:
        long["site"] = np.arange(1, len(frame) + 1).repeat(count)
    long["visit"] = np.tile(np.arange(1, count + 1), len(frame))
    long["y"] = np.column_stack([read_detections(cells) for _, cells in table.items()]).ravel()
    for name, columns in varying.items():
        if len(columns) != count:
            raise ValueError(
                f"{show(name)} has {len(columns)} columns, but there are {count} visits"
            )
        long[name] = covariate_values(frame[columns].to_numpy().ravel())
    for name in rest:
        long[name] = covariate_values(long[name]) if long[name].dtype.kind == "O" else long[name]
    return long[names]


def _columns(frame: pd.DataFrame, given: Any, role: str) -> list[Any]:
    if not isinstance(given, str):
        return [column(frame, name, role).name for name in given]
    pattern = re.compile(rf"\s*{re.escape(given)}[\s._-]*(\d+)\s*", re.IGNORECASE)
    found = [
        (int(match[1]), name) for name in frame.columns if (match := pattern.fullmatch(str(name)))
    ]
    if not found or len(dict(found)) < len(found):
        raise ValueError(
            f"{role}: expected one column for each visit, named {given}1, {given}2 and so on, "
            f"among {listing(frame.columns, 20)}"
        )
    return [name for _, name in sorted(found)]


def covariate_values(cells: Any) -> pd.Series:
    """Read covariates in which '-' or '.' marks a missing value, as numbers if all others are."""
    values = pd.Series(cells)
    if values.dtype.kind != "O" or isinstance(values.dtype, pd.CategoricalDtype):
        return values
    codes, found = pd.factorize(values)
    marks = np.array([str(cell).strip().lower() in NO_VISIT for cell in found] + [False])[codes]
    values = values.astype(object).mask(marks)
    numbers = pd.to_numeric(values, errors="coerce")
    # Without any marks, text was text on purpose, such as a code with leading zeros.
    numeric = marks.any() and numbers.notna().sum() == values.notna().sum()
    return numbers if numeric else values.infer_objects()

"""From a row for each site to a row for each visit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import listing, show
from binaryseq.frames import as_frame, column, key_columns, refuse_totals, unified, without_marks
from occupancy.survey.detections import (
    LARGEST,
    NO_VISIT,
    as_detections,
    read_table,
    split_histories,
    unlike_visits,
)

_KEY = re.compile(r"(plot|station|camera|point)|(\w*[\s._-])?id|(site|plot)[\s._-]?(id|no)", re.I)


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
        In pandas or polars.
    visits : list of columns, or str, optional
        The detection columns in time order, or their prefix: ``"y"`` finds y1, y.2, Y_3 and so
        on. By default all columns that no other argument names, if they look alike.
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
    if keys and all(key in frame for key in keys):  # a key tells a blank line from a missed site
        frame = as_frame(frame[frame.notna().any(axis=1).to_numpy()])
    for _, cells in frame.items():
        refuse_totals(cells, "the table")
    for key in keys:
        frame[key] = unified(column(frame, key, "site"))
        if (absent := key_columns(frame, key, "site")[0].isna()).any():
            raise ValueError(
                f"site: column {show(key)} is missing in row {listing(frame.index[absent])}"
            )
    if keys and (repeated := frame.duplicated(keys)).any():
        raise ValueError(
            f"site: row {listing(frame.index[repeated])} repeats an earlier {listing(keys)}; if "
            "sites were surveyed again, name the season too, as in site=['plot', 'year']"
        )

    varying = {name: _columns(frame, c, name) for name, c in (visit_covariates or {}).items()}
    taken = [*keys, *(name for names in varying.values() for name in names)]
    if history is not None:
        own, table = [history], split_histories(column(frame, history, "history"))
    else:
        rest = [name for name in frame.columns if name not in taken]
        own = _unnamed_visits(frame, rest) if visits is None else _columns(frame, visits, "visits")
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
    counts = read_table(table).ravel()
    long["y"] = as_detections(counts)
    for name, columns in varying.items():
        if len(columns) != count:
            raise ValueError(
                f"{show(name)} has {len(columns)} columns, but there are {count} visits"
            )
        long[name] = covariate_values(frame[columns].to_numpy().ravel())
    for name in rest:
        long[name] = covariate_values(long[name]) if long[name].dtype.kind == "O" else long[name]
    long = long[names]
    long.attrs = {LARGEST: int(largest)} if (largest := np.nanmax(counts, initial=0)) > 1 else {}
    return long


def _columns(frame: pd.DataFrame, given: Any, role: str) -> list[Any]:
    if not isinstance(given, str):
        return [column(frame, name, role).name for name in given]
    pattern = re.compile(rf"\s*{re.escape(given)}[\s._-]*(\d+)\s*", re.IGNORECASE)
    found = [(int(m[1]), name) for name in frame.columns if (m := pattern.fullmatch(str(name)))]
    if not found or len(dict(found)) < len(found):
        raise ValueError(
            f"{role}: expected one column for each visit, named {given}1, {given}2 and so on, "
            f"among {listing(frame.columns, 20)}"
        )
    return [name for _, name in sorted(found)]


def _unnamed_visits(frame: pd.DataFrame, names: list[Any]) -> list[Any]:
    """Take the columns that no argument names as visits, unless some look like something else."""
    # A separator at the end of each line of a CSV file makes an empty column with no name.
    names = [n for n in names if not (str(n).startswith("Unnamed: ") and frame[n].isna().all())]
    names = [name for name in names if str(name).strip().lower() != "site"]
    families: dict[str, list[Any]] = {}
    for name in names:
        families.setdefault(re.sub(r"[\s._-]*\d+", "#", str(name).strip().lower()), []).append(name)
    main = max(families.values(), key=len, default=[])

    def numbers(family: list[Any]) -> list[list[str]]:
        return [re.findall(r"\d+", str(name)) for name in family]

    odd = [
        name
        for stem, family in families.items()
        if family is not main and len(main) > 1
        if "#" not in stem or numbers(family) == numbers(main) or len(family) == 1 < len(main) - 1
        for name in family
    ]
    odd += [name for name in names if _KEY.fullmatch(str(name).strip())]
    numbers_only = frame[names].apply(pd.to_numeric, errors="coerce")
    odd += [names[j] for j in unlike_visits(numbers_only.to_numpy(dtype=float, na_value=np.nan))]
    if odd:
        raise ValueError(
            f"the column {listing(dict.fromkeys(odd))} does not look like a visit, as the others "
            "do; name the visits' columns with visits=, and the others are kept as covariates"
        )
    return names


def covariate_values(cells: Any) -> pd.Series:
    """Read covariates in which '-' or '.' marks a missing value, as numbers if all others are."""
    return without_marks(pd.Series(cells), NO_VISIT).infer_objects()

"""From a row for each site to a row for each visit."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import check_count, listing, show
from binaryseq.tables import as_frame, column, key_columns, refuse_totals, unified, without_marks
from occupancy.survey.detections import (
    LARGEST,
    NO_VISIT,
    as_detections,
    read_table,
    split_histories,
    unlike_visits,
)
from occupancy.survey.occasions import wraps_around

_KEY = re.compile(r"(plot|station|camera|point)|(\w*[\s._-])?id|(site|plot)[\s._-]?(id|no)", re.I)


def to_long(
    data: Any,
    visits: Any = None,
    *,
    history: Any = None,
    site: Any = None,
    seasons: Any = None,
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
    seasons : int, list or dict, optional
        Divides the visits evenly between so many seasons, or between those with these labels. A
        dict gives each label's number of visits.
    visit_covariates : dict, optional
        For each new name, its columns or their prefix: one for each visit, or for each season.

    Returns
    -------
    DataFrame
        ``site`` (or the `site` columns), any ``season``, ``visit`` from 1 in each, ``y`` (0, 1, or
        NaN for no visit), the visit covariates, and all other columns, repeated.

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
    sizes = _season_sizes(seasons, count)
    names = [
        *(keys or ["site"]),
        *([] if seasons is None else ["season"]),
        "visit",
        "y",
        *varying,
        *rest,
    ]
    if len(set(names)) < len(names):
        twice = {name for name in names if names.count(name) > 1}
        raise ValueError(
            f"the long table would have two columns named {listing(twice)}; rename one"
        )

    long = frame[keys + rest].iloc[np.arange(len(frame)).repeat(count)].reset_index(drop=True)
    if not keys:
        long["site"] = np.arange(1, len(frame) + 1).repeat(count)
    if seasons is not None:
        long["season"] = np.tile(sizes.index.repeat(sizes), len(frame))
    long["visit"] = np.tile(np.concatenate([np.arange(1, n + 1) for n in sizes]), len(frame))
    counts = read_table(table).ravel()
    long["y"] = as_detections(counts)
    for name, columns in varying.items():
        if seasons is not None and len(columns) == len(sizes):
            columns = [own for own, size in zip(columns, sizes, strict=True) for _ in range(size)]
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
    digits = {name: m[1] for name in frame.columns if (m := pattern.fullmatch(str(name)))}
    found = [(int(text), name) for name, text in digits.items()]
    if not found or len(dict(found)) < len(found):
        raise ValueError(
            f"{role}: expected one column for each visit, named {given}1, {given}2 and so on, "
            f"among {listing(frame.columns, 20)}"
        )
    numbers, names = np.array([number for number, _ in found]), [name for _, name in found]
    order = np.argsort(numbers)
    if np.ptp(numbers) < len(numbers) or len(set(map(len, digits.values()))) > 1:  # a count
        return [names[j] for j in order]
    # Codes, such as det991 for the first visit in 1999, must agree with the order of the table.
    if wraps_around(numbers, 10 ** len(digits[names[0]])):
        order = np.roll(order, -1 - np.diff(numbers[order]).argmax())
    if (np.diff(order) < 0).any():
        raise ValueError(
            f"{role}: the order in time of {listing(names, 8)} is not clear; pass a list of the "
            "columns, from the first visit to the last"
        )
    return names


def _season_sizes(seasons: Any, count: int) -> pd.Series:
    """Give the number of visits in each season, by its label."""
    if isinstance(seasons, Mapping):
        sizes = pd.Series(seasons)
    else:
        if not np.iterable(seasons := 1 if seasons is None else seasons):
            check_count("seasons", seasons)
            seasons = range(1, seasons + 1)
        sizes = pd.Series(count // max(len(seasons), 1), list(seasons))
    whole = sizes.dtype.kind in "iu" and (sizes > 0).all()
    if not (whole and sizes.sum() == count and sizes.index.is_unique):
        raise ValueError(
            f"seasons: the {count} visits do not divide between the seasons {listing(sizes.index)}"
            "; pass a dict with the number of visits in each"
        )
    return sizes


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

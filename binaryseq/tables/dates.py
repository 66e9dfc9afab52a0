"""The one reader of dates that are written as text."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from binaryseq.basics import Array, show

_OFFSET = r"(?:Z|UTC|GMT)|(?:UTC)?(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?"
_DAY_AND_TIME = r"(?s)\s*([^\sTt]*)[Tt]?(.*)"
_CLOCK = r"(?is)\s*(?:(\d[\d:.,]*)\s*([AP]M)?\s*(.*))?(.*)"


def described_cell(values: pd.Series, rows: Array) -> str:
    """Say where the first of the marked rows is, and what it holds."""
    row = int(np.argmax(rows))
    held = "is empty" if pd.isna(value := values.iloc[row]) else f"has {show(value)}"
    return f"column {show(values.name)} {held} in row {show(values.index[row])}"


def utc_offset(text: str) -> pd.Timedelta | None:
    """Read an offset such as Z, +05:30 or +0530."""
    if not (found := re.fullmatch(_OFFSET, text.strip().upper())) or int(found["hours"] or 0) > 23:
        return None
    minutes = 60 * int(found["hours"] or 0) + int(found["minutes"] or 0)
    return pd.Timedelta(minutes=-minutes if found["sign"] == "-" else minutes)


def parse_dates(
    values: pd.Series, dayfirst: bool | None = None
) -> tuple[pd.DatetimeIndex, pd.TimedeltaIndex]:
    """Give each cell's reading on its own clock, and that clock's offset, or NaT without one.

    Days and times of day each recur, so pandas reads only the distinct ones.
    """
    (day, days), (time, times) = map(pd.factorize, _split(_DAY_AND_TIME, values.tolist()))
    clock, half, zone, rest = _split(_CLOCK, times)
    clock[clock == ""] = "00:00"
    closing = np.isin(clock, ["24:00", "24:00:00"])
    moments = [f"2000-01-01 {text}".replace(",", ".") for text in np.where(closing, "00:00", clock)]
    moments = pd.to_datetime(moments, format="ISO8601", errors="coerce")
    (half, halves), (zone, zones) = pd.factorize(half), pd.factorize(zone)
    twelve, late = (halves != "")[half], np.array([h.upper() == "PM" for h in halves], bool)[half]
    offsets = pd.to_timedelta([utc_offset(text) for text in zones])[zone]
    unread = moments.isna() | (rest != "") | (twelve & (moments.hour > 12))
    if (unread := unread | (offsets.isna() & (zones != "")[zone])).any():
        _refuse(values, unread[time])
    hours = 24 * closing + 12 * late - 12 * (twelve & (moments.hour == 12))
    elapsed = moments - pd.Timestamp("2000-01-01") + pd.to_timedelta(hours, "h")
    dates = _days(pd.Series(days, dtype=object), day, values, dayfirst)
    return dates[day] + elapsed[time], offsets[time]


def _split(pattern: str, cells: Iterable[Any]) -> Array:
    """Give the (groups, cells) parts of a pattern that matches any text."""
    regex = re.compile(pattern)
    parts = (found.groups("") for found in map(regex.match, map(str, cells)) if found)
    return np.fromiter(chain.from_iterable(parts), object).reshape(-1, regex.groups).T


def _days(
    text: pd.Series, codes: Array, values: pd.Series, dayfirst: bool | None
) -> pd.DatetimeIndex:
    """Read the distinct days, which `codes` place in the column."""
    text = text.str.rstrip(",").str.replace(r"[/.:]", "-", regex=True)
    short = text.str.fullmatch(r"\d\d?-\d\d?-\d\d").to_numpy(dtype=bool)
    if short.any() and dayfirst is None:
        _refuse(values, short[codes], f"whose year has two digits; {_ASK}")
    iso = pd.to_datetime(text.where(text.str.match(r"\d{4}")), format="ISO8601", errors="coerce")

    def read(order: str) -> pd.DatetimeIndex:
        long, brief = (
            pd.to_datetime(text, format=order + y, errors="coerce") for y in ("%Y", "%y")
        )
        return pd.DatetimeIndex(brief.where(short, iso.fillna(long)))

    dates, swapped = read("%d-%m-"), read("%m-%d-")
    if dayfirst is None:
        if not (dates.hasnans or swapped.hasnans or dates.equals(swapped)):
            _refuse(
                values,
                (dates != swapped)[codes],
                f"in which the day or the month may come first; {_ASK}",
            )
        dayfirst = dates.isna().sum() <= swapped.isna().sum()
    dates, swapped = (dates, swapped) if dayfirst else (swapped, dates)
    if (unread := dates.isna() & swapped.isna()).any():
        _refuse(values, unread[codes])
    if dates.hasnans:
        first = "day" if dayfirst else "month"
        _refuse(values, dates.isna()[codes], f"which is not a possible date with the {first} first")
    return dates


_ASK = "write the year first and in full, or give from_records dayfirst=True or dayfirst=False"


def _refuse(values: pd.Series, rows: Array, why: str = "") -> NoReturn:
    why = why or (
        "which is not a date or time such as '2024-05-31 22:15'; correct it, or convert the column "
        "with pd.to_datetime and its format"
    )
    raise ValueError(f"{described_cell(values, rows)}, {why}")

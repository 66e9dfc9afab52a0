"""Dates, durations and other columns that put rows in time order."""

import datetime
import re
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from binaryseq.basics import Array, listing, show
from binaryseq.tables.dates import described_cell, parse_dates

DAY = pd.Timedelta(days=1)
_KINDS: dict[str, Literal["date", "duration"]] = {
    **dict.fromkeys(["M", "date", "datetime", "datetime64", "period"], "date"),
    **dict.fromkeys(["m", "timedelta", "timedelta64", "time"], "duration"),
}
_ISO = r"\s*\d{4}[-/]\d\d?[-/]\d\d?(?:[T ].*)?"


def time_kind(values: pd.Series) -> Literal["date", "duration"] | None:
    """Say whether a column holds dates or durations, in any dtype. ISO 8601 text is dates."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return None
    inferred = values.dtype.kind if values.dtype.kind in "Mm" else types.infer_dtype(values)
    if inferred == "string":
        text = values.dropna()
        dated = len(text) and re.fullmatch(_ISO, text.iloc[0]) and text.str.fullmatch(_ISO).all()
        return "date" if dated else None
    return _KINDS.get(inferred)


def as_dates(values: pd.Series, *, one_zone: bool = False) -> pd.DatetimeIndex:
    """Convert complete dates. Those in several zones become UTC, unless `one_zone` forbids it."""
    if isinstance(values.dtype, pd.DatetimeTZDtype) or types.is_datetime64_dtype(values.dtype):
        return pd.DatetimeIndex(values)
    codes, found = pd.factorize(values.astype(object))
    if types.infer_dtype(found) == "period":
        return pd.PeriodIndex(found).to_timestamp()[codes]
    if (typed := pd.Series(found, dtype=object).infer_objects()).dtype.kind == "M":
        return pd.DatetimeIndex(typed)[codes]
    readings, offsets = parse_dates(values)
    if offsets.isna().all():
        return readings
    if offsets.hasnans:
        cell = described_cell(values, offsets.isna())
        raise ValueError(f"{cell}, which has no time zone, though others do")
    instants = (readings - offsets).tz_localize("UTC")
    if offsets.nunique() == 1:
        return instants.tz_convert(datetime.timezone(offsets[0]))
    if one_zone:
        raise ValueError(
            f"column {show(values.name)} mixes time zones or offsets, so its days and hours are "
            "ambiguous; convert it to one zone"
        )
    return instants


def as_times(values: pd.Series, *, one_zone: bool = False) -> pd.Index:
    """Convert complete dates or durations."""
    if time_kind(values) == "duration":
        clock = isinstance(values.iloc[0], datetime.time)  # it counts from midnight
        return pd.to_timedelta(values.astype(object).astype(str if clock else object).to_numpy())
    return as_dates(values, one_zone=one_zone)


def as_days(times: pd.Index) -> Array:
    """Convert durations to days, and dates to days since 1970 on the local clock."""
    if isinstance(times, pd.DatetimeIndex):
        times = times.tz_localize(None) - pd.Timestamp("1970-01-01")
    return (times / DAY).to_numpy(dtype=float)


def zone_name(zone: datetime.tzinfo | None) -> str | None:
    """Give a name by which pandas finds the zone again, or "UTC" if it has none."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset))
    return zone_of_file(getattr(zone, "_filename", ""))  # dateutil keeps no other name


def zone_of_file(path: str) -> str:
    """Name a zone by its file in the time zone database, or "UTC" if it is not there."""
    name = path.rpartition("zoneinfo/")[2]
    return name if name and not name.startswith("/") else "UTC"


def in_zone(dates: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """Show the same instants in a zone. Dates without one are taken to be in it already."""
    if zone is None:
        return dates
    if dates.tz is not None:
        return dates.tz_convert(zone)
    return dates.tz_localize(zone, np.ones(len(dates), dtype=bool), "shift_forward")


def order_values(values: pd.Series) -> Array:
    """Turn a column into numbers that sort in time order. Dates sort by the instant."""
    if (missing := values.isna().to_numpy()).any():
        raise ValueError(
            f"order: column {show(values.name)} is missing in row {listing(values.index[missing])}"
        )
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.cat.ordered:
            return values.cat.codes.to_numpy(dtype=np.int64)
        values = values.astype(object)
    if values.dtype.kind in "biuf":
        if values.dtype.kind in "iu" and 1_011_900 <= values.min() <= values.max() <= 31_122_100:
            _require_counting(values.drop_duplicates().astype(str))  # CSV readers make these
        return values.to_numpy(dtype=np.int64 if values.dtype.kind in "iu" else float)
    if types.infer_dtype(values) == "period":
        return pd.PeriodIndex(values).asi8
    if time_kind(values) == "duration":
        days = as_days(times := as_times(values))
        return days if (days % 1 == 0).all() else times.total_seconds().to_numpy()
    numbers = pd.to_numeric(values.astype(object), errors="coerce")
    if time_kind(values) is None:
        if numbers.notna().all():
            _require_counting(values)
            return numbers.to_numpy(dtype=float)
        dates = pd.to_datetime(values.astype(str), format="ISO8601", utc=True, errors="coerce")
        if dates.isna().any():
            row = np.argmax((numbers if numbers.notna().any() else dates).isna().to_numpy())
            raise ValueError(
                f"order: column {show(values.name)} has {show(values.iloc[row])}, and text does "
                "not sort in time order; use numbers, dates or an ordered Categorical"
            )
    dates = as_dates(values)
    if dates.tz is None:
        return as_days(dates)
    instants = as_days(dates.tz_convert("UTC"))
    # One time of day on the local clock counts whole days, across a change to summer time too.
    days = instants[0] + np.round(instants - instants[0])
    daily = np.isin(np.round(np.abs(instants - days) * 86_400), (0, 3600)).all()
    return days if daily and len(pd.unique(days)) == len(pd.unique(instants)) else instants


def _require_counting(values: pd.Series) -> None:
    """Refuse text that could be a date or a time, and would then sort differently."""
    text = pd.Series([cell.strip() for cell in values.unique() if isinstance(cell, str)], dtype=str)
    text = text.str.replace(r"\.0$", "", regex=True)
    odd = text[~text.str.fullmatch(r"-?\d+")]
    if len(text) and not len(odd):
        text = text.iloc[np.argsort(text.astype(float).to_numpy())]
        for form in ("%d%m", "%d%m%y", "%m%d%y", "%m%Y", "%d%m%Y", "%m%d%Y"):
            width = len(form) + 2 * ("%Y" in form)
            if text.str.len().between(width - 1, width).all():
                full, year = text.str.zfill(width), "" if "y" in form.lower() else " %Y"
                full += " 2024" * bool(year)
                dates = pd.to_datetime(full, format=form + year, errors="coerce")
                if dates.dt.year.between(1900, 2100).all() and not dates.is_monotonic_increasing:
                    odd = text
    if len(odd):
        raise ValueError(
            f"order: column {show(values.name)} has {listing(odd, 2)}, which may be "
            "numbers or dates, and these sort differently; convert it with .astype(float), or "
            "with pd.to_datetime and its format"
        )

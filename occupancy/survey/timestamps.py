"""Timestamps as whole milliseconds since 1970, and the clock on which they are counted."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.tables import described_cell, in_zone, parse_dates, utc_offset

HOUR, DAY = 3_600_000, 86_400_000

_BAD = np.iinfo(np.int64).min
_EARLIEST, _LATEST = np.array(["1700", "2250"], dtype="M8[ms]").astype(np.int64)


@dataclass(frozen=True, eq=False)
class Stamps:
    """A column of times. Each is its clock's reading, and that clock's offset if it has one."""

    table: str
    values: pd.Series
    reading: Array
    offset: Array
    zoned: Array
    zone: Any = None

    def cell(self, rows: Array) -> str:
        """Say where the first of the marked rows is, and what it holds."""
        return cell(self.table, self.values, rows)


def cell(table: str, values: pd.Series, rows: Array) -> str:
    return f"{table}: {described_cell(values, rows)}"


def read_stamps(values: pd.Series, table: str, dayfirst: bool | None) -> Stamps:
    """Read a complete column of dates or times, in any dtype or as text."""
    if (missing := values.isna().to_numpy()).any():
        raise ValueError(cell(table, values, missing))
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.cat.categories.dtype)
    if values.dtype == object:
        values = values.infer_objects()
    if values.dtype.kind == "M":
        dates = pd.DatetimeIndex(values)
        reading, zoned = _milliseconds(dates.tz_localize(None)), dates.tz is not None
        offset = reading - _milliseconds(dates)
        stamps = Stamps(table, values, reading, offset, np.full(len(dates), zoned), dates.tz)
    else:
        try:
            dates, offsets = parse_dates(values, dayfirst)
        except ValueError as fault:
            raise ValueError(f"{table}: {fault}") from None
        offset = offsets.fillna(pd.Timedelta(0)).to_numpy().astype("m8[ms]").view(np.int64)
        stamps = Stamps(table, values, _milliseconds(dates), offset, offsets.notna())
    if (bad := (stamps.reading < _EARLIEST) | (stamps.reading > _LATEST)).any():
        raise ValueError(f"{stamps.cell(bad)}, which is not between the years 1700 and 2250")
    return stamps


def _milliseconds(dates: pd.DatetimeIndex) -> Array:
    plain = dates if dates.tz is None else dates.tz_convert(None)
    return plain.to_numpy().astype("M8[ms]").view(np.int64)


@dataclass(frozen=True, eq=False)
class Clock:
    """What a clock at each site shows: the time in a zone, or else at the site's own offset."""

    zone: Any
    offsets: Array

    def readings(self, instants: Array, site: Array) -> Array:
        if self.zone is None:
            return instants + self.offsets[site]
        dates = _dates(instants).tz_localize("UTC").tz_convert(self.zone)
        return _milliseconds(dates.tz_localize(None))

    def instants(self, readings: Array, site: Array) -> Array:
        """Find when the clock first shows each reading, or else jumps past it."""
        if self.zone is None:
            return readings - self.offsets[site]
        return _milliseconds(in_zone(_dates(readings), self.zone))

    def place(self, stamps: Stamps, *, exact: bool = True) -> Array:
        """Give the instants. Unless `exact`, a reading that comes twice is the earlier one."""
        instants = stamps.reading - stamps.offset
        if self.zone is None or stamps.zoned.all():
            return instants
        naive = ~stamps.zoned
        dates = _dates(stamps.reading[naive])
        instants[naive] = _milliseconds(dates.tz_localize(self.zone, "NaT", "NaT"))
        odd = instants == _BAD
        instants[odd] = _milliseconds(in_zone(_dates(stamps.reading[odd]), self.zone))
        odd[odd] = stamps.reading[odd] % DAY != 0  # in some zones the clocks change at midnight
        skipped = odd.copy()
        skipped[odd] = self.readings(instants[odd], odd[odd]) != stamps.reading[odd]
        if skipped.any():
            raise ValueError(
                f"{stamps.cell(skipped)}, which does not exist in {self.zone}, as the clocks went "
                "forward. If the cameras did not change to summer time, pass their fixed offset, "
                "as in timezone='+01:00'"
            )
        if exact and odd.any():
            raise ValueError(
                f"{stamps.cell(odd)}, which is ambiguous in {self.zone}: it came twice, as the "
                "clocks went back from summer time. Write it with its offset, such as +01:00"
            )
        return instants


def _dates(milliseconds: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((milliseconds * 1_000_000).view("M8[ns]"))


def read_zone(timezone: Any) -> Any:
    text = timezone.strip() if isinstance(timezone, str) else ""
    if (offset := utc_offset(text)) is not None:
        return datetime.timezone(offset)
    try:
        if not (isinstance(timezone, int | float) or text.startswith(("+", "-", "UTC"))):
            return pd.Timestamp("2000-01-01", tz=timezone).tz
    except KeyError, ValueError, TypeError, OSError:
        pass
    raise ValueError(
        f"timezone must be a name such as 'Europe/Paris', or an offset such as '+01:00'; got "
        f"{timezone!r}"
    )


def require_one_kind(columns: list[Stamps]) -> None:
    """Refuse times without a zone beside times with one."""
    naive = [stamps.cell(~stamps.zoned) for stamps in columns if not stamps.zoned.all()]
    zoned = [stamps.cell(stamps.zoned) for stamps in columns if stamps.zoned.any()]
    if naive and zoned:
        raise ValueError(
            f"{naive[0]}, which has no time zone, though others do ({zoned[0]}); pass timezone=, "
            "the zone of the times that have none"
        )

"""Timestamps as whole milliseconds since 1970, and the clock on which they are counted."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, show
from binaryseq.frames import in_zone

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000

# Text is read by its layout, which is the text with 0 for each digit. A column has few layouts,
# so this is many times faster than pandas is with offsets, or with the day first.
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>00?):(?P<minute>00)(?::(?P<second>00)(?:[.,](?P<part>0{1,3})0*)?)?"
    r" *(?P<half>[AP]M)? *(?P<zone>Z|UTC|GMT|(?P<sign>[-+])(?P<hours>00)(?::?(?P<minutes>00))?)?)?"
)
_LAYOUTS = [
    re.compile(rf"\s*{date}{_CLOCK}\s*", re.IGNORECASE)
    for date in (
        r"(?P<year>0000)[-/.:](?P<month>00?)[-/.:](?P<day>00?)",
        r"(?P<first>00?)[-/.](?P<next>00?)[-/.](?P<year>0000)",
    )
]
_WIDTH, _BLOCK = 40, 2**14  # the bytes of a cell, and the cells that are read at once
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_MONTHS = np.arange(-1970 * 12, 8031 * 12).astype("M8[M]").astype("M8[D]").astype(np.int32)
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
    row = int(np.argmax(rows))
    held = "is empty" if pd.isna(value := values.iloc[row]) else f"has {show(value)}"
    return f"{table}: column {show(values.name)} {held} in row {show(values.index[row])}"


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
        stamps = _from_text(values, table, dayfirst)
    if (bad := (stamps.reading < _EARLIEST) | (stamps.reading > _LATEST)).any():
        raise ValueError(f"{stamps.cell(bad)}, which is not between the years 1700 and 2250")
    return stamps


def _milliseconds(dates: pd.DatetimeIndex) -> Array:
    plain = dates if dates.tz is None else dates.tz_convert(None)
    return plain.to_numpy().astype("M8[ms]").view(np.int64)


def _from_text(values: pd.Series, table: str, dayfirst: bool | None) -> Stamps:
    readings = np.full((2, len(values)), _BAD)  # with the day first, and with the month first
    offset, zoned = np.zeros(len(values), dtype=np.int64), np.zeros(len(values), dtype=bool)
    for first in range(0, len(values), _BLOCK):
        text = _ascii(values.iloc[first : first + _BLOCK].to_numpy(dtype=object))
        layouts = np.frombuffer(text.tobytes().translate(_ZEROS), dtype=text.dtype)
        left = np.arange(len(text))
        while len(left):
            layout = layouts[0].decode("latin-1")
            found = _LAYOUTS[0].fullmatch(layout) or _LAYOUTS[1].fullmatch(layout)
            if not found or len(layout) == _WIDTH:
                raise ValueError(
                    f"{cell(table, values, np.arange(len(values)) == first + left[0])}, which is "
                    "not a date or time such as '2024-05-31 22:15'; write it so, or convert the "
                    "column with pd.to_datetime and its format"
                )
            if layouts.tobytes() == layouts[:1].tobytes() * len(text):
                rows: Any = slice(first, first + _BLOCK)
                cells, left = text, left[:0]
            else:
                same = layouts == layouts[0]
                rows, cells = first + left[same], text[left[same]]
                left, layouts = left[~same], layouts[~same]
            digits = cells.view(np.uint8).reshape(-1, _WIDTH)
            readings[0, rows], readings[1, rows], offset[rows] = _fields(digits, found)
            zoned[rows] = found["zone"] is not None
    bad = readings == _BAD
    if dayfirst is None:
        if not bad.any() and (differ := readings[0] != readings[1]).any():
            raise ValueError(
                f"{cell(table, values, differ)}, in which the day or the month may come first; "
                "write the year first, or give from_records dayfirst=True or dayfirst=False"
            )
        dayfirst = bad[0].sum() <= bad[1].sum()
    if bad[order := 0 if dayfirst else 1].any():
        other = not bad[1 - order, np.argmax(bad[order])]
        raise ValueError(
            f"{cell(table, values, bad[order])}, which is not a possible date or time"
            + f" with the {'day' if dayfirst else 'month'} first" * other
        )
    return Stamps(table, values, readings[order], offset, zoned)


def _ascii(cells: Array) -> Array:
    try:
        return cells.astype(f"S{_WIDTH}")
    except UnicodeEncodeError:  # such as a no-break space
        plain = [unicodedata.normalize("NFKC", str(c)).encode("ascii", "replace") for c in cells]
        return np.array(plain, dtype=f"S{_WIDTH}")


def _fields(digits: Array, layout: re.Match[str]) -> tuple[Array, Array, Any]:
    """Read cells of one layout with the day first and with the month first, and their offsets."""

    def number(name: str) -> Any:
        total: Any = np.int32(0)
        for place in range(*layout.span(name)):
            total = total * 10 + (digits[:, place] & 15).astype(np.int32)
        return total

    year, hour, minute, second, hours, minutes = map(
        number, ("year", "hour", "minute", "second", "hours", "minutes")
    )
    valid = (minute < 60) & (second < 60) & (hours < 24) & (minutes < 60)
    if layout["half"]:
        valid, hour = valid & (hour <= 12), hour % 12 + 12 * (layout["half"].upper() == "PM")
    part = number("part") * 10 ** (3 - len(layout["part"] or ""))
    clock = ((hour * 60 + minute) * 60 + second) * 1000 + part
    valid = valid & (clock <= DAY)

    def reading(day: Array, month: Array) -> Array:
        index = year * 12 + np.clip(month, 1, 12) - 1
        date = _MONTHS.take(index) + day - 1
        real = (month >= 1) & (month <= 12) & (day >= 1) & (date < _MONTHS.take(index + 1))
        return np.where(valid & real, date.astype(np.int64) * DAY + clock, _BAD)

    offset = (hours * 60 + minutes) * (-MINUTE if layout["sign"] == "-" else MINUTE)
    if layout.re is _LAYOUTS[0]:
        return (only := reading(number("day"), number("month"))), only, offset
    one, two = number("first"), number("next")
    return reading(one, two), reading(two, one), offset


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
    try:
        if not isinstance(timezone, int | float):
            return pd.Timestamp("2000-01-01", tz=timezone).tz
    except (KeyError, ValueError, TypeError, OSError):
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

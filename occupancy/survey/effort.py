"""When each site was watched, cut into occasions. Times are milliseconds."""

import datetime
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, check_option, show
from occupancy.survey.textfile import VISIT_LIMIT
from occupancy.survey.timestamps import DAY, HOUR, Clock

type Align = Literal["site", "calendar"]


class Periods(NamedTuple):
    """Stretches of time, each of which belongs to a site or to a deployment."""

    owner: Array
    start: Array
    end: Array

    def without(self, gaps: list[Periods]) -> Periods:
        """Join each owner's periods and cut out its gaps. The result is in order."""
        parts = [self, *gaps]
        owner = np.concatenate([np.tile(part.owner, 2) for part in parts])
        time = np.concatenate([np.r_[part.start, part.end] for part in parts])
        step = np.concatenate([np.repeat([1, -1], len(part.owner)) for part in parts])
        order = np.lexsort((time, owner))
        owner, time, step, own = owner[order], time[order], step[order], order < 2 * len(self.owner)
        settled = np.r_[(np.diff(owner) != 0) | (np.diff(time) != 0), True][: len(time)]
        on = (np.cumsum(step * own) > 0) & (np.cumsum(step * ~own) == 0)
        change = np.diff(on[settled].astype(int), prepend=0)
        owner, time = owner[settled], time[settled]
        return Periods(owner[change > 0], time[change > 0], time[change < 0])


@dataclass(frozen=True)
class Calendar:
    """How long an occasion is, when a day starts, and whether the sites share their occasions."""

    length: int
    day_start: int
    shared: bool

    @classmethod
    def read(cls, occasion: Any, day_start: Any, align: Align) -> Calendar:
        check_option("align", align, Align)
        try:
            length = pd.Timedelta(occasion, "D" if _is_number(occasion) else None)
        except ValueError, TypeError, OverflowError:
            length = pd.NaT
        if not length >= pd.Timedelta(seconds=1):
            raise ValueError(
                "occasion must be a number of days, or a fixed length of a second or more such as "
                f"'7D' or '12h'; got {occasion!r}"
            )
        hours = day_start
        if isinstance(day_start, str | datetime.time):
            found = re.fullmatch(r"(\d\d?):([0-5]\d)(:00)?", str(day_start))
            hours = found and int(found[1]) + int(found[2]) / 60
        if not (_is_number(hours) and 0 <= hours < 24):
            raise ValueError(
                "day_start must be an hour below 24, or a time of day such as '12:00'; got "
                f"{day_start!r}"
            )
        return cls(round(length.total_seconds() * 1000), round(hours * HOUR), align == "calendar")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def _runs(first: Array, lengths: Array) -> tuple[Array, Array]:
    """Count on from each `first`. Give the run that each number is in, and the numbers."""
    run = np.arange(len(first)).repeat(lengths)
    return run, np.arange(len(run)) + (first - np.cumsum(lengths) + lengths)[run]


class Occasions:
    """The rows of the table, from each site's first start to its last end.

    The sites' surveys are laid end to end on one line, so that one search serves them all.
    """

    def __init__(
        self, deployed: Periods, watched: Periods, calendar: Calendar, clock: Clock, sites: pd.Index
    ) -> None:
        each, length = np.arange(len(sites)), calendar.length
        self.first = pd.Series(deployed.start).groupby(deployed.owner).min().to_numpy()
        self.last = pd.Series(deployed.end).groupby(deployed.owner).max().to_numpy()
        first, last = clock.readings(self.first, each), clock.readings(self.last, each)
        origin = np.full_like(first, first.min()) if calendar.shared else first
        origin = origin - (origin - calendar.day_start) % DAY
        before = (first - origin) // length
        number = np.maximum(-((origin - last) // length) - before, 1)
        if number.sum() > VISIT_LIMIT:
            longest = np.argmax(number)
            since, until = np.array([first[longest], last[longest]], "M8[ms]").astype("M8[D]")
            raise SizeLimitError(
                f"the table would have {number.sum():,} rows, and the limit is {VISIT_LIMIT:,}; "
                f"site {show(sites[longest])} runs from {since} to {until}. Check the dates, or "
                "use longer occasions"
            )
        self.site, place = _runs(before, number)
        self.visit = place + 1 - (before.min() if calendar.shared else before[self.site])
        self.date = origin[self.site] + place * length

        room = self.last - self.first + 1
        self._shift = np.cumsum(room) - room - self.first
        begins = clock.instants(self.date, self.site)
        begins = np.clip(begins, self.first[self.site], self.last[self.site])
        self._edges = np.r_[begins + self._shift[self.site], room.sum()]
        # A period before all the others gives every search something to find.
        self._start = np.r_[-2, watched.start + self._shift[watched.owner]]
        self._end = np.r_[-2, watched.end + self._shift[watched.owner]]
        period = np.searchsorted(self._start, self._edges, "right") - 1
        to_come = np.maximum(self._end[period] - self._edges, 0)
        self.effort = np.diff(np.cumsum(self._end - self._start)[period] - to_come) / DAY

    def rows(self, site: Array, time: Array) -> Array:
        """Find each record's row, or -1 if its site was not watched then."""
        # The answer changes only at these marks, so it is worked out once for each.
        marks = np.unique(np.r_[self._edges, self._start, self._end, self._end + 1])
        end = self._end[np.searchsorted(self._start, marks, "right") - 1]
        row = np.searchsorted(self._edges, marks - (marks == end), "right") - 1
        row[marks > end] = -1
        watched = (time >= self.first[site]) & (time <= self.last[site])
        line = np.where(watched, time + self._shift[site], -1)
        return row[np.searchsorted(marks, line, "right") - 1]

    def longest(self, running: Periods, site: Array) -> Array:
        """Find the deployment that ran for longest in each row, or -1 if there was no effort."""
        start, end = (time + self._shift[site[running.owner]] for time in running[1:])
        first = np.searchsorted(self._edges, start, "right") - 1
        number = np.searchsorted(self._edges, end) - first
        if number.sum() > 2 * VISIT_LIMIT:
            raise SizeLimitError(
                f"the deployments have {number.sum():,} occasions between them, and with columns "
                f"that vary within a site the limit is {2 * VISIT_LIMIT:,}; remove those columns"
            )
        run, row = _runs(first, number)
        time = np.minimum(end[run], self._edges[row + 1]) - np.maximum(start[run], self._edges[row])
        totals = pd.Series(time).groupby([row, running.owner[run]]).sum()
        best = totals.sort_values(ascending=False, kind="stable").index.to_frame().to_numpy()
        rows, places = np.unique(best[:, 0], return_index=True)
        found = np.full(len(self.site), -1)
        found[rows] = best[places, 1]
        return np.where(self.effort > 0, found, -1)

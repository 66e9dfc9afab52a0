"""From timestamped records and deployments to a row for each occasion."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import (
    AmbiguousDataWarning,
    Array,
    MissingDataWarning,
    SizeLimitError,
    check_option,
    counted,
    listing,
    show,
    warn,
)
from binaryseq.tables import as_frame, column, group_codes, match, unified
from occupancy.survey.effort import Align, Calendar, Occasions, Periods
from occupancy.survey.species import Species, each_species, recorded_species
from occupancy.survey.textfile import VISIT_LIMIT
from occupancy.survey.timestamps import (
    DAY,
    Clock,
    Stamps,
    cell,
    read_stamps,
    read_zone,
    require_one_kind,
)
from occupancy.survey.wide import covariate_values

type Strays = Literal["raise", "drop"]

_PROBLEM = re.compile(r"problem(\d+)[._](from|to)", re.IGNORECASE)


def from_records(
    records: Any,
    deployments: Any,
    occasion: Any = "7D",
    site: Any = "site",
    time: Any = "time",
    start: Any = "start",
    end: Any = "end",
    *,
    species: Any = None,
    by_species: bool = False,
    species_column: Any = None,
    individuals: Any = None,
    outages: Any = None,
    day_start: Any = 0,
    timezone: Any = None,
    align: Align = "site",
    whole_last_day: bool = False,
    dayfirst: bool | None = None,
    strays: Strays = "raise",
) -> pd.DataFrame:
    """Turn timestamped records and deployments into a row for each site and occasion.

    Parameters
    ----------
    records : DataFrame
        A row for each record, in pandas or polars.
    deployments : DataFrame
        A row for each time that a camera was out. Where a site's deployments overlap, the time
        counts once. Columns ``Problem1_from``, ``Problem1_to`` and so on are that camera's
        outages, and all others are covariates.
    occasion : str, Timedelta or float, default "7D"
        The length of an occasion on the local clock. A number is days.
    site : column, default "site"
        The site, in every table.
    time : column, default "time"
        When a record was made.
    start, end : column, default "start" and "end"
        When a deployment or an outage began and ended. A record at either instant counts.
    species : label or list of labels, optional
        Whose records count, in any letter case. It is needed if the records have several.
    by_species : bool, default False
        Whether to give each of the `species`, by default all that are named, rows of its own for
        every site and occasion. The table then begins with a column ``species``.
    species_column : column, optional
        By default any with a name such as ``species``, ``scientificName`` or ``common_name``.
    individuals : column, optional
        The number of animals in each record, to be summed. An empty cell is 1.
    outages : DataFrame, optional
        When no camera at a site worked, with the columns `site`, `start` and `end`.
    day_start : float or str, default 0
        When a day starts: 12 or ``"12:00"`` keeps each night in one occasion.
    timezone : str or tzinfo, optional
        The local clock, and the zone of times that have none. By default the zone of `start`, or
        the offset of each site's first start.
    align : {"site", "calendar"}, default "site"
        Count occasions from each site's first day, or from the first day of the whole survey.
    whole_last_day : bool, default False
        Whether an `end` with no clock time means the close of that day, and not its beginning.
    dayfirst : bool, optional
        Whether the text ``01/02/2024`` is in February. It is needed if a column does not show it,
        and for years of two digits.
    strays : {"raise", "drop"}, default "raise"
        A record with no time, at an unknown site, outside every deployment or in an outage is an
        error, or is left out with a warning. So is a deployment with no start or no end.

    Returns
    -------
    DataFrame
        ``site``, ``visit`` from 1, ``date`` (the occasion's start on the local clock), ``y``,
        ``count`` (of records), ``effort`` in days, any ``individuals``, and the covariates. With
        no effort, ``y`` and ``count`` are NaN. ``attrs["strays"]`` lists any rows left out.

    See Also
    --------
    read_camtrap_dp : The same table from a Camtrap DP package.

    Examples
    --------
    >>> from occupancy import from_records
    >>> records = {"site": ["a", "a"], "time": ["2024-05-02 23:10", "2024-05-03 04:30"]}
    >>> deployments = {"site": ["a"], "start": ["2024-05-01 12:00"], "end": ["2024-05-10 06:00"]}
    >>> from_records(records, deployments)
      site  visit       date    y  count  effort
    0    a      1 2024-05-01  1.0    2.0    6.50
    1    a      2 2024-05-08  0.0    0.0    2.25
    """
    calendar = Calendar.read(occasion, day_start, align)
    check_option("strays", strays, Strays)
    for role, name in {"site": site, "time": time, "start": start, "end": end}.items():
        if np.ndim(name):
            raise TypeError(f"{role} must be the name of one column; got {type(name).__name__}")
    frame = as_table(records, "records")
    places, times = column(frame, site, "records"), column(frame, time, "records")
    wanted = frame, species, species_column
    kinds = each_species(*wanted) if by_species else Species.pooled(recorded_species(*wanted))
    chosen = kinds.codes >= 0
    placed_out = as_table(deployments, "deployments")
    idle = idle_deployments(placed_out, (start, end), "deployments", strays)
    survey = Survey(placed_out[~idle], (site, start, end), dayfirst)
    survey.add_outages(as_table(outages, "outages"), (site, start, end))

    timed = chosen & ~blank(times)
    stamps = read_stamps(times if timed.all() else times[timed], "records", dayfirst)
    occasions = survey.occasions(stamps, calendar, timezone, whole_last_day)
    codes = positions(places, survey.sites)
    instants, row = np.zeros(len(frame), dtype=np.int64), np.full(len(frame), -1)
    instants[timed] = survey.clock.place(stamps, exact=False)
    placed = timed & (codes >= 0)
    row[placed] = occasions.rows(codes[placed], instants[placed])

    outside, unknown = placed & (row < 0), chosen & (codes < 0)
    faults = {
        f"at an unknown site ({listing(places[unknown].unique())})": unknown,
        "with no time": chosen & ~timed & ~unknown,
        "outside every deployment, or in an outage": outside,
    }
    hint = survey.last_day_hint(codes[outside], instants[outside])
    dropped = report_strays(faults, times, "records", strays, hint)
    kept = row >= 0
    sizes = None
    if individuals is not None:
        sizes = read_sizes(column(frame, individuals, "individuals")[kept], "records")
    return survey.table(occasions, row[kept], kinds.at(kept), sizes, dropped)


def as_table(data: Any, name: str) -> pd.DataFrame:
    """Take a table, which may have no rows, without its blank lines."""
    if data is None and name == "outages":
        return pd.DataFrame()
    if isinstance(data, Mapping):
        data = pd.DataFrame(data)
    if not hasattr(data, "columns"):
        raise TypeError(f"{name} must be a data frame or a dict; got {type(data).__name__}")
    return without_blank_rows(as_frame(data) if len(data) else pd.DataFrame(columns=data.columns))


def without_blank_rows(frame: pd.DataFrame) -> pd.DataFrame:
    empty = np.arange(len(frame))
    for j in range(frame.shape[1]):
        cells = frame.iloc[:, j]
        empty = empty[blank(cells if len(empty) == len(frame) else cells.iloc[empty])]
    return frame.iloc[np.delete(np.arange(len(frame)), empty)] if len(empty) else frame


def blank(values: pd.Series) -> Array:
    missing = values.isna().to_numpy()
    if values.dtype.kind not in "OU":
        return missing
    return missing | (values == "").to_numpy(dtype=bool, na_value=False)


def positions(values: pd.Series, known: Iterable[Any]) -> Array:
    """Give each value's position among the `known` labels, or -1."""
    codes, found = pd.factorize(values)
    return np.r_[match(found.tolist(), known), -1][codes]


def read_sizes(values: pd.Series, table: str) -> Array:
    """Read numbers of animals. A record that gives none has one at least."""
    codes, found = pd.factorize(values.mask(blank(values)))
    numbers = pd.to_numeric(pd.Series(found.tolist(), dtype=object), errors="coerce")
    sizes = np.r_[numbers.to_numpy(dtype=float), 1.0][codes]
    if (bad := ~np.isfinite(sizes) | (sizes < 1) | (sizes > np.floor(sizes))).any():
        raise ValueError(
            f"{cell(table, values, bad)}; a number of animals must be whole, and 1 or more"
        )
    return sizes


def idle_deployments(frame: pd.DataFrame, ends: Iterable[Any], table: str, strays: Strays) -> Array:
    """Mark the deployments that lack a start or an end, after an error or a warning."""
    idle = np.zeros(len(frame), dtype=bool)
    for values in (column(frame, key, table) for key in ends):
        idle |= blank(values)
        if idle.any() and (strays == "raise" or idle.all()):
            raise ValueError(
                f"{cell(table, values.mask(idle), idle)}; fill it in, or to leave out the "
                "deployments that never ran, pass strays='drop'"
            )
    if idle.any():
        warn(
            f"Left out of {table}: {counted(int(idle.sum()), 'deployment')} with no start or no "
            f"end, in row {listing(frame.index[idle], 20)}.",
            MissingDataWarning,
        )
    return idle


def report_strays(
    faults: dict[str, Array], times: pd.Series, table: str, strays: Strays, hint: str = ""
) -> list[Any]:
    """Name the rows that have each fault, in an error or a warning, and give them all."""
    parts = [
        f"{counted(int(rows.sum()), 'record')} {fault}, in row {listing(times.index[rows])}"
        for fault, rows in faults.items()
        if rows.any()
    ]
    if not parts:
        return []
    found = f"{'; '.join(parts)}.{hint}"
    if strays == "raise":
        raise ValueError(f"{table}: {found} To leave such records out, pass strays='drop'")
    warn(f"Left out of {table}: {found} See attrs['strays'] for every row.", MissingDataWarning)
    return times.index[np.any([*faults.values()], axis=0)].tolist()


# The deployments or sites that were out of action, and from when to when.
type Outages = tuple[Array, list[Stamps]]


class Survey:
    """The sites, their deployments and outages, and the table that is made for them."""

    def __init__(
        self,
        deployments: pd.DataFrame,
        names: tuple[Any, Any, Any],
        dayfirst: bool | None,
        table: str = "deployments",
    ) -> None:
        site, *ends = names
        self.dayfirst, stamps = dayfirst, self._stamps
        if not len(deployments):
            raise ValueError(f"{table} has no rows")
        self.site, self.sites = group_codes([column(deployments, site, table)], table)
        self.deployed = stamps(deployments, ends, table)
        problems: dict[str, dict[str, Any]] = {}
        for name in deployments.columns:
            if found := _PROBLEM.fullmatch(str(name).strip()):
                problems.setdefault(found[1], {})[found[2].lower()] = name
        self.problems, self.outages = list[Outages](), list[Outages]()
        taken = [*names]
        for number, pair in problems.items():
            keys = [pair.get(side, f"Problem{number}_{side}") for side in ("from", "to")]
            empty = [blank(column(deployments, key, table)) for key in keys]
            rows = np.flatnonzero(~(empty[0] & empty[1]))
            self.problems.append((rows, stamps(deployments.iloc[rows], keys, table)))
            taken += keys
        self.covariates = deployments.drop(columns=taken)

    def _stamps(self, frame: pd.DataFrame, keys: Iterable[Any], table: str) -> list[Stamps]:
        return [read_stamps(column(frame, key, table), table, self.dayfirst) for key in keys]

    def add_outages(
        self, frame: pd.DataFrame, names: tuple[Any, Any, Any], cameras: pd.Series | None = None
    ) -> None:
        """Take in the times when sites were not watched, or else when these `cameras` failed."""
        if not len(frame):
            return
        places = column(frame, names[0], "outages")
        if ((codes := positions(places, self.sites if cameras is None else cameras)) < 0).any():
            raise ValueError(f"{cell('outages', places, codes < 0)}, which has no deployment")
        kind = self.outages if cameras is None else self.problems
        kind.append((codes, self._stamps(frame, names[1:], "outages")))

    def occasions(
        self, records: Stamps, calendar: Calendar, timezone: Any, whole_last_day: bool
    ) -> Occasions:
        """Settle the clock, find when each deployment ran, and cut that into occasions."""
        self.clock = self._clock(records, calendar, timezone)
        self.whole_last_day, each = whole_last_day, np.arange(len(self.site))
        self.periods = self._periods(self.site, self.site, *self.deployed)
        gaps = [self._outages(rows, self.site[rows], *ends) for rows, ends in self.problems]
        self.running = Periods(each, *self.periods[1:]).without(gaps)
        gaps = [self._outages(site, site, *ends) for site, ends in self.outages]
        watched = Periods(self.site[self.running.owner], *self.running[1:]).without(gaps)
        return Occasions(self.periods, watched, calendar, self.clock, self.sites)

    def _clock(self, records: Stamps, calendar: Calendar, timezone: Any) -> Clock:
        start = self.deployed[0]
        order = np.lexsort((start.reading - start.offset, self.site))
        offsets = start.offset[order[np.unique(self.site[order], return_index=True)[1]]]
        if timezone is not None:
            return Clock(read_zone(timezone), offsets)
        gaps = [stamps for _, ends in self.problems + self.outages for stamps in ends]
        require_one_kind([records, *self.deployed, *gaps])
        universal = str(start.zone) in ("None", "UTC") and not start.offset.any()
        if start.zoned.any() and universal and (calendar.day_start or records.offset.any()):
            warn(
                f"Days were counted in UTC, as column {show(start.values.name)} is. Pass "
                "timezone= to count them on the local clock, or timezone='UTC' if this is right.",
                AmbiguousDataWarning,
            )
        return Clock(start.zone, offsets)

    def _periods(self, owner: Array, site: Array, start: Stamps, end: Stamps) -> Periods:
        first, last = self.clock.place(start), self.clock.place(end)
        if self.whole_last_day:
            dated = end.reading % DAY == 0
            reading = self.clock.readings(last[dated], site[dated])
            last[dated] = self.clock.instants(reading + DAY, site[dated])
        if (bad := last < first).any():
            raise ValueError(
                f"{end.cell(bad)}, which is before its start, "
                f"{show(start.values.iloc[np.argmax(bad)])}"
            )
        return Periods(owner, first, last)

    def _outages(self, owner: Array, site: Array, start: Stamps, end: Stamps) -> Periods:
        gaps = self._periods(owner, site, start, end)
        if (bad := (gaps.start == gaps.end) & (end.reading % DAY == 0)).any():
            raise ValueError(
                f"{end.cell(bad)}, so the outage ends as it starts; give clock times, or pass "
                "whole_last_day=True to include the day that an end names"
            )
        return gaps

    def last_day_hint(self, site: Array, time: Array) -> str:
        """Say so if some of these strays are on a last day that has no clock time."""
        dated = (self.deployed[1].reading % DAY == 0) & (not self.whole_last_day)
        ends = pd.DataFrame({"site": self.site[dated], "time": self.periods.end[dated], "on": 1})
        found = pd.DataFrame({"site": site, "time": time}).sort_values("time")
        near = pd.merge_asof(found, ends.sort_values("time"), "time", by="site", tolerance=DAY - 1)
        if not near["on"].count():
            return ""
        return (
            f" An end with no clock time is the beginning of that day, which leaves out "
            f"{counted(near['on'].count(), 'record')}; whole_last_day=True includes the day."
        )

    def table(
        self,
        occasions: Occasions,
        rows: Array,
        species: Species,
        sizes: Array | None,
        strays: list[Any],
    ) -> pd.DataFrame:
        """Count the records, which fall in these `rows`, and add the covariates."""
        n, copies = len(occasions.site), 1 if species.labels is None else len(species.labels)
        if n * copies > VISIT_LIMIT:
            raise SizeLimitError(
                f"{copies:,} species at {n:,} occasions pass the limit of {VISIT_LIMIT:,} rows; "
                "list fewer in species=, or use longer occasions"
            )
        each = slice(None) if copies == 1 else np.tile(np.arange(n), copies)

        def total(weights: Array | None) -> Array:
            sums = np.bincount(species.codes * n + rows, weights, n * copies)
            return np.where(occasions.effort[each] > 0, sums, np.nan)

        count = total(None)
        columns: dict[Any, Any] = (
            {} if species.labels is None else {"species": species.labels.repeat(n)}
        )
        columns |= {
            "site": self.sites[occasions.site[each]],
            "visit": occasions.visit[each],
            "date": occasions.date.astype("M8[ms]").astype("M8[ns]")[each],
            "y": np.minimum(count, 1.0),
            "count": count,
            "effort": occasions.effort[each],
        } | ({} if sizes is None else {"individuals": total(sizes)})
        longest = None
        for name, cells in self.covariates.items():
            if str(name).startswith("Unnamed: ") and cells.isna().all():
                continue  # from a separator at the end of each line
            values = unified(covariate_values(cells))
            codes, known = pd.factorize(values)[0], np.flatnonzero(values.notna().to_numpy())
            example = np.full(len(self.sites), -1)
            example[self.site[known]] = known
            source = example[occasions.site]
            if (codes[known] != codes[example[self.site[known]]]).any():
                if longest is None:
                    longest = occasions.longest(self.running, self.site)
                source = longest
            new = name
            while new in columns or (new != name and new in self.covariates):
                new = f"{new}_2"
            if new != name:
                warn(
                    f"The table already has a column {show(name)}, so that of the deployments is "
                    f"{show(new)}.",
                    AmbiguousDataWarning,
                )
            columns[new] = values.array.take(source[each], allow_fill=True)
        table = pd.DataFrame(columns)
        table.attrs = {"strays": strays} if strays else {}
        return table

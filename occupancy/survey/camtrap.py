"""Camera Trap Data Packages, version 1.0."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import AmbiguousDataWarning, Array, check_option, counted, listing, warn
from binaryseq.tables import require_complete, unified
from occupancy.survey.datapackage import OPTIONAL, REQUIRED, Package
from occupancy.survey.effort import Align, Calendar
from occupancy.survey.records import (
    Strays,
    Survey,
    as_table,
    idle_deployments,
    positions,
    read_sizes,
    report_strays,
)
from occupancy.survey.species import Species, listed_species, plain
from occupancy.survey.textfile import FilePath
from occupancy.survey.timestamps import Clock, cell, read_stamps

type Level = Literal["auto", "event", "media"]
type Issues = Literal["warn", "keep", "drop"]

_TYPES = ["animal", "human", "vehicle", "blank", "unknown", "unclassified"]


def read_camtrap_dp(
    folder: FilePath,
    species: Any = None,
    occasion: Any = "7D",
    *,
    by_species: bool = False,
    site: str | None = None,
    level: Level = "auto",
    timestamp_issues: Issues = "warn",
    outages: Any = None,
    day_start: Any = 0,
    timezone: Any = None,
    align: Align = "site",
    strays: Strays = "raise",
) -> pd.DataFrame:
    """Read a Camtrap DP 1.0 package into a row for each site and occasion.

    Parameters
    ----------
    folder : path
        The package's folder, or its datapackage.json. Only files inside the folder are read.
    species : str or list of str
        A scientific name, or a vernacular one that the package lists, in any letter case.
    occasion : str, Timedelta or float, default "7D"
        The length of an occasion on the local clock. A number is days.
    by_species : bool, default False
        Whether to give each of the `species`, by default every animal, rows of its own.
    site : str, optional
        The column of the deployments that identifies a site. By default ``locationID``; where
        that is empty ``locationName``, and then ``deploymentID``.
    level : {"auto", "event", "media"}, default "auto"
        Which observations count. By default those of events, and those of media files that
        belong to no classified event.
    timestamp_issues : {"warn", "keep", "drop"}, default "warn"
        Keep the deployments that have ``timestampIssues``, with or without a warning, or leave
        them out with their observations.
    outages : DataFrame, optional
        When cameras did not work: ``start``, ``end``, and ``deploymentID`` for one camera, or
        ``site`` (or the `site` column) for all of a site's.
    day_start : float or str, default 0
        When a day starts: 12 or ``"12:00"`` keeps each night in one occasion.
    timezone : str or tzinfo, optional
        The local clock. By default the offset of each site's first ``deploymentStart``.
    align : {"site", "calendar"}, default "site"
        Count occasions from each site's first day, or from the first day of the whole survey.
    strays : {"raise", "drop"}, default "raise"
        An observation with no time, outside its deployment or of an unknown one is an error, or is
        left out with a warning. So is a deployment with no start or no end. Rows are numbered as
        in a spreadsheet, where the header is row 1.

    Returns
    -------
    DataFrame
        As from `from_records`. ``count`` is the number of events, and ``individuals`` the number
        of animals in them. The deployments' columns follow, unless they are empty.

    See Also
    --------
    from_records : The same table from data frames.

    Examples
    --------
    >>> from occupancy import read_camtrap_dp
    >>> table = read_camtrap_dp("survey", "Vulpes vulpes", day_start=12)  # doctest: +SKIP
    """
    calendar = Calendar.read(occasion, day_start, align)
    check_option("level", level, Level)
    check_option("timestamp_issues", timestamp_issues, Issues)
    check_option("strays", strays, Strays)
    package = Package(Path(folder))
    deployments, source = package.table("deployments")
    names = site or "locationID", "deploymentStart", "deploymentEnd"
    deployments = deployments[~idle_deployments(deployments, names[1:], source, strays)]
    deployments = _typed(deployments, source)
    ids = _identifiers(deployments["deploymentID"], source)
    if site is None:
        deployments = deployments.assign(locationID=_sites(deployments, source))
    observations, file = package.table("observations")
    owner = positions(observations["deploymentID"], ids)
    strangers = observations["deploymentID"][owner < 0]
    doubtful = _doubtful(deployments, timestamp_issues)
    wanted = ~np.r_[doubtful, False][owner]
    deployments, owner = deployments[~doubtful], np.r_[np.cumsum(~doubtful) - 1, -1][owner]
    survey = Survey(deployments, names, None, source)
    stops = as_table(outages, "outages")
    key = next((k for k in ("deploymentID", names[0]) if k in stops), "site")
    cameras = deployments["deploymentID"] if key == "deploymentID" else None
    survey.add_outages(stops, (key, "start", "end"), cameras)

    event = _choices(observations["observationLevel"], ["media", "event"], file) == 1
    kind = _choices(observations["observationType"], _TYPES, file)
    kinds = _species(observations["scientificName"], kind, species, by_species, file, package)
    chosen = _of_animals(observations, wanted & (kinds.codes >= 0), kind, file)
    if level != "auto":
        if not (at_level := event == (level == "event")).any():
            raise ValueError(f"{file} has no observations at level={level!r}")
        chosen &= at_level
    observations = observations.filter(["eventStart", *OPTIONAL["observations"]])
    seen, own = _rows(observations.drop(columns="eventEnd", errors="ignore"), chosen), owner[chosen]
    series = kinds.codes * len(ids) + owner  # a species at one deployment
    timed = seen["eventStart"].notna().to_numpy()
    stamps = read_stamps(seen["eventStart"][timed], file, None)
    for times in (*survey.deployed, stamps):
        if timezone is None and not times.zoned.all():
            raise ValueError(
                f"{times.cell(~times.zoned)}, but Camtrap DP needs an offset such as Z or +01:00; "
                "pass timezone=, the zone of the times that have none"
            )
    occasions = survey.occasions(stamps, calendar, timezone, False)
    time, media = np.zeros(len(seen), dtype=np.int64), ~event[chosen]
    time[timed] = survey.clock.place(stamps, exact=False)
    counts = np.ones(len(seen), dtype=bool)
    if level == "auto" and media.any():
        classified = wanted & event & (kind != _TYPES.index("unclassified")) & (owner >= 0)
        events = observations.filter(["eventID", "eventStart", "eventEnd"])[classified]
        files = _rows(seen.filter(["eventID"]), media), time[media]
        owners = np.array([owner, np.where(chosen, series, -1)])
        counts[media] = ~_in_events(
            *files, owners[:, chosen][:, media], events, owners[:, classified], survey.clock, file
        )

    row = occasions.rows(survey.site[own], time)
    outside = (time < survey.periods.start[own]) | (time > survey.periods.end[own]) | (row < 0)
    unknown = counts & (own < 0)
    faults = {
        f"of an unknown deployment ({listing(strangers[seen.index[unknown]].unique())})": unknown,
        "with no time": counts & ~timed & ~unknown,
        "outside the deployment's start and end, or in an outage": counts
        & timed
        & outside
        & ~unknown,
    }
    dropped = report_strays(faults, seen["eventStart"], file, strays)
    counts &= timed & ~outside & ~unknown
    kept = np.flatnonzero(chosen)[counts]
    first, sizes = _records(_rows(seen, counts), series[kept], time[counts], media[counts], file)
    return survey.table(occasions, row[counts][first], kinds.at(kept[first]), sizes, dropped)


def _species(
    names: pd.Series, kind: Array, species: Any, apart: bool, file: str, package: Package
) -> Species:
    def find(wanted: Any) -> Array:
        return listed_species(names, wanted, file, package.taxa())

    if species is not None:
        return Species.listed(species, find, file) if apart else Species.pooled(find(species))
    if not apart:
        raise ValueError("name a species, or pass by_species=True for a table of all")
    animals, codes = kind == _TYPES.index("animal"), np.full(len(names), -1)
    codes[animals], labels = Species.every(names[animals], file)
    return Species(codes, labels)


def _choices(values: pd.Series, allowed: list[str], file: str) -> Array:
    """Give each value's position in the standard's list."""
    codes, found = pd.factorize(values)
    places = np.r_[pd.Index(allowed).get_indexer([*map(plain, found)]), -1][codes]
    if (places < 0).any():
        raise ValueError(f"{cell(file, values, places < 0)}; it must be one of {listing(allowed)}")
    return places


def _typed(deployments: pd.DataFrame, file: str) -> pd.DataFrame:
    """Read the standard's flags, and leave out the optional columns that are empty."""
    columns = {}
    for name, values in deployments.items():
        given = values.dropna()
        if name in ("timestampIssues", "baitUse"):
            flags = _choices(given, ["false", "true", "0", "1"], file) % 2 == 1
            values = pd.Series(flags, given.index).reindex(values.index)
        if len(given) or name in REQUIRED["deployments"]:
            columns[name] = values
    return pd.DataFrame(columns)


def _identifiers(values: pd.Series, file: str) -> pd.Series:
    require_complete(values, values.isna().to_numpy(), file)
    if (repeated := values.duplicated().to_numpy()).any():
        raise ValueError(f"{cell(file, values, repeated)}, as an earlier row does")
    return values


def _doubtful(deployments: pd.DataFrame, issues: Issues) -> Array:
    """Mark the deployments to leave out for their timestamps."""
    flags = deployments.get("timestampIssues", pd.Series(False, deployments.index))
    flagged = flags.isin([True]).to_numpy()
    if flagged.any() and issues == "warn":
        warn(
            f"Deployment {listing(deployments['deploymentID'][flagged])} has timestampIssues, so "
            "its records may be in the wrong occasions. They were kept; pass "
            "timestamp_issues='drop' or 'keep'.",
            AmbiguousDataWarning,
        )
    if flagged.all() and len(flagged) and issues == "drop":
        raise ValueError("every deployment has timestampIssues, so none would be left")
    return flagged & (issues == "drop")


def _sites(deployments: pd.DataFrame, file: str) -> pd.Series:
    """Take each deployment's locationID, or else its locationName, or else its own ID."""
    keys = deployments.reindex(columns=["locationID", "locationName", "deploymentID"])
    sites, names, own = (unified(values.astype(object)) for _, values in keys.items())
    named = sites.groupby(names)
    namesake = names.map(named.first()[named.nunique() == 1])
    sites = sites.where(sites.notna(), namesake)
    for other in (names, own):
        if (clash := (sites.isna() & other.isin(sites.dropna())).to_numpy()).any():
            raise ValueError(
                f"{cell(file, other, clash)}, which has no locationID, and another site has that "
                "label; fill in locationID, or choose a column with site="
            )
        sites = sites.where(sites.notna(), other)
    return sites


def _of_animals(observations: pd.DataFrame, chosen: Array, kind: Array, file: str) -> Array:
    """Keep the observations whose type agrees with their having a species."""
    odd = chosen & (kind != _TYPES.index("animal"))
    people = [plain(name) == "homo sapiens" for name in observations["scientificName"][odd]]
    odd[odd] = ~(np.array(people, dtype=bool) & (kind[odd] == _TYPES.index("human")))
    if odd.any():
        warn(
            f"Left out of {file}: {counted(int(odd.sum()), 'observation')} of the species whose "
            f"observationType is not 'animal', in row {listing(observations.index[odd])}.",
            AmbiguousDataWarning,
        )
    return chosen & ~odd


def _rows(frame: pd.DataFrame, marked: Array) -> pd.DataFrame:
    return frame if marked.all() else frame[marked]


def _codes(frame: pd.DataFrame, name: str) -> Array:
    """Number an optional column's values, with -1 where it is empty."""
    return pd.factorize(frame[name])[0] if name in frame else np.full(len(frame), -1)


def _in_events(
    media: pd.DataFrame,
    time: Array,
    owners: Array,
    events: pd.DataFrame,
    event_owners: Array,
    clock: Clock,
    file: str,
) -> Array:
    """Mark the media that have an event's ID or lie in its time, and warn if it disagrees.

    The owners have two rows: the deployment, and that with the species, or -1 for an unwanted one.
    """
    codes = _codes(pd.concat([part.filter(["eventID"]) for part in (media, events)]), "eventID")

    def covered(owner: Array, event_owner: Array) -> Array:
        both, rows = np.r_[owner, event_owner] + 1, event_owner >= 0
        keys, event_keys = np.split(codes * (both.max() + 1) + both, [len(media)])
        found = pd.Index(keys).isin(event_keys[rows]) & (keys >= 0)
        rows = rows & events["eventStart"].notna().to_numpy()
        if found.all() or not rows.any():
            return found
        starts = events["eventStart"][rows]
        ends = events.get("eventEnd", events["eventStart"])[rows]
        start, end = (
            clock.place(read_stamps(times, file, None), exact=False)
            for times in (starts, ends.where(ends.notna(), starts))
        )
        # With the deployments one after another, the latest end so far says if an event is open.
        stride = np.ptp(np.r_[time, start, end]) + 1
        shift, at = event_owner[rows] * stride, (owner * stride + time)[~found]
        order = np.argsort(start := start + shift)
        latest = np.r_[np.iinfo(np.int64).min, np.maximum.accumulate((end + shift)[order])]
        found[~found] = at <= latest[np.searchsorted(start[order], at, "right")]
        return found

    found, same = covered(owners[0], event_owners[0]), np.array_equal(*event_owners)
    if (
        not (same and np.array_equal(*owners))
        and (overruled := found & ~covered(owners[1], event_owners[1])).any()
    ):
        warn(
            f"Left out of {file}: {counted(int(overruled.sum()), 'observation')} of the species in "
            "media whose event is classified as something else, in row "
            f"{listing(media.index[overruled])}. Pass level='event' or level='media' to choose.",
            AmbiguousDataWarning,
        )
    return found


def _records(
    seen: pd.DataFrame, owner: Array, time: Array, media: Array, file: str
) -> tuple[Array, Array]:
    """Make one record of each event. Give its earliest observation, and its number of animals.

    An event's own observations add up. Its media show the same animals again, and a file may be
    classified more than once, so of those the largest count is taken.
    """
    sizes = read_sizes(seen["count"], file) if "count" in seen else np.ones(len(seen))
    # Most observations are the only one of their event, and need no grouping.
    alone = ~media & ~pd.Index(time * (owner.max(initial=0) + 1) + owner).duplicated(keep=False)
    rows = np.flatnonzero(~alone)
    seen, owner, time, media = seen.iloc[rows], owner[rows], time[rows], media[rows]
    if "observationID" in seen:
        _identifiers(seen["observationID"].dropna(), file)
    event = _codes(seen, "eventID")
    record = _groups(owner, media, event, np.where(media & (event >= 0), 0, time))
    parts = time, _codes(seen, "mediaID"), _codes(seen, "classifiedBy")
    view = _groups(record, *(part * media for part in parts))
    totals = pd.DataFrame({"time": time, "size": np.bincount(view, sizes[rows])[view]}, rows)
    events = totals.groupby(record)
    earliest = totals["time"] == events["time"].transform("min")
    first = np.empty(events.ngroups, dtype=np.int64)
    first[record[earliest]] = rows[earliest]
    return np.r_[np.flatnonzero(alone), first], np.r_[sizes[alone], events["size"].max()]


def _groups(*keys: Array) -> Array:
    """Number the combinations of the keys."""
    table = pd.DataFrame(dict(enumerate(keys)))
    return table.groupby([*table.columns], sort=False).ngroup().to_numpy(dtype=np.int64)

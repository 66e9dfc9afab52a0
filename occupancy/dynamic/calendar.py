"""Putting seasons in order, and finding those in which nobody surveyed.

Where the labels leave the order or the spacing open, the user is asked for them.
"""

import datetime
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, listing, show
from binaryseq.tables import as_days, as_times, levels, order_values, time_kind
from occupancy.survey import wraps_around

SEASON_LIMIT = 500
YEAR = 365.25
# The share of a step by which seasons that are known by their dates may come early or late.
SLACK = 0.25


class _UnclearError(ValueError):
    def __init__(self, found: pd.Index, what: str) -> None:
        super().__init__(
            f"season: column {show(found.name)} has {listing(found)}, {what}. Number the seasons "
            "from 1, skipping any that nobody surveyed, or make the column an ordered Categorical "
            "that lists them all"
        )


def all_seasons(values: pd.Series, dates: pd.Series | None) -> pd.Index:
    """List the seasons from the first to the last. The rows' `dates` can put text in order."""
    codes, labels = levels(values)
    found, name = pd.Index(labels, name=values.name), show(values.name)
    if len(found) < 2:
        raise ValueError(
            f"season: column {name} has only {listing(found)}; for one season use Occupancy"
        )
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        first, last = values.cat.categories.get_indexer(found[[0, -1]])
        found = pd.Index(values.cat.categories[first : last + 1], name=values.name)
    elif isinstance(found, pd.PeriodIndex):
        period = found[0] - found[0].ordinal
        found = _in_steps(found, found.asi8, lambda ordinal: period + ordinal)
    elif time_kind(found.to_series()) is not None:
        found = _of_dates(found)
    elif found.dtype.kind in "iuf":
        found = _of_numbers(found)
    else:
        found = _of_text(found, _middle_days(codes, dates))
    if len(found) > SEASON_LIMIT:
        raise SizeLimitError(
            f"season: column {name} makes {len(found):,} seasons; the limit is {SEASON_LIMIT}"
        )
    return found


def _in_steps(found: pd.Index, numbers: Array, label: Callable[[int], Any]) -> pd.Index:
    """Go through whole numbers in their largest even step, and `label` those that are skipped."""
    first, last, step = numbers.min(), numbers.max(), int(np.gcd.reduce(numbers - numbers.min()))
    if (last - first) // step >= 5 * len(found):
        raise _UnclearError(found, "which may be codes, as even steps would skip nearly every one")
    known = dict(zip(numbers.tolist(), found, strict=True))
    every = (known[n] if n in known else label(n) for n in range(first, last + 1, step))
    return pd.Index(every, name=found.name)


def _counted(found: pd.Index, numbers: Array, label: Callable[[int], Any]) -> pd.Index:
    """Take numbers as years or as a count. Codes such as 20191 have gaps that are no seasons."""
    if numbers.max() < 100 and wraps_around(numbers, 100):
        raise _UnclearError(found, "whose order in time is not clear if they cross a century")
    seasons = _in_steps(found, numbers, label)
    years, count = 1800 <= numbers.min() <= numbers.max() <= 2200, numbers.min() <= 1
    allowed = len(found) if numbers.max() < 100 else 0
    if not (years or count) and len(seasons) - len(found) > allowed:
        raise _UnclearError(found, "which may be codes, or may have unsurveyed seasons between")
    return seasons


def _of_numbers(found: pd.Index) -> pd.Index:
    found = found.sort_values()
    if (found == np.round(found)).all():
        return _counted(found.astype(np.int64), found.to_numpy(np.int64), int)
    if not _even(found.to_numpy(float)):
        raise _UnclearError(found, "whose steps are uneven")
    return found


def _even(times: Array) -> bool:
    steps = np.diff(times)
    return bool(np.ptp(steps) <= 2 * SLACK * steps.min())


def _regular(days: Array) -> bool:
    """Whether no season is skipped: the steps are even, or come round again in each year."""
    cycles = (days[count:] - days[:-count] for count in range(2, len(days)))
    near = SLACK * 2 * np.diff(days).min()
    return _even(days) or any((np.abs(cycle - YEAR) < near).all() for cycle in cycles)


def _of_dates(found: pd.Index) -> pd.Index:
    found = found[np.argsort(order_values(found.to_series()))]
    times = as_times(found.to_series())
    if _regular(days := as_days(times)):
        return found
    years = np.diff(days) / YEAR
    whole = np.round(years).astype(np.int64)
    yearly = whole.all() and (np.abs(years - whole) <= SLACK).all()
    if not (yearly and isinstance(times, pd.DatetimeIndex)):
        raise _UnclearError(found, "whose steps are uneven")

    def label(count: int) -> Any:
        date = times[0] + pd.DateOffset(years=count)
        if isinstance(found[0], datetime.datetime | np.datetime64):
            return date
        return str(date.date()) if isinstance(found[0], str) else date.date()

    return _in_steps(found, np.r_[0, np.cumsum(whole)], label)


def _middle_days(codes: Array, dates: pd.Series | None) -> Array | None:
    """Give the middle of each season, if each has dates and ends before the next begins."""
    if dates is None or time_kind(dates) != "date":
        return None
    known = dates.notna().to_numpy()
    spans = pd.Series(order_values(dates[known])).groupby(codes[known]).agg(["min", "max"])
    first, last = spans.sort_values("min").to_numpy().T
    apart = len(spans) > codes.max() and (first[1:] > last[:-1]).all()
    return spans.mean(axis=1).to_numpy() if apart else None


def _of_text(found: pd.Index, days: Array | None) -> pd.Index:
    """Go by the numbers in the labels, unless the visits' dates say more."""
    by_date = None if days is None else found[np.argsort(days)]
    try:
        seasons = _by_number(found)
    except _UnclearError:
        if by_date is None:
            raise
    else:
        if by_date is None or seasons[seasons.isin(found)].equals(by_date):
            return seasons
    assert days is not None
    if not _regular(np.sort(days)):
        raise _UnclearError(by_date, "whose dates are unevenly spaced")
    return by_date


def _by_number(found: pd.Index) -> pd.Index:
    """Order text by its one number or its leading year, or the first letters of the alphabet."""
    text = [str(label).strip().upper() for label in found]
    if sorted(text) == [chr(ord("A") + j) for j in range(len(text))]:
        return found[np.argsort(text)]
    digits = [re.findall(r"\d+", label) for label in text]
    keys = [tuple(map(int, own)) for own in digits]
    readable = all(len(own) == 1 or (own and len(own[0]) == 4) for own in digits)
    if not readable or len(set(keys)) < len(keys):
        raise _UnclearError(found, "whose order in time is not clear without dates in order=")
    leading = np.array([key[0] for key in keys])
    if len(found) > 2 and len({re.sub(r"\d+", "", label) for label in text}) > 1:
        raise _UnclearError(found, "whose spacing in time is not clear without dates in order=")
    if len(set(leading)) == len(leading):
        prefix = re.split(r"\d", str(found[0]))[0]
        return _counted(
            found, leading, lambda n: f"{prefix}{n:0{len(digits[leading.argmin()][0])}}"
        )
    parts = sorted({key[1:] for key in keys})  # several seasons in a year, as in 2019-1
    places = np.array([key[0] * len(parts) + parts.index(key[1:]) for key in keys])
    if np.ptp(places) >= len(places):
        raise _UnclearError(found, "which may have unsurveyed seasons between")
    return found[np.argsort(places)]

"""Putting seasons in order, and finding those in which nobody surveyed."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from binaryseq.basics import Array, SizeLimitError, listing, show
from binaryseq.frames import levels, order_values, time_kind

SEASON_LIMIT = 500


def all_seasons(values: pd.Series, dates: pd.Series | None) -> pd.Index:
    """List the seasons from the first to the last.

    Whole numbers go in even steps. Text is ordered by the rows' `dates`, if they are dates.
    """
    codes, labels = levels(values)
    found, name = pd.Index(labels, name=values.name), show(values.name)
    if len(found) < 2:
        raise ValueError(
            f"season: column {name} has only {listing(found)}; for one season use Occupancy"
        )
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        first, last = values.cat.categories.get_indexer(found[[0, -1]])
        found = pd.Index(values.cat.categories[first : last + 1], name=values.name)
    elif time_kind(series := found.to_series()) is not None:
        found = found[np.argsort(order_values(series))]
    elif found.dtype.kind in "iuf":
        found = _even_steps(found.sort_values())
    elif (order := _by_date(codes, dates)) is not None:
        found = found[order]
    else:
        found = _by_number(found)
    if len(found) > SEASON_LIMIT:
        raise SizeLimitError(
            f"season: column {name} makes {len(found):,} seasons; the limit is {SEASON_LIMIT}"
        )
    return found


def _even_steps(found: pd.Index) -> pd.Index:
    if (found != np.round(found)).any():
        return found
    whole = found.astype(np.int64)
    step = int(np.gcd.reduce(np.diff(whole)))
    if (whole[-1] - whole[0]) // step >= 5 * len(whole):
        raise ValueError(
            f"season: column {show(found.name)} has {listing(whole)}, which in steps of {step} "
            "would leave nearly every season missed. If these are codes, number the seasons from "
            "1, or make the column an ordered Categorical"
        )
    return pd.Index(np.arange(whole[0], whole[-1] + 1, step), name=found.name)


def _by_date(codes: Array, dates: pd.Series | None) -> Array | None:
    """Order the seasons, if each has dates and ends before the next begins."""
    if dates is None or time_kind(dates) != "date":
        return None
    known = dates.notna().to_numpy()
    spans = pd.Series(order_values(dates[known])).groupby(codes[known]).agg(["min", "max"])
    first, last = spans.sort_values("min").to_numpy().T
    apart = len(spans) > codes.max() and (first[1:] > last[:-1]).all()
    return spans["min"].to_numpy().argsort() if apart else None


def _by_number(found: pd.Index) -> pd.Index:
    """Order text by its one number or its leading year, or single letters by the alphabet."""
    text = [str(label) for label in found]
    numbers = [re.findall(r"\d+", label) for label in text]
    if all(len(label) == 1 and label.isalpha() for label in text):
        return found.sort_values()
    if all(len(own) == 1 or (own and len(own[0]) == 4) for own in numbers):
        keys = [tuple(map(int, own)) for own in numbers]
        if len(set(keys)) == len(keys):
            return found[sorted(range(len(keys)), key=keys.__getitem__)]
    raise ValueError(
        f"season: column {show(found.name)} has {listing(found)}, whose order in time is not "
        "clear; use numbers, dates or an ordered Categorical, or give the visits' dates as order="
    )

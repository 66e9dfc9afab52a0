"""Arrays, dates and labels as built-in types, whose pickles no upgrade can break.

In the plain form a list is a list, and every tuple starts with a tag that says what it holds.
"""

import datetime
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.tables.times import in_zone, zone_name

_ATOMS = {type(None), bool, int, float, str, bytes}


def encode(value: Any) -> Any:
    """Give the plain form. An object of any other class is left to pickle itself."""
    if type(value) in _ATOMS:
        return value
    if isinstance(value, list):
        return [item if type(item) in _ATOMS else encode(item) for item in value]
    if isinstance(value, tuple):
        return "tuple", encode(list(value))
    if isinstance(value, dict):
        return "dict", encode(list(value)), encode(list(value.values()))
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return "objects", encode(value.ravel().tolist()), list(value.shape)
    if isinstance(value, np.ndarray) and value.dtype.names is None:
        # patsy sums in extended precision, which not every platform has.
        value = value.astype(float) if value.dtype == np.longdouble else value
        return "array", value.tobytes(), value.dtype.str, list(value.shape)
    if isinstance(value, np.generic) and value.dtype.names is None:
        return "scalar", encode(np.asarray(value))
    if value is pd.NA or value is pd.NaT:
        return "missing", value is pd.NaT
    if isinstance(value, datetime.datetime):
        return "timestamp", encode(pd.Timestamp(value).to_datetime64()), zone_name(value.tzinfo)
    if isinstance(value, pd.Timedelta):
        return "timedelta", encode(value.to_timedelta64())
    if isinstance(value, pd.Interval):
        return "interval", encode(value.left), encode(value.right), value.closed
    # A period goes as its text, if that is enough: pandas has renamed the frequencies.
    if isinstance(value, pd.Period) and pd.Period(str(value)) == value:
        return "period", str(value)
    return value


def _objects(items: list[Any], shape: list[int]) -> Any:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _timestamp(instant: Any, zone: str | None) -> pd.Timestamp:
    return in_zone(pd.DatetimeIndex([instant], tz=zone and "UTC"), zone)[0]


_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": tuple,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "objects": _objects,
    "array": lambda data, dtype, shape: np.ndarray(shape, dtype, bytearray(data)),
    "scalar": lambda array: array[()],
    "missing": lambda time: pd.NaT if time else pd.NA,
    "timestamp": _timestamp,
    "timedelta": pd.Timedelta,
    "interval": pd.Interval,
    "period": pd.Period,
}


def decode(value: Any) -> Any:
    """Undo `encode`."""
    if isinstance(value, list):
        return [item if type(item) in _ATOMS else decode(item) for item in value]
    if isinstance(value, tuple):
        return _BUILDERS[value[0]](*map(decode, value[1:]))
    return value


def index_state(index: pd.Index) -> dict[str, Any]:
    """Describe labels without pandas' classes, whose pickles change between versions."""
    if isinstance(index, pd.RangeIndex):
        return {"range": (index.start, index.stop, index.step), "names": [index.name]}
    parts = [index.get_level_values(level) for level in range(index.nlevels)]
    return {"levels": [_level_state(part) for part in parts], "names": list(index.names)}


def _level_state(level: pd.Index) -> tuple[Any, str | None]:
    if isinstance(level, pd.DatetimeIndex) and level.tz is not None:
        return level.tz_convert(None).to_numpy(), zone_name(level.tz)
    values = level.to_numpy()
    return (values.tolist() if values.dtype == object else values), None


def restore_index(state: dict[str, Any]) -> pd.Index:
    if "range" in state:
        return pd.RangeIndex(*state["range"], name=state["names"][0])
    parts = [
        pd.DatetimeIndex(v, tz="UTC").tz_convert(zone) if zone else pd.Index(v, tupleize_cols=False)
        for v, zone in state["levels"]
    ]
    if len(parts) == 1:
        return parts[0].rename(state["names"][0])
    return pd.MultiIndex.from_arrays(parts, names=state["names"])


def rebuilt[T](kind: type[T], state: dict[str, Any], **parts: Any) -> T:
    """Make a dataclass from its saved fields, some of which have been restored as `parts`."""
    return kind(**(state | parts))

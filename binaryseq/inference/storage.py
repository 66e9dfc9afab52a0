"""The saved form of models and results: a numbered format of plain containers and arrays.

A saved file names only `load_model` and `load_results`, so those two must stay here. Models
describe their `_spec` and `_data` with ``state()`` and rebuild them with ``restore(state)``.
"""

from __future__ import annotations

import importlib
from typing import Any, TypeVar

import numpy as np
import pandas as pd

T = TypeVar("T")

FORMAT = 1


def index_state(index: pd.Index) -> dict[str, Any]:
    """Describe labels without pandas' classes, whose pickles change between versions."""
    if isinstance(index, pd.RangeIndex):
        return {"range": (index.start, index.stop, index.step), "names": [index.name]}
    parts = [index.get_level_values(level) for level in range(index.nlevels)]
    return {"levels": [_level_state(part) for part in parts], "names": list(index.names)}


def _level_state(level: pd.Index) -> tuple[Any, str | None]:
    if isinstance(level, pd.DatetimeIndex) and level.tz is not None:
        return level.tz_convert(None).to_numpy(), str(level.tz)
    values = level.to_numpy()
    return (values.tolist() if values.dtype == object else values), None


def restore_index(state: dict[str, Any]) -> pd.Index:
    if "range" in state:
        return pd.RangeIndex(*state["range"], name=state["names"][0])
    parts = [
        pd.Index(values, tupleize_cols=False)
        if zone is None
        else pd.DatetimeIndex(values, tz="UTC").tz_convert(zone)
        for values, zone in state["levels"]
    ]
    if len(parts) == 1:
        return parts[0].rename(state["names"][0])
    return pd.MultiIndex.from_arrays(parts, names=state["names"])


def model_state(model: Any) -> dict[str, Any]:
    # Our models are saved under their public names, which outlive the layout of the modules.
    kind = type(model)
    package = kind.__module__.partition(".")[0]
    return {
        "format": FORMAT,
        "model": f"{package}.{kind.__name__}" if package in ("binaryseq", "occupancy") else kind,
        "spec": model._spec.state(),
        "data": None if model._stored is None else model._stored.state(),
    }


def _model_class(state: dict[str, Any]) -> Any:
    if state["format"] != FORMAT:
        raise ValueError(
            f"this file has format {state['format']}, and this release reads format {FORMAT}; "
            "upgrade binaryseq-occupancy"
        )
    if not isinstance(state["model"], str):
        return state["model"]
    package, _, name = state["model"].partition(".")
    return getattr(importlib.import_module(package), name)


def load_model(state: dict[str, Any]) -> Any:
    kind = _model_class(state)
    data = None if state["data"] is None else kind._data_class.restore(state["data"])
    return kind._assemble(kind._spec_class.restore(state["spec"]), data)


def load_results(state: dict[str, Any]) -> Any:
    model = load_model(state)
    return model._results_class._restore(model, state["results"])


def rebuilt(kind: type[T], state: dict[str, Any], **parts: Any) -> T:
    """Make a dataclass from its saved fields, some of which have been restored as `parts`."""
    return kind(**(state | parts))


def contrast_key(*parts: Any) -> tuple[Any, ...]:
    """Make a cache key of plain numbers and strings, which can be saved."""
    return tuple(
        tuple((part + 0.0).ravel().tolist()) if isinstance(part, np.ndarray) else part
        for part in parts
    )

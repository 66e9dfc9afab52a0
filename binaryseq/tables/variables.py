"""How each column enters a formula: as numbers, times or labels."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from binaryseq.basics import AmbiguousDataWarning, Array, listing, show, warn
from binaryseq.tables.columns import as_floats, is_number, levels, require_finite
from binaryseq.tables.formula import Formula
from binaryseq.tables.labels import match
from binaryseq.tables.times import as_days, as_times, in_zone, time_kind, zone_name

# The ``kind`` of a column, its ``levels`` or ``range``, and a ``typical`` value.
Variable = dict[str, Any]

_TIMES = r"\d\d?([/.-])\w{1,3}\1\d{2,4}\b|\d{4}[/-]\d\d?[/-]\d|\d\d?:[0-5]\d\b"
# A number as a spreadsheet may show it: with commas, another minus, brackets or a percent sign.
_NUMBER = r"[-\u2212]?\d[\d.,]*(-| ?%)?|\(\d[\d.,]*\)"
_CODES = (-99, -999, -9999, -99999)


def describe(values: pd.Series, formula: Formula) -> Variable:
    """Decide how a complete column enters the formula."""
    name, uses = values.name, [part for part in formula.expressions if values.name in part.values]
    inferred = types.infer_dtype(values) if values.dtype == object else None
    labelled = any(name in part.labelled for part in uses)
    labelled |= types.infer_dtype(values) == "string" and any(name in p.textual for p in uses)
    if not labelled and (kind := time_kind(values)) is not None:
        times = as_times(values, one_zone=any(part.wants_times(formula.scope) for part in uses))
        zone = zone_name(getattr(times, "tz", None))
        return {"kind": kind, "zone": zone, **_numeric(as_days(in_zone(times, zone)))}
    if values.dtype.kind == "b" or inferred == "boolean":
        return {"kind": "bool", "levels": None, "typical": False, "choices": [False, True]}
    if is_number(values) or inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
        numbers = as_floats(values, "formula")
        require_finite(numbers[:, None], [name], values.index)
        _warn_of_codes(name, numbers)
        whole = types.is_integer_dtype(values.dtype) or inferred == "integer"
        about = _factor(np.unique(numbers).tolist()) if labelled else _numeric(numbers)
        return {"kind": "integer" if whole else "float", **about}

    codes, found = levels(values)
    if not labelled and not isinstance(values.dtype, pd.CategoricalDtype):
        _require_labels(name, found, np.bincount(codes), any(part.subject for part in uses))
    return {"kind": "category", **_factor(found)}


def _warn_of_codes(name: Any, numbers: Array) -> None:
    if (lowest := numbers.min()) in _CODES and not (numbers[numbers > lowest] < lowest / 2).any():
        warn(
            f"Column {show(name)} has {lowest:g}, far below its other values, and it is read as a "
            "number. If it is a code for a missing value, replace it with NaN.",
            AmbiguousDataWarning,
        )


def _numeric(numbers: Array) -> Variable:
    span = [float(numbers.min()), float(numbers.max())]
    return {"levels": None, "typical": float(numbers.mean()), "range": span}


def _factor(found: list[Any]) -> Variable:
    return {"levels": found, "typical": found[0], "choices": found}


def _require_labels(name: Any, found: list[Any], counts: Array, bare: bool) -> None:
    """Refuse text that was more likely meant as numbers or dates than as the levels of a factor."""
    text = pd.Series([str(label).strip() for label in found], dtype=object)
    if bare and text.str.match(_TIMES).mean() > 0.5:
        raise ValueError(
            f"column {show(name)} looks like dates or times but is stored as text (such as "
            f"{listing(text, 2)}); convert it with pd.to_datetime, or write C({name})"
        )
    plain = pd.to_numeric(text, errors="coerce").notna().to_numpy()
    numeric = plain | text.str.fullmatch(_NUMBER).to_numpy(dtype=bool)
    many = len(found) > 10 and numeric.mean() > 0.8
    formatted = numeric.all() and not plain.all()
    strays = numeric.sum() > 2 and 0 < counts[~numeric].sum() < 0.1 * counts.sum()
    strays = strays and not text[~numeric].str.contains(r"\d").any()
    if many or formatted or strays:
        raise ValueError(
            f"column {show(name)} looks numeric but is stored as text (such as "
            f"{listing(text if plain.all() else text[~plain], 2)}); convert it, or write C({name})"
        )


def level_codes(values: pd.Series, about: Variable) -> Array:
    """Give each value's position among the levels, or -1."""
    codes, found = pd.factorize(values)
    return np.r_[match(found.tolist(), about["levels"]), -1][codes]


def table(variables: dict[str, pd.Series], described: dict[str, Variable], n: int) -> pd.DataFrame:
    """Convert complete columns to the dtypes that the formula's expressions see."""
    data: dict[str, Any] = {}
    for name, about in described.items():
        values, kind = variables[name], about["kind"]
        if about["levels"] is not None and ((codes := level_codes(values, about)) < 0).any():
            raise ValueError(
                f"column {show(name)} has the level {listing(values[codes < 0].unique())}, which "
                f"the model was not fitted to; its levels are {listing(about['levels'], 20)}"
            )
        if kind == "category":
            data[name] = pd.Categorical.from_codes(codes, pd.Index(about["levels"], object))
        elif kind in ("date", "duration"):
            if time_kind(values) != kind:
                raise ValueError(
                    f"column {show(name)} had {kind}s in the fit, but has {show(values.iloc[0])}"
                )
            data[name] = in_zone(as_times(values), about["zone"])
        else:
            data[name] = as_floats(values, "formula")
            # Whole numbers stay floats in arithmetic, where a power of an integer can overflow.
            if kind == "bool" or (kind == "integer" and about["levels"] is not None):
                data[name] = data[name].astype(bool if kind == "bool" else np.int64)
    return pd.DataFrame(data, index=pd.RangeIndex(n), copy=False)


def from_numbers(numbers: Any, about: Variable) -> Any:
    """Turn values on the scale of ``range`` and ``typical`` back into the column's own kind."""
    if about["kind"] == "date":
        return pd.to_datetime(numbers, unit="D")
    return pd.to_timedelta(numbers, unit="D") if about["kind"] == "duration" else numbers

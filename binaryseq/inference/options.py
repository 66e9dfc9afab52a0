"""Types of the options that the models share, and their checks."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

Alternative: TypeAlias = Literal["two-sided", "greater", "less"]
CovType: TypeAlias = Literal["nonrobust", "cluster"]
Criterion: TypeAlias = Literal["aicc", "aic", "bic"]
Information: TypeAlias = Literal["expected", "observed"]
IntervalMethod: TypeAlias = Literal["auto", "profile", "wald"]
Kind: TypeAlias = Literal["score", "wald", "lr"]
Method: TypeAlias = Literal["auto", "asymptotic", "exact", "resample"]
Penalty: TypeAlias = Literal["firth", None]
Rule: TypeAlias = Literal["standard", "modified"]


def check_option(name: str, value: object, options: Any) -> None:
    """Refuse a value that the ``Literal`` type `options` does not list."""
    allowed = get_args(options)
    if not (isinstance(value, str | None) and value in allowed):
        raise ValueError(f"{name} must be one of {listing(allowed, 20)}; got {value!r}")


def check_fraction(name: str, value: Any) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be a number between 0 and 1; got {value!r}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}")


def show(value: Any) -> str:
    """Write a label as the user would type it, without NumPy's wrappers."""
    if isinstance(value, tuple):
        return f"({', '.join(show(part) for part in value)})"
    return repr(str(value)) if isinstance(value, str) else str(value)


def listing(values: Iterable[Any], most: int = 8) -> str:
    """List the first few labels, and count the rest."""
    values = list(values)
    text = ", ".join(show(value) for value in values[:most])
    return text if len(values) <= most else f"{text} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Write ``1 site`` or ``2 sites``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

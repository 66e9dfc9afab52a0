"""Types of the options that the models share, and their checks."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binaryseq.basics.wording import listing

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

Alternative: TypeAlias = Literal["two-sided", "greater", "less"]
CovType: TypeAlias = Literal["auto", "nonrobust", "cluster"]
Criterion: TypeAlias = Literal["aicc", "aic", "bic"]
Information: TypeAlias = Literal["expected", "observed"]
IntervalMethod: TypeAlias = Literal["auto", "profile", "wald"]
Kind: TypeAlias = Literal["score", "wald", "lr"]
Method: TypeAlias = Literal["auto", "asymptotic", "exact", "resample"]
Penalty: TypeAlias = Literal["firth", None]
Rule: TypeAlias = Literal["standard", "modified"]


def check_option(name: str, value: object, options: Any) -> None:
    """Refuse a value that the ``Literal`` type `options` does not list."""
    allowed = options.__args__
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

"""Types of the options that the models share, and their checks."""

from numbers import Integral, Real
from typing import Any, Literal, TypeAliasType, get_args

import numpy as np
from numpy.typing import NDArray

from binaryseq.basics.wording import listing

type Array = NDArray[Any]
type Seed = int | np.random.Generator | np.random.SeedSequence | None

type Alternative = Literal["two-sided", "greater", "less"]
type CovType = Literal["auto", "nonrobust", "cluster"]
type Criterion = Literal["aicc", "aic", "bic", "cv"]
type Information = Literal["expected", "observed"]
type IntervalMethod = Literal["auto", "profile", "wald"]
type Kind = Literal["score", "wald", "lr"]
type Method = Literal["auto", "asymptotic", "exact", "resample"]
type Penalty = Literal["firth", None]
type Rule = Literal["standard", "modified"]


def choices(options: Any) -> tuple[Any, ...]:
    """List the values of a ``Literal`` type, or of its alias."""
    return get_args(options.__value__ if isinstance(options, TypeAliasType) else options)


def check_option(name: str, value: object, options: Any) -> None:
    """Refuse a value that the ``Literal`` type `options` does not list."""
    allowed = choices(options)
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

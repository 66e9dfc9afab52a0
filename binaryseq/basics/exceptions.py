"""The library's warnings and errors, each with a class that users can filter."""

import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import NoReturn


class InferenceWarning(UserWarning):
    """Base class of every warning raised by this library."""


class SeparationWarning(InferenceWarning):
    """Some responses are predicted perfectly, so an estimate is infinite."""


class BoundaryWarning(InferenceWarning):
    """A fitted probability is 0 or 1, so an estimate on the logit scale is infinite."""


class IdentificationWarning(InferenceWarning):
    """The data do not determine a parameter."""


class CollinearityWarning(IdentificationWarning):
    """A column is a linear combination of earlier ones, and gets no estimate."""


class MissingDataWarning(InferenceWarning):
    """Observations were left out because a covariate is missing."""


class AmbiguousDataWarning(InferenceWarning):
    """The data can be read in two ways; the message says which was taken."""


class ExtrapolationWarning(InferenceWarning):
    """A spline is evaluated outside the range of the data that it was fitted to."""


class ConvergenceWarning(InferenceWarning):
    """The optimiser stopped before it reached a maximum."""


class NegativeStatisticWarning(InferenceWarning):
    """The observed information is indefinite, and the score statistic is negative."""


class UnreliableTestWarning(InferenceWarning):
    """The chi-square approximation is known to fail for data like these."""


class SizeLimitError(ValueError):
    """The input is past a documented size limit."""


class InfeasibleError(ValueError):
    """A hypothesis puts a parameter outside its range."""


class DataRemovedError(ValueError):
    """The call needs data that ``remove_data`` discarded."""


def caller_depth() -> int:
    """Count the frames from our caller up to the first one outside the library."""
    frame: FrameType | None = sys._getframe(1)
    depth = 0
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("binaryseq", "occupancy", "functools"):
            break
        frame = frame.f_back
        depth += 1
    return depth


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line of code."""
    warnings.warn(message, category, stacklevel=caller_depth() + 1)


def unavailable(reason: str) -> Callable[..., NoReturn]:
    """Stand in for a method of statsmodels' that does not apply, and say why."""

    def refuse(self: object, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(reason)

    ignored = "Parameters\n----------\n*args, **kwargs : any\n    Ignored."
    refuse.__doc__ = f"Not available.\n\nThe reason: {reason}.\n\n{ignored}\n"
    return refuse

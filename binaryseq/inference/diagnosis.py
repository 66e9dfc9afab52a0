"""A fit's checks of its own assumptions, and its main result again where one fails."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import InferenceWarning, SizeLimitError
from binaryseq.inference.fitting import Observations, Parts
from binaryseq.inference.model import Model
from binaryseq.inference.testing import Fitted, rejects
from binaryseq.report import probability

# The level of a check, unless it shares one with others. The verdict is validated at these.
LEVEL = 0.05
# The most resamples for the wider model's p-value, and for each end of its interval.
WIDER_RESAMPLES = 199
# Begins the line of each check.
CHECK = "Check for "
RESULT = ["estimate", "ci_lower", "ci_upper", "effect_pvalue"]


class Check(NamedTuple):
    """A departure's p-value. Without one, the `note` says why the data cannot support it."""

    name: str
    pvalue: float = np.nan
    note: str = ""
    level: float = LEVEL

    @property
    def failed(self) -> bool:
        return bool(rejects(self.pvalue, self.level))

    def __str__(self) -> str:
        if np.isnan(self.pvalue):
            return f"{CHECK}{self.name}: not made, as {self.note}."
        outcome = f"{'FAILED' if self.failed else 'passed'}, {stated(self.pvalue)}"
        if not self.failed and self.pvalue <= LEVEL:
            outcome += f", against {self.level:.2g} for so many checks"
        return f"{CHECK}{self.name}: {outcome}{f'; {self.note}' * bool(self.note)}."


class Conclusion(NamedTuple):
    """The main result under a wider model, as `RESULT` lists it, and in `words`."""

    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    pvalue: float = np.nan
    words: str = ""
    refit: Arguments | None = None

    def figures(self, alpha: float) -> str:
        ends = f"{100 * (1 - alpha):g}% interval {self.lower:.3g} to {self.upper:.3g}"
        parts = [ends] * bool(self.lower <= self.upper)
        parts += [stated(self.pvalue)] * bool(self.pvalue >= 0)
        return f"{self.estimate:.3g}" + f" ({'; '.join(parts)})" * bool(parts)


class Arguments(dict[str, Any]):
    """Keyword arguments, which print as one would type them."""

    def __repr__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.items())


class Departures(ABC):
    """The ways in which one fit's assumptions can fail."""

    # What takes the `arguments`, if that is not the model's own ``from_formula``.
    constructor = ""

    @abstractmethod
    def checks(self) -> Iterable[Check]:
        """Make those that apply to the model."""

    @abstractmethod
    def arguments(self, failed: list[str]) -> Arguments:
        """Give those that change, or are added, to build the model that allows for them all."""

    @abstractmethod
    def conclusion(self, failed: list[str], alpha: float, n_resamples: int) -> Conclusion:
        """Fit that model, or one with another `refit`, or raise a `ValueError` to say why not."""


def _concluded(departures: Departures, failed: list[str], *options: Any) -> Conclusion:
    try:
        found = departures.conclusion(failed, *options)
    except ValueError as error:
        allowing = f"The model that allows for {' and '.join(failed)}"
        found = Conclusion(words=f"{allowing} was not fitted: {error}.")
    refit = found.refit or departures.arguments(failed)
    how = f"call {departures.constructor} with" if departures.constructor else "pass"
    return found._replace(words=f"{found.words} To fit it, {how} {refit}.", refit=refit)


class Diagnosis(NamedTuple):
    """The checks, and if any failed, the conclusion of the one model that is recommended."""

    checks: list[Check]
    conclusion: Conclusion | None

    @classmethod
    def of(cls, departures: Departures, alpha: float, n_resamples: int) -> Diagnosis:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InferenceWarning)  # they are not about the user's fit
            checks = list(departures.checks())
            failed = [check.name for check in checks if check.failed]
            return cls(
                checks, _concluded(departures, failed, alpha, n_resamples) if failed else None
            )

    def lines(self) -> list[str]:
        """Give one for each check, and then any conclusion."""
        if self.conclusion is None:
            return [*map(str, self.checks)]
        failed = [check.name for check in self.checks if check.failed]
        which = f"{'checks' if len(failed) > 1 else 'check'} of {in_prose(failed)}"
        words = (
            f"This fit FAILED the {which}, so read this before its table. {self.conclusion.words}"
        )
        return [*map(str, self.checks), words]

    def frame(self) -> pd.DataFrame:
        rows = []
        for check in self.checks:
            own = self.conclusion if check.failed else None
            *result, words, refit = own or Conclusion(words=check.note)
            rows.append([check.pvalue, check.failed, *result, copy.deepcopy(refit), words])
        index = pd.Index([check.name for check in self.checks], name="departure", dtype=object)
        table = pd.DataFrame(rows, index, ["pvalue", "failed", *RESULT, "refit", "note"])
        return table.astype(dict.fromkeys(["pvalue", *RESULT], float) | {"failed": bool})


def in_prose(phrases: Iterable[str]) -> str:
    """Write ``a, b and c``."""
    *others, last = phrases
    return f"{', '.join(others)} and {last}" if others else last


def stated(pvalue: float) -> str:
    text = probability(pvalue)
    return f"p {text.replace('<', '< ')}" if "<" in text else f"p = {text}"


def skewed_tail(value: float, variance: float, third: float) -> float:
    """Give the upper tail of a centred sum, from the gamma with its second and third cumulants."""
    z, skewness = value / np.sqrt(variance), third / variance**1.5
    if skewness < 0.01:
        return float(special.ndtr(-z))
    shape = 4 / skewness**2
    return float(special.gammaincc(shape, max(shape + z * np.sqrt(shape), 0.0)))


def require_small(
    parts: Parts[Any, Any], count: int, noun: str, limit: int, effects: int = 0
) -> None:
    """Keep a summary from stalling on a refit. Weights with parameters get a tenth of the limit."""
    work = count * (len(parts.names) + effects)
    what = f"{noun} times parameters{' and linked effects' if effects else ''}"
    limit //= 10 if parts.parameters.blocks["tuning"].size else 1
    if work > limit:
        raise SizeLimitError(f"it has {work:,} {what}, and the summary's limit is {limit:,}")


def refitted(model: Model[Any, Any], fitted: Fitted, rows: Callable[[], Observations]) -> Any:
    """Fit a wider model of the same input rows as `fitted` was. `rows` places each of them."""
    options: dict[str, Any] = {"cov_type": "nonrobust" if fitted.textbook else "auto"}
    if fitted.clusters and fitted.units:
        own = {"groups": rows().by_row(fitted.units), "use_correction": fitted.corrected}
        options = {"cov_type": "cluster", "cov_kwds": own}
    if len(fitted.restriction):
        options["constraints"] = fitted.restriction.renamed(fitted.parts.names, model.parts.names)
    results = model.fit(**options)
    if not results.converged:
        raise ValueError("its fit did not converge")
    return results

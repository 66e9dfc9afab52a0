"""Which null distribution a test gets, and why. Tests, intervals and power all ask here.

Each threshold has a cell on each side in the validation studies.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from binaryseq.basics import LIMIT, Array, Method
from binaryseq.inference.fitting import Constraint, Independent, Parts
from binaryseq.inference.testing.decision import Decision, Request
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.intervals import (
    Interval,
    profile_interval,
    wald_interval,
    wald_pvalue,
)
from binaryseq.inference.testing.reference import Reference, bootstrap, replicate
from binaryseq.inference.testing.statistics import Comparison


@dataclass(frozen=True, eq=False)
class Threshold:
    """The least amount of some quantity at which "auto" makes its cheaper choice."""

    least: float
    quantity: str

    def unmet(self, value: float, times: float = 1.0) -> str | None:
        """Say so if `value` falls short of so many `times` the threshold."""
        least = self.least * times
        return None if value >= least - 1e-9 else f"fewer than {least:,.6g} {self.quantity}"


# With fewer, the sandwich is too noisy for chi-square.
CLUSTERS = Threshold(40, "clusters")
# With fewer, a standard error from clusters is too low and too noisy for a normal cut-off.
WALD_CLUSTERS = Threshold(50, "clusters")
# With fewer, their variation says too little, and inference is from the model.
UNITS = Threshold(5, "independent units")


class Choice(NamedTuple):
    """A null distribution, where None is chi-square, and the reason for it."""

    reference: Reference | None
    why: str


class Caution(NamedTuple):
    """Why a test between units must also pass the model's own, and the method of that."""

    why: str
    method: Method


class Wider(NamedTuple):
    """A wider model, the map to its parameters, and a note for the tests that are made in it."""

    fitted: Fitted
    embedding: Array
    varying: Array  # the parameters whose variation between the units it models
    note: str

    def models(self, contrasts: Array) -> bool:
        return not contrasts[..., ~self.varying].any()


_Parts = TypeVar("_Parts", bound=Parts[Any, Any])


class Policy(ABC, Generic[_Parts]):
    """How one model's tests and intervals are calibrated."""

    # Whether ``fit`` takes a scale for overdispersion.
    scales = False

    def __init__(self, parts: _Parts, most: int = LIMIT) -> None:
        self.parts, self.most = parts, most

    def draws(self, wanted: int) -> int:
        """Give the resamples of a reported p-value or interval, which are at `most` so many."""
        return min(wanted, self.most)

    @cached_property
    def units(self) -> Independent | None:
        """The study's independent units, as ``cov_type="auto"`` takes them."""
        return next((u for u in self.parts.independent() if not UNITS.unmet(u.count)), None)

    def generalises(self, hypothesis: Constraint) -> bool:
        """Whether a test of this takes its variance from the units, if there are any."""
        return not hypothesis.involves(~np.isinf(self.parts.parameters.bounds).all(axis=0))

    def wider(self, fitted: Fitted, contrasts: Array) -> Wider | None:
        """Give a model of these contrasts' variation between units, if their test needs one."""
        return None

    def guarded(self, observed: Comparison, request: Request) -> bool:
        """Whether a test between units must also pass the default score test."""
        return self.parts.ridged and self.shortage(observed, request) is not None

    def seconded(self, observed: Comparison, request: Request) -> bool:
        """Whether a resampled test from the model must also pass the default score test."""
        return False

    def caution(self, observed: Comparison, request: Request) -> Caution | None:
        """Say whether the test between units may not hold its level on its own."""
        return None

    def mixture(self, hypothesis: Constraint, request: Request) -> int:
        """Count the parameters that a null on a boundary fixes or hides; 0 for any other null."""
        return 0

    def choose(self, observed: Comparison, request: Request) -> Choice:
        """Take chi-square if it holds, else permutation if it applies, else simulation."""
        method, why = request.method, f"method={request.method!r}"
        if method == "asymptotic" or (method == "auto" and request.rule == "modified"):
            return Choice(None, why)
        if method == "auto":
            if self.exposure and (reference := self.permutation(observed, request)):
                return Choice(reference, self.exposure)
            if not (why := self.doubt(observed, request) or ""):
                return Choice(None, "chi-square holds")
        reference = self.permutation(observed, request)
        if reference is None and method == "exact":
            raise ValueError(
                "this hypothesis has no exact conditional distribution; use method='resample'"
            )
        return Choice(reference or self.bootstrap(observed, request.n_resamples), why)

    @property
    def exposure(self) -> str | None:
        """A reason to permute even where chi-square holds."""
        return None

    def doubt(self, observed: Comparison, request: Request) -> str | None:
        """Say why chi-square may not hold this test's level; None if it does."""
        if observed.sections:
            return "the statistic is a supremum"
        return few_clusters(observed) or self.shortage(observed, request)

    @abstractmethod
    def shortage(self, observed: Comparison, request: Request) -> str | None:
        """Name a threshold for chi-square that the restricted fit does not meet."""

    def permutation(self, observed: Comparison, request: Request) -> Reference | None:
        """Give the rearrangements of the data that the null makes equally likely, if any."""
        return None

    def bootstrap(self, observed: Comparison, total: int) -> Reference:
        return bootstrap(observed.likelihood, observed.restricted.params[0], total)

    def size(self, observed: Comparison, request: Request) -> float:
        """Give how often the chi-square form of a test rejects at the fitted null."""
        reference = self.bootstrap(observed, request.n_resamples)
        how = request.rng, request.n_jobs
        rejected = replicate(observed, reference, lambda c: Decision(c, request).reject, *how)
        return float(rejected.sum() / request.n_resamples)

    def notes(self, observed: Comparison, request: Request) -> list[str]:
        """List what the user must know about the statistic."""
        return []

    def chi_square_notes(self, observed: Comparison, request: Request) -> list[str]:
        """List what the user must know about a p-value from chi-square."""
        return []

    def reported_test(
        self, fitted: Fitted, null: Constraint, alpha: float
    ) -> Request | tuple[float, str]:
        """Choose the test that `pvalues` reports, or give its p-value and method outright."""
        value, error = fitted.coefficient(null.matrix[0])
        if fitted.units is not None and self.generalises(null) and not np.isnan(value):
            return Request("wald" if error > 0 else "lr", alpha=alpha, n_resamples=999)
        if error > 0:
            return wald_pvalue(fitted, null.matrix[0], null.values[0])
        if np.isnan(value):
            return np.nan, ""
        return Request("lr" if fitted.clusters is None else "score", method="asymptotic")

    def interval(self, fitted: Fitted, contrast: Array, alpha: float) -> Interval:
        """Find the interval that `conf_int` starts from."""
        find = wald_interval if fitted.interior(contrast) else profile_interval
        return find(fitted, contrast, alpha)


def few_clusters(observed: Comparison) -> str | None:
    clusters = observed.setting.clusters
    return None if clusters is None else CLUSTERS.unmet(clusters.count)

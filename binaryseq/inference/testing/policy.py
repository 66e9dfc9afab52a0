"""The rule of inference: which test a hypothesis gets, from the design alone.

The manual's page of that name states it. Its thresholds are here and in the models' policies,
apart from `MIN_UNITS`.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from binaryseq.basics import LIMIT, Array
from binaryseq.inference.fitting import Constraint, Parts
from binaryseq.inference.testing.decision import Decision, Request
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.reference import Reference, bootstrap, replicate
from binaryseq.inference.testing.statistics import Comparison
from binaryseq.inference.testing.stopping import affordable

# The trials or visits, for each one of memory, from which data are long. The signed root of a test
# of dependence is off-centre by about the inverse root of that number.
LONG_DATA = 1000
# The same for the wider models, whose refits are a hundred times as costly.
LONG_WIDE_DATA = 100
# The work in one resample, counted in permuted trials, past which a row draws 999 and not 9,999.
COSTLY = 20_000


class Policy[PartsT: Parts[Any, Any]](ABC):
    """The rule for one model. A row of the summary draws at `most` so many resamples."""

    # Whether ``fit`` takes a scale for overdispersion.
    scales = False
    # The simulations at each value of an interval whose test resamples.
    simulations = 199

    def __init__(self, parts: PartsT, most: int = LIMIT) -> None:
        self.parts, self.most = parts, most

    def draws(self, wanted: int) -> int:
        return min(wanted, self.most)

    @property
    @abstractmethod
    def large(self) -> bool:
        """Whether the study is large enough for the tests other than the default."""

    @property
    def long(self) -> bool:
        """Whether the data are long enough for a test of dependence."""
        return self.large

    def involves(self, hypothesis: Constraint, *blocks: str) -> bool:
        return hypothesis.involves(self.parts.parameters.marked(*blocks))

    def generalises(self, hypothesis: Constraint) -> bool:
        """Whether a test of this takes its variance from the units, if there are any."""
        return not hypothesis.involves(self.parts.parameters.bounded)

    def involves_variance(self, hypothesis: Constraint) -> bool:
        """Whether it is about a variance, a lapse rate or another bounded part of the model."""
        parameters = self.parts.parameters
        return hypothesis.involves(parameters.bounded & ~parameters.marked("tuning"))

    def resamples(self, hypothesis: Constraint, observed: Comparison, request: Request) -> bool:
        """Whether a test from the model is resampled, and not referred to chi-square."""
        if request.method != "auto":
            return request.method != "asymptotic"
        if request.rule == "modified":
            return False
        if observed.sections:  # the statistic is a supremum
            return True
        if self.involves_variance(hypothesis):
            return request.kind != "lr"
        if self.involves(hypothesis, "dependence", "tuning"):
            return not self.long
        return not (request.is_default or self.large)

    def near_chi_square(self, hypothesis: Constraint, observed: Comparison) -> bool:
        """Whether chi-square can stand in for a resampled test, where there can be none."""
        return not (observed.sections or self.involves_variance(hypothesis))

    def reference(self, observed: Comparison, request: Request) -> Reference:
        """Permute where the null allows it, and otherwise simulate from the restricted fit."""
        if reference := self.permutation(observed, request):
            return reference
        if request.method == "exact":
            raise ValueError(
                "this hypothesis has no exact conditional distribution; use method='resample'"
            )
        return self.bootstrap(observed, request.n_resamples)

    def permutation(self, observed: Comparison, request: Request) -> Reference | None:
        """Give the rearrangements of the data that the null makes equally likely, if any."""
        return None

    def bootstrap(self, observed: Comparison, total: int) -> Reference:
        self.parts.require_fixed_covariates()
        return bootstrap(observed.likelihood, observed.restricted.params[0], total)

    def mixture(self, hypothesis: Constraint, request: Request) -> int:
        """Count the parameters that a null on a boundary fixes or hides; 0 for any other null."""
        return 0

    def row_test(self, fitted: Fitted, null: Constraint, alpha: float) -> Request:
        """Choose the test of a row of the summary, which the row's interval inverts."""
        if self.involves_variance(null):
            return Request("lr", alpha=alpha)
        if self.involves(null, "tuning"):
            return Request("lr", method="asymptotic", alpha=alpha)
        if (
            fitted.crossed
            and fitted.interior(null.matrix[0])
            and not fitted.comparison(null).sections
        ):
            return Request("wald", alpha=alpha)
        if self.involves(null, "dependence"):
            work = self.work(fitted.comparison(null))
            draws = self.draws(9999 if work <= COSTLY else 999)
            return Request(alpha=alpha, n_resamples=draws, least=affordable(work))
        wald = fitted.units or fitted.textbook or fitted.firth
        if wald and fitted.interior(null.matrix[0]):
            return Request("wald", alpha=alpha)
        if fitted.textbook:
            return Request("lr", method="asymptotic", alpha=alpha)
        return Request(alpha=alpha)

    def profile_test(self, fitted: Fitted, alpha: float) -> Request:
        """Ask for the likelihood ratio: scaled to any units, and otherwise by chi-square."""
        return Request("lr", method="auto" if fitted.units else "asymptotic", alpha=alpha)

    def work(self, observed: Comparison) -> float:
        """Estimate the cost of one resample for a test of dependence, in permuted trials."""
        return observed.likelihood.cost

    def far(self, contrast: Array) -> float:
        """Give a change in a contrast of dependence past which an end is infinite."""
        return 15 * float(np.linalg.norm(contrast @ self.parts.scaling.outward))

    def size(self, observed: Comparison, request: Request) -> float:
        """Give how often the chi-square form of a test rejects at the fitted null."""
        reference = self.bootstrap(observed, request.n_resamples)
        how = request.rng, request.n_jobs
        rejected = replicate(observed, reference, lambda c: Decision(c, request).reject, *how)
        return float(rejected.sum() / request.n_resamples)

    def notes(self, observed: Comparison, request: Request) -> list[str]:
        """List what the user must know about the statistic."""
        return []

    def notes_with_units(self, observed: Comparison, request: Request) -> list[str]:
        """List the notes on a test that takes its variance from the units."""
        return self.notes(observed, request)

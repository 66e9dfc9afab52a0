"""The rule of inference for the sequential model."""

from functools import cached_property

import numpy as np

from binaryseq.basics import Array, UnreliableTestWarning, warn
from binaryseq.exact import Arrangements
from binaryseq.inference.fitting import Constraint, Likelihood
from binaryseq.inference.testing import (
    LONG_DATA,
    LONG_WIDE_DATA,
    Comparison,
    Fitted,
    Policy,
    Reference,
    Request,
)
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.sequential.core.varying import LONG_MEMORY

# Strata with fewer trials leave too little to permute, and simulation has more power.
STRATUM = 5
# Differing rates ruin a pooled chi-square test at any size. Up to so many trials it is permuted.
POOLED_TRIALS = 200_000

# The work of a refit with tuning parameters, in permutations.
TUNED_EFFORT = 1000


class SequentialPolicy(Policy[SequentialParts]):
    @property
    def _long_data(self) -> int:
        return LONG_WIDE_DATA if self.parts.spec.wide else LONG_DATA

    @property
    def large(self) -> bool:
        return bool(self.parts.spec.nobs >= self._long_data * round(self.parts.predictor.memory, 1))

    @property
    def simulations(self) -> int:  # type: ignore[override]
        return 999 if self.parts.likelihood.concave else Policy.simulations

    def resamples(self, hypothesis: Constraint, observed: Comparison, request: Request) -> bool:
        pooled = self.parts.pooled and self.parts.spec.nobs <= POOLED_TRIALS
        if pooled and request.method == "auto" and request.rule == "standard":
            return self._roomy(self._exchanges(observed)) or super().resamples(
                hypothesis, observed, request
            )
        return super().resamples(hypothesis, observed, request)

    def near_chi_square(self, hypothesis: Constraint, observed: Comparison) -> bool:
        memory = self.parts.predictor.memory
        enough = memory <= LONG_MEMORY or self.parts.spec.nobs >= LONG_WIDE_DATA * memory
        usable = enough or not self.involves(hypothesis, "dependence", "tuning")
        return usable and super().near_chi_square(hypothesis, observed)

    def row_test(self, fitted: Fitted, null: Constraint, alpha: float) -> Request:
        """A drift takes up what a null leaves of its coefficient, which then has no sound score."""
        drifts = null.involves(np.isin(self.parts.names, self.parts.spec.drift))
        if drifts and not (fitted.units or fitted.textbook or fitted.crossed):
            return self.profile_test(fitted, alpha)
        return super().row_test(fitted, null, alpha)

    def mixture(self, hypothesis: Constraint, request: Request) -> int:
        parameters, covariance = self.parts.parameters, self.parts.spec.covariance
        if request.kind != "lr" or not self.parts.spec.wide:
            return 0
        vary = np.array([not hypothesis.zeroes([j]) for j in range(parameters.size)])
        hidden = np.r_[covariance.hidden(vary[parameters["sigma"]]), ~vary[parameters["drift"]]]
        places = parameters.positions("correlation", "rho")[hidden]
        unnamed = sum(not hypothesis.involves([j]) for j in places)
        return len(hypothesis) + unnamed if len(places) else 0

    @cached_property
    def _arrangements(self) -> Arrangements | None:
        return Arrangements.of(self.parts.predictor) if self.parts.latent.exchangeable else None

    def _exchanges(self, observed: Comparison) -> Arrangements | None:
        """Give the arrangements, if the null removes all dependence and says nothing else."""
        parameters = self.parts.likelihood.parameters
        maintained = observed.setting.maintained.matrix
        b, others = parameters["dependence"], parameters.others("dependence")
        mixed = (maintained[:, b].any(axis=1) & maintained[:, others].any(axis=1)).any()
        plain = observed.null.zeroes(b) and not observed.hypothesis.involves(others) and not mixed
        return self._arrangements if plain else None

    def _roomy(self, options: Arrangements | None) -> bool:
        """Whether there are strata, and they are large enough to give permutation power."""
        if options is None:
            return False
        spec, strata = self.parts.spec, len(options.sizes)
        return strata == spec.sequences or spec.nobs >= STRATUM * strata

    def permutation(self, observed: Comparison, request: Request) -> Reference | None:
        likelihood, options = self.parts.likelihood, self._exchanges(observed)
        if options is None or observed.null.involves(likelihood.parameters["tuning"]):
            return None
        if not self._roomy(options) and (request.method != "exact" or options.count == 1):
            return None
        null = likelihood.null_fit((observed.sections or [observed])[0].restricted)
        listed = options.enumerable(request.method, request.n_resamples)
        make = options.listed if listed else options.sampled

        def draw(items: range, rng: np.random.Generator) -> Likelihood:
            return likelihood.like(make(items, rng), null=null)

        if listed:
            return Reference("exact", "arrangements", int(options.count), draw)
        where = " within sequences" if self.parts.spec.sequences > 1 else ""
        return Reference("resample", f"permutations{where}", request.n_resamples, draw)

    def notes(self, observed: Comparison, request: Request) -> list[str]:
        found = []
        if request.kind == "score":
            used = request.information == "expected" and not observed.sections
            fit = observed.restricted if used else None
            found = self.parts.latent.notes(self.parts.likelihood, fit)
        if observed.sections:
            found.append(
                "The weights' own parameters are not identified under the null, so the statistic "
                "is a supremum over them."
            )
        return found

    def notes_with_units(self, observed: Comparison, request: Request) -> list[str]:
        found, b = self.notes(observed, request), self.parts.likelihood.parameters["dependence"]
        biased = self.parts.predictor.memory > LONG_MEMORY and observed.hypothesis.involves(b)
        if request.kind == "wald" and biased:
            found.append(
                "With a long memory the estimate of dependence can be biased, and Wald's test then "
                "rejects too often; prefer the score test."
            )
            warn(found[-1], UnreliableTestWarning)
        return found

    def work(self, observed: Comparison) -> float:
        parts, sections = self.parts, len(observed.sections)
        work = max(sections, 1) * parts.spec.nobs
        if self._roomy(self._exchanges(observed)):
            return work
        effort = TUNED_EFFORT if parts.predictor.estimated and not sections else parts.latent.effort
        return work * effort * parts.parameters.blocks["dependence"].size ** 2

    def far(self, contrast: Array) -> float:
        """A history that grows, as a cumulative one does, informs through its single steps."""
        steps = np.abs(np.diff(self.parts.predictor.regressors())).max(axis=1, initial=0.0)
        weights = np.abs(contrast[: len(steps)][steps > 0])
        return max(super().far(contrast), 5 * float(weights @ (1 / steps[steps > 0])))


class RoughPolicy(SequentialPolicy):
    """For a table with an interval in every row."""

    simulations, _long_data = 399, LONG_WIDE_DATA

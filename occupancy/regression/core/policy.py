"""The rule of inference for the occupancy models with covariates."""

from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import (
    LONG_DATA,
    LONG_WIDE_DATA,
    REFIT_EFFORT,
    Comparison,
    Fitted,
    Policy,
    Request,
)
from occupancy.common import LARGE_SURVEY
from occupancy.regression.core.parts import RegressionParts


class RegressionPolicy(Policy[RegressionParts]):
    scales = True

    @property
    def large(self) -> bool:
        return self.parts.spec.nobs >= LARGE_SURVEY

    @property
    def long(self) -> bool:
        predictor = self.parts.predictor
        least = LONG_WIDE_DATA if predictor.estimated else LONG_DATA
        return bool(self.parts.spec.detection.nobs >= least * round(predictor.memory, 1))

    def resamples(self, hypothesis: Constraint, observed: Comparison, request: Request) -> bool:
        """In long data the score's supremum takes Davies's bound, which the sites give."""
        default = request.method == "auto" and request.is_default
        if default and len(hypothesis) == 1 and observed.sections and self.long:
            return False
        return super().resamples(hypothesis, observed, request)

    def row_test(self, fitted: Fitted, null: Constraint, alpha: float) -> Request:
        """With units and no variance to estimate, a coefficient takes the likelihood ratio.

        A large slope of psi inflates its own standard error, which costs Wald's test a fifth of
        its power. With a random term Wald's is kept, since the null's variance absorbs the effect.

        Beside an infinite estimate, intercepts and factors' levels take the likelihood ratio too.
        Their score can point past a probability of 1, and then rejects every value. A slope keeps
        the score test, since a step that happens to fit the data inflates the likelihood ratio.
        """
        request = super().row_test(fitted, null, alpha)
        robust = request.kind == "wald" and fitted.measuring(null.matrix[0])
        if robust and self.parts.likelihood.coefficients.all():
            return self.profile_test(fitted, alpha)
        if not request.is_default or self.involves(null, "dependence"):
            return request
        if fitted.estimate.flat.size and not null.involves(self.parts.slopes):
            return self.profile_test(fitted, alpha)
        return request

    def work(self, observed: Comparison) -> float:
        return REFIT_EFFORT * max(len(observed.sections), 1) * observed.likelihood.cost

    def notes(self, observed: Comparison, request: Request) -> list[str]:
        simulated = request.is_default and observed.likelihood.simulates_information
        return ["In this model the expected information is simulated."] if simulated else []

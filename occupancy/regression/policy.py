"""How the regression's tests and intervals are calibrated. The manual has the evidence."""

from __future__ import annotations

import numpy as np
from scipy import special

from binaryseq.basics import Array, Kind
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import (
    Comparison,
    Fitted,
    Interval,
    Policy,
    Request,
    Threshold,
    profile_interval,
)
from occupancy.detection import site_and_visit_logits
from occupancy.regression.parts import RegressionParts
from occupancy.twosample import Needs, needs

# Two samples' needs hold for each parameter of occupancy. A slope can fit a step, which inflates
# LR, and so has these needs too.
SLOPE_NEEDS = Needs.of(12, 12, 15)
# For each parameter of detection, in a test of those alone. Where they describe sites, few sites
# inflate LR however often they are visited.
DETECTION_NEEDS = Needs.of(0, 12, 20)
# For a test of dependence. The visits are for each one that the history remembers.
EFFECTIVE_VISITS = Threshold(300, "effective visits")
DEPENDENCE_REPEATS = Threshold(30, "repeat detections")


class RegressionPolicy(Policy[RegressionParts]):
    def shortage(self, observed: Comparison, request: Request) -> str | None:
        parts, involves = self.parts, observed.hypothesis.involves
        parameters, two_sided = parts.likelihood.parameters, request.alternative == "two-sided"
        dependence = involves(parameters["dependence"])
        usual = two_sided and request.kind != "lr" and request.information == "expected"
        if usual and not dependence:
            return None  # on the logit scale Wald errs on the safe side, and the score test holds

        likelihood, (params,) = next(parts.likelihood.fixed(observed.restricted.params))
        by_site, by_visit = site_and_visit_logits(likelihood, likelihood.latent.sites, params)
        psi, p, sums = special.expit(by_site), special.expit(by_visit), parts.predictor.layout.sums
        repeats = psi @ (sums(p) + np.expm1(sums(special.log_expit(-by_visit))))
        if dependence:
            effective, memory = psi @ sums(4 * p * (1 - p)), parts.predictor.memory
            return EFFECTIVE_VISITS.unmet(effective, memory) or DEPENDENCE_REPEATS.unmet(repeats)
        expected = parts.spec.nobs - psi.sum(), psi.sum(), repeats
        if not involves(parameters["psi"]):
            return DETECTION_NEEDS.unmet(*expected, parameters.blocks["covariates"].size)
        counts = *expected, parameters.blocks["psi"].size
        sloped = not np.isin(parts.sites.covariates, (0, 1)).all()
        return needs(request).unmet(*counts) or (SLOPE_NEEDS.unmet(*counts) if sloped else None)

    def notes(self, observed: Comparison, request: Request) -> list[str]:
        expected = (request.kind, request.information) == ("score", "expected")
        simulated = expected and self.parts.predictor.remembers
        return ["With weights, the expected information is simulated."] * simulated

    def reported_test(
        self, fitted: Fitted, null: Constraint, alpha: float
    ) -> Request | tuple[float, str]:
        parameters, value = self.parts.parameters, fitted.coefficient(null.matrix[0])[0]
        if null.involves(parameters["tuning"]):
            return np.nan, ""  # 0 is an arbitrary point of the range, and often its edge
        if null.involves(parameters["dependence"]) and not np.isnan(value):
            robust: Kind = "wald" if np.isfinite(value) else "score"
            return Request(
                "lr" if fitted.clusters is None else robust, alpha=alpha, n_resamples=999
            )
        return super().reported_test(fitted, null, alpha)

    def interval(self, fitted: Fitted, contrast: Array, alpha: float) -> Interval:
        history = contrast[self.parts.parameters.positions("dependence", "tuning")].any()
        find = profile_interval if history and fitted.clusters is None else super().interval
        return find(fitted, contrast, alpha)

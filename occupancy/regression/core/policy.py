"""How the regression's tests and intervals are calibrated. The manual has the evidence."""

from __future__ import annotations

import numpy as np
from scipy import special

from binaryseq.basics import Array, Kind
from binaryseq.inference.fitting import Constraint
from binaryseq.inference.testing import (
    REFIT_EFFORT,
    Comparison,
    Fitted,
    Interval,
    Policy,
    Request,
    Threshold,
    affordable,
    cautious_interval,
    modelled_interval,
    profile_interval,
    scaled_interval,
    score_interval,
)
from binaryseq.latent import SIGMA_LIMIT
from occupancy.common import Needs, needs
from occupancy.detection import OF_P, OF_PSI, Detections, site_and_visit_logits
from occupancy.regression.core.parts import RegressionParts

# Two samples' needs hold for each parameter of occupancy. A slope can fit a step, which inflates
# LR, and so has these needs too.
SLOPE_NEEDS = Needs.of(12, 12, 15)
# For each parameter of detection, in a test of those alone. Where they describe sites, few sites
# inflate LR however often they are visited.
DETECTION_NEEDS = Needs.of(0, 12, 20)
# For a test of dependence. The visits are for each one that the history remembers.
EFFECTIVE_VISITS = Threshold(300, "effective visits")
DEPENDENCE_REPEATS = Threshold(30, "repeat detections")
# Where chi-square's p-value is below this, resampling could only give its own smallest one.
OVERWHELMING = 1e-8

# Two standard errors from the estimate, the likelihood must have fallen about as Wald's test takes.
WALD_AGREEMENT = Threshold(100 / 3, "parts in Wald's root for each that the likelihood's is off")


class RegressionPolicy(Policy[RegressionParts]):
    scales = True

    def outcomes(self, likelihood: Detections, params: Array) -> dict[str, tuple[float, float]]:
        """Give the numbers of zeros and of ones that each block's regression expects to have."""
        psi = special.expit(likelihood.latent.occupancy(likelihood.own(params))[0]).sum()
        return {"state": (self.parts.spec.nobs - psi, psi)}

    def shortage(self, observed: Comparison, request: Request) -> str | None:
        parts, involves = self.parts, observed.hypothesis.involves
        parameters, two_sided = parts.likelihood.parameters, request.alternative == "two-sided"
        dependence = involves(parameters["dependence"])
        if involves(parameters.even):
            return None if request.kind == "lr" else "the estimate of an SD is far from normal"
        # The score test holds, and for the sites' regressions Wald errs on the safe side.
        safe = request.kind == "wald" and involves(parameters.positions(*parts.states))
        usual = safe or request.is_default
        if usual and two_sided and not dependence:
            return None
        likelihood, (params,) = next(parts.likelihood.fixed(observed.restricted.params))
        by_site, by_visit = site_and_visit_logits(likelihood, params)
        psi, p, sums = special.expit(by_site), special.expit(by_visit), parts.predictor.layout.sums
        repeats = psi @ (sums(p) + np.expm1(sums(special.log_expit(-by_visit))))
        if dependence:
            effective, memory = psi @ sums(4 * p * (1 - p)), parts.predictor.memory
            return EFFECTIVE_VISITS.unmet(effective, memory) or DEPENDENCE_REPEATS.unmet(repeats)
        reasons = []
        for block, expected in self.outcomes(likelihood, params).items():
            if involves(parameters[block]):
                counts = *expected, repeats, parameters.blocks[block].size
                sloped = not np.isin(parts.states[block].covariates, (0, 1)).all()
                reasons.append(
                    needs(request).unmet(*counts) or (sloped and SLOPE_NEEDS.unmet(*counts))
                )
        size = parameters.blocks["covariates"].size
        reasons = reasons or [DETECTION_NEEDS.unmet(0, psi.sum(), repeats, size)]
        return next((reason for reason in reasons if reason), None)

    def guarded(self, observed: Comparison, request: Request) -> bool:
        # With a few random groups, the scaled likelihood ratio is a little too large.
        grouped = self.units is not None and not self.units.skewed
        return (grouped and request.kind == "lr") or super().guarded(observed, request)

    def seconded(self, observed: Comparison, request: Request) -> bool:
        # A sparse survey's restricted fit is often on a boundary, where resamples vary too little.
        dependence = observed.hypothesis.involves(self.parts.likelihood.parameters["dependence"])
        return request.method == "auto" and not (request.is_default or dependence)

    def notes(self, observed: Comparison, request: Request) -> list[str]:
        simulated = request.is_default and self._simulates
        return ["In this model the expected information is simulated."] * simulated

    @property
    def _simulates(self) -> bool:
        return self.parts.predictor.remembers or self.parts.likelihood.latent.simulates

    def _takes_wald(self, fitted: Fitted, contrast: Array) -> bool:
        """Whether a coefficient's p-value and interval are those that any model reports."""
        if fitted.textbook or fitted.clusters is not None:
            return True
        if not fitted.interior(contrast):
            return False
        estimate, likelihood = fitted.maximum, self.parts.likelihood
        white = contrast @ estimate.outward @ estimate.root
        reach = 2 * fitted.found.inflation(contrast)
        step = reach * estimate.root @ white / np.linalg.norm(white)
        points = np.clip(estimate.point + np.array([-step, step]), *likelihood.parameters.bounds)
        fall = estimate.llf - likelihood.evaluate(points, np.zeros(2, dtype=int))[0]
        roots = np.sqrt(2 * np.abs(fall) / fitted.setting.scale)
        return not WALD_AGREEMENT.unmet(reach / (np.abs(roots - reach).max() + 1e-12))

    def skewed(self, fitted: Fitted) -> bool:
        """Whether psi's intervals must cover the profile likelihood's as well as Wald's.

        Clumped detections can hide any number of occupied sites, so its upper tail is long.
        """
        rows = np.eye(len(self.parts.names))[self.parts.parameters["state"]]
        rows = rows[fitted.estimate.coefficients(rows)[1] > 0]
        return self.parts.predictor.remembers and not all(self._takes_wald(fitted, r) for r in rows)

    def reported_test(
        self, fitted: Fitted, null: Constraint, alpha: float
    ) -> Request | tuple[float, str]:
        parameters, value = self.parts.parameters, fitted.coefficient(null.matrix[0])[0]
        if null.involves(parameters["tuning"]) or np.isnan(value):
            return np.nan, ""  # 0 is an arbitrary point of a tuning parameter's range
        if null.involves(parameters["dependence"]):
            robust: Kind = "wald" if np.isfinite(value) else "score"
            kind = "lr" if fitted.clusters is None else robust
            if bound := self._overwhelming(fitted, null):
                return bound
            effort = REFIT_EFFORT * (10 if self.parts.predictor.estimated else 1)
            least = affordable(effort * self.parts.likelihood.cost)
            return Request(kind, alpha=alpha, n_resamples=999, least=least)
        if null.involves(parameters.positions(OF_PSI, OF_P)) and fitted.clusters is None:
            return Request("lr", method="asymptotic")
        if self._takes_wald(fitted, null.matrix[0]):
            return super().reported_test(fitted, null, alpha)
        blind = fitted.comparison(null).statistic("score").blind[0]
        return Request("lr" if blind else "score", alpha=alpha, n_resamples=999)

    def _overwhelming(self, fitted: Fitted, null: Constraint) -> tuple[float, str] | None:
        """Give chi-square's p-value for a likelihood ratio far beyond the reach of any resample."""
        if fitted.clusters or fitted.units or self.parts.undefined(null):
            return None
        observed = fitted.comparison(null)
        # Each parameter that the null hides adds a degree of freedom, which errs on the safe side.
        df = 1 + len(self.parts.predictor.estimated) * bool(observed.sections)
        pvalue = float(special.chdtrc(df, observed.statistic("lr").value[0]))
        how = "likelihood-ratio test, chi-square" + f" on {df} df" * (df > 1)
        return (pvalue, how) if pvalue < OVERWHELMING else None

    def interval(self, fitted: Fitted, contrast: Array, alpha: float) -> Interval:
        parameters = self.parts.parameters
        unusual = contrast[parameters.positions("dependence", "tuning", OF_PSI, OF_P)].any()
        if unusual and fitted.clusters is None:
            lower, upper, how = profile_interval(fitted, contrast, alpha)
            limit = SIGMA_LIMIT * contrast[parameters.positions(OF_PSI, OF_P)].sum()
            return lower, np.inf if 0 < limit == upper else upper, how
        if self._takes_wald(fitted, contrast):
            return super().interval(fitted, contrast, alpha)
        if not fitted.interior(contrast):
            return cautious_interval(fitted, contrast, alpha)
        if fitted.units is None:
            find = profile_interval if self._simulates else score_interval
            return find(fitted, contrast, alpha)
        if fitted.units.count == len(self.parts.likelihood.units) and self.parts.spec.terms:
            how = f"profile likelihood, scaled to the {fitted.units}"
            return *modelled_interval(fitted, contrast, alpha), how
        return scaled_interval(fitted, contrast, alpha)

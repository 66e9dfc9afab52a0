"""How the sequential model's tests and intervals are calibrated. The manual has the evidence."""

from __future__ import annotations

from functools import cached_property, partial

import numpy as np

from binaryseq.basics import Array, Kind
from binaryseq.exact import Arrangements
from binaryseq.inference.fitting import Constraint, Likelihood
from binaryseq.inference.testing import (
    Caution,
    Comparison,
    Ends,
    Fitted,
    Interval,
    Inversion,
    Policy,
    Reference,
    Request,
    Threshold,
    Wider,
    affordable,
    few_clusters,
    modelled_interval,
    normal_cutoff,
    profile_interval,
    replicate,
    t_cutoff,
    wald_interval,
    wald_pvalue,
)
from binaryseq.latent import SIGMA_LIMIT
from binaryseq.sequential.core.parts import SequentialParts
from binaryseq.sequential.core.varying import with_varying_b

# For each trial of memory. The signed root is off-centre by about 1 / sqrt(effective trials).
EFFECTIVE_TRIALS = Threshold(500, "effective trials")
# The same for the wider models, whose refits are a hundred times as costly.
WIDE_TRIALS = Threshold(80, "effective trials")
# Near 0, sigma's competition with b distorts the tests. Long sequences (for each trial of memory)
# or a clear sigma end that, and an interval's end needs less than a test does.
SEQUENCE_LENGTH = Threshold(20, "trials a sequence")
CLEARANCE = Threshold(8, "standard errors between sigma and 0")
PROFILE_CLEARANCE = Threshold(5, "standard errors between sigma and 0")
# Smaller strata leave too little to permute, and simulation has more power.
STRATUM = Threshold(5, "trials a stratum")
# Differing rates ruin a pooled chi-square test at any size. Permutation is immune, but slow.
POOLED_TRIALS = Threshold(200_001, "pooled trials")

# The work in one resample, counted in permuted trials, past which the summary draws 999 and not
# 9,999. A refit with tuning parameters, and the clusters' scores, count as so many permutations.
COSTLY, TUNED_EFFORT, CLUSTERED_EFFORT = 20_000, 1000, 8


class SequentialPolicy(Policy[SequentialParts]):
    # The simulations at each value of an interval that is simulated throughout.
    simulations = 999

    @property
    def _enough(self) -> Threshold:
        return WIDE_TRIALS if self.parts.spec.wide else EFFECTIVE_TRIALS

    @property
    def exposure(self) -> str | None:
        exposed = self.parts.pooled and POOLED_TRIALS.unmet(self.parts.spec.nobs)
        return "the pooled sequences' rates may differ" if exposed else None

    def shortage(self, observed: Comparison, request: Request) -> str | None:
        spec, memory = self.parts.spec, self.parts.predictor.memory
        latent_only = not observed.hypothesis.involves(
            slice(self.parts.likelihood.parameters["tuning"].stop)
        )
        if spec.wide and latent_only and request.kind == "lr":
            return None  # as in the summary: on a boundary, chi-square errs on the safe side
        variance = np.square(self.parts.likelihood.residuals(observed.restricted.params)).sum()
        variance /= spec.nobs
        times = memory * np.sqrt(len(observed.hypothesis))
        short = SEQUENCE_LENGTH.unmet(spec.nobs / spec.sequences, memory)
        few = self._enough.unmet(spec.nobs * (4 * variance) ** 2, times)
        return few or (short and CLEARANCE.unmet(self._clearance(observed)))

    def _clearance(self, observed: Comparison) -> float:
        """Give the first random effect's SD in standard errors; infinite if there is none."""
        fit, own = observed.restricted, self.parts.likelihood.own
        values = fit.params[0] * np.sqrt(np.maximum(-fit.hessian[0].diagonal(), 0.0))
        return float(own(values).get("sigma", np.empty(0))[:1].min(initial=np.inf))

    @cached_property
    def _wider(self) -> dict[bytes, Wider | None]:
        return {}

    def wider(self, fitted: Fitted, contrasts: Array) -> Wider | None:
        if fitted.units is None or not contrasts[..., self.parts.parameters["dependence"]].any():
            return None
        if (key := fitted.restriction.key) not in self._wider:
            self._wider[key] = with_varying_b(self.parts, fitted, fitted.units)
        return self._wider[key]

    def caution(self, observed: Comparison, request: Request) -> Caution | None:
        # Where the model's own statistic is skewed, so are the units' scores.
        if not observed.hypothesis.involves(self.parts.likelihood.parameters["dependence"]):
            return None
        why = self.exposure or self.doubt(observed, request)
        return Caution(why, "asymptotic" if self.parts.spec.wide else "auto") if why else None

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
        return strata == spec.sequences or not STRATUM.unmet(spec.nobs / strata)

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

    def chi_square_notes(self, observed: Comparison, request: Request) -> list[str]:
        if request.method == "asymptotic" and self.doubt(observed, request):
            return ["Chi-square may not hold its level for these data; method='auto' does."]
        b = self.parts.likelihood.parameters["dependence"]
        if self.parts.pooled and observed.hypothesis.involves(b):
            return ["This p-value assumes that all sequences have the same rate."]
        return []

    def _reported(self, observed: Comparison, alpha: float) -> Request:
        """Give the test of dependence, with the resamples that the summary can afford."""
        parts, sections = self.parts, len(observed.sections)
        work = max(sections, 1) * parts.spec.nobs
        if not self._roomy(self._exchanges(observed)):
            tuned = parts.predictor.estimated and not sections
            work *= TUNED_EFFORT if tuned else parts.latent.effort
            work *= parts.parameters.blocks["dependence"].size ** 2
        elif observed.setting.clusters is not None:
            work *= CLUSTERED_EFFORT
        draws = self.draws(9999 if work <= COSTLY else 999)
        return Request(alpha=alpha, n_resamples=draws, least=affordable(work))

    def reported_test(
        self, fitted: Fitted, null: Constraint, alpha: float
    ) -> Request | tuple[float, str]:
        parameters = self.parts.parameters
        if null.involves(parameters.positions("tuning", "correlation", "rho")):
            return np.nan, ""  # 0 is an arbitrary point of the range, and often its edge
        if null.involves(parameters["dependence"]):
            if self.parts.spec.wide and self._by_clusters(fitted, null.matrix[0]):
                return wald_pvalue(fitted, null.matrix[0], null.values[0])
            return self._reported(fitted.comparison(null), alpha)
        if (
            null.involves(parameters.positions("sigma", "drift", "lapse"))
            and fitted.clusters is None
        ):
            return Request("lr", method="asymptotic")
        return super().reported_test(fitted, null, alpha)

    def interval(self, fitted: Fitted, contrast: Array, alpha: float) -> Interval:
        parameters, robust = self.parts.parameters, fitted.clusters is not None
        bounded = contrast[parameters.others("covariates", "start")].any()
        if contrast[parameters["dependence"]].any():
            inversion = Inversion(fitted, contrast)
            if fitted.units is not None and fitted.interior(contrast):
                return self._between_units(inversion, alpha)
            if self._by_clusters(fitted, contrast):
                return wald_interval(fitted, contrast, alpha)
            if np.isfinite(inversion.value) or not robust:
                return self._dependence(inversion, alpha)
        elif contrast[parameters["correlation"]].any() and np.count_nonzero(contrast) == 1:
            return _correlation(fitted, contrast, alpha)
        elif bounded and not (robust and fitted.interior(contrast)):
            lower, upper, how = profile_interval(fitted, contrast, alpha)
            weight = contrast[parameters["sigma"]].sum()
            return lower, np.inf if weight > 0 and upper == weight * SIGMA_LIMIT else upper, how
        return super().interval(fitted, contrast, alpha)

    def _by_clusters(self, fitted: Fitted, contrast: Array) -> bool:
        """Whether the clusters are few but the trials plenty, so that t serves as it does units."""
        if not (fitted.clusters and fitted.clusters.few and fitted.interior(contrast)):
            return False
        observed = fitted.at_estimate(contrast)
        return not (self.parts.predictor.estimated or self.shortage(observed, Request()))

    def _between_units(self, inversion: Inversion, alpha: float) -> Interval:
        """Give the units' interval, widened by the model's own wherever tests take both."""
        lower, upper, how = wald_interval(inversion.fitted, inversion.contrast, alpha)
        if wider := self.wider(inversion.fitted, inversion.contrast):
            moved = inversion.contrast @ wider.embedding
            find = modelled_interval if wider.models(inversion.contrast) else wald_interval
            if wider.fitted.interior(moved):
                lower, upper, *_ = find(wider.fitted, moved, alpha)
        caution = self.caution(inversion.fitted.at_estimate(inversion.contrast), Request())
        if caution is None:
            return lower, upper, how
        if caution.method == "asymptotic":
            ends = [*inversion.asymptotic("lr", (normal_cutoff(alpha),) * 2)]
            other = "profile likelihood"
        else:
            *ends, other = self._dependence(inversion, alpha)
        return min(lower, ends[0]), max(upper, ends[1]), f"the wider of {how} and {other}"

    def mean_over_units(self, fitted: Fitted, contrast: Array) -> float:
        """Give the estimate of the model in which this is tested; NaN if that is the fit itself."""
        wider = self.wider(fitted, contrast)
        if wider is None or wider.fitted.parts is self.parts or not wider.models(contrast):
            return np.nan
        return wider.fitted.coefficient(contrast @ wider.embedding)[0]

    def median_unbiased(self, fitted: Fitted, contrast: Array) -> float:
        """Give that estimate of dependence where the interval is simulated too; else NaN."""
        inversion, parts = Inversion(fitted, contrast), self.parts
        plain = not (
            parts.latent.blocks or parts.predictor.estimated or fitted.units or fitted.clusters
        )
        if not plain or np.isnan(inversion.value) or not self._simulates(inversion):
            return np.nan
        return inversion.median_unbiased(self._far(inversion), self.draws(self.simulations))

    def _simulates(self, inversion: Inversion) -> bool:
        observed = inversion.fitted.at_estimate(inversion.contrast)
        return not np.isfinite(inversion.value) or bool(self.doubt(observed, Request()))

    def _dependence(self, inversion: Inversion, alpha: float) -> Interval:
        parts, cutoff = self.parts, normal_cutoff(alpha)
        kind: Kind = "lr" if inversion.fitted.clusters is None else "score"
        how = "profile likelihood" if kind == "lr" else "inverted score test"
        if parts.predictor.estimated:
            cutoffs = self._null_cutoffs(inversion, alpha)
            return *inversion.asymptotic(kind, cutoffs), f"{how}, cut-offs from the resampled null"
        if parts.latent.blocks:
            draws = self.draws(max(399 if parts.spec.nobs <= 3000 else 199, int(10 / alpha) - 1))
            find = partial(self._end, inversion, kind, alpha, draws)
            (lower, low), (upper, high) = find(-1), find(1)
            return lower, upper, f"{how}, cut-off from {draws} simulations" if low or high else how
        if not self._simulates(inversion):
            ends = inversion.asymptotic("score", (cutoff, cutoff))
            return *ends, "inverted score test, chi-square"
        draws = self.draws(max(self.simulations, int((self.simulations + 1) / 50 / alpha) - 1))
        ends = inversion.simulated(alpha, self._far(inversion), draws)
        return *ends, f"inverted score test, {draws:,} simulations at each value"

    def _far(self, inversion: Inversion) -> float:
        """Give a change in the contrast past which the history all but dictates each response.

        A history that grows, as a cumulative one does, informs through its single steps.
        """
        steps = np.abs(np.diff(self.parts.predictor.regressors())).max(axis=1, initial=0.0)
        weights = np.abs(inversion.contrast[steps > 0])
        return max(15 * inversion.unit, 5 * float(weights @ (1 / steps[steps > 0])))

    def _end(
        self, inversion: Inversion, kind: Kind, alpha: float, draws: int, side: int
    ) -> tuple[float, bool]:
        """Find one end with a latent part, and say whether its cut-off had to be simulated."""
        end = inversion.crossing(kind, side, normal := normal_cutoff(alpha))
        if not np.isfinite(end):
            return end, False
        observed = inversion.at(end)
        unclear = few_clusters(observed) or PROFILE_CLEARANCE.unmet(self._clearance(observed))
        if not ((unclear or self.parts.spec.wide) and self.doubt(observed, Request())):
            return end, False
        reference = self.bootstrap(observed, draws)
        roots = replicate(observed, reference, lambda c: c.statistic(kind).root, None, None)
        cutoff = float(np.quantile(np.r_[-side * roots, 0.0], 1 - alpha / 2, method="higher"))
        return inversion.crossing(kind, side, cutoff) if cutoff > normal else end, True

    def _null_cutoffs(self, inversion: Inversion, alpha: float) -> Ends:
        """Widen the normal cut-offs to those of the signed root when the contrast is 0."""
        observed, cutoff = inversion.at(0.0), normal_cutoff(alpha)
        request = self._reported(observed, alpha)
        if (reference := self.choose(observed, request).reference) is None:
            return cutoff, cutoff
        roots = inversion.fitted.replicates(observed, request, reference)
        high = np.quantile(roots[:, -1], 1 - alpha / 2, method="higher")
        low = np.quantile(roots[:, 0], alpha / 2, method="lower")
        return max(cutoff, float(high)), max(cutoff, float(-low))


class RoughPolicy(SequentialPolicy):
    """For a table with an interval in every row."""

    simulations = 399

    @property
    def _enough(self) -> Threshold:
        return WIDE_TRIALS


def _correlation(fitted: Fitted, contrast: Array, alpha: float) -> Interval:
    """Give Wald's interval on Fisher's scale. On a boundary there is none."""
    weight = contrast.sum()
    value, error = fitted.coefficient(contrast / weight)
    if not error > 0:
        return np.nan, np.nan, ""
    margin = t_cutoff(alpha, fitted.freedom(contrast)) * error / (1 - value**2)
    lower, upper = sorted(weight * np.tanh(np.arctanh(value) + np.array([-margin, margin])))
    return float(lower), float(upper), "Wald, on Fisher's scale"

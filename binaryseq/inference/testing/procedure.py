"""From a hypothesis to a `HypothesisTest`, for any model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from binaryseq.basics import Array, InfeasibleError, NegativeStatisticWarning, entropy, warn
from binaryseq.inference.fitting import Constraint, Independent, Likelihood, step_limit
from binaryseq.inference.testing.decision import Decision, Request
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.outcome import HypothesisTest, NullDistribution
from binaryseq.inference.testing.policy import Policy
from binaryseq.inference.testing.reference import NORMAL_DF, replicate, t_tail, tails, turning_angle
from binaryseq.inference.testing.robust import Studentised, cluster_robust_test
from binaryseq.inference.testing.statistics import Comparison

# The random numbers that all the values of one interval share.
_COMMON = np.random.SeedSequence(entropy(None))
# The gain in log-likelihood at which the fit of one of their resamples ends.
RESAMPLE_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Procedure:
    """The tests of one fit, under its model's policy."""

    policy: Policy[Any]
    fitted: Fitted

    def test(self, hypothesis: Constraint, request: Request) -> HypothesisTest:
        parts, df = self.fitted.parts, len(hypothesis)
        if df > 1 and request.alternative != "two-sided":
            raise ValueError(f"a one-sided test needs one restriction; this hypothesis has {df}")
        if side := parts.open_side(hypothesis):
            if request.alternative not in ("two-sided", side):
                raise InfeasibleError(f"on this boundary the alternative can only be {side!r}")
            request = replace(request, alternative=side)
        about = request.heading(hypothesis.describe(parts.names), df)
        reason = self._obstacle(hypothesis, request) or self._unidentified(hypothesis, request)
        if reason is not None:
            return HypothesisTest(**about, reason=reason)
        observed = self.fitted.comparison(hypothesis)
        if self._plain_sandwich(hypothesis, request):
            observed = self.fitted.by_plain_sandwich(hypothesis)
        statistic = observed.supremum(request.kind, request.information)
        if statistic.blind[0]:
            return HypothesisTest(**about, reason=_BLIND[request.kind])
        if request.kind == "score" and not observed.sections:
            about["eigenvalues"] = _eigenvalues(observed, request, parts.scaling.inward)

        if self._crossed(hypothesis, request) and statistic.value[0] >= 0:
            return self._from_groupings(hypothesis, observed, request, about)
        found, units = None, self.fitted.units
        if robust := self._robust(hypothesis, request) and statistic.value[0] >= 0:
            found = cluster_robust_test(self.fitted, hypothesis, observed, request)
        if found is None:
            test = self._from_model(hypothesis, observed, request, about)
        else:
            test = self._from_units(observed, request, about, found)
        if not robust or (found and found.units is units):
            return test
        note = f"The {units} cannot measure this, so the conclusion is about them alone."
        return replace(test, notes=(*test.notes, note))

    def _robust(self, hypothesis: Constraint, request: Request) -> bool:
        """Whether the test takes its variance from the independent units."""
        asked = request.method == "auto" and request.rule == "standard"
        return asked and self.fitted.units is not None and self.policy.generalises(hypothesis)

    def _crossed(self, hypothesis: Constraint, request: Request) -> bool:
        """Whether the model's statistic takes its degrees of freedom from crossed random terms."""
        asked = request.method == "auto" and request.rule == "standard"
        return asked and self.fitted.crossed and self.policy.generalises(hypothesis)

    def _df_denom(self, hypothesis: Constraint) -> float:
        return float(self.fitted.estimate.least_df(hypothesis.matrix).min())

    def _from_groupings(
        self, hypothesis: Constraint, observed: Comparison, request: Request, about: dict[str, Any]
    ) -> HypothesisTest:
        """Refer it to t or F. The best of several decays has Bonferroni's bound."""
        statistic = observed.supremum(request.kind, request.information)
        value, root = float(statistic.value[0]), float(statistic.root[0])
        df, df_denom = len(hypothesis), self._df_denom(hypothesis)
        if request.alternative == "two-sided":
            pvalue = stats.f.sf(value / df, df, min(df_denom, NORMAL_DF))
        else:
            pvalue = t_tail(root if request.alternative == "greater" else -root, df_denom)
        return HypothesisTest(
            **about,
            statistic=value,
            pvalue=float(min(pvalue * max(len(observed.sections), 1), 1.0)),
            source=crossed_name(df, df_denom),
            notes=tuple(self.policy.notes(observed, request)),
            _distribution=partial(_limiting, value, root, df, df_denom),
        )

    def _plain_sandwich(self, hypothesis: Constraint, request: Request) -> bool:
        """Whether named clusters are given another method than the rule's."""
        named = self.fitted.clusters is not None and self.policy.generalises(hypothesis)
        return named and not self._robust(hypothesis, request)

    def resamples(self, hypothesis: Constraint, request: Request) -> bool:
        """Whether the test of a single restriction is resampled."""
        if self._crossed(hypothesis, request):
            return False
        if self._robust(hypothesis, request):
            contrast = hypothesis.matrix[0]
            if self.fitted.on_boundary(contrast) or self.fitted.measuring(contrast):
                return False
        return self._resamples(hypothesis, self.fitted.given(hypothesis), request)

    def _resamples(self, hypothesis: Constraint, observed: Comparison, request: Request) -> bool:
        """With an adaptive covariate no resample is valid, so the score test takes chi-square."""
        if not self.policy.resamples(hypothesis, observed, request):
            return False
        adaptive = request.method == "auto" and request.is_default and self.fitted.parts.adaptive
        return not (adaptive and self.policy.near_chi_square(hypothesis, observed))

    def _needs_fixed_covariates(self, request: Request) -> str | None:
        """Say why a test that must be resampled cannot be, if a covariate is adaptive."""
        parts = self.fitted.parts
        if request.method != "auto":
            parts.require_fixed_covariates()
        return _ADAPTIVE.format(parts.adaptive) if parts.adaptive else None

    def tails(
        self, hypothesis: Constraint, observed: Comparison, request: Request
    ) -> tuple[float, float]:
        """Give the p-values of a test that does not resample, against "less" and "greater"."""
        if observed.statistic(request.kind).blind[0]:
            request = replace(request, kind="lr")
        statistic = observed.statistic(request.kind)
        if self._robust(hypothesis, request) and (
            found := cluster_robust_test(self.fitted, hypothesis, observed, request)
        ):
            return found.pvalue("less"), found.pvalue("greater")
        df = self._df_denom(hypothesis) if self._crossed(hypothesis, request) else np.inf
        return float(t_tail(-statistic.root[0], df)), float(t_tail(statistic.root[0], df))

    def simulated_tails(
        self, hypothesis: Constraint, observed: Comparison, n_resamples: int
    ) -> tuple[float, float]:
        """Give the bootstrapped score test's two tails, with common random numbers."""
        reference, start = (
            self.policy.bootstrap(observed, n_resamples),
            observed.restricted.params[0],
        )

        def measure(batch: Comparison) -> Array:
            with step_limit(None, RESAMPLE_TOLERANCE):
                fit = batch.likelihood.refit(batch.null, start)
            return batch.at(fit).extremes("score")

        roots = replicate(observed, reference, measure, _COMMON, None)
        lower, upper = tails(observed.extremes("score"), roots, complete=False)
        return float(lower[0]), float(upper[0])

    def distribution_name(self, df: int, units: Independent) -> str:
        """Name the distribution of a test between these units."""
        name = "chi-square" if not self.fitted.corrected else "t" if df == 1 else "F"
        return f"{name} over {units.described}"

    def _from_units(
        self, observed: Comparison, request: Request, about: dict[str, Any], found: Studentised
    ) -> HypothesisTest:
        source = self.distribution_name(found.df, found.units)
        note = (
            f"The variance is that between the {found.units.described}, with "
            f"{found.df_denom:.3g} degrees of freedom."
        )
        if found.design_effect is not None:
            source = f"chi-square, scaled to the {found.units}"
            note = (
                "The estimate is on a boundary, so the model's statistic is divided by the design "
                f"effect, {found.design_effect:.3g}."
            )
        law = found.df, found.df_denom, found.hotelling
        return HypothesisTest(
            **about,
            statistic=found.value,
            pvalue=found.pvalue(request.alternative),
            source=source,
            notes=(*self.policy.notes_with_units(observed, request), note),
            _distribution=partial(_limiting, found.value, found.root, *law),
        )

    def _from_model(
        self, hypothesis: Constraint, observed: Comparison, request: Request, about: dict[str, Any]
    ) -> HypothesisTest:
        if self._resamples(hypothesis, observed, request) and (
            reason := self._needs_fixed_covariates(request)
        ):
            return HypothesisTest(**about, reason=reason)
        statistic = observed.supremum(request.kind, request.information)
        value, notes = float(statistic.value[0]), self.policy.notes(observed, request)
        if observed.setting.clusters is not None:
            notes.append(f"The variance is robust to {self.fitted.units}.")
        if (scale := observed.setting.scale) != 1:
            notes.append(f"The statistic is divided by the scale, {scale:.4g}.")
        if request.rule == "modified":
            about["_size"] = partial(self.policy.size, observed, request)
        if value < 0:
            notes.append(_NEGATIVE[request.rule])
            if request.rule == "standard":
                warn(notes[-1], NegativeStatisticWarning)

        decision, source = self._decide(hypothesis, observed, observed, request)
        if decision.replicates is None:
            root, automatic = float(statistic.root[0]), replace(request, method="auto")
            about["_distribution"] = partial(_limiting, value, root, len(hypothesis))
            asked = request.method == "asymptotic" and request.rule == "standard"
            if asked and self._resamples(hypothesis, observed, automatic):
                notes.append(
                    "Chi-square may not hold its level for these data; method='auto' does."
                )
        else:
            about["method"] = "exact" if decision.exact else "resample"
            about["_distribution"] = _resampled(decision, decision.replicates)
        about.update(statistic=value, pvalue=float(decision.pvalue[0]), source=source)
        return HypothesisTest(**about, notes=tuple(notes))

    def rejects(self, hypothesis: Constraint, request: Request, batch: Likelihood) -> Array:
        """Decide the model's own test for data sets that share the observed null distribution."""
        if self._obstacle(hypothesis, request) is not None:
            return np.zeros(batch.size, dtype=bool)
        observed = self.fitted.comparison(hypothesis)
        others = Comparison(batch, observed.hypothesis, observed.setting)
        return self._decide(hypothesis, observed, others, request)[0].reject

    def _decide(
        self, hypothesis: Constraint, observed: Comparison, batch: Comparison, request: Request
    ) -> tuple[Decision, str]:
        resamples = self._resamples(hypothesis, observed, request)
        plain = Decision(batch, request, mixture=self.policy.mixture(hypothesis, request))
        if not resamples and plain.mixture > 1:
            return plain, "mixture of chi-squares"
        if not resamples and observed.sections and request.method == "auto" and request.is_default:
            scores = np.hstack([section.efficient_scores() for section in observed.sections])
            return replace(plain, angle=turning_angle(scores)), "chi-square, with Davies's bound"
        if not resamples or (request.rule == "standard" and (plain.statistic.value < 0).all()):
            return plain, "chi-square" if request.alternative == "two-sided" else "normal"
        reference = self.policy.reference(observed, request)
        replicates = self.fitted.replicates(observed, request, reference)
        decision = Decision(batch, request, replicates, reference.method == "exact")
        return decision, reference.describe(len(replicates))

    def _obstacle(self, hypothesis: Constraint, request: Request) -> str | None:
        """Say why the design, or the kind of data, leaves the test undefined."""
        parts, units = self.fitted.parts, self.fitted.units
        if hypothesis.involves(parts.scaling.collinear):
            return "the hypothesis involves a collinear column, which has no estimate"
        if not self.fitted.comparison(hypothesis).null.independent:
            raise ValueError(
                f"the restrictions in {hypothesis.describe(parts.names)!r} repeat or contradict "
                "each other, or the constraints of the fit"
            )
        if (reason := parts.undefined(hypothesis)) or not self._plain_sandwich(hypothesis, request):
            return reason
        assert units is not None
        if units.crossed:
            raise ValueError("two columns of clusters need method='auto' and the standard rule")
        if request.kind == "lr":
            return "the likelihood ratio assumes independence, so with clusters use method='auto'"
        if len(hypothesis) >= units.count:
            return f"{units} cannot test {len(hypothesis)} restrictions at once"
        working = self.fitted.comparison(hypothesis).hypothesis.matrix
        lone = next(self.fitted.variance.unmeasured(working))[1].any()
        return "the clusters cannot measure this effect: it rests on one of them" if lone else None

    def _unidentified(self, hypothesis: Constraint, request: Request) -> str | None:
        """Say why the unrestricted estimate does, for the tests that use it."""
        if request.kind == "score":
            return None
        estimate = self.fitted.found
        if estimate.meets(hypothesis.matrix, estimate.lost).any():
            return "the data do not identify a parameter in the hypothesis"
        plain = request.kind == "wald" and not self.fitted.comparison(hypothesis).sections
        flat = plain and estimate.meets(hypothesis.matrix, estimate.flat).any()
        return _BLIND["wald"] if flat else None


def crossed_name(df: int, df_denom: float) -> str:
    """Name the distribution of a test in a model with crossed random terms."""
    if np.isinf(df_denom):
        return "normal" if df == 1 else "chi-square"
    return f"{'t' if df == 1 else 'F'} with {df_denom:.4g} degrees of freedom"


def _eigenvalues(observed: Comparison, request: Request, inward: Array) -> Array:
    """Give those of the information that a score test uses, in the user's parameters."""
    free = ~observed.likelihood.held(observed.restricted.params)[0]
    inward = inward[np.ix_(free, inward[free].any(axis=0))]
    information = observed.null_information(request.information)[0][np.ix_(free, free)]
    return np.linalg.eigvalsh(inward.T @ information @ inward)


def _resampled(decision: Decision, replicates: Array) -> Callable[[], NullDistribution]:
    seen, request, df = decision.measures, decision.request, len(decision.batch.hypothesis)
    lower, upper = tails(seen, replicates, True) if len(replicates) else (1, 1)
    tail = 0 if request.alternative != "greater" and df == 1 and lower < upper else -1
    label = "signed root of the statistic" if request.rule == "standard" else "rank score"
    return partial(NullDistribution, label, float(seen[0, tail]), replicates[:, tail].copy())


def _limiting(
    value: float, root: float, df: int, df_denom: float = np.inf, hotelling: float = 1.0
) -> NullDistribution:
    df_denom = min(df_denom, 1e7)
    if df == 1:
        grid = np.linspace(-4.5, 4.5, 181)
        label, density = "signed root of the statistic", stats.t.pdf(grid, df_denom)
        return NullDistribution(label, root, grid, density / density.sum())
    law = stats.f(df, df_denom, scale=df / hotelling)
    grid = np.linspace(0, min(law.isf(1e-5), 20 * df), 200)
    density = law.pdf(grid)
    return NullDistribution("statistic", value, grid, density / density.sum())


_BLIND = {
    "wald": "an estimate in the hypothesis is infinite, on a boundary or not identified, so it "
    "has no standard error; use the score or likelihood-ratio test",
    "score": "at the restricted fit the data carry no information on the hypothesis (a boundary, "
    "or a parameter that is not identified)",
}
_ADAPTIVE = (
    "it needs resampling, which cannot hold {} fixed, since that follows from the earlier "
    "responses; score_test() does without, unless the memory is long"
)
_INDEFINITE = (
    "The score statistic is negative because the observed information at the restricted fit is "
    "not positive definite, as happens when the null fits badly or the data are sparse. "
)
_NEGATIVE = {
    "standard": _INDEFINITE + "The standard rule does not reject, which is no support for it; "
    "use the expected information or the likelihood ratio.",
    "modified": _INDEFINITE + "The modified rule counts that against the null.",
}

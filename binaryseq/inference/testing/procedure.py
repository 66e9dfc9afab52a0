"""From a hypothesis to a `HypothesisTest`, for any model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from binaryseq.basics import Array, InfeasibleError, NegativeStatisticWarning, warn
from binaryseq.inference.fitting import Constraint, Likelihood
from binaryseq.inference.testing.between import Studentised, between_units
from binaryseq.inference.testing.decision import Decision, Request
from binaryseq.inference.testing.fitted import Fitted
from binaryseq.inference.testing.outcome import HypothesisTest, NullDistribution
from binaryseq.inference.testing.policy import Caution, Policy
from binaryseq.inference.testing.reference import from_tails, tails
from binaryseq.inference.testing.statistics import Comparison
from binaryseq.report import probability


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
        observed = self.fitted.comparison(hypothesis)
        reason = self._obstacle(hypothesis, request) or self._unidentified(hypothesis, request)
        if reason is not None:
            return HypothesisTest(**about, reason=reason)
        statistic = observed.supremum(request.kind, request.information)
        if statistic.blind[0]:
            return HypothesisTest(**about, reason=_BLIND[request.kind])
        if request.kind == "score" and not observed.sections:
            about["eigenvalues"] = _eigenvalues(observed, request, parts.scaling.inward)

        asked = request.method in ("auto", "resample") and request.rule == "standard"
        general = asked and self.policy.generalises(hypothesis) and statistic.value[0] >= 0
        if general and self.fitted.units:
            return self._general(hypothesis, request, about)
        test, clusters = self._from_model(hypothesis, request, about), self.fitted.clusters
        if general and test.method == "resample" and self.policy.seconded(observed, request):
            second = self._from_model(hypothesis, request.default, about).pvalue
            test = _at_least(test, second, "the default score test's")
        if general and clusters and clusters.few and request.method == "auto":
            found = between_units(self.fitted.as_units, hypothesis, request)
            return _at_least(
                test, found and found[1], f"that with the {clusters.count} clusters as units"
            )
        return test

    def _general(
        self, hypothesis: Constraint, request: Request, about: dict[str, Any]
    ) -> HypothesisTest:
        """Test between the independent units, and by the model too if the policy asks for that."""
        observed, units = self.fitted.comparison(hypothesis), self.fitted.units
        if wider := self.policy.wider(self.fitted, hypothesis.matrix):
            moved = Constraint(hypothesis.matrix @ wider.embedding, hypothesis.values)
            found = between_units(
                wider.fitted, moved, replace(request, kind="lr"), wider.models(hypothesis.matrix)
            )
        else:
            found = between_units(self.fitted, hypothesis, request)
        if found is None:
            note = f"The {units} cannot measure this, so the conclusion is about them alone."
            return _noted(self._from_model(hypothesis, request, about), note)
        tests = [self._from_units(observed, request, about, *found)]
        if wider:
            tests[0] = _noted(tests[0], wider.note)
        if self.policy.guarded(observed, request):
            tests[0] = _at_least(
                tests[0], self._guard(hypothesis, request), "the calibrated score test's"
            )
        caution = self.policy.caution(observed, request)
        if request.method == "resample":
            caution = Caution("method='resample'", "resample")
        if caution is None:
            return tests[0]
        tests.append(self._from_model(hypothesis, replace(request, method=caution.method), about))
        first, second = (probability(test.pvalue) for test in tests)
        note = (
            f"The p-value is the larger of {first} from the {units} and {second} from the model "
            f"({caution.why})."
        )
        return _noted(max(tests, key=lambda test: test.pvalue), note)

    def _guard(self, hypothesis: Constraint, request: Request) -> float | None:
        """Give the default score test's p-value.

        On one side its root must stand out from the model's too, which have the skewness that t
        lacks.
        """
        request, units = request.default, self.fitted.units
        found = between_units(self.fitted, hypothesis, request)
        if found is None or request.alternative == "two-sided" or not (units and units.skewed):
            return found and found[1]
        observed = self.fitted.comparison(hypothesis)
        reference = self.policy.bootstrap(observed, request.n_resamples)
        roots = self.fitted.replicates(observed, request, reference)
        sides = tails(np.array([[found[0].root]]), roots, False)
        return max(found[1], float(from_tails(*sides, request.alternative)[0]))

    def _from_units(
        self,
        observed: Comparison,
        request: Request,
        about: dict[str, Any],
        found: Studentised,
        pvalue: float,
    ) -> HypothesisTest:
        law = "t" if found.df == 1 else "F"
        note = (
            f"The variance is that between the {self.fitted.units}, with {found.freedom:.3g} "
            "degrees of freedom."
        )
        return HypothesisTest(
            **about,
            statistic=found.value,
            pvalue=pvalue,
            source=f"{law} over {self.fitted.units}",
            notes=(*self.policy.notes(observed, request), note),
            _distribution=partial(_limiting, found.value, found.root, found.df, found.freedom),
        )

    def _from_model(
        self, hypothesis: Constraint, request: Request, about: dict[str, Any]
    ) -> HypothesisTest:
        observed, about, df = self.fitted.comparison(hypothesis), dict(about), len(hypothesis)
        statistic = observed.supremum(request.kind, request.information)
        value, notes = float(statistic.value[0]), self.policy.notes(observed, request)
        if self.fitted.clusters is not None:
            notes.append(f"The variance is robust to {self.fitted.clusters.count} clusters.")
        if (scale := observed.setting.scale) != 1:
            notes.append(f"The statistic is divided by the scale, {scale:.4g}.")
        if request.rule == "modified":
            about["_size"] = partial(self.policy.size, observed, request)
        if value < 0:
            notes.append(_NEGATIVE[request.rule])
            if request.rule == "standard":
                warn(notes[-1], NegativeStatisticWarning)

        decision, source = self._decide(hypothesis, observed, request)
        if decision.replicates is None:
            about["_distribution"] = partial(_limiting, value, float(statistic.root[0]), df)
            notes += self.policy.chi_square_notes(observed, request)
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
        return self._decide(hypothesis, others, request)[0].reject

    def _decide(
        self, hypothesis: Constraint, batch: Comparison, request: Request
    ) -> tuple[Decision, str]:
        observed = self.fitted.comparison(hypothesis)
        reference = self.policy.choose(observed, request).reference
        plain = Decision(batch, request, mixture=self.policy.mixture(hypothesis, request))
        if reference is None and plain.mixture > 1:
            return plain, "mixture of chi-squares"
        if reference is None or (request.rule == "standard" and (plain.statistic.value < 0).all()):
            return plain, "chi-square" if request.alternative == "two-sided" else "normal"
        replicates = self.fitted.replicates(observed, request, reference)
        decision = Decision(batch, request, replicates, reference.method == "exact")
        return decision, reference.describe(len(replicates))

    def _obstacle(self, hypothesis: Constraint, request: Request) -> str | None:
        """Say why the design, or the kind of data, leaves the test undefined."""
        parts, clusters = self.fitted.parts, self.fitted.clusters
        if hypothesis.involves(parts.scaling.collinear):
            return "the hypothesis involves a collinear column, which has no estimate"
        if not self.fitted.comparison(hypothesis).null.independent:
            raise ValueError(
                f"the restrictions in {hypothesis.describe(parts.names)!r} repeat or contradict "
                "each other, or the constraints of the fit"
            )
        if request.kind == "lr" and clusters is not None:
            return (
                "the likelihood ratio assumes independence, so it does not apply with "
                "cov_type='cluster'; use the Wald or score test"
            )
        if (reason := parts.undefined(hypothesis)) or clusters is None:
            return reason
        if len(hypothesis) >= clusters.count:
            return f"{clusters.count} clusters cannot test {len(hypothesis)} restrictions at once"
        if self.fitted.found.unmeasured(hypothesis.matrix).any():
            return f"the clusters cannot measure this effect: {UNMEASURED}"
        return None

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


def _at_least(test: HypothesisTest, other: float | None, name: str) -> HypothesisTest:
    """Raise a test's p-value to that of another, which it must pass too."""
    if other is None or not other > test.pvalue:
        return test
    note = (
        f"The p-value is {name}, which is larger than this test's own, {probability(test.pvalue)}."
    )
    return _noted(replace(test, pvalue=other), note)


def _noted(test: HypothesisTest, note: str) -> HypothesisTest:
    return replace(test, notes=(*test.notes, note))


def _limiting(value: float, root: float, df: int, freedom: float = np.inf) -> NullDistribution:
    freedom = min(freedom, 1e7)
    if df == 1:
        grid = np.linspace(-4.5, 4.5, 181)
        label, density = "signed root of the statistic", stats.t.pdf(grid, freedom)
        return NullDistribution(label, root, grid, density / density.sum())
    law = stats.f(df, freedom - df + 1, scale=freedom * df / (freedom - df + 1))
    grid = np.linspace(0, min(law.isf(1e-5), 20 * df), 200)
    density = law.pdf(grid)
    return NullDistribution("statistic", value, grid, density / density.sum())


UNMEASURED = "it rests on a single cluster, or on clusters that do not differ"
_BLIND = {
    "wald": "an estimate in the hypothesis is infinite, on a boundary or not identified, so it "
    "has no standard error; use the score or likelihood-ratio test",
    "score": "at the restricted fit the data carry no information on the hypothesis (a boundary, "
    "or a parameter that is not identified)",
}
_INDEFINITE = (
    "The score statistic is negative because the observed information at the restricted fit is "
    "not positive definite, as happens when the null fits badly or the data are sparse. "
)
_NEGATIVE = {
    "standard": _INDEFINITE + "The standard rule does not reject, which is no support for it; "
    "use the expected information or the likelihood ratio.",
    "modified": _INDEFINITE + "The modified rule counts that against the null.",
}

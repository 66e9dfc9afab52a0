"""The sequential model, put together from a predictor, a grouping and a latent part."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from binaryseq.basics import (
    Array,
    IdentificationWarning,
    MissingDataWarning,
    SeparationWarning,
    counted,
    listing,
    show,
)
from binaryseq.exact import chosen_term, prepare
from binaryseq.inference.fitting import (
    Constraint,
    Estimate,
    Finding,
    Linear,
    Parameters,
    Parts,
    Scaling,
)
from binaryseq.inference.testing import HypothesisTest, Request
from binaryseq.latent import (
    SIGMA_LIMIT,
    EachTrial,
    Latent,
    RandomIntercepts,
    SeriesLikelihood,
    series_likelihood,
)
from binaryseq.sequential.inputs import Spec
from binaryseq.series import Grouping, Predictor, Trials, edge_notes, new_trials


class SequentialParts(Parts[Spec, Trials]):
    spec_class, data_class = Spec, Trials
    likelihood: SeriesLikelihood[Latent]

    @cached_property
    def predictor(self) -> Predictor:
        """In the user's units."""
        return self.spec.predictor(self.data)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.by_sequence(self.data, shares=self.spec.random)

    @cached_property
    def latent(self) -> Latent:
        return RandomIntercepts(self.grouping.runs) if self.spec.random else EachTrial()

    def scale(self, trim: bool) -> Scaling:
        return self.predictor.scaling(trim) + Scaling.identity(Parameters(self.latent.blocks).size)

    def build(self, scaling: Scaling) -> SeriesLikelihood[Latent]:
        predictor = self.predictor.scaled(scaling.outward)
        return series_likelihood(predictor, self.latent, self.data.x[None], self.grouping.reported)

    @property
    def pooled(self) -> bool:
        """Whether several sequences are taken to have one rate."""
        return self.spec.sequences > 1 and self.grouping.shared is None

    def trials(self, exog: Any, endog: Any, groups: Any, order: Any) -> Trials:
        """Read new data, or give the model's own if there are none."""
        if exog is not None or endog is not None:
            return new_trials(self.spec, exog, endog, groups, order)
        if groups is not None or order is not None:
            raise ValueError("groups= and order= describe new data, but none were given")
        return self.data

    def exact_test(self, key: str | None, request: Request) -> HypothesisTest:
        null = ", ".join(f"{name} = 0" for name in self.names[self.parameters["dependence"]])
        test = prepare(self.predictor, chosen_term(self.spec, self.data, key), request)
        return test.outcome(self.data.x, request, null)

    def clusters(self, groups: Any) -> Array:
        return self.grouping.units.clusters(self.table(self.data.index), groups)

    def default_null(self) -> Constraint:
        return Constraint.zero(len(self.names), self.parameters["dependence"])

    def check_fittable(self) -> None:
        if (reason := self.undefined(self.default_null())) is not None:
            raise ValueError(f"cannot fit: {reason}. The exact tests still apply, and give p = 1")
        super().check_fittable()

    def undefined(self, hypothesis: Constraint) -> str | None:
        data, spec = self.data, self.spec
        if data.constant:
            label = spec.coding[int(data.x[data.used][0] > 0)]
            return f"the response {spec.response!r} is constant: it is {show(label)} in every trial"
        if spec.random and not data.layout.varies(data.x, data.used):
            return (
                f"the response {spec.response!r} is constant within every sequence, so sigma is "
                "infinite and dependence cannot be told from differing rates"
            )
        return None

    def findings(self, estimate: Estimate) -> list[Finding]:
        data, spec, names = self.data, self.spec, np.array(self.names)
        findings: list[Finding] = [(None, spec.skipped)] * bool(spec.skipped)
        skipped = ((data.x != 0) & ~data.known)[data.position]
        if skipped.any():
            message = (
                f"A missing covariate leaves {counted(int(skipped.sum()), 'trial')} out of the "
                f"likelihood, though not out of the history: row {listing(data.index[skipped])}."
            )
            findings.append((MissingDataWarning, message))
        values = estimate.coefficients(np.eye(len(names)))[0]
        unknown = np.isnan(values) & ~self.scaling.collinear
        if np.isinf(values).any():
            plain = len(names) == self.predictor.width
            cure = " fit(penalty='firth') gives finite estimates." * plain
            message = (
                "Separation: the history or the covariates predict some responses perfectly, so "
                f"the estimate of {listing(names[np.isinf(values)])} is infinite and the "
                f"log-likelihood is a supremum. Score, LR and exact tests still hold.{cure}"
            )
            findings.append((SeparationWarning, message))
        if unknown.any():
            message = f"The likelihood is flat in {listing(names[unknown])}, which has no estimate."
            findings.append((None if np.isinf(values).any() else IdentificationWarning, message))
        sigma = values[self.parameters["sigma"]]
        if (sigma >= SIGMA_LIMIT).any():
            message = (
                f"Separation: sigma stopped at its limit of {SIGMA_LIMIT:g}, because its own "
                "intercept predicts each sequence almost perfectly. The estimates hold it there."
            )
            findings.append((SeparationWarning, message))
        elif (np.abs(sigma) < 1e-12).any():
            message = "sigma = 0: the sequences' rates differ no more than by chance."
            findings.append((None, message))
        if self.pooled:
            message = (
                "The sequences share one intercept. If their rates differ, the estimate and "
                "interval of b are too high, even where its p-value allows for that; "
                "intercepts='random' corrects them."
            )
            findings.append((None, message))
        return [*findings, *edge_notes(self.parameters, values)]

    def linear(self, other: SequentialParts) -> list[Linear]:
        self.spec.require_same_tuning(other.spec)
        own = self.predictor.linear(self.parameters.positions(*self.spec.blocks))
        sigma = self.parameters.positions("sigma")
        return [*own, Linear(sigma, np.ones((1, len(sigma))))]

    def fingerprint(self) -> list[Array]:
        return self.data.fingerprint()

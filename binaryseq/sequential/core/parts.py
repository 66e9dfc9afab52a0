"""The sequential model, put together from a predictor, a grouping and a latent part."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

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
from binaryseq.frames import constant_within
from binaryseq.inference.fitting import (
    Constraint,
    Estimate,
    Finding,
    Independent,
    Key,
    Linear,
    Observations,
    Parameters,
    Parts,
    Scaling,
    label_keys,
)
from binaryseq.inference.testing import HypothesisTest, Request
from binaryseq.latent import (
    EachTrial,
    Latent,
    Logits,
    RandomIntercepts,
    SeriesLikelihood,
    series_likelihood,
)
from binaryseq.mixed import RHO, Laplace, Lapses, Sums, Tree
from binaryseq.sequential.core.boundaries import boundaries
from binaryseq.sequential.core.spec import Spec
from binaryseq.series import Grouping, Predictor, Trials, adaptive_covariate, edge_notes, new_trials

# The longest memory, in trials, that can be told from a drift.
DRIFT_MEMORY = 10


class SequentialParts(Parts[Spec, Trials]):
    spec_class, data_class = Spec, Trials
    likelihood: SeriesLikelihood[Latent]

    @cached_property
    def predictor(self) -> Predictor:
        """In the user's units."""
        return self.spec.predictor(self.data)

    @cached_property
    def grouping(self) -> Grouping:
        spec, data = self.spec, self.data
        return Grouping.by_level(data, spec.levels(data)[0], bool(spec.effects) or spec.drift)

    @cached_property
    def latent(self) -> Latent:
        spec, shared = self.spec, self.grouping.shared
        if shared is not None and not spec.one_intercept:
            return self.laplace
        if spec.lapse and shared is None:
            each = np.arange(len(self.data.x))
            return Lapses(spec.lapse, Sums(each), each, random=False)
        if shared is None:
            return EachTrial()
        if spec.lapse:
            return Lapses(spec.lapse, Sums(shared), self.grouping.runs.group, random=True)
        whole = spec.random or not len(constant_within(shared, self.data.layout.owner)[1])
        return RandomIntercepts(self.grouping.runs, exchangeable=whole)

    @cached_property
    def sizes(self) -> Array:
        """The root mean square of each random effect's column."""
        typical = self.predictor.at(np.array([p.typical for p in self.predictor.estimated]))
        (z,) = self.spec.slopes(self.data).columns(typical, self.data.x[None])
        sizes = np.sqrt(np.square(z[:, self.data.used]).mean(axis=1))
        return np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def laplace(self) -> Laplace:
        """The random effects and drift, in working coordinates. Any such model can use it."""
        spec, levels, slopes = self.spec, self.spec.levels(self.data), self.spec.slopes(self.data)
        counts = np.bincount([effect.level for effect in spec.effects], minlength=len(levels))
        tree = Tree([level.codes for level in levels], counts.tolist())
        order = self.grouping.runs.group
        slopes = replace(slopes, factors=slopes.factors * self.data.used / self.sizes[:, None])
        return Laplace(spec.lapse, tree.units, order, tree, slopes, spec.covariance, spec.drift)

    def scale(self, trim: bool) -> Scaling:
        sizes = np.ones(Parameters(self.latent.blocks).size)
        if not self.spec.one_intercept:
            sizes[: len(self.sizes)] = self.sizes
        return self.predictor.scaling(trim) + Scaling(np.diag(1 / sizes), np.diag(sizes), sizes)

    def build(self, scaling: Scaling) -> SeriesLikelihood[Latent]:
        predictor = self.predictor.scaled(scaling.outward)
        return series_likelihood(predictor, self.latent, self.data.x[None], self.grouping.reported)

    def logits(self, params: Array) -> Logits:
        """Give the data at the user's parameters, for `laplace`."""
        return next(
            self.likelihood.under(self.laplace, 0.0).logits((self.scaling.inward @ params)[None])
        )

    @cached_property
    def adaptive(self) -> str:
        return adaptive_covariate(self.spec, self.data)

    @property
    def pooled(self) -> bool:
        """Whether several sequences are taken to have one rate."""
        return self.spec.sequences > 1 and self.grouping.shared is None

    def trials(self, exog: Any, endog: Any, groups: Any, order: Any, effects: str) -> Trials:
        """Read new data, or give the model's own if there are none."""
        if exog is not None or endog is not None:
            return new_trials(self.spec, exog, endog, groups, order, effects == "typical")
        if groups is not None or order is not None:
            raise ValueError("groups= and order= describe new data, but none were given")
        return self.data

    def exact_test(self, key: str | None, request: Request) -> HypothesisTest:
        self.require_fixed_covariates()
        null = ", ".join(f"{name} = 0" for name in self.names[self.parameters["dependence"]])
        test = prepare(self.predictor, chosen_term(self.spec, self.data, key), request)
        return test.outcome(self.data.x, request, null)

    def observe(self) -> Observations:
        data, terms, sequences = self.data, self.spec.terms, self.data.own_level.codes
        named = self.spec.keys["groups"] is not False or data.labels.nlevels > 1
        keys = label_keys(data.labels, sequences) if named and len(data.labels) > 1 else []
        own = Key("sequences", sequences)
        own = Key(f"values of {terms[0].name}", data.levels[0].codes) if terms else own
        return Observations(*self.grouping.terms, data.position, keys, own)

    def clusters(self, groups: Any) -> Independent:
        return self.observations.clusters(self.table(self.data.index), groups)

    def trial_units(self, units: Independent) -> Array:
        """Give each trial's unit; 0 if it is not in the likelihood."""
        return np.r_[units.codes, 0][self.observations.term]

    def unbounded(self, contrast: Array) -> bool:
        return bool(contrast[self.parameters["sigma"]].sum() > 0)

    def default_null(self) -> Constraint:
        if not self.spec.schemes:
            raise ValueError(
                "with weights=None there is no dependence to test; state a hypothesis, such as "
                f"'{self.names[0]} = 0'"
            )
        return Constraint.zero(len(self.names), self.parameters["dependence"])

    @property
    def forgets(self) -> bool:
        """Whether the weights' memory is short enough to be told from a drift."""
        return self.predictor.memory <= min(DRIFT_MEMORY, max(self.spec.longest / 4, 2))

    def check(self) -> None:
        """Refuse, when the model is built, weights that cannot serve it."""
        spec, predictor = self.spec, self.predictor
        predictor.check()
        if spec.drift and not self.forgets:
            raise ValueError(
                f"drift=True cannot be told from the long memory of the weights {spec.weights}: "
                "both make slow swings. Use weights that last a few trials, such as LastTrial(), "
                "Lags(5) or Exponential(0.7), or leave the drift out"
            )

    def check_fittable(self) -> None:
        if (reason := self.undefined(Constraint.none(len(self.names)))) is not None:
            raise ValueError(f"cannot fit: {reason}. The exact tests still apply, and give p = 1")
        super().check_fittable()

    def undefined(self, hypothesis: Constraint) -> str | None:
        data, spec = self.data, self.spec
        if data.constant:
            label = spec.coding[int(data.x[data.used][0] > 0)]
            return f"the response {spec.response!r} is constant: it is {show(label)} in every trial"
        if spec.effects and not data.layout.varies(data.x, data.used):
            return (
                f"the response {spec.response!r} is constant within every sequence, so sigma is "
                "infinite and dependence cannot be told from differing rates"
            )
        return None

    def findings(self, estimate: Estimate) -> list[Finding]:
        data, spec, names = self.data, self.spec, np.array(self.names)
        findings: list[Finding] = [(None, spec.skipped)] * bool(spec.skipped)
        skipped = ((data.x != 0) & ~data.known & (data.seen() >= spec.lead if spec.lead else True))[
            data.position
        ]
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
        findings += boundaries(spec, estimate.finite)
        if spec.lapse and len(np.unique(data.given(), axis=1).T) <= 2:
            message = (
                "The covariates take only two values, so only the shape of the logistic curve "
                "separates lapses from a weaker effect. Do not rely on the estimates."
            )
            findings.append((IdentificationWarning, message))
        if self.pooled and spec.schemes:
            message = (
                "The sequences share one intercept. If their rates differ, b is too high, and "
                "only a test by permutation holds its level; intercepts='random' corrects that."
            )
            findings.append((None, message))
        return [*findings, *edge_notes(self.parameters, values)]

    def linear(self, other: SequentialParts) -> list[Linear]:
        self.spec.require_same_tuning(other.spec)
        own = self.predictor.linear(self.parameters.positions(*self.spec.blocks))
        mine, theirs = self._variations(), other._variations()
        keys = sorted({key for keys in (*mine, *theirs) for key in keys})
        design = np.array([[key in keys for keys in mine] for key in keys], dtype=float)
        # A model without drift is one whose drift is 0, at whatever rho.
        offset = np.array([RHO[0] * (key == "rho" and not self.spec.drift) for key in keys])
        rest = self.parameters.others(*self.spec.blocks)
        return [*own, Linear(rest, design.reshape(len(keys), len(rest)), offset)]

    def _variations(self) -> list[list[str]]:
        """Say what each of the latent part's parameters is, whatever it is called."""
        spec, used = self.spec, self.data.used
        groups = [
            hash(pd.factorize(codes[used])[0].tobytes()) for _, codes in spec.levels(self.data)
        ]
        effects = [f"{effect.name} | {groups[effect.level]}" for effect in spec.effects]
        pairs = zip(*spec.covariance.pairs, strict=True)
        names = [*effects, *(str(sorted([effects[i], effects[j]])) for i, j in pairs)]
        names += self.names[self.parameters["drift"].start : self.parameters["lapse"].stop]
        return [["lapse_low", "lapse_high"] if name == "lapse" else [name] for name in names]

    def fingerprint(self) -> list[Array]:
        return self.data.fingerprint()

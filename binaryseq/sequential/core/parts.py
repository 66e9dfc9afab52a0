"""The sequential model, put together from a predictor, a grouping and a latent part."""

from collections.abc import Iterator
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
from binaryseq.effects import FittedEffects, between_df, components
from binaryseq.exact import chosen_term, prepare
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
from binaryseq.likelihood.latent import (
    Latent,
    Missed,
    MissedByTrial,
    SeriesLikelihood,
    count_within,
    series_likelihood,
)
from binaryseq.likelihood.mixed import RHO, SIGMA_LIMIT, SPREAD_LIMIT, RandomEffects, rescaled
from binaryseq.sequential.core.boundaries import boundaries
from binaryseq.sequential.core.panels import PanelEffects
from binaryseq.sequential.core.spec import Spec
from binaryseq.series import (
    LOGIT,
    Grouping,
    Level,
    Predictor,
    Trials,
    adaptive_covariate,
    edge_notes,
    new_trials,
)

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
    def _levels(self) -> list[Level]:
        """The groupings whose trials share something."""
        return [*self.spec.levels(self.data), *([self.data.own_level] if self.spec.drift else [])]

    @cached_property
    def grouping(self) -> Grouping:
        shares = bool(self.spec.effects or self.spec.drift)
        return Grouping.by_level(self.data, components(self._levels), shares)

    @cached_property
    def _typical(self) -> Array:
        return np.array([parameter.typical for parameter in self.predictor.estimated])

    @cached_property
    def sizes(self) -> Array:
        """The root mean square of each random effect's column, and then of each that drifts."""
        z = self.spec.random_design(self.data, self._typical)
        sizes = np.sqrt(np.square(z).mean(axis=1, where=self.data.used))
        return np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def unseen(self) -> Array:
        """The missed trials that the likelihood sums over."""
        return self.spec.missed.unseen(self.data, self.spec.lead, self.data.used)

    @cached_property
    def plain_trials(self) -> Array:
        """The trials that summaries given the history use: those whose recent one was seen."""
        data, used = self.data, self.data.used
        if not self.unseen.any():
            return used
        plain = used & (count_within(self.unseen, data.layout, self.spec.missed.run) == 0)
        return plain if plain.any() else used

    @cached_property
    def _base(self) -> Latent:
        kind = MissedByTrial if self.grouping.shared is None else Missed
        return self.spec.base(self.data, self.data.used, kind)

    @cached_property
    def latent(self) -> Latent:
        spec, base = self.spec, self._base
        if self.grouping.shared is None:
            return base
        terms, drift = spec.random_terms(self.data), spec.drift_term(self.data)
        scaled = rescaled(terms, self.sizes)
        drift = drift and rescaled([drift], self.sizes[len(spec.effects) :])[0]
        limits = [SIGMA_LIMIT if spec.one_intercept else SPREAD_LIMIT] * len(spec.effects)
        return (PanelEffects if isinstance(base, Missed) else RandomEffects)(
            base, self.predictor, scaled, self.grouping.units, limits, drift, spec.nodes
        )

    def scale(self, trim: bool) -> Scaling:
        parameters = Parameters(self.latent.blocks)
        sizes = np.ones(parameters.size)
        sizes[parameters.marked("sigma", "drift")] = self.sizes
        own = Scaling.diagonal(sizes)
        return self.predictor.scaling(trim).reaching(self.predictor.link.reach) + own

    def build(self, scaling: Scaling) -> SeriesLikelihood[Latent]:
        with_unseen = replace(self.predictor, used=self.data.used | self.unseen)
        predictor = replace(with_unseen.scaled(scaling.outward), used=self.data.used)
        return series_likelihood(predictor, self.latent, self.data.x[None], self.grouping.reported)

    @cached_property
    def at_modes(self) -> SeriesLikelihood[RandomEffects]:
        """The likelihood by Laplace's approximation, whose posterior is that at the modes."""
        assert isinstance(self.latent, RandomEffects)
        return self.likelihood.under(self.latent.by_laplace, 0.0)

    def fitted_effects(self, params: Array) -> FittedEffects:
        labels = [level.labels for level in self.spec.levels(self.data)]
        return FittedEffects.of(self.at_modes, self.scaling, params, labels, self.sizes)

    def with_nodes(self, nodes: int) -> SequentialParts:
        return type(self)(replace(self.spec, nodes=nodes), self.data, self.frame)

    @property
    def integration(self) -> str:
        return self.latent.method if isinstance(self.latent, RandomEffects) else ""

    @cached_property
    def crossed_df(self) -> Array | None:
        spec, data, used = self.spec, self.data, self.data.used
        if any(self.grouping.labels is labels for labels, _ in self._levels):
            return None
        df, fixed = np.full(len(self.names), np.inf), self.predictor.at(self._typical)
        design = fixed.design(data.x[None])[0][:, used]
        for term in spec.random_terms(data):
            z = term.columns(fixed, data.x[None], self._typical)[0][:, used]
            df[: len(design)] = np.minimum(
                df[: len(design)], between_df(design, z, term.codes[used])
            )
        return df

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
        if self.crossed_df is not None and self.grouping.shared is not None:
            own = Key("blocks of crossed groups", self.grouping.shared)
        return Observations(*self.grouping.terms, data.position, keys, own)

    @property
    def index(self) -> pd.Index:
        return self.data.index

    def separable(self, folds: int) -> Key:
        layout = self.data.layout
        blocks = layout.trial_number * folds // layout.lengths[layout.owner]
        return next(self.observations.groupings(), Key("consecutive trials", blocks))

    def keeping(self, observations: Array) -> SeriesLikelihood[Latent]:
        return self.likelihood.keeping(observations)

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
        if isinstance(self._base, Missed):
            self._base.check()
        if isinstance(self.latent, RandomEffects):
            self.latent.check()
        if "Intercept" in spec.drift and not self.forgets:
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
        modelled = spec.missed.modelled(data, spec.lead) if spec.lead else True
        skipped = ((data.x != 0) & ~data.known & modelled)[data.position]
        if skipped.any():
            message = (
                f"A missing covariate leaves {counted(int(skipped.sum()), 'trial')} out of the "
                f"likelihood, though not out of the history: row {listing(data.index[skipped])}."
            )
            findings.append((MissingDataWarning, message))
        findings += self._missed_findings() if spec.missed.run and spec.missing else []
        values = estimate.coefficients(np.eye(len(names)))[0]
        unknown = np.isnan(values) & ~self.scaling.collinear
        if np.isinf(values).any():
            plain = len(names) == self.predictor.width and spec.inverse_link == LOGIT
            plain &= not self.unseen.any()
            cure = " fit(penalty='firth') gives finite estimates." * plain
            message = (
                "Separation: the history or the covariates predict some responses perfectly, so "
                f"the estimate of {listing(names[np.isinf(values)])} is infinite and the "
                f"log-likelihood is a supremum. Score, LR and exact tests still hold.{cure}"
            )
            opposed = {-np.inf, np.inf} <= set(values[self.parameters["dependence"]])
            if opposed and np.isnan(values[self.parameters["tuning"]]).any():
                message = (
                    f"The estimates of {listing(names[np.isinf(values)])} are infinite. Most "
                    "likely two schemes have merged, as the data show only one time scale: fit "
                    "one of them, or fix their parameters."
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

    def _missed_findings(self) -> Iterator[Finding]:
        """Say what a running start made of the missed responses."""
        data, spec, rule, unseen = self.data, self.spec, self.spec.missed, self.unseen
        seen, later = data.x != 0, rule.later(data, spec.lead)
        if count := int((seen & ~later & (data.seen() >= spec.lead)).sum()):
            message = (
                f"An opening lasts until {rule.run} responses in a row are seen, which leaves "
                f"{counted(count, 'more trial')} out of the likelihood."
            )
            yield None, message
        if count := int((seen & later & ~rule.modelled(data, spec.lead)).sum()):
            limit = (
                "With drift, a missed response cannot be summed over, so it ends its sequence"
                if spec.drift
                else f"With these weights only {rule.depth} missed responses can be summed over, "
                "so the next one ends its sequence"
            )
            yield MissingDataWarning, f"{limit}. That leaves out {counted(count, 'trial')}."
        if not unseen.any():
            return
        yield None, f"The likelihood sums over {counted(int(unseen.sum()), 'missed response')}."
        if count_within(unseen, data.layout, rule.reach)[data.used].max() > rule.depth:
            message = (
                f"That is exact for the last {rule.depth} in each history. Older ones are taken to "
                "repeat those, which can bias the dependence if they still have much weight."
            )
            yield None, message
        if (count := int((unseen & ~data.known).sum())) and np.ptp(data.given(), axis=1).any():
            message = (
                f"The covariates of {counted(count, 'missed trial')} are imputed from their "
                "sequence and wave. That is approximate for those that change unpredictably."
            )
            yield None, message

    def linear(self, other: SequentialParts) -> list[Linear]:
        if self.spec.inverse_link != other.spec.inverse_link:
            raise ValueError(
                "the results are not nested: their links differ, or their guesses; use compare()"
            )
        self.spec.require_same_tuning(other.spec)
        own = self.predictor.linear(self.parameters.positions(*self.spec.blocks))
        mine, theirs = self._variations(), other._variations()
        keys = sorted({key for keys in (*mine, *theirs) for key in keys})
        design = np.array([[key in keys for keys in mine] for key in keys], dtype=float)
        # A model without drift is one whose drift is 0, at whatever rho.
        absent = set(other.parameters.blocks["rho"].names) - set(self.names)
        offset = np.array([RHO[0] * (key in absent) for key in keys])
        rest = self.parameters.others(*self.spec.blocks)
        return [*own, Linear(rest, design.reshape(len(keys), len(rest)), offset)]

    def _variations(self) -> list[list[str]]:
        """Say what each of the latent part's parameters is, whatever it is called."""
        spec, used = self.spec, self.data.used
        groups = [
            hash(pd.factorize(codes[used])[0].tobytes()) for _, codes in spec.levels(self.data)
        ]
        effects = [f"{effect.name} | {groups[effect.term]}" for effect in spec.effects]
        pairs = zip(*spec.covariance.pairs, strict=True)
        names = [*effects, *(str(sorted([effects[i], effects[j]])) for i, j in pairs)]
        names += self.names[self.parameters["drift"].start : self.parameters["lapse"].stop]
        return [["lapse_low", "lapse_high"] if name == "lapse" else [name] for name in names]

    def fingerprint(self) -> list[Array]:
        return self.data.fingerprint()

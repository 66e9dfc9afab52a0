"""The occupancy regression, put together from predictors, a grouping and a latent part."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_option
from binaryseq.effects import FittedEffects, between_df, variance_design
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import (
    Constraint,
    Estimate,
    Finding,
    Key,
    Linear,
    Observations,
    Parts,
    Scaling,
    label_keys,
)
from binaryseq.likelihood.latent import TRIALS, EachSequence, Latent, series_likelihood
from binaryseq.series import LINKS, Grouping, Predictor, Resized, adaptive_covariate
from binaryseq.tables import as_frame
from occupancy.detection import (
    CONFIRMED,
    Detections,
    FalseCalls,
    FalsePositiveSites,
    Hidden,
    Mixed,
    Occupied,
    at_occupied_sites,
    site_predictor,
)
from occupancy.regression.core.calls import with_calls
from occupancy.regression.core.effects import UNKNOWN, Known
from occupancy.regression.core.findings import Findings
from occupancy.regression.core.inputs import Data, Spec, new_histories
from occupancy.regression.core.placed import Placed
from occupancy.regression.core.prediction import (
    Target,
    call_values,
    detection_chances,
    given_groups,
    given_history,
    state_values,
    with_effects,
)
from occupancy.regression.core.table import complete


class RegressionParts(Parts[Spec, Data]):
    spec_class: type[Spec] = Spec
    data_class: type[Data] = Data
    likelihood: Detections
    # The leading keys of a sequence that are no part of its place, as a species is not.
    outer_keys = 0

    @cached_property
    def predictor(self) -> Predictor:
        """That of p, in the user's units."""
        return self.spec.predictor(self.data.visits)

    @cached_property
    def adaptive(self) -> str:
        return adaptive_covariate(self.spec.detection, self.data.visits)

    @cached_property
    def site_grouping(self) -> Grouping:
        """The units of the model without random effects."""
        return Grouping.by_sequence(self.data.visits, shares=True)

    @cached_property
    def entries(self) -> dict[str, Array]:
        """For each block of the sites, the rows of its design in the likelihood's order."""
        return {"state": self.data.visits.sequence}

    def predictors(self, fitted: bool) -> dict[str, Predictor]:
        """Build those of the sites' blocks: for the rows that are `fitted`, or all known ones."""
        data, order, link = self.data, self.entries["state"], LINKS[self.spec.links[0]]
        used = data.used if fitted else complete(data.design)
        return {"state": site_predictor(data.design[order], data.offset[order], used[order], link)}

    @cached_property
    def states(self) -> dict[str, Predictor]:
        return self.predictors(fitted=True)

    @cached_property
    def rates(self) -> dict[str, Predictor]:
        """Those of any false positives and certain detections, in the user's units."""
        visits, found = self.data.visits, {}
        for name, rows in self.data.calls.items():
            own = site_predictor(rows[:-1].T, rows[-1], visits.used)
            found[name] = replace(own, layout=visits.layout)
        return found

    @cached_property
    def placed(self) -> Placed:
        return Placed(self.spec, self.data, self.site_grouping, self.entries)

    @cached_property
    def grouping(self) -> Grouping:
        if not self.spec.terms:
            return self.site_grouping
        return Grouping.by_level(self.data.visits, self.placed.of_visits, shares=True)

    @property
    def _order(self) -> list[str]:
        """The blocks as the likelihood has them."""
        others = *self.spec.calls, *self.spec.regressions
        return [*self.predictor.parameters.blocks, "sigma", "correlation", *others]

    def _with_variances(self, of_p: Scaling, *of_sites: Scaling) -> Scaling:
        """Join scalings of the regressions with that of the random effects."""
        sizes = np.r_[self.placed.sizes, np.ones(self.parameters.blocks["correlation"].size)]
        return self.parameters.scaling(sum(of_sites, of_p + Scaling.diagonal(sizes)), self._order)

    def scale(self, trim: bool) -> Scaling:
        parts = self.predictor, *self.rates.values(), *self.states.values()
        return self._with_variances(*(p.scaling(trim).reaching(p.link.reach) for p in parts))

    def build(self, scaling: Scaling) -> Detections:
        for block, (symbol, _) in self.spec.regressions.items():
            if not scaling.outward[self.parameters[block]].any():
                raise ValueError(f"every column of the formula for {symbol} is 0")
        return self._assembled(scaling.outward, self.states)

    def natural(self) -> tuple[Detections, Array]:
        """Give the likelihood of all known sites with its columns as given, and the map to it."""
        states = self.predictors(False)
        parts = self.predictor, *self.rates.values(), *states.values()
        scaling = self._with_variances(*(Scaling.identity(p.parameters.size) for p in parts))
        return self._assembled(scaling.outward, states), scaling.inward

    def _assembled(self, outward: Array, states: dict[str, Predictor]) -> Detections:
        visits, parameters = self.data.visits, self.parameters
        of_p = outward[parameters.positions(*self.predictor.parameters.blocks)]
        predictor, within = at_occupied_sites(visits, self.predictor, self.spec.past, of_p)
        scaled = {name: part.scaled(outward[parameters[name]]) for name, part in states.items()}
        if self.rates:
            within = FalseCalls(
                {n: p.scaled(outward[parameters[n]]) for n, p in self.rates.items()}
            )
        latent = self.hidden(scaled, predictor, within)
        if self.spec.terms:
            effects = self.placed.effects, self.grouping.units, self.placed.limits
            latent = Mixed(latent, predictor, *effects, nodes=self.spec.nodes)
        return series_likelihood(predictor, latent, visits.x[None], self.grouping.reported)

    def hidden(self, states: dict[str, Predictor], predictor: Predictor, within: Latent) -> Hidden:
        """Make the state model, from the latent part of the visits to an occupied site."""
        if isinstance(within, FalseCalls):
            return FalsePositiveSites(states["state"], within)
        rough = None if self.spec.past is None else EachSequence(predictor.layout)
        return Occupied(states["state"], within, rough)

    def check(self) -> None:
        """Refuse, when the model is built, weights or random terms that cannot serve it."""
        self.predictor.check()
        if self.spec.terms and self.spec.detections:
            cast("Mixed", self.likelihood.latent).check()

    def with_nodes(self, nodes: int) -> Self:
        return type(self)(replace(self.spec, nodes=nodes), self.data, self.frame)

    @property
    def integration(self) -> str:
        return cast("Mixed", self.likelihood.latent).method if self.spec.terms else ""

    def fitted_effects(self, params: Array) -> FittedEffects:
        labels = [groups.labels for groups in self.data.groups]
        return FittedEffects.of(self.likelihood, self.scaling, params, labels, self.placed.sizes)

    @cached_property
    def crossed_df(self) -> Array | None:
        if not (self.spec.terms and self.placed.components.crossed):
            return None
        df = np.full(len(self.names), np.inf)
        for term in self.placed.effects:
            block = "covariates" if term.predictor == TRIALS else term.predictor
            part = self.states.get(block, self.predictor)
            own = between_df(
                *(v[..., part.used] for v in (part.covariates, term.values, term.codes))
            )
            df[self.parameters[block]] = np.minimum(df[self.parameters[block]], own)
        return df

    def predictions(
        self, exog: Any, which: Any, estimate: Estimate, known: Known = UNKNOWN
    ) -> Prediction:
        """Predict for the model's own data, or for new rows, with the effects that are `known`."""
        spec, source = self.spec, self.data if exog is None else as_frame(exog)
        if which in list(spec.calls):
            return call_values(spec, which, source, estimate).prediction(estimate)
        check_option("which", which, Target)
        if which in ("psi", "linear"):
            values = state_values(spec, source, estimate)
            return with_effects(
                spec, "state", source, values, known, estimate, which == "psi"
            ).prediction(estimate)
        if which == "p":
            return detection_chances(spec, source, estimate, known)
        data = (
            source
            if isinstance(source, Data)
            else with_calls(spec, new_histories(spec, source), source)
        )
        if not (spec.terms or spec.calls):
            return given_history(spec, data, estimate)
        prior = state_values(spec, data, estimate)
        return given_groups(prior, data, *type(self)(spec, data).natural(), estimate)

    @property
    def own_key(self) -> Key | None:
        """The outermost random groups, for each unit of the model without them."""
        if not self.spec.terms:
            return None
        return Key(self.placed.components.name, self.placed.components.codes)

    def observe(self) -> Observations:
        """Describe the sites, in the order of the visits' layout."""
        visits, (by_visit, labels) = self.data.visits, self.grouping.terms
        term = np.maximum.reduceat(by_visit, visits.layout.starts)
        keys = label_keys(visits.labels, visits.sequence) if visits.labels.nlevels > 1 else []
        return Observations(term, labels, visits.layout.owner[visits.position], keys, self.own_key)

    @property
    def index(self) -> pd.Index:
        return self.data.visits.index

    def keeping(self, observations: Array) -> Detections:
        visits = self.data.visits
        kept = np.zeros(len(visits.lengths), dtype=bool)
        kept[visits.layout.owner[visits.position]] = observations[self.observations.of_row]
        return self.likelihood.keeping(kept[visits.layout.owner])

    def unbounded(self, contrast: Array) -> bool:
        return bool(contrast[self.parameters["sigma"]].sum() > 0)

    def default_null(self) -> Constraint:
        spec, found = self.spec, []
        for block, (_, design) in spec.regressions.items():
            terms, sites = np.array(design.term_names), self.states[block]
            rows, first = np.eye(len(self.names))[self.parameters[block]], terms == terms[0]
            # An intercept, or the levels of a factor that stands in for one, stay free but equal.
            level = np.allclose(sites.covariates[first].sum(axis=0)[sites.used], 1.0)
            found += [rows[0] - rows[first][1:], rows[~first]] if level else [rows]
        if len(rows := np.vstack(found)):
            return Constraint(rows, np.zeros(len(rows)))
        if spec.detection.schemes:
            return Constraint.zero(len(self.names), self.parameters["dependence"])
        raise ValueError(
            "occupancy has no covariates here, so there is no default null; state a hypothesis, "
            f"such as '{self.names[0]} = 0'"
        )

    def undefined(self, hypothesis: Constraint) -> str | None:
        return None if self.spec.detections else "there are no detections"

    def findings(self, estimate: Estimate) -> list[Finding]:
        return Findings(self, estimate).listed()

    def row_sites(self) -> Array:
        """Give each input row's place in a prediction of psi for the model's own sites."""
        return self.data.visits.row_codes

    def counted(self, which: str) -> Array:
        """Mark the rows of a prediction for the model's own sites that are in the likelihood."""
        return self.data.used

    @property
    def place_labels(self) -> pd.Index:
        """Those of the visits' sequences, less any column of species or seasons."""
        return self.data.visits.labels.droplevel([*range(self.outer_keys)])

    def copied(self, new: Resized) -> RegressionParts:
        """Give the model for copies of its sites."""
        data, groups = self.data, self.placed.copied(new, {"state": new.source})
        spec = replace(
            self.spec, detection=self.spec.detection.fitting(new.trials), nobs=len(new.source)
        )
        rows = data.design[new.source], data.offset[new.source]
        return type(self)(spec, Data(new.trials, *rows, None, groups, data.calls_at(new.origin)))

    def site_columns(self) -> Array:
        """Give the columns of the sites' regressions, for each input row."""
        return self.data.design[self.data.visits.row_codes]

    def strata(self) -> Array:
        """Number the groups of sites, such as years, that need not share effects of occasions."""
        design = np.nan_to_num(self.data.design)
        binary = np.c_[np.zeros(len(design)), design[:, np.isin(design, (0, 1)).all(axis=0)]]
        return np.unique(binary, axis=0, return_inverse=True)[1].ravel()

    def linear(self, other: RegressionParts) -> list[Linear]:
        specs, parameters = (self.spec, other.spec), self.parameters
        if len({spec.past is None for spec in specs if spec.detection.schemes}) > 1:
            raise ValueError("the results are not nested: one starts fresh and the other running")
        if self.spec.links != other.spec.links:
            raise ValueError("the results are not nested: their links differ; use compare()")
        if self.spec.calls.keys() != other.spec.calls.keys():
            raise ValueError("the results are not nested: one has false positives; use compare()")
        self.spec.detection.require_same_tuning(other.spec.detection)
        found = self.predictor.linear(parameters.positions(*self.predictor.parameters.blocks))
        for block in sorted(
            {*self.states, *other.states}, key=lambda name: (name != "state", name)
        ):
            if block in self.states:
                found += self.states[block].linear(parameters.positions(block))
            else:  # such as an interaction that only the other has
                theirs = other.states[block].linear(other.parameters.positions(block))
                found += [Linear(own.positions[:0], own.design[:, :0]) for own in theirs]
        for block, rate in self.rates.items():
            found += rate.linear(parameters.positions(block))
        own = parameters.positions("sigma", "correlation")
        return [*found, Linear(own, variance_design(self.placed.variances, other.placed.variances))]

    def fingerprint(self) -> list[Array]:
        visits = self.data.visits
        parts, units = [visits.used, visits.used & (visits.x > 0)], visits.places[self.data.used]
        parts += [visits.used & (visits.x == CONFIRMED)] if self.spec.certain else []
        return [*visits.fingerprint(), *(visits.layout.sums(part)[units] for part in parts)]

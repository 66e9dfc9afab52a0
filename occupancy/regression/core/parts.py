"""The occupancy regression, put together from predictors, a grouping and a latent part."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_option
from binaryseq.frames import as_frame
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import (
    Constraint,
    Estimate,
    Finding,
    Independent,
    Key,
    Linear,
    Observations,
    Parts,
    Scaling,
    label_keys,
)
from binaryseq.latent import EachSequence, Latent, series_likelihood
from binaryseq.series import LINKS, Grouping, Level, Predictor, Resized, adaptive_covariate
from occupancy.detection import (
    OF_P,
    OF_PSI,
    Detections,
    Hidden,
    Intercepts,
    Mixed,
    Occupied,
    at_occupied_sites,
    site_predictor,
)
from occupancy.regression.core.findings import Findings
from occupancy.regression.core.inputs import Data, Spec, new_histories
from occupancy.regression.core.prediction import (
    REACH,
    Target,
    detection_chances,
    given_groups,
    given_history,
    over_intercepts,
    state_values,
)
from occupancy.regression.core.random import SiteGroups, outermost_first
from occupancy.regression.core.table import complete


class RegressionParts(Parts[Spec, Data]):
    spec_class: type[Spec] = Spec
    data_class: type[Data] = Data
    likelihood: Detections

    @cached_property
    def predictor(self) -> Predictor:
        """That of p, in the user's units."""
        return self.spec.predictor(self.data.visits)

    @cached_property
    def adaptive(self) -> str:
        return adaptive_covariate(self.spec.detection, self.data.visits)

    def predictors(self, fitted: bool) -> dict[str, Predictor]:
        """Build those of the sites' blocks: for the rows that are `fitted`, or all known ones."""
        data, order, link = self.data, self.data.visits.sequence, LINKS[self.spec.links[0]]
        used = data.used if fitted else complete(data.design)
        return {"state": site_predictor(data.design[order], data.offset[order], used[order], link)}

    @cached_property
    def states(self) -> dict[str, Predictor]:
        return self.predictors(fitted=True)

    @cached_property
    def grouping(self) -> Grouping:
        visits, groups = self.data.visits, self.data.groups
        if not groups:
            return Grouping.by_sequence(visits, shares=True)
        labels, codes, _ = groups[outermost_first(groups)[0]]
        return Grouping.by_level(visits, Level(labels, codes[visits.own_level.codes]), shares=True)

    @property
    def _order(self) -> list[str]:
        """The blocks as the likelihood has them."""
        return [*self.predictor.parameters.blocks, OF_P, *self.spec.regressions, OF_PSI]

    def scale(self, trim: bool) -> Scaling:
        def of(predictor: Predictor) -> Scaling:
            found = predictor.scaling(trim)
            return replace(found, reach=found.reach * REACH[predictor.link.name])

        p_sd, psi_sd = (Scaling.identity(self.parameters.blocks[n].size) for n in (OF_P, OF_PSI))
        both = sum(map(of, self.states.values()), of(self.predictor) + p_sd) + psi_sd
        return self.parameters.scaling(both, self._order)

    def build(self, scaling: Scaling) -> Detections:
        for block, (symbol, _) in self.spec.regressions.items():
            if not scaling.outward[self.parameters[block]].any():
                raise ValueError(f"every column of the formula for {symbol} is 0")
        return self._assembled(scaling.outward, self.states)

    def natural(self) -> tuple[Detections, Array]:
        """Give the likelihood of all known sites in the user's units, and their places."""
        places = self.parameters.positions(*self._order)
        return self._assembled(np.eye(len(places))[:, places], self.predictors(False)), places

    def _assembled(self, outward: Array, states: dict[str, Predictor]) -> Detections:
        visits, parameters = self.data.visits, self.parameters
        of_p = outward[parameters.positions(*self.predictor.parameters.blocks)]
        predictor, within = at_occupied_sites(visits, self.predictor, self.spec.past, of_p)
        scaled = {name: part.scaled(outward[parameters[name]]) for name, part in states.items()}
        latent = self.hidden(scaled, predictor, within)
        return series_likelihood(predictor, latent, visits.x[None], self.grouping.reported)

    def hidden(self, states: dict[str, Predictor], predictor: Predictor, within: Latent) -> Hidden:
        """Make the latent part, from that of the visits to an occupied site."""
        groups, order = self.data.groups, self.data.visits.sequence
        rough = None if self.spec.past is None else EachSequence(predictor.layout)
        occupied, terms = Occupied(states["state"], within, rough), list[Intercepts]()
        for name in outermost_first(groups):
            codes = groups[name].codes[order]
            number = (
                pd.factorize(codes)[0] if terms else np.argsort(self.grouping.runs.group)[codes]
            )
            terms.append(Intercepts(name, number, groups[name].kinds[order].T))
        return Mixed.of(occupied, predictor, terms) if terms else occupied

    def predictions(self, exog: Any, which: Any, estimate: Estimate) -> Prediction:
        """Predict for the model's own data, or for new rows."""
        check_option("which", which, Target)
        spec, source = self.spec, self.data if exog is None else as_frame(exog)
        if which == "linear":
            return state_values(spec, source, estimate).prediction(estimate)
        if which == "psi":
            values = state_values(spec, source, estimate)
            return over_intercepts(spec, OF_PSI, source, values, estimate)
        if which == "p":
            return detection_chances(spec, source, estimate)
        data = source if isinstance(source, Data) else new_histories(spec, source)
        if not spec.terms:
            return given_history(spec, data, estimate)
        return given_groups(spec, data, *type(self)(spec, data).natural(), estimate)

    def observe(self) -> Observations:
        """Describe the sites, in the order of the visits' layout."""
        visits, groups, (by_visit, labels) = self.data.visits, self.data.groups, self.grouping.terms
        term, own = np.maximum.reduceat(by_visit, visits.layout.starts), None
        for name in outermost_first(groups)[:1]:
            codes = groups[name].codes[visits.sequence]
            own = Key(f"values of {self.spec.terms[name].name}", codes)
        keys = label_keys(visits.labels, visits.sequence) if visits.labels.nlevels > 1 else []
        return Observations(term, labels, visits.layout.owner[visits.position], keys, own)

    def clusters(self, groups: Any) -> Independent:
        return self.observations.clusters(self.table(self.data.visits.index), groups)

    def unbounded(self, contrast: Array) -> bool:
        return bool(contrast[self.parameters.positions(OF_PSI, OF_P)].sum() > 0)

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
        """Those of the visits' sequences, less any column of seasons."""
        return self.data.visits.labels

    def copied(self, new: Resized) -> RegressionParts:
        """Give the model for copies of its sites."""
        data, groups = self.data, {}
        for name, (_, codes, kinds) in data.groups.items():
            codes = new.groups(codes)
            groups[name] = SiteGroups(pd.RangeIndex(codes.max() + 1), codes, kinds[new.source])
        spec = replace(
            self.spec, detection=self.spec.detection.fitting(new.trials), nobs=len(new.source)
        )
        rows = data.design[new.source], data.offset[new.source]
        return type(self)(spec, Data(new.trials, *rows, None, groups))

    def site_columns(self) -> Array:
        """Give the columns of the sites' regressions, for each input row."""
        return self.data.design[self.data.visits.row_codes]

    def strata(self) -> Array:
        """Number the groups of sites, such as years, that need not share effects of occasions."""
        design = np.nan_to_num(self.data.design)
        binary = np.c_[np.zeros(len(design)), design[:, np.isin(design, (0, 1)).all(axis=0)]]
        return np.unique(binary, axis=0, return_inverse=True)[1].ravel()

    def linear(self, other: RegressionParts) -> list[Linear]:
        specs, parameters, groups = (self.spec, other.spec), self.parameters, self.data.groups
        if len({spec.past is None for spec in specs if spec.detection.schemes}) > 1:
            raise ValueError("the results are not nested: one starts fresh and the other running")
        if self.spec.links != other.spec.links:
            raise ValueError("the results are not nested: their links differ; use compare()")
        self.spec.detection.require_same_tuning(other.spec.detection)
        found = self.predictor.linear(parameters.positions(*self.predictor.parameters.blocks))
        for block, sites in self.states.items():
            found += sites.linear(parameters.positions(block))
        for block in (OF_PSI, OF_P):
            own, theirs = groups.get(block), other.data.groups.get(block)
            if (
                own
                and theirs
                and not np.array_equal(*(pd.factorize(g.codes)[0] for g in (own, theirs)))
            ):
                raise ValueError("the results are not nested: their random terms' groups differ")
            kinds = own.kinds if own else np.zeros((len(self.data.used), 0))
            found.append(Linear(parameters.positions(block), kinds))
        return found

    def fingerprint(self) -> list[Array]:
        visits = self.data.visits
        parts, units = (visits.used, visits.used & (visits.x > 0)), visits.places[self.data.used]
        return [*visits.fingerprint(), *(visits.layout.sums(part)[units] for part in parts)]

"""The occupancy regression, put together from two predictors, a grouping and a latent part."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from binaryseq.basics import Array
from binaryseq.frames import as_frame
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Constraint, Estimate, Finding, Linear, Parts, Scaling
from binaryseq.latent import EachSequence, series_likelihood
from binaryseq.series import Grouping, Predictor
from occupancy.detection import Detections, Occupied, at_occupied_sites, site_predictor
from occupancy.regression.findings import findings
from occupancy.regression.inputs import Data, Spec
from occupancy.regression.prediction import Target, predictions


class RegressionParts(Parts[Spec, Data]):
    spec_class, data_class = Spec, Data
    likelihood: Detections

    @cached_property
    def predictor(self) -> Predictor:
        """That of p, in the user's units."""
        return self.data.visits.predictor(self.spec.detection.schemes)

    @cached_property
    def sites(self) -> Predictor:
        """That of psi, with the sites in the order of the visits."""
        data, order = self.data, self.data.visits.sequence
        return site_predictor(data.design[order], data.offset[order], data.used[order])

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.by_sequence(self.data.visits, shares=True, counted=self.data.used)

    def scale(self, trim: bool) -> Scaling:
        both = self.predictor.scaling(trim) + self.sites.scaling(trim)
        return self.parameters.scaling(both, [*self.predictor.parameters.blocks, "psi"])

    def build(self, scaling: Scaling) -> Detections:
        of_psi, of_p = (
            scaling.outward[j] for j in (self.parameters["psi"], self.parameters.others("psi"))
        )
        if not of_psi.any():
            raise ValueError("every column of the occupancy formula is 0")
        visits, past = self.data.visits, self.spec.past
        predictor, within = at_occupied_sites(visits, self.predictor, past, of_p)
        rough = None if past is None else EachSequence(visits.layout)
        latent = Occupied(self.sites.scaled(of_psi), within, rough)
        return series_likelihood(predictor, latent, visits.x[None], self.grouping.reported)

    def predictions(self, exog: Any, which: Target, estimate: Estimate) -> Prediction:
        return predictions(
            self.spec, self.data if exog is None else as_frame(exog), which, estimate
        )

    def clusters(self, groups: Any) -> Array:
        return self.grouping.units.clusters(self.table(self.data.visits.index), groups)

    def default_null(self) -> Constraint:
        spec, terms = self.spec, np.array(self.spec.occupancy.term_names)
        rows, first = np.eye(len(self.names))[self.parameters["psi"]], terms == terms[0]
        # An intercept, or the levels of a factor that stands in for one, stay free but equal.
        if np.allclose(self.data.design[self.data.used][:, first].sum(axis=1), 1.0):
            rows = np.vstack([rows[0] - rows[first][1:], rows[~first]])
        if len(rows):
            return Constraint(rows, np.zeros(len(rows)))
        if spec.detection.schemes:
            return Constraint.zero(len(self.names), self.parameters["dependence"])
        raise ValueError(
            "occupancy has no covariates here, so there is no default null; state a hypothesis, "
            "such as 'psi:Intercept = 0'"
        )

    def undefined(self, hypothesis: Constraint) -> str | None:
        return None if self.spec.detections else "there are no detections"

    def findings(self, estimate: Estimate) -> list[Finding]:
        return findings(self.spec, self.data, estimate, self.scaling.collinear)

    def linear(self, other: RegressionParts) -> list[Linear]:
        specs, data = (self.spec, other.spec), self.data
        if len({spec.past is None for spec in specs if spec.detection.schemes}) > 1:
            raise ValueError("the results are not nested: one starts fresh and the other running")
        self.spec.detection.require_same_tuning(other.spec.detection)
        sites = Linear(
            self.parameters.positions("psi"), data.design[data.used], data.offset[data.used]
        )
        return [sites, *self.predictor.linear(self.parameters.others("psi"))]

    def fingerprint(self) -> list[Array]:
        visits, units = self.data.visits, self.grouping.reported
        parts = visits.used, visits.used & (visits.x > 0)
        return [*visits.fingerprint(), *(visits.layout.sums(part)[units] for part in parts)]

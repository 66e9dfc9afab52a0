"""The occupancy regression, put together from two predictors, a grouping and a latent part."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import (
    Array,
    BoundaryWarning,
    IdentificationWarning,
    MissingDataWarning,
    SeparationWarning,
    counted,
    listing,
)
from binaryseq.frames import as_frame
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Constraint, Estimate, Finding, Linear, Parts, Scaling
from binaryseq.latent import EachSequence, series_likelihood
from binaryseq.series import Grouping, Predictor, edge_notes
from occupancy.detection import Detections, Occupied, at_occupied_sites, site_predictor
from occupancy.regression.inputs import Data, Spec
from occupancy.regression.prediction import Target, predictions


class RegressionParts(Parts[Spec, Data]):
    spec_class, data_class = Spec, Data
    likelihood: Detections

    @cached_property
    def predictor(self) -> Predictor:
        """That of p, in the user's units."""
        return self.spec.detection.predictor(self.data.visits)

    @cached_property
    def sites(self) -> Predictor:
        """That of psi, with the sites in the order of the visits."""
        data, order = self.data, self.data.visits.sequence
        return site_predictor(data.design[order], data.offset[order], data.used[order])

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping.by_sequence(self.data.visits, shares=True)

    def scale(self, trim: bool) -> Scaling:
        both = self.predictor.scaling(trim) + self.sites.scaling(trim)
        return self.parameters.scaling(both, [*self.predictor.parameters.blocks, "psi"])

    def build(self, scaling: Scaling) -> Detections:
        of_psi = scaling.outward[self.parameters["psi"]]
        of_p = scaling.outward[self.parameters.others("psi")]
        if not of_psi.any():
            raise ValueError("every column of the occupancy formula is 0")
        visits, past = self.data.visits, self.spec.past
        predictor, within = at_occupied_sites(visits, self.predictor, past, of_p)
        rough = None if past is None else EachSequence(visits.layout)
        latent = Occupied(self.sites.scaled(of_psi), within, rough)
        return series_likelihood(predictor, latent, visits.x[None], self.grouping.reported)

    def predictions(self, exog: Any, which: Target, estimate: Estimate) -> Prediction:
        source = self.data if exog is None else as_frame(exog)
        return predictions(self.spec, source, which, estimate)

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
        spec, visits, rows = self.spec, self.data.visits, np.eye(len(self.names))
        values = pd.Series(estimate.coefficients(rows)[0], self.names)
        lost = estimate.meets(rows, estimate.lost)
        found: list[Finding] = [(MissingDataWarning, spec.left_out)] * bool(spec.left_out)
        if lost.any():
            found.append(self._unidentified(estimate, values.index[lost]))
        elif visits.layout.sums(visits.used).max() == 1:
            message = (
                "Every site has a single visit, so only the shape of the logistic curve separates "
                "occupancy from detection. Do not rely on the estimates."
            )
            found.append((IdentificationWarning, message))

        found += edge_notes(self.parameters, values.to_numpy())
        values = values[~lost & ~self.scaling.collinear & ~np.isfinite(values)]
        for which in ("psi", "p"):
            if len(own := values[values.index.str.startswith(f"{which}:")]):
                found.append(self._diverging(estimate, which, own))
        notes = spec.unvisited, spec.detection.skipped, spec.counts
        return found + [(None, note) for note in notes if note]

    def _unidentified(self, estimate: Estimate, names: pd.Index) -> Finding:
        visits = self.data.visits
        sites = np.isnan(self.predictions(None, "psi", estimate).logit) & self.data.used
        seen = visits.layout.sums(visits.used & (visits.x > 0))[visits.places]
        few = "too few repeat visits (a single visit is not enough)"
        return IdentificationWarning, (
            f"{listing(names)} cannot be estimated: a group of {counted(int(sites.sum()), 'site')} "
            f"({listing(visits.labels[sites], 4)}) has "
            f"{few if seen[sites].any() else 'no detections'}, so low occupancy cannot be told "
            "from low detection there. Any other estimates stand."
        )

    def _diverging(self, estimate: Estimate, which: Target, values: pd.Series) -> Finding:
        """Explain the infinite and missing `values` of one of the two regressions."""
        infinite, loose = (listing(values.index[part]) for part in (values.notna(), values.isna()))
        if not infinite:
            message = f"The likelihood is flat in {loose}, which has no estimate."
            return IdentificationWarning, message
        by_visit = self.data.visits.used[self.data.visits.position]
        unit, used = ("site", self.data.used) if which == "psi" else ("visit", by_visit)
        logit = self.predictions(None, which, estimate).logit[used]
        counts = [int((logit == limit).sum()) for limit in (-np.inf, np.inf)]
        where = " and ".join(f"{end} at {counted(n, unit)}" for end, n in enumerate(counts) if n)
        cause = "Separation" if all(counts) else "Boundary estimate"
        return SeparationWarning if all(counts) else BoundaryWarning, (
            f"{cause}: {which} is fitted as {where or '0 or 1'}, so {infinite} is infinite"
            f"{f' and {loose} undetermined' if loose else ''}. The other estimates and the "
            "log-likelihood are the limits."
        )

    def linear(self, other: RegressionParts) -> list[Linear]:
        specs, data = (self.spec, other.spec), self.data
        if len({spec.past is None for spec in specs if spec.detection.schemes}) > 1:
            raise ValueError("the results are not nested: one starts fresh and the other running")
        self.spec.detection.require_same_tuning(other.spec.detection)
        arrays = data.design[data.used], data.offset[data.used]
        sites = Linear(self.parameters.positions("psi"), *arrays)
        return [sites, *self.predictor.linear(self.parameters.others("psi"))]

    def fingerprint(self) -> list[Array]:
        visits, units = self.data.visits, self.grouping.reported
        parts = visits.used, visits.used & (visits.x > 0)
        return [*visits.fingerprint(), *(visits.layout.sums(part)[units] for part in parts)]

"""The parts of co-occurrence, and its predictions."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_option
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Constraint, Estimate
from binaryseq.likelihood.latent import Latent
from binaryseq.series import Level, Predictor, Resized
from binaryseq.tables import as_frame, column
from occupancy.cooccurrence.inputs import (
    CoData,
    CoSpec,
    new_histories,
    species_codes,
    with_indicators,
)
from occupancy.detection import MultivariateBernoulli, logit_given, site_predictor
from occupancy.regression.core import (
    UNKNOWN,
    Known,
    LayeredParts,
    Rows,
    Values,
    complete,
    detection_chances,
    given_groups,
    linear_values,
    new_visits,
    with_effects,
)

type Quantity = Literal["psi", "conditional", "p", "linear"]


class CoParts(LayeredParts):
    spec_class, data_class = CoSpec, CoData
    spec: CoSpec
    data: CoData
    outer_keys = 1

    @cached_property
    def sites(self) -> Level:
        labels = self.data.visits.labels
        count = len(labels) // len(self.spec.species)
        return Level(labels.droplevel(0)[:count], np.arange(len(labels)) % count)

    def strata(self) -> Array:
        return np.arange(len(self.spec.species)).repeat(len(self.sites.labels))

    @cached_property
    def entries(self) -> dict[str, Array]:
        return dict.fromkeys(self.spec.sets, self.site_grouping.runs.group)

    def predictors(self, fitted: bool) -> dict[str, Predictor]:
        order, designs = self.entries["state"], self.data.designs
        used = np.all([complete(design) for design, _ in designs.values()], axis=0)
        used = np.bincount(self.sites.codes, self.data.used) > 0 if fitted else used
        return {n: site_predictor(x[order], v[order], used[order]) for n, (x, v) in designs.items()}

    def hidden(
        self, states: dict[str, Predictor], predictor: Predictor, within: Latent
    ) -> MultivariateBernoulli:
        cells = self.data.visits.places.reshape(len(self.spec.species), -1)
        return MultivariateBernoulli(
            states, self.spec.table, cells[:, self.entries["state"]], within
        )

    def counted(self, which: str) -> Array:
        """A site counts for every species, but only once for a natural parameter."""
        used = np.bincount(self.sites.codes, self.data.used)[self.sites.codes] > 0
        return used if which == "psi" else used & (self.strata() == 0)

    def site_columns(self) -> Array:
        return np.hstack([x for x, _ in self.data.designs.values()])[self.data.visits.row_codes]

    def copied(self, new: Resized) -> CoParts:
        rows, groups = (
            new.source,
            self.placed.copied(new, dict.fromkeys(self.spec.sets, new.source)),
        )
        spec = replace(self.spec, detection=self.spec.detection.fitting(new.trials))
        arrays = {
            block: (x[rows], offset[rows]) for block, (x, offset) in self.data.designs.items()
        }
        data = CoData(new.trials, *arrays.pop("state"), None, groups, others=arrays)
        return CoParts(replace(spec, nobs=len(rows) // len(spec.species)), data)

    @property
    def interactions(self) -> Array:
        """The positions of their coefficients."""
        return self.parameters.positions(*(n for n, own in self.spec.sets.items() if len(own) > 1))

    def default_null(self) -> Constraint:
        if not len(self.interactions):
            return super().default_null()
        return Constraint.zero(len(self.names), self.interactions)

    def predictions(
        self, exog: Any, which: Any, estimate: Estimate, known: Known = UNKNOWN
    ) -> Prediction:
        spec, frame = self.spec, None if exog is None else self.by_species(as_frame(exog))
        blocks = {symbol: block for block, (symbol, _) in spec.regressions.items()}
        source = self.data if frame is None else frame
        if which in blocks:
            return self._theta(blocks[which], source, estimate, known).prediction(estimate)
        check_option("which", which, Quantity)
        if frame is None:
            codes = self.strata()
        else:
            codes = species_codes(spec.species, column(frame, spec.species.name, "new data"))
            source = frame = with_indicators(frame, codes, len(spec.species))
        if which == "p":
            return detection_chances(spec, source, estimate, known)
        if which != "conditional":
            return self.chances(source, codes, {}, estimate, known).prediction(estimate)
        data = (
            self.data
            if frame is None
            else new_histories(spec, new_visits(spec, frame, True), frame)
        )
        parts = CoParts(spec, data)
        prior = parts.chances(data, parts.strata(), {}, estimate, UNKNOWN)
        return given_groups(prior, data, *parts.natural(), estimate)

    def by_species(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Repeat, for each species, new rows that name none."""
        species = self.spec.species
        if species.name in frame:
            return frame
        copies = [frame.assign(**{str(species.name): name}) for name in species]
        return pd.concat(copies, keys=species, names=[species.name, *frame.index.names])

    def _theta(self, block: str, source: Rows, estimate: Estimate, known: Known) -> Values:
        """Give a natural parameter. Random effects that are not `known` are taken as 0."""
        spec = self.spec
        if isinstance(source, pd.DataFrame):
            rows, index = spec.regressions[block][1].transform(source), source.index
        else:
            rows, index = self.data.designs[block], source.visits.labels
        values = linear_values(spec, block, rows, index, estimate)
        return with_effects(spec, block, source, values, known, estimate, average=False)

    def chances(
        self,
        source: Rows,
        codes: Array,
        given: Mapping[int, bool],
        estimate: Estimate,
        known: Known,
    ) -> Values:
        """Give the logit that each row's species is present, where others are as `given`."""
        thetas = [self._theta(block, source, estimate, known) for block in self.spec.sets]
        table, etas = self.spec.table, np.column_stack([theta.value for theta in thetas])
        allowed = (table[:, list(given)] == list(given.values())).all(axis=1)
        logit, slopes = np.empty(len(codes)), np.empty(etas.shape)
        for code in np.unique(codes):
            joint = table @ etas[rows := codes == code].T
            (logit[rows],), (own,) = logit_given(joint[None], table, table[:, code] > 0, allowed)
            slopes[rows] = own.T
        pairs = list(zip(thetas, slopes.T, strict=True))
        gradient = np.sum([theta.gradient * slope[:, None] for theta, slope in pairs], axis=0)
        doubts = [t.variance * slope**2 for t, slope in pairs if t.variance is not None]
        variance = np.sum(doubts, axis=0) if doubts else None
        return Values(logit, gradient, thetas[0].index, variance=variance)

"""The dynamic model's parts and predictions."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array, MissingDataWarning, check_option, counted, listing
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Estimate, Finding, Observations, label_keys
from binaryseq.likelihood.latent import EachSequence, Latent
from binaryseq.series import LINKS, LOGIT, Grouping, Level, Predictor, Resized
from binaryseq.tables import as_frame, constant_within
from occupancy.detection import CHANGES, Mixed, Seasons, site_predictor
from occupancy.dynamic.inputs import (
    DynamicData,
    DynamicSpec,
    Grid,
    fitted_rows,
    new_data,
)
from occupancy.dynamic.projection import projection
from occupancy.regression.core import (
    UNKNOWN,
    Known,
    RegressionParts,
    Values,
    complete,
    detection_chances,
    linear_values,
    seen_sites,
    surely_where,
    with_effects,
)

type Rate = Literal["psi", "conditional", "col", "ext", "p", "linear"]


class DynamicParts(RegressionParts):
    spec_class, data_class = DynamicSpec, DynamicData
    spec: DynamicSpec
    data: DynamicData

    @cached_property
    def site_grouping(self) -> Grouping:
        visits, grid = self.data.visits, self.data.grid
        site = grid.rows % len(grid.sites)
        return Grouping.by_level(
            visits, Level(grid.sites, site[visits.own_level.codes]), shares=True
        )

    @cached_property
    def entries(self) -> dict[str, Array]:
        order, designs = self.site_grouping.runs.group, self.data.designs.items()
        return {
            n: np.arange(len(d)).reshape(-1, len(order))[:, order].ravel() for n, (d, _) in designs
        }

    def predictors(self, fitted: bool) -> dict[str, Predictor]:
        data, found = self.data, {}
        for block, (design, offset) in data.designs.items():
            used = fitted_rows(block, data.informed) if fitted else complete(design)
            rows, link = (
                self.entries[block],
                LINKS[self.spec.links[0]] if block == "state" else LOGIT,
            )
            found[block] = site_predictor(design[rows], offset[rows], used[rows], link)
        return found

    def hidden(self, states: dict[str, Predictor], predictor: Predictor, within: Latent) -> Seasons:
        cells = self.data.grid.spread(self.data.visits.places, -1)[:, self.site_grouping.runs.group]
        return Seasons(states["state"], tuple(states[name] for name in CHANGES), cells, within)

    def observe(self) -> Observations:
        """Describe the sites, each with all its seasons, in the order of the likelihood."""
        sites, order, (by_visit, labels) = (
            self.data.grid.sites,
            self.site_grouping.runs.group,
            self.grouping.terms,
        )
        term = np.full(len(sites), -1)
        np.maximum.at(term, self.site_grouping.units, by_visit)
        keys = label_keys(sites, order) if sites.nlevels > 1 else []
        of_row = self.site_grouping.units[self.data.visits.position]
        return Observations(term, labels, of_row, keys, self.own_key)

    def row_sites(self) -> Array:
        grid = self.data.grid
        return np.argsort(grid.by_site)[grid.rows[self.data.visits.row_codes]]

    def counted(self, which: str) -> Array:
        data, grid = self.data, self.data.grid
        if which != "psi":
            return data.informed[1:].T.ravel()
        return (data.informed & (np.arange(len(grid.seasons)) == 0)[:, None]).T.ravel()

    def site_columns(self) -> Array:
        data = self.data
        rows, count = data.grid.rows[data.visits.row_codes], len(data.grid.sites)
        changes = (
            np.pad(d, ((0, count), (0, 0)), constant_values=np.nan)
            for d, _ in data.changes.values()
        )
        return np.hstack([data.design[rows % count], *(design[rows] for design in changes)])

    @property
    def place_labels(self) -> pd.Index:
        return self.data.visits.labels.droplevel(-1)

    def copied(self, new: Resized) -> DynamicParts:
        data, grid = self.data, Grid.of(new.trials.labels, self.spec.seasons)
        before, after = len(data.grid.sites), len(grid.sites)
        source = constant_within(data.grid.rows[new.source] % before, grid.rows % after)[0]
        rows = (before * np.arange(len(grid.seasons) - 1)[:, None] + source).ravel()
        changes = {
            name: (design[rows], offset[rows]) for name, (design, offset) in data.changes.items()
        }
        spec = replace(self.spec, detection=self.spec.detection.fitting(new.trials), nobs=after)
        groups = self.placed.copied(new, {"state": source} | dict.fromkeys(CHANGES, rows))
        given = new.trials, data.design[source], data.offset[source], None, groups
        return DynamicParts(spec, DynamicData(*given, grid=grid, changes=changes))

    def strata(self) -> Array:
        return self.data.grid.rows // len(self.data.grid.sites)

    def findings(self, estimate: Estimate) -> list[Finding]:
        found, data = super().findings(estimate), self.data
        if missed := self.spec.unsurveyed:
            found.append(
                (
                    None,
                    f"No site was visited in {', '.join(missed)}, which still counts as a season.",
                )
            )
        if (lacking := (~data.known & data.informed[0]).T.ravel()).any():
            message = (
                f"For lack of covariates, {counted(int(lacking.sum()), 'season')} of single sites "
                f"({listing(data.grid.index[data.grid.by_site][lacking], 4)}) have no occupancy, "
                "and are not in the seasons' means."
            )
            found.append((MissingDataWarning, message))
        return found

    def predictions(
        self, exog: Any, which: Any, estimate: Estimate, known: Known = UNKNOWN
    ) -> Prediction:
        check_option("which", which, Rate)
        spec, frame = self.spec, None if exog is None else as_frame(exog)
        if which == "p":
            return detection_chances(spec, self.data if frame is None else frame, estimate, known)
        if which in ("col", "ext"):
            return self._change(CHANGES[which == "ext"], frame, estimate, known)
        if frame is None:
            parts, rows, index = self, self.data.grid.by_site, None
        else:
            data, given = new_data(spec, frame, which == "conditional")
            rows, index = (
                (data.grid.by_site, None) if which == "conditional" else (given, frame.index)
            )
            parts = type(self)(spec, data)
        values = (
            parts.smoothed(estimate) if which == "conditional" else parts.projected(estimate, known)
        )
        values = values.at(rows, index)
        if which == "conditional":
            seen = parts.data.grid.spread(seen_sites(parts.data.visits)).ravel()
            return surely_where(seen[rows], values, estimate)
        return values.prediction(estimate)

    def _change(
        self, block: str, frame: pd.DataFrame | None, estimate: Estimate, known: Known
    ) -> Prediction:
        spec, source = self.spec, self.data if frame is None else frame
        if isinstance(source, DynamicData):
            design, index = source.changes[block], source.grid.index[source.grid.span(block)]
            rows: Array | slice = source.grid.by_site[source.grid.by_site < len(index)]
        else:
            design, index, rows = spec.changes[block].transform(source), source.index, slice(None)
        values = linear_values(spec, block, design, index, estimate)
        return (
            with_effects(spec, block, source, values, known, estimate).at(rows).prediction(estimate)
        )

    def _on_grid(self, logit: Array, gradient: Array, variance: Array | None = None) -> Values:
        """Arrange the likelihood's (..., seasons, sites) arrays by the rows of the grid."""
        order, data = np.argsort(self.site_grouping.runs.group), self.data
        value = np.where(data.known, logit[:, order], np.nan).ravel()
        gradient = gradient[..., order].reshape(len(gradient), -1).T
        variance = None if variance is None else variance[:, order].ravel()
        return Values(value, gradient, data.grid.index, variance=variance)

    def projected(self, estimate: Estimate, known: Known) -> Values:
        """Give the logit of each row's occupancy, from the model alone."""
        seasons = self.hidden(
            self.predictors(False), self.predictor, EachSequence(self.data.visits.layout)
        )
        return self._on_grid(
            *projection(seasons, self.spec, self.data, self.entries, known, estimate.finite)
        )

    def smoothed(self, estimate: Estimate) -> Values:
        """Give the same, given the histories and any effects at the centre of their posterior."""
        likelihood, inward = self.natural()
        latent, logits = (
            likelihood.latent,
            next(likelihood.logits((inward @ estimate.finite)[None])),
        )
        if isinstance(latent, Mixed):
            logits = logits.shifted(latent.posterior(logits).shifts())
            latent = latent.base
        (logit,), (slope,) = cast("Seasons", latent).smoothed(logits)
        own = likelihood.parameters.positions(
            *likelihood.predictor.parameters.blocks, *latent.blocks
        )
        return self._on_grid(logit, np.tensordot(inward[own], slope, (0, 0)))

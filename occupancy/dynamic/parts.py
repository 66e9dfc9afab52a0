"""The dynamic model's parts and predictions."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array, MissingDataWarning, check_option, counted, listing
from binaryseq.frames import as_frame, constant_within
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Estimate, Finding, Observations, label_keys
from binaryseq.latent import EachSequence, Latent
from binaryseq.series import LINKS, LOGIT, Grouping, Level, Predictor, Resized
from occupancy.detection import CHANGES, Hidden, Seasons, site_predictor
from occupancy.dynamic.inputs import (
    DynamicData,
    DynamicSpec,
    Grid,
    fitted_rows,
    new_data,
)
from occupancy.regression.core import (
    RegressionParts,
    Values,
    complete,
    detection_chances,
    linear_values,
    seen_sites,
    surely_where,
)

type Rate = Literal["psi", "conditional", "col", "ext", "p", "linear"]


class DynamicParts(RegressionParts):
    spec_class, data_class = DynamicSpec, DynamicData
    spec: DynamicSpec
    data: DynamicData

    @cached_property
    def grouping(self) -> Grouping:
        visits, grid = self.data.visits, self.data.grid
        site = grid.rows % len(grid.sites)
        return Grouping.by_level(
            visits, Level(grid.sites, site[visits.own_level.codes]), shares=True
        )

    def predictors(self, fitted: bool) -> dict[str, Predictor]:
        data, order, found = self.data, self.grouping.runs.group, {}
        for block, (design, offset) in data.designs.items():
            used = fitted_rows(block, data.informed) if fitted else complete(design)
            rows = np.arange(len(used)).reshape(-1, len(order))[:, order].ravel()
            link = LINKS[self.spec.links[0]] if block == "state" else LOGIT
            found[block] = site_predictor(design[rows], offset[rows], used[rows], link)
        return found

    def hidden(self, states: dict[str, Predictor], predictor: Predictor, within: Latent) -> Hidden:
        cells = self.data.grid.spread(self.data.visits.places, -1)[:, self.grouping.runs.group]
        changes = tuple(states[name] for name in CHANGES)
        return Seasons(states["state"], changes, cells, EachSequence(predictor.layout))

    def observe(self) -> Observations:
        """Describe the sites, each with all its seasons."""
        sites, grouping = self.data.grid.sites, self.grouping
        term = np.where(grouping.counted, np.cumsum(grouping.counted) - 1, -1)
        keys = label_keys(sites, np.arange(len(sites))) if sites.nlevels > 1 else []
        of_row = (self.data.grid.rows % len(sites))[self.data.visits.row_codes]
        return Observations(term, sites[grouping.counted], of_row, keys)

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
        first = data.design[source], data.offset[source]
        return DynamicParts(spec, DynamicData(new.trials, *first, None, grid=grid, changes=changes))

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

    def predictions(self, exog: Any, which: Any, estimate: Estimate) -> Prediction:
        check_option("which", which, Rate)
        spec, frame = self.spec, None if exog is None else as_frame(exog)
        which = "psi" if which == "linear" else which
        if which == "p":
            return detection_chances(spec, self.data if frame is None else frame, estimate)
        if which in ("col", "ext"):
            return self._change(CHANGES[which == "ext"], frame, estimate).prediction(estimate)
        if frame is None:
            return self.occupancy(which, self.data.grid.by_site, None, estimate)
        data, rows = new_data(spec, frame, which == "conditional")
        rows, index = (rows, frame.index) if which == "psi" else (data.grid.by_site, None)
        return type(self)(spec, data).occupancy(which, rows, index, estimate)

    def _change(self, block: str, frame: pd.DataFrame | None, estimate: Estimate) -> Values:
        spec = self.spec
        if frame is not None:
            return linear_values(
                spec, block, spec.changes[block].transform(frame), frame.index, estimate
            )
        grid, (design, offset) = self.data.grid, self.data.changes[block]
        rows = grid.by_site[grid.by_site < len(design)]
        return linear_values(spec, block, (design[rows], offset[rows]), grid.index[rows], estimate)

    def occupancy(
        self, which: Rate, rows: Array, index: pd.Index | None, estimate: Estimate
    ) -> Prediction:
        """Give that of some rows of the grid: projected, or given the histories."""
        data, grid, (likelihood, places) = self.data, self.data.grid, self.natural()
        latent, point = cast("Seasons", likelihood.latent), estimate.finite[None, places]
        if which == "psi":
            logit, slope = latent.projected(likelihood.own(point), likelihood.predictor.width)
        else:
            logit, slope = latent.smoothed(next(likelihood.logits(point)))
        season, site = np.divmod(rows, len(grid.sites))
        at = season, np.argsort(self.grouping.runs.group)[site]
        value = np.where(data.known[season, site], logit[0][at], np.nan)
        gradient = slope[0][(np.argsort(places)[:, None], *at)].T
        values = Values(value, gradient, grid.index[rows] if index is None else index)
        if which == "conditional":
            return surely_where(
                grid.spread(seen_sites(data.visits))[season, site], values, estimate
            )
        return values.prediction(estimate)

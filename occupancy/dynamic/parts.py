"""The dynamic model's parts and predictions."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array, MissingDataWarning, check_option, counted, listing
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Estimate, Finding
from binaryseq.likelihood.latent import EachSequence, Latent
from binaryseq.likelihood.mixed import Sums
from binaryseq.series import LINKS, LOGIT, Level, Predictor, Resized
from binaryseq.tables import as_frame, constant_within
from occupancy.detection import (
    CHANGES,
    FalseCalls,
    FalsePositiveSeasons,
    Mixed,
    Seasons,
    site_predictor,
)
from occupancy.dynamic.inputs import (
    DynamicData,
    DynamicSpec,
    Grid,
    fitted_rows,
    new_data,
)
from occupancy.dynamic.projection import Odds, Projected, projection
from occupancy.regression.core import (
    UNKNOWN,
    Known,
    LayeredParts,
    Values,
    complete,
    detection_chances,
    linear_values,
    surely_where,
    with_calls,
    with_effects,
)

type Rate = Literal["psi", "conditional", "col", "ext", "p", "linear", "turnover", "equilibrium"]


class DynamicParts(LayeredParts):
    spec_class, data_class = DynamicSpec, DynamicData
    spec: DynamicSpec
    data: DynamicData

    @cached_property
    def sites(self) -> Level:
        grid = self.data.grid
        return Level(grid.sites, grid.rows % len(grid.sites))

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
        kind = FalsePositiveSeasons if isinstance(within, FalseCalls) else Seasons
        return kind(states["state"], tuple(states[name] for name in CHANGES), cells, within)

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
        calls = data.calls_at(new.origin)
        return DynamicParts(spec, DynamicData(*given, calls, grid=grid, changes=changes))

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
        if which in list(self.spec.calls):
            return super().predictions(exog, which, estimate, known)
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
            parts = type(self)(
                spec, with_calls(spec, data, frame) if which == "conditional" else data
            )
        if which == "conditional":
            seen = parts.data.grid.spread(parts.data.surely).ravel()
            return surely_where(seen[rows], parts.smoothed(estimate).at(rows), estimate)
        which = "psi" if which == "linear" else which
        values = self._values(parts.projected(which, estimate, known), parts.data.grid.index)
        values.value[~parts.placed_rows(which)] = np.nan
        rows = rows[_in_seasons(which, self.data.grid)[rows]] if frame is None else rows
        return values.at(rows, index).prediction(estimate)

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

    def _values(self, odds: Odds, index: pd.Index) -> Values:
        logit, gradient, variance = odds.logit()
        return Values(logit, gradient.T, index, variance=variance if self.spec.terms else None)

    def placed_rows(self, which: Projected) -> Array:
        """Mark the rows of the grid that have this quantity, and the covariates for it."""
        known = np.roll(self.data.known, -(which == "equilibrium"), axis=0)
        return _in_seasons(which, self.data.grid) & known.ravel()

    def projected(self, which: Projected, estimate: Estimate, known: Known) -> Odds:
        """Give the odds of each row of the grid, from the model alone."""
        data, layout = self.data, self.data.visits.layout
        seasons = self.hidden(self.predictors(False), self.predictor, EachSequence(layout))
        odds = projection(which, seasons, self.spec, data, self.entries, known, estimate.finite)
        covered, order = _in_seasons(which, data.grid), np.argsort(self.site_grouping.runs.group)

        def on_grid(values: Array) -> Array:
            found = np.zeros((*values.shape[:-2], len(covered)))
            found[..., covered] = values[..., order].reshape(*found.shape[:-1], covered.sum())
            return found

        return Odds(*map(on_grid, odds))

    def pooled(
        self, which: Projected, rows: Array, groups: Level, known: Known, estimate: Estimate
    ) -> Prediction:
        """Add up the chances of some `rows` of the grid by group. Their errors go together."""
        odds, sums = self.projected(which, estimate, known), Sums(groups.codes, len(groups.labels))
        odds = Odds(*(sums(part[..., rows]) for part in odds))
        return self._values(odds, groups.labels).prediction(estimate)

    def smoothed(self, estimate: Estimate) -> Values:
        """Give each row's occupancy given the histories, and any effects at their centre."""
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
        order, data = np.argsort(self.site_grouping.runs.group), self.data
        gradient = np.tensordot(inward[own], slope[..., order], (0, 0)).reshape(len(inward.T), -1)
        value = np.where(data.known, logit[:, order], np.nan).ravel()
        return Values(value, gradient.T, data.grid.index)


def _in_seasons(which: Projected, grid: Grid) -> Array:
    """Mark the rows of the seasons that have this quantity."""
    lacking = {"psi": -1, "turnover": 0, "equilibrium": len(grid.seasons) - 1}[which]
    return (np.arange(len(grid.seasons)) != lacking).repeat(len(grid.sites))

"""A planned survey of the models with covariates, made from a pilot's design."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from binaryseq.basics import CHUNK, Array, check_count
from binaryseq.inference import Study
from binaryseq.inference.fitting import Estimate, Independent
from binaryseq.inference.testing import UNITS, Fitted
from binaryseq.series import resized, scatter
from occupancy.common import Persistence, places
from occupancy.detection import emptied
from occupancy.regression.core.parts import RegressionParts
from occupancy.regression.core.policy import RegressionPolicy

# An offset that makes any site occupied.
SURE = 600.0


def place_codes(parts: RegressionParts) -> tuple[Array, int]:
    """Give each site's place, and the column of the labels that makes the independent units."""
    found = list(places(parts.place_labels)) or [([0], np.arange(len(parts.place_labels)))]
    columns = next((c for c, codes in found if not UNITS.unmet(codes.max() + 1)), found[-1][0])
    return found[-1][1], columns[-1]


def at_size(parts: RegressionParts, sites: int | None, length: int | None) -> RegressionParts:
    """Copy whole places, each copy in units of its own."""
    visits, (codes, column) = parts.data.visits, place_codes(parts)
    traits = scatter(np.nan_to_num(parts.site_columns()), visits.row_codes, len(codes))
    return parts.copied(resized(visits, codes, sites, length, traits, column))


def _if_occupied(parts: RegressionParts) -> Callable[[Array, int, np.random.Generator], Array]:
    sure = RegressionParts(parts.spec, replace(parts.data, offset=parts.data.offset + SURE))
    return lambda params, size, rng: sure.likelihood.simulate(
        sure.scaling.inward @ params, size, rng
    )


def _psi(parts: RegressionParts, params: Array) -> Array:
    return parts.predictions(None, "psi", Estimate.exact(params)).predicted.to_numpy()


def _persistence(fitted: Fitted, units: Independent) -> Persistence:
    pilot, params = cast("RegressionParts", fitted.parts), fitted.estimate.finite
    visits, used = pilot.data.visits, pilot.data.used
    size = int(np.clip(2 * CHUNK // len(visits.x), 5, 200))
    drawn = np.vstack([visits.x, _if_occupied(pilot)(params, size, np.random.default_rng(0))])
    seen = visits.layout.sums((drawn > 0) & visits.used)[:, visits.places[used]] > 0
    return Persistence.of(units.codes, seen[0], _psi(pilot, params)[used], seen[1:].mean(axis=0))


def planned_survey(fitted: Fitted, sites: int | None, visits: int | None) -> Study:
    """Units that no random term models keep the pilot's `Persistence`, if a site has one state."""
    pilot = cast("RegressionParts", fitted.parts)
    if visits is not None:
        check_count("visits", visits, 2 if pilot.spec.past is None else 3)
    parts = at_size(pilot, sites, visits)
    data, layout = parts.data, parts.data.visits.layout
    before, units = (RegressionPolicy(part).units for part in (pilot, parts))
    notes, persistence = [], None
    if before and units and before.skewed and before.count < len(before.codes):
        if type(parts) is RegressionParts:
            persistence, if_occupied = _persistence(fitted, before), _if_occupied(parts)
        alone = f"Within the {units.name}, sites are simulated as independent."
        notes = [persistence.note(units) if persistence else alone]

    def draw(params: Array, size: int, rng: np.random.Generator) -> Iterator[RegressionParts]:
        if persistence and units:
            occupied = persistence.states(units.codes, _psi(parts, params), size, rng)
            drawn = emptied(
                if_occupied(params, size, rng), ~occupied[:, data.visits.sequence], parts.predictor
            )
        else:
            drawn = parts.likelihood.simulate(parts.scaling.inward @ params, size, rng)
        for x in drawn:
            hits = layout.sums((x > 0) & data.visits.used)
            spec = replace(parts.spec, detected=int((hits > 0).sum()), detections=int(hits.sum()))
            yield type(parts)(spec, replace(data, visits=replace(data.visits, x=x)))

    return Study(parts, draw, notes)

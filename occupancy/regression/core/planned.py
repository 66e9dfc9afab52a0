"""A planned survey of the models with covariates, made from a pilot's design."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import cast

import numpy as np

from binaryseq.basics import CHUNK, Array, check_count
from binaryseq.inference import CrossedEffects, Study
from binaryseq.inference.fitting import (
    Estimate,
    Independent,
    Observations,
    combinations,
    label_keys,
)
from binaryseq.inference.testing import Fitted
from binaryseq.series import resized, scatter
from binaryseq.tables import constant_within
from occupancy.common import Persistence
from occupancy.detection import emptied
from occupancy.regression.core.parts import RegressionParts

# An offset that makes any site occupied.
SURE = 600.0


def place_codes(parts: RegressionParts) -> tuple[Array, int]:
    """Give each site's place, and the column of the labels in which copies of a place differ.

    The places are the first grouping that could be the units, divided by the keys nested in it.
    The other keys, such as years, recur across places.
    """
    labels, sites = parts.place_labels, np.arange(len(parts.place_labels))
    keys = label_keys(labels, sites)
    first = next(Observations(sites, labels, sites, keys).groupings(), None)
    if first is None:  # every label is a place
        return reduce(combinations, (key.codes for key in keys)), len(keys) - 1
    nested = (key.codes for key in keys if not len(constant_within(first.codes, key.codes)[1]))
    return reduce(combinations, nested, first.codes), first.columns[-1]


def at_size(parts: RegressionParts, sites: int | None, length: int | None) -> RegressionParts:
    """Copy whole places, each copy in units of its own."""
    visits, (codes, column) = parts.data.visits, place_codes(parts)
    traits = scatter(np.nan_to_num(parts.site_columns()), visits.row_codes, len(codes))
    return parts.copied(resized(visits, codes, sites, length, traits, column + parts.outer_keys))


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


def _departing(parts: RegressionParts, departures: Array) -> RegressionParts:
    """Add (parameters, sites) departures of the coefficients to the offsets of psi and of p."""
    data, visits, parameters = parts.data, parts.data.visits, parts.parameters
    of_psi = (departures[parameters["state"]].T[visits.places] * data.design).sum(axis=1)
    of_p = (departures[parameters["covariates"], visits.layout.owner] * visits.covariates).sum(
        axis=0
    )
    visits = replace(visits, offset=visits.offset + of_p)
    return type(parts)(parts.spec, replace(data, visits=visits, offset=data.offset + of_psi))


def planned_survey(fitted: Fitted, sites: int | None, visits: int | None) -> Study:
    """Units that no random term models keep the pilot's `Persistence`, if a site has one state."""
    pilot = cast("RegressionParts", fitted.parts)
    if visits is not None:
        check_count("visits", visits, 2 if pilot.spec.past is None else 3)
    parts = at_size(pilot, sites, visits)
    data, layout, before, units = parts.data, parts.data.visits.layout, pilot.units, parts.units
    notes, persistence, crossed = [], None, CrossedEffects([])
    if len(parts.observations.term) == len(data.visits.lengths):  # each site has one state
        crossed = CrossedEffects.of(fitted, parts)
    if before and units and before.count < len(before.codes) == pilot.spec.nobs:
        plain = type(parts) is RegressionParts and not parts.spec.calls
        persistence = _persistence(fitted, before) if plain else None
        alone = f"Within the {units.name}, sites are simulated as independent."
        notes = [persistence.note(units) if persistence else alone]

    def simulate(
        world: RegressionParts, params: Array, size: int, rng: np.random.Generator
    ) -> Array:
        if not (persistence and units):
            return world.likelihood.simulate(world.scaling.inward @ params, size, rng)
        occupied = persistence.states(units.codes, _psi(world, params), size, rng)
        drawn = _if_occupied(world)(params, size, rng)
        return emptied(drawn, ~occupied[:, data.visits.sequence], parts.predictor)

    def draw(params: Array, size: int, rng: np.random.Generator) -> Iterator[RegressionParts]:
        if crossed.keys:
            worlds = (_departing(parts, crossed.drawn(rng)) for _ in range(size))
            drawn = np.vstack([simulate(world, params, 1, rng) for world in worlds])
        else:
            drawn = simulate(parts, params, size, rng)
        for x in drawn:
            hits = layout.sums((x > 0) & data.visits.used)
            spec = replace(parts.spec, detected=int((hits > 0).sum()), detections=int(hits.sum()))
            yield type(parts)(spec, replace(data, visits=replace(data.visits, x=x)))

    return Study(parts, draw, [*notes, *crossed.notes()])

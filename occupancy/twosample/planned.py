"""A planned survey of two samples, made from a pilot's design."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_count
from binaryseq.inference import Study, require_rows
from binaryseq.inference.testing import Fitted
from binaryseq.series import evenly
from binaryseq.tables import members_of
from occupancy.common import Persistence
from occupancy.twosample.inputs import from_sites
from occupancy.twosample.parts import TwoSampleParts


def _sites(pilot: TwoSampleParts) -> tuple[Array, Array]:
    """Give each site's sample and visits, which totals tell too."""
    if pilot.data.sample is not None:
        return pilot.data.by_site("power")[:2]
    spec = pilot.spec
    require_rows(spec.nobs)
    sample, kind = np.indices(spec.sites.shape).reshape(2, -1).repeat(spec.sites.ravel(), axis=1)
    return sample, spec.visits[kind]


def planned_samples(fitted: Fitted, sites: int | None, visits: int | None) -> Study:
    """Paired or clustered sites are copied as whole units, and keep the pilot's `Persistence`."""
    pilot = cast("TwoSampleParts", fitted.parts)
    (sample, made), units, notes = _sites(pilot), pilot.units, []
    if visits is not None:
        check_count("visits", visits, 2)
    require_rows(int((2 * sites if sites else len(made)) * (visits or made.mean())))
    if units is None:
        persistence, own = Persistence(0.0, 0.0), [np.flatnonzero(sample == j) for j in (0, 1)]
        picks = (s[evenly(np.arange(len(s)), made[s, None], sites or len(s))] for s in own)
        members = list(np.concatenate(list(picks))[:, None])
    else:
        psi, p = fitted.estimate.point.reshape(2, 2).T[:, sample]
        persistence = Persistence.of(
            units.codes, pilot.data.by_site("power")[2] > 0, psi, 1 - (1 - p) ** made
        )
        wanted = max(round(2 * sites * units.count / len(made)), 2) if sites else units.count
        own = members_of(units.codes)
        members = [own[j] for j in evenly(units.codes, np.c_[sample, made], wanted)]
        notes.append(persistence.note(units))
    source, unit = np.concatenate(members), np.arange(len(members)).repeat([*map(len, members)])
    sample, made = sample[source], made[source] if visits is None else np.full(len(source), visits)
    labels = pd.MultiIndex.from_arrays([sample, unit], names=["sample", "unit"])

    def survey(counts: Array) -> TwoSampleParts:
        return TwoSampleParts(
            *from_sites({"labels": pilot.spec.labels}, (sample, made, counts), labels)
        )

    def draw(params: Array, size: int, rng: np.random.Generator) -> Iterator[TwoSampleParts]:
        psi, p = params.reshape(2, 2).T[:, sample]
        return map(survey, rng.binomial(persistence.states(unit, psi, size, rng) * made, p))

    return Study(survey(np.zeros(len(made), dtype=int)), draw, notes)

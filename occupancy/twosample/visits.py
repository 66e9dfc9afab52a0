"""Two samples restated visit by visit, as goodness of fit needs them."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint
from binaryseq.latent import EachSequence, SeriesLikelihood
from binaryseq.series import Trials, scatter
from occupancy.checks import Fits, Subject
from occupancy.detection import Detections, Hidden, Occupied, site_predictor
from occupancy.twosample.inputs import Data
from occupancy.twosample.pairs import Pairs


def subject(data: Data, pairs: Pairs, params: Array, maintained: Constraint) -> Subject:
    """Write the fit as a regression with a column for each sample, and refit by `pairs`' means."""
    sample, (site, time, y, *_) = (
        data.by_site("goodness_of_fit")[0],
        data.as_visits("goodness_of_fit"),
    )
    visits = Trials.of(pd.DataFrame(index=range(len(y))), np.nan_to_num(y - 0.5), site)
    visits = visits.including(np.eye(2)[sample[site]], np.zeros(len(y)), None, {})
    columns, every = np.eye(2)[sample[visits.sequence]], np.ones(len(sample), dtype=bool)
    by_site = site_predictor(columns, np.zeros(len(sample)), every)
    parts = visits.predictor({}).scaled(), Occupied(by_site, EachSequence(visits.layout))
    observed = SeriesLikelihood[Hidden](*parts, visits.x[None], visits.places)
    assert pairs.detail is not None
    sites, kinds = pairs.detail[0], pairs.totals.visits

    def refitted(given: Detections, items: range, rng: np.random.Generator) -> list[Fits]:
        batch = given.like(given.simulate(_logits(params), len(items), rng))
        counts = batch.predictor.layout.sums(batch.y)[:, batch.units]
        fit = Pairs.from_sites(sites, counts, kinds).maximize(maintained)
        return [(batch, _logits(fit.params))]

    times = None if time is None else scatter(time, visits.position, len(y))
    return Subject((observed, _logits(params[None])), refitted, times, data.y is not None)


def _logits(params: Array) -> Array:
    """Give those of each p, then of each psi."""
    return np.clip(special.logit(np.clip(params[..., [1, 3, 0, 2]], 0, 1)), -40, 40)

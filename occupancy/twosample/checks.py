"""Two samples restated as a regression with a column for each, as their checks need them."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import patsy
from scipy import special

from binaryseq.basics import Array, unavailable
from binaryseq.inference import Check, Conclusion, Departures
from binaryseq.inference.fitting import Constraint, Observations
from binaryseq.inference.testing import Fitted
from binaryseq.likelihood.latent import EachSequence, SeriesLikelihood
from binaryseq.series import Trials, scatter
from binaryseq.tables import quoted
from occupancy.checks import Fits, Subject
from occupancy.detection import Detections, Hidden, Occupied, site_predictor
from occupancy.regression import Occupancy, OccupancyDepartures
from occupancy.twosample.inputs import Data
from occupancy.twosample.pairs import EQUAL, Pairs
from occupancy.twosample.parts import TwoSampleParts

# The most visits that are written out for `diagnose`.
VISITS_CHECKED = 2_000_000


@dataclass(frozen=True)
class _Unchecked(Departures):
    why: str

    def checks(self) -> list[Check]:
        return [Check(name, note=self.why) for name in ("heterogeneity", "clumping")]

    arguments = conclusion = unavailable("no check can fail")


class _Difference(OccupancyDepartures):
    def main(self, results: Any, alpha: float, pvalue: float) -> tuple[Conclusion, str]:
        estimate, _, lower, upper = results.difference(self._samples, alpha=alpha)
        found, names = Conclusion(estimate, lower, upper), self.fitted.parts.names
        return found._replace(pvalue=pvalue), f"{names[0]} - {names[2]} is {found.figures(alpha)}"

    @property
    def _samples(self) -> Array:
        return self.given.data.design[self.given.data.visits.row_codes, 1]


def two_sample_departures(fitted: Fitted) -> Departures:
    parts = cast(TwoSampleParts, fitted.parts)
    spec, data = parts.spec, parts.data
    if data.labels is None:
        return _Unchecked("it needs each site's visits")
    if (spec.sites @ spec.visits).sum() > VISITS_CHECKED:
        return _Unchecked(f"there are more than {VISITS_CHECKED:,} visits")
    site, time, y, sample, _ = data.as_visits("diagnose")
    named = data.labels.nlevels > 1 and data.labels.names[0] == spec.factor
    labels = data.labels.droplevel(0) if named else pd.RangeIndex(len(data.labels), name="site")
    # The regression has the same keys, and so the same units.
    keys = {f"key{j}": key.codes[site] for j, key in enumerate(parts.observations.keys)}
    keys = keys if parts.units else {}
    frame = pd.DataFrame({"y": y, "sample": sample, "site": site, **keys})
    frame = frame if time is None else frame.assign(visit=time)
    model = Occupancy(
        "y ~ C(sample)",
        frame,
        "~ C(sample)",
        site=[*keys, "site"],
        order="visit" if spec.ordered else None,
        eval_env=patsy.EvalEnvironment([]),
    )
    factor = f"C({spec.factor if '(' in spec.factor else quoted(spec.factor)})"
    same: dict[str, Any] = {
        "formula": f"{quoted(spec.response)} ~ {factor}",
        "detection": f"~ {factor}",
    }
    same["site"] = [*map(str, labels.names), spec.factor]

    def before() -> float:
        return fitted.coefficient(EQUAL.matrix[0])[0]

    def rows() -> Observations:
        return replace(parts.observations, of_row=site)

    given = fitted, model.parts, Occupancy.from_parts, before, rows, same
    return _Difference(*given, ordered=data.y is not None)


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

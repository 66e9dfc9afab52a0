"""The checks of two samples, which are those of the regression that has a column for each."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pandas as pd
import patsy

from binaryseq.basics import Array, unavailable
from binaryseq.frames import quoted
from binaryseq.inference import Check, Conclusion, Departures
from binaryseq.inference.testing import Fitted, agreeing
from occupancy.regression import Occupancy, OccupancyDepartures
from occupancy.twosample.pairs import EQUAL
from occupancy.twosample.parts import TwoSampleParts
from occupancy.twosample.policy import TwoSamplePolicy


class _Unchecked(Departures):
    """Totals say nothing of how the detections are spread."""

    def checks(self) -> list[Check]:
        return [
            Check(name, note="it needs each site's visits")
            for name in ("heterogeneity", "clumping")
        ]

    arguments = conclusion = unavailable("no check can fail")


class _Difference(OccupancyDepartures):
    def main(self, results: Any, alpha: float, pvalue: float) -> tuple[Conclusion, str]:
        (estimate, _, *ends), names = (
            results.difference(self._samples, alpha=alpha),
            self.fitted.parts.names,
        )
        lower, upper = np.clip(
            agreeing((ends[0], ends[1]), estimate, 0.0, pvalue, alpha, 0.5), -1, 1
        )
        found = Conclusion(estimate, lower, upper, pvalue)
        return found, f"{names[0]} - {names[2]} is {found.figures(alpha)}"

    @property
    def _samples(self) -> Array:
        return self.given.data.design[self.given.data.visits.row_codes, 1]

    def afterword(self, pvalue: float) -> str:
        return ""


def two_sample_departures(fitted: Fitted) -> Departures:
    parts = cast(TwoSampleParts, fitted.parts)
    spec, data = parts.spec, parts.data
    if data.labels is None:
        return _Unchecked()
    site, time, y, sample, _ = data.as_visits("diagnose")
    named = data.labels.nlevels > 1 and data.labels.names[0] == spec.factor
    labels = data.labels.droplevel(0) if named else pd.RangeIndex(len(data.labels), name="site")
    units = TwoSamplePolicy(parts).units
    frame = pd.DataFrame(
        {
            "y": y,
            "sample": sample,
            "unit": site if units is None else units.codes[site],
            "site": site,
        }
    )
    frame = frame if time is None else frame.assign(visit=time)
    model = Occupancy(
        "y ~ C(sample)",
        frame,
        "~ C(sample)",
        site=["unit", "site"] if units else "site",
        eval_env=patsy.EvalEnvironment([]),
    )
    factor = f"C({spec.factor if '(' in spec.factor else quoted(spec.factor)})"
    same = {"formula": f"{quoted(spec.response)} ~ {factor}", "detection": f"~ {factor}"}
    keys = [*map(str, labels.names), spec.factor]

    def before() -> float:
        return fitted.coefficient(EQUAL.matrix[0])[0]

    given = fitted, model.parts, Occupancy._of, before, lambda: site, same | {"site": keys}
    return _Difference(*given, ordered=data.y is not None)

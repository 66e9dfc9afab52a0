"""What a user must know about a fitted regression: what is left out, lost or on a boundary."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from binaryseq.basics import (
    Array,
    BoundaryWarning,
    IdentificationWarning,
    MissingDataWarning,
    SeparationWarning,
    counted,
    listing,
)
from binaryseq.effects import boundary_notes
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Estimate, Finding, Parameters, Scaling
from binaryseq.likelihood.mixed import SIGMA_LIMIT
from binaryseq.series import edge_notes
from occupancy.regression.core.inputs import Data, Spec


class Fittable(Protocol):
    """What the findings need of a regression's parts."""

    spec: Spec
    names: list[str]
    parameters: Parameters

    @property
    def data(self) -> Data: ...

    @property
    def scaling(self) -> Scaling: ...

    def predictions(self, exog: Any, which: Any, estimate: Estimate) -> Prediction: ...

    def counted(self, which: str) -> Array: ...


@dataclass(frozen=True, eq=False)
class Findings:
    parts: Fittable
    estimate: Estimate

    def listed(self) -> list[Finding]:
        spec, visits, rows = self.parts.spec, self.parts.data.visits, np.eye(len(self.parts.names))
        values = pd.Series(self.estimate.coefficients(rows)[0], self.parts.names)
        lost = self.estimate.meets(rows, self.estimate.lost)
        found: list[Finding] = [(MissingDataWarning, spec.left_out)] * bool(spec.left_out)
        if lost.any():
            found.append(self._unidentified(values.index[lost]))
        elif visits.layout.sums(visits.used).max() == 1:
            message = (
                "Every site has a single visit, so only the shape of the logistic curve separates "
                "occupancy from detection. Do not rely on the estimates."
            )
            found.append((IdentificationWarning, message))

        found += self._swapped() if spec.calls else []
        found += edge_notes(self.parts.parameters, values.to_numpy()) + self._edges(values)
        values = values[~lost & ~self.parts.scaling.collinear & ~np.isfinite(values)]
        for which in spec.designs:
            if len(own := values[values.index.str.startswith((f"{which}:", f"{which}["))]):
                found.append(self._diverging(which, own))
        notes = spec.unvisited, spec.detection.skipped, spec.counts
        return found + [(None, note) for note in notes if note]

    def _swapped(self) -> list[Finding]:
        point = Estimate.exact(self.estimate.finite)
        p, fp = (self.parts.predictions(None, w, point).predicted.mean() for w in ("p", "fp"))
        message = (
            "A detection is fitted as no likelier at an occupied site than at an empty one, so the "
            "data do not tell the two apart. Do not rely on the estimates."
        )
        return [(IdentificationWarning, message)] if p < fp + 1e-3 else []

    def _edges(self, values: pd.Series) -> list[Finding]:
        """Name the standard deviations that lie at an end of their range."""
        own = values.iloc[self.parts.parameters["sigma"]]
        none = (
            "is 0: the groups differ no more than chance would have them. It has no standard error."
        )
        most = "is at its limit: nearly every group is all or nothing, so it may be far larger."
        found: list[Finding] = [(None, f"{name} {none}") for name in own.index[own == 0]]
        found += [(None, note) for note in boundary_notes(self.parts.spec, self.estimate.finite)]
        return found + [(BoundaryWarning, f"{n} {most}") for n in own.index[own == SIGMA_LIMIT]]

    def _unidentified(self, names: pd.Index) -> Finding:
        visits = self.parts.data.visits
        psi = self.parts.predictions(None, "psi", self.estimate)
        sites = np.isnan(psi.logit[psi.index.get_indexer(visits.labels)]) & self.parts.data.used
        seen = visits.layout.sums(visits.used & (visits.x > 0))[visits.places]
        few = "too few repeat visits (a single visit is not enough)"
        return IdentificationWarning, (
            f"{listing(names)} cannot be estimated: a group of {counted(int(sites.sum()), 'site')} "
            f"({listing(visits.labels[sites], 4)}) has "
            f"{few if seen[sites].any() else 'no detections'}, so low occupancy cannot be told "
            "from low detection there. Any other estimates stand."
        )

    def _diverging(self, which: str, values: pd.Series) -> Finding:
        """Explain the infinite and missing `values` of one of the regressions."""
        infinite, loose = (listing(values.index[part]) for part in (values.notna(), values.isna()))
        if not infinite:
            verb = "has" if len(values) == 1 else "have"
            message = f"The likelihood is flat in {loose}, which {verb} no estimate."
            return IdentificationWarning, message
        prediction, unit = self.parts.predictions(None, which, self.estimate), "site"
        if which in (self.parts.spec.symbols[1], *self.parts.spec.calls):
            logit, unit = (
                prediction.logit[self.parts.data.visits.used[self.parts.data.visits.position]],
                "visit",
            )
        else:
            logit = prediction.logit[self.parts.counted(which)]
        counts = [int((logit == limit).sum()) for limit in (-np.inf, np.inf)]
        ends = zip(("0", "infinite" if prediction.link == "log" else "1"), counts, strict=True)
        where = " and ".join(f"{end} at {counted(n, unit)}" for end, n in ends if n)
        cause = "Separation" if all(counts) else "Boundary estimate"
        verb, unknown = "is" if values.count() == 1 else "are", int(np.isnan(logit).sum())
        rest = f" At {counted(unknown, unit)}, {which} is undetermined." if unknown else ""
        return SeparationWarning if all(counts) else BoundaryWarning, (
            f"{cause}: {which} is fitted as {where or '0 or 1'}, so {infinite} {verb} infinite"
            f"{f' and {loose} undetermined' if loose else ''}. The other estimates and the "
            f"log-likelihood are the limits.{rest}"
        )

"""What the user must know about a fitted occupancy regression."""

from __future__ import annotations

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
from binaryseq.inference.fitting import Estimate, Finding
from binaryseq.series import edge_notes
from occupancy.regression.inputs import Data, Spec
from occupancy.regression.prediction import Target, predictions


def findings(spec: Spec, data: Data, estimate: Estimate, collinear: Array) -> list[Finding]:
    visits, rows = data.visits, np.eye(spec.parameters.size)
    values = pd.Series(estimate.coefficients(rows)[0], spec.parameters.names)
    lost = estimate.meets(rows, estimate.lost)
    found: list[Finding] = [(MissingDataWarning, spec.left_out)] * bool(spec.left_out)
    if lost.any():
        found.append(_unidentified(spec, data, estimate, values.index[lost]))
    elif visits.layout.sums(visits.used).max() == 1:
        message = (
            "Every site has a single visit, so only the shape of the logistic curve separates "
            "occupancy from detection. Do not rely on the estimates."
        )
        found.append((IdentificationWarning, message))

    found += edge_notes(spec.parameters, values.to_numpy())
    values = values[~lost & ~collinear & ~np.isfinite(values)]
    for which in ("psi", "p"):
        if len(own := values[values.index.str.startswith(f"{which}:")]):
            found.append(_diverging(spec, data, estimate, which, own))
    notes = spec.unvisited, spec.detection.skipped, spec.counts
    return found + [(None, note) for note in notes if note]


def _unidentified(spec: Spec, data: Data, estimate: Estimate, names: pd.Index) -> Finding:
    visits = data.visits
    sites = np.isnan(predictions(spec, data, "psi", estimate).logit) & data.used
    seen = visits.layout.sums(visits.used & (visits.x > 0))[visits.places]
    cause = (
        "too few repeat visits (a single visit is not enough)"
        if seen[sites].any()
        else "no detections"
    )
    message = (
        f"{listing(names)} cannot be estimated: a group of {counted(int(sites.sum()), 'site')} "
        f"({listing(visits.labels[sites], 4)}) has {cause}, so low occupancy cannot be told from "
        "low detection there. Any other estimates stand."
    )
    return IdentificationWarning, message


def _diverging(
    spec: Spec, data: Data, estimate: Estimate, which: Target, values: pd.Series
) -> Finding:
    """Explain the infinite and missing `values` of one of the two regressions."""
    infinite, loose = listing(values.index[values.notna()]), listing(values.index[values.isna()])
    if not infinite:
        return IdentificationWarning, f"The likelihood is flat in {loose}, which has no estimate."
    visits = data.visits
    unit, used = ("site", data.used) if which == "psi" else ("visit", visits.used[visits.position])
    logit = predictions(spec, data, which, estimate).logit[used]
    counts = [int((logit == limit).sum()) for limit in (-np.inf, np.inf)]
    where = " and ".join(f"{end} at {counted(n, unit)}" for end, n in enumerate(counts) if n)
    category, cause = (
        (SeparationWarning, "Separation") if all(counts) else (BoundaryWarning, "Boundary estimate")
    )
    message = (
        f"{cause}: {which} is fitted as {where or '0 or 1'}, so {infinite} is infinite"
        f"{f' and {loose} undetermined' if loose else ''}. The other estimates and the "
        "log-likelihood are the limits."
    )
    return category, message

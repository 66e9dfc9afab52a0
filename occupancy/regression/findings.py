"""What the user must know about a fitted occupancy regression."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from binaryseq.inference.estimate import Estimate
from binaryseq.inference.exceptions import (
    BoundaryWarning,
    IdentificationWarning,
    MissingDataWarning,
    SeparationWarning,
)
from binaryseq.inference.model import Finding
from binaryseq.inference.options import counted, listing
from occupancy.regression.prediction import predictions

if TYPE_CHECKING:
    from occupancy.regression.model import Occupancy


def findings(model: Occupancy, estimate: Estimate) -> list[Finding]:
    spec, visits, names = model._spec, model._data.visits, np.array(model._names)
    found: list[Finding] = [(MissingDataWarning, spec.left_out)] * bool(spec.left_out)
    single = visits.layout.sums(visits.used).max() == 1
    values = estimate.coefficients(np.eye(len(names)))[0]
    unknown = np.isnan(values) & ~model._scaling.collinear
    lost = unknown & estimate.meets(np.eye(len(names)), estimate.lost)
    if lost.any():
        sites = np.isnan(predictions(model, estimate, None, "psi").logit) & model._data.used
        detections = visits.layout.sums(visits.x > 0)[np.argsort(visits.sequence)][sites]
        cause = "only a single visit each" if detections.any() or single else "no detections"
        message = (
            f"{listing(names[lost])} cannot be estimated: a group of {counted(int(sites.sum()), 'site')} "
            f"({listing(visits.labels[sites], 4)}) has {cause}, so low occupancy cannot be told from "
            "low detection there. The other estimates stand."
        )
        found.append((IdentificationWarning, message))
    elif single:
        message = (
            "Every site has a single visit, so only the shape of the logistic curve separates "
            "occupancy from detection. Do not rely on the estimates."
        )
        found.append((IdentificationWarning, message))

    parts = (
        ("psi", slice(spec.split), "site", model._data.used),
        ("p", slice(spec.split, None), "visit", visits.used[visits.position]),
    )
    for which, part, unit, used in parts:
        infinite, loose = names[part][np.isinf(values[part])], names[part][(unknown & ~lost)[part]]
        if not len(infinite):
            if len(loose):
                found.append(
                    (
                        IdentificationWarning,
                        f"The likelihood is flat in {listing(loose)}, which has no estimate.",
                    )
                )
            continue
        logit = predictions(model, estimate, None, which).logit[used]  # type: ignore[arg-type]
        ends = [(end, int((logit == limit).sum())) for end, limit in ((0, -np.inf), (1, np.inf))]
        where = " and ".join(f"{end} at {counted(count, unit)}" for end, count in ends if count)
        both = all(count for _, count in ends)
        message = (
            f"{'Separation' if both else 'Boundary estimate'}: {which} is fitted as {where or '0 or 1'}, so "
            f"{listing(infinite)} is infinite{f' and {listing(loose)} undetermined' if len(loose) else ''}. "
            "The other estimates and the log-likelihood are the limits."
        )
        found.append((SeparationWarning if both else BoundaryWarning, message))
    return found + [(None, spec.unvisited)] * bool(spec.unvisited)

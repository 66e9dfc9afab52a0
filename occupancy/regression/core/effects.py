"""What the data say of each group's random intercepts."""

from typing import Any

from binaryseq.basics import show
from binaryseq.frames import constant_within, index_state
from binaryseq.inference.fitting import Estimate
from occupancy.detection import OF_PSI, Mixed
from occupancy.regression.core.parts import RegressionParts
from occupancy.regression.core.random import outermost_first


def group_means(parts: RegressionParts, estimate: Estimate) -> dict[str, Any]:
    """Give the outermost groups' labels, and their posterior means by name, as plain data."""
    data, (likelihood, places) = parts.data, parts.natural()
    assert isinstance(likelihood.latent, Mixed)
    means = likelihood.latent.means(next(likelihood.logits(estimate.finite[None, places])))
    outer = data.groups[outermost_first(data.groups)[0]]
    values: list[dict[str, float]] = [{} for _ in outer.labels]
    for block, (labels, codes, _) in data.groups.items():
        name, inner = (
            "psi:Intercept" if block == OF_PSI else "p:Intercept",
            len(labels) > len(values),
        )
        own = (
            constant_within(v, codes)[0] for v in (outer.codes, means[block][0, data.visits.places])
        )
        for label, top, value in zip(labels, *own, strict=True):
            values[top][name + f" | {parts.spec.terms[block].name}[{show(label)}]" * inner] = float(
                value
            )
    return {"labels": index_state(outer.labels), "values": values}

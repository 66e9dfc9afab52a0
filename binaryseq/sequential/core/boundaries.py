"""Naming the estimates of variances, correlations, lapses and drift that lie on a boundary."""

from collections.abc import Iterator

import numpy as np

from binaryseq.basics import Array, BoundaryWarning, SeparationWarning
from binaryseq.effects import boundary_notes
from binaryseq.inference.fitting import Finding
from binaryseq.likelihood.mixed import RHO, SIGMA_LIMIT
from binaryseq.sequential.core.spec import Spec


def boundaries(spec: Spec, params: Array) -> list[Finding]:
    parameters, found = spec.parameters, list[Finding]()
    own = parameters.split(params, parameters.blocks)

    def each(block: str) -> Iterator[tuple[str, float]]:
        return zip(parameters.blocks[block].names, own[block].tolist(), strict=True)

    for (name, value), effect in zip(each("sigma"), spec.effects, strict=True):
        if spec.one_intercept and value >= SIGMA_LIMIT:
            message = (
                f"Separation: {name} stopped at its limit of {SIGMA_LIMIT:g}, because its own "
                "intercept predicts each sequence almost perfectly. The estimates hold it there."
            )
            found.append((SeparationWarning, message))
        elif abs(value) < 1e-12:
            what = f"{effect.name} differs between the values of {effect.grouping}"
            what = "the sequences' rates differ" if name == "sigma" else what
            found.append((None, f"{name} = 0: {what} no more than by chance."))

    found += [(None, note) for note in boundary_notes(spec, params)]
    for name, value in each("lapse"):
        if value == 0:
            found.append((None, f"{name} = 0: on its boundary, the easy trials show no lapses."))
        elif value >= np.max(parameters.blocks["lapse"].upper):
            message = f"{name} stopped at its limit of {value:g}: the covariates explain little."
            found.append((BoundaryWarning, message))
    for coefficient, (drift, sd), (rho, value) in zip(
        spec.drift, each("drift"), each("rho"), strict=True
    ):
        if not sd:
            what = "the rate" if coefficient == "Intercept" else coefficient
            note = f"{drift} = 0: {what} wanders no more than by chance, so {rho} has no meaning."
            found.append((None, note))
        elif value in RHO:
            why = (
                "a slower drift is a random walk"
                if value > RHO[0]
                else "a faster drift cannot be told from dependence"
            )
            found.append((None, f"{rho} is at its limit of {value:g}, since {why}."))
    return found

"""Naming the estimates of variances, correlations, lapses and drift that lie on a boundary."""

from collections.abc import Iterator

import numpy as np

from binaryseq.basics import Array, BoundaryWarning, SeparationWarning, listing
from binaryseq.inference.fitting import Finding
from binaryseq.latent import SIGMA_LIMIT
from binaryseq.mixed import LAPSE_LIMIT, RHO, SINGULAR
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

    least = spec.covariance.least(own["correlation"][None])[0]
    hidden = spec.covariance.hidden(own["sigma"])
    names, whole = np.array(parameters.blocks["correlation"].names), np.abs(own["correlation"]) == 1
    if hidden.any():
        found.append(
            (None, f"With an SD of 0, {listing(names[hidden])} has no meaning, and is set to 0.")
        )
    for name, value in (
        pair for pair, extreme in zip(each("correlation"), whole, strict=True) if extreme
    ):
        message = (
            f"{name} = {value:g}: on its boundary, the two effects vary as one. That is a "
            "legitimate estimate, and common with few groups; || leaves the correlation out."
        )
        found.append((None, message))
    if not whole.any() and (singular := least < SINGULAR).any():
        message = (
            f"The correlations {listing(names[singular])} are singular: on their boundary, one "
            "effect follows from the others. That is legitimate, and leaves no standard errors."
        )
        found.append((None, message))

    for name, value in each("lapse"):
        if value == 0:
            found.append((None, f"{name} = 0: on its boundary, the easy trials show no lapses."))
        elif value >= LAPSE_LIMIT:
            message = (
                f"{name} stopped at its limit of {LAPSE_LIMIT:g}: the covariates explain little."
            )
            found.append((BoundaryWarning, message))
    if spec.drift and not own["drift"].any():
        found.append(
            (None, "drift = 0: the rate wanders no more than by chance, so rho has no meaning.")
        )
    elif spec.drift and own["rho"][0] in RHO:
        why = (
            "a slower drift is a random walk"
            if own["rho"] > RHO[0]
            else "a faster drift cannot be told from dependence"
        )
        found.append((None, f"rho is at its limit of {own['rho'][0]:g}, since {why}."))
    return found

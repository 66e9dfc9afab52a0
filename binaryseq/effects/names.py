"""The names of a model's random effects, and what to say when they lie on a boundary."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from binaryseq.basics import Array, listing
from binaryseq.inference.fitting import Block, Parameters
from binaryseq.likelihood.mixed import SINGULAR, Covariance


class Effect(NamedTuple):
    """A random effect: on what, between which groups, and the scheme of any history in it.

    `term` numbers the sets of effects that have one grouping and one formula. `prefix` begins the
    names of that formula's parameters.
    """

    name: str
    grouping: str
    term: int
    scheme: str | None = None
    prefix: str = ""
    exclusive: bool = False  # whether it is an intercept that only some of the groups have

    @property
    def departs(self) -> str:
        """The coefficient from which it departs."""
        return "Intercept" if self.exclusive else self.name


class Varying(Protocol):
    """A model's description, as far as its random effects go."""

    @property
    def effects(self) -> Sequence[Effect]: ...

    @property
    def covariance(self) -> Covariance: ...

    @property
    def origins(self) -> dict[str, float]:
        """The values at which random slopes were centred, by their coefficients' names."""

    @property
    def parameters(self) -> Parameters: ...


def variance_blocks(
    effects: Sequence[Effect], covariance: Covariance, limits: Sequence[float]
) -> dict[str, Block]:
    """Give the user's SDs, which are at most `limits`, and correlations."""
    sigmas = [f"{e.prefix}sd({e.name} | {e.grouping})" for e in effects]
    pairs = ((effects[i], effects[j]) for i, j in zip(*covariance.pairs, strict=True))
    names = [f"{a.prefix}corr({a.name}, {b.name} | {a.grouping})" for a, b in pairs]
    return {
        "sigma": Block.named(sigmas, lower=0.0, upper=limits),
        "correlation": Block.named(names, lower=-1.0, upper=1.0),
    }


def boundary_notes(spec: Varying, params: Array) -> Iterator[str]:
    """Explain the correlations that have no standard error."""
    parameters = spec.parameters
    sigma, values = params[parameters["sigma"]], params[parameters["correlation"]]
    names, whole = np.array(parameters.blocks["correlation"].names), np.abs(values) == 1
    if (hidden := spec.covariance.hidden(sigma)).any():
        yield f"With an SD of 0, {listing(names[hidden])} has no meaning, and is set to 0."
    for name, value in zip(names[whole], values[whole], strict=True):
        yield (
            f"{name} = {value:g}: on its boundary, the two effects vary as one. That is a "
            "legitimate estimate, and common with few groups; || leaves the correlation out."
        )
    if not whole.any() and (singular := spec.covariance.least(values[None])[0] < SINGULAR).any():
        yield (
            f"The correlations {listing(names[singular])} are singular: on their boundary, one "
            "effect follows from the others. That is legitimate, and leaves no standard errors."
        )

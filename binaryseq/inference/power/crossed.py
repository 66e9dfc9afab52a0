"""How the coefficients differ between the values of a crossed key, in a planned study.

If they depart at each value b by independent amounts with a diagonal covariance D, the key's
excess variance V_B - V_0 is about the sum of L_b D L_b. The pilot's excess gives D, by
non-negative least squares.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from binaryseq.basics import Array
from binaryseq.inference.fitting import Component, Parts, RobustVariance
from binaryseq.inference.testing import Fitted


class CrossedEffects(NamedTuple):
    """For each key: its name, each observation's value, and a root of D in the user's units."""

    keys: list[tuple[str, Array, Array]]

    @classmethod
    def of(cls, pilot: Fitted, planned: Parts[Any, Any]) -> CrossedEffects:
        if pilot.units is None:
            return cls([])
        codes = {f"values of {key.name}": key.codes for key in planned.observations.keys}
        outward = np.equal.outer(planned.names, pilot.parts.names) @ pilot.found.outward
        own = (part for part in pilot.variance.components if part.key in pilot.units.crossed)
        roots = ((part.key.name, outward @ _root(pilot.variance, part)) for part in own)
        return cls([(name, codes[name], root) for name, root in roots if root.any()])

    def drawn(self, rng: np.random.Generator) -> Array:
        """Draw the (parameters, observations) departures of one study, in the user's units."""
        parts = (
            (root @ rng.normal(size=(root.shape[1], codes.max() + 1)))[:, codes]
            for _, codes, root in self.keys
        )
        return np.sum(list(parts), axis=0)

    def notes(self) -> list[str]:
        text = "The coefficients vary between the {} as much as the pilot's did."
        return [text.format(name) for name, _, _ in self.keys]


def _root(variance: RobustVariance, part: Component) -> Array:
    """Give a root of D in the working parameters."""
    assert part.excess is not None
    sandwich, axes = part.sandwich, np.eye(len(variance.basis))[:, variance.likelihood.coefficients]
    # The sandwich's coordinates of a step in each coefficient.
    steps = np.linalg.pinv(variance.basis @ part.view.T) @ axes
    # The fit takes up a value's own share of its departure, which CR2 restores on average.
    moved = sandwich.matrices(sandwich.leverage * (sandwich.cr2_factor > 0)) @ steps
    expected = np.einsum("bij,bkj->ikj", moved, moved).reshape(-1, axes.shape[1])
    return axes * np.sqrt(optimize.nnls(expected, part.excess.ravel())[0])

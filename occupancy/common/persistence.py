"""How far the sites of one unit, such as a plot's years, share their state in a planned survey."""

from typing import Any, NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Independent

# The most sites apart at which two of a unit are compared.
FURTHEST = 20


class Persistence(NamedTuple):
    """A site is occupied if its uniform number is below its psi, so psi stays as it is.

    It keeps the number of the site before with chance `keep`, or else takes its unit's own with
    chance `common`, or else draws one.
    """

    keep: float
    common: float

    @classmethod
    def of(cls, units: Array, seen: Array, psi: Array, found: Array) -> Persistence:
        """Match the pilot's covariances. `found` is the chance of a detection if occupied."""
        order = np.argsort(units, kind="stable")
        units, residual, psi, found = (v[order] for v in (units, seen - psi * found, psi, found))
        mesh: Any = np.meshgrid(*[np.linspace(0, 1, 101)] * 2)
        grid = cls(*mesh)
        loss = np.zeros(np.shape(grid.keep))
        for apart in range(1, min(int(np.bincount(units).max()), FURTHEST + 1)):
            i = np.flatnonzero(units[apart:] == units[:-apart])
            j, share = i + apart, grid.correlation(apart)
            most = found[i] * found[j] * (np.minimum(psi[i], psi[j]) - psi[i] * psi[j])
            loss += share**2 * (most @ most) - 2 * share * (most @ (residual[i] * residual[j]))
        return cls(*(float(np.ravel(part)[loss.argmin()]) for part in grid))

    def correlation(self, apart: int) -> Any:
        """Give that of the states of two sites with one psi."""
        return self.keep**apart + (1 - self.keep**apart) * self.common**2

    def states(self, units: Array, psi: Array, size: int, rng: np.random.Generator) -> Array:
        """Draw which of the (size, sites) are occupied."""
        order = np.argsort(units, kind="stable")
        own, kept, shared = rng.random((3, size, len(units)))
        own = np.where(
            shared < self.common, rng.random((size, units.max() + 1))[:, units[order]], own
        )
        fresh = (kept >= self.keep) | (np.diff(units[order], prepend=-1) > 0)
        source = np.maximum.accumulate(fresh * np.arange(len(units)), axis=1)
        return np.take_along_axis(own, source, axis=1)[:, np.argsort(order)] < psi

    def note(self, units: Independent) -> str:
        return (
            f"Within the {units.name}, states hang together as in the pilot: those of successive "
            f"sites have a correlation of {self.correlation(1):.2f}."
        )

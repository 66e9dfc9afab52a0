"""The normal approximation to the effects' posterior, for given weights on the trials.

A trial's *shift* is what all its effects add to its logit. Arrays are (size, [D,] trials).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.latent import Own
from binaryseq.mixed.drift import Banded
from binaryseq.mixed.tree import Elimination, Tree
from binaryseq.series import Layout


class Solution(NamedTuple):
    """Posterior means: the shifts, each level's paths, and the drift over its `step`."""

    shift: Array
    paths: list[Array]
    drift: Array


class System:
    """Random effects on the columns `z`, and any drift in the sequences of `layout`.

    The drift is eliminated first, which leaves the tree the columns `left`.
    """

    def __init__(
        self, tree: Tree, z: Array, prior: Array, layout: Layout, own: Own, weights: Array
    ) -> None:
        self.tree, self.z, self.weights, self.left = tree, z, weights, z
        weighted = z * weights[:, None]
        self.banded = Banded(layout, own, weights) if own["drift"].size else None
        if self.banded is not None:
            self.pull = self.banded.solve(weighted)
            self.left = z - self.banded.step[:, None] * self.pull
        data = np.empty((len(weights), tree.leaves.count, tree.size, tree.size))
        for j in range(tree.size):
            sums = tree.leaves(weighted[:, j, None] * self.left[:, : j + 1]).swapaxes(1, 2)
            data[..., j, : j + 1] = data[..., : j + 1, j] = sums
        self.levels = Elimination(tree, prior, data)

    def by_leaf(self, values: Array, columns: Array) -> Array:
        return self.tree.leaves(columns * values[:, None]).swapaxes(1, 2)

    def by_trial(self, paths: Array) -> Array:
        return self.tree.leaves.spread(paths.swapaxes(1, 2))

    def solve(self, right: Array) -> Solution:
        """Multiply by the covariance of the shifts."""
        paths = self.levels.solve(self.by_leaf(right, self.left))
        effects = self.by_trial(paths[-1])
        shift = _inner(effects, self.z)
        if self.banded is None:
            return Solution(shift, paths, shift[:, :0])
        drift = self.banded.solve(right[:, None])[:, 0] - _inner(effects, self.pull)
        return Solution(shift + self.banded.step * drift, paths, drift)

    def covary(self, columns: Array) -> Array:
        """Multiply each trial's columns by the covariance of its path."""
        paths, found = self.levels.paths[-1], np.empty((len(self.weights), *columns.shape[1:]))
        for j in range(self.tree.size):
            found[:, j] = _inner(self.by_trial(paths[:, :, j]), columns)
        return found

    @cached_property
    def cross(self) -> Array:
        """The covariance of each trial's path with its shift."""
        return self.covary(self.left)

    def variance(self, columns: Array | None = None) -> Array:
        """Give that of each shift, or of what it would be with other columns."""
        left = self.left if columns is None else columns + (self.left - self.z)
        total = _inner(self.cross if columns is None else self.covary(left), left)
        return total if self.banded is None else total + self.banded.step * self.banded.diagonal

    @property
    def log_determinant(self) -> Array:
        total = self.levels.log_determinant
        return (
            total if self.banded is None else total + self.tree.units(self.banded.log_determinant)
        )

    def drift_slopes(self, mode: Solution, moved: Solution, residual: Array, extra: Array) -> Array:
        """Differentiate in the drift's parameters; the arguments are as in `Laplace.scores`."""
        if self.banded is None:
            return self.z[:, :0] * residual[:, None]
        shared = self.banded.diagonal - _inner(self.pull, self.cross)
        in_step = (residual / 2 + extra) * mode.drift - self.weights * shared / 2
        left = np.concatenate([mode.drift[:, None], self.pull], axis=1)
        right = [(mode.drift + 2 * moved.drift)[:, None], self.covary(self.pull)]
        return self.banded.slopes(in_step, left, np.concatenate(right, axis=1))


def _inner(one: Array, other: Array) -> Array:
    return np.einsum("...dn,...dn->...n", one, other)

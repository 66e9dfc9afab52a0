"""The covariance of a trial's random effects, from standard deviations and correlations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binaryseq.basics import Array
from binaryseq.likelihood.latent import Own

# Correlations whose matrix has an eigenvalue below this lie on their boundary.
SINGULAR = 1e-6
# The least eigenvalue at which they are factorised.
INSIDE = 1e-8


@dataclass(frozen=True, eq=False)
class Covariance:
    """`sizes` are those of the runs of effects that are correlated. Arrays have a leading axis."""

    sizes: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @cached_property
    def run(self) -> Array:
        """That of each effect."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The earlier and the later effect of each correlation."""
        first, second = np.nonzero(np.triu(self.run[:, None] == self.run, 1))
        return first, second

    def correlations(self, values: Array) -> Array:
        matrix, (first, second) = np.eye(self.size)[None].repeat(len(values), axis=0), self.pairs
        matrix[:, first, second] = matrix[:, second, first] = values
        return matrix

    def matrix(self, own: Own) -> Array:
        sigma = own["sigma"]
        return sigma[:, :, None] * self.correlations(own["correlation"]) * sigma[:, None]

    def root(self, sigma: Array, values: Array) -> tuple[Array, Array, Array]:
        """Give Lambda, the Cholesky factor, with its two derivatives in the SDs and correlations.

        For L L' = R and a change dR, dL = L Phi(L^-1 dR L^-T), where Phi keeps the lower triangle
        and halves the diagonal (Murray 2016). A singular R is drawn inside by `INSIDE`.
        """
        (rows, size), count, own = sigma.shape, values.shape[1], np.arange(self.size)
        first = np.zeros((rows, size + count, size, size))
        second = np.zeros((rows, size + count, *first.shape[1:]))
        factor, scale = np.broadcast_to(np.eye(size), (rows, size, size)), sigma[:, None, :, None]
        if count:
            least = np.minimum(self.least(values), INSIDE)
            factor = np.linalg.cholesky(self.correlations(values * (1 - INSIDE) / (1 - least)))
            inverse, lower = np.linalg.inv(factor)[:, None], np.tri(size) - np.eye(size) / 2
            changes = self.correlations(np.eye(count)) - np.eye(size)
            slopes = factor[:, None] @ (inverse @ changes @ inverse.mT * lower)
            products = (white := inverse @ slopes)[:, None] @ white.mT[:, :, None]
            bends = -factor[:, None, None] @ ((products + products.mT) * lower)
            first[:, size:], second[:, size:, size:] = scale * slopes, scale[:, None] * bends
            for j in own:
                second[:, j, size:, j] = second[:, size:, j, j] = slopes[:, :, j]
        first[:, own, own] = factor
        return sigma[..., None] * factor, first, second

    def least(self, values: Array) -> Array:
        """Give, for each correlation, the smallest eigenvalue of the matrix of its run."""
        matrix, least = self.correlations(values), np.ones((len(values), len(self.sizes)))
        for run in np.unique(self.run[self.pairs[0]]):
            inside = self.run == run
            least[:, run] = np.linalg.eigvalsh(matrix[:, inside][:, :, inside])[:, 0]
        return least[:, self.run[self.pairs[0]]]

    def hidden(self, sigma: Array) -> Array:
        """Mark the correlations of the effects that do not vary."""
        return (sigma[..., self.pairs[0]] == 0) | (sigma[..., self.pairs[1]] == 0)

    def from_angles(self, angles: Array) -> Array:
        """Give correlations that are possible, and smooth in the angles up to the boundary."""
        shape, (first, second) = (*angles.shape[:-1], self.size, self.size), self.pairs
        root, left = np.zeros(shape, angles.dtype), np.ones(shape[:-1], angles.dtype)
        for place, (i, j) in enumerate(zip(first, second, strict=True)):
            root[..., j, i] = left[..., j] * np.cos(angles[..., place])
            left[..., j] *= np.sin(angles[..., place])
        root += left[..., None] * np.eye(self.size)
        return (root[..., first, :] * root[..., second, :]).sum(axis=-1)

    def angles(self, values: Array) -> Array:
        """Undo `from_angles`, for correlations inside their boundary."""
        root = np.linalg.cholesky(self.correlations(values))
        left = np.sqrt(np.cumsum(root[..., ::-1] ** 2, axis=-1)[..., ::-1])
        return np.arccos(
            root[:, self.pairs[1], self.pairs[0]] / left[:, self.pairs[1], self.pairs[0]]
        )

"""Coefficients that wander within each sequence, as independent AR(1) processes.

They are random effects with a group for each trial, whose prior precision is block tridiagonal
(as in Roy et al. 2021). Arrays are (trials, coefficients), and u is such an array laid flat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
lazy from scipy.signal import lfilter

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block
from binaryseq.likelihood.mixed.precision import Factorised
from binaryseq.likelihood.mixed.rules import SIGMA_LIMIT
from binaryseq.series import Layout

# A faster drift cannot be told from dependence, and a slower one is a random walk.
RHO = 0.95, 0.9999


def drift_blocks(coefficients: Sequence[str]) -> dict[str, Block]:
    """Give the user's parameters. The intercept's are plain ``drift`` and ``rho``."""
    own = ["" if name == "Intercept" else f"({name})" for name in coefficients]
    limits = [np.inf if name else SIGMA_LIMIT for name in own]
    return {
        "drift": Block.named([f"drift{name}" for name in own], lower=0.0, upper=limits),
        "rho": Block.named([f"rho{name}" for name in own], lower=RHO[0], upper=RHO[1]),
    }


@dataclass(frozen=True, eq=False)
class Autoregression:
    """The `Prior` of AR(1) processes with variance 1, which start afresh in each sequence."""

    layout: Layout
    rho: Array

    @cached_property
    def _linked(self) -> Array:
        return self.layout.linked[:, None]

    @cached_property
    def _ends(self) -> Array:
        """Each trial's neighbours, less one."""
        return self._linked + np.roll(self._linked, 1) - 1

    @cached_property
    def diagonals(self) -> tuple[Array, Array]:
        """The main one, and that between each trial and the next."""
        scale = 1 / (1 - self.rho**2)
        return (1 + self.rho**2 * self._ends) * scale, -self.rho * scale * self._linked

    def times(self, u: Array) -> Array:
        main, off, width = *(part.ravel() for part in self.diagonals), len(self.rho)
        product = main * u
        product[:-width] += off[:-width] * u[width:]
        product[width:] += off[:-width] * u[:-width]
        return product

    def plus(self, blocks: Array) -> BlockTridiagonal:
        main, off = self.diagonals
        own = np.ascontiguousarray(blocks.transpose(1, 2, 0))
        own[np.diag_indices(len(own))] += main.T
        return BlockTridiagonal(own, off.T, (-self._linked * np.log1p(-(self.rho**2))).ravel())

    def slope(self, posterior: Factorised, u: Array, moved: Array) -> Array:
        """Give each trial's part in the slopes of Laplace's approximation in rho.

        With C the posterior covariance it is ``tr(dK (K^-1 - C - u u' - 2 u moved')) / 2``.
        """
        assert isinstance(posterior.leading, BlockTridiagonal)
        rho, linked, width, right = self.rho, self._linked, len(self.rho), u + 2 * moved
        blocks = posterior.inverse[: len(u) * width].reshape(-1, width, width)
        square = blocks.diagonal(axis1=1, axis2=2) + (u * right).reshape(-1, width)
        products = (u[:-width] * right[width:] + right[:-width] * u[width:]) / 2
        products -= np.vecdot(posterior.across[:-width], posterior.regression[width:])
        neighbours = np.zeros(square.shape)
        neighbours[:-1] = posterior.leading.neighbours.T + products.reshape(-1, width)
        slope = (1 + rho**2) * linked * neighbours - rho * (1 + self._ends) * square
        return (slope / (1 - rho**2) ** 2 + linked * rho / (1 - rho**2)).T


class BlockTridiagonal:
    """A `Leading` part with (d, d, trials) `blocks`, each joined to the next by a diagonal, `off`.

    `prior` is each row's part in the prior's log-determinant. With F and B the blocks that are left
    after eliminating all earlier trials and all later ones, the inverse has (F + B - block)^-1.
    """

    def __init__(self, blocks: Array, off: Array, prior: Array) -> None:
        self._blocks, self._off, self._factor = blocks, off, _banded_cholesky(blocks, off)
        self.log_determinant = 2 * np.log(self._factor[0]) - prior

    def solve(self, right: Array) -> Array:
        return lapack.dpbtrs(self._factor, right, lower=1)[0] if right.size else right

    @cached_property
    def _forward(self) -> Array:
        return _pivot_blocks(self._factor)

    @cached_property
    def _diagonal(self) -> Array:
        off = np.roll(self._off[:, ::-1], -1, axis=1)
        backward = _pivot_blocks(_banded_cholesky(self._blocks[..., ::-1], off))[..., ::-1]
        return _swept(self._forward + backward - self._blocks)

    def inverse(self) -> Array:
        return self._diagonal.transpose(2, 0, 1)

    @property
    def neighbours(self) -> Array:
        """The inverse's (d, trials - 1) entries between a coefficient and its next value."""
        gain = _swept(self._forward)[..., :-1] * self._off[:, :-1]
        return -(gain * self._diagonal[..., 1:]).sum(axis=1)


def _banded_cholesky(blocks: Array, off: Array) -> Array:
    width, _, n = blocks.shape
    bands = np.zeros((n, width, width + 1))
    for column in range(width):
        bands[:, column, : width - column] = blocks[column:, column].T
    bands[..., width] = off.T
    factor, failed = lapack.dpbtrf(bands.reshape(-1, width + 1).T, lower=1, overwrite_ab=1)
    if failed:
        raise np.linalg.LinAlgError
    return factor


def _pivot_blocks(factor: Array) -> Array:
    """Give L L' for each diagonal block L of a banded Cholesky factor."""
    width = len(factor) - 1
    lower = np.zeros((width, width, factor.shape[1] // width))
    for column in range(width):
        lower[column:, column] = factor[: width - column, column::width]
    return np.einsum("ikn,jkn->ijn", lower, lower)


def _swept(matrices: Array) -> Array:
    """Invert positive definite (d, d, n) matrices by Gauss-Jordan, for all n at once."""
    inverse = matrices.copy()
    for j in range(len(inverse)):
        pivot, column = 1 / inverse[j, j], inverse[:, j].copy()
        inverse[:, j], inverse[j, j], column[j] = 0.0, 1.0, 0.0
        inverse[j] *= pivot
        inverse -= column[:, None] * inverse[j]
    return inverse


def simulate_ar1(layout: Layout, rho: float, size: int, rng: np.random.Generator) -> Array:
    """Draw (size, trials) paths of variance 1, each of which starts in its steady state."""
    steps = np.sqrt(1 - rho**2) * rng.normal(size=(size, layout.total))
    steps[:, layout.starts] /= np.sqrt(1 - rho**2)
    for part in layout.rectangles:
        part.of(steps)[:] = lfilter([1.0], [1.0, -rho], part.of(steps), axis=-1)
    return steps

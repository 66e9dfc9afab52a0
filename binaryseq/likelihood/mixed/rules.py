"""Adaptive Gauss-Hermite rules (Liu and Pierce 1994; Pinheiro and Bates 1995).

A rule is centred on each group's posterior mode of u, and scaled by the curvature there. With
several axes it is the product of a rule for each. Arrays are (size, groups, [nodes,] axes).
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import inverted
from binaryseq.likelihood.latent import normalised

# Past this the rules lose accuracy, and nearly every group is constant anyway.
SIGMA_LIMIT = 12.0
# The nodes that a posterior needs, up to these standard deviations in logits. A wide one is far
# from normal. Past the last it has one steep side and one long one, and the trapezoid rule follows
# both, on a scale that is even near the mode and stretches further out.
WIDTHS = np.array([0.0, 0.15, 0.27, 0.45, 0.7, 1.1, 1.8, 3.5])
COUNTS = np.array([3, 5, 7, 11, 17, 29, 55, 121, 241])
STRETCH = 3.5
# The rule for half the SD, or for this one, is well within the error of Laplace's approximation.
BESIDE_LAPLACE = 0.7
# The most nodes of a product of rules.
NODE_LIMIT = 1000
# A rule whose outermost node holds more of a posterior than this is too short for it.
TAIL = 1e-6
# The longest step towards a mode, in logits, and the most steps.
REACH, STEPS = 3.0, 60

# From u and its rough spread to the groups' log-likelihoods, their gradients and minus Hessians.
type Slopes = Callable[[Array, Array], tuple[Array, Array, Array]]


@cache
def _rule(count: int) -> tuple[Array, Array]:
    """Give nodes, and log weights for an integrand that includes the normal's exponential."""
    if count == COUNTS[-1]:
        steps = np.linspace(-12, 12, count)
        weights = np.cosh(steps / STRETCH) * (steps[1] - steps[0]) / np.sqrt(2 * np.pi)
        return STRETCH * np.sinh(steps / STRETCH), np.log(weights)
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, np.log(weights / np.sqrt(2 * np.pi)) + nodes**2 / 2


@cache
def _product(counts: tuple[int, ...]) -> tuple[Array, Array]:
    nodes, weights = (
        np.meshgrid(*part, indexing="ij") for part in zip(*map(_rule, counts), strict=True)
    )
    return np.reshape(nodes, (len(counts), -1)).T, np.sum(weights, axis=0).ravel()


class Accuracy(NamedTuple):
    """A rule has at least so many nodes on an axis, and is at most that for the `widest` SD."""

    least: int = 0
    widest: float = np.inf
    beside_laplace: bool = False

    def counts(self, widths: Array) -> tuple[int, ...]:
        widths = np.minimum(widths / 2, BESIDE_LAPLACE) if self.beside_laplace else widths
        ranks = np.searchsorted(WIDTHS, np.minimum(widths, self.widest))
        while math.prod(COUNTS[ranks]) > NODE_LIMIT:
            ranks[ranks.argmax()] -= 1
        return tuple(np.maximum(COUNTS[ranks], self.least).tolist())


class Nodes(NamedTuple):
    """Values of u, with the last axis varying fastest, and their log weights under the prior."""

    u: Array
    log_weights: Array
    counts: tuple[int, ...]


class Peak(NamedTuple):
    """Each posterior's mode, and the lower Cholesky factor of its covariance."""

    mode: Array
    root: Array

    @classmethod
    def of(cls, slopes: Slopes, loadings: Array, groups: int, tolerance: float) -> Peak:
        """Climb by Newton's steps, shortened where they fail, to within `tolerance` of an SD."""
        size, _, axes = loadings.shape
        u, share = np.zeros((size, groups, axes)), np.ones((size, groups))
        spread = np.broadcast_to(1 / np.sqrt(1 + np.square(loadings).sum(axis=1))[:, None], u.shape)
        height, gradient, curvature = slopes(u, spread)
        for _ in range(STEPS):
            covariance = inverted(_positive(curvature) + np.eye(axes))
            step = np.matvec(covariance, gradient - u)
            gain = np.vecdot(step, gradient - u)
            stencil, spread = spread, np.sqrt(covariance.diagonal(axis1=-2, axis2=-1))
            if not (gain > tolerance**2).any() and not (stencil > 6 * spread).any():
                u = u + step
                break
            length = np.abs(step @ loadings.mT).max(axis=-1)
            trial = u + step * (share / np.maximum(length / REACH, 1.0))[..., None]
            value, *moved = slopes(trial, spread)
            value -= np.vecdot(trial, trial) / 2
            better = (value >= height) | (gain <= tolerance**2)
            share = np.where(better, np.minimum(2 * share, 1.0), share / 4)
            if not better.all():
                value[~better], trial[~better] = height[~better], u[~better]
                moved[0][~better], moved[1][~better] = gradient[~better], curvature[~better]
            u, height, (gradient, curvature) = trial, value, moved
        return cls(u, np.sqrt(covariance) if axes == 1 else np.linalg.cholesky(covariance))

    def nodes(self, counts: tuple[int, ...]) -> Nodes:
        base, log_weights = _product(counts)
        u = self.mode[:, :, None] + base @ self.root.mT
        scale = np.log(self.root.diagonal(axis1=-2, axis2=-1)).sum(axis=-1, keepdims=True)
        return Nodes(u, log_weights + scale - np.vecdot(u, u) / 2, counts)

    def integral[T](
        self,
        heights: Callable[[Nodes], tuple[T, Array]],
        loadings: Array,
        accuracy: Accuracy,
        concave: bool,
    ) -> tuple[Nodes, T, Array, Array]:
        """Give the nodes, what `heights` found there, the log integrals and the posterior weights.

        Unless the likelihood is `concave` it can level off, so a sharp peak can have a long tail.
        The rule is then lengthened until it holds the tail.
        """
        widths = np.abs(loadings[:, None] @ self.root).max(axis=(0, 1, 2))
        counts = accuracy.counts(widths)
        for _ in range(4):
            nodes = self.nodes(counts)
            found, values = heights(nodes)
            value, weights = weighed(values, nodes)
            widths = widths if concave else np.where(_short(weights, counts), 2 * widths, widths)
            if (counts := accuracy.counts(widths)) == nodes.counts:
                break
        return nodes, found, value, weights


def weighed(values: Array, nodes: Nodes) -> tuple[Array, Array]:
    """Turn log-likelihoods at the nodes into log integrals and posterior weights."""
    value, weights = normalised((values + nodes.log_weights).reshape(-1, values.shape[-1]))
    return value.reshape(values.shape[:-1]), weights.reshape(values.shape)


def _positive(curvature: Array) -> Array:
    """Drop negative eigenvalues, so that no posterior is taken for wider than the prior."""
    if curvature.shape[-1] == 1:
        return np.maximum(curvature, 0.0)
    with suppress(np.linalg.LinAlgError):  # a factorisation is a quicker check
        np.linalg.cholesky(curvature + 1e-9 * np.eye(curvature.shape[-1]))
        return curvature
    sizes, axes = np.linalg.eigh(curvature)
    return (axes * np.maximum(sizes, 0.0)[..., None, :]) @ axes.mT


def _short(weights: Array, counts: tuple[int, ...]) -> Array:
    """Mark the axes whose outermost nodes hold more than they would of a normal posterior."""
    grid, found = weights.reshape(-1, *counts), []
    for axis, count in enumerate(counts, 1):
        nodes, log_weights = _rule(count)
        ends = np.moveaxis(grid.take([0, -1], axis), axis, 1).reshape(len(grid), 2, -1).sum(axis=2)
        found.append(ends.max() > max(TAIL, 3 * np.exp(log_weights[0] - nodes[0] ** 2 / 2)))
    return np.array(found)

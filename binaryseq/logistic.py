"""The logistic log-likelihood and its derivatives, batched, in blocks that fit the cache.

Throughout, `design` is (size, k, trials), and `eta` and `y` are (size, trials). A trial that is
not in the likelihood has y = 0 and eta = `ABSENT`, so it adds nothing to any sum.
"""

from __future__ import annotations

import numpy as np

from binaryseq.inference.newton import Derivatives
from binaryseq.inference.options import Array

ABSENT = -700.0
BLOCK = 40_000


def log_product(factors: Array) -> Array:
    """Sum logarithms along the last axis, taking one for every 64 factors where that is safe."""
    with np.errstate(over="ignore"):
        products = np.multiply.reduceat(factors, np.arange(0, factors.shape[-1], 64), axis=-1)
    return np.log(products if products.max() < np.inf else factors).sum(axis=-1)


def bernoulli(eta: Array, y: Array) -> tuple[Array, Array, Array]:
    """Give the log-likelihood summed over trials, and each trial's residual and variance."""
    odds = np.copysign(eta, -1.0)
    np.exp(odds if odds.min() >= ABSENT else np.maximum(odds, ABSENT), out=odds)
    total = odds + 1.0
    # The terms are arranged so that none is a small difference of large numbers.
    wrong = y - ~np.signbit(eta)
    value = (wrong[..., None, :] @ eta[..., None])[..., 0, 0] - log_product(total)
    rarer = np.divide(odds, total, out=odds)
    wrong += np.copysign(rarer, eta)
    return value, wrong, np.divide(rarer, total, out=total)


def derivatives(design: Array, eta: Array, y: Array) -> tuple[Array, Array, Array, Array]:
    """Give the value, score, Hessian and residuals."""
    size, k, n = design.shape
    value, score, hessian = np.zeros(size), np.zeros((size, k)), np.zeros((size, k, k))
    residuals = np.empty((size, n))
    for first in range(0, n, BLOCK):
        span = slice(first, first + BLOCK)
        z = design[:, :, span]
        part, residuals[:, span], variance = bernoulli(eta[:, span], y[:, span])
        value += part
        score += (z @ residuals[:, span, None])[..., 0]
        if k <= 4:  # BLAS multiplies thin matrices more slowly than it takes them row by row
            for j in range(k):
                hessian[:, j] -= (z @ (z[:, j] * variance)[..., None])[..., 0]
        else:
            hessian -= (z * variance[:, None, :]) @ z.transpose(0, 2, 1)
    return value, score, hessian, residuals


def firth_penalty(design: Array, eta: Array, information: Array) -> Derivatives:
    """Give half the log-determinant of the information, with its derivatives."""
    _, residual, w = bernoulli(eta, np.zeros(eta.shape))
    curvature, axes = np.linalg.eigh(information)
    # A direction with no information at any parameter value adds only a constant.
    curvature = np.maximum(curvature, 1e-13)
    white = (axes / np.sqrt(curvature)[:, None, :]).transpose(0, 2, 1) @ design
    leverage = (white**2).sum(axis=1)
    first, second = w * (1 + 2 * residual), w * (1 - 6 * w)
    score = (design @ (first * leverage)[..., None])[..., 0] / 2
    across = white.transpose(0, 2, 1)
    slopes = np.stack(
        [(white * (first * column)[:, None, :]) @ across for column in design.transpose(1, 0, 2)], 1
    ).reshape(*score.shape, -1)
    hessian = (design * (second * leverage)[:, None, :]) @ design.transpose(0, 2, 1)
    hessian -= slopes @ slopes.transpose(0, 2, 1)
    return np.log(curvature).sum(axis=1) / 2, score, hessian / 2

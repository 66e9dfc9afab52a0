"""The sequential likelihood with a normal random intercept for each sequence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from binaryseq.inference.constraints import Constraint
from binaryseq.inference.likelihood import Likelihood
from binaryseq.inference.newton import Fit
from binaryseq.inference.options import Array
from binaryseq.likelihood import Logit, Structure
from binaryseq.quadrature import SIGMA_LIMIT, Posterior

# Trials integrated at once; each needs an array element at every node.
PIECE = 16_000
# Up to this many trials a second start is cheap; past it the modes are far apart in height.
SECOND_START = 20_000


class MixedLogit(Logit):
    """Like `Logit`, with sigma as the last parameter.

    The likelihood is even in sigma, so it is maximised over both signs, and 0 is a smooth point.
    """

    def __init__(self, structure: Structure, x: Array) -> None:
        super().__init__(structure, x)
        self.k += 1
        limit = np.r_[np.full(self.k - 1, np.inf), SIGMA_LIMIT]
        self.bounds = -limit, limit

    def _sequences(self, design: Array, eta: Array, y: Array, params: Array) -> tuple[Array, ...]:
        """Give each sequence's value, score and Hessian, and each trial's mean residual."""
        layout, (size, k, _) = self.structure.history.layout, design.shape
        shape = size, len(layout.lengths)
        value, score = np.empty(shape), np.empty((*shape, k + 1))
        hessian, residuals = np.empty((*shape, k + 1, k + 1)), np.empty(eta.shape)
        sigma = params[:, -1]
        for trials, sequences, n in self._pieces(size):
            count = sequences.stop - sequences.start
            z = design[:, :, trials].reshape(size, k, count, n).transpose(0, 2, 1, 3)
            responses = y[:, trials].reshape(-1, n)
            posterior = Posterior.of(eta[:, trials].reshape(-1, n), responses, sigma.repeat(count))
            first, second, mean = posterior.derivatives(z.reshape(size * count, k, n), responses)
            value[:, sequences] = posterior.value.reshape(size, count)
            score[:, sequences] = first.reshape(size, count, k + 1)
            hessian[:, sequences] = second.reshape(size, count, k + 1, k + 1)
            residuals[:, trials] = mean.reshape(size, -1)
        return value, score, hessian, residuals

    def _pieces(self, size: int) -> Iterator[tuple[slice, slice, int]]:
        for part in self.structure.history.layout.rectangles:
            step, n = max(1, PIECE // (size * part.length)), part.length
            for first in range(part.sequences.start, part.sequences.stop, step):
                count = min(step, part.sequences.stop - first)
                start = part.trials.start + (first - part.sequences.start) * n
                yield slice(start, start + count * n), slice(first, first + count), n

    def derivatives(self, design: Array, eta: Array, y: Array, params: Array) -> tuple[Array, ...]:
        *parts, residuals = self._sequences(design, eta, y, params)
        return *(part.sum(axis=1) for part in parts), residuals

    def unit_terms(self, design: Array, eta: Array, y: Array, params: Array) -> tuple[Array, Array]:
        value, score, _, _ = self._sequences(design, eta, y, params)
        return value[:, self.structure.units], score[:, self.structure.units]

    def held(self, params: Array) -> Array:
        held = np.zeros(params.shape, dtype=bool)
        held[:, -1] = (np.abs(params[:, -1]) < 1e-12) | (np.abs(params[:, -1]) >= SIGMA_LIMIT)
        return held

    def expectation(self, whole: Any, params: Array, observed: Array) -> Array:
        # For a fixed sigma the likelihood is concave. Treating it as known wherever the
        # information is indefinite keeps the score statistic from going negative.
        indefinite, information = np.linalg.eigvalsh(observed)[:, 0] < -1e-9, observed.copy()
        information[indefinite, -1, :-1] = information[indefinite, :-1, -1] = 0.0
        return information

    def canonical(self, fit: Fit) -> Fit:
        flip = np.ones(fit.params.shape)
        flip[:, -1] = np.copysign(1.0, fit.params[:, -1])
        hessian = fit.hessian * flip[:, :, None] * flip[:, None, :]
        return replace(fit, params=fit.params * flip, score=fit.score * flip, hessian=hessian)

    def penalized(self, constraint: Constraint) -> Fit:
        return Likelihood.penalized(self, constraint)

    def maximize(self, constraint: Constraint, start: Array | None = None) -> Fit:
        if constraint.involves([-1]):
            return self.climb(constraint, [np.r_[np.zeros(self.k - 1), 0.5]])
        pooled = Logit(self.structure, self.x)
        pooled.design, pooled.y, pooled.enough = self.design, self.y, self.enough
        flat = pooled.maximize(
            constraint.over(slice(-1)), None if start is None else start[..., :-1]
        )
        edge = np.column_stack([flat.params, np.zeros(self.size)])

        # Dependence and differing rates can mimic each other, so each gets to explain the data.
        rates = np.where(np.abs(edge).max(axis=1, keepdims=True) < 12, edge, 0.0)
        rates[:, self.structure.coefficients], rates[:, -1] = 0.0, 0.7
        starts = [rates]
        if start is not None and np.abs(start).max() < 12:
            starts = [np.concatenate([start[..., :-1], np.maximum(start[..., -1:], 0.3)], axis=-1)]
        elif self.nobs <= SECOND_START and not constraint.zeroes(self.structure.coefficients):
            starts.append(np.column_stack([flat.params, np.full(self.size, 0.25)]))
        fit = self.canonical(self.climb(constraint, starts))

        boundary = np.flatnonzero(flat.value >= fit.value - 1e-9)
        if not len(boundary):
            return fit
        at_edge = Fit(
            edge[boundary], *self.evaluate(edge[boundary], boundary), flat.converged[boundary]
        )
        return fit.replacing(boundary, at_edge)

    def resample(self, params: Array, size: int, rng: np.random.Generator) -> Logit:
        x = self.simulate(params, size, rng)
        return self.like(x[self.structure.history.layout.varies(x, self.structure.used)])

    def _cuts(self, params: Array, size: int, rng: np.random.Generator) -> Array:
        layout = self.structure.history.layout
        intercepts = rng.standard_normal((size, len(layout.lengths)))
        intercepts *= params[-1] * self.structure.orientation
        return super()._cuts(params, size, rng) - intercepts.repeat(layout.lengths, axis=1)

"""Climbing in coordinates in which the likelihood of variances is smooth and nearly quadratic.

Correlations become angles, which reach their boundary at an ordinary point. Rho becomes the
logarithm of the drift's time scale. Whatever a constraint involves stays as it is.
"""

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Derivatives, Fit, feasible, newton
from binaryseq.latent import Batch
from binaryseq.mixed.covariance import SINGULAR, Covariance
from binaryseq.mixed.differenced import VANISHING
from binaryseq.mixed.drift import RHO

# A gain in log-likelihood that a Hessian of differences can still be trusted to find.
ENOUGH = 1e-10


class Chart:
    def __init__(self, likelihood: Batch, covariance: Covariance, constraint: Constraint) -> None:
        self.likelihood, self.covariance, self.constraint = likelihood, covariance, constraint
        self.parameters = parameters = likelihood.parameters
        self.angles, self.time = (
            parameters.positions(*[name] * (not constraint.involves(parameters[name])))
            for name in ("correlation", "rho")
        )
        self._last: dict[int, tuple[Array, ...]] = {}  # each climb's latest evaluation
        self.curved = np.r_[self.angles, self.time]
        lower, upper = np.array(parameters.bounds)
        self.bounds = lower, upper
        lower[self.angles], upper[self.angles] = -np.inf, np.inf
        lower[self.time], upper[self.time] = -np.log1p(-np.array(RHO))
        if constraint.involves(parameters["correlation"]):  # a sign would undo the constraint
            lower[parameters["sigma"]] = 0.0

    def _outward(self, points: Array) -> Array:
        params = points.copy()
        params[..., self.time] = 1 - np.exp(-points[..., self.time])
        if len(self.angles):
            params[..., self.angles] = self.covariance.from_angles(points[..., self.angles])
        return params

    def _inward(self, params: Array) -> Array:
        """Give a start near these parameters, off the stationary points of the boundary."""
        parameters, points = self.parameters, np.clip(params, *self.parameters.bounds)
        points[:, parameters.even] = np.maximum(points[:, parameters.even], 0.05)
        points[:, self.time] = -np.log1p(-points[:, self.time])
        values = points[:, parameters["correlation"]]
        values *= np.clip(
            0.98 / np.maximum(1 - self.covariance.least(values), 0.1), 0, len(self.angles) > 0
        )
        if len(self.angles):
            points[:, self.angles] = self.covariance.angles(values)
        return feasible(points, self.constraint, self.bounds)

    def _objective(self, points: Array, rows: Array) -> Derivatives:
        params, curved = self._outward(points), self.curved
        value, score, hessian = self.likelihood.evaluate(params, rows % self.likelihood.size)
        self._last.update(
            zip(rows, zip(params, value.copy(), score, hessian, strict=True), strict=True)
        )
        if not len(self.angles):
            least = self.covariance.least(params[:, self.parameters["correlation"]])
            value[(least < -SINGULAR).any(axis=1)] = -np.inf
        # The chart's first derivatives are complex steps, and its second their differences.
        unit = np.eye(points.shape[1])[curved]
        around = points[:, None] + 1e-6 * np.vstack([np.zeros(points.shape[1]), unit])
        slopes = self._outward(around[:, :, None] + 1e-20j * unit).imag / 1e-20
        jacobian = np.tile(np.eye(points.shape[1]), (len(points), 1, 1))
        jacobian[:, curved] = slopes[:, 0]
        hessian = jacobian @ hessian @ jacobian.swapaxes(1, 2)
        bend = np.einsum("sijk,sk->sij", slopes[:, 1:] - slopes[:, :1], score) / 1e-6
        hessian[:, curved[:, None], curved] += (bend + bend.swapaxes(1, 2)) / 2
        return value, (jacobian @ score[..., None])[..., 0], hessian

    def _tidy(self, params: Array) -> Array:
        """Make standard deviations positive, and put on a boundary what all but reached it."""
        parameters, (first, second) = self.parameters, self.covariance.pairs
        free, signs = ~self.constraint.matrix.any(axis=0), np.sign(params[:, parameters["sigma"]])
        tidy = np.where(parameters.even, np.abs(params), params)
        tidy[parameters.even & free & (tidy < VANISHING)] = 0.0
        values = tidy[:, parameters["correlation"]] * signs[:, first] * signs[:, second]
        values = np.where(np.abs(values) > 1 - SINGULAR, np.sign(values), values)
        tidy[:, parameters["correlation"]] = values * ~self.covariance.hidden(
            tidy[:, parameters["sigma"]]
        )
        rho = tidy[:, parameters["rho"]].round(13)
        tidy[:, parameters["rho"]] = np.where(tidy[:, parameters["drift"]] > 0, rho, RHO[0])
        return np.clip(np.where(free, tidy, params), *parameters.bounds)

    def climb(self, starts: list[Array]) -> Fit:
        likelihood, shape = self.likelihood, (self.likelihood.size, self.likelihood.k)
        points = self._inward(np.concatenate([np.broadcast_to(start, shape) for start in starts]))
        rows, enough = np.arange(len(points)), max(likelihood.enough, ENOUGH)
        fit = newton(
            self._objective, points, rows, self.constraint, self.bounds, likelihood.nobs, enough
        )
        best = fit.best_rows(len(starts))
        params = self._tidy(self._outward(fit.params[best]))
        near, value, score, hessian = map(
            np.array, zip(*map(self._last.__getitem__, best), strict=True)
        )
        score += (hessian @ (params - near)[..., None])[..., 0]
        if len(far := np.flatnonzero(np.abs(params - near).max(axis=1) > 1e-6)):
            value[far], score[far], hessian[far] = likelihood.evaluate(params[far], far)
        return Fit(params, value, score, hessian, fit.converged[best])

"""Climbing in coordinates in which the likelihood of variances is smooth and nearly quadratic.

Correlations become angles, which reach their boundary at an ordinary point. Rho becomes the
logarithm of the drift's time scale. Whatever a constraint involves stays as it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import (
    Constraint,
    Derivatives,
    Fit,
    Objective,
    Secants,
    enough_gain,
    feasible,
    newton,
)
from binaryseq.likelihood.latent import Batch, joined
from binaryseq.likelihood.mixed.covariance import SINGULAR, Covariance
from binaryseq.likelihood.mixed.drift import RHO

# A gain in log-likelihood that a Hessian of differences can still be trusted to find.
ENOUGH = 1e-10
# A standard deviation that a climb leaves below this is 0.
VANISHING = 1e-4


class Chart:
    def __init__(self, likelihood: Batch, covariance: Covariance, constraint: Constraint) -> None:
        self.likelihood, self.covariance, self.constraint = likelihood, covariance, constraint
        self.parameters = parameters = likelihood.parameters
        self.angles, self.time = (
            parameters.positions(*([] if constraint.involves(parameters[name]) else [name]))
            for name in ("correlation", "rho")
        )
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

    def _objective(self, evaluate: Objective, points: Array, rows: Array) -> Derivatives:
        params, curved = self._outward(points), self.curved
        value, score, hessian = evaluate(params, rows)
        if not len(self.angles):
            least = self.covariance.least(params[:, self.parameters["correlation"]])
            value[(least < -SINGULAR).any(axis=1)] = -np.inf
        if not len(curved):
            return value, score, hessian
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

    def _points(self, starts: list[Array]) -> tuple[Array, Array]:
        """Give a row for each start and data set, and the data set of each."""
        size, k = self.likelihood.size, self.likelihood.k
        points = self._inward(np.concatenate([np.broadcast_to(s, (size, k)) for s in starts]))
        return points, np.arange(len(points)) % size

    def _newton(self, objective: Objective, points: Array, rows: Array) -> Fit:
        how = self.bounds, self.likelihood.nobs, max(self.likelihood.enough, ENOUGH)
        return newton(objective, points, rows, self.constraint, *how)

    def climb(self, starts: list[Array]) -> Fit:
        """Run Newton's method from every start, and keep each data set's highest point."""
        likelihood = self.likelihood
        fit = self._newton(partial(self._objective, likelihood.evaluate), *self._points(starts))
        fit = fit[fit.best_rows(len(starts))]
        params, fit = self._tidy(self._outward(fit.params)), likelihood.canonical(fit)
        moved = np.abs(params - fit.params).max(axis=1) > 1e-6
        fit = replace(fit, params=params)
        if not len(rows := np.flatnonzero(moved | (len(self.curved) > 0))):
            return fit
        found = likelihood.evaluate(params[rows], rows)
        return fit.replacing(rows, Fit(params[rows], *found, fit.converged[rows]))

    def climb_by_secants(
        self, starts: list[Array], make: Callable[[], Sequence[Batch]], origin: Fit | None
    ) -> Fit:
        """Do the same where Hessians are costly. Each climb gets to `make` its own likelihoods.

        These are one without Hessians, one that is near enough to guide the steps, and the exact.
        A climb from an `origin` opens with that fit's Hessian.
        """
        best: dict[int, tuple[Fit, Sequence[Batch]]] = {}
        for point, row in zip(*self._points(starts), strict=True):
            likelihoods = make()
            cheap, guide = (partial(self._objective, own.evaluate) for own in likelihoods[:2])
            opening = None
            if origin is not None and origin.hessian.any():
                known = np.zeros(1), origin.score, origin.hessian
                opening = self._objective(lambda *_, known=known: known, point[None], row[None])[2]
            secants = Secants(cheap, guide, opening)
            fit = self._newton(secants, point[None], row[None])
            # A later climb that ends nowhere may have been drawn up by the approximation's failure.
            if row not in best or (fit.converged[0] and fit.value > best[row][0].value + 1e-9):
                best[row] = fit, likelihoods
        ends = []
        for row, (fit, likelihoods) in best.items():
            params = self._tidy(self._outward(fit.params))
            found = self._at_end(params, np.array([row]), likelihoods, origin)
            ends.append((params, *found, fit.converged))
        return Fit(*joined(ends))

    def _at_end(
        self, params: Array, row: Array, likelihoods: Sequence[Batch], origin: Fit | None
    ) -> Derivatives:
        """A point of a profile takes the guide's Hessian, less the error that it has at the origin.

        A variance's profile needs that Hessian only to start the next point.
        """
        quick, guide, exact = likelihoods
        if origin is None or not enough_gain():
            return exact.evaluate(params, row)
        hessian = guide.evaluate(params, row)[2]
        if not self.constraint.involves(self.parameters.even):
            hessian += origin.hessian - guide.evaluate(origin.params, row)[2]
        return *quick.evaluate(params, row)[:2], hessian

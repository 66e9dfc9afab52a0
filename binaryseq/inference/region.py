"""Intervals for predictions on a boundary, from the region that the likelihood ratio accepts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np
from scipy import optimize

from binaryseq.basics import Array
from binaryseq.inference.fitting import Estimate, Fit
from binaryseq.inference.prediction import Prediction, inverse_link
from binaryseq.inference.testing import Coefficients, Inversion, normal_cutoff

# The most directions that are followed for one table. Its other rows lie between them.
DIRECTIONS = 16


# A function of the user's parameters, which gives its value and its gradient.
Curved: TypeAlias = Callable[[Array], tuple[float, Array]]


def _height(value: Curved, side: int, params: Array) -> float:
    return side * value(params)[0]


@dataclass(frozen=True, eq=False)
class Region:
    """The region in which the likelihood ratio does not reject, for values on a boundary.

    Their interval is their range over it. It is stood for by points on its edge, each the farthest
    in one direction. Without the data, only the points already known are left.
    """

    coefficients: Coefficients

    @property
    def estimate(self) -> Estimate:
        return self.coefficients.fitted.estimate

    @property
    def _has_data(self) -> bool:
        return self.coefficients.fitted.parts.stored is not None

    def _edge(self, direction: Array, alpha: float) -> Array:
        inversion = Inversion(self.coefficients.fitted, direction)
        point = inversion.edge(1, inversion.profile_cutoff(1, alpha))
        return self.coefficients.fitted.parts.scaling.outward @ point

    def _points(self, directions: Array, alpha: float) -> list[Array]:
        known, remember = self.coefficients.known, self.coefficients.remember
        if not self._has_data:
            return [point for key, point in known.items() if key[0] == "edge" and key[-1] == alpha]
        directions = directions[np.abs(directions @ self.estimate.outward).sum(axis=1) > 0]
        directions = directions / np.abs(directions).max(axis=1, keepdims=True)
        return [remember(partial(self._edge, d, alpha), "edge", d, alpha) for d in directions]

    def _inward(self, prediction: Prediction, rows: Array) -> Array:
        """Choose widely spread directions that move these rows off their boundaries."""
        assert prediction.gradient is not None
        logit, gradient = prediction.logit[rows], prediction.gradient[rows]
        wanted = np.unique(np.r_[gradient[logit < np.inf], -gradient[logit > -np.inf]], axis=0)
        more = wanted[:0] if prediction.escapes is None else prediction.escapes[:DIRECTIONS]
        if len(wanted) <= DIRECTIONS:
            return np.r_[wanted, more]
        unit = wanted @ self.estimate.outward
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        # The ends change fastest next to a step, where the logits are least extreme.
        chosen = np.argsort(np.abs(wanted @ self.estimate.finite))[: DIRECTIONS // 3].tolist()
        nearness = (unit @ unit[chosen].T).max(axis=1)
        while len(chosen) < DIRECTIONS:
            chosen.append(int(np.argmin(nearness)))
            nearness = np.maximum(nearness, unit @ unit[chosen[-1]])
        return np.r_[wanted[chosen], more]

    def prediction(
        self, predict: Callable[[Estimate], Prediction], every: bool = False
    ) -> Prediction:
        """Predict, with intervals for the rows on a boundary, or for `every` one, when asked."""
        prediction = predict(self.estimate)
        if every:
            prediction = replace(prediction, loose=prediction.loose | ~np.isnan(prediction.logit))
        if not prediction.loose.any():
            return prediction
        return replace(prediction, limits=partial(self._limits, predict, prediction))

    def _limits(
        self, predict: Callable[[Estimate], Prediction], prediction: Prediction, alpha: float
    ) -> Array:
        loose, ends = prediction.loose, np.full((len(prediction.logit), 2), np.nan)
        ends[loose] = least, most = inverse_link(prediction.link, [-np.inf, np.inf])[0]
        rows = loose & ~np.isnan(prediction.logit)
        if points := self._points(self._inward(prediction, rows), alpha):
            logits = [predict(Estimate.exact(point)).logit[rows] for point in points]
            values = inverse_link(prediction.link, [prediction.logit[rows], *logits])[0]
            ends[rows] = np.column_stack([values.min(axis=0), values.max(axis=0)])
        # An end that rounds to the boundary must still differ from it.
        return np.clip(ends, [least, np.finfo(float).tiny], [most - np.finfo(float).eps, most])

    def _farthest(self, value: Curved, side: int, best: Array, slope: Array, alpha: float) -> Array:
        """Push a curved function further than at `best`, within the region."""
        fitted, flat = self.coefficients.fitted, self.coefficients.fitted.maximum.flat
        scaling, top, free = fitted.parts.scaling, fitted.fit, fitted.setting.maintained.basis
        direction = slope if np.abs(slope).max() > 1e-6 else side * value(best)[1]
        cutoff = Inversion(fitted, direction).profile_cutoff(1, alpha) if direction.any() else 0.0
        floor, likelihood = (
            top.value[0] - fitted.setting.scale * cutoff**2 / 2,
            fitted.parts.likelihood,
        )
        origin = top.params[0]

        @lru_cache(1)
        def at(move: tuple[float, ...]) -> tuple[Array, Fit]:
            point = np.clip(origin + free @ move, *(likelihood.bounds or (-np.inf, np.inf)))
            return scaling.outward @ point, likelihood.at(point)

        def loss(move: Array) -> tuple[float, Array]:
            height, gradient = value(at(tuple(move))[0])
            return -30 * side * height, -30 * side * gradient @ scaling.outward @ free

        inside = {
            "type": "ineq",
            "fun": lambda move: at(tuple(move))[1].value[0] - floor,
            "jac": lambda move: at(tuple(move))[1].score[0] @ free,
        }
        # On a boundary all slopes vanish, so the second start is drawn back from it.
        for start in (scaling.inward @ best - origin, -0.85 * flat @ (flat.T @ origin)):
            how = {"method": "SLSQP", "options": {"maxiter": 40, "ftol": 1e-5}}
            found = optimize.minimize(loss, start @ free, jac=True, constraints=inside, **how)
            params, fit = at(tuple(found.x))
            if fit.value[0] > floor - 1e-3:
                best = max(best, params, key=partial(_height, value, side))
        return best

    def weighted_sum(
        self, predict: Callable[[Estimate], Prediction], weights: Array, alpha: float
    ) -> Array:
        """Give the interval of ``weights @ predicted``."""
        rows = weights != 0

        def value(params: Array) -> tuple[float, Array]:
            prediction = predict(Estimate.exact(params))
            assert prediction.gradient is not None
            mean, slope = inverse_link(prediction.link, prediction.logit[rows])
            return weights[rows] @ mean, weights[rows] * slope @ prediction.gradient[rows]

        prediction = predict(self.estimate)
        inward = prediction.escapes
        if inward is None or not len(inward):
            inward = self._inward(prediction, rows & prediction.loose)
        points = self._points(inward, alpha)
        if not points:
            return np.array([weights[weights < 0].sum(), weights[weights > 0].sum()])
        slope = value(self.estimate.finite)[1]
        centre = float(weights[rows] @ prediction.predicted.to_numpy()[rows])
        margin = normal_cutoff(alpha) * float(self.estimate.spread(slope))
        ends = []
        for side in (-1, 1):
            known = [self.estimate.finite, *points]
            if self._has_data:
                best = max(known, key=partial(_height, value, side))
                climb = partial(self._farthest, value, side, best, slope, alpha)
                mark = np.r_[side, centre, slope, value(points[0])[1]]
                known.append(self.coefficients.remember(climb, "edge", mark, alpha))
            found = [centre, *(value(point)[0] for point in known[1:])]
            # Without the data, the other parameters have a share that no point shows.
            found += [centre + side * margin] * (not self._has_data)
            ends.append(side * max(side * total for total in found))
        return np.clip(ends, weights[weights < 0].sum(), weights[weights > 0].sum())

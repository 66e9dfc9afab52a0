"""How far the parameters that lie on a boundary could be from it.

The delta method holds them fixed. An *edge* is the fit at which one of them has moved inward to
the end of its likelihood-ratio interval. Near a boundary the log-likelihood falls linearly, so the
region that the test accepts has its corners at those edges.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Estimate
from binaryseq.inference.prediction import Prediction
from binaryseq.inference.testing import Coefficients, Request

# The directions that are followed from a step in a covariate. The others lie between them.
DIRECTIONS = 16


@dataclass(frozen=True, eq=False)
class Boundary:
    """Without the data, only the edges that are already known are left."""

    coefficients: Coefficients

    @property
    def estimate(self) -> Estimate:
        return self.coefficients.fitted.estimate

    def _bounded(self) -> Array:
        """Give the directions that lead variances and rates off the ends of their ranges."""
        fitted, parameters = self.coefficients.fitted, self.coefficients.fitted.parts.parameters
        rows, (lower, upper) = np.eye(parameters.size), parameters.bounds
        values = self.estimate.coefficients(rows)[0]
        side = 1.0 * (values == lower) - (values == upper)
        kept = (side != 0) & ~parameters.marked("correlation", "rho") & ~fitted.fixed(rows)
        return (rows * side)[kept]

    def _inward(self, rows: Array, logits: Array) -> Array:
        """Choose widely spread directions that move rows, with these `logits`, off a boundary."""
        wanted = np.unique(np.r_[rows[~(logits == np.inf)], -rows[~(logits == -np.inf)]], axis=0)
        if len(wanted) <= (most := max(DIRECTIONS, 2 * self.estimate.flat.shape[1])):
            return wanted
        unit = wanted @ self.estimate.outward
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        # The ends change fastest next to a step, where the logits are least extreme.
        chosen = np.argsort(np.abs(wanted @ self.estimate.finite))[: DIRECTIONS // 3].tolist()
        nearness = (unit @ unit[chosen].T).max(axis=1)
        while len(chosen) < most:
            chosen.append(int(np.argmin(nearness)))
            nearness = np.maximum(nearness, unit @ unit[chosen[-1]])
        return wanted[chosen]

    def _diverging(self) -> Array:
        """Give those for the rows of the model's own linear predictors."""
        parts, estimate, found = self.coefficients.fitted.parts, self.estimate, []
        for linear in parts.linear(parts) if estimate.flat.size else ():
            rows = np.zeros((len(linear.design), len(parts.names)))
            rows[:, linear.positions] = linear.design
            rows = rows[estimate.loose(rows)]
            found.append(self._inward(rows, estimate.linear(rows)[0]))
        return np.vstack([self._bounded(), *found])

    def _edge(self, direction: Array, alpha: float) -> Array:
        source, own = self.coefficients, Constraint.single(direction)
        robust = source.fitted.units is not None and source.policy.generalises(own)
        request = Request("lr", method="auto" if robust else "asymptotic", alpha=alpha)
        return self.estimate.outward @ source.inversion(direction, request).edge(alpha)

    def edges(self, alpha: float, prediction: Prediction | None = None) -> list[Array]:
        """Give the user's parameters at each edge, with more for a prediction's `loose` rows."""
        known, remember = self.coefficients.known, self.coefficients.remember
        if self.coefficients.fitted.parts.stored is None:
            return [point for key, point in known.items() if key[0] == "edge" and key[-1] == alpha]
        directions = self._diverging()
        if prediction is not None and (rows := prediction.loose).any():
            assert prediction.gradient is not None
            rows = rows & ~np.isnan(prediction.logit)
            own = self._inward(prediction.gradient[rows], prediction.logit[rows])
            directions = np.r_[directions, own]
        directions = directions[np.abs(directions @ self.estimate.outward).sum(axis=1) > 0]
        directions = directions / np.abs(directions).max(axis=1, keepdims=True)
        distinct = np.unique(directions.round(10), axis=0)
        return [remember(partial(self._edge, d, alpha), "edge", d, alpha) for d in distinct]

    def at_edges(
        self, predict: Callable[[Estimate], Prediction], prediction: Prediction, alpha: float
    ) -> Array:
        """Give the (edges, rows) logits there. A row that no edge places could be anything."""
        points = self.edges(alpha, prediction)
        unplaced = prediction.loose & (np.isnan(prediction.logit) | (not points))
        if not points and self.coefficients.fitted.parts.stored is None:
            points = self.edges(0.05)  # which `remove_data` kept
        logits = [predict(Estimate.exact(point)).logit for point in points]
        if unplaced.any():
            logits += [np.where(unplaced, end, prediction.logit) for end in (-np.inf, np.inf)]
        found = np.reshape(logits, (len(logits), len(prediction.logit)))
        return np.where(np.isnan(prediction.logit) & ~unplaced, np.nan, found)

    def prediction(self, predict: Callable[[Estimate], Prediction]) -> Prediction:
        """Predict. The edges are found only when an interval is asked for."""
        prediction = predict(self.estimate)
        return replace(prediction, at_edges=partial(self.at_edges, predict, prediction))

"""Predictions with standard errors and intervals, those on a boundary included."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, check_fraction
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import Coefficients, Inversion, normal_cutoff, t_cutoff

Link: TypeAlias = Literal["logit", "cloglog", "log"]


def inverse_link(link: Link, eta: Any) -> tuple[Array, Array]:
    """Give the mean at a linear predictor, and its slope in that."""
    if link == "logit":
        return special.expit(eta), special.expit(eta) * special.expit(np.negative(eta))
    with np.errstate(over="ignore"):
        rate = np.exp(eta)
    if link == "log":
        return rate, rate
    return -np.expm1(-rate), np.exp(np.minimum(eta, 700.0) - rate)


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predicted values. Intervals are Wald intervals on the scale of the link, mapped back.

    A probability fitted as exactly 0 or 1 has no standard error. Its interval is one-sided, from
    the profile likelihood.

    Attributes
    ----------
    logit, logit_se : ndarray
        On the scale of `link`.
    link : {"logit", "cloglog", "log"}
    index : Index
    name : str
        That of `predicted`.
    """

    logit: Array
    logit_se: Array
    index: pd.Index
    name: str = "predicted"
    # The logits' slopes in the parameters, the rows on a boundary, and the ends of their intervals.
    gradient: Array | None = None
    loose: Array = field(default_factory=lambda: np.zeros(0, dtype=bool))
    limits: Callable[[float], Array] | None = None
    freedom: Array | float = np.inf  # that of each standard error
    widening: Array | float = 1.0  # see `Estimate.widening`
    link: Link = "logit"
    escapes: Array | None = None  # contrasts that lead off a boundary which the slopes do not show

    @property
    def predicted(self) -> pd.Series:
        """The probabilities, or abundances."""
        return pd.Series(inverse_link(self.link, self.logit)[0], index=self.index, name=self.name)

    @property
    def se(self) -> pd.Series:
        """Their standard errors, by the delta method."""
        slope = inverse_link(self.link, self.logit)[1]
        return pd.Series(slope * self.logit_se, index=self.index, name="se")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the intervals.

        Parameters
        ----------
        alpha : float
            One less their level.

        Returns
        -------
        DataFrame
            ``ci_lower`` and ``ci_upper``.
        """
        check_fraction("alpha", alpha)
        margin = t_cutoff(alpha, self.freedom) * self.logit_se * self.widening
        ends = inverse_link(self.link, np.c_[self.logit - margin, self.logit + margin])[0]
        if self.limits is not None:
            lower, upper = self.limits(alpha).T
            ends = np.column_stack([np.fmin(ends[:, 0], lower), np.fmax(ends[:, 1], upper)])
        return pd.DataFrame(ends, index=self.index, columns=["ci_lower", "ci_upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the predictions with their intervals.

        Parameters
        ----------
        alpha : float
            One less their level.

        Returns
        -------
        DataFrame
            ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        frame = self.conf_int(alpha)
        frame.insert(0, "se", self.se.to_numpy())
        frame.insert(0, "predicted", self.predicted.to_numpy())
        return frame

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def from_probability(
    value: Array, error: Array, index: pd.Index, limits: Callable[[float], Array] | None = None
) -> Prediction:
    spread = np.where((value > 1e-9) & (value < 1 - 1e-9), value * (1 - value), np.nan)
    return Prediction(special.logit(value), error / spread, index, limits=limits)


# The most directions that are followed for one table. Its other rows lie between them.
DIRECTIONS = 16
# Times that a curved function's direction is renewed at its best point so far.
REFINEMENTS = 4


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

    def prediction(self, predict: Callable[[Estimate], Prediction]) -> Prediction:
        """Predict, with intervals for the rows on a boundary, found when they are asked for."""
        prediction = predict(self.estimate)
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
        points = self._points(self._inward(prediction, rows & prediction.loose), alpha)
        if not points:
            return np.array([weights[weights < 0].sum(), weights[weights > 0].sum()])
        slope = value(self.estimate.finite)[1]
        centre = float(weights[rows] @ prediction.predicted.to_numpy()[rows])
        margin = normal_cutoff(alpha) * float(self.estimate.spread(slope))
        ends, found = [], [(centre, slope), *map(value, points)]
        for side, farthest in ((-1, min), (1, max)):
            if not self._has_data:  # the other parameters' share, which no point shows
                found.append((centre + side * margin, slope))
            else:
                found += map(value, self._points(side * slope[None], alpha))
            for _ in range(REFINEMENTS * self._has_data):
                best, gradient = farthest(found, key=itemgetter(0))
                found += map(value, self._points(side * gradient[None], alpha))
                if side * (found[-1][0] - best) < 1e-5:
                    break
            ends.append(farthest(total for total, _ in found))
        return np.clip(ends, weights[weights < 0].sum(), weights[weights > 0].sum())

"""Predictions with standard errors and intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, check_fraction
from binaryseq.inference.testing import t_cutoff

Link: TypeAlias = Literal["logit", "cloglog", "log", "identity"]


def inverse_link(link: Link, eta: Any) -> tuple[Array, Array]:
    """Give the mean at a linear predictor, and its slope in that."""
    if link == "identity":
        return np.asarray(eta), np.ones(np.shape(eta))
    if link == "logit":
        return special.expit(eta), special.expit(eta) * special.expit(np.negative(eta))
    with np.errstate(over="ignore"):
        rate = np.exp(eta)
    if link == "log":
        return rate, rate
    return -np.expm1(-rate), np.exp(np.minimum(eta, 700.0) - rate)


@np.errstate(divide="ignore")
def _linked(link: Link, limits: Callable[[float], Array], alpha: float) -> Array:
    ends = limits(alpha)
    if link == "logit":
        return special.logit(ends)
    return np.log(ends if link == "log" else -np.log1p(-ends))


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predicted values. Intervals are Wald intervals on the scale of the link, mapped back.

    A probability fitted as exactly 0 or 1 has no standard error. Its interval is one-sided, from
    the profile likelihood.

    Attributes
    ----------
    logit, logit_se : ndarray
        On the scale of `link`.
    link : {"logit", "cloglog", "log", "identity"}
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
        """The probabilities, abundances or linear predictors."""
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


def as_asked(prediction: Prediction, which: str) -> Prediction:
    """Restate a prediction on the scale of its link, if `which` is "linear"."""
    if which != "linear":
        return prediction
    limits = prediction.limits and partial(_linked, prediction.link, prediction.limits)
    return replace(prediction, link="identity", limits=limits, name="linear")


def from_probability(
    value: Array, error: Array, index: pd.Index, limits: Callable[[float], Array] | None = None
) -> Prediction:
    spread = np.where((value > 1e-9) & (value < 1 - 1e-9), value * (1 - value), np.nan)
    return Prediction(special.logit(value), error / spread, index, limits=limits)

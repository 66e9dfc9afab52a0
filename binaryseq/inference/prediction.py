"""Derived quantities: the delta method on the link's scale, widened on a boundary."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, check_fraction
from binaryseq.inference.testing import t_cutoff

type Link = Literal["logit", "probit", "cloglog", "log", "identity"]


def inverse_link(link: Link, eta: Any) -> tuple[Array, Array]:
    """Give the mean at a linear predictor, and its slope in that."""
    if link == "identity":
        return np.asarray(eta), np.ones(np.shape(eta))
    if link == "logit":
        return special.expit(eta), special.expit(eta) * special.expit(np.negative(eta))
    if link == "probit":
        return special.ndtr(eta), np.exp(-np.square(eta) / 2) / np.sqrt(2 * np.pi)
    with np.errstate(over="ignore"):
        rate = np.exp(eta)
    if link == "log":
        return rate, rate
    return -np.expm1(-rate), np.exp(np.minimum(eta, 700.0) - rate)


@np.errstate(divide="ignore")
def to_link(link: Link, mean: Array) -> Array:
    """Give the linear predictor of a mean."""
    if link == "identity":
        return mean
    if link in ("logit", "probit"):
        return special.logit(mean) if link == "logit" else special.ndtri(mean)
    return np.log(mean if link == "log" else -np.log1p(-mean))


@np.errstate(invalid="ignore")
def delta_interval(value: Array, margin: Array, at_edges: Array | None = None) -> Array:
    """Give the (n, 2) intervals of derived quantities, on the scale of their link.

    `margin` is the delta method's, which holds any parameter on a boundary fixed. `at_edges` are
    the (edges, n) values where such a parameter has moved to the end of its own interval. On each
    side the largest move d counts as an independent error: the side is sqrt(margin^2 + d^2).
    """
    if at_edges is None or not len(at_edges):
        return np.c_[value - margin, value + margin]
    ends, margin = [], np.nan_to_num(margin, posinf=np.inf)
    for side in (-1, 1):
        furthest = side * np.fmax(np.fmax.reduce(side * at_edges), side * value)
        widened = value + side * np.hypot(margin, furthest - value)
        ends.append(np.where(np.isfinite(value), widened, furthest))
    return np.column_stack(ends)


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predicted values. Intervals are by the delta method on the scale of the link, mapped back.

    Where a parameter lies on a boundary, they are widened by as much as it could move them. A
    probability fitted as exactly 0 or 1 has no standard error, and a one-sided interval.

    Attributes
    ----------
    logit, logit_se : ndarray
        On the scale of `link`.
    link : {"logit", "probit", "cloglog", "log", "identity"}
    index : Index
    name : str
        That of `predicted`.
    """

    logit: Array
    logit_se: Array
    index: pd.Index
    name: str = "predicted"
    # The logits' slopes in the parameters, and the rows that are on a boundary.
    gradient: Array | None = None
    loose: Array = field(default_factory=lambda: np.zeros(0, dtype=bool))
    at_edges: Callable[[float], Array] | None = None  # for an alpha; see `delta_interval`
    df: Array | float = np.inf  # the degrees of freedom of each standard error
    link: Link = "logit"
    # Where the rows are parameters, their own intervals for an alpha, on the scale of the link.
    inverted: Callable[[float], Array] | None = None
    # The part of `logit_se` that is the doubt about fitted groups' effects, at given parameters.
    effect_se: Array | float = 0.0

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
        if self.inverted:
            ends = self.inverted(alpha)
        else:
            margin = t_cutoff(alpha, self.df) * self.logit_se
            ends = delta_interval(self.logit, margin, self.at_edges and self.at_edges(alpha))
        ends = inverse_link(self.link, ends)[0]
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
    return replace(prediction, link="identity", name="linear") if which == "linear" else prediction


def from_probability(value: Array, error: Array, index: pd.Index) -> Prediction:
    spread = np.where((value > 1e-9) & (value < 1 - 1e-9), value * (1 - value), np.nan)
    return Prediction(special.logit(value), error / spread, index)

"""Predictions with standard errors and intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, check_fraction
from binaryseq.inference.testing import normal_cutoff


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predicted probabilities. Intervals are Wald intervals on the logit scale, mapped back.

    A probability fitted as exactly 0 or 1 has no standard error. Its interval is one-sided, from
    the profile likelihood.

    Attributes
    ----------
    logit, logit_se : ndarray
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

    @property
    def predicted(self) -> pd.Series:
        """The probabilities."""
        return pd.Series(special.expit(self.logit), index=self.index, name=self.name)

    @property
    def se(self) -> pd.Series:
        """Their standard errors, by the delta method."""
        slope = special.expit(self.logit) * special.expit(-self.logit)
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
        margin = normal_cutoff(alpha) * self.logit_se
        ends = special.expit(np.column_stack([self.logit - margin, self.logit + margin]))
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

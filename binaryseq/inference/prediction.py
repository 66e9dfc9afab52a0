"""Predictions with standard errors and intervals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.inference.intervals import normal_cutoff
from binaryseq.inference.options import Array, check_fraction


@dataclass(frozen=True, eq=False)
class Prediction:
    """Predicted probabilities. Intervals are Wald intervals on the logit scale, mapped back.

    A probability fitted as exactly 0 or 1 has no standard error or interval of this kind.

    Attributes
    ----------
    logit, logit_se : ndarray
    index : Index
    """

    logit: Array
    logit_se: Array
    index: pd.Index

    @classmethod
    def from_probability(cls, value: Array, error: Array, index: pd.Index) -> Prediction:
        inside = (value > 1e-9) & (value < 1 - 1e-9)
        return cls(
            special.logit(value), error / np.where(inside, value * (1 - value), np.nan), index
        )

    @property
    def predicted(self) -> pd.Series:
        """The probabilities."""
        return pd.Series(special.expit(self.logit), index=self.index, name="predicted")

    @property
    def se(self) -> pd.Series:
        """Their standard errors, by the delta method."""
        slope = special.expit(self.logit) * special.expit(-self.logit)
        return pd.Series(slope * self.logit_se, index=self.index, name="se")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the columns ``ci_lower`` and ``ci_upper``."""
        check_fraction("alpha", alpha)
        margin = normal_cutoff(alpha) * self.logit_se
        ends = special.expit(np.column_stack([self.logit - margin, self.logit + margin]))
        return pd.DataFrame(ends, index=self.index, columns=["ci_lower", "ci_upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the columns ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``."""
        frame = self.conf_int(alpha)
        frame.insert(0, "se", self.se.to_numpy())
        frame.insert(0, "predicted", self.predicted.to_numpy())
        return frame

    def __repr__(self) -> str:
        return repr(self.summary_frame())

"""Occupancy averaged over groups of sites, and the difference between two groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference import Prediction, Region, from_probability
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import normal_cutoff


@dataclass(frozen=True, eq=False)
class Means:
    """`codes` gives the group of each site that `predict` covers, or -1 to leave it out."""

    region: Region
    predict: Callable[[Estimate], Prediction]
    codes: Array
    labels: pd.Index

    @cached_property
    def _sites(self) -> Prediction:
        return self.predict(self.region.estimate)

    def _average(self, values: Array) -> Array:
        used = self.codes >= 0
        return np.bincount(self.codes[used], values[used]) / np.bincount(self.codes[used])

    @cached_property
    def _means(self) -> tuple[Array, Array, Array]:
        """Each group's mean, its gradient, and whether the group has sites on a boundary."""
        assert self._sites.gradient is not None
        psi = self._sites.predicted.to_numpy()
        slopes = self._sites.gradient.T * np.nan_to_num(psi * (1 - psi))
        gradient = np.column_stack([self._average(row) for row in slopes])
        return self._average(psi), gradient, self._average(self._sites.loose) > 0

    def _errors(self, gradient: Array) -> Array:
        estimate = self.region.estimate
        return np.where(estimate.unmeasured(gradient), np.nan, estimate.spread(gradient))

    def _profile(self, signs: dict[int, int], alpha: float) -> Array:
        weights = sum(
            sign * (self.codes == j) / (self.codes == j).sum() for j, sign in signs.items()
        )
        return self.region.weighted_sum(self.predict, np.asarray(weights), alpha)

    def table(self, alpha: float) -> pd.DataFrame:
        mean, gradient, loose = self._means
        errors = np.where(gradient.any(axis=1) | ~loose, self._errors(gradient), np.nan)
        table = from_probability(mean, errors, self.labels).summary_frame(alpha)
        for j in np.flatnonzero(loose & ~np.isnan(mean)).tolist():
            table.iloc[j, 2:] = self._profile({j: 1}, alpha)
        return table

    def difference(self, one: int, two: int, alpha: float) -> list[float]:
        mean, gradient, loose = (part[[one, two]] for part in self._means)
        value, error = mean[0] - mean[1], self._errors(gradient[:1] - gradient[1:])[0]
        if np.isnan(value):
            return [np.nan] * 4
        if not loose.any():
            ends = np.clip(value + normal_cutoff(alpha) * error * np.array([-1, 1]), -1, 1)
            return [value, error, *ends]
        pinned = (loose & ~gradient.any(axis=1)).any()
        return [value, np.nan if pinned else error, *self._profile({one: 1, two: -1}, alpha)]

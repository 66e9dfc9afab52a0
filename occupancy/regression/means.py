"""Averages of predictions: over groups of sites, with their differences, and over models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, Criterion
from binaryseq.inference import Candidates, Prediction, Region, compare, from_probability, named
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import normal_cutoff
from occupancy.regression.prediction import Target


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
        weights = sum(s * (self.codes == j) / (self.codes == j).sum() for j, s in signs.items())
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


def average_predictions(
    results: Candidates, exog: Any = None, *, which: Target = "psi", criterion: Criterion = "aicc"
) -> Prediction:
    """Average the predicted probabilities of several fits, with the weights of `compare`.

    Parameters
    ----------
    results : list or dict of OccupancyResults
        Fits to the same visits.
    exog, which : optional
        As for `OccupancyResults.predict`.
    criterion : {"aicc", "aic", "bic"}
        What sets the weights.

    Returns
    -------
    Prediction
        Its standard error includes the spread between models.

    Examples
    --------
    >>> from occupancy import Occupancy, average_predictions, to_long
    >>> sites = {"y": ["110", "010", "000", "011", "000", "000", "100"] * 3, "x": range(21)}
    >>> visits = to_long(sites, history="y")
    >>> fits = [Occupancy.from_formula(f, visits, site="site").fit() for f in ("y ~ 1", "y ~ x")]
    >>> average_predictions(fits, {"x": [10]}).predicted.round(2).tolist()
    [0.75]
    """
    fits = named(results)
    weights = compare(fits, criterion=criterion)["weight"].to_dict()
    weight = np.array([weights[name] for name in fits])
    parts = [fit.get_prediction(exog, which=which) for fit in fits.values()]
    if not all(part.index.equals(parts[0].index) for part in parts):
        raise ValueError("the fits label their rows differently; pass the same new data as exog")
    values = np.array([part.predicted for part in parts])
    errors = np.array([np.where(np.isinf(part.logit), 0.0, part.se) for part in parts])
    mean = np.clip(weight @ values, 0.0, 1.0)
    error = np.sqrt(weight @ (errors**2 + (values - mean) ** 2))
    limits = partial(_averaged_limits, parts, weight)
    return from_probability(mean, error, parts[0].index, limits)


def _averaged_limits(parts: list[Prediction], weight: Array, alpha: float) -> Array:
    """Average the models' own ends, in the rows that one of them puts on or next to a boundary."""
    rows = np.any([np.isnan(part.logit_se) | (np.abs(part.logit) > 20) for part in parts], axis=0)
    ends = np.tensordot(weight, [part.conf_int(alpha).to_numpy() for part in parts], 1)
    return np.where(rows[:, None], np.clip(ends, 0.0, 1.0), np.nan)

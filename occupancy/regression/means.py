"""Averages of predictions: over groups of sites, with their differences, and over models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, Criterion
from binaryseq.inference import (
    Candidates,
    Prediction,
    Region,
    compare,
    from_probability,
    inverse_link,
    named,
)
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import Ends, Request, from_tails, normal_cutoff, t_cutoff, t_tail
from occupancy.common import Groups


@dataclass(frozen=True, eq=False)
class Means(Groups):
    """`codes` gives the group of each site that `predict` covers, or -1 to leave it out."""

    region: Region
    predict: Callable[[Estimate], Prediction]
    codes: Array
    labels: pd.Index

    @cached_property
    def _sites(self) -> Prediction:
        return self.predict(self.region.estimate)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes[self.codes >= 0])

    def average(self, values: Array) -> Array:
        return np.bincount(self.codes[self.codes >= 0], values[self.codes >= 0]) / self.sizes

    @cached_property
    def _means(self) -> tuple[Array, Array, Array]:
        """Each group's mean, its gradient, and whether the group has sites on a boundary."""
        assert self._sites.gradient is not None
        psi, slope = inverse_link(self._sites.link, self._sites.logit)
        slopes = self._sites.gradient.T * np.nan_to_num(slope)
        gradient = np.column_stack([self.average(row) for row in slopes])
        return self.average(psi), gradient, self.average(self._sites.loose) > 0

    @property
    def tolerance(self) -> float:  # type: ignore[override]
        return 2e-3 if self._means[2].any() else Groups.tolerance

    def estimate(self, weights: Array) -> tuple[float, float]:
        (mean, gradient, loose), estimate = (
            (v[weights != 0] for v in self._means),
            self.region.estimate,
        )
        own = weights[weights != 0]
        lacking = (
            estimate.unmeasured(own[None] @ gradient)[0] or (loose & ~gradient.any(axis=1)).any()
        )
        value = float(own @ mean)
        return value, np.nan if lacking or np.isnan(value) else float(
            estimate.spread(own @ gradient)
        )

    def _law(self, weights: Array) -> tuple[float, float]:
        """Give a sum's degrees of freedom, and the widening of its error."""
        gradient, fitted = weights @ self._means[1], self.region.coefficients.fitted
        return fitted.freedom(gradient), float(fitted.estimate.widening(gradient))

    def _loose(self, weights: Array) -> bool:
        return bool(self._means[2][weights != 0].any())

    def interval(self, weights: Array, alpha: float) -> Ends:
        if self._loose(weights):
            by_site = np.r_[weights / self.sizes, 0.0][self.codes]
            ends = self.region.weighted_sum(self.predict, by_site, alpha)
        else:
            (value, error), (freedom, widening) = self.estimate(weights), self._law(weights)
            ends = value + t_cutoff(alpha, freedom) * widening * error * np.array([-1, 1])
        lower, upper = np.clip(ends, weights[weights < 0].sum(), weights[weights > 0].sum())
        return float(lower), float(upper)

    def test(self, weights: Array, null: float, request: Request) -> tuple[float, str]:
        (value, error), (freedom, widening) = self.estimate(weights), self._law(weights)
        error, how = error * widening, "Wald" if np.isinf(freedom) else f"t, {freedom:.3g} df"
        if self._loose(weights) and not np.isnan(value):
            # The error is that which the interval implies, on the side of the null.
            alpha = min(request.alpha * (1 + (request.alternative != "two-sided")), 0.5)
            end = self.interval(weights, alpha)[null > value]
            error, freedom = abs(end - value) / normal_cutoff(alpha), np.inf
            how = "profile likelihood"
        root = (value - null) / (error + 1e-300)
        return float(
            from_tails(t_tail(-root, freedom), t_tail(root, freedom), request.alternative)
        ), how

    def prediction(self, variance: Array | float = 0.0) -> Prediction:
        """Give the means, with a `variance` of their own beside that from the parameters."""
        mean, rows = self._means[0], np.eye(len(self.labels))
        (_, errors), (freedom, widening) = (
            np.array([*map(f, rows)]).T for f in (self.estimate, self._law)
        )
        errors = np.where(variance, np.sqrt(np.nan_to_num(errors) ** 2 + variance), errors)
        return replace(
            from_probability(mean, errors, self.labels), freedom=freedom, widening=widening
        )

    def _at(self, estimate: Estimate) -> Prediction:
        """Give the means at other parameters."""
        mean, gradient, loose = replace(self, predict=lambda _: self.predict(estimate))._means
        return Prediction(special.logit(mean), mean * np.nan, self.labels, "", gradient, loose)

    def table(self, alpha: float, profiled: bool = False) -> pd.DataFrame:
        """If `profiled`, the intervals cover the profile likelihood's too."""
        (mean, _, loose), prediction = self._means, self.prediction()
        if profiled and not loose.all():
            prediction = replace(prediction, limits=self.region.prediction(self._at, True).limits)
        table = prediction.summary_frame(alpha)
        for j in np.flatnonzero(loose & ~np.isnan(mean)).tolist():
            table.iloc[j, 2:] = self.interval(1.0 * (np.arange(len(mean)) == j), alpha)
        return table


def average_predictions(
    results: Candidates, exog: Any = None, *, which: str = "psi", criterion: Criterion = "aicc"
) -> Prediction:
    """Average the predicted probabilities of several fits, with the weights of `compare`.

    Parameters
    ----------
    results : list or dict of OccupancyResults
        Fits to the same visits.
    exog, which : optional
        As for `OccupancyResults.predict`.
    criterion : {"aicc", "aic", "bic"}
        What sets the weights; for fits with a ``scale``, its quasi-likelihood form.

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
    if which == "linear":
        raise ValueError("predictions are averaged as probabilities; pass which='psi'")
    fits = named(results)
    weights = compare(fits, criterion=criterion)["weight"].to_dict()
    weight = np.array([weights[name] for name in fits])
    parts = [fit.get_prediction(exog, which=which) for fit in fits.values()]
    if not all(part.index.equals(parts[0].index) for part in parts):
        raise ValueError("the fits label their rows differently; pass the same new data as exog")
    values = np.array([part.predicted for part in parts])
    errors = np.array([np.where(np.isinf(part.logit), 0.0, part.se) for part in parts])
    mean = weight @ values
    error = np.sqrt(weight @ (errors**2 + (values - mean) ** 2))
    limits, index = partial(_averaged_limits, parts, weight), parts[0].index
    if parts[0].link == "log":
        found = Prediction(np.log(mean), error / mean, index, limits=limits, link="log")
    else:
        found = from_probability(np.clip(mean, 0.0, 1.0), error, index, limits)
    freedom = np.min([np.broadcast_to(part.freedom, len(index)) for part in parts], axis=0)
    widening = weight @ [np.broadcast_to(part.widening, len(index)) for part in parts]
    return replace(found, freedom=freedom, widening=widening)


def _averaged_limits(parts: list[Prediction], weight: Array, alpha: float) -> Array:
    """Average the models' own ends, in the rows that one of them puts on or next to a boundary."""
    rows = np.any([np.isnan(part.logit_se) | (np.abs(part.logit) > 20) for part in parts], axis=0)
    ends = np.tensordot(weight, [part.conf_int(alpha).to_numpy() for part in parts], 1)
    return np.where(
        rows[:, None], np.clip(ends, 0.0, np.inf if parts[0].link == "log" else 1.0), np.nan
    )

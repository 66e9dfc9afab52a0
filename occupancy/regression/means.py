"""Averages of predictions over groups of sites, with their differences."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference import (
    Boundary,
    Prediction,
    delta_interval,
    from_probability,
    inverse_link,
    to_link,
)
from binaryseq.inference.fitting import Estimate
from binaryseq.inference.testing import Ends, Request, from_tails, t_cutoff, t_tail
from binaryseq.tables import quoted
from occupancy.common import Groups


@dataclass(frozen=True, eq=False)
class Means(Groups):
    """`codes` gives the group of each site that `predict` covers, or -1 to leave it out.

    Samples can be compared only if one of the sites' `covariates` separates them. Without those,
    it is enough that their means do not move together.
    """

    boundary: Boundary
    predict: Callable[[Estimate], Prediction]
    codes: Array
    labels: pd.Index
    covariates: Array | None = None
    _edges: dict[float, Array] = field(default_factory=dict)

    @cached_property
    def _sites(self) -> Prediction:
        return self.predict(self.boundary.estimate)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes[self.codes >= 0])

    def average(self, values: Array) -> Array:
        return np.bincount(self.codes[self.codes >= 0], values[self.codes >= 0]) / self.sizes

    @cached_property
    def _means(self) -> tuple[Array, Array, Array]:
        """Each group's mean, its gradient, and whether all its sites are on a boundary."""
        assert self._sites.gradient is not None
        psi, slope = inverse_link(self._sites.link, self._sites.logit)
        slopes = self._sites.gradient.T * np.nan_to_num(slope)
        gradient = np.column_stack([self.average(row) for row in slopes])
        return self.average(psi), gradient, self.average(self._sites.loose) == 1

    def _at_edges(self, alpha: float) -> Array:
        """Give the (edges, groups) means at the boundary's edges."""
        if alpha not in self._edges:
            logits = self.boundary.at_edges(self.predict, self._sites, alpha)
            means = [self.average(row) for row in inverse_link(self._sites.link, logits)[0]]
            self._edges[alpha] = np.reshape(means, (-1, len(self.labels)))
        return self._edges[alpha]

    def _delta(self, weights: Array) -> tuple[float, float, float]:
        """Give a sum, its error with any parameters on a boundary held fixed, and its df."""
        own, (mean, gradient, _) = weights[weights != 0], (v[weights != 0] for v in self._means)
        fitted, gradient = self.boundary.coefficients.fitted, own @ gradient
        share = float(fitted.estimate.spread(gradient)) ** 2
        variance = share + float(own**2 @ self._effect_variances[weights != 0])
        df = fitted.df(gradient) * ((variance / share) ** 2 if variance > share > 0 else 1.0)
        return float(own @ mean), float(np.sqrt(variance)), df

    @cached_property
    def _effect_variances(self) -> Array:
        """What each mean owes to the doubt about the effects of a group that holds its sites."""
        slope = inverse_link(self._sites.link, self._sites.logit)[1]
        return self.average(np.nan_to_num(slope * self._sites.effect_se)) ** 2

    def require_distinct(self, pair: Array) -> None:
        members = [self.codes == code for code in pair.argmax(axis=1)]
        if self.covariates is None:
            assert self._sites.gradient is not None
            distinct = not np.allclose(*(self._sites.gradient[m].mean(axis=0) for m in members))
        else:
            one, other = (self.covariates[rows] for rows in members)
            apart = (one.min(axis=0) > other.max(axis=0)) | (other.min(axis=0) > one.max(axis=0))
            distinct = apart.any()
        if not distinct:
            first, second = self.labels[pair.argmax(axis=1)].to_frame().to_numpy()
            names = np.array(self.labels.names, dtype=object)[first != second]
            term = ":".join(f"C({quoted(name)})" for name in names)
            raise ValueError(
                f"the model has no term that separates {self._name(pair, 'from')}, so their "
                f"difference would come from its assumptions and not from the data; add {term} to "
                "the formula"
            )

    def estimate(self, weights: Array) -> tuple[float, float]:
        value, error, _ = self._delta(weights)
        return value, np.nan if np.isnan(value) or self._means[2][weights != 0].any() else error

    def _ends(self, weights: Array, alpha: float) -> Array:
        value, error, df = self._delta(weights)
        moved = self._at_edges(alpha)[:, weights != 0] @ weights[weights != 0, None]
        return delta_interval(np.array([value]), t_cutoff(alpha, df) * error, moved)[0]

    def interval(self, weights: Array, alpha: float) -> Ends:
        limits = weights[weights < 0].sum(), weights[weights > 0].sum()
        lower, upper = np.clip(self._ends(weights, alpha), *limits)
        return float(lower), float(upper)

    def test(self, weights: Array, null: float, request: Request) -> tuple[float, str]:
        """Take the error that the interval implies on the side of the null."""
        value, _, df = self._delta(weights)
        alpha = min(request.alpha * (1 + (request.alternative != "two-sided")), 0.5)
        error = abs(self._ends(weights, alpha)[int(null > value)] - value) / t_cutoff(alpha, df)
        root, how = (value - null) / (error + 1e-300), "Wald" if np.isinf(df) else f"t, {df:.3g} df"
        return float(from_tails(t_tail(-root, df), t_tail(root, df), request.alternative)), how

    def prediction(self, variance: Array | float = 0.0) -> Prediction:
        """Give the means, with a `variance` of their own beside that from the parameters."""
        mean, errors, df = np.transpose([*map(self._delta, np.eye(len(self.labels)))])
        errors = np.where(self._means[2] & (variance == 0), np.nan, np.sqrt(errors**2 + variance))
        found = from_probability(mean, errors, self.labels)
        return replace(found, df=df, at_edges=lambda a: to_link("logit", self._at_edges(a)))

    def table(self, alpha: float) -> pd.DataFrame:
        return self.prediction().summary_frame(alpha)

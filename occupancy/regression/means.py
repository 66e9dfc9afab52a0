"""Averages of predictions: over groups of sites, with their differences, and over models."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, Criterion
from binaryseq.inference import (
    Boundary,
    Candidates,
    Prediction,
    compare,
    delta_interval,
    from_probability,
    inverse_link,
    named,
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
    if parts[0].link == "log":
        found = Prediction(np.log(mean), error / mean, parts[0].index, link="log")
    else:
        found = from_probability(np.clip(mean, 0.0, 1.0), error, parts[0].index)
    df = np.min([np.broadcast_to(part.df, len(mean)) for part in parts], axis=0)
    return replace(found, df=df, at_edges=partial(_averaged_edges, parts, weight, found))


def _averaged_edges(
    parts: list[Prediction], weight: Array, found: Prediction, alpha: float
) -> Array:
    """Move all the models at once, to their lowest values at an edge and to their highest."""
    moved = [
        inverse_link(part.link, np.vstack([part.logit, part.at_edges(alpha)]))[0]
        for part in parts
        if part.at_edges
    ]
    ends = np.tensordot(weight, [(part.min(axis=0), part.max(axis=0)) for part in moved], 1)
    return to_link(found.link, np.clip(ends, 0.0, np.inf if found.link == "log" else 1.0))

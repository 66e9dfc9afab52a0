"""Predictions of the occupancy regression: psi, p, and psi given a site's history."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array
from binaryseq.effects import uncertainty
from binaryseq.inference import Link, Prediction
from binaryseq.inference.fitting import Estimate
from binaryseq.likelihood.latent import TRIALS, Batch, series_likelihood
from binaryseq.series import LINKS, Trials
from occupancy.detection import at_occupied_sites
from occupancy.regression.core.effects import Departures, Known
from occupancy.regression.core.inputs import Data, Spec, new_visits, own_rows
from occupancy.regression.core.table import complete

type Target = Literal["psi", "p", "conditional", "linear"]
type Rows = Data | pd.DataFrame

# The step of the difference that gives a long-run rate's slope in its predictor.
STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Values:
    """A predictor at the finite point of an estimate, with its gradient in all the parameters.

    One that is not `direct` is the logit of a chance that is worked out from other predictors.
    `variance` is that from the effects of fitted groups, at given parameters.
    """

    value: Array
    gradient: Array
    index: pd.Index
    link: Link = "logit"
    direct: bool = False
    variance: Array | None = None

    def prediction(self, estimate: Estimate) -> Prediction:
        """Take limits: infinite where the estimate diverges, NaN where it is not determined."""
        known = ~np.isnan(self.value)
        gradient = np.where(known[:, None], self.gradient, 0.0)
        if estimate.flat.size and not self.direct:  # a chance may have reached its limit already
            moves = 4 * special.expit(self.value) * special.expit(-self.value)
            gradient = estimate.settled(gradient, moves)
        reach = LINKS[self.link].reach if self.link in LINKS else 1.0
        (limit, error), df = estimate.linear(gradient, reach), estimate.least_df(gradient)
        if self.variance is not None:
            error, df = uncertainty(estimate, gradient, self.variance)
        value = np.where(known & ~np.isfinite(limit), limit, self.value)
        return Prediction(
            value,
            np.where(np.isfinite(value), error, np.nan),
            self.index,
            gradient=gradient,
            loose=estimate.loose(gradient),
            df=df,
            link=self.link,
            effect_se=0.0 if self.variance is None else np.sqrt(self.variance),
        )

    def at(self, rows: Array | slice, index: pd.Index | None = None) -> Values:
        """Keep some rows, which may be given other labels."""
        variance = None if self.variance is None else self.variance[rows]
        own = self.value[rows], self.gradient[rows], self.index[rows] if index is None else index
        return Values(*own, self.link, self.direct, variance)

    def as_logits(self) -> Values:
        restated = LINKS[self.link].logits(self.value)
        return Values(restated.logit, restated.columns(self.gradient.T).T, self.index)


def linear_values(
    spec: Spec, block: str, rows: tuple[Array, Array], index: pd.Index, estimate: Estimate
) -> Values:
    """Evaluate the regression of a block, at the design and offset of some `rows`."""
    gradient = np.zeros((len(index), spec.parameters.size))
    gradient[:, spec.parameters[block]] = rows[0]
    link = spec.links[0] if block == "state" else "logit"
    return Values(gradient @ estimate.finite + rows[1], gradient, index, link, direct=True)


def state_values(spec: Spec, source: Rows, estimate: Estimate) -> Values:
    if isinstance(source, Data):
        rows, index = (source.design, source.offset), source.visits.labels
    else:
        rows, index = spec.occupancy.transform(source), source.index
    return linear_values(spec, "state", rows, index, estimate)


def call_values(spec: Spec, name: str, source: Rows, estimate: Estimate) -> Values:
    """Give each visit's logit of a false positive, or of a detection's being certain."""
    if not isinstance(source, Data):
        return linear_values(spec, name, spec.calls[name].transform(source), source.index, estimate)
    rows = source.calls[name].T[source.visits.position]
    return linear_values(spec, name, (rows[:, :-1], rows[:, -1]), source.visits.index, estimate)


def detection_values(spec: Spec, visits: Trials, estimate: Estimate) -> Values:
    """Give the predictor of each input row's detection, given the earlier ones."""
    value, gradient = spec.detection.logits(visits, spec.parameters, estimate.finite)
    value, rows = np.where(visits.known, value, np.nan), visits.position
    return Values(value[rows], gradient[rows], visits.index, spec.links[1], direct=True)


def departures(
    spec: Spec, block: str, source: Rows, index: pd.Index, known: Known, params: Array
) -> Departures:
    """Give what the random terms of a block add at the rows of a prediction."""
    if isinstance(source, Data):
        return Departures.of(spec, block, source.groups, known, params)
    table = own_rows(source if len(source) == len(index) else source.loc[index])
    return Departures.of(spec, block, spec.terms.groups({block: table}), known, params)


def with_effects(
    spec: Spec,
    block: str,
    source: Rows,
    values: Values,
    known: Known,
    estimate: Estimate,
    average: bool = True,
) -> Values:
    """Add the effects of known groups to a predictor, and `average` its mean over the others."""
    if block not in spec.terms.by_block:
        return values
    found = departures(spec, block, source, values.index, known, estimate.finite)
    mean, variance, slope = found.fitted
    values = replace(
        values, value=values.value + mean, gradient=values.gradient + slope, variance=variance
    )
    if not (average and found.other.any()):
        return values
    sd, in_params = found.spread(spec, estimate.finite)
    if values.link == "log":
        return replace(
            values,
            value=values.value + sd**2 / 2,
            gradient=values.gradient + sd[:, None] * in_params,
        )

    def at(shift: Array) -> tuple[Array, Array]:
        logit, slope, _ = LINKS[values.link].logits(values.value + shift)
        return logit, np.ones((len(logit), 1)) if slope is None else slope[:, None]

    logit, slope, in_sd = _averaged(at, sd)
    gradient = values.gradient * slope + in_sd * in_params
    return Values(logit, gradient, values.index, variance=variance * slope[:, 0] ** 2)


def _averaged(at: Callable[[Array], tuple[Array, Array]], sd: Array) -> tuple[Array, Array, Array]:
    """Average a probability over a normal shift of its predictor, by the trapezoid rule.

    ``at(shift)`` gives its logit, and (rows, m) slopes of that, of which the first is in the shift.
    Returns the same for the average, and the slope in `sd` as a column.
    """
    step = 0.5 / np.nanmax(sd, initial=1.0)  # the rule is then good to 1e-8
    sums: list[Any] = [1e-300, 1e-300, 0.0, 0.0]
    for u in np.arange(-7 // step, 7 // step + 2) * step:
        logit, slopes = at(sd * u)
        p, q = special.expit(logit[:, None]), special.expit(-logit[:, None])
        parts = p, q, p * q * slopes, p * q * slopes[:, :1] * u
        sums = [total + np.exp(-u * u / 2) * part for total, part in zip(sums, parts, strict=True)]
    p, q, slopes, in_sd = sums
    # A probability that has underflowed still moves with its predictor.
    slopes = np.where(np.minimum(p, q) < 1e-250, at(0 * sd)[1], slopes * (1 / p + 1 / q))
    return (np.log(p) - np.log(q))[:, 0], slopes, in_sd * (1 / p + 1 / q)


def detection_chances(spec: Spec, source: Rows, estimate: Estimate, known: Known) -> Prediction:
    if isinstance(source, Data):
        visits = source.visits
    else:
        follows = bool(spec.detection.schemes) and spec.past is None and spec.response in source
        visits = new_visits(spec, source, follows)
    params, index = estimate.finite, visits.index
    if spec.past is None:
        values = detection_values(spec, visits, estimate)
        return with_effects(spec, TRIALS, source, values, known, estimate).prediction(estimate)
    if TRIALS not in spec.terms.by_block:
        return Values(*_long_run(spec, params, visits, 0.0), index).prediction(estimate)
    found = departures(spec, TRIALS, source, index, known, params)
    (mean, variance, moves), (sd, in_params) = found.fitted, found.spread(spec, params)

    def at(shift: Array) -> tuple[Array, Array]:
        (logit, gradient), (moved, _) = (
            _long_run(spec, params, visits, mean + shift + h) for h in (0, STEP)
        )
        return logit, np.c_[(moved - logit) / STEP, gradient]

    logit, slopes, in_sd = _averaged(at, sd) if sd.any() else (*at(sd), 0.0)
    gradient = slopes[:, 1:] + slopes[:, :1] * moves + in_sd * in_params
    return Values(logit, gradient, index, variance=variance * slopes[:, 0] ** 2).prediction(
        estimate
    )


def if_occupied(spec: Spec, params: Array, visits: Trials) -> tuple[Array, Array]:
    """Give the log-probability of each site's visits if it is occupied, and its gradient."""
    predictor, latent = at_occupied_sites(visits, spec.predictor(visits), spec.past)
    sites, own = (
        np.arange(len(visits.lengths)),
        spec.parameters.positions(*predictor.parameters.blocks),
    )
    likelihood, gradient = (
        series_likelihood(predictor, latent, visits.x[None], sites),
        np.zeros((len(sites), len(params))),
    )
    (value,), (gradient[:, own],) = likelihood.contributions(params[None, own])
    return value, gradient


def _long_run(
    spec: Spec, params: Array, visits: Trials, shift: Array | float
) -> tuple[Array, Array]:
    """Give each row's steady rate, that of a site's only visit, as a logit with its gradient."""
    places, none = visits.position, np.empty((0, len(visits.x)))
    factors = none if visits.factors is None else visits.factors
    columns = np.vstack(
        [visits.offset[places] + shift, visits.covariates[:, places], factors[:, places]]
    )
    known = visits.known[places] & ~np.isnan(columns).any(axis=0)
    columns, codes = np.nan_to_num(columns), [visits.context.codes(n) for n in visits.columns]
    traits = np.vstack([columns, *(own[places] for own in codes)])
    _, first, kind = np.unique(traits, axis=1, return_index=True, return_inverse=True)
    offset, covariates, factors = np.split(
        columns.T[first], [1, 1 + len(visits.covariates)], axis=1
    )
    n, kind = len(first), kind.ravel()
    alone = Trials.of(pd.DataFrame(index=range(n)), np.zeros(n), np.arange(n))
    alone = replace(alone, columns={n: v[places[first]] for n, v in visits.columns.items()})
    sources = dict.fromkeys(visits.sources, np.zeros(n))
    alone = alone.including(covariates, offset[:, 0], factors if factors.size else None, sources)
    hit, miss = (if_occupied(spec, params, replace(alone, x=np.full(n, x))) for x in (0.5, -0.5))
    return np.where(known, (hit[0] - miss[0])[kind], np.nan), (hit[1] - miss[1])[kind]


def seen_sites(visits: Trials) -> Array:
    """Mark, in label order, the sites with a detection."""
    return visits.layout.sums(visits.x > 0)[visits.places] > 0


def given_history(
    spec: Spec, data: Data, estimate: Estimate, prior: Values | None = None
) -> Prediction:
    """Add the log-probability of seeing nothing to a `prior`, which is by default psi's logit."""
    prior, visits = prior or state_values(spec, data, estimate).as_logits(), data.visits
    evidence, slope = (part[visits.places] for part in if_occupied(spec, estimate.finite, visits))
    found = replace(prior, value=prior.value + evidence, gradient=prior.gradient + slope)
    return surely_where(seen_sites(visits), found, estimate)


def surely_where(seen: Array, values: Values, estimate: Estimate) -> Prediction:
    """Predict occupancy, which a detection puts beyond doubt."""
    gradient = np.where(seen[:, None], 0.0, values.gradient)
    found = replace(values, value=np.where(seen, 0.0, values.value), gradient=gradient)
    prediction = found.prediction(estimate)
    return replace(prediction, logit=np.where(seen, np.inf, prediction.logit))


def posterior_values(
    data: Data,
    likelihood: Batch,
    inward: Array,
    read: Callable[[dict[str, Array]], Array],
    estimate: Estimate,
) -> Values:
    """`read` a value for each site from its posterior means, and differentiate it numerically."""
    point = inward @ estimate.finite
    sizes = np.ones(len(point))
    sizes[: len(data.visits.covariates)] = np.abs(data.visits.covariates).max(axis=1)
    for block, sites in likelihood.latent.site_predictors.items():
        sizes[likelihood.parameters[block]] = np.abs(sites.covariates).max(axis=1)
    steps = np.diag(5e-4 / np.maximum(sizes, 1e-8))
    lower, upper = likelihood.parameters.bounds
    up, down = np.minimum(point + steps, upper), np.maximum(point - steps, lower)
    blocks = (next(likelihood.logits(params[None])) for params in (point, *up, *down))
    value, *moved = (read(likelihood.latent.means(b))[0, data.visits.places] for b in blocks)
    gradient = np.subtract(*np.split(np.array(moved), 2)).T / (up - down).diagonal() @ inward
    known = complete(data.design)
    return Values(np.where(known, value, np.nan), gradient, data.visits.labels)


def given_groups(
    prior: Values, data: Data, likelihood: Batch, inward: Array, estimate: Estimate
) -> Prediction:
    """Give each sequence's occupancy given its own history, and those that are linked to it."""

    def read(means: dict[str, Array]) -> Array:
        return special.logit(np.clip(means["occupied"], 1e-300, 1 - 1e-9))

    found = posterior_values(data, likelihood, inward, read, estimate)
    # Differences cannot follow a psi that has run off to a boundary, but its own predictor can.
    edge = ~np.isfinite(prior.prediction(estimate).logit)
    prior = prior.as_logits()
    found.value[edge], found.gradient[edge] = prior.value[edge], prior.gradient[edge]
    return surely_where(data.surely, found, estimate)

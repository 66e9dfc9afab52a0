"""Predictions of the occupancy regression: psi, p, and psi given a site's history."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference import Link, Prediction
from binaryseq.inference.fitting import Estimate
from binaryseq.latent import Batch, series_likelihood
from binaryseq.series import ABSENT, LINKS, Trials
from occupancy.detection import OF_P, Intercepts, Mixed, Occupied, at_occupied_sites, site_predictor
from occupancy.regression.core.inputs import Data, Spec, new_visits
from occupancy.regression.core.table import complete

type Target = Literal["psi", "p", "conditional", "linear"]
type Rows = Data | pd.DataFrame

# The cloglog comes as near to 1 as the logit does at a third of the distance.
REACH = {"logit": 1.0, "cloglog": 3.0}


@dataclass(frozen=True, eq=False)
class Values:
    """A predictor at the finite point of an estimate, with its gradient in all the parameters.

    One that is not `direct` is the logit of a chance that is worked out from other predictors.
    """

    value: Array
    gradient: Array
    index: pd.Index
    link: Link = "logit"
    direct: bool = False

    def prediction(self, estimate: Estimate) -> Prediction:
        """Take limits: infinite where the estimate diverges, NaN where it is not determined."""
        known = ~np.isnan(self.value)
        gradient = np.where(known[:, None], self.gradient, 0.0)
        if estimate.flat.size and not self.direct:  # a chance may have reached its limit already
            moves = 4 * special.expit(self.value) * special.expit(-self.value)
            gradient = estimate.settled(gradient, moves)
        limit, error = estimate.linear(gradient, REACH.get(self.link, 1.0))
        value = np.where(known & ~np.isfinite(limit), limit, self.value)
        return Prediction(
            value,
            np.where(np.isfinite(value), error, np.nan),
            self.index,
            gradient=gradient,
            loose=estimate.loose(gradient),
            df=estimate.least_df(gradient),
            link=self.link,
        )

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


def detection_values(spec: Spec, visits: Trials, estimate: Estimate) -> Values:
    """Give the predictor of each input row's detection, given the earlier ones."""
    value, gradient = spec.detection.logits(visits, spec.parameters, estimate.finite)
    value, rows = np.where(visits.known, value, np.nan), visits.position
    return Values(value[rows], gradient[rows], visits.index, spec.links[1], direct=True)


def _kinds(spec: Spec, block: str, source: Rows, index: pd.Index) -> Array:
    """Mark the SD of a term for each predicted site or visit."""
    if not isinstance(source, Data):
        frame = source if len(source) == len(index) else source.loc[index]
        return spec.terms[block].design.transform(frame)[0]
    kinds = source.groups[block].kinds
    return kinds[source.visits.row_codes] if block == OF_P else kinds


def over_intercepts(
    spec: Spec, block: str, source: Rows, values: Values, estimate: Estimate
) -> Prediction:
    """Average a probability over the random intercept of this block, if there is one."""
    if block not in spec.terms:
        return values.prediction(estimate)
    kinds, where = _kinds(spec, block, source, values.index), spec.parameters[block]
    sd, link = kinds @ estimate.finite[where], LINKS[values.link]
    step = 0.5 / np.nanmax(sd, initial=1.0)  # the trapezoid rule is then good to 1e-8
    sums = np.zeros((4, len(sd)))
    for u in np.arange(-7 // step, 7 // step + 2) * step:
        restated = link.logits(values.value + sd * u)
        p, q = special.expit(restated.logit), special.expit(-restated.logit)
        slope = restated.chain(p * q, 0.0)[0]
        sums += np.exp(-u * u / 2) * np.array([p, q, slope, slope * u])
    p, q = sums[:2] + 1e-300
    slope, in_sd = sums[2:] * (1 / p + 1 / q)
    # A probability that has underflowed still moves with its predictor.
    gradient = values.gradient * np.where(np.minimum(p, q) < 1e-250, 1.0, slope)[:, None]
    gradient[:, where] = kinds * in_sd[:, None]
    return Values(np.log(p) - np.log(q), gradient, values.index).prediction(estimate)


def detection_chances(spec: Spec, source: Rows, estimate: Estimate) -> Prediction:
    if isinstance(source, Data):
        visits = source.visits
    else:
        follows = bool(spec.detection.schemes) and spec.past is None and spec.response in source
        visits = new_visits(spec, source, follows)
    if spec.past is None:
        values = detection_values(spec, visits, estimate)
        return over_intercepts(spec, OF_P, source, values, estimate)
    kinds = _kinds(spec, OF_P, source, visits.index) if OF_P in spec.terms else None
    return _long_run(spec, estimate.finite, visits, kinds).prediction(estimate)


def if_occupied(
    spec: Spec, params: Array, visits: Trials, kinds: Array | None = None
) -> tuple[Array, Array]:
    """Give the log-probability of each site's visits if it is occupied, and its gradient.

    With `kinds`, each site has a random intercept of p.
    """
    predictor, latent = at_occupied_sites(visits, spec.predictor(visits), spec.past)
    sites, blocks = np.arange(len(visits.lengths)), [*predictor.parameters.blocks]
    if kinds is not None:
        sure = site_predictor(np.zeros((len(sites), 0)), np.full(len(sites), -ABSENT), sites >= 0)
        latent = Mixed.of(Occupied(sure, latent), predictor, [Intercepts(OF_P, sites, kinds.T)])
        blocks.append(OF_P)
    likelihood = series_likelihood(predictor, latent, visits.x[None], sites)
    own, gradient = spec.parameters.positions(*blocks), np.zeros((len(sites), len(params)))
    (value,), (gradient[:, own],) = likelihood.contributions(params[None, own])
    return value, gradient


def _long_run(spec: Spec, params: Array, visits: Trials, kinds: Array | None) -> Values:
    """Give the logit of the steady rate at each visit's covariates: that of a site's only visit."""
    places, none = visits.position, np.empty((0, len(visits.x)))
    own = [
        visits.covariates,
        visits.offset[None],
        none if visits.factors is None else visits.factors,
    ]
    columns = np.vstack([np.vstack(own)[:, places], *([] if kinds is None else [kinds.T])])
    known = visits.known[places] & ~np.isnan(columns).any(axis=0)
    rows, kind = np.unique(np.nan_to_num(columns), axis=1, return_inverse=True)
    covariates, offset, factors, rest = np.split(rows.T, np.cumsum([*map(len, own)]), axis=1)
    n, kind, kinds = rows.shape[1], kind.ravel(), None if kinds is None else rest
    alone = Trials.of(pd.DataFrame(index=range(n)), np.zeros(n), np.arange(n))
    sources = dict.fromkeys(visits.sources, np.zeros(n))
    alone = alone.including(covariates, offset[:, 0], factors if factors.size else None, sources)
    hit, miss = (
        if_occupied(spec, params, replace(alone, x=np.full(n, x)), kinds) for x in (0.5, -0.5)
    )
    value = np.where(known, (hit[0] - miss[0])[kind], np.nan)
    return Values(value, (hit[1] - miss[1])[kind], visits.index)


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
    places: Array,
    read: Callable[[dict[str, Array]], Array],
    estimate: Estimate,
) -> Values:
    """`read` a value for each site from its posterior means, and differentiate it numerically."""
    point = estimate.finite[places]
    sizes = np.ones(len(point))
    sizes[: len(data.visits.covariates)] = np.abs(data.visits.covariates).max(axis=1)
    sizes[likelihood.parameters["state"]] = np.abs(likelihood.latent.sites.covariates).max(axis=1)
    steps = np.diag(5e-4 / np.maximum(sizes, 1e-8))
    lower, upper = likelihood.parameters.bounds
    up, down = np.minimum(point + steps, upper), np.maximum(point - steps, lower)
    blocks = (next(likelihood.logits(params[None])) for params in (point, *up, *down))
    value, *moved = (read(likelihood.latent.means(b))[0, data.visits.places] for b in blocks)
    gradient = np.empty((len(value), len(point)))
    gradient[:, places] = np.subtract(*np.split(np.array(moved), 2)).T / (up - down).diagonal()
    known = complete(data.design)
    return Values(np.where(known, value, np.nan), gradient, data.visits.labels)


def given_groups(
    spec: Spec, data: Data, likelihood: Batch, places: Array, estimate: Estimate
) -> Prediction:
    """Give each site's occupancy given its own history, and those of the others in its groups."""

    def read(means: dict[str, Array]) -> Array:
        return special.logit(np.clip(means["occupied"], 1e-300, 1 - 1e-9))

    found, prior = (
        posterior_values(data, likelihood, places, read, estimate),
        state_values(spec, data, estimate),
    )
    # Differences cannot follow a psi that has run off to a boundary, but its own predictor can.
    edge = ~np.isfinite(prior.prediction(estimate).logit)
    prior = prior.as_logits()
    found.value[edge], found.gradient[edge] = prior.value[edge], prior.gradient[edge]
    return surely_where(seen_sites(data.visits), found, estimate)

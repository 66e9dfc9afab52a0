"""Predictions of the occupancy regression: psi, p, and psi given a site's history."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_option
from binaryseq.frames import column
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Estimate
from binaryseq.latent import series_likelihood
from binaryseq.series import Trials, new_response, new_trials
from occupancy.detection import at_occupied_sites
from occupancy.regression.inputs import Data, Spec, site_values
from occupancy.survey import as_detections, read_visits

Target: TypeAlias = Literal["psi", "p", "conditional"]


@dataclass(frozen=True, eq=False)
class _Logits:
    """Logits at the finite point of an estimate, with their gradients in all the parameters."""

    value: Array
    gradient: Array
    index: pd.Index

    def prediction(self, estimate: Estimate) -> Prediction:
        """Take limits: infinite where the estimate diverges, NaN where it is not determined."""
        known = ~np.isnan(self.value)
        gradient = np.where(known[:, None], self.gradient, 0.0)
        limit, error = estimate.linear(gradient)
        value = np.where(known & ~np.isfinite(limit), limit, self.value)
        error, loose = np.where(np.isfinite(value), error, np.nan), estimate.loose(gradient)
        return Prediction(value, error, self.index, gradient=gradient, loose=loose)


def _detection_logits(spec: Spec, params: Array, visits: Trials) -> tuple[Array, Array]:
    """Give the logit of p and its gradient, in the flat order of the visits."""
    value, gradient = spec.detection.logits(visits, spec.parameters, params)
    return np.where(visits.known, value, np.nan), gradient


def _new_visits(spec: Spec, frame: pd.DataFrame, history: bool) -> Trials:
    detection = spec.detection
    if not history:  # each row is a site's first visit
        first = replace(detection, keys={"groups": None, "order": None}, gaps="ignore")
        sources = {s.of for s in detection.schemes.values()} - {None, *frame.columns}
        frame, n = frame.assign(**dict.fromkeys(sources, np.nan)), len(frame)
        return new_trials(first, frame, np.full(n, np.nan), np.arange(n), None)
    y = as_detections(read_visits(new_response(detection, frame)))
    return new_trials(detection, frame, y, None, None)


def predictions(
    spec: Spec, source: Data | pd.DataFrame, which: Target, estimate: Estimate
) -> Prediction:
    """Predict for the model's own data, or for new rows."""
    check_option("which", which, Target)
    params = estimate.finite
    if which == "psi":
        return _site_logits(spec, params, source).prediction(estimate)
    if isinstance(source, Data):
        visits = source.visits
    else:
        follows = bool(spec.detection.schemes) and spec.past is None and spec.response in source
        visits = _new_visits(spec, source, which == "conditional" or follows)
    if which == "p":
        find = _detection_logits if spec.past is None else _long_run_logits
        value, gradient = (part[visits.position] for part in find(spec, params, visits))
        return _Logits(value, gradient, visits.index).prediction(estimate)

    if not isinstance(source, Data):
        frame = source if len(source) == len(visits.index) else source.loc[visits.index]
        columns = {name: column(frame, name, "new data") for name in spec.occupancy.variables}
        source = pd.DataFrame(site_values(columns, visits), index=visits.labels)
    evidence, slope = (part[visits.places] for part in _if_occupied(spec, params, visits))
    seen = visits.layout.sums(visits.x > 0)[visits.places] > 0
    return _given_history(_site_logits(spec, params, source), evidence, slope, seen, estimate)


def _if_occupied(spec: Spec, params: Array, visits: Trials) -> tuple[Array, Array]:
    """Give the log-probability of each site's visits if it is occupied, and its gradient."""
    parts = at_occupied_sites(visits, spec.detection.predictor(visits), spec.past)
    likelihood = series_likelihood(*parts, visits.x[None], np.arange(len(visits.lengths)))
    own, gradient = spec.parameters.others("psi"), np.zeros((len(visits.lengths), len(params)))
    (value,), (gradient[:, own],) = likelihood.contributions(params[None, own])
    return value, gradient


def _long_run_logits(spec: Spec, params: Array, visits: Trials) -> tuple[Array, Array]:
    """Give the logit of the steady rate at each visit's covariates: that of a site's only visit."""
    columns = np.vstack([visits.covariates, visits.offset])
    rows, kind = np.unique(columns, axis=1, return_inverse=True)
    n, kind = rows.shape[1], kind.ravel()
    alone = Trials.of(pd.DataFrame(index=range(n)), np.zeros(n), np.arange(n))
    alone = alone.including(rows[:-1].T, rows[-1], None, dict.fromkeys(visits.sources, np.zeros(n)))
    hit, miss = (_if_occupied(spec, params, replace(alone, x=np.full(n, x))) for x in (0.5, -0.5))
    return np.where(visits.known, (hit[0] - miss[0])[kind], np.nan), (hit[1] - miss[1])[kind]


def _given_history(
    prior: _Logits, evidence: Array, slope: Array, seen: Array, estimate: Estimate
) -> Prediction:
    """Add the log-probability of seeing nothing. A site with a detection is surely occupied."""
    gradient = np.where(seen[:, None], 0.0, prior.gradient + slope)
    found = _Logits(np.where(seen, 0.0, prior.value + evidence), gradient, prior.index)
    prediction = found.prediction(estimate)
    return replace(prediction, logit=np.where(seen, np.inf, prediction.logit))


def _site_logits(spec: Spec, params: Array, source: Data | pd.DataFrame) -> _Logits:
    if isinstance(source, Data):
        design, offset, index = source.design, source.offset, source.visits.labels
    else:
        (design, offset), index = spec.occupancy.transform(source), source.index
    gradient = np.zeros((len(design), len(params)))
    gradient[:, spec.parameters["psi"]] = design
    return _Logits(gradient @ params + offset, gradient, index)

"""One-step-ahead probabilities of the sequential model."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from binaryseq.inference.estimate import Estimate
from binaryseq.inference.options import Array, check_option
from binaryseq.inference.prediction import Prediction
from binaryseq.likelihood import Structure
from binaryseq.quadrature import CLIP, modes
from binaryseq.spec import Spec
from binaryseq.trials import Trials
from binaryseq.tuned import logit_derivatives

Effects: TypeAlias = Literal["sequence", "typical"]


def regressors(spec: Spec, data: Trials, params: Array) -> Array:
    """Give the (trials, k) derivatives of the logit in the parameters; sigma's column is 0."""
    history = data.history(spec.schemes)
    columns = [data.covariates, history.at(params[spec.tuning]).columns(data.x[None])[0]]
    if len(spec.tuning):
        unit = np.ones(history.width)
        structure = Structure(history, data.covariates, data.offset, data.known, unit, unit, data.x)
        columns.append(logit_derivatives(structure, data.x, params)[0])
    return np.concatenate([*columns, np.zeros((int(spec.random), len(data.x)))]).T


def fixed_logits(spec: Spec, data: Trials, params: Array, design: Array) -> Array:
    linear = len(spec.covariates) + len(spec.coefficients)
    return design[:, :linear] @ params[:linear] + data.offset


def intercepts(data: Trials, eta: Array, sigma: float) -> Array:
    """Give each sequence's posterior mode of its random intercept, in the layout's order."""
    odds, ones = np.exp(np.clip(eta, -CLIP, CLIP)) * data.used, data.used & (data.x > 0)
    found = [
        modes(part.of(odds), part.of(ones).sum(axis=1), np.full(len(part.of(odds)), sigma), 1e-9)[0]
        for part in data.layout.rectangles
    ]
    return sigma * np.concatenate(found)


def predictions(spec: Spec, data: Trials, estimate: Estimate, effects: Effects) -> Prediction:
    check_option("effects", effects, Effects)
    params = estimate.finite
    design = regressors(spec, data, params)
    eta = fixed_logits(spec, data, params, design)
    limit = estimate.linear(np.where(np.isin(np.arange(len(params)), spec.tuning), 0.0, design))[0]
    extra = np.zeros(len(eta))
    if spec.random and effects == "sequence" and params[-1] > 0:
        # The intercept is uncertain itself, and moves when the parameters do.
        layout, sigma = data.layout, params[-1]
        shift = intercepts(data, eta, sigma)[layout.owner]
        eta = eta + shift
        weight = special.expit(eta) * special.expit(-eta) * data.used
        extra = 1 / (sigma**-2 + layout.sums(weight))[layout.owner]
        design = design - extra[:, None] * layout.sums(design.T * weight).T[layout.owner]
        design[:, -1] = 2 * shift * extra / sigma**3
    error = np.sqrt(estimate.linear(design)[1] ** 2 + extra)
    eta = np.where(data.known, np.where(np.isfinite(limit), eta, limit), np.nan)
    return Prediction(eta[data.position], error[data.position], data.index)

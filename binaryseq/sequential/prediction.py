"""One-step-ahead probabilities of the sequential model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array, check_option, show
from binaryseq.frames import index_state, match, rebuilt, restore_index
from binaryseq.inference import Prediction
from binaryseq.inference.fitting import Estimate
from binaryseq.latent import CLIP, modes
from binaryseq.sequential.inputs import Spec
from binaryseq.sequential.parts import SequentialParts
from binaryseq.series import Trials

Effects: TypeAlias = Literal["sequence", "typical"]


@dataclass(frozen=True, eq=False)
class Shifts:
    """The random intercepts of the fitted sequences."""

    labels: pd.Index
    shift: Array  # each one's posterior mode
    variance: Array  # its variance at given parameters
    pull: Array  # (sequences, k): the sum over its trials of p (1 - p) times the regressors

    def state(self) -> dict[str, Any]:
        return vars(self) | {"labels": index_state(self.labels)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Shifts:
        return rebuilt(cls, state, labels=restore_index(state["labels"]))


# From parameters to the intercepts of the model's own sequences, if they are known.
Source: TypeAlias = Callable[[Array], Shifts | None]


def _logits(spec: Spec, data: Trials, params: Array) -> tuple[Array, Array, float]:
    """Give those of a typical sequence, their (trials, k) gradients, and sigma or 0."""
    sigma = float(params[spec.parameters["sigma"]].sum())
    return *spec.logits(data, spec.parameters, params), sigma


def own_intercepts(parts: SequentialParts, params: Array) -> Shifts:
    """Find the posterior mode of each of the model's own sequences."""
    data, (eta, design, sigma) = parts.data, _logits(parts.spec, parts.data, params)
    odds, ones = np.exp(np.clip(eta, -CLIP, CLIP)) * data.used, data.used & (data.x > 0)
    blocks = ((part.of(odds), part.of(ones).sum(axis=1)) for part in data.layout.rectangles)
    found = [modes(block, count, np.full(len(block), sigma), 1e-9)[0] for block, count in blocks]
    layout, shift = data.layout, sigma * np.concatenate(found)
    weight = _variance(eta + shift[layout.owner]) * data.used
    variance, pull = sigma**2 / (1 + sigma**2 * layout.sums(weight)), layout.sums(design.T * weight)
    return Shifts(data.labels, *(part[data.places] for part in (shift, variance, pull.T)))


def _variance(eta: Array) -> Array:
    return special.expit(eta) * special.expit(-eta)


def _so_far(data: Trials, eta: Array, design: Array, sigma: float) -> tuple[Array, Array, Array]:
    """Give, at each trial, what `Shifts` would hold for the earlier trials of its sequence."""
    first = data.layout.starts[data.layout.owner]

    def earlier(values: Array) -> Array:
        sums = np.cumsum(values * data.used, axis=-1) - values * data.used
        return sums - sums[..., first]

    # The posterior's slope falls with the intercept; its zero lies between two of these.
    nodes = np.sinh(np.linspace(-1, 1, 201) * np.arcsinh(40))
    ones, shift = earlier(1.0 * (data.x > 0)), np.full(len(eta), nodes[0])
    before = ones - earlier(special.expit(eta + nodes[0])) - nodes[0] / sigma**2
    for low, high in pairwise(nodes):
        slope = ones - earlier(special.expit(eta + high)) - high / sigma**2
        shift += (high - low) * np.clip(before / (before - slope), 0, 1)
        before = slope
    weight = _variance(eta + shift)
    return shift, 1 / (sigma**-2 + earlier(weight)), earlier(design.T * weight).T


def _effects(
    data: Trials, eta: Array, design: Array, sigma: float, fitted: Shifts | None
) -> list[Array]:
    """Take the intercepts of known sequences from the fit, and learn the others trial by trial."""
    if fitted is None:
        return list(_so_far(data, eta, design, sigma))
    same = data.labels is fitted.labels
    known = np.arange(len(data.labels)) if same else match(data.labels, fitted.labels)
    known = known[data.sequence][data.layout.owner]
    parts = [part[known] for part in (fitted.shift, fitted.variance, fitted.pull)]
    if (known < 0).any():
        for part, new in zip(parts, _so_far(data, eta, design, sigma), strict=True):
            part[known < 0] = new[known < 0]
    return parts


def predictions(
    spec: Spec, data: Trials, fitted: Source, effects: Effects, estimate: Estimate
) -> Prediction:
    """Predict each trial of `data`."""
    check_option("effects", effects, Effects)
    params = estimate.finite
    eta, design, sigma = _logits(spec, data, params)
    linear = design.copy()
    linear[:, spec.parameters["tuning"]] = 0.0
    limit, variance = estimate.linear(linear)[0], np.zeros(len(eta))
    limit[np.isnan(limit) & ~estimate.loose(design)] = 0.0  # the tuning parameters make up for it
    if effects == "sequence" and sigma > 0:
        # The intercept is uncertain itself, and moves when the parameters do.
        shift, variance, pull = _effects(data, eta, design, sigma, fitted(params))
        eta, design = eta + shift, design - variance[:, None] * pull
        design[:, spec.parameters["sigma"]] = (2 * shift * variance / sigma**3)[:, None]
    error = np.sqrt(estimate.linear(design)[1] ** 2 + variance)
    eta = np.where(data.known, np.where(np.isfinite(limit), eta, limit), np.nan)
    rows, name = data.position, f"P({spec.response} = {show(spec.coding[1])})"
    loose = (estimate.loose(design) | estimate.loose(linear)) & data.known
    gradient = design[rows] if loose.any() else None
    return Prediction(eta[rows], error[rows], data.index, name, gradient, loose[rows])

"""The psychometric curve after each of the two responses, and the binned data under it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_fraction
from binaryseq.inference import Prediction, from_probability
from binaryseq.inference.fitting import Estimate
from binaryseq.likelihood.latent import chance_of, response_at
from binaryseq.sequential.core import SequentialParts, Source, Spec, logits, own_slopes
from binaryseq.sequential.covariates import (
    columns_at,
    covariate_names,
    covariate_values,
    described,
    entered,
    history_columns,
    partners,
)
from binaryseq.tables import Variable, as_numbers, from_numbers, match

# A curve is averaged over evenly spaced trials: at most this many, times the parameters.
AVERAGED = 20_000
BINS = 12
# The data at a value that no trial has are those within so many SDs of it.
NEAR = 0.5


class Curves(NamedTuple):
    """For each last response, the fitted curve with its band, and the binned data."""

    fitted: dict[Any, pd.DataFrame]
    observed: dict[Any, pd.DataFrame]
    about: Variable
    values: Array  # the covariate's, in the trials that are shown
    held: dict[str, Any]  # the covariates that it interacts with, at their usual values
    averaged: list[str]  # those that keep each trial's own
    near: list[str]  # those whose value the binned data come near, and do not have


def _matching(parts: SequentialParts, at: Mapping[str, Any]) -> tuple[Array, list[str]]:
    """Mark the trials that have these values. Also list the numbers that they only come near."""
    shown, near = parts.data.used, list[str]()
    for name, value in at.items():
        about, values = described(parts.spec, name), covariate_values(parts, name)
        if "choices" in about:
            shown = shown & (values == match([value], about["choices"])[0])
            continue
        distance = np.abs(values - as_numbers(pd.Series([value], name=name), "at")[0])
        spread = np.nanstd(values[parts.data.used])
        if not (same := distance <= 1e-9 * spread)[parts.data.used].any():
            same, near = distance <= NEAR * spread, [*near, name]
        shown = shown & same
    return shown, near


def _histories(parts: SequentialParts, params: Array, last: Array) -> tuple[Array, Array]:
    """Give each scheme's history, and how it moves with the last response within a sequence."""
    spec, data = parts.spec, parts.data
    histories = history_columns(parts, params)
    counts = np.maximum(data.layout.sums(last != 0), 1)
    centred = (last - (data.layout.sums(last) / counts)[data.layout.owner]) * (last != 0)
    own = [scheme.of is None for scheme in spec.schemes.values()]
    return histories, histories @ centred / max(centred @ centred, 1e-9) * own


def _design_at(
    parts: SequentialParts, design: Array, histories: Array, trials: Array, values: dict[str, Any]
) -> Array:
    """Give the (grid, trials, k) columns of some trials, at these histories and covariates."""
    spec, data, size = parts.spec, parts.data, max(map(np.size, values.values()))
    found = np.repeat(design[None, trials], size, axis=0)
    places, each = spec.parameters.positions("covariates"), {}
    for name, value in values.items():
        each[name] = value if np.ndim(value) else [value] * size
    if spec.design is None:
        for name, value in each.items():
            found[..., spec.covariates.index(name)] = np.array(value)[:, None]
    else:
        changed = entered(spec.design, each)
        found[..., places[changed]] = columns_at(spec.design, each)[:, None, changed]
    factors = np.ones((size, len(trials), 1))
    if spec.dependence is not None and data.factors is not None:
        factors, changed = factors * data.factors.T[trials], entered(spec.dependence, each)
        factors[..., changed] = columns_at(spec.dependence, each)[:, None, changed]
    products = histories.T[trials, :, None] * factors[:, :, None]
    found[..., spec.parameters["dependence"]] = products.reshape(size, len(trials), -1)
    return found


def effect_curves(
    parts: SequentialParts,
    estimate: Estimate,
    fitted: Source,
    variable: str,
    at: Mapping[str, Any],
    alpha: float,
) -> Curves:
    """Set a covariate and the last response in every trial, and average the probabilities.

    Both curves are over the same trials, so subjects who favour one response do not part them.
    """
    check_fraction("alpha", alpha)
    spec, data, params = parts.spec, parts.data, estimate.finite
    about, values = described(spec, variable), covariate_values(parts, variable)
    designs = [*filter(None, (spec.design, spec.dependence))]
    own_lags = [n for d in designs for n, of in d.lagged.items() if of == (spec.response, 1)]
    own_lags = [name for name in own_lags if name != variable]
    given, held = [variable, *at, *own_lags], dict[str, Any]()
    for part in designs:
        held |= {name: part.typical[name] for name in partners(part, given)}
    last = np.where(data.seen() > 0, np.roll(data.x, 1), 0.0)
    known = parts.plain_trials & ~np.isnan(values)
    shown, near = _matching(parts, held | dict(at))
    shown = shown & known
    trials = np.flatnonzero(shown if shown.any() else known)
    grid = np.linspace(values[trials].min(), values[trials].max(), 60)
    grid = np.arange(len(about["choices"])) if "choices" in about else grid
    setting = {**held, **at, variable: about.get("choices") or from_numbers(grid, about)}
    trials = trials[:: len(trials) * len(params) // AVERAGED + 1]

    (eta, _, _), design = logits(spec, data, fitted, "sequence", params)
    coefficients = np.tile(params, (len(trials), 1))
    groups = fitted(params) if spec.terms or spec.unit_slopes.keys else None
    for j in spec.parameters.positions("covariates", "dependence"):
        for departures, _, codes in own_slopes(parts, groups, parts.names[j]):
            coefficients[:, j] += departures[codes[trials]]
    histories, moves = _histories(parts, params, last)
    others = [name for name in covariate_names(spec) if name not in (*given, *held)]
    curves = Curves({}, {}, about, values[shown], held, others, near)
    sequences = data.layout.sums(shown & (last != 0))
    for label, response in zip(spec.coding, (-0.5, 0.5), strict=True):
        # Each sequence weighs the same in the data after either response.
        after, layout = shown & (last == response), data.layout
        weights = (sequences / np.maximum(layout.sums(after), 1))[layout.owner]
        rows = pd.DataFrame({"value": values, "share": data.x > 0, "weight": weights})[after]
        curves.observed[label] = _binned(rows, values[shown])
        moved = histories + moves[:, None] * (response - last)
        columns = _design_at(parts, design, moved, trials, setting | dict.fromkeys(own_lags, label))
        logit = eta[trials] + ((columns - design[trials]) * coefficients).sum(axis=2)
        curves.fitted[label] = _averaged(spec, estimate, logit, columns, grid).summary_frame(alpha)
    return curves


def _averaged(spec: Spec, estimate: Estimate, eta: Array, design: Array, grid: Array) -> Prediction:
    """Average (grid, trials) logits as probabilities. Their `design` has a last axis more."""
    lapse, link = spec.parameters["lapse"], spec.inverse_link
    chance, slope = chance_of(link, eta, rates := estimate.finite[lapse])
    gradient = np.einsum("gt,gtk->gk", slope, design) / design.shape[1]
    for j, score in enumerate(response_at(link, eta, np.ones(1), np.ones(1), rates).rate_scores):
        gradient[:, lapse.start + j] = (score * chance).mean(axis=1)
    found = from_probability(chance.mean(axis=1), estimate.linear(gradient)[1], pd.Index(grid))
    return replace(found, df=estimate.least_df(gradient))


def _binned(rows: pd.DataFrame, everything: Array) -> pd.DataFrame:
    edges = np.unique(everything)
    if len(edges) > 2 * BINS:
        edges = np.quantile(everything, np.arange(1, BINS) / BINS)
    weighted = rows[["value", "share"]].assign(total=1.0).mul(rows["weight"], axis=0)
    bins = weighted.groupby(np.searchsorted(edges, rows["value"]))
    sums = bins.sum()
    return sums.div(sums.pop("total"), axis=0).assign(n=bins.size())

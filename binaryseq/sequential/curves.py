"""The psychometric curve after each of the two responses, and the binned data under it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_fraction, listing, show
from binaryseq.frames import (
    Variable,
    as_numbers,
    column,
    from_numbers,
    level_codes,
    match,
    without_marks,
)
from binaryseq.inference import Prediction, from_probability
from binaryseq.inference.fitting import Estimate
from binaryseq.mixed import chance_of, response_at
from binaryseq.sequential.core import SequentialParts, Source, Spec, logits, own_slopes
from binaryseq.series import scatter

# A curve is averaged over at most this many trials, evenly spaced.
AVERAGED = 4000
BINS = 12


class Curves(NamedTuple):
    """For each last response, the fitted curve with its band, and the binned data."""

    fitted: dict[Any, pd.DataFrame]
    observed: dict[Any, pd.DataFrame]
    about: Variable
    values: Array  # the covariate's, in the trials that are shown
    held: dict[str, Any]  # the covariates that it interacts with, at their usual values
    averaged: list[str]  # those that keep each trial's own


def _covariates(spec: Spec) -> list[str]:
    return (
        [*spec.design.variables]
        if spec.design
        else [n for n in spec.covariates if n != "Intercept"]
    )


def _values(parts: SequentialParts, variable: str) -> tuple[Variable, Array]:
    """Describe a covariate, and give its value in each row: a number, or the code of its level."""
    spec, data = parts.spec, parts.data
    variables, names = {} if spec.design is None else spec.design.variables, _covariates(spec)
    if variable not in names:
        raise ValueError(
            f"{show(variable)} is not among the covariates, which are [{listing(names)}]"
        )
    about = variables.get(variable, {"kind": "float", "levels": None})
    if variable in spec.covariates:
        return about, data.covariates[spec.covariates.index(variable), data.position]
    of, k = spec.design.lagged.get(variable, (variable, 0)) if spec.design else (variable, 0)
    given = without_marks(column(parts.table(data.index), of, "plot_effect"))
    values = (
        as_numbers(given, "plot_effect") if about["levels"] is None else level_codes(given, about)
    )
    return about, np.r_[values, np.nan][data.earlier(k)]


def _columns(spec: Spec, values: dict[str, Any]) -> tuple[Array, Array]:
    """Build the covariates at these values, and mark the columns that they enter."""
    if spec.design is None:
        table = pd.DataFrame(dict.fromkeys(spec.covariates, 0.0) | values)
        return table[spec.covariates].to_numpy(float), np.isin(spec.covariates, [*values])
    matrix = spec.design.transform(pd.DataFrame(spec.design.typical | values))[0]
    return matrix, np.any([spec.design.uses(name) for name in values], axis=0)


def effect_curves(
    parts: SequentialParts,
    estimate: Estimate,
    fitted: Source,
    variable: str,
    at: Mapping[str, Any],
    alpha: float,
) -> Curves:
    """Set a covariate to each value in every trial, and average the fitted probabilities."""
    check_fraction("alpha", alpha)
    spec, data, params = parts.spec, parts.data, estimate.finite
    about, by_row = _values(parts, variable)
    values = scatter(1.0 * by_row, data.position, len(data.x))
    shown = data.used & ~np.isnan(values)
    for name, value in at.items():  # the data are those that have the value, if any do
        other, codes = _values(parts, name)
        same = codes == (value if other["levels"] is None else match([value], other["levels"])[0])
        shown &= scatter(same | ~same.any(), data.position, len(shown))
    grid = np.linspace(values[shown].min(), values[shown].max(), 60)
    grid = np.arange(len(about["choices"])) if "choices" in about else grid
    matrix, changed = _columns(
        spec, {**at, variable: about.get("choices") or from_numbers(grid, about)}
    )

    (eta, _, _), design = logits(spec, data, fitted, "sequence", params)
    places = spec.parameters.positions("covariates")[changed]
    slopes = np.zeros((len(eta), changed.sum()))
    for slope, j in zip(slopes.T, places, strict=True):
        own = own_slopes(
            parts, fitted(params) if spec.terms or spec.unit_slopes.keys else None, parts.names[j]
        )
        slope += sum(departures[codes] for departures, _, codes in own)

    others = [name for name in _covariates(spec) if name != variable and name not in at]
    usual = {
        name: spec.design.typical[name]
        for name in others
        if spec.design and (spec.design.uses(name) & changed).any()
    }
    curves = Curves({}, {}, about, values[shown], usual, [n for n in others if n not in usual])
    last = np.where(data.seen() > 0, np.roll(data.x, 1), 0.0)
    sides = dict(zip(spec.coding, (last < 0, last > 0), strict=True))
    for label, after in sides.items():
        if not len(trials := np.flatnonzero(shown & after)):
            continue
        curves.observed[label] = _binned(values[trials], data.x[trials] > 0, values[shown])
        trials = trials[:: len(trials) // AVERAGED + 1]
        change = matrix[:, None, changed] - design[np.ix_(trials, places)]
        moved = eta[trials] + (change * (params[places] + slopes[trials])).sum(axis=2)
        curves.fitted[label] = _averaged(
            spec, estimate, moved, design[trials], grid, places, matrix[:, changed]
        ).summary_frame(alpha)
    return curves


def _averaged(
    spec: Spec,
    estimate: Estimate,
    eta: Array,
    design: Array,
    grid: Array,
    places: Array,
    columns: Array,
) -> Prediction:
    """Average (grid, trials) logits as probabilities. At `places` the design has `columns`."""
    lapse = spec.parameters["lapse"]
    chance, slope = chance_of(eta, rates := estimate.finite[lapse])
    in_rates = response_at(eta, np.ones(1), np.ones(1), rates[None]).in_rates()
    gradient = slope @ design / len(design)
    gradient[:, places] = slope.mean(axis=1)[:, None] * columns
    gradient[:, lapse] = (in_rates * chance[:, None]).mean(axis=2)
    found = from_probability(chance.mean(axis=1), estimate.linear(gradient)[1], pd.Index(grid))
    return replace(found, df=estimate.least_df(gradient))


def _binned(values: Array, ones: Array, everything: Array) -> pd.DataFrame:
    edges = np.unique(everything)
    if len(edges) > 2 * BINS:
        edges = np.quantile(everything, np.arange(1, BINS) / BINS)
    table = pd.DataFrame({"value": values, "share": ones}).groupby(np.searchsorted(edges, values))
    return table.mean().assign(n=table.size())

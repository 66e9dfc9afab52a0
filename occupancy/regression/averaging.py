"""Predictions averaged over several fitted models."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from binaryseq.basics import Array, Criterion
from binaryseq.inference import Candidates, Prediction, compare, from_probability, named
from occupancy.regression.prediction import Target


def average_predictions(
    results: Candidates, exog: Any = None, *, which: Target = "psi", criterion: Criterion = "aicc"
) -> Prediction:
    """Average the predicted probabilities of several fits, with the weights of `compare`.

    The standard error includes the spread between models.

    Parameters
    ----------
    results : list or dict of OccupancyResults
    exog, which
        As for `OccupancyResults.predict`.
    criterion : {"aicc", "aic", "bic"}

    Examples
    --------
    >>> from occupancy import Occupancy, average_predictions, to_long
    >>> sites = {"y": ["110", "010", "000", "011", "000", "000", "100"] * 3, "x": range(21)}
    >>> visits = to_long(sites, history="y")
    >>> fits = [Occupancy.from_formula(f, visits, site="site").fit() for f in ("y ~ 1", "y ~ x")]
    >>> average_predictions(fits, {"x": [10]}).predicted.round(2).tolist()
    [0.75]
    """
    fits = named(results)
    weights = compare(fits, criterion=criterion)["weight"].to_dict()
    weight = np.array([weights[name] for name in fits])
    parts = [fit.get_prediction(exog, which=which) for fit in fits.values()]
    if not all(part.index.equals(parts[0].index) for part in parts):
        raise ValueError("the fits label their rows differently; pass the same new data as exog")
    values = np.array([part.predicted for part in parts])
    errors = np.array([np.where(np.isinf(part.logit), 0.0, part.se) for part in parts])
    mean = np.clip(weight @ values, 0.0, 1.0)
    error = np.sqrt(weight @ (errors**2 + (values - mean) ** 2))
    limits = partial(_averaged_limits, parts, weight)
    return from_probability(mean, error, parts[0].index, limits)


def _averaged_limits(parts: list[Prediction], weight: Array, alpha: float) -> Array:
    """Average the models' own ends, in the rows that one of them puts on or next to a boundary."""
    rows = np.any([np.isnan(part.logit_se) | (np.abs(part.logit) > 20) for part in parts], axis=0)
    ends = np.tensordot(weight, [part.conf_int(alpha).to_numpy() for part in parts], 1)
    return np.where(rows[:, None], np.clip(ends, 0.0, 1.0), np.nan)

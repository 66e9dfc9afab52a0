"""Predictions and coefficients, averaged over models (Burnham and Anderson 2004)."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import (
    AmbiguousDataWarning,
    Array,
    Criterion,
    check_fraction,
    listing,
    warn,
)
from binaryseq.inference import (
    Candidates,
    Prediction,
    compare,
    from_probability,
    inverse_link,
    named,
    to_link,
)
from binaryseq.inference.testing import t_cutoff
from occupancy.regression.results import OccupancyResults


def _weights(fits: dict[Any, Any], criterion: Criterion) -> Array:
    weights = compare(fits, criterion=criterion)["weight"].to_dict()
    return np.array([weights[name] for name in fits])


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
    weight = _weights(fits, criterion)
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


def average_coefficients(
    results: Candidates,
    *,
    criterion: Criterion = "aicc",
    conditional: bool = False,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Average the coefficients of several fits, with the weights of `compare`.

    Parameters
    ----------
    results : list or dict of OccupancyResults
        Fits of one kind of model, with the same links, to the same visits.
    criterion : {"aicc", "aic", "bic"}
        What sets the weights.
    conditional : bool
        Whether to average over only the models that have the coefficient. By default it is 0 in
        the others, which shrinks one that has little support.
    alpha : float
        One less the level of the intervals.

    Returns
    -------
    DataFrame
        The ``estimate``; its ``se``, with the spread between models; Wald's ``ci_lower`` and
        ``ci_upper``; and the summed ``weight`` of the models that have it.

    Examples
    --------
    >>> from occupancy import Occupancy, average_coefficients, to_long
    >>> sites = {"y": ["110", "010", "000", "011", "000", "000", "100"] * 3, "x": range(21)}
    >>> visits = to_long(sites, history="y")
    >>> fits = [Occupancy.from_formula(f, visits, site="site").fit() for f in ("y ~ 1", "y ~ x")]
    >>> average_coefficients(fits).loc["psi:x", ["estimate", "weight"]].round(2).tolist()
    [-0.01, 0.22]
    """
    check_fraction("alpha", alpha)
    fits = named(results)
    if not all(isinstance(fit, OccupancyResults) for fit in fits.values()):
        raise TypeError("coefficients are averaged over models with formulas, such as Occupancy")
    if len({(type(fit), fit.model.parts.spec.links) for fit in fits.values()}) > 1:
        raise ValueError(
            "the fits differ in their kind or their links, so their coefficients are on different "
            "scales; use average_predictions"
        )
    tables = [_coefficients(fit) for fit in fits.values()]
    names = pd.concat(tables).index.unique()
    _warn_of_interactions(tables)
    values, errors, df = np.transpose([t.reindex(names, fill_value=0.0) for t in tables], (2, 0, 1))
    has, weight = np.array([names.isin(t.index) for t in tables]), _weights(fits, criterion)
    share = weight[:, None] * (has if conditional else np.ones(has.shape))
    with np.errstate(invalid="ignore"):  # an infinite estimate has no error
        mean = (share * values).sum(axis=0) / share.sum(axis=0)
        error = np.sqrt(
            (share * (errors**2 + (values - mean) ** 2)).sum(axis=0) / share.sum(axis=0)
        )
    margin = t_cutoff(alpha, np.where(has, df, np.inf).min(axis=0)) * error
    ends = {"ci_lower": mean - margin, "ci_upper": mean + margin}
    return pd.DataFrame({"estimate": mean, "se": error, **ends, "weight": weight @ has}, names)


def _coefficients(fit: Any) -> pd.DataFrame:
    """Leave out the variances, and the parameters of any weights."""
    parameters = fit.model.parts.parameters
    kept = ~parameters.marked("sigma", "correlation", "tuning")
    df = fit._estimate.least_df(np.eye(parameters.size))
    return pd.DataFrame({"estimate": fit.params, "se": fit.bse, "df": df})[kept]


def _warn_of_interactions(tables: list[pd.DataFrame]) -> None:
    """Beside an interaction, a slope is that where the other covariate is 0."""
    wider: dict[str, set[frozenset[str]]] = {}
    for table in tables:
        factors = {name: set(name.split(":")) for name in table.index}
        for name, own in factors.items():
            wider.setdefault(name, set()).add(frozenset(n for n, v in factors.items() if own < v))
    if mixed := [name for name, sets in wider.items() if len(sets) > 1]:
        warn(
            f"Only some of the models have {listing(mixed)} in an interaction, where it is the "
            "effect at 0 or at the first level of the other covariate. Unless that is centred, "
            "use average_predictions.",
            AmbiguousDataWarning,
        )

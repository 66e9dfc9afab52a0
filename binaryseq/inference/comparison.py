"""Ranking fitted models by information criteria."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Criterion, check_option, choices, listing
from binaryseq.inference.criteria import criteria
from binaryseq.inference.nesting import require_same_data
from binaryseq.inference.results import Results

Candidates = Mapping[Any, Results[Any]] | Iterable[Results[Any]]


def named(results: Candidates) -> dict[Any, Results[Any]]:
    """Give each fit a distinct name, and check that their likelihoods can be compared."""
    fits = list(results.values() if isinstance(results, Mapping) else results)
    if not fits or not all(isinstance(fit, Results) for fit in fits):
        raise TypeError("pass a list or a dict of fitted results")
    for fit in fits[1:]:
        require_same_data(fits[0].model.parts, fit.model.parts, "a comparison")
    if isinstance(results, Mapping):
        return dict(results)
    names = [fit._label for fit in fits]
    names = [n if names.count(n) == 1 else f"{n} #{j}" for j, n in enumerate(names, 1)]
    return dict(zip(names, fits, strict=True))


def _held_out(fits: Collection[Results[Any]], folds: int) -> list[float]:
    """Cross-validate all on the folds of the one whose units are the widest."""
    widest = min(fits, key=lambda fit: len(np.unique(fit.model.parts.separable(folds).codes)))
    own = widest.cross_validate(folds)
    return [
        float(own if fit is widest else fit.cross_validate(folds, groups=own.folds)) for fit in fits
    ]


def compare(results: Candidates, *, criterion: Criterion = "aicc", folds: int = 5) -> pd.DataFrame:
    """Rank models of the same responses, best first.

    Parameters
    ----------
    results : list or dict of results
        The keys of a dict name the rows.
    criterion : {"aicc", "aic", "bic", "cv"}
        What they are ranked by. "cv" adds that column: the held-out deviance, which is -2 times
        ``cross_validate``, on the same folds for all.
    folds : int
        How many, for "cv".

    Returns
    -------
    DataFrame
        ``k`` (free parameters), ``llf``, ``aic``, ``aicc``, ``bic``, and for the chosen criterion
        the difference from the best, ``delta``, and the Akaike ``weight``. Fits with a ``scale``
        have ``qaic``, ``qaicc`` and ``qbic`` instead, and the scale counts in ``k``.

    Examples
    --------
    >>> from binaryseq import Lag, SequentialLogit, compare
    >>> y = "0001111000011100000111110001"
    >>> fits = {k: SequentialLogit(y, weights=Lag(k)).fit() for k in (1, 2)}
    >>> compare(fits)["weight"].round(2).to_dict()
    {1: 0.96, 2: 0.04}
    """
    check_option("criterion", criterion, Criterion)
    fits = named(results)
    if len(scales := {fit.scale for fit in fits.values()}) > 1:
        raise ValueError(
            f"the fits have different scales ({listing(sorted(scales))}); give them all the c-hat "
            "of the fullest model"
        )
    rows = [criteria(fit.llf, fit.df_modelwc, fit.nobs, fit.scale) for fit in fits.values()]
    table = pd.DataFrame(rows, pd.Index(list(fits), tupleize_cols=False))
    table.insert(1, "llf", [fit.llf for fit in fits.values()])
    if criterion == "cv":
        table["cv"] = -2 * np.array(_held_out(fits.values(), folds)) / min(scales)
    elif not np.isfinite(table[criterion]).any():
        raise ValueError("AICc needs more observations than parameters plus one; use 'aic'")
    table["delta"] = table[criterion] - table[criterion].min()
    support = np.exp(-table["delta"] / 2)
    table["weight"] = support / support.sum()
    if scales != {1}:
        table = table.rename(columns={name: f"q{name}" for name in choices(Criterion)})
    return table.sort_values("delta", kind="stable")

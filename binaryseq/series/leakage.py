"""Finding a column that gives away the response which it helps to predict."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import Array

# A covariate with more values than this is cut into as many classes.
CLASSES = 20
# How unlikely the match with the response must be, were it chance.
ODDS = 1e5


def given_away(columns: dict[str, Array], covariates: Array, ones: Array) -> str:
    """Name any column, such as "correct", that the response and the covariates determine."""
    for cells in _partitions(covariates) if columns else ():
        for name, values in columns.items():
            if _determined(values, cells, ones):
                return name
    return ""


def _partitions(covariates: Array) -> Iterator[Array]:
    """Group the trials by nothing, by each covariate, and by all the discrete ones together."""
    joint = np.zeros(len(covariates), dtype=np.int64)
    yield joint
    for values in covariates.T:
        codes, found = pd.factorize(values)
        if len(found) > CLASSES:
            count = int(np.clip(len(values) // 25, 2, CLASSES))
            edges = np.quantile(values, np.linspace(0, 1, count + 1)[1:-1])
            yield pd.factorize(np.searchsorted(np.sort(np.r_[edges, 0.0]), values))[0]
        elif len(found) > 1:
            joint = pd.factorize(joint * len(found) + codes)[0]
            yield codes
    yield joint


def _determined(values: Array, cells: Array, ones: Array) -> bool:
    """Whether the response settles the value in most of the cells in which the value varies."""
    halves = 2 * cells + ones
    size = np.bincount(halves, minlength=2 * cells.max() + 2).reshape(-1, 2)
    low, high = np.full(size.shape, np.inf), np.full(size.shape, -np.inf)
    np.minimum.at(low.ravel(), halves, values)
    np.maximum.at(high.ravel(), halves, values)
    varies = low.min(axis=1) < high.max(axis=1)
    settled = size[varies & (low == high).all(axis=1)]
    ways = special.gammaln(settled.sum(axis=1) + 1) - special.gammaln(settled + 1).sum(axis=1)
    return bool(2 * settled.sum() > size[varies].sum() and (ways - np.log(2)).sum() > np.log(ODDS))

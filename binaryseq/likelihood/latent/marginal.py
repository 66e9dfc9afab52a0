"""From nodes and their posterior weights to a score and Hessian, whatever is integrated out.

By Louis's identity, a unit's score is the posterior mean of the score that it would have if
everything were seen. Minus its Hessian is the mean of that information, less the covariance of
that score.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.series import curvature

# From (size, units) weights to the weighted sum of minus the Hessians, and each trial's residual.
Weigher = Callable[[Array], tuple[Array, Array]]


class Marginal(NamedTuple):
    """The log-likelihoods of some `units`, which hold these `trials`, with their derivatives.

    `value` is (size, units) and `score` is (size, k, units). One can be a node of another, since
    its `information` takes weights. `site_residuals` gives the slopes of `value` in each of the
    sites' predictors.
    """

    units: Array | slice
    trials: Array | slice
    value: Array
    score: Array
    information: Weigher
    site_residuals: Callable[[], Sequence[Array]] = tuple


def as_one(parts: Iterable[Marginal]) -> Marginal:
    """Join runs of units, which together are all of them."""
    runs = list(parts)

    def joined(values: Iterable[Array], places: Iterable[Array | slice]) -> Array:
        whole = np.concatenate(own, -1) if len(own := list(values)) > 1 else own[0]
        found = list(places)
        if all(isinstance(where, slice) for where in found):
            return whole
        order = np.concatenate([np.r_[where] for where in found])
        return whole.take(np.argsort(order, kind="stable"), axis=-1)

    def information(weights: Array) -> tuple[Array, Array]:
        totals, residuals = zip(*(p.information(weights[:, p.units]) for p in runs), strict=True)
        return np.sum(totals, axis=0), joined(residuals, (part.trials for part in runs))

    def site_residuals() -> list[Array]:
        return [np.hstack(own) for own in zip(*(p.site_residuals() for p in runs), strict=True)]

    units = [part.units for part in runs]
    value, score = joined((p.value for p in runs), units), joined((p.score for p in runs), units)
    return Marginal(slice(None), slice(None), value, score, information, site_residuals)


def normalised(joint: Array) -> tuple[Array, Array]:
    """Turn logarithms at the nodes, on the second axis, into the log of their sum and weights."""
    top = joint.max(axis=1)
    weights = np.exp(joint - top[:, None])
    mass = weights.sum(axis=1)
    return top + np.log(mass), weights / mass[:, None]


def louis(complete: Weigher, departures: Array, weights: Array) -> Weigher:
    """Take the scores' covariance from the mean `complete` information.

    `departures` from the mean score are (size, k, units, nodes), and `weights` have no axis k.
    """

    def information(by_unit: Array) -> tuple[Array, Array]:
        (total, residuals), spread = complete(by_unit), weights * by_unit[..., None]
        flat = departures.reshape(*departures.shape[:2], weights[0].size)
        return total - curvature(flat, spread.reshape(len(spread), -1)), residuals

    return information


def over_nodes(complete: Weigher, scores: Array, weights: Array) -> tuple[Array, Weigher]:
    """Give a `Marginal`'s score and information, from the `scores` at its nodes."""
    scores = np.ascontiguousarray(scores)
    mean = np.einsum("skuq,suq->sku", scores, weights)
    return mean, louis(complete, scores - mean[..., None], weights)

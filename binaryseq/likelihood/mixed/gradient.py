"""The gradient of Laplace's approximation (Kristensen et al. 2016).

Let C be the inverse of H, the precision at the mode, and r the residuals. With u held fixed, the
slope in the predictors is

    s = r - d tr(C Z'WZ) / 2.

The mode moves too, and by the implicit function theorem that adds -WZm, for m = C (Z's - Ku). A
coefficient's score is its column times the sum. A loading changes a column z of Z, in which the
slope is that sum times u, plus r m, less the matching entry of WZC.

Over the nodes of an inner quadrature, H also has the covariance of the scores' departures d. Each
node's slope then gains -WZCd, and its weight is tilted by ``(d'Cd - tr(C Z'WZ)) / 2 + d'm``.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.likelihood.latent import TRIALS
from binaryseq.likelihood.mixed.drift import Autoregression
from binaryseq.likelihood.mixed.mode import Mode, Point
from binaryseq.likelihood.mixed.terms import Effects, Loaded


class Slopes(NamedTuple):
    """Those in the (nodes, entries), the determinant's in each axis's column, and m."""

    by_node: Array
    in_columns: list[Array]
    moved: Array


def _moved(mode: Mode, slope: Array) -> Array:
    problem = mode.point.problem
    pull = problem.total(problem.channels.collect(problem.z, slope))
    return mode.exact.solve(pull - problem.prior_times(mode.point.u))


def _slopes(mode: Mode) -> Slopes:
    problem, conditional = mode.point.problem, mode.point.conditional
    covariance = problem.channels.gathered(mode.precision.inverse, problem.structure.positions)
    third, cross = conditional.determinant(covariance)
    if mode.point.nodes is not None:
        return _over_nodes(mode, third, cross)
    slope = conditional.residual + third
    moved = _moved(mode, slope[0])
    slope -= conditional.times(problem.by_channel(moved))
    return Slopes(slope, [-row[0] for row in cross], moved)


def _over_nodes(mode: Mode, third: Array, cross: list[Array]) -> Slopes:
    point, problem = mode.point, mode.point.problem
    structure, channels, conditional = problem.structure, problem.channels, point.conditional
    assert structure.groups is not None
    (slots, _, positions), group = structure.in_groups, structure.groups[channels.owner]
    weights, departures, residual = point.weights[:, group], point.departures, conditional.residual

    pulled = mode.precision.inverse[positions] @ departures
    by_unit = np.moveaxis(pulled.reshape(-1, len(weights))[slots], -1, 0)
    tilt, in_columns = np.einsum("gcq,gcq->qg", pulled, departures), []
    for j, (span, _) in enumerate(channels.axes):
        tilt -= structure.by_group[j](problem.z[j] * cross[j])
        own = residual[:, span] * channels.at_entries(by_unit, j) - cross[j]
        in_columns.append((weights[:, span] * own).sum(axis=0))
    tilt = 1 + (tilt - (tilt * point.weights).sum(axis=0)) / 2
    slope = weights * (residual * tilt[:, group] + third - conditional.times(by_unit))

    moved = _moved(mode, slope.sum(axis=0))
    by_unit, by_group = problem.by_channel(moved), np.zeros(departures.shape[:2])
    by_group.ravel()[slots] = by_unit
    tilt = np.vecmat(by_group, departures).T
    slope += weights * (residual * tilt[:, group] - conditional.times(by_unit))
    return Slopes(slope, in_columns, moved)


def _of_loadings(
    point: Point, terms: Sequence[Effects], loaded: Sequence[Loaded], in_axes: Iterator[Array]
) -> dict[str, Array]:
    """Turn the slopes in each axis's column, term after term, into scores."""
    scores, sums = {}, point.problem.structure.by_component
    for term, (z, _, pattern) in zip(terms, loaded, strict=True):
        own = np.array([next(in_axes) for _ in range(term.axes)])
        scores[term.name] = sums[term.predictor](z[0, pattern.column] * own[pattern.axis])
    return scores


def _of_effects(mode: Mode, slopes: Slopes, total: Array) -> dict[str, Array]:
    """Give the scores of the loadings, and of rho. `total` is the slope summed over the nodes."""
    point, problem, (by_node, in_columns, moved) = mode.point, mode.point.problem, slopes
    structure, channels, residual = problem.structure, problem.channels, point.conditional.residual
    if point.nodes is not None:
        residual = (residual * point.unit_weights[:, channels.owner]).sum(axis=0, keepdims=True)
    in_axes = (
        own + total[span] * point.u[element] + residual[0, span] * moved[element]
        for own, (span, element) in zip(in_columns, channels.axes, strict=True)
    )
    scores = _of_loadings(point, structure.terms, problem.loaded, in_axes)
    if problem.inner is not None and point.nodes is not None:
        axes = zip(problem.inner_axes, point.nodes.u[0].T, strict=True)
        in_axes = ((by_node[:, at] * u[:, codes]).sum(axis=0) for (at, codes, _), u in axes)
        scores |= _of_loadings(point, problem.inner.ordered, problem.inner_loaded, in_axes)
    if isinstance(problem.prior, Autoregression):
        n = len(structure.sparsity.leading)
        in_rho = problem.prior.slope(mode.precision, point.u[:n], moved[:n])
        scores["rho"] = structure.by_component[TRIALS](in_rho)
    return scores


def gradient(mode: Mode) -> tuple[Array, dict[str, Array], Array]:
    """Give the value, the scores of the `TRIALS` and of each block, and the trials' residuals.

    The first two are by component, and allow for what is left of the way to the mode.
    """
    problem, slopes = mode.point.problem, _slopes(mode)
    structure, logits, total = problem.structure, problem.logits, slopes.by_node.sum(axis=0)
    designs = {TRIALS: logits.design} | {name: x for name, (x, _) in logits.sites.items()}
    scores = {
        name: structure.by_component[name](x.reshape(x.shape[-2:]) * total[structure.spans[name]])
        for name, x in designs.items()
    }
    others = iter(total[structure.length :].reshape(-1, problem.channels.units))
    for name, size in problem.others.items():
        by_unit = (next(others) for _ in range(size))
        sums = [np.bincount(structure.unit_component, own) for own in by_unit]
        scores[name] = np.reshape(sums, (size, structure.sparsity.components))
    left = np.bincount(structure.sparsity.component, mode.point.gradient * slopes.moved)
    return (
        mode.value + left,
        scores | _of_effects(mode, slopes, total),
        total[structure.spans[TRIALS]],
    )

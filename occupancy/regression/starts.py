"""The search for the global maximum of the occupancy regression.

Sparse data can be explained as a rare species that is easy to see, as a common one that is hard
to see, or by a step in a covariate beyond which the species is absent. Each is a mode.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from binaryseq.inference.constraints import Constraint
from binaryseq.inference.newton import Fit, newton
from binaryseq.inference.options import Array

if TYPE_CHECKING:
    from occupancy.regression.likelihood import Detections

# Starts times visits for one round of the search.
BUDGET = 60_000
# With fewer detected sites than this, steps often beat the smooth modes.
SPARSE = 30
# Larger data sets are first searched on this many sites.
SCREEN = 2500
# Working parameters past this have run off towards a boundary.
FAR = 12.0


def search(likelihood: Detections, constraint: Constraint, hint: Array | None) -> Fit:
    if hint is not None:  # resamples, which are many and start near their answer
        near = hint * np.minimum(
            1.0, 3 / np.maximum(np.abs(hint).max(axis=-1, keepdims=True), 1e-9)
        )
        return likelihood.climb(constraint, [near, *_levels(likelihood)[1:]])
    if likelihood.size > 1:
        return likelihood.climb(constraint, _levels(likelihood))
    if len(likelihood.structure.site_offset) <= 2 * SCREEN:
        return _thorough(likelihood, constraint)
    fit = likelihood.climb(constraint, _screened(likelihood, constraint))
    by_site, by_visit = likelihood.logits(fit.params[0])
    if max(np.abs(by_site).max(), np.abs(by_visit[likelihood.structure.used]).max()) < FAR:
        return fit
    return likelihood.climb(constraint, [fit.params, *_levels(likelihood)])


def _levels(likelihood: Detections) -> list[Array]:
    """Give starts without covariate effects: balanced, rare and easy, common and hard."""
    structure, layout = likelihood.structure, likelihood.structure.layout
    visits, counts = layout.sums(structure.used), layout.sums(likelihood.y)
    seen, detections = counts > 0, counts.sum(axis=1) + 0.5
    naive = (seen.sum(axis=1) + 0.5) / (np.count_nonzero(visits) + 1)
    easy, hard = detections / (seen @ visits + 1), detections / (visits.sum() + 1)
    # The columns are orthonormal, so a regression on them is a product.
    x, z = structure.occupancy / np.count_nonzero(visits), structure.covariates
    one_p = z.sum(axis=1) / likelihood.nobs  # the columns are 0 at visits that are not used
    offset_p = z @ structure.offset / likelihood.nobs

    def start(psi: Array, p: Array) -> Array:
        params = np.zeros((likelihood.size, likelihood.k))
        params[:, : len(z)] = special.logit(p)[:, None] * one_p - offset_p
        params[:, likelihood.sites] = (
            special.logit(psi)[:, None] * x.sum(axis=1) - x @ structure.site_offset
        )
        return params

    middle = (1 + 2 * naive) / 3
    return [
        start(middle, np.sqrt(easy * hard)),
        start(naive, easy),
        start(0.95 + 0.04 * naive, hard),
    ]


def _thorough(likelihood: Detections, constraint: Constraint) -> Fit:
    """Try a few starts of each kind, and many more if the data are sparse or the fit diverges."""
    structure, levels, rng = likelihood.structure, _levels(likelihood), np.random.default_rng(0)
    most = BUDGET // likelihood.cost if likelihood.k > 2 else 0
    visited, seen = (structure.layout.sums(part) > 0 for part in (structure.used, likelihood.y[0]))

    def varied(count: int) -> list[Array]:
        found = []
        for base, where, columns, hits in (
            (levels[2], likelihood.sites, structure.occupancy[:, visited], seen[visited]),
            (
                levels[0],
                slice(len(structure.covariates)),
                structure.covariates[:, structure.used],
                likelihood.y[0, structure.used] > 0,
            ),
        ):
            for step in _steps(columns, hits, count // 8, rng):
                found.append(base.copy())
                found[-1][:, where] = step
        scales = np.resize([0.7, 1.5, 3.0, 6.0], max(count - len(found) - 3, 0))
        return found + [
            levels[j % 3] + rng.normal(0, scale, likelihood.k) for j, scale in enumerate(scales)
        ]

    fit = likelihood.climb(constraint, levels + varied(min(most, 16)))
    if most <= 16 or (seen.sum() >= SPARSE and np.abs(fit.params).max() < FAR):
        return fit
    return likelihood.climb(constraint, [fit.params, *varied(min(most, 96))])


def _steps(columns: Array, hits: Array, count: int, rng: np.random.Generator) -> list[Array]:
    """Give coefficients for probabilities that fall to 0 just past the outermost detection.

    The `count` steps that cut off the most sites or visits are each given at two steepnesses.
    """
    constant = columns.mean(axis=1)
    if not count or len(columns) < 2 or not hits.any() or constant @ constant < 0.999:
        return []
    tries = 2 if len(columns) == 2 else max(min(500 * count, 400_000 // len(hits)), 2)
    directions = rng.normal(size=(tries, len(columns)))
    directions -= np.outer(directions @ constant, constant)
    directions[1] = -directions[0]
    heights = (directions / np.linalg.norm(directions, axis=1, keepdims=True)) @ columns
    edge = heights[:, hits].min(axis=1, keepdims=True)
    beyond = heights < edge - 1e-9
    gap = edge[:, 0] - np.where(beyond, heights, edge - 1).max(axis=1)
    left, found = np.lexsort((-gap, -beyond.sum(axis=1))), list[Array]()
    while len(left) and len(found) < 2 * count:
        j = left[0]
        step = columns @ (heights[j] - edge[j] + gap[j] / 2) / len(hits)
        found += [5 * step, 6 / max(gap[j], 1e-4) * step]
        left = left[(beyond[left] & ~beyond[j]).any(axis=1)]  # those that cut off something new
    return found


def _screened(likelihood: Detections, constraint: Constraint) -> list[Array]:
    """Give the distinct good modes of a sample of the sites."""
    sites = np.random.default_rng(0).choice(
        len(likelihood.structure.site_offset), SCREEN, replace=False
    )
    structure = likelihood.structure.take(np.sort(sites))
    part, levels = type(likelihood)(structure, structure.x[None]), _levels(likelihood)
    starts, rows = constraint.project(np.vstack(levels)), np.zeros(len(levels), dtype=int)
    fit = newton(
        part.evaluate, starts, rows, constraint=constraint, bounds=None, nobs=part.nobs, enough=1e-6
    )
    good = fit.value > fit.value.max() - 5
    modes = fit.params[good][np.unique(fit.value[good].round(2), return_index=True)[1]]
    # A rare level can be missing from the sample, or be at a boundary there by chance.
    weak = (
        np.linalg.eigvalsh(-constraint.basis.T @ fit.hessian[good] @ constraint.basis).min(
            initial=1.0
        )
        < 0.1
    )
    return levels if weak else list(modes)

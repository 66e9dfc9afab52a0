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

# Starts times visits for one fit, and the most starts worth making.
BUDGET = 60_000
MOST = 80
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
    if likelihood.size > 1 or len(likelihood.structure.site_offset) <= 2 * SCREEN:
        return likelihood.climb(constraint, _varied(likelihood))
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
    x, z = structure.occupancy / np.count_nonzero(visits), structure.covariates / likelihood.nobs
    one_p, offset_p = z @ structure.used, z @ (structure.offset * structure.used)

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


def _varied(likelihood: Detections) -> list[Array]:
    levels, rng = _levels(likelihood), np.random.default_rng(0)
    count = min(BUDGET // (likelihood.cost * likelihood.size), MOST)
    steps = _steps(likelihood, levels[2], count // 3, rng) if likelihood.size == 1 else []
    extra = count - len(steps) - 3 if likelihood.k > 2 else 0
    return (
        levels
        + steps
        + [
            levels[j % 3] + rng.normal(0, (0.7, 1.5, 3.0, 6.0)[j % 4], likelihood.k)
            for j in range(extra)
        ]
    )


def _steps(
    likelihood: Detections, base: Array, count: int, rng: np.random.Generator
) -> list[Array]:
    """Give starts in which psi falls to 0 just past the outermost site with a detection."""
    structure, layout = likelihood.structure, likelihood.structure.layout
    visited = layout.sums(structure.used) > 0
    x, seen = structure.occupancy[:, visited], layout.sums(likelihood.y[0])[visited] > 0
    constant = x.mean(axis=1)
    if not count or len(x) < 2 or not seen.any() or constant @ constant < 0.999:
        return []
    directions = rng.normal(size=(2 if len(x) == 2 else 400, len(x)))
    directions -= np.outer(directions @ constant, constant)
    directions[1] = -directions[0]
    heights = (directions / np.linalg.norm(directions, axis=1, keepdims=True)) @ x
    edge = heights[:, seen].min(axis=1, keepdims=True)
    beyond = heights < edge - 1e-9
    gap = edge[:, 0] - np.where(beyond, heights, edge - 1).max(axis=1)
    ranking = np.lexsort((-gap, -beyond.sum(axis=1)))
    distinct = ranking[
        np.sort(np.unique(np.packbits(beyond[ranking], axis=1), axis=0, return_index=True)[1])
    ]
    found = []
    for j in distinct[: max(count // 2, 1)]:
        step = x @ (heights[j] - edge[j] + gap[j] / 2) / x.shape[1]
        for steepness in (5.0, 6 / max(gap[j], 1e-3)):
            found.append(base.copy())
            found[-1][:, likelihood.sites] = steepness * step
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

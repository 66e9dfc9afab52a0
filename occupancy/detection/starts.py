"""The search for the global maximum of the occupancy regression.

Sparse data can be explained as a rare species that is easy to see, as a common one that is hard
to see, or by a step in a covariate beyond which the species is absent. Each is a mode.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit, newton
from binaryseq.likelihood.latent import FAR, TRIALS, Batch
from binaryseq.series import Predictor
from occupancy.detection.hidden import site_and_visit_logits

# Starts times visits for one round of the search.
BUDGET = 60_000
# With fewer detected sites than this, steps often beat the smooth modes.
SPARSE = 30
# Larger data sets are first searched on this many sites.
SCREEN = 2500
# With more parameters than this, random starts are slow and lost in the space.
VARIED = 60
# A start is drawn back to within this, from where it can still leave a boundary.
NEAR = 6.0


def search(likelihood: Batch, constraint: Constraint, hint: Array | None) -> Fit:
    levels, sites = levels_of(likelihood), likelihood.latent.sites
    screen = max(SCREEN // likelihood.latent.breadth, SCREEN // 5)
    if hint is not None:  # resamples, which are many and start near their answer
        largest = np.maximum(np.abs(hint).max(axis=-1, keepdims=True), 1e-9)
        near = hint * np.minimum(1.0, 3 / largest)
        return likelihood.climb(constraint, [near, *levels[1:]])
    if likelihood.size > 1:
        return likelihood.climb(constraint, levels)
    levels = _kept_level(likelihood, constraint, levels) + levels
    if len(sites.x) <= 2 * screen:
        return _thorough(likelihood, sites, constraint, levels)
    fit = likelihood.climb(constraint, _screened(likelihood, constraint, levels, screen))
    by_site, by_visit = site_and_visit_logits(likelihood, fit.params[0])
    if np.abs(np.r_[by_site[sites.used], by_visit[likelihood.predictor.used]]).max() < FAR:
        return fit
    return likelihood.climb(constraint, [fit.params, *levels])


def levels_of(likelihood: Batch) -> list[Array]:
    """Give starts without covariate effects: balanced, rare and easy, common and hard."""
    predictor, sites = likelihood.predictor, likelihood.latent.sites
    layout = predictor.layout
    visits, counts = layout.sums(predictor.used), layout.sums(likelihood.y)
    seen, detections = counts > 0, counts.sum(axis=1) + 0.5
    naive = (seen.sum(axis=1) + 0.5) / (np.count_nonzero(visits) + 1)
    easy, hard = detections / (seen @ visits + 1), detections / (visits.sum() + 1)
    halves = {"covariates": predictor, "state": sites}
    nearest = {block: nearest_level(half) for block, half in halves.items()}

    def start(psi: Array, p: Array) -> Array:
        params = np.zeros((likelihood.size, likelihood.k))
        for (block, (one, offset)), rate in zip(nearest.items(), (p, psi), strict=True):
            level = halves[block].link.predictor(special.logit(rate))
            params[:, likelihood.parameters[block]] = level[:, None] * one - offset
        return params

    middle = (1 + 2 * naive) / 3
    pairs = (middle, np.sqrt(easy * hard)), (naive, easy), (0.95 + 0.04 * naive, hard)
    return [start(*pair) for pair in pairs]


def _kept_level(likelihood: Batch, constraint: Constraint, levels: list[Array]) -> list[Array]:
    """Move starts onto a constraint by the way that changes p least, if there is a history.

    Its column is not centred, and a long memory's mean can outweigh any intercept.
    """
    predictor, matrix, starts = likelihood.predictor, constraint.matrix, np.vstack(levels)
    gaps, own = constraint.values - starts @ matrix.T, slice(predictor.width)
    if not (predictor.remembers and gaps[:, matrix[:, own].any(axis=1)].any()):
        return []
    columns, metric = likelihood.design[0][:, np.flatnonzero(predictor.used)], np.eye(likelihood.k)
    metric[own, own] = 1e-6 * metric[own, own] + columns @ columns.T / predictor.nobs
    path = np.linalg.solve(metric, matrix.T)
    return list((starts + gaps @ np.linalg.pinv(matrix @ path) @ path.T)[:, None])


def nearest_level(predictor: Predictor) -> Array:
    """Give the coefficients that come nearest to a predictor of 1, and those for the offset."""
    z, offset = predictor.covariates, predictor.offset
    return np.linalg.solve(z @ z.T, np.c_[z.sum(axis=1), z @ offset]).T


def _thorough(
    likelihood: Batch, sites: Predictor, constraint: Constraint, levels: list[Array]
) -> Fit:
    """Try a few starts of each kind, and many more if the data are sparse or the fit diverges."""
    visits, y, rng = likelihood.predictor, likelihood.y[0], np.random.default_rng(0)
    most = BUDGET // likelihood.cost if 2 < likelihood.k <= VARIED else 0
    seen = visits.layout.sums(y) > 0
    halves = (levels[2], "state", sites, seen), (levels[0], "covariates", visits, y > 0)

    def varied(count: int) -> list[Array]:
        found = [
            _steepened(start, likelihood.parameters[block], constraint)
            for base, block, half, hits in halves
            for start in _stepped(likelihood, base, block, half, hits, count // 8, rng)
        ]
        scales = np.resize([0.7, 1.5, 3.0, 6.0], max(count - len(found) - 3, 0))
        noise = [rng.normal(0, scale, likelihood.k) for scale in scales]
        return found + [levels[j % 3] + part for j, part in enumerate(noise)]

    fit = likelihood.climb(constraint, levels + varied(min(most, 16)))
    if most <= 16 or (seen.sum() >= SPARSE and np.abs(fit.params).max() < FAR):
        return fit
    return likelihood.climb(constraint, [fit.params, *varied(min(most, 96))])


def with_effects(likelihood: Batch, plain: Array, thorough: bool) -> list[Array]:
    """Give `Latent.mixed_starts` for a single season."""
    (middle, _, common), usual = levels_of(likelihood), likelihood.parameters.start
    found = [np.where(np.abs(plain).max(axis=1, keepdims=True) < NEAR, plain, middle + usual)]
    sites = len(likelihood.predictor.layout.lengths)
    groups = [term.count for term in likelihood.latent.terms if term.predictor == TRIALS]
    if thorough and groups and (sites in groups or not likelihood.latent.approximate):
        # Sites where the species is hard to see can pass for empty ones, and the reverse.
        found.append(common + 3 * usual)
    seen = likelihood.predictor.layout.sums(likelihood.y[0]) > 0
    if likelihood.size == 1 and seen.sum() < SPARSE:
        state, rng = likelihood.latent.sites, np.random.default_rng(0)
        found += _stepped(likelihood, found[-1], "state", state, seen, 2, rng)
    return found


def _stepped(
    likelihood: Batch,
    base: Array,
    block: str,
    half: Predictor,
    hits: Array,
    count: int,
    rng: np.random.Generator,
) -> Iterator[Array]:
    """Put each of the `_steps` of one of the regressions into a copy of a start."""
    for step in _steps(half.covariates[:, half.used], hits[half.used], count, rng):
        start = base.copy()
        start[:, likelihood.parameters[block]] = step
        yield start


def _steepened(start: Array, block: slice, constraint: Constraint) -> Array:
    """Meet a constraint by making a step steeper, if that can; a projection would shift it."""
    own = constraint.matrix[:, block] @ start[0, block]
    more = own @ (constraint.values - constraint.matrix @ start[0]) / (own @ own + 1e-12)
    start[:, block] *= 1 + max(more, 0.0)
    return start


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


def _screened(
    likelihood: Batch, constraint: Constraint, levels: list[Array], most: int
) -> list[Array]:
    """Give the distinct good modes of a sample of the sites."""
    count = len(likelihood.predictor.layout.lengths)
    part = likelihood.take(np.sort(np.random.default_rng(0).choice(count, most, replace=False)))
    starts, rows = constraint.project(np.vstack(levels)), np.zeros(len(levels), dtype=int)
    fit = newton(part.evaluate, starts, rows, constraint, None, part.nobs, enough=1e-6)
    good = fit.value > fit.value.max() - 5
    modes = fit.params[good][np.unique(fit.value[good].round(2), return_index=True)[1]]
    # A rare level can be missing from the sample, or be at a boundary there by chance.
    curvatures = np.linalg.eigvalsh(-constraint.basis.T @ fit.hessian[good] @ constraint.basis)
    return levels if curvatures.min(initial=1.0) < 0.1 else list(modes)

"""Score tests for heterogeneity and for clumping, each of which allows for the other."""

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference import Check, skewed_tail
from occupancy.checks.discrepancies import dispersion
from occupancy.detection import Detections, site_and_visit_logits

# For the moments of the score for heterogeneity: the sites to simulate, and the most visits.
NULL_SITES, NULL_VISITS = 2500, 60_000
# A sample needs so many sites with two detections or more.
REPEATED = 5
# A site's visits are taken so many at a time. Cumulants are differences over steps of this tilt.
STRETCH, TILT = 64, 0.02
# The tilts of the repeats, and of the covariates' effects.
_TILTS = TILT * np.array([(0, 0), (-1, 0), (1, 0), (2, 0), (0, -1), (0, 1), (-1, -1), (1, 1)])


def _in_any(name: str, pvalues: list[float]) -> Check:
    """Join the samples' tests (Sidak)."""
    if not pvalues:
        return Check(name, note="too few sites have both repeated detections and misses")
    return Check(name, float(-np.expm1(len(pvalues) * np.log1p(-min(*pvalues, 1 - 1e-16)))))


def heterogeneity(likelihood: Detections, params: Array, samples: Array) -> Check:
    """Test at a fit that has the dependence between visits. `samples` mark the sequences.

    The sites' scores are freed of the parameters' by a regression among simulated sites.
    """
    units, seen = likelihood.units, likelihood.predictor.layout.sums(likelihood.y[0])

    def scores(batch: Detections) -> tuple[Array, Array]:
        points = np.tile(params, (batch.size, 1))
        return dispersion(batch, points)[:, units], batch.contributions(points)[1]

    count = int(np.ceil(min(NULL_SITES / len(units), NULL_VISITS / likelihood.nobs)))
    drawn = likelihood.like(likelihood.simulate(params, count, np.random.default_rng(0)))
    (own, others), (null, null_others) = scores(likelihood), scores(drawn)
    null_others, pvalues = null_others.reshape(null.size, -1), []
    for chosen in samples[units] == np.unique(samples[units])[:, None]:
        column = (null * chosen).ravel()
        slopes = np.linalg.lstsq(null_others, column, rcond=1e-4)[0]
        rest = column - null_others @ slopes
        variance, third = (
            (rest**2).sum() / max(count - len(slopes) / len(units), 0.5),
            (rest**3).sum() / count,
        )
        if (seen[units][chosen] > 1).sum() >= REPEATED and variance > 1e-3:
            value = own[0] @ chosen - others[0].sum(axis=0) @ slopes
            pvalues.append(skewed_tail(value, variance, third))
    return _in_any("heterogeneity", pvalues)


def clumping(likelihood: Detections, params: Array, samples: Array) -> Check:
    """Count the detections that the next visit repeats, given each site's total.

    That leaves out any p of the site's own. Heterogeneity also shrinks the fitted effects of the
    covariates, so the count is freed of the score for their common scale.
    """
    predictor, logit = likelihood.predictor, site_and_visit_logits(likelihood, params)[1]
    rows = np.flatnonzero(predictor.used)
    site = predictor.layout.owner[rows]
    place = (np.arange(len(rows)) - np.searchsorted(site, site)) % STRETCH
    stretch = np.cumsum(place == 0) - 1
    table = np.zeros((4, place.max() + 1, stretch[-1] + 1))
    follows = (np.diff(rows, prepend=0) == 1) & (place > 0)
    table[:, place, stretch] = np.ones(len(rows)), likelihood.y[0, rows], logit[rows], follows
    informs = (table[1].sum(axis=0) > 1) & (table[0] > table[1]).any(axis=0)
    made, y, eta, adjacent = table[..., informs]
    eta = np.clip(eta - eta.sum(axis=0) / made.sum(axis=0), -5, 5) * made
    counts = np.array([(y[1:] * y[:-1] * adjacent[1:]).sum(axis=0), (y * eta).sum(axis=0)])
    sums = _log_sums(made, eta, adjacent, y.sum(axis=0).astype(int)) - _TILTS @ counts
    of, pvalues = samples[site[place == 0]][informs], []
    for sample in np.unique(of):
        chosen = sums[:, of == sample]
        low, high, higher, left, right, both_low, both_high = (chosen[1:] - chosen[0]).sum(axis=1)
        excess, other = np.array([low - high, left - right]) / (2 * TILT)
        variance, spread, total = (
            np.array([low + high, left + right, both_low + both_high]) / TILT**2
        )
        slope = (total - variance - spread) / (2 * spread) if spread > 1e-4 else 0.0
        variance -= slope**2 * spread
        if chosen.shape[1] >= REPEATED and variance > 0.25:
            third = (higher - 3 * high - low) / TILT**3
            pvalues.append(skewed_tail(excess - slope * other - 0.5, variance, third))
    return _in_any("clumping", pvalues)


def _log_sums(made: Array, eta: Array, adjacent: Array, hits: Array) -> Array:
    """Sum the tilted odds of all the histories with each stretch's `hits`: (tilts, stretches)."""
    of_repeats, of_eta = _TILTS.T[..., None, None]
    missed, hit = np.zeros((2, len(_TILTS), hits.max(initial=0) + 1, len(hits)))
    missed[:, 0] = 1.0
    for j in range(len(made)):
        before = missed[:, : j + 1] + hit[:, : j + 1] * np.exp(of_repeats * adjacent[j])
        missed += hit
        hit[:, 1 : j + 2] = before[:, : hit.shape[1] - 1] * (
            made[j] * np.exp((1 + of_eta) * eta[j])
        )
    return np.log((missed + hit)[:, hits, np.arange(len(hits))])

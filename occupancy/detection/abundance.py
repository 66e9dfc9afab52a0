"""How many animals a site holds: the latent part of Royle and Nichols's model.

Their number N is Poisson with mean lambda. A visit misses each with chance ``1 - r = exp(-h)``, and
all of them with ``exp(-N h)``. So the misses at a site only thin the Poisson, to a mean mu, and the
sum over N runs over the hits alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit
from binaryseq.likelihood.latent import (
    Batch,
    EachSequence,
    Logits,
    Marginal,
    Own,
    joined,
    normalised,
    over_nodes,
)
from binaryseq.series import Layout, Predictor, Process, curvature
from occupancy.detection import starts
from occupancy.detection.hidden import Hidden, some_sites

# The logarithm of the largest mean that is summed over. Past it N hardly varies, and only
# ``lambda * h`` matters, so the excess is moved to h. The likelihood is then flat in lambda.
CEILING = 9.0


def _excess(state: Array) -> Array:
    """Give the factor by which the mean number exceeds its ceiling, or 1."""
    return np.exp(np.clip(state - CEILING, 0.0, 200.0))


class _Posterior:
    """The number of animals at each of some sites, with the batch's data sets end to end.

    `rate` is h for each visit, and `site` is that visit's. `mean` is lambda.
    """

    def __init__(self, rate: Array, y: Array, site: Array, mean: Array) -> None:
        self.hits = hits = np.flatnonzero(y)
        self.site, self.missed = site[hits], np.bincount(site, rate * (1 - y), len(mean))
        self.edges = np.r_[0, np.cumsum(np.bincount(self.site, minlength=len(mean)))]
        self.numbers, stride = self._nodes(mean * np.exp(-self.missed), rate[hits])
        self.exposure = np.clip(self.numbers[self.site] * rate[hits, None], 1e-280, 700.0)
        self.odds = 1 / np.expm1(self.exposure)  # against a hit
        joint = self.numbers * (np.log(mean) - self.missed)[:, None] - _log_factorial(self.numbers)
        joint -= self.over_hits(np.ones((1, len(hits))), np.log1p(self.odds))[0]
        value, self.weights = normalised(joint)
        self.value = value + np.log(stride) - mean

    def _nodes(self, mu: Array, rate: Array) -> tuple[Array, Array]:
        """Cover all but 1e-9 of each posterior; a wide one loses nothing by skipping numbers.

        The hits move it up from Poisson's with mean mu, but past its mode it falls faster than a
        Poisson with that mode.
        """
        count = np.diff(self.edges)
        low, high = mu, mu + count
        for _ in range(6):
            middle = (low + high) / 2 + 1e-100
            pull = rate / np.expm1(np.clip(middle[self.site] * rate, 1e-280, 700.0))
            rising = np.bincount(self.site, pull, len(mu)) > np.log(middle / (mu + 1e-280))
            low, high = np.where(rising, middle, low), np.where(rising, high, middle)
        first = np.floor(np.maximum(mu - 6.5 * np.sqrt(mu), 0.0))
        stride = np.maximum(np.floor(mu / np.sqrt(mu + count + 1) / 1.5), 1.0)
        nodes = np.arange(((high + 6.5 * np.sqrt(high) + 7 - first) / stride).max())
        return first[:, None] + stride[:, None] * nodes, stride

    def over_hits(self, columns: Array, values: Array) -> Array:
        """Sum (hits, nodes) values by site, times each of some (k, hits) columns."""
        (k, hits), sites = columns.shape, len(self.numbers)
        edges = np.r_[0, (self.edges[1:] + hits * np.arange(k)[:, None]).ravel()]
        matrix = sparse.csr_array(
            (columns.ravel(), np.tile(np.arange(hits), k), edges), (k * sites, hits)
        )
        return (matrix @ values).reshape(k, *self.numbers.shape)


def _log_factorial(numbers: Array) -> Array:
    whole = numbers.astype(int)
    return special.gammaln(np.arange(whole[:, -1].max() + 1) + 1.0)[whole]


@dataclass(frozen=True, eq=False)
class Abundance(Hidden):
    """`sites` predicts log(lambda), which is the cloglog of occupancy."""

    sites: Predictor
    runs: EachSequence

    breadth = 16

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Abundance:
        return Abundance(some_sites(self.sites, sequences), EachSequence(predictor.layout))

    def kinds(self, layout: Layout) -> Array:
        return self._site_kinds()

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        return (self._run(logits, *piece)[0] for piece in self.runs.pieces)

    def means(self, logits: Logits) -> dict[str, Array]:
        runs = (self._run(logits, *piece)[1] for piece in self.runs.pieces)
        return dict(zip(("number", "occupied"), joined(runs, -1), strict=True))

    def _run(
        self, logits: Logits, units: slice, trials: slice, layout: Layout
    ) -> tuple[Marginal, tuple[Array, Array]]:
        """Integrate some sites; also give their posterior mean numbers and chances of any."""
        y, design = logits.y[:, trials], logits.design[..., trials]
        x, state = (part[..., units] for part in logits.sites["state"])
        (size, sites), k, capped = state.shape, design.shape[1], state > CEILING
        # The log-probability of missing one animal is -h. Derivatives are taken in log(h).
        miss, first, second = logits.predictor.link.trials(logits.eta[:, trials], np.zeros(1))
        rate = 1e-300 - np.where(miss > -1e-8, first, miss)  # a tiny h equals its own slope
        slope = -first / rate
        bend = second / rate - slope**2
        rate *= _excess(state)[:, layout.owner]
        site = (layout.owner + sites * np.arange(size)[:, None]).ravel()
        mean = np.exp(np.clip(state, -600.0, CEILING))
        found = _Posterior(rate.ravel(), y.ravel(), site, mean.ravel())
        hits, numbers = found.hits, found.numbers.reshape(size, sites, -1)
        weights = found.weights.reshape(numbers.shape)
        expected, gain = (weights * numbers).sum(axis=2), found.exposure * found.odds
        columns = np.concatenate([design * slope[:, None], np.ones_like(y[:, None])], axis=1)
        sums = found.over_hits(columns.swapaxes(0, 1).reshape(k + 1, -1)[:, hits], gain)
        sums = sums.reshape(k + 1, *numbers.shape).swapaxes(0, 1)
        sums = sums - layout.sums(columns * (rate * (1 - y))[:, None])[..., None] * numbers[:, None]
        in_state = np.where(capped[..., None], sums[:, k], numbers - mean[..., None])
        scores = np.concatenate([sums[:, :k], x[..., None] * in_state[:, None]], axis=1)

        def complete(by_site: Array) -> tuple[Array, Array]:
            variance = (rate * expected[:, layout.owner]).ravel()
            residual, weighed = -variance, gain * found.weights[found.site]
            residual[hits] = weighed.sum(axis=1)
            variance[hits] = np.einsum("hq,hq->h", weighed, gain + found.exposure) - residual[hits]
            by_visit = by_site[:, layout.owner]
            residual, variance = (part.reshape(y.shape) * by_visit for part in (residual, variance))
            moved = (x * capped[:, None])[..., layout.owner]
            total = curvature(np.concatenate([columns[:, :k], moved], axis=1), variance)
            total[:, :k, :k] -= curvature(design, residual * bend)
            total[:, k:, k:] += curvature(x, by_site * mean * ~capped)
            return total, residual * slope

        value = found.value.reshape(size, sites)
        derivatives = over_nodes(complete, scores, weights)
        marginal = Marginal(
            units, trials, value, *derivatives, lambda: [(weights * in_state).sum(axis=2)]
        )
        return marginal, (expected * _excess(state), (weights * (numbers > 0)).sum(axis=2))

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        return starts.search(likelihood, constraint, start)

    def mixed_starts(self, likelihood: Batch, plain: Array, thorough: bool) -> list[Array]:
        return starts.with_effects(likelihood, plain, thorough)

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        predictor, state = process.predictor, self.drawn_eta("state", process, own)
        numbers = rng.poisson(np.exp(np.minimum(state, CEILING)), (size, state.shape[-1]))
        numbers = numbers * _excess(state)
        eta = predictor.eta(process.coefs) + process.shift
        rate = numbers[:, predictor.layout.owner] * np.logaddexp(
            0, predictor.link.logits(eta).logit
        )
        hits = rate > rng.exponential(size=rate.shape)
        return np.where(predictor.used, hits - 0.5, predictor.x)

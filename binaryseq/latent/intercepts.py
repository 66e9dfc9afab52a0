"""A normal random intercept for each group of trials."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit
from binaryseq.latent.likelihood import FAR, Batch, Latent, Logits, Own
from binaryseq.latent.marginal import Marginal, over_nodes
from binaryseq.latent.observed import EachTrial
from binaryseq.latent.permuted import Moments
from binaryseq.latent.quadrature import SIGMA_LIMIT, Posterior
from binaryseq.series import Process, Runs, curvature

# Trials integrated at once; each needs an array element at every node.
PIECE = 16_000
# Up to this many trials a second start is cheap; past it the modes are far apart in height.
SECOND_START = 20_000
_BLOCKS = {"sigma": Block(1, -SIGMA_LIMIT, SIGMA_LIMIT, start=0.5, even=True)}


@dataclass(frozen=True, eq=False)
class RandomIntercepts(Latent):
    """The trials of each of the `runs` share one, with standard deviation sigma."""

    runs: Runs

    exchangeable = True

    @property
    def blocks(self) -> dict[str, Block]:
        return _BLOCKS

    def _posteriors(
        self, logits: Logits
    ) -> Iterator[tuple[slice, Array | slice, Posterior, Array]]:
        """Yield a few equal groups at a time: their trials, posterior and scores at its nodes."""
        size, k, _ = logits.design.shape
        for part in self.runs.layout.rectangles:
            step, n = max(1, PIECE // (size * part.length)), part.length
            for first in range(part.sequences.start, part.sequences.stop, step):
                count = min(step, part.sequences.stop - first)
                start = part.trials.start + (first - part.sequences.start) * n
                trials = self.runs.trials(slice(start, start + count * n))
                eta, y = (values[:, trials].reshape(-1, n) for values in (logits.eta, logits.y))
                posterior = Posterior.of(eta, y, logits.own["sigma"].repeat(count))
                z = logits.design[:, :, trials].reshape(size, k, count, n).transpose(0, 2, 1, 3)
                scores = posterior.node_scores(z.reshape(size * count, k, n), y)
                yield slice(first, first + count), trials, posterior, scores

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        for groups, trials, posterior, scores in self._posteriors(logits):
            shape = len(logits.eta), groups.stop - groups.start, *scores.shape[1:]
            complete = partial(_complete, posterior, logits, trials)
            weights = posterior.weights.reshape(shape[:3])
            nodes = scores.reshape(shape).transpose(0, 3, 1, 2), weights
            value = posterior.value.reshape(shape[:2])
            yield Marginal(groups, trials, value, *over_nodes(complete, *nodes))

    def moments(self, logits: Logits) -> Moments:
        (design,), n = logits.design, logits.y.shape[1]
        found = Moments(np.empty(n), np.empty(n), np.empty((n, len(design) + 1)), [])
        for _, trials, posterior, scores in self._posteriors(logits):
            (miss, variances), roots = posterior.moments(), np.sqrt(posterior.weights)[..., None]
            found.spread.append((trials, spread := (posterior.misses - miss[:, None]) * roots))
            found.mean[trials], found.variance[trials] = 1 - miss.ravel(), variances[:, 0].ravel()
            between = (spread.transpose(0, 2, 1) @ (scores * roots)).reshape(miss.size, -1)
            within = design[:, trials] * variances[:, 0].ravel(), variances[:, 1].ravel()
            found.cross[trials] = between - np.vstack(within).T
        return found

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        # For a fixed sigma the likelihood is concave. Treating it as known wherever the
        # information is indefinite keeps the score statistic from going negative.
        observed, own = likelihood.linear_information(fit), np.zeros(likelihood.k, dtype=bool)
        own[likelihood.parameters["sigma"]] = True
        indefinite = np.linalg.eigvalsh(observed)[:, :1, None] < -1e-9
        return np.where(indefinite & (own[:, None] != own), 0.0, observed)

    def notes(self, likelihood: Batch, fit: Fit | None) -> list[str]:
        found = ["With random intercepts both information options use minus the Hessian."]
        varies = fit and likelihood.own(fit.params)["sigma"].any()
        if fit and varies and np.linalg.eigvalsh(fit.hessian[0])[-1] > 1e-9:
            found.append("Here it is not positive definite, so sigma is treated as known.")
        return found

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        parameters = likelihood.parameters
        sigma, rest, b = parameters["sigma"], parameters.others("sigma"), parameters["dependence"]
        if constraint.involves(sigma):
            return likelihood.climb(constraint, [parameters.start])
        pooled = likelihood.under(EachTrial(), likelihood.enough, likelihood.design)
        flat = pooled.maximize(constraint.over(rest), None if start is None else start[..., rest])
        edge = np.zeros((likelihood.size, likelihood.k))
        edge[:, rest] = flat.params

        # Dependence and differing rates can mimic each other, so each gets to explain the data.
        rates = np.where(np.abs(edge).max(axis=1, keepdims=True) < FAR, edge, 0.0)
        rates[:, b], rates[:, sigma] = 0.0, 0.7
        starts = [rates]
        if start is not None and np.abs(start).max() < FAR:
            starts = [start.copy()]
            starts[0][..., sigma] = np.maximum(start[..., sigma], 0.3)
        elif likelihood.nobs <= SECOND_START and not constraint.zeroes(b):
            starts.append(edge + parameters.start / 2)
        fit = likelihood.canonical(likelihood.climb(constraint, starts))

        rows = np.flatnonzero(flat.value >= fit.value - 1e-9)
        if not len(rows):
            return fit
        at_edge = Fit(edge[rows], *likelihood.evaluate(edge[rows], rows), flat.converged[rows])
        return fit.replacing(rows, at_edge)

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        lengths = self.runs.layout.lengths
        intercepts = rng.normal(size=(size, len(lengths))) * own["sigma"] * process.orientation
        cuts = process.cuts(size, rng)
        cuts[:, self.runs.trials(slice(None))] -= intercepts.repeat(lengths, axis=1)
        return process.respond(cuts)


def _complete(
    posterior: Posterior, logits: Logits, trials: Array | slice, weights: Array
) -> tuple[Array, Array]:
    """Give the mean information were the intercepts seen, and the mean residuals."""
    design, y, weights = logits.design[..., trials], logits.y[:, trials], weights.reshape(-1, 1)
    (miss, variances), (size, k, _) = posterior.moments(weights), design.shape
    plain, by_u, by_square = variances.transpose(1, 0, 2).reshape(3, size, -1)
    information = np.empty((size, k + 1, k + 1))
    information[:, :k, :k], information[:, k, k] = curvature(design, plain), by_square.sum(axis=1)
    information[:, :k, k] = information[:, k, :k] = (design @ by_u[..., None])[..., 0]
    return information, ((y.reshape(miss.shape) - 1) * weights + miss).reshape(size, -1)

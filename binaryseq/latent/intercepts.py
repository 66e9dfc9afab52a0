"""A normal random intercept for each group of trials."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit
from binaryseq.latent.likelihood import FAR, Batch, Latent, Logits, Own
from binaryseq.latent.marginal import Marginal, over_nodes
from binaryseq.latent.observed import EachTrial
from binaryseq.latent.permuted import Moments
from binaryseq.latent.quadrature import SIGMA_LIMIT, Posterior
from binaryseq.series import ABSENT, Layout, Predictor, Process, Runs, curvature

# Trials integrated at once; each needs an array element at every node.
PIECE = 16_000
# Trials that cost as much as a piece of their own.
PADDING = 1500
# Up to this many trials a second start is cheap; past it the modes are far apart in height.
SECOND_START = 20_000
_BLOCKS = {"sigma": Block(1, -SIGMA_LIMIT, SIGMA_LIMIT, start=0.5, even=True)}


@dataclass(frozen=True, eq=False)
class RandomIntercepts(Latent):
    """The trials of each of the `runs` share one, with standard deviation sigma."""

    runs: Runs
    exchangeable: bool = True  # unless a sequence has several

    @property
    def blocks(self) -> dict[str, Block]:
        return _BLOCKS

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> RandomIntercepts:
        return replace(self, runs=Runs(predictor.layout, self.runs.group[sequences]))

    def kinds(self, layout: Layout) -> Array | None:
        own = self.runs.order is None and np.array_equal(self.runs.layout.lengths, layout.lengths)
        return np.zeros(len(layout.lengths), dtype=np.uint64) if own else None

    def _pieces(self, size: int) -> Iterator[tuple[slice, Array | slice, Array | None]]:
        """Yield a few groups at a time, with their trials.

        Groups of nearly one length go together. The shorter ones open with repeats of their first
        trial, which come with a mask that leaves them out.
        """
        layout, first = self.runs.layout, 0
        while first < len(layout.lengths):
            lengths = layout.lengths[
                first : first + max(1, PIECE // (size * layout.lengths[first]))
            ]
            waste = np.arange(1, len(lengths) + 1) * lengths - np.cumsum(lengths)
            count = int(np.searchsorted(waste, PADDING / size, "right"))
            groups, n, start = slice(first, first + count), lengths[count - 1], layout.starts[first]
            if waste[count - 1]:
                place = np.arange(n) - (n - lengths[:count, None])
                trials = (layout.starts[groups, None] + np.maximum(place, 0)).ravel()
                yield groups, self.runs.trials(trials), place.ravel() >= 0
            else:
                yield groups, self.runs.trials(slice(start, start + count * n)), None
            first += count

    def _posteriors(
        self, logits: Logits
    ) -> Iterator[tuple[slice, Array | slice, Posterior, Array]]:
        """Yield each piece's groups and trials, their posterior, and the scores at its nodes."""
        size, k, _ = logits.design.shape
        for groups, trials, real in self._pieces(size):
            eta, y, count = logits.eta[:, trials], logits.y[:, trials], groups.stop - groups.start
            if real is not None:
                eta, y = np.where(real, eta, ABSENT), y * real
            eta, y = eta.reshape(size * count, -1), y.reshape(size * count, -1)
            posterior = Posterior.of(eta, y, logits.own["sigma"].repeat(count))
            z = logits.design[:, :, trials].reshape(size, k, count, y.shape[1]).swapaxes(1, 2)
            yield (
                groups,
                trials,
                posterior,
                posterior.node_scores(z.reshape(len(y), *z.shape[2:]), y),
            )

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        for groups, trials, posterior, scores in self._posteriors(logits):
            shape = len(logits.eta), groups.stop - groups.start, *scores.shape[1:]
            complete = partial(_complete, posterior, logits, trials)
            weights = posterior.weights.reshape(shape[:3])
            nodes = scores.reshape(shape).transpose(0, 3, 1, 2), weights
            value = posterior.value.reshape(shape[:2])
            yield Marginal(groups, trials, value, *over_nodes(complete, *nodes))

    def shifts(self, logits: Logits) -> Array:
        means = np.empty((len(logits.eta), len(self.runs.group)))
        for groups, _, posterior, _ in self._posteriors(logits):
            mean = (posterior.weights * posterior.nodes).sum(axis=1)
            means[:, groups] = mean.reshape(len(means), -1) * logits.own["sigma"]
        shifts = np.empty(logits.eta.shape)
        shifts[:, self.runs.trials(slice(None))] = means.repeat(self.runs.layout.lengths, axis=1)
        return shifts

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
        return likelihood.known_where_indefinite(fit)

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

"""Whether a site is occupied: the latent part of the occupancy regression.

With A the log-likelihood of a site's visits if it is occupied, g the score of A, and w the
probability that it is occupied given its history, the site's score is (w g, (w - psi) x). That of
its two nodes differs by v = (g, x), and so has the covariance w (1 - w) v v'.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import CROWD, Block, Constraint, Fit, null_space
from binaryseq.likelihood.latent import (
    Batch,
    EachSequence,
    Latent,
    Logits,
    Marginal,
    Own,
    ZeroInflated,
    repeated,
)
from binaryseq.series import Covariates, Layout, Logit, Predictor, Process, Restated, curvature
from occupancy.detection import starts
from occupancy.detection.hidden import (
    Hidden,
    Step,
    nothing_seen,
    scaled_means,
    some_sites,
    without_dependence,
)

# Visits simulated for the expected information of one data set, and of each resample.
SIMULATED_VISITS = 100_000, 3000


class Sites(NamedTuple):
    """A run of sites whose covariates are `x`, with each row of `given` at one or more psi."""

    given: Marginal
    x: Array
    logits: Restated
    step: Step

    @classmethod
    def of(cls, given: Marginal, seen: Array, x: Array, logits: Restated) -> Sites:
        rows = len(logits.logit)
        step = Step.of(logits.logit, repeated(seen, rows), repeated(given.value, rows))
        return cls(given, x, logits, step)

    def information(
        self, occupied: Array | None, doubt: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Weigh the visits' own information by `occupied`, or leave it out, and v v' by `doubt`."""
        (size, k, sites), rows, width = self.given.score.shape, len(doubt), self.x.shape[-2]
        total, residuals = np.zeros((rows, k + width, k + width)), np.zeros(0)
        if occupied is not None:
            by_site = (weights * occupied).reshape(size, -1, sites).sum(axis=1)
            total[:: rows // size, :k, :k], residuals = self.given.information(by_site)
        # Block by block, so that a wide x is multiplied out only once.
        g, doubt = repeated(self.given.score, rows), weights * doubt
        spread = weights * self.step.spread - doubt
        spread = self.logits.chain(weights * self.step.excess, spread)[1]
        total[:, k:, k:] = curvature(*_pooled(self.x, spread))
        total[:, :k, :k] -= curvature(g, doubt)
        cross = self.logits.columns(self.x) @ (g * doubt[:, None]).swapaxes(1, 2)
        total[:, k:, :k], total[:, :k, k:] = -cross, -cross.swapaxes(1, 2)
        return total, residuals

    def marginal(self) -> Marginal:
        step, given, (_, k, sites) = self.step, self.given, self.given.score.shape
        score = np.empty((len(step.value), k + self.x.shape[-2], sites))
        np.multiply(repeated(given.score, len(score)), step.occupied[:, None], out=score[:, :k])
        np.multiply(self.logits.columns(self.x), step.excess[:, None], out=score[:, k:])
        information = partial(self.information, step.occupied, step.doubt)

        def residuals() -> list[Array]:
            return [self.logits.chain(step.excess, 0.0)[0]]

        return Marginal(given.units, given.trials, step.value, score, information, residuals)


def _pooled(x: Array, weights: Array) -> tuple[Array, Array]:
    """Add up the weights of neighbours with equal columns, as the sites of one level have."""
    if x.ndim > 2 or len(x) <= CROWD:
        return x, weights
    firsts = np.flatnonzero(np.append(True, (x[:, 1:] != x[:, :-1]).any(axis=0)))
    return x.take(firsts, axis=1), np.add.reduceat(weights, firsts, axis=1)


@dataclass(frozen=True, eq=False)
class Occupied(Hidden):
    """`within` integrates the visits to an occupied site.

    `rough` is a cheaper `within`, if there is one that is the same without dependence.
    """

    sites: Predictor
    within: Latent
    rough: Latent | None = None

    plain, simulates, shares_trials = True, False, True

    @cached_property
    def blocks(self) -> dict[str, Block]:
        return self.within.blocks | super().blocks

    def expand(self, predictor: Predictor) -> Predictor:
        return self.within.expand(predictor)

    def trial_of_columns(self, layout: Layout) -> Array:
        return self.within.trial_of_columns(layout)

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Occupied:
        sites = some_sites(self.sites, sequences)
        kept = predictor, sequences, trials
        return type(self)(sites, self.within.select(*kept), self.rough and self.rough.select(*kept))

    def kinds(self, layout: Layout) -> Array:
        return self._site_kinds() + self.within.kinds(layout)

    def runs(self, logits: Logits, link: Logit | None = None) -> Iterator[Sites]:
        detected, link = logits.predictor.layout.sums(logits.y) > 0, link or self.sites.link
        for given in self.within.integrate(logits):
            x, eta = (part[..., given.units] for part in logits.sites["state"])
            yield Sites.of(given, detected[:, given.units], x, link.logits(eta))

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        return (sites.marginal() for sites in self.runs(logits))

    def zero_inflated(self, logits: Logits) -> ZeroInflated | None:
        """At a visit s is its log-likelihood. At a site it is logit(psi), and h is log(1 - psi)."""
        if not isinstance(self.within, EachSequence):
            return None
        layout, link = logits.predictor.layout, logits.predictor.link
        value, slope, bend = link.trials(logits.eta, logits.y)
        sites = self.sites.link.logits(eta := logits.sites["state"].eta)
        step = Step.of(sites.logit, layout.sums(logits.y) > 0, layout.sums(value))

        def bends(shift: float) -> tuple[Array, Array]:
            of_visits = link.trials(logits.eta + shift, logits.y)[2] if shift else bend
            moved = self.sites.link.logits(eta + shift)
            psi, zero = special.expit(moved.logit), np.zeros(eta.shape)
            of_h = moved.chain(-psi, psi * special.expit(-moved.logit))[1]
            return np.hstack([of_visits, moved.chain(zero + 1, zero)[1]]), np.hstack(
                [0 * bend, of_h]
            )

        slopes = np.hstack([slope, sites.chain(np.ones(eta.shape), 0.0)[0]])
        by_visit = slope * step.occupied.repeat(layout.lengths, axis=1)
        residual = np.hstack([by_visit, sites.chain(step.excess, 0.0)[0]])
        return ZeroInflated(step.value, step.occupied, step.doubt, slopes, residual, bends)

    def means(self, logits: Logits) -> dict[str, Array]:
        occupied = np.hstack([sites.step.occupied for sites in self.runs(logits)])
        return scaled_means(self.within.means(logits), occupied)

    def with_trials(self, wrap: Callable[[Latent], Latent]) -> Occupied:
        return Occupied(self.sites, wrap(self.within))

    def mixed_starts(self, likelihood: Batch, plain: Array, thorough: bool) -> list[Array]:
        return starts.with_effects(likelihood, plain, thorough)

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        return self._expected(likelihood, fit.params)

    def _expected(self, likelihood: Batch, params: Array) -> Array:
        # E[w] = psi, and only the history with no detections leaves any doubt. So all is in closed
        # form, except that a history column must be averaged over the histories of occupied sites.
        predictor, direct = likelihood.predictor, not likelihood.predictor.remembers

        def expected(sites: Sites) -> Array:
            step = sites.step
            doubt = step.doubt * np.exp(step.value)
            return sites.information(step.psi if direct else None, doubt, np.ones(doubt.shape))[0]

        link, blocks = self.sites.link.expected, nothing_seen(likelihood, params)
        information = np.concatenate([sum(map(expected, self.runs(b, link))) for b in blocks])
        if not direct:
            count = int(np.clip(SIMULATED_VISITS[len(params) > 1] // len(predictor.x), 2, 1000))
            rest = np.ix_(*[likelihood.parameters.others("state")] * 2)
            for total, point in zip(information, params, strict=True):
                total[rest] += self._simulated(likelihood, point, count)
        return information

    def _simulated(self, likelihood: Batch, params: Array, count: int) -> Array:
        """Average psi times minus the Hessian of A over occupied sites, from a fixed seed."""
        own, rng = likelihood.own(params), np.random.default_rng(0)
        sure = replace(self.sites, terms=(Covariates(self.sites.covariates, np.inf),))
        x = replace(self, sites=sure).simulate(likelihood.process(params), own, count, rng)
        drawn = likelihood.like(x).pooled()
        totals = [
            sites.given.information(sites.step.psi * block.weights(sites.given))[0]
            for block in drawn.logits(np.tile(params, (drawn.size, 1)))
            for sites in drawn.latent.runs(block)
        ]
        return np.vstack(totals).sum(axis=0) / count

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        if self.rough is None:
            return starts.search(likelihood, constraint, start)
        rough = Occupied(self.sites, self.rough)
        if constraint.zeroes(likelihood.parameters["dependence"]):
            return without_dependence(likelihood, rough, constraint, start)
        if start is None:
            return starts.search(likelihood, constraint, None)
        # Resamples are many: the cheaper likelihood looks for other modes, and one climb finishes.
        modes = likelihood.under(rough, 0.01).maximize(constraint, start).params
        rivals = np.array([modes, np.broadcast_to(constraint.project(start), modes.shape)])
        values = [likelihood.heights(params) for params in rivals]
        best = rivals[np.argmax(values, axis=0), np.arange(likelihood.size)]
        return likelihood.climb(constraint, [np.clip(best, -starts.NEAR, starts.NEAR)])

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        predictor, lost = likelihood.predictor, []
        if not predictor.remembers and (predictor.layout.sums(predictor.used) == 1).any():
            # With single visits, a direction may carry no information at any parameter value.
            generic = self._expected(likelihood, 0.3 * np.cos(np.arange(likelihood.k))[None])[0]
            lost.append(free @ null_space(generic @ free, 1e-11 * likelihood.nobs))
        return np.hstack([*lost, super().undetermined(likelihood, params, flat, free)])

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        psi = special.expit(self.sites.link.logits(self.drawn_eta("state", process, own)).logit)
        empty = rng.random((size, psi.shape[-1])) >= psi
        return self._visited(process, own, empty, rng)

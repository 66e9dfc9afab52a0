"""Whether a site is occupied: the latent part of the occupancy regression.

With A the log-likelihood of a site's visits if it is occupied, g the score of A, and w the
probability that it is occupied given its history, the site's score is (w g, (w - psi) x). That of
its two nodes differs by v = (g, x), and so has the covariance w (1 - w) v v'.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit, null_space
from binaryseq.latent import Batch, Latent, Logits, Marginal, Own, SeriesLikelihood, louis
from binaryseq.series import ABSENT, LOGIT, Covariates, Layout, Predictor, Process, curvature
from occupancy.detection import starts

# Visits simulated for the expected information of one data set, and of each resample.
SIMULATED_VISITS = 300_000, 3000
# A start is drawn back to within this, from where it can still leave a boundary.
NEAR = 6.0


class _Sites(NamedTuple):
    """The (size, sites) terms of a run of sites, whose covariates are `x`."""

    given: Marginal
    x: Array
    value: Array
    psi: Array
    spread: Array  # psi (1 - psi)
    occupied: Array  # w
    doubt: Array  # w (1 - w)
    excess: Array  # w - psi

    def information(
        self, occupied: Array | None, doubt: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Weigh the visits' own information by `occupied`, or leave it out, and v v' by `doubt`."""
        (size, k, sites), width = self.given.score.shape, len(self.x)

        def complete(weights: Array) -> tuple[Array, Array]:
            total, residuals = np.zeros((size, k + width, k + width)), np.zeros(0)
            if occupied is not None:
                total[:, :k, :k], residuals = self.given.information(weights * occupied)
            total[:, k:, k:] = curvature(self.x, weights * self.spread)
            return total, residuals

        v = np.empty((size, k + width, sites))
        v[:, :k], v[:, k:] = self.given.score, self.x
        return louis(complete, v[..., None], doubt[..., None])(weights)

    def marginal(self) -> Marginal:
        size, k, sites = self.given.score.shape
        score = np.empty((size, k + len(self.x), sites))
        np.multiply(self.given.score, self.occupied[:, None], out=score[:, :k])
        np.multiply(self.x, self.excess[:, None], out=score[:, k:])
        information = partial(self.information, self.occupied, self.doubt)
        return Marginal(self.given.units, self.given.trials, self.value, score, information)


@dataclass(frozen=True, eq=False)
class Occupied(Latent):
    """`sites` predicts psi. `within` integrates the visits to an occupied site.

    `rough` is a cheaper `within`, if there is one that is the same without dependence.
    """

    sites: Predictor
    within: Latent
    rough: Latent | None = None

    @cached_property
    def blocks(self) -> dict[str, Block]:
        return self.within.blocks | {"psi": Block(self.sites.width)}

    def expand(self, predictor: Predictor) -> Predictor:
        return self.within.expand(predictor)

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Occupied:
        sites = self.sites.select(sequences, Layout(np.ones(len(sequences), dtype=int)))
        kept = predictor, sequences, trials
        return Occupied(sites, self.within.select(*kept), self.rough and self.rough.select(*kept))

    def _sites(self, logits: Logits) -> Iterator[_Sites]:
        detected = logits.predictor.layout.sums(logits.y) > 0
        for given in self.within.integrate(logits):
            seen, x = detected[:, given.units], self.sites.covariates[:, given.units]
            logit = logits.own["psi"] @ x + self.sites.offset[given.units]
            # Both steps are logistic: occupancy, and occupancy given that nothing was seen.
            first, surprise, spread = LOGIT.trials(logit, seen * 1.0)
            after = np.where(seen, ABSENT, logit + given.value)
            second, hidden, doubt = LOGIT.trials(after, np.zeros(1))
            value = first + np.where(seen, given.value, -second)
            chances = seen - surprise, spread, seen - hidden, doubt, surprise - hidden
            yield _Sites(given, x, value, *chances)

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        return (sites.marginal() for sites in self._sites(logits))

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        return self._expected(likelihood, fit.params)

    def _expected(self, likelihood: Batch, params: Array) -> Array:
        # E[w] = psi, and only the history with no detections leaves any doubt. So all is in closed
        # form, except that a history column must be averaged over the histories of occupied sites.
        predictor, direct = likelihood.predictor, not likelihood.predictor.remembers
        nothing = likelihood.like(np.where(predictor.used, -0.5, predictor.x)[None])

        def expected(sites: _Sites) -> Array:
            doubt = sites.doubt * np.exp(sites.value)
            return sites.information(sites.psi if direct else None, doubt, np.ones(doubt.shape))[0]

        blocks = nothing.logits(params, np.zeros(len(params), dtype=int))
        information = np.concatenate([sum(map(expected, self._sites(part))) for part in blocks])
        if not direct:
            count = int(np.clip(SIMULATED_VISITS[len(params) > 1] // len(predictor.x), 2, 1000))
            rest = np.ix_(*[likelihood.parameters.others("psi")] * 2)
            for total, point in zip(information, params, strict=True):
                total[rest] += self._simulated(likelihood, point, count)
        return information

    def _simulated(self, likelihood: Batch, params: Array, count: int) -> Array:
        """Average psi times minus the Hessian of A over occupied sites, from a fixed seed."""
        own, rng = likelihood.own(params), np.random.default_rng(0)
        sure = replace(self.sites, terms=(Covariates(self.sites.covariates, np.inf),))
        x = replace(self, sites=sure).simulate(likelihood.process(params), own, count, rng)
        blocks = likelihood.like(x).logits(np.tile(params, (count, 1)))
        runs = (sites for part in blocks for sites in self._sites(part))
        return np.vstack([sites.given.information(sites.psi)[0] for sites in runs]).sum(0) / count

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        if self.rough is None:
            return starts.search(likelihood, self.sites, constraint, start)
        rough = Occupied(self.sites, self.rough)
        if constraint.zeroes(likelihood.parameters["dependence"]):
            fit = likelihood.under(rough, likelihood.enough).maximize(constraint, start)
            return replace(likelihood.at(fit.params), converged=fit.converged)
        if start is None:
            return starts.search(likelihood, self.sites, constraint, None)
        # Resamples are many: the cheaper likelihood looks for other modes, and one climb finishes.
        modes = likelihood.under(rough, 0.01).maximize(constraint, start).params
        rivals = np.array([modes, np.broadcast_to(constraint.project(start), modes.shape)])
        values = [likelihood.values(params).sum(axis=1) for params in rivals]
        best = rivals[np.argmax(values, axis=0), np.arange(likelihood.size)]
        return likelihood.climb(constraint, [np.clip(best, -NEAR, NEAR)])

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        predictor, lost = likelihood.predictor, [flat[:, :0]]
        if not predictor.remembers and (predictor.layout.sums(predictor.used) == 1).any():
            # With single visits, a direction may carry no information at any parameter value.
            generic = self._expected(likelihood, 0.3 * np.cos(np.arange(likelihood.k))[None])[0]
            lost.append(free @ null_space(generic @ free, 1e-11 * likelihood.nobs))
        return np.hstack(lost + (self._either_way(likelihood, params, flat) if flat.size else []))

    def _either_way(self, likelihood: Batch, params: Array, flat: Array) -> list[Array]:
        """Find the directions for sites that could be silent through psi = 0 or through p = 0."""
        layout, used = likelihood.predictor.layout, likelihood.predictor.used
        parameters = likelihood.parameters
        by_site, by_visit = starts.site_and_visit_logits(likelihood, self.sites, params)
        chance = special.expit(by_site) * layout.sums(special.expit(by_visit))
        silent = (chance < 1e-6) & self.sites.used & (layout.sums(likelihood.y[0]) == 0)
        of_psi, of_p = flat[parameters["psi"]], flat[parameters.others("psi")]
        parts = (
            (self.sites.covariates.T @ of_psi, np.arange(len(silent)), of_p),
            ((likelihood.design[0, :, : len(used)] * used).T @ of_p, layout.owner, of_psi),
        )

        def moving_only(sites: Array) -> list[Array]:
            return [null_space(np.r_[rows[~sites[own]], other], 1e-4) for rows, own, other in parts]

        moved = [
            np.bincount(site, np.abs(rows @ directions).sum(axis=1), len(silent)) > 1e-3
            for (rows, site, _), directions in zip(parts, moving_only(silent), strict=True)
        ]
        return [flat @ directions for directions in moving_only(moved[0] & moved[1])]

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        psi, predictor = special.expit(self.sites.eta(own["psi"])), process.predictor
        empty = (rng.random((size, len(psi))) >= psi).repeat(predictor.layout.lengths, axis=1)
        return np.where(empty & predictor.used, -0.5, self.within.simulate(process, own, size, rng))

    def resample(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        x = self.simulate(process, own, size, rng)
        return x[((x > 0) & process.predictor.used).any(axis=1)]


Detections: TypeAlias = SeriesLikelihood[Occupied]


def site_predictor(design: Array, offset: Array, used: Array) -> Predictor:
    """Make that of psi from a row for each site, which may be NaN where it is not `used`."""
    term = Covariates(np.where(used, design.T, 0.0), np.where(used, offset, 0.0))
    return Predictor(Layout(np.ones(len(used), dtype=int)), (term,), np.zeros(len(used)), used)

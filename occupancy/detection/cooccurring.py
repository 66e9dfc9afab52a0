"""Which of several species occupy a site: the latent part of Rota et al.'s (2016) model.

A state z has a chance in proportion to exp(T(z) theta), where the features T are each species'
presence and the products of pairs. Given the state, a site's score is T times the columns of each
theta, and each present species' score for detection. So Louis's identity needs only the mean and
covariance of T. Arrays are (size, ..., sites).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit
from binaryseq.likelihood.latent import (
    TRIALS,
    Batch,
    Latent,
    Logits,
    Marginal,
    Own,
    SiteLogits,
    normalised,
)
from binaryseq.series import Layout, Predictor, Process
from occupancy.detection import starts
from occupancy.detection.hidden import nothing_seen, scaled_means, some_sites
from occupancy.detection.layered import Layered

# The logarithm of a chance that stands for 0.
NEVER = -1e4


def features(species: int, sets: list[list[int]]) -> Array:
    """Give T, as (states, sets): whether all the species of each set are present."""
    states = np.arange(2**species)[:, None] >> np.arange(species) & 1
    return 1.0 * np.column_stack([states[:, own].all(axis=1) for own in sets])


def logit_given(joint: Array, table: Array, present: Array, given: Array) -> tuple[Array, Array]:
    """Give the logit of the `present` states among those `given`, and its slopes in each theta."""
    sets = given & present, given & ~present
    (one, of_one), (other, of_other) = (normalised(joint[:, own]) for own in sets)
    return one - other, table[sets[0]].T @ of_one - table[sets[1]].T @ of_other


@dataclass(frozen=True, eq=False)
class MultivariateBernoulli(Layered):
    """`thetas` predict each column of the `table` of features, of which the species' come first."""

    thetas: Mapping[str, Predictor]
    table: Array
    cells: Array
    within: Latent

    @property
    def sites(self) -> Predictor:  # type: ignore[override]
        return self.thetas["state"]

    @property
    def site_predictors(self) -> Mapping[str, Predictor]:
        return self.thetas

    @cached_property
    def _presence(self) -> Array:
        return self.table[:, : len(self.cells)]

    def shifted(self, shifts: Mapping[str, Array]) -> MultivariateBernoulli:
        thetas = {n: part.shifted(shifts.get(n, np.zeros(1))) for n, part in self.thetas.items()}
        return replace(self, thetas=thetas)

    def unit_of_entries(self, layout: Layout) -> dict[str, Array]:
        trials = self.unit_of[super().unit_of_entries(layout)[TRIALS]]
        return {TRIALS: trials} | dict.fromkeys(self.thetas, np.arange(self.cells.shape[1]))

    def site_entries(self, sequences: Array) -> dict[str, Array]:
        return dict.fromkeys(self.thetas, self._kept_sites(sequences))

    def select(
        self, predictor: Predictor, sequences: Array, trials: Array
    ) -> MultivariateBernoulli:
        kept, within = self._kept_sites(sequences), self.within.select(predictor, sequences, trials)
        thetas = {name: some_sites(part, kept) for name, part in self.thetas.items()}
        return MultivariateBernoulli(thetas, self.table, self._kept_cells(sequences), within)

    def _prior(self, sites: Mapping[str, SiteLogits]) -> Array:
        """Give the states' logarithms, up to a constant."""
        return self.table @ np.stack([part.eta for part in sites.values()], axis=1)

    @cached_property
    def _products(self) -> Array:
        return (self.table[:, :, None] * self.table[:, None]).reshape(len(self.table), -1).T

    def _covariance(self, chances: Array) -> Array:
        mean = self.table.T @ chances
        squares = (self._products @ chances).reshape(len(mean), -1, *mean.shape[1:])
        return squares - mean[:, None] * mean[:, :, None]

    def _states(self, logits: Logits) -> tuple[Marginal, list[Array], Array, Array, Array]:
        """Give the visits, their scores by species, the sites' values, the prior and posterior."""
        given, visits = self._visits(logits)
        evidence, seen = (np.stack([own[j] for own in visits], axis=1) for j in (0, 2))
        prior = self._prior(logits.sites)
        joint = prior + self._presence @ evidence + (1 - self._presence) @ (NEVER * seen)
        (total, before), (value, after) = normalised(prior), normalised(joint)
        return given, [own[1] for own in visits], value - total, before, after

    def _by_sequence(self, chances: Array) -> Array:
        return (self._presence.T @ chances)[(..., *self._places)]

    def _information(
        self, sites: Mapping[str, SiteLogits], scores: list[Array], prior: Array, posterior: Array
    ) -> Array:
        """Give all but the visits' own, from the covariances of T before and after them."""
        (size, k, _), columns = scores[0].shape, [x for x, _ in sites.values()]
        owner = np.arange(len(columns)).repeat([x.shape[-2] for x in columns])
        every = np.concatenate([np.broadcast_to(x, (size, *x.shape[-2:])) for x in columns], 1)
        total, lost = np.zeros((size, k + len(owner), k + len(owner))), prior - posterior
        rows = [x @ (every * lost[:, j, owner]).mT for j, x in enumerate(columns)]
        total[:, k:, k:] = np.concatenate(rows, axis=1)
        for j, score in enumerate(scores):
            doubts = sum(other * posterior[:, j, i, None] for i, other in enumerate(scores))
            total[:, :k] -= score @ np.hstack([doubts, every * posterior[:, j, owner]]).mT
        total[:, k:, :k] = total[:, :k, k:].mT
        return total

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        given, scores, value, before, after = self._states(logits)
        mean, k = self.table.T @ after, given.score.shape[1]
        excess = list((mean - self.table.T @ before).swapaxes(0, 1))
        of_p = sum(own * mean[:, j, None] for j, own in enumerate(scores))
        of_psi = (
            x * own[:, None] for (x, _), own in zip(logits.sites.values(), excess, strict=True)
        )
        score = np.hstack([of_p, *of_psi])

        def information(weights: Array) -> tuple[Array, Array]:
            own, residuals = given.information(self._by_sequence(after * weights[:, None]))
            if not score.size:
                return own, residuals
            prior, posterior = (
                self._covariance(v) * weights[:, None, None] for v in (before, after)
            )
            total = self._information(logits.sites, scores, prior, posterior)
            total[:, :k, :k] += own
            return total, residuals

        yield Marginal(slice(None), slice(None), value, score, information, lambda: excess)

    def means(self, logits: Logits) -> dict[str, Array]:
        return scaled_means(self.within.means(logits), self._by_sequence(self._states(logits)[-1]))

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        if likelihood.predictor.remembers:
            return super().information(likelihood, fit)
        return np.concatenate([self._expected(b) for b in nothing_seen(likelihood, fit.params)])

    def _expected(self, nothing: Logits) -> Array:
        """Average the posterior covariance over the sets of species that can be seen."""
        given, visits = self._visits(nothing)
        silent, k = np.stack([own[0] for own in visits], axis=1), given.score.shape[1]
        before, presence = normalised(self._prior(nothing.sites))[1], self._presence
        prior = self._covariance(before)
        posterior, mean = prior.copy(), self.table.T @ before
        for seen in presence > 0:
            possible = presence[:, seen].all(axis=1)
            joint = before[:, possible] * np.exp(presence[possible] * ~seen @ silent)
            mass = joint.sum(axis=1, keepdims=True)
            moved = self.table[possible].T @ joint / (mass + 1e-300) - mean
            mass *= (-np.expm1(silent[:, seen])).prod(axis=1, keepdims=True)
            posterior -= (mass * moved)[:, None] * moved[:, :, None]
        total = self._information(nothing.sites, [own[1] for own in visits], prior, posterior)
        total[:, :k, :k] += given.information(self._by_sequence(before))[0]
        return total

    def occupancy(self, own: Own) -> tuple[Array, Array]:
        # Slopes vanish on a boundary, so the columns are those at even chances.
        sites = self.site_logits({name: np.array([v, 0 * v]) for name, v in own.items()})
        prior, every = self._prior(sites), np.ones(len(self.table), dtype=bool)
        found = [logit_given(prior, self.table, own > 0, every) for own in self._presence.T]
        logit = np.array([own[0] for own, _ in found])[self._places]
        slopes = np.stack([own[1] for _, own in found], axis=1)[(..., *self._places)]
        parts = zip(sites.values(), slopes, strict=True)
        return logit, np.vstack([x[:, self.unit_of] * slope for (x, _), slope in parts])

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        """Start from independent species: all rare and easy to see, all common, or between."""
        tries = starts.levels_of(likelihood)
        for name in list(self.thetas)[: len(self.cells)]:
            for point, level in zip(tries, (0.0, -1.0, 2.0), strict=True):
                own = np.array([level, -1]) @ starts.nearest_level(self.thetas[name])
                point[:, likelihood.parameters[name]] = own
        return self._searched(likelihood, constraint, tries, start)

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        etas = np.broadcast_arrays(*(self.drawn_eta(name, process, own) for name in self.thetas))
        ends = special.softmax(np.stack(etas, axis=-1) @ self.table.T, axis=-1).cumsum(axis=-1)
        states = (rng.random((size, self.cells.shape[1], 1)) > ends[..., :-1]).sum(axis=-1)
        empty = self._presence[states].mT[(..., *self._places)] == 0
        return self._visited(process, own, empty, rng)

"""Whether a site is occupied in each season: the latent part of the dynamic model.

Each season is a `Step`, once from an empty site and once from an occupied one, whose evidence is
that of all the visits from then on. Given the histories the states are still a Markov chain, so the
covariance in Louis's identity is a sum over its steps. Arrays are (size, [k,] ..., sites).
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit, null_space
from binaryseq.likelihood.latent import (
    TRIALS,
    Batch,
    EachSequence,
    Latent,
    Logits,
    Marginal,
    Own,
    SiteLogits,
    joined,
)
from binaryseq.series import Layout, Predictor, Process, Restated, curvature
from occupancy.detection import starts
from occupancy.detection.hidden import (
    Step,
    nothing_seen,
    scaled_means,
    some_sites,
    without_dependence,
)
from occupancy.detection.layered import Layered

# The blocks of the chances that change a site's state.
CHANGES = "colonization", "extinction"
# Logits are held within this, so that no state becomes impossible.
SURE = 300.0


class _Arm(NamedTuple):
    """The logit of occupancy after one state, with the columns `x` of its parameters' `rows`."""

    logits: Restated
    x: Array
    rows: slice

    def plus(self, slope: Array, weight: Array | None = None) -> Array:
        """Add the logit's own slopes, times a weight, to a copy of others."""
        total, own = slope.copy(), self.logits.columns(self.x)
        total[:, self.rows] += own if weight is None else own * weight[:, None]
        return total


class Belief(NamedTuple):
    """Logits of occupancy, (size, cases, sites), with their (size, k, cases, sites) slopes."""

    logit: Array
    slope: Array

    def advanced(self, arms: list[_Arm]) -> Belief:
        """Go on to the next season."""
        shares = special.expit(-self.logit), special.expit(self.logit)
        logits = [np.clip(arm.logits.logit, -SURE, SURE)[:, None] for arm in arms]
        (gain, keep), (stay, lose) = ([special.expit(s * v) for v in logits] for s in (1, -1))
        full, empty = shares[0] * gain + shares[1] * keep, shares[0] * stay + shares[1] * lose
        carried = (keep * stay - lose * gain) * shares[0] * shares[1]
        slope = self.slope * (carried / (full * empty))[:, None]
        for arm, share, spread in zip(arms, shares, (gain * stay, keep * lose), strict=True):
            slope[:, arm.rows] += arm.x[..., None, :] * (share * spread / (full * empty))[:, None]
        return Belief(np.log(full / empty), slope)

    def given(self, evidence: Array, slope: Array, seen: Array) -> Belief:
        """Take in some evidence, (size, sites), with its slopes in the leading parameters."""
        total = self.slope.copy()
        total[:, : slope.shape[1]] += slope[:, :, None]
        logit = np.where(seen[:, None], SURE, self.logit + evidence[:, None])
        return Belief(logit, total * ~seen[:, None, None])


class _Season(NamedTuple):
    """What the visits of a season and all later ones say: the evidence, and a step for each arm."""

    evidence: Array
    slope: Array
    steps: list[Step]


@dataclass(frozen=True, eq=False)
class Seasons(Layered):
    """`sites` predicts the first season. `cells`, (seasons, sites), has each sequence, or -1.

    The `changes` have a row for each site in each season but the last.
    """

    sites: Predictor
    changes: tuple[Predictor, ...]
    cells: Array
    within: Latent

    @cached_property
    def site_predictors(self) -> Mapping[str, Predictor]:
        return dict(zip(("state", *CHANGES), (self.sites, *self.changes), strict=True))

    def shifted(self, shifts: Mapping[str, Array]) -> Seasons:
        parts = self.site_predictors.items()
        sites, *changes = (part.shifted(shifts.get(name, np.zeros(1))) for name, part in parts)
        return replace(self, sites=sites, changes=tuple(changes))

    def unit_of_entries(self, layout: Layout) -> dict[str, Array]:
        (seasons, count), trials = self.cells.shape, super().unit_of_entries(layout)[TRIALS]
        changes = dict.fromkeys(CHANGES, np.tile(np.arange(count), seasons - 1))
        return {TRIALS: self.unit_of[trials], "state": np.arange(count)} | changes

    def site_entries(self, sequences: Array) -> dict[str, Array]:
        kept, (seasons, count) = self._kept_sites(sequences), self.cells.shape
        rows = (count * np.arange(seasons - 1)[:, None] + kept).ravel()
        return {"state": kept} | dict.fromkeys(CHANGES, rows)

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Seasons:
        entries = self.site_entries(sequences)
        sites, *changes = (some_sites(p, entries[name]) for name, p in self.site_predictors.items())
        within = self.within.select(predictor, sequences, trials)
        return type(self)(sites, tuple(changes), self._kept_cells(sequences), within)

    def _arms(self, sites: Mapping[str, SiteLogits], k: int) -> list[list[_Arm]]:
        """Give those of each season, where `k` parameters of detection come first."""
        edges = list(accumulate([k, *(part.design.shape[-2] for part in sites.values())]))
        (first, *rows), arms = (slice(*pair) for pair in pairwise(edges)), []
        for name, where, sign in zip(CHANGES, rows, (1, -1), strict=True):
            x, eta = (np.split(sign * part, len(self.cells) - 1, axis=-1) for part in sites[name])
            arms.append([_Arm(Restated(v), z, where) for v, z in zip(eta, x, strict=True)])
        start = _Arm(self.sites.link.logits(sites["state"].eta), sites["state"].design, first)
        return [[start], *map(list, zip(*arms, strict=True))]

    def _first(self, arms: list[list[_Arm]]) -> Belief:
        (arm,), width = arms[0], arms[1][1].rows.stop
        slope = arm.plus(np.zeros((len(arm.logits.logit), width, self.cells.shape[1])))
        return Belief(np.clip(arm.logits.logit, -SURE, SURE)[:, None], slope[:, :, None])

    def _backward(
        self, arms: list[list[_Arm]], visits: list[tuple[Array, Array, Array]]
    ) -> tuple[Array, Array, list[_Season]]:
        """Give each site's log-likelihood and score, and the seasons."""
        score, seasons = np.zeros(self._first(arms).slope[:, :, 0].shape), []
        (value, later), later_slope = np.zeros((2, *visits[0][0].shape)), np.zeros(score.shape)
        for own, (evidence, slope, seen) in zip(arms[::-1], visits[::-1], strict=True):
            evidence = evidence + later
            later_slope[:, : slope.shape[1]] += slope
            steps = [Step.of(arm.logits.logit, seen, evidence) for arm in own]
            seasons.append(_Season(evidence, later_slope, steps))
            pairs = zip(own, steps, strict=True)
            scores = [arm.plus(later_slope * s.occupied[:, None], s.excess) for arm, s in pairs]
            value += steps[0].value
            score += scores[0]
            later, later_slope = steps[-1].value - steps[0].value, scores[-1] - scores[0]
        return value, score, seasons[::-1]

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        given, visits = self._visits(logits)
        k = given.score.shape[1]
        arms = self._arms(logits.sites, k)
        value, score, seasons = self._backward(arms, visits)

        def information(weights: Array) -> tuple[Array, Array]:
            total = np.zeros((*score.shape[:2], score.shape[1]))
            shares, occupied = self._forward(seasons, weights)
            for own, (_, slope, steps), before in zip(arms, seasons, shares, strict=True):
                for arm, step, share in zip(own, steps, before, strict=True) if total.size else ():
                    spread = arm.logits.chain(step.excess, step.spread)[1]
                    total[:, arm.rows, arm.rows] += curvature(arm.x, share * spread)
                    total -= curvature(arm.plus(slope), share * step.doubt)
            of_p, residuals = given.information(occupied)
            total[:, :k, :k] += of_p
            return total, residuals

        def site_residuals() -> list[Array]:
            shares = self._forward(seasons, np.ones(value.shape))[0]
            later = list(zip(seasons[1:], shares[1:], strict=True))
            gains, losses = (
                np.hstack([s.steps[j].excess * own[j] for s, own in later]) for j in (0, 1)
            )
            return [arms[0][0].logits.chain(seasons[0].steps[0].excess, 0.0)[0], gains, -losses]

        yield Marginal(slice(None), slice(None), value, score, information, site_residuals)

    def _forward(self, seasons: list[_Season], weights: Array) -> tuple[list[list[Array]], Array]:
        """Give, times `weights`, the posterior of each arm and of each sequence's occupancy."""
        shares, occupied = [[weights]], list[Array]()
        for season in seasons:
            occupied.append((np.array(shares[-1]) * [s.occupied for s in season.steps]).sum(axis=0))
            shares.append([weights - occupied[-1], occupied[-1]])
        return shares[:-1], np.stack(occupied, axis=1)[(..., *self._places)]

    def means(self, logits: Logits) -> dict[str, Array]:
        given, visits = self._visits(logits)
        value, _, seasons = self._backward(self._arms(logits.sites, given.score.shape[1]), visits)
        return scaled_means(
            self.within.means(logits), self._forward(seasons, np.ones(value.shape))[1]
        )

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        if likelihood.predictor.remembers:
            return super().information(likelihood, fit)
        return np.concatenate([self._expected(b) for b in nothing_seen(likelihood, fit.params)])

    def _expected(self, nothing: Logits) -> Array:
        """Sum each season's information, given the past, over the last season with a detection.

        A detection settles the state, so that season is all of the past that matters.
        """
        given, visits = self._visits(nothing)
        k = given.score.shape[1]
        arms = self._arms(nothing.sites, k)
        belief, occupied = self._first(arms), []
        size, width, _, sites = belief.slope.shape
        total, chance = np.zeros((size, width, width)), np.ones(belief.logit.shape)
        for following, (evidence, slope, never) in zip([*arms[1:], []], visits, strict=True):
            step = Step.of(belief.logit, never[:, None], evidence[:, None])
            after, silent = belief.given(evidence, slope, never), chance * np.exp(step.value)
            for part, weight in ((belief, chance * step.spread), (after, -silent * step.doubt)):
                total += curvature(part.slope.reshape(size, width, -1), weight.reshape(size, -1))
            occupied.append((chance * step.psi).sum(axis=1))
            if following:
                sure = np.full((size, 1, sites), SURE), np.zeros((size, width, 1, sites))
                cases = (np.concatenate(pair, axis=-2) for pair in zip(after, sure, strict=True))
                belief = Belief(*cases).advanced(following)
                chance = np.hstack([silent, 1 - silent.sum(axis=1, keepdims=True)])
        total[:, :k, :k] += given.information(np.stack(occupied, axis=1)[(..., *self._places)])[0]
        return total

    def projected(self, sites: Mapping[str, SiteLogits]) -> Belief:
        """Give each season's occupancy as a case, with its slopes in the sites' columns."""
        arms = self._arms(sites, 0)
        return _stacked(accumulate(arms[1:], Belief.advanced, initial=self._first(arms)))

    def smoothed(self, logits: Logits) -> Belief:
        """Give each season's occupancy, given all of the site's visits, as a case."""
        given, visits = self._visits(logits)
        arms = self._arms(logits.sites, given.score.shape[1])
        belief, found = self._first(arms), []
        seasons = self._backward(arms, visits)[2]
        for following, own, season in zip([*arms[1:], []], visits, seasons, strict=True):
            found.append(belief.given(season.evidence, season.slope, own[2]))
            belief = belief.given(*own).advanced(following) if following else belief
        return _stacked(found)

    def occupancy(self, own: Own) -> tuple[Array, Array]:
        # Slopes vanish on a boundary, so the columns are those at even chances.
        logit, slope = self.projected(
            self.site_logits({n: np.array([v, 0 * v]) for n, v in own.items()})
        )
        return logit[0][self._places], slope[1][(..., *self._places)]

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        # More colonisation and more extinction can leave occupancy as it is, but not the histories.
        lost = super().undetermined(likelihood, params, flat, free)
        of_p, of_psi = np.split(lost, [likelihood.predictor.width])
        moves = np.vstack([of_p, self.occupancy(likelihood.own(params))[1].T @ of_psi])
        return lost @ null_space(null_space(moves, 1e-4).T)

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        """Explain the changes in what was seen as real ones, or as missed detections."""
        if not isinstance(self.within, EachSequence) and constraint.zeroes(
            likelihood.parameters["dependence"]
        ):
            plain = replace(self, within=EachSequence(likelihood.predictor.layout))
            return without_dependence(likelihood, plain, constraint, start)
        middle, easy, hard = starts.levels_of(likelihood)
        tries = [middle, easy, hard, middle.copy()]
        for point, rates in zip(tries, [(-1, -1), (-0.5, 0), (0, -2.5), (-3, -3)], strict=True):
            for name, part, rate in zip(CHANGES, self.changes, rates, strict=True):
                point[:, likelihood.parameters[name]] = np.array([rate, -1]) @ starts.nearest_level(
                    part
                )
        return self._searched(likelihood, constraint, tries, start)

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        states = [np.zeros((size, self.cells.shape[1]), dtype=bool)]
        sites = {
            name: SiteLogits(part.covariates[:0], np.atleast_2d(self.drawn_eta(name, process, own)))
            for name, part in self.site_predictors.items()
        }
        for arms in self._arms(sites, 0):
            logit = np.where(states[-1], arms[-1].logits.logit, arms[0].logits.logit)
            states.append(rng.logistic(size=logit.shape) < logit)
        empty = ~np.stack(states[1:], axis=1)[(..., *self._places)]
        return self._visited(process, own, empty, rng)


def _stacked(beliefs: Iterable[Belief]) -> Belief:
    return Belief(*joined(beliefs, -2))

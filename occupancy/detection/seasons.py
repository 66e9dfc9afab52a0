"""Whether a site is occupied in each season: the latent part of the dynamic model.

Each season is a `Step`, once from an empty site and once from an occupied one, whose evidence is
that of all the visits from then on. Given the histories the states are still a Markov chain, so the
covariance in Louis's identity is a sum over its steps. Arrays are (size, [k,] ..., sites).
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from binaryseq.basics import Array
from binaryseq.frames import constant_within
from binaryseq.inference.fitting import Block, Constraint, Fit, null_space
from binaryseq.latent import (
    FAR,
    Batch,
    EachSequence,
    Logits,
    Marginal,
    Own,
    SeriesLikelihood,
    joined,
)
from binaryseq.series import Predictor, Process, Restated, curvature
from occupancy.detection import starts
from occupancy.detection.hidden import (
    Detections,
    Hidden,
    Step,
    as_one,
    copies_apart,
    emptied,
    nothing_seen,
    site_predictor,
    some_sites,
)
from occupancy.detection.occupied import Occupied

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
            slope[:, arm.rows] += arm.x[:, None] * (share * spread / (full * empty))[:, None]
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
class Seasons(Hidden):
    """`sites` predicts the first season. `cells`, (seasons, sites), has each sequence, or -1.

    The `changes` have a row for each site in each season but the last.
    """

    changes: tuple[Predictor, ...]
    cells: Array
    within: EachSequence

    simulates = False

    @cached_property
    def blocks(self) -> dict[str, Block]:
        parts = zip(("state", *CHANGES), (self.sites, *self.changes), strict=True)
        return {name: Block(part.width) for name, part in parts}

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """The season and the site of each sequence."""
        season, site = np.nonzero(self.cells >= 0)
        order = np.argsort(self.cells[season, site])
        return season[order], site[order]

    @property
    def unit_of(self) -> Array:
        return self._places[1]

    def select(self, predictor: Predictor, sequences: Array, trials: Array) -> Seasons:
        site, (seasons, count) = copies_apart(self.unit_of, sequences), self.cells.shape
        kept = constant_within(self.unit_of[sequences], site)[0]
        cells = np.full((seasons, len(kept)), -1)
        cells[self._places[0][sequences], site] = np.arange(len(sequences))
        rows = (count * np.arange(seasons - 1)[:, None] + kept).ravel()
        changes = tuple(some_sites(part, rows) for part in self.changes)
        return Seasons(some_sites(self.sites, kept), changes, cells, EachSequence(predictor.layout))

    def _arms(self, own: Own, k: int) -> list[list[_Arm]]:
        """Give those of each season, where `k` parameters of detection come first."""
        edges = list(accumulate([k, *(block.size for block in self.blocks.values())]))
        first, *rows = (slice(*pair) for pair in pairwise(edges))
        start = self.sites.link.logits(self.sites.eta(own["state"]))
        shape, arms = (len(self.cells) - 1, self.cells.shape[1]), []
        for name, part, where, sign in zip(CHANGES, self.changes, rows, (1, -1), strict=True):
            eta = sign * part.eta(own[name]).reshape(-1, *shape).swapaxes(0, 1)
            x = sign * part.covariates.reshape(-1, *shape).swapaxes(0, 1)
            arms.append([_Arm(Restated(v), z, where) for v, z in zip(eta, x, strict=True)])
        return [[_Arm(start, self.sites.covariates, first)], *map(list, zip(*arms, strict=True))]

    def _first(self, arms: list[list[_Arm]]) -> Belief:
        (arm,), width = arms[0], arms[1][1].rows.stop
        slope = arm.plus(np.zeros((len(arm.logits.logit), width, self.cells.shape[1])))
        return Belief(np.clip(arm.logits.logit, -SURE, SURE)[:, None], slope[:, :, None])

    def _visits(self, logits: Logits) -> tuple[Marginal, list[tuple[Array, Array, Array]]]:
        """Give each season's log-likelihood if occupied, its score, and which sites were seen."""
        given = as_one(self.within.integrate(logits))
        parts = given.value, given.score, logits.predictor.layout.sums(logits.y) > 0
        value, score, seen = (np.concatenate([v, np.zeros_like(v[..., :1])], -1) for v in parts)
        return given, [(value[:, at], score[..., at], seen[:, at]) for at in self.cells]

    def _backward(
        self, arms: list[list[_Arm]], visits: list[tuple[Array, Array, Array]]
    ) -> tuple[Array, Array, list[_Season]]:
        """Give each site's log-likelihood and score, and the seasons."""
        score, seasons = np.zeros(self._first(arms).slope[:, :, 0].shape), []
        value, later, later_slope = (np.zeros(v.shape) for v in (score[:, 0], score[:, 0], score))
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
        arms = self._arms(logits.own, k)
        value, score, seasons = self._backward(arms, visits)

        def information(weights: Array) -> tuple[Array, Array]:
            total, shares, occupied = (
                np.zeros((*score.shape[:2], score.shape[1])),
                [weights],
                list[Array](),
            )
            for own, (_, slope, steps) in zip(arms, seasons, strict=True):
                for arm, step, share in zip(own, steps, shares, strict=True):
                    spread = arm.logits.chain(step.excess, step.spread)[1]
                    total[:, arm.rows, arm.rows] += curvature(arm.x, share * spread)
                    total -= curvature(arm.plus(slope), share * step.doubt)
                occupied.append((np.array(shares) * [step.occupied for step in steps]).sum(axis=0))
                shares = [weights - occupied[-1], occupied[-1]]
            of_p, residuals = given.information(np.stack(occupied, axis=1)[(..., *self._places)])
            total[:, :k, :k] += of_p
            return total, residuals

        yield Marginal(slice(None), slice(None), value, score, information)

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        return np.concatenate([self._expected(b) for b in nothing_seen(likelihood, fit.params)])

    def _expected(self, nothing: Logits) -> Array:
        """Sum each season's information, given the past, over the last season with a detection.

        A detection settles the state, so that season is all of the past that matters.
        """
        given, visits = self._visits(nothing)
        k = given.score.shape[1]
        arms = self._arms(nothing.own, k)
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

    def projected(self, own: Own, k: int = 0) -> Belief:
        """Give each season's occupancy as a case, after `k` parameters that do not move it."""
        arms = self._arms(own, k)
        return _stacked(accumulate(arms[1:], Belief.advanced, initial=self._first(arms)))

    def smoothed(self, logits: Logits) -> Belief:
        """Give each season's occupancy, given all of the site's visits, as a case."""
        given, visits = self._visits(logits)
        arms = self._arms(logits.own, given.score.shape[1])
        belief, found = self._first(arms), []
        seasons = self._backward(arms, visits)[2]
        for following, own, season in zip([*arms[1:], []], visits, seasons, strict=True):
            found.append(belief.given(season.evidence, season.slope, own[2]))
            belief = belief.given(*own).advanced(following) if following else belief
        return _stacked(found)

    def occupancy(self, own: Own) -> tuple[Array, Array]:
        # Slopes vanish on a boundary, so the columns are those at even chances.
        logit, slope = self.projected({n: np.array([v, 0 * v]) for n, v in own.items()})
        return logit[0][self._places], slope[1][(..., *self._places)]

    def undetermined(self, likelihood: Batch, params: Array, flat: Array, free: Array) -> Array:
        # More colonisation and more extinction can leave occupancy as it is, but not the histories.
        lost = super().undetermined(likelihood, params, flat, free)
        of_p, of_psi = np.split(lost, [likelihood.predictor.width])
        moves = np.vstack([of_p, self.occupancy(likelihood.own(params))[1].T @ of_psi])
        return lost @ null_space(null_space(moves, 1e-4).T)

    def by_site(self, likelihood: Batch, params: Array) -> Iterable[tuple[Detections, Array]]:
        used = likelihood.predictor.layout.sums(likelihood.predictor.used) > 0
        for x, point in zip(likelihood.x, params, strict=True):
            logit = self.occupancy(likelihood.own(point))[0]
            latent = Occupied(site_predictor(logit[:, None], logit * 0, used), self.within)
            single = SeriesLikelihood[Hidden](
                likelihood.predictor, latent, x[None], np.flatnonzero(used)
            )
            yield single, np.r_[point[: likelihood.predictor.width], 1.0][None]

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        """Explain the changes in what was seen as real ones, or as missed detections."""
        middle, easy, hard = starts.levels_of(likelihood)
        tries = [middle, easy, hard, middle.copy()]
        for point, rates in zip(tries, [(-1, -1), (-0.5, 0), (0, -2.5), (-3, -3)], strict=True):
            for name, part, rate in zip(CHANGES, self.changes, rates, strict=True):
                point[:, likelihood.parameters[name]] = np.array([rate, -1]) @ starts.nearest_level(
                    part
                )
        if start is not None:
            return likelihood.climb(constraint, [np.clip(start, -3, 3), easy, hard])
        most = starts.BUDGET // likelihood.cost if likelihood.size == 1 else 2
        noise = np.random.default_rng(0).normal(0, 1.5, (min(most, 20), likelihood.k))
        tries += [tries[j % 4] + part for j, part in enumerate(noise)]
        fit = likelihood.climb(constraint, tries if most else tries[:1])
        if most or np.abs(fit.params).max() < FAR:
            return fit
        return likelihood.climb(constraint, [fit.params, *tries[1:]])

    def simulate(self, process: Process, own: Own, size: int, rng: np.random.Generator) -> Array:
        states = [np.zeros((size, self.cells.shape[1]), dtype=bool)]
        for arms in self._arms({name: values[None] for name, values in own.items()}, 0):
            logit = np.where(states[-1], arms[-1].logits.logit, arms[0].logits.logit)
            states.append(rng.logistic(size=logit.shape) < logit)
        empty = ~np.stack(states[1:], axis=1)[(..., *self._places)]
        return emptied(self.within.simulate(process, own, size, rng), empty, process.predictor)


def _stacked(beliefs: Iterable[Belief]) -> Belief:
    return Belief(*joined(beliefs, -2))

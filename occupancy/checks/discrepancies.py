"""Ways in which detection histories can differ from what a fitted model expects."""

import numpy as np
import pandas as pd
from scipy import special

from binaryseq.basics import CHUNK, Array
from binaryseq.inference.fitting import totals
from binaryseq.series import Layout, Predictor
from occupancy.detection import Detections
from occupancy.survey import made_in_order

LEAST_EXPECTED = 5
# Surveys simulated for the expected counts of a model with weights. Each resample of a large survey
# gets as few as a fifth of them, so that they have about so many visits.
SIMULATIONS, SIMULATED_VISITS = 20, 400_000
STEP = 0.01


def dispersion(likelihood: Detections, params: Array) -> Array:
    """Give each site's score for a variance of the logit of p, by a second difference."""
    low, middle, high = (likelihood.values(params, shift) for shift in (-STEP, 0.0, STEP))
    return (np.expm1(low - middle) + np.expm1(high - middle)) / STEP**2


def compact(likelihood: Detections, times: Array | None) -> tuple[Detections, Array, Array]:
    """Leave the missed visits out, so that how they were stored cannot change a resample.

    Also gives the new visits' times, and the old place of each new sequence.
    """
    predictor, layout, units = likelihood.predictor, likelihood.predictor.layout, likelihood.units
    rows, times, _ = made_in_order(layout.owner, times, predictor.used)
    made = layout.sums(predictor.used).astype(int)[units]
    ranking = np.argsort(made, kind="stable")
    place = np.zeros(len(layout.lengths), dtype=int)
    place[units[ranking]] = np.arange(len(made))
    order = np.argsort(place[layout.owner[rows]], kind="stable")
    kept = likelihood.select(units[ranking], rows[order], Layout(made[ranking]), place[units])
    return kept, times[order], units[ranking]


class Histories:
    """The sites' histories in time order, in cohorts that were visited on the same occasions.

    With `seasons`, which label the sequences, no cohort spans two of them.
    """

    def __init__(
        self, predictor: Predictor, times: Array | None, seasons: pd.Categorical | None = None
    ) -> None:
        owner = predictor.layout.owner
        self.visits, _, self.occasion = made_in_order(owner, times, predictor.used)
        found = np.unique(owner[self.visits], return_index=True, return_inverse=True)
        self.sites, self.first, self.site = found
        self.number = np.arange(len(self.site)) - self.first[self.site]
        self.longest = int(self.number.max()) + 1
        # Sums of random numbers tell sets of occasions apart, however many there are.
        self._marks = np.random.default_rng(0).random(self.occasion.max() + 1)[self.occasion]
        self.cohort = self._kinds(np.ones(len(self.site)))
        self.seasons = None if seasons is None else seasons[self.sites]
        if self.seasons is not None:
            self.cohort = pd.factorize(
                self.cohort * len(self.seasons.categories) + self.seasons.codes
            )[0]

    def _kinds(self, chosen: Array) -> Array:
        return pd.factorize(np.bincount(self.site, self._marks * chosen))[0]

    def distinct(self, x: Array) -> tuple[Array, Array]:
        """Give a site with each history that occurs, cohort by cohort, and the history's count."""
        keys = self.cohort * len(self.sites) + self._kinds(x[self.visits] + 0.5)
        return np.unique(keys, return_index=True, return_counts=True)[1:]

    def counts(self, likelihood: Detections, row: int, params: Array) -> tuple[Array, Array]:
        """Give the observed and expected counts of the `distinct` histories, then of all others."""
        x, (examples, observed) = likelihood.x[row], self.distinct(likelihood.x[row])
        cohort = self.cohort[examples]
        turn = np.arange(len(examples)) - np.searchsorted(cohort, cohort)
        # In each turn, every site takes the next history of its cohort, while there is one.
        taken = np.tile(examples[turn == 0], (int(turn.max()) + 1, 1))
        taken[turn, cohort] = examples
        sums, step = [], max(1, CHUNK // likelihood.cost)
        for start in range(0, len(taken), step):
            sources = self.first[taken[start : start + step]][:, self.cohort[self.site]]
            batch = np.tile(x, (len(sources), 1))
            batch[:, self.visits] = x[self.visits][sources + self.number]
            values = likelihood.like(batch).values(params)
            sums += [np.bincount(self.cohort, part) for part in np.exp(values[:, self.sites])]
        expected = np.array(sums)[turn, cohort]
        return np.r_[observed, 0], np.r_[expected, max(len(self.sites) - expected.sum(), 0.0)]

    def pearson(self, likelihood: Detections, params: Array) -> Array:
        """Give MacKenzie and Bailey's statistic; histories that never occur make one cell."""
        parts = (self.counts(likelihood, row, point) for row, point in enumerate(params))
        return np.array([((o - e) ** 2 / np.maximum(e, 1e-300))[e > 0].sum() for o, e in parts])

    def table(self, likelihood: Detections, params: Array) -> pd.DataFrame:
        x = likelihood.x[0]
        marks = np.full((len(self.sites), self.occasion.max() + 1), "-")
        marks[self.site, self.occasion] = (x[self.visits] + 0.5).astype(int).astype(str)
        examples = self.distinct(x)[0]
        labels = ["".join(row) for row in marks[examples]]
        order = np.argsort(labels)
        if self.seasons is not None:
            labels = [
                f"{s}: {text}" for s, text in zip(self.seasons[examples], labels, strict=True)
            ]
            order = order[np.argsort(self.seasons.codes[examples[order]], kind="stable")]
        observed, expected = self.counts(likelihood, 0, params[0])
        table = pd.DataFrame({"observed": observed, "expected": expected}, [*labels, "all others"])
        return table.iloc[np.r_[order, len(order)]]

    def repeats(self, y: Array) -> tuple[Array, Array]:
        """Count the detections that the site's next visit repeats, and those expected by chance.

        That is given each site's total, so differences between sites do not show in it.
        """
        y = y[:, self.visits]
        sums = np.add.reduceat(y, self.first, axis=1)
        observed = (y[:, 1:] * y[:, :-1]) @ (self.number[1:] > 0)
        return observed, (sums * (sums - 1)) @ (1 / np.bincount(self.site))


class Frequencies:
    """Classes of the number of detections at a site, merged until each expects enough sites.

    Any `seasons`, which label the sequences, each have their own counts.
    """

    def __init__(
        self, likelihood: Detections, params: Array, seasons: pd.Categorical | None = None
    ) -> None:
        predictor, units = likelihood.predictor, likelihood.units
        self.seasons = None if seasons is None else seasons[units].remove_unused_categories()
        self.codes = (
            np.zeros(len(units), int) if self.seasons is None else self.seasons.codes.astype(int)
        )
        self.most = int(predictor.layout.sums(predictor.used).max())
        self.edges = np.arange(self.most + 1)
        expected = self.counts(likelihood, params)[1].reshape(-1, self.most + 1).mean(axis=0)
        edges, held = [0, 1], 0.0
        for count in range(1, self.most):
            held += expected[count]
            if held >= LEAST_EXPECTED and expected[count + 1 :].sum() >= LEAST_EXPECTED:
                edges, held = [*edges, count + 1], 0.0
        self.edges = np.array(edges)

    def labels(self) -> list[str]:
        ends = zip(self.edges, [*self.edges[1:] - 1, self.most], strict=True)
        names = [
            f"{low} detections" if low == high else f"{low}-{high} detections" for low, high in ends
        ]
        if self.seasons is None:
            return names
        return [f"{season}: {name}" for season in self.seasons.categories for name in names]

    def table(self, likelihood: Detections, params: Array) -> pd.DataFrame:
        observed, expected = self.counts(likelihood, params)
        return pd.DataFrame({"observed": observed[0], "expected": expected[0]}, self.labels())

    def pearson(self, likelihood: Detections, params: Array) -> Array:
        count = np.clip(SIMULATED_VISITS // likelihood.nobs, SIMULATIONS // 5, SIMULATIONS)
        observed, expected = self.counts(likelihood, params, int(count))
        return ((observed - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=1)

    def _tally(self, likelihood: Detections, x: Array) -> Array:
        predictor = likelihood.predictor
        sums = predictor.layout.sums((x > 0) & predictor.used)[:, likelihood.units]
        kind = np.searchsorted(self.edges, sums, side="right") - 1
        cells = len(self.edges) * (self.codes.max() + 1)
        kind += len(self.edges) * self.codes + cells * np.arange(len(x))[:, None]
        return np.bincount(kind.ravel(), minlength=len(x) * cells).reshape(len(x), -1)

    def counts(
        self, likelihood: Detections, params: Array, simulations: int = SIMULATIONS
    ) -> tuple[Array, Array]:
        predictor, observed = likelihood.predictor, self._tally(likelihood, likelihood.x)
        if predictor.remembers or not likelihood.latent.plain:  # no recursion serves them all
            draws = (likelihood.simulate(p, simulations, np.random.default_rng(0)) for p in params)
            return observed, np.array([self._tally(likelihood, x).mean(axis=0) for x in draws])
        p = special.expit(predictor.link.logits(predictor.eta(params[:, : predictor.width])).logit)
        layout, top = predictor.layout, int(self.edges[-1])
        chances = np.zeros((top, len(layout.lengths), len(params)))
        chances[0], p = 1.0, np.ascontiguousarray(p.T)
        for j in range(layout.longest):  # add a visit at the sites that have one
            first = np.searchsorted(layout.lengths, j, side="right")
            live = chances[: j + 2, first:]
            moved = live * p[layout.starts[first:] + j]
            live -= moved
            live[1:] += moved[:-1]
        by_site = likelihood.latent.occupancy(likelihood.own(params))[0]
        psi = special.expit(by_site).T[likelihood.units]
        by_site = chances[:, likelihood.units] * psi
        by_site[0] += 1 - psi
        below = np.add.reduceat(by_site, self.edges[:-1])
        classes = np.concatenate([below, 1 - below.sum(axis=0, keepdims=True)])
        expected = totals(classes.transpose(1, 0, 2), self.codes)
        return observed, expected.reshape(-1, len(params)).T

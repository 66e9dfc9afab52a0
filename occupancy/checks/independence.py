"""A test of the assumption that visits to an occupied site are independent.

Detections are exchanged between sites so that each site's total and each occasion's total stay
fixed. If the logit of p is a site effect plus an occasion effect plus a known offset, the
exchanged data are as likely as the observed, whatever those effects are. The exchanges form a
Markov chain, run as Besag and Clifford do so that the p-value is exact.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from binaryseq.basics import Array, entropy
from binaryseq.inference.testing import HypothesisTest, NullDistribution, Request, from_tails, tails
from occupancy.survey import made_in_order


class Visits(NamedTuple):
    """Visits in any order. `y` is NaN where there was none; a `time` of None means row order."""

    site: Array
    time: Array | None
    y: Array
    stratum: Array
    offset: Array


class _Exchanges:
    """The sites with a detection, each laid out as one cell for every occasion in its span."""

    def __init__(self, visits: Visits) -> None:
        made = made_in_order(visits.site, visits.time, ~np.isnan(visits.y))
        detected = np.isin(visits.site[made[0]], visits.site[visits.y > 0])
        ranking, shared, slot = (part[detected] for part in made)
        _, first, site = np.unique(visits.site[ranking], return_index=True, return_inverse=True)
        last, y = np.r_[first[1:], len(site)] - 1, visits.y[ranking]
        # Times that sites do not share, such as clock times, give way to the visit's occasion.
        shared = np.unique(shared, return_inverse=True)[1]
        spans = shared[last] - shared[first] + 1
        common = spans.sum() <= 10 * len(site) and len(site) >= 2 * (shared.max() + 1)
        occasion = shared if common else slot
        self.low, self.high = occasion[first], occasion[last]
        spans = self.high - self.low + 1
        self.base = np.cumsum(spans) - spans - self.low
        self.nowhere = int(spans.sum())  # a cell that can never hold a detection
        cell = self.base[site] + occasion

        self.logit = np.full(self.nowhere + 1, -np.inf)
        self.logit[cell] = visits.offset[ranking]
        self.following = np.full(self.nowhere + 1, self.nowhere)
        adjacent = (np.diff(site) == 0) & (np.diff(slot) == 1)
        self.following[cell[:-1]] = np.where(adjacent, cell[1:], self.nowhere)
        self.cells = cell[y > 0]
        self.counts = np.bincount(site[y > 0])
        self.starts = np.cumsum(self.counts) - self.counts
        self.stratum = visits.stratum[ranking][first]

    def pairings(self, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        """Draw, for each sweep, disjoint pairs of sites in one stratum whose spans are close."""
        spread, found = (self.high - self.low + 1).mean() / 2, []
        for _ in range(int(np.clip(12 * (self.counts**2).sum() / self.counts.sum(), 40, 150))):
            middle = (self.low + self.high) / 2 + rng.normal(0, spread, len(self.low))
            ranking = np.lexsort((middle, self.stratum))[rng.integers(2) * (len(middle) > 2) :]
            one, two = ranking[:-1:2], ranking[1::2]
            alike = self.stratum[one] == self.stratum[two]
            found.append((one[alike], two[alike]))
        return found

    def walk(
        self, cells: Array, pairings: list[tuple[Array, Array]], rng: np.random.Generator
    ) -> Array:
        """Move a batch of (size, detections) cells: paired sites swap the occasions of two."""
        cells, size = cells.copy(), len(cells)
        filled, rows = self._filled(cells), np.arange(size)[:, None]
        for pair in pairings:
            sites = np.array(pair)[:, None, :]
            draws = rng.random((2, size, len(pair[0])))
            which = self.starts[sites] + (draws * self.counts[sites]).astype(int)
            old = cells[rows, which]
            occasion = (old - self.base[sites])[::-1]
            inside = (occasion >= self.low[sites]) & (occasion <= self.high[sites])
            new = np.where(inside, self.base[sites] + occasion, self.nowhere)
            gain = (self.logit[new] - self.logit[old]).sum(axis=0)
            accepted = gain > -rng.exponential(size=gain.shape)
            row, move = np.nonzero(~filled[rows, new].any(axis=0) & accepted)
            filled[row, old[:, row, move]], filled[row, new[:, row, move]] = False, True
            cells[row, which[:, row, move]] = new[:, row, move]
        return cells

    def _filled(self, cells: Array) -> Array:
        filled = np.zeros((len(cells), self.nowhere + 1), dtype=bool)
        np.put_along_axis(filled, cells, True, axis=1)
        return filled

    def repeats(self, cells: Array) -> Array:
        """Count the detections that are followed by another at the next visit."""
        return np.take_along_axis(self._filled(cells), self.following[cells], axis=1).sum(axis=1)


def independence_test(visits: Visits, request: Request) -> HypothesisTest:
    null_text = "at an occupied site, a detection does not depend on the visit before"
    about = request.heading(null_text, name="Test of independent visits")
    outcome = partial(HypothesisTest, **about, method="resample")
    if not (visits.y > 0).any():
        return outcome(reason="there are no detections")
    chain = _Exchanges(visits)
    rng = np.random.default_rng(entropy(request.rng))
    pairings = chain.pairings(rng)
    hub = chain.walk(chain.cells[None], pairings[::-1], rng)

    def task(items: range, generator: np.random.Generator) -> Array:
        return chain.repeats(chain.walk(hub.repeat(len(items), axis=0), pairings, generator))

    parts = replace(request, rng=rng).run(task, 5 * chain.nowhere, "Exchanging")
    seen, null = chain.repeats(chain.cells[None]), np.concatenate(parts)
    if (null == seen).all():
        return outcome(
            reason="the totals of the sites and occasions fix the number of repeated detections; "
            "the test needs three or more visits, and several sites with detections"
        )
    label, sides = "detections followed by another", tails(seen[:, None], null[:, None], False)
    return outcome(
        statistic=float(seen[0]),
        pvalue=float(from_tails(*sides, request.alternative)[0]),
        source=f"{len(null):,} exchanges that keep site and occasion totals",
        notes=(f"The statistic counts {label}; {null.mean():.1f} are expected.",),
        _distribution=lambda: NullDistribution(label, float(seen[0]), null),
    )

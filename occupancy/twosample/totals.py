"""The zero-inflated binomial likelihood of one sample, as a function of its totals.

With s sites with a detection, d detections and m misses at those sites, and z sites with K visits
and no detection, it is ``psi^s p^d (1 - p)^m prod (1 - psi + psi (1 - p)^K)^z``. Arrays of
totals have any shape; `zeros` has one more axis, last, over the distinct values of K.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from binaryseq.basics import Array

# Added to probabilities that divide a count, so that a count of 0 contributes 0.
TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Totals:
    """Sufficient statistics. The likelihood is linear in them, so they may be expectations."""

    detected: Array
    detections: Array
    misses: Array
    zeros: Array
    visits: Array

    @classmethod
    def of(cls, sites: Array, detected: Array, detections: Array, visits: Array) -> Totals:
        """`sites` and `detected` count the sites with each number of `visits`."""
        detected = np.asarray(detected, dtype=float)
        misses = detected @ visits - detections
        return cls(detected.sum(axis=-1), detections + 0.0, misses, sites - detected, visits)

    @classmethod
    def expected(cls, sites: Array, psi: Array, p: Array, visits: Array) -> Totals:
        missed = psi[..., None] * powers(1 - p, visits)
        detected, detections = sites * (psi[..., None] - missed), psi * p * (sites @ visits)
        # Zeros come from their own probability, not from a difference, to stay exact near 0.
        zeros = sites * (1 - psi[..., None] + missed + TINY)
        misses = np.maximum(detected @ visits - detections, 0.0)
        return cls(detected.sum(axis=-1), detections, misses, zeros, visits)

    @classmethod
    def drawn(
        cls, sites: Array, psi: Any, p: Any, visits: Array, size: int, rng: np.random.Generator
    ) -> Totals:
        detected, detections = np.zeros((size, len(visits))), np.zeros(size)
        for j in np.flatnonzero(sites):
            counts = rng.multinomial(sites[j], count_probabilities(psi, p, visits[j]), size)
            detected[:, j] = sites[j] - counts[:, 0]
            detections += counts @ np.arange(visits[j] + 1)
        return cls.of(sites, detected, detections, visits)

    @classmethod
    def stacked(cls, parts: list[Totals]) -> Totals:
        columns = zip(*((t.detected, t.detections, t.misses, t.zeros) for t in parts), strict=True)
        return cls(*map(np.concatenate, columns), visits=parts[0].visits)  # type: ignore[misc]

    def __getitem__(self, rows: Any) -> Totals:
        counts = self.detected[rows], self.detections[rows], self.misses[rows], self.zeros[rows]
        return Totals(*counts, self.visits)

    def __len__(self) -> int:
        return len(self.detected)

    def value(self, psi: Array, p: Array) -> Array:
        none = (1 - psi)[..., None] + psi[..., None] * powers(1 - p, self.visits)
        seen = special.xlogy(self.detected, psi) + special.xlogy(self.detections, p)
        return seen + special.xlogy(self.misses, 1 - p) + _total(special.xlogy(self.zeros, none))

    def derivatives(self, psi: Array, p: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Give the score in psi and p, then minus the Hessian: psi-psi, psi-p and p-p."""
        k, q, wide = self.visits, 1 - p + TINY, psi[..., None]
        before = powers(q, k - 1)
        missed, slope = before * q[..., None], k * before
        inverse = 1 / ((1 - wide + TINY) + wide * missed)
        weight = self.zeros * inverse
        theta, sloped = 1 - missed, weight * slope
        by_psi, by_p = self.detected / (psi + TINY), self.detections / (p + TINY)
        by_q = self.misses / q
        cross = sloped * inverse
        scores = by_psi - _total(weight * theta), by_p - by_q - psi * _total(sloped)
        j_psi = by_psi / (psi + TINY) + _total(weight * inverse * theta * theta)
        hidden = psi * (psi * _total(cross * slope) - _total(sloped * (k - 1)) / q)
        return *scores, j_psi, _total(cross), by_p / (p + TINY) + by_q / q + hidden


def powers(q: Array, exponents: Array) -> Array:
    """Raise to each exponent, along a new last axis."""
    if len(exponents) > 1 or not 0 < exponents[0] <= 6:
        return q[..., None] ** exponents
    result = q  # a few products are much faster than a general power
    for _ in range(exponents[0] - 1):
        result = result * q
    return result[..., None]


def _total(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values.sum(axis=-1)


def count_probabilities(psi: Array | float, p: Array | float, visits: int) -> Array:
    """Give the probabilities of 0 to `visits` detections at a site, on a new last axis."""
    chances = np.asarray(psi)[..., None] * stats.binom.pmf(
        np.arange(visits + 1), visits, np.asarray(p)[..., None]
    )
    chances[..., 0] += 1 - psi
    return chances / chances.sum(axis=-1, keepdims=True)

"""The chain rule from the loadings, in which the layers work, to SDs and correlations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from binaryseq.basics import Array
from binaryseq.likelihood.latent import Logits, Marginal
from binaryseq.likelihood.mixed.covariance import Covariance
from binaryseq.likelihood.mixed.terms import Effects, Pattern


@dataclass(frozen=True, eq=False)
class Loadings:
    """Those of some terms for a batch. `root` is Lambda, followed by its two derivatives."""

    patterns: dict[str, Pattern]  # by term, with effects numbered among all of them
    root: tuple[Array, Array, Array]

    @classmethod
    def of(cls, terms: Sequence[Effects], covariance: Covariance, logits: Logits) -> Loadings:
        patterns, own = {}, logits.own
        for term, first in zip(
            terms, accumulate([0, *(len(t.values) for t in terms)]), strict=False
        ):
            pattern = term.pattern(logits.predictor)
            patterns[term.name] = pattern._replace(
                effect=pattern.effect + first, partner=pattern.partner + first
            )
        sigma = np.hstack([own["sigma"], own["drift"]])
        return cls(patterns, covariance.root(sigma, own["correlation"]))

    @property
    def values(self) -> dict[str, Array]:
        return {
            n: self.root[0][:, p.effect, p.partner] * (p.first < 0)
            for n, p in self.patterns.items()
        }

    def chained(self, inner: dict[str, int], outer: dict[str, int]) -> ChainRule:
        """Relate scores in the `inner` blocks, which have the terms', to those in the `outer` ones.

        Both give each block's size, and open with the design's.
        """
        source, target = (
            {
                name: np.arange(end - sizes[name], end)
                for name, end in zip(sizes, accumulate(sizes.values()), strict=True)
            }
            for sizes in (inner, outer)
        )
        jacobian = np.zeros((len(self.root[0]), sum(inner.values()), sum(outer.values())))
        for name in inner.keys() - self.patterns.keys():
            jacobian[:, source[name], target[name]] = 1.0
        pattern = Pattern(*map(np.concatenate, zip(*self.patterns.values(), strict=True)))
        rows = np.concatenate([source[name] for name in self.patterns])
        own = np.concatenate([target[name] for name in ("sigma", "drift", "correlation")])
        value, first, second = (part[..., pattern.effect, pattern.partner] for part in self.root)
        plain, tuned = pattern.first < 0, (pattern.first >= 0) & bool(next(iter(outer.values())))
        once, twice = tuned & (pattern.second < 0), tuned & (pattern.second >= 0)
        jacobian[:, rows[plain, None], own] = first[..., plain].mT
        jacobian[:, rows[once], pattern.first[once]] = value[:, once]
        return ChainRule(jacobian, rows, own, pattern, (plain, once, twice), (value, first, second))


@dataclass(frozen=True, eq=False)
class ChainRule:
    """`rows` are the loadings among the inner scores, and `own` the SDs and correlations.

    `orders` mark the loadings of the columns themselves, and of their two derivatives.
    """

    jacobian: Array
    rows: Array
    own: Array
    pattern: Pattern
    orders: tuple[Array, Array, Array]
    entries: tuple[Array, Array, Array]  # of Lambda and its derivatives, for each loading

    def _bend(self, score: Array) -> Array:
        """Sum the loadings' second derivatives, times the (size, loadings) score."""
        (plain, once, twice), (value, first, second) = self.orders, self.entries
        total = np.zeros((len(score), *[self.jacobian.shape[2]] * 2))
        total[:, self.own[:, None], self.own] = np.vecdot(second, (score * plain)[:, None, None])
        for j in np.flatnonzero(once):
            total[:, self.pattern.first[j], self.own] += first[..., j] * score[:, j, None]
            total[:, self.own, self.pattern.first[j]] += first[..., j] * score[:, j, None]
        for j in np.flatnonzero(twice):
            total[:, self.pattern.first[j], self.pattern.second[j]] += value[:, j] * score[:, j]
        return total

    def __call__(self, inner: Marginal) -> Marginal:
        def information(weights: Array) -> tuple[Array, Array]:
            total, residuals = inner.information(weights)
            bend = self._bend(np.matvec(inner.score[:, self.rows], weights))
            return self.jacobian.mT @ total @ self.jacobian - bend, residuals

        return inner._replace(score=self.jacobian.mT @ inner.score, information=information)

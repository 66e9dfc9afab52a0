"""What the models share in which a site has several sequences: for its seasons, or its species."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Block, Constraint, Fit
from binaryseq.likelihood.latent import (
    FAR,
    Batch,
    Latent,
    Logits,
    Marginal,
    as_one,
    series_likelihood,
)
from binaryseq.series import Layout, Predictor
from binaryseq.tables import constant_within
from occupancy.detection import starts
from occupancy.detection.hidden import Detections, Hidden, copies_apart, site_predictor
from occupancy.detection.occupied import Occupied


class Layered(Hidden):
    """`cells`, (layers, sites), has each sequence, or -1. `within` integrates an occupied one."""

    cells: Array
    within: Latent

    simulates = False

    @cached_property
    def blocks(self) -> dict[str, Block]:
        return self.within.blocks | super().blocks

    def expand(self, predictor: Predictor) -> Predictor:
        return self.within.expand(predictor)

    def trial_of_columns(self, layout: Layout) -> Array:
        return self.within.trial_of_columns(layout)

    def with_trials(self, wrap: Callable[[Latent], Latent]) -> Self:
        return replace(self, within=wrap(self.within))  # type: ignore[type-var]

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """The layer and the site of each sequence."""
        layer, site = np.nonzero(self.cells >= 0)
        order = np.argsort(self.cells[layer, site])
        return layer[order], site[order]

    @property
    def unit_of(self) -> Array:
        return self._places[1]

    def _single(self, sites: Predictor) -> Hidden:
        """Give the model in which each sequence is a site."""
        return Occupied(sites, self.within)

    def by_site(self, likelihood: Batch, params: Array) -> Iterable[tuple[Detections, Array]]:
        used = likelihood.predictor.layout.sums(likelihood.predictor.used) > 0
        for x, point in zip(likelihood.x, params, strict=True):
            logit = self.occupancy(likelihood.own(point))[0]
            latent = self._single(site_predictor(logit[:, None], logit * 0, used))
            single = series_likelihood(likelihood.predictor, latent, x[None], np.flatnonzero(used))
            yield from single.fixed(np.r_[point[: likelihood.parameters["state"].start], 1.0][None])

    def mixed_starts(self, likelihood: Batch, plain: Array, thorough: bool) -> list[Array]:
        return [np.clip(plain, -starts.NEAR, starts.NEAR)]

    def _visits(self, logits: Logits) -> tuple[Marginal, list[tuple[Array, Array, Array]]]:
        """Give each layer's log-likelihood if occupied, its score, and which sites were seen."""
        given = as_one(self.within.integrate(logits))
        parts = given.value, given.score, logits.predictor.layout.sums(logits.y) > 0
        value, score, seen = (np.concatenate([v, np.zeros_like(v[..., :1])], -1) for v in parts)
        return given, [(value[:, at], score[..., at], seen[:, at]) for at in self.cells]

    def _kept_sites(self, sequences: Array) -> Array:
        """Give the old site of each new one, where `select` keeps these sequences."""
        return constant_within(self.unit_of[sequences], copies_apart(self.unit_of, sequences))[0]

    def _kept_cells(self, sequences: Array) -> Array:
        site = copies_apart(self.unit_of, sequences)
        cells = np.full((len(self.cells), site.max() + 1), -1)
        cells[self._places[0][sequences], site] = np.arange(len(sequences))
        return cells

    def _searched(
        self, likelihood: Batch, constraint: Constraint, tries: list[Array], start: Array | None
    ) -> Fit:
        """Climb from these `tries`, and from as many random ones as the size allows."""
        if start is not None:
            return likelihood.climb(constraint, [np.clip(start, -3, 3), *tries[1:3]])
        most = starts.BUDGET // likelihood.cost if likelihood.size == 1 else 2
        noise = np.random.default_rng(0).normal(0, 1.5, (min(most, 20), likelihood.k))
        tries = tries + [tries[j % len(tries)] + part for j, part in enumerate(noise)]
        fit = likelihood.climb(constraint, tries if most else tries[:1])
        if most or np.abs(fit.params).max() < FAR:
            return fit
        return likelihood.climb(constraint, [fit.params, *tries[1:]])

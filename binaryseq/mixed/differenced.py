"""Latent parts with an exact score, whose Hessian is a difference of scores."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import Constraint, Fit
from binaryseq.latent import FAR, Batch, EachTrial, Latent, Logits, Marginal, Own
from binaryseq.mixed.link import Lapse
from binaryseq.mixed.tree import Sums
from binaryseq.series import BLOCK

# In working coordinates. Scores are good to 1e-13, so the Hessian is to about 1e-6.
STEP = 2e-6
# A standard deviation that a climb leaves below this is 0.
VANISHING = 1e-4


class Scores(NamedTuple):
    """A `Marginal` without its information. `state` is where a nearby evaluation can start."""

    value: Array
    score: Array
    residual: Array
    state: Any


@dataclass(frozen=True, eq=False)
class Differenced(Latent):
    """`units` gives each trial's unit, and `order` the order in which they are reported."""

    lapse: Lapse
    units: Sums
    order: Array

    effort = 2000

    @abstractmethod
    def scores(self, logits: Logits, state: Any) -> Scores:
        """Evaluate. With the `state` of a point within `STEP`, only the score is wanted."""

    def steps(self, own: Own) -> Own:
        """Give the differences to take in its own parameters."""
        return {name: np.full(values.shape, STEP) for name, values in own.items()}

    def nearby(self, logits: Logits) -> Iterator[tuple[Logits, Array]]:
        """Move one parameter at a time. One data set is moved several ways at once.

        Yields the moved logits with their (ways, size) steps.
        """
        (size, k, n), own, tuning = logits.design.shape, logits.own, logits.tuning
        steps = np.hstack([np.full((size, k), STEP), *self.steps(own).values()])
        count, ways = steps.shape[1], max(1, BLOCK // n) if size == 1 else 1
        for first in range(0, count, ways):
            chosen = np.eye(count)[first : first + ways]
            moves = (chosen[:, None] * steps).reshape(-1, count)
            eta = logits.eta + (moves[:, None, :k] @ logits.design)[:, 0]
            parts = np.split(moves, list(accumulate([k, *(v.shape[1] for v in own.values())])), 1)
            moved = {name: own[name] + part for name, part in zip(own, parts[1:-1], strict=True)}
            tuned = tuning + moves[:, k - tuning.shape[1] : k]
            yield logits._replace(eta=eta, own=moved, tuning=tuned), chosen @ steps.T

    def integrate(self, logits: Logits) -> Iterator[Marginal]:
        base = self.scores(logits, None)

        def information(weights: Array) -> tuple[Array, Array]:
            weights, rows = weights[:, np.argsort(self.order)], []
            for moved, steps in self.nearby(logits):
                change = (self.scores(moved, base.state).score - base.score) @ weights[..., None]
                rows.append(change.reshape(*steps.shape, -1) / steps[..., None])
            hessian = np.concatenate(rows).swapaxes(0, 1)
            return -(hessian + hessian.swapaxes(1, 2)) / 2, base.residual * self.units.spread(
                weights
            )

        value, score = base.value[:, self.order], base.score[..., self.order]
        yield Marginal(slice(None), slice(None), value, score, information)

    def information(self, likelihood: Batch, fit: Fit) -> Array:
        # Lapses can make it indefinite even where the latent part's parameters are known.
        information = likelihood.known_where_indefinite(fit)
        k = likelihood.predictor.parameters.size
        sizes, axes = np.linalg.eigh(information[:, :k, :k])
        information[:, :k, :k] = (axes * np.abs(sizes)[:, None]) @ axes.swapaxes(1, 2)
        return information

    def notes(self, likelihood: Batch, fit: Fit | None) -> list[str]:
        return ["In this model both information options use minus the Hessian."]

    @abstractmethod
    def starts(self, likelihood: Batch, plain: Array) -> list[Array]:
        """Give the starts of a search, from the fit without a latent part."""

    def search(self, likelihood: Batch, constraint: Constraint, start: Array | None) -> Fit:
        if start is not None and np.abs(start).max() < FAR:
            return likelihood.climb(constraint, [start])
        rest = np.arange(likelihood.predictor.width)
        alone = constraint[~constraint.matrix[:, len(rest) :].any(axis=1)].over(rest)
        pooled = likelihood.under(EachTrial(), 1e-3, likelihood.design).maximize(alone).params
        plain = np.tile(likelihood.parameters.start, (likelihood.size, 1))
        plain[:, rest] = np.where(np.abs(pooled).max(axis=1, keepdims=True) < FAR, pooled, 0.0)
        return likelihood.climb(constraint, self.starts(likelihood, plain))

"""What a quadrature integrates: some whole groups' log-likelihoods, as functions of their u.

Arrays are (size, groups, [nodes,] ...). Scores are in the design's columns, then in the base's
blocks, and last in the loadings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations_with_replacement
from typing import Protocol

import numpy as np

from binaryseq.basics import Array
from binaryseq.likelihood.latent import (
    CERTAIN,
    TRIALS,
    Latent,
    Logits,
    Response,
    SharedShift,
    SiteLogits,
    as_one,
    lapse_rates,
    repeated,
    response_at,
)
from binaryseq.likelihood.mixed.layer import block_sizes
from binaryseq.likelihood.mixed.rules import Nodes
from binaryseq.likelihood.mixed.sums import Sums
from binaryseq.likelihood.mixed.terms import Effects, Loaded
from binaryseq.series import ABSENT, curvature

# How far apart, in posterior standard deviations, the points lie that measure a state's peak.
STENCIL = 0.3


class AtNodes(Protocol):
    """The complete-data derivatives of Louis's identity."""

    @property
    def scores(self) -> Array:
        """The (size, k, groups, nodes) scores."""

    def information(self, weights: Array) -> tuple[Array, Array]:
        """Sum minus the Hessians, and each trial's residuals, with weights on the nodes."""


@dataclass(frozen=True, eq=False)
class TrialGroups:
    """Groups of independent trials, as rectangles: (size, groups, [columns,] trials)."""

    logits: Logits
    design: Array
    eta: Array
    y: Array
    used: Array
    term: Loaded

    # Of the search for the peak, in posterior standard deviations.
    tolerance = 0.02

    @classmethod
    def of(
        cls, logits: Logits, term: Loaded, trials: Array | slice, real: Array | None, count: int
    ) -> TrialGroups:
        """Take `count` groups of one length. Trials that are not `real` only fill them up."""

        def grouped(values: Array) -> Array:
            return values.reshape(*values.shape[:-1], count, len(used) // count)

        eta, y, used = logits.eta[:, trials], logits.y[:, trials], logits.predictor.used[trials]
        if real is not None:
            eta, y, used = np.where(real, eta, ABSENT), y * real, used & real
        design, z = (grouped(part[..., trials]).swapaxes(1, 2) for part in (logits.design, term.z))
        return cls(logits, design, grouped(eta), grouped(y), grouped(used), term._replace(z=z))

    @property
    def loadings(self) -> Array:
        return self.term.matrix

    @cached_property
    def _columns(self) -> Array:
        """What multiplies each axis, and then eta."""
        axes = self.term.matrix.mT[:, None] @ self.term.z
        return np.concatenate([axes, self.eta[:, :, None]], axis=2)

    @cached_property
    def _odds(self) -> Array | None:
        """Those of eta, if the effects are a plain intercept on the logit."""
        plain = self.logits.predictor.link.name == "logit" and "lapse" not in self.logits.own
        if not (plain and self.term.z.shape[2] == 1 and (self.term.z == 1).all()):
            return None
        return np.exp(self.eta[:, :, None]) if self.eta.max() < CERTAIN else None

    def _response(self, u: Array) -> Response:
        if self._odds is not None:
            shift = u[..., 0] * self.term.matrix
            return SharedShift(self.eta[:, :, None], self._odds, self.y[:, :, None], shift)
        eta = np.concatenate([u, np.ones_like(u[..., :1])], axis=-1) @ self._columns
        rates, link = lapse_rates(self.logits.own)[..., None, None], self.logits.predictor.link
        return response_at(link, eta, self.y[:, :, None], self.used[:, None], rates)

    def slopes(self, u: Array, spread: Array) -> tuple[Array, Array, Array]:
        response, z = self._response(u[:, :, None]), self._columns[:, :, :-1]
        gradient = response.projected(z.mT)[:, :, 0]
        return response.total[..., 0], gradient, (z * response.curvature) @ z.mT

    def heights(self, nodes: Nodes) -> tuple[TrialNodes, Array]:
        response = self._response(nodes.u)
        return TrialNodes(self, nodes.u, response), response.total


@dataclass(frozen=True, eq=False)
class TrialNodes:
    """The information needs the trials' curvature only through its moments in u."""

    groups: TrialGroups
    u: Array
    response: Response

    @cached_property
    def columns(self) -> Array:
        """Those of the design, and then those of the effects."""
        design, z = self.groups.design, self.groups.term.z
        return np.concatenate([design, np.broadcast_to(z, (len(design), *z.shape[1:]))], axis=2)

    @cached_property
    def scores(self) -> Array:
        k, pattern = self.groups.design.shape[2], self.groups.term.pattern
        sums = self.response.projected(self.columns.mT)
        rates = [score.sum(axis=-1, keepdims=True) for score in self.response.rate_scores]
        loadings = sums[..., k + pattern.column] * self.u[..., pattern.axis]
        return np.concatenate([sums[..., :k], *rates, loadings], axis=-1).transpose(0, 3, 1, 2)

    def information(self, weights: Array) -> tuple[Array, Array]:
        response, pattern, (size, _, k, _) = (
            self.response,
            self.groups.term.pattern,
            self.groups.design.shape,
        )
        # Each parameter but the rates has a column, times 1 or an element of u: its power.
        powers = [1.0, *np.moveaxis(self.u, -1, 0)]
        column, power = np.r_[:k, k + pattern.column], np.r_[[0] * k, 1 + pattern.axis].astype(int)
        pairs = list(combinations_with_replacement(range(len(powers)), 2))
        weighted = np.stack([weights * powers[a] * powers[b] for a, b in pairs], axis=2)
        moments = (
            (weighted @ response.curvature).transpose(2, 0, 1, 3).reshape(len(pairs), size, -1)
        )
        columns = self.columns.swapaxes(1, 2).reshape(size, self.columns.shape[2], -1)
        sums = np.zeros((size, len(powers), len(powers), *[columns.shape[1]] * 2))
        sums[:, 0, 0, :k, :k] = curvature(columns[:, :k], moments[0])
        for (a, b), moment in zip(pairs[1:], moments[1:], strict=True):
            cross = columns @ (columns[:, k:] * moment[:, None]).mT
            sums[:, a, b, :, k:], sums[:, b, a, k:] = cross, cross.mT
        total = sums[:, power[:, None], power, column[:, None], column]
        residuals = response.averaged(weights[:, :, None]).reshape(size, -1)
        if not (rates := len(response.rate_scores)):
            return total, residuals

        by_power = weighted[:, :, : len(powers)]
        cross = [(self.columns @ (by_power @ c).mT).sum(axis=1) for c in response.rate_curvatures]
        between = np.stack(cross, axis=-1)[:, column, power]
        own = [
            [(np.vecdot(a, b) * weights).sum(axis=(1, 2)) for a in response.rate_scores]
            for b in response.rate_scores
        ]
        total = np.block([[total, between], [between.mT, np.transpose(own)]])
        order = np.r_[:k, len(column) : len(column) + rates, k : len(column)]
        return total[:, order[:, None], order], residuals


@dataclass(frozen=True, eq=False)
class StateGroups:
    """Groups of the units of any model. The nodes become further data sets of its batch.

    The `terms` have any one of the trials first, so that the trials' nodes vary the most slowly.
    """

    base: Latent
    logits: Logits
    terms: Sequence[Effects]
    members: Sums  # of the units, by group

    tolerance = 0.3

    @cached_property
    def _loaded(self) -> list[tuple[Effects, Loaded, slice]]:
        """Each term, with its place among the axes."""
        ends = accumulate(term.axes for term in self.terms)
        pairs = zip(self.terms, ends, strict=True)
        return [
            (term, term.loaded(self.logits), slice(end - term.axes, end)) for term, end in pairs
        ]

    @cached_property
    def loadings(self) -> Array:
        rows = []
        for _, (_, matrix, _), axes in self._loaded:
            rows.append(np.zeros((*matrix.shape[:2], self._loaded[-1][2].stop)))
            rows[-1][..., axes] = matrix
        return np.concatenate(rows, axis=1)

    def moved(
        self, logits: Logits, u: Array, stride: int, added: Callable[[Loaded, Array], Array]
    ) -> Logits:
        """Give the data at each u, with the columns that are `added` for each term.

        The trials are the same for `stride` consecutive nodes, and the base may share them.
        """
        size, _, count, _ = u.shape
        stride = stride if self.base.shares_trials else 1
        parts = {TRIALS: (logits.design, logits.eta), **logits.sites}
        for term, loaded, axes in self._loaded:
            own = u[:, :, :: stride if term.predictor == TRIALS else 1, axes]
            own = own.transpose(0, 2, 3, 1).take(term.codes, axis=-1)
            (design, eta), z = parts[term.predictor], (loaded.matrix.mT @ loaded.z)[:, None]
            eta, more = eta[:, None] + (own * z).sum(axis=2), added(loaded, own)
            wider = np.empty((*eta.shape[:2], design.shape[-2] + more.shape[2], eta.shape[2]))
            wider[:, :, : design.shape[-2]] = design[..., None, :, :]
            wider[:, :, design.shape[-2] :] = more
            parts[term.predictor] = (
                wider.reshape(-1, *wider.shape[2:]),
                eta.reshape(-1, eta.shape[2]),
            )
        (design, eta), total = parts.pop(TRIALS), size * count
        sites = {
            name: SiteLogits(x if x.ndim == 2 else repeated(x, total), repeated(values, total))
            for name, (x, values) in parts.items()
        }
        rows, trials = np.arange(size).repeat(count // stride), logits.bare()._replace(sites={})
        design, eta = repeated(design, len(rows)), repeated(eta, len(rows))
        return trials.rows(rows)._replace(design=design, eta=eta, sites=sites)

    def order(self, before: Logits, after: Logits) -> Array:
        """Find, among the base's scores, first those that it had and then those that were added."""
        old, new = (
            {TRIALS: s.design.shape[1]} | block_sizes(self.base, s) for s in (before, after)
        )
        first = dict(zip(new, accumulate(new.values(), initial=0), strict=False))
        kept = [np.arange(size) + first[name] for name, size in old.items()]
        names = (term.predictor for term in self.terms)
        return np.concatenate([*kept, *(np.arange(old[n], new[n]) + first[n] for n in names)])

    @property
    def _trial_axes(self) -> int:
        return self.terms[0].axes if self.terms[0].predictor == TRIALS else 0

    def slopes(self, u: Array, spread: Array) -> tuple[Array, Array, Array]:
        """The curvature is a central difference of the gradient."""
        axes, gap, bare = u.shape[-1], STENCIL * spread, self.logits.bare()
        stencil = np.vstack([np.zeros(axes), np.eye(axes), -np.eye(axes)])
        points = u[:, :, None] + gap[:, :, None] * stencil
        stride = 1 if self._trial_axes else len(stencil)
        moved = self.moved(bare, points, stride, lambda t, _: (t.matrix.mT @ t.z)[:, None])
        found = as_one(self.base.integrate(moved))
        value = self.members(found.value[:: len(stencil)])
        gradient = self.members(found.score[:, self.order(bare, moved)[-axes:]])
        gradient = gradient.reshape(len(u), len(stencil), axes, -1).transpose(0, 3, 1, 2)
        bend = (gradient[:, :, 1 + axes :] - gradient[:, :, 1 : 1 + axes]) / (2 * gap[..., None])
        return value, gradient[:, :, 0], (bend + bend.mT) / 2

    def heights(self, nodes: Nodes) -> tuple[StateNodes, Array]:
        def loadings(term: Loaded, u: Array) -> Array:
            return term.z[:, None, term.pattern.column] * u[:, :, term.pattern.axis]

        stride = int(np.prod(nodes.counts[self._trial_axes :]))
        found = StateNodes(self, self.moved(self.logits, nodes.u, stride, loadings))
        values = self.members(found.marginal.value)
        return found, values.reshape(len(nodes.u), -1, values.shape[1]).swapaxes(1, 2)


class StateNodes:
    """The base's own derivatives, with a data set for each node."""

    def __init__(self, groups: StateGroups, logits: Logits) -> None:
        self.groups, self.logits, self.size = groups, logits, len(groups.logits.eta)
        self.marginal = as_one(groups.base.integrate(logits))
        self._order = groups.order(groups.logits, logits)

    @property
    def scores(self) -> Array:
        scores = self.groups.members(self.marginal.score)[:, self._order]
        return scores.reshape(self.size, -1, *scores.shape[1:]).transpose(0, 2, 3, 1)

    def information(self, weights: Array) -> tuple[Array, Array]:
        by_unit = weights.swapaxes(1, 2).reshape(-1, weights.shape[1])[:, self.groups.members.codes]
        total, residuals = (
            part.reshape(self.size, -1, *part.shape[1:]).sum(axis=1)
            for part in self.marginal.information(by_unit)
        )
        return total[:, self._order[:, None], self._order], residuals

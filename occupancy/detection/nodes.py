"""Integrating a normal intercept out of any groups of sites, by adaptive Gauss-Hermite rules.

The nodes become further rows of the batch, so what lies within a group need not know of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from binaryseq.basics import Array
from binaryseq.frames import constant_within
from binaryseq.latent import Marginal, Own, normalised, over_nodes, rule
from occupancy.detection.hidden import copies_apart

# How far apart, in posterior standard deviations, the points lie that measure a peak.
STENCIL = 0.3
# A rule whose outermost node holds more of a posterior than this is too short for it.
TAIL = 1e-6


class Integral(Protocol):
    """Some units' log-likelihoods, (rows, units). The rest is worked out on demand."""

    @property
    def value(self) -> Array: ...

    def marginal(self) -> Marginal: ...

    def means(self) -> dict[str, Array]:
        """Give posterior means, (rows, sites): "occupied", and each block's random intercept."""


@dataclass(frozen=True, eq=False)
class Intercepts:
    """One for each group of sites. `kinds`, (m, sites), marks which of `block` is its SD."""

    block: str
    codes: Array
    kinds: Array

    @cached_property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def by_site(self) -> bool:
        """Whether each site is a group of its own."""
        return np.array_equal(self.codes, np.arange(len(self.codes)))

    @cached_property
    def by_group(self) -> Array:
        """The (m, groups) `kinds`."""
        kinds = np.zeros((len(self.kinds), self.count))
        kinds[:, self.codes] = self.kinds
        return kinds

    def select(self, sequences: Array) -> Intercepts:
        return Intercepts(self.block, copies_apart(self.codes, sequences), self.kinds[:, sequences])

    def drawn(self, own: Own, size: int, rng: np.random.Generator) -> Array:
        return rng.normal(size=(size, self.count))[:, self.codes] * (own[self.block] @ self.kinds)


@dataclass(frozen=True, eq=False)
class Nesting:
    """The groups of a `term`, and the group of each unit within them: a site or an inner group."""

    term: Intercepts
    members: Array

    @classmethod
    def of(cls, term: Intercepts, inner: Intercepts | None) -> Nesting:
        if inner is None:
            return cls(term, term.codes)
        return cls(term, constant_within(term.codes, inner.codes)[0])

    @cached_property
    def _matrix(self) -> Any:
        units = np.arange(len(self.members))
        same = np.array_equal(self.members, units)
        return None if same else sparse.csr_array((np.ones(len(units)), (self.members, units)))

    def total(self, values: Array) -> Array:
        """Sum the last axis by group."""
        if self._matrix is None:
            return values
        sums = self._matrix @ values.reshape(-1, len(self.members)).T
        return sums.T.reshape(*values.shape[:-1], self.term.count)


class OverNodes:
    """An `Integral` of groups whose (rows, groups) standard deviations are `sd`.

    ``within(u, full)`` is that of their units, when the standardised intercepts are `u`, which has
    several rows for each of ours. Unless `full`, only its value is wanted. Residuals are summed to
    `residual_rows`. No rule is longer than that for a posterior SD of `widest`.
    """

    def __init__(
        self,
        within: Callable[[Array, bool], Integral],
        nesting: Nesting,
        sd: Array,
        full: bool,
        residual_rows: int,
        widest: float,
    ) -> None:
        self.within, self.nesting, self.sd, self.residual_rows = within, nesting, sd, residual_rows
        mode, spread = self._peak()
        width = np.abs(sd * spread).max()
        # Where psi or p nears 1 the likelihood levels off, so a sharp peak can have a long tail.
        for _ in range(4):
            base, log_weights = rule(min(width, widest))
            self.u = mode[:, None] + spread[:, None] * base[:, None]
            self.inner, joint = self._heights(self.u, full)
            value, self.weights = normalised(joint + log_weights[:, None])
            self.value = value + np.log(spread)
            normal = np.exp(log_weights[0] - base[0] ** 2 / 2)
            if width >= widest or not self.weights[:, [0, -1]].max() > max(TAIL, 3 * normal):
                break
            width *= 2

    def _heights(self, u: Array, full: bool) -> tuple[Integral, Array]:
        inner = self.within(u.reshape(-1, u.shape[-1]), full)
        return inner, self.nesting.total(inner.value).reshape(u.shape) - u**2 / 2

    def _peak(self) -> tuple[Array, Array]:
        """Find each posterior's mode and standard deviation, by Newton's steps in a bracket."""
        u, spread = np.zeros(self.sd.shape), 1 / np.sqrt(1 + self.sd**2)
        lower, upper, reach = u - 40.0, u + 40.0, 3 / np.maximum(np.abs(self.sd), 1.0)
        for _ in range(40 * self.sd.any()):
            gap = STENCIL * spread
            heights = self._heights(np.stack([u - gap, u, u + gap], axis=1), False)[1]
            left, middle, right = heights.swapaxes(0, 1)
            slope, bend = (right - left) / (2 * gap), (2 * middle - left - right) / gap**2
            spread = 1 / np.sqrt(np.maximum(bend, 1.0))
            step = np.clip(slope * spread**2, -reach, reach)
            if (done := (np.abs(step) < 0.3 * spread) & (gap < 2 * spread)).all():
                return u + step, spread
            lower, upper = (
                np.where(step > 0.3 * spread, u, lower),
                np.where(step < -0.3 * spread, u, upper),
            )
            inside = done | ((lower < u + step) & (u + step < upper))
            u = np.where(inside, u + step, (lower + upper) / 2)
        return u, spread

    def marginal(self) -> Marginal:
        inner, (rows, nodes, groups) = self.inner.marginal(), self.u.shape
        scores = self.nesting.total(inner.score).reshape(rows, nodes, -1, groups)

        def complete(by_group: Array) -> tuple[Array, Array]:
            weights = (self.weights * by_group[:, None]).reshape(-1, groups)
            total, residuals = inner.information(weights[:, self.nesting.members])
            residuals = residuals.reshape(self.residual_rows, -1, residuals.shape[1])
            return total.reshape(rows, nodes, *total.shape[1:]).sum(axis=1), residuals.sum(axis=1)

        found = over_nodes(complete, scores.transpose(0, 2, 3, 1), self.weights.swapaxes(1, 2))
        return Marginal(slice(None), slice(None), self.value, *found)

    def means(self) -> dict[str, Array]:
        term = self.nesting.term
        weights, own = self.weights[..., term.codes], (self.u * self.sd[:, None])[..., term.codes]
        parts = self.inner.means() | {term.block: own}
        return {name: (v.reshape(own.shape) * weights).sum(axis=1) for name, v in parts.items()}

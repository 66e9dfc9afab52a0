"""The history columns of a set of sequences, and the simulation of responses that feed them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from binaryseq.inference.options import Array
from binaryseq.layout import Layout, Rectangle
from binaryseq.schemes import Bound, derivatives
from binaryseq.weights import Parameter, WeightScheme, delayed


@dataclass(frozen=True, eq=False)
class Term:
    """One scheme's part of the linear predictor.

    Attributes
    ----------
    source : ndarray or None
        The column whose history is taken; None for the response.
    factors : ndarray or None
        (m, trials): the history is multiplied by each row, and each product gets a coefficient.
    """

    scheme: WeightScheme
    source: Array | None = None
    factors: Array | None = None
    _bound: dict[int, Bound] = field(default_factory=dict, init=False, repr=False)

    @property
    def width(self) -> int:
        return 1 if self.factors is None else len(self.factors)

    def bound(self, n: int) -> Bound:
        if n not in self._bound:
            self._bound[n] = Bound(self.scheme, n)
        return self._bound[n]

    def at(self, values: Mapping[str, float]) -> Term:
        return replace(self, scheme=self.scheme.at(**values)) if values else self

    def lagged(self, layout: Layout, x: Array) -> Array:
        """Give S[i - 1] at each trial i, for a batch of centred responses."""
        x = x if self.source is None else self.source[None]
        result = np.empty(x.shape)
        for part in layout.rectangles:
            target = part.of(result)
            target[..., 0] = 0.0
            target[..., 1:] = self.bound(part.length).history(part.of(x))[..., :-1]
        return result

    def lagged_derivatives(
        self, layout: Layout, x: Array, values: Mapping[str, float]
    ) -> tuple[Array, Array]:
        """Differentiate `lagged` in the scheme's parameters, for one data set."""
        x = x if self.source is None else self.source
        parts = [derivatives(self.scheme, values, part.of(x)) for part in layout.rectangles]
        first, second = (
            np.concatenate([delayed(a, 1).reshape(*a.shape[:-2], -1) for a in order], axis=-1)
            for order in zip(*parts, strict=True)
        )
        return first, second

    def spread(self, lagged: Array) -> Array:
        """Multiply (..., trials) by the factors, giving (..., width, trials)."""
        return lagged[..., None, :] if self.factors is None else lagged[..., None, :] * self.factors


@dataclass(frozen=True, eq=False)
class History:
    """All the terms of a model, on one layout."""

    layout: Layout
    terms: tuple[Term, ...]

    @cached_property
    def slices(self) -> list[slice]:
        """Where each term's coefficients lie among those of all terms."""
        ends = np.cumsum([term.width for term in self.terms]).tolist()
        return [slice(end - term.width, end) for term, end in zip(self.terms, ends, strict=True)]

    @property
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    @cached_property
    def estimated(self) -> list[tuple[int, str, Parameter]]:
        """The term, name and range of each scheme parameter."""
        return [
            (position, name, parameter)
            for position, term in enumerate(self.terms)
            for name, parameter in term.scheme.estimated.items()
        ]

    def settings(self, values: Any) -> list[dict[str, float]]:
        """Sort the scheme parameters by term. NaN leaves one free."""
        settings: list[dict[str, float]] = [{} for _ in self.terms]
        for (position, name, _), value in zip(self.estimated, values, strict=True):
            if not np.isnan(value):
                settings[position][name] = float(value)
        return settings

    def at(self, values: Any) -> History:
        if not self.estimated:
            return self
        return History(self.layout, tuple(map(Term.at, self.terms, self.settings(values))))

    def typical(self) -> History:
        """Fix each scheme parameter in the middle of its grid."""
        return self.at([p.grid[len(p.grid) // 2] for _, _, p in self.estimated])

    def columns(self, x: Array) -> Array:
        """Give the (size, width, trials) regressors of a batch of centred responses."""
        parts = [term.spread(term.lagged(self.layout, x)) for term in self.terms]
        if len(parts) == 1 and len(parts[0]) == len(x):
            return parts[0]
        result = np.empty((len(x), self.width, x.shape[1]))
        for where, part in zip(self.slices, parts, strict=True):
            result[:, where] = part
        return result

    def generate(self, coefs: Array, cut: Array, present: Array) -> Array:
        """Make centred responses in time order: +1/2 where the history's effect exceeds `cut`.

        `cut` is (size, trials): logistic noise less the rest of the linear predictor. An
        infinite value forces the response.
        """
        own = []
        for term, where in zip(self.terms, self.slices, strict=True):
            slope = coefs[where][0] if term.factors is None else coefs[where] @ term.factors
            if term.source is not None:
                cut = cut - slope * term.lagged(self.layout, cut)
            elif np.any(slope):
                own.append((term, np.broadcast_to(slope, self.layout.total)))
        if not own:
            return ((cut < 0) - 0.5) * present
        x = np.empty(cut.shape)
        for part in self.layout.rectangles:
            part.of(x)[:] = _generate(part, own, cut, present)
        return x

    def memory(self) -> float:
        """Measure over how many trials the history is correlated: 1 for the last trial alone.

        It is ``2 sum(rho**2) - 1`` over all lags, for random responses. That is about 19 for a
        decay of 0.9, and of the order of the sequence's length for cumulative weights. The
        history of another column is a fixed covariate, and does not count.
        """
        n = self.layout.longest
        draws = int(np.clip(400_000 // n, 2, 200))
        probe = np.random.default_rng(0).integers(2, size=(draws, n)) - 0.5
        longest = 1.0
        for term in (term for term in self.terms if term.source is None):
            power = (np.abs(np.fft.fft(term.bound(n).history(probe))) ** 2).mean(axis=0)
            if power.any():
                ratio = (power**2).mean() / power.mean() ** 2 / (1 + 1 / draws)
                longest = max(longest, 2 * ratio - 1)
        return longest


def _generate(part: Rectangle, own: list[tuple[Term, Array]], cut: Array, present: Array) -> Array:
    size, n = len(cut), part.length

    def by_time(values: Array) -> Array:
        """Arrange (trials,) values as (time, 1) if all sequences agree, else as the responses."""
        table = part.of(values).T
        return table[:, :1] if (table == table[:, :1]).all() else np.tile(table, size)

    cuts = np.ascontiguousarray(part.of(cut).reshape(-1, n).T)
    mask = None if part.of(present).all() else by_time(present)
    slopes = [by_time(slope) for _, slope in own]
    steps = [term.bound(n).step for term, _ in own]
    x = np.zeros(cuts.shape)
    sums = [np.zeros(cuts.shape[1]) for _ in own]
    for i in range(n):
        effect = slopes[0][i] * sums[0]
        for j in range(1, len(own)):
            effect += slopes[j][i] * sums[j]
        np.subtract(effect > cuts[i], 0.5, out=x[i])
        if mask is not None:
            x[i] *= mask[i]
        sums = [step(x, i, previous) for step, previous in zip(steps, sums, strict=True)]
    return x.T.reshape(size, -1, n)

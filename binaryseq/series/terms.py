"""The terms that add up to a linear predictor: covariates, offsets and histories."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from binaryseq.basics import Array
from binaryseq.series.context import Context
from binaryseq.series.filters import Filter, filter_of
from binaryseq.series.layout import Layout
from binaryseq.weights import Binder, Parameter


class Feedback(NamedTuple):
    """How a term follows simulated responses: one slope, or each trial's, on a history."""

    history: History
    slope: Array


class Term(ABC):
    """Some columns of the design, each with a coefficient in the parameter `block`."""

    block = "covariates"
    # What the term adds to the predictor without a coefficient.
    offset: Array | float = 0.0

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def columns(self, x: Array) -> Array:
        """Give the (size or 1, width, trials) regressors, for a batch of centred responses."""

    @abstractmethod
    def scaled(self, outward: Array, used: Array) -> Term:
        """Give the term whose columns are ``outward.T @ columns``, and 0 where not `used`."""

    @abstractmethod
    def select(self, trials: Array | slice, layout: Layout) -> Term:
        """Keep these trials, which are to have this layout."""

    def strata(self) -> list[Array] | None:
        """List what two trials must share to be exchanged when there is no dependence.

        None, the default, rules permutation out.
        """
        return None

    def traits(self) -> list[Array | float]:
        """List all that the columns take from each trial, other than the responses."""
        raise NotImplementedError

    def feedback(self, coefs: Array) -> Feedback | None:
        """Say how the columns follow the responses; None if they do not."""
        return None

    def check(self) -> None:  # noqa: B027
        """Refuse, when the model is built, a term that could not be evaluated."""

    def memory(self) -> float:
        """Measure over how many trials the responses' own effect is correlated."""
        return 1.0

    @property
    def estimated(self) -> dict[str, Parameter]:
        """Parameters that shape the columns. A term that has any defines the next two methods."""
        return {}

    def at(self, values: Array) -> Term:
        """Set those parameters. NaN leaves one free."""
        return self

    def in_units(self, units: Array) -> Term:
        """Give the term whose parameters are those divided by these `units`."""
        return self

    def expansion(self, x: Array, values: Array) -> Array:
        """Stack `columns` on their m first and m * m second derivatives, at (size, m) values."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Covariates(Term):
    """Given (width, trials) columns, and an offset."""

    values: Array
    offset: Array | float = 0.0

    @property
    def width(self) -> int:
        return len(self.values)

    def columns(self, x: Array) -> Array:
        return self.values[None]

    def scaled(self, outward: Array, used: Array) -> Covariates:
        values = outward.T @ self.values
        values *= used
        return replace(self, values=values)

    def select(self, trials: Array | slice, layout: Layout) -> Covariates:
        return replace(self, values=self.values[:, trials], offset=_some(self.offset, trials))

    def strata(self) -> list[Array] | None:
        return [*self.values, np.broadcast_to(self.offset, self.values.shape[1])]

    def traits(self) -> list[Array | float]:
        return [*self.values, self.offset]


@dataclass(frozen=True, eq=False)
class History(Term):
    """A scheme's sum over earlier trials, which starts afresh in each sequence of `layout`."""

    weights: Binder
    layout: Layout
    source: Array | None = None  # the column whose history is taken; None for the response
    # (width, trials or 1): the history is multiplied by each row, and by `used`.
    factors: Array = field(default_factory=lambda: np.ones((1, 1)))
    used: Array | bool = True
    context: Context | None = None  # for a scheme that `reads_context`

    block = "dependence"

    @property
    def width(self) -> int:
        return len(self.factors)

    @cached_property
    def _filter(self) -> Filter:
        return filter_of(self.weights, self.layout, self.context)

    def lagged(self, x: Array) -> Array:
        """Give S[i - 1] at each trial i, for a batch of centred responses."""
        return self._filter.lagged(x if self.source is None else self.source[None])

    def lagged_expansion(self, x: Array, values: Array) -> Array:
        """Give the same with its derivatives, as `expansion` stacks them."""
        x, units = x if self.source is None else self.source[None], [*self.weights.units.values()]
        found = self._filter.expansion(x, values * units)
        chain = np.r_[1.0, units, np.outer(units, units).ravel()]
        return found * chain.reshape(-1, *[1] * (found.ndim - 1))

    def _spread(self, lagged: Array) -> Array:
        lagged = lagged[..., None, :]
        if self.used is True and self.factors.shape == (1, 1) and self.factors == 1:
            return lagged
        out = lagged if self.width == 1 else None
        return np.multiply(lagged, self.factors * self.used, out=out)

    def columns(self, x: Array) -> Array:
        return self._spread(self.lagged(x))

    def scaled(self, outward: Array, used: Array) -> History:
        return replace(self, factors=outward.T @ self.factors, used=True if used.all() else used)

    def select(self, trials: Array | slice, layout: Layout) -> History:
        source, factors, used = (_some(p, trials) for p in (self.source, self.factors, self.used))
        context = self.context and self.context.select(trials, layout)
        return History(self.weights, layout, source, factors, used, context)

    def strata(self) -> list[Array] | None:
        return []  # without dependence the term is not there

    def traits(self) -> list[Array | float]:
        columns = map(self.context.codes, self.context.columns) if self.context else ()
        return [*self.factors, 0.0 if self.source is None else self.source, *columns]

    def feedback(self, coefs: Array) -> Feedback | None:
        return Feedback(self, coefs @ self.factors) if self.source is None else None

    def check(self) -> None:
        typical = self.at(np.array([p.typical for p in self.estimated.values()]))
        if self.context:
            typical.lagged(np.zeros((1, self.layout.total)))
        else:
            typical.weights(self.layout.longest)

    def of_longest(self, x: Array) -> Array:
        """Give the history of (size, trials) responses in the longest sequence."""
        if self.context is None:
            return self.weights(self.layout.longest).history(x)
        return self.select(slice(-x.shape[1], None), Layout(self.layout.lengths[-1:])).lagged(x)

    def memory(self) -> float:
        """Give ``2 sum(rho**2) - 1`` over all lags, for random responses.

        That is 1 for the last trial, about 19 for a decay of 0.9, and of the order of the length
        for cumulative weights. Parameters to be estimated are tried at both ends of their grids.
        """
        return self._memory

    @cached_property
    def _memory(self) -> float:
        n, longest = self.layout.longest, 1.0
        draws = int(np.clip(50_000 // n, 2, 200))
        probe = np.random.default_rng(0).integers(2, size=(draws, n)) - 0.5
        ends = {tuple(p.grid[end] for p in self.estimated.values()) for end in (0, -1)}
        for values in ends if self.source is None else ():
            history = self.at(np.array(values)).of_longest(probe)
            half = (np.abs(np.fft.rfft(history)) ** 2).mean(axis=0)
            if (power := np.r_[half, half[1 : (n + 1) // 2]]).any():
                ratio = (power**2).mean() / power.mean() ** 2 / (1 + 1 / draws)
                longest = max(longest, 2 * ratio - 1)
        return longest

    @cached_property
    def estimated(self) -> dict[str, Parameter]:
        return self.weights.estimated

    def at(self, values: Array) -> History:
        pairs = zip(self.estimated, values.tolist(), strict=True)
        named = {name: value for name, value in pairs if not math.isnan(value)}
        return replace(self, weights=self.weights.at(named)) if named else self

    def in_units(self, units: Array) -> History:
        named = dict(zip(self.estimated, units.tolist(), strict=True))
        return replace(self, weights=Binder(self.weights.scheme, named)) if named else self

    def expansion(self, x: Array, values: Array) -> Array:
        return self._spread(self.lagged_expansion(x, values))


def _some(values: Any, trials: Array | slice) -> Any:
    """Keep some trials of an array, unless it is one value for all."""
    return values[..., trials] if np.shape(values)[-1:] > (1,) else values

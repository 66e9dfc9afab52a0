"""Applying a scheme to sequences: from responses to the history that enters each trial.

Arrays have the trials last. An *expansion* stacks a history on its m first and m * m second
derivatives in the scheme's estimated parameters, at (size, m) values of them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from binaryseq.basics import Array
from binaryseq.series.context import Context
from binaryseq.series.layout import Layout
from binaryseq.weights import (
    Binder,
    Exponential,
    Timed,
    WeightScheme,
    apply_matrix,
    delayed,
    differenced,
    expansion,
    is_pairwise,
    pair_weights,
)


class Filter(ABC):
    @abstractmethod
    def lagged(self, x: Array) -> Array: ...

    @abstractmethod
    def expansion(self, x: Array, values: Array) -> Array:
        """The first axis of `x` has a row for each of the `values`, or one for all."""


def filter_of(weights: Binder, layout: Layout, context: Context | None) -> Filter:
    scheme = weights.scheme
    if context is not None and scheme.same is not None:
        inner, order = context.subsequences(scheme.same)
        return WithinValues(filter_of(Binder(scheme.at(same=None)), inner.layout, inner), order)
    if context is None or not is_pairwise(scheme):
        return ByPosition(weights, layout)
    return (Decaying if type(scheme) is Exponential else Pairwise)(scheme, context)


@dataclass(frozen=True, eq=False)
class ByPosition(Filter):
    """A scheme that knows only the trials' order, and so serves all sequences of one length."""

    weights: Binder
    layout: Layout

    def lagged(self, x: Array) -> Array:
        result = np.empty(x.shape)
        for part in self.layout.rectangles:
            target = part.of(result)
            target[..., 0] = 0.0
            target[..., 1:] = self.weights(part.length).history(part.of(x))[..., :-1]
        return result

    def expansion(self, x: Array, values: Array) -> Array:
        scheme, rectangles = self.weights.scheme, self.layout.rectangles
        parts = (delayed(expansion(scheme, values, part.of(x)), 1) for part in rectangles)
        return np.concatenate([part.reshape(*part.shape[:-2], -1) for part in parts], axis=-1)


@dataclass(frozen=True, eq=False)
class WithinValues(Filter):
    """``same=``: the `inner` filter runs over the trials in this `order`."""

    inner: Filter
    order: Array

    @cached_property
    def _back(self) -> Array:
        return np.argsort(self.order)

    def lagged(self, x: Array) -> Array:
        return self.inner.lagged(x.take(self.order, axis=-1)).take(self._back, axis=-1)

    def expansion(self, x: Array, values: Array) -> Array:
        return self.inner.expansion(x.take(self.order, axis=-1), values).take(self._back, axis=-1)


@dataclass(frozen=True, eq=False)
class Pairwise(Filter):
    """``weight(now, then)``, as one sparse matrix for all the sequences."""

    scheme: WeightScheme
    context: Context

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        scheme, n, reach = self.scheme, self.context.layout.total, self.scheme.reach
        if isinstance(scheme, Timed) and np.isfinite(scheme.horizon):
            reach = self.context.trials_within(scheme.time, scheme.horizon + 0.5)
        now, then, indptr = self.context.pairs(reach)
        return sparse.csr_array(
            (pair_weights(scheme, now, then), then.trial_indexes, indptr), (n, n)
        )

    def lagged(self, x: Array) -> Array:
        return apply_matrix(self._matrix, x)

    def _expanded(self, x: Array, point: Array) -> Array:
        return differenced(self.scheme, point, lambda own: replace(self, scheme=own).lagged(x))

    def expansion(self, x: Array, values: Array) -> Array:
        if (values == values[0]).all():
            found = self._expanded(x, values[0])
            return np.broadcast_to(found, (len(found), len(values), *x.shape[1:]))
        rows = np.broadcast_to(x, (len(values), *x.shape[1:]))
        return np.stack(list(map(self._expanded, rows, values, strict=True)), axis=1)


class Decaying(Pairwise):
    """``Exponential(time=)``, by its recursion ``S[i] = decay**elapsed[i] (S[i - 1] + x[i - 1])``.

    That is a bidiagonal system, which takes linear time however long the memory is.
    """

    scheme: Exponential

    @cached_property
    def _kept(self) -> Array:
        """The share that lasts from each trial to the next."""
        times, linked = self.context.columns[self.scheme.time], self.context.layout.linked
        return self.scheme.decay ** (np.diff(times, append=0.0) * linked) * linked

    def lagged(self, x: Array) -> Array:
        bands, rows = np.vstack([self._kept, -self._kept]), delayed(x * self._kept, 1)
        solved = lapack.dtbtrs(bands, rows.reshape(-1, x.shape[-1]).T, "L", diag="U")[0]
        return solved.T.reshape(x.shape)

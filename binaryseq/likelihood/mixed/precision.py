"""The posterior precision of all the effects, ``K + Z'WZ``, and its factorisation.

The effects of the largest grouping come first. They are independent of each other given the rest,
or for a drift form a chain, and are eliminated in linear time. That leaves the Schur complement of
the rest, which is dense within each connected component (as in MixedModels.jl).

A matrix is stored flat: the leading blocks, the leading rows' entries in their component's other
columns, and then each component's own square. The last two are padded to one `width`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from binaryseq.basics import Array
from binaryseq.inference.fitting import inverted, totals
from binaryseq.likelihood.mixed.sums import Sums


class Leading(Protocol):
    """The leading part of the precision, factorised. Rows are in the order of the effects."""

    log_determinant: Array  # each row's part, less that of the prior

    def solve(self, right: Array) -> Array: ...

    def inverse(self) -> Array:
        """Give the (groups, block, block) diagonal blocks of the inverse."""


class Prior(Protocol):
    """K, the precision of the leading effects. That of the others is I."""

    def times(self, u: Array) -> Array: ...

    def plus(self, blocks: Array) -> Leading:
        """Add the data's blocks. It raises `LinAlgError` unless the sum is positive definite."""


class Independent:
    """The `Prior` I."""

    def times(self, u: Array) -> Array:
        return u

    def plus(self, blocks: Array) -> Blocks:
        return Blocks(blocks + np.eye(blocks.shape[1]))


class Blocks:
    """A `Leading` part that is block diagonal."""

    def __init__(self, blocks: Array) -> None:
        self.log_determinant, self._inverse = _log_pivots(blocks).ravel(), inverted(blocks)

    def solve(self, right: Array) -> Array:
        groups, block, _ = self._inverse.shape
        columns = right.reshape(groups, block, right.shape[1])
        return (self._inverse * columns if block == 1 else self._inverse @ columns).reshape(
            right.shape
        )

    def inverse(self) -> Array:
        return self._inverse


def _log_pivots(matrices: Array) -> Array:
    if matrices.shape[-1] == 1 and (matrices > 0).all():
        return np.log(matrices[..., 0])
    return 2 * np.log(np.linalg.cholesky(matrices).diagonal(axis1=-2, axis2=-1))


@dataclass(frozen=True, eq=False)
class Sparsity:
    """`leading` has the component of each leading effect, of which `block` belong to a group."""

    leading: Array
    block: int
    components: int
    width: int

    @cached_property
    def component(self) -> Array:
        """That of every effect."""
        return np.r_[self.leading, np.arange(self.components).repeat(self.width)]

    @cached_property
    def sums(self) -> Sums:
        """Those of the leading effects by component."""
        return Sums(self.leading, self.components)

    @cached_property
    def _ends(self) -> tuple[int, int, int]:
        own, across = len(self.leading) * self.block, len(self.leading) * self.width
        return own, own + across, own + across + self.components * self.width**2

    @property
    def size(self) -> int:
        return self._ends[-1]

    def position(self, row: Array, column: Array) -> Array:
        """Find entries in the flat form. One across the two parts is stored once."""
        n, width = len(self.leading), max(self.width, 1)
        row, column = np.where((row >= n) & (column < n), (column, row), (row, column))
        rest = self._ends[0] + row * width + (column - n) % width
        return np.where(column < n, row * self.block + column % self.block, rest)

    def parts(self, flat: Array) -> tuple[Array, Array, Array]:
        blocks, across, rest = np.split(flat, self._ends[:2])
        across = across.reshape(len(self.leading), self.width)
        rest = rest.reshape(self.components, self.width, self.width)
        return blocks.reshape(-1, self.block, self.block), across, rest

    @cached_property
    def _chunks(self) -> tuple[Array, Array, int]:
        """Each leading row's place among chunks of one length, and each chunk's component."""
        counts = np.bincount(self.leading, minlength=self.components)
        length = max(-(-len(self.leading) // self.components), 1)
        chunks, order = -(-counts // length), np.argsort(self.leading, kind="stable")
        moved = (np.cumsum(chunks) - chunks) * length - (np.cumsum(counts) - counts)
        place = np.empty(len(order), dtype=np.int64)
        place[order] = np.arange(len(order)) + moved[self.leading[order]]
        return place, np.arange(self.components).repeat(chunks), length

    def _chunked(self, rows: Array) -> Array:
        place, component, length = self._chunks
        chunked = np.zeros((len(component) * length, rows.shape[1]))
        chunked[place] = rows
        return chunked.reshape(len(component), length, rows.shape[1])

    def products(self, left: Array, right: Array) -> Array:
        """Give ``left.T @ right`` over the leading rows of each component."""
        if not (self.width and len(left)):
            return np.zeros((self.components, self.width, right.shape[1]))
        products = self._chunked(left).mT @ self._chunked(right)
        alone = len(products) == self.components
        return products if alone else totals(products, self._chunks[1])

    def applied(self, rows: Array, matrices: Array) -> Array:
        """Multiply each leading row by its component's matrix."""
        place, component, length = self._chunks
        products = self._chunked(rows) @ matrices[component]
        return products.reshape(len(component) * length, matrices.shape[2])[place]


class Factorised:
    """The precision, from a flat sum of Z'WZ in which the entries across the parts count twice."""

    def __init__(self, sparsity: Sparsity, prior: Prior, data: Array, ridge: float = 0.0) -> None:
        blocks, across, rest = sparsity.parts(data)
        blocks = (blocks + blocks.mT) / 2 + ridge * np.eye(sparsity.block)
        self.sparsity, self.leading, across = sparsity, prior.plus(blocks), across / 2
        self.regression = self.leading.solve(across)
        schur = (rest + rest.mT) / 2 - sparsity.products(across, self.regression)
        schur += (1 + ridge) * np.eye(sparsity.width)
        pivots = np.concatenate([self.leading.log_determinant, _log_pivots(schur).ravel()])
        self.log_determinant = np.bincount(sparsity.component, pivots)
        self.covariance = inverted(schur)

    def solve(self, right: Array) -> Array:
        sparsity, n = self.sparsity, len(self.sparsity.leading)
        own, places = right[:n], sparsity.leading
        rest = right[n:].reshape(sparsity.components, sparsity.width)
        if sparsity.components == 1:
            rest = self.covariance[0] @ (rest[0] - own @ self.regression)
            return np.concatenate(
                [self.leading.solve(own[:, None])[:, 0] - self.regression @ rest, rest]
            )
        if n and sparsity.width:
            rest = rest - sparsity.sums(self.regression.T * own).T
        rest = np.matvec(self.covariance, rest)
        own = self.leading.solve(own[:, None])[:, 0] - np.vecdot(self.regression, rest[places])
        return np.concatenate([own, rest.ravel()])

    @cached_property
    def across(self) -> Array:
        """The covariance of each leading effect with the others of its component."""
        return -self.sparsity.applied(self.regression, self.covariance)

    @cached_property
    def inverse(self) -> Array:
        """The stored entries of the posterior covariance."""
        shape = len(self.across) // self.sparsity.block, self.sparsity.block, self.sparsity.width
        blocks = (
            self.leading.inverse() - self.across.reshape(shape) @ self.regression.reshape(shape).mT
        )
        return np.concatenate([blocks.ravel(), self.across.ravel(), self.covariance.ravel()])

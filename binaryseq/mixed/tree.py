"""Normal effects at nested levels, eliminated from the innermost level outwards.

A group's *path* is its own effects, after those of the groups that hold it. No covariance is ever
inverted, so a variance of 0 or a correlation of 1 needs no care.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from binaryseq.basics import Array
from binaryseq.frames import constant_within
from binaryseq.inference.fitting import inverted


class Sums:
    """Sums along the last axis by a code for each place. Every code up to the largest occurs."""

    def __init__(self, codes: Array) -> None:
        self.codes, self.count = codes, int(codes.max()) + 1
        self._starts = np.flatnonzero(np.diff(codes, prepend=-1))
        self._runs, self._lengths = codes[self._starts], np.diff(self._starts, append=len(codes))
        self._order = np.argsort(self._runs, kind="stable")
        self._firsts = np.searchsorted(self._runs[self._order], np.arange(self.count))

    def __call__(self, values: Array) -> Array:
        by_run = np.add.reduceat(values, self._starts, axis=-1).take(self._order, axis=-1)
        whole = len(self._runs) == self.count
        return by_run if whole else np.add.reduceat(by_run, self._firsts, axis=-1)

    def spread(self, values: Array) -> Array:
        """Give each place the value of its code."""
        return values.take(self._runs, axis=-1).repeat(self._lengths, axis=-1)

    def rows(self, values: Array) -> Array:
        """Sum along the second axis instead."""
        return self(values.swapaxes(1, -1)).swapaxes(1, -1)


class Tree:
    """Levels from the outermost inwards, with each trial's group and the number of effects."""

    def __init__(self, codes: Sequence[Array], sizes: Sequence[int]) -> None:
        self.levels, ends = [Sums(part) for part in codes], list(accumulate(sizes))
        self.own = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        self.units, self.leaves, self.size = self.levels[0], self.levels[-1], ends[-1]
        # For each level but the first, its groups by the group that holds them.
        self.parents = [Sums(constant_within(outer, inner)[0]) for outer, inner in pairwise(codes)]


class Elimination:
    """The posterior under a (size, D, D) `prior` and each leaf's (size, leaves, D, D) `data`."""

    def __init__(self, tree: Tree, prior: Array, data: Array) -> None:
        self.tree = tree
        # For each level: the information from below, and given the outer effects, the ratio of
        # the prior's covariance to the posterior's, the latter, and the regression on them.
        self.data, self.ratio, self.covariance, self.gain = (list[Array]() for _ in range(4))
        for own, parent in zip(tree.own[::-1], [*tree.parents[::-1], None], strict=True):
            sigma, outer = prior[:, None, own, own], slice(own.start)
            ratio = np.eye(own.stop - own.start) + sigma @ data[..., own, own]
            covariance = inverted(ratio) @ sigma
            gain = covariance @ data[..., own, outer]
            found = data, ratio, covariance, gain
            for parts, part in zip(
                (self.data, self.ratio, self.covariance, self.gain), found, strict=True
            ):
                parts.insert(0, part)
            if parent is not None:
                data = parent.rows(data[..., outer, outer] - data[..., outer, own] @ gain)

    def to_units(self, by_level: Sequence[Array]) -> Array:
        """Add up values with the groups of each level on their second axis."""
        total = by_level[-1]
        for parent, part in zip(self.tree.parents[::-1], by_level[-2::-1], strict=True):
            total = parent.rows(total) + part
        return total

    @property
    def log_determinant(self) -> Array:
        return self.to_units([np.linalg.slogdet(ratio)[1] for ratio in self.ratio])

    def solve(self, right: Array) -> list[Array]:
        """Give each level's mean paths, from the leaves' (size, leaves, D) scores at 0."""
        tree, rights = self.tree, [right[..., None]]
        for own, parent, gain in zip(
            tree.own[:0:-1], tree.parents[::-1], self.gain[:0:-1], strict=True
        ):
            inner = rights[0]
            outer = inner[:, :, : own.start] - gain.swapaxes(2, 3) @ inner[:, :, own]
            rights.insert(0, parent.rows(outer))
        paths = [self.covariance[0] @ rights[0]]
        for level, parent in enumerate(tree.parents, 1):
            outer, scores = paths[-1][:, parent.codes], rights[level][:, :, tree.own[level]]
            own_part = self.covariance[level] @ scores - self.gain[level] @ outer
            paths.append(np.concatenate([outer, own_part], axis=2))
        return [path[..., 0] for path in paths]

    @cached_property
    def paths(self) -> list[Array]:
        """The covariance of each level's paths."""
        found = [self.covariance[0]]
        for level, parent in enumerate(self.tree.parents, 1):
            outer, gain = found[-1][:, parent.codes], self.gain[level]
            cross = -gain @ outer
            own = self.covariance[level] - cross @ gain.swapaxes(2, 3)
            top = np.concatenate([outer, cross.swapaxes(2, 3)], 3)
            bottom = np.concatenate([cross, own], 3)
            found.append(np.concatenate([top, bottom], 2))
        return found

    def prior_slope(self, scores: Array, others: Array) -> Array:
        """Differentiate Laplace's approximation in the prior, (size, units, D, D).

        At each leaf, `scores` are those at the mode, and `others` are what the determinant adds.
        """
        tree, slopes = self.tree, list[Array]()
        for level in reversed(range(len(tree.own))):
            own, data = tree.own[level], self.data[level]
            mean, other = scores[..., own, None], others[..., own, None]
            product = mean * (mean / 2 + other).swapaxes(2, 3)
            kept = data[..., own, own] - data[..., own, :] @ self.paths[level] @ data[..., own]
            slopes.insert(0, np.zeros((*product.shape[:2], tree.size, tree.size)))
            slopes[0][..., own, own] = (product + product.swapaxes(2, 3) - kept) / 2
            if level:
                scores, others = map(tree.parents[level - 1].rows, (scores, others))
        return self.to_units(slopes)

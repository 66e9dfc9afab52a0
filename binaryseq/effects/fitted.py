"""The effects of the fitted groups, and what they add to the predictors of any rows.

A group's *path* is its own effects, after those of the groups in the same formula that hold it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array
from binaryseq.inference.fitting import Scaling
from binaryseq.likelihood.latent import Batch
from binaryseq.likelihood.mixed import (
    Effects,
    Normal,
    Posterior,
    RandomEffects,
    group_of_units,
    with_slopes,
)
from binaryseq.series import Level
from binaryseq.tables import constant_within, index_state, match, restore_index


def _holder(outer: Effects, inner: Effects, latent: RandomEffects) -> Array | None:
    """Give the group of `outer` that holds each one of `inner`, if they are nested."""
    codes, layout = outer.codes, latent.predictor.layout
    if outer.predictor != inner.predictor:
        if (by_unit := group_of_units(outer, latent.base, layout)) is None:
            return None
        codes = by_unit[latent.base.unit_of_entries(layout)[inner.predictor][: len(inner.codes)]]
    groups, split = constant_within(codes, inner.codes)
    return None if len(split) else groups


@dataclass(frozen=True, eq=False)
class FittedEffects:
    """For each term, the fitted groups and the posterior of their paths, in the user's units."""

    labels: Sequence[pd.Index]
    paths: Sequence[Normal]  # an effect that a group does not have is 0, with no variance
    members: Sequence[Array]  # the effects on each path
    roots: Sequence[int]  # the term with the widest groups that hold these
    outermost: Sequence[Array]  # and the one of them that holds each

    @classmethod
    def of(
        cls,
        likelihood: Batch,
        scaling: Scaling,
        params: Array,
        labels: Sequence[pd.Index],
        sizes: Array,
    ) -> FittedEffects:
        """`sizes` are those by which each effect's column was divided."""
        latent: RandomEffects = likelihood.latent
        terms = latent.terms
        posterior, slopes = with_slopes(
            likelihood, scaling.inward @ params, lambda own: own.effects
        )
        firsts = list(accumulate([0, *(len(term.values) for term in terms)]))
        paths, members, roots, outermost = [], [], [], []
        for own, term in enumerate(terms):
            found = ((j, _holder(other, term, latent)) for j, other in enumerate(terms))
            holders = {j: groups for j, groups in found if groups is not None}
            roots.append(min(holders, key=lambda j: terms[j].count))
            outermost.append(holders[roots[-1]])
            holders = {
                j: v
                for j, v in holders.items()
                if j <= own and terms[j].predictor == term.predictor
            }
            members.append(np.concatenate([np.arange(firsts[j], firsts[j + 1]) for j in holders]))
            paths.append(_path(posterior, slopes, holders, sizes[members[-1]], scaling.inward))
        return cls(labels, paths, members, roots, outermost)

    def known(self, levels: Mapping[int, Level], z: Array, k: int) -> tuple[Normal, Array]:
        """Add up the effects of fitted groups at some rows, and mark the (effects, rows) known.

        `levels` are the rows' groups for some terms, and `z` has a column for every effect. Errors
        of crossed groups are taken as independent.
        """
        found, known = Normal.zero(z.shape[1], k), np.zeros(z.shape, dtype=bool)
        for term in sorted(levels, reverse=True):
            (labels, codes), path, members = levels[term], self.paths[term], self.members[term]
            same = labels is self.labels[term]
            groups = np.r_[
                np.arange(len(labels)) if same else match(labels, self.labels[term]), -1
            ][codes]
            rows = np.flatnonzero((groups >= 0) & ~known[members[-1]])
            where, groups = np.ix_(members, rows), groups[rows]
            columns, known[where] = (z[where] * ~known[where]).T, True
            for j, values in enumerate(columns.T):
                found.mean[rows] += values * path.mean[groups, j]
                found.covariance[rows] += values * np.vecdot(path.covariance[groups, j], columns)
                found.slope[rows] += values[:, None] * path.slope[groups, j]
        return found, known

    def own(self, term: int, effect: int) -> int:
        """Find an effect on a term's path."""
        return int(np.searchsorted(self.members[term], effect))

    def state(self) -> dict[str, Any]:
        return vars(self) | {
            "labels": [*map(index_state, self.labels)],
            "paths": [*map(list, self.paths)],
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> FittedEffects:
        labels, paths = [*map(restore_index, state["labels"])], [Normal(*p) for p in state["paths"]]
        return cls(labels, paths, state["members"], state["roots"], state["outermost"])


def _path(
    posterior: Posterior,
    slopes: list[Array],
    holders: dict[int, Array],
    sizes: Array,
    inward: Array,
) -> Normal:
    """Join the effects of these terms, for the groups of each that hold some inner ones."""
    scale = np.hstack([posterior.terms[j].owned[groups] for j, groups in holders.items()]) / sizes
    mean, slope = (
        np.hstack([part[j][groups] for j, groups in holders.items()])
        for part in (posterior.effects, slopes)
    )
    covariance = posterior.covariance(holders) * scale[:, None] * scale[..., None]
    return Normal(mean * scale, covariance, slope @ inward * scale[..., None])
